// Causes that show in the two tensors alone. Each gives none unless it accounts for every element.
#pragma once

#include "judge/explain/cause.h"
#include "runtime/kernels/score.h"

enum { MOST_ELEMENTS = 1 << 24 }; // past it no region is sought, and samples come from windows
#define HEALTHY_SCORE 2.0         // as a root mean square; correct kernels have up to about 1

static inline double element_of(const View *view, int64_t index)
{
    int64_t position = view_locate(view, view->shape.rank, index);
    if (position % (1 << 16) == 0) // often enough for a scan to release the pages behind it
        view_note_read(&(View){view->base, view->dtype, .offset = position});
    return cell_as_double(view_at(view, position), view->dtype);
}

static inline int64_t evidence_count(const Evidence *evidence)
{
    return shape_count(&evidence->exact.shape);
}

// The same elements in the same order, with as few axes as can be, which is quicker to scan.
Evidence evidence_coalesced(const Evidence *evidence);
// How far element `index` may be from its exact value.
double evidence_reach(const Evidence *evidence, int64_t index);
// The error, in units of which SCORE_LIMIT make the reach. Equal non-finite values have 0.
double error_score(double expected, double captured, double reach);
// Of at most `most` elements that are spread over a tensor, the place of the `nth`.
int64_t spread_index(int64_t count, int64_t most, int64_t nth);

Cause pattern_of_layout(Arena *arena, const Evidence *evidence);
Cause pattern_of_region(Arena *arena, const Evidence *evidence);
// A constant factor or offset.
Cause pattern_of_scale(Arena *arena, const Evidence *evidence);
Cause pattern_of_truncation(Arena *arena, const Evidence *evidence);
Cause pattern_of_lost_bits(Arena *arena, const Evidence *evidence);

// The share of the different captured values that are `exact`, rounded to nearest in their dtype.
// NaN if there are too few to tell.
double share_rounded_from(const View *exact, const View *captured);
// With no more than this many significant digits.
double round_to_digits(double number, int digits);
