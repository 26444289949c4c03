// Masks and lists of indices. A result whose size depends on a mask reads it on the host.
#include "runtime/ops/math/selecting.h"

#include "runtime/ops/math/indexing.h"
#include "runtime/ops/math/rearranging.h"
#include "runtime/ops/math/scattering.h"

Tensor *math_true_positions(Eval *e, Tensor *x)
{
    Tensor *mask = t_cast(e, x, DTYPE_BOOL);
    View flags;
    t_require_certain(e, mask, "the number of its elements");
    if (mask->value->array.symbolic || !t_fetch(e, mask, &flags))
        return t_unknown(e, DTYPE_I64, &(Shape){1, {DIM_UNKNOWN}});
    int64_t total = shape_count(&flags.shape), count = 0;
    for (int64_t i = 0; i < total; i++)
        count += view_get(&flags, i).i != 0;
    Cell *next = NULL;
    Tensor *positions = t_on_host(e, DTYPE_I64, &(Shape){1, {count}}, &next);
    for (int64_t i = 0; next && i < total; i++)
        if (view_get(&flags, i).i)
            *next++ = int_cell(i);
    return positions;
}

Tensor *math_nonzero(Eval *e, Tensor *x)
{
    Tensor *rest = math_true_positions(e, x), *coordinates[MAX_RANK];
    if (t_rank(x) == 0)
        return t_full(e, DTYPE_I64, &(Shape){2, {0, t_dim(e, rest, 0)}}, 0);
    for (int axis = t_rank(x) - 1; axis >= 0; axis--) {
        coordinates[axis] = t_modulo(e, rest, t_int(e, t_dim(e, x, axis)));
        rest = t_div(e, rest, t_int(e, t_dim(e, x, axis)));
    }
    return math_stack(e, coordinates, t_rank(x), 0);
}

Tensor *math_masked_scatter(Eval *e, Tensor *x, Tensor *mask, Tensor *source)
{
    // The turns count from 1, so a spare element stands for what comes before the first.
    Tensor *turns = t_running_sum(e, t_cast(e, math_flatten(e, mask), DTYPE_I64));
    Tensor *taken =
        math_take_positions(e, math_pad(e, math_flatten(e, source), 0, 1, 0, 0), turns, 0);
    return t_where(e, mask, t_reshape(e, taken, t_shape(x)), x);
}

enum { COMPARISONS_AT_ONCE = 1 << 22 };

Tensor *math_is_in(Eval *e, Tensor *x, Tensor *set)
{
    Dim count = t_count(e, x, ~0U), members = t_count(e, set, ~0U);
    if (e->rules.mode == MODE_SHAPES || eval_failed(e))
        return t_unknown(e, DTYPE_BOOL, t_shape(x));
    Tensor *column = t_reshape(e, x, &(Shape){2, {count, 1}}), *row = math_flatten(e, set);
    Dim block = MAX(COMPARISONS_AT_ONCE / MAX(members, 1), 1);
    VEC(Tensor *) matches = {0};
    for (Dim start = 0; start <= count && !eval_failed(e); start += block) {
        Tensor *equal = t_equal(e, t_slice(e, column, 0, start, MIN(block, count - start), 1), row);
        PUSH(&e->record.arena, matches, t_sum(e, t_cast(e, equal, DTYPE_I64), 1U << 1));
    }
    Tensor *found = t_cast(e, t_concat(e, matches.items, (int)matches.count, 0), DTYPE_BOOL);
    return t_reshape(e, found, t_shape(x));
}

Tensor *math_segments(Eval *e, Tensor *starts, Dim length)
{
    Tensor *none = t_full(e, DTYPE_I64, &(Shape){1, {dim_add(e->record.symbols, length, 1)}}, 0);
    Tensor *begun = t_scatter(e, none, starts, t_full(e, DTYPE_I64, &(Shape){0}, 1), 0, FN_ADD);
    return t_sub(e, t_running_sum(e, t_slice(e, begun, 0, 0, length, 1)), t_int(e, 1));
}

// A tensor and its indices, made into one lookup in its leading axes.
typedef struct Selection {
    Tensor *source; // with one axis for each mask, and the indexed axes first
    Tensor *positions;
    Dim indexed[MAX_RANK]; // where those axes were
    int count;
    int place; // of the positions' axes in the result: where adjacent indices were, or else first
} Selection;

