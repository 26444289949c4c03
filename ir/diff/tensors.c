// Whether two stored tensors are the same, and if not, how they differ.
#include "ir/diff/differ.h"

static bool has_elements(const Data *data)
{
    return data->view.base && dtype_is_real(view_as_pairs(data->view).dtype);
}

Sameness compare_data(const Data *a, const Data *b)
{
    if (!a || !b)
        return UNREADABLE;
    Type x = data_type(a), y = data_type(b);
    if (types_conflict(&x, &y))
        return DIFFERENT;
    // A name alone does not vouch for a meta weight, which may be a table that the code computes.
    if (!has_elements(a) || !has_elements(b))
        return a->recipe && same(a->recipe, b->recipe) ? SAME : UNREADABLE;
    return data_equal(&(Data){view_as_pairs(a->view)}, &(Data){view_as_pairs(b->view)}) ? SAME
                                                                                        : DIFFERENT;
}

Sameness compare_stored(const Vertex *a, const Vertex *b)
{
    Sameness sameness = compare_data(a->data, b->data);
    bool are_absent = a->data && b->data && !a->data->view.base && !b->data->view.base;
    return sameness == UNREADABLE && are_absent && a->identity != b->identity ? DIFFERENT
                                                                              : sameness;
}

// Also says whether `b` is `a` rounded to its dtype. They have as many elements.
static Movement measure(View a, View b, bool *is_cast)
{
    a = view_coalesced(a);
    b = view_coalesced(b);
    Movement moved = {.count = shape_count(&a.shape)};
    double squares = 0, size = 0;
    bool are_floats = dtype_is_float(a.dtype) || dtype_is_float(b.dtype);
    bool is_flat = a.shape.rank == 1 && b.shape.rank == 1;
    *is_cast = a.dtype != b.dtype;
    for (int64_t i = 0; i < moved.count; i++) {
        Cell before = is_flat ? view_at(&a, a.offset + i * a.strides[0]) : view_get(&a, i);
        Cell after = is_flat ? view_at(&b, b.offset + i * b.strides[0]) : view_get(&b, i);
        double x = cell_as_double(before, a.dtype), y = cell_as_double(after, b.dtype);
        size += isfinite(x) ? x * x : 0;
        if (are_floats ? float_cell(x).u == float_cell(y).u : before.u == after.u)
            continue;
        double error = fabs(x - y);
        moved.changed++;
        moved.max_abs = error > moved.max_abs || isnan(error) ? error : moved.max_abs;
        squares += error * error;
        *is_cast = *is_cast && dtype_is_float(b.dtype) && round_to_float(x, b.dtype) == y;
    }
    view_note_read(&a);
    view_note_read(&b);
    moved.relative_l2 = squares == 0 ? 0 : sqrt(squares / size);
    return moved;
}

static bool is_transpose(const Data *a, const Data *b)
{
    int rank = a->view.shape.rank;
    for (int first = 0; first < rank; first++)
        for (int second = first + 1; second < rank; second++)
            if (data_equal(&(Data){view_with_axes_swapped(a->view, first, second)}, b))
                return true;
    return false;
}

bool data_is_small(const Data *data)
{
    return data_is_readable(data) && shape_count(&data->view.shape) <= TELLING_ITEMS;
}

bool data_is_setting(const Data *data)
{
    return data && data_is_small(data) &&
           (shape_count(&data->view.shape) == 1 || data->view.dtype == DTYPE_I64);
}

Edit *add_data_edit(Differ *d, const Vertex *before, const Vertex *after)
{
    Edit *edit = add_edit(d, CHANGE_WEIGHT, FORM_OTHER_ELEMENTS, before, after);
    Change *change = &edit->change;
    const Data *a = change->a.fact.data = before->data, *b = change->b.fact.data = after->data;
    const View *x = &a->view, *y = &b->view;
    bool readable = has_elements(a) && has_elements(b), is_cast = false;
    bool keeps_shape = !shapes_conflict(&x->shape, &y->shape);
    if (readable && keeps_shape && dtype_is_complex(x->dtype) == dtype_is_complex(y->dtype))
        change->movement = measure(view_as_pairs(*x), view_as_pairs(*y), &is_cast);
    Data flat_a = {*x};
    if (readable && is_transpose(a, b))
        change->form = FORM_TRANSPOSED;
    else if (readable && !keeps_shape && shape_count(&x->shape) == shape_count(&y->shape) &&
             view_reshape(&flat_a.view, &y->shape) && data_equal(&flat_a, b))
        change->form = FORM_RESHAPED;
    else if (!keeps_shape)
        change->form = FORM_OTHER_SHAPE;
    else if (x->dtype != y->dtype)
        change->form = is_cast ? FORM_CAST : FORM_OTHER_DTYPE;
    return edit;
}
