// Makes a model of a parsed ModelProto. Nodes may come in any order and are sorted, a subgraph sees
// the names around it, and each thing keeps its message, for the writer to copy from.
#include "ir/onnx/onnx.h"
#include "ir/onnx/reader.h"

typedef struct Names {
    Map values;
    const struct Names *outer;
} Names;

static Graph *read_graph(OnnxReader *r, const Onnx__GraphProto *proto, const Names *outer);

static const char *keep(OnnxReader *r, const char *string)
{
    return arena_string(&r->model->arena, or_empty(string));
}

static const char *domain_name(const char *domain)
{
    return !domain || !domain[0] || same(domain, "ai.onnx") ? "onnx" : domain;
}

static const char *operator_name(OnnxReader *r, const char *domain, const char *type,
                                 const char *overload)
{
    Text *spelling = &r->spelling;
    spelling->length = 0;
    text_add(spelling, domain_name(domain));
    text_add_char(spelling, '.');
    text_add(spelling, or_empty(type));
    text_add(spelling, overload && overload[0] ? ":" : "");
    text_add(spelling, or_empty(overload));
    const char *op = spelling->chars;
    OperatorName *known = map_get(&r->origin->operators, op);
    if (!known) {
        known = NEW(&r->model->arena, OperatorName);
        *known = (OperatorName){same(domain, "ai.onnx") ? "" : keep(r, domain), keep(r, type),
                                keep(r, overload), model_intern(r->model, op)};
        map_put(&r->model->arena, &r->origin->operators, known->op, known);
    }
    return known->op;
}

static Value *define(OnnxReader *r, Names *names, const char *name)
{
    Value *value = value_new(r->model, keep(r, name));
    bool is_repeated = map_put(&r->scratch, &names->values, value->name, value);
    if (is_repeated && r->model->is_lenient)
        map_put(&r->scratch, &names->values, value->name,
                stand_in_new(r->model, value->name, STAND_IN_AMBIGUOUS));
    else if (is_repeated)
        error_set(r->error, "the value '%s' is defined twice", value->name);
    return value;
}

static Value *resolve(OnnxReader *r, const Names *names, const char *name)
{
    for (; names; names = names->outer) {
        Value *value = map_get(&names->values, or_empty(name));
        if (value)
            return value;
    }
    if (r->model->is_lenient)
        return stand_in_new(r->model, keep(r, name), STAND_IN_UNDEFINED);
    error_set(r->error, "'%s' is used, but is not an input, an initializer or any node's output",
              or_empty(name));
    return NULL;
}

static Arg data_arg(Data *data)
{
    return (Arg){.kind = data ? ARG_DATA : ARG_NONE, .data = data};
}

static Arg bytes_arg(OnnxReader *r, ProtobufCBinaryData bytes)
{
    return arg_string(arena_substring(&r->model->arena, (const char *)bytes.data, bytes.len),
                      bytes.len);
}

static Arg type_arg(OnnxReader *r, const Onnx__TypeProto *proto)
{
    Type type = onnx_read_type(r, proto);
    const char *text =
        type.container ? type.container : type_text(&r->model->arena, &r->model->symbols, &type);
    return arg_string(text, strlen(text));
}

static Arg region_arg(OnnxReader *r, const Onnx__GraphProto *proto, const Names *names)
{
    if (!proto)
        error_set(r->error, "it has no graph");
    Graph *region = proto ? read_graph(r, proto, names) : NULL;
    return (Arg){.kind = region ? ARG_REGION : ARG_NONE, .region = region};
}

