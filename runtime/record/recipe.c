#include "runtime/record/recipe.h"

#include "runtime/record/internal.h"

#include <stdlib.h>

enum { MOST_STEPS = 1000 }; // about a transformer's layer

struct Recipe {
    Record record;
    Expr *first, *second;
    size_t users;
};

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

// It keeps the elements for as long as `r` lasts.
static Expr *sharing(Record *r, const Array *array)
{
    Expr *owner = NEW(&r->arena, Expr);
    owner->array = array_share(array);
    PUSH(&r->arena, r->computed, owner);
    return expr_array(r, array);
}

static Expr *copy_of(Copier *c, const Expr *x)
{
    if (!x)
        return NULL;
    EACH (copied, c->done)
        if (copied->original == x)
            return copied->copy;
    Record *r = c->to;
    if (c->done.count > MOST_STEPS)
        error_set(&r->error, "it is made of too much");
    if (r->error.failed)
        return expr_unknown(r, &x->shape, x->is_float);

    Expr *copy = NULL;
    if (x->ready && x->kind != EXPR_CONSTANT) {
        copy = sharing(r, &x->array);
    } else if (x->kind == EXPR_VIEW && x->operands[0]->ready) {
        Array array = {x->array.view, x->operands[0]->array.buffer};
        array.view.base = x->operands[0]->array.view.base;
        copy = sharing(r, &array);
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

Recipe *recipe_of(const Record *r, Expr *first, Expr *second)
{
    Recipe *recipe = memory_resize(NULL, sizeof *recipe);
    *recipe = (Recipe){{r->backend, r->symbols}, .users = 1};
    Copier copier = {&recipe->record};
    recipe->first = copy_of(&copier, first);
    recipe->second = copy_of(&copier, second);
    if (!recipe->record.error.failed && copier.done.count <= MOST_STEPS)
        return recipe;
    recipe_release(recipe);
    return NULL;
}

Recipe *recipe_share(Recipe *recipe)
{
    if (recipe)
        recipe->users++;
    return recipe;
}

void recipe_release(Recipe *recipe)
{
    if (!recipe || --recipe->users > 0)
        return;
    record_free(&recipe->record);
    free(recipe);
}

bool recipe_has_second(const Recipe *recipe)
{
    return recipe && recipe->second;
}

void recipe_use(Record *r, const Recipe *recipe, Expr **first, Expr **second)
{
    Copier copier = {r};
    *first = copy_of(&copier, recipe->first);
    *second = copy_of(&copier, recipe->second);
}
