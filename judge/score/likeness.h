// Whether an error is like that of rounding, and not that of a fault.
//
// Any small error fits a loose enough budget. So before a looser one is believed, the error must
// also be as large as that budget expects, as shapeless as rounding is, and where the budget puts
// it. The trial must be of a replay, and have been scored.
#pragma once

#include "judge/score/span.h"

// A trial's errors, as a sample. It lasts as long as the trial.
typedef struct Errors {
    Trial *trial;
    Expr *is_sample; // the element is finite, and does not repeat its neighbour
    Expr *scores;    // of those, and 0 for the others
    double count;
    double use; // of the budget: the root mean square of the scores
} Errors;

// With `may_shrink`, digits are cut off and not rounded, which makes the whole result smaller.
Errors errors_of(Trial *trial, bool may_shrink);
// Whether they use no more of the budget than that, but for chance.
bool errors_use_at_most(const Errors *errors, double most);
// Whether they have no mean, and do not follow the values' signs. Runs of `sharing` elements may
// have one error, and count as one sample.
bool errors_are_unbiased(const Errors *errors, Dim sharing);
bool errors_differ_from_neighbours(const Errors *errors, double most_correlation);
// Whether the elements whose budget is far wider than the tight one do need that room.
bool errors_are_where_room_is(const Errors *errors);
// The same, and no slice along any axis is spared, as the first token is by a wrong rotary base.
bool errors_are_wherever_room_is(const Errors *errors);
// Whether the error follows what rounding or cutting each product's factors to so many bits does.
// Weights that are only a little different leave an error of the same size and look, which does
// not.
bool error_follows_rounded_factors(Trial *trial, int bits);
// Whether much of the error goes away when the span's sums stop short of their last terms.
bool error_is_a_dropped_tail(Trial *trial);
bool all_representable(const View *view, DType dtype);
