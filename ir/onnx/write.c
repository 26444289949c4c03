// Writes nodes, graphs, functions and the model around them.
//
// What is written differs from what was read in these ways. Nodes are in execution order, and
// elements are in raw_data. ir_version rises if a dtype, a function or a node's metadata needs it,
// and under version 3 weights are listed after the true inputs. A function starts with Constant
// nodes if a pass left weights in its body, and imports the model's version of each domain that it
// uses. A name gets a suffix if two nodes had it, or if a subgraph's value hid one around it. A
// subgraph that gives back a value from around it ends with an Identity.
#include "ir/onnx/writer.h"
#include "ir/walk.h"

// clang-format off
enum { MODEL_PRODUCER = 2, MODEL_GRAPH = 7, MODEL_OPSET, MODEL_FUNCTION = 25 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION };
enum { GRAPH_NODE = 1, GRAPH_NAME, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT,
       GRAPH_VALUE_INFO, GRAPH_SPARSE_INITIALIZER = 15 };
enum { FUNCTION_NAME = 1, FUNCTION_INPUT = 4, FUNCTION_OUTPUT, FUNCTION_ATTRIBUTE, FUNCTION_NODE,
       FUNCTION_OPSET = 9, FUNCTION_DOMAIN, FUNCTION_DEFAULT, FUNCTION_VALUE_INFO,
       FUNCTION_OVERLOAD };
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_NAME, NODE_TYPE, NODE_ATTRIBUTE, NODE_DOMAIN = 7,
       NODE_OVERLOAD, NODE_METADATA };
// clang-format on

static void put_operator(OnnxWriter *w, OperatorName op, int type, int domain, int overload)
{
    put_string(&w->out, type, op.type);
    if (op.domain[0])
        put_string(&w->out, domain, op.domain);
    if (op.overload[0]) {
        need_ir_version(w, IR_VERSION_WITH_METADATA);
        put_string(&w->out, overload, op.overload);
    }
}

static bool is_in_sight(const NamesInSight *names, const char *name)
{
    while (names && !map_get(&names->values, name))
        names = names->outer;
    return names != NULL;
}

// The IR lets a region's value hide one around it, and ONNX does not.
static const char *claim_name(OnnxWriter *w, NamesInSight *names, const char *wanted)
{
    const char *name = wanted;
    for (size_t i = 1; !name[0] || is_in_sight(names, name); i++)
        name = arena_format(&w->out.arena, "%s_%zu", wanted, i);
    map_put(&w->out.arena, &names->values, name, name);
    return name;
}

static void define(OnnxWriter *w, NamesInSight *names, const Values *values)
{
    EACH (value, *values)
        if (*value)
            w->names[(*value)->id] = claim_name(w, names, (*value)->name);
}

static void put_names(OnnxWriter *w, int number, const Values *values)
{
    EACH (value, *values)
        put_string(&w->out, number, *value ? w->names[(*value)->id] : "");
}

// A name can tell the module as the TorchScript exporter's do, and needs no new IR version.
static const char *node_name(OnnxWriter *w, const Node *node, const char *type, NamesInSight *names)
{
    const Scope *scope = node->scope;
    const char *name = node->name;
    if (!name && scope && !wire_find(node->message, NODE_METADATA).start)
        name = arena_format(&w->out.arena, "/%s%s%s", scope->path, scope->path[0] ? "/" : "", type);
    return name ? map_claim_name(&w->out.arena, &names->nodes, name) : NULL;
}

// Copies the node's metadata, and adds its module and line unless they would be read from that.
static void put_metadata(OnnxWriter *w, const Node *node, const char *name)
{
    OnnxReader r = {.model = w->model};
    VEC(Onnx__StringStringEntryProto *) kept = {0};
    Bytes rest = node->message;
    for (Field field; wire_take_field(&rest, &field);) {
        Onnx__StringStringEntryProto *entry =
            field.number != NODE_METADATA
                ? NULL
                : onnx_unpack(&r.scratch, &onnx__string_string_entry_proto__descriptor,
                              field.payload, w->error);
        if (entry && word_index(SCOPE_KEY " " CLASS_KEY " " LINE_KEY, or_empty(entry->key)) < 0) {
            PUSH(&r.scratch, kept, entry);
            put_bytes(&w->out, NODE_METADATA, field.payload.start, field.payload.size);
        }
    }
    Node read = {.name = name};
    onnx_read_provenance(
        &r, &(Onnx__NodeProto){.n_metadata_props = kept.count, .metadata_props = kept.items},
        &read);
    arena_free(&r.scratch);

    bool adds_scope = node->scope && node->scope != read.scope,
         adds_line = node->line && !same(node->line, read.line);
    if (adds_scope) {
        put_entry(&w->out, NODE_METADATA, SCOPE_KEY, node->scope->path);
        put_entry(&w->out, NODE_METADATA, CLASS_KEY, node->scope->class_name);
    }
    if (adds_line)
        put_entry(&w->out, NODE_METADATA, LINE_KEY, node->line);
    need_ir_version(w, adds_scope || adds_line ? IR_VERSION_WITH_METADATA : 0);
}

