// What shows in the two tensors alone, such as another layout, one factor or a spoilt slice. It is
// a cause where it gives every captured element. It serves `compare` too, which has no graph.
//
// Each is guessed from a few elements that are spread over the tensors, which rules most of them
// out at little cost. None is named unless it then accounts for every element.
#pragma once

#include "judge/explain/cause.h"
#include "runtime/kernels/score.h"

enum { MOST_SCANNED = 1 << 24 }; // past it no region is sought, and samples come from windows
#define HEALTHY_SCORE 2.0        // as a root mean square; correct kernels have up to about 1

// Evidence that is made ready to be read element by element.
typedef struct PairScan {
    Evidence flat; // the same elements in the same order, with as few axes as can be
    Shape shape;
    int64_t count;
    double reach_in_sigmas; // the caller may widen it
} PairScan;

// One place of both tensors, and how far apart they may be there.
typedef struct Point {
    double exact, captured, reach;
} Point;

PairScan scan_of(const Evidence *evidence);

static inline double element_of(const View *view, int64_t index)
{
    int64_t position = view_locate(view, view->shape.rank, index);
    if (position % (1 << 16) == 0) // often enough for a scan to release the pages behind it
        view_note_read(&(View){view->base, view->dtype, .offset = position});
    return cell_as_double(view_at(view, position), view->dtype);
}

Point scan_at(const PairScan *scan, int64_t index);
// The error, in units of which SCORE_LIMIT make the reach. Equal non-finite values have 0.
double point_score(Point point);
// The score of a captured element, if it is the exact one at `source`.
double score_if_from(const PairScan *scan, int64_t index, int64_t source);
// An element that fails, or -1 if too few do for another order of them to be told from chance.
int64_t misplaced_element(const PairScan *scan);
// Whether errors with these squared scores are no larger than a correct kernel's.
bool scan_is_healthy(const PairScan *scan, double squares, int64_t count);

// Of at most `most` elements that are spread over a tensor, the place of the `nth`.
int64_t spread_index(int64_t count, int64_t most, int64_t nth);
// Loops over those places.
#define EACH_SPREAD(it, count, most)                                                     \
    for (int64_t it##_nth = 0, it;                                                       \
         it##_nth < MIN(count, most) && (it = spread_index(count, most, it##_nth)) >= 0; \
         it##_nth++)

// A regular order: axes, or parts of one, that are swapped or reversed.
Cause pattern_of_layout(Arena *arena, const PairScan *scan);
// Slices that are shifted, or lie in any other order.
Cause pattern_of_moves(Arena *arena, const PairScan *scan);
Cause pattern_of_region(Arena *arena, const PairScan *scan);
// A constant factor or offset.
Cause pattern_of_scale(Arena *arena, const PairScan *scan);
Cause pattern_of_columns(Arena *arena, const PairScan *scan);
Cause pattern_of_truncation(Arena *arena, const PairScan *scan);
Cause pattern_of_lost_bits(Arena *arena, const PairScan *scan);

// The share of the different captured values that are `exact`, rounded to nearest in their dtype.
// NaN if there are too few to tell.
double share_rounded_from(const View *exact, const View *captured);
// The most bits of mantissa that any element of a float tensor needs.
int bits_in_use(const View *view);
// With no more than this many significant digits.
double round_to_digits(double number, int digits);
