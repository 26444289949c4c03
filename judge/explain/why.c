// Hands a span to the search for causes, and gives the verdict that goes with what is found.
//
// The search runs on the host. In a large value it starts with a sample around the worst element,
// which has failing elements by construction, and computes the whole only to verify a hypothesis or
// to look for a pattern. A value that passes is looked at too if its errors follow its values, as
// those of truncation or an n - 1 variance do in 16 bits, and those of rounding do not.
#include "judge/explain/explain.h"
#include "runtime/interpreter/node_rules.h"
#include "runtime/ops/operators.h"

enum { FEWEST_FOR_A_BIAS = 1024, MOST_NODES_FOR_A_BIAS = 4, TIMES_TO_BE_KNOWN = 3 };
enum { MOST_ELEMENTS = 1 << 25 };       // of which the exact values and the budget are kept whole
#define LEAST_CORRELATION_OF_A_BIAS 0.3 // between the errors and the values
// As root-mean-square scores. A rounded alpha gives every element up to 1.2, and the result's own
// rounding gives each about 0.4 or more.
#define MOST_SHARED_SCORE 1.8
#define LEAST_OWN_SCORE 0.3

typedef enum Seeking {
    SEEK_KERNELS, // these two are hypotheses, on a sample
    SEEK_RESULTS,
    SEEK_ANYTHING,
    SEEK_TIGHTLY, // likewise, but within the tight budget, which costs a fraction of the full one
    SEEK_BIAS
} Seeking;

// The span's exact value with its budget, or its sample's, for the caller to release.
static Held *exact_value(Checker *c, Span *span, Rules rules)
{
    Trial trial;
    trial_replay(&trial, c, span, rules);
    Held *exact = NULL;
    if (trial.done) {
        Held held = held_computed(&trial.eval, t_with(&trial.eval, &(Tensor){.dtype = DTYPE_F64},
                                                      trial.exact, trial.variance));
        held_assign(&exact, eval_failed(&trial.eval) ? NULL : &held);
    }
    trial_end(&trial, c, span);
    return exact;
}

// `*is_screened` is as a subgraph has it, and a search on a sample sets it.
static Cause investigate(Checker *c, Span *span, Seeking seeking, bool *is_screened)
{
    const View *captured = &standing_of(c, span->value)->captured->view;
    if (!span->is_sampled && shape_count(&captured->shape) > MOST_ELEMENTS)
        return (Cause){0};
    Rules rules = c->rules;
    rules.thorough = seeking != SEEK_BIAS && seeking != SEEK_TIGHTLY;
    rules.terms |= rules.thorough ? TERMS_OF_A_FAULTY_KERNEL : 0;
    Held *exact = exact_value(c, span, rules);
    c->replay.backend = backend_host(c->replay.backend); // the search reads what it computes
    if (!exact)
        return (Cause){0};

    Arena *arena = &c->report->arena;
    Evidence evidence = {.captured = *captured};
    if (!array_fetch(&exact->value, &evidence.exact, &(Error){0}) ||
        !array_fetch(&exact->noise, &evidence.variance, &(Error){0})) {
        held_assign(&exact, NULL);
        return (Cause){0};
    }
    Subgraph subgraph = {&c->replay, span->nodes, span->value};
    span_bind_sources(c, span);
    Cause cause;
    if (span->is_sampled) {
        evidence.captured = view_of_box(*captured, &span->sample);
        subgraph.sample = &span->sample;
        subgraph.captured = captured;
        cause = cause_from_sample(arena, &evidence, &subgraph, &c->cause_memory,
                                  seeking == SEEK_RESULTS);
        *is_screened = subgraph.is_screened;
    } else if (seeking == SEEK_BIAS) {
        subgraph.nodes.count = span->lowerings & 1U << LOWERING_NORM ? span->nodes.count : 0;
        cause = cause_of_bias(arena, &evidence, subgraph);
    } else {
        evidence.input = sole_input(c, span->value, &captured->shape);
        subgraph.is_screened = *is_screened;
        cause = cause_from_nodes(arena, &evidence, subgraph, &c->cause_memory);
    }
    frame_drop_nodes(&c->replay, &span->nodes);
    held_assign(&exact, NULL);
    view_note_read(captured);
    return cause;
}

static Cause investigate_sample(Checker *c, Span *span, const Judgement *finding, Seeking seeking,
                                bool *is_screened)
{
    if (!span_narrow(span, finding, SAMPLE_TO_MEASURE))
        return (Cause){0};
    Cause cause = investigate(c, span, seeking, is_screened);
    span_widen(span, true);
    return cause;
}

// Otherwise the elements that a fault has spared may be beyond the tight budget too.
static bool has_kept_to_tight_budget(const Checker *c)
{
    EACH (j, c->report->values)
        if (j->verdict == VERDICT_OK && j->terms.count)
            return false;
    return true;
}

