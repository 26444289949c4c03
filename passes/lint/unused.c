// Nodes, weights and inputs that no output depends on.
#include "passes/lint/linter.h"

typedef struct Sweep {
    Linter *l;
    bool *live;     // by value id
    bool is_broken; // an output depends on a stand-in, and so on who knows what
} Sweep;

static void mark_graph(Sweep *s, const Graph *graph);

static void mark_value(Sweep *s, const Value *value)
{
    s->live[value->id] = true;
    s->is_broken |= value->stand_in != STAND_IN_NONE;
}

static void mark_operand(void *context, Arg *arg)
{
    if (arg->kind == ARG_VALUE)
        mark_value(context, arg->value);
    else if (arg->kind == ARG_REGION)
        mark_graph(context, arg->region);
}

// A node with no result, such as an assertion, is there for what else it does.
static bool is_live(const Sweep *s, const Node *node)
{
    return !node_result(node) || node_has_marked_result(node, s->live);
}

static void mark_graph(Sweep *s, const Graph *graph)
{
    EACH (output, graph->outputs)
        mark_value(s, *output);
    for (size_t i = graph->nodes.count; i-- > 0;)
        if (is_live(s, graph->nodes.items[i]))
            node_each_arg(graph->nodes.items[i], mark_operand, s);
}

static void report_values(Sweep *s, const Values *values, const char *kind)
{
    EACH (value, *values)
        if (!s->live[(*value)->id])
            lint_add(s->l, LEVEL_WARNING, NULL, *value, "no output depends on this %s", kind);
}

static void report_graph(Sweep *s, const Graph *graph);

static void report_region(void *context, Arg *arg)
{
    if (arg->kind == ARG_REGION)
        report_graph(context, arg->region);
}

static void report_graph(Sweep *s, const Graph *graph)
{
    report_values(s, &graph->weights, "weight");
    EACH (node, graph->nodes)
        if (is_live(s, *node))
            node_each_arg(*node, report_region, s);
        else
            lint_add(s->l, LEVEL_WARNING, *node, NULL, "no output depends on this node");
}

void lint_unused(Linter *l)
{
    const Model *model = l->model;
    Sweep s = {l, NEW_ARRAY(l->arena, bool, model->value_count)};
    mark_graph(&s, model->graph);
    EACH (function, model->functions)
        mark_graph(&s, function->body);
    if (s.is_broken)
        return;
    report_values(&s, &model->graph->inputs, "input"); // a region must take what its node gives it
    report_graph(&s, model->graph);
    EACH (function, model->functions)
        report_graph(&s, function->body);
}
