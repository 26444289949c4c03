// com.microsoft: operators on quantised tensors, and on packed weights.
#include "runtime/ops/onnx/onnx.h"

#include "runtime/ops/math/named_activations.h"
#include "runtime/ops/math/packed.h"

static Tensor *real_operand(Call *c, const char *name)
{
    return math_dequantise(c->e, onnx_quantised(c, name, -1), DTYPE_F32);
}

// Without a zero point it has the dtype of the operand `a`.
static Tensor *quantised_result(Call *c, Tensor *y)
{
    return math_quantise(c->e, y, onnx_grid(c, "y", call_tensor(c, "a"), -1));
}

// Kernels scale the bare codes, and the zero point apart. The roundings of both remain.
static Tensor *term_of_sum(Eval *e, Quantised x)
{
    Tensor *scaled = math_dequantise(e, (Quantised){x.codes, {x.grid.scale}}, DTYPE_F32);
    if (!x.grid.zero)
        return scaled;
    return t_sub(e, scaled,
                 math_dequantise(e, (Quantised){x.grid.zero, {x.grid.scale}}, DTYPE_F32));
}

static Tensor *qlinear_add(Eval *e, Call *c)
{
    return quantised_result(c, t_add(e, term_of_sum(e, onnx_quantised(c, "a", -1)),
                                     term_of_sum(e, onnx_quantised(c, "b", -1))));
}

static Tensor *qlinear_mul(Eval *e, Call *c)
{
    return quantised_result(c, t_mul(e, real_operand(c, "a"), real_operand(c, "b")));
}

static Tensor *qlinear_activation(Eval *e, Call *c)
{
    Activation kind = {(ActivationKind)c->op->variant,
                       .parameters = {call_float_or(c, "alpha", 0)}};
    return quantised_result(c, math_activate(e, real_operand(c, "a"), kind));
}

static Tensor *qlinear_where(Eval *e, Call *c)
{
    return quantised_result(
        c, t_where(e, call_tensor(c, "condition"), real_operand(c, "a"), real_operand(c, "b")));
}

static Tensor *qlinear_softmax(Eval *e, Call *c)
{
    Tensor *x = real_operand(c, "a");
    Dim opset = call_int(c, "opset"), axis = call_int_or(c, "axis", opset < 13 ? 1 : -1);
    Tensor *y = math_softmax(e, x, (Softmax){onnx_row_axes(e, x, axis, opset)});
    return math_quantise_by_whole_levels(e, y, onnx_grid(c, "y", call_tensor(c, "a"), -1));
}

// The result's scale and zero point, and then the codes, scale and zero point of each part.
static Tensor *qlinear_concat(Eval *e, Call *c)
{
    Tensors given = call_tensors(c, NULL);
    if (given.count < 5 || given.count % 3 != 2)
        return eval_fail(e, "it needs a scale and a zero point for its result and for each part");
    Tensors parts = {given.count / 3,
                     NEW_ARRAY(&e->record.arena, Tensor *, (size_t)given.count / 3)};
    for (int i = 0; i < parts.count; i++) {
        Tensor **part = &given.items[2 + 3 * i];
        parts.items[i] = math_dequantise(e, (Quantised){part[0], {part[1], part[2]}}, DTYPE_F32);
    }
    return math_quantise(e, t_concat(e, parts.items, parts.count, call_int(c, "axis")),
                         (Grid){given.items[0], given.items[1], given.items[1]->dtype});
}

// The variant says whether it is global.
static Tensor *qlinear_average_pool(Eval *e, Call *c)
{
    int channels = call_int(c, "channels_last") ? -1 : 1;
    Tensor *x = math_move_axis(e, real_operand(c, "a"), channels, 1);
    Tensor *y = c->op->variant ? t_mean(e, x, axes_from(MIN(FIRST_SPATIAL, t_rank(x)), t_rank(x)))
                               : math_average_pool(e, x, onnx_pool_windows(c, x));
    return quantised_result(c, math_move_axis(e, y, 1, channels));
}

static Quantised matrix_operand(Call *c, const char *name, const char *transposed, int64_t axis)
{
    Tensor *codes = call_tensor(c, name);
    if (t_rank(codes) != 2)
        eval_fail(c->e, "its operands must be matrices");
    codes = call_int(c, transposed) ? t_transpose(c->e, codes, 0, 1) : codes;
    return (Quantised){codes, onnx_grid(c, name, codes, axis)};
}

static Tensor *qgemm(Eval *e, Call *c)
{
    Quantised a = matrix_operand(c, "a", "transA", 0), b = matrix_operand(c, "b", "transB", 1);
    Tensor *y = math_product_of_steps(e, a, b, NULL), *bias = call_optional(c, "C");
    if (bias)
        y = t_add(e, y, t_broadcast(e, t_from_quantised(e, bias, y->dtype), t_shape(y)));
    Tensor *scale =
        t_mul(e, t_mul(e, a.grid.scale, t_scalar(e, call_float(c, "alpha"))), b.grid.scale);
    if (!call_arg(c, "y_scale"))
        return t_mul(e, t_finish(e, y), scale);
    return math_requantise(e, y, scale, onnx_grid(c, "y", a.codes, 0));
}

