#include "passes/rewrite.h"

#include "ir/labels.h"
#include "ir/schema/schema.h"
#include "runtime/infer.h"

static void note_names(Names *names, const Values *values)
{
    Arena *scratch = &names->run->scratch;
    EACH (value, *values) {
        if (!*value)
            continue;
        const char *name = (*value)->name;
        if (map_get(&names->names, name))
            map_put(scratch, &names->repeated, name, name);
        else
            map_claim_name(scratch, &names->names, name);
        map_claim_name(scratch, &names->labels, (*value)->label);
    }
}

static void note_graph_names(void *names, Graph *graph)
{
    note_names(names, &graph->inputs);
    note_names(names, &graph->weights);
    EACH (node, graph->nodes)
        note_names(names, &(*node)->outputs);
}

// Most sweeps name nothing, so the maps wait for their first use.
static void fill_names(Names *names)
{
    if (!names->names.count)
        model_each_graph(names->run->model, note_graph_names, names);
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

static void look_for_untyped(void *found, Graph *graph)
{
    EACH (node, graph->nodes)
        EACH (output, (*node)->outputs)
            *(bool *)found |= *output && !(*output)->type.container &&
                              (!(*output)->type.dtype || (*output)->type.shape.rank < 0);
}

void pass_ensure_types(PassRun *run)
{
    bool found = false;
    model_each_graph(run->model, look_for_untyped, &found);
    if (found)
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

static void count_use(void *rw, Value **use)
{
    usage_of(rw, *use)->uses++;
}

static void see_use(void *rw, Value **use)
{
    if (usage_of(rw, *use)->successor)
        *use = usage_of(rw, *use)->successor;
    usage_of(rw, *use)->uses_seen++;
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
    node_each_use(node, count_use, rw);
    node_each_use(node, see_use, rw);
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

typedef struct Removal {
    Rewriter *rw;
    Nodes pending;
} Removal;

// A node that has gone is one that its results no longer point at.
static void disown(Removal *removal, Node *node)
{
    EACH (output, node->outputs)
        if (*output && (*output)->producer == node)
            (*output)->producer = NULL;
    PUSH(&removal->rw->run->scratch, removal->pending, node);
}

static void release_use(void *context, Value **use)
{
    Removal *removal = context;
    Rewriter *rw = removal->rw;
    Usage *usage = usage_of(rw, *use);
    usage->uses_seen--;
    if (--usage->uses)
        return;
    usage->is_dropped = usage->is_weight;
    Node *producer = (*use)->producer;
    if (producer && !usage_of(rw, node_result(producer))->uses &&
        !rewrite_has_side_results(rw, producer) && node_is_repeatable(producer))
        disown(removal, producer);
}

static void release_pending(Removal *removal)
{
    for (size_t i = 0; i < removal->pending.count; i++)
        node_each_use(removal->pending.items[i], release_use, removal);
}

static void remove_node(Rewriter *rw, Node *node)
{
    Removal removal = {rw};
    disown(&removal, node);
    release_pending(&removal);
}

void rewrite_change_use(Rewriter *rw, Value **use, Value *value)
{
    Removal removal = {rw};
    count_use(rw, &value);
    see_use(rw, &value);
    release_use(&removal, use);
    release_pending(&removal);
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

typedef struct Sweep {
    Rewriter rw;
    VEC(Graph *) graphs;
} Sweep;

static void survey_graph(void *context, Graph *graph)
{
    Sweep *sweep = context;
    PUSH(&sweep->rw.run->scratch, sweep->graphs, graph);
    EACH (weight, graph->weights)
        usage_of(&sweep->rw, *weight)->is_weight = true;
    EACH (output, graph->outputs)
        usage_of(&sweep->rw, *output)->is_output = true;
    EACH (node, graph->nodes)
        EACH (output, (*node)->outputs)
            if (*output)
                usage_of(&sweep->rw, *output)->home = graph;
}

static void sweep_graph(Rewriter *rw, Graph *graph, void (*visit)(void *, Rewriter *),
                        void *context)
{
    rw->graph = graph;
    rw->placed.count = 0;
    EACH (node, graph->nodes) {
        rw->node = *node;
        node_each_use(*node, see_use, rw);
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

void rewrite_each_node(PassRun *run, void (*visit)(void *context, Rewriter *), void *context)
{
    enum { FIRST_OPSET_THAT_BROADCASTS = 7 };
    Model *model = run->model;
    Sweep sweep = {
        {run, model, model->dialect == DIALECT_ONNX, model_opset(model, "onnx"), .names = {run}}};
    Rewriter *rw = &sweep.rw;
    if (rw->is_onnx && rw->opset < FIRST_OPSET_THAT_BROADCASTS)
        return;
    pass_ensure_types(run);
    rw->usage.items = NEW_ARRAY(&run->scratch, Usage, model->value_count);
    rw->usage.count = rw->usage.capacity = model->value_count;
    model_each_graph(&(Model){.graph = model->graph}, survey_graph, &sweep);
    graph_each_use(model->graph, count_use, rw);

    size_t changed_before = run->changed.count;
    EACH (graph, sweep.graphs)
        sweep_graph(rw, *graph, visit, context);
    EACH (graph, sweep.graphs)
        drop_removed(rw, *graph);
    if (run->changed.count > changed_before)
        pass_ensure_types(run);
}
