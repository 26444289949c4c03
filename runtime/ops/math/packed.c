// A packed weight is unpacked a few columns at a time, and multiplied as any other.
#include "runtime/ops/math/packed.h"

#include "runtime/ops/math/indexing.h"
#include "runtime/ops/math/linear.h"
#include "runtime/ops/math/quantised.h"
#include "runtime/tensor/noise.h"

Tensor *math_unpack(Eval *e, Tensor *bytes, int64_t bits, Dim count)
{
    if (bytes->dtype != DTYPE_U8)
        return eval_fail(e, "its packed codes are %s, and must be u8", dtype_name(bytes->dtype));
    if (bits != 2 && bits != 4 && bits != 8)
        return eval_unsupported(e, "codes of %lld bits are not supported", (long long)bits);
    int last = eval_axis(e, -1, t_rank(bytes)), per_byte = (int)(8 / bits);
    Tensor *column = t_unsqueeze(e, bytes, 1U << (last + 1)), *fields[4];
    for (int i = 0; i < per_byte; i++)
        fields[i] = t_bitwise(e, FN_AND, t_div(e, column, t_int(e, 1 << (i * bits))),
                              t_int(e, (1 << bits) - 1));
    Tensor *codes = t_merge_axes(e, t_concat(e, fields, per_byte, -1), last, last + 2);
    return t_slice(e, codes, -1, 0, count, 1);
}

static PackedWeight some_columns(Eval *e, PackedWeight weight, Dim first, Dim count)
{
    weight.bytes = t_slice(e, weight.bytes, 0, first, count, 1);
    weight.scales = t_slice(e, weight.scales, 0, first, count, 1);
    weight.zeros = t_slice(e, weight.zeros, 0, first, count, 1);
    return weight;
}

static Tensor *per_code(Eval *e, Tensor *parameter, const Tensor *codes, PackedWeight weight)
{
    return weight.groups ? math_take(e, parameter, weight.groups, 1)
                         : math_per_block(e, parameter, codes, 1, weight.block_size);
}

// As [depth, columns]. A kernel may store it as `format`.
static Tensor *unpacked(Eval *e, PackedWeight weight, Dim depth, Format format)
{
    Tensor *codes = math_unpack(e, weight.bytes, weight.bits, depth);
    Grid grid = {per_code(e, weight.scales, codes, weight),
                 per_code(e, weight.zeros, codes, weight)};
    Tensor *matrix = math_dequantise(e, (Quantised){codes, grid}, weight.scales->dtype);
    // As a rounded copy it costs the budget no product of its own.
    if (!codes->noise && !grid.scale->noise && !grid.zero->noise) {
        matrix = t_without_noise(e, matrix);
        matrix->copy = format;
    }
    return t_transpose(e, matrix, 0, 1);
}

// [rows, blocks, within a block]
static Tensor *in_blocks(Eval *e, Tensor *rows, Dim block_size)
{
    Dim depth = t_dim(e, rows, 1), size = MAX(MIN(block_size, depth), 1),
        count = (depth + size - 1) / size;
    return t_split_axis(e, math_pad(e, rows, 1, 0, count * size - depth, 0), 1, count, size);
}

// Each block may be rounded to 127 steps of its greatest magnitude, which errs evenly over a step.
static Tensor *as_if_in_eight_bits(Eval *e, Tensor *rows, Dim block_size)
{
    Record *r = &e->record;
    Tensor *peaks = t_max(e, t_abs(e, in_blocks(e, rows, block_size)), 1U << 2);
    peaks = math_per_block(e, t_squeeze(e, peaks, 1U << 2), rows, 1, block_size);
    Expr *noise = noise_through(e, peaks->value, expr_float(r, 1.0 / (12 * INT8_MAX * INT8_MAX)));
    return t_plus_noise(e, rows, noise);
}

// An integer kernel multiplies by the bare codes, and takes the zero points' share off afterwards.
// Both sums may be far larger than their difference, and are rounded once for each block.
static Expr *cancellation_noise(Eval *e, Tensor *rows, PackedWeight weight)
{
    Tensor *sums = t_squeeze(e, t_sum(e, in_blocks(e, rows, weight.block_size), 1U << 2), 1U << 2);
    Tensor *offsets = t_mul(e, t_treat_as(e, weight.zeros, rows->dtype), weight.scales);
    Tensor *share = t_matmul(e, sums, t_transpose(e, offsets, 0, 1));
    return noise_rounded(e, share->value, NULL, format_of(DTYPE_F32), (double)t_dim(e, sums, 1));
}

static Tensor *multiply_rows(Eval *e, Tensor *rows, PackedWeight weight, Accuracy accuracy)
{
    Format format = rules_storage(&e->rules, rows->dtype);
    if (accuracy == ACCURACY_F16 || accuracy == ACCURACY_BF16) {
        format =
            format_coarser(format, format_of(accuracy == ACCURACY_F16 ? DTYPE_F16 : DTYPE_BF16));
        rows = t_with(e, rows, rows->value, noise_rounded(e, rows->value, rows->noise, format, 1));
    }
    Tensor *y = math_matmul(e, rows, unpacked(e, weight, t_dim(e, rows, 1), format));
    if (accuracy != ACCURACY_I8 || !eval_has_budget(e))
        return y;
    return t_plus_noise(e, y, cancellation_noise(e, rows, weight));
}

// A few columns at a time, since the whole weight would take 16 times its size as doubles.
Tensor *math_packed_matmul(Eval *e, Tensor *a, PackedWeight weight, Accuracy accuracy)
{
    Shape shape = *t_shape(a);
    int last = eval_axis(e, -1, shape.rank);
    Dim depth = t_dim(e, a, last), columns = shape.dims[last] = t_dim(e, weight.bytes, 0);
    if (e->rules.mode == MODE_SHAPES || eval_failed(e))
        return t_unknown(e, a->dtype, &shape);
    Tensor *rows = t_merge_axes(e, a, 0, last);
    if (accuracy == ACCURACY_I8 && eval_has_budget(e))
        rows = t_settle(e, as_if_in_eight_bits(e, rows, weight.block_size));

    VEC(Tensor *) parts = {0};
    Dim step = math_block_rows(e, columns, depth);
    for (Dim first = 0; first < columns && !eval_failed(e); first += step) {
        PackedWeight some = some_columns(e, weight, first, MIN(step, columns - first));
        PUSH(&e->record.arena, parts, t_settle(e, multiply_rows(e, rows, some, accuracy)));
    }
    return t_reshape(e, t_concat(e, parts.items, (int)parts.count, 1), &shape);
}
