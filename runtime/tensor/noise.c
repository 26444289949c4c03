// The pieces that noise rules are built from, and here a list of the rules themselves. The noise of
// an element is the variance σ² of the error that a correct kernel may have in it. docs/concepts.md
// works one out by hand.
//
// u is the unit roundoff: 2⁻²⁴ for f32, 2⁻¹¹ for f16 and 2⁻⁸ for bf16. One rounding of v adds
// (u·v)²/3, and a floor near zero. The working precision is f32, or f64 for f64 values.
//
// Every budget has these:
// - Arithmetic passes its inputs' noise through the derivative, and adds one rounding at the
//   working precision. A division adds two.
// - A libm function errs by two roundings. tanh, sigmoid, expm1, softplus, sin and cos also get an
//   absolute 2u, and erf 3u, because fast polynomials need that.
// - A sum of K terms t with total S adds u²·K·(Σt² + S²)/6. Matmul, convolution, pooling and cumsum
//   are such sums. A bias adds K roundings, because oneDNN starts its sums from it.
// - A node's result gets one rounding to its dtype, and so does whatever real kernels may store: a
//   product before its bias, attention weights before V, and each intermediate of a composite such
//   as Swish, a rotary embedding or a recurrent cell.
// - Moving data adds nothing. Nor does a small whole number that +, −, × or a cast made from exact
//   operands, so masks and sizes stay exact.
// - A scalar operand gets one rounding to the tensor's dtype, unless it fits exactly.
// - A captured 16-bit intermediate gets one rounding, since the engine may have handed on the
//   unrounded value.
// - A folded weight has the noise of the nodes that it replaced.
// - Softmax passes noise n as p²·((1 − 2p)·n + Σp²·n), as its numerator and denominator share it.
//   Log-softmax passes (1 − p)²·n and the others' Σp²·n.
//
// These cost more to compute, so only a thorough budget has them, which a value gets when it fails
// or comes near the threshold:
// - A long sum of like terms drifts by (u·Σ|P|/8)², over its partial sums P. That also covers
//   partial sums that rise far above the total, and tensor cores, which cut each term off one or
//   two bits below f32 and so lose up to u·Σ|P|/2.
// - Elements of a product's left operand that round to the same number, as those of repeated tokens
//   do, share one error. Under autocast or TF32 so do those of its right operand, such as the
//   pixels of a flat patch.
// - The error of a logit that takes most of its row (an attention sink) scales all other weights
//   alike. With s = Σp²·n they move together by (p²·n − p·s)/√s, and the product of that with V is
//   a further σ.
// - What uncaptured nodes left in the terms of a sum is also added as (Σσ)², since it may be one
//   error in them all.
// - A function that curves within its input's noise takes the steepest of its slopes at x and x ±
//   4σ. Where a logit's σ nears 1, its probability may grow by the exponential of 8σ.
// - A recurrent layer gets the spread of 8 shadow states, each disturbed by the noise of every
//   turn.
// - n like updates that are added in one place may drift by n·u·Σ|t|/2. In all, their roundings get
//   a σ of at most √(Σt² + S²)/64, and a kernel that loses more is imprecise.
//
// Some operators have rules of their own:
// - A product of K factors has K roundings, and a product of integer codes has none.
// - A sum of squares also gets (Σn)²/4, as noise raises a square on average. var and std get no
//   allowance for being computed in one pass.
// - A loss that is summed over labels gets up to 8 roundings of Σ|t|.
// - A determinant passes its elements' noise and the elimination's roundings through the cofactors.
//   cdist by a product has the noise of |a|² − 2a·b + |b|².
// - ONNX's and ONNX Runtime's attention may store Q, K, each stage of the scores and the weights. A
//   transposed convolution or a fold may store each column, and a floating-point Range the product
//   and the sum of start + i·delta.
// - Resizing and sampling round a coordinate: in f32 to resize and for grids, and in the dtype for
//   boxes and offsets. The sample is taken again at ±8σ, and the change is its budget.
// - Each bin of a Fourier transform of length n gets log₂(2n) times 32 roundings of the signal's
//   norm and 4 of its strongest bin.
// - MatMulNBits at accuracy level 4 quantises A, which adds (a block's peak/127)²/12.
// - Machines differ on an integer divided by zero and on a cast to an integer that is out of range,
//   so those are unbounded. ONNX leaves open how a NaN is quantised or suppressed, so that is
//   unchecked. Whatever `empty` gives is ok, but what is computed from it is unchecked unless it
//   was captured.
//
// accumulators.c and judge/score/terms.c have the further terms that only some kernels need, and
// ties.c has the cases with several right answers.
#include "runtime/tensor/noise.h"

