// A tie is known again by its choices. Should two have the same, each gets an allowed order still.
#include "judge/ties/memory.h"

#include "ir/diff/digest.h"

typedef struct FoundOrder {
    uint64_t digest;
    const int64_t *taken;
    size_t count;
} FoundOrder;

uint64_t tie_digest(const Tie *tie)
{
    uint64_t digest = tie->choices.count;
    EACH (choice, tie->choices) {
        digest = digest_mix(digest_mix(digest, (uint64_t)choice->place), (uint64_t)choice->count);
        if (tie->kind == TIE_ORDER)
            digest = digest_mix(digest, (uint64_t)tie_option(tie, choice, choice->own));
    }
    return digest;
}

void ties_remember(TieMemory *memory, uint64_t digest, const int64_t *taken, size_t count)
{
    taken = arena_copy(memory->arena, taken, count * sizeof *taken);
    PUSH(memory->arena, memory->orders, ((FoundOrder){digest, taken, count}));
}

static void take_remembered(Chooser *chooser, Tie *tie)
{
    const TieMemory *memory = (TieMemory *)chooser;
    uint64_t digest = tie_digest(tie);
    for (size_t i = memory->orders.count; tie->kind == TIE_ORDER && i-- > 0;) {
        const FoundOrder *found = &memory->orders.items[i];
        if (found->digest != digest || found->count != tie->choices.count)
            continue;
        for (size_t j = 0; j < found->count; j++)
            tie->choices.items[j].taken = found->taken[j];
        tie->grant(tie);
        return;
    }
}

Chooser *ties_recall(TieMemory *memory)
{
    if (!memory || !memory->orders.count)
        return NULL;
    memory->chooser.choose = take_remembered;
    return &memory->chooser;
}
