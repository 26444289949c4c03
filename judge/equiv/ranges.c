// Whether B takes every size that A does, by what the two declare.
#include "ir/signature.h"
#include "judge/equiv/trial.h"

#define UNENFORCED_LEAST_SIZE 2 // PyTorch lets smaller sizes pass

static const char *range_text(Arena *arena, const SizeRange *range)
{
    Text text = {0};
    range_print(&text, range);
    return text_finish(&text, arena);
}

// NULL unless B refuses a value that A takes.
static const char *narrowing_of(Arena *arena, const char *subject, const SizeRange *a,
                                const SizeRange *b)
{
    if (!a || !b || (b->most >= a->most && b->least <= MAX(a->least, UNENFORCED_LEAST_SIZE)))
        return NULL;
    return arena_format(arena, "%s must be in %s, and could be in %s", subject,
                        range_text(arena, b), range_text(arena, a));
}

static const char *lost_generality(Pairing *p, Pair input)
{
    Arena *arena = &p->result->arena;
    const Model *a = p->a.model, *b = p->b.model;
    const Shape *was = &input.a->type.shape, *now = &input.b->type.shape;
    bool is_fixed = was->rank == RANK_UNKNOWN && now->rank != RANK_UNKNOWN;
    const char *reason =
        narrowing_of(arena, "it", model_input_range(a, input.a), model_input_range(b, input.b));
    for (int axis = 0; was->rank == now->rank && axis < was->rank && !reason; axis++) {
        is_fixed |= !dim_is_known(was->dims[axis]) && dim_is_known(now->dims[axis]);
        reason = narrowing_of(arena, arena_format(arena, "its axis %d", axis),
                              model_size_range(a, was->dims[axis]),
                              model_size_range(b, now->dims[axis]));
    }
    return is_fixed ? arena_format(arena,
                                   "it must be %s, and could be %s; --shape compares the two at "
                                   "one size",
                                   shape_text(arena, &b->symbols, now),
                                   shape_text(arena, &a->symbols, was))
                    : reason;
}

void sizes_compare_ranges(Pairing *p)
{
    EACH (input, p->inputs) {
        const char *reason = input->a && input->b ? lost_generality(p, *input) : NULL;
        if (reason)
            regions_set(p, *input, judgement_without_score(input->b, VERDICT_WRONG, reason), NULL);
    }
}
