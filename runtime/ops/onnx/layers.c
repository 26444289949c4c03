// ONNX: matrix products, softmax and normalisation.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

static Tensor *matmul(Eval *e, Call *c)
{
    return math_matmul(e, call_tensor(c, "A"), call_tensor(c, "B"));
}

static Tensor *gemm_factor(Eval *e, Call *c, const char *name, const char *transposed)
{
    Tensor *x = call_tensor(c, name);
    if (t_rank(x) != 2)
        return eval_fail(e, "its %s has rank %d, and must be a matrix", name, t_rank(x));
    return call_int(c, transposed, 0) ? t_transpose(e, x, 0, 1) : x;
}

static Tensor *gemm(Eval *e, Call *c)
{
    return math_gemm(e, gemm_factor(e, c, "A", "transA"), gemm_factor(e, c, "B", "transB"),
                     call_optional(c, "C"), call_float(c, "alpha", 1), call_float(c, "beta", 1));
}

static Tensor *softmax(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    bool flattens = c->opset < 13;
    int axis = eval_axis(e, call_int(c, "axis", flattens ? 1 : -1), t_rank(x));
    return math_softmax(e, x,
                        (Softmax){.axes = flattens ? axes_from(axis, t_rank(x)) : 1U << axis});
}

// ONNX Runtime passes a statistic through the input's dtype on the way to its own.
static Tensor *statistic(Eval *e, Tensor *value, const Tensor *x)
{
    return t_treat_as(e, t_may_round(e, t_treat_as(e, value, x->dtype)), value->dtype);
}

static Tensor *layer_normalization(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    Norm spec = {axes_from(eval_axis(e, call_int(c, "axis", -1), t_rank(x)), t_rank(x)),
                 call_float(c, "epsilon", 1e-5F), .stores_normalised = true};
    Moments moments =
        math_moments(e, t_treat_as(e, x, call_dtype(c, "stash_type", DTYPE_F32)), spec.axes);
    if (call_wants(c, 1))
        call_set_result(c, 1, statistic(e, moments.mean, x));
    if (call_wants(c, 2))
        call_set_result(c, 2, statistic(e, math_inverse_deviation(e, moments, spec.epsilon), x));
    return math_normalise(e, x, moments, call_tensor(c, "Scale"), call_optional(c, "B"), spec);
}

static Tensor *running_average(Eval *e, Call *c, const char *name, Tensor *current)
{
    Tensor *before = call_tensor(c, name);
    double momentum = call_float(c, "momentum", 0.9F);
    current = t_treat_as(e, t_reshape(e, current, t_shape(before)), before->dtype);
    return t_add(e, t_mul(e, before, t_scalar(e, momentum)),
                 t_mul(e, current, t_scalar(e, 1 - momentum)));
}

static Tensor *batch_normalization(Eval *e, Call *c)
{
    Tensor *input = call_tensor(c, "X"),
           *x = t_rank(input) == 1 ? t_unsqueeze(e, input, 1U << 1) : input;
    Norm spec = {.axes = axes_from(0, t_rank(x)) & ~(1U << 1),
                 .epsilon = call_float(c, "epsilon", 1e-5F)};
    Moments moments = {math_per_channel(e, call_tensor(c, "input_mean"), x),
                       math_per_channel(e, call_tensor(c, "input_var"), x)};
    // Before opset 14, having the other outputs was what asked for training.
    if (call_int(c, "training_mode", c->opset < 14 && call_wants(c, 1))) {
        moments = math_moments(e, x, call_int(c, "spatial", 1) ? spec.axes : 1U << 0);
        call_set_result(c, 1, running_average(e, c, "input_mean", moments.mean));
        call_set_result(c, 2, running_average(e, c, "input_var", moments.variance));
    }
    Tensor *gain = math_per_channel(e, call_tensor(c, "scale"), x),
           *bias = math_per_channel(e, call_tensor(c, "B"), x);
    return t_reshape(e, math_normalise(e, x, moments, gain, bias, spec), t_shape(input));
}

const Operator ONNX_LAYERS[] = {
    {"MatMul", "A B", matmul},
    {"Gemm", "A B C | alpha beta transA transB", gemm},
    {"Softmax", "input | axis", softmax, ROLE_SOFTMAX},
    {"LayerNormalization", "X Scale B | axis epsilon stash_type", layer_normalization},
    {"BatchNormalization",
     "X scale B input_mean input_var | epsilon momentum spatial training_mode",
     batch_normalization},
    {0},
};
