// The walk, which wires the stages together. Bind has given each value its captured tensor. Score
// computes a batch of nodes, each from the nearest captured values, and measures what was captured
// of their results. Blame turns the measurements into verdicts, and has each finding explained. The
// walk goes on from what was captured and not from its own values, so errors do not pile up.
//
// With --drift the graph is also run from its inputs alone, exactly, to show how they would.
#include "judge/check/walk.h"
#include "judge/blame/blame.h"
#include "judge/check/run.h"
#include "judge/requests/requests.h"

enum { MOST_ELEMENTS_IN_A_PORTRAIT = 1 << 27 }; // a gigabyte of exact values

typedef struct Walk {
    CheckOptions options; // as far as they still hold
    Replayer replayer;
    ScoreQueue queue;
    Blamer blamer;
    Inquiry inquiry;
    Frame drift;
    Pace pace;
    const Nodes *nodes;
    bool *is_needed; // by value id: a captured value is computed from it
} Walk;

// What cannot be computed is taken from the capture, so drift then counts from there.
static void follow_drift(Walk *w, const Node *node)
{
    if (!w->options.drift || frame_execute(&w->drift, node, &(Error){0}) == OUTCOME_DONE)
        return;
    EACH_RESULT (result, node) {
        const View *captured = captured_view(standing_of(&w->replayer, result));
        if (captured)
            frame_bind(&w->drift, result, captured, captured->dtype);
    }
}

static double drift_of(Walk *w, const Value *value)
{
    if (!w->options.drift || !value->producer || !w->drift.held[value->id] ||
        !data_is_readable(standing_of(&w->replayer, value)->captured))
        return NAN;
    Trial trial;
    trial_begin(&trial, w->replayer.standings, &w->drift, value);
    double drift =
        trial_score(&trial) && trial.exact->is_float ? score_relative_error(&trial.score) : NAN;
    trial_end(&trial);
    return drift;
}

// A finding's errors can be drawn only while the queue still holds the exact value.
static void portray_finding(Walk *w, Judgement *j)
{
    if (!verdict_is_finding(j->verdict) || !w->options.portraits ||
        shape_count(&j->expected) > MOST_ELEMENTS_IN_A_PORTRAIT)
        return;
    w->options.portraits--;
    Trial trial;
    View exact;
    trial_begin(&trial, w->replayer.standings, &w->queue.frame, j->value);
    if (trial_fetch(&trial, &exact))
        j->portrait =
            portrait_of(w->replayer.arena, &standing_of(&w->replayer, j->value)->captured->view,
                        &exact, backend_host(w->replayer.device)->threads);
    trial_end(&trial);
}

static void take_measurement(void *context, const Measurement *measurement)
{
    Walk *w = context;
    Judgement j = judge_value(&w->blamer, measurement);
    explain_by_run(&w->inquiry, &j);
    portray_finding(w, &j);
    if (w->options.request && verdict_is_finding(j.verdict))
        find_wrong_tokens(&w->replayer, w->options.request, &j);
    j.drift = drift_of(w, j.value);
    enter_judgement(&w->blamer, j);
}

static const Node *needed_node(const Walk *w, size_t place)
{
    const Node *node = place < w->nodes->count ? w->nodes->items[place] : NULL;
    return node && node_has_marked_result(node, w->is_needed) ? node : NULL;
}

// Gives the place after the batch's last node.
static size_t score_batch(Walk *w, size_t place)
{
    for (; place < w->nodes->count && !queue_is_full(&w->queue); place++)
        if (needed_node(w, place)) {
            pace_reach(&w->pace, place);
            queue_add(&w->queue, w->nodes->items[place], needed_node(w, place + 1));
        }
    queue_read(&w->queue);
    return place;
}

static void blame_node(Walk *w, const Node *node)
{
    size_t judged = w->blamer.judgements->count;
    bool had_stopped = w->pace.has_stopped;
    w->options.drift &= !had_stopped;
    follow_drift(w, node);
    follow_findings(&w->blamer, node);
    queue_take(&w->queue, node);
    // What an interruption cut short may be half judged, so the node is gone over again, as
    // blocked.
    if (w->pace.has_stopped && !had_stopped) {
        w->blamer.judgements->count = judged;
        w->options.drift = false;
        follow_findings(&w->blamer, node);
        queue_take_again(&w->queue);
    }
}

static void blame_batch(Walk *w, size_t place, size_t end)
{
    for (; place < end && !backend_failed(w->replayer.device); place++) {
        const Node *node = w->nodes->items[place];
        follow_excused_overflow(&w->blamer, node);
        if (needed_node(w, place))
            blame_node(w, node);
        frame_leave_node(&w->queue.frame, node);
        if (w->options.drift)
            frame_leave_node(&w->drift, node);
    }
    queue_end_batch(&w->queue);
}

static void start_drift_from(Walk *w, const Values *sources)
{
    EACH (value, *sources)
        if (w->options.drift && standing_of(&w->replayer, *value)->captured)
            bind_captured(w->replayer.standings, &w->drift, *value);
}

// The tables go in `scratch`.
static void open_stages(Walk *w, Arena *scratch, const Check *check, CheckReport *report)
{
    Model *model = check->model;
    size_t count = model->value_count;
    Precision precision = check->options.precision;
    w->replayer =
        (Replayer){&report->arena, check->backend, rules_for(model, check->capture, precision),
                   standings_of(scratch, model, check->capture, &report->matching, precision)};
    replayer_open(&w->replayer, model);
    follow_settings(&w->replayer, &report->settings);
    w->blamer = (Blamer){&w->replayer, &w->pace, &report->values, NEW_ARRAY(scratch, Blame, count),
                         NEW_ARRAY(scratch, bool, count)};
    w->inquiry = (Inquiry){&w->replayer, check, report};
    w->blamer.precedents.causes.effort_of_check = report->effort_of_check =
        effort_of_check(w->replayer.frame.model, &report->matching);
    w->queue = (ScoreQueue){&w->replayer,
                            &check->capture->metadata,
                            report->unmatched.count > 0,
                            check->options.tolerances,
                            &w->pace,
                            take_measurement,
                            w};
    w->is_needed = arena_copy(scratch, w->replayer.frame.is_scored, count * sizeof(bool));
    graph_mark_sources(model->graph, w->is_needed);
    queue_open(&w->queue);

    frame_open(&w->drift, model, check->backend, (Rules){.mode = MODE_BUDGET});
    w->drift.is_scored = NEW_ARRAY(scratch, bool, count);
    w->drift.drops_noise = true;
    start_drift_from(w, &model->graph->inputs);
    start_drift_from(w, &model->graph->weights);
    pace_start(&w->pace, &w->queue.frame, w->is_needed);
    w->replayer.frame.meter = w->drift.meter = w->queue.frame.meter;
}

bool walk_graph(const Check *check, CheckReport *report)
{
    Arena scratch = {0};
    Walk w = {check->options, .nodes = &check->model->graph->nodes};
    open_stages(&w, &scratch, check, report);
    for (size_t place = 0, end; place < w.nodes->count && !backend_failed(check->backend);
         place = end) {
        end = score_batch(&w, place);
        blame_batch(&w, place, end);
    }
    inquiry_close(&w.inquiry);
    report->effort_of_search = w.blamer.precedents.causes.effort;
    frame_close(&w.drift);
    frame_close(&w.replayer.frame);
    frame_close(&w.queue.frame);
    arena_free(&scratch);
    return !w.pace.has_stopped;
}
