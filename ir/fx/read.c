// The graph itself: nodes, their arguments, and the signature that says which inputs are weights.
#include "ir/fx/aliasing.h"
#include "ir/provenance.h"
#include "ir/schema/schema.h"
#include "ir/walk.h"

enum { OLDEST_SCHEMA = 7, NEWEST_SCHEMA = 8, KEYWORD_ARGUMENT = 2 };

typedef struct GraphReader {
    FxReader *r;
    Map values;
    Map metas;
    int depth;
} GraphReader;

static Graph *read_graph(FxReader *r, const cJSON *json, const char *name, int depth);

const cJSON *fx_variant(const cJSON *json)
{
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, json)
        if (member->string && !cJSON_IsNull(member))
            return member;
    return NULL;
}

const char *fx_referenced_name(const cJSON *item)
{
    const char *name = json_string(item, "name");
    if (!name)
        name = json_string(item, "as_name");
    return name ? name : json_string(json_get(item, "as_tensor"), "name");
}

static Value *define(GraphReader *g, const char *kind, const char *name)
{
    FxReader *r = g->r;
    Value *value = value_new(r->model, arena_string(&r->model->arena, name));
    const cJSON *meta = map_get(&g->metas, name);
    if (map_put(&r->scratch, &g->values, value->name, value))
        error_set(r->error, "the value '%s' is defined twice", name);
    if (meta)
        value->type = fx_read_type(r, meta);
    else if (starts_with(kind, "as_sym_"))
        value->type = (Type){.dtype = strstr(kind, "int")    ? DTYPE_I64
                                      : strstr(kind, "bool") ? DTYPE_BOOL
                                                             : DTYPE_F64};
    PUSH(&r->scratch, r->metas, meta);
    return value;
}

static Arg keep_string(FxReader *r, const char *string)
{
    return arg_string(model_intern(r->model, string), strlen(string));
}

static Arg read_enumeration(FxReader *r, const cJSON *item, const char *const *names, size_t count)
{
    int64_t code = 0;
    return keep_string(r, json_int(item, &code) && code > 0 && (size_t)code <= count
                              ? names[code - 1]
                              : "unknown");
}

static Arg read_device(FxReader *r, const cJSON *item)
{
    int64_t index = 0;
    const char *type = json_string(item, "type") ? json_string(item, "type") : "unknown";
    bool indexed = json_int(json_get(item, "index"), &index);
    return keep_string(r, indexed ? arena_format(&r->scratch, "%s:%lld", type, (long long)index)
                                  : type);
}

// Any argument that the IR has no form for is kept as its JSON.
static Arg read_opaque(FxReader *r, const cJSON *item)
{
    Text json = {0};
    json_print(&json, item, false);
    return keep_string(r, text_finish(&json, &r->scratch));
}

static Arg read_literal(FxReader *r, const char *kind, const cJSON *item)
{
    static const char *const LAYOUTS[] = {"sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr",
                                          "sparse_bsc", "mkldnn",     "strided"};
    static const char *const FORMATS[] = {"contiguous", "channels_last", "channels_last_3d",
                                          "preserve"};
    Arg arg = {0};
    bool valid = true;
    if (starts_with(kind, "as_int")) {
        arg.kind = ARG_INT;
        valid = json_int(item, &arg.integer);
    } else if (starts_with(kind, "as_float")) {
        arg.kind = ARG_FLOAT;
        valid = json_double(item, &arg.real);
    } else if (starts_with(kind, "as_bool")) {
        arg = (Arg){.kind = ARG_BOOL, .integer = cJSON_IsTrue(item)};
        valid = cJSON_IsBool(item);
    } else if (same(kind, "as_scalar_type")) {
        arg = (Arg){.kind = ARG_DTYPE, .dtype = fx_read_dtype(r, item)};
        if (arg.dtype == DTYPE_UNKNOWN)
            arg = read_opaque(r, item);
    } else if (same(kind, "as_layout")) {
        arg = read_enumeration(r, item, LAYOUTS, COUNT_OF(LAYOUTS));
    } else if (same(kind, "as_memory_format")) {
        arg = read_enumeration(r, item, FORMATS, COUNT_OF(FORMATS));
    } else if (same(kind, "as_device")) {
        arg = read_device(r, item);
    } else if (!same(kind, "as_none")) {
        arg = cJSON_IsString(item) ? keep_string(r, item->valuestring) : read_opaque(r, item);
    }
    if (!valid)
        error_set(r->error, "the content of an \"%s\" is of another type", kind);
    return arg;
}

