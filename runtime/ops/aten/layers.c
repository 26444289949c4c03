// ATen: matrix products, attention and normalisation.
#include "runtime/ops/aten/aten.h"
#include "runtime/tensor/noise.h"

static Tensor *matmul(Eval *e, Call *c)
{
    return math_matmul(e, call_tensor(c, "self"),
                       call_tensor(c, call_arg(c, "mat2") ? "mat2" : "other"));
}

static Tensor *linear(Eval *e, Call *c)
{
    Tensor *weight = call_tensor(c, "weight");
    return math_gemm(e, call_tensor(c, "input"), t_transpose(e, weight, 0, -1),
                     call_optional(c, "bias"), 1, 1);
}

static Tensor *addmm(Eval *e, Call *c)
{
    return math_gemm(e, call_tensor(c, "mat1"), call_tensor(c, "mat2"), call_tensor(c, "self"),
                     call_float(c, "alpha", 1), call_float(c, "beta", 1));
}

static Tensor *softmax(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    x = t_cast(e, x,
               call_dtype(c, "dtype", call_int(c, "half_to_float", 0) ? DTYPE_F32 : x->dtype));
    return math_softmax(
        e, x, (Softmax){1U << aten_axis(c, "dim", -1, x), .zero_masked_rows = c->op->variant});
}

// Each head of `x` serves several consecutive heads of the query.
static Tensor *repeat_heads(Eval *e, Tensor *x, const Tensor *query)
{
    int axis = eval_axis(e, -3, t_rank(x));
    Dim repeats = dim_div(e->record.symbols, t_dim(e, query, -3), t_dim(e, x, axis));
    x = t_unsqueeze(e, x, 1U << (axis + 1));
    Shape shape = *t_shape(x);
    shape.dims[axis + 1] = repeats;
    return t_merge_axes(e, t_broadcast(e, x, &shape), axis, axis + 2);
}

static Tensor *attention(Eval *e, Call *c)
{
    Tensor *query = call_tensor(c, "query"), *key = call_tensor(c, "key"),
           *value = call_tensor(c, "value");
    if (call_float(c, "dropout_p", 0) > 0)
        return eval_unsupported(e, "attention with dropout is random");
    if (call_int(c, "enable_gqa", 0)) {
        key = repeat_heads(e, key, query);
        value = repeat_heads(e, value, query);
    }
    Attention spec = {call_float(c, "scale", 1 / sqrt((double)t_dim(e, query, -1))),
                      call_int(c, "is_causal", 0)};
    return math_attention(e, query, key, value, call_optional(c, "attn_mask"), spec);
}

static Tensor *layer_norm(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    Ints sizes = call_ints(c, "normalized_shape");
    int first = eval_axis(e, -sizes.count, t_rank(x));
    for (int i = 0; i < sizes.count; i++)
        if (dims_conflict(sizes.items[i], t_dim(e, x, first + i)))
            return eval_fail(e, "its normalized_shape is not the end of its input's shape");
    Norm spec = {.axes = axes_from(first, t_rank(x)), .epsilon = call_float(c, "eps", 1e-5)};
    return math_normalise(e, x, math_moments(e, x, spec.axes), call_optional(c, "weight"),
                          call_optional(c, "bias"), spec);
}

// As roundings of the variance: its own, its sum with epsilon, and the root and the reciprocal,
// which each weigh four.
enum { DEVIATION_ROUNDINGS = 1 + 1 + 4 + 4 };

// PyTorch's CPU kernels keep the mean and the inverse deviation in the dtype of the parameters.
static Moments stored_as_parameters(Eval *e, Moments moments, DType dtype)
{
    if (!eval_has_budget(e) || !dtype_is_float(dtype))
        return moments;
    Tensor *variance = moments.variance;
    Expr *noise = noise_rounded(e, variance->value, variance->noise,
                                rules_storage(&e->rules, dtype), DEVIATION_ROUNDINGS);
    Tensor *mean = t_treat_as(e, moments.mean, dtype);
    return (Moments){mean->unrounded ? t_may_round(e, mean) : mean,
                     t_with(e, variance, variance->value, noise)};
}

static Tensor *moving_average(Eval *e, Call *c, const char *name, Tensor *observed)
{
    Tensor *old = call_tensor(c, name);
    double momentum = call_float(c, "momentum", 0.1);
    observed = t_may_round(e, t_treat_as(e, t_reshape(e, observed, t_shape(old)), old->dtype));
    return t_add(e, t_may_round(e, t_mul(e, old, t_scalar(e, 1 - momentum))),
                 t_mul(e, observed, t_scalar(e, momentum)));
}

// The reader gives a batch norm in training mode a result for each statistic that it updates.
static void update_statistics(Eval *e, Call *c, Moments moments, Dim count)
{
    Tensor *unbiased = t_mul(e, moments.variance, t_scalar(e, (double)count / ((double)count - 1)));
    call_set_result(c, 1, moving_average(e, c, "running_mean", moments.mean));
    call_set_result(c, 2, moving_average(e, c, "running_var", unbiased));
}

static Tensor *batch_norm(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input"), *gain = call_optional(c, "weight");
    Norm spec = {.axes = axes_from(0, t_rank(x)) & ~(1U << 1),
                 .epsilon = call_float(c, "eps", 1e-5)};
    Moments moments = call_int(c, "training", 0)
                          ? math_moments(e, x, spec.axes)
                          : (Moments){math_per_channel(e, call_tensor(c, "running_mean"), x),
                                      math_per_channel(e, call_tensor(c, "running_var"), x)};
    if (c->node->outputs.count > 1)
        update_statistics(e, c, moments, t_count(e, x, spec.axes));
    moments = stored_as_parameters(e, moments, (gain ? gain : moments.mean)->dtype);
    return math_normalise(e, x, moments, math_per_channel(e, gain, x),
                          math_per_channel(e, call_optional(c, "bias"), x), spec);
}

const Operator ATEN_LAYERS[] = {
    {"matmul", "self other", matmul},
    {"mm bmm", "self mat2", matmul},
    {"linear", "input weight bias", linear},
    {"addmm", "self mat1 mat2 beta alpha", addmm},
    {"softmax.int _softmax", "self dim | dtype half_to_float", softmax, ROLE_SOFTMAX},
    {"_safe_softmax", "self dim dtype", softmax, ROLE_SOFTMAX, true},
    {"scaled_dot_product_attention",
     "query key value attn_mask dropout_p is_causal scale enable_gqa", attention, ROLE_SOFTMAX},
    {"layer_norm", "input normalized_shape weight bias eps cudnn_enable", layer_norm},
    {"batch_norm", "input weight bias running_mean running_var training momentum eps cudnn_enabled",
     batch_norm},
    {0},
};
