// ATen: products of FP8 codes, each of which stands for itself times the scale of its block.
//
// Both factors are taken as [outer, inner] here, so the right one and its scales are transposed.
// Every layout of scales is first brought to one form: an entry for each row and each run of the
// inner axis.
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/algebra.h"
#include "runtime/ops/math/quantised.h"
#include "runtime/tensor/noise.h"

// PyTorch's ScalingType.
typedef enum Scaling {
    BY_TENSOR,
    BY_ROW,
    BY_1X16,
    BY_1X32,
    BY_1X128,
    BY_128X128,
    SCALING_COUNT
} Scaling;

enum { MX_BLOCK = 32, LARGE_BLOCK = 128 };
// NVIDIA lays MX scales out in tiles of 128 rows and 4 runs. A tile interleaves 4 bands of 32 rows.
enum { TILE_ROWS = 128, TILE_RUNS = 4, BAND_ROWS = 32 };

typedef struct Factor {
    Tensor *codes;  // [outer, inner]
    Tensor *scales; // [outer, runs], or with 1 for an axis along which they do not vary
    Dim run;        // 0 if it is the whole inner axis
} Factor;

static bool is_fp8(DType dtype)
{
    return dtype_is_float(dtype) && dtype_traits(dtype).bits == 8;
}

// They take the dtype of the result, as parts of the sum may be stored in that.
static Tensor *read_codes(Eval *e, Call *c, const char *name, DType result)
{
    Tensor *codes = call_tensor(c, name);
    if (!is_fp8(codes->dtype))
        return eval_unsupported(e, "its '%s' is %s, and only FP8 codes are supported", name,
                                dtype_name(codes->dtype));
    if (call_int(c, "use_fast_accum"))
        e->rules.terms |= 1U << TERM_FAST_FP8_SUM;
    // The accumulator's error can only flip a code here and there, which shows nothing of its kind.
    if (is_fp8(result))
        e->rules.terms |= 1U << TERM_FP8_SUM;
    return aten_widened_factor(e, codes, is_fp8(result) ? DTYPE_F32 : result);
}

static Dim blocks_in(Eval *e, Dim extent, Dim size)
{
    return dim_ceil_div(e->record.symbols, extent, size);
}

// The first form of the operator names no scaling, and tells it by the scales' type. It hands
// cuBLAS those of square blocks without the padding to four runs that cuBLAS expects, which then
// reads past them. That is a fault of PyTorch 2.11's, and so it is not followed here.
static Scaling scaling_by_type(Eval *e, const Tensor *codes, const Tensor *scales)
{
    if (scales->dtype == DTYPE_F8E8M0)
        return BY_1X32;
    if (t_count(e, scales, ~0U) == 1)
        return BY_TENSOR;
    if (dims_conflict(t_dim(e, scales, 0), t_dim(e, codes, 0)))
        return BY_128X128;
    return t_count(e, scales, ~1U) == 1 ? BY_ROW : BY_1X128;
}

static Tensor *unswizzled(Eval *e, Tensor *scales, Dim rows, Dim runs)
{
    Shape tiles = {5,
                   {blocks_in(e, rows, TILE_ROWS), blocks_in(e, runs, TILE_RUNS), BAND_ROWS,
                    TILE_ROWS / BAND_ROWS, TILE_RUNS}};
    if (shape_count(&tiles) != t_count(e, scales, ~0U))
        return eval_fail(e, "its scales do not fill whole tiles of %d rows and %d blocks",
                         TILE_ROWS, TILE_RUNS);
    scales = t_transpose(e, t_reshape(e, scales, &tiles), 1, 3);
    scales = t_merge_axes(e, t_merge_axes(e, scales, 3, 5), 0, 3);
    return t_slice(e, t_slice(e, scales, 0, 0, rows, 1), 1, 0, runs, 1);
}

// `scales` are [outer blocks, inner blocks], unless they are swizzled.
static Factor scaled_by(Eval *e, Tensor *codes, Tensor *scales, Scaling scaling, bool is_swizzled)
{
    Dim rows = t_dim(e, codes, 0), run = scaling == BY_1X32    ? MX_BLOCK
                                         : scaling >= BY_1X128 ? LARGE_BLOCK
                                                               : 0;
    Shape shape = {
        2, {scaling == BY_TENSOR ? 1 : rows, run ? blocks_in(e, t_dim(e, codes, 1), run) : 1}};
    scales = t_from_quantised(e, scales, codes->dtype);
    if (is_swizzled)
        scales = unswizzled(e, scales, rows, shape.dims[1]);
    else if (scaling == BY_128X128)
        scales = math_per_block(e, scales, t_unknown(e, DTYPE_F32, &shape), 0, LARGE_BLOCK);
    else if (!run && t_count(e, scales, ~0U) == shape.dims[0])
        scales = t_reshape(e, scales, &shape);
    if (shapes_conflict(t_shape(scales), &shape))
        eval_fail(e, "its scales do not have one entry for each block of its codes");
    return (Factor){codes, scales, shape.dims[1] > 1 ? run : 0};
}

// A kernel scales the sum of each run, and not its terms, so these are not rounded.
static Tensor *terms_of(Eval *e, Factor x)
{
    if (!x.run)
        return x.codes;
    Tensor *terms = t_mul(e, x.codes, math_per_block(e, x.scales, x.codes, 1, x.run));
    return x.codes->noise || x.scales->noise ? terms : t_with(e, terms, terms->value, NULL);
}

