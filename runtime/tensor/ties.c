// Showing a tie to the chooser, and the ties in which each element falls on its own.
//
// A tie is a set of allowed answers. Each of these has one right answer, except as it says:
// - A comparison, floor, ceil, round, cast to an integer or searchsorted may fall either way within
//   its input's noise of the boundary. So may a remainder, a floor division or atan2 near a jump,
//   though 6 // 3 is no tie.
// - Quantising, or a cast to a float of 8 bits or fewer, may fall either way within its noise of a
//   half. An exact half has one right code if the scale is a power of two and the zero point is
//   even.
// - In a sort, top-k, argmax or a pool's index, elements whose noise overlaps may change places,
//   and so may equal ones where the order is left open. No index comes twice.
// - NonMaxSuppression takes equal scores in any order, and a score or an overlap may be within its
//   noise of a threshold.
// - Nearest resizing may pick either element where exact arithmetic and the usual f32 formulas
//   differ, and of several updates to one place any may land last.
// - In histc, count_nonzero, any and all, each element at an edge counts on one side.
#include "runtime/tensor/ties.h"

#include "runtime/tensor/noise.h"

// A chooser needs a tensor whole and on the host, where a larger one may fit only in tiles.
enum { MOST_CHOSEN_ELEMENTS = 1 << 25 };
#define LARGEST_STEP 0x1p53 // beyond it, a double does not hold each whole number
// A range of more than two answers that spans this share of the number could hide any fault.
#define VAGUE_SHARE 0.5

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

// The noise is computed first, as the others are cheap once it is.
static void list_steps(Eval *e, Tie *tie, Expr *const bounds[3], Expr *noise)
{
    Record *r = &e->record;
    View views[3];
    record_compute(r, &noise, 1);
    record_compute(r, bounds, 3);
    for (int i = 0; i < 3; i++) {
        if (!record_fetch(r, expr_broadcast(r, bounds[i], &tie->shape), &views[i]))
            return;
        views[i] = view_coalesced(views[i]);
    }
    for (int64_t place = 0, count = shape_count(&tie->shape); place < count; place++) {
        double lowest = view_get(&views[0], place).f, highest = view_get(&views[2], place).f;
        if (!(-LARGEST_STEP < lowest && lowest < highest && highest < LARGEST_STEP))
            continue;
        double own = view_get(&views[1], place).f;
        if (!(lowest <= own && own <= highest))
            continue;
        PUSH(&r->arena, tie->choices,
             ((Choice){place, (int64_t)lowest, (int64_t)(highest - lowest) + 1,
                       (int64_t)(own - lowest), (int64_t)own}));
        tie->vague += noise && highest - lowest > fmax(1, VAGUE_SHARE * fabs(own));
    }
}

// Where the step is the node's result, this spares a search. Where it is not, it is still allowed.
static Expr *as_engine_has_it(Eval *e, Expr *lowest, Expr *own, Expr *highest)
{
    Record *r = &e->record;
    const View *known = e->engines_result;
    if (!known || shape_count(&known->shape) != shape_count(&own->shape))
        return own;
    Tensor *given = t_reshape(e, t_data(e, known), &own->shape);
    Expr *whole = MAP(r, FN_RINT, t_treat_as(e, given, DTYPE_F64)->value);
    Expr *widest = MAP(r, FN_MAX, expr_float(r, 1),
                       MAP(r, FN_MUL, MAP(r, FN_ABS, own), expr_float(r, VAGUE_SHARE)));
    Expr *is_allowed =
        MAP(r, FN_AND, MAP(r, FN_LESS_EQUAL, lowest, whole), MAP(r, FN_LESS_EQUAL, whole, highest));
    is_allowed =
        MAP(r, FN_AND, is_allowed, MAP(r, FN_LESS_EQUAL, MAP(r, FN_SUB, highest, lowest), widest));
    return MAP(r, FN_SELECT, is_allowed, whole, own);
}

// `bounds` is NULL if there is no tie. The chooser is told even so, for it to count its calls.
static Tensor *chosen_step(Eval *e, Tensor *own, Expr *const *bounds, Expr *noise)
{
    Chooser *chooser = e->rules.chooser;
    Tie tie = {TIE_STEP, *t_shape(own), .grant = clamp_steps};
    if (bounds)
        list_steps(e, &tie, bounds, noise);
    chooser->choose(chooser, &tie);
    return tie_answer(e, &tie, own);
}

static bool offers_steps(Eval *e)
{
    eval_invoke(e, (LoweringCall){LOWERING_STEP});
    return e->rules.chooser && !e->rules.chooser->only_unsorted && !eval_failed(e);
}

Tensor *t_step_between(Eval *e, Expr *lowest, Expr *own, Expr *highest, Expr *noise)
{
    own = noise ? as_engine_has_it(e, lowest, own, highest) : own;
    Tensor *y = t_with(e, &(Tensor){.dtype = DTYPE_F64}, own, noise_only_undecided(e, noise));
    return offers_steps(e) ? chosen_step(e, y, (Expr *[]){lowest, own, highest}, noise) : y;
}

Tensor *t_one_of(Eval *e, Expr *is_tie, Tensor *const *options, int count)
{
    Record *r = &e->record;
    Tensor *y = options[0];
    if (!offers_steps(e))
        return y;
    Expr *first = expr_broadcast(r, expr_float(r, 0), t_shape(y));
    Expr *bounds[] = {first, first, MAP(r, FN_SELECT, is_tie, expr_float(r, count - 1), first)};
    bool has_tie = record_element(r, expr_reduce(r, FN_INT_ADD, is_tie, ~0U), 0) != 0;
    Tensor *taken = chosen_step(e, t_exact(e, first, DTYPE_F64), has_tie ? bounds : NULL, NULL);
    for (int i = 1; i < count && taken->value != first; i++)
        y = t_where(e, t_exact(e, MAP(r, FN_EQUAL, taken->value, expr_float(r, i)), DTYPE_BOOL),
                    options[i], y);
    return t_plus_noise(e, y, taken->noise);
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
