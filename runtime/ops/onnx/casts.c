// ONNX: casts.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"
#include "runtime/tensor/noise.h"

static Tensor *cast_to(Eval *e, Call *c, DType dtype)
{
    Tensor *x = call_tensor(c, "input");
    DTypeTraits traits = dtype_traits(dtype);
    if (traits.kind == KIND_FLOAT && traits.bits <= 8 &&
        (call_int(c, "saturate", 1) || traits.bits < 8)) {
        x = t_treat_as(e, x, t_is_float(x) ? x->dtype : DTYPE_F64);
        x = t_maximum(e, t_minimum(e, x, t_scalar(e, traits.largest)),
                      t_scalar(e, -traits.largest));
    }
    Tensor *y = t_cast(e, x, dtype);
    if (!eval_has_budget(e) || !t_is_float(y) || traits.specials != SPECIALS_NONE)
        return y;
    // Kernels differ in what NaN becomes where the dtype has none, so that cannot be judged.
    return t_with(e, y, y->value,
                  noise_add(e, y->noise, MAP(&e->record, FN_SUB, y->value, y->value)));
}

static Tensor *cast(Eval *e, Call *c)
{
    return cast_to(e, c, call_dtype(c, "to", DTYPE_UNKNOWN));
}

static Tensor *cast_like(Eval *e, Call *c)
{
    return cast_to(e, c, call_tensor(c, "target_type")->dtype);
}

const Operator ONNX_CASTS[] = {
    {"Cast", "input | to saturate round_mode", cast, ROLE_MOVES},
    {"CastLike", "input target_type | saturate round_mode", cast_like, ROLE_MOVES},
    {0},
};
