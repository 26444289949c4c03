// Interpolation filters: which elements of an axis a coordinate draws on, and with what weights.
#pragma once

#include "runtime/tensor/tensor.h"

typedef enum Blend { BLEND_NEAREST, BLEND_LINEAR, BLEND_CUBIC } Blend;

typedef enum Pick { PICK_HALF_DOWN, PICK_HALF_UP, PICK_DOWN, PICK_UP, PICK_HALF_EVEN } Pick;

// What lies beyond the ends of an axis.
typedef enum EdgeMode {
    EDGE_REPEAT,
    EDGE_ZEROS,
    EDGE_MARGIN,        // repeats for one step, and is zero from there
    EDGE_EXCLUDE,       // nothing, and the other weights grow to make up for it
    EDGE_MIRROR,        // about the outer side of the last element
    EDGE_MIRROR_CENTRES // about its centre
} EdgeMode;

typedef struct Filter {
    Blend blend;
    Pick pick; // for the nearest
    EdgeMode edge;
    bool takes_largest; // of the weighted elements, and not their sum
    double cubic_slope; // of the cubic, one step from its centre
    double widening;    // above 1, it stretches the filter against aliasing
    Format format;      // that kernels work out the weights in
} Filter;

// Each is [..., taps, coordinates].
typedef struct Taps {
    Tensor *index;
    Tensor *weight; // NULL for the nearest
    Tensor *counts; // false for a tap that adds nothing, whatever it holds; NULL if there is none
} Taps;

Dim filter_tap_count(const Filter *filter);
// The whole coordinate that it picks, which may lie outside the axis.
Expr *filter_nearest(Eval *e, const Filter *filter, Expr *at);
// `at` is [..., coordinates], and the weights are for elements of `dtype`.
Taps filter_taps(Eval *e, const Filter *filter, Expr *at, Dim extent, DType dtype);
// The taps of two axes, as those of the one that they merge into.
Taps filter_combine(Eval *e, Taps outer, Taps inner, Dim inner_extent);
