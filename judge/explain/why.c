// Hands a span to the search for causes, and chooses among the kinds of cause.
//
// The search runs on the host. In a large value it starts with a sample around the worst element,
// which has failing elements by construction, and computes the whole only to verify a hypothesis or
// to look for a pattern.
#include "judge/explain/explain.h"
#include "runtime/ops/operators.h"

enum { MOST_NODES_FOR_A_BIAS = 4, TIMES_TO_BE_KNOWN = 3 };
enum { MOST_ELEMENTS = 1 << 25 }; // of which the exact values and the budget are kept whole

typedef enum Seeking {
    SEEK_KERNELS, // these two are hypotheses, on a sample
    SEEK_RESULTS,
    SEEK_ANYTHING,
    SEEK_TIGHTLY, // likewise, but within the tight budget, which costs a fraction of the full one
    SEEK_BIAS
} Seeking;

// The span's exact value with its budget, or its sample's, for the caller to release.
static Held *exact_value(Span *span, Rules rules)
{
    Trial trial;
    trial_replay(&trial, span, rules);
    if (trial.done)
        return trial_take_exact(&trial, DTYPE_F64);
    trial_end(&trial);
    return NULL;
}

// `*is_screened` is as a subgraph has it, and a search on a sample sets it.
static Cause investigate(Span *span, Seeking seeking, CauseMemory *memory, bool *is_screened)
{
    const View *captured = &span->standing->captured->view;
    if (!span->is_sampled && shape_count(&captured->shape) > MOST_ELEMENTS)
        return (Cause){0};
    Rules rules = span->rules;
    rules.thorough = seeking != SEEK_BIAS && seeking != SEEK_TIGHTLY;
    rules.terms |= rules.thorough ? TERMS_OF_A_FAULTY_KERNEL : 0;
    Held *exact = exact_value(span, rules);
    span->replayer->frame.backend =
        backend_host(span->replayer->frame.backend); // the search reads what it computes
    if (!exact)
        return (Cause){0};

    Arena *arena = span->replayer->arena;
    Evidence evidence = {.captured = *captured};
    if (!array_fetch(&exact->value, &evidence.exact, &(Error){0}) ||
        !array_fetch(&exact->noise, &evidence.variance, &(Error){0})) {
        held_assign(&exact, NULL);
        return (Cause){0};
    }
    Subgraph subgraph = {&span->replayer->frame, span->nodes, span->value};
    span_bind_sources(span);
    Cause cause;
    if (span->is_sampled) {
        evidence.captured = view_of_box(*captured, &span->sample);
        subgraph.sample = &span->sample;
        subgraph.captured = captured;
        cause = cause_from_sample(arena, &evidence, &subgraph, memory, seeking == SEEK_RESULTS);
        *is_screened = subgraph.is_screened;
    } else if (seeking == SEEK_BIAS) {
        subgraph.nodes.count = span->seen.lowerings & 1U << LOWERING_NORM ? span->nodes.count : 0;
        cause = cause_of_bias(arena, &evidence, subgraph);
    } else {
        evidence.input = sole_input(span->replayer->standings, span->value, &captured->shape);
        subgraph.is_screened = *is_screened;
        cause = cause_from_nodes(arena, &evidence, subgraph, memory);
    }
    frame_drop_nodes(&span->replayer->frame, &span->nodes);
    held_assign(&exact, NULL);
    view_note_read(captured);
    return cause;
}

static Cause investigate_sample(Span *span, const Judgement *finding, Seeking seeking,
                                CauseMemory *memory, bool *is_screened)
{
    if (!span_narrow(span, finding, SAMPLE_TO_MEASURE))
        return (Cause){0};
    Cause cause = investigate(span, seeking, memory, is_screened);
    span_widen(span, true);
    return cause;
}

// A pattern is one of all the elements, so it is sought only if no faulty kernel fits the sample.
Cause cause_in_span(Span *span, const Judgement *finding, Precedents *precedents)
{
    const Backend *backend = span->replayer->frame.backend;
    span->replayer->frame.backend = backend_host(backend);
    bool is_screened = false;
    Cause cause =
        investigate_sample(span, finding, SEEK_KERNELS, &precedents->causes, &is_screened);
    // If others have needed more, so may the elements that a fault has spared.
    if (!cause.kind && is_screened && !precedents->has_needed_terms)
        cause = investigate(span, SEEK_TIGHTLY, &precedents->causes, &is_screened);
    if (!cause.kind)
        cause = investigate(span, SEEK_ANYTHING, &precedents->causes, &is_screened);
    if (!cause.kind && is_screened)
        cause = investigate_sample(span, finding, SEEK_RESULTS, &precedents->causes, &is_screened);
    span->replayer->frame.backend = backend;
    return cause;
}

// A hypothesis fits within the declared budget, and so outranks a narrower dtype, which fits by
// loosening that. An engine's precision shows in many nodes, and is soon taken as known.
Cause cause_of_finding(Span *span, const Judgement *finding, Precedents *precedents)
{
    bool is_certain = true;
    Cause narrower = cause_from_terms(span, finding, true);
    narrower = narrower.kind ? narrower : cause_from_pole(span, finding);
    narrower = narrower.kind ? narrower : cause_from_weak_totals(span, finding, &is_certain);
    narrower = narrower.kind ? narrower : cause_from_precision(span, finding);
    int *times = &precedents->times_narrower[narrower.precision];
    if (is_certain || (narrower.kind && *times >= TIMES_TO_BE_KNOWN))
        return narrower;
    Cause cause = cause_in_span(span, finding, precedents);
    *times += narrower.kind && !cause.kind;
    cause = cause.kind ? cause : narrower;
    cause = cause.kind ? cause : cause_from_terms(span, finding, false);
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
    span->replayer->frame.backend = device;
    Cause cause = investigate(span, SEEK_BIAS, NULL, &(bool){false});
    span->replayer->frame.backend = backend_host(device);
    return cause.kind && device->host ? investigate(span, SEEK_BIAS, NULL, &(bool){false}) : cause;
}
