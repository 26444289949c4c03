// Why a region of B does not compute what A's does: B's value is taken as a capture of A's.
#include "judge/equiv/pairer.h"
#include "runtime/tensor/noise.h"

static void seek_cause(Pairer *p, Pair pair, Nodes nodes, Judgement *j)
{
    Eval e = frame_eval(&p->a.replay);
    Tensor *a = frame_tensor(&p->a.replay, &e, pair.a);
    Tensor *b = t_reshape(&e, frame_tensor(&p->b.exact, &e, pair.b), t_shape(a));
    Held exact =
        held_computed(&e, t_with(&e, a, a->value, t_is_float(a) ? t_noise(&e, a) : a->noise));
    Held other = held_computed(&e, t_without_noise(&e, b)), *kept = NULL;
    held_assign(&kept, &exact); // the search replaces what the frame holds
    if (!eval_failed(&e))
        j->cause = cause_from_nodes(
            &p->result->arena, &(Evidence){exact.value.view, other.value.view, exact.noise.view},
            (Subgraph){&p->a.replay, nodes, pair.a}, &p->cause_memory);
    held_assign(&kept, NULL);
    record_free(&e.record);
}

// What is wrong in only a part of a tensor is as a rule a kernel's doing, and here none has run.
static void drop_remedy_for_kernels(Arena *arena, Cause *cause)
{
    const char *remedy = cause->kind == CAUSE_REGION ? strstr(cause->text, ". ") : NULL;
    if (remedy)
        cause->text = arena_format(arena, "%.*s.", (int)(remedy - cause->text), cause->text);
}

void pair_explain(Pairer *p, Pair pair, Judgement *j)
{
    if (j->verdict != VERDICT_WRONG || j->reason || !holds_tensor(held_by(&p->b, pair.b)))
        return;
    Arena scratch = {0};
    Ancestry region = side_trace(&p->a, &scratch, pair.a);
    Course course = course_of(&region);
    if (replay_begin(&p->a, &course, REPLAY_THOROUGH, NULL, &(Error){0}) == OUTCOME_DONE)
        seek_cause(p, pair, region.nodes.count > LONG_REGION ? (Nodes){0} : region.nodes, j);
    drop_remedy_for_kernels(&p->result->arena, &j->cause);
    replay_end(&p->a, &course);
    arena_free(&scratch);
}
