// Whether an error is like that of rounding, and not that of a fault.
//
// Any small error fits a loose enough budget. So before a looser one is believed, the error must
// also be as large as that budget expects, as shapeless as rounding is, and where the budget puts
// it. The trial must have been scored.
#pragma once

#include "judge/score/span.h"

typedef struct Expectation {
    bool may_shrink; // digits are cut off and not rounded, which makes the whole result smaller
    Dim sharing;     // runs of so many elements may have one error, and count as one sample
} Expectation;

// A trial's errors, as a sample. It lasts as long as the trial.
typedef struct Errors {
    Trial *trial;
    Expr *is_sample; // the element is finite, and does not repeat its neighbour
    Expr *scores;    // of those, and 0 for the others
    double count;
    double use;    // of the budget: the root mean square of the scores
    double chance; // how far off a correlation of them may be, or their use as a share of itself
} Errors;

Errors errors_of(Trial *trial, Expectation expected);
// Whether they have no mean, and do not follow the values' signs.
bool errors_are_unbiased(const Errors *errors);
bool errors_differ_from_neighbours(const Errors *errors, double most_correlation);
// Whether the elements whose budget is far wider than the tight one do need that room.
bool errors_are_where_room_is(Checker *c, Span *span, const Errors *errors);
// Whether much of the error goes away when the span's sums stop short of their last terms.
bool error_is_a_dropped_tail(Checker *c, Span *span, Trial *trial);
bool all_representable(const View *view, DType dtype);
