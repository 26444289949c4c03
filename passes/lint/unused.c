// Nodes, weights and inputs that no output depends on.
#include "ir/walk.h"
#include "passes/lint/linter.h"

typedef struct Sweep {
    Linter *l;
    bool *live;     // by value id
    bool is_broken; // an output depends on a stand-in, and so on who knows what
} Sweep;

static void mark_value(Sweep *s, const Value *value)
{
    s->live[value->id] = true;
    s->is_broken |= value->stand_in != STAND_IN_NONE;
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
            EACH_ARG (arg, graph->nodes.items[i]) {
                if (arg->kind == ARG_VALUE)
                    mark_value(s, arg->value);
                else if (arg->kind == ARG_REGION)
                    mark_graph(s, arg->region);
            }
}

static void report_values(Sweep *s, const Values *values, const char *kind)
{
    EACH (value, *values)
        if (!s->live[(*value)->id])
            lint_add(s->l, LEVEL_WARNING, NULL, *value, "no output depends on this %s", kind);
}

static void report_graph(Sweep *s, const Graph *graph)
{
    report_values(s, &graph->weights, "weight");
    EACH (node, graph->nodes) {
        if (!is_live(s, *node))
            lint_add(s->l, LEVEL_WARNING, *node, NULL, "no output depends on this node");
        EACH_ARG (arg, *node)
            if (arg->kind == ARG_REGION && is_live(s, *node))
                report_graph(s, arg->region);
    }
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
        if (function->kind == FUNCTION_OWN)
            report_graph(&s, function->body);
}
