// Parses IR text by recursive descent. Errors are sticky and the scanner gives nothing after one,
// so no rule checks between its steps. A value comes into sight only after the line that defines
// it.
#include "ir/labels.h"
#include "ir/stored_digest.h"
#include "ir/text/ir_text.h"
#include "ir/text/scanner.h"
#include "ir/walk.h"

typedef struct Parser {
    Scanner s;
    Model *model;
    Error *error;
    Arena scratch;
    WeightFiles files;
    Map paths;  // by file number
    Map values; // by label
    int depth;
} Parser;

// A stored tensor whose key is its owner's name, which is not known until the line's end.
typedef struct Pending {
    Data *placeholder;
    const char *path;
    const char *key;
    uint64_t digest;
} Pending;

typedef VEC(Pending) PendingData;

static Graph *parse_graph(Parser *p, const char *name);

enum { MAX_DEPTH = 2 * MAX_NESTING }; // each graph may be in a list

static bool enter(Parser *p)
{
    if (++p->depth > MAX_DEPTH)
        error_set(p->error, "graphs and lists nest more than %d deep, which is the limit",
                  MAX_DEPTH);
    return !p->error->failed;
}

static const char *parse_label(Parser *p)
{
    scan_expect(&p->s, '%');
    if (!is_label_char(scan_peek(&p->s)))
        scan_expected(&p->s, "a label");
    return scan_name(&p->s);
}

static Value *parse_reference(Parser *p)
{
    const char *label = parse_label(p);
    Value *value = map_get(&p->values, label);
    if (!value && p->model->is_lenient)
        return stand_in_new(p->model, label, STAND_IN_UNDEFINED);
    if (!value)
        error_set(p->error,
                  "%%%s is used before it is defined, so the graph is cyclic or incomplete", label);
    if (value && scan_accept(&p->s, ':')) {
        Type repeated = scan_type(&p->s);
        if (!types_equal(&repeated, &value->type))
            error_set(p->error, "%%%s is used with another type than it is defined with", label);
    }
    return value;
}

static Value *parse_definition(Parser *p)
{
    Value *value = value_new(p->model, parse_label(p));
    value->label = value->name;
    if (scan_accept(&p->s, ':'))
        value->type = scan_type(&p->s);
    return value;
}

static Data *parse_elements(Parser *p, const Type *type)
{
    VEC(Cell) cells = {0};
    bool listed = scan_accept(&p->s, '[');
    if (!listed || scan_peek(&p->s) != ']')
        do
            PUSH(&p->scratch, cells, scan_element(&p->s, type->dtype));
        while (listed && scan_accept(&p->s, ','));
    if (listed)
        scan_expect(&p->s, ']');
    if ((int64_t)cells.count != shape_count(&type->shape))
        error_set(p->error, "a tensor's size disagrees with its shape: %s is given %zu element%s",
                  type_text(&p->scratch, NULL, type), cells.count, plural((int64_t)cells.count));
    if (p->error->failed)
        return NULL;
    View view =
        view_packed(cells.items, dtype_is_float(type->dtype) ? DTYPE_F64 : DTYPE_I64, &type->shape);
    return data_copy(&p->model->arena, &view, type->dtype);
}

// What follows may also be a node that has no results.
static Data *parse_meta(Parser *p, const Type *type)
{
    Data *data = data_meta(&p->model->arena, type->dtype, &type->shape, NULL);
    data->is_buffer = !scan_name_precedes(&p->s, '(') && scan_keyword(&p->s, "buffer");
    if (scan_peek(&p->s) == '"' && !scan_name_precedes(&p->s, '('))
        data->recipe = scan_string(&p->s).string.chars;
    return data;
}

static Data *parse_content(Parser *p, const Type *type, PendingData *pending)
{
    Data *data = data_absent(&p->model->arena, type->dtype, &type->shape,
                             "the IR text does not say where it is");
    if (scan_keyword(&p->s, "absent"))
        return data;
    if (scan_keyword(&p->s, "meta"))
        return parse_meta(p, type);
    if (scan_accept(&p->s, '@')) {
        const char *number = scan_name(&p->s);
        Pending stored = {data, map_get(&p->paths, number), NULL};
        if (!stored.path)
            error_set(p->error, "no 'file' line declares @%s", number);
        if (scan_accept(&p->s, '[')) {
            stored.key = scan_name(&p->s);
            scan_expect(&p->s, ']');
        }
        if (!scan_accept(&p->s, '#'))
            ir_key_digest(stored.key, &stored.digest);
        else if (!digest_parse(scan_name(&p->s), &stored.digest))
            error_set(p->error, "a digest is %d hexadecimal digits", DIGEST_DIGITS);
        PUSH(&p->scratch, *pending, stored);
        return data;
    }
    if (!dtype_is_real(type->dtype) || !shape_is_static(&type->shape))
        error_set(p->error, "elements in place need a numeric dtype and a known shape");
    return p->error->failed ? data : parse_elements(p, type);
}

