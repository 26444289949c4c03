// softmax(q kᵀ scale + mask) v, over [batch, heads, tokens, size], becomes one node.
#include "passes/idioms/patterns.h"

#include <math.h>

#define SCORES "scores=(" SCALED(PRODUCTS) ")"
#define WEIGHTS "weights=softmax(cast?(logits=(" MASKED(SCORES, "-inf") " | " SCORES ")))"

enum { ATTENTION_OPSET = 23, BATCH = 0, HEADS = 1, TOKENS = 2, SIZE = 3 };

typedef struct Attention {
    Value *q, *kt, *v; // the keys are transposed
    Value *mask;       // is added; may be NULL
    Value *hidden;     // is true where a key is not seen; may be NULL
    double scale;
} Attention;

static bool has_heads(const Attention *a, const Value *x)
{
    return rank_of(x) == 4 && same_dtype(x, a->q) &&
           same_dim(dim_of(x, BATCH), dim_of(a->q, BATCH)) &&
           same_dim(dim_of(x, HEADS), dim_of(a->q, HEADS));
}

// It must have a row for each query and a column for each key, and not widen the other axes.
static bool fits_scores(const Attention *a, const Value *mask, bool may_share_rows)
{
    Dim scores[] = {dim_of(a->q, BATCH), dim_of(a->q, HEADS), dim_of(a->q, TOKENS),
                    dim_of(a->kt, -1)};
    bool fits = rank_of(mask) >= 2 && rank_of(mask) <= 4;
    for (int back = 1; fits && back <= rank_of(mask); back++)
        fits = same_dim(dim_of(mask, -back), scores[4 - back]) ||
               (dim_of(mask, -back) == 1 && back > (may_share_rows ? 1 : 2));
    return fits;
}

static bool read_attention(const Rewriter *rw, const Match *m, Attention *a)
{
    *a = (Attention){matched(m, "q"),    matched(m, "kt"),     matched(m, "v"),
                     matched(m, "mask"), matched(m, "hidden"), matched_attention_scale(m)};
    const Value *weights = matched(m, "weights"), *mask = a->mask ? a->mask : a->hidden;
    DType dtype = a->q->type.dtype;
    return dtype_is_float(dtype) && has_heads(a, a->q) && has_heads(a, a->kt) &&
           has_heads(a, a->v) && same_dtype(matched(m, "logits"), a->q) &&
           (same_dtype(weights, a->q) || (is_half(dtype) && weights->type.dtype == DTYPE_F32)) &&
           is_over_last_axis(rw, weights) && a->scale > 0 && isfinite(a->scale) &&
           (!a->mask || same_dtype(a->mask, a->q)) && (!mask || fits_scores(a, mask, true));
}

// Whether the mask is certain to leave each query a key. A row of minus infinity leaves none.
static bool leaves_a_key(const Rewriter *rw, const Value *mask)
{
    const View *view = constant_of(rw, mask);
    if (!view)
        return false;
    int64_t keys = view->shape.dims[view->shape.rank - 1];
    for (int64_t row = 0; row < shape_count(&view->shape); row += keys) {
        int64_t key = 0;
        while (key < keys && !isfinite(view_number(view, row + key)))
            key++;
        if (key == keys)
            return false;
    }
    return true;
}

static Value *emit_aten(Rewriter *rw, const Attention *a)
{
    Value *mask = a->hidden ? EMIT(rw, "aten.logical_not.default", arg_value(a->hidden)) : a->mask;
    return EMIT(rw, "aten.scaled_dot_product_attention.default", arg_value(a->q),
                arg_value(emit_transposed(rw, a->kt)), arg_value(a->v), arg_value(mask),
                named("scale", arg_float(rw, a->scale)));
}

// ONNX Runtime wants a mask of four axes, with a row for each query.
static Value *emit_onnx_mask(Rewriter *rw, Match *m, const Attention *a)
{
    const Value *given = a->mask ? a->mask : a->hidden;
    if (!given)
        return NULL;
    Value *mask = a->mask ? a->mask : match_emit(m, a->q->type.dtype, "where(hidden, -inf, 0)");
    if (rank_of(given) == 4 && fits_scores(a, given, false))
        return mask;
    Value *sizes = EMIT(rw, "onnx.Shape", arg_value(a->q));
    Value *tokens = EMIT(rw, "onnx.Gather", arg_value(sizes),
                         arg_value(emit_integers(rw, "axis", &(Shape){1, {TOKENS}})));
    Value *one = emit_integers(rw, "one", &(Shape){1, {1}});
    Value *shape = EMIT(rw, "onnx.Concat", arg_value(one), arg_value(one), arg_value(tokens),
                        arg_value(one), named("axis", arg_int(0)));
    return EMIT(rw, "onnx.Expand", arg_value(mask), arg_value(shape));
}

