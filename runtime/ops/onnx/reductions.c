// ONNX: reductions and running totals.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

// Of no elements it is the lowest value of the dtype.
static Tensor *maximum(Eval *e, Tensor *x, Axes axes)
{
    Tensor *y = t_max(e, x, axes);
    if (t_is_float(x) || t_count(e, x, axes) != 0)
        return y;
    DTypeTraits traits = dtype_traits(x->dtype);
    return t_full(e, x->dtype, t_shape(y), traits.kind == KIND_SIGNED ? -traits.largest - 1 : 0);
}

typedef enum Reduction { SUM, MEAN, MAXIMUM } Reduction;

static Tensor *reduce(Eval *e, Call *c)
{
    static Tensor *(*const REDUCTIONS[])(Eval *, Tensor *, Axes) = {t_sum, t_mean, maximum};
    Tensor *x = call_tensor(c, "data");
    Ints given = call_ints(c, "axes");
    if (!given.count && call_int(c, "noop_with_empty_axes", 0))
        return x;
    Axes axes = given.count ? eval_axes(e, given, t_rank(x)) : axes_from(0, t_rank(x));
    Tensor *y = REDUCTIONS[c->op->variant](e, x, axes);
    return call_int(c, "keepdims", 1) ? y : t_squeeze(e, y, axes);
}

static Tensor *cumsum(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "x");
    Dim axis = call_int(c, "axis", 0);
    if (e->rules.mode == MODE_SHAPES && !dim_is_known(axis))
        return t_unknown(e, x->dtype, t_shape(x));
    return math_cumsum(e, x, axis, call_int(c, "exclusive", 0), call_int(c, "reverse", 0));
}

const Operator ONNX_REDUCTIONS[] = {
    {"ReduceSum", "data axes | keepdims noop_with_empty_axes", reduce, .variant = SUM},
    {"ReduceMean", "data axes | keepdims noop_with_empty_axes", reduce, .variant = MEAN},
    {"ReduceMax", "data axes | keepdims noop_with_empty_axes", reduce, .variant = MAXIMUM},
    {"CumSum", "x axis | exclusive reverse", cumsum},
    {0},
};
