// The differences that only a run that rounds can show. Such a run is held against an exact one,
// and what it loses is relative, in L2.
//
// A rewritten formula may cancel or underflow where the first did not, which shows in its own
// region. And B may keep values in fewer bits than A. Region by region, that is within its budget,
// but what follows may make much of it, as the sine of a timestep does. In either case B is
// imprecise only if it loses much, and A's own rounding loses far less.
#include "judge/equiv/pairing.h"

// A region's loss is ruinous if it is beyond what separates any two computations of one value.
#define RUINOUS_LOSS_IN_F32 2e-4
#define RUINOUS_LOSS 0.05 // in 16 bits, and of an output: whole models in bf16 lose 1 to 3%
// The most that A may lose, as a share of B's loss. Outputs gather A's roundings from all over.
#define SHARE_IN_A_REGION 0.05
#define SHARE_IN_THE_OUTPUTS 0.2

// The largest among the ends that are floats; NaN if they cannot be computed.
static double loss_in(Side *side, Cone cone, const TrialSetup *trial, const Held *const *exact)
{
    Arena scratch = {0};
    Replay rounded = replay_run(side, &scratch, cone, REPLAY_ROUNDED, trial);
    double loss = NAN;
    for (size_t i = 0; i < cone.ends.count; i++)
        if (holds_tensor(exact[i]) && dtype_is_float(exact[i]->traits.dtype))
            loss = fmax(loss, held_error(side, rounded.ends[i], exact[i]));
    arena_free(&scratch);
    return loss;
}

static double ruinous_loss(const Pairing *p)
{
    return p->near > sketch_reach_in(DTYPE_F32) ? fmax(RUINOUS_LOSS, p->near) : RUINOUS_LOSS_IN_F32;
}

// A value may lose most of its digits and do no harm, as a mean near zero does.
static bool outputs_bear_rounding(Pairing *p)
{
    if (p->has_rounded_all)
        return p->bears_rounding;
    p->has_rounded_all = p->bears_rounding = true;
    Arena scratch = {0};
    Cone whole = cone_onward(&p->b, &scratch, NULL, p->b.model->graph->outputs);
    Replay exact = replay_run(&p->b, &scratch, whole, REPLAY_EXACT, NULL),
           rounded = replay_run(&p->b, &scratch, whole, REPLAY_ROUNDED, NULL);
    for (size_t i = 0; i < whole.ends.count; i++)
        p->bears_rounding &=
            held_error(&p->b, rounded.ends[i], exact.ends[i]) < ruinous_loss(p) / 2;
    arena_free(&scratch);
    return p->bears_rounding;
}

void pair_try_rounding(Pairing *p, Pair pair, Cones cones, Judgement *j)
{
    const Held *a = held_by(&p->a, pair.a), *b = held_by(&p->b, pair.b);
    double loss = loss_in(&p->b, cones.b, NULL, &b);
    if (!(loss > ruinous_loss(p)) ||
        !(loss_in(&p->a, cones.a, NULL, &a) < SHARE_IN_A_REGION * fmin(loss, 1)) ||
        outputs_bear_rounding(p))
        return;
    j->verdict = VERDICT_IMPRECISE;
    j->reason = arena_format(&p->result->arena,
                             "the two agree without rounding, but rounding now leaves a relative "
                             "L2 error of %.2g",
                             loss);
}

// The place in B of the first node up to which rounding does the harm.
static size_t first_harmful(Side *b, Cone cone, const TrialSetup *trial, const Held *const *exact)
{
    size_t harmless = 0, harmful = cone.nodes.count;
    while (harmful - harmless > 1) {
        size_t middle = (harmless + harmful) / 2;
        cone.exact_tail = cone.nodes.count - middle;
        *(loss_in(b, cone, trial, exact) > RUINOUS_LOSS ? &harmful : &harmless) = middle;
    }
    return harmful ? place_of(b, node_result(cone.nodes.items[harmful - 1])) : 0;
}

// Makes the last narrowed region that starts by that place in B imprecise.
static void blame(Pairing *p, size_t place, double loss, const char *text)
{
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

void narrowing_try(Pairing *p, Overrides overrides, const char *text)
{
    Arena scratch = {0};
    TrialSetup trial = {overrides, .limits_range = true};
    Cones cones = cones_onward(p, &scratch, NULL, p->computed_outputs);
    Replay exact = replay_run(&p->a, &scratch, cones.a, REPLAY_EXACT, &trial);
    double loss = exact.outcome == OUTCOME_DONE ? loss_in(&p->b, cones.b, &trial, exact.ends) : NAN;
    if (loss > RUINOUS_LOSS &&
        loss_in(&p->a, cones.a, &trial, exact.ends) < SHARE_IN_THE_OUTPUTS * loss)
        blame(p, first_harmful(&p->b, cones.b, &trial, exact.ends), loss, text);
    arena_free(&scratch);
}
