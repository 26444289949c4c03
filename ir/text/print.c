// Prints IR text. Whatever is printed without a view's options reads back as the same model, so a
// name is bare only where the scanner would take it for one word.
#include "ir/labels.h"
#include "ir/signature.h"
#include "ir/stored_digest.h"
#include "ir/text/ir_text.h"
#include "ir/text/printer.h"
#include "ir/walk.h"

// What a line can start or end with, and so an operator that starts one could be taken for.
static const char KEYWORDS_BEFORE_A_NODE[] = "input weight output in as node at folded";

static void print_graph(Printer *p, const Graph *graph, void (*print_body)(void *));

static void put(Printer *p, const char *string)
{
    text_add(p->out, string);
}

void printer_indent(Printer *p)
{
    for (int i = 0; i < p->depth; i++)
        put(p, "  ");
}

// Bare if it would read back as one word, and otherwise quoted.
static void print_name_part(Printer *p, const char *name, size_t length)
{
    bool bare = length > 0;
    for (size_t i = 0; bare && i < length; i++)
        bare = is_label_char(name[i]);
    if (bare)
        text_add_bytes(p->out, name, length);
    else
        text_add_quoted(p->out, name, length);
}

static void put_name(Printer *p, const char *before, const char *name, const char *after)
{
    put(p, before);
    print_name_part(p, name, strlen(name));
    put(p, after);
}

static void print_reference(Printer *p, const Value *value, bool typed)
{
    put(p, "%");
    if (p->put_label)
        p->put_label(p->context, p->out, value);
    else if (!p->unlabelled)
        put(p, value->label);
    if (typed) {
        put(p, ": ");
        type_print(p->out, &p->model->symbols, &value->type);
    }
}

bool ir_data_is_small(const Data *data)
{
    return data_is_readable(data) && shape_count(&data->view.shape) <= MAX_INLINE_ELEMENTS;
}

bool ir_prints_in_place(const Data *data)
{
    return data->file ? ir_data_is_small(data) : data_is_readable(data);
}

static bool shows_content(const Printer *p, const Data *data)
{
    return (!p->brief && !p->anonymous) || ir_data_is_small(data);
}

static bool prints_as_reference(const Data *data)
{
    return data->file && !ir_prints_in_place(data);
}

bool ir_prints_digest(const Data *data)
{
    return prints_as_reference(data) && (data->digest || data->view.base) &&
           !ir_key_digest(data->key, &(uint64_t){0});
}

static void print_content(Printer *p, const Data *data, const char *owner)
{
    if (ir_prints_in_place(data)) {
        put(p, data->view.shape.rank ? "[" : "");
        for (int64_t i = 0, count = shape_count(&data->view.shape); i < count; i++) {
            put(p, i ? ", " : "");
            element_print(p->out, view_get(&data->view, i), data->view.dtype);
        }
        put(p, data->view.shape.rank ? "]" : "");
    } else if (prints_as_reference(data)) {
        put(p, map_get(&p->file_numbers, data->file));
        if (!same(data->key, owner))
            put_name(p, "[", data->key, "]");
        if (!p->view && !p->omits_digests && ir_prints_digest(data))
            text_format(
                p->out, " #%s",
                digest_spelt(&p->arena, data->digest ? data->digest : data_stored_digest(data)));
    } else {
        put(p, data->is_buffer ? "meta buffer" : data->is_meta ? "meta" : "absent");
        if (data->recipe) {
            put(p, " ");
            text_add_quoted(p->out, data->recipe, strlen(data->recipe));
        }
    }
}

static void print_data(Printer *p, const Data *data, const char *owner)
{
    Type type = data_type(data);
    type_print(p->out, &p->model->symbols, &type);
    if (shows_content(p, data)) {
        put(p, " ");
        print_content(p, data, owner);
    }
}

static void print_args(Printer *p, const Arg *args, size_t count, const char *owner);

