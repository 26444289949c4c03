// The main graph for Graphviz. Modules are clusters, and a weight is a line of the node that uses
// it.
#include "ir/outline/modules.h"
#include "ir/walk.h"
#include "report/document.h"
#include "report/graph_views.h"

enum { MAX_LINE = 200 }; // Graphviz refuses a long string

typedef struct Drawing {
    Text *out;
    const Model *model;
    Arena arena;
    const char **sources; // by value id: what an edge from it starts at
    bool *is_weight;      // likewise
    size_t clusters;
} Drawing;

// One line of a label, as a string of its own. Graphviz gives meaning to \N and to &amp; in it.
static void put_label_line(Drawing *d, const char *line)
{
    const char *start = printable(&d->arena, line), *c = start;
    text_add(d->out, "\"");
    for (; *c && (c < start + MAX_LINE || (*c & 0xC0) == 0x80); c++) {
        text_add(d->out, *c == '"' || *c == '\\' ? "\\" : "");
        text_add_char(d->out, *c);
        text_add(d->out, *c == '&' ? "amp;" : "");
    }
    text_add(d->out, *c ? "...\\n\"" : "\\n\"");
}

static void put_value(Drawing *d, const char *name, const Value *value)
{
    put_label_line(d, arena_format(&d->arena, "%s: %s", name,
                                   type_text(&d->arena, &d->model->symbols, &value->type)));
}

static void put_node(Drawing *d, size_t place)
{
    const Node *node = d->model->graph->nodes.items[place];
    const char *id = arena_format(&d->arena, "n%zu", place);
    text_format(d->out, "%s [label=", id);
    put_label_line(d, arena_substring(&d->arena, node->op, op_short_length(node->op)));
    EACH_RESULT (result, node) {
        d->sources[result->id] = id;
        text_add(d->out, " + ");
        put_value(d, result->name, result);
    }
    EACH_OPERAND (operand, node)
        if (d->is_weight[operand->id]) {
            text_add(d->out, " + ");
            put_value(d, arena_format(&d->arena, "with %s", after_last(operand->label, '.')),
                      operand);
        }
    text_add(d->out, "]\n");
}

// Modules that hold nothing but one other share its cluster.
static void put_module(Drawing *d, const Module *module)
{
    EACH (place, module->nodes)
        put_node(d, *place);
    EACH (child, module->children) {
        const Module *inner = *child;
        const char *name = inner->name;
        while (!inner->nodes.count && inner->children.count == 1) {
            inner = inner->children.items[0];
            name = arena_format(&d->arena, "%s.%s", name, inner->name);
        }
        text_format(d->out, "subgraph cluster_%zu {\nlabel=", d->clusters++);
        put_label_line(d, inner->class_name[0]
                              ? arena_format(&d->arena, "%s (%s)", name, inner->class_name)
                              : name);
        text_add(d->out, "\n");
        put_module(d, inner);
        text_add(d->out, "}\n");
    }
}

static const char *put_terminal(Drawing *d, const char *kind, size_t place, const Value *value)
{
    const char *id = arena_format(&d->arena, "%s%zu", kind, place);
    text_format(d->out, "%s [style=\"rounded,filled\" fillcolor=lightblue label=", id);
    put_value(d, value->name, value);
    text_add(d->out, "]\n");
    return id;
}

void report_graph_dot(Text *out, const Model *model)
{
    const Graph *graph = model->graph;
    Drawing d = {out, model};
    d.sources = NEW_ARRAY(&d.arena, const char *, model->value_count);
    d.is_weight = NEW_ARRAY(&d.arena, bool, model->value_count);
    values_mark(&graph->weights, d.is_weight);
    text_add(out, "digraph {\n"
                  "graph [fontname=Helvetica fontsize=11 labeljust=l color=gray]\n"
                  "node [fontname=Helvetica fontsize=10 shape=box]\n");
    for (size_t i = 0; i < graph->inputs.count; i++)
        d.sources[graph->inputs.items[i]->id] =
            put_terminal(&d, "input", i, graph->inputs.items[i]);
    put_module(&d, module_tree(&d.arena, model));
    for (size_t i = 0; i < graph->nodes.count; i++)
        EACH_OPERAND (operand, graph->nodes.items[i])
            if (d.sources[operand->id])
                text_format(out, "%s -> n%zu\n", d.sources[operand->id], i);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const Value *output = graph->outputs.items[i];
        const char *id = put_terminal(&d, "output", i, output);
        if (d.sources[output->id])
            text_format(out, "%s -> %s\n", d.sources[output->id], id);
    }
    text_add(out, "}\n");
    arena_free(&d.arena);
}
