// A product with a matrix, and the bias after it, become Gemm in ONNX, and linear or addmm in FX.
#include "passes/match.h"

// A vector with an entry for each column. Any other addend is a residual, or broadcasts.
static bool is_bias(const Rewriter *rw, const Match *m)
{
    const Value *bias = matched(m, "bias"), *product = matched(m, "product");
    return rank_of(product) >= 2 && rank_of(bias) == 1 && rank_of(matched(m, "weight")) == 2 &&
           same_dim(dim_of(bias, 0), dim_of(product, -1)) && dtype_is_float(bias->type.dtype) &&
           same_dtype(bias, product) && same_dtype(bias, rewrite_result(rw));
}

static Value *emit_gemm(Rewriter *rw, Value *rows, Value *weight, Value *bias)
{
    Value *stored = untransposed(rw, weight);
    return EMIT(rw, "onnx.Gemm", arg_value(rows), arg_value(stored ? stored : weight),
                arg_value(bias), named("transB", arg_int(stored != NULL)));
}

// Gemm takes only a matrix, so the axes before the last are flattened around it.
static bool fuse_flattened(Rewriter *rw, Value *x, Value *weight, Value *bias)
{
    Dim width = dim_of(weight, 0);
    Shape sizes;
    if (!dim_is_known(width) || width == 0 ||
        !reshape_sizes(rw, &(Shape){0}, &rewrite_result(rw)->type.shape, &sizes))
        return false;
    Value *rows = emit_reshape(rw, x, &(Shape){2, {-1, width}});
    return rewrite_replace(rw, emit_reshape(rw, emit_gemm(rw, rows, weight, bias), &sizes));
}

static bool fuse_matmul(Rewriter *rw, Match *m)
{
    Value *x = matched(m, "x"), *weight = matched(m, "weight"), *bias = matched(m, "bias");
    if (!is_bias(rw, m))
        return false;
    if (rw->is_onnx)
        return rank_of(x) == 2 ? rewrite_replace(rw, emit_gemm(rw, x, weight, bias))
                               : fuse_flattened(rw, x, weight, bias);
    if (rank_of(x) == 2 && !untransposed(rw, weight))
        return rewrite_replace(
            rw, EMIT(rw, "aten.addmm.default", arg_value(bias), arg_value(x), arg_value(weight)));
    return rewrite_replace(rw, EMIT(rw, "aten.linear.default", arg_value(x),
                                    arg_value(emit_transposed(rw, weight)), arg_value(bias)));
}

// The node keeps its attributes but for Gemm's beta, which would scale the new bias.
static bool add_bias(Rewriter *rw, Match *m)
{
    const Node *product = matched(m, "product")->producer;
    if (!is_bias(rw, m) || operand(product, "C bias"))
        return false;
    Arena *scratch = &rw->run->scratch;
    Args args = {0};
    PUSH(scratch, args, arg_value(matched(m, "x")));
    PUSH(scratch, args, arg_value(matched(m, "weight")));
    PUSH(scratch, args, arg_value(matched(m, "bias")));
    EACH (arg, product->args)
        if (arg->name && word_index("alpha transA transB", arg->name) >= 0)
            PUSH(scratch, args, *arg);
    return rewrite_replace(rw, rewrite_add_node(rw, product->op, args.items, args.count));
}

static const Rule RULES[] = {
    {"add(product=matmul(x, weight), bias)", fuse_matmul},
    {"add(product=(gemm(x, weight) | linear(x, weight)), bias)", add_bias},
    {0},
};

static void fuse_linear(PassRun *run)
{
    apply_rules(run, RULES);
}

const Pass FUSE_LINEAR_PASS = {"fuse-linear", "makes one node of a matrix product and its bias",
                               "fused", fuse_linear};
