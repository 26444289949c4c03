// Two values that differ may each have ranked their elements in an allowed order.
#include "judge/equiv/pairer.h"
#include "judge/ties/search.h"
#include "runtime/tensor/noise.h"

// One side tries its other orders, against what the other side gave with its own.
typedef struct Inquiry {
    Side *side;
    const Course *course;
    const TrialSetup *trial; // may be NULL
    const Value *value;
    const Held *other;
} Inquiry;

static void bind_sources(void *context, const Node *node)
{
    const Inquiry *q = context;
    replay_bind_operands(q->side, node, q->trial);
}

static Expr *budget_of(Eval *e, const Tensor *x)
{
    return t_is_float(x) ? t_noise(e, x) : x->noise;
}

static void measure(void *context, Held **slot)
{
    const Inquiry *q = context;
    Eval e = frame_eval(&q->side->replay);
    Record *r = &e.record;
    Tensor *other = held_tensor(&e, q->other),
           *x = t_reshape(&e, frame_tensor(&q->side->replay, &e, q->value), t_shape(other));
    Expr *exact = x->value, *noise = noise_add(&e, budget_of(&e, x), budget_of(&e, other));
    if (q->trial && q->trial->demand == DEMAND_EQUAL_WHERE_FINITE && t_is_float(x))
        exact = MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, exact), exact, other->value);
    Held measured = held_computed(&e, t_with(&e, &(Tensor){.dtype = x->dtype}, exact, noise));
    held_assign(slot, eval_failed(&e) ? NULL : &measured);
    record_free(r);
}

static Nodes nodes_before(const Inquiry *q, Arena *arena)
{
    bool *needed = NEW_ARRAY(arena, bool, q->side->model->value_count);
    needed[q->value->id] = true;
    graph_mark_sources(&(Graph){.nodes = q->course->nodes}, needed);
    Nodes nodes = {0};
    EACH (node, q->course->nodes)
        if (node_has_marked_result(*node, needed))
            PUSH(arena, nodes, *node);
    return nodes;
}

// It leaves the course's ends as they were.
static TieAnswer search_side(Inquiry q, Arena *arena)
{
    Frame *frame = &q.side->replay;
    TieProblem problem = {.frame = frame,
                          .value = q.value,
                          .keeps_equals = true,
                          .context = &q,
                          .bind = bind_sources,
                          .measure = measure};
    TieAnswer answer = {TIES_ABSENT};
    if (!(frame->seen.lowerings & 1U << LOWERING_ORDER) ||
        !array_fetch(&q.other->value, &problem.observed, &answer.error))
        return answer;
    problem.nodes = nodes_before(&q, arena);
    const Values *ends = &q.course->ends;
    Held **kept = NEW_ARRAY(arena, Held *, ends->count);
    for (size_t i = 0; i < ends->count; i++)
        held_assign(&kept[i], frame->held[ends->items[i]->id]);
    answer = ties_search(&problem, arena);
    for (size_t i = 0; i < ends->count; i++) {
        frame_share(frame, ends->items[i], kept[i]);
        held_assign(&kept[i], NULL);
    }
    return answer;
}

// `result` stands for one of the pair, and has the budget of both.
static Judgement score_as(Pairer *p, Pair pair, Demand demand, Judgement given, const Held *result,
                          Held **slots[2])
{
    Held *kept[2] = {0}, exact = **slots[1];
    exact.noise = (Array){0};
    exact.traits.copy = (Format){0};
    for (int i = 0; i < 2; i++) {
        held_assign(&kept[i], *slots[i]);
        held_assign(slots[i], i ? &exact : result);
    }
    Judgement j = replayed_score(p, pair, demand, given);
    for (int i = 0; i < 2; i++) {
        held_assign(slots[i], kept[i]);
        held_assign(&kept[i], NULL);
    }
    return j;
}

// B is right if A allows what it gives. That B allows what A gives only shows that it may be.
Judgement replayed_score_in_any_order(Pairer *p, Pair pair, const Course *in_a, const Course *in_b,
                                      const TrialSetup *trial, Judgement given)
{
    Demand demand = trial ? trial->demand : DEMAND_EQUAL;
    Held **a = &p->a.replay.held[pair.a->id], **b = &p->b.replay.held[pair.b->id];
    if (!p->a.replay.rules.thorough || demand == DEMAND_FINITE || !*a || !*b)
        return replayed_score(p, pair, demand, given);

    Arena scratch = {0};
    Held *own_a = NULL, *own_b = NULL;
    held_assign(&own_a, *a);
    held_assign(&own_b, *b);
    TieAnswer of_a = search_side((Inquiry){&p->a, in_a, trial, pair.a, own_b}, &scratch),
              of_b = {TIES_ABSENT};
    bool a_may_allow = of_a.outcome == TIES_FIT || of_a.outcome == TIES_OPEN;
    if (!a_may_allow)
        of_b = search_side((Inquiry){&p->b, in_b, trial, pair.b, own_a}, &scratch);

    Judgement j = {given.value,
                   VERDICT_UNCHECKED,
                   NAN,
                   NAN,
                   given.captured,
                   given.expected,
                   .reason = "the two differ, and may do so only in the order of equal elements"};
    if (a_may_allow && of_a.result)
        j = score_as(p, pair, demand, given, of_a.result, (Held * *[]){a, b});
    else if (of_b.outcome == TIES_OPEN && of_b.result)
        j = score_as(p, pair, demand, given, of_b.result, (Held * *[]){b, a});
    else if (!a_may_allow &&
             (of_b.outcome == TIES_ABSENT || of_b.outcome == TIES_REFUTED || of_b.fits_as_it_is))
        j = replayed_score(p, pair, demand, given);
    Held **slots[] = {&own_a, &own_b, &of_a.result, &of_b.result};
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        held_assign(slots[i], NULL);
    arena_free(&scratch);
    return j;
}
