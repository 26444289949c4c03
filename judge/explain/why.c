// Hands a span to the search for causes.
#include "judge/check/checker.h"
#include "runtime/interpreter/node_rules.h"
#include "runtime/ops/operators.h"

enum { FEWEST_FOR_A_BIAS = 1024, MOST_NODES_FOR_A_BIAS = 4, TIMES_TO_BE_KNOWN = 3 };
enum { MOST_ELEMENTS = 1 << 25 };       // of which the exact values and the budget are kept whole
#define LEAST_CORRELATION_OF_A_BIAS 0.3 // between the errors and the values
// As root-mean-square scores. A rounded alpha gives every element up to 1.2, and the result's own
// rounding gives each about 0.4 or more.
#define MOST_SHARED_SCORE 1.8
#define LEAST_OWN_SCORE 0.3

static Cause investigate(Checker *c, Span *span, bool seeks_bias)
{
    const View *captured = &standing_of(c, span->value)->captured->view;
    if (shape_count(&captured->shape) > MOST_ELEMENTS)
        return (Cause){0};
    Rules rules = c->rules;
    rules.thorough = !seeks_bias;
    if (!seeks_bias) // a faulty kernel may split its sums as well
        rules.terms |= 1U << TERM_SPLIT_SUM | 1U << TERM_FP8_SUM;
    Trial trial;
    trial_replay(&trial, c, span, rules);
    Held *exact = NULL;
    if (trial.done) {
        Held held = held_computed(&trial.eval, t_with(&trial.eval, &(Tensor){.dtype = DTYPE_F64},
                                                      trial.exact, trial.variance));
        held_assign(&exact, eval_failed(&trial.eval) ? NULL : &held);
    }
    trial_end(&trial, c, span);
    if (!exact)
        return (Cause){0};

    Evidence evidence = {exact->value.view, *captured, exact->noise.view,
                         .input = sole_input(c, span->value, &captured->shape)};
    Subgraph subgraph = {&c->replay, span->nodes, span->value};
    if (seeks_bias && !(span->lowerings & 1U << LOWERING_NORM))
        subgraph.nodes.count = 0;
    span_bind_sources(c, span);
    Cause cause = seeks_bias
                      ? cause_of_bias(&c->report->arena, &evidence, subgraph)
                      : cause_from_nodes(&c->report->arena, &evidence, subgraph, &c->cause_memory);
    frame_drop_nodes(&c->replay, &span->nodes);
    held_assign(&exact, NULL);
    view_note_read(captured);
    return cause;
}

Cause cause_in_span(Checker *c, Span *span)
{
    const Backend *backend = c->replay.backend;
    c->replay.backend = backend_host(backend);
    Cause cause = investigate(c, span, false);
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
    Cause cause = cause_in_span(c, span);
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

void judge_bias(Checker *c, Span *span, Judgement *j)
{
    if (rounds_more_than_once(c, span))
        return;
    if (span->nodes.count <= MOST_NODES_FOR_A_BIAS)
        j->cause = investigate(c, span, true);
    if (j->cause.kind)
        j->verdict = VERDICT_WRONG;
    else if (is_scaled(&j->tally) && is_a_sum(c, span))
        judge_scaled_sum(c, span, j);
}
