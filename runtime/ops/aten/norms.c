// ATen: normalisation.
#include "runtime/ops/aten/aten.h"
#include "runtime/tensor/noise.h"

#include <float.h>

// The dtype of a statistic depends on the device, so the one that the graph declares comes first.
static void set_statistic(Eval *e, Call *c, size_t index, Tensor *value, DType stored)
{
    if (!call_wants(c, index))
        return;
    DType declared = c->node->outputs.items[index]->type.dtype;
    call_set_result(c, index,
                    math_statistic(e, value, stored, dtype_is_float(declared) ? declared : stored));
}

// The second and third results of a native norm.
static void set_saved(Eval *e, Call *c, Moments moments, double epsilon, DType stored)
{
    set_statistic(e, c, 1, moments.mean, stored);
    set_statistic(e, c, 2, math_inverse_deviation(e, moments, epsilon), stored);
}

static Axes normalised_axes(Eval *e, Call *c, const Tensor *x)
{
    Ints sizes = call_ints(c, "normalized_shape");
    int first = eval_axis(e, -sizes.count, t_rank(x));
    for (int i = 0; i < sizes.count; i++)
        if (dims_conflict(sizes.items[i], t_dim(e, x, first + i)))
            eval_fail(e, "its normalized_shape is not the end of its input's shape");
    return axes_from(first, t_rank(x));
}

static Tensor *layer_norm(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    Norm spec = {normalised_axes(e, c, x), call_float(c, "eps")};
    Moments moments = math_moments(e, x, spec.axes);
    set_saved(e, c, moments, spec.epsilon, x->dtype);
    return math_normalise(e, x, moments, call_optional(c, "weight"), call_optional(c, "bias"),
                          spec);
}

static Tensor *rms_norm(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    bool is_double = x->dtype == DTYPE_F64;
    Norm spec = {normalised_axes(e, c, x),
                 call_float_or(c, "eps", is_double ? DBL_EPSILON : FLT_EPSILON)};
    Moments moments = math_moments_about_zero(e, x, spec.axes);
    set_statistic(e, c, 1, math_inverse_deviation(e, moments, spec.epsilon),
                  is_double ? DTYPE_F64 : DTYPE_F32);
    return math_normalise(e, x, moments, call_optional(c, "weight"), NULL, spec);
}

