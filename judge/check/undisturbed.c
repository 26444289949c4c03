// Judging the outputs of a run that recorded nothing else. Recording a value stops the engine from
// fusing across it, so the recorded run may be right where the real one is not.
//
// The recorded run has been judged, node by node. As a rule the two differ by no more than its own
// roundings add up to, and that is known at no cost. Only an output that differs by more is walked
// to again, with the values between hidden: first along any narrowed stretch that the capture has,
// as that gives the shorter span, and then from the inputs.
#include "judge/check/walk.h"
#include "judge/compare/sketch.h"
#include "runtime/tensor/noise.h"

// Each rounding to codes has ties, which spread. A span with more is undecided throughout, and it
// costs several checks to find that out.
enum { MOST_DECIDABLE_ROUNDINGS = 8 };

// These are relative. Past the first, agreement would prove nothing, as with any budget. Healthy
// runs of a quantised transformer differ by 10% and more, so there it is only asked that they be
// related.
#define MOST_VARIANCE_OF_FLOATS pow(RESOLUTION_LIMIT / SCORE_LIMIT, 2)
#define MOST_VARIANCE_OF_CODES pow(RESOLUTION_LIMIT, 2)

// Standard deviations, in codes. An activation's outliers set its scale, and leave most elements
// only a few codes. A sample that shows fewer still has missed those that carry the value.
#define USUAL_SPREAD_OF_CODES 5.0
#define LEAST_SPREAD_OF_CODES 3.0

typedef struct SecondRun {
    Arena scratch;
    const Check *check;
    Model *model;
    CheckReport *report;
    const Value **faults;     // by value id: a finding that it is, or is computed from
    VEC(const Key *) doubted; // the outputs that rounding does not plainly account for
} SecondRun;

static bool *ancestors_of(SecondRun *r, const Value *value)
{
    bool *marks = NEW_ARRAY(&r->scratch, bool, r->model->value_count);
    marks[value->id] = true;
    graph_mark_sources(r->model->graph, marks);
    return marks;
}

static void trace_faults(SecondRun *r)
{
    r->faults = NEW_ARRAY(&r->scratch, const Value *, r->model->value_count);
    EACH (j, r->report->values)
        if (verdict_is_finding(j->verdict))
            r->faults[j->value->id] = j->value;
    EACH (node, r->model->graph->nodes) {
        const Value *fault = NULL;
        EACH_OPERAND (operand, *node)
            fault = fault ? fault : r->faults[operand->id];
        EACH_RESULT (result, *node)
            if (fault)
                r->faults[result->id] = fault;
    }
}

static double variance_of_codes(const SecondRun *r, const Value *codes)
{
    const Key *key = r->report->matching.by_value[codes->id];
    if (!key || !data_is_readable(key->data))
        return USUAL_SPREAD_OF_CODES * USUAL_SPREAD_OF_CODES;
    Sketch sketch = sketch_of(&key->data->view);
    double count = (double)MAX(1, MIN(sketch.count, SKETCH_SIZE)), sum = 0, square_sum = 0;
    for (size_t i = 0; i < SKETCH_SIZE; i++) {
        sum += sketch.samples[i];
        square_sum += sketch.samples[i] * sketch.samples[i];
    }
    return fmax(square_sum / count - pow(sum / count, 2),
                LEAST_SPREAD_OF_CODES * LEAST_SPREAD_OF_CODES);
}

// The relative variance of rounding to codes, if the node does that to a computed float; or 0.
static double noise_of_quantising(const SecondRun *r, const Node *node)
{
    const Value *result = node_result(node), *operand = node_operand(node, 0);
    if (!result || !operand || !operand->producer || !dtype_is_float(operand->type.dtype))
        return 0;
    DType dtype = result->type.dtype;
    return dtype_traits(dtype).bits > 8 ? 0
           : dtype_is_float(dtype)      ? pow(format_unit(format_of(dtype)), 2)
           : dtype_is_integer(dtype)    ? 1 / (12 * variance_of_codes(r, result))
                                        : 0;
}

