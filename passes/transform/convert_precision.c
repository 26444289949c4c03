// Makes the main graph compute in f16 or bf16 where it computes in f32. Its inputs and outputs stay
// f32, and so does any node that is not known to take the narrow dtype: casts go between.
#include "ir/schema/schema.h"
#include "ir/walk.h"
#include "passes/emit.h"
#include "passes/globs.h"

#include <math.h>

enum { TO, KEEP }; // the options

// The ONNX operators all of whose float operands and results share a type that may be f16, by the
// opset from which it may be bf16 too. 0 is never.
static const struct {
    int64_t bf16_opset;
    const char *ops;
} NARROW_OPERATORS[] = {
    {13,
     "Abs Add Ceil Clip Concat DepthToSpace Div Erf Exp Expand Flatten Floor Gather "
     "GatherElements GatherND Gelu Gemm Identity LayerNormalization Log LogSoftmax LRN MatMul Max "
     "Mean Min Mul Neg Pad Pow Reciprocal ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin "
     "ReduceSum Relu Reshape ScatterElements ScatterND Sigmoid Sign Slice Softmax SpaceToDepth "
     "Split Sqrt Squeeze Sub Sum Tanh Tile Transpose Unsqueeze Attention RMSNormalization "
     "RotaryEmbedding GroupNormalization"},
    {14, "BatchNormalization Trilu"},
    {16, "LeakyRelu PRelu Where"},
    {22,
     "AveragePool Conv ConvTranspose Cos Dropout Elu GlobalAveragePool GlobalMaxPool HardSigmoid "
     "HardSwish InstanceNormalization MaxPool Mish Selu Sin Softplus Softsign"},
    {0, "Einsum"},
};

static const char NARROW_MICROSOFT_OPERATORS[] =
    "Gelu FastGelu BiasGelu MultiHeadAttention SkipLayerNormalization "
    "SkipSimplifiedLayerNormalization";

typedef struct Converter {
    PassRun *run;
    Model *model;
    Names names;
    DType narrow;
    Globs keep;
    bool kept_any;
    // By the id of a value that the model had before:
    bool *is_weight, *needs_f32, *is_output, *is_narrowed;
    Value **twins; // the same value in the other dtype
    const Node *node;
    Nodes placed;
} Converter;

static bool is_kept(Converter *c, const Node *node)
{
    bool matches = globs_match_node(&c->keep, node);
    c->kept_any |= matches;
    return matches;
}

static bool takes_narrow(const Converter *c, const Node *node)
{
    const char *name = after_last(node->op, '.');
    if (c->model->dialect == DIALECT_FX)
        return starts_with(node->op, "aten.") && schema_of(node->op);
    if (starts_with(node->op, "com.microsoft."))
        return c->narrow == DTYPE_F16 && word_index(NARROW_MICROSOFT_OPERATORS, name) >= 0;
    for (size_t i = 0; i < COUNT_OF(NARROW_OPERATORS); i++) {
        int64_t since = NARROW_OPERATORS[i].bf16_opset;
        if (starts_with(node->op, "onnx.") && word_index(NARROW_OPERATORS[i].ops, name) >= 0)
            return c->narrow == DTYPE_F16 || (since && model_opset(c->model, "onnx") >= since);
    }
    return false;
}

// Whether it would go wrong, or mean something else, among narrow operands.
static bool stands_in_the_way(const Converter *c, const Arg *arg)
{
    DType dtype = arg->kind == ARG_VALUE ? arg->value->type.dtype : DTYPE_I64;
    return !dtype_is_real(dtype) || (dtype_is_float(dtype) && dtype != DTYPE_F32) ||
           arg->kind == ARG_DTYPE || arg->kind == ARG_REGION ||
           (arg->kind == ARG_FLOAT && isfinite(arg->real) &&
            fabs(arg->real) > dtype_traits(c->narrow).largest);
}

static bool is_convertible(Converter *c, const Node *node)
{
    const Value *result = node_result(node);
    if (!result || result->type.dtype != DTYPE_F32 || is_kept(c, node))
        return false;
    bool has_f32 = false;
    EACH_ARG (arg, node) {
        if (stands_in_the_way(c, arg))
            return false;
        has_f32 |= arg->kind == ARG_VALUE && arg->value->type.dtype == DTYPE_F32;
    }
    return has_f32 && takes_narrow(c, node);
}

// Statistics are f32, whatever the operands are.
static bool follows_operands(const Node *node, size_t result)
{
    bool is_statistic = (result == 1 || result == 2) &&
                        (strstr(node->op, "LayerNorm") || strstr(node->op, "layer_norm") ||
                         strstr(node->op, "rms_norm") || strstr(node->op, "attention_for_cpu"));
    const Value *value = node->outputs.items[result];
    return value && value->type.dtype == DTYPE_F32 && !is_statistic;
}

