// A hypothesis is one way in which an engine goes wrong: a row, and a function that changes one
// thing. Either it mutates a shared lowering, and so serves every operator and idiom that has that,
// in ONNX and FX alike; or it edits a node's arguments, whatever the operator.
#pragma once

#include "judge/explain/cause.h"
#include "judge/explain/idioms.h"
#include "runtime/ops/math/math.h"

// One trial of a hypothesis.
typedef struct Guess {
    int choice;
    double number; // NaN until a search sets it
    // The mutated node's result as it was captured, and as it should be; if it is the finding's
    // value.
    const View *captured, *exact;

    // The mutation sets these.
    int choices;
    double declared;    // what the graph has for the number; for a count, the most that it can be
    double least, most; // of a whole number
    char text[240];     // what it did, as a sentence
} Guess;

typedef enum Search {
    CHOSEN,  // each choice is tried
    FITTED,  // a number, not negative, is fitted by least squares
    SCANNED, // likewise, from the best of several powers of ten
    COUNTED, // a whole one from 1, towards which the distance falls from both sides
    STEPPED, // a whole one, if a step from the graph's brings the capture nearer
    SWEPT    // a whole one, however far from the graph's
} Search;

// A copy of a node, whose arguments may be changed before it runs.
typedef struct NodeEdit {
    Arena *arena;
    const Frame *frame;
    Node node;
    const Idiom *idiom;       // that it is in, or NULL
    const Values *others;     // that the frame holds, and that an operand could be mistaken for
    bool runs_after_original; // so it may read its own result
} NodeEdit;

typedef struct Hypothesis {
    CauseKind kind;
    Lowering lowering;
    bool (*mutate)(Eval *e, LoweringCall *invoked,
                   Guess *guess); // false if this guess does not apply
    const char *remedy;
    Search search;
    bool is_subtle;     // it can hide within a 16-bit budget
    bool reads_capture; // it takes its guess from all of the capture, so no sample can try it
    bool is_shared; // it is of all such nodes of a span or of none, as a setting of the model is
    bool (*edit)(NodeEdit *edit, Guess *guess); // in place of `mutate`, for LOWERING_NODE
} Hypothesis;

// Each ends with a row of no kind. Of two that fit equally, the earlier is named.
extern const Hypothesis OVERFLOWS[], APPROXIMATIONS[], ROUNDINGS[], OPERANDS[], ATTRIBUTES[],
    ANGLES[];
// These know nothing of the node, and so come last.
extern const Hypothesis CONSTANTS[], MUTATIONS[], SPOILT_RESULTS[], SCALED_RESULTS[];

#define CHECK_THE_SETTING \
    "Check that the kernel gets this attribute, and has no default of its own."

#define OPERAND(index) (*invoked->operands[index])

// Returns true.
PRINTF_LIKE(2, 3) bool guess_says(Guess *guess, const char *format, ...);

// Another node may have more, so the choice may be beyond these.
static inline int guess_choice(Guess *guess, int choices)
{
    guess->choices = choices;
    return guess->choice;
}

static inline double guess_number(Guess *guess, double declared)
{
    guess->declared = declared;
    return isnan(guess->number) ? declared : guess->number;
}

static inline Dim guess_count(Guess *guess, Dim most)
{
    guess->declared = (double)most;
    return isnan(guess->number) ? 1 : (Dim)guess->number;
}

static inline Dim guess_whole(Guess *guess, Dim declared, Dim least, Dim most)
{
    guess->least = (double)least;
    guess->most = (double)most;
    return (Dim)guess_number(guess, (double)declared);
}

// Few, so that the findings with one cause have one text.
static inline int digits_to_tell(double number, double declared)
{
    return fabs(number - declared) > 0.02 * fabs(declared) ? 3 : 8;
}

static inline bool have_one_shape(const NodeEdit *edit, const Value *a, const Value *b)
{
    const Held *x = edit->frame->held[a->id], *y = edit->frame->held[b->id];
    return x && y && shapes_equal(&x->value.view.shape, &y->value.view.shape);
}
