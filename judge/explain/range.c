// The verdict `overflow`: the kernel is right, and the dtype cannot hold the true value.
#include "judge/explain/explain.h"
#include "runtime/ops/call.h"
#include "runtime/tensor/noise.h"

typedef struct Flow {
    bool *masks;   // by value id: it reaches a softmax
    bool *escapes; // it reaches anything else
    const Value *masking;
} Flow;

static void note_use(void *context, Value **use)
{
    Flow *flow = context;
    (*use == flow->masking ? flow->masks : flow->escapes)[(*use)->id] = true;
}

static const Value *masking_operand(const Node *node)
{
    const Call call = {.node = node};
    const Arg *arg = node->args.count ? node->args.items : NULL;
    if (op_has_parameter(node->op, "query")) { // attention, whose kernels each name the mask
        static const char *const MASKS[] = {"attn_mask", "attn_bias", "bias"};
        arg = NULL;
        for (size_t i = 0; i < COUNT_OF(MASKS) && !arg; i++)
            arg = call_arg(&call, MASKS[i]);
    }
    return arg && arg->kind == ARG_VALUE ? arg->value : NULL;
}

void find_masks(Checker *c)
{
    const Graph *graph = c->model->graph;
    size_t count = c->model->value_count;
    Flow flow = {NEW_ARRAY(&c->walk.arena, bool, count), NEW_ARRAY(&c->walk.arena, bool, count)};
    values_mark(&graph->outputs, flow.escapes);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const Node *node = graph->nodes.items[i];
        if (!node_result(node))
            continue;
        if (node_has_trait(node, TRAIT_MOVES) || node_has_trait(node, TRAIT_ADDS)) {
            if (node_has_marked_result(node, flow.escapes))
                node_mark_uses(node, flow.escapes);
            else if (node_has_marked_result(node, flow.masks))
                node_mark_uses(node, flow.masks);
        } else {
            flow.masking = node_has_trait(node, TRAIT_SOFTMAX) ? masking_operand(node) : NULL;
            node_each_use(node, note_use, &flow);
        }
    }
    for (size_t id = 0; id < count; id++)
        c->standings[id].only_masks = flow.masks[id] && !flow.escapes[id];
}

static Expr *saturated(Record *r, Expr *x, double largest)
{
    return MAP(r, FN_MAX, MAP(r, FN_MIN, x, expr_float(r, largest)), expr_float(r, -largest));
}

// Within its noise of the largest value, an element may or may not have overflowed. Taking an
// infinity as that value, on both sides, allows either.
static void saturate(Trial *trial)
{
    Record *r = &trial->eval.record;
    if (!trial->done || !trial->exact->is_float || !trial->captured->is_float)
        return;
    double largest = dtype_traits(trial->stored.range).largest;
    // The noise of a value far beyond the range must not reach back over all of it.
    Expr *variance = trial->variance, *most = expr_float(r, pow(largest / (2 * SCORE_LIMIT), 2));
    if (variance)
        variance = MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, trial->exact), variance,
                       noise_add(&trial->eval, MAP(r, FN_MIN, variance, most),
                                 noise_only_undecided(&trial->eval, variance)));
    Expr *agree = MAP(r, FN_EQUAL, trial->exact, trial->captured);
    trial->exact = MAP(r, FN_SELECT, agree, trial->exact, saturated(r, trial->exact, largest));
    trial->variance = variance;
    trial->captured =
        MAP(r, FN_SELECT, agree, trial->captured, saturated(r, trial->captured, largest));
}

static bool fits_limited(Checker *c, Span *span, Rules rules, const Judgement *j, Score *score,
                         double *resolution)
{
    if (REFUTED_BY_SAMPLE(span, j, fits_limited(c, span, rules, j, score, resolution)))
        return false;
    rules.thorough = rules.limited_range = true;
    // No answers at the ties fit an overflow, so the search has not found those of the other
    // elements. If nothing else has failed, they are noise again.
    bool settles_steps = span->settles_steps;
    const Score *tally = &j->tally;
    span->settles_steps &=
        tally->failed > tally->failed_plus_infinity + tally->failed_minus_infinity;
    Trial trial;
    trial_replay(&trial, c, span, rules);
    span->settles_steps = settles_steps;
    saturate(&trial);
    // An element that can no longer be judged has not been explained.
    bool fits = trial_clears(&trial) && trial.score.undecided <= j->tally.undecided;
    *score = trial.score;
    *resolution = fits ? trial_resolution(&trial) : NAN;
    trial_end(&trial, c, span);
    return fits;
}

