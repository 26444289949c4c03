// Drift: the graph is also run from its inputs alone, exactly, to show how error accumulates.
#include "judge/score/drift.h"
#include "judge/score/span.h"

static void bind_sources(Checker *c, const Values *values)
{
    EACH (value, *values)
        if (standing_of(c, *value)->captured)
            bind_captured(c, &c->drift, *value);
}

void drift_start(Checker *c)
{
    if (!c->options.drift)
        return;
    c->drift.drops_noise = true;
    bind_sources(c, &c->model->graph->inputs);
    bind_sources(c, &c->model->graph->weights);
}

// What cannot be computed is taken from the capture, so drift then counts from there.
void drift_follow(Checker *c, const Node *node)
{
    if (!c->options.drift || frame_execute(&c->drift, node, &(Error){0}) == OUTCOME_DONE)
        return;
    EACH (output, node->outputs) {
        const Data *captured = *output ? standing_of(c, *output)->captured : NULL;
        if (captured && data_is_readable(captured))
            frame_bind(&c->drift, *output, &captured->view, captured->view.dtype);
    }
}

double drift_of(Checker *c, const Value *value)
{
    if (!c->drift.held[value->id] || !data_is_readable(standing_of(c, value)->captured))
        return NAN;
    Trial trial;
    trial_begin(&trial, c, &c->drift, value);
    double drift =
        trial_score(&trial) && trial.exact->is_float ? score_relative_error(&trial.score) : NAN;
    trial_end(&trial, c, NULL);
    return drift;
}