// The relative errors of the recorded run on the way to a value, added as variances.
typedef struct Allowance {
    double measured; // those that it made
    double variance; // and those that it was allowed
    size_t roundings_to_codes;
} Allowance;

// Rounding to codes is exact in each run by itself, but a
// last bit before it moves a code, and that moves more: two healthy runs end up a code apart.
static Allowance allowance_for(SecondRun *r, const Value *value)
{
    const bool *leads_there = ancestors_of(r, value);
    Allowance total = {0};
    EACH (j, r->report->values) {
        if (!leads_there[j->value->id] || j->verdict != VERDICT_OK || !j->tally.summed)
            continue;
        total.measured +=
            j->tally.square_sum > 0 ? j->tally.error_square_sum / j->tally.square_sum : 0;
        total.variance += pow(j->resolution / j->tally.threshold, 2);
    }
    total.measured = fmin(total.measured, MOST_VARIANCE_OF_FLOATS);
    total.variance = fmin(total.variance, MOST_VARIANCE_OF_FLOATS);
    EACH (node, r->model->graph->nodes) {
        double noise =
            node_has_marked_result(*node, leads_there) ? noise_of_quantising(r, *node) : 0;
        total.variance = fmin(total.variance + noise, MOST_VARIANCE_OF_CODES);
        total.roundings_to_codes += noise > 0;
    }
    return total;
}

// A median, so that a few huge elements, such as a mask's, cannot hide the errors of the rest.
static double typical_size(const View *view)
{
    Sketch sketch = sketch_of(view);
    return sketch_magnitude(&sketch, 0.5);
}

// Whether the two runs differ as if by that relative variance, in each element and in the mean. An
// element that is small by cancellation has the error of a typical one.
static bool runs_agree(const SecondRun *r, const Key *key, double variance)
{
    const View *recorded = &key->twin->data->view, *undisturbed = &key->data->view;
    if (!data_is_readable(key->data) || !dtype_is_float(recorded->dtype) ||
        undisturbed->dtype != recorded->dtype ||
        !shapes_equal(&recorded->shape, &undisturbed->shape))
        return false;
    Record *record = &(Record){backend_host(r->check->backend), &r->model->symbols};
    Expr *x = expr_array(record, &(Array){.view = *recorded});
    Expr *square = MAP(record, FN_ADD, MAP(record, FN_MUL, x, x),
                       expr_float(record, pow(typical_size(recorded), 2)));
    Score score = {0};
    bool agree = record_score(record, x, MAP(record, FN_MUL, square, expr_float(record, variance)),
                              expr_array(record, &(Array){.view = *undisturbed}), &score) &&
                 !score.failed && !score.undecided &&
                 score.score_square_sum <= (double)score.summed;
    record_free(record);
    return agree;
}

// It goes after the recorded run's judgement of the same value.
static void add_judgement(SecondRun *r, Judgement j)
{
    CheckReport *report = r->report;
    j.next = (Values){0}; // to capture one of those would hide the fault
    size_t place = report->values.count;
    for (size_t i = 0; i < report->values.count; i++)
        place = report->values.items[i].value == j.value ? i + 1 : place;
    PUSH(&report->arena, report->values, j);
    Judgement *slot = &report->values.items[place];
    memmove(slot + 1, slot, (report->values.count - 1 - place) * sizeof j);
    *slot = j;
    report->counts[j.verdict]++;
}

// Walks through the values that `by_value` has keys for. What it returns lives in the first report.
static CheckReport walk_again(SecondRun *r, const Key **by_value)
{
    CheckReport again = {.arena = r->report->arena,
                         .matching = r->report->matching,
                         .settings = r->report->settings};
    again.matching.by_value = by_value;
    walk_graph(r->check, &again);
    r->report->arena = again.arena;
    return again;
}