// A pattern is one of all the elements, so it is sought only if no faulty kernel fits the sample.
Cause cause_in_span(Checker *c, Span *span, const Judgement *finding)
{
    const Backend *backend = c->replay.backend;
    c->replay.backend = backend_host(backend);
    bool is_screened = false;
    Cause cause = investigate_sample(c, span, finding, SEEK_KERNELS, &is_screened);
    if (!cause.kind && is_screened && has_kept_to_tight_budget(c))
        cause = investigate(c, span, SEEK_TIGHTLY, &is_screened);
    if (!cause.kind)
        cause = investigate(c, span, SEEK_ANYTHING, &is_screened);
    if (!cause.kind && is_screened)
        cause = investigate_sample(c, span, finding, SEEK_RESULTS, &is_screened);
    c->replay.backend = backend;
    return cause;
}

// A hypothesis fits within the declared budget, and so outranks a narrower dtype, which fits by
// loosening that. An engine's precision shows in many nodes, and is soon taken as known.
void explain_wrong(Checker *c, Span *span, Judgement *j)
{
    if (explain_by_term(c, span, j, true) || explain_by_pole(c, span, j))
        return;
    Agreement weak = explain_by_weak_totals(c, span, j);
    if (weak == AGREES_FULLY)
        return;
    bool is_narrower = weak || explain_by_precision(c, span, j);
    if (is_narrower && c->times_narrower[j->cause.precision] >= TIMES_TO_BE_KNOWN)
        return;
    Cause cause = cause_in_span(c, span, j);
    if (cause.kind) {
        j->cause = cause;
        j->verdict = cause.kind == CAUSE_PRECISION ? VERDICT_IMPRECISE : VERDICT_WRONG;
    } else if (is_narrower) {
        c->times_narrower[j->cause.precision]++;
    } else if (!explain_by_term(c, span, j, false)) {
        explain_by_effective_bits(c, span, j);
    }
}

static bool is_narrow(const Checker *c, const Value *value, DType dtype)
{
    Format stored = rules_storage_of(&c->rules, value, dtype);
    return stored.bits && stored.bits <= format_of(DTYPE_F16).bits;
}

bool may_be_biased(const Checker *c, const Judgement *j)
{
    const Score *s = &j->tally;
    return j->value->producer && is_narrow(c, j->value, standing_of(c, j->value)->traits.dtype) &&
           s->summed >= FEWEST_FOR_A_BIAS &&
           fabs(s->error_value_sum) >
               LEAST_CORRELATION_OF_A_BIAS * sqrt(s->error_square_sum * s->square_sum);
}

// As in x·(1 + w) with a small w: a correct rounding on the way can move every result one way.
static bool rounds_more_than_once(Checker *c, const Span *span)
{
    int roundings = 0;
    EACH (value, span->values) {
        DType dtype = (*value)->type.dtype;
        roundings += (dtype == DTYPE_UNKNOWN || is_narrow(c, *value, dtype)) &&
                     !node_has_trait((*value)->producer, TRAIT_MOVES);
    }
    return roundings > 1;
}

// Whether the errors are one factor on the values, larger than the roundings that all elements of a
// product can share. What is left must vary, as elements that are all alike do round alike.
static bool is_scaled(const Score *s)
{
    double along = s->error_value_sum * s->error_value_sum / s->square_sum;
    return along > MOST_SHARED_SCORE * MOST_SHARED_SCORE * s->variance_sum &&
           s->error_square_sum - along > LEAST_OWN_SCORE * LEAST_OWN_SCORE * s->variance_sum;
}

static bool is_a_sum(Checker *c, Span *span)
{
    Observations seen;
    return span_observe(c, span, c->rules, &seen) &&
           seen.lowerings & (1U << LOWERING_SUM | 1U << LOWERING_CONVOLUTION);
}

// FP8 tensor cores do shrink a sum.
static void judge_scaled_sum(Checker *c, Span *span, Judgement *j)
{
    Rules rules = c->rules;
    if (clears_with_terms(c, span, j, &rules)) {
        note_terms(c, j, rules.terms & ~c->rules.terms);
    } else {
        j->verdict = VERDICT_WRONG;
        explain_wrong(c, span, j);
    }
}

// Healthy values come here too, so the first look at a product is on the walk's device. Anything
// else takes the host less time than the copies would. A finding is the CPU's.
void judge_bias(Checker *c, Span *span, Judgement *j)
{
    if (rounds_more_than_once(c, span))
        return;
    EACH (value, span->values)
        span->lowerings |= standing_of(c, *value)->lowerings;
    const Backend *device =
        span_has_product(span) ? c->walk.backend : backend_host(c->walk.backend);
    if (span->nodes.count <= MOST_NODES_FOR_A_BIAS) {
        c->replay.backend = device;
        j->cause = investigate(c, span, SEEK_BIAS, &(bool){false});
        c->replay.backend = backend_host(device);
        if (j->cause.kind && device->host)
            j->cause = investigate(c, span, SEEK_BIAS, &(bool){false});
    }
    if (j->cause.kind)
        j->verdict = VERDICT_WRONG;
    else if (is_scaled(&j->tally) && is_a_sum(c, span))
        judge_scaled_sum(c, span, j);
}
