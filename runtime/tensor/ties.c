// Showing a tie to the chooser, and the ties in which each element falls on its own.
#include "runtime/tensor/ties.h"

#include "runtime/tensor/noise.h"

#include <stdlib.h>

// A chooser needs a tensor whole and on the host, where a larger one may fit only in tiles.
enum { MOST_CHOSEN_ELEMENTS = 1 << 25 };
#define LARGEST_STEP 0x1p53 // beyond it, a double does not hold each whole number

int64_t tie_wish_at(const View *wanted, int64_t place)
{
    double wish = cell_as_double(view_get(wanted, place), wanted->dtype);
    return fabs(wish) < LARGEST_STEP ? (int64_t)wish : NO_WISH;
}

bool tie_follow(Tie *tie, const View *wanted)
{
    if (tie->kind == TIE_SELECTION) {
        tie->wanted = wanted;
        return false;
    }
    if (shape_count(&wanted->shape) != shape_count(&tie->shape))
        return false;
    View rows = *wanted;
    if (tie->kind == TIE_ORDER && rows.shape.rank == tie->shape.rank && tie->axis >= 0)
        rows = view_with_axes_swapped(rows, tie->axis, rows.shape.rank - 1);
    EACH (choice, tie->choices)
        choice->taken = tie_wish_at(&rows, choice->place);
    tie->grant(tie);
    EACH (choice, tie->choices)
        if (choice->taken != tie_wish_at(&rows, choice->place))
            return false;
    return true;
}

typedef struct Follower {
    Chooser chooser;
    Chooser *next; // may be NULL
    const View *indices;
} Follower;

static void follow_indices(Chooser *chooser, Tie *tie)
{
    const Follower *follower = (Follower *)chooser;
    if (tie->kind == TIE_ORDER && !tie_is_vague(tie) && tie_follow(tie, follower->indices))
        return;
    EACH (choice, tie->choices)
        choice->taken = tie_option(tie, choice, choice->own);
    if (follower->next)
        follower->next->choose(follower->next, tie);
}

// Sorted values are the same in any allowed order, so on their own they are not worth the work.
void eval_follow_indices(Eval *e, const View *indices)
{
    Follower follower = {{follow_indices, !e->rules.chooser}, e->rules.chooser, indices};
    if (indices)
        e->rules.chooser = arena_copy(&e->record.arena, &follower, sizeof follower);
}

Tensor *tie_answer(Eval *e, const Tie *tie, Tensor *own)
{
    Record *r = &e->record;
    if (!tie->choices.count)
        return own;
    Cell *taken = NULL, *doubts = NULL;
    Expr *chosen = expr_on_host(r, &tie->shape, false, &taken),
         *doubt = expr_on_host(r, &tie->shape, true, &doubts);
    if (!taken || !doubts)
        return own;
    for (int64_t place = 0, count = shape_count(&tie->shape); place < count; place++) {
        taken[place].i = NO_WISH;
        doubts[place].f = 0;
    }
    bool has_doubts = false;
    EACH (choice, tie->choices) {
        taken[choice->place].i = choice->taken;
        doubts[choice->place].f = choice->is_unknown ? INFINITY : 0;
        has_doubts |= choice->is_unknown;
    }
    Expr *value = MAP(r, FN_SELECT, MAP(r, FN_INT_EQUAL, chosen, expr_int(r, NO_WISH)), own->value,
                      t_is_float(own) ? MAP(r, FN_FROM_INT, chosen) : chosen);
    return t_with(e, own, value, noise_add(e, own->noise, has_doubts ? doubt : NULL));
}

bool t_settles_steps(const Eval *e, const Shape *shape)
{
    return eval_has_budget(e) && e->rules.settles_steps &&
           (!e->rules.chooser || shape_count(shape) <= MOST_CHOSEN_ELEMENTS);
}

static void clamp_steps(Tie *tie)
{
    EACH (choice, tie->choices)
        choice->taken =
            choice->taken == NO_WISH
                ? choice->first + choice->own
                : MAX(choice->first, MIN(choice->taken, choice->first + choice->count - 1));
}

static void list_steps(Eval *e, Tie *tie, Expr *const bounds[3])
{
    Record *r = &e->record;
    Expr *total = expr_reduce(r, FN_INT_ADD, MAP(r, FN_LESS, bounds[0], bounds[2]), ~0U);
    View views[3];
    if (record_element(r, total, 0) == 0)
        return;
    for (int i = 0; i < 3; i++)
        if (!t_fetch(e, t_exact(e, expr_broadcast(r, bounds[i], &tie->shape), DTYPE_F64),
                     &views[i]))
            return;
    for (int64_t place = 0, count = shape_count(&tie->shape); place < count; place++) {
        double lowest = view_get(&views[0], place).f, own = view_get(&views[1], place).f,
               highest = view_get(&views[2], place).f;
        if (!(-LARGEST_STEP < lowest && lowest < highest && highest < LARGEST_STEP &&
              lowest <= own && own <= highest))
            continue;
        PUSH(&r->arena, tie->choices,
             ((Choice){place, (int64_t)lowest, (int64_t)(highest - lowest) + 1,
                       (int64_t)(own - lowest), (int64_t)own}));
    }
}

Tensor *t_step_between(Eval *e, Expr *lowest, Expr *own, Expr *highest, Expr *noise)
{
    Tensor *y = t_with(e, &(Tensor){.dtype = DTYPE_F64}, own, noise_only_undecided(e, noise));
    Chooser *chooser = e->rules.chooser;
    if (!chooser || chooser->only_unsorted || eval_failed(e))
        return y;
    Tie tie = {TIE_STEP, own->shape, .grant = clamp_steps};
    list_steps(e, &tie, (Expr *[]){lowest, own, highest});
    EACH (choice, tie.choices) // more than two neighbours, which span half of the number
        tie.vague += noise && choice->count > MAX(2, llabs(choice->taken) / 2);
    chooser->choose(chooser, &tie);
    return tie_answer(e, &tie, y);
}

Tensor *t_one_of(Eval *e, Expr *is_tie, Tensor *const *options, int count)
{
    Record *r = &e->record;
    Tensor *y = options[0];
    if (!e->rules.chooser)
        return y;
    Expr *first = expr_broadcast(r, expr_float(r, 0), t_shape(y));
    Tensor *taken = t_step_between(
        e, first, first, MAP(r, FN_SELECT, is_tie, expr_float(r, count - 1), first), NULL);
    for (int i = 1; i < count && taken->value != first; i++)
        y = t_where(e, t_exact(e, MAP(r, FN_EQUAL, taken->value, expr_float(r, i)), DTYPE_BOOL),
                    options[i], y);
    return t_with(e, y, y->value, noise_add(e, y->noise, taken->noise));
}

Tensor *t_decided(Eval *e, Tensor *truth)
{
    Record *r = &e->record;
    if (!truth->noise || !t_settles_steps(e, t_shape(truth)))
        return truth;
    Tensor *own = t_with(e, truth, truth->value, noise_only_undecided(e, truth->noise));
    return t_one_of(e, MAP(r, FN_LESS, expr_float(r, 0), truth->noise),
                    (Tensor *[]){own, t_not(e, own)}, 2);
}
