// Ties: the places where a correct kernel may give one of several answers.
//
// A lowering gives its own answer, which is one of them, with the noise of that answer alone. If
// the rules have a chooser, it also lists the others, and gives the one that the chooser takes.
// That is how judge/ties/ finds the choices that an engine made.
//
// Steps may instead be left open, and are then noise that reaches each answer. That suits those
// that go into a product, where many are added up and none can be told from the rest.
#pragma once

#include "runtime/tensor/tensor.h"

typedef enum TieKind {
    TIE_STEP,     // each element is, on its own, one of a range of whole numbers
    TIE_ORDER,    // each row ranks its elements, so no two of its places have one answer
    TIE_SELECTION // the number of results is open as well
} TieKind;

// A place that has more than one answer.
typedef struct Choice {
    int64_t place;        // row-major
    int64_t first, count; // its options
    int64_t own;          // which of them the lowering would take, from 0
    int64_t taken;        // for the chooser to change; NO_WISH leaves it to `grant`
    bool is_unknown;      // likewise. What is computed from it then cannot be judged
} Choice;

#define NO_WISH INT64_MIN

typedef struct Tie {
    TieKind kind;
    Shape shape;         // of the answer
    int axis;            // of the node's result, which is last in the answer of an order
    VEC(Choice) choices; // by place
    size_t vague;        // how many of them rule out so little that to fit one is no evidence
    // The answer that each option of an order stands for, or all of a selection's own answer.
    const int64_t *labels;
    // Makes what was taken into an allowed answer, and keeps all of it if that can be done.
    void (*grant)(struct Tie *tie);
    // A selection has one choice, of its own answer or the one in which the last of equals comes
    // first.
    const View *wanted; // outranks both if it is allowed. It has whole rows, or their last column
    bool is_one_list;   // so the last column says all
} Tie;

struct Chooser {
    void (*choose)(Chooser *chooser, Tie *tie);
    bool only_unsorted; // it is shown only the orders that promise nothing but their members
    // Keys that are exactly equal keep a promised order whatever their noise, as they do where one
    // engine runs two graphs.
    bool keeps_equals;
};

static inline int64_t tie_option(const Tie *tie, const Choice *choice, int64_t option)
{
    return tie->kind == TIE_ORDER ? tie->labels[choice->first + option] : choice->first + option;
}

// NO_WISH for what is no number, or far too large.
int64_t tie_wish_at(const View *wanted, int64_t place);
// Whether so much is allowed that to fit is no evidence.
static inline bool tie_is_vague(const Tie *tie)
{
    return 2 * tie->vague > tie->choices.count;
}

// Takes the elements of `wanted`, which is laid out as the node's result is, where they are
// allowed. Returns whether they all are.
bool tie_follow(Tie *tie, const View *wanted);
// Has each order be `indices` if they are allowed, and so be no tie to the rules' own chooser. They
// may be NULL.
void eval_follow_indices(Eval *e, const View *indices);
// `own` with what was taken in each place. It is all but exact: its noise is 0 or unbounded.
Tensor *tie_answer(Eval *e, const Tie *tie, Tensor *own);

// Whether the steps of a tensor of this shape get one answer each, and are not left open.
bool t_settles_steps(const Eval *e, const Shape *shape);
// One of the whole numbers from `lowest` to `highest`. All three are floats, and so is the result,
// which can be judged where `noise` is finite.
Tensor *t_step_between(Eval *e, Expr *lowest, Expr *own, Expr *highest, Expr *noise);
// The first of `options`, or any of them where `is_tie`. They have one dtype.
Tensor *t_one_of(Eval *e, Expr *is_tie, Tensor *const *options, int count);
// A truth that is no longer a tie, if steps are settled.
Tensor *t_decided(Eval *e, Tensor *truth);
