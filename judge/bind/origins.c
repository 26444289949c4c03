// An element's origin is found by evaluating the binding on tensors that each hold their own
// number, so that it moves just as the elements do.
#include "judge/bind/origins.h"

#include "judge/bind/binding.h"

typedef struct Numbering {
    Arena *arena;
    Origins origins;
    VEC(const Data *) tensors; // one for each key, in the order in which they will be read
    size_t read;
} Numbering;

static int binding_rank(const Binding *binding)
{
    int rank = ranked_key(binding_first_key(binding)->key).rank;
    EACH (operand, binding->operands)
        if (binding_rank(*operand) != rank)
            return NO_RANK;
    return rank;
}

const char *key_first_read(const Key *key)
{
    return key->binding ? binding_first_key(key->binding)->key : key->name;
}

int key_rank(const Key *key)
{
    return key->binding ? binding_rank(key->binding) : ranked_key(recorded_key(key->name)).rank;
}

bool key_is_on_rank(const Key *key, int rank)
{
    EACH (copy, key->copies)
        if (key_rank(*copy) == rank)
            return true;
    return key_rank(key) == rank;
}

void ranks_add(Arena *arena, Ranks *ranks, int rank)
{
    size_t place = ranks->count;
    while (place && ranks->items[place - 1] > rank)
        place--;
    if (rank == NO_RANK || (place && ranks->items[place - 1] == rank))
        return;
    PUSH(arena, *ranks, rank);
    memmove(ranks->items + place + 1, ranks->items + place,
            (ranks->count - 1 - place) * sizeof rank);
    ranks->items[place] = rank;
}

void ranks_add_of_key(Arena *arena, Ranks *ranks, const Key *key)
{
    ranks_add(arena, ranks, key_rank(key));
    EACH (copy, key->copies)
        ranks_add(arena, ranks, key_rank(*copy));
}

// Gives the binding without its sums.
static const Binding *number_keys(Numbering *n, const Binding *binding)
{
    if (binding->kind == BINDING_SUM) {
        EACH (term, binding->operands)
            if (binding_rank(binding) == NO_RANK)
                PUSH(n->arena, n->origins.terms, binding_first_key(*term)->key);
        return number_keys(n, binding->operands.items[0]);
    }
    if (binding->kind == BINDING_KEY) {
        int32_t *number =
            arena_copy(n->arena, &(int32_t){(int32_t)n->tensors.count}, sizeof *number);
        Data everywhere = {
            {number, DTYPE_I32, binding->tensor->view.shape}}; // as its strides are 0
        PUSH(n->arena, n->tensors, arena_copy(n->arena, &everywhere, sizeof everywhere));
        PUSH(n->arena, n->origins.keys, binding->key);
    }
    Binding *moved = arena_copy(n->arena, binding, sizeof *moved);
    moved->operands = (Binding){0}.operands;
    EACH (operand, binding->operands) {
        const Binding *own = number_keys(n, *operand);
        PUSH(n->arena, moved->operands, own);
    }
    return moved;
}

static const Data *read_next(void *numbering, const char *key, Error *error)
{
    (void)key, (void)error;
    Numbering *n = numbering;
    return n->tensors.items[n->read++];
}

static void list_tensors_of_rank(Numbering *n, const Binding *binding, int rank)
{
    static const double ZERO = 0;
    if (binding->kind == BINDING_KEY) {
        const View *view = &binding->tensor->view;
        Data zeros = {{(void *)&ZERO, view->dtype, view->shape}};
        PUSH(n->arena, n->tensors,
             ranked_key(binding->key).rank == rank ? binding->tensor
                                                   : arena_copy(n->arena, &zeros, sizeof zeros));
    }
    EACH (operand, binding->operands)
        list_tensors_of_rank(n, *operand, rank);
}

const Data *term_of_rank(Arena *arena, const Key *key, int rank)
{
    Numbering n = {arena};
    BoundTensor term;
    list_tensors_of_rank(&n, key->binding, rank);
    return binding_evaluate(arena, key->binding, (KeyReader){read_next, NULL, &n, MAX_ELEMENTS},
                            &term, &(Error){0})
               ? term.data
               : NULL;
}

Origins origins_of(Arena *arena, const Key *key)
{
    Numbering n = {arena};
    if (!key->binding) {
        PUSH(arena, n.origins.keys, key->name);
        return n.origins;
    }
    const Binding *moves = number_keys(&n, key->binding);
    BoundTensor numbers;
    if (n.tensors.count > 1 &&
        binding_evaluate(arena, moves, (KeyReader){read_next, NULL, &n, MAX_ELEMENTS}, &numbers,
                         &(Error){0})) {
        n.origins.places = numbers.data->view.base; // packed, as a concat has copied it
        n.origins.are_shares = !n.origins.terms.count && key_rank(key) == NO_RANK;
        EACH (name, n.origins.keys)
            n.origins.are_shares &= ranked_key(*name).rank != NO_RANK;
    }
    return n.origins;
}