static void find_pending(Parser *p, const PendingData *pending, const Value *owner)
{
    EACH (stored, *pending) {
        Type type = data_type(stored->placeholder);
        const char *key = stored->key ? stored->key : owner ? owner->name : "";
        const Data *found = p->error->failed ? NULL
                                             : p->files.find(p->files.context, stored->path, key,
                                                             &type, stored->digest, p->error);
        if (found)
            *stored->placeholder = *found;
    }
}

static DType peek_dtype(Parser *p)
{
    char word[16] = "";
    for (size_t i = 0; scan_peek(&p->s) && i < sizeof word - 1 && is_label_char(p->s.at[i]); i++)
        word[i] = p->s.at[i];
    return dtype_named(word);
}

static bool is_at_type(Parser *p)
{
    return peek_dtype(p) || scan_peek(&p->s) == '?';
}

static Args parse_args(Parser *p, char closing, PendingData *pending);

static Arg parse_word_arg(Parser *p, PendingData *pending)
{
    Scanner *s = &p->s;
    if (scan_keyword(s, "none"))
        return (Arg){0};
    bool is_true = scan_keyword(s, "true");
    if (is_true || scan_keyword(s, "false"))
        return (Arg){.kind = ARG_BOOL, .integer = is_true};
    if (scan_keyword(s, "graph"))
        return (Arg){.kind = ARG_REGION, .region = parse_graph(p, scan_name(s))};
    if (!is_at_type(p))
        return scan_number(s);
    if (peek_dtype(p) && !scan_name_precedes(s, '['))
        return (Arg){.kind = ARG_DTYPE, .dtype = dtype_named(scan_name(s))};
    Type type = scan_type(s);
    return (Arg){.kind = ARG_DATA, .data = parse_content(p, &type, pending)};
}

static Arg parse_arg(Parser *p, PendingData *pending)
{
    Scanner *s = &p->s;
    if (scan_peek(s) == '%')
        return arg_value(parse_reference(p));
    if (scan_peek(s) == '"')
        return scan_string(s);
    if (scan_accept(s, '$')) {
        const char *name = scan_name(s);
        return (Arg){.kind = ARG_PARAMETER, .string = {name, strlen(name)}};
    }
    if (!scan_accept(s, '['))
        return parse_word_arg(p, pending);
    Args items = enter(p) ? parse_args(p, ']', pending) : (Args){0};
    p->depth--;
    return (Arg){.kind = ARG_LIST, .list = {items.items, items.count}};
}

static Args parse_args(Parser *p, char closing, PendingData *pending)
{
    Args args = {0};
    if (scan_peek(&p->s) != closing)
        do {
            const char *name =
                closing == ')' && scan_name_precedes(&p->s, '=') ? scan_name(&p->s) : NULL;
            if (name)
                scan_expect(&p->s, '=');
            Arg arg = parse_arg(p, pending);
            arg.name = name;
            PUSH(&p->model->arena, args, arg);
        } while (scan_accept(&p->s, ','));
    scan_expect(&p->s, closing);
    return args;
}

// Reads the "as" clause, and only then makes the values visible, so that none can use itself.
static void define_values(Parser *p, Value *const *values, size_t count)
{
    bool renamed = scan_keyword(&p->s, "as"), first = true;
    for (size_t i = 0; i < count; i++) {
        if (!values[i])
            continue;
        if (renamed && !first)
            scan_expect(&p->s, ',');
        if (renamed)
            values[i]->name = scan_name(&p->s);
        const char *label = values[i]->label;
        bool is_repeated = map_put(&p->scratch, &p->values, label, values[i]);
        if (is_repeated && p->model->is_lenient)
            map_put(&p->scratch, &p->values, label,
                    stand_in_new(p->model, label, STAND_IN_AMBIGUOUS));
        else if (is_repeated)
            error_set(p->error, "%%%s is defined twice", label);
        first = false;
    }
}

