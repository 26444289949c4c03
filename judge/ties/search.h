// Finding out whether some allowed answer at each tie gives the elements that were observed.
//
// Nodes are computed with their own answer at each tie. That is an allowed one, so a value that
// passes needs nothing more. One that fails comes here, and is computed again with other answers.
#pragma once

#include "judge/ties/memory.h"
#include "runtime/interpreter/frame.h"

typedef struct TieProblem {
    Frame *frame;       // its rules apply, but for those about ties
    Nodes nodes;        // in execution order
    const Value *value; // a result of the last
    View observed;
    const bool *shown; // as ties_shown gives them. If it is NULL, all steps stay open
    bool only_guesses; // if those fail, the outcome is TIES_OPEN, with no result
    bool keeps_equals; // as a Chooser has it
    TieMemory *memory; // may be NULL
    void *context;
    // Has the frame hold those operands of the node that do not come from `nodes`.
    void (*bind)(void *context, const Node *node);
    // Gives the slot the value that the frame holds, with all of its budget as its noise.
    void (*measure)(void *context, Held **slot);
} TieProblem;

typedef enum TieOutcome {
    TIES_ABSENT,  // the frame holds the value, as after any other run
    TIES_FIT,     // the result is an allowed one, and each element is within its budget
    TIES_REFUTED, // none is allowed, and the result is beyond its budget where that shows
    TIES_OPEN     // the result has open steps, and cannot be judged where it hangs on an order
} TieOutcome;

typedef struct TieAnswer {
    TieOutcome outcome;
    bool fits_as_it_is; // with the first answers that were tried
    Held *result;       // as `measure` gives one. The caller empties the slot
    Nodes ordering;     // the nodes whose order is a tie
    Error error;        // why there is no result
} TieAnswer;

// The caller drops the nodes from the frame afterwards.
TieAnswer ties_search(const TieProblem *problem, Arena *arena);

// shown.c
// By value id: whether one step that fell the other way could be told in an `observed` value.
const bool *ties_shown(Arena *arena, const Model *model, const bool *observed);
bool ties_are_shown_at(const Node *node, const bool *shown);
