// The distinct slices of a tensor.
#include "runtime/ops/math/math.h"
#include "runtime/ops/math/selection.h"
#include "runtime/tensor/noise.h"

#include <stdlib.h>

typedef struct Rows {
    View keys;
    int64_t width;
} Rows;

typedef struct Row {
    const Rows *of;
    int64_t place;
} Row;

// NaNs are equal, and come last.
static int compare_elements(const Row *a, const Row *b)
{
    const Rows *rows = a->of;
    bool is_float = dtype_is_float(rows->keys.dtype);
    for (int64_t i = 0; i < rows->width; i++) {
        Cell x = view_get(&rows->keys, a->place * rows->width + i),
             y = view_get(&rows->keys, b->place * rows->width + i);
        int order = cell_precedes(y, x, is_float) - cell_precedes(x, y, is_float);
        if (order)
            return order;
    }
    return 0;
}

static int compare_stably(const void *first, const void *second)
{
    const Row *a = first, *b = second;
    int order = compare_elements(a, b);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

// Writes the places of the rows in ascending order, and for each row the first that equals it.
static void find_equals(Eval *e, const Rows *rows, Dim count, Cell *order, Cell *first_equal)
{
    Row *sorted = NEW_ARRAY(&e->record.arena, Row, (size_t)count + 1);
    for (Dim i = 0; i < count; i++)
        sorted[i] = (Row){rows, i};
    qsort(sorted, (size_t)count, sizeof *sorted, compare_stably);
    for (Dim i = 0, leader = 0; i < count; i++) {
        leader = compare_elements(&sorted[leader], &sorted[i]) ? i : leader;
        order[i].i = sorted[i].place;
        first_equal[sorted[i].place].i = sorted[leader].place;
    }
}

static void require_no_ties(Eval *e, Tensor *rows, Tensor *order)
{
    Tensor *sorted = math_take(e, rows, order, 0),
           *next = math_slice(e, sorted, 0, 1, INT64_MAX, 1);
    t_require_certain(e, t_equal(e, math_slice(e, sorted, 0, 0, -1, 1), next),
                      "which elements are distinct");
}

static Distinct unknown_distinct(Eval *e, const Tensor *x, int axis)
{
    Shape shape = *t_shape(x);
    shape.dims[axis] = DIM_UNKNOWN;
    Tensor *list = t_unknown(e, DTYPE_I64, &(Shape){1, {DIM_UNKNOWN}});
    return (Distinct){t_unknown(e, x->dtype, &shape), list,
                      t_unknown(e, DTYPE_I64, &(Shape){1, {t_dim(e, x, axis)}}), list};
}

Distinct math_distinct(Eval *e, Tensor *x, int64_t axis, bool ascending)
{
    Record *r = &e->record;
    int along = eval_axis(e, axis, t_rank(x));
    if (e->rules.mode == MODE_SHAPES)
        return unknown_distinct(e, x, along);
    Dim count = t_dim(e, x, along);
    Axes others = axes_from(0, t_rank(x)) & ~(1U << along);
    Tensor *flat = t_with(e, x, expr_rows(r, x->value, others), expr_rows(r, x->noise, others));
    Rows rows = {.width = t_count(e, x, others)};
    Shape list = {1, {count}};
    Cell *order = NULL, *first_equal = NULL, *firsts = NULL, *numbers = NULL;
    Tensor *sorted = t_on_host(e, DTYPE_I64, &list, &order),
           *leaders = t_on_host(e, DTYPE_I64, &list, &first_equal),
           *kept = t_on_host(e, DTYPE_I64, &list, &firsts),
           *numbering = t_on_host(e, DTYPE_I64, &list, &numbers);
    if (eval_failed(e) ||
        !t_fetch(e, t_exact(e, order_key(e, x->dtype, flat->value), x->dtype), &rows.keys))
        return (Distinct){x, x, x, x};

    find_equals(e, &rows, count, order, first_equal);
    Dim distinct = 0;
    for (Dim i = 0; i < count; i++) {
        Dim place = ascending ? order[i].i : i;
        numbers[place].i = distinct;
        if (first_equal[place].i == place)
            firsts[distinct++].i = place;
    }
    kept = t_slice(e, kept, 0, 0, distinct, 1);
    require_no_ties(e, flat, sorted);
    Tensor *inverse = t_gather(e, numbering, leaders, 0);
    Tensor *counts =
        t_scatter(e, t_full(e, DTYPE_I64, t_shape(kept), 0), inverse, t_int(e, 1), 0, FN_ADD);
    return (Distinct){math_take(e, x, kept, along), kept, inverse, counts};
}
