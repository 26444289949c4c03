// Views are signed strides, and need no kernel. A view of a view is one view.
#include "runtime/record/internal.h"

static View layout_of(const Expr *x)
{
    if (x->kind == EXPR_VIEW)
        return x->array.view;
    return view_packed(NULL, x->is_float ? DTYPE_F64 : DTYPE_I64, &x->shape);
}

// Starts a view of `x` with its layout. If the result is an EXPR_VIEW, the caller adjusts that.
static Expr *view_of(Record *r, Expr *x, const Shape *shape)
{
    Expr *view = expr_new(r, EXPR_VIEW, x->is_float, shape, &x, 1);
    if (view->kind == EXPR_UNKNOWN)
        return view;
    if (x->kind == EXPR_CONSTANT) {
        view->kind = EXPR_CONSTANT;
        view->constant = x->constant;
        view->operand_count = 0;
        return view;
    }
    if (x->kind == EXPR_VIEW) {
        view->operands = x->operands;
        view->operand_count = x->operand_count;
        view->ready = x->operand_count == 0;
        view->array.buffer = view->ready ? x->array.buffer : NULL;
    }
    view->array.view = layout_of(x);
    view->array.view.shape = *shape;
    return view;
}

Expr *expr_reshape(Record *r, Expr *x, const Shape *shape)
{
    if (!x || shapes_equal(&x->shape, shape))
        return x;
    if (shape_validate(shape, &r->error) &&
        dims_conflict(record_span(r, &x->shape, 0, x->shape.rank),
                      record_span(r, shape, 0, shape->rank)))
        error_set(&r->error, "%s cannot be reshaped to %s", SHAPE_TEXT(r, &x->shape),
                  SHAPE_TEXT(r, shape));
    Expr *view = view_of(r, x, shape);
    if (view->kind != EXPR_VIEW)
        return view;
    view->array.view = layout_of(x);
    if (view_reshape(&view->array.view, shape))
        return view;
    // A map takes no symbols, but a concatenation of one part copies them.
    return expr_reshape(r,
                        x->array.symbolic ? expr_new(r, EXPR_CONCAT, false, &x->shape, &x, 1)
                                          : MAP(r, FN_COPY, x),
                        shape);
}

Expr *expr_broadcast(Record *r, Expr *x, const Shape *shape)
{
    if (!x || shapes_equal(&x->shape, shape))
        return x;
    int added = shape->rank - x->shape.rank;
    bool fits = added >= 0;
    for (int axis = 0; fits && axis < x->shape.rank; axis++)
        fits = x->shape.dims[axis] == 1 ||
               !dims_conflict(x->shape.dims[axis], shape->dims[added + axis]);
    if (!fits)
        error_set(&r->error, "%s does not broadcast to %s", SHAPE_TEXT(r, &x->shape),
                  SHAPE_TEXT(r, shape));

    Expr *view = view_of(r, x, shape);
    int64_t *strides = view->array.view.strides;
    for (int axis = shape->rank - 1; view->kind == EXPR_VIEW && axis >= 0; axis--)
        strides[axis] =
            axis < added || x->shape.dims[axis - added] == 1 ? 0 : strides[axis - added];
    return view;
}

Expr *expr_permute(Record *r, Expr *x, const int *order)
{
    if (!x || r->error.failed)
        return x;
    Shape shape = x->shape;
    bool moves = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = x->shape.dims[order[axis]];
        moves |= order[axis] != axis;
    }
    if (!moves)
        return x;
    Expr *view = view_of(r, x, &shape);
    View before = view->array.view;
    for (int axis = 0; axis < shape.rank; axis++)
        view->array.view.strides[axis] = before.strides[order[axis]];
    return view;
}

Expr *expr_transpose(Record *r, Expr *x, int a, int b)
{
    int order[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++)
        order[axis] = axis == a ? b : axis == b ? a : axis;
    return expr_permute(r, x, order);
}

// Whether `count` steps from `start` stay inside [0, extent). What is not known passes.
static bool stays_inside(Dim extent, Dim start, Dim count, int64_t step)
{
    if (!dim_is_known(extent) || !dim_is_known(start) || !dim_is_known(count) || count == 0)
        return true;
    int64_t last = 0;
    return count > 0 && !__builtin_mul_overflow(count - 1, step, &last) &&
           !__builtin_add_overflow(last, start, &last) && MIN(start, last) >= 0 &&
           MAX(start, last) < extent;
}

Expr *expr_slice(Record *r, Expr *x, int axis, Dim start, Dim count, int64_t step)
{
    if (!x || r->error.failed || (start == 0 && step == 1 && count == x->shape.dims[axis]))
        return x;
    if (axis >= x->shape.rank || !stays_inside(x->shape.dims[axis], start, count, step))
        error_set(&r->error, "a slice or an index is outside axis %d of %s", axis,
                  SHAPE_TEXT(r, &x->shape));
    Shape shape = x->shape;
    shape.dims[axis] = count;
    Expr *view = dim_is_known(start) ? view_of(r, x, &shape) : expr_unknown(r, &shape, x->is_float);
    if (view->kind == EXPR_VIEW && count > 0) {
        view->array.view.offset += start * view->array.view.strides[axis];
        view->array.view.strides[axis] *= count > 1 ? step : 1;
    }
    return view;
}

Expr *expr_windows(Record *r, Expr *x, int axis, Dim count, int64_t stride, Dim size,
                   int64_t dilation)
{
    if (!x || r->error.failed)
        return x;
    Dim extent = x->shape.dims[axis],
        last_start = dim_mul(r->symbols, dim_sub(r->symbols, count, 1), stride);
    if (count != 0 && size != 0 &&
        (!stays_inside(extent, 0, count, stride) ||
         !stays_inside(extent, last_start, size, dilation)))
        error_set(&r->error, "a window does not fit in axis %d of %s", axis,
                  SHAPE_TEXT(r, &x->shape));
    Shape shape = x->shape;
    shape.dims[axis] = count;
    shape_append(&shape, size, &r->error);
    Expr *view = view_of(r, x, &shape);
    if (view->kind == EXPR_VIEW) {
        int64_t *strides = view->array.view.strides;
        strides[shape.rank - 1] = strides[axis] * (size > 1 && count > 0 ? dilation : 1);
        strides[axis] *= count > 1 && size > 0 ? stride : 1;
    }
    return view;
}
