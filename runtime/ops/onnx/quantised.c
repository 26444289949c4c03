// ONNX: quantising, and products of quantised tensors.
#include "runtime/ops/onnx/onnx.h"

static Tensor *shaped(Call *c, Tensor *parameter, const Tensor *like, int64_t axis)
{
    Dim block_size = call_int_or(c, "block_size", 0);
    if (!parameter || t_count(c->e, parameter, ~0U) == 1 || (!block_size && t_rank(parameter) == 1))
        return math_per_axis(c->e, parameter, like, axis);
    return block_size ? math_per_block(c->e, parameter, like, axis, block_size) : parameter;
}

Grid onnx_grid(Call *c, const char *name, const Tensor *like, int64_t axis)
{
    Arena *arena = &c->e->record.arena;
    const char *scale_name = arena_format(arena, "%s_scale", name);
    bool has_scale = op_has_parameter(c->node->op, scale_name);
    Tensor *zero = call_optional(c, arena_format(arena, "%s_zero_point", name));
    return (Grid){has_scale ? shaped(c, call_tensor(c, scale_name), like, axis) : t_scalar(c->e, 1),
                  shaped(c, zero, like, axis), zero ? zero->dtype : like->dtype};
}

Quantised onnx_quantised(Call *c, const char *name, int64_t axis)
{
    Tensor *codes = call_tensor(c, name);
    return (Quantised){codes, onnx_grid(c, name, codes, axis)};
}

// An attribute whose 0 stands for none.
static DType dtype_if_set(Call *c, const char *name, DType otherwise)
{
    return call_int_or(c, name, 0) ? call_dtype_or(c, name, otherwise) : otherwise;
}

// A scale may be an integer or a bare exponent, in which nothing is computed.
static DType arithmetic_of(const Tensor *scale)
{
    return t_is_float(scale) && scale->dtype != DTYPE_F8E8M0 ? scale->dtype : DTYPE_F32;
}

// A captured softmax, which has no noise, was not fused with what reads it.
static bool may_be_fused_softmax(const Call *c, const Tensor *x)
{
    const Arg *arg = call_arg(c, "x");
    const Node *source = arg && arg->kind == ARG_VALUE ? arg->value->producer : NULL;
    return source && same(source->op, "onnx.Softmax") && x->noise;
}

Tensor *onnx_quantize_linear(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "x");
    Grid grid = onnx_grid(c, "y", x, call_int_or(c, "axis", 1));
    grid.dtype = dtype_if_set(c, "output_dtype", grid.zero ? grid.dtype : DTYPE_U8);
    grid.overflows = !call_int_or(c, "saturate", 1);
    if (grid.zero && grid.zero->dtype != grid.dtype)
        return eval_fail(e, "its output_dtype is not that of its zero point");
    DType precision = dtype_if_set(c, "precision", arithmetic_of(grid.scale));
    if (!dtype_is_float(precision))
        return eval_fail(e, "its precision must be floating-point");
    grid.scale = t_cast(e, grid.scale, precision);
    bool by_levels = may_be_fused_softmax(c, x) && eval_has_term(e, TERM_WHOLE_LEVELS);
    return (by_levels ? math_quantise_by_whole_levels : math_quantise)(e, t_cast(e, x, precision),
                                                                       grid);
}

Tensor *onnx_dequantize_linear(Eval *e, Call *c)
{
    Quantised x = onnx_quantised(c, "x", call_int_or(c, "axis", 1));
    return math_dequantise(e, x, dtype_if_set(c, "output_dtype", arithmetic_of(x.grid.scale)));
}

static Tensor *dynamic_quantize_linear(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "x");
    Quantised y = math_quantise_to_fit(e, t_treat_as(e, x, x->dtype));
    call_set_result(c, 1, y.grid.scale);
    call_set_result(c, 2, y.grid.zero);
    return y.codes;
}

static Tensor *matmul_integer(Eval *e, Call *c)
{
    return math_integer_product(e, onnx_quantised(c, "a", -2), onnx_quantised(c, "b", -1), NULL);
}

static Tensor *qlinear_matmul(Eval *e, Call *c)
{
    Quantised a = onnx_quantised(c, "a", -2), b = onnx_quantised(c, "b", -1);
    Tensor *product = math_product_of_steps(e, a, b, NULL);
    return math_requantise(e, product, t_mul(e, a.grid.scale, b.grid.scale),
                           onnx_grid(c, "y", product, -2));
}

static Tensor *conv_integer(Eval *e, Call *c)
{
    Quantised x = onnx_quantised(c, "x", 1), w = onnx_quantised(c, "w", 0);
    Windows windows = onnx_conv_windows(c, x.codes, w.codes);
    return math_integer_product(e, x, w, &windows);
}

static Tensor *qlinear_conv(Eval *e, Call *c)
{
    Quantised x = onnx_quantised(c, "x", 1), w = onnx_quantised(c, "w", 0);
    if (t_rank(x.grid.scale) != 0)
        return eval_fail(e, "its x_scale must be one number");
    Windows windows = onnx_conv_windows(c, x.codes, w.codes);
    Tensor *y = math_product_of_steps(e, x, w, &windows), *bias = call_optional(c, "B");
    if (bias)
        y = t_add(e, y, math_per_axis(e, t_from_quantised(e, bias, y->dtype), y, 1));
    Tensor *scale = t_mul(e, x.grid.scale, math_per_axis(e, call_tensor(c, "w_scale"), y, 1));
    return math_requantise(e, y, scale, onnx_grid(c, "y", y, 1));
}

const Operator ONNX_QUANTISED[] = {
    {"QuantizeLinear", onnx_quantize_linear},
    {"DequantizeLinear", onnx_dequantize_linear},
    {"DynamicQuantizeLinear", dynamic_quantize_linear},
    {"MatMulInteger", matmul_integer},
    {"QLinearMatMul", qlinear_matmul},
    {"ConvInteger", conv_integer},
    {"QLinearConv", qlinear_conv},
    {0},
};