// The one item of an attribute of this type, or the `i`-th of a list.
static Arg read_item(OnnxReader *r, const Onnx__AttributeProto *a, AttributeType type, size_t i,
                     const Names *names)
{
    switch (type) {
    case ATTRIBUTE_FLOAT: return (Arg){.kind = ARG_FLOAT, .real = a->f};
    case ATTRIBUTE_FLOATS: return (Arg){.kind = ARG_FLOAT, .real = a->floats[i]};
    case ATTRIBUTE_INT: return (Arg){.kind = ARG_INT, .integer = a->i};
    case ATTRIBUTE_INTS: return (Arg){.kind = ARG_INT, .integer = a->ints[i]};
    case ATTRIBUTE_STRING: return bytes_arg(r, a->s);
    case ATTRIBUTE_STRINGS: return bytes_arg(r, a->strings[i]);
    case ATTRIBUTE_TENSOR: return data_arg(onnx_read_tensor(r, a->t));
    case ATTRIBUTE_TENSORS: return data_arg(onnx_read_tensor(r, a->tensors[i]));
    case ATTRIBUTE_GRAPH: return region_arg(r, a->g, names);
    case ATTRIBUTE_GRAPHS: return region_arg(r, a->graphs[i], names);
    case ATTRIBUTE_SPARSE_TENSOR: return data_arg(onnx_read_sparse_tensor(r, a->sparse_tensor));
    case ATTRIBUTE_SPARSE_TENSORS:
        return data_arg(onnx_read_sparse_tensor(r, a->sparse_tensors[i]));
    case ATTRIBUTE_TYPE: return type_arg(r, a->tp);
    case ATTRIBUTE_TYPES: return type_arg(r, a->type_protos[i]);
    }
    error_set(r->error, "its type (%d) is not one that this release knows", type);
    return (Arg){0};
}

static Arg read_attribute_content(OnnxReader *r, const Onnx__AttributeProto *a, const Names *names)
{
    const size_t counts[] = {
        [ATTRIBUTE_FLOAT] = (size_t)a->has_f,
        [ATTRIBUTE_INT] = (size_t)a->has_i,
        [ATTRIBUTE_STRING] = (size_t)a->has_s,
        [ATTRIBUTE_TENSOR] = a->t != NULL,
        [ATTRIBUTE_GRAPH] = a->g != NULL,
        [ATTRIBUTE_FLOATS] = a->n_floats,
        [ATTRIBUTE_INTS] = a->n_ints,
        [ATTRIBUTE_STRINGS] = a->n_strings,
        [ATTRIBUTE_TENSORS] = a->n_tensors,
        [ATTRIBUTE_GRAPHS] = a->n_graphs,
        [ATTRIBUTE_SPARSE_TENSORS] = a->n_sparse_tensors,
        [ATTRIBUTE_TYPES] = a->n_type_protos,
    };
    // The oldest files leave the type out.
    int32_t type = a->type;
    for (int32_t candidate = 1; type == 0 && candidate <= ATTRIBUTE_TYPES; candidate++)
        type = counts[candidate] ? candidate : 0;
    bool is_list = (type >= ATTRIBUTE_FLOATS && type <= ATTRIBUTE_GRAPHS) ||
                   type == ATTRIBUTE_SPARSE_TENSORS || type == ATTRIBUTE_TYPES;
    if (!is_list)
        return read_item(r, a, (AttributeType)type, 0, names);
    Arg list = arg_list(r->model, counts[type]);
    for (size_t i = 0; i < counts[type] && !r->error->failed; i++)
        list.list.items[i] = read_item(r, a, (AttributeType)type, i, names);
    return list;
}

static Arg read_attribute(OnnxReader *r, const Onnx__AttributeProto *proto, const Names *names)
{
    Arg arg;
    if (proto->ref_attr_name && proto->ref_attr_name[0]) {
        arg = arg_string(keep(r, proto->ref_attr_name), strlen(proto->ref_attr_name));
        arg.kind = ARG_PARAMETER;
    } else {
        arg = read_attribute_content(r, proto, names);
    }
    arg.name = model_intern(r->model, or_empty(proto->name));
    arg.onnx_type = proto->type;
    error_locate(r->error, "attribute '%s'", arg.name);
    return arg;
}

static Node *declare_node(OnnxReader *r, const Onnx__NodeProto *proto, Names *names)
{
    Node *node =
        node_new(r->model, operator_name(r, proto->domain, proto->op_type, proto->overload));
    node->name = proto->name && proto->name[0] ? keep(r, proto->name) : NULL;
    node->message = onnx_message_at(r->file, proto->place);
    onnx_read_provenance(r, proto, node);
    for (size_t i = 0; i < proto->n_output; i++)
        node_add_output(r->model, node,
                        proto->output[i][0] ? define(r, names, proto->output[i]) : NULL);
    return node;
}