// Keeps the finding aside, until the softmax shows whether it matters.
static void set_aside(Checker *c, const Span *span, const Judgement *j)
{
    Judgement *finding = arena_copy(&c->report->arena, j, sizeof *j);
    EACH (value, span->values)
        PUSH(&c->report->arena, finding->span, *value);
    // Wrong numbers upstream may be what does not fit, and they are a finding already.
    if (!blame_of(c, j->value)->upstream)
        blame_of(c, j->value)->excused = finding;
}

bool explain_by_range(Checker *c, Span *span, Judgement *j)
{
    Score score;
    double resolution = NAN;
    Rules as_in_pytorch = c->rules;
    as_in_pytorch.wide_numbers = true;
    if (!fits_limited(c, span, c->rules, j, &score, &resolution) &&
        !fits_limited(c, span, as_in_pytorch, j, &score, &resolution))
        return false;
    j->verdict = VERDICT_OVERFLOW;
    j->cause =
        (Cause){CAUSE_OVERFLOW,
                "The kernel did as the graph declares, but a true value on the way is outside the "
                "range of its dtype. Compute this step in a wider dtype, or scale its input."};
    if (standing_of(c, j->value)->only_masks && j->tally.failed == j->tally.failed_minus_infinity &&
        !j->tally.undecided) {
        set_aside(c, span, j);
    } else if (overflow_is_harmless(c, span)) {
        j->tally = score;
        j->resolution = resolution;
    } else {
        return true;
    }
    j->verdict = VERDICT_OK;
    j->cause = (Cause){0};
    j->score = sqrt(score.worst_squared);
    return true;
}

// Negative if the softmax cannot be computed.
static int64_t empty_rows(Checker *c, const Node *softmax, bool with_overflow)
{
    Rules rules = c->rules;
    rules.counts_empty_rows = true;
    rules.limited_range = with_overflow;
    Span span = span_find(c, node_result(softmax), !with_overflow);
    Observations seen;
    bool computed = span_observe(c, &span, rules, &seen);
    span_free(&span);
    return computed ? seen.empty_rows : -1;
}

static void settle_excused(Checker *c, const Node *softmax, Blame *mask)
{
    const Judgement *finding = mask->excused;
    int64_t rows = empty_rows(c, softmax, true);
    // A row that is empty with no overflow is the graph's own doing.
    if (rows == 0 || (rows > 0 && rows <= empty_rows(c, softmax, false)))
        return;
    EACH (j, c->report->values)
        if (j->value == finding->value && rows > 0 && !c->pace.has_stopped) {
            Judgement passing = *j;
            *j = *finding;
            j->key = passing.key;
            j->drift = passing.drift;
            mask->upstream = mask->non_finite_from = finding->value;
        } else if (j->value == finding->value && j->verdict == VERDICT_OK) {
            j->verdict = VERDICT_UNCHECKED;
            j->reason = "it overflows to minus infinity, and the softmax that it masks cannot be "
                        "computed";
        }
}

typedef struct Following {
    const Checker *c;
    const Judgement *excused;
} Following;

static void note_excused(void *context, Value **use)
{
    Following *following = context;
    if (!following->excused)
        following->excused = blame_of(following->c, *use)->excused;
}

void follow_excused_overflow(Checker *c, const Node *node)
{
    Following following = {c};
    node_each_use(node, note_excused, &following);
    if (!following.excused || !node_result(node))
        return;
    const Value *mask = node_has_trait(node, TRAIT_SOFTMAX) ? masking_operand(node) : NULL;
    if (mask && blame_of(c, mask)->excused)
        settle_excused(c, node, blame_of(c, mask));
    else
        EACH (output, node->outputs)
            if (*output)
                blame_of(c, *output)->excused = following.excused;
}