static Tensor *group_norm(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    Dim groups = call_int(c, "group num_groups");
    Norm spec = {.epsilon = call_float(c, "eps")};
    Moments moments;
    Tensor *y = math_group_norm(e, x, groups, call_optional(c, "weight"), call_optional(c, "bias"),
                                spec, &moments);
    set_saved(e, c, moments, spec.epsilon, x->dtype);
    return y;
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

static Tensor *by_channel(Eval *e, Call *c, Tensor *x, Moments moments, Norm spec)
{
    Tensor *gain = call_optional(c, "weight");
    moments = stored_as_parameters(e, moments, (gain ? gain : moments.mean)->dtype);
    return math_normalise(e, x, moments, math_per_channel(e, gain, x),
                          math_per_channel(e, call_optional(c, "bias"), x), spec);
}

static Moments running_moments(Eval *e, Call *c, const Tensor *x)
{
    return (Moments){math_per_channel(e, call_tensor(c, "running_mean"), x),
                     math_per_channel(e, call_tensor(c, "running_var"), x)};
}

// Moves a running statistic towards `observed`, unless that is NULL.
static void set_running(Eval *e, Call *c, size_t index, const char *name, Tensor *observed)
{
    if (!call_wants(c, index))
        return;
    Tensor *value = call_tensor(c, name);
    double momentum = call_float(c, "momentum exponential_average_factor");
    if (observed) {
        observed =
            t_may_round(e, t_treat_as(e, t_reshape(e, observed, t_shape(value)), value->dtype));
        value = t_add(e, t_may_round(e, t_mul(e, value, t_scalar(e, 1 - momentum))),
                      t_mul(e, observed, t_scalar(e, momentum)));
    }
    set_statistic(e, c, index, value, value->dtype);
}

// As [channels], or empty where the kernel had nothing to measure.
static Tensor *saved_per_channel(Eval *e, Tensor *moment, bool measured)
{
    return measured ? t_merge_axes(e, moment, 0, t_rank(moment))
                    : t_full(e, moment->dtype, &(Shape){1, {0}}, 0);
}

// A batch norm's variant is how many results come before the new running statistics. The functional
// forms have those, and the reader adds them to a form that writes.
enum {
    GIVES_OUTPUT = 1,
    GIVES_SAVED = 3,  // the mean and the inverse deviation that it measured
    GIVES_RESERVE = 4 // and cuDNN's workspace
};

static bool is_training(const Call *c)
{
    return call_flag(c, "training") || starts_with(c->node->op, "aten._batch_norm_with_update");
}

// In inference the CPU saves nothing, and CUDA's kernels save an entry for each channel.
static unsigned unmeasured(const Call *c)
{
    return (is_training(c) ? 0 : RESULT_AT(1) | RESULT_AT(2)) |
           (c->op->variant == GIVES_RESERVE ? RESULT_AT(3) : 0);
}

static Tensor *batch_norm(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    Norm spec = {axes_from(0, t_rank(x)) & ~(1U << 1), call_float(c, "eps epsilon")};
    bool training = is_training(c);
    size_t first_running = (size_t)c->op->variant;
    Moments moments = training ? math_moments(e, x, spec.axes) : running_moments(e, c, x);
    if (first_running >= GIVES_SAVED)
        set_saved(e, c,
                  (Moments){saved_per_channel(e, moments.mean, training),
                            saved_per_channel(e, moments.variance, training)},
                  spec.epsilon, x->dtype);
    if (first_running == GIVES_RESERVE)
        call_set_result(c, 3, t_full(e, DTYPE_U8, &(Shape){1, {0}}, 0));

    double count = (double)t_count(e, x, spec.axes);
    Tensor *unbiased = t_mul(e, moments.variance, t_scalar(e, count / (count - 1)));
    set_running(e, c, first_running, "running_mean", training ? moments.mean : NULL);
    set_running(e, c, first_running + 1, "running_var", training ? unbiased : NULL);
    return by_channel(e, c, x, moments, spec);
}

static Tensor *instance_norm(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    Norm spec = {axes_from(eval_axis(e, 2, t_rank(x)), t_rank(x)), call_float(c, "eps")};
    bool measures = call_int(c, "use_input_stats");
    Moments moments = measures ? math_moments(e, x, spec.axes) : running_moments(e, c, x);
    double count = (double)t_count(e, x, spec.axes);
    Tensor *unbiased = t_mul(e, moments.variance, t_scalar(e, count / (count - 1)));
    set_running(e, c, 1, "running_mean", t_mean(e, moments.mean, 1U << 0));
    set_running(e, c, 2, "running_var", t_mean(e, unbiased, 1U << 0));
    return by_channel(e, c, x, moments, spec);
}

// Gives each slice of `v` along `dim` the length that `g` has for it. -1 means all of `v`.
static Tensor *weight_norm(Eval *e, Call *c)
{
    Tensor *v = call_tensor(c, "v");
    Dim dim = call_int(c, "dim");
    Axes axes = axes_from(0, t_rank(v)) & ~(dim == -1 ? 0 : 1U << eval_axis(e, dim, t_rank(v)));
    Tensor *length = t_may_round(e, math_length(e, v, axes, 2));
    return t_mul(e, v, t_may_round(e, t_div(e, call_tensor(c, "g"), length)));
}

const Operator ATEN_NORMS[] = {
    {"layer_norm native_layer_norm", layer_norm},
    {"rms_norm _fused_rms_norm", rms_norm},
    {"group_norm native_group_norm", group_norm},
    {"batch_norm", batch_norm, GIVES_OUTPUT},
    {"native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional "
     "_native_batch_norm_legit.no_stats _native_batch_norm_legit_no_training",
     batch_norm, GIVES_SAVED, unmeasured},
    {"_batch_norm_with_update _batch_norm_with_update_functional _batch_norm_no_update "
     "cudnn_batch_norm",
     batch_norm, GIVES_RESERVE, unmeasured},
    {"instance_norm", instance_norm},
    {"_weight_norm", weight_norm},
    {0},
};
