// Each is a formula over the primitives. The gated ones show themselves to a hook.
#include "runtime/ops/math/math.h"

static Tensor *times(Eval *e, Tensor *x, double factor)
{
    return factor == 1 ? x : t_mul(e, x, t_scalar(e, factor));
}

static Tensor *as_activation(Eval *e, Gate which, Tensor *x, Tensor *result)
{
    return eval_invoke_result(e, LOWERING_ACTIVATION, &which, x, result);
}

Tensor *math_clip(Eval *e, Tensor *x, Tensor *lowest, Tensor *highest)
{
    x = lowest ? t_maximum(e, x, lowest) : x;
    return highest ? t_minimum(e, x, highest) : x;
}

Tensor *math_relu(Eval *e, Tensor *x)
{
    return as_activation(e, GATE_RELU, x, t_maximum(e, x, t_int(e, 0)));
}

Tensor *math_leaky_relu(Eval *e, Tensor *x, double slope)
{
    return t_where(e, t_less(e, x, t_int(e, 0)), times(e, x, slope), x);
}

Tensor *math_prelu(Eval *e, Tensor *x, Tensor *slope)
{
    return t_where(e, t_less(e, t_int(e, 0), x), x, t_mul(e, x, slope));
}

Tensor *math_elu(Eval *e, Tensor *x, double alpha, double scale, double input_scale)
{
    Tensor *below = times(e, t_apply(e, FN_EXPM1, times(e, x, input_scale)), alpha * scale);
    return t_where(e, t_less(e, t_int(e, 0), x), times(e, x, scale), below);
}

Tensor *math_celu(Eval *e, Tensor *x, double alpha)
{
    return math_elu(e, x, alpha, 1, 1 / alpha);
}

Tensor *math_silu(Eval *e, Tensor *x)
{
    return as_activation(e, GATE_SILU, x, t_mul(e, x, t_apply(e, FN_SIGMOID, x)));
}

Tensor *math_swish(Eval *e, Tensor *x, double alpha)
{
    Tensor *gate = t_apply(e, FN_SIGMOID, alpha == 1 ? x : t_may_round(e, times(e, x, alpha)));
    return as_activation(e, alpha == 1 ? GATE_SILU : GATE_GELU_BY_SIGMOID, x,
                         t_mul(e, x, t_may_round(e, gate)));
}

// 1 + erf(z) is written erfc(-z), and 1 + tanh(z) is 2·sigmoid(2z), so that the left tail does not
// cancel. Their budgets still allow for a kernel in which it does.
Tensor *math_gelu(Eval *e, Tensor *x, bool by_tanh)
{
    if (!by_tanh)
        return as_activation(
            e, GATE_GELU, x,
            t_mul(e, times(e, x, 0.5), t_apply(e, FN_ERFC, times(e, x, -M_SQRT1_2))));
    Tensor *cubic = t_add(e, x, times(e, t_mul(e, t_mul(e, x, x), x), 0.044715));
    return as_activation(e, GATE_GELU_BY_TANH, x,
                         t_mul(e, x, t_apply(e, FN_SIGMOID, times(e, cubic, 2 * sqrt(M_2_PI)))));
}

Tensor *math_softsign(Eval *e, Tensor *x)
{
    return t_div(e, x, t_may_round(e, t_add(e, t_abs(e, x), t_int(e, 1))));
}

Tensor *math_log_sigmoid(Eval *e, Tensor *x)
{
    return t_neg(e, t_apply(e, FN_SOFTPLUS, t_neg(e, x)));
}

Tensor *math_mish(Eval *e, Tensor *x)
{
    Tensor *gate = t_apply(e, FN_TANH, t_may_round(e, t_apply(e, FN_SOFTPLUS, x)));
    return as_activation(e, GATE_MISH, x, t_mul(e, x, t_may_round(e, gate)));
}

Tensor *math_hard_sigmoid(Eval *e, Tensor *x, double alpha, double beta)
{
    Tensor *line = t_add(e, t_may_round(e, times(e, x, alpha)), t_scalar(e, beta));
    return math_clip(e, line, t_int(e, 0), t_int(e, 1));
}

Tensor *math_hard_swish(Eval *e, Tensor *x)
{
    return as_activation(e, GATE_HARD_SWISH, x,
                         t_mul(e, x, t_may_round(e, math_hard_sigmoid(e, x, 1.0 / 6, 0.5))));
}

Tensor *math_thresholded_relu(Eval *e, Tensor *x, double alpha)
{
    return t_where(e, t_less(e, t_cast(e, t_scalar(e, alpha), x->dtype), x), x, t_int(e, 0));
}

Tensor *math_shrink(Eval *e, Tensor *x, Tensor *limit, Tensor *bias)
{
    Tensor *above = t_where(e, t_less(e, limit, x), t_sub(e, x, bias), t_int(e, 0));
    return t_where(e, t_less(e, x, t_neg(e, limit)), t_add(e, x, bias), above);
}

Tensor *math_gate(Eval *e, Gate which, Tensor *x)
{
    switch (which) {
    case GATE_GELU: return math_gelu(e, x, false);
    case GATE_GELU_BY_TANH: return math_gelu(e, x, true);
    case GATE_GELU_BY_SIGMOID: return math_swish(e, x, GELU_SIGMOID_SLOPE);
    case GATE_SILU: return math_silu(e, x);
    case GATE_RELU: return math_relu(e, x);
    case GATE_HARD_SWISH: return math_hard_swish(e, x);
    default: return math_mish(e, x);
    }
}
