// Biases and gains, which have one element for each channel. A lowering would broadcast some wrong
// ones, and sees none of them where the input's shape is unknown.
#include "passes/lint/linter.h"

typedef struct Layer {
    const char *space, *names;
    const char *parameters; // by place, with - for an operand that is none of them
    Dim (*channels)(const Node *node);
    bool broadcasts; // so its lowering finds what is forbidden, and one element is only suspect
} Layer;

static Dim size_of(const Node *node, size_t place, int64_t axis)
{
    const Value *operand = lint_operand(node, place);
    int rank = operand ? operand->type.shape.rank : 0;
    axis += axis < 0 ? rank : 0;
    return axis >= 0 && axis < rank ? operand->type.shape.dims[axis] : DIM_UNKNOWN;
}

// Given by name, or else at `place`.
static const Arg *argument(const Node *node, const char *name, size_t place)
{
    const Arg *named = node_arg(node, name);
    return named || place >= node->args.count || node->args.items[place].name
               ? named
               : &node->args.items[place];
}

static Dim integer(const Node *node, const char *name, size_t place, Dim otherwise)
{
    const Arg *arg = argument(node, name, place);
    return !arg                                            ? otherwise
           : arg->kind == ARG_INT || arg->kind == ARG_BOOL ? arg->integer
                                                           : DIM_UNKNOWN;
}

static Dim in_groups(Dim size, Dim groups)
{
    Dim total = 0;
    bool is_known = size >= 0 && groups > 0 && !__builtin_mul_overflow(size, groups, &total);
    return is_known ? total : DIM_UNKNOWN;
}

static Dim weight_rows(const Node *node)
{
    return size_of(node, 1, 0);
}

static Dim onnx_transposed(const Node *node)
{
    return in_groups(size_of(node, 1, 1), integer(node, "group", SIZE_MAX, 1));
}

static Dim aten_transposed(const Node *node)
{
    return in_groups(size_of(node, 1, 1), integer(node, "groups", 6, 1));
}

static Dim aten_convolution(const Node *node)
{
    return integer(node, "transposed", 6, 0)
               ? in_groups(size_of(node, 1, 1), integer(node, "groups", 8, 1))
               : weight_rows(node);
}

static Dim gemm_columns(const Node *node)
{
    Dim transposed = integer(node, "transB", SIZE_MAX, 0);
    return transposed == DIM_UNKNOWN ? DIM_UNKNOWN : size_of(node, 1, transposed ? 0 : 1);
}

static Dim addmm_columns(const Node *node)
{
    return size_of(node, 2, 1);
}

static Dim input_channels(const Node *node)
{
    return size_of(node, 0, 1);
}

static Dim onnx_batch_channels(const Node *node)
{
    return integer(node, "spatial", SIZE_MAX, 1) == 1 ? input_channels(node) : DIM_UNKNOWN;
}

static Dim input_width(const Node *node)
{
    return size_of(node, 0, -1);
}

static const Layer LAYERS[] = {
    {"onnx", "Conv", "- - bias", weight_rows},
    {"com.microsoft", "FusedConv", "- - bias", weight_rows},
    {"onnx", "ConvTranspose", "- - bias", onnx_transposed},
    {"onnx", "Gemm", "- - bias", gemm_columns, true},
    {"onnx", "BatchNormalization", "- scale bias mean variance", onnx_batch_channels},
    {"onnx", "InstanceNormalization", "- scale bias", input_channels},
    {"onnx", "LayerNormalization", "- scale bias", input_width, true},
    {"onnx", "RMSNormalization SimplifiedLayerNormalization", "- scale", input_width, true},
    {"aten", "conv1d conv2d conv3d", "- - bias", weight_rows},
    {"aten", "conv_transpose1d conv_transpose2d conv_transpose3d", "- - bias", aten_transposed},
    {"aten", "convolution", "- - bias", aten_convolution},
    {"aten", "linear", "- - bias", weight_rows, true},
    {"aten", "addmm", "bias", addmm_columns, true},
    {"aten",
     "batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training "
     "cudnn_batch_norm _batch_norm_with_update _batch_norm_with_update_functional "
     "_batch_norm_no_update instance_norm native_group_norm",
     "- weight bias running_mean running_var", input_channels},
    {"aten", "group_norm", "- - weight bias", input_channels},
};

static const char *const ROLES[] = {"weight",   "scale",        "bias",       "mean",
                                    "variance", "running_mean", "running_var"};

// NULL if the node has none, or its rank is unknown.
static const Value *parameter(const Node *node, const char *parameters, const char *role)
{
    int place = word_index(parameters, role);
    const Arg *arg = place < 0 ? NULL : argument(node, role, (size_t)place);
    return arg && arg->kind == ARG_VALUE && arg->value->type.shape.rank != RANK_UNKNOWN ? arg->value
                                                                                        : NULL;
}

static void complain_of(Linter *l, Level level, const Node *node, const char *role,
                        const Value *value, const Shape *needed)
{
    const Symbols *symbols = &l->model->symbols;
    lint_add(l, level, node, NULL, "its %s has the shape %s, where %s is %s", role,
             shape_text(l->arena, symbols, &value->type.shape),
             shape_text(l->arena, symbols, needed),
             level == LEVEL_ERROR ? "needed" : "usual, and is broadcast")
        ->detail = arena_format(l->arena, "the %s is %%%s", role, value->label);
}

static void check_layer(Linter *l, const Node *node, const Layer *layer)
{
    Shape needed = {1, {layer->channels(node)}};
    for (size_t i = 0; i < COUNT_OF(ROLES) && dim_is_known(needed.dims[0]); i++) {
        const Value *value = parameter(node, layer->parameters, ROLES[i]);
        if (!value || !shapes_conflict(&value->type.shape, &needed))
            continue;
        bool is_vector = value->type.shape.rank == 1;
        if (!layer->broadcasts || (is_vector && value->type.shape.dims[0] != 1))
            complain_of(l, LEVEL_ERROR, node, ROLES[i], value, &needed);
        else if (is_vector)
            complain_of(l, LEVEL_WARNING, node, ROLES[i], value, &needed);
    }
}

// PyTorch's, unlike ONNX's, takes only parameters of the normalised shape itself.
static void check_trailing_norm(Linter *l, const Node *node, const char *parameters)
{
    const Arg *sizes = argument(node, "normalized_shape", 1);
    if (!sizes || sizes->kind != ARG_LIST || sizes->list.count > MAX_RANK)
        return;
    Shape needed = {0};
    EACH (size, sizes->list)
        needed.dims[needed.rank++] =
            size->kind == ARG_INT && size->integer >= 0 ? size->integer : DIM_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(ROLES); i++) {
        const Value *value = parameter(node, parameters, ROLES[i]);
        if (value && shapes_conflict(&value->type.shape, &needed))
            complain_of(l, LEVEL_ERROR, node, ROLES[i], value, &needed);
    }
}

void lint_parameters(Linter *l, const Node *node)
{
    for (const Layer *layer = LAYERS; layer < LAYERS + COUNT_OF(LAYERS); layer++)
        if (lint_is_among(node, layer->space, layer->names))
            check_layer(l, node, layer);
    if (lint_is_among(node, "aten", "layer_norm native_layer_norm rms_norm"))
        check_trailing_norm(l, node, "- - weight bias");
}
