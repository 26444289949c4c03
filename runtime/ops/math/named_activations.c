// The names and the default parameters are ONNX's.
#include "runtime/ops/math/named_activations.h"

#include "runtime/ops/math/math.h"

#include <strings.h>

Activation math_activation_named(Eval *e, const char *name)
{
    static const struct {
        const char *name;
        Activation defaults;
    } KNOWN[] = {
        {"Sigmoid", {ACTIVATION_SIGMOID}},
        {"Tanh", {ACTIVATION_TANH}},
        {"Relu", {ACTIVATION_RELU}},
        {"Softsign", {ACTIVATION_SOFTSIGN}},
        {"Softplus", {ACTIVATION_SOFTPLUS}},
        {"LeakyRelu", {ACTIVATION_LEAKY_RELU, 1, {0.01F}}},
        {"ThresholdedRelu", {ACTIVATION_THRESHOLDED_RELU, 1, {1}}},
        {"Elu", {ACTIVATION_ELU, 1, {1}}},
        {"Selu", {ACTIVATION_SELU, 2, {1.6732632F, 1.050701F}}},
        {"HardSigmoid", {ACTIVATION_HARD_SIGMOID, 2, {0.2F, 0.5}}},
        {"Affine", {ACTIVATION_AFFINE, 2, {1, 0}}},
        {"ScaledTanh", {ACTIVATION_SCALED_TANH, 2, {1, 1}}},
        {"Clip", {ACTIVATION_CLIP, 2, {-INFINITY, INFINITY}}},
    };
    for (size_t i = 0; i < COUNT_OF(KNOWN); i++)
        if (strcasecmp(name, KNOWN[i].name) == 0)
            return KNOWN[i].defaults;
    eval_unsupported(e, "its activation '%s' is not supported", name);
    return KNOWN[0].defaults;
}

Tensor *math_activate(Eval *e, Tensor *x, Activation activation)
{
    double alpha = activation.parameters[0], beta = activation.parameters[1];
    switch (activation.kind) {
    case ACTIVATION_SIGMOID: return t_apply(e, FN_SIGMOID, x);
    case ACTIVATION_TANH: return t_apply(e, FN_TANH, x);
    case ACTIVATION_RELU: return math_relu(e, x);
    case ACTIVATION_SOFTSIGN: return math_softsign(e, x);
    case ACTIVATION_SOFTPLUS: return t_apply(e, FN_SOFTPLUS, x);
    case ACTIVATION_LEAKY_RELU: return math_leaky_relu(e, x, alpha);
    case ACTIVATION_THRESHOLDED_RELU: return math_thresholded_relu(e, x, alpha);
    case ACTIVATION_ELU: return math_elu(e, x, alpha, 1, 1);
    case ACTIVATION_SELU: return math_elu(e, x, alpha, beta, 1);
    case ACTIVATION_HARD_SIGMOID: return math_hard_sigmoid(e, x, alpha, beta);
    case ACTIVATION_AFFINE: return t_add(e, t_mul(e, x, t_scalar(e, alpha)), t_scalar(e, beta));
    case ACTIVATION_SCALED_TANH:
        return t_mul(e, t_apply(e, FN_TANH, t_mul(e, x, t_scalar(e, beta))), t_scalar(e, alpha));
    case ACTIVATION_CLIP: return math_clip(e, x, t_scalar(e, alpha), t_scalar(e, beta));
    }
    return x;
}
