// Every scalar function that a map can apply, as one row each. They call the real libm: a
// reference must not approximate.
#pragma once

#include "ir/element.h"

#define TWO_OVER_ROOT_PI 1.1283791670955126
#define LOG_OF_2 0.6931471805599453
#define LOG_OF_10 2.302585092994046

// X(name, y as a function of x, dy/dx as a function of x and y, accuracy)
//
// A correct kernel errs by two roundings of y, and by an absolute amount where it may use a fast
// polynomial. The accuracy is that amount's sigma, in unit roundoffs. In f32 the worst errors seen
// are 4.8 for ONNX Runtime's tanh, and 12.5 for the erf inside oneDNN's GELU.
// clang-format off
#define SMOOTH_FUNCTIONS(X)                                                  \
    X(EXP,        exp(x),              y,                               0)   \
    X(EXP2,       exp2(x),             LOG_OF_2 * y,                    0)   \
    X(EXPM1,      expm1(x),            y + 1,                           2)   \
    X(LOG,        log(x),              1 / x,                           0)   \
    X(LOG2,       log2(x),             1 / (LOG_OF_2 * x),              0)   \
    X(LOG10,      log10(x),            1 / (LOG_OF_10 * x),             0)   \
    X(LOG1P,      log1p(x),            1 / (1 + x),                     0)   \
    X(SQRT,       sqrt(x),             0.5 / y,                         0)   \
    X(RSQRT,      1 / sqrt(x),         -0.5 * y / x,                    0)   \
    X(RECIPROCAL, 1 / x,               -y * y,                          0)   \
    X(SIN,        sin(x),              cos(x),                          2)   \
    X(COS,        cos(x),              -sin(x),                         2)   \
    X(TAN,        tan(x),              1 + y * y,                       0)   \
    X(ASIN,       asin(x),             1 / sqrt(1 - x * x),             0)   \
    X(ACOS,       acos(x),             -1 / sqrt(1 - x * x),            0)   \
    X(ATAN,       atan(x),             1 / (1 + x * x),                 0)   \
    X(SINH,       sinh(x),             cosh(x),                         0)   \
    X(COSH,       cosh(x),             sinh(x),                         0)   \
    X(TANH,       tanh(x),             1 - y * y,                       2)   \
    X(ASINH,      asinh(x),            1 / sqrt(1 + x * x),             0)   \
    X(ATANH,      atanh(x),            1 / (1 - x * x),                 0)   \
    X(SIGMOID,    1 / (1 + exp(-x)),   y * (1 - y),                     2)   \
    X(SOFTPLUS,   log_one_plus_exp(x), 1 / (1 + exp(-x)),               2)   \
    X(ERF,        erf(x),              TWO_OVER_ROOT_PI * exp(-x * x),  3)   \
    X(ERFC,       erfc(x),             -TWO_OVER_ROOT_PI * exp(-x * x), 3)

// X(name, the result's member, the result from the cells a, b, c and d)
// A result of `u` is of the kind of its last operand.
#define CELL_FUNCTIONS(X)                                                                \
    X(COPY,              u, a.u)                                                         \
    X(SELECT,            u, a.i ? b.u : c.u)                                             \
    X(ADD,               f, a.f + b.f)                                                   \
    X(SUB,               f, a.f - b.f)                                                   \
    X(MUL,               f, a.f * b.f)                                                   \
    X(DIV,               f, a.f / b.f)                                                   \
    X(POW,               f, pow(a.f, b.f))                                               \
    X(FMOD,              f, fmod(a.f, b.f))                                              \
    X(MODULO,            f, modulo(a.f, b.f))                                            \
    X(ATAN2,             f, atan2(a.f, b.f))                                             \
    X(HYPOT,             f, hypot(a.f, b.f))                                             \
    X(NEG,               f, -a.f)                                                        \
    X(ABS,               f, fabs(a.f))                                                   \
    X(FLOOR,             f, floor(a.f))                                                  \
    X(CEIL,              f, ceil(a.f))                                                   \
    X(TRUNC,             f, trunc(a.f))                                                  \
    X(RINT,              f, rint(a.f))                                                   \
    X(MAX,               f, a.f > b.f || a.f != a.f ? a.f : b.f)                         \
    X(MIN,               f, a.f < b.f || a.f != a.f ? a.f : b.f)                         \
    X(LESS,              i, a.f < b.f)                                                   \
    X(LESS_EQUAL,        i, a.f <= b.f)                                                  \
    X(EQUAL,             i, a.f == b.f)                                                  \
    X(IS_FINITE,         i, is_finite(a.f))                                              \
    X(SIGN_BIT,          i, a.i < 0)                                                     \
    X(ROUND_TO,          f, round_to_float(a.f, (DType)b.i))                             \
    X(FROM_INT,          f, (double)a.i)                                                 \
    X(FROM_UINT,         f, (double)a.u)                                                 \
    X(TO_INT,            i, truncate_to_int(a.f, (DType)b.i))                            \
    X(FROM_BITS,         f, decode_small_float(a.u, dtype_traits((DType)b.i)))           \
    X(TO_BITS,           i, (int64_t)encode_small_float(a.f, dtype_traits((DType)b.i)))  \
    X(INT_ADD,           i, (int64_t)(a.u + b.u))                                        \
    X(INT_SUB,           i, (int64_t)(a.u - b.u))                                        \
    X(INT_MUL,           i, (int64_t)(a.u * b.u))                                        \
    X(INT_DIV,           i, b.i == 0 ? 0 : b.i == -1 ? (int64_t)(0 - a.u) : a.i / b.i)   \
    X(UINT_DIV,          i, b.u == 0 ? 0 : (int64_t)(a.u / b.u))                         \
    X(INT_REM,           i, b.i == 0 || b.i == -1 ? 0 : a.i % b.i)                       \
    X(INT_MODULO,        i, integer_modulo(a.i, b.i))                                    \
    X(UINT_REM,          i, b.u == 0 ? 0 : (int64_t)(a.u % b.u))                         \
    X(INT_POW,           i, integer_power(a.i, b.i))                                     \
    X(INT_MAX,           i, a.i > b.i ? a.i : b.i)                                       \
    X(INT_MIN,           i, a.i < b.i ? a.i : b.i)                                       \
    X(INT_LESS,          i, a.i < b.i)                                                   \
    X(INT_LESS_EQUAL,    i, a.i <= b.i)                                                  \
    X(INT_EQUAL,         i, a.i == b.i)                                                  \
    X(AND,               i, a.i & b.i)                                                   \
    X(OR,                i, a.i | b.i)                                                   \
    X(XOR,               i, a.i ^ b.i)                                                   \
    X(SHIFT_LEFT,        i, b.u < 64 ? (int64_t)(a.u << b.u) : 0)                        \
    X(SHIFT_RIGHT,       i, a.i >> (b.u < 64 ? b.u : 63))                                \
    X(UINT_SHIFT_RIGHT,  i, b.u < 64 ? (int64_t)(a.u >> b.u) : 0)                        \
    X(WRAP_TO,           i, wrap_to_int(a.i, (DType)b.i))                                \
    X(INDEX_INTO,        i, index_into(a.i, b.i, c.i))                                   \
    X(PROPAGATE,         f, b.f == 0 ? 0 : a.f * a.f * b.f)                              \
    X(SCALE_NOISE,       f, (is_finite(a.f) ? a.f * a.f : 0) * b.f)                      \
    X(ADD_ROUNDING,      f, b.f + rounding_variance(a.f, c.f, d.f))                      \
    X(ADD_IEEE_ROUNDING, f, is_exact(a.f, b.f, c.f) ? 0 : b.f + rounding_variance(a.f, c.f, d.f))
