// Hands a span to the search for causes, and chooses among the kinds of cause.
#include "judge/explain/explain.h"
#include "judge/explain/explainer.h"
#include "runtime/ops/operators.h"

enum { MOST_NODES_FOR_A_BIAS = 4, TIMES_TO_BE_KNOWN = 3 };
enum { MOST_ELEMENTS = 1 << 25 }; // of which the exact values and the budget are kept whole

// About one layer's worth, of those that the capture has before the span's value.
enum { MOST_NEIGHBOURS = 24, MOST_NODES_TO_A_NEIGHBOUR = 200 };

typedef struct Question {
    Span *span;
    Discrepancy found;
} Question;

static Held *compute_exact(void *context, const Box *sample, bool is_thorough)
{
    const Question *question = context;
    Span *span = question->span;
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
    EACH (neighbour, question->found.neighbours)
        if (exact)
            bind_captured(span->replayer->standings, frame, *neighbour);
    return exact;
}

static void open_question(Question *question, Span *span, int64_t worst)
{
    Replayer *replayer = span->replayer;
    const View *captured = &span->standing->captured->view;
    *question = (Question){span,
                           {&replayer->frame, span->nodes, span->value, *captured,
                            sole_input(replayer->standings, span->value, &captured->shape), worst,
                            question, compute_exact}};
}

// A search leaves the frame on the host.
static Cause close_question(const Question *question, const Backend *before, Cause cause)
{
    Frame *frame = &question->span->replayer->frame;
    frame->backend = before;
    frame_drop_nodes(frame, &question->span->nodes);
    return cause;
}

static Values neighbours_of(Span *span)
{
    const Replayer *replayer = span->replayer;
    size_t end = replayer->tracer.places[span->value->id], count = 0;
    Value *found[MOST_NEIGHBOURS];
    for (size_t place = end;
         place-- > 1 && end - place < MOST_NODES_TO_A_NEIGHBOUR && count < MOST_NEIGHBOURS;) {
        Value *value = node_result(replayer->frame.model->graph->nodes.items[place - 1]);
        const Data *captured = value ? standing_of(replayer, value)->captured : NULL;
        if (captured && dtype_is_float(captured->view.dtype))
            found[count++] = value;
    }
    Values neighbours = {0};
    while (count)
        PUSH(&span->arena, neighbours, found[--count]);
    return neighbours;
}

// Each weight meets as many rows as the first input has tokens.
double effort_of_check(const Model *model, const Matching *matching)
{
    const Values *inputs = &model->graph->inputs;
    const Key *first = inputs->count ? matching->by_value[inputs->items[0]->id] : NULL;
    const View *view = first ? &first->data->view : NULL;
    double rows = !view || !view->shape.rank
                      ? 1
                      : (double)shape_span(&view->shape, 0,
                                           view->shape.rank - dtype_is_float(view->dtype)),
           effort = COST_OF_A_NODE * (double)model->graph->nodes.count;
    EACH (weight, model->graph->weights)
        effort += (double)shape_count(&(*weight)->data->view.shape) * (1 + COST_OF_A_TERM * rows);
    EACH (key, matching->keys)
        if ((*key)->value)
            effort += COST_OF_A_BUDGET * (double)shape_count(&(*key)->data->view.shape);
    return effort;
}

const IdiomIndex *idioms_of(const Replayer *replayer, Precedents *precedents)
{
    if (!precedents->causes.idioms)
        precedents->causes.idioms = idiom_index(replayer->arena, replayer->frame.model);
    return precedents->causes.idioms;
}

Cause cause_in_span(Span *span, const Judgement *finding, Precedents *precedents)
{
    Replayer *replayer = span->replayer;
    const Backend *before = replayer->frame.backend;
    Question question;
    open_question(&question, span, finding->tally.worst_failure);
    question.found.idioms = idioms_of(replayer, precedents);
    question.found.neighbours = neighbours_of(span);
    replayer->frame.backend = backend_host(replayer->device);
    return close_question(&question, before,
                          cause_from_nodes(replayer->arena, &question.found, &precedents->causes));
}

Cause cause_of_lean_in(Span *span, Precedents *precedents, bool allows_factor)
{
    Replayer *replayer = span->replayer;
    const Backend *before = replayer->frame.backend;
    Question question;
    open_question(&question, span, 0);
    question.found.idioms = span->nodes.count > 1 ? idioms_of(replayer, precedents) : NULL;
    replayer->frame.backend = backend_host(replayer->device);
    return close_question(&question, before,
                          cause_below_rounding(replayer->arena, &question.found, allows_factor));
}

static Cause cause_of_bias_on(Span *span, const Backend *backend)
{
    const Backend *before = span->replayer->frame.backend;
    Question question;
    open_question(&question, span, 0);
    if (!(span->seen.lowerings & 1U << LOWERING_NORM)) // only a norm has such faults
        question.found.nodes.count = 0;
    span->replayer->frame.backend = backend;
    return close_question(&question, before, cause_of_bias(span->replayer->arena, &question.found));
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
    Cause cause = cause_of_bias_on(span, device);
    return cause.kind && device->host ? cause_of_bias_on(span, device->host) : cause;
}
