// PyTorch makes its losses from whole tensors in the dtype, so each step may be stored.
#include "runtime/ops/math/losses.h"

#include "runtime/tensor/noise.h"

// Its sum over labels is kept in the dtype too, but in stages of 16 terms. So however long it is,
// that costs about this many roundings of the total.
enum { STAGED_ROUNDINGS = 8 };

static Axes every_axis(const Tensor *x)
{
    return axes_from(0, t_rank(x));
}

static Tensor *total_of(Eval *e, Tensor *x)
{
    return t_may_round(e, t_squeeze(e, t_sum(e, x, every_axis(x)), every_axis(x)));
}

static Tensor *staged_total_of(Eval *e, Tensor *x)
{
    Tensor *total = total_of(e, x);
    Expr *size = total_of(e, t_abs(e, x))->value;
    double roundings = (double)MIN(t_count(e, x, ~0U), STAGED_ROUNDINGS);
    return t_with(
        e, total, total->value,
        noise_rounded(e, size, total->noise, rules_storage(&e->rules, x->dtype), roundings));
}

Tensor *math_reduce_losses(Eval *e, Tensor *losses, Reducing reducing)
{
    if (reducing == REDUCE_NONE)
        return losses;
    Tensor *total = total_of(e, t_may_round(e, losses));
    return reducing == REDUCE_SUM ? total : t_div(e, total, t_int(e, t_count(e, losses, ~0U)));
}

int math_class_axis(const Tensor *scores)
{
    return t_rank(scores) > 1;
}

// In the shape of the scores.
static Tensor *class_weights(Eval *e, const Tensor *log_p, ClassLoss spec)
{
    if (!spec.weights)
        return t_full(e, log_p->dtype, t_shape(log_p), 1);
    int axis = math_class_axis(log_p);
    if (t_rank(spec.weights) != 1 ||
        dims_conflict(t_dim(e, spec.weights, 0), t_dim(e, log_p, axis)))
        return eval_fail(e, "it must have one weight for each class");
    return t_broadcast(e, t_unsqueeze(e, spec.weights, every_axis(log_p) & ~(1U << axis)),
                       t_shape(log_p));
}

static Tensor *sum_over_classes(Eval *e, Tensor *x)
{
    Axes classes = 1U << math_class_axis(x);
    return t_may_round(e, t_squeeze(e, t_sum(e, t_may_round(e, x), classes), classes));
}

static Tensor *at_labels(Eval *e, Tensor *x, Tensor *labels)
{
    int axis = math_class_axis(x);
    return t_squeeze(e, t_gather(e, x, t_unsqueeze(e, labels, 1U << axis), axis), 1U << axis);
}

static Tensor *blend(Eval *e, Tensor *a, double share_of_a, Tensor *b, double share_of_b)
{
    return t_add(e, t_may_round(e, t_mul(e, t_may_round(e, a), t_scalar(e, share_of_a))),
                 t_may_round(e, t_mul(e, b, t_scalar(e, share_of_b))));
}

Weighed math_label_loss(Eval *e, Tensor *log_p, Tensor *labels, ClassLoss spec)
{
    if (!t_is_float(log_p) || !dtype_is_integer(labels->dtype))
        eval_fail(e, "its scores must be floating-point, and its labels integers");
    labels = t_cast(e, labels, DTYPE_I64);
    Tensor *zero = t_int(e, 0), *ignored = spec.ignored ? t_equal(e, labels, spec.ignored) : zero;
    labels = t_where(e, ignored, zero, labels);

    Tensor *weights = class_weights(e, log_p, spec), *costs = t_neg(e, log_p);
    Tensor *loss = at_labels(e, costs, labels), *weight = at_labels(e, weights, labels);
    if (spec.weights)
        loss = t_mul(e, loss, weight);
    if (spec.smoothing != 0)
        loss = blend(e, loss, 1 - spec.smoothing, sum_over_classes(e, t_mul(e, costs, weights)),
                     spec.smoothing / (double)t_dim(e, log_p, math_class_axis(log_p)));
    loss = t_where(e, ignored, zero, loss);
    weight = (spec.weights ? staged_total_of : total_of)(e, t_where(e, ignored, zero, weight));

    if (spec.reducing != REDUCE_NONE)
        loss = staged_total_of(e, t_may_round(e, loss));
    return (Weighed){spec.reducing == REDUCE_MEAN ? t_div(e, loss, weight) : loss, weight};
}

Tensor *math_distribution_loss(Eval *e, Tensor *log_p, Tensor *wanted, ClassLoss spec)
{
    if (spec.smoothing != 0)
        wanted = t_may_round(
            e, blend(e, wanted, 1 - spec.smoothing, t_full(e, wanted->dtype, &(Shape){0}, 1),
                     spec.smoothing / (double)t_dim(e, log_p, math_class_axis(log_p))));
    Tensor *costs = t_may_round(e, t_mul(e, t_neg(e, log_p), wanted));
    return math_reduce_losses(
        e, sum_over_classes(e, t_mul(e, costs, class_weights(e, log_p, spec))), spec.reducing);
}
