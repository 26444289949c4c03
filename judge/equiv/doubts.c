// Two differences that no other operands would show: what rounding does to a formula, and the
// branch that the inputs do not take.
#include "judge/equiv/pairer.h"

// A loss is relative, in L2. B's is ruinous if it is beyond what separates any two computations of
// one value, and A's own is a small share of it.
#define RUINOUS_LOSS_IN_F32 2e-4
#define RUINOUS_LOSS_IN_16_BITS 0.05
#define SMALL_SHARE 0.05

typedef struct Regions {
    Pairer *p;
    Pair pair;
    Arena arena;
    Ancestry a, b;
} Regions;

// Of the region's last value, against `exact`.
static double loss_by_rounding(Side *side, const Ancestry *region, const Held *exact)
{
    Course course = course_of(region);
    Held *rounded = replay_result(side, &course, REPLAY_ROUNDED, NULL);
    double loss = held_error(side, rounded, exact);
    held_assign(&rounded, NULL);
    return loss;
}

static bool never(void *context, const Value *value)
{
    (void)context;
    (void)value;
    return false;
}

static double ruinous_loss(const Pairer *p)
{
    return p->near > sketch_reach_in(DTYPE_F32) ? fmax(RUINOUS_LOSS_IN_16_BITS, p->near)
                                                : RUINOUS_LOSS_IN_F32;
}

// A value may lose most of its digits and do no harm, as a mean near zero does.
static bool outputs_bear_rounding(Pairer *p)
{
    Side *b = &p->b;
    if (p->has_rounded_all)
        return p->bears_rounding;
    p->has_rounded_all = p->bears_rounding = true;
    EACH (output, b->model->graph->outputs) {
        Arena scratch = {0};
        Ancestry whole = tracer_find(&b->tracer, &scratch, *output, never, NULL);
        Course course = course_of(&whole);
        Held *exact = replay_result(b, &course, REPLAY_EXACT, NULL);
        p->bears_rounding &= loss_by_rounding(b, &whole, exact) < ruinous_loss(p) / 2;
        held_assign(&exact, NULL);
        arena_free(&scratch);
    }
    return p->bears_rounding;
}

// The same formula may cancel or underflow in another order, or in a narrower dtype.
static void doubt_rounding(Regions *r, Judgement *j)
{
    double loss = loss_by_rounding(&r->p->b, &r->b, held_by(&r->p->b, r->pair.b));
    if (!(loss > ruinous_loss(r->p)) ||
        !(loss_by_rounding(&r->p->a, &r->a, held_by(&r->p->a, r->pair.a)) <
          SMALL_SHARE * fmin(loss, 1)) ||
        outputs_bear_rounding(r->p))
        return;
    j->verdict = VERDICT_IMPRECISE;
    j->reason = arena_format(&r->p->result->arena,
                             "the two agree without rounding, but rounding now leaves a relative "
                             "L2 error of %.2g",
                             loss);
}

static bool branches(const Ancestry *region)
{
    EACH (node, region->nodes)
        if (word_index("onnx.If higher_order.cond", (*node)->op) >= 0)
            return true;
    return false;
}

// A branch that A itself cannot take with these shapes is left out.
static void doubt_other_branch(Regions *r, Judgement *j)
{
    Course course = course_of(&r->a);
    Replay how = REPLAY_OTHER_BRANCH;
    bool is_possible = replay_begin(&r->p->a, &course, how, NULL, &(Error){0}) == OUTCOME_DONE;
    replay_end(&r->p->a, &course);
    Judgement other = is_possible ? pair_score(r->p, r->pair, *j, how, how) : *j;
    if (!verdict_is_finding(other.verdict))
        return;
    *j = other;
    j->reason = "the branch that these inputs do not take gives other numbers";
}

void pair_doubt(Pairer *p, Pair pair, Judgement *j)
{
    Regions r = {p, pair};
    r.a = side_trace(&p->a, &r.arena, pair.a);
    r.b = side_trace(&p->b, &r.arena, pair.b);
    if (branches(&r.a) && branches(&r.b))
        doubt_other_branch(&r, j);
    if (j->verdict == VERDICT_OK && dtype_is_float(j->captured.dtype))
        doubt_rounding(&r, j);
    arena_free(&r.arena);
}
