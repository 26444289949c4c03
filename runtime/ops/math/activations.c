#include "runtime/ops/math/math.h"

static Tensor *times(Eval *e, Tensor *x, double factor)
{
    return factor == 1 ? x : t_mul(e, x, t_scalar(e, factor));
}

Tensor *math_clip(Eval *e, Tensor *x, Tensor *lowest, Tensor *highest)
{
    x = lowest ? t_maximum(e, x, lowest) : x;
    return highest ? t_minimum(e, x, highest) : x;
}

Tensor *math_relu(Eval *e, Tensor *x)
{
    return t_maximum(e, x, t_int(e, 0));
}

Tensor *math_leaky_relu(Eval *e, Tensor *x, double slope)
{
    return t_where(e, t_less(e, x, t_int(e, 0)), times(e, x, slope), x);
}

Tensor *math_elu(Eval *e, Tensor *x, double alpha, double scale, double input_scale)
{
    Tensor *below = times(e, t_apply(e, FN_EXPM1, times(e, x, input_scale)), alpha * scale);
    return t_where(e, t_less(e, t_int(e, 0), x), times(e, x, scale), below);
}

Tensor *math_silu(Eval *e, Tensor *x)
{
    return t_mul(e, x, t_apply(e, FN_SIGMOID, x));
}

// 1 + erf(z) is written erfc(-z), and 1 + tanh(z) is 2·sigmoid(2z), so that the left tail does not
// cancel. Their budgets still allow for a kernel in which it does.
Tensor *math_gelu(Eval *e, Tensor *x, bool by_tanh)
{
    if (!by_tanh)
        return t_mul(e, times(e, x, 0.5), t_apply(e, FN_ERFC, times(e, x, -M_SQRT1_2)));
    Tensor *cubic = t_add(e, x, times(e, t_mul(e, t_mul(e, x, x), x), 0.044715));
    return t_mul(e, x, t_apply(e, FN_SIGMOID, times(e, cubic, 2 * sqrt(M_2_PI))));
}
