// The activations that a recurrent or a fused operator chooses by name.
#pragma once

#include "runtime/tensor/tensor.h"

typedef enum ActivationKind {
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH,
    ACTIVATION_RELU,
    ACTIVATION_SOFTSIGN,
    ACTIVATION_SOFTPLUS,
    ACTIVATION_LEAKY_RELU,
    ACTIVATION_THRESHOLDED_RELU,
    ACTIVATION_ELU,
    ACTIVATION_SELU,
    ACTIVATION_HARD_SIGMOID,
    ACTIVATION_AFFINE,
    ACTIVATION_SCALED_TANH,
    ACTIVATION_CLIP
} ActivationKind;

typedef struct Activation {
    ActivationKind kind;
    int parameter_count;
    double parameters[2];
} Activation;

// The one with this ONNX name, in any case, with its default parameters.
Activation math_activation_named(Eval *e, const char *name);
Tensor *math_activate(Eval *e, Tensor *x, Activation activation);
