// The lines of one change: its two sides as IR text, and the notes on how it joins the rest.
//
// They must decide without the graphs at hand. So a constant's elements stand where it is read, and
// a value whose label differs between the graphs is said to be the same.
#include "ir/text/printer.h"
#include "ir/walk.h"
#include "report/diff_report.h"

enum { MOST_READERS = 3 };

// NULL unless the value is a constant that a line has room for.
static const Data *setting_of(Arena *arena, const Value *value)
{
    const Data *data = value->producer ? constant_node_data(arena, value->producer) : value->data;
    return data_is_setting(data) ? data : NULL;
}

// An exporter numbers its constants, and the same number is another constant in the other graph.
static bool is_named_by_exporter(const Value *constant)
{
    return constant->producer || starts_with(constant->name, "val_") ||
           starts_with(constant->name, "scalar_tensor");
}

// What follows a %: "axes=[0, 2]". A constant whose name says nothing takes the % back: "[0, 2]".
static void put_label(void *arena, Text *out, const Value *value)
{
    const Data *data = setting_of(arena, value);
    if (data && is_named_by_exporter(value))
        out->length--;
    else
        text_format(out, "%s%s", value->label, data ? "=" : "");
    if (data)
        put_small_tensor(out, &data->view);
}

// With its source line, unless that is `known`.
static const char *line_of_node(Arena *arena, const Model *model, const Node *node,
                                const char *known)
{
    Text line = {0};
    Printer printer = {&line, model, .brief = true, .put_label = put_label, .context = arena};
    printer_call(&printer, node);
    if (!same(node->line, known))
        printer_source_line(&printer, node);
    return text_finish(&line, arena);
}

Lines lines_of_side(Arena *arena, const Model *model, const Change *change, const ChangeSide *side)
{
    Lines lines = {0};
    EACH (value, side->values)
        if (change->kind == CHANGE_OUTPUT)
            PUSH(arena, lines,
                 arena_format(arena, "output %%%s: %s", (*value)->label,
                              type_text(arena, &model->symbols, &(*value)->type)));
        else if (!side->nodes.count || !setting_of(arena, *value))
            PUSH(arena, lines,
                 value_line(arena, model, change->kind == CHANGE_INPUT ? "input" : "weight",
                            *value));
    // A lone node's line is the site's, or the same one before the source was edited.
    EACH (node, side->nodes)
        PUSH(arena, lines,
             line_of_node(arena, model, side->shown ? side->shown : *node,
                          side->nodes.count > 1 ? change->site->line : (*node)->line));
    return lines;
}

void put_name_of_node(Text *out, const Node *node)
{
    const Value *result = node_result(node);
    if (result)
        put(out, "%%%s", result->label);
    else
        put(out, "%.*s", (int)op_short_length(node->op), node->op);
}

// Whether a rewrite has one result, which kept its label, so that its lines say it all.
static bool is_evident(const Change *change)
{
    const Replacement *only = change->boundary.count == 1 ? change->boundary.items : NULL;
    return only && change->a.nodes.count && change->b.nodes.count &&
           same(only->a->label, only->b->label);
}

// "%halves.1 stands for the old %high, read by %neg"
static const char *replacement_line(Arena *arena, const Replacement *replacement)
{
    Text line = {0};
    const Nodes *readers = &replacement->readers;
    text_add(&line, "%");
    put_label(arena, &line, replacement->b);
    text_add(&line, " stands for the old %");
    put_label(arena, &line, replacement->a);
    for (size_t i = 0; list_goes_on(&line, ", read by ", i, readers->count, MOST_READERS); i++)
        put_name_of_node(&line, readers->items[i]);
    text_add(&line, replacement->is_output ? ", and is an output" : "");
    return text_finish(&line, arena);
}

// Labels count a module's nodes, so a new node moves the labels of those after it.
static void add_relabelled(Arena *arena, Lines *notes, const GraphDiff *diff, const Change *change)
{
    Map seen = {0};
    EACH (node, change->b.nodes) {
        EACH_OPERAND (operand, *node) {
            const Value *old = diff->b_to_a[operand->id];
            if (old && !same(old->label, operand->label) && !setting_of(arena, operand) &&
                !map_put(arena, &seen, operand->label, operand))
                PUSH(arena, *notes,
                     arena_format(arena, "%%%s was %%%s", operand->label, old->label));
        }
        EACH_RESULT (result, *node)
            map_put(arena, &seen, result->label, result);
    }
}

// A node that did not change, but without which the replacement cannot be judged. May be NULL.
static const Node *context_of(const Change *change, const Replacement *replacement)
{
    const Node *producer = replacement->b->producer;
    if (change->kind != CHANGE_REWIRED)
        return replacement->partial_reader;
    return change->form == FORM_OPERANDS_SWAPPED || !producer || node_is_constant(producer)
               ? NULL
               : producer;
}

Lines notes_of_change(Arena *arena, const GraphDiff *diff, const Change *change)
{
    Lines notes = {0};
    for (const char *rest = change_note(arena, change); rest && *rest; rest += *rest == '\n') {
        PUSH(arena, notes, arena_substring(arena, rest, strcspn(rest, "\n")));
        rest += strcspn(rest, "\n");
    }
    EACH (replacement, change->boundary) {
        if (change->kind != CHANGE_REWIRED && !is_evident(change))
            PUSH(arena, notes, replacement_line(arena, replacement));
        const Node *context = context_of(change, replacement);
        if (context)
            PUSH(arena, notes,
                 arena_format(arena, "where %s", line_of_node(arena, diff->b, context, NULL)));
    }
    if (change->a.nodes.count)
        add_relabelled(arena, &notes, diff, change);
    return notes;
}

void put_place(Text *out, const Change *change)
{
    if (change->site && change->site->line)
        put(out, " at %s", change->site->line);
    if (module_of_change(change))
        put(out, " in %s", module_of_change(change));
}

Hunk hunk_of_change(Arena *arena, const GraphDiff *diff, const Change *change)
{
    Text note = {0};
    put_place(&note, change);
    Lines notes = notes_of_change(arena, diff, change);
    EACH (line, notes)
        text_format(&note, "\n%s", *line);
    return (Hunk){printable(arena, change_title(arena, diff, change)),
                  printable_lines(arena, &note), lines_of_side(arena, diff->a, change, &change->a),
                  lines_of_side(arena, diff->b, change, &change->b)};
}