static void connect_node(OnnxReader *r, const Onnx__NodeProto *proto, Node *node,
                         const Names *names)
{
    size_t count = proto->n_input + proto->n_attribute;
    node->args = (Args){NEW_ARRAY(&r->model->arena, Arg, count), count, count};
    for (size_t i = 0; i < proto->n_input; i++)
        node->args.items[i] =
            arg_value(proto->input[i][0] ? resolve(r, names, proto->input[i]) : NULL);
    for (size_t i = 0; i < proto->n_attribute && !r->error->failed; i++)
        node->args.items[proto->n_input + i] = read_attribute(r, proto->attribute[i], names);
    if (r->error->failed)
        error_locate(r->error, "%s", node_text(&r->scratch, node));
}

// Every result is declared before any is used, because the nodes may be in any order.
static bool read_nodes(OnnxReader *r, Graph *graph, Onnx__NodeProto **protos, size_t count,
                       Names *names)
{
    for (size_t i = 0; i < count; i++)
        PUSH(&r->model->arena, graph->nodes, declare_node(r, protos[i], names));
    for (size_t i = 0; i < count && !r->error->failed; i++)
        connect_node(r, protos[i], graph->nodes.items[i], names);
    return !r->error->failed && onnx_sort_nodes(r, graph);
}

static void read_types(OnnxReader *r, Onnx__ValueInfoProto **infos, size_t count,
                       const Names *names, bool of_inputs)
{
    for (size_t i = 0; i < count && !r->error->failed; i++) {
        Value *value = map_get(&names->values, or_empty(infos[i]->name));
        if (value && (value->producer || !value->message.start))
            value->message = onnx_message_at(r->file, infos[i]->place);
        if (!value || (!value->producer && !of_inputs))
            continue;
        Type type = onnx_read_type(r, infos[i]->type);
        if (!types_conflict(&type, &value->type))
            type_refine(&type, &value->type);
        value->type = type;
        error_locate(r->error, "the type of '%s'", value->name);
    }
}

static void add_initializer(OnnxReader *r, Graph *graph, Names *names, const char *name, Data *data)
{
    error_locate(r->error, "initializer '%s'", or_empty(name));
    if (!data)
        return;
    Value *value = map_get(&names->values, or_empty(name));
    bool is_default = value && !value->data && !value->stand_in;
    if (!is_default) {
        value = define(r, names, name);
        PUSH(&r->model->arena, graph->weights, value);
    }
    value->data = data;
    if (!is_default)
        onnx_read_folding(r->model, value);
    Type stored = data_type(data);
    if (!is_default || r->origin->ir_version < IR_VERSION_WITH_DEFAULTS ||
        types_conflict(&value->type, &stored))
        value->type = stored;
}

static Graph *read_graph(OnnxReader *r, const Onnx__GraphProto *proto, const Names *outer)
{
    Graph *graph = graph_new(r->model, keep(r, proto->name));
    graph->message = onnx_message_at(r->file, proto->place);
    Names names = {.outer = outer};
    map_reserve(&r->scratch, &names.values, proto->n_input + proto->n_initializer + proto->n_node);
    for (size_t i = 0; i < proto->n_input; i++)
        PUSH(&r->model->arena, graph->inputs, define(r, &names, proto->input[i]->name));
    read_types(r, proto->input, proto->n_input, &names, true);

    for (size_t i = 0; i < proto->n_initializer && !r->error->failed; i++)
        add_initializer(r, graph, &names, proto->initializer[i]->name,
                        onnx_read_tensor(r, proto->initializer[i]));
    for (size_t i = 0; i < proto->n_sparse_initializer && !r->error->failed; i++) {
        const Onnx__SparseTensorProto *sparse = proto->sparse_initializer[i];
        add_initializer(r, graph, &names, sparse->values ? sparse->values->name : NULL,
                        onnx_read_sparse_tensor(r, sparse));
    }
    if (r->origin->ir_version < IR_VERSION_WITH_DEFAULTS)
        graph_make_defaults_weights(r->model, graph);

    if (r->error->failed || !read_nodes(r, graph, proto->node, proto->n_node, &names))
        return NULL;
    read_types(r, proto->value_info, proto->n_value_info, &names, false);
    read_types(r, proto->output, proto->n_output, &names, false);
    for (size_t i = 0; i < proto->n_output; i++)
        PUSH(&r->model->arena, graph->outputs, resolve(r, &names, proto->output[i]->name));
    return r->error->failed ? NULL : graph;
}

