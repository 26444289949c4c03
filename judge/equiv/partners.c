// Making a pair, from which B then goes on, and taking it back. B's value gets a stand-in, which
// has A's elements in B's own shape and dtype. While a probe lasts, what each pair replaces is
// saved, and undoing them in reverse leaves both graphs' states as they were.
#include "ir/diff/digest.h"
#include "judge/equiv/pairing.h"
#include "runtime/tensor/noise.h"

#include <assert.h>

// A gap within the budget goes on as noise, since the two may only happen to be near.
static void make_stand_in(Pairing *p, Pair pair, bool has_gap, Held **stand_in)
{
    const Held *a = held_by(&p->a, pair.a), *own = held_by(&p->b, pair.b);
    held_assign(stand_in, a);
    if (!holds_tensor(a))
        return;
    DType dtype = holds_tensor(own) ? own->traits.dtype : dtype_part(pair.b->type.dtype);
    if (dtype && dtype_is_float(dtype) == dtype_is_float(a->traits.dtype))
        (*stand_in)->traits.dtype = dtype;
    if (elements_in(own) != elements_in(a))
        return;
    Eval e = frame_eval(&p->b.exact);
    Tensor *x = t_reshape(&e, held_tensor(&e, *stand_in), shape_of(own));
    if (has_gap && t_is_float(x)) {
        Record *r = &e.record;
        Expr *gap = MAP(r, FN_SUB, x->value, held_tensor(&e, own)->value);
        gap = MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, gap), gap, expr_float(r, 0));
        x->noise = MAP(r, FN_MUL, gap, gap);
    }
    Held shaped = held_computed(&e, x);
    shaped.kind = own->kind;
    shaped.traits.weak = own->traits.weak;
    if (!eval_failed(&e))
        held_assign(stand_in, &shaped);
    record_free(&e.record);
}

static void cover(Pairing *p, const Value *a)
{
    Arena scratch = {0};
    Ancestry region = side_trace(&p->a, &scratch, a);
    EACH (value, region.values)
        state_of(&p->a, *value)->covered = true;
    arena_free(&scratch);
}

void pair_save(Pairing *p, Pair pair)
{
    assert(p->probing);
    ValueState *b = state_of(&p->b, pair.b);
    PUSH(&p->arena, p->undos, ((Undo){pair, pair.a ? state_of(&p->a, pair.a)->partner : NULL, *b}));
    b->stand_in = NULL;
}

void pair_make(Pairing *p, Pair pair, const Judgement *judgement)
{
    ValueState *a = state_of(&p->a, pair.a), *b = state_of(&p->b, pair.b);
    Judgement *kept = judgement ? arena_copy(&p->arena, judgement, sizeof *judgement) : NULL;
    bool agrees = judgement && judgement->verdict == VERDICT_OK;
    bool is_landmark = !judgement || !a->sketch || !sketch_says_little(a->sketch);
    if (p->probing)
        pair_save(p, pair);
    else if (kept)
        pair_confirm(p, pair, kept);
    if (!p->probing && agrees && is_landmark)
        cover(p, pair.a);
    make_stand_in(p, pair, agrees && judgement->score > 0, &b->stand_in);
    a->partner = pair.b;
    b->partner = pair.a;
    b->blocked = a->blocked;
    b->invalid = false;
    b->stretch = (UnpairedPath){.cursor = b->varies && is_landmark ? place_of(&p->a, pair.a)
                                                                   : b->stretch.cursor};
    b->judgement = kept;
    b->identity = a->identity;
    if (holds_tensor(b->stand_in)) {
        Type own = held_type(b->stand_in), its = held_type(held_by(&p->a, pair.a));
        b->identity = types_equal(&own, &its) ? a->identity : digest_mix(a->identity, 0);
    }
    frame_drop(&p->b.exact, pair.b);
}

void pairs_undo(Pairing *p)
{
    while (p->undos.count) {
        const Undo *undo = &p->undos.items[--p->undos.count];
        ValueState *b = state_of(&p->b, undo->pair.b);
        held_assign(&b->stand_in, NULL);
        *b = undo->of_b;
        if (undo->pair.a)
            state_of(&p->a, undo->pair.a)->partner = undo->partner_of_a;
        frame_drop(&p->b.exact, undo->pair.b);
    }
}