// The variant says whether it quantises `a` itself.
static Tensor *real_product(Eval *e, Call *c)
{
    Tensor *given = call_tensor(c, "a");
    Quantised a = c->op->variant ? math_quantise_to_fit(e, t_treat_as(e, given, given->dtype))
                                 : onnx_quantised(c, "a", -2);
    Quantised b = onnx_quantised(c, "b", -1);
    Tensor *product = t_finish(e, math_product_of_steps(e, a, b, NULL)),
           *bias = call_optional(c, "bias");
    Tensor *scale = t_may_round(e, t_mul(e, a.grid.scale, b.grid.scale));
    Tensor *y = t_mul(e, t_treat_as(e, product, scale->dtype), scale);
    return bias ? t_add(e, t_may_round(e, y), t_broadcast(e, bias, t_shape(y))) : y;
}

// What stands for 0 where a packed tensor has no zero points.
static Tensor *middle_code(Eval *e, int64_t bits, const Tensor *scales)
{
    return t_full(e, DTYPE_U8, t_shape(scales), exp2((double)bits - 1));
}

static Tensor *in_rows(Eval *e, Tensor *x, Dim rows)
{
    return math_reshape(e, x, (Shape){2, {rows, -1}});
}

static Tensor *matmul_n_bits(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "A"), *zeros = call_optional(c, "zero_points"),
           *bias = call_optional(c, "bias");
    Dim columns = call_int(c, "N"), depth = call_int(c, "K"),
        accuracy = call_int(c, "accuracy_level");
    PackedWeight weight = {.groups = call_optional(c, "g_idx"),
                           .bits = call_int(c, "bits"),
                           .block_size = call_int(c, "block_size")};
    if (columns < 1 || depth < 1 || weight.block_size < 1 || dims_conflict(t_dim(e, a, -1), depth))
        return eval_fail(e, "its N, K or block_size is not positive, or does not fit its input");
    if (accuracy < ACCURACY_AS_GIVEN || accuracy > ACCURACY_I8)
        return eval_unsupported(e, "its accuracy_level %lld is not supported", (long long)accuracy);

    weight.bytes = in_rows(e, call_tensor(c, "B"), columns);
    weight.scales = in_rows(e, call_tensor(c, "scales"), columns);
    weight.zeros = zeros ? in_rows(e, zeros, columns) : middle_code(e, weight.bits, weight.scales);
    if (zeros && !t_is_float(zeros))
        weight.zeros = math_unpack(e, weight.zeros, weight.bits, t_dim(e, weight.scales, 1));
    Tensor *y = math_packed_matmul(e, a, weight, (Accuracy)accuracy);
    return bias ? t_add(e, t_may_round(e, y),
                        t_broadcast(e, t_sum_start(e, bias, depth), t_shape(y)))
                : y;
}

// The scales or zero points of the codes that a gather took.
static Tensor *gathered_parameter(Eval *e, Call *c, Tensor *parameter, const Tensor *codes)
{
    Tensor *data = call_tensor(c, "data"), *indices = call_tensor(c, "indices");
    int along = eval_axis(e, call_int(c, "gather_axis"), t_rank(data)),
        blocked = eval_axis(e, call_int(c, "quantize_axis"), t_rank(data));
    Dim size = call_int(c, "block_size");
    if (blocked == along)
        return math_take(e, math_per_block(e, parameter, data, blocked, size), indices, along);
    return math_per_block(e, math_take(e, parameter, indices, along), codes,
                          blocked < along ? blocked : blocked + t_rank(indices) - 1, size);
}

// It gathers first, so a table is never dequantised whole.
static Tensor *gather_block_quantized(Eval *e, Call *c)
{
    Tensor *data = call_tensor(c, "data"), *scales = call_tensor(c, "scales"),
           *zeros = call_optional(c, "zero_points");
    Tensor *codes = math_take(e, data, call_tensor(c, "indices"), call_int(c, "gather_axis"));
    if (data->dtype == DTYPE_U8) {
        int64_t bits = call_int(c, "bits");
        Dim count = dim_mul(e->record.symbols, t_dim(e, data, -1), 8 / MAX(bits, 1));
        codes = math_unpack(e, codes, bits, count);
        zeros = zeros ? math_unpack(e, zeros, bits, t_dim(e, scales, -1))
                      : middle_code(e, bits, scales);
    }
    Grid grid = {gathered_parameter(e, c, scales, codes),
                 zeros ? gathered_parameter(e, c, zeros, codes) : NULL};
    return math_dequantise(e, (Quantised){codes, grid}, scales->dtype);
}

const Operator MICROSOFT_QUANTISED[] = {
    {"QuantizeLinear", onnx_quantize_linear},
    {"DequantizeLinear", onnx_dequantize_linear},
    {"QLinearAdd", qlinear_add},
    {"QLinearMul", qlinear_mul},
    {"QLinearSigmoid", qlinear_activation, ACTIVATION_SIGMOID},
    {"QLinearLeakyRelu", qlinear_activation, ACTIVATION_LEAKY_RELU},
    {"QLinearSoftmax", qlinear_softmax},
    {"QLinearWhere", qlinear_where},
    {"QLinearConcat", qlinear_concat},
    {"QLinearGlobalAveragePool", qlinear_average_pool, true},
    {"QLinearAveragePool", qlinear_average_pool},
    {"QGemm", qgemm},
    {"MatMulIntegerToFloat", real_product},
    {"DynamicQuantizeMatMul", real_product, true},
    {"MatMulNBits", matmul_n_bits},
    {"GatherBlockQuantized", gather_block_quantized},
    {0},
};
