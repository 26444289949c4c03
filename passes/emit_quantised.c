// Quantising and dequantising as nodes. The blocks are brought to the last axis, each gets its
// scale by the format's rule, and the elements are rounded on the format's grid. It follows
// runtime/quant/quantise.c, so a change to a rule belongs in both.
#include "passes/emit_quantised.h"

#include <float.h>

enum { FIRST_OPSET_WITH_ROUND = 11 };

#define SPELT(rw, onnx, aten) ((rw)->is_onnx ? "onnx." onnx : "aten." aten)

static Arg number(Rewriter *rw, double x)
{
    return emit_number(rw, x, DTYPE_F32);
}

static Value *times(Rewriter *rw, Value *a, Arg b)
{
    return EMIT(rw, SPELT(rw, "Mul", "mul.Tensor"), arg_value(a), b);
}

static Value *over(Rewriter *rw, Value *a, Arg b)
{
    return EMIT(rw, SPELT(rw, "Div", "div.Tensor"), arg_value(a), b);
}

static Value *absolute(Rewriter *rw, Value *x)
{
    return EMIT(rw, SPELT(rw, "Abs", "abs.default"), arg_value(x));
}

static Value *nearest_whole(Rewriter *rw, Value *x)
{
    return EMIT(rw, SPELT(rw, "Round", "round.default"), arg_value(x));
}

static Value *clamped(Rewriter *rw, Value *x, double least, double most)
{
    Arg low = number(rw, least), high = number(rw, most);
    return EMIT(rw, SPELT(rw, "Clip", "clamp.default"), arg_value(x), low, high);
}

static Value *either(Rewriter *rw, Value *condition, Value *yes, Arg no)
{
    const char *op =
        no.kind == ARG_VALUE ? SPELT(rw, "Where", "where.self") : "aten.where.ScalarOther";
    return EMIT(rw, op, arg_value(condition), arg_value(yes), no);
}

static Value *is_less(Rewriter *rw, Value *a, Arg b)
{
    return EMIT(rw, b.kind == ARG_VALUE ? SPELT(rw, "Less", "lt.Tensor") : "aten.lt.Scalar",
                arg_value(a), b);
}

// The greatest power of two that is at most `magnitude`, and at least `least`. The logarithm may be
// inexact, so it only finds the nearest power, and a comparison does the rest.
static Value *binade(Rewriter *rw, Value *magnitude, double least)
{
    Value *x = clamped(rw, magnitude, least, 0x1p127);
    Value *logarithm = EMIT(rw, SPELT(rw, "Log", "log.default"), arg_value(x));
    Value *exponent = nearest_whole(rw, times(rw, logarithm, number(rw, M_LOG2E)));
    Value *power = EMIT(rw, SPELT(rw, "Pow", "pow.Scalar"), number(rw, 2), arg_value(exponent));
    Value *is_too_great = is_less(rw, x, arg_value(power));
    return either(rw, is_too_great, times(rw, power, number(rw, 0.5)), arg_value(power));
}

static Value *rounded(Rewriter *rw, Value *x, DType dtype, double least)
{
    NumberGrid grid = grid_of(dtype);
    x = clamped(rw, x, least, grid.largest);
    if (!dtype_is_float(dtype))
        return nearest_whole(rw, x);
    Value *start = binade(rw, absolute(rw, x), grid.least_normal);
    Arg step = arg_value(times(rw, start, number(rw, grid.epsilon)));
    return times(rw, nearest_whole(rw, over(rw, x, step)), step);
}

// Over the last `count` of `rank` axes.
static Value *peak_of(Rewriter *rw, Value *magnitudes, int rank, int count)
{
    return emit_reduction(rw, SPELT(rw, "ReduceMax", "amax.default"), magnitudes, rank, count);
}

static Value *f32_scale(Rewriter *rw, Value *peak, double largest)
{
    return clamped(rw, over(rw, peak, number(rw, largest)), LEAST_F32_SCALE, FLT_MAX);
}

static Value *scales_of(Rewriter *rw, Value *magnitudes, int rank, const QuantFormat *format)
{
    NumberGrid element = grid_of(format->element), block_scale = grid_of(DTYPE_F8E4M3FN);
    Value *peaks = peak_of(rw, magnitudes, rank, format->block == BLOCK_IS_TENSOR ? rank : 1);
    if (format->rule == SCALE_F32)
        return f32_scale(rw, peaks, element.largest);
    if (format->rule == SCALE_POWER_OF_TWO) {
        Value *start = binade(rw, peaks, LEAST_E8M0_SCALE * grid_top(element));
        return over(rw, start, number(rw, grid_top(element)));
    }
    Arg whole = arg_value(
        f32_scale(rw, peak_of(rw, peaks, rank, rank), element.largest * block_scale.largest));
    Value *wanted = over(rw, over(rw, peaks, number(rw, element.largest)), whole);
    return times(rw, rounded(rw, wanted, DTYPE_F8E4M3FN, grid_least(block_scale)), whole);
}