static Tensor *product_of(Eval *e, Factor a, Factor b)
{
    Tensor *y = math_matmul(e, terms_of(e, a), t_transpose(e, terms_of(e, b), 0, 1));
    y = a.run ? y : t_mul(e, y, a.scales);
    return b.run ? y : t_mul(e, y, t_transpose(e, b.scales, 0, 1));
}

static Tensor *finished(Eval *e, Call *c, Tensor *product, DType dtype)
{
    if (call_arg(c, "bias")) {
        Tensor *bias = t_treat_as(e, math_bias(e, call_tensor(c, "bias")), product->dtype);
        product = t_add(e, product, t_broadcast(e, bias, t_shape(product)));
    }
    if (!is_fp8(dtype))
        return product;
    if (call_arg(c, "scale_result"))
        eval_disputed(e, "scale_result");
    return math_saturating_cast(e, product, dtype);
}

// One side of the operator: its codes, and the arguments that end in its letter.
static Factor read_factor(Eval *e, Call *c, bool is_right, DType result)
{
    Tensor *codes = read_codes(e, c, is_right ? "mat2" : "self", result);
    Tensors given = call_tensors(c, is_right ? "scale_b" : "scale_a");
    Ints recipes = call_ints(c, is_right ? "recipe_b" : "recipe_a"),
         swizzles = call_ints(c, is_right ? "swizzle_b" : "swizzle_a");
    Scaling scaling = recipes.count == 1 && (uint64_t)recipes.items[0] < SCALING_COUNT
                          ? (Scaling)recipes.items[0]
                          : BY_1X16;
    if (given.count != 1 || (recipes.count && scaling == BY_1X16))
        return (Factor){codes, eval_unsupported(e, "its recipe of scales is not supported")};
    Tensor *scales = given.items[0];
    codes = is_right ? t_transpose(e, codes, 0, 1) : codes;
    if (!recipes.count) {
        if (is_right && t_rank(scales) == 2 && scales->dtype != DTYPE_F8E8M0)
            scales = t_transpose(e, scales, 0, 1);
        scaling = scaling_by_type(e, codes, scales);
        return scaled_by(e, codes, scales, scaling, scaling == BY_1X32);
    }
    if (scaling == BY_128X128) { // [inner blocks, outer blocks], and padded along the first
        Dim runs = blocks_in(e, t_dim(e, codes, 1), LARGE_BLOCK);
        scales = t_transpose(e, t_slice(e, scales, 0, 0, runs, 1), 0, 1);
    }
    return scaled_by(e, codes, scales, scaling, swizzles.count && swizzles.items[0]);
}

static Tensor *scaled_product(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "self"), *b = call_tensor(c, "mat2");
    DType dtype = call_dtype_or(c, "out_dtype", a->dtype);
    Ints axes = call_ints(c, "contraction_dim");
    if (t_rank(a) != 2 || t_rank(b) != 2)
        return eval_fail(e, "its factors must be matrices");
    if (axes.count && !(axes.count == 2 && eval_axis(e, axes.items[0], 2) == 1 &&
                        eval_axis(e, axes.items[1], 2) == 0))
        return eval_unsupported(e, "its contraction_dim is not supported");
    if (!shape_is_static(t_shape(a)) || !shape_is_static(t_shape(b))) // the scaling hangs on them
        return t_unknown(e, dtype, &(Shape){2, {t_dim(e, a, 0), t_dim(e, b, 1)}});
    Factor left = read_factor(e, c, false, dtype), right = read_factor(e, c, true, dtype);
    return eval_failed(e) ? a : finished(e, c, product_of(e, left, right), dtype);
}

static Tensor *read_row_scales(Eval *e, Call *c, const char *name, const char *recipe, DType dtype)
{
    Tensors given = call_tensors(c, name);
    Ints recipes = call_ints(c, recipe);
    if (given.count != 1 || given.items[0]->dtype != DTYPE_F32 ||
        (recipes.count && recipes.items[0] != BY_ROW))
        return eval_unsupported(e, "of grouped products, only those scaled by row are supported");
    return t_treat_as(e, given.items[0], dtype);
}

static Tensor *scaled_grouped_product(Eval *e, Call *c)
{
    DType dtype = call_dtype_or(c, "out_dtype", DTYPE_BF16);
    Tensor *a = read_codes(e, c, "self", dtype), *b = read_codes(e, c, "mat2", dtype),
           *ends = call_optional(c, "offs");
    Tensor *by_row = read_row_scales(e, c, "scale_a", "recipe_a", a->dtype),
           *by_column = read_row_scales(e, c, "scale_b", "recipe_b", a->dtype);
    if (call_arg(c, "bias") || call_arg(c, "scale_result") || call_length(c, "contraction_dim"))
        return eval_unsupported(e, "its bias, scale_result and contraction_dim are not supported");
    return math_grouped_matmul(e, (Grouped){a, b, ends, by_row, by_column});
}

const Operator ATEN_SCALED_PRODUCTS[] = {
    {"_scaled_mm _scaled_mm_v2", scaled_product},
    {"_scaled_grouped_mm _scaled_grouped_mm_v2", scaled_grouped_product},
    {0},
};
