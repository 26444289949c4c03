// Agreeing without rounding, on one set of inputs, leaves room for a difference. Each of these
// looks for one kind.
#include "runtime/equiv/pairer.h"

#include <stdlib.h>

#define SLIGHT_LOSS 0.01 // relative, in L2
#define RUINOUS_LOSS 0.05
#define GROWTH_OF_A_GAP 1e4 // the most that larger operands make of a rounded constant's effect

typedef struct Regions {
    Pairer *p;
    Pair pair;
    Arena arena;
    Ancestry a, b;
} Regions;

// The last value of a region. The caller empties the slot, which is NULL if it cannot be computed.
static Held *replayed(Side *side, const Ancestry *region, Replay how)
{
    Held *result = NULL;
    if (replay_begin(side, region, how, &(Error){0}))
        held_assign(&result, side->replay.held[region->values.items[region->values.count - 1]->id]);
    replay_end(side, region);
    return result;
}

// Releases `got`. NaN if either is missing.
static double error_of(Side *side, Held *got, const Held *wanted)
{
    double error = NAN;
    if (holds_tensor(got) && holds_tensor(wanted)) {
        Eval e = frame_eval(&side->exact);
        Expr *x = held_tensor(&e, got)->value,
             *exact = expr_reshape(&e.record, held_tensor(&e, wanted)->value, &x->shape);
        Score score;
        if (record_score(&e.record, exact, NULL, x, &score))
            error = !exact->is_float       ? (double)score.failed / (double)shape_count(&x->shape)
                    : score.failed_nan     ? INFINITY
                    : score.square_sum > 0 ? score_relative_error(&score)
                                           : 0;
        record_free(&e.record);
    }
    held_assign(&got, NULL);
    return error;
}

static double loss_by_rounding(Side *side, const Ancestry *region, const Value *value)
{
    return error_of(side, replayed(side, region, REPLAY_ROUNDED), held_by(side, value));
}

static bool never(void *context, const Value *value)
{
    (void)context;
    (void)value;
    return false;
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
        Held *exact = replayed(b, &whole, REPLAY_EXACT);
        p->bears_rounding &= error_of(b, replayed(b, &whole, REPLAY_ROUNDED), exact) <
                             fmax(SLIGHT_LOSS, p->near / 2);
        held_assign(&exact, NULL);
        arena_free(&scratch);
    }
    return p->bears_rounding;
}

// The same formula may cancel or underflow in another order, or in a narrower dtype.
static void doubt_rounding(Regions *r, Judgement *j)
{
    double loss = loss_by_rounding(&r->p->b, &r->b, r->pair.b);
    if (!(loss > fmax(RUINOUS_LOSS, r->p->near)) ||
        !(loss_by_rounding(&r->p->a, &r->a, r->pair.a) < SLIGHT_LOSS) ||
        outputs_bear_rounding(r->p))
        return;
    j->verdict = VERDICT_IMPRECISE;
    j->reason = arena_format(&r->p->result->arena,
                             "the two agree without rounding, but rounding now leaves a relative "
                             "L2 error of %.2g",
                             loss);
}

typedef struct Sources {
    const Side *side;
    Arena *arena;
    Values activations, weights; // the second are those without a partner
} Sources;

static void note_source(void *context, Value **use)
{
    Sources *sources = context;
    if (is_activation(sources->side, *use))
        PUSH(sources->arena, sources->activations, *use);
    else if ((*use)->data && (*use)->data->view.base && !entry_of(sources->side, *use)->partner)
        PUSH(sources->arena, sources->weights, *use);
}

static Sources sources_of(Regions *r, const Side *side, const Ancestry *region)
{
    Sources sources = {side, &r->arena};
    EACH (node, region->nodes)
        node_each_use(*node, note_source, &sources);
    return sources;
}

// As of an embedding table, of which the inputs reach a few rows.
static void doubt_weights(Regions *r, const Sources *in_a, const Sources *in_b, Judgement *j)
{
    EACH (b, in_b->weights)
        EACH (a, in_a->weights) {
            const View *view = &(*b)->data->view;
            const Sketch *its = entry_of(&r->p->a, *a)->sketch;
            if (!its || sketch_says_little(its) || !types_equal(&(*a)->type, &(*b)->type))
                continue;
            Sketch own = sketch_of(view);
            int equal = 0;
            for (int i = 0; i < SKETCH_SIZE; i++)
                equal += own.samples[i] == its->samples[i];
            if (own.count <= SKETCH_SIZE || 4 * equal < 3 * SKETCH_SIZE ||
                data_equal((*a)->data, (*b)->data))
                continue;
            j->verdict = VERDICT_UNCHECKED;
            j->reason = arena_format(
                &r->p->result->arena,
                "the weight %%%s differs in elements that these inputs do not reach", (*b)->label);
        }
}

static int by_number(const void *first, const void *second)
{
    uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

typedef VEC(uint64_t) Identities;

// Those of `values` of A, or of the partners of `values` of B: in order, and each once.
static Identities identities_of(Regions *r, const Side *side, const Values *values)
{
    Identities all = {0}, distinct = {0};
    EACH (value, *values) {
        const Value *a = side == &r->p->a ? *value : entry_of(side, *value)->partner;
        PUSH(&r->arena, all, entry_of(&r->p->a, a)->identity);
    }
    if (all.count)
        qsort(all.items, all.count, sizeof *all.items, by_number);
    EACH (identity, all)
        if (identity == all.items || identity[0] != identity[-1])
            PUSH(&r->arena, distinct, *identity);
    return distinct;
}

// Otherwise one's operands are computed from the other's, and cannot both be scaled.
static bool start_alike(Regions *r, const Values *in_a, const Values *in_b)
{
    Identities a = identities_of(r, &r->p->a, in_a), b = identities_of(r, &r->p->b, in_b);
    return a.count && a.count == b.count &&
           memcmp(a.items, b.items, a.count * sizeof *a.items) == 0;
}

// As with a clip whose bound these inputs never reach.
static void doubt_range(Regions *r, Judgement *j)
{
    Pairer *p = r->p;
    Held *in_a = replayed(&p->a, &r->a, REPLAY_LARGER);
    double gap = error_of(&p->b, replayed(&p->b, &r->b, REPLAY_LARGER), in_a);
    held_assign(&in_a, NULL);
    if (!(gap > fmax(p->near, GROWTH_OF_A_GAP * score_relative_error(&j->tally))))
        return;
    j->verdict = VERDICT_UNCHECKED;
    j->reason = arena_format(&p->result->arena,
                             "it agrees on these inputs, but not where its operands are %d times "
                             "as large; give such inputs with --inputs",
                             LARGER_BY);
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
    bool is_possible = replay_begin(&r->p->a, &r->a, REPLAY_OTHER_BRANCH, &(Error){0});
    replay_end(&r->p->a, &r->a);
    Judgement other = is_possible ? pair_score(r->p, r->pair, *j, REPLAY_OTHER_BRANCH) : *j;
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
    Sources in_a = sources_of(&r, &p->a, &r.a), in_b = sources_of(&r, &p->b, &r.b);
    bool is_float = dtype_is_float(j->captured.dtype);
    if (branches(&r.a) && branches(&r.b))
        doubt_other_branch(&r, j);
    if (j->verdict == VERDICT_OK && is_float)
        doubt_rounding(&r, j);
    if (j->verdict == VERDICT_OK && j->score == 0)
        doubt_weights(&r, &in_a, &in_b, j);
    if (j->verdict == VERDICT_OK && is_float &&
        start_alike(&r, &in_a.activations, &in_b.activations))
        doubt_range(&r, j);
    arena_free(&r.arena);
}