#include "runtime/tensor/elementwise.h"

#include <float.h>

Format format_of(DType dtype)
{
    return dtype_is_float(dtype) ? (Format){dtype_traits(dtype).mantissa_bits + 1, dtype}
                                 : (Format){0};
}

Format format_coarser(Format a, Format b)
{
    return !a.bits || (b.bits && b.bits < a.bits) ? b : a;
}

Format rules_storage(const Rules *rules, DType dtype)
{
    return dtype_is_float(dtype) ? format_coarser(format_of(dtype), rules->storage) : (Format){0};
}

Format rules_working(const Rules *rules, DType dtype)
{
    Format single = format_of(DTYPE_F32), stored = rules_storage(rules, dtype);
    return stored.bits > single.bits ? stored : single;
}

bool eval_keeps_narrow(Eval *e, DType dtype, BudgetTerm term)
{
    return eval_has_budget(e) && dtype_is_float(dtype) &&
           rules_storage(&e->rules, dtype).bits < rules_working(&e->rules, dtype).bits &&
           eval_has_term(e, term);
}

Format eval_partial_format(Eval *e, DType dtype)
{
    return eval_keeps_narrow(e, dtype, TERM_NARROW_PARTIALS) ? rules_storage(&e->rules, dtype)
                                                             : rules_working(&e->rules, dtype);
}

double format_floor(Format format)
{
    if (!format.bits)
        return 0;
    DTypeTraits traits = dtype_traits(format.range);
    double smallest_normal = ldexp(1, 1 - traits.exponent_bias);
    // Kernels flush the subnormals of f32 and of what shares its range. Narrower types need theirs.
    double sigma = traits.exponent_bias >= 127 ? smallest_normal
                                               : ldexp(smallest_normal, -format.bits) / sqrt(3);
    return fmax(sigma * sigma, DBL_MIN);
}

Expr *noise_add(Eval *e, Expr *a, Expr *b)
{
    return a && b ? MAP(&e->record, FN_ADD, a, b) : a ? a : b;
}

Expr *noise_through(Eval *e, Expr *slope, Expr *noise)
{
    return noise ? MAP(&e->record, FN_PROPAGATE, slope, noise) : NULL;
}

static Expr *add_roundings(Eval *e, Function function, Expr *value, Expr *noise, Format format,
                           double roundings)
{
    if (!eval_has_budget(e) || !format.bits)
        return noise;
    Record *r = &e->record;
    double unit = format_unit(format);
    return MAP(r, function, value, noise ? noise : expr_float(r, 0),
               expr_float(r, roundings * unit * unit / 3), expr_float(r, format_floor(format)));
}

Expr *noise_rounded(Eval *e, Expr *value, Expr *noise, Format format, double roundings)
{
    return add_roundings(e, FN_ADD_ROUNDING, value, noise, format, roundings);
}

Expr *noise_ieee_rounded(Eval *e, Expr *value, Expr *noise, Format format)
{
    return add_roundings(e, FN_ADD_IEEE_ROUNDING, value, noise, format, 1);
}

Expr *noise_only_undecided(Eval *e, Expr *noise)
{
    return noise ? MAP(&e->record, FN_SUB, noise, noise) : NULL;
}

