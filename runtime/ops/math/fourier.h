// The discrete Fourier transform.
#pragma once

#include "runtime/tensor/tensor.h"

typedef struct Complex {
    Tensor *real, *imaginary; // the second may be NULL, for zeros
} Complex;

// What the sums are divided by. In PyTorch's order.
typedef enum DftScaling { DFT_UNSCALED, DFT_BY_ROOT_OF_LENGTH, DFT_BY_LENGTH } DftScaling;

typedef struct Dft {
    int64_t axis;
    Dim length; // of the signal; the input is cut, or padded with zeros, to fit
    bool inverse;
    // The spectrum has only its first length/2 + 1 bins. The inverse of one has no imaginary part.
    bool one_sided;
    DftScaling scaling;
} Dft;

Complex math_complex_product(Eval *e, Complex a, Complex b);
Complex math_dft(Eval *e, Complex x, Dft spec);
