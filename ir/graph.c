#include "ir/graph.h"

#include <stdlib.h>

Model *model_new(const char *path, Dialect dialect)
{
    Model *model = memory_resize(NULL, sizeof *model);
    *model = (Model){.dialect = dialect, .symbols = {.arena = &model->arena}};
    model->path = arena_string(&model->arena, path);
    return model;
}

void model_free(Model *model)
{
    if (model)
        arena_free(&model->arena);
    free(model);
}

bool model_map_file(Model *model, const char *path, Bytes *bytes, Error *error)
{
    PUSH(&model->arena, model->files, arena_string(&model->arena, path));
    return file_map(&model->arena, path, bytes, error);
}

bool model_reads(const Model *model, const char *path)
{
    EACH (file, model->files)
        if (paths_are_one_file(*file, path))
            return true;
    return false;
}

const char *model_intern(Model *model, const char *string)
{
    return map_intern(&model->arena, &model->strings, string);
}

const Scope *model_scope(Model *model, const char *path, const char *class_name)
{
    Text key = {0};
    text_format(&key, "%zu %s%s", strlen(path), path, class_name);
    Scope *scope = map_get(&model->scopes, key.chars);
    if (!scope) {
        scope = NEW(&model->arena, Scope);
        *scope = (Scope){model_intern(model, path), model_intern(model, class_name)};
        map_put(&model->arena, &model->scopes, arena_string(&model->arena, key.chars), scope);
    }
    text_free(&key);
    return scope;
}

Values model_returned(const Model *model)
{
    Values returned = model->graph->outputs;
    returned.count -= MIN(returned.count, model->signature.writes);
    return returned;
}

int64_t model_opset(const Model *model, const char *domain)
{
    EACH (opset, model->opsets)
        if (same(opset->domain, domain))
            return opset->version;
    return 0;
}

Graph *graph_new(Model *model, const char *name)
{
    Graph *graph = NEW(&model->arena, Graph);
    graph->name = name;
    return graph;
}

Value *value_new(Model *model, const char *name)
{
    Value *value = NEW(&model->arena, Value);
    *value = (Value){.id = model->value_count++, .name = name, .type = TYPE_UNKNOWN};
    return value;
}

Value *stand_in_new(Model *model, const char *name, StandIn why)
{
    Value *value = value_new(model, name);
    value->label = name;
    value->stand_in = why;
    return value;
}

Node *node_new(Model *model, const char *op)
{
    Node *node = NEW(&model->arena, Node);
    node->op = op;
    return node;
}

void node_add_output(Model *model, Node *node, Value *output)
{
    PUSH(&model->arena, node->outputs, output);
    if (output)
        output->producer = node;
}

Arg arg_value(Value *value)
{
    return (Arg){.kind = value ? ARG_VALUE : ARG_NONE, .value = value};
}

Arg arg_string(const char *chars, size_t length)
{
    return (Arg){.kind = ARG_STRING, .string = {chars, length}};
}

Arg arg_list(Model *model, size_t count)
{
    return (Arg){.kind = ARG_LIST, .list = {NEW_ARRAY(&model->arena, Arg, count), count}};
}

const Arg *node_arg(const Node *node, const char *name)
{
    EACH (arg, node->args)
        if (same(arg->name, name))
            return arg;
    return NULL;
}

Value *node_result(const Node *node)
{
    EACH (output, node->outputs)
        if (*output)
            return *output;
    return NULL;
}

size_t op_short_length(const char *op)
{
    size_t length = strlen(op), suffix = strlen(".default");
    bool implied = starts_with(op, "aten.") && ends_with(op, ".default") &&
                   strchr(op + strlen("aten."), '.') == op + length - suffix;
    return implied ? length - suffix : length;
}

const char *node_text(Arena *arena, const Node *node)
{
    const Value *result = node_result(node);
    int length = (int)op_short_length(node->op);
    if (!result)
        return arena_format(arena, "%.*s", length, node->op);
    return arena_format(arena, "%%%s = %.*s", result->label ? result->label : result->name, length,
                        node->op);
}

void graph_compact(Graph *graph)
{
    size_t kept = 0;
    EACH (node, graph->nodes)
        if (*node)
            graph->nodes.items[kept++] = *node;
    graph->nodes.count = kept;
}

static void visit_arg(Arg *arg, void (*visit)(void *, Arg *), void *context)
{
    visit(context, arg);
    if (arg->kind == ARG_LIST)
        EACH (item, arg->list)
            visit_arg(item, visit, context);
}

