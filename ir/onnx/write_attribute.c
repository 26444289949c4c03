// Writes AttributeProto, whose type must be worked out for an argument that no file declared.
#include "ir/onnx/writer.h"
#include "ir/walk.h"

enum { NAME = 1, TYPE = 20, REFERENCE };

static const struct {
    int field;
    AttributeType list; // the type of a list of these
} FORMS[] = {
    [ATTRIBUTE_FLOAT] = {2, ATTRIBUTE_FLOATS},
    [ATTRIBUTE_INT] = {3, ATTRIBUTE_INTS},
    [ATTRIBUTE_STRING] = {4, ATTRIBUTE_STRINGS},
    [ATTRIBUTE_TENSOR] = {5, ATTRIBUTE_TENSORS},
    [ATTRIBUTE_GRAPH] = {6, ATTRIBUTE_GRAPHS},
    [ATTRIBUTE_FLOATS] = {7},
    [ATTRIBUTE_INTS] = {8},
    [ATTRIBUTE_STRINGS] = {9},
    [ATTRIBUTE_TENSORS] = {10},
    [ATTRIBUTE_GRAPHS] = {11},
    [ATTRIBUTE_SPARSE_TENSOR] = {22, ATTRIBUTE_SPARSE_TENSORS},
    [ATTRIBUTE_SPARSE_TENSORS] = {23},
    [ATTRIBUTE_TYPE] = {14, ATTRIBUTE_TYPES},
    [ATTRIBUTE_TYPES] = {15},
};

// The attributes of ONNX's own operators that are lists, and not of integers.
static const char FLOAT_LISTS[] = "activation_alpha activation_beta scales value_floats weights";
static const char STRING_LISTS[] = "activations pool_strings separators stopwords value_strings";

static AttributeType declared_type(const Arg *arg)
{
    return arg->onnx_type > 0 && arg->onnx_type <= ATTRIBUTE_TYPES ? arg->onnx_type : 0;
}

// 0 for what an attribute cannot hold.
static AttributeType item_type(const Arg *item, bool is_type)
{
    switch (item->kind) {
    case ARG_BOOL:
    case ARG_INT:
    case ARG_DTYPE: return ATTRIBUTE_INT;
    case ARG_FLOAT: return ATTRIBUTE_FLOAT;
    case ARG_STRING: return is_type ? ATTRIBUTE_TYPE : ATTRIBUTE_STRING;
    case ARG_DATA: return item->data->sparse_values ? ATTRIBUTE_SPARSE_TENSOR : ATTRIBUTE_TENSOR;
    case ARG_REGION: return ATTRIBUTE_GRAPH;
    default: return 0;
    }
}

static AttributeType list_type(const Arg *arg)
{
    AttributeType declared = declared_type(arg);
    if (!arg->list.count)
        return declared && !FORMS[declared].list          ? declared
               : word_index(FLOAT_LISTS, arg->name) >= 0  ? ATTRIBUTE_FLOATS
               : word_index(STRING_LISTS, arg->name) >= 0 ? ATTRIBUTE_STRINGS
                                                          : ATTRIBUTE_INTS;
    AttributeType common = item_type(arg->list.items, declared == ATTRIBUTE_TYPES);
    EACH (item, arg->list) {
        AttributeType type = item_type(item, declared == ATTRIBUTE_TYPES);
        if (common == ATTRIBUTE_INT && type == ATTRIBUTE_FLOAT)
            common = type;
        if (type != common && !(common == ATTRIBUTE_FLOAT && item->kind == ARG_INT))
            return 0;
    }
    return FORMS[common].list;
}

static AttributeType content_type(const char *op, const Arg *arg)
{
    bool is_type = arg->onnx_type == ATTRIBUTE_TYPE || same(op, "onnx.Optional");
    return arg->kind == ARG_LIST ? list_type(arg) : item_type(arg, is_type);
}

// IR text gives a reference no type, so it takes that of the default, or of what a call passes.
static AttributeType parameter_type(const Model *model, const LocalFunction *function,
                                    const char *name)
{
    for (int depth = 0; function && depth < MAX_NESTING; depth++) {
        const Arg *fallback = node_arg(&(Node){.args = function->parameters}, name);
        AttributeType type = fallback ? content_type("", fallback) : 0;
        const char *op = function->body->name, *wanted = name;
        const LocalFunction *caller = NULL; // whose graphs these are
        size_t callers = 0;
        function = NULL; // unless one passes on a parameter of its own
        EACH_GRAPH (graph, model) {
            if (callers < model->functions.count && model->functions.items[callers].body == graph)
                caller = &model->functions.items[callers++];
            EACH (node, graph->nodes) {
                const Arg *given = !type && same((*node)->op, op) ? node_arg(*node, wanted) : NULL;
                type = given ? content_type(op, given) : type;
                if (given && given->kind == ARG_PARAMETER) {
                    function = caller;
                    name = given->string.chars;
                }
            }
        }
        if (type)
            return type;
    }
    return 0;
}

static void put_item(OnnxWriter *w, AttributeType type, const Arg *item, const NamesInSight *names)
{
    int field = FORMS[type].field;
    if (type == ATTRIBUTE_FLOAT || type == ATTRIBUTE_FLOATS)
        put_float(&w->out, field,
                  item->kind == ARG_FLOAT ? (float)item->real : (float)item->integer);
    else if (type == ATTRIBUTE_INT || type == ATTRIBUTE_INTS)
        put_int(&w->out, field, item->kind == ARG_DTYPE ? item->dtype : item->integer);
    else if (type == ATTRIBUTE_TYPE || type == ATTRIBUTE_TYPES)
        onnx_put_spelled_type(w, field, item->string.chars);
    else if (item->kind == ARG_STRING)
        put_bytes(&w->out, field, item->string.chars, item->string.length);
    else if (item->kind == ARG_DATA)
        onnx_put_tensor(w, field, NULL, item->data);
    else
        onnx_put_graph(w, field, item->region, names);
}

void onnx_put_attribute(OnnxWriter *w, int number, const char *op, const Arg *arg,
                        const NamesInSight *names)
{
    if (arg->kind == ARG_NONE || w->error->failed)
        return;
    Opening attribute = open_message(&w->out, number);
    put_string(&w->out, NAME, arg->name);
    AttributeType type = arg->kind != ARG_PARAMETER ? content_type(op, arg)
                         : declared_type(arg)
                             ? declared_type(arg)
                             : parameter_type(w->model, w->function, arg->string.chars);
    if (!type && arg->kind == ARG_PARAMETER)
        error_set(w->error, "no default or call shows the type of $%s", arg->string.chars);
    else if (!type)
        error_set(w->error, "ONNX has no attribute of this kind");
    else if (arg->kind == ARG_LIST)
        EACH (item, arg->list)
            put_item(w, type, item, names);
    else if (arg->kind != ARG_PARAMETER)
        put_item(w, type, arg, names);
    put_int(&w->out, TYPE, type);
    if (arg->kind == ARG_PARAMETER)
        put_string(&w->out, REFERENCE, arg->string.chars);
    close_message(&w->out, attribute);
    error_locate(w->error, "attribute '%s'", arg->name);
}