static void read_opsets(OnnxReader *r, Onnx__OperatorSetIdProto **imports, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        Opset opset = {keep(r, domain_name(imports[i]->domain)), imports[i]->version};
        if (opset.version > 0 && !model_opset(r->model, opset.domain))
            PUSH(&r->model->arena, r->model->opsets, opset);
    }
}

// The package marks a reference in the function's metadata, which the writer copies as it is.
static FunctionKind function_kind(OnnxReader *r, Bytes message)
{
    for (Field field; wire_take_field(&message, &field);) {
        const Onnx__StringStringEntryProto *entry =
            field.number != FUNCTION_METADATA
                ? NULL
                : onnx_unpack(&r->scratch, &onnx__string_string_entry_proto__descriptor,
                              field.payload, r->error);
        if (entry && same(entry->key, REFERENCE_KEY))
            return FUNCTION_REFERENCE;
    }
    return FUNCTION_OWN;
}

static void read_function(OnnxReader *r, const Onnx__FunctionProto *proto)
{
    Arena *arena = &r->model->arena;
    LocalFunction function = {
        .body = graph_new(r->model, operator_name(r, proto->domain, proto->name, proto->overload))};
    function.body->message = onnx_message_at(r->file, proto->place);
    function.kind = function_kind(r, function.body->message);
    Names names = {0};
    read_opsets(r, proto->opset_import, proto->n_opset_import);
    for (size_t i = 0; i < proto->n_attribute; i++)
        PUSH(arena, function.parameters, (Arg){.name = keep(r, proto->attribute[i])});
    for (size_t i = 0; i < proto->n_attribute_proto; i++) {
        Arg parameter = read_attribute(r, proto->attribute_proto[i], NULL);
        if (proto->attribute_proto[i]->g || proto->attribute_proto[i]->n_graphs)
            error_set(r->error, "a graph as an attribute's default is not supported");
        PUSH(arena, function.parameters, parameter);
    }
    for (size_t i = 0; i < proto->n_input; i++)
        PUSH(arena, function.body->inputs, define(r, &names, proto->input[i]));
    read_nodes(r, function.body, proto->node, proto->n_node, &names);
    read_types(r, proto->value_info, proto->n_value_info, &names, true);
    for (size_t i = 0; i < proto->n_output; i++)
        PUSH(arena, function.body->outputs, resolve(r, &names, proto->output[i]));
    PUSH(arena, r->model->functions, function);
    error_locate(r->error, "function %s", function.body->name);
}

static void read_model(OnnxReader *r, const Onnx__ModelProto *proto)
{
    r->model->onnx = r->origin = NEW(&r->model->arena, OnnxOrigin);
    *r->origin = (OnnxOrigin){r->file, proto->ir_version};
    read_opsets(r, proto->opset_import, proto->n_opset_import);
    if (!proto->graph)
        error_set(r->error,
                  "it holds no ONNX graph: it is cut short, or another kind of protobuf file");
    // The imports follow the graph, so a cut can take just them.
    else if (!r->model->opsets.count && !r->model->is_lenient)
        error_set(r->error, "the ONNX model imports no opset, so its operators have no meaning; "
                            "it may be cut short");
    else
        r->model->graph = read_graph(r, proto->graph, NULL);
    for (size_t i = 0; i < proto->n_functions && !r->error->failed; i++)
        read_function(r, proto->functions[i]);
}

bool onnx_read(Model *model, Bytes file, Error *error)
{
    OnnxReader r = {.model = model, .file = file, .error = error};
    model->dialect = DIALECT_ONNX;
    const Onnx__ModelProto *proto =
        onnx_unpack(&r.scratch, &onnx__model_proto__descriptor, file, error);
    if (proto)
        read_model(&r, proto);
    text_free(&r.spelling);
    arena_free(&r.scratch);
    return !error->failed;
}