static void put_node(OnnxWriter *w, int number, const Node *node, NamesInSight *names)
{
    if (w->error->failed)
        return;
    Opening message = open_message(&w->out, number);
    EACH (arg, node->args)
        if (arg->name)
            onnx_put_attribute(w, NODE_ATTRIBUTE, node->op, arg, names);
        else if (arg->kind == ARG_VALUE || arg->kind == ARG_NONE)
            put_string(&w->out, NODE_INPUT, arg->kind == ARG_VALUE ? w->names[arg->value->id] : "");
        else
            error_set(w->error, "in ONNX an argument without a name must be a value");
    define(w, names, &node->outputs);
    put_names(w, NODE_OUTPUT, &node->outputs);

    OperatorName op = onnx_split_operator(&w->out.arena, w->model, node->op);
    map_put(&w->out.arena, &w->domains, op.domain[0] ? op.domain : "onnx", node);
    put_operator(w, op, NODE_TYPE, NODE_DOMAIN, NODE_OVERLOAD);
    const char *name = node_name(w, node, op.type, names);
    if (name)
        put_string(&w->out, NODE_NAME, name);
    put_metadata(w, node, name);
    put_unread(&w->out, &onnx__node_proto__descriptor, node->message);
    close_message(&w->out, message);
    if (w->error->failed)
        error_locate(w->error, "%s", node_text(&w->out.arena, node));
}

// A node that the IR has no need of.
static void put_extra_node(OnnxWriter *w, int number, const char *op, Arg arg, Value *result,
                           NamesInSight *names)
{
    put_node(w, number, &(Node){.op = op, .args = {&arg, 1}, .outputs = {&result, 1}}, names);
}

static void put_initializers(OnnxWriter *w, const Values *values)
{
    EACH (value, *values) {
        const Data *data = (*value)->data;
        if (!data || w->error->failed)
            continue;
        if (data->sparse_values) {
            onnx_put_tensor(w, GRAPH_SPARSE_INITIALIZER, w->names[(*value)->id], data);
        } else {
            Opening tensor = open_message(&w->out, GRAPH_INITIALIZER);
            onnx_put_tensor_fields(w, w->names[(*value)->id], data);
            onnx_put_folding(w, *value);
            close_message(&w->out, tensor);
        }
        error_locate(w->error, "the weight '%s'", (*value)->name);
    }
}

// ONNX wants a node of the region itself to give a result that the region takes from around it.
static void put_outputs(OnnxWriter *w, const Graph *graph, NamesInSight *names)
{
    EACH (output, graph->outputs) {
        const char *own = w->names[(*output)->id];
        if (own && !map_get(&names->values, own)) {
            Value copy = {.id = w->model->value_count, .name = own};
            put_extra_node(w, GRAPH_NODE, "onnx.Identity", arg_value(*output), &copy, names);
            own = w->names[copy.id];
        }
        if (!w->error->failed)
            onnx_put_value_info(w, GRAPH_OUTPUT, own, *output);
    }
}

static bool has_type(const Value *value)
{
    return value->type.dtype || value->type.container;
}

static void put_graph_types(OnnxWriter *w, const Graph *graph)
{
    Map outputs = {0};
    EACH (output, graph->outputs)
        map_put(&w->out.arena, &outputs, (*output)->name, *output);
    EACH (input, graph->inputs)
        onnx_put_value_info(w, GRAPH_INPUT, w->names[(*input)->id], *input);
    EACH (weight, graph->weights)
        if (w->lists_weights || ((*weight)->message.start && !map_get(&outputs, (*weight)->name)))
            onnx_put_value_info(w, w->lists_weights ? GRAPH_INPUT : GRAPH_VALUE_INFO,
                                w->names[(*weight)->id], *weight);
    EACH (node, graph->nodes)
        EACH_RESULT (result, *node)
            if ((has_type(result) || result->message.start) &&
                map_get(&outputs, result->name) != result)
                onnx_put_value_info(w, GRAPH_VALUE_INFO, w->names[result->id], result);
}

