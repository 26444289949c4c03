// A sweep counts the uses of each value once, and keeps those counts true through each change. New
// nodes are placed before the one that is being visited, so the graph stays in execution order. A
// node whose last use has gone is only marked, and leaves its graph when the sweep ends.
#include "passes/rewrite.h"

#include "ir/labels.h"
#include "ir/schema/schema.h"
#include "ir/walk.h"
#include "runtime/infer.h"

// Most sweeps name nothing, so the maps wait for their first use.
static void fill_names(Names *names)
{
    Arena *scratch = &names->run->scratch;
    if (names->names.count)
        return;
    EACH_GRAPH (graph, names->run->model)
        EACH_VALUE (value, graph) {
            if (map_get(&names->names, value->name))
                map_put(scratch, &names->repeated, value->name, value->name);
            else
                map_claim_name(scratch, &names->names, value->name);
            map_claim_name(scratch, &names->labels, value->label);
        }
}

static const char *claim(Names *names, Map *taken, const char *stem, const char *word)
{
    Arena *scratch = &names->run->scratch;
    const char *free = map_claim_name(scratch, taken, arena_format(scratch, "%s.%s", stem, word));
    return arena_string(&names->run->model->arena, free);
}

Value *names_new_value(Names *names, const Value *origin, const char *word)
{
    fill_names(names);
    Value *value = value_new(names->run->model, claim(names, &names->names, origin->name, word));
    value->label = claim(names, &names->labels, origin->label, word);
    return value;
}

bool names_is_unique(Names *names, const Value *value)
{
    fill_names(names);
    return !map_get(&names->repeated, value->name);
}

void pass_ensure_types(PassRun *run)
{
    bool lacks_one = false;
    EACH_GRAPH (graph, run->model)
        EACH_VALUE (value, graph)
            lacks_one |= value->producer && !value->type.container &&
                         (!value->type.dtype || value->type.shape.rank < 0);
    if (lacks_one)
        model_infer_types(run->model, run->backend, (Inference){0});
}

Node *node_derived(Model *model, const Node *origin, const char *op, const Arg *args, size_t count)
{
    Node *node = node_new(model, op);
    node->scope = origin->scope;
    node->line = origin->line;
    for (size_t i = 0; i < count; i++)
        PUSH(&model->arena, node->args, args[i]);
    return node;
}

static void see_use(Rewriter *rw, Value **use)
{
    if (usage_of(rw, *use)->successor)
        *use = usage_of(rw, *use)->successor;
    usage_of(rw, *use)->uses_seen++;
}

static void add_use(Rewriter *rw, Value **use)
{
    usage_of(rw, *use)->uses++;
    see_use(rw, use);
}

static Value *new_value(Rewriter *rw, const char *word)
{
    Value *value = names_new_value(&rw->names, rewrite_result(rw), word);
    PUSH(&rw->run->scratch, rw->usage, ((Usage){.home = rw->graph}));
    return value;
}

Value *rewrite_add_node(Rewriter *rw, const char *op, const Arg *args, size_t count)
{
    Node *node = node_derived(rw->model, rw->node, op, args, count);
    Text word = {0};
    label_add_operator(&word, rw->model, op);
    node_add_output(rw->model, node, new_value(rw, word.chars));
    text_free(&word);
    EACH_USE (use, node)
        add_use(rw, use);
    PUSH(&rw->run->scratch, rw->placed, node);
    return node->outputs.items[0];
}

Value *rewrite_add_weight(Rewriter *rw, const char *word, Data *data)
{
    Value *weight = new_value(rw, word);
    weight->data = data;
    weight->type = data_type(data);
    weight->folded = dtype_is_float(weight->type.dtype);
    usage_of(rw, weight)->is_weight = true;
    PUSH(&rw->model->arena, rw->graph->weights, weight);
    return weight;
}

bool rewrite_has_side_results(const Rewriter *rw, const Node *node)
{
    for (size_t i = 1; i < node->outputs.count; i++)
        if (node->outputs.items[i] && usage_of(rw, node->outputs.items[i])->uses)
            return true;
    return false;
}

// A node that has gone is one that its results no longer point at.
static void disown(Rewriter *rw, Node *node)
{
    EACH_RESULT (result, node)
        if (result->producer == node)
            result->producer = NULL;
    PUSH(&rw->run->scratch, rw->disowned, node);
}

static void release_use(Rewriter *rw, const Value *value)
{
    Usage *usage = usage_of(rw, value);
    usage->uses_seen--;
    if (--usage->uses)
        return;
    usage->is_dropped = usage->is_weight;
    Node *producer = value->producer;
    if (producer && !usage_of(rw, node_result(producer))->uses &&
        !rewrite_has_side_results(rw, producer) && node_is_repeatable(producer))
        disown(rw, producer);
}