// A finite number past the narrow range becomes its largest, so that a mask stays finite.
static Data *narrowed_data(Converter *c, const Value *weight)
{
    const View *view = &weight->data->view;
    double largest = dtype_traits(c->narrow).largest;
    void *elements = NULL;
    Data *data = data_new(&c->model->arena, c->narrow, &view->shape, &elements);
    int64_t clamped = 0;
    for (int64_t i = 0, count = shape_count(&view->shape); i < count; i++) {
        double number = view_number(view, i);
        bool overflows = isfinite(number) && fabs(number) > largest;
        clamped += overflows;
        element_store(elements, i, c->narrow,
                      float_cell(overflows ? copysign(largest, number) : number));
    }
    if (clamped)
        warn(c->run->warnings, "%%%s has %lld element%s too large for %s, now ±%g", weight->label,
             (long long)clamped, plural(clamped), dtype_name(c->narrow), largest);
    return data;
}

static Value *new_twin(Converter *c, const Value *value, DType dtype)
{
    Value *twin = names_new_value(&c->names, value, dtype_name(dtype));
    twin->type = (Type){dtype, value->type.shape};
    return c->twins[value->id] = twin;
}

static void place_cast(Converter *c, Value *from, Value *to)
{
    Node *cast = cast_node(c->model, c->node, from, to->type.dtype);
    node_add_output(c->model, cast, to);
    PUSH(&c->model->arena, c->placed, cast);
}

static void narrow_weight(Converter *c, Value *weight)
{
    Value *target = weight;
    if (c->needs_f32[weight->id]) {
        target = new_twin(c, weight, c->narrow);
        PUSH(&c->model->arena, c->model->graph->weights, target);
    }
    target->data = narrowed_data(c, weight);
    target->type.dtype = c->narrow;
    target->folded = true;
}

static Value *in_narrow(Converter *c, Value *value)
{
    if (value->type.dtype != DTYPE_F32)
        return value;
    if (!c->twins[value->id] && c->is_weight[value->id] && data_is_readable(value->data))
        narrow_weight(c, value);
    else if (!c->twins[value->id])
        place_cast(c, value, new_twin(c, value, c->narrow));
    return c->twins[value->id] ? c->twins[value->id] : value;
}

// For a value that has been narrowed.
static Value *in_f32(Converter *c, Value *value)
{
    if (!c->twins[value->id])
        place_cast(c, value, new_twin(c, value, DTYPE_F32));
    return c->twins[value->id];
}

// An output keeps its name and its dtype, so it becomes a cast of what the node now gives.
static void convert(Converter *c, Node *node)
{
    pass_changed_node(c->run, node);
    EACH_USE (use, node)
        *use = in_narrow(c, *use);
    PUSH(&c->model->arena, c->placed, node);
    for (size_t i = 0; i < node->outputs.count; i++) {
        Value *result = node->outputs.items[i];
        if (!follows_operands(node, i))
            continue;
        if (c->is_output[result->id]) {
            node->outputs.items[i] = new_twin(c, result, c->narrow);
            node->outputs.items[i]->producer = node;
            place_cast(c, node->outputs.items[i], result);
        } else {
            result->type.dtype = c->narrow;
            c->is_narrowed[result->id] = true;
        }
    }
}

static void convert_graph(Converter *c, Graph *graph)
{
    Arena *scratch = &c->run->scratch;
    size_t count = c->model->value_count;
    c->is_weight = NEW_ARRAY(scratch, bool, count);
    c->needs_f32 = NEW_ARRAY(scratch, bool, count);
    c->is_output = NEW_ARRAY(scratch, bool, count);
    c->is_narrowed = NEW_ARRAY(scratch, bool, count);
    c->twins = NEW_ARRAY(scratch, Value *, count);
    values_mark(&graph->weights, c->is_weight);
    values_mark(&graph->outputs, c->is_output);
    values_mark(&graph->outputs, c->needs_f32);
    bool *converts = NEW_ARRAY(scratch, bool, graph->nodes.count);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        converts[i] = is_convertible(c, graph->nodes.items[i]);
        if (!converts[i])
            node_mark_uses(graph->nodes.items[i], c->needs_f32);
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        c->node = node;
        if (converts[i]) {
            convert(c, node);
        } else {
            EACH_USE (use, node)
                *use = c->is_narrowed[(*use)->id] ? in_f32(c, *use) : *use;
            PUSH(&c->model->arena, c->placed, node);
        }
    }
    graph->nodes = c->placed;
}

static void convert_precision(PassRun *run)
{
    const char *to = run->options[TO].text, *keep = run->options[KEEP].text;
    Converter c = {run, run->model, {run}, .narrow = dtype_named(to)};
    if (!is_half(c.narrow))
        error_set(run->error, "its option to must be f16 or bf16, and is '%s'", to);
    else
        globs_parse(run, &run->options[KEEP], &c.keep);
    if (run->error->failed)
        return;
    pass_ensure_types(run);
    convert_graph(&c, run->model->graph);
    if (*keep && !c.kept_any)
        warn(run->warnings, "keep=%s names no module, label or operator that computes in f32",
             keep);
}

const Pass CONVERT_PRECISION_PASS = {
    "convert-precision",
    "computes in f16 or bf16 where the model has f32, but for the modules that `keep` names",
    "converted",
    convert_precision,
    {[TO] = {"to", .text = "f16"}, [KEEP] = {"keep", .text = ""}},
};
