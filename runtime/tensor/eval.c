// Errors, axes, and the tensors that lowerings start from.
#include "runtime/tensor/noise.h"

#include <stdarg.h>
#include <stdio.h>

enum { MAX_PARAMETER_ELEMENTS = 1 << 20 }; // a list is copied to an arena, which cannot refuse

Tensor *eval_stop(Eval *e, ErrorKind kind, const char *format, ...)
{
    char text[sizeof e->record.error.text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    error_set_as(&e->record.error, kind, "%s", text);
    return t_unknown(e, DTYPE_F32, &(Shape){0});
}

void eval_disputed(Eval *e, const char *what)
{
    if (eval_has_budget(e))
        eval_undetermined(e, "%s has no one meaning", what);
}

bool eval_failed(const Eval *e)
{
    return e->record.error.failed;
}

bool eval_has_term(Eval *e, BudgetTerm term)
{
    e->seen.terms |= 1U << term;
    return e->rules.terms & 1U << term;
}

void eval_invoke(Eval *e, LoweringCall invoked)
{
    const Hook *hook = e->rules.hook;
    e->seen.lowerings |= 1U << invoked.lowering;
    if (!hook || eval_failed(e))
        return;
    e->rules.hook = NULL; // what it computes itself is not shown to it again
    hook->apply(hook->context, e, &invoked);
    e->rules.hook = hook;
}

Tensor *eval_invoke_result(Eval *e, Lowering lowering, void *parameters, Tensor *x, Tensor *result)
{
    eval_invoke(e, (LoweringCall){lowering, parameters, {&x, &result}});
    return result;
}

int eval_axis(Eval *e, int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank)
        eval_fail(e, "there is no axis %lld in a tensor of rank %d", (long long)axis, rank);
    else if (rank > MAX_RANK)
        eval_unsupported(e, "a tensor has more than %d dimensions, which is the limit", MAX_RANK);
    return eval_failed(e) ? 0 : (int)(axis < 0 ? axis + rank : axis);
}

Axes eval_axes(Eval *e, Ints axes, int rank)
{
    Axes set = 0;
    EACH (axis, axes) {
        Axes bit = 1U << eval_axis(e, *axis, rank);
        if (set & bit)
            eval_fail(e, "axis %lld is named twice", (long long)*axis);
        set |= bit;
    }
    return set;
}

Shape eval_shape(Eval *e, Ints dims)
{
    Shape shape = {0};
    EACH (dim, dims)
        shape_append(&shape, *dim, &e->record.error);
    return shape;
}

Dim t_dim(Eval *e, const Tensor *x, int axis)
{
    axis = eval_axis(e, axis, t_rank(x));
    return eval_failed(e) ? 1 : t_shape(x)->dims[axis];
}

Dim t_count(Eval *e, const Tensor *x, Axes axes)
{
    Dim count = 1;
    for (int axis = 0; axis < t_rank(x); axis++)
        if (axes >> axis & 1)
            count = dim_mul(e->record.symbols, count, t_shape(x)->dims[axis]);
    return count;
}

Tensor *t_exact(Eval *e, Expr *value, DType dtype)
{
    Tensor *x = NEW(&e->record.arena, Tensor);
    *x = (Tensor){.value = value, .dtype = dtype};
    return x;
}

Tensor *t_data(Eval *e, const View *view)
{
    if (!dtype_is_real(view->dtype))
        return eval_unsupported(e, "%s tensors are not supported", dtype_name(view->dtype));
    Tensor *x = t_exact(e, expr_array(&e->record, &(Array){.view = *view}), view->dtype);
    x->constant = true;
    return x;
}

Tensor *t_unknown(Eval *e, DType dtype, const Shape *shape)
{
    return t_exact(e, expr_unknown(&e->record, shape, dtype_is_float(dtype)), dtype);
}

static Tensor *number(Eval *e, Expr *value, DType dtype)
{
    Tensor *x = t_exact(e, value, dtype);
    x->weak = x->constant = true;
    return x;
}

Tensor *t_scalar(Eval *e, double value)
{
    return number(e, expr_float(&e->record, value), DTYPE_F64);
}

Tensor *t_int(Eval *e, Dim value)
{
    return number(e, expr_int(&e->record, value), DTYPE_I64);
}

Tensor *t_full(Eval *e, DType dtype, const Shape *shape, double value)
{
    Record *r = &e->record;
    if (!dtype_is_real(dtype))
        return eval_fail(e, "its result has no dtype");
    Expr *element =
        dtype_is_float(dtype) ? expr_float(r, value) : expr_int(r, truncate_to_int(value, dtype));
    return t_exact(e, expr_broadcast(r, element, shape), dtype);
}

Tensor *t_ints(Eval *e, Ints values)
{
    return t_exact(e, expr_ints(&e->record, values.items, values.count), DTYPE_I64);
}

Tensor *t_iota(Eval *e, const Shape *shape)
{
    return t_exact(e, expr_iota(&e->record, shape), DTYPE_I64);
}

bool t_fetch(Eval *e, Tensor *x, View *elements)
{
    return record_fetch(&e->record, x->value, elements);
}

Tensor *t_on_host(Eval *e, DType dtype, const Shape *shape, Cell **cells)
{
    return t_exact(e, expr_on_host(&e->record, shape, dtype_is_float(dtype), cells), dtype);
}

// Otherwise a tie would silently give another tensor than the framework's.
void t_require_certain(Eval *e, Tensor *x, const char *what)
{
    Record *r = &e->record;
    Expr *total = expr_reduce(r, FN_ADD, x->noise, ~0U);
    if (total && record_compute_to_read(r, total) && record_element(r, total, 0) != 0)
        eval_undetermined(e, "%s depends on a tie", what);
}

Ints t_read_ints(Eval *e, Tensor *x)
{
    e->lacks_parameter |= !shape_is_static(t_shape(x));
    if (t_is_float(x))
        eval_fail(e, "a list of integers is expected, and this is %s", dtype_name(x->dtype));
    else if (!shape_is_static(t_shape(x)) || shape_count(t_shape(x)) > MAX_PARAMETER_ELEMENTS)
        eval_fail(e, "a list of integers has an unknown or huge length");
    if (eval_failed(e))
        return (Ints){0};
    int count = (int)shape_count(t_shape(x));
    Ints ints = {count, NEW_ARRAY(&e->record.arena, Dim, (size_t)count)};
    View view;
    t_require_certain(e, x, "an integer parameter");
    bool known = t_fetch(e, x, &view);
    for (int i = 0; i < count; i++) {
        ints.items[i] = known ? view_get(&view, i).i : DIM_UNKNOWN;
        e->lacks_parameter |= e->record.shapes_only && !dim_is_known(ints.items[i]);
    }
    return ints;
}

double t_read_double(Eval *e, Tensor *x, int64_t index)
{
    if (x->value->array.symbolic || !record_compute_to_read(&e->record, x->value) ||
        index >= shape_count(t_shape(x))) {
        e->lacks_parameter |= e->record.shapes_only;
        eval_fail(e, "a parameter is missing or not known");
        return 0;
    }
    Cell element = {0};
    array_element(&x->value->array, index, &element, &e->record.error);
    return cell_as_double(element, x->dtype);
}

Tensor *t_settle(Eval *e, Tensor *x)
{
    record_compute(&e->record, (Expr *[]){x->value, x->noise}, 2);
    return x;
}
