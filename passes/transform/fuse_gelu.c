// GELU, written out with erf or with tanh, becomes one node.
#include "passes/match.h"

#define ERF "erf(div(x, 1.4142135623730951) | mul(x, 0.7071067811865476))"
#define CUBE "pow(x, 3) | mul(x, mul(x, x))"
#define TANH                                                                                       \
    "tanh(mul(0.7978845608028654, add(x, mul(0.044715, " CUBE ")"                                  \
    "                                  | mul(x, mul(x, mul(x, 0.044715)))))"                       \
    "   | mul(mul(x, 0.7978845608028654), add(1, mul(x, mul(x, 0.044715)) | mul(0.044715, mul(x, " \
    "x)))))"
#define GATE "add(1, " ERF " | by_tanh=" TANH ")"

enum { GELU_OPSET = 20 };

static bool fuse(Rewriter *rw, Match *m)
{
    Value *x = matched(m, "x");
    bool by_tanh = matched(m, "by_tanh");
    if (!dtype_is_float(x->type.dtype) || !same_dtype(x, rewrite_result(rw)))
        return false;
    if (!rw->is_onnx || rw->opset >= GELU_OPSET)
        return rewrite_replace(rw, EMIT(rw, rw->is_onnx ? "onnx.Gelu" : "aten.gelu.default",
                                        arg_value(x),
                                        named("approximate", arg_text(by_tanh ? "tanh" : "none"))));
    const char *op = by_tanh ? "com.microsoft.FastGelu" : "com.microsoft.Gelu";
    return microsoft_takes(x->type.dtype) &&
           rewrite_replace(rw, EMIT(rw, microsoft_op(rw, op), arg_value(x)));
}

static const Rule RULES[] = {
    {"mul(mul(x, 0.5) | div(x, 2), " GATE ")", fuse},
    {"mul(x, mul(0.5, " GATE ") | div(" GATE ", 2))", fuse},
    {"mul(0.5, mul(x, " GATE ")) | div(mul(x, " GATE "), 2)", fuse},
    {0},
};

static void fuse_gelu(PassRun *run)
{
    apply_rules(run, RULES);
}

const Pass FUSE_GELU_PASS = {"fuse-gelu", "makes one node of a GELU written with erf or tanh",
                             "fused", fuse_gelu};
