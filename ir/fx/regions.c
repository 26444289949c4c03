// The regions that wrap a block of code, such as no_grad and autocast, made into pure functions of
// their operands.
//
// Autocast's casts are implicit in the file, and become nodes. A capture can have no value from
// inside a region, so one that turns autocast on, or that calls other modules, is inlined. So is
// one that shares storage with what is around it, so that a write never has to be followed across a
// boundary.
#include "ir/fx/aliasing.h"
#include "ir/fx/autocast.h"
#include "ir/schema/schema.h"
#include "ir/walk.h"

// How autocast stands at some place in the program.
typedef struct Autocast {
    AutocastSwitch latest; // has no device if autocast has never been on
    bool is_in_block;      // of the model's code that turned it on
} Autocast;

typedef struct Rewriter {
    FxReader *r;
    Graph *graph;
    Map names; // of the graph's values
} Rewriter;

// No name of PyTorch's has a dot, so a value that must take another never takes a later one's.
static void claim_name(Rewriter *w, Value *value)
{
    Arena *arena = &w->r->model->arena;
    if (map_get(&w->names, value->name) && !strchr(value->name, '.'))
        value->name = arena_format(arena, "%s.inner", value->name);
    value->name = map_claim_name(arena, &w->names, value->name);
}

static Node *emit(Rewriter *w, const char *op, const Node *cause, Value *operand, Value *result)
{
    Model *model = w->r->model;
    Node *node = fx_emit(model, w->graph, op, cause, (Value *[]){operand, NULL});
    node_add_output(model, node, result);
    return node;
}

// A new value of the same type and layout, under a name that is free in the rewriter's graph.
static Value *twin_of(Rewriter *w, const Value *value, const char *name, const cJSON *meta)
{
    Value *twin = value_new(w->r->model, name);
    twin->type = value->type;
    claim_name(w, twin);
    PUSH(&w->r->scratch, w->r->metas, meta);
    return twin;
}

static Value *twin_in(Rewriter *w, const Value *value, DType dtype)
{
    Value *twin =
        twin_of(w, value, arena_format(&w->r->model->arena, "%s.cast", value->name), NULL);
    twin->type.dtype = dtype;
    return twin;
}

static void emit_cast(Rewriter *w, const Node *cause, Value *from, Value *to)
{
    Node *node = emit(w, "aten._to_copy.default", cause, from, to);
    PUSH(&w->r->model->arena, node->args,
         ((Arg){.name = "dtype", .kind = ARG_DTYPE, .dtype = to->type.dtype}));
}

static bool is_eligible(DType dtype)
{
    return dtype == DTYPE_F32 || dtype == DTYPE_F16 || dtype == DTYPE_BF16;
}

static const char *device_of(const FxReader *r, const Value *value)
{
    return json_string(json_get(r->metas.items[value->id], "device"), "type");
}

// What the node computes in, if autocast chooses that. Which casts it really made, on the device
// that the program was exported for, shows in the dtype of the result. But a recurrent layer may
// add its narrow products to a state of f32.
static DType dtype_under(const FxReader *r, const Node *node, AutocastSwitch autocast)
{
    const Value *result = node_result(node);
    DType declared = result ? result->type.dtype : DTYPE_UNKNOWN;
    if (!autocast.device || !is_eligible(declared))
        return DTYPE_UNKNOWN;
    if (declared == DTYPE_F32 && node_has_trait(node, TRAIT_RECURRENT) && autocast.dtype &&
        same(autocast.device, device_of(r, result)))
        return autocast.dtype;
    return node_has_trait(node, TRAIT_NARROWED) ||
                   (declared == DTYPE_F32 && node_has_trait(node, TRAIT_WIDENED))
               ? declared
               : DTYPE_UNKNOWN;
}

