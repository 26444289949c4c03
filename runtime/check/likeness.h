// Whether an error is like that of rounding, and not that of a fault.
//
// Any small error fits a loose enough budget. So before a looser one is believed, the error must
// also be as large as that budget expects, as shapeless as rounding is, and where the budget puts
// it. Each function takes a trial that has been scored.
#pragma once

#include "runtime/check/checker.h"

#define BY_CHANCE 4.0 // standard errors, which any estimate is allowed

typedef struct Expectation {
    bool may_shrink; // digits are cut off and not rounded, which makes the whole result smaller
    Dim sharing;     // runs of so many elements may have one error, and count as one sample
} Expectation;

// The root mean square of the scores; or NaN, if they have a mean or follow the values' signs.
double unbiased_use_of_budget(Trial *trial, Expectation expected);
// Whether the errors are unlike their neighbours', to within that correlation.
bool neighbours_err_apart(Trial *trial, Expectation expected, double most_correlation);
// Whether the elements whose budget is far wider than the tight one do need that room.
bool error_is_where_room_is(Checker *c, Span *span, Trial *trial);
// Whether much of the error goes away when the span's sums stop short of their last terms.
bool error_is_a_dropped_tail(Checker *c, Span *span, Trial *trial);
bool all_representable(const View *view, DType dtype);
