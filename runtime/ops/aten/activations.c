// ATen: the clamps and activations that ONNX lacks, or defines otherwise.
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/elementwise.h"
#include "runtime/tensor/noise.h"

static Tensor *number_as(Eval *e, double value, const Tensor *like)
{
    return aten_stored_as(e, t_scalar(e, value), like->dtype);
}

static Tensor *logit(Eval *e, Call *c)
{
    Tensor *p = aten_as_float(e, call_tensor(c, "self"));
    double margin = call_float_or(c, "eps", -1);
    if (margin >= 0) {
        Tensor *lowest = number_as(e, margin, p);
        p = t_where(e, t_less(e, p, lowest), lowest, t_minimum(e, p, number_as(e, 1 - margin, p)));
    }
    return math_logit(e, p);
}

// Really rounded, and not just allowed to be. An overflow is left out, as it is no healthy result.
static Tensor *as_stored(Eval *e, Tensor *x, DType dtype)
{
    Record *r = &e->record;
    Expr *stored = MAP(r, FN_ROUND_TO, x->value, expr_int(r, dtype));
    return t_with(e, x, MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, stored), stored, x->value),
                  x->noise);
}

// The scaled value is rounded to the working precision, which can put it on a half. A GPU rounds it
// to the dtype.
static Tensor *round_decimals(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    double decimals = call_float(c, "decimals");
    if (decimals == 0)
        return t_round_whole(e, FN_RINT, x);
    Tensor *wide = t_cast(e, x, x->dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32),
           *scale = number_as(e, pow(10, fabs(decimals)), wide);
    bool is_stored = eval_has_budget(e) && t_is_float(x) && dtype_traits(x->dtype).bits == 16 &&
                     eval_has_term(e, TERM_STORED_SCALING);
    scale = is_stored ? as_stored(e, scale, x->dtype) : scale;
    Tensor *scaled = t_finish(e, (decimals > 0 ? t_mul : t_div)(e, wide, scale));
    scaled = is_stored ? as_stored(e, scaled, x->dtype) : scaled;
    return t_cast(e, (decimals > 0 ? t_div : t_mul)(e, t_round_whole(e, FN_RINT, scaled), scale),
                  x->dtype);
}

static Tensor *fraction(Eval *e, Call *c)
{
    return t_remainder(e, call_tensor(c, "self"), t_int(e, 1));
}

static Tensor *nan_to_number(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    if (!t_is_float(x))
        return x;
    double largest = dtype_traits(x->dtype).largest;
    Tensor *y = t_where(e, t_is_nan(e, x), number_as(e, call_float_or(c, "nan", 0), x), x);
    y = t_where(e, math_is_infinite(e, x, false, true),
                number_as(e, call_float_or(c, "posinf", largest), x), y);
    return t_where(e, math_is_infinite(e, x, true, false),
                   number_as(e, call_float_or(c, "neginf", -largest), x), y);
}

static Tensor *clamp(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self"), *lowest = call_optional(c, "min"),
           *highest = call_optional(c, "max");
    DType dtype = aten_promote((Tensor *[]){x, lowest ? lowest : x, highest ? highest : x}, 3);
    return math_clip(e, t_cast(e, x, dtype), lowest ? aten_stored_as(e, lowest, dtype) : NULL,
                     highest ? aten_stored_as(e, highest, dtype) : NULL);
}

// An argument in the dtype of `like`, which it does not promote.
static Tensor *argument_as(Call *c, const char *name, const Tensor *like)
{
    return aten_stored_as(c->e, call_tensor(c, name), like->dtype);
}

static Tensor *hard_tanh(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    return math_clip(e, x, argument_as(c, "min_val", x), argument_as(c, "max_val", x));
}

static Tensor *relu6(Eval *e, Call *c)
{
    return math_clip(e, call_tensor(c, "self"), t_int(e, 0), t_int(e, 6));
}

static Tensor *threshold(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self"), *limit = t_cast(e, call_tensor(c, "threshold"), x->dtype);
    return t_where(e, t_less_equal(e, x, limit), argument_as(c, "value", x), x);
}

static Tensor *hard_shrink(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    return t_where(e, t_less_equal(e, t_abs(e, x), argument_as(c, "lambd", x)), t_int(e, 0), x);
}

static Tensor *soft_shrink(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self"),
           *limit = t_cast(e, t_scalar(e, call_float(c, "lambd")), x->dtype);
    return t_sub(e, x, math_clip(e, x, t_neg(e, limit), limit));
}

// There is one slope, or one for each channel.
static Tensor *prelu(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self"), *slopes = call_tensor(c, "weight");
    Shape shape = *t_shape(x);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis == 1 ? t_count(e, slopes, ~0U) : 1;
    return math_prelu(e, x, t_reshape(e, slopes, &shape));
}

static Tensor *selu(Eval *e, Call *c)
{
    return math_elu(e, call_tensor(c, "self"), SELU_ALPHA, SELU_SCALE, 1);
}

static Tensor *softplus(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self"), *beta = t_scalar(e, call_float(c, "beta")),
           *scaled = t_mul(e, x, beta);
    Tensor *is_linear = t_less(e, t_scalar(e, call_float(c, "threshold")), scaled);
    return t_where(e, is_linear, x, t_div(e, t_apply(e, FN_SOFTPLUS, scaled), beta));
}

static Tensor *glu(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    int axis = aten_axis(c, "dim", x);
    Dim size = t_dim(e, x, axis), half = dim_div(e->record.symbols, size, 2);
    if (dim_is_known(size) && size % 2)
        return eval_fail(e, "axis %d cannot be halved, as its size is odd", axis);
    Tensor *gate = t_apply(e, FN_SIGMOID, t_slice(e, x, axis, half, half, 1));
    return t_mul(e, t_slice(e, x, axis, 0, half, 1), t_may_round(e, gate));
}

const Operator ATEN_ACTIVATIONS[] = {
    {"nan_to_num", nan_to_number},
    {"round.decimals", round_decimals},
    {"frac", fraction},
    {"logit special_logit", logit},
    {"clamp clamp.Tensor clip clip.Tensor clamp_min clamp_min.Tensor clamp_max clamp_max.Tensor",
     clamp},
    {"hardtanh", hard_tanh},
    {"relu6", relu6},
    {"threshold", threshold},
    {"hardshrink", hard_shrink},
    {"softshrink", soft_shrink},
    {"prelu", prelu},
    {"selu", selu},
    {"softplus", softplus},
    {"glu", glu},
    {0},
};
