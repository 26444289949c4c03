// ONNX: the clamps and activations that ATen lacks, or defines otherwise.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

#include <float.h>

// A bound that is left out is the last finite number, so it still clips an infinity.
static Tensor *bound(Eval *e, Call *c, const char *name, int side)
{
    DType dtype = call_tensor(c, "X")->dtype;
    Tensor *given = call_optional(c, name);
    if (given && dims_conflict(t_count(e, given, ~0U), 1))
        return eval_fail(e, "its %s must be one number", name);
    if (given)
        return given->weak ? t_cast(e, t_cast(e, given, DTYPE_F32), dtype) : given;
    double largest = fmin(dtype_traits(dtype).largest, c->opset < 11 ? FLT_MAX : DBL_MAX);
    return dtype_is_float(dtype) ? t_full(e, dtype, &(Shape){0}, side * largest) : NULL;
}

static Tensor *clip(Eval *e, Call *c)
{
    return math_clip(e, call_tensor(c, "X"), bound(e, c, "min", -1), bound(e, c, "max", 1));
}

static Tensor *prelu(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    return math_prelu(e, x, t_broadcast(e, call_tensor(c, "slope"), t_shape(x)));
}

// An integer meets the attributes as a float, and is truncated afterwards.
static Tensor *shrink(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    DType working = t_is_float(x) ? x->dtype : DTYPE_F64;
    Tensor *limit = t_cast(e, t_scalar(e, call_float(c, "lambd")), working),
           *bias = t_cast(e, t_scalar(e, call_float(c, "bias")), working);
    return t_cast(e, math_shrink(e, t_cast(e, x, working), limit, bias), x->dtype);
}

const Operator ONNX_ACTIVATIONS[] = {
    {"Clip", clip},
    {"PRelu", prelu},
    {"Shrink", shrink},
    {0},
};
