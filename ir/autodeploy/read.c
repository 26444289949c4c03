// A dump, line by line: headings, inputs, calls and outputs.
//
// The first GraphModule is the graph, and each other is a function. A name that no line defines is
// an absent weight, known by that name alone. Nothing is inferred: "? : unknown" is the unknown
// type, and a tuple, a SymInt or a dtype that we do not know is kept as written. An address such as
// " at 0x7f..." is left out, as it differs from run to run. A write in place is followed only to
// the later readers of the first operand, and not through a view.
#include "ir/autodeploy/autodeploy.h"
#include "ir/autodeploy/reader.h"
#include "ir/schema/schema.h"
#include "ir/walk.h"

static const char MODULE[] = "GraphModule:", MODULE_COUNT[] = "GraphModules found:";

static void require_output_line(DumpReader *r)
{
    if (r->graph)
        error_set(r->error, "the GraphModule '%s' has no output line; the dump may be cut short",
                  r->graph->name);
}

static void start_graph(DumpReader *r, const char *name)
{
    Model *model = r->model;
    require_output_line(r);
    r->graph = graph_new(model, same(name, "(root)") ? "main" : model_intern(model, name));
    r->values = (Map){0};
    if (model->graph)
        PUSH(&model->arena, model->functions, ((LocalFunction){.body = r->graph}));
    else
        model->graph = r->graph;
}

static void read_heading(DumpReader *r, char *heading, int64_t *announced)
{
    if (starts_with(heading, MODULE))
        start_graph(r, cut_blanks(heading + strlen(MODULE)));
    else if (starts_with(heading, MODULE_COUNT) &&
             !parse_int(cut_blanks(heading + strlen(MODULE_COUNT)), announced))
        error_set(r->error, "expected a number after '%s'", MODULE_COUNT);
}

// The target may have parentheses of its own: functools.partial(f, 1)(%x : 2 : torch.int64).
static char *find_arguments(char *call)
{
    char *opening = call + length_outside_brackets(call, "(");
    if (!*opening)
        return NULL;
    char *closing = opening + 1 + length_outside_brackets(opening + 1, ")");
    return starts_with(closing, ")(")    ? closing + 1
           : starts_with(closing, ")>(") ? closing + 2
                                         : opening;
}

static void read_call(DumpReader *r, char *call, Value *result)
{
    char *opening = ends_with(call, ")") ? find_arguments(call) : NULL;
    if (!opening || opening == call) {
        error_set(r->error, "expected a call after '%%%s ='", result->name);
        return;
    }
    call[strlen(call) - 1] = '\0';
    const char *target = without_addresses(r->model, call, (size_t)(opening - call));
    Node *node = node_new(r->model, autodeploy_operator(r->model, target));
    node->args = dump_read_arguments(r, opening + 1);
    node_add_output(r->model, node, result);
    PUSH(&r->model->arena, r->graph->nodes, node);
}

// "NAME : SHAPE : DTYPE", or with "= CALL" after the name.
static void read_definition(DumpReader *r, char *line)
{
    size_t length = dump_name_length(line);
    Value *value = value_new(r->model, arena_substring(&r->model->arena, line, length));
    const char *dtype = cut_at_last_colon(line), *shape = cut_at_last_colon(line);
    char *rest = cut_blanks(line + length);
    if (!length || !shape || !shape[0] || !dtype[0] || (rest[0] && rest[0] != '=')) {
        error_set(r->error, "expected '%%NAME : SHAPE : DTYPE' or '%%NAME = CALL : SHAPE : DTYPE'; "
                            "the dump may be cut short");
        return;
    }
    value->type = autodeploy_type(r->model, shape, dtype);
    if (rest[0])
        read_call(r, cut_blanks(rest + 1), value);
    else
        PUSH(&r->model->arena, r->graph->inputs, value);
    const Value *earlier = map_put(&r->scratch, &r->values, value->name, value);
    if (earlier)
        error_set(r->error, "%%%s is %s", value->name,
                  earlier->data ? "used before it is defined" : "defined twice");
}

// An editor may drop the last newline, so its lack alone does not show that names were lost.
static bool outputs_look_whole(const Graph *graph)
{
    const Value *last = NULL;
    EACH (node, graph->nodes)
        if (!node_result(*node)->type.container)
            last = node_result(*node);
    bool gives_last = !last;
    EACH (output, graph->outputs) {
        if ((*output)->data)
            return false;
        gives_last |= *output == last;
    }
    return gives_last && graph->outputs.count;
}

