// The recursion behind the loops of walk.h.
#include "ir/walk.h"

#include <stdlib.h>

Gathered *gather_begin(Gathered *all)
{
    all->items = all->few;
    all->capacity = COUNT_OF(all->few);
    all->count = all->next = 0;
    return all;
}

void gather_end(Gathered *all)
{
    if (all->items != all->few)
        free(all->items);
}

static void add(Gathered *all, void *item)
{
    if (all->count == all->capacity) {
        bool is_few = all->items == all->few;
        all->capacity *= 2;
        all->items = memory_resize(is_few ? NULL : all->items, all->capacity * sizeof(void *));
        if (is_few)
            memcpy(all->items, all->few, sizeof all->few);
    }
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

void gather_uses(Gathered *all, const Node *node)
{
    EACH_ARG (arg, node)
        if (arg->kind == ARG_VALUE)
            add(all, &arg->value);
        else if (arg->kind == ARG_REGION)
            gather_graph_uses(all, arg->region);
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

static void add_graph(Gathered *all, Graph *graph)
{
    add(all, graph);
    EACH (node, graph->nodes)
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
