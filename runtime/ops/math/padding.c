// A constant is joined on. The other modes look up the element that each place takes.
#include "runtime/ops/math/padding.h"

#include "runtime/ops/math/creation.h"
#include "runtime/ops/math/indexing.h"

// The element that each place takes, where places count from the first element of the axis.
static Tensor *sources_of(Eval *e, Tensor *places, Dim extent, PadMode mode)
{
    if (mode == PAD_EDGE)
        return t_maximum(e, t_minimum(e, places, t_int(e, extent - 1)), t_int(e, 0));
    if (mode == PAD_WRAP)
        return t_modulo(e, places, t_int(e, extent));
    Dim period = MAX(2 * (extent - 1), 1);
    Tensor *phase = t_modulo(e, places, t_int(e, period));
    return t_minimum(e, phase, t_sub(e, t_int(e, period), phase));
}

static Tensor *border(Eval *e, const Tensor *x, int axis, Dim size, Tensor *value)
{
    Shape shape = *t_shape(x);
    shape.dims[axis] = MAX(size, 0);
    return value ? t_broadcast(e, t_reshape(e, value, &(Shape){0}), &shape)
                 : t_full(e, x->dtype, &shape, 0);
}

Tensor *math_pad_axis(Eval *e, Tensor *x, int64_t axis, Dim before, Dim after, Padding padding)
{
    Symbols *s = e->record.symbols;
    int along = eval_axis(e, axis, t_rank(x));
    if (eval_failed(e) || (before == 0 && after == 0))
        return x;
    Shape shape = *t_shape(x);
    Dim extent = shape.dims[along], length = dim_add(s, extent, dim_add(s, before, after));
    shape.dims[along] = length;
    if (!dim_is_known(before) || !dim_is_known(after) || !dim_is_known(length))
        return t_unknown(e, x->dtype, &shape);
    if (length < 0 || before < -MAX_ELEMENTS || after < -MAX_ELEMENTS)
        return eval_fail(e, "it crops more than axis %d has", along);

    Dim skipped = MAX(-before, 0);
    if (padding.mode == PAD_CONSTANT) {
        Tensor *parts[] = {border(e, x, along, before, padding.value), x,
                           border(e, x, along, after, padding.value)};
        return t_slice(e, t_concat(e, parts, COUNT_OF(parts), along), along, skipped, length, 1);
    }
    if (padding.crops_first) {
        extent -= skipped + MAX(-after, 0);
        x = t_slice(e, x, along, skipped, extent, 1);
        before += skipped;
    }
    if (extent == 0 && length > 0)
        return eval_fail(e, "axis %d has no element to pad with", along);
    Tensor *places = t_sub(e, math_places(e, 1, 0, length), t_int(e, before));
    return math_take_positions(e, x, sources_of(e, places, extent, padding.mode), along);
}
