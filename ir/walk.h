// Loops over the parts of a node, a graph or a model, however deep its lists and regions nest.
//
//     EACH_OPERAND (operand, node)
//         if (marks[operand->id])
//             return true;
//
// A loop gathers its items before its body first runs. So the body may change what is walked, and
// may leave in any way. No item is NULL.
#pragma once

#include "ir/graph.h"

// Arg *: each argument and list item, but not what is inside a region.
#define EACH_ARG(it, node) EACH_GATHERED(Arg *, it, gather_args, node)
// Value *: each value that the node reads, inside its regions too, as often as it does so.
#define EACH_OPERAND(it, node) EACH_GATHERED(Value *, it, gather_operands, node)
// Value **: the same by their places, where another value may be put.
#define EACH_USE(it, node) EACH_GATHERED(Value **, it, gather_uses, node)
// Value **: those of every node of a graph, and then its outputs.
#define EACH_GRAPH_USE(it, graph) EACH_GATHERED(Value **, it, gather_graph_uses, graph)
// Value *: each output that is not left out.
#define EACH_RESULT(it, node) EACH_GATHERED(Value *, it, gather_results, node)
// Value *: a graph's inputs, weights and results, but not those of its regions.
#define EACH_VALUE(it, graph) EACH_GATHERED(Value *, it, gather_values, graph)
// Value *: each that is defined inside the node's regions, in the order of execution.
#define EACH_INNER_VALUE(it, node) EACH_GATHERED(Value *, it, gather_inner_values, node)
// Graph *: the main graph and the functions' bodies, each before the regions in it.
#define EACH_GRAPH(it, model) EACH_GATHERED(Graph *, it, gather_graphs, model)

// A tensor that a model holds, with the name of the value or the parameter that it belongs to.
typedef struct StoredData {
    Data *data;
    const char *owner;
} StoredData;

// Every weight, default and tensor in an argument, in all of the model's graphs.
#define EACH_DATA(it, model) EACH_GATHERED(const StoredData *, it, gather_data, model)

// The value that is the argument at this place. NULL if that is anything else, or `node` is NULL.
Value *node_operand(const Node *node, size_t place);

// The rest is for those macros alone.

typedef struct Gathered {
    Arena arena;
    void **items;
    size_t count, capacity, next;
    void *few[16]; // enough for nearly every node, which then needs no allocation
} Gathered;

Gathered *gather_begin(Gathered *all);
void gather_end(Gathered *all);
void gather_args(Gathered *all, const Node *node);
void gather_operands(Gathered *all, const Node *node);
void gather_uses(Gathered *all, const Node *node);
void gather_graph_uses(Gathered *all, const Graph *graph);
void gather_results(Gathered *all, const Node *node);
void gather_values(Gathered *all, const Graph *graph);
void gather_inner_values(Gathered *all, const Node *node);
void gather_graphs(Gathered *all, const Model *model);
void gather_data(Gathered *all, const Model *model);

// The outer loop runs once. It is there to declare the list, and to free it on every way out.
#define EACH_GATHERED(type, it, gather, source)                             \
    for (Gathered it##_all __attribute__((cleanup(gather_end))),            \
         *it##_once = (gather(gather_begin(&it##_all), source), &it##_all); \
         it##_once; it##_once = NULL)                                       \
        for (type it; it##_all.next < it##_all.count && (it = it##_all.items[it##_all.next++]);)
