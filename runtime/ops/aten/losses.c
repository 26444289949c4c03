// ATen: losses.
#include "runtime/ops/math/losses.h"

#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/reductions.h"

static ClassLoss class_loss(Call *c)
{
    return (ClassLoss){(Reducing)call_code(c, "reduction", REDUCE_SUM + 1),
                       call_optional(c, "weight"), t_int(c->e, call_int(c, "ignore_index")),
                       call_float_or(c, "label_smoothing", 0)};
}

// Without a batch, a label may come in a list of one.
static Tensor *labels_for(Call *c, const Tensor *scores)
{
    Tensor *labels = call_tensor(c, "target");
    return t_rank(scores) == 1 ? t_reshape(c->e, labels, &(Shape){0}) : labels;
}

static Tensor *negative_log_likelihood(Eval *e, Call *c)
{
    Tensor *log_p = call_tensor(c, "self");
    ClassLoss spec = class_loss(c);
    Weighed y = math_label_loss(e, log_p, labels_for(c, log_p), spec);
    bool is_weighed = spec.reducing != REDUCE_NONE || t_rank(log_p) == 1;
    call_set_result(c, 1, is_weighed ? y.weight : t_full(e, log_p->dtype, &(Shape){0}, 0));
    return y.loss;
}

static Tensor *cross_entropy(Eval *e, Call *c)
{
    Tensor *scores = call_tensor(c, "self"), *target = call_tensor(c, "target");
    Tensor *log_p = t_may_round(e, math_log_softmax(e, scores, 1U << math_class_axis(scores)));
    if (!t_is_float(target))
        return math_label_loss(e, log_p, labels_for(c, scores), class_loss(c)).loss;
    aten_unify(e, &log_p, &target);
    return math_distribution_loss(e, log_p, target, class_loss(c));
}

// The variant says whether it squares each error.
static Tensor *regression_loss(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self"), *target = call_tensor(c, "target");
    aten_unify(e, &x, &target);
    Reducing reducing = (Reducing)call_code(c, "reduction", REDUCE_SUM + 1);
    return math_regression_loss(e, x, target, c->op->variant, reducing);
}

const Operator ATEN_LOSSES[] = {
    {"nll_loss nll_loss_nd nll_loss_forward nll_loss2d_forward", negative_log_likelihood},
    {"cross_entropy_loss", cross_entropy},
    {"l1_loss", regression_loss},
    {"mse_loss", regression_loss, true},
    {0},
};
