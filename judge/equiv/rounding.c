// Whether the outputs bear it that B keeps values in fewer bits than A.
//
// Region by region, such a rounding is within its budget. But what follows may make much of it, as
// the sine of a timestep does, and only a run that rounds shows that.
#include "judge/equiv/trial.h"
#include "runtime/tensor/noise.h"

// Relative, in L2. Whole models in bf16 lose 1 to 3%.
#define RUINOUS_LOSS 0.05
#define MARKEDLY_LESS 0.2 // of B's loss, is the most that A's own rounding may lose

typedef struct Rehearsal {
    Pairer *p;
    Route route;
    const TrialSetup *trial;
    Held **exact; // A's outputs
} Rehearsal;

// The largest among the outputs that are floats; NaN if they cannot be computed.
static double loss_in(Rehearsal *r, Side *side, Course course, size_t exact_tail)
{
    course.exact_tail = exact_tail;
    Outcome outcome = replay_begin(side, &course, REPLAY_ROUNDED, r->trial, &(Error){0});
    double loss = NAN;
    for (size_t i = 0; i < course.ends.count && outcome == OUTCOME_DONE; i++)
        if (holds_tensor(r->exact[i]) && dtype_is_float(r->exact[i]->traits.dtype))
            loss = fmax(loss,
                        held_error(side, side->replay.held[course.ends.items[i]->id], r->exact[i]));
    replay_end(side, &course);
    return loss;
}

// The place in B of the first node up to which rounding does the harm.
static size_t first_harmful(Rehearsal *r)
{
    const Nodes *nodes = &r->route.b.nodes;
    size_t harmless = 0, harmful = nodes->count;
    while (harmful - harmless > 1) {
        size_t middle = (harmless + harmful) / 2;
        bool is_ruinous = loss_in(r, &r->p->b, r->route.b, nodes->count - middle) > RUINOUS_LOSS;
        *(is_ruinous ? &harmful : &harmless) = middle;
    }
    return harmful ? place_of(&r->p->b, node_result(nodes->items[harmful - 1])) : 0;
}

static void blame(Rehearsal *r, double loss, const char *text)
{
    Pairer *p = r->p;
    size_t place = first_harmful(r);
    const Region *culprit = NULL;
    EACH (region, p->result->regions) {
        const Value *first = region->b_nodes.count ? node_result(region->b_nodes.items[0]) : NULL;
        if (region->narrowed && (!culprit || !first || place_of(&p->b, first) <= place))
            culprit = region;
    }
    if (!culprit)
        return;
    Arena *arena = &p->result->arena;
    Judgement j = culprit->judgement;
    j.verdict = VERDICT_IMPRECISE;
    j.reason =
        arena_format(arena, "the two agree without rounding, but with rounding to %s %s",
                     dtype_name(culprit->narrowed),
                     isinf(loss) ? "an output is NaN"
                                 : arena_format(arena, "an output moves by %.0f%%", 100 * loss));
    regions_set(p, (Pair){culprit->a, culprit->b}, j, text);
}

void narrowing_try(Pairer *p, const Overrides *overrides, const char *text)
{
    Arena scratch = {0};
    Rehearsal r = {p, route_onward(p, &scratch, NULL, route_outputs(p, &scratch)),
                   &(TrialSetup){*overrides, .limits_range = true}};
    const Course *in_a = &r.route.a;
    r.exact = NEW_ARRAY(&scratch, Held *, in_a->ends.count);
    bool is_taken = replay_begin(&p->a, in_a, REPLAY_EXACT, r.trial, &(Error){0}) == OUTCOME_DONE;
    for (size_t i = 0; i < in_a->ends.count && is_taken; i++)
        held_assign(&r.exact[i], p->a.replay.held[in_a->ends.items[i]->id]);
    replay_end(&p->a, in_a);

    double loss = is_taken ? loss_in(&r, &p->b, r.route.b, 0) : NAN;
    if (loss > RUINOUS_LOSS && loss_in(&r, &p->a, *in_a, 0) < MARKEDLY_LESS * loss)
        blame(&r, loss, text);
    for (size_t i = 0; i < in_a->ends.count; i++)
        held_assign(&r.exact[i], NULL);
    arena_free(&scratch);
}