// A list, and not recursion, since a chain that goes may be as long as the graph.
static void release_disowned(Rewriter *rw)
{
    for (size_t i = 0; i < rw->disowned.count; i++)
        EACH_OPERAND (operand, rw->disowned.items[i])
            release_use(rw, operand);
    rw->disowned.count = 0;
}

static void remove_node(Rewriter *rw, Node *node)
{
    disown(rw, node);
    release_disowned(rw);
}

void rewrite_change_use(Rewriter *rw, Value **use, Value *value)
{
    add_use(rw, &value);
    release_use(rw, *use);
    release_disowned(rw);
    *use = value;
}

void rewrite_redefine(Rewriter *rw, Value *value, Node *node, size_t index)
{
    Node *before = value->producer;
    while (node->outputs.count <= index)
        node_add_output(rw->model, node, NULL);
    node->outputs.items[index] = value;
    value->producer = node;
    if (before != rw->node)
        remove_node(rw, before);
}

static bool remove_current(Rewriter *rw)
{
    pass_changed_node(rw->run, rw->node);
    remove_node(rw, rw->node);
    return true;
}

bool rewrite_replace(Rewriter *rw, Value *made)
{
    made->producer->name = rw->node->name;
    rewrite_redefine(rw, rewrite_result(rw), made->producer, 0);
    return remove_current(rw);
}

bool rewrite_bypass(Rewriter *rw, Value *source)
{
    Usage *usage = usage_of(rw, rewrite_result(rw));
    if (usage->is_output)
        return false;
    usage->successor = source;
    usage_of(rw, source)->uses += usage->uses;
    return remove_current(rw);
}

static void note_roles(Rewriter *rw, const Graph *graph)
{
    EACH (output, graph->outputs)
        usage_of(rw, *output)->is_output = true;
    EACH (weight, graph->weights)
        usage_of(rw, *weight)->is_weight = true;
    EACH (node, graph->nodes)
        EACH_RESULT (result, *node)
            usage_of(rw, result)->home = graph;
}

static void sweep_graph(Rewriter *rw, Graph *graph, void (*visit)(void *, Rewriter *),
                        void *context)
{
    rw->graph = graph;
    rw->placed.count = 0;
    EACH (node, graph->nodes) {
        rw->node = *node;
        EACH_USE (use, *node)
            see_use(rw, use);
        if ((*node)->outputs.count && rewrite_result(rw) && usage_of(rw, rewrite_result(rw))->uses)
            visit(context, rw);
        PUSH(&rw->run->scratch, rw->placed, *node);
    }
    graph->nodes.count = 0;
    EACH (node, rw->placed)
        PUSH(&rw->model->arena, graph->nodes, *node);
}

static void drop_removed(const Rewriter *rw, Graph *graph)
{
    EACH (node, graph->nodes)
        if (node_result(*node) && node_result(*node)->producer != *node)
            *node = NULL;
    graph_compact(graph);
    size_t kept = 0;
    EACH (weight, graph->weights)
        if (!usage_of(rw, *weight)->is_dropped)
            graph->weights.items[kept++] = *weight;
    graph->weights.count = kept;
}

Rewriter rewriter_of(PassRun *run)
{
    Model *model = run->model;
    Rewriter rw = {run,
                   model,
                   model->dialect == DIALECT_ONNX,
                   model_opset(model, "onnx"),
                   .names = {run},
                   .graph = model->graph};
    rw.usage.items = NEW_ARRAY(&run->scratch, Usage, model->value_count);
    rw.usage.count = rw.usage.capacity = model->value_count;
    EACH_GRAPH (graph, &(Model){.graph = model->graph})
        note_roles(&rw, graph);
    EACH_GRAPH_USE (use, model->graph)
        usage_of(&rw, *use)->uses++;
    return rw;
}

void rewrite_each_node(PassRun *run, void (*visit)(void *context, Rewriter *), void *context)
{
    Model *model = run->model;
    if (model->dialect == DIALECT_ONNX && model_opset(model, "onnx") < OLDEST_ONNX_OPSET)
        return; // it broadcasts by other rules
    pass_ensure_types(run);
    Rewriter rw = rewriter_of(run);
    const Model without_functions = {.graph = model->graph};
    size_t changed_before = run->changed.count;
    EACH_GRAPH (graph, &without_functions)
        sweep_graph(&rw, graph, visit, context);
    EACH_GRAPH (graph, &without_functions)
        drop_removed(&rw, graph);
    if (run->changed.count > changed_before)
        pass_ensure_types(run);
}