static Value *emit_onnx(Rewriter *rw, const Attention *a, Value *mask)
{
    Value *k = emit_transposed(rw, a->kt);
    Arg args[] = {arg_value(a->q), arg_value(k), arg_value(a->v), arg_value(mask), {0}};
    size_t count = mask ? 4 : 3;
    args[count++] = named("scale", arg_float(rw, a->scale));
    return rewrite_add_node(rw, "onnx.Attention", args, count);
}

// For an opset that has no Attention. This operator's queries and result have their heads joined.
static Value *emit_microsoft(Rewriter *rw, const Attention *a, Value *mask)
{
    Dim heads = dim_of(a->q, HEADS), size = dim_of(a->q, SIZE);
    Value *q = emit_joined_heads(rw, a->q, heads * size), *k = emit_transposed(rw, a->kt);
    Arg args[8] = {arg_value(q), arg_value(k), arg_value(a->v), [5] = arg_value(mask)};
    size_t count = mask ? 6 : 3;
    args[count++] = named("num_heads", arg_int(heads));
    args[count++] = named("scale", arg_float(rw, a->scale));
    const char *op = microsoft_op(rw, "com.microsoft.MultiHeadAttention");
    return emit_split_heads(rw, rewrite_add_node(rw, op, args, count), heads, size);
}

static bool suits_microsoft(const Rewriter *rw, const Attention *a)
{
    enum { EXPAND_OPSET = 8 };
    Shape head = {2, {dim_of(a->q, HEADS), dim_of(a->q, SIZE)}};
    return microsoft_takes(a->q->type.dtype) && rw->opset >= EXPAND_OPSET &&
           shape_is_static(&head) && shape_count(&head) > 0 &&
           dim_of(a->v, SIZE) == dim_of(a->q, SIZE);
}

static Value *emit_either(Rewriter *rw, const Attention *a, Value *mask)
{
    return rw->opset >= ATTENTION_OPSET ? emit_onnx(rw, a, mask) : emit_microsoft(rw, a, mask);
}

// The guard gives zeros to a query that sees no key. ATen's attention does so too, but not ONNX's:
// there such a query is shown every key, and its result is dropped.
static Value *emit_guarded(Rewriter *rw, const Attention *a, Value *mask)
{
    DType dtype = a->q->type.dtype;
    Arg best = arg_value(emit_reduction(rw, "onnx.ReduceMax", mask, 4, 1));
    Arg lowest = emit_number(rw, -INFINITY, dtype), zero = emit_number(rw, 0, dtype);
    Arg sees_a_key = arg_value(EMIT(rw, "onnx.Greater", best, lowest));
    Value *y = emit_either(rw, a, EMIT(rw, "onnx.Where", sees_a_key, arg_value(mask), zero));
    return EMIT(rw, "onnx.Where", sees_a_key, arg_value(y), zero);
}

static bool fuse(Rewriter *rw, Match *m)
{
    Attention a;
    if (!read_attention(rw, m, &a))
        return false;
    if (!rw->is_onnx)
        return rewrite_replace(rw, emit_aten(rw, &a));
    if (rw->opset < ATTENTION_OPSET && !suits_microsoft(rw, &a))
        return false;
    Value *mask = emit_onnx_mask(rw, m, &a);
    bool needs_guard = matched(m, "guard") && mask && !leaves_a_key(rw, a.mask);
    return rewrite_replace(rw,
                           needs_guard ? emit_guarded(rw, &a, mask) : emit_either(rw, &a, mask));
}

static const Rule RULES[] = {
    {"matmul(cast?(" WEIGHTS "), v)", fuse},
    {"matmul(" GUARDED("cast?(" WEIGHTS ")") ", v)", fuse},
    {0},
};

static void fuse_attention(PassRun *run)
{
    apply_rules(run, RULES);
}

const Pass FUSE_ATTENTION_PASS = {
    "fuse-attention", "makes one node of scaled dot-product attention", "fused", fuse_attention};
