// Bounds inference, as tiling compilers call it: from the box of a result that is wanted to the box
// of each operand that it needs. A box has a start and a size on each axis. The one that is found
// may be larger than it need be, and is never smaller.
#include "runtime/record/boxes.h"

bool expr_is_divisible(const Expr *x)
{
    if (x->kind != EXPR_VIEW)
        return x->kind != EXPR_SCATTER && x->operand_count > 0;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (x->array.view.strides[axis] < 0)
            return false;
    return x->operand_count > 0;
}

static Box with_whole_axis(Box box, const Shape *shape, int axis)
{
    box.start[axis] = 0;
    box.size.dims[axis] = shape->dims[axis];
    return box;
}

Box box_computable(const Expr *x, Box box)
{
    bool needs_rows = x->kind == EXPR_SCAN || x->kind == EXPR_SORT;
    return needs_rows ? with_whole_axis(box, &x->shape, x->axis) : box;
}

View view_of_box(View view, const Box *box)
{
    view.shape = box->size;
    for (int axis = 0; axis < view.shape.rank; axis++) {
        view.offset += box->start[axis] * view.strides[axis];
        view.strides[axis] *= view.shape.dims[axis] > 1;
    }
    return view;
}

// How far the axes of `view` whose strides are in [least, limit) go, in units of `least`.
static int64_t reach_of(const View *view, int64_t least, int64_t limit)
{
    int64_t reach = 0;
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->strides[axis] >= least && view->strides[axis] < limit)
            reach += (view->shape.dims[axis] - 1) * (view->strides[axis] / least);
    return reach;
}

// Whether each axis moves either within runs of `length` elements, or by whole runs.
static bool keeps_to_runs(const View *view, int64_t length)
{
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->strides[axis] > length && view->strides[axis] % length)
            return false;
    return view->offset % length + reach_of(view, 1, length) < length;
}

// Sets axes [from, to) of `box` to hold their row-major positions from `low` to `high`. Returns the
// first position that they then hold.
static int64_t enclose(Box *box, const Shape *shape, int from, int to, int64_t low, int64_t high)
{
    int64_t first = 0;
    bool has_spread = false;
    for (int axis = from; axis < to; axis++) {
        int64_t unit = shape_span(shape, axis + 1, to), extent = shape->dims[axis];
        box->start[axis] = has_spread ? 0 : low / unit % extent;
        box->size.dims[axis] = has_spread ? extent : high / unit % extent - box->start[axis] + 1;
        first += box->start[axis] * unit;
        has_spread |= box->size.dims[axis] > 1;
    }
    return first;
}

// A reshape may have merged the operand's axes. They are taken in the smallest groups that no axis
// of the view crosses, and within each the box is one run of positions.
Box box_under_view(const Expr *x, const Box *box, View *layout)
{
    const Shape *shape = &x->operands[0]->shape;
    const View view = view_of_box(x->array.view, box);
    Box under = {*shape};
    *layout = view;
    layout->offset = 0;
    for (int from = shape->rank - 1, to = shape->rank; from >= 0; from--) {
        int64_t unit = shape_span(shape, to, shape->rank),
                length = shape_span(shape, from, shape->rank);
        if (from > 0 && !keeps_to_runs(&view, length))
            continue;
        int64_t low = view.offset % length / unit,
                first = enclose(&under, shape, from, to, low, low + reach_of(&view, unit, length)),
                new_unit = shape_span(&under.size, to, shape->rank);
        layout->offset += (low - first) * new_unit;
        for (int axis = 0; axis < view.shape.rank; axis++)
            if (view.strides[axis] >= unit && view.strides[axis] < length)
                layout->strides[axis] = view.strides[axis] / unit * new_unit;
        to = from;
    }
    return under;
}

static Box box_of_joined_part(const Expr *x, int operand, Box box)
{
    int64_t start = box.start[x->axis], end = start + box.size.dims[x->axis], before = 0;
    for (int i = 0; i < operand; i++)
        before += x->operands[i]->shape.dims[x->axis];
    start = MAX(start - before, 0);
    end = MIN(end - before, x->operands[operand]->shape.dims[x->axis]);
    box.start[x->axis] = start;
    box.size.dims[x->axis] = MAX(end - start, 0);
    return box;
}

// The operand has the axes that are kept first, in their order.
static Box box_of_terms(const Expr *x, const Box *box)
{
    Box terms = {x->operands[0]->shape};
    for (int axis = 0, kept = 0; axis < x->shape.rank; axis++)
        if (!(x->reduced >> axis & 1)) {
            terms.start[kept] = box->start[axis];
            terms.size.dims[kept++] = box->size.dims[axis];
        }
    return terms;
}

Box box_of_operand(const Expr *x, int operand, const Box *box)
{
    const Shape *shape = &x->operands[operand]->shape;
    bool is_last = operand + 1 == x->operand_count;
    switch (x->kind) {
    case EXPR_VIEW: return box_under_view(x, box, &(View){0});
    case EXPR_CONCAT: return box_of_joined_part(x, operand, *box);
    case EXPR_REDUCE: return box_of_terms(x, box);
    case EXPR_MATMUL:
    case EXPR_GROUPED_SQUARES: return with_whole_axis(*box, shape, shape->rank - 1 - is_last);
    case EXPR_GATHER: return is_last ? *box : with_whole_axis(*box, shape, x->axis);
    default: return *box;
    }
}
