// Whether two stored tensors are the same, and if not, how they differ.
#include "ir/diff/differ.h"

enum { MOST_SHOWN = 8 };

static bool has_elements(const Data *data)
{
    return data->view.base && dtype_is_real(view_as_pairs(data->view).dtype);
}

static bool elements_equal(const Data *a, const Data *b)
{
    const View *x = &a->view, *y = &b->view;
    if (!view_is_packed(x) || !view_is_packed(y) || dtype_traits(x->dtype).bits < 8)
        return data_equal(&(Data){view_as_pairs(*x)}, &(Data){view_as_pairs(*y)});
    bool are_equal = memcmp((const char *)x->base + dtype_size(x->dtype, x->offset),
                            (const char *)y->base + dtype_size(y->dtype, y->offset),
                            (size_t)dtype_size(x->dtype, shape_count(&x->shape))) == 0;
    view_note_read(x);
    view_note_read(y);
    return are_equal;
}

Sameness compare_data(const Data *a, const Data *b)
{
    if (!a || !b)
        return UNREADABLE;
    Type x = data_type(a), y = data_type(b);
    if (types_conflict(&x, &y))
        return DIFFERENT;
    if (!has_elements(a) || !has_elements(b))
        return UNREADABLE;
    return elements_equal(a, b) ? SAME : DIFFERENT;
}

// Also says whether `b` is `a` rounded to its dtype. They have as many elements.
static Movement measure(View a, View b, bool *is_cast)
{
    a = view_coalesced(a);
    b = view_coalesced(b);
    Movement moved = {.count = shape_count(&a.shape)};
    double squares = 0, size = 0;
    bool are_floats = dtype_is_float(a.dtype) || dtype_is_float(b.dtype);
    *is_cast = a.dtype != b.dtype;
    for (int64_t i = 0; i < moved.count; i++) {
        Cell before = view_get(&a, i), after = view_get(&b, i);
        double x = cell_as_double(before, a.dtype), y = cell_as_double(after, b.dtype);
        size += isfinite(x) ? x * x : 0;
        if (are_floats ? float_cell(x).u == float_cell(y).u : before.u == after.u)
            continue;
        double step = fabs(x - y);
        moved.changed++;
        moved.max_abs = step > moved.max_abs || isnan(step) ? step : moved.max_abs;
        squares += step * step;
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

static bool is_small(const Data *data)
{
    return data_is_readable(data) && shape_count(&data->view.shape) <= MOST_SHOWN;
}

static void add_elements(Text *out, const View *view)
{
    text_add(out, view->shape.rank ? "[" : "");
    for (int64_t i = 0; i < shape_count(&view->shape); i++) {
        text_add(out, i ? ", " : "");
        element_print(out, view_get(view, i), view->dtype);
    }
    text_add(out, view->shape.rank ? "]" : "");
}

static const char *movement_text(Arena *arena, const Movement *moved, const Data *a, const Data *b)
{
    Text text = {0};
    if (is_small(a) && is_small(b)) {
        add_elements(&text, &a->view);
        text_add(&text, " → ");
        add_elements(&text, &b->view);
    } else if (moved->count) {
        text_add_count(&text, moved->changed);
        text_add(&text, " of ");
        text_add_count(&text, moved->count);
        text_format(&text, " elements differ; max abs %.3g, relative L2 %.3g", moved->max_abs,
                    moved->relative_l2);
    }
    return text.length ? text_finish(&text, arena) : NULL;
}

void describe_data_change(Arena *arena, Edit *edit, const Data *a, const Data *b)
{
    Change *change = &edit->change;
    const View *x = &a->view, *y = &b->view;
    bool readable = has_elements(a) && has_elements(b), is_cast = false;
    bool keeps_shape = !shapes_conflict(&x->shape, &y->shape);
    if (readable && keeps_shape && dtype_is_complex(x->dtype) == dtype_is_complex(y->dtype))
        change->movement = measure(view_as_pairs(*x), view_as_pairs(*y), &is_cast);
    change->detail = movement_text(arena, &change->movement, a, b);
    edit->signature =
        is_small(a) && shape_count(&x->shape) == 1 && !is_cast ? string_digest(change->detail) : 0;
    Data flat_a = {*x};
    if (readable && is_transpose(a, b))
        change->text = "weight transposed";
    else if (readable && !keeps_shape && shape_count(&x->shape) == shape_count(&y->shape) &&
             view_reshape(&flat_a.view, &y->shape) && data_equal(&flat_a, b))
        change->text = "weight reshaped";
    else if (!keeps_shape)
        change->text = "weight changed shape";
    else if (x->dtype != y->dtype)
        change->text = arena_format(arena, "weight %s from %s to %s", is_cast ? "cast" : "changed",
                                    dtype_name(x->dtype), dtype_name(y->dtype));
    else
        change->text = "weight changed";
}
