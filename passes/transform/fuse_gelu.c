// GELU, written out with erf or with tanh, becomes one node.
#include "passes/idioms/patterns.h"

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

static void fuse_gelu(PassRun *run)
{
    apply_rules(run, (Rule[]){{GELU, fuse}, {0}});
}

const Pass FUSE_GELU_PASS = {"fuse-gelu", "makes one node of a GELU written with erf or tanh",
                             "fused", fuse_gelu};