// Each line along the last axis of `x` is a block. The result stays within the range of `dtype`.
static Value *round_blocks(Rewriter *rw, Value *x, int rank, const QuantFormat *format, DType dtype)
{
    double lowest = -dtype_traits(format->element).largest, limit = dtype_traits(dtype).largest;
    Value *magnitudes = absolute(rw, x), *y = NULL;
    Value *is_finite = is_less(rw, magnitudes, number(rw, INFINITY));
    if (format->rule == SCALE_NONE) {
        y = rounded(rw, x, format->element, lowest);
    } else {
        magnitudes = either(rw, is_finite, magnitudes, number(rw, 0));
        Arg scales = arg_value(scales_of(rw, magnitudes, rank, format));
        y = times(rw, rounded(rw, over(rw, x, scales), format->element, lowest), scales);
    }
    return either(rw, is_finite, clamped(rw, y, -limit, limit), arg_value(x));
}

static Value *padded(Rewriter *rw, Value *x, int rank, int64_t extra)
{
    Shape pads = {rw->is_onnx ? 2 * rank : 2};
    pads.dims[pads.rank - 1] = extra;
    if (rw->is_onnx)
        return EMIT(rw, "onnx.Pad", arg_value(x), arg_value(emit_integers(rw, "pads", &pads)));
    return EMIT(rw, "aten.constant_pad_nd.default", arg_value(x),
                named("pad", arg_integers(rw, &pads)));
}

static Value *trimmed(Rewriter *rw, Value *x, int64_t length)
{
    if (!rw->is_onnx)
        return EMIT(rw, "aten.narrow.default", arg_value(x), arg_int(-1), arg_int(0),
                    arg_int(length));
    Value *starts = emit_integers(rw, "starts", &(Shape){1, {0}});
    Value *ends = emit_integers(rw, "ends", &(Shape){1, {length}});
    Value *axes = emit_integers(rw, "axes", &(Shape){1, {-1}});
    return EMIT(rw, "onnx.Slice", arg_value(x), arg_value(starts), arg_value(ends),
                arg_value(axes));
}

// Gives the axes of `x` after the first `kept` the sizes `tail`.
static Value *with_tail(Rewriter *rw, Value *x, int kept, const Shape *tail)
{
    if (!rw->is_onnx && tail->rank == 1)
        return EMIT(rw, "aten.flatten.using_ints", arg_value(x), arg_int(kept));
    if (!rw->is_onnx)
        return EMIT(rw, "aten.unflatten.int", arg_value(x), arg_int(kept), arg_integers(rw, tail));
    Shape sizes = {kept + tail->rank}; // a zero copies a size
    memcpy(sizes.dims + kept, tail->dims, (size_t)tail->rank * sizeof *tail->dims);
    return emit_reshape(rw, x, &sizes);
}

// The last axis, which has `length` elements, is cut into blocks.
static Value *round_groups(Rewriter *rw, Value *x, int rank, int64_t length,
                           const QuantFormat *format, DType dtype)
{
    int64_t block = format->block, blocks = (length + block - 1) / block,
            extra = blocks * block - length;
    x = extra ? padded(rw, x, rank, extra) : x;
    x = with_tail(rw, x, rank - 1, &(Shape){2, {blocks, block}});
    x = round_blocks(rw, x, rank + 1, format, dtype);
    x = with_tail(rw, x, rank - 1, &(Shape){1, {blocks * block}});
    return extra ? trimmed(rw, x, length) : x;
}

static Value *swapped_with_last(Rewriter *rw, Value *x, int rank, int axis)
{
    Shape order = swap_of(rank, axis, rank - 1);
    return axis == rank - 1 ? x : emit_permute(rw, x, &order);
}

const char *quantised_obstacle(const Rewriter *rw, const Value *x, const QuantFormat *format,
                               int axis)
{
    if (rw->is_onnx && rw->opset < FIRST_OPSET_WITH_ROUND)
        return "ONNX has no Round before opset 11";
    if (x->type.dtype != DTYPE_F32 && !is_half(x->type.dtype))
        return "it is not known to be f32, f16 or bf16";
    if (rank_of(x) < 1 || 2 * rank_of(x) > MAX_RANK)
        return "it is not known to have 1 to 6 axes";
    if (format->block > 0 && !dim_is_known(dim_of(x, axis)))
        return "the size of the axis that is summed over is not known; run set-shapes first";
    return NULL;
}

Value *emit_quantised(Rewriter *rw, Value *x, const QuantFormat *format, int axis)
{
    DType dtype = x->type.dtype;
    int rank = rank_of(x);
    axis = format->block == BLOCK_IS_TENSOR ? rank - 1 : axis;
    Value *y = swapped_with_last(rw, is_half(dtype) ? emit_cast(rw, x, DTYPE_F32) : x, rank, axis);
    y = format->block > 0 && format->block < dim_of(x, axis)
            ? round_groups(rw, y, rank, dim_of(x, axis), format, dtype)
            : round_blocks(rw, y, rank, format, dtype);
    y = swapped_with_last(rw, y, rank, axis);
    y = is_half(dtype) ? emit_cast(rw, y, dtype) : y;
    y->type = x->type;
    return y;
}
