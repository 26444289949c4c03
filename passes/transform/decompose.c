// The inverse of the fusions: each fused operator is written out, in a form that they recognise.
#include "passes/match.h"

#include <float.h>
#include <math.h>

static bool is_float_node(const Rewriter *rw, const Value *x)
{
    return dtype_is_float(x->type.dtype) && same_dtype(x, rewrite_result(rw));
}

static bool write_gelu(Rewriter *rw, Match *m)
{
    enum { ERF_OPSET = 9 };
    const Value *x = matched(m, "x");
    const Arg *form = operand(rw->node, "approximate");
    if (!is_float_node(rw, x) || (form && form->kind != ARG_STRING) ||
        (rw->is_onnx && rw->opset < ERF_OPSET))
        return false;
    bool by_tanh = form ? same(form->string.chars, "tanh") : ends_with(rw->node->op, "FastGelu");
    const char *formula = by_tanh ? "mul(mul(x, 0.5), add(tanh(mul(add(x, mul(pow(x, 3), "
                                    "0.044715)), 0.7978845608028654)), 1))"
                                  : "mul(mul(x, 0.5), add(erf(div(x, 1.4142135623730951)), 1))";
    return rewrite_replace(rw, match_emit(m, x->type.dtype, formula));
}

// Gives `formula` of `y` and `z`.
static Value *combine(Match *m, const char *formula, Value *y, Arg z)
{
    size_t count = m->capture_count;
    match_bind(m, "y", arg_value(y));
    match_bind(m, "z", z);
    Value *result = match_emit(m, DTYPE_UNKNOWN, formula);
    m->capture_count = count;
    return result;
}

static Value *scaled(Match *m, Value *x, double factor, DType dtype)
{
    return factor == 1 ? x : combine(m, "mul(y, z)", x, emit_number(m->rw, factor, dtype));
}

static bool write_linear(Rewriter *rw, Match *m)
{
    const Node *node = rw->node;
    Value *x = matched(m, "x"), *weight = matched(m, "weight");
    Value *bias = matched(m, "bias") ? matched(m, "bias") : operand_value(node, "C bias");
    double alpha = operand_number(rw, node, "alpha", 1), beta = operand_number(rw, node, "beta", 1);
    bool flips_x = operand_number(rw, node, "transA", 0) != 0;
    bool flips_weight =
        operand_number(rw, node, "transB", starts_with(node->op, "aten.linear")) != 0;
    DType dtype = x->type.dtype;
    if (!is_float_node(rw, x) || rank_of(weight) != 2 || (flips_x && rank_of(x) != 2) ||
        !isfinite(round_to_float(alpha, dtype) + round_to_float(beta, dtype)))
        return false;
    x = flips_x ? emit_transposed(rw, x) : x;
    weight = flips_weight ? emit_transposed(rw, weight) : weight;
    Value *y = scaled(m, combine(m, "matmul(y, z)", x, arg_value(weight)), alpha, dtype);
    if (bias && beta != 0)
        y = combine(m, "add(y, z)", y, arg_value(scaled(m, bias, beta, dtype)));
    return rewrite_replace(rw, y);
}

static Value *emit_mean(Rewriter *rw, Value *x, int axis_count)
{
    return emit_reduction(rw, rw->is_onnx ? "onnx.ReduceMean" : "aten.mean.dim", x,
                          rank_of(rewrite_result(rw)), axis_count);
}

// Works in f32 where the dtype is narrower, as the fused operators do.
static bool write_normalised(Rewriter *rw, Match *m, Value *x, int axis_count, double epsilon,
                             bool centres)
{
    DType dtype = rewrite_result(rw)->type.dtype, working = is_half(dtype) ? DTYPE_F32 : dtype;
    Value *gain = operand_value(rw->node, "Scale scale gamma weight");
    Value *bias = operand_value(rw->node, "B beta bias");
    x = working == dtype ? x : emit_cast(rw, x, working);
    if (centres)
        x = combine(m, "sub(y, z)", x, arg_value(emit_mean(rw, x, axis_count)));
    match_bind(m, "d", arg_value(x));
    Value *spread = emit_mean(rw, match_emit(m, working, "mul(d, d)"), axis_count);
    x = combine(m, "div(d, sqrt(add(y, z)))", spread, emit_number(rw, epsilon, working));
    x = working == dtype ? x : emit_cast(rw, x, dtype);
    x = gain ? combine(m, "mul(y, z)", x, arg_value(gain)) : x;
    return rewrite_replace(rw, bias ? combine(m, "add(y, z)", x, arg_value(bias)) : x);
}

