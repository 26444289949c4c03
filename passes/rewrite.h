// One sweep over a model, in which a pass may replace each node by new ones.
//
// A result that is replaced keeps its Value, and so its name and label. Whatever only the replaced
// node needed goes with it. The bodies of functions are left alone: their types are the caller's.
#pragma once

#include "passes/pass.h"

// Every name and label of a model, so that a new value gets one that no other has had.
typedef struct Names {
    PassRun *run;
    Map names, labels;
    Map repeated; // the names that values of several graphs have
} Names;

// A value named and labelled as `origin`, with `.word` after.
Value *names_new_value(Names *names, const Value *origin, const char *word);
bool names_is_unique(Names *names, const Value *value);

// Infers types, if any value lacks one.
void pass_ensure_types(PassRun *run);
// A new node, with the scope and the line of `origin`, and no result yet.
Node *node_derived(Model *model, const Node *origin, const char *op, const Arg *args, size_t count);

typedef struct Usage {
    int64_t uses;      // an output of a graph counts as one
    int64_t uses_seen; // by the nodes that the sweep has reached
    const Graph *home; // of a result
    Value *successor;  // what its users take in its place
    Value *original;   // what it is a mere copy of, if a pattern is to look through it
    bool is_output, is_weight, is_dropped;
} Usage;

typedef struct Rewriter {
    PassRun *run;
    Model *model;
    bool is_onnx;
    int64_t opset; // ONNX's
    Names names;
    VEC(Usage) usage; // by value id
    Graph *graph;
    Node *node;     // the one that may be replaced
    Nodes placed;   // those before it
    Nodes disowned; // have just gone, and still count as users of their operands
    Map patterns;   // as the matcher has parsed them
} Rewriter;

// Counts the uses of each value, and changes nothing. It stands in the main graph, at no node.
Rewriter rewriter_of(PassRun *run);

// Calls `visit` for each node whose first result is used.
void rewrite_each_node(PassRun *run, void (*visit)(void *context, Rewriter *), void *context);

static inline Usage *usage_of(const Rewriter *rw, const Value *value)
{
    return &rw->usage.items[value->id];
}

static inline Value *rewrite_result(const Rewriter *rw)
{
    return rw->node->outputs.items[0];
}

// Whether any result of the node but its first is used.
bool rewrite_has_side_results(const Rewriter *rw, const Node *node);

// Each of these changes the model, so a pass calls them only once it has decided.

// Adds a node before the current one, and returns its result.
Value *rewrite_add_node(Rewriter *rw, const char *op, const Arg *args, size_t count);
#define EMIT(rw, op, ...) \
    rewrite_add_node(rw, op, (Arg[]){__VA_ARGS__}, COUNT_OF(((Arg[]){__VA_ARGS__})))
Value *rewrite_add_weight(Rewriter *rw, const char *word, Data *data);
// Gives an operand of the current node another value. What only the old one needed goes.
void rewrite_change_use(Rewriter *rw, Value **use, Value *value);
// Makes `value` result `index` of the new `node`. What computed it before goes.
void rewrite_redefine(Rewriter *rw, Value *value, Node *node, size_t index);
// Replaces the current node: the node that has just made `made` computes its result. Returns true.
bool rewrite_replace(Rewriter *rw, Value *made);
// Removes the current node, whose users take `source`. Refuses an output, whose name must stay.
bool rewrite_bypass(Rewriter *rw, Value *source);
