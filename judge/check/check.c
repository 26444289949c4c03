// The walk, which drives the stages of a check. Bind gives each value its captured tensor. Score
// computes a batch of nodes, each from the nearest captured values, and measures what was captured
// of their results. Blame turns the measurements into verdicts, and has each finding explained. The
// walk goes on from what was captured and not from its own values, so errors do not pile up.
#include "judge/bind/capture.h"
#include "judge/blame/blame.h"
#include "judge/check/walk.h"
#include "judge/explain/explain.h"
#include "judge/score/drift.h"
#include "runtime/infer.h"

const char *verdict_name(Verdict verdict)
{
    static const char *const NAMES[] = {"ok",       "wrong",     "imprecise",
                                        "overflow", "inherited", "unchecked"};
    return NAMES[verdict];
}

const char *precision_name(Precision precision)
{
    static const char *const NAMES[] = {"declared", "f32", "tf32", "f16", "bf16"};
    return NAMES[precision];
}

bool precision_parse(const char *name, Precision *precision, Error *error)
{
    for (Precision each = PRECISION_F32; each < PRECISION_COUNT; each++)
        if (same(precision_name(each), name)) {
            *precision = each;
            return true;
        }
    return FAIL(error, "'%s' is not one of: f32 tf32 f16 bf16", name);
}

static void note_uncovered(Checker *c, const Node *node, Map *listed)
{
    CheckReport *report = c->report;
    report->nodes_uncovered++;
    if (node->scope && node->scope->path[0] &&
        !map_put(&c->walk.arena, listed, node->scope->path, node))
        PUSH(&report->arena, report->uncovered_modules, node->scope->path);
}

static Precision stated_precision(const TensorSet *capture)
{
    for (Precision precision = PRECISION_F32; precision < PRECISION_COUNT; precision++)
        if (same(map_get(&capture->metadata, PRECISION_KEY), precision_name(precision)))
            return precision;
    return PRECISION_DECLARED;
}

// Which nodes the walk takes, by the ids of their results.
typedef struct Coverage {
    bool *needed;  // a captured value is computed from it
    bool *covered; // a whole one is, and not only a part of one
    bool *live;    // an output is
    Map listed;    // the modules that are known to be uncovered
} Coverage;

static const Node *needed_node(const Checker *c, const Coverage *coverage, size_t place)
{
    const Nodes *nodes = &c->model->graph->nodes;
    return place < nodes->count && node_has_marked_result(nodes->items[place], coverage->needed)
               ? nodes->items[place]
               : NULL;
}

// Gives the place after the batch's last node.
static size_t score_batch(ScoreQueue *queue, const Coverage *coverage, size_t place)
{
    Checker *c = queue->c;
    for (; place < c->model->graph->nodes.count && !queue_is_full(queue); place++) {
        const Node *node = needed_node(c, coverage, place);
        if (node) {
            pace_reach(&c->pace, place);
            queue_add(queue, node, needed_node(c, coverage, place + 1));
        }
    }
    queue_read(queue);
    return place;
}

static void blame_node(ScoreQueue *queue, const Node *node)
{
    Checker *c = queue->c;
    size_t judged = c->report->values.count;
    bool had_stopped = c->pace.has_stopped;
    c->options.drift &= !had_stopped;
    drift_follow(c, node);
    blame_follow(c, node);
    queue_take(queue, node);
    // What an interruption cut short may be half judged, so the node is gone over again, as
    // blocked.
    if (c->pace.has_stopped && !had_stopped) {
        c->report->values.count = judged;
        c->options.drift = false;
        blame_follow(c, node);
        queue_take_again(queue);
    }
}

static void blame_batch(ScoreQueue *queue, Coverage *coverage, size_t place, size_t end)
{
    Checker *c = queue->c;
    for (; place < end && !backend_failed(c->walk.backend); place++) {
        const Node *node = c->model->graph->nodes.items[place];
        follow_excused_overflow(c, node);
        if (needed_node(c, coverage, place))
            blame_node(queue, node);
        if (node_has_marked_result(node, coverage->live) &&
            !node_has_marked_result(node, coverage->covered))
            note_uncovered(c, node, &coverage->listed);
        frame_drop_finished(&c->walk, node, c->last_uses);
        frame_drop_finished(&c->drift, node, c->last_uses);
    }
    queue_end_batch(queue);
}