// How many of the last axes it normalises, or 0 if that is not known.
static int normalised_axes(const Rewriter *rw, int rank)
{
    const Arg *shape = operand(rw->node, "normalized_shape");
    double axis = operand_number(rw, rw->node, "axis", -1);
    double count = shape      ? shape->kind == ARG_LIST ? (double)shape->list.count : 0
                   : axis < 0 ? -axis
                              : rank - axis;
    return count >= 1 && count <= rank ? (int)count : 0;
}

static bool has_parameters_like(const Rewriter *rw, const Value *x)
{
    EACH (arg, rw->node->args)
        if (arg->kind == ARG_VALUE && !same_dtype(arg->value, x))
            return false;
    return true;
}

static bool write_norm(Rewriter *rw, Match *m)
{
    Value *x = matched(m, "x");
    // PyTorch's RMS norm alone has no default in its schema.
    double epsilon = operand_number(rw, rw->node, "epsilon eps",
                                    x->type.dtype == DTYPE_F64 ? DBL_EPSILON : FLT_EPSILON);
    int axis_count = normalised_axes(rw, rank_of(x));
    return is_float_node(rw, x) && has_parameters_like(rw, x) && axis_count && !isnan(epsilon) &&
           operand_number(rw, rw->node, "stash_type", DTYPE_F32) == DTYPE_F32 &&
           !rewrite_has_side_results(rw, rw->node) &&
           write_normalised(rw, m, x, axis_count, epsilon, matched(m, "layer"));
}

static bool write_skip_norm(Rewriter *rw, Match *m)
{
    enum { SUM_RESULT = 3 };
    const Values *results = &rw->node->outputs;
    const Value *x = matched(m, "x");
    double epsilon = operand_number(rw, rw->node, "epsilon", NAN);
    for (size_t i = 1; i < results->count; i++)
        if (i != SUM_RESULT && results->items[i] && usage_of(rw, results->items[i])->uses)
            return false;
    if (!is_float_node(rw, x) || !has_parameters_like(rw, x) || rank_of(rewrite_result(rw)) < 1)
        return false;
    Value *sum = match_emit(m, x->type.dtype, "add(x, skip)");
    if (results->count > SUM_RESULT && results->items[SUM_RESULT]) {
        rewrite_redefine(rw, results->items[SUM_RESULT], sum->producer, 0);
        sum = results->items[SUM_RESULT];
    }
    return write_normalised(rw, m, sum, 1, epsilon, !strstr(rw->node->op, "Simplified"));
}

// Hides from each query the keys after it.
static Value *emit_causal_mask(Rewriter *rw, DType dtype, const Shape *shape)
{
    void *elements = NULL;
    Data *data = data_new(&rw->model->arena, dtype, shape, &elements);
    for (int64_t i = 0, count = shape_count(shape); i < count; i++)
        if (i % shape->dims[1] > i / shape->dims[1])
            element_store(elements, i, dtype, float_cell(-INFINITY));
    return rewrite_add_weight(rw, "causal", data);
}

static Value *masked(Match *m, Value *scores, Value *mask, DType dtype)
{
    Rewriter *rw = m->rw;
    if (mask->type.dtype != DTYPE_BOOL)
        return combine(m, "add(y, z)", scores, arg_value(mask));
    Value *hidden =
        EMIT(rw, rw->is_onnx ? "onnx.Not" : "aten.logical_not.default", arg_value(mask));
    match_bind(m, "hidden", arg_value(hidden));
    match_bind(m, "scores", arg_value(scores));
    return match_emit(m, dtype,
                      rw->is_onnx ? "where(hidden, -inf, scores)"
                                  : "masked_fill(scores, hidden, -inf)");
}

// Keys and values may be in heads already where the queries are not.
static bool has_heads(const Value *x, Dim heads, Dim size, bool may_be_joined)
{
    return rank_of(x) == 4 ? dim_of(x, 1) == heads && dim_of(x, 3) == size
                           : may_be_joined && rank_of(x) == 3 && dim_of(x, 2) == heads * size;
}

