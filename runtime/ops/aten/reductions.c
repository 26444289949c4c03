// ATen: reductions and running totals.
#include "runtime/ops/aten/aten.h"

// Integers are added as i64 unless the call says otherwise.
static Tensor *summands(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    return t_cast(e, x, call_dtype(c, "dtype", t_is_float(x) ? x->dtype : DTYPE_I64));
}

typedef enum Reduction { SUM, MEAN } Reduction;

static Tensor *reduce(Eval *e, Call *c)
{
    Tensor *x = summands(e, c);
    Ints given = call_ints(c, "dim");
    Axes axes =
        (given.count ? eval_axes(e, given, MAX(t_rank(x), 1)) : ~0U) & axes_from(0, t_rank(x));
    Tensor *y = (c->op->variant == MEAN ? t_mean : t_sum)(e, x, axes);
    return call_int(c, "keepdim", 0) ? y : t_squeeze(e, y, axes);
}

static Tensor *cumsum(Eval *e, Call *c)
{
    Tensor *x = summands(e, c);
    return t_reshape(e, math_cumsum(e, aten_at_least_1d(e, x), call_int(c, "dim", 0), false, false),
                     t_shape(x));
}

enum { MAX_DIFFERENCES = 1024 };

static Tensor *diff(Eval *e, Call *c)
{
    Tensor *parts[3], *given[] = {call_optional(c, "prepend"), call_tensor(c, "self"),
                                  call_optional(c, "append")};
    Dim order = call_int(c, "n", 1), axis = call_int(c, "dim", -1);
    if (order < 0 || order > MAX_DIFFERENCES)
        return eval_unsupported(e, "differences of order %lld are not supported", (long long)order);
    if (order == 0)
        return given[1];
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(given); i++)
        if (given[i])
            parts[count++] = given[i];
    DType dtype = aten_promote(parts, count);
    for (int i = 0; i < count; i++)
        parts[i] = t_cast(e, parts[i], dtype);

    Tensor *x = t_concat(e, parts, count, axis);
    for (Dim i = 0; i < order && !eval_failed(e); i++) {
        Tensor *later = math_slice(e, x, axis, 1, INT64_MAX, 1),
               *earlier = math_slice(e, x, axis, 0, -1, 1);
        x = t_finish(e, dtype == DTYPE_BOOL ? t_bitwise(e, FN_XOR, later, earlier)
                                            : t_sub(e, later, earlier));
    }
    return x;
}

const Operator ATEN_REDUCTIONS[] = {
    {"sum sum.dim_IntList", "self dim keepdim dtype", reduce, .variant = SUM},
    {"mean mean.dim", "self dim keepdim dtype", reduce, .variant = MEAN},
    {"cumsum", "self dim dtype", cumsum},
    {"diff", "self n dim prepend append", diff},
    {0},
};
