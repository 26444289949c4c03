// The regions that wrap a block of code, such as no_grad and autocast, made into pure functions of
// their operands.
//
// Autocast's casts are implicit in the file, and become nodes. A region that shares storage with
// what is around it is inlined, so that a write never has to be followed across a boundary.
#include "ir/fx/aliasing.h"

// Autocast converts the floating-point operands of these. Which it really did, on the device that
// the program was exported for, shows in the dtype of the result.
static const char NARROWED[] =
    "linear matmul mm mv bmm addmm addmv addbmm baddbmm einsum prelu conv1d conv2d conv3d "
    "convolution conv_transpose1d conv_transpose2d conv_transpose3d scaled_dot_product_attention";
static const char WIDENED[] =
    "exp expm1 log log1p log2 log10 pow reciprocal rsqrt softplus softmax log_softmax logsumexp "
    "sum cumsum prod cumprod layer_norm group_norm upsample_bilinear2d";

enum { AUTOCAST_IS_ON = 2 }; // the place of that argument

typedef struct Rewriter {
    FxReader *r;
    Graph *graph;
    Map names;           // of the graph's values
    const Node *casting; // the node whose operands are being cast
} Rewriter;

static void claim_name(Rewriter *w, Value *value)
{
    if (value)
        value->name = map_claim_name(&w->r->model->arena, &w->names, value->name);
}

static Node *emit(Rewriter *w, const char *op, const Node *cause, Value *operand, Value *result)
{
    Model *model = w->r->model;
    Node *node = fx_emit(model, w->graph, op, cause);
    PUSH(&model->arena, node->args, arg_value(operand));
    node_add_output(model, node, result);
    return node;
}

static void cast_operand(void *context, Arg *arg)
{
    Rewriter *w = context;
    Model *model = w->r->model;
    DType dtype = node_result(w->casting)->type.dtype;
    if (arg->kind != ARG_VALUE || !dtype_is_float(arg->value->type.dtype) ||
        arg->value->type.dtype == dtype)
        return;
    Value *cast = value_new(model, arena_format(&model->arena, "%s.cast", arg->value->name));
    cast->type = (Type){.dtype = dtype, .shape = arg->value->type.shape};
    claim_name(w, cast);
    PUSH(&w->r->scratch, w->r->metas, NULL);
    Node *node = emit(w, "aten._to_copy.default", w->casting, arg->value, cast);
    PUSH(&model->arena, node->args, ((Arg){.name = "dtype", .kind = ARG_DTYPE, .dtype = dtype}));
    arg->value = cast;
}

static void make_casts_explicit(Rewriter *w, const Node *node)
{
    DType dtype = node_result(node) ? node_result(node)->type.dtype : DTYPE_UNKNOWN;
    w->casting = node;
    if ((dtype_is_float(dtype) && fx_is_one_of(node->op, NARROWED)) ||
        (dtype == DTYPE_F32 && fx_is_one_of(node->op, WIDENED)))
        node_each_arg(node, cast_operand, w);
}

// NULL unless the node is a wrapper, whose last arguments are its region and that one's operands.
static const Arg *wrapped_region(const Node *node)
{
    const Arg *region = node->args.items, *end = region + node->args.count;
    if (!starts_with(node->op, "higher_order.wrap") || !region)
        return NULL;
    while (region < end && region->kind != ARG_REGION)
        region++;
    if (region == end || region->region->inputs.count != (size_t)(end - region - 1) ||
        region->region->outputs.count < node->outputs.count)
        return NULL;
    for (const Arg *operand = region + 1; operand < end; operand++)
        if (operand->kind != ARG_VALUE)
            return NULL;
    return region;
}

static const Value *storage_owner(FxReader *r, const Value *value)
{
    while (value->producer) {
        const Value *viewed = fx_viewed_operand(r, value),
                    *source = viewed ? viewed : fx_written_operand(r, value->producer);
        if (!source)
            break;
        value = source;
    }
    return value;
}

// Whether it writes to an operand, or has a result that is a view of an operand or of another one.
static bool shares_storage(FxReader *r, const Graph *region)
{
    EACH (node, region->nodes) {
        const Value *target = fx_written_operand(r, *node);
        if (target && !storage_owner(r, target)->producer)
            return true;
        Values others = fx_side_effects(r, *node);
        EACH (other, others)
            if (!storage_owner(r, *other)->producer)
                return true;
    }
    Map owners = {0};
    EACH (output, region->outputs) {
        const Value *owner = storage_owner(r, *output);
        if (!owner->producer || map_put(&r->scratch, &owners, owner->name, owner))
            return true;
    }
    return false;
}

static void pass_operand(void *context, Value **use)
{
    const Arg *region = context;
    for (size_t i = 0; !(*use)->producer && i < region->region->inputs.count; i++)
        if (*use == region->region->inputs.items[i]) {
            *use = region[1 + i].value;
            return;
        }
}

static void inline_region(Rewriter *w, const Node *wrapper, const Arg *region)
{
    const Graph *body = region->region;
    graph_each_use(body, pass_operand, (void *)region);
    EACH (node, body->nodes) {
        EACH (output, (*node)->outputs)
            claim_name(w, *output);
        PUSH(&w->r->model->arena, w->graph->nodes, *node);
    }
    // A capture knows the results by the names that they have outside.
    for (size_t i = 0; i < wrapper->outputs.count; i++)
        if (wrapper->outputs.items[i])
            emit(w, "aten.alias.default", wrapper, body->outputs.items[i],
                 wrapper->outputs.items[i]);
}

static bool turns_autocast_on(const Node *node)
{
    const Arg *flag =
        same(node->op, "higher_order.wrap_with_autocast") && node->args.count > AUTOCAST_IS_ON
            ? &node->args.items[AUTOCAST_IS_ON]
            : NULL;
    return flag && flag->kind == ARG_BOOL && flag->integer;
}

static void rewrite_graph(FxReader *r, Graph *graph, bool has_writes, bool autocasts)
{
    Rewriter w = {.r = r, .graph = graph};
    EACH (input, graph->inputs)
        claim_name(&w, *input);
    EACH (weight, graph->weights)
        claim_name(&w, *weight);
    EACH (node, graph->nodes)
        EACH (output, (*node)->outputs)
            claim_name(&w, *output);

    Nodes original = graph->nodes;
    graph->nodes = (Nodes){0};
    EACH (node, original) {
        EACH (arg, (*node)->args)
            if (arg->kind == ARG_REGION)
                rewrite_graph(r, arg->region, has_writes, autocasts || turns_autocast_on(*node));
        if (autocasts)
            make_casts_explicit(&w, *node);
        const Arg *region = has_writes ? wrapped_region(*node) : NULL;
        if (region && shares_storage(r, region->region))
            inline_region(&w, *node, region);
        else
            PUSH(&r->model->arena, graph->nodes, *node);
    }
}

static bool has_any_write(FxReader *r, const Graph *graph)
{
    EACH (node, graph->nodes) {
        if (fx_written_operand(r, *node) || fx_side_effects(r, *node).count)
            return true;
        EACH (arg, (*node)->args)
            if (arg->kind == ARG_REGION && has_any_write(r, arg->region))
                return true;
    }
    return false;
}

void fx_purify_regions(FxReader *r)
{
    rewrite_graph(r, r->model->graph, has_any_write(r, r->model->graph), false);
}