typedef struct Attention {
    Value *q, *k, *v, *mask;
    Dim heads, size;
    Shape scores; // of one head
    double scale;
    bool is_causal, is_joined;
} Attention;

static bool read_attention(const Rewriter *rw, const Match *m, Attention *a)
{
    enum { LARGEST_CAUSAL_MASK = 1 << 24, MOST_HEADS = 1 << 20 };
    const Node *node = rw->node;
    *a = (Attention){matched(m, "q"),
                     matched(m, "k"),
                     matched(m, "v"),
                     operand_value(node, "attn_mask attention_bias"),
                     .is_causal = operand_number(rw, node, "is_causal", 0) != 0,
                     .is_joined = starts_with(node->op, "com.microsoft.")};
    double heads = operand_number(rw, node, "num_heads", 1);
    if (!is_float_node(rw, a->q) || rank_of(a->q) != (a->is_joined ? 3 : 4) ||
        !dim_is_known(dim_of(a->q, -1)) || !(heads >= 1 && heads <= MOST_HEADS))
        return false;
    a->heads = a->is_joined ? (Dim)heads : dim_of(a->q, 1);
    a->size = dim_of(a->q, -1) / (Dim)heads;
    if (a->heads == DIM_UNKNOWN || a->size < 1 ||
        !has_heads(a->k, a->heads, a->size, a->is_joined) ||
        !has_heads(a->v, a->heads, rank_of(a->v) == 4 ? dim_of(a->v, 3) : a->size, a->is_joined))
        return false;
    a->scores = (Shape){2, {dim_of(a->q, -2), dim_of(a->k, -2)}};
    a->scale = operand_number(rw, node, "scale", 1 / sqrt((double)a->size));
    // ONNX's mask may stop short of the last keys.
    bool mask_fits =
        !a->mask ||
        (rank_of(a->mask) > 0 && (a->mask->type.dtype == DTYPE_BOOL || same_dtype(a->mask, a->q)) &&
         (!rw->is_onnx || same_dim(dim_of(a->mask, -1), a->scores.dims[1])));
    return mask_fits && a->scale > 0 && same_dtype(a->v, a->q) &&
           operand_number(rw, node, "dropout_p", 0) == 0 && !rewrite_has_side_results(rw, node) &&
           (!a->is_causal ||
            (shape_is_static(&a->scores) && shape_count(&a->scores) <= LARGEST_CAUSAL_MASK));
}

static Value *in_heads(Rewriter *rw, const Attention *a, Value *x)
{
    return rank_of(x) == 4 ? x : emit_split_heads(rw, x, a->heads, a->size);
}

static bool write_attention(Rewriter *rw, Match *m)
{
    Attention a;
    if (!read_attention(rw, m, &a))
        return false;
    DType dtype = a.q->type.dtype;
    // Scaling before the product keeps it within a narrow dtype's range.
    Value *q = scaled(m, in_heads(rw, &a, a.q), a.scale, dtype);
    Value *y = combine(m, "matmul(y, z)", q, arg_value(emit_transposed(rw, in_heads(rw, &a, a.k))));
    if (a.mask)
        y = masked(m, y, a.mask, dtype);
    if (a.is_causal)
        y = masked(m, y, emit_causal_mask(rw, dtype, &a.scores), dtype);
    y = rw->is_onnx
            ? EMIT(rw, "onnx.Softmax", arg_value(y), named("axis", arg_int(3)))
            : EMIT(rw, "aten._safe_softmax.default", arg_value(y), named("dim", arg_int(-1)));
    y = combine(m, "matmul(y, z)", y, arg_value(in_heads(rw, &a, a.v)));
    return rewrite_replace(rw, a.is_joined ? emit_joined_heads(rw, y, -1) : y);
}

static const Rule RULES[] = {
    {"gelu(x)", write_gelu},
    {"gemm(x, weight) | linear(x, weight) | addmm(bias, x, weight)", write_linear},
    {"layer=layer_norm(x) | rms_norm(x)", write_norm},
    {"skip_norm(x, skip)", write_skip_norm},
    {"attention(q, k, v)", write_attention},
    {0},
};

static void decompose(PassRun *run)
{
    apply_rules(run, RULES);
}

const Pass DECOMPOSE_PASS = {
    "decompose", "writes out GELU, norms, attention and linear layers in simple operators",
    "expanded", decompose};