static void add_with_casts(Rewriter *w, Node *node, AutocastSwitch autocast)
{
    DType dtype = dtype_under(w->r, node, autocast);
    EACH_ARG (arg, node) {
        Value *given = arg->kind == ARG_VALUE ? arg->value : NULL;
        if (dtype && given && is_eligible(given->type.dtype) && given->type.dtype != dtype) {
            arg->value = twin_in(w, given, dtype);
            emit_cast(w, node, given, arg->value);
        }
    }
    PUSH(&w->r->model->arena, w->graph->nodes, node);
    if (dtype && node_has_trait(node, TRAIT_RECURRENT))
        EACH (output, node->outputs) {
            Value *declared = *output;
            if (!declared || declared->type.dtype == dtype)
                continue;
            *output = twin_in(w, declared, dtype);
            (*output)->producer = node;
            emit_cast(w, node, *output, declared);
        }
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
        Values written = fx_side_effects(r, *node);
        PUSH(&r->scratch, written, fx_written_operand(r, *node));
        EACH (target, written)
            if (*target && !storage_owner(r, *target)->producer)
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

static bool calls_other_modules(const Node *wrapper, const Graph *body)
{
    const char *own = wrapper->scope ? wrapper->scope->path : "";
    EACH (node, body->nodes)
        if ((*node)->scope && !same((*node)->scope->path, own))
            return true;
    return false;
}

// Adds the node in a region of its own, under a wrapper like `pattern`.
static void add_wrapped(Rewriter *w, Node *node, const Node *pattern, const Arg *region)
{
    Model *model = w->r->model;
    Graph *body = graph_new(model, node_result(node)->name);
    Node *wrapper = fx_emit(model, w->graph, pattern->op, node, NULL);
    for (const Arg *arg = pattern->args.items; arg <= region; arg++)
        PUSH(&model->arena, wrapper->args, *arg);
    wrapper->args.items[wrapper->args.count - 1].region = body;
    Rewriter inner = {w->r, body};
    EACH_ARG (arg, node)
        if (arg->kind == ARG_VALUE) {
            PUSH(&model->arena, wrapper->args, arg_value(arg->value));
            arg->value =
                twin_of(&inner, arg->value, arg->value->name, w->r->metas.items[arg->value->id]);
            PUSH(&model->arena, body->inputs, arg->value);
        }
    PUSH(&model->arena, body->nodes, node);
    EACH (output, node->outputs) {
        if (!*output)
            continue;
        node_add_output(model, wrapper, *output);
        *output = twin_of(&inner, *output, (*output)->name, w->r->metas.items[(*output)->id]);
        (*output)->producer = node;
        PUSH(&model->arena, body->outputs, *output);
    }
}

// What autocast around the model would narrow must still say so, if the region `shields` it.
static void inline_region(Rewriter *w, const Node *wrapper, const Arg *region, bool shields)
{
    const Graph *body = region->region;
    EACH_GRAPH_USE (use, body)
        for (size_t i = 0; !(*use)->producer && i < body->inputs.count; i++)
            if (*use == body->inputs.items[i])
                *use = region[1 + i].value;
    EACH (node, body->nodes) {
        EACH_RESULT (output, *node)
            claim_name(w, output);
        const Value *result = node_result(*node);
        if (shields && node_has_trait(*node, TRAIT_NARROWED) && result &&
            result->type.dtype == DTYPE_F32)
            add_wrapped(w, *node, wrapper, region);
        else
            PUSH(&w->r->model->arena, w->graph->nodes, *node);
    }
    // A capture knows the results by the names that they have outside.
    for (size_t i = 0; i < wrapper->outputs.count; i++)
        if (wrapper->outputs.items[i])
            emit(w, "aten.alias.default", wrapper, body->outputs.items[i],
                 wrapper->outputs.items[i]);
}

static Autocast autocast_inside(const Node *node, Autocast around)
{
    AutocastSwitch block = autocast_switch_of(node);
    if (block.dtype)
        return (Autocast){block, true};
    if (block.device && same(block.device, around.latest.device))
        around.latest = block;
    return around;
}

// Returns whether any of it was in a block that turns autocast on.
static bool rewrite_graph(FxReader *r, Graph *graph, bool has_writes, Autocast autocast)
{
    Rewriter w = {.r = r, .graph = graph};
    EACH_VALUE (value, graph)
        claim_name(&w, value);

    Nodes original = graph->nodes;
    graph->nodes = (Nodes){0};
    bool has_block = autocast.is_in_block;
    EACH (node, original) {
        bool is_block = false;
        EACH (arg, (*node)->args)
            if (arg->kind == ARG_REGION)
                is_block |=
                    rewrite_graph(r, arg->region, has_writes, autocast_inside(*node, autocast));
        const Arg *region = fx_wrapped_region(*node);
        has_block |= region && is_block;
        AutocastSwitch block = autocast_switch_of(*node);
        if (region && (is_block || calls_other_modules(*node, region->region) ||
                       (has_writes && shares_storage(r, region->region))))
            inline_region(&w, *node, region, block.device && !block.dtype && !autocast.is_in_block);
        else
            add_with_casts(&w, *node, autocast.latest);
    }
    return has_block;
}

// A program does not say that autocast was on around its export, but then has products that narrow
// their operands.
static AutocastSwitch autocast_of_export(const FxReader *r, const Graph *graph)
{
    EACH (node, graph->nodes) {
        const Value *result = node_result(*node);
        DType dtype = result ? result->type.dtype : DTYPE_UNKNOWN;
        bool narrows = false;
        if ((dtype == DTYPE_F16 || dtype == DTYPE_BF16) && node_has_trait(*node, TRAIT_NARROWED) &&
            !strstr((*node)->op, "attention")) // whose mask may be wider
            EACH_ARG (arg, *node)
                narrows |= arg->kind == ARG_VALUE && arg->value->type.dtype == DTYPE_F32;
        const Arg *region = autocast_switch_of(*node).dtype ? NULL : fx_wrapped_region(*node);
        AutocastSwitch found = narrows  ? (AutocastSwitch){device_of(r, result), dtype}
                               : region ? autocast_of_export(r, region->region)
                                        : (AutocastSwitch){0};
        if (found.device)
            return found;
    }
    return (AutocastSwitch){0};
}

static bool has_any_write(FxReader *r)
{
    EACH_GRAPH (graph, r->model)
        EACH (node, graph->nodes)
            if (fx_written_operand(r, *node) || fx_side_effects(r, *node).count)
                return true;
    return false;
}

void fx_purify_regions(FxReader *r)
{
    Graph *graph = r->model->graph;
    bool has_writes = has_any_write(r);
    rewrite_graph(r, graph, has_writes, (Autocast){autocast_of_export(r, graph)});
    EACH (function, r->model->functions)
        rewrite_graph(r, function->body, has_writes, (Autocast){0});
}
