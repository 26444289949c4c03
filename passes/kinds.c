#include "passes/kinds.h"

static const Kind KINDS[] = {
    {"add", "onnx.Add", "aten.add.Tensor aten.add.Scalar", "", .commutes = true},
    {"sub", "onnx.Sub", "aten.sub.Tensor aten.sub.Scalar", ""},
    {"mul", "onnx.Mul", "aten.mul.Tensor aten.mul.Scalar", "", .commutes = true},
    {"div", "onnx.Div", "aten.div.Tensor aten.div.Scalar", ""},
    {"pow", "onnx.Pow", "aten.pow.Tensor_Scalar aten.pow.Tensor_Tensor", ""},
    {"sqrt", "onnx.Sqrt", "aten.sqrt.default", ""},
    {"rsqrt", "", "aten.rsqrt.default", ""},
    {"reciprocal", "onnx.Reciprocal", "aten.reciprocal.default", ""},
    {"erf", "onnx.Erf", "aten.erf.default", ""},
    {"tanh", "onnx.Tanh", "aten.tanh.default", ""},
    {"isnan", "onnx.IsNaN", "aten.isnan.default", ""},
    {"where", "onnx.Where", "aten.where.self aten.where.ScalarSelf aten.where.Scalar", ""},
    {"masked_fill", "", "aten.masked_fill.Scalar aten.masked_fill.Tensor", ""},
    {"mean", "onnx.ReduceMean", "aten.mean.dim", "axes dim keepdims keepdim noop_with_empty_axes"},
    {"var", "", "aten.var.dim aten.var.correction", "dim keepdim unbiased correction"},
    {"softmax", "onnx.Softmax", "aten.softmax.int aten._softmax.default aten._safe_softmax.default",
     "axis dim dtype half_to_float"},
    {"matmul", "onnx.MatMul", "aten.matmul.default aten.mm.default aten.bmm.default", ""},

    {"identity", "onnx.Identity",
     "aten.alias.default aten.clone.default aten.contiguous.default aten.detach.default "
     "aten.detach_.default aten.lift_fresh_copy.default",
     "memory_format"},
    {"dropout", "onnx.Dropout", "aten.dropout.default", "*"},
    {"cast", "onnx.Cast",
     "aten.to.dtype aten.to.device aten.to.dtype_layout aten._to_copy.default "
     "aten.type_as.default",
     "*"},
    {"reshape", "onnx.Reshape onnx.Flatten onnx.Squeeze onnx.Unsqueeze",
     "aten.reshape.default aten.view.default aten._unsafe_view.default aten.flatten.using_ints "
     "aten.squeeze.dim aten.squeeze.dims aten.unsqueeze.default",
     "*"},
    {"expand", "onnx.Expand", "aten.expand.default", "*"},
    {"transpose", "onnx.Transpose", "aten.permute.default aten.transpose.int aten.t.default", "*"},
    {"cast_like", "onnx.CastLike", "", ""},
    {"gather", "onnx.Gather", "", "axis"},
    {"slice", "onnx.Slice", "", "axes steps"},
    {"shape", "onnx.Shape", "", "start end"},

    {"conv", "onnx.Conv onnx.ConvTranspose",
     "aten.convolution.default aten.conv1d.default aten.conv2d.default aten.conv3d.default "
     "aten.conv1d.padding aten.conv2d.padding aten.conv3d.padding aten.conv_transpose1d.default "
     "aten.conv_transpose2d.input aten.conv_transpose3d.input",
     "*"},
    {"batch_norm", "onnx.BatchNormalization",
     "aten.batch_norm.default aten._native_batch_norm_legit_no_training.default", "*"},
    {"gemm", "onnx.Gemm", "", "C alpha beta transA transB"},
    {"linear", "", "aten.linear.default", "bias"},
    {"addmm", "", "aten.addmm.default", "alpha beta"},
    {"gelu", "onnx.Gelu com.microsoft.Gelu com.microsoft.FastGelu", "aten.gelu.default",
     "approximate"},
    {"layer_norm", "onnx.LayerNormalization",
     "aten.layer_norm.default aten.native_layer_norm.default", "*"},
    {"rms_norm", "onnx.RMSNormalization onnx.SimplifiedLayerNormalization", "aten.rms_norm.default",
     "*"},
    {"skip_norm",
     "com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization", "",
     "gamma beta epsilon"},
    {"attention", "onnx.Attention com.microsoft.MultiHeadAttention",
     "aten.scaled_dot_product_attention.default",
     "attn_mask attention_bias scale is_causal num_heads dropout_p enable_gqa"},
};

const Kind *kind_named(const char *word)
{
    for (const Kind *kind = KINDS; kind < KINDS + COUNT_OF(KINDS); kind++)
        if (same(kind->word, word))
            return kind;
    return NULL;
}

bool kind_has(const Kind *kind, const char *op)
{
    return word_index(kind->onnx, op) >= 0 || word_index(kind->aten, op) >= 0;
}