static void read_latest(Value **versions, Value **use)
{
    Value *latest = *use;
    while (versions[latest->id])
        latest = versions[latest->id];
    if (latest != *use)
        versions[(*use)->id] = latest;
    *use = latest;
}

// Whatever reads a tensor after a write in place reads that node's result, so that a change in
// their order shows.
static void follow_writes(Model *model, Graph *graph)
{
    Arena scratch = {0};
    Value **versions = NEW_ARRAY(&scratch, Value *, model->value_count);
    EACH (node, graph->nodes) {
        EACH_USE (use, *node)
            read_latest(versions, use);
        if (op_writes_in_place((*node)->op) && node_operand(*node, 0))
            versions[node_operand(*node, 0)->id] = node_result(*node);
    }
    EACH (output, graph->outputs)
        read_latest(versions, output);
    arena_free(&scratch);
}

static void read_outputs(DumpReader *r, const char *names, bool has_newline)
{
    EACH_OPERAND (output, &(Node){.args = dump_read_arguments(r, names)})
        PUSH(&r->model->arena, r->graph->outputs, output);
    if (!has_newline && (ends_with(names, ",") || !outputs_look_whole(r->graph)))
        error_set(r->error, "the output line has no end; the dump may be cut short");
    if (!r->error->failed)
        follow_writes(r->model, r->graph);
    r->graph = NULL;
}

static void read_statement(DumpReader *r, char *line, bool has_newline)
{
    bool is_output = same(line, "output") || starts_with(line, "output ");
    if (!r->model->graph)
        start_graph(r, "main");
    if (line[0] != '%' && !is_output)
        error_set(r->error, "expected '%%NAME' or 'output', and found '%.24s'", line);
    else if (!r->graph)
        error_set(r->error, "expected '# %s NAME' after an output line", MODULE);
    else if (is_output)
        read_outputs(r, line + strlen("output"), has_newline);
    else
        read_definition(r, line + 1);
}

// Makes each run of spaces and tabs one space.
static char *squeezed(char *line)
{
    char *end = line;
    for (const char *c = line; *c; c++)
        if (!strchr(" \t", *c) || (end > line && end[-1] != ' '))
            *end++ = (char)(*c == '\t' ? ' ' : *c);
    *end = '\0';
    return line;
}

static void read_lines(DumpReader *r, char *text, int64_t *announced)
{
    for (size_t number = 1; *text && !r->error->failed; number++) {
        bool has_newline = strpbrk(text, "\r\n");
        char *line = cut_blanks(squeezed(cut_line(&text)));
        if (line[0] == '#')
            read_heading(r, cut_blanks(line + 1), announced);
        else if (line[strspn(line, "=")])
            read_statement(r, line, has_newline);
        error_locate(r->error, "line %zu", number);
    }
}

bool autodeploy_recognise(Bytes bytes)
{
    bytes = bytes_trimmed(bytes);
    // One graph that was pasted without its heading starts with an input.
    if (bytes_start_with(bytes, "%")) {
        do
            bytes = bytes_after(bytes, 1);
        while (bytes.size && is_word_char((char)bytes.start[0]));
        return bytes_start_with(bytes, " : ");
    }
    while (bytes_start_with(bytes, "="))
        bytes = bytes_trimmed(bytes_after(bytes, 1));
    if (!bytes_start_with(bytes, "#"))
        return false;
    bytes = bytes_trimmed(bytes_after(bytes, 1));
    return bytes_start_with(bytes, "Transform:") || bytes_start_with(bytes, "GraphModule");
}

bool autodeploy_read(Model *model, Bytes bytes, Error *error)
{
    if (memchr(bytes.start, '\0', bytes.size))
        return FAIL(error, "the text holds a NUL character");
    model->dialect = DIALECT_FX;
    model->is_text = true;
    PUSH(&model->arena, model->opsets, ((Opset){AUTODEPLOY_OPSET, 1}));

    DumpReader r = {.model = model, .error = error};
    int64_t announced = 1;
    read_lines(&r, bytes_as_string(&r.scratch, bytes_without_bom(bytes)), &announced);
    require_output_line(&r);
    size_t graphs = model->graph ? 1 + model->functions.count : 0;
    if ((int64_t)graphs < MAX(announced, 1))
        error_set(error, "it has %zu of its %lld GraphModules; the dump may be cut short", graphs,
                  (long long)MAX(announced, 1));
    arena_free(&r.scratch);
    return !error->failed;
}
