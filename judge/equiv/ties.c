// Two values that differ may each have ranked their elements in an allowed order. One side tries
// its other orders, with the search that a check has, against what the other side gave with its
// own.
#include "judge/equiv/pairing.h"
#include "judge/ties/search.h"
#include "runtime/tensor/noise.h"

typedef struct Orders {
    Replay replay; // first, so that replay_bind_operands takes this as it is
    const Value *value;
    const Held *other;
} Orders;

static void measure(void *context, Held **slot)
{
    const Orders *orders = context;
    Frame *frame = &orders->replay.side->replay;
    const TrialSetup *trial = orders->replay.trial;
    Eval e = frame_eval(frame);
    Record *r = &e.record;
    Tensor *other = held_tensor(&e, orders->other),
           *x = t_reshape(&e, frame_tensor(frame, &e, orders->value), t_shape(other));
    Expr *exact = x->value, *noise = noise_add(&e, budget_of(&e, x), budget_of(&e, other));
    if (trial && trial->demand == DEMAND_EQUAL_WHERE_FINITE && t_is_float(x))
        exact = MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, exact), exact, other->value);
    Held measured = held_computed(&e, t_with(&e, &(Tensor){.dtype = x->dtype}, exact, noise));
    held_assign(slot, eval_failed(&e) ? NULL : &measured);
    record_free(r);
}

// The caller empties the answer's result.
static TieAnswer search_orders(Arena *arena, const Replay *replay, size_t end, const Held *other)
{
    Orders orders = {*replay, replay->cone.ends.items[end], other};
    TieProblem problem = {.frame = &replay->side->replay,
                          .value = orders.value,
                          .keeps_equals = true,
                          .context = &orders,
                          .bind = replay_bind_operands,
                          .measure = measure};
    TieAnswer answer = {TIES_ABSENT};
    if (!replay->has_order || !array_fetch(&other->value, &problem.observed, &answer.error))
        return answer;
    bool *needed = NEW_ARRAY(arena, bool, replay->side->model->value_count);
    needed[orders.value->id] = true;
    graph_mark_sources(&(Graph){.nodes = replay->cone.nodes}, needed);
    EACH (node, replay->cone.nodes)
        if (node_has_marked_result(*node, needed))
            PUSH(arena, problem.nodes, *node);
    answer = ties_search(&problem, arena);
    frame_drop_nodes(problem.frame, &problem.nodes);
    return answer;
}

// For holding against the result of a search, which has the budgets of both.
static Held without_budget(Held held)
{
    held.noise = (Array){0};
    held.traits.copy = (Format){0};
    return held;
}

// B is right if A allows what it gives. That B allows what A gives only shows that it may be.
Judgement replays_score(Pairing *p, const Replays *r, size_t end, Judgement given)
{
    const Held *a = r->a.ends[end], *b = r->b.ends[end];
    if (!a || !b)
        return left_unchecked(given, "only tensors of numbers can be compared");
    if (!p->a.replay.rules.thorough || (r->a.trial && r->a.trial->demand == DEMAND_FINITE))
        return held_score(p, r, a, b, given);

    Arena scratch = {0};
    TieAnswer of_a = search_orders(&scratch, &r->a, end, b);
    bool a_may_allow = of_a.outcome == TIES_FIT || of_a.outcome == TIES_OPEN;
    TieAnswer of_b =
        a_may_allow ? (TieAnswer){TIES_ABSENT} : search_orders(&scratch, &r->b, end, a);
    Held bare_a = without_budget(*a), bare_b = without_budget(*b);
    Judgement j =
        left_unchecked(given, "the two differ, and may do so only in the order of equal elements");
    if (a_may_allow && of_a.result)
        j = held_score(p, r, of_a.result, &bare_b, given);
    else if (of_b.outcome == TIES_OPEN && of_b.result)
        j = held_score(p, r, &bare_a, of_b.result, given);
    else if (!a_may_allow &&
             (of_b.outcome == TIES_ABSENT || of_b.outcome == TIES_REFUTED || of_b.fits_as_it_is))
        j = held_score(p, r, a, b, given);
    held_assign(&of_a.result, NULL);
    held_assign(&of_b.result, NULL);
    arena_free(&scratch);
    return j;
}
