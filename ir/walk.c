// The recursion behind the loops of walk.h.
#include "ir/walk.h"

Value *node_operand(const Node *node, size_t place)
{
    const Arg *arg = node && place < node->args.count ? &node->args.items[place] : NULL;
    return arg && arg->kind == ARG_VALUE ? arg->value : NULL;
}

Gathered *gather_begin(Gathered *all)
{
    all->arena = (Arena){0};
    all->items = all->few;
    all->capacity = COUNT_OF(all->few);
    all->count = all->next = 0;
    return all;
}

void gather_end(Gathered *all)
{
    if (all->arena.chunks) // as few loops do
        arena_free(&all->arena);
}

static void add(Gathered *all, void *item)
{
    if (all->count == all->capacity) // PUSH would make a call for every item
        all->items = arena_grow(&all->arena, all->items, all->count, &all->capacity, sizeof item);
    all->items[all->count] = item;
    all->count += item != NULL;
}

static void add_arg(Gathered *all, Arg *arg)
{
    add(all, arg);
    if (arg->kind == ARG_LIST)
        EACH (item, arg->list)
            add_arg(all, item);
}

void gather_args(Gathered *all, const Node *node)
{
    EACH (arg, node->args)
        add_arg(all, arg);
}

static void add_uses(Gathered *all, Arg *arg)
{
    if (arg->kind == ARG_VALUE)
        add(all, &arg->value);
    else if (arg->kind == ARG_REGION)
        gather_graph_uses(all, arg->region);
    else if (arg->kind == ARG_LIST)
        EACH (item, arg->list)
            add_uses(all, item);
}

void gather_uses(Gathered *all, const Node *node)
{
    EACH (arg, node->args)
        add_uses(all, arg);
}

void gather_graph_uses(Gathered *all, const Graph *graph)
{
    EACH (node, graph->nodes)
        gather_uses(all, *node);
    EACH (output, graph->outputs)
        add(all, output);
}

void gather_operands(Gathered *all, const Node *node)
{
    EACH_USE (use, node)
        add(all, *use);
}

void gather_results(Gathered *all, const Node *node)
{
    EACH (output, node->outputs)
        add(all, *output);
}

void gather_values(Gathered *all, const Graph *graph)
{
    EACH (input, graph->inputs)
        add(all, *input);
    EACH (weight, graph->weights)
        add(all, *weight);
    EACH (node, graph->nodes)
        gather_results(all, *node);
}

void gather_inner_values(Gathered *all, const Node *node)
{
    EACH_ARG (arg, node) {
        if (arg->kind != ARG_REGION)
            continue;
        gather_values(all,
                      &(Graph){.inputs = arg->region->inputs, .weights = arg->region->weights});
        EACH (inner, arg->region->nodes) {
            gather_inner_values(all, *inner);
            gather_results(all, *inner);
        }
    }
}

// Most nodes have no list, region or tensor, and passing over those keeps a large graph quick.
static bool may_hold(const Node *node, ArgKind kind)
{
    EACH (arg, node->args)
        if (arg->kind == kind || arg->kind == ARG_LIST)
            return true;
    return false;
}

static void add_graph(Gathered *all, Graph *graph)
{
    add(all, graph);
    EACH (node, graph->nodes)
        if (may_hold(*node, ARG_REGION))
            EACH_ARG (arg, *node)
                if (arg->kind == ARG_REGION)
                    add_graph(all, arg->region);
}

void gather_graphs(Gathered *all, const Model *model)
{
    add_graph(all, model->graph);
    EACH (function, model->functions)
        add_graph(all, function->body);
}

static void add_data(Gathered *all, Data *data, const char *owner)
{
    if (data)
        add(all, arena_copy(&all->arena, &(StoredData){data, owner}, sizeof(StoredData)));
}

void gather_data(Gathered *all, const Model *model)
{
    EACH_GRAPH (graph, model) {
        EACH (input, graph->inputs)
            add_data(all, (*input)->data, (*input)->name);
        EACH (weight, graph->weights) {
            add_data(all, (*weight)->data, (*weight)->name);
            add_data(all, (*weight)->data->noise, "noise");
        }
        EACH (node, graph->nodes)
            if (may_hold(*node, ARG_DATA))
                EACH_ARG (arg, *node)
                    if (arg->kind == ARG_DATA)
                        add_data(all, arg->data,
                                 node_result(*node) ? node_result(*node)->name : (*node)->op);
    }
    EACH (function, model->functions)
        EACH (parameter, function->parameters)
            EACH_ARG (arg, (&(Node){.args = {parameter, 1}}))
                if (arg->kind == ARG_DATA)
                    add_data(all, arg->data,
                             parameter->name ? parameter->name : function->body->name);
}
