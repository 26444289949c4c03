// ONNX: activations, and clipping.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

#include <float.h>

typedef enum Plain { RELU, SOFTPLUS, SOFTSIGN, MISH, HARD_SWISH } Plain;

static Tensor *plain(Eval *e, Call *c)
{
    static Tensor *(*const PLAIN[])(Eval *, Tensor *) = {math_relu, math_softplus, math_softsign,
                                                         math_mish, math_hard_swish};
    return PLAIN[c->op->variant](e, call_tensor(c, "X"));
}

// A bound that is left out is the last finite number, so it still clips an infinity.
static Tensor *bound(Eval *e, Call *c, const char *name, int side)
{
    DType dtype = call_tensor(c, "X")->dtype;
    Tensor *given = call_optional(c, name);
    if (given && dims_conflict(t_count(e, given, ~0U), 1))
        return eval_fail(e, "its %s must be one number", name);
    if (given)
        return given->weak ? t_cast(e, t_cast(e, given, DTYPE_F32), dtype) : given;
    double largest = fmin(dtype_traits(dtype).largest, c->opset < 11 ? FLT_MAX : DBL_MAX);
    return dtype_is_float(dtype) ? t_full(e, dtype, &(Shape){0}, side * largest) : NULL;
}

static Tensor *clip(Eval *e, Call *c)
{
    return math_clip(e, call_tensor(c, "X"), bound(e, c, "min", -1), bound(e, c, "max", 1));
}

static Tensor *prelu(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    return math_prelu(e, x, t_broadcast(e, call_tensor(c, "slope"), t_shape(x)));
}

static Tensor *leaky_relu(Eval *e, Call *c)
{
    return math_leaky_relu(e, call_tensor(c, "X"), call_float(c, "alpha"));
}

static Tensor *elu(Eval *e, Call *c)
{
    return math_elu(e, call_tensor(c, "X"), call_float(c, "alpha"), 1, 1);
}

static Tensor *gelu(Eval *e, Call *c)
{
    return math_gelu(e, call_tensor(c, "X"), call_choice(c, "approximate", "none tanh"));
}

static Tensor *celu(Eval *e, Call *c)
{
    return math_celu(e, call_tensor(c, "X"), call_float(c, "alpha"));
}

static Tensor *selu(Eval *e, Call *c)
{
    return math_elu(e, call_tensor(c, "X"), call_float(c, "alpha"), call_float(c, "gamma"), 1);
}

static Tensor *swish(Eval *e, Call *c)
{
    return math_swish(e, call_tensor(c, "X"), call_float(c, "alpha"));
}

static Tensor *hard_sigmoid(Eval *e, Call *c)
{
    return math_hard_sigmoid(e, call_tensor(c, "X"), call_float(c, "alpha"), call_float(c, "beta"));
}

static Tensor *thresholded_relu(Eval *e, Call *c)
{
    return math_thresholded_relu(e, call_tensor(c, "X"), call_float(c, "alpha"));
}

// An integer meets the attributes as a float, and is truncated afterwards.
static Tensor *shrink(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    DType working = t_is_float(x) ? x->dtype : DTYPE_F64;
    Tensor *limit = t_cast(e, t_scalar(e, call_float(c, "lambd")), working),
           *bias = t_cast(e, t_scalar(e, call_float(c, "bias")), working);
    return t_cast(e, math_shrink(e, t_cast(e, x, working), limit, bias), x->dtype);
}

const Operator ONNX_ACTIVATIONS[] = {
    {"Clip", clip},
    {"Relu", plain, RELU},
    {"PRelu", prelu},
    {"LeakyRelu", leaky_relu},
    {"Elu", elu},
    {"Gelu", gelu},
    {"Celu", celu},
    {"Selu", selu},
    {"Swish", swish},
    {"Mish", plain, MISH},
    {"Softplus", plain, SOFTPLUS},
    {"Softsign", plain, SOFTSIGN},
    {"HardSigmoid", hard_sigmoid},
    {"HardSwish", plain, HARD_SWISH},
    {"ThresholdedRelu", thresholded_relu},
    {"Shrink", shrink},
    {0},
};