// NULL if there is none.
static Data *parse_noise(Parser *p, const Type *weight, PendingData *pending)
{
    if (!scan_keyword(&p->s, "noise"))
        return NULL;
    Type type = scan_type(&p->s);
    if (!dtype_is_float(type.dtype) || !shape_is_static(&type.shape) ||
        !shapes_equal(&type.shape, &weight->shape))
        error_set(p->error, "a weight's noise must be floats of its own shape");
    return parse_content(p, &type, pending);
}

static Value *parse_declaration(Parser *p, bool needs_content)
{
    PendingData pending = {0};
    Data *noise = NULL;
    Value *value = parse_definition(p);
    if (scan_accept(&p->s, '=')) {
        Type stored = is_at_type(p) ? scan_type(&p->s) : value->type;
        value->data = parse_content(p, &stored, &pending);
        value->folded = needs_content && scan_keyword(&p->s, "folded");
        noise = value->folded ? parse_noise(p, &stored, &pending) : NULL;
    } else if (needs_content) {
        scan_expected(&p->s, "'=' and the weight's content");
    }
    define_values(p, &value, 1);
    find_pending(p, &pending, value);
    if (value->data)
        value->data->noise = noise;
    return value;
}

static const char *parse_operator(Parser *p)
{
    const char *op = scan_name(&p->s);
    if (p->model->dialect == DIALECT_FX && starts_with(op, "aten.") &&
        !strchr(op + strlen("aten."), '.'))
        return arena_format(&p->model->arena, "%s.default", op);
    return op;
}

static Node *parse_node(Parser *p, const Scope *scope)
{
    Scanner *s = &p->s;
    Node *node = node_new(p->model, "");
    node->scope = scope;
    if (!scan_name_precedes(s, '(')) {
        do
            node_add_output(p->model, node, scan_keyword(s, "_") ? NULL : parse_definition(p));
        while (scan_accept(s, ','));
        scan_expect(s, '=');
    }
    node->op = parse_operator(p);
    PendingData pending = {0};
    scan_expect(s, '(');
    node->args = parse_args(p, ')', &pending);
    define_values(p, node->outputs.items, node->outputs.count);
    find_pending(p, &pending, node_result(node));

    if (scan_keyword(s, "node"))
        node->name = scan_name(s);
    if (scan_keyword(s, "at")) {
        const char *file = scan_name(s);
        scan_expect(s, ':');
        node->line = arena_format(&p->model->arena, "%s:%lld", file, (long long)scan_int(s));
    }
    return node;
}

static const Scope *parse_scope(Parser *p)
{
    if (scan_accept(&p->s, '?'))
        return NULL;
    const char *path = scan_name(&p->s), *class_name = "";
    if (scan_accept(&p->s, '(')) {
        class_name = scan_name(&p->s);
        scan_expect(&p->s, ')');
    }
    return model_scope(p->model, path, class_name);
}

static void parse_output(Parser *p, Graph *graph)
{
    bool is_main = p->depth == 1 && !p->model->graph, is_written = scan_keyword(&p->s, "written");
    size_t *writes = &p->model->signature.writes;
    if (is_main ? *writes && !is_written : is_written)
        error_set(p->error, "only the last outputs of the main graph can be 'written'");
    *writes += is_written;
    PUSH(&p->model->arena, graph->outputs, parse_reference(p));
}

static Graph *parse_graph(Parser *p, const char *name)
{
    Scanner *s = &p->s;
    Arena *arena = &p->model->arena;
    Graph *graph = graph_new(p->model, name);
    const Scope *scope = NULL;
    enter(p);
    scan_expect(s, '{');
    while (scan_peek(s) && scan_peek(s) != '}') {
        if (scan_keyword(s, "input"))
            PUSH(arena, graph->inputs, parse_declaration(p, false));
        else if (scan_keyword(s, "weight"))
            PUSH(arena, graph->weights, parse_declaration(p, true));
        else if (scan_keyword(s, "output"))
            parse_output(p, graph);
        else if (scan_keyword(s, "in"))
            scope = parse_scope(p);
        else
            PUSH(arena, graph->nodes, parse_node(p, scope));
    }
    scan_expect(s, '}');
    p->depth--;
    return graph;
}

static void parse_range(Parser *p)
{
    SizeRange range = {.is_input = scan_accept(&p->s, '%')};
    range.subject = scan_name(&p->s);
    range.least = scan_keyword(&p->s, "from") ? scan_int(&p->s) : INT64_MIN;
    range.most = scan_keyword(&p->s, "to") ? scan_int(&p->s) : INT64_MAX;
    PUSH(&p->model->arena, p->model->signature.ranges, range);
}

