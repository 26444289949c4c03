// Why a region of B does not compute what A's does: B's value is taken as a capture of A's.
#include "judge/equiv/pairing.h"
#include "judge/explain/idioms.h"
#include "judge/score/evaluator.h"
#include "runtime/tensor/noise.h"

// What is wrong in only a part of a tensor is as a rule a kernel's doing, and here none has run.
static void drop_remedy_for_kernels(Arena *arena, Cause *cause)
{
    const char *remedy = cause->kind == CAUSE_REGION ? strstr(cause->text, ". ") : NULL;
    if (remedy)
        cause->text = arena_format(arena, "%.*s.", (int)(remedy - cause->text), cause->text);
}

// A's value has been computed with its full budget already.
typedef struct Reference {
    Replay *replay;
    Nodes nodes;
    Held exact;
} Reference;

static Held *part_of_reference(void *context, const Box *sample, bool is_thorough)
{
    (void)is_thorough;
    Reference *a = context;
    EACH (node, a->nodes)
        replay_bind_operands(a->replay, *node);
    return evaluator_part(&a->replay->side->replay, &a->exact,
                          sample ? sample : &(Box){a->exact.value.view.shape});
}

Cause pair_cause(Pairing *p, Pair pair)
{
    Arena scratch = {0};
    Frame *frame = &p->a.replay;
    Replay replay =
        replay_run(&p->a, &scratch, cone_to(&p->a, &scratch, pair.a), REPLAY_THOROUGH, NULL);
    Nodes nodes = replay.cone.nodes.count > LONG_REGION ? (Nodes){0} : replay.cone.nodes;
    Cause cause = {0};
    if (!p->cause_memory.idioms && nodes.count > 1)
        p->cause_memory.idioms = idiom_index(&p->result->arena, frame->model);
    Eval e = frame_eval(frame);
    if (replay.ends[0]) {
        Tensor *a = held_tensor(&e, replay.ends[0]),
               *b = t_reshape(&e, held_tensor(&e, held_by(&p->b, pair.b)), t_shape(a));
        Expr *budget = budget_of(&e, a);
        Reference reference = {&replay, nodes, held_computed(&e, t_with(&e, a, a->value, budget))};
        Held other = held_computed(&e, t_without_noise(&e, b));
        Score score;
        if (record_score(&e.record, a->value, budget, b->value, &score))
            cause = cause_from_nodes(&p->result->arena,
                                     &(Discrepancy){frame, nodes, pair.a, other.value.view, NULL,
                                                    score.worst_failure, &reference,
                                                    part_of_reference, p->cause_memory.idioms},
                                     &p->cause_memory);
    }
    drop_remedy_for_kernels(&p->result->arena, &cause);
    frame_drop_nodes(frame, &nodes);
    record_free(&e.record);
    arena_free(&scratch);
    return cause;
}