// A stretch that passes says nothing of the rest of the run, so only a finding counts.
static void judge_stretch(SecondRun *r, const Key *stretch)
{
    const bool *leads_there = ancestors_of(r, stretch->value);
    const Matching *matching = &r->report->matching;
    const Key **by_value = NEW_ARRAY(&r->scratch, const Key *, r->model->value_count);
    Map hidden = names_listed(&r->scratch, r->check->capture, stretch->name); // from that run
    EACH (key, matching->keys) {
        const Value *value = (*key)->value;
        if (way_finds_value((*key)->way) && value && leads_there[value->id] &&
            !map_get(&hidden, (*key)->name))
            by_value[value->id] = matching->by_value[value->id];
    }
    by_value[stretch->value->id] = stretch;
    CheckReport again = walk_again(r, by_value);
    EACH (j, again.values)
        if (j->key == stretch && verdict_is_finding(j->verdict))
            add_judgement(r, *j);
    trace_faults(r);
}

static void note_inherited(SecondRun *r, const Key *key)
{
    Judgement j = judgement_new(key, data_type(key->data));
    j.verdict = VERDICT_INHERITED;
    j.expected = j.captured.shape;
    j.origin = r->faults[key->value->id];
    if (j.origin != key->value)
        add_judgement(r, j);
}

// So long a span is often undecided, by a tie or by an operator that irlens lacks. What the
// recorded run was allowed is then the only measure that there is.
static void take_whole_verdict(SecondRun *r, Judgement j)
{
    bool is_decided = verdict_is_finding(j.verdict) || (j.origin && r->faults[j.origin->id]);
    if (j.verdict == VERDICT_OK ||
        (!is_decided && runs_agree(r, j.key, allowance_for(r, j.value).variance)))
        return;
    if (!is_decided) {
        j.reason = arena_format(&r->report->arena,
                                "an undisturbed run gives other numbers, by more than rounding, "
                                "and from the inputs alone %s",
                                j.reason ? j.reason : "an earlier output is off already");
        j.verdict = VERDICT_UNCHECKED;
        j.origin = NULL;
    }
    add_judgement(r, j);
    if (verdict_is_finding(j.verdict))
        r->faults[j.value->id] = j.value;
}

static bool agrees_through_codes(SecondRun *r, const Key *key)
{
    Allowance allowance = allowance_for(r, key->value);
    return allowance.roundings_to_codes > MOST_DECIDABLE_ROUNDINGS &&
           runs_agree(r, key, allowance.variance);
}

static void judge_from_inputs(SecondRun *r)
{
    const Graph *graph = r->model->graph;
    const Key *const *recorded = r->report->matching.by_value;
    const Key **by_value = NEW_ARRAY(&r->scratch, const Key *, r->model->value_count);
    bool any = false;
    EACH (key, r->doubted)
        if (r->faults[(*key)->value->id]) {
            note_inherited(r, *key);
        } else if (!agrees_through_codes(r, *key)) {
            by_value[(*key)->value->id] = *key;
            any = true;
        }
    if (!any)
        return;
    EACH (input, graph->inputs)
        by_value[(*input)->id] = recorded[(*input)->id];
    EACH (weight, graph->weights)
        by_value[(*weight)->id] = recorded[(*weight)->id];
    CheckReport again = walk_again(r, by_value);
    EACH (j, again.values)
        if (j->key->way == WAY_UNDISTURBED)
            take_whole_verdict(r, *j);
}

// One that comes after a finding of the recorded run can be judged once that is mended.
static bool is_to_judge(const SecondRun *r, const Key *key, const char *prefix)
{
    return key->way == WAY_UNDISTURBED && starts_with(key->name, prefix) && key->value &&
           key->value->producer && !r->faults[key->value->id];
}

void judge_undisturbed(const Check *check, CheckReport *report)
{
    SecondRun r = {.check = check, .model = check->model, .report = report};
    trace_faults(&r);
    EACH (key, report->matching.keys)
        if (is_to_judge(&r, *key, UNDISTURBED_PREFIX) &&
            !runs_agree(&r, *key, allowance_for(&r, (*key)->value).measured))
            PUSH(&r.scratch, r.doubted, *key);
    EACH (key, report->matching.keys)
        if (r.doubted.count && is_to_judge(&r, *key, NARROWED_PREFIX))
            judge_stretch(&r, *key);
    judge_from_inputs(&r);
    arena_free(&r.scratch);
}
