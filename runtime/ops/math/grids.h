// Sampling at coordinates that are data. On [batch, channels, spatial...].
#pragma once

#include "runtime/ops/math/filters.h"
#include "runtime/ops/math/windows.h"

typedef enum GridPadding { GRID_ZEROS, GRID_BORDER, GRID_REFLECTION } GridPadding;

typedef struct GridSample {
    Blend blend;
    GridPadding padding;
    bool aligns_corners; // -1 and 1 are the centres of the end elements, and not their outer sides
} GridSample;

// A grid is [batch, outputs..., coordinates], and gives the last spatial axis first.
Tensor *math_grid_sample(Eval *e, Tensor *x, Tensor *grid, GridSample spec);
// The grid that `theta` makes of the regular one for a tensor of shape `size`.
Tensor *math_affine_grid(Eval *e, Tensor *theta, Ints size, bool aligns_corners);

// What moves and scales each tap of a convolution, for each output.
typedef struct Deformation {
    Tensor *offsets; // [batch, groups · taps · spatial axes, outputs...]
    Tensor *mask;    // [batch, groups · taps, outputs...], or NULL
    int64_t groups;  // of channels
} Deformation;

Tensor *math_deformed_convolution(Eval *e, Tensor *x, Tensor *weight, Tensor *bias,
                                  Deformation deformation, Windows spec);