static Arg read_argument(GraphReader *g, const char *kind, const cJSON *item, int depth)
{
    FxReader *r = g->r;
    if (depth > MAX_NESTING)
        error_set(r->error, "lists nest more than %d deep, which is the limit", MAX_NESTING);
    if (r->error->failed)
        return (Arg){0};

    if (cJSON_IsArray(item)) {
        Arg list = arg_list(r->model, (size_t)cJSON_GetArraySize(item)), *next = list.list.items;
        const cJSON *element = NULL;
        cJSON_ArrayForEach (element, item)
            *next++ = read_argument(g, kind, element, depth + 1);
        return list;
    }
    const char *name = fx_referenced_name(item);
    if (same(kind, "as_graph")) {
        Graph *region = read_graph(r, json_get(item, "graph"), name ? name : "", g->depth + 1);
        return (Arg){.kind = region ? ARG_REGION : ARG_NONE, .region = region};
    }
    if (name) {
        Value *value = map_get(&g->values, name);
        if (!value)
            error_set(r->error,
                      "'%s' is used before it is defined, so the graph is cyclic or incomplete",
                      name);
        return arg_value(value);
    }
    const cJSON *inner = fx_variant(item);
    if (inner && (starts_with(kind, "as_sym_") || starts_with(kind, "as_optional_")))
        return read_argument(g, inner->string, inner, depth + 1);
    return read_literal(r, kind, item);
}

static Arg read_union(GraphReader *g, const cJSON *json)
{
    const cJSON *item = fx_variant(json);
    if (!item)
        error_set(g->r->error, "an argument has no content");
    return item ? read_argument(g, item->string, item, 0) : (Arg){0};
}

static bool is_operand(const Arg *arg)
{
    if (arg->kind != ARG_LIST)
        return arg->kind == ARG_VALUE || arg->kind == ARG_NONE;
    bool any_value = false;
    EACH (item, arg->list) {
        if (!is_operand(item))
            return false;
        any_value |= item->kind == ARG_VALUE;
    }
    return any_value;
}

// The leading tensors go by position. From the first literal on, names read better.
static void read_arguments(GraphReader *g, const cJSON *inputs, Node *node)
{
    bool named = false;
    const cJSON *input = NULL;
    cJSON_ArrayForEach (input, inputs) {
        Arg arg = read_union(g, json_get(input, "arg"));
        const char *name = json_string(input, "name");
        int64_t kind = 0;
        bool keyword = !json_int(json_get(input, "kind"), &kind) || kind == KEYWORD_ARGUMENT;
        named |= name && name[0] && (keyword || !is_operand(&arg));
        arg.name = named ? model_intern(g->r->model, name ? name : "") : NULL;
        PUSH(&g->r->model->arena, node->args, arg);
    }
}

static void read_result(GraphReader *g, const char *kind, const cJSON *item, Node *node)
{
    const char *name = fx_referenced_name(item);
    const cJSON *element = NULL;
    if (!cJSON_IsArray(item))
        node_add_output(g->r->model, node, name && name[0] ? define(g, kind, name) : NULL);
    else
        cJSON_ArrayForEach (element, item)
            read_result(g, kind, element, node);
}

// "key,path,class;key,path,class", outermost first. A second call's key and path end in @1.
static const Scope *read_scope(FxReader *r, const char *stack)
{
    const char *path = strchr(after_last(stack, ';'), ','), *class_name = after_last(stack, ',');
    // A node that one of PyTorch's passes added has a placeholder for a stack.
    if (!path || path + 1 == class_name || starts_with(stack, "_empty_nn_module_stack"))
        return NULL;
    path = arena_substring(&r->scratch, path + 1, (size_t)(class_name - path - 2));
    return scope_from_trace(r->model, path, class_name);
}

const char *fx_operator_name(FxReader *r, const char *target)
{
    if (starts_with(target, "torch.ops."))
        target += strlen("torch.ops.");
    return model_intern(r->model, target + starts_with(target, "_operator."));
}

