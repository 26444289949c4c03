// Dead code: nodes and weights that no output depends on.
#include "ir/schema/schema.h"
#include "passes/pass.h"

typedef struct Sweeper {
    PassRun *run;
    bool *live; // by value id
} Sweeper;

static void sweep_graph(Sweeper *s, Graph *graph);

static void keep_operand(void *context, Arg *arg)
{
    Sweeper *s = context;
    if (arg->kind == ARG_VALUE)
        s->live[arg->value->id] = true;
    else if (arg->kind == ARG_REGION)
        sweep_graph(s, arg->region);
}

static void sweep_graph(Sweeper *s, Graph *graph)
{
    values_mark(&graph->outputs, s->live);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const Node *node = graph->nodes.items[i];
        // An unknown operator with no result can only be there for what else it does.
        bool has_effect = !node_result(node) && !node_is_repeatable(node);
        if (has_effect || node_has_marked_result(node, s->live)) {
            node_each_arg(node, keep_operand, s);
        } else {
            pass_changed_node(s->run, node);
            graph->nodes.items[i] = NULL;
        }
    }
    graph_compact(graph);

    size_t kept = 0;
    EACH (weight, graph->weights)
        if (s->live[(*weight)->id])
            graph->weights.items[kept++] = *weight;
        else
            pass_changed(s->run, (*weight)->label);
    graph->weights.count = kept;
}

static void dce(PassRun *run)
{
    Sweeper s = {run, NEW_ARRAY(&run->scratch, bool, run->model->value_count)};
    sweep_graph(&s, run->model->graph);
    EACH (function, run->model->functions)
        sweep_graph(&s, function->body);
}

const Pass DCE_PASS = {"dce", "removes the nodes and weights that no output depends on", "removed",
                       dce};
