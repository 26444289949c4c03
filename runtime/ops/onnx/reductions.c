// ONNX: reductions and running totals.
#include "runtime/ops/math/reductions.h"
#include "runtime/ops/math/totals.h"

#include "runtime/ops/call.h"

typedef enum Reduction {
    SUM,
    MEAN,
    PRODUCT,
    GREATEST,
    LEAST,
    L1,
    SUM_SQUARE,
    L2,
    LOG_SUM,
    LOG_SUM_EXP
} Reduction;

static Tensor *reduced(Eval *e, Reduction reduction, Tensor *x, Axes axes)
{
    bool is_real_valued = reduction == L2 || reduction == LOG_SUM || reduction == LOG_SUM_EXP;
    if (is_real_valued && !t_is_float(x))
        return t_cast(e, reduced(e, reduction, t_cast(e, x, DTYPE_F64), axes), x->dtype);
    switch (reduction) {
    case SUM: return axes ? math_sum(e, x, axes) : x;
    case MEAN: return axes ? math_mean(e, x, axes) : x;
    case PRODUCT: return axes ? t_product(e, x, axes) : x;
    case GREATEST: return math_greatest(e, x, axes);
    case LEAST: return math_least(e, x, axes);
    case L1: return math_vector_norm(e, x, axes, 1);
    case SUM_SQUARE: return math_sum_of_squares(e, x, axes, false);
    case L2: return math_vector_norm(e, x, axes, 2);
    case LOG_SUM: return t_apply(e, FN_LOG, t_sum(e, x, axes));
    default: return math_log_sum_exp(e, x, axes);
    }
}

static Tensor *reduce(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "data");
    Ints given = call_ints(c, "axes");
    Axes axes = given.count || call_int(c, "noop_with_empty_axes") ? eval_axes(e, given, t_rank(x))
                                                                   : axes_from(0, t_rank(x));
    Tensor *y = reduced(e, (Reduction)c->op->variant, x, axes);
    return call_int(c, "keepdims") ? y : t_squeeze(e, y, axes);
}

static Tensor *running_total(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "x");
    Dim axis = call_int(c, "axis");
    if (e->rules.mode == MODE_SHAPES && !dim_is_known(axis))
        return t_unknown(e, x->dtype, t_shape(x));
    Running spec = {(Function)c->op->variant, axis, call_int(c, "exclusive"),
                    call_int(c, "reverse")};
    return math_running_total(e, x, spec);
}

const Operator ONNX_REDUCTIONS[] = {
    {"ReduceSum", reduce, SUM},
    {"ReduceMean", reduce, MEAN},
    {"ReduceProd", reduce, PRODUCT},
    {"ReduceMax", reduce, GREATEST},
    {"ReduceMin", reduce, LEAST},
    {"ReduceL1", reduce, L1},
    {"ReduceL2", reduce, L2},
    {"ReduceSumSquare", reduce, SUM_SQUARE},
    {"ReduceLogSum", reduce, LOG_SUM},
    {"ReduceLogSumExp", reduce, LOG_SUM_EXP},
    {"CumSum", running_total, FN_ADD},
    {"CumProd", running_total, FN_MUL},
    {0},
};