static void print_arg(Printer *p, const Arg *arg, const char *owner)
{
    switch (arg->kind) {
    case ARG_NONE: put(p, "none"); break;
    case ARG_VALUE: print_reference(p, arg->value, p->operand_types); break;
    case ARG_BOOL: put(p, arg->integer ? "true" : "false"); break;
    case ARG_INT: text_add_int(p->out, arg->integer); break;
    case ARG_FLOAT:
        element_print(p->out, float_cell(arg->real), DIALECTS[p->model->dialect].float_dtype);
        break;
    case ARG_STRING: text_add_quoted(p->out, arg->string.chars, arg->string.length); break;
    case ARG_DTYPE: put(p, dtype_name(arg->dtype)); break;
    case ARG_DATA: print_data(p, arg->data, owner); break;
    case ARG_PARAMETER: put_name(p, "$", arg->string.chars, ""); break;
    case ARG_LIST:
        put(p, "[");
        print_args(p, arg->list.items, arg->list.count, owner);
        put(p, "]");
        break;
    case ARG_REGION:
        put_name(p, "graph ", p->anonymous ? "_" : arg->region->name, "");
        if (!p->brief)
            print_graph(p, arg->region, NULL);
        break;
    }
}

static void print_args(Printer *p, const Arg *args, size_t count, const char *owner)
{
    for (size_t i = 0; i < count; i++) {
        put(p, i ? ", " : "");
        if (args[i].name)
            put_name(p, "", args[i].name, "=");
        print_arg(p, &args[i], owner);
    }
}

static void print_source_names(Printer *p, Value *const *values, size_t count)
{
    bool differ = false;
    for (size_t i = 0; i < count; i++)
        differ |= values[i] && !same(values[i]->name, values[i]->label);
    const char *separator = "  as ";
    for (size_t i = 0; differ && i < count; i++)
        if (values[i]) {
            put_name(p, separator, values[i]->name, "");
            separator = ", ";
        }
}

void printer_call(Printer *p, const Node *node)
{
    const Value *result = node_result(node);
    for (size_t i = 0; i < node->outputs.count; i++) {
        put(p, i ? ", " : "");
        if (node->outputs.items[i])
            print_reference(p, node->outputs.items[i], !p->untyped);
        else
            put(p, "_");
    }
    put(p, node->outputs.count ? " = " : "");
    size_t length = p->model->dialect == DIALECT_FX ? op_short_length(node->op) : strlen(node->op);
    if (!node->outputs.count && word_index(KEYWORDS_BEFORE_A_NODE, node->op) >= 0)
        text_add_quoted(p->out, node->op, length);
    else
        print_name_part(p, node->op, length);
    put(p, "(");
    print_args(p, node->args.items, node->args.count, result ? result->name : NULL);
    put(p, ")");
}

void printer_source_line(Printer *p, const Node *node)
{
    if (!node->line)
        return;
    put(p, "  at ");
    const char *colon = strrchr(node->line, ':');
    print_name_part(p, node->line, (size_t)(colon - node->line));
    put(p, colon);
}

static void print_provenance(Printer *p, const Node *node)
{
    print_source_names(p, node->outputs.items, node->outputs.count);
    // Exporters mostly make one of the two names from the other, and then it adds nothing.
    const Value *result = node_result(node);
    if (node->name &&
        !(result && (ends_with(node->name, result->name) || starts_with(result->name, node->name))))
        put_name(p, "  node ", node->name, "");
    printer_source_line(p, node);
}

void printer_node(Printer *p, const Node *node)
{
    printer_indent(p);
    printer_call(p, node);
    if (!p->anonymous)
        print_provenance(p, node);
    put(p, "\n");
}

static void print_declaration(Printer *p, const char *keyword, const Value *value)
{
    put(p, keyword);
    put(p, " ");
    print_reference(p, value, true);
    if (value->data && shows_content(p, value->data)) {
        put(p, " = ");
        Type stored = data_type(value->data);
        (types_equal(&stored, &value->type) ? print_content : print_data)(p, value->data,
                                                                          value->name);
    }
}

void printer_declaration(Printer *p, const char *keyword, const Value *value)
{
    printer_indent(p);
    print_declaration(p, keyword, value);
    put(p, value->folded ? "  folded" : "");
    if (value->folded && value->data->noise && !p->view && !p->brief && !p->anonymous) {
        put(p, " noise ");
        print_data(p, value->data->noise, value->name);
    }
    if (!p->anonymous)
        print_source_names(p, (Value *const *)&value, 1);
    put(p, "\n");
}

void printer_end_scope(Printer *p, const Scope *scope)
{
    if (scope && scope->class_name[0])
        put_name(p, " (", scope->class_name, ")");
    put(p, "\n");
}

void printer_scope(Printer *p, const Scope *scope)
{
    put(p, "\n");
    printer_indent(p);
    if (scope)
        put_name(p, "in ", scope->path, "");
    else
        put(p, "in ?");
    printer_end_scope(p, scope);
}

