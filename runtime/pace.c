// The share of a walk that is done, by work and not by nodes, since one matrix product may outweigh
// a hundred others. The work of each node is estimated once, and only if a watcher asks. Within a
// node the record's meter counts what has been computed.
#include "runtime/pace.h"

#define COST_OF_A_NODE 2000.0 // in elements
#define COST_OF_A_BUDGET 4.0  // times that of the values

// Its work is then done with that of a later node.
static bool is_put_off(const Pace *pace, const Frame *shapes, const Node *node)
{
    const Value *result = node_result(node);
    const Held *held = result ? shapes->held[result->id] : NULL;
    return held && held->kind == HOLDS_TENSOR && shape_is_static(&held->value.view.shape) &&
           frame_defers(pace->frame, result, &held->value.view.shape) &&
           !pace->frame->is_scored[result->id];
}

// The lowerings run without data, so no operator needs an estimate of its own.
static double *estimate_work(const Pace *pace)
{
    Model *model = pace->frame->model;
    const Graph *graph = model->graph;
    double *before = NEW_ARRAY(&pace->frame->arena, double, graph->nodes.count + 1);
    Meter meter = {0};
    Frame shapes;
    frame_open(&shapes, model, pace->frame->backend, (Rules){.mode = MODE_SHAPES});
    shapes.meter = &meter;
    EACH (input, graph->inputs)
        frame_share(&shapes, *input, pace->frame->held[(*input)->id]);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        if (!pace->needed || node_has_marked_result(node, pace->needed))
            frame_execute(&shapes, node, &(Error){0});
        meter.work += COST_OF_A_NODE;
        before[i + 1] = is_put_off(pace, &shapes, node) ? before[i] : meter.work;
        frame_leave_node(&shapes, node);
    }
    frame_close(&shapes);
    return before;
}

static double share_done(void *context)
{
    Pace *pace = context;
    if (!pace->work_before)
        pace->work_before = estimate_work(pace);
    const double *before = pace->work_before;
    double cost = pace->frame->rules.mode == MODE_BUDGET ? COST_OF_A_BUDGET : 1;
    return MIN(before[pace->node] + pace->meter.work / cost, before[pace->node + 1]) /
           before[pace->frame->model->graph->nodes.count];
}

static bool may_go_on(Meter *meter)
{
    Pace *pace = (Pace *)meter;
    const Watcher *watcher = &backend_host(pace->frame->backend)->watcher;
    pace->has_stopped =
        pace->has_stopped || !watcher->may_go_on(watcher->context, share_done, pace);
    return !pace->has_stopped;
}

void pace_start(Pace *pace, Frame *frame, const bool *needed)
{
    bool is_watched = backend_host(frame->backend)->watcher.may_go_on;
    *pace = (Pace){{.may_go_on = may_go_on}, frame, needed};
    frame->meter = is_watched ? &pace->meter : NULL;
}

bool pace_reach(Pace *pace, size_t node)
{
    pace->node = node;
    pace->meter.work = 0;
    return !pace->frame->meter || may_go_on(&pace->meter);
}
