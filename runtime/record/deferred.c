// Copying expressions from one record to another. What is ready is shared, and the rest is built
// anew. Two copies that do the same to the same operands become one expression, so that what
// several deferred values have in common is still computed once.
#include "runtime/record/deferred.h"

#include "runtime/record/internal.h"

#include <stdlib.h>

enum { MOST_EXPRESSIONS = 1000 }; // about a transformer's layer

typedef struct Copied {
    const Expr *original;
    Expr *copy;
} Copied;

typedef struct Copier {
    Record *to;
    VEC(Copied) done;
} Copier;

static bool lie_alike(const View *a, const View *b)
{
    return a->base == b->base && a->dtype == b->dtype && a->offset == b->offset &&
           !memcmp(a->strides, b->strides, (size_t)a->shape.rank * sizeof *a->strides);
}

static bool are_alike(const Expr *a, const Expr *b)
{
    bool alike = a->kind == b->kind && a->function == b->function && a->is_float == b->is_float &&
                 a->constant.u == b->constant.u && a->axis == b->axis && a->reduced == b->reduced &&
                 a->squares == b->squares && a->operand_count == b->operand_count &&
                 shapes_equal(&a->shape, &b->shape);
    for (int i = 0; alike && i < a->operand_count; i++)
        alike = a->operands[i] == b->operands[i];
    return alike && (a->kind != EXPR_VIEW || lie_alike(&a->array.view, &b->array.view));
}

static Expr *first_alike(Record *r, Expr *x)
{
    EACH (earlier, r->copies)
        if (are_alike(*earlier, x))
            return *earlier;
    PUSH(&r->arena, r->copies, x);
    return x;
}

static Expr *copy_of(Copier *c, const Expr *x)
{
    if (!x)
        return NULL;
    EACH (copied, c->done)
        if (copied->original == x)
            return copied->copy;
    Record *r = c->to;
    if (c->done.count > MOST_EXPRESSIONS)
        error_set(&r->error, "it is made of too much");
    if (r->error.failed)
        return expr_unknown(r, &x->shape, x->is_float);

    Expr *copy = NULL;
    if (x->ready && x->kind != EXPR_CONSTANT) {
        copy = expr_sharing(r, &x->array);
    } else if (x->kind == EXPR_VIEW && x->operands[0]->ready) {
        Array array = {x->array.view, x->operands[0]->array.buffer};
        array.view.base = x->operands[0]->array.view.base;
        copy = expr_sharing(r, &array);
    } else {
        Expr **operands = NEW_ARRAY(&r->arena, Expr *, (size_t)x->operand_count);
        for (int i = 0; i < x->operand_count; i++)
            operands[i] = copy_of(c, x->operands[i]);
        copy = expr_like(r, x, &x->shape, operands, x->operand_count);
    }
    copy = first_alike(r, copy);
    PUSH(&r->arena, c->done, ((Copied){x, copy}));
    return copy;
}

Deferred *deferred_of(Record *r, Expr *value, Expr *noise)
{
    Deferred *deferred = memory_resize(NULL, sizeof *deferred);
    *deferred = (Deferred){{r->backend, r->symbols}, .users = 1};
    arena_defer(&r->arena, deferred_release, deferred);
    Copier copier = {&deferred->record};
    deferred->value = copy_of(&copier, value);
    deferred->noise = copy_of(&copier, noise);
    return !deferred->record.error.failed && copier.done.count <= MOST_EXPRESSIONS ? deferred
                                                                                   : NULL;
}

Deferred *deferred_share(Deferred *deferred)
{
    if (deferred)
        deferred->users++;
    return deferred;
}

void deferred_release(void *shared)
{
    Deferred *deferred = shared;
    if (!deferred || --deferred->users > 0)
        return;
    record_free(&deferred->record);
    free(deferred);
}

void deferred_use(Record *r, const Deferred *deferred, Expr **value, Expr **noise)
{
    Copier copier = {r};
    *value = copy_of(&copier, deferred->value);
    *noise = copy_of(&copier, deferred->noise);
}
