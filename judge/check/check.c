// The walk: each node is computed from the nearest captured values, its captured results are
// judged, and the walk goes on from those and not from its own.
#include "judge/check/checker.h"
#include "runtime/infer.h"
#include "runtime/inputs.h"
#include "runtime/interpreter/node_rules.h"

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

static bool is_said_to_be_rounded(Checker *c, const Value *input)
{
    return map_get(&c->capture->metadata,
                   arena_format(&c->walk.arena, ROUNDED_KEY "%s", input->name));
}

// Our own capture has the very tensor that autocast narrowed, and that the next kernel got.
static bool is_as_autocast_left_it(Checker *c, const Value *value, DType stored)
{
    return rules_autocast_format(&c->rules, value).range == stored &&
           (value->producer ? same(map_get(&c->capture->metadata, ORIGIN_KEY), OUR_ORIGIN)
                            : !is_said_to_be_rounded(c, value));
}

// A framework may hand on more bits than it stores, so a narrow result of arithmetic is only a
// rounded copy of what the next kernel gets. The types under 16 bits are what they say they are.
static Tensor traits_of_capture(Checker *c, const Value *value)
{
    const Held *computed = c->walk.held[value->id];
    DType stored = standing_of(c, value)->captured->view.dtype;
    Tensor traits =
        computed ? computed->traits
                 : (Tensor){.dtype = value->type.dtype ? dtype_part(value->type.dtype) : stored};
    bool is_exact = value->producer ? computed && !held_has_noise(computed) && !traits.copy.bits
                                    : !is_said_to_be_rounded(c, value);
    int bits = dtype_traits(traits.dtype).bits;
    traits.copy = (Format){0};
    if (is_as_autocast_left_it(c, value, stored))
        return traits;
    if (dtype_is_float(traits.dtype) && stored != traits.dtype)
        traits.copy =
            format_coarser(format_of(stored), bits == 16 ? format_of(traits.dtype) : traits.copy);
    else if (bits == 16 && !is_exact)
        traits.copy = format_of(traits.dtype);
    return traits;
}

// Its other elements can then be trusted, and what goes wrong with them is a finding of its own.
static bool is_off_only_where_not_finite(const Judgement *j)
{
    const Score *tally = &j->tally;
    return (tally->failed || tally->undecided_agreeing) && !tally->undecided &&
           tally->failed ==
               tally->failed_nan + tally->failed_plus_infinity + tally->failed_minus_infinity;
}

static void go_on_from_capture(Checker *c, const Value *value, const Judgement *j)
{
    Standing *standing = standing_of(c, value);
    const Value *fault = verdict_is_finding(j->verdict) ? value : j->origin;
    if (fault && !shapes_equal(&j->captured.shape, &j->expected)) {
        // Nothing can be computed from it. What then fails from our own value is inherited.
        standing->captured = NULL;
        standing->blamed = standing->suspect = fault;
        return;
    }
    standing->blocked = NULL;
    standing->blamed = NULL;
    standing->suspect = standing->suspect || !is_off_only_where_not_finite(j) ? fault : NULL;
    standing->spoiler =
        fault && (j->tally.captured_nan || j->tally.captured_infinite) ? fault : NULL;
    bind_captured(c, &c->walk, value);
}

