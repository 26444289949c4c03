// Sliding windows, and convolution. On [batch, channels, spatial...].
#pragma once

#include "runtime/tensor/tensor.h"

enum { FIRST_SPATIAL = 2 };

typedef struct WindowAxis {
    Dim size;
    int64_t stride, dilation;
    Dim before, after; // padding
} WindowAxis;

typedef struct Windows {
    int rank;
    WindowAxis axes[MAX_RANK];
    bool ceil;           // a last window may hang over the padding
    int64_t groups;      // for a convolution
    bool counts_padding; // for an average
    int64_t divisor;     // for an average, if it is not 0
} Windows;

// Fails if they are not.
bool math_windows_are_valid(Eval *e, const Windows *spec);
// The length from a window's first tap to its last.
Dim math_window_reach(Eval *e, const WindowAxis *axis);
// The padding that makes the output ceil(extent / stride) long. An odd one out goes at the end.
void math_pad_to_same(Eval *e, WindowAxis *axis, Dim extent);
// [batch, channels, windows..., taps...]
Tensor *math_windows(Eval *e, Tensor *x, const Windows *spec, double padding);
// The same for one plane, with 1 for each tap that an average counts and 0 for the others.
Tensor *math_windows_counted(Eval *e, const Tensor *x, const Windows *spec);
// [batch, channels, taps..., windows...]
Tensor *math_taps_first(Eval *e, Tensor *windows, int rank);
Tensor *math_convolution(Eval *e, Tensor *x, Tensor *weight, Tensor *bias, Windows spec);
