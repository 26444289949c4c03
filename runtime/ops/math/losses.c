// PyTorch makes its losses from whole tensors in the dtype, so each step may be stored.
#include "runtime/ops/math/losses.h"

#include "runtime/ops/math/reductions.h"
#include "runtime/tensor/in_order.h"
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
        noise_rounded(e, size, total->noise, eval_partial_format(e, x->dtype), roundings));
}

// Where each sample has many labels, a GPU sums them widely, and then adds the samples atomically.
static Tensor *by_samples(Eval *e, Tensor *total, const Tensor *x)
{
    if (t_rank(x) < 2 || !e->rules.narrow_block)
        return total;
    Expr *samples = expr_reduce(&e->record, FN_ADD, x->value, every_axis(x) & ~(1U << 0));
    Expr *value =
        in_order_total(e, total->value, t_exact(e, samples, x->dtype), every_axis(x), FN_ADD);
    return t_with(e, total, value, total->noise);
}

static Tensor *reduced(Eval *e, Tensor *losses, Reducing reducing)
{
    if (reducing == REDUCE_NONE)
        return losses;
    Tensor *total = total_of(e, t_may_round(e, losses));
    return reducing == REDUCE_SUM ? total : t_div(e, total, t_int(e, t_count(e, losses, ~0U)));
}

Tensor *math_regression_loss(Eval *e, Tensor *x, Tensor *wanted, bool squares, Reducing reducing)
{
    if (!squares)
        return reduced(e, t_abs(e, t_sub(e, x, wanted)), reducing);
    Tensor *error = t_may_round(e, t_sub(e, x, wanted));
    if (reducing == REDUCE_NONE)
        return t_mul(e, error, error);
    Axes axes = every_axis(error);
    Tensor *total = t_may_round(e, t_squeeze(e, math_sum_of_squares(e, error, axes, true), axes));
    return reducing == REDUCE_SUM ? total : t_div(e, total, t_int(e, t_count(e, error, axes)));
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

static Tensor *scaled(Eval *e, Tensor *x, double factor)
{
    return t_may_round(e, t_mul(e, t_may_round(e, x), t_scalar(e, factor)));
}

// `own` gives up a share, which is divided among the classes.
static Tensor *smoothed(Eval *e, Tensor *own, Tensor *spread, const Tensor *log_p, ClassLoss spec)
{
    double classes = (double)t_dim(e, log_p, math_class_axis(log_p));
    return t_add(e, scaled(e, own, 1 - spec.smoothing),
                 scaled(e, spread, spec.smoothing / classes));
}

static Tensor *over_labels(Eval *e, Tensor *losses, Tensor *ignored, Tensor *weight,
                           Reducing reducing)
{
    losses = t_where(e, ignored, t_int(e, 0), losses);
    if (reducing == REDUCE_NONE)
        return losses;
    Tensor *total = by_samples(e, staged_total_of(e, t_may_round(e, losses)), losses);
    return reducing == REDUCE_SUM ? total : t_div(e, total, weight);
}

Weighed math_label_loss(Eval *e, Tensor *log_p, Tensor *labels, ClassLoss spec)
{
    if (!t_is_float(log_p) || !dtype_is_integer(labels->dtype))
        eval_fail(e, "its scores must be floating-point, and its labels integers");
    labels = t_cast(e, labels, DTYPE_I64);
    Tensor *zero = t_int(e, 0), *ignored = spec.ignored ? t_equal(e, labels, spec.ignored) : zero;
    labels = t_where(e, ignored, zero, labels);

    Tensor *weights = class_weights(e, log_p, spec), *costs = t_neg(e, log_p);
    Tensor *cost = at_labels(e, costs, labels), *weight = at_labels(e, weights, labels);
    Tensor *counted = t_where(e, ignored, zero, weight);
    Tensor *total = by_samples(e, (spec.weights ? staged_total_of : total_of)(e, counted), counted);
    Tensor *loss =
        over_labels(e, spec.weights ? t_mul(e, cost, weight) : cost, ignored, total, spec.reducing);
    if (spec.smoothing != 0) {
        Tensor *of_all = sum_over_classes(e, t_mul(e, costs, weights));
        loss =
            smoothed(e, loss, over_labels(e, of_all, ignored, total, spec.reducing), log_p, spec);
    }
    return (Weighed){loss, total};
}

Tensor *math_distribution_loss(Eval *e, Tensor *log_p, Tensor *wanted, ClassLoss spec)
{
    if (spec.smoothing != 0)
        wanted = t_may_round(
            e, smoothed(e, wanted, t_full(e, wanted->dtype, &(Shape){0}, 1), log_p, spec));
    Tensor *costs = t_may_round(e, t_mul(e, t_neg(e, log_p), wanted));
    return reduced(e, sum_over_classes(e, t_mul(e, costs, class_weights(e, log_p, spec))),
                   spec.reducing);
}
