// Stale tensors: a value that is another step's, that is computed from another step's operand, or
// that is a copy of another value of its own step.
//
// What it is said to be must have been right where it belongs. Otherwise one fault that meets the
// same inputs twice would pass for this. A finding looks at a bounded number of steps, and finds a
// copy through an index, so the work is linear in steps and in keys.
#include "judge/check/run.h"
#include "judge/explain/patterns.h"

enum { MOST_STEPS_BACK = 64, MOST_SOURCES = 8, FEWEST_ELEMENTS = 8, SAMPLED = 64 };
// Of what the finding is off by. Steps whose values hardly differ prove nothing.
#define MOST_OF_THE_ERROR 0.1

typedef struct Leftovers {
    const Judgement **judgements[MOST_STEPS_BACK + 1]; // by steps back and value id; 0 is the first
    Map by_elements; // the first value of this step that passed, by a digest of some of its
                     // elements
    size_t indexed;  // how many of this step's judgements that has seen
} Leftovers;

static Leftovers *leftovers_of(Inquiry *inquiry)
{
    inquiry->leftovers =
        inquiry->leftovers ? inquiry->leftovers : NEW_ARRAY(&inquiry->arena, Leftovers, 1);
    return inquiry->leftovers;
}

static const CheckReport *step_at(const Inquiry *inquiry, size_t back)
{
    const CheckOptions *options = &inquiry->check->options;
    return &options->earlier[back ? options->earlier_count - back : 0];
}

// NULL unless that step has it, with the same type as `like`.
static const Data *data_in(const CheckReport *step, const Value *value, const View *like)
{
    const Matching *matching = &step->matching;
    const Key *key =
        !step->mismatch && value->id < matching->value_count ? matching->by_value[value->id] : NULL;
    return key && data_is_readable(key->data) && key->data->view.dtype == like->dtype &&
                   shapes_equal(&key->data->view.shape, &like->shape)
               ? key->data
               : NULL;
}

static const Judgement *judgement_in(Inquiry *inquiry, size_t back, const Value *value)
{
    const Judgement ***table = &leftovers_of(inquiry)->judgements[back];
    if (!*table) {
        *table = NEW_ARRAY(&inquiry->arena, const Judgement *, inquiry->check->model->value_count);
        EACH (j, step_at(inquiry, back)->values)
            if (!(*table)[j->value->id])
                (*table)[j->value->id] = j;
    }
    return (*table)[value->id];
}

// Whether they are no further apart than two correct results, which is far less than the finding
// is from its exact value. It stops at the first element that shows otherwise.
static bool are_within_budget(const View *a, const View *b, const Score *tally)
{
    double most = fmin(2 * HEALTHY_SCORE * HEALTHY_SCORE * tally->variance_sum,
                       MOST_OF_THE_ERROR * MOST_OF_THE_ERROR * tally->error_square_sum),
           squares = 0;
    for (int64_t i = 0, count = shape_count(&a->shape); i < count && squares <= most; i++)
        squares += pow(element_of(a, i) - element_of(b, i), 2);
    return squares <= most;
}

static Cause value_of_step(Inquiry *inquiry, const Suspect *s, size_t back)
{
    const Data *own = s->span.standing->captured,
               *old = data_in(step_at(inquiry, back), s->span.value, &own->view);
    bool is_same = old && data_equal(own, old);
    if (!is_same && !(old && are_within_budget(&own->view, &old->view, &s->finding->tally)))
        return (Cause){0};
    const Judgement *then = judgement_in(inquiry, back, s->span.value);
    if (then && is_same && then->cause.kind == CAUSE_OPERAND &&
        ends_with(then->cause.text, LOOK_FOR_A_BUFFER))
        return (Cause){CAUSE_OPERAND, arena_string(inquiry->replayer->arena, then->cause.text)};
    if (!then || then->verdict != VERDICT_OK)
        return (Cause){0};
    return (Cause){CAUSE_OPERAND,
                   arena_format(inquiry->replayer->arena,
                                "It is stale: it is step %lld's value, %s. %s",
                                (long long)step_at(inquiry, back)->step,
                                is_same ? "to the bit" : "within the budget", LOOK_FOR_A_BUFFER)};
}

// Whether the span passes once it starts from these in place of its own sources.
static bool passes_from(Suspect *s, Value *const *sources, const Data *const *olds, size_t count)
{
    Span *span = &s->span;
    const Data *owns[MOST_SOURCES];
    for (size_t i = 0; i < count; i++) {
        Standing *standing = standing_of(span->replayer, sources[i]);
        owns[i] = standing->captured;
        standing->captured = olds[i];
    }
    Rules rules = span->rules;
    rules.thorough = true;
    TrialResult tried =
        sample_fails(span, s->finding, rules) ? (TrialResult){0} : span_try(span, rules);
    for (size_t i = 0; i < count; i++)
        standing_of(span->replayer, sources[i])->captured = owns[i];
    return explains(tried, s->finding) && tried.resolution <= RESOLUTION_LIMIT &&
           tried.score.error_square_sum <=
               MOST_OF_THE_ERROR * MOST_OF_THE_ERROR * s->finding->tally.error_square_sum;
}