static void parse_header(Parser *p)
{
    Scanner *s = &p->s;
    scan_keyword(s, "irlens");
    int64_t version = scan_int(s);
    if (version < 1 || version > IR_TEXT_VERSION)
        error_set(p->error, "this is IR text version %lld, and this release reads up to %d",
                  (long long)version, IR_TEXT_VERSION);
    if (scan_keyword(s, DIALECTS[DIALECT_FX].name))
        p->model->dialect = DIALECT_FX;
    else if (!scan_keyword(s, DIALECTS[DIALECT_ONNX].name))
        scan_expected(s, "'onnx' or 'fx'");
    if (scan_keyword(s, "view"))
        error_set(p->error,
                  "this is a %s view, which leaves some of its model out and cannot be read back; "
                  "dump the model without --fold, --summary or --max-tokens",
                  scan_name(s));

    for (;;) {
        if (scan_keyword(s, "opset")) {
            const char *domain = scan_name(s);
            Opset opset = {domain, scan_int(s)};
            if (opset.version < 1)
                error_set(p->error, "an opset's version must be 1 or more");
            PUSH(&p->model->arena, p->model->opsets, opset);
        } else if (scan_keyword(s, "range")) {
            parse_range(p);
        } else if (scan_keyword(s, "call")) {
            const char *name = scan_name(s);
            Clause clause = {name, scan_name(s)};
            PUSH(&p->model->arena, p->model->signature.clauses, clause);
        } else if (scan_keyword(s, "file")) {
            scan_expect(s, '@');
            const char *number = scan_name(s);
            if (map_put(&p->scratch, &p->paths, number, scan_name(s)))
                error_set(p->error, "@%s is declared twice", number);
        } else {
            return;
        }
    }
}

static void parse_function(Parser *p, FunctionKind kind)
{
    const char *name = scan_name(&p->s);
    PendingData pending = {0};
    scan_expect(&p->s, '(');
    LocalFunction function = {.parameters = parse_args(p, ')', &pending), .kind = kind};
    EACH (parameter, function.parameters) {
        if (!parameter->name && kind != FUNCTION_TRACED)
            error_set(p->error, "a function's parameters are written name=default");
        EACH_ARG (part, (&(Node){.args = {parameter, 1}})) // a function sees nothing of its caller
            if (part->kind == ARG_VALUE || part->kind == ARG_REGION)
                error_set(p->error, "the default of '%s' cannot be a value or a graph",
                          parameter->name ? parameter->name : "a parameter");
    }
    find_pending(p, &pending, NULL);
    function.body = parse_graph(p, name);
    PUSH(&p->model->arena, p->model->functions, function);
}

bool ir_recognise(Bytes bytes)
{
    for (bytes = bytes_trimmed(bytes); bytes_start_with(bytes, "//"); bytes = bytes_trimmed(bytes))
        while (bytes.size && bytes.start[0] != '\n' && bytes.start[0] != '\r')
            bytes = bytes_after(bytes, 1);
    return bytes_start_with(bytes, "irlens");
}

bool ir_parse(Model *model, Bytes text, WeightFiles files, Error *error)
{
    Parser p = {.model = model, .error = error, .files = files};
    text = bytes_without_bom(text);
    const char *source = bytes_as_string(&p.scratch, text);
    p.s = (Scanner){model, source, source, error};
    model->is_text = true;
    if (strlen(source) != text.size) {
        p.s.at += strlen(source);
        error_set(error, "the text holds a NUL character");
    }

    parse_header(&p);
    if (!scan_keyword(&p.s, "graph"))
        scan_expected(&p.s, "'graph'");
    model->graph = parse_graph(&p, scan_name(&p.s));
    FunctionKind reference = model->dialect == DIALECT_FX ? FUNCTION_TRACED : FUNCTION_REFERENCE;
    for (bool is_own; (is_own = scan_keyword(&p.s, "function")) || scan_keyword(&p.s, "reference");)
        parse_function(&p, is_own ? FUNCTION_OWN : reference);
    if (scan_peek(&p.s))
        scan_expected(&p.s, "'function' or the end");
    if (error->failed)
        error_locate(error, "line %zu", scan_line_number(&p.s));
    arena_free(&p.scratch);
    return !error->failed;
}