Expr *noise_reach(Eval *e, Expr *noise)
{
    Record *r = &e->record;
    return noise ? MAP(r, FN_MUL, MAP(r, FN_SQRT, noise), expr_float(r, SCORE_LIMIT))
                 : expr_float(r, 0);
}

Expr *noise_jitter(Record *r, const Shape *shape, double seed)
{
    Expr *place = MAP(r, FN_ADD, MAP(r, FN_FROM_INT, expr_iota(r, shape)),
                      expr_float(r, seed * (double)shape_count(shape)));
    Expr *angle = MAP(r, FN_MUL, MAP(r, FN_SIN, place), expr_float(r, 1e5));
    return MAP(r, FN_MUL, MAP(r, FN_SIN, angle), expr_float(r, M_SQRT2));
}

Expr *value_within_range(Eval *e, Expr *value, Format format)
{
    Record *r = &e->record;
    DTypeTraits traits = dtype_traits(format.range);
    if (traits.specials == SPECIALS_IEEE) { // a comparison costs far less than a rounding
        double overflows_at = ldexp(2 - ldexp(1, -traits.mantissa_bits - 1), traits.exponent_bias);
        return MAP(r, FN_SELECT,
                   MAP(r, FN_LESS, MAP(r, FN_ABS, value), expr_float(r, overflows_at)), value,
                   MAP(r, FN_MUL, value, expr_float(r, INFINITY)));
    }
    Expr *stored = MAP(r, FN_ROUND_TO, value, expr_int(r, format.range));
    return MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, stored), value, stored);
}

Expr *t_noise(Eval *e, const Tensor *x)
{
    if (t_is_float(x))
        return noise_rounded(e, x->value, x->noise, x->copy, 1);
    return noise_through(e, expr_float(&e->record, INFINITY), x->noise);
}

Expr *noise_of_folding(Eval *e, const Tensor *x)
{
    Expr *computing =
        noise_rounded(e, x->value, NULL, rules_working(&e->rules, x->dtype), LIBM_ROUNDINGS);
    return noise_rounded(e, x->value, computing, rules_storage(&e->rules, x->dtype), 1);
}

Tensor *t_with(Eval *e, const Tensor *x, Expr *value, Expr *noise)
{
    Tensor *y = arena_copy(&e->record.arena, x, sizeof *x);
    y->value = value;
    y->noise = expr_broadcast(&e->record, noise, &value->shape);
    return y;
}

Tensor *t_plus_noise(Eval *e, const Tensor *x, Expr *extra)
{
    return t_with(e, x, x->value, noise_add(e, x->noise, extra));
}

Tensor *t_result(Eval *e, DType dtype, Expr *value, Expr *noise)
{
    return t_with(e, &(Tensor){.dtype = dtype, .unrounded = true}, value,
                  eval_has_budget(e) ? noise : NULL);
}

Tensor *t_without_noise(Eval *e, const Tensor *x)
{
    return t_exact(e, x->value, x->dtype);
}

// A number in a lowering's own formula is as exact as the working precision, so it is not rounded.
static Tensor *adopt(Eval *e, Tensor *x, DType dtype)
{
    return x->dtype == dtype ? x : (dtype_is_float(dtype) ? t_treat_as : t_cast)(e, x, dtype);
}

DType t_unify(Eval *e, Tensor **a, Tensor **b)
{
    const Tensor *leader = (*a)->weak && (!(*b)->weak || t_is_float(*b)) ? *b : *a;
    if (!(*a)->weak && !(*b)->weak && (*a)->dtype != (*b)->dtype)
        eval_fail(e, "its operands have the dtypes %s and %s", dtype_name((*a)->dtype),
                  dtype_name((*b)->dtype));
    DType dtype = leader->dtype;
    *a = adopt(e, *a, dtype);
    *b = adopt(e, *b, dtype);
    return dtype;
}