static bool is_mask(const Tensor *index)
{
    return index && (index->dtype == DTYPE_BOOL || index->dtype == DTYPE_U8);
}

static void require_mask_fits(Eval *e, const Tensor *mask, const Tensor *x, int first)
{
    for (int axis = 0; axis < t_rank(mask); axis++)
        if (dims_conflict(t_dim(e, mask, axis), t_dim(e, x, first + axis)))
            eval_fail(e, "a mask does not have the shape of what it indexes");
}

static Ints consecutive(Eval *e, int first, int count)
{
    Ints axes = {count, NEW_ARRAY(&e->record.arena, Dim, (size_t)count)};
    for (int i = 0; i < count; i++)
        axes.items[i] = first + i;
    return axes;
}

static Selection select_by(Eval *e, Tensor *x, Tensor *const *indices, int count)
{
    Selection s = {0};
    Tensor *given[MAX_RANK];
    for (int axis = 0; axis < count; axis++) {
        Tensor *index = indices[axis];
        if (is_mask(index)) { // it is one index into all the axes that it covers
            require_mask_fits(e, index, x, axis);
            x = t_merge_axes(e, x, axis, axis + t_rank(index));
            index = math_true_positions(e, index);
        }
        if (axis >= t_rank(x))
            eval_fail(e, "it has %d indices for a tensor of rank %d", count, t_rank(x));
        if (index && !eval_failed(e)) {
            given[s.count] = index;
            s.indexed[s.count++] = axis;
        }
    }
    bool adjacent = s.count && s.indexed[s.count - 1] - s.indexed[0] == s.count - 1;
    s.place = adjacent ? (int)s.indexed[0] : 0;
    s.source = math_move_axes(e, x, (Ints){s.count, s.indexed}, consecutive(e, 0, s.count));
    s.positions = math_position(e, s.source, given, s.count);
    return s;
}

Tensor *math_index(Eval *e, Tensor *x, Tensor *const *indices, int count)
{
    Selection s = select_by(e, x, indices, count);
    int rank = t_rank(s.positions);
    return math_move_axes(e, math_take_at(e, s.source, s.count, s.positions),
                          consecutive(e, 0, rank), consecutive(e, s.place, rank));
}

// The place of a mask that is the only index; or -1.
static int sole_mask(Tensor *const *indices, int count)
{
    int given = 0, place = -1;
    for (int axis = 0; axis < count; axis++) {
        given += indices[axis] != NULL;
        place = is_mask(indices[axis]) ? axis : place;
    }
    return given == 1 ? place : -1;
}

// This needs no count of the true elements, so a tie in the mask stays with its own element.
static Tensor *fill_masked(Eval *e, Tensor *x, Tensor *mask, int first, Tensor *value)
{
    require_mask_fits(e, mask, x, first);
    if (eval_failed(e) || first > t_rank(x))
        return eval_fail(e, "it has too many indices for a tensor of rank %d", t_rank(x));
    mask = t_unsqueeze(e, mask, axes_from(t_rank(mask), t_rank(x) - first));
    return t_reshape(e, t_where(e, mask, math_with_rank(e, value, 0), x), t_shape(x));
}

Tensor *math_index_put(Eval *e, Tensor *x, Tensor *const *indices, int count, Tensor *values,
                       Function combine)
{
    int masked = sole_mask(indices, count);
    if (masked >= 0 && combine == FN_COPY && t_count(e, values, ~0U) == 1)
        return fill_masked(e, x, indices[masked], masked, values);

    Selection s = select_by(e, x, indices, count);
    if (eval_failed(e))
        return x;
    int rank = t_rank(s.positions);
    values = math_with_rank(e, values, rank + t_rank(s.source) - s.count);
    values = math_move_axes(e, values, consecutive(e, s.place, rank), consecutive(e, 0, rank));
    Tensor *y = math_put_at(e, s.source, s.count, s.positions, values, (Merging){combine});
    y = math_move_axes(e, y, consecutive(e, 0, s.count), (Ints){s.count, s.indexed});
    return t_reshape(e, y, t_shape(x));
}