// clang-format on

// In a form that vectorises.
PORTABLE bool is_finite(double x)
{
    return fabs(x) <= 0x1.fffffffffffffp1023;
}

// `relative` is u²/3. An infinity is exact.
PORTABLE double rounding_variance(double value, double relative, double smallest)
{
    return is_finite(value) ? relative * value * value + smallest : 0;
}

// IEEE arithmetic on exact operands gives a small whole number exactly. Masks and sizes rely on it.
PORTABLE bool is_exact(double value, double variance, double relative)
{
    return (variance == 0) & (value == rint(value)) & (3 * relative * value * value <= 1);
}

// Out of range there is no right answer; this gives what x86 does.
PORTABLE int64_t truncate_to_int(double x, DType dtype)
{
    if (dtype == DTYPE_U64 && x >= 0x1p63 && x < 0x1p64)
        return (int64_t)(uint64_t)x;
    return wrap_to_int(fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN, dtype);
}

PORTABLE double log_one_plus_exp(double x)
{
    return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
}

// These two have the sign of the divisor.
PORTABLE double modulo(double a, double b)
{
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

PORTABLE int64_t integer_modulo(int64_t a, int64_t b)
{
    int64_t rest = b == 0 || b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

PORTABLE int64_t integer_power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, factor = (uint64_t)base;
    for (uint64_t rest = (uint64_t)exponent; rest; rest >>= 1, factor *= factor)
        result *= rest & 1 ? factor : 1;
    return (int64_t)result;
}

// Extends a row-major position by one more axis, counting a negative index from its end.
// Once an index is out of range the position stays -1.
PORTABLE int64_t index_into(int64_t position, int64_t index, int64_t extent)
{
    bool valid = position >= 0 && index >= -extent && index < extent;
    return valid ? position * extent + (index < 0 ? index + extent : index) : -1;
}

typedef enum Function {
    FN_LOAD, // from one of the map's inputs
    FN_CONSTANT,
    FN_IOTA, // the element's row-major position
#define X(name, ...) FN_##name,
    CELL_FUNCTIONS(X)
#undef X
#define X(name, ...) FN_##name, FN_##name##_SLOPE,
        SMOOTH_FUNCTIONS(X)
#undef X
            FUNCTION_COUNT
} Function;

// With a constant `function` this inlines to that one row.
PORTABLE __attribute__((always_inline)) Cell function_apply(Function function, Cell a, Cell b,
                                                            Cell c, Cell d)
{
    Cell result = a;
    double x = a.f, y = b.f;
    switch (function) {
#define X(name, member, formula) \
    case FN_##name: result.member = (formula); break;
        CELL_FUNCTIONS(X)
#undef X
#define X(name, value, slope, accuracy)        \
    case FN_##name: result.f = (value); break; \
    case FN_##name##_SLOPE: result.f = (slope); break;
        SMOOTH_FUNCTIONS(X)
#undef X
    default: break;
    }
    return result;
}