// Each source that has changed is tried alone, and then all of them together.
static Cause sources_of_step(Inquiry *inquiry, Suspect *s, size_t back)
{
    Value *changed[MOST_SOURCES];
    const Data *olds[MOST_SOURCES];
    size_t count = 0;
    EACH (source, s->sources) {
        const Data *own = standing_of(inquiry->replayer, *source)->captured,
                   *old = data_in(step_at(inquiry, back), *source, &own->view);
        if (count < MOST_SOURCES && old && !data_equal(own, old)) {
            changed[count] = *source;
            olds[count++] = old;
        }
    }
    Arena *arena = inquiry->replayer->arena;
    const char *what = NULL;
    for (size_t i = 0; i < count && !what; i++)
        if (passes_from(s, &changed[i], &olds[i], 1))
            what = arena_format(arena, "%%%s", changed[i]->label);
    if (!what && count > 1 && passes_from(s, changed, olds, count))
        what = "its inputs";
    if (!what)
        return (Cause){0};
    const char *when = back
                           ? "the step before"
                           : arena_format(arena, "step %lld", (long long)step_at(inquiry, 0)->step);
    return (Cause){CAUSE_OPERAND,
                   arena_format(arena,
                                "An operand is stale: the capture fits with %s from %s. Look for "
                                "a read that does not wait for the write, or a copy that is kept.",
                                what, when)};
}

// A buffer that is filled once, as a CUDA graph's may be, keeps the first step's for good.
Cause cause_from_other_step(Inquiry *inquiry, Suspect *s)
{
    size_t steps = inquiry->check->options.earlier_count;
    Cause cause = {0};
    if (!steps || shape_count(&s->finding->expected) < 2)
        return cause;
    for (size_t back = 1; back <= MIN(steps, MOST_STEPS_BACK) && !cause.kind; back++)
        cause = value_of_step(inquiry, s, back);
    cause = cause.kind ? cause : value_of_step(inquiry, s, 0);
    cause = cause.kind ? cause : sources_of_step(inquiry, s, 1);
    return cause.kind || steps == 1 ? cause : sources_of_step(inquiry, s, 0);
}

// 0 for a tensor that may equal another by chance: one with few elements, or few different ones.
static uint64_t digest_of_sample(const View *view)
{
    int64_t count = shape_count(&view->shape), changes = 0;
    uint64_t digest = (uint64_t)count, last = 0;
    EACH_SPREAD (i, count, SAMPLED) {
        uint64_t bits = view_get(view, i).u;
        changes += bits != last;
        last = bits;
        digest = (digest ^ bits ^ bits >> 32) * 0x9E3779B97F4A7C15;
    }
    return changes >= FEWEST_ELEMENTS ? digest : 0;
}

static const Value **slot_for(Inquiry *inquiry, const View *view)
{
    uint64_t digest = view && dtype_is_float(view->dtype) ? digest_of_sample(view) : 0;
    return digest ? map_get_or_new_at(&inquiry->arena, &leftovers_of(inquiry)->by_elements, digest,
                                      sizeof(Value *))
                  : NULL;
}

static bool have_same_elements(const Data *a, const Data *b)
{
    Arena scratch = {0};
    bool are_same = shape_count(&a->view.shape) == shape_count(&b->view.shape) &&
                    data_equal(a, data_reshaped(&scratch, b, &a->view.shape));
    arena_free(&scratch);
    return are_same;
}

// A copy of one of its own sources is a span that was skipped, which is another cause.
Cause cause_from_other_value(Inquiry *inquiry, const Suspect *s)
{
    const Judgements *judged = &inquiry->report->values;
    for (Leftovers *l = leftovers_of(inquiry); l->indexed < judged->count; l->indexed++) {
        const Judgement *j = &judged->items[l->indexed];
        const Value **slot =
            j->verdict == VERDICT_OK
                ? slot_for(inquiry, captured_view(standing_of(inquiry->replayer, j->value)))
                : NULL;
        if (slot && !*slot)
            *slot = j->value;
    }
    const Data *own = s->span.standing->captured;
    const Value **slot = slot_for(inquiry, &own->view);
    const Standing *other = slot && *slot ? standing_of(inquiry->replayer, *slot) : NULL;
    if (!other || *slot == s->span.value || !other->captured ||
        !have_same_elements(own, other->captured))
        return (Cause){0};
    EACH (source, s->sources)
        if (have_same_elements(own, standing_of(inquiry->replayer, *source)->captured))
            return (Cause){0};
    return (Cause){CAUSE_OPERAND,
                   arena_format(inquiry->replayer->arena,
                                "It is, to the bit, a copy of the earlier value '%s'. Look for a "
                                "stale buffer, or for the wrong tensor handed on.",
                                other->key->name)};
}
