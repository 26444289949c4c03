// Dead code: nodes and weights that no output depends on.
#include "ir/schema/schema.h"
#include "ir/walk.h"
#include "passes/pass.h"

// `live` is by value id.
static void sweep_graph(PassRun *run, Graph *graph, bool *live)
{
    values_mark(&graph->outputs, live);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const Node *node = graph->nodes.items[i];
        // An unknown operator with no result can only be there for what else it does.
        bool has_effect = !node_result(node) && !node_is_repeatable(node);
        if (!has_effect && !node_has_marked_result(node, live)) {
            pass_changed_node(run, node);
            graph->nodes.items[i] = NULL;
            continue;
        }
        EACH_ARG (arg, node)
            if (arg->kind == ARG_VALUE)
                live[arg->value->id] = true;
            else if (arg->kind == ARG_REGION)
                sweep_graph(run, arg->region, live);
    }
    graph_compact(graph);

    size_t kept = 0;
    EACH (weight, graph->weights)
        if (live[(*weight)->id])
            graph->weights.items[kept++] = *weight;
        else
            pass_changed(run, (*weight)->label);
    graph->weights.count = kept;
}

static void dce(PassRun *run)
{
    bool *live = NEW_ARRAY(&run->scratch, bool, run->model->value_count);
    sweep_graph(run, run->model->graph, live);
    EACH (function, run->model->functions)
        sweep_graph(run, function->body, live);
}

const Pass DCE_PASS = {"dce", "removes the nodes and weights that no output depends on", "removed",
                       dce};
