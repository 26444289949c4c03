// Counting the users of held values, and turning them into tensors and back.
//
// A Held on the stack borrows, and one in a slot owns a share of each array. Arrays never change
// once they are computed, so a share is as good as a copy.
#include "runtime/interpreter/held.h"

#include "runtime/tensor/noise.h"

#include <stdlib.h>

static Held *shared_copy(const Held *held)
{
    Held *copy = memory_resize(NULL, sizeof *copy);
    *copy = *held;
    copy->value = array_share(&held->value);
    copy->noise = array_share(&held->noise);
    copy->deferred = deferred_share(held->deferred);
    copy->items = held->count ? memory_resize(NULL, held->count * sizeof(Held *)) : NULL;
    for (size_t i = 0; i < held->count; i++)
        copy->items[i] = shared_copy(held->items[i]);
    return copy;
}

void held_assign(Held **slot, const Held *held)
{
    Held *old = *slot;
    *slot = held ? shared_copy(held) : NULL;
    if (!old)
        return;
    array_release(&old->value);
    array_release(&old->noise);
    deferred_release(old->deferred);
    for (size_t i = 0; i < old->count; i++)
        held_assign(&old->items[i], NULL);
    free(old->items);
    free(old);
}

void held_insert(Held *sequence, size_t place, const Held *item)
{
    Held **items = memory_resize(sequence->items, (sequence->count + 1) * sizeof(Held *));
    memmove(items + place + 1, items + place, (sequence->count++ - place) * sizeof(Held *));
    items[place] = shared_copy(item);
    sequence->items = items;
}

void held_erase(Held *sequence, size_t place)
{
    Held **items = sequence->items;
    held_assign(&items[place], NULL);
    memmove(items + place, items + place + 1, (--sequence->count - place) * sizeof(Held *));
}

typedef struct Slots {
    size_t count;
    Held *items[];
} Slots;

static void empty_slots(void *context)
{
    Slots *slots = context;
    for (size_t i = 0; i < slots->count; i++)
        held_assign(&slots->items[i], NULL);
}

Held **held_slots(Eval *e, size_t count)
{
    Slots *slots = arena_alloc(&e->record.arena, 1, sizeof *slots + count * sizeof(Held *));
    slots->count = count;
    arena_defer(&e->record.arena, empty_slots, slots);
    return slots->items;
}

Held held_viewing(const View *view, DType dtype)
{
    return (Held){.value.view = view_as_pairs(*view),
                  .traits.dtype = dtype_part(dtype),
                  .kind = dtype_is_complex(dtype) ? HOLDS_COMPLEX : HOLDS_TENSOR};
}

Held held_unknown(DType dtype, const Shape *shape)
{
    return held_viewing(&(View){.dtype = dtype, .shape = *shape}, dtype);
}

static Held without_elements(const Tensor *x)
{
    Held held = held_unknown(x->dtype, t_shape(x));
    held.traits = *x;
    held.traits.value = held.traits.noise = NULL;
    return held;
}

Held held_computed(Eval *e, Tensor *x)
{
    Held held = without_elements(x);
    if (x->value->kind != EXPR_UNKNOWN)
        t_settle(e, x);
    if (x->value->ready && !eval_failed(e)) {
        held.value = x->value->array;
        held.noise = x->noise ? x->noise->array : held.noise;
    }
    return held;
}

Held held_deferred(Eval *e, Tensor *x)
{
    Held held = without_elements(x);
    bool is_ready = x->value->ready && (!x->noise || x->noise->ready);
    held.deferred = is_ready ? NULL : deferred_of(&e->record, x->value, x->noise);
    return held.deferred ? held : held_computed(e, x);
}

bool held_has_noise(const Held *held)
{
    return held->noise.view.base || (held->deferred && held->deferred->noise);
}

Tensor *held_tensor(Eval *e, const Held *held)
{
    Record *r = &e->record;
    DType dtype = held->traits.dtype;
    if (held->kind == HOLDS_SEQUENCE || held->kind == HOLDS_NOTHING)
        return eval_fail(e, "a tensor is expected, and this is %s",
                         held->kind == HOLDS_SEQUENCE ? "a sequence" : "an empty optional");
    if (!dtype_is_real(held->value.view.dtype) || !dtype_is_real(dtype))
        return eval_unsupported(e, "%s tensors are not supported",
                                dtype_name(dtype_is_real(dtype) ? held->value.view.dtype : dtype));
    Expr *value = NULL, *noise = held->noise.view.base ? expr_array(r, &held->noise) : NULL;
    if (held->deferred)
        deferred_use(r, held->deferred, &value, &noise);
    else
        value = expr_array(r, &held->value);
    if (held->has_faulty_non_finite && value->is_float)
        noise = MAP(r, FN_SUB, value, value);
    if (value->is_float != dtype_is_float(dtype))
        value = value->is_float ? MAP(r, FN_TO_INT, value, expr_int(r, dtype))
                                : MAP(r, FN_FROM_INT, value);
    return t_with(e, &held->traits, value, noise);
}

Type held_type(const Held *held)
{
    Type type = {.dtype = held->traits.dtype, .shape = held->value.view.shape};
    if (held->kind == HOLDS_COMPLEX) {
        type.dtype = type.dtype == DTYPE_F64 ? DTYPE_C128 : DTYPE_C64;
        type.shape.rank--;
    }
    return type;
}
