// Making the parts of a model, and the small questions that every floor asks of them. All is
// allocated in the model's arena, the Model itself too. Each new value takes the next id, so a side
// table is an array that is indexed by id.
#include "ir/graph.h"

#include "ir/functions.h"
#include "ir/walk.h"

const DialectFacts DIALECTS[] = {
    [DIALECT_ONNX] = {"onnx", "onnxruntime", DTYPE_F32},
    [DIALECT_FX] = {"fx", "torch", DTYPE_F64},
};

Model *model_new(const char *path, Dialect dialect)
{
    Arena arena = {0};
    Model *model = NEW(&arena, Model);
    *model = (Model){arena, .dialect = dialect, .symbols = {.arena = &model->arena}};
    model->path = arena_string(&model->arena, path);
    return model;
}

void model_free(Model *model)
{
    if (model)
        arena_free(&model->arena);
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

void graph_make_defaults_weights(Model *model, Graph *graph)
{
    size_t kept = 0;
    EACH (input, graph->inputs)
        if ((*input)->data)
            PUSH(&model->arena, graph->weights, *input);
        else
            graph->inputs.items[kept++] = *input;
    graph->inputs.count = kept;
}

size_t model_node_count(const Model *model)
{
    Arena scratch = {0};
    Model own = model_without_references(&scratch, model);
    size_t count = 0;
    EACH_GRAPH (graph, &own)
        count += graph->nodes.count;
    arena_free(&scratch);
    return count;
}

void values_mark(const Values *values, bool *marks)
{
    EACH (value, *values)
        if (*value)
            marks[(*value)->id] = true;
}

void node_mark_uses(const Node *node, bool *marks)
{
    EACH_OPERAND (operand, node)
        marks[operand->id] = true;
}

bool node_has_marked_result(const Node *node, const bool *marks)
{
    EACH (output, node->outputs)
        if (*output && marks[(*output)->id])
            return true;
    return false;
}

bool node_has_marked_use(const Node *node, const bool *marks)
{
    EACH_OPERAND (operand, node)
        if (marks[operand->id])
            return true;
    return false;
}

void graph_mark_sources(const Graph *graph, bool *marks)
{
    for (size_t i = graph->nodes.count; i-- > 0;)
        if (node_has_marked_result(graph->nodes.items[i], marks))
            node_mark_uses(graph->nodes.items[i], marks);
}