static void check_graph(Checker *c)
{
    const Graph *graph = c->model->graph;
    bool *needed = NEW_ARRAY(&c->walk.arena, bool, c->model->value_count);
    for (size_t id = 0; id < c->model->value_count; id++) {
        c->standings[id].captured = captured_as_pairs(c, c->standings[id].captured);
        needed[id] = c->standings[id].captured != NULL;
    }
    c->walk.is_scored = c->replay.is_scored =
        arena_copy(&c->walk.arena, needed, c->model->value_count * sizeof *needed);
    c->drift.is_scored = NEW_ARRAY(&c->walk.arena, bool, c->model->value_count);
    bool *covered = NEW_ARRAY(&c->walk.arena, bool, c->model->value_count);
    EACH (key, c->report->matching.keys)
        if ((*key)->value && !whole_of_part((*key)->value))
            covered[(*key)->value->id] = needed[(*key)->value->id];
    graph_mark_sources(graph, covered);
    graph_mark_sources(graph, needed);
    bool *live = NEW_ARRAY(&c->walk.arena, bool, c->model->value_count);
    values_mark(&graph->outputs, live);
    graph_mark_sources(graph, live);
    follow_settings(c);
    find_masks(c);
    find_fixed_types(c);
    ties_start(c);

    ScoreQueue queue;
    queue_open(&queue, c, blame_value);
    drift_start(c);
    pace_start(&c->pace, &c->walk, needed);
    c->replay.meter = c->drift.meter = c->walk.meter;
    c->last_uses = graph_last_uses(&c->walk.arena, c->model, graph);
    Coverage coverage = {needed, covered, live};
    for (size_t place = 0; place < graph->nodes.count && !backend_failed(c->walk.backend);) {
        size_t end = score_batch(&queue, &coverage, place);
        blame_batch(&queue, &coverage, place, end);
        place = end;
    }
}

static void checker_open(Checker *c, Model *model, const TensorSet *capture, const Backend *backend,
                         CheckOptions options, CheckReport *report)
{
    if (!options.precision)
        options.precision = report->stated = stated_precision(capture);
    *c = (Checker){.model = model,
                   .capture = capture,
                   .report = report,
                   .options = options,
                   .rules = rules_for(model, capture, options.precision)};
    report->settings = settings_of(capture, options.precision);
    frame_open(&c->walk, model, backend, c->rules);
    frame_open(&c->replay, model, backend_host(backend), c->rules);
    frame_open(&c->drift, model, backend, (Rules){.mode = MODE_BUDGET});
    c->standings = NEW_ARRAY(&c->walk.arena, Standing, model->value_count);
    c->blames = NEW_ARRAY(&c->walk.arena, Blame, model->value_count);
    c->tracer = tracer_for(&c->walk.arena, model);
}

static void checker_close(Checker *c)
{
    frame_close(&c->drift);
    frame_close(&c->replay);
    frame_close(&c->walk);
}

void check_matched(Model *model, const TensorSet *capture, const Backend *backend,
                   CheckOptions options, CheckReport *report)
{
    Checker c;
    checker_open(&c, model, capture, backend, options, report);
    take_keys(&c);
    check_graph(&c);
    checker_close(&c);
}

// False if it was interrupted.
static bool check_once(Model *model, const TensorSet *capture, const Backend *backend,
                       CheckOptions options, const Matching *by_names, CheckReport *report)
{
    Checker c;
    checker_open(&c, model, capture, backend, options, report);
    report->device = arena_string(&report->arena, backend->name);
    report->product = backend->product ? arena_string(&report->arena, backend->product) : NULL;
    report->step = capture->step;
    omit_all(&report->arena, &report->omissions, &capture->omissions);
    take_capture(&c, capture, by_names);
    if (!report->mismatch) {
        check_graph(&c);
        if (!c.pace.has_stopped)
            reject_after_judging(&c, capture);
    }
    if (!report->mismatch)
        require_outputs(&c);
    EACH (judged, report->values)
        report->counts[judged->verdict]++;
    checker_close(&c);
    return !c.pace.has_stopped;
}

static void check_without_names(Model *model, const TensorSet *capture, const Backend *backend,
                                CheckOptions options, CheckReport *report)
{
    CheckReport other = {0};
    check_once(model, capture, backend, options, &report->matching, &other);
    if (names_did_mislead(report, &other)) {
        check_report_free(report);
        *report = other;
    } else {
        check_report_free(&other);
    }
}

void check_as_it_stands(Model *model, const TensorSet *capture, const Backend *backend,
                        CheckOptions options, CheckReport *report)
{
    model_infer_types(model, backend, (Inference){0});
    if (!check_once(model, capture, backend, options, NULL, report) || backend_failed(backend))
        return;
    if (names_may_mislead(report))
        check_without_names(model, capture, backend, options, report);
    if (!backend_failed(backend))
        judge_undisturbed(model, capture, backend, options, report);
}

void check_report_free(CheckReport *report)
{
    arena_free(&report->arena);
    *report = (CheckReport){0};
}
