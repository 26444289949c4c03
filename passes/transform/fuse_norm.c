// Layer and RMS normalisation, written out, become one node, with the casts to f32 and back.
#include "passes/idioms/patterns.h"

#include <math.h>

enum { LAYER_NORM_OPSET = 17, RMS_NORM_OPSET = 23 };

typedef struct Norm {
    Value *x, *gain, *bias; // the last two may be NULL
    Shape shape;            // of the axes that it normalises, which are the last
    double epsilon;
    bool centres;
} Norm;

static bool is_parameter(const Norm *norm, const Value *value)
{
    return !value || (same_dtype(value, norm->x) && same_shape(&value->type.shape, &norm->shape));
}

// A fused norm works in f32 or its input's dtype, whichever is wider, and gives the input's.
static bool has_usual_precision(const Rewriter *rw, const Match *m)
{
    const Value *source = matched(m, "source"), *x = matched(m, "x");
    const Value *normalised = matched(m, "normalised");
    DType dtype = source->type.dtype;
    return (is_half(dtype) || dtype == DTYPE_F32 || (dtype == DTYPE_F64 && !rw->is_onnx)) &&
           (same_dtype(x, source) || (is_half(dtype) && x->type.dtype == DTYPE_F32)) &&
           same_dtype(normalised, source) && same_dtype(rewrite_result(rw), source);
}

static bool read_norm(const Rewriter *rw, const Match *m, Norm *norm)
{
    *norm = (Norm){matched(m, "source"), matched(m, "gain"), matched(m, "bias"),
                   .epsilon = matched_number(m, "epsilon", NAN), .centres = matched(m, "centre")};
    int count = matched_norm_axes(m);
    if (!count || !has_usual_precision(rw, m))
        return false;
    norm->shape.rank = count;
    for (int i = 0; i < count; i++)
        norm->shape.dims[i] = dim_of(norm->x, i - count);
    return norm->epsilon >= 0 && shape_is_static(&norm->shape) && is_parameter(norm, norm->gain) &&
           is_parameter(norm, norm->bias);
}

static Value *emit_aten(Rewriter *rw, const Norm *norm)
{
    Arg shape = named("normalized_shape", arg_integers(rw, &norm->shape));
    Arg gain = named("weight", arg_value(norm->gain));
    Arg epsilon = named("eps", arg_float(rw, norm->epsilon));
    if (!norm->centres)
        return EMIT(rw, "aten.rms_norm.default", arg_value(norm->x), shape, gain, epsilon);
    return EMIT(rw, "aten.layer_norm.default", arg_value(norm->x), shape, gain,
                named("bias", arg_value(norm->bias)), epsilon);
}

// Adds the gain, the bias and epsilon to the operands of an ONNX norm.
static Value *emit_onnx(Rewriter *rw, const Norm *norm, const char *op, Value *x, Value *skip)
{
    Arg args[5] = {arg_value(x), arg_value(skip)};
    size_t count = skip ? 2 : 1;
    args[count++] = arg_value(
        norm->gain ? norm->gain : emit_filled(rw, "gain", 1, norm->x->type.dtype, &norm->shape));
    if (norm->bias)
        args[count++] = arg_value(norm->bias);
    if (!skip)
        args[count++] = named("axis", arg_int(-norm->shape.rank));
    args[count++] = named("epsilon", arg_float(rw, norm->epsilon));
    return rewrite_add_node(rw, op, args, count);
}

// Whether `x` is a sum of two tensors of its own shape, which nothing before the norm needs.
static bool is_residual_sum(const Rewriter *rw, const Match *m, const Value *x)
{
    const Node *add = x->producer;
    if (!add || !same(add->op, "onnx.Add") || add->args.count != 2 ||
        usage_of(rw, x)->home != rw->graph || usage_of(rw, x)->uses_seen != matched_uses(m, x))
        return false;
    EACH (arg, add->args)
        if (arg->kind != ARG_VALUE || !same_shape(&arg->value->type.shape, &x->type.shape))
            return false;
    return true;
}

// For an opset that has no such norm. ONNX Runtime's takes two tensors, and normalises their sum.
static bool fuse_with_skip(Rewriter *rw, const Match *m, const Norm *norm)
{
    enum { SUM_RESULT = 3, EXPAND_OPSET = 8 };
    Value *x = norm->x;
    if (!microsoft_takes(x->type.dtype) || norm->shape.rank != 1 || rank_of(x) < 2 ||
        rank_of(x) > 3 || rw->opset < EXPAND_OPSET)
        return false;
    const char *op =
        microsoft_op(rw, norm->centres ? "com.microsoft.SkipLayerNormalization"
                                       : "com.microsoft.SkipSimplifiedLayerNormalization");
    if (!is_residual_sum(rw, m, x)) {
        Arg zero = emit_number(rw, 0, x->type.dtype);
        Value *zeros =
            EMIT(rw, "onnx.Expand", zero, arg_value(EMIT(rw, "onnx.Shape", arg_value(x))));
        return rewrite_replace(rw, emit_onnx(rw, norm, op, x, zeros));
    }
    const Arg *terms = x->producer->args.items;
    Value *made = emit_onnx(rw, norm, op, terms[0].value, terms[1].value);
    if (usage_of(rw, x)->uses > matched_uses(m, x))
        rewrite_redefine(rw, x, made->producer, SUM_RESULT);
    return rewrite_replace(rw, made);
}

static bool fuse(Rewriter *rw, Match *m)
{
    Norm norm;
    if (!read_norm(rw, m, &norm))
        return false;
    if (!rw->is_onnx)
        return rewrite_replace(rw, emit_aten(rw, &norm));
    if (rw->opset < (norm.centres ? LAYER_NORM_OPSET : RMS_NORM_OPSET))
        return fuse_with_skip(rw, m, &norm);
    const char *op = norm.centres ? "onnx.LayerNormalization" : "onnx.RMSNormalization";
    return rewrite_replace(rw, emit_onnx(rw, &norm, op, norm.x, NULL));
}

// A sweep for each, the longest first: a shorter one ends earlier, and would be found before it.
static void fuse_norm(PassRun *run)
{
    static const char *const PATTERNS[] = {
        "add(mul(normalised=cast?(" LAYER_NORM "), gain), bias)",
        "mul(normalised=cast?(" LAYER_NORM " | " RMS_NORM "), gain)",
        "normalised=cast(" LAYER_NORM " | " RMS_NORM ")",
        "normalised=(" LAYER_NORM " | " RMS_NORM ")",
    };
    for (size_t i = 0; i < COUNT_OF(PATTERNS); i++)
        apply_rules(run, (Rule[]){{PATTERNS[i], fuse}, {0}});
}

const Pass FUSE_NORM_PASS = {"fuse-norm", "makes one node of a layer or RMS normalisation", "fused",
                             fuse_norm};