static void settle_key(Checker *c, const Key *key, Observations seen)
{
    const Value *value = key->value;
    Standing *standing = standing_of(c, value);
    standing->key = key;
    // A module inside may give an output's elements, in a shape of its own.
    bool is_as_stored =
        standing->has_fixed_rank && !(key->module && key->module[0]) && key->way != WAY_CONTENT;
    standing->captured = captured_as_pairs(c, is_as_stored ? data_as_stored(c, key) : key->data);
    if (c->walk.held[value->id] && !is_as_stored)
        standing->captured = with_batch_axis_as_in(&c->walk.arena, standing->captured,
                                                   &c->walk.held[value->id]->value.view.shape);
    Judgement j = {.value = value,
                   .verdict = VERDICT_UNCHECKED,
                   .score = NAN,
                   .resolution = NAN,
                   .captured = data_type(standing->captured),
                   .expected = standing->captured->view.shape};
    standing->traits = traits_of_capture(c, value);
    if (!data_is_readable(standing->captured))
        j.reason = arena_format(&c->report->arena, "%s tensors are not supported",
                                dtype_name(j.captured.dtype));
    else if (standing->blocked)
        j.reason = standing->blocked;
    else if (value->producer || (value->data && value->data->view.base))
        j = judge_value(c, value, seen);
    portray_finding(c, &j);
    j.key = key;
    judge_dtype(c, &j);
    vouch_for_span(c, &j);
    j.is_rounded_copy = standing->traits.copy.bits;
    j.is_constant = standing->traits.constant;
    j.drift = c->options.drift && value->producer ? drift_of(c, value) : NAN;
    // A weight is listed only if it is not the model's.
    if (value->producer || verdict_is_finding(j.verdict) || (value->folded && j.reason))
        PUSH(&c->report->arena, c->report->values, j);
    if (j.verdict == VERDICT_UNCHECKED && key->way == WAY_CONTENT && j.tally.failed)
        standing->captured = NULL;
    else
        go_on_from_capture(c, value, &j);
}

static void settle_captured(Checker *c, const Value *value, Observations seen)
{
    for (const Key *key = standing_of(c, value)->key; key; key = key->next)
        settle_key(c, key, seen);
}

// A buffer as the step found it is given, as an input is, and need not be what the model stores.
static bool is_state(const Value *weight, const Standing *standing)
{
    return starts_with(standing->key->name, STATE_PREFIX) && data_is_readable(standing->captured) &&
           !shapes_conflict(&standing->captured->view.shape, &weight->type.shape);
}

static void settle_sources(Checker *c)
{
    EACH (input, c->model->graph->inputs) {
        Standing *standing = standing_of(c, *input);
        if (standing->captured) {
            standing->traits = traits_of_capture(c, *input);
            bind_captured(c, &c->walk, *input);
        } else if (!(*input)->data) {
            standing->blocked = arena_format(
                &c->report->arena, "the capture lacks the input '%s'%s", (*input)->name,
                c->report->unmatched.count ? "; if it has it under another name, say so with --map"
                                           : "");
        }
    }
    EACH (weight, c->model->graph->weights) {
        Standing *standing = standing_of(c, *weight);
        if (standing->captured && is_state(*weight, standing)) {
            standing->traits = traits_of_capture(c, *weight);
            bind_captured(c, &c->walk, *weight);
        } else if (standing->captured) {
            settle_captured(c, *weight, (Observations){0});
        } else if (!(*weight)->data->view.base) {
            standing->blocked =
                arena_format(&c->report->arena, "a weight is absent: %s", (*weight)->data->absence);
        }
    }
}

typedef struct Inheritance {
    const Checker *c;
    Standing from_operands;
} Inheritance;

static void inherit(void *context, Value **use)
{
    Inheritance *inheritance = context;
    Standing *total = &inheritance->from_operands;
    const Standing *operand = standing_of(inheritance->c, *use);
    total->blocked = total->blocked ? total->blocked : operand->blocked;
    total->suspect = total->suspect ? total->suspect : operand->suspect;
    total->spoiler = total->spoiler ? total->spoiler : operand->spoiler;
}

static void prefetch(void *context, Value **value)
{
    Checker *c = context;
    const Data *captured = standing_of(c, *value)->captured;
    const Data *data = captured ? captured : (*value)->data;
    if (data && data_is_readable(data))
        mirrors_prefetch(&c->walk.mirrors, c->walk.backend, &data->view);
}

// While a device computes one node, the host sends it what the next one will read.
static void prefetch_node(Checker *c, const Node *node)
{
    node_each_use(node, prefetch, c);
    EACH (output, node->outputs)
        if (*output)
            prefetch(c, output);
}

