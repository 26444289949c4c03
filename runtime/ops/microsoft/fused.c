// com.microsoft: the activations, products and norms that ONNX Runtime's optimiser fuses.
#include "runtime/ops/math/named_activations.h"
#include "runtime/ops/onnx/onnx.h"

// `addend` may be NULL. A fused kernel may store the sum, as the operators that it replaces did.
static Tensor *plus(Eval *e, Tensor *x, Tensor *addend)
{
    return addend ? t_may_round(e, t_add(e, x, t_broadcast(e, addend, t_shape(x)))) : x;
}

// The variant says whether it is the form by tanh.
static Tensor *gelu(Eval *e, Call *c)
{
    return math_gelu(e, plus(e, call_tensor(c, "X"), call_optional(c, "bias")), c->op->variant);
}

static Tensor *factor(Eval *e, Call *c, const char *name, const char *transposed,
                      const char *batch_transposed)
{
    Tensor *x = call_tensor(c, name);
    if (call_int(c, batch_transposed) && t_rank(x) > 2) // the rows come before the batch
        x = math_move_axis(e, x, 0, -2);
    return call_int(c, transposed) && t_rank(x) > 1 ? t_transpose(e, x, -1, -2) : x;
}

static Tensor *fused_matmul(Eval *e, Call *c)
{
    return math_gemm(e, factor(e, c, "A", "transA", "transBatchA"),
                     factor(e, c, "B", "transB", "transBatchB"), NULL, call_float(c, "alpha"), 1);
}

static Tensor *activated(Eval *e, Call *c, Tensor *x)
{
    const Arg *name = call_arg(c, "activation");
    if (!name)
        return x;
    Activation activation =
        math_activation_named(e, name->kind == ARG_STRING ? name->string.chars : "?");
    double *parameters = activation.parameters;
    const char *second =
        activation.kind == ACTIVATION_SELU ? "activation_gamma" : "activation_beta";
    parameters[0] = call_float_or(c, "activation_alpha", parameters[0]);
    parameters[1] = call_float_or(c, second, parameters[1]);
    for (int i = 0; i < MIN(call_length(c, "activation_params"), activation.parameter_count); i++)
        parameters[i] = call_float_at(c, "activation_params", i);
    return math_activate(e, t_may_round(e, x), activation);
}

static Tensor *fused_gemm(Eval *e, Call *c)
{
    return activated(e, c, onnx_gemm(e, c));
}

static Tensor *fused_conv(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X"), *weight = call_tensor(c, "W"),
           *residual = call_optional(c, "Z");
    Tensor *y =
        math_convolution(e, x, weight, call_optional(c, "B"), onnx_conv_windows(c, x, weight));
    if (residual)
        y = plus(e, t_may_round(e, y), t_sum_start(e, residual, t_count(e, weight, ~1U)));
    return activated(e, c, y);
}

static Norm last_axis_norm(Eval *e, Call *c, const Tensor *x)
{
    return (Norm){1U << eval_axis(e, -1, t_rank(x)), call_float(c, "epsilon"),
                  .stores_normalised = true};
}

// The variant says whether it centres.
static Tensor *skip_norm(Eval *e, Call *c)
{
    Tensor *sum =
        plus(e, plus(e, call_tensor(c, "input"), call_tensor(c, "skip")), call_optional(c, "bias"));
    Norm spec = last_axis_norm(e, c, sum);
    Moments moments = (c->op->variant ? math_moments : math_moments_about_zero)(e, sum, spec.axes);
    Tensor *inverse = math_inverse_deviation(e, moments, spec.epsilon);
    // The mean is what the norm subtracts, so ONNX Runtime gives zeros if it does not centre.
    call_set_result(c, 1,
                    moments.mean ? t_treat_as(e, moments.mean, DTYPE_F32)
                                 : t_full(e, DTYPE_F32, t_shape(inverse), 0));
    call_set_result(c, 2, t_treat_as(e, inverse, DTYPE_F32));
    call_set_result(c, 3, sum);
    return math_normalise(e, sum, moments, call_tensor(c, "gamma"), call_optional(c, "beta"), spec);
}

static Tensor *embedded(Eval *e, Call *c, const char *table, Tensor *ids)
{
    return ids ? math_take(e, call_tensor(c, table), ids, 0) : NULL;
}

// How many tokens of each sequence are not padding; zeros if there is no mask.
static Tensor *mask_index(Eval *e, Tensor *mask, Dim batch)
{
    if (!mask)
        return t_full(e, DTYPE_I32, &(Shape){1, {batch}}, 0);
    Tensor *counted = t_cast(e, t_equal(e, mask, t_int(e, 1)), DTYPE_I32);
    return t_reshape(e, t_sum(e, counted, 1U << eval_axis(e, 1, t_rank(mask))),
                     &(Shape){1, {batch}});
}

static Tensor *embed_norm(Eval *e, Call *c)
{
    Tensor *ids = call_tensor(c, "input_ids"), *positions = call_optional(c, "position_ids");
    if (!positions)
        positions = t_iota(e, &(Shape){1, {t_dim(e, ids, 1)}});
    Tensor *sum = plus(e, embedded(e, c, "word_embedding", ids),
                       embedded(e, c, "position_embedding", positions));
    sum = plus(e, sum, embedded(e, c, "segment_embedding", call_optional(c, "segment_ids")));
    call_set_result(c, 1, mask_index(e, call_optional(c, "mask"), t_dim(e, ids, 0)));
    call_set_result(c, 2, sum);
    Norm spec = last_axis_norm(e, c, sum);
    return math_normalise(e, sum, math_moments(e, sum, spec.axes), call_tensor(c, "gamma"),
                          call_tensor(c, "beta"), spec);
}

const Operator MICROSOFT_FUSED[] = {
    {"Gelu BiasGelu", gelu},
    {"FastGelu", gelu, true},
    {"FusedMatMul", fused_matmul},
    {"FusedGemm", fused_gemm},
    {"FusedConv", fused_conv},
    {"SkipLayerNormalization", skip_norm, true},
    {"SkipSimplifiedLayerNormalization", skip_norm},
    {"EmbedLayerNormalization", embed_norm},
    {0},
};