void node_each_arg(const Node *node, void (*visit)(void *, Arg *), void *context)
{
    EACH (arg, node->args)
        visit_arg(arg, visit, context);
}

typedef struct Walk {
    void (*on_use)(void *, Value **);
    void (*on_graph)(void *, Graph *);
    void (*on_data)(void *, Data *, const char *);
    void *context;
    const char *owner;
} Walk;

static void walk_uses(void *context, Arg *arg)
{
    Walk *walk = context;
    if (arg->kind == ARG_VALUE)
        walk->on_use(walk->context, &arg->value);
    else if (arg->kind == ARG_REGION)
        graph_each_use(arg->region, walk->on_use, walk->context);
}

void node_each_use(const Node *node, void (*visit)(void *, Value **), void *context)
{
    node_each_arg(node, walk_uses, &(Walk){.on_use = visit, .context = context});
}

void graph_each_use(const Graph *graph, void (*visit)(void *, Value **), void *context)
{
    EACH (node, graph->nodes)
        node_each_use(*node, visit, context);
    EACH (output, graph->outputs)
        visit(context, output);
}

static void walk_regions(void *context, Arg *arg)
{
    Walk *walk = context;
    if (arg->kind != ARG_REGION)
        return;
    walk->on_graph(walk->context, arg->region);
    EACH (node, arg->region->nodes)
        node_each_arg(*node, walk_regions, walk);
}

void model_each_graph(const Model *model, void (*visit)(void *, Graph *), void *context)
{
    Walk walk = {.on_graph = visit, .context = context};
    walk_regions(&walk, &(Arg){.kind = ARG_REGION, .region = model->graph});
    EACH (function, model->functions)
        walk_regions(&walk, &(Arg){.kind = ARG_REGION, .region = function->body});
}

static void walk_attribute_data(void *context, Arg *arg)
{
    Walk *walk = context;
    if (arg->kind == ARG_DATA)
        walk->on_data(walk->context, arg->data, walk->owner);
}

static void walk_graph_data(void *context, Graph *graph)
{
    Walk *walk = context;
    EACH (input, graph->inputs)
        if ((*input)->data)
            walk->on_data(walk->context, (*input)->data, (*input)->name);
    EACH (weight, graph->weights) {
        walk->on_data(walk->context, (*weight)->data, (*weight)->name);
        if ((*weight)->data->noise)
            walk->on_data(walk->context, (*weight)->data->noise, "noise");
    }
    EACH (node, graph->nodes) {
        const Value *result = node_result(*node);
        walk->owner = result ? result->name : (*node)->op;
        node_each_arg(*node, walk_attribute_data, walk);
    }
}

void model_each_data(const Model *model, void (*visit)(void *, Data *, const char *), void *context)
{
    Walk walk = {.on_data = visit, .context = context};
    model_each_graph(model, walk_graph_data, &walk);
    EACH (function, model->functions)
        EACH (parameter, function->parameters) {
            walk.owner = parameter->name;
            visit_arg(parameter, walk_attribute_data, &walk);
        }
}

static void count_nodes(void *count, Graph *graph)
{
    *(size_t *)count += graph->nodes.count;
}

size_t model_node_count(const Model *model)
{
    size_t count = 0;
    model_each_graph(model, count_nodes, &count);
    return count;
}

static void mark(void *marks, Value **value)
{
    if (*value)
        ((bool *)marks)[(*value)->id] = true;
}

void values_mark(const Values *values, bool *marks)
{
    EACH (value, *values)
        mark(marks, value);
}

void node_mark_uses(const Node *node, bool *marks)
{
    node_each_use(node, mark, marks);
}

bool node_has_marked_result(const Node *node, const bool *marks)
{
    EACH (output, node->outputs)
        if (*output && marks[(*output)->id])
            return true;
    return false;
}

typedef struct MarkSearch {
    const bool *marks;
    bool found;
} MarkSearch;

static void look_for_mark(void *context, Value **use)
{
    MarkSearch *search = context;
    search->found |= search->marks[(*use)->id];
}

bool node_has_marked_use(const Node *node, const bool *marks)
{
    MarkSearch search = {marks, false};
    node_each_use(node, look_for_mark, &search);
    return search.found;
}

void graph_mark_sources(const Graph *graph, bool *marks)
{
    for (size_t i = graph->nodes.count; i-- > 0;)
        if (node_has_marked_result(graph->nodes.items[i], marks))
            node_mark_uses(graph->nodes.items[i], marks);
}
