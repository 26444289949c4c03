// Copying a model's graphs, nodes and values, each value with the id that it had. Names, scopes and
// tensors are not copied but borrowed, so the original must outlast its snapshot.
#include "ir/snapshot.h"

#include "ir/walk.h"

typedef struct Copier {
    Model *to;
    Value **copies; // by value id
} Copier;

static Graph *copy_graph(Copier *c, const Graph *graph);

static Values copy_values(Copier *c, const Values *values)
{
    Values copies = {0};
    EACH (value, *values) {
        Value **copy = *value ? &c->copies[(*value)->id] : value;
        if (*value && !*copy)
            *copy = arena_copy(&c->to->arena, *value, sizeof **value);
        PUSH(&c->to->arena, copies, *copy);
    }
    return copies;
}

static Arg *copy_args(Copier *c, const Arg *args, size_t count)
{
    Arg *copies = NEW_ARRAY(&c->to->arena, Arg, count);
    for (size_t i = 0; i < count; i++) {
        copies[i] = args[i];
        if (args[i].kind == ARG_VALUE)
            copies[i].value = c->copies[args[i].value->id];
        else if (args[i].kind == ARG_REGION)
            copies[i].region = copy_graph(c, args[i].region);
        else if (args[i].kind == ARG_LIST)
            copies[i].list.items = copy_args(c, args[i].list.items, args[i].list.count);
    }
    return copies;
}

static Graph *copy_graph(Copier *c, const Graph *graph)
{
    Arena *arena = &c->to->arena;
    Graph *copy = graph_new(c->to, graph->name);
    copy->inputs = copy_values(c, &graph->inputs);
    copy->weights = copy_values(c, &graph->weights);
    EACH (each, graph->nodes) {
        Node *node = arena_copy(arena, *each, sizeof **each);
        node->args.items = copy_args(c, node->args.items, node->args.count);
        node->args.capacity = node->args.count;
        node->outputs = copy_values(c, &(*each)->outputs);
        EACH_RESULT (result, node)
            result->producer = node;
        PUSH(arena, copy->nodes, node);
    }
    copy->outputs = copy_values(c, &graph->outputs);
    return copy;
}

Model *model_snapshot(const Model *model)
{
    Model *copy = model_new(model->path, model->dialect);
    symbols_share(&copy->symbols, &model->symbols);
    Copier c = {copy, NEW_ARRAY(&copy->arena, Value *, model->value_count)};
    copy->value_count = model->value_count;
    copy->signature = model->signature;
    copy->graph = copy_graph(&c, model->graph);
    EACH (opset, model->opsets)
        PUSH(&copy->arena, copy->opsets, *opset);
    EACH (function, model->functions) {
        LocalFunction own = {copy_graph(&c, function->body), function->parameters, function->kind};
        PUSH(&copy->arena, copy->functions, own);
    }
    return copy;
}
