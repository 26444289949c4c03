// Nodes that do nothing, and chains of moves that one can do. No rule changes a bit of any result.
#include "passes/match.h"

#include <math.h>

static bool bypass(Rewriter *rw, Match *m)
{
    return rewrite_bypass(rw, matched(m, "x"));
}

static bool bypass_if_dtype_stays(Rewriter *rw, Match *m)
{
    return same_dtype(matched(m, "x"), rewrite_result(rw)) && bypass(rw, m);
}

static bool bypass_if_shape_stays(Rewriter *rw, Match *m)
{
    return same_shape(&matched(m, "x")->type.shape, &rewrite_result(rw)->type.shape) &&
           bypass(rw, m);
}

static bool bypass_dropout(Rewriter *rw, Match *m)
{
    return operand_number(rw, rw->node, "training_mode train", !rw->is_onnx) == 0 &&
           !rewrite_has_side_results(rw, rw->node) && bypass(rw, m);
}

// Whether `wide` has every value of `narrow`, and is of the same sort.
static bool holds_all(DType wide, DType narrow)
{
    DTypeTraits w = dtype_traits(wide), n = dtype_traits(narrow);
    if (n.kind == KIND_FLOAT)
        return w.kind == KIND_FLOAT && n.bits >= 16 && w.bits > n.bits;
    return dtype_is_integer(narrow) && w.bits > n.bits &&
           (w.kind == n.kind || w.kind == KIND_SIGNED);
}

// A cast to a float of a byte or less has options, which a new one would lack.
static bool cast_plainly(Rewriter *rw, Match *m)
{
    DType dtype = rewrite_result(rw)->type.dtype;
    bool is_plain =
        dtype_is_real(dtype) && (!dtype_is_float(dtype) || dtype_traits(dtype).bits > 8);
    return bypass_if_dtype_stays(rw, m) ||
           (is_plain && rewrite_replace(rw, emit_cast(rw, matched(m, "x"), dtype)));
}

static bool merge_casts(Rewriter *rw, Match *m)
{
    return holds_all(matched(m, "between")->type.dtype, matched(m, "x")->type.dtype) &&
           cast_plainly(rw, m);
}

// The sizes come from the result's type, as a 0 in the second reshape refers to the first's result.
static bool merge_reshapes(Rewriter *rw, Match *m)
{
    Value *x = matched(m, "x");
    Shape sizes;
    return bypass_if_shape_stays(rw, m) ||
           (reshape_sizes(rw, &x->type.shape, &rewrite_result(rw)->type.shape, &sizes) &&
            rewrite_replace(rw, emit_reshape(rw, x, &sizes)));
}

static bool keeps_order(const Shape *axes)
{
    for (int i = 0; i < axes->rank; i++)
        if (axes->dims[i] != i)
            return false;
    return true;
}

static bool bypass_transpose(Rewriter *rw, Match *m)
{
    Shape axes;
    return permutation_of(rw, rw->node, &axes) && keeps_order(&axes) && bypass(rw, m);
}

static bool merge_transposes(Rewriter *rw, Match *m)
{
    Shape first, axes;
    if (!permutation_of(rw, matched(m, "between")->producer, &first) ||
        !permutation_of(rw, rw->node, &axes) || first.rank != axes.rank)
        return false;
    for (int i = 0; i < axes.rank; i++)
        axes.dims[i] = first.dims[axes.dims[i]];
    return (keeps_order(&axes) && bypass(rw, m)) ||
           rewrite_replace(rw, emit_permute(rw, matched(m, "x"), &axes));
}

// Exporters transpose matrices by flattening the axes before them, and restoring those after.
static bool unwrap_transpose(Rewriter *rw, Match *m)
{
    Value *x = matched(m, "x");
    const Value *between = matched(m, "between"), *result = rewrite_result(rw);
    if (!untransposed(rw, between) || rank_of(result) < 2 ||
        !same_dim(dim_of(between, -1), dim_of(result, -1)) ||
        !same_dim(dim_of(between, -2), dim_of(result, -2)))
        return false;
    Shape swap = swap_of_last_axes(rank_of(result)), matrices = swap, sizes;
    for (int i = 0; i < swap.rank; i++)
        matrices.dims[i] = dim_of(result, (int)swap.dims[i]);
    if (same_shape(&x->type.shape, &matrices))
        return rewrite_replace(rw, emit_permute(rw, x, &swap));
    return reshape_sizes(rw, &x->type.shape, &matrices, &sizes) &&
           rewrite_replace(rw, emit_permute(rw, emit_reshape(rw, x, &sizes), &swap));
}

static int clamped_index(double index, int count)
{
    return (int)fmin(fmax(index < 0 ? index + count : index, 0), count);
}

static Shape part_of(const Shape *sizes, double start, double end)
{
    Shape part = {0};
    for (int i = clamped_index(start, sizes->rank); i < clamped_index(end, sizes->rank); i++)
        part.dims[part.rank++] = sizes->dims[i];
    return part;
}

// The sizes that a Shape node gives are made a constant if those that are taken from it are known.
static bool state_sizes(Rewriter *rw, Match *m)
{
    const Node *shape = matched(m, "sizes")->producer;
    const Value *x = matched(m, "x"), *result = rewrite_result(rw);
    double start = matched_number(m, "start", 0), end = matched_number(m, "end", INFINITY);
    if (same(rw->node->op, "onnx.Gather") && start != -1)
        end = start + 1;
    if (rank_of(x) < 0 || isnan(start + end) || operand_number(rw, rw->node, "steps", 1) != 1)
        return false;
    Shape all = part_of(&x->type.shape, operand_number(rw, shape, "start", 0),
                        operand_number(rw, shape, "end", INFINITY));
    Shape taken = part_of(&all, start, end);
    if (!shape_is_static(&taken) || !shape_is_static(&result->type.shape) ||
        shape_count(&result->type.shape) != taken.rank)
        return false;
    View sizes = view_packed(taken.dims, DTYPE_I64, &result->type.shape);
    Arg value = {"value", ARG_DATA, .data = data_copy(&rw->model->arena, &sizes, DTYPE_I64)};
    return rewrite_replace(rw, EMIT(rw, "onnx.Constant", value));
}

// Adding zero is not here: it makes +0 of -0.
static const Rule RULES[] = {
    {"identity(x)", bypass},
    {"dropout(x)", bypass_dropout},
    {"cast(x) | mul(x, 1) | div(x, 1) | pow(x, 1)", bypass_if_dtype_stays},
    {"reshape(x) | expand(x)", bypass_if_shape_stays},
    {"transpose(x)", bypass_transpose},
    {"cast(between=cast(x))", merge_casts, .shares = true},
    {"reshape(reshape(x))", merge_reshapes, .shares = true},
    {"transpose(between=transpose(x))", merge_transposes, .shares = true},
    {"reshape(between=transpose(reshape(x)))", unwrap_transpose, .shares = true},
    {"cast_like(x, other)", cast_plainly},
    {"sizes=shape(x) | gather(sizes=shape(x), start) | slice(sizes=shape(x), start, end)",
     state_sizes, .shares = true},
    {0},
};

// What one sweep makes, the next may simplify further.
static void simplify(PassRun *run)
{
    enum { MOST_SWEEPS = 4 };
    size_t changed = SIZE_MAX;
    for (int sweep = 0; sweep < MOST_SWEEPS && changed != run->changed.count; sweep++) {
        changed = run->changed.count;
        apply_rules(run, RULES);
    }
}

const Pass SIMPLIFY_PASS = {
    "simplify", "removes identities and idle casts, and merges chains of reshapes or transposes",
    "simplified", simplify};