// `next` may be NULL.
static void check_node(Checker *c, const Node *node, const Node *next)
{
    Inheritance inheritance = {
        c, {.blocked = c->pace.has_stopped ? "the check was interrupted" : NULL}};
    node_each_use(node, inherit, &inheritance);
    Standing *inherited = &inheritance.from_operands;
    Error error = {0};
    c->walk.seen = (Observations){0};
    Outcome outcome = inherited->blocked ? OUTCOME_DONE : execute_with_ties(c, node, &error);
    if (outcome == OUTCOME_UNSUPPORTED && strstr(error.text, node->op))
        inherited->blocked = arena_string(&c->report->arena, error.text);
    else if (outcome != OUTCOME_DONE)
        inherited->blocked =
            arena_format(&c->report->arena, "%s cannot be computed: %s", node->op, error.text);
    if (next && c->walk.backend->host)
        prefetch_node(c, next);

    EACH (output, node->outputs) {
        if (!*output)
            continue;
        Standing *standing = standing_of(c, *output);
        standing->blocked = inherited->blocked;
        standing->suspect = inherited->suspect;
        standing->spoiler = inherited->spoiler;
        if (standing->captured)
            settle_captured(c, *output, c->walk.seen);
    }
}

static void restore_keys(Checker *c, const Value *value)
{
    Standing *standing = standing_of(c, value);
    standing->key = c->report->matching.by_value[value->id];
    standing->captured = standing->key ? standing->key->data : NULL;
}

// What an interruption cut short may be half judged, so the node is gone over again, as blocked.
static void visit_node(Checker *c, size_t place, const Node *next)
{
    const Node *node = c->model->graph->nodes.items[place];
    size_t judged = c->report->values.count;
    if (pace_reach(&c->pace, place)) {
        drift_follow(c, node);
        check_node(c, node, next);
    }
    if (c->pace.has_stopped) {
        c->report->values.count = judged;
        c->options.drift = false;
        EACH (output, node->outputs)
            if (*output)
                restore_keys(c, *output);
        check_node(c, node, NULL);
    }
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
    graph_mark_sources(graph, needed);
    bool *live = NEW_ARRAY(&c->walk.arena, bool, c->model->value_count);
    values_mark(&graph->outputs, live);
    graph_mark_sources(graph, live);
    follow_settings(c);
    find_masks(c);
    find_fixed_types(c);
    ties_start(c);
    Map listed = {0};

    settle_sources(c);
    drift_start(c);
    pace_start(&c->pace, &c->walk, needed);
    c->replay.meter = c->drift.meter = c->walk.meter;
    c->last_uses = graph_last_uses(&c->walk.arena, c->model, graph);
    for (size_t i = 0; i < graph->nodes.count && !backend_failed(c->walk.backend); i++) {
        const Node *node = graph->nodes.items[i];
        const Node *next = i + 1 < graph->nodes.count ? graph->nodes.items[i + 1] : NULL;
        follow_excused_overflow(c, node);
        if (node_has_marked_result(node, needed)) {
            visit_node(c, i, next && node_has_marked_result(next, needed) ? next : NULL);
        } else if (node_has_marked_result(node, live)) {
            note_uncovered(c, node, &listed);
        }
        frame_drop_finished(&c->walk, node, c->last_uses);
        frame_drop_finished(&c->drift, node, c->last_uses);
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
                       CheckOptions options, bool distrusts_names, CheckReport *report)
{
    Checker c;
    checker_open(&c, model, capture, backend, options, report);
    report->device = arena_string(&report->arena, backend->name);
    report->product = backend->product ? arena_string(&report->arena, backend->product) : NULL;
    report->step = capture->step;
    omit_all(&report->arena, &report->omissions, &capture->omissions);
    take_capture(&c, capture, distrusts_names);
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
    check_once(model, capture, backend, options, true, &other);
    if (names_did_mislead(model, report, &other)) {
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
    if (!check_once(model, capture, backend, options, false, report) || backend_failed(backend))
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