void onnx_put_graph(OnnxWriter *w, int number, const Graph *graph, const NamesInSight *outer)
{
    Opening message = open_message(&w->out, number);
    NamesInSight names = {.outer = outer};
    define(w, &names, &graph->inputs);
    define(w, &names, &graph->weights);
    EACH (node, graph->nodes)
        put_node(w, GRAPH_NODE, *node, &names);
    put_string(&w->out, GRAPH_NAME, graph->name[0] ? graph->name : "graph");
    put_initializers(w, &graph->inputs);
    put_initializers(w, &graph->weights);
    if (w->error->failed)
        return;
    put_outputs(w, graph, &names);
    put_graph_types(w, graph);
    put_unread(&w->out, &onnx__graph_proto__descriptor, graph->message);
    close_message(&w->out, message);
}

static void put_opset(OnnxWriter *w, int number, const Opset *opset)
{
    Opening message = open_message(&w->out, number);
    put_string(&w->out, OPSET_DOMAIN, same(opset->domain, "onnx") ? "" : opset->domain);
    put_int(&w->out, OPSET_VERSION, opset->version);
    close_message(&w->out, message);
}

static void put_parameters(OnnxWriter *w, const Args *parameters)
{
    EACH (parameter, *parameters)
        if (parameter->kind == ARG_NONE) {
            put_string(&w->out, FUNCTION_ATTRIBUTE, parameter->name);
        } else {
            need_ir_version(w, IR_VERSION_WITH_ATTRIBUTE_DEFAULTS);
            onnx_put_attribute(w, FUNCTION_DEFAULT, "", parameter, NULL);
        }
}

static void put_function_body(OnnxWriter *w, const Graph *body)
{
    NamesInSight names = {0};
    define(w, &names, &body->inputs);
    put_names(w, FUNCTION_INPUT, &body->inputs);
    EACH (weight, body->weights) { // a function has no initializers
        Data *data = (*weight)->data;
        Arg content = {data->sparse_values ? "sparse_value" : "value", ARG_DATA, .data = data};
        put_extra_node(w, FUNCTION_NODE, "onnx.Constant", content, *weight, &names);
    }
    EACH (node, body->nodes)
        put_node(w, FUNCTION_NODE, *node, &names);
    if (w->error->failed)
        return;
    put_names(w, FUNCTION_OUTPUT, &body->outputs);
    // Only the types that were declared, since each call may give the body others.
    EACH_VALUE (value, (&(Graph){.inputs = body->inputs, .nodes = body->nodes}))
        if (value->message.start || (!w->model->onnx && has_type(value))) {
            need_ir_version(w, IR_VERSION_WITH_METADATA);
            onnx_put_value_info(w, FUNCTION_VALUE_INFO, w->names[value->id], value);
        }
}

static void put_function(OnnxWriter *w, const LocalFunction *function)
{
    Opening message = open_message(&w->out, MODEL_FUNCTION);
    need_ir_version(w, IR_VERSION_WITH_FUNCTIONS);
    w->function = function;
    w->domains = (Map){0};
    put_operator(w, onnx_split_operator(&w->out.arena, w->model, function->body->name),
                 FUNCTION_NAME, FUNCTION_DOMAIN, FUNCTION_OVERLOAD);
    put_parameters(w, &function->parameters);
    put_function_body(w, function->body);
    EACH (opset, w->model->opsets)
        if (same(opset->domain, "onnx") || map_get(&w->domains, opset->domain))
            put_opset(w, FUNCTION_OPSET, opset);
    if (function->kind == FUNCTION_REFERENCE && !function->body->message.start) {
        need_ir_version(w, IR_VERSION_WITH_METADATA);
        put_entry(&w->out, FUNCTION_METADATA, REFERENCE_KEY, "1");
    }
    put_unread(&w->out, &onnx__function_proto__descriptor, function->body->message);
    close_message(&w->out, message);
    error_locate(w->error, "function %s", function->body->name);
}

void onnx_put_model(OnnxWriter *w)
{
    const Model *model = w->model;
    w->names =
        NEW_ARRAY(&w->out.arena, const char *, model->value_count + 1); // one for put_outputs
    if (model->onnx)
        put_unread(&w->out, &onnx__model_proto__descriptor, model->onnx->message);
    else
        put_string(&w->out, MODEL_PRODUCER, "irlens");
    onnx_put_graph(w, MODEL_GRAPH, model->graph, NULL);
    EACH (opset, model->opsets)
        put_opset(w, MODEL_OPSET, opset);
    for (size_t i = 0; i < model->functions.count && !w->error->failed; i++)
        put_function(w, &model->functions.items[i]);
}
