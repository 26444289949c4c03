// The graph for other programs: schema irlens.graph/1.
#include "ir/signature.h"
#include "ir/text/ir_text.h"
#include "report/graph_views.h"
#include "report/json.h"

static void add_type(cJSON *entry, const Model *model, const Type *type)
{
    if (type->container) {
        json_add_string(entry, "container", type->container);
        return;
    }
    json_add_string(entry, "dtype", type->dtype ? dtype_name(type->dtype) : NULL);
    if (type->shape.rank == RANK_UNKNOWN) {
        json_add_null(entry, "shape");
        return;
    }
    cJSON *shape = json_add_array(entry, "shape");
    for (int axis = 0; axis < type->shape.rank; axis++) {
        Dim dim = type->shape.dims[axis];
        if (dim_is_known(dim))
            json_add_int(shape, NULL, dim);
        else
            json_add_string(shape, NULL,
                            dim == DIM_UNKNOWN ? NULL : dim_formula(&model->symbols, dim));
    }
}

static void add_data(cJSON *entry, const Model *model, const Data *data)
{
    Type type = data_type(data);
    add_type(entry, model, &type);
    if (ir_prints_in_place(data)) {
        cJSON *elements = json_add_array(entry, "elements");
        for (int64_t i = 0, count = shape_count(&type.shape); i < count; i++)
            add_element(elements, NULL, view_get(&data->view, i), type.dtype);
    } else if (data->file) {
        json_add_string(entry, "file", data->file);
        json_add_string(entry, "key", data->key);
    }
}

static void add_values(cJSON *parent, const char *key, const Model *model, const Values *values)
{
    cJSON *list = json_add_array(parent, key);
    EACH (value, *values) {
        if (!*value) {
            json_add_null(list, NULL);
            continue;
        }
        cJSON *entry = json_add_object(list, NULL);
        json_add_string(entry, "name", (*value)->name);
        json_add_string(entry, "label", (*value)->label);
        add_type(entry, model, &(*value)->type);
        if ((*value)->data)
            add_data(json_add_object(entry, "tensor"), model, (*value)->data);
    }
}

// What is not text is given as its bytes.
static void add_string(cJSON *entry, const char *chars, size_t length)
{
    size_t valid = 0;
    for (size_t size = 1; size && valid < length && chars[valid]; valid += size)
        size = utf8_character(chars + valid, length - valid, &(uint32_t){0});
    if (valid == length) {
        json_add_string(entry, "string", chars);
        return;
    }
    cJSON *bytes = json_add_array(entry, "bytes");
    for (size_t i = 0; i < length; i++)
        json_add_int(bytes, NULL, (uint8_t)chars[i]);
}

static void add_graph(cJSON *entry, const Model *model, const Graph *graph);

static void add_args(cJSON *parent, const char *key, const Model *model, const Arg *args,
                     size_t count)
{
    cJSON *list = json_add_array(parent, key);
    for (size_t i = 0; i < count; i++) {
        const Arg *arg = &args[i];
        cJSON *entry = json_add_object(list, NULL);
        add_if_set(entry, "name", arg->name);
        switch (arg->kind) {
        case ARG_NONE: break;
        case ARG_VALUE: json_add_string(entry, "value", arg->value->label); break;
        case ARG_BOOL: json_add_bool(entry, "bool", arg->integer); break;
        case ARG_INT: json_add_int(entry, "int", arg->integer); break;
        case ARG_FLOAT:
            add_element(entry, "float", float_cell(arg->real),
                        DIALECTS[model->dialect].float_dtype);
            break;
        case ARG_STRING: add_string(entry, arg->string.chars, arg->string.length); break;
        case ARG_DTYPE: json_add_string(entry, "dtype", dtype_name(arg->dtype)); break;
        case ARG_DATA: add_data(json_add_object(entry, "tensor"), model, arg->data); break;
        case ARG_REGION: add_graph(json_add_object(entry, "graph"), model, arg->region); break;
        case ARG_LIST: add_args(entry, "list", model, arg->list.items, arg->list.count); break;
        case ARG_PARAMETER: json_add_string(entry, "parameter", arg->string.chars); break;
        }
    }
}

// Each node's tree is turned to text at once, since a whole graph's would take many times the room.
static void add_node(cJSON *nodes, const Model *model, const Node *node)
{
    Arena scratch = {0};
    cJSON *entry = json_new_document(&scratch);
    json_add_string(entry, "op", node->op);
    add_args(entry, "args", model, node->args.items, node->args.count);
    add_values(entry, "outputs", model, &node->outputs);
    add_if_set(entry, "name", node->name);
    add_if_set(entry, "module", node->scope ? node->scope->path : NULL);
    if (node->scope && node->scope->class_name[0])
        json_add_string(entry, "class", node->scope->class_name);
    add_if_set(entry, "line", node->line);
    Text text = {0};
    text_add(&text, "\n");
    json_print(&text, entry, false);
    json_add_literal(nodes, NULL, text.chars);
    text_free(&text);
    arena_free(&scratch);
}

static void add_graph(cJSON *entry, const Model *model, const Graph *graph)
{
    json_add_string(entry, "name", graph->name);
    add_values(entry, "inputs", model, &graph->inputs);
    add_values(entry, "weights", model, &graph->weights);
    cJSON *nodes = json_add_array(entry, "nodes"), *outputs = json_add_array(entry, "outputs");
    EACH (node, graph->nodes)
        add_node(nodes, model, *node);
    EACH (output, graph->outputs)
        json_add_string(outputs, NULL, (*output)->label);
}

static void add_signature(Arena *arena, cJSON *root, const Model *model)
{
    SizeRanges ranges = model_ranges_in_use(arena, model);
    cJSON *list = ranges.count ? json_add_array(root, "ranges") : NULL;
    EACH (range, ranges) {
        cJSON *entry = json_add_object(list, NULL);
        json_add_string(entry, range->is_input ? "input" : "size", range->subject);
        add_int_if(entry, "least", range->least, range->least != INT64_MIN);
        add_int_if(entry, "most", range->most, range->most != INT64_MAX);
    }
    EACH (clause, model->signature.clauses)
        if (!clause_is_plain(clause))
            json_add_string(root, clause->name, clause->text);
}

void report_graph_json(Text *out, const Model *model)
{
    Arena arena = {0};
    cJSON *root = json_new_document(&arena);
    json_add_string(root, "schema", "irlens.graph/1");
    json_add_string(root, "dialect", DIALECTS[model->dialect].name);
    cJSON *opsets = json_add_array(root, "opsets");
    EACH (opset, model->opsets) {
        cJSON *entry = json_add_object(opsets, NULL);
        json_add_string(entry, "domain", opset->domain);
        json_add_int(entry, "version", opset->version);
    }
    add_signature(&arena, root, model);
    add_graph(json_add_object(root, "graph"), model, model->graph);
    cJSON *functions = json_add_array(root, "functions");
    EACH (function, model->functions) {
        cJSON *entry = json_add_object(functions, NULL);
        add_args(entry, "parameters", model, function->parameters.items,
                 function->parameters.count);
        add_graph(entry, model, function->body);
    }
    json_print(out, root, false);
    text_add_char(out, '\n');
    arena_free(&arena);
}
