// The dtypes that operators forbid. The lowerings compute on any, so they do not show these.
#include "passes/lint/linter.h"

typedef enum Demand { ALIKE, FLOATS, BOOLS, INDICES, SIZES } Demand;

#define PLACES(first, last) ((2U << (last)) - (1U << (first)))
#define PLACE(only) PLACES(only, only)
#define EVERY_PLACE (~0U)

typedef struct DTypeRule {
    const char *space, *names;
    unsigned places; // the last bit stands for all later places too
    Demand demand;
    int64_t since, before; // ONNX opsets; 0 for no bound
} DTypeRule;

static const DTypeRule RULES[] = {
    {"onnx",
     "Add Sub Mul Div Mod Min Max Sum Mean Equal Less LessOrEqual Greater GreaterOrEqual "
     "BitShift BitwiseAnd BitwiseOr BitwiseXor MatMul Gemm Einsum Conv ConvTranspose Concat "
     "Clip PRelu Range InstanceNormalization GroupNormalization",
     EVERY_PLACE, ALIKE},
    {"onnx", "LayerNormalization", EVERY_PLACE, ALIKE, 17}, // ONNX Runtime's older one mixes them
    {"onnx", "Where", PLACES(1, 2), ALIKE},
    {"onnx", "Pad ScatterElements ScatterND", PLACE(0) | PLACE(2), ALIKE},
    {"onnx", "RNN GRU LSTM", PLACES(0, 3), ALIKE},
    {"onnx",
     "Exp Log Sqrt Reciprocal Floor Ceil Round Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh "
     "Acosh Atanh Sigmoid HardSigmoid HardSwish Elu Selu Celu Gelu Mish LeakyRelu Softplus "
     "Softsign Softmax LogSoftmax Hardmax Sum Mean IsNaN IsInf Conv ConvTranspose AveragePool "
     "GlobalAveragePool GlobalMaxPool LRN BatchNormalization LayerNormalization "
     "RMSNormalization InstanceNormalization GroupNormalization RNN GRU LSTM",
     PLACE(0), FLOATS},
    {"onnx", "And Or Xor Not", EVERY_PLACE, BOOLS},
    {"onnx", "Where If", PLACE(0), BOOLS},
    {"onnx", "Compress", PLACE(1), BOOLS},
    {"onnx", "Gather GatherElements ScatterElements CumSum", PLACE(1), INDICES},
    {"onnx", "Slice", PLACES(1, 4), INDICES},
    {"onnx", "Slice", PLACES(1, 4), ALIKE},
    {"onnx", "GatherND ScatterND", PLACE(1), SIZES, .before = 29},
    {"onnx", "GatherND ScatterND", PLACE(1), INDICES, 29},
    {"onnx", "ConstantOfShape", PLACE(0), SIZES},
    {"onnx",
     "Reshape Expand Squeeze Unsqueeze Pad TopK Trilu ReduceSum ReduceMean "
     "ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2",
     PLACE(1), SIZES},
    {"aten",
     "linear matmul mm bmm mv dot addmm baddbmm conv1d conv2d conv3d convolution "
     "scaled_dot_product_attention",
     PLACES(0, 2), ALIKE},
    {"aten", "embedding", PLACE(1), INDICES},
    {"aten", "index_select", PLACE(2), INDICES},
    {"aten", "masked_fill", PLACE(1), BOOLS},
};

// What the operand should have been, or NULL if it is that.
static const char *unmet(Demand demand, DType dtype, DType first)
{
    switch (demand) {
    case ALIKE: return dtype == first ? NULL : dtype_name(first);
    case FLOATS: return dtype_is_float(dtype) ? NULL : "floating-point";
    case BOOLS: return dtype == DTYPE_BOOL ? NULL : "bool";
    case INDICES: return dtype == DTYPE_I32 || dtype == DTYPE_I64 ? NULL : "i32 or i64";
    default: return dtype == DTYPE_I64 ? NULL : "i64";
    }
}

static void apply(Linter *l, const Node *node, const DTypeRule *rule)
{
    DType first = DTYPE_UNKNOWN;
    for (size_t place = 0; place < node->args.count; place++) {
        const Value *operand = lint_operand(node, place);
        if (!(rule->places >> MIN(place, 31) & 1) || !operand || !operand->type.dtype)
            continue;
        const Arg *result = node_arg(node, "out_dtype"); // which the bias of a product may have
        if (place == 0 && result && result->kind == ARG_DTYPE &&
            result->dtype == operand->type.dtype)
            continue;
        first = first ? first : operand->type.dtype;
        const char *wanted = unmet(rule->demand, operand->type.dtype, first);
        if (!wanted)
            continue;
        lint_add(l, LEVEL_ERROR, node, NULL, "its operand %zu is %s, and must be %s%s", place + 1,
                 dtype_name(operand->type.dtype), wanted,
                 rule->demand == ALIKE ? " like the one before" : "")
            ->detail = arena_format(l->arena, "it is %%%s", operand->label);
        return;
    }
}

void lint_dtypes(Linter *l, const Node *node)
{
    int64_t opset = model_opset(l->model, "onnx");
    for (const DTypeRule *rule = RULES; rule < RULES + COUNT_OF(RULES); rule++)
        if (lint_is_among(node, rule->space, rule->names) && opset >= rule->since &&
            (!rule->before || opset < rule->before))
            apply(l, node, rule);
}