// A dump has names with commas between, and PyTorch has JSON in which each source holds its own.
static void read_sources(FxReader *r, const char *text, Node *node)
{
    static const char NAME[] = "\"name\": \"";
    bool is_json = text && text[0] == '[';
    for (size_t i = 0; text && *text && i < COUNT_OF(node->sources); i++) {
        if (is_json && !(text = strstr(text, NAME)))
            break;
        text += is_json ? strlen(NAME) : i > 0;
        size_t length = strcspn(text, ",\"");
        node->sources[i] = arena_substring(&r->model->arena, text, length);
        text += length;
    }
}

static Node *read_node(GraphReader *g, const cJSON *json)
{
    FxReader *r = g->r;
    const char *target = json_string(json, "target");
    const cJSON *inputs = json_get(json, "inputs"), *outputs = json_get(json, "outputs"),
                *output = NULL;
    if (!target || !cJSON_IsArray(inputs) || !cJSON_IsArray(outputs)) {
        error_set(r->error, "a node lacks its \"target\", \"inputs\" or \"outputs\"");
        return NULL;
    }
    Node *node = node_new(r->model, fx_operator_name(r, target));
    const char *stack = json_string(json_get(json, "metadata"), "nn_module_stack");
    const char *trace = json_string(json_get(json, "metadata"), "stack_trace");
    node->scope = stack ? read_scope(r, stack) : NULL;
    read_sources(r, json_string(json_get(json, "metadata"), "from_node"), node);
    node->line = trace ? source_line_from_trace(r->model, trace) : NULL;

    read_arguments(g, inputs, node);
    cJSON_ArrayForEach (output, outputs)
        if (fx_variant(output))
            read_result(g, fx_variant(output)->string, fx_variant(output), node);
    if (!node_result(node))
        node->outputs.count = 0;
    // PyTorch 2.10 declares the inverse and the counts in the dtype of the operand.
    for (size_t i = 1; i < node->outputs.count && node_has_trait(node, TRAIT_UNIQUE); i++)
        if (node->outputs.items[i])
            node->outputs.items[i]->type.dtype = DTYPE_I64;
    fx_note_call(r, node, json);
    if (r->error->failed)
        error_locate(r->error, "%s", node_text(&r->scratch, node));
    return node;
}

static Graph *read_graph(FxReader *r, const cJSON *json, const char *name, int depth)
{
    const cJSON *inputs = json_get(json, "inputs"), *nodes = json_get(json, "nodes"), *item = NULL;
    const cJSON *outputs = json_get(json, "outputs"), *metas = json_get(json, "tensor_values");
    if (!cJSON_IsArray(inputs) || !cJSON_IsArray(nodes) || !cJSON_IsArray(outputs) ||
        !cJSON_IsObject(metas))
        error_set(r->error,
                  "a graph lacks its \"inputs\", \"nodes\", \"outputs\" or \"tensor_values\"");
    if (depth >= MAX_NESTING)
        error_set(r->error, "graphs nest more than %d deep, which is the limit", MAX_NESTING);
    if (r->error->failed)
        return NULL;

    GraphReader g = {.r = r, .depth = depth};
    Graph *graph = graph_new(r->model, arena_string(&r->model->arena, name));
    cJSON_ArrayForEach (item, metas)
        map_put(&r->scratch, &g.metas, item->string, item);
    // An input that is a plain constant is already written into the nodes that use it.
    cJSON_ArrayForEach (item, inputs) {
        const cJSON *input = fx_variant(item);
        if (fx_referenced_name(input))
            PUSH(&r->model->arena, graph->inputs,
                 define(&g, input->string, fx_referenced_name(input)));
    }
    cJSON_ArrayForEach (item, nodes) {
        Node *node = read_node(&g, item);
        if (r->error->failed)
            return NULL;
        fx_add_node(r, graph, node);
    }
    cJSON_ArrayForEach (item, outputs) {
        Arg output = read_union(&g, item);
        EACH_ARG (part, (&(Node){.args = {&output, 1}}))
            if (part->kind == ARG_VALUE)
                PUSH(&r->model->arena, graph->outputs, part->value);
    }
    return r->error->failed ? NULL : graph;
}

