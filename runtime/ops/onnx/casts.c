// ONNX: casts.
#include "runtime/ops/call.h"
#include "runtime/ops/math/activations.h"
#include "runtime/ops/math/quantised.h"
#include "runtime/tensor/noise.h"

// `x`, which cannot be judged where `condition` holds.
static Tensor *undefined_where(Eval *e, Expr *condition, Tensor *x)
{
    Record *r = &e->record;
    Expr *noise = MAP(r, FN_SELECT, condition, expr_float(r, INFINITY), expr_float(r, 0));
    return eval_has_budget(e) ? t_plus_noise(e, x, noise) : x;
}

static Tensor *cast_to_power_of_two(Eval *e, Call *c, Tensor *x)
{
    // The nearest power changes at 1.5 times each. These factors move that to the powers
    // themselves.
    static const double SHIFTS[] = {1.5 - 0x1p-52, 0.75, 1};
    Record *r = &e->record;
    Expr *shift = expr_float(r, SHIFTS[call_choice(c, "round_mode", "up down nearest")]);
    x = t_treat_as(e, x, DTYPE_F32);
    Tensor *held = math_clip(e, x, t_scalar(e, 0x1p-127), t_scalar(e, 0x1p127));
    Expr *value = MAP(r, FN_MUL, held->value, shift);
    if (!call_int(c, "saturate"))
        value =
            MAP(r, FN_SELECT, MAP(r, FN_EQUAL, held->value, x->value), value, expr_float(r, NAN));
    Tensor *shifted = t_result(e, DTYPE_F32, value, noise_through(e, shift, t_noise(e, held)));
    return undefined_where(e, MAP(r, FN_LESS, x->value, expr_float(r, 0)),
                           t_cast(e, shifted, DTYPE_F8E8M0));
}

// The variant says whether an operand gives the dtype.
static Tensor *cast(Eval *e, Call *c)
{
    DType dtype = c->op->variant ? call_tensor(c, "target_type")->dtype : call_dtype(c, "to");
    Tensor *x = call_tensor(c, "input");
    DTypeTraits traits = dtype_traits(dtype);
    if (dtype == DTYPE_F8E8M0)
        return cast_to_power_of_two(e, c, x);
    if (traits.kind != KIND_FLOAT || traits.bits > 8 ||
        (traits.bits == 8 && !call_int(c, "saturate")))
        return t_cast(e, x, dtype);
    Tensor *y = math_saturating_cast(e, x, dtype);
    if (c->opset >= 24 || traits.specials != SPECIALS_MINUS_ZERO_IS_NAN || !t_is_float(x))
        return y;
    // These opsets make NaN of an infinity. Runtimes that know the later ones may saturate it.
    Record *r = &e->record;
    Expr *is_infinite = MAP(r, FN_EQUAL, MAP(r, FN_ABS, x->value), expr_float(r, INFINITY));
    y = t_with(e, y, MAP(r, FN_SELECT, is_infinite, expr_float(r, NAN), y->value), y->noise);
    return undefined_where(e, is_infinite, y);
}

const Operator ONNX_CASTS[] = {
    {"Cast", cast},
    {"CastLike", cast, true},
    {0},
};