static void print_weights_and_nodes(Printer *p, const Graph *graph)
{
    EACH (weight, graph->weights)
        printer_declaration(p, "weight", *weight);
    const Scope *scope = NULL;
    EACH (node, graph->nodes) {
        if ((*node)->scope != scope && !p->anonymous) {
            scope = (*node)->scope;
            printer_scope(p, scope);
        }
        printer_node(p, *node);
    }
    put(p, scope ? "\n" : "");
}

static void print_graph(Printer *p, const Graph *graph, void (*print_body)(void *))
{
    put(p, " {\n");
    p->depth++;
    EACH (input, graph->inputs)
        printer_declaration(p, "input", *input);
    if (print_body)
        print_body(p->context);
    else
        print_weights_and_nodes(p, graph);
    size_t returned = (graph == p->model->graph ? model_returned(p->model) : graph->outputs).count;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        printer_indent(p);
        put(p, i < returned ? "output " : "output written ");
        print_reference(p, graph->outputs.items[i], p->operand_types);
        put(p, "\n");
    }
    p->depth--;
    printer_indent(p);
    put(p, "}");
}

static const char *spelling_of(Printer *p, const char *file)
{
    const char *as_read = map_get(&p->model->spellings, file);
    if (p->folder)
        return file[0] == '/' ? path_from(&p->arena, p->folder, file) : file;
    return as_read ? as_read : file;
}

void printer_version(Printer *p)
{
    text_format(p->out, "irlens %d %s", IR_TEXT_VERSION, DIALECTS[p->model->dialect].name);
    if (p->view)
        text_format(p->out, " view %s", p->view);
    put(p, "\n");
}

static void print_signature(Printer *p)
{
    SizeRanges ranges = model_ranges_in_use(&p->arena, p->model);
    EACH (range, ranges) {
        put_name(p, range->is_input ? "range %" : "range ", range->subject, "");
        if (range->least != INT64_MIN)
            text_format(p->out, " from %lld", (long long)range->least);
        if (range->most != INT64_MAX)
            text_format(p->out, " to %lld", (long long)range->most);
        put(p, "\n");
    }
    EACH (clause, p->model->signature.clauses)
        if (!clause_is_plain(clause)) {
            put_name(p, "call ", clause->name, " ");
            text_add_quoted(p->out, clause->text, strlen(clause->text));
            put(p, "\n");
        }
}

static void print_header(Printer *p)
{
    printer_version(p);
    EACH (opset, p->model->opsets) {
        put_name(p, "opset ", opset->domain, "");
        text_format(p->out, " %lld\n", (long long)opset->version);
    }
    print_signature(p);
    EACH_DATA (stored, p->model) {
        const char *file = stored->data->file;
        if (!prints_as_reference(stored->data) || map_get(&p->file_numbers, file))
            continue;
        const char *number = arena_format(&p->arena, "@%zu", p->file_numbers.count + 1),
                   *path = spelling_of(p, file);
        map_put(&p->arena, &p->file_numbers, file, number);
        text_format(p->out, "file %s ", number);
        text_add_quoted(p->out, path, strlen(path));
        put(p, "\n");
    }
}

void printer_model(Printer *p, void (*print_body)(void *))
{
    print_header(p);
    put_name(p, "\ngraph ", p->model->graph->name, "");
    print_graph(p, p->model->graph, print_body);
    put(p, "\n");
    EACH (function, p->model->functions) {
        put_name(p, function->kind == FUNCTION_OWN ? "\nfunction " : "\nreference ",
                 function->body->name, "(");
        print_args(p, function->parameters.items, function->parameters.count, NULL);
        put(p, ")");
        print_graph(p, function->body, NULL);
        put(p, "\n");
    }
}

void ir_print(Text *out, const Model *model)
{
    Printer p = {.out = out, .model = model};
    printer_model(&p, NULL);
    arena_free(&p.arena);
}

void ir_print_node_brief(Text *out, const Model *model, const Node *node)
{
    printer_call(&(Printer){.out = out, .model = model, .brief = true, .untyped = true}, node);
}

void ir_print_node_line(Text *out, const Model *model, const Node *node)
{
    printer_call(&(Printer){.out = out, .model = model, .brief = true}, node);
}

void ir_print_declaration_line(Text *out, const Model *model, const char *keyword,
                               const Value *value)
{
    print_declaration(&(Printer){.out = out, .model = model, .brief = true}, keyword, value);
}
