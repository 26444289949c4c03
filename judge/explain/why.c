// Hands a span to the search for causes, and chooses among the kinds of cause.
#include "judge/explain/explain.h"
#include "runtime/ops/operators.h"

enum { MOST_NODES_FOR_A_BIAS = 4, TIMES_TO_BE_KNOWN = 3 };
enum { MOST_ELEMENTS = 1 << 25 }; // of which the exact values and the budget are kept whole

static Held *compute_exact(void *context, const Box *sample, bool is_thorough)
{
    Span *span = context;
    if (!sample && shape_count(&span->standing->captured->view.shape) > MOST_ELEMENTS)
        return NULL;
    Rules rules = span->rules;
    rules.thorough = is_thorough;
    rules.terms |= is_thorough ? TERMS_OF_A_FAULTY_KERNEL : 0;
    span->is_sampled = sample != NULL;
    span->sample = sample ? *sample : (Box){0};
    Trial trial;
    trial_replay(&trial, span, rules);
    Held *exact = trial.done ? trial_take_exact(&trial, DTYPE_F64) : NULL;
    if (!trial.done)
        trial_end(&trial);
    span->is_sampled = false;
    Frame *frame = &span->replayer->frame;
    frame->backend = backend_host(frame->backend); // the search reads what it computes
    span_bind_sources(span);
    return exact;
}

// With no `memory`, the value is within its budget.
static Cause investigate(Span *span, const Backend *backend, int64_t worst, CauseMemory *memory)
{
    Replayer *replayer = span->replayer;
    const View *captured = &span->standing->captured->view;
    Discrepancy found = {&replayer->frame,
                         span->nodes,
                         span->value,
                         *captured,
                         sole_input(replayer->standings, span->value, &captured->shape),
                         worst,
                         span,
                         compute_exact};
    if (!memory && !(span->seen.lowerings & 1U << LOWERING_NORM)) // only a norm has subtle faults
        found.nodes.count = 0;
    const Backend *before = replayer->frame.backend;
    replayer->frame.backend = backend;
    Cause cause = memory ? cause_from_nodes(replayer->arena, &found, memory)
                         : cause_of_bias(replayer->arena, &found);
    replayer->frame.backend = before;
    frame_drop_nodes(&replayer->frame, &span->nodes);
    return cause;
}

Cause cause_in_span(Span *span, const Judgement *finding, Precedents *precedents)
{
    return investigate(span, backend_host(span->replayer->device), finding->tally.worst_failure,
                       &precedents->causes);
}

// A hypothesis fits within the declared budget, and so outranks a narrower dtype, which fits by
// loosening that. But an engine's precision shows in many nodes, and is soon taken as known.
Cause cause_of_finding(Span *span, const Judgement *finding, Precedents *precedents)
{
    bool is_certain = true;
    Cause narrower = cause_from_terms(span, finding, true);
    narrower = narrower.kind ? narrower : cause_from_pole(span, finding);
    narrower = narrower.kind ? narrower : cause_from_weak_totals(span, finding, &is_certain);
    bool is_expected = precedents->knows_a_precision;
    narrower = narrower.kind || !is_expected ? narrower : cause_from_precision(span, finding);
    if (is_certain || (cause_reproduces(narrower) &&
                       precedents->times_narrower[narrower.precision] >= TIMES_TO_BE_KNOWN))
        return narrower;
    Cause cause = cause_in_span(span, finding, precedents);
    if (cause.kind) // even a pattern has a shape, which no rounding has
        return cause;
    Observations of_full_budget = span->seen; // they say which terms are worth a try
    narrower = narrower.kind || is_expected ? narrower : cause_from_precision(span, finding);
    span->seen = of_full_budget;
    if (cause_reproduces(narrower) &&
        ++precedents->times_narrower[narrower.precision] >= TIMES_TO_BE_KNOWN)
        precedents->knows_a_precision = true;
    cause = narrower.kind ? narrower : cause_from_terms(span, finding, false);
    return cause.kind ? cause : cause_from_effective_bits(span, finding);
}

// Healthy values come here too, so the first look at a product is on the walk's device. Anything
// else takes the host less time than the copies would. A finding is the CPU's.
Cause cause_of_bias_in(Span *span)
{
    if (span->nodes.count > MOST_NODES_FOR_A_BIAS)
        return (Cause){0};
    EACH (value, span->values)
        span->seen.lowerings |= standing_of(span->replayer, *value)->lowerings;
    const Backend *device =
        span_has_product(span) ? span->replayer->device : backend_host(span->replayer->device);
    Cause cause = investigate(span, device, 0, NULL);
    return cause.kind && device->host ? investigate(span, device->host, 0, NULL) : cause;
}
