// A hypothesis is one way in which kernels go wrong: a row, and a function that mutates a shared
// lowering. It thereby serves every operator that has that lowering, in ONNX and FX alike.
#pragma once

#include "judge/explain/cause.h"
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
    double declared; // what the graph has for the number; for a count, the most that it can be
    char text[240];  // what it did, as a sentence
} Guess;

typedef enum Search {
    CHOSEN, // each choice is tried
    FITTED, // a number, not negative, is fitted by least squares
    COUNTED // likewise a whole one, from 1
} Search;

typedef struct Hypothesis {
    CauseKind kind;
    Lowering lowering;
    bool (*mutate)(Eval *e, LoweringCall *invoked,
                   Guess *guess); // false if this guess does not apply
    const char *remedy;
    Search search;
    bool is_subtle;     // it can hide within a 16-bit budget
    bool reads_capture; // it takes its guess from all of the capture, so no sample can try it
} Hypothesis;

// Each ends with a row that has no mutation. Of two that fit equally, the earlier is named.
extern const Hypothesis OVERFLOWS[], APPROXIMATIONS[], ROUNDINGS[], OPERANDS[], ATTRIBUTES[];
// These know nothing of the node, and so come last.
extern const Hypothesis SPOILT_RESULTS[], SCALED_RESULTS[];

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