static void separate_weights(FxReader *r, Graph *graph, const cJSON *specs)
{
    Map paths = {0}, tokens = {0};
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, specs) {
        const cJSON *spec = fx_variant(item);
        const char *name = fx_referenced_name(json_get(spec, "arg"));
        if (name && same(spec->string, "token"))
            map_put(&r->scratch, &tokens, name, name);
        if (name && word_index("parameter buffer tensor_constant", spec->string) >= 0)
            map_put(&r->scratch, &paths, name,
                    json_string(spec, arena_format(&r->scratch, "%s_name", spec->string)));
    }
    EACH (input, graph->inputs) {
        Value *value = *input;
        const char *path = map_get(&paths, value->name);
        if (map_get(&tokens, value->name)) { // which is not the user's to give
            value->type = (Type){DTYPE_F32, {1, {0}}};
            value->data = data_new(&r->model->arena, DTYPE_F32, &value->type.shape, &(void *){0});
        } else if (path && !r->error->failed) {
            value->label = arena_string(&r->model->arena, path);
            value->data = fx_read_weight(r, path, &value->type);
            error_locate(r->error, "weight '%s'", path);
        }
    }
    graph_make_defaults_weights(r->model, graph);
}

// A decomposed program lists its tokens first, which are dropped, and then its writes. Any other
// has its writes added last.
static void move_writes_last(FxReader *r, Graph *graph, const cJSON *specs)
{
    size_t tokens = 0, writes = 0;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, specs) {
        const char *kind = fx_variant(item) ? fx_variant(item)->string : "";
        if (ends_with(kind, "_mutation"))
            writes++;
        else if (same(kind, "token") && !writes && tokens < graph->outputs.count)
            tokens++;
        else
            break;
    }
    r->model->signature.writes = writes;
    Values listed = graph->outputs;
    size_t count = listed.count - tokens;
    graph->outputs = (Values){0};
    for (size_t i = 0; i < count; i++)
        PUSH(&r->model->arena, graph->outputs, listed.items[tokens + (i + writes) % count]);
}

// PyTorch's "ATEN" dialect wraps each call that writes in one that does not.
static bool is_functional(const cJSON *program)
{
    const cJSON *verifier = NULL;
    cJSON_ArrayForEach (verifier, json_get(program, "verifiers"))
        if (same(cJSON_GetStringValue(verifier), "ATEN"))
            return true;
    return false;
}

// The body's outputs are the call's results, and then the operands that it writes.
static void read_reference(FxReader *r, const cJSON *json)
{
    const char *target = json_string(json, "target");
    Graph *body =
        read_graph(r, json_get(json, "graph"), fx_operator_name(r, target ? target : ""), 0);
    if (!body)
        return;
    separate_weights(r, body, json_get(json_get(json, "signature"), "input_specs"));
    GraphReader g = {.r = r};
    EACH (input, body->inputs)
        map_put(&r->scratch, &g.values, (*input)->name, *input);
    Node call = {0};
    read_arguments(&g, json_get(json, "inputs"), &call);
    EACH_ARG (arg, &call)
        if (arg->kind == ARG_VALUE && arg->value) {
            const char *name = arg->value->name;
            *arg = (Arg){arg->name, ARG_PARAMETER, .string = {name, strlen(name)}};
        }
    PUSH(&r->model->arena, r->model->functions,
         ((LocalFunction){body, call.args, FUNCTION_TRACED}));
}

bool fx_read_program(FxReader *r, const cJSON *program)
{
    const cJSON *module = json_get(program, "graph_module");
    const cJSON *specs = json_get(json_get(module, "signature"), "input_specs");
    int64_t schema = 0;
    if (!cJSON_IsArray(specs) ||
        !json_int(json_get(json_get(program, "schema_version"), "major"), &schema))
        return FAIL(r->error,
                    "this JSON is not an exported program: it lacks \"graph_module\", its "
                    "\"signature\" or \"schema_version\". Write one with torch.export.save");
    if (schema < OLDEST_SCHEMA || schema > NEWEST_SCHEMA)
        return FAIL(r->error,
                    "the program has schema version %lld, and this release reads %d to %d",
                    (long long)schema, OLDEST_SCHEMA, NEWEST_SCHEMA);

    r->is_functional = is_functional(program);
    r->model->graph = read_graph(r, json_get(module, "graph"), "main", 0);
    if (r->model->graph) {
        separate_weights(r, r->model->graph, specs);
        move_writes_last(r, r->model->graph,
                         json_get(json_get(module, "signature"), "output_specs"));
        fx_read_ranges(r, program);
        fx_read_calling(r, program);
    }
    const cJSON *reference = NULL;
    cJSON_ArrayForEach (reference, json_get(program, "references"))
        read_reference(r, reference);
    if (!r->error->failed)
        fx_purify_regions(r);
    if (!r->error->failed)
        fx_functionalise(r, r->model->graph);
    return !r->error->failed;
}
