// ONNX: normalisation.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

static Tensor *stashed(Eval *e, Call *c, Tensor *x)
{
    return t_treat_as(e, x, call_dtype(c, "stash_type"));
}

// ONNX Runtime passes a statistic through the input's dtype on the way to its own.
static void set_statistic(Eval *e, Call *c, size_t index, Tensor *value, const Tensor *x)
{
    call_set_result(c, index, math_statistic(e, value, x->dtype, value->dtype));
}

// The variant says whether it centres. An RMS norm has no mean to give, and its gain's dtype.
static Tensor *layer_normalization(Eval *e, Call *c)
{
    bool centres = c->op->variant;
    Tensor *x = call_tensor(c, "X"), *gain = call_tensor(c, "Scale scale");
    Norm spec = {axes_from(eval_axis(e, call_int(c, "axis"), t_rank(x)), t_rank(x)),
                 call_float(c, "epsilon"), .stores_normalised = true};
    Moments moments =
        (centres ? math_moments : math_moments_about_zero)(e, stashed(e, c, x), spec.axes);
    if (centres)
        set_statistic(e, c, 1, moments.mean, x);
    set_statistic(e, c, 1 + centres, math_inverse_deviation(e, moments, spec.epsilon), x);
    Tensor *y = math_normalise(e, x, moments, gain, call_optional(c, "B"), spec);
    return centres ? y : t_treat_as(e, y, gain->dtype);
}

static Tensor *running_average(Eval *e, Call *c, const char *name, Tensor *current)
{
    Tensor *before = call_tensor(c, name);
    double momentum = call_float(c, "momentum");
    current = t_treat_as(e, t_reshape(e, current, t_shape(before)), before->dtype);
    return t_add(e, t_mul(e, before, t_scalar(e, momentum)),
                 t_mul(e, current, t_scalar(e, 1 - momentum)));
}

static Tensor *batch_normalization(Eval *e, Call *c)
{
    Tensor *input = call_tensor(c, "X"),
           *x = t_rank(input) == 1 ? t_unsqueeze(e, input, 1U << 1) : input;
    Norm spec = {.axes = axes_from(0, t_rank(x)) & ~(1U << 1), .epsilon = call_float(c, "epsilon")};
    Moments moments = {math_per_channel(e, call_tensor(c, "input_mean"), x),
                       math_per_channel(e, call_tensor(c, "input_var"), x)};
    // Before opset 14, having the other outputs was what asked for training.
    if (call_int_or(c, "training_mode", c->opset < 14 && call_wants(c, 1))) {
        moments = math_moments(e, x, call_int(c, "spatial") ? spec.axes : 1U << 0);
        call_set_result(c, 1, running_average(e, c, "input_mean", moments.mean));
        call_set_result(c, 2, running_average(e, c, "input_var", moments.variance));
    }
    Tensor *gain = math_per_channel(e, call_tensor(c, "scale"), x),
           *bias = math_per_channel(e, call_tensor(c, "B"), x);
    return t_reshape(e, math_normalise(e, x, moments, gain, bias, spec), t_shape(input));
}

// Before opset 21, a parameter had an entry for each group.
static Tensor *group_parameter(Eval *e, Call *c, const char *name, const Tensor *x, Dim groups)
{
    Tensor *vector = call_tensor(c, name);
    if (c->opset >= 21)
        return vector;
    Shape shape = {2, {groups, dim_div(e->record.symbols, t_dim(e, x, 1), groups)}};
    return t_broadcast(e, t_reshape(e, vector, &(Shape){2, {groups, 1}}), &shape);
}

static Tensor *group_normalization(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    Dim groups = call_int(c, "num_groups");
    Norm spec = {.epsilon = call_float(c, "epsilon"), .stores_normalised = true};
    Tensor *gain = group_parameter(e, c, "scale", x, groups),
           *bias = group_parameter(e, c, "bias", x, groups);
    // Only of f64 does the stash type change the working precision.
    Tensor *working = x->dtype == DTYPE_F64 && c->opset >= 21 ? stashed(e, c, x) : x;
    return t_treat_as(e, math_group_norm(e, working, groups, gain, bias, spec, NULL), x->dtype);
}

static Tensor *instance_normalization(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    return math_group_norm(e, x, t_dim(e, x, 1), call_tensor(c, "scale"), call_tensor(c, "B"),
                           (Norm){.epsilon = call_float(c, "epsilon")}, NULL);
}

static Tensor *mean_variance_normalization(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    Ints axes = call_ints(c, "axes");
    Axes pooled = axes.count ? eval_axes(e, axes, t_rank(x)) : axes_from(0, t_rank(x));
    return math_standardise(e, x, (Norm){pooled, call_float_or(c, "epsilon", 1e-9F)});
}

static Tensor *lp_normalization(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    Dim power = call_int(c, "p");
    if (power != 1 && power != 2)
        return eval_fail(e, "its p must be 1 or 2");
    return math_unit_length(e, x, 1U << eval_axis(e, call_int(c, "axis"), t_rank(x)), (int)power);
}

static Tensor *lrn(Eval *e, Call *c)
{
    LocalResponse spec = {call_int(c, "size"), call_float(c, "alpha"), call_float(c, "beta"),
                          call_float(c, "bias")};
    return math_local_response_norm(e, call_tensor(c, "X"), spec);
}

const Operator ONNX_NORMS[] = {
    {"LayerNormalization", layer_normalization, true},
    // The second is ONNX Runtime's own, which it puts in this domain.
    {"RMSNormalization SimplifiedLayerNormalization", layer_normalization},
    {"BatchNormalization", batch_normalization},
    {"GroupNormalization", group_normalization},
    {"InstanceNormalization", instance_normalization},
    {"MeanVarianceNormalization", mean_variance_normalization},
    {"LpNormalization", lp_normalization},
    {"LRN", lrn},
    {0},
};
