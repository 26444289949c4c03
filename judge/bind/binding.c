// Evaluating a binding on the host. An operand is a view until a concat, a sum or a reshape has to
// copy it. The variance of a sum's result is a second view, which is moved as the elements are.
#include "judge/bind/binding.h"

#include "runtime/tensor/noise.h"

#include <assert.h>
#include <inttypes.h>

typedef struct BindingRun {
    Arena scratch;
    KeyReader reader;
    VEC(struct Reading {
        const Data *tensor;
        double share;
    }) readings;
    bool has_copied;
    Error *error;
} BindingRun;

typedef struct BoundView {
    View elements;
    View variance; // of the same shape; it has no base if there is none
} BoundView;

typedef VEC(BoundView) BoundViews;

static const char *text_of(BindingRun *run, const View *view)
{
    return type_text(&run->scratch, NULL, &(Type){view->dtype, view->shape});
}

static View packed(BindingRun *run, const View *view, DType dtype)
{
    run->has_copied = true;
    return data_copy(&run->scratch, view, dtype)->view;
}

static bool find_axis(BindingRun *run, const View *x, int64_t given, int *axis)
{
    *axis = (int)(given < 0 ? given + x->shape.rank : given);
    return (given >= -x->shape.rank && given < x->shape.rank) ||
           FAIL(run->error, "%s has no axis %" PRId64, text_of(run, x), given);
}

// NumPy would cut a range short at the end of the axis. Here that is a mistake in the map.
static bool slice(BindingRun *run, const Subscript *subscript, View *x)
{
    const View whole = *x;
    if (subscript->count > whole.shape.rank)
        return FAIL(run->error, "%s has no %d axes", text_of(run, x), subscript->count);
    for (int place = subscript->count; place-- > 0;) {
        AxisRange range = subscript->ranges[place];
        int axis = subscript_axis(subscript, place, whole.shape.rank);
        int64_t size = whole.shape.dims[axis], start = range.start + (range.start < 0 ? size : 0),
                end = range.is_index           ? start + 1
                      : range.end == INT64_MAX ? size
                                               : range.end + (range.end < 0 ? size : 0);
        if (start < 0 || end > size || (start >= end && size))
            return FAIL(run->error, "%" PRId64 ":%" PRId64 " is no range of axis %d of %s", start,
                        end, axis, text_of(run, &whole));
        x->offset += start * x->strides[axis];
        x->shape.dims[axis] = (end - start + range.stride - 1) / range.stride;
        x->strides[axis] *= MIN(range.stride, size);
        x->shape.rank -= range.is_index;
        for (int later = axis; range.is_index && later < x->shape.rank; later++) {
            x->shape.dims[later] = x->shape.dims[later + 1];
            x->strides[later] = x->strides[later + 1];
        }
    }
    return true;
}

static bool reshape(BindingRun *run, Shape shape, View *x)
{
    int64_t count = shape_count(&x->shape);
    int open = -1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] == -1 && open < 0)
            shape.dims[open = axis] = 1;
        else if (shape.dims[axis] < 1)
            return FAIL(run->error, "a reshape's sizes must be 1 or more, but for one -1");
    }
    if (!shape_validate(&shape, run->error))
        return false;
    if (open >= 0)
        shape.dims[open] = count / shape_count(&shape);
    if (shape_count(&shape) != count)
        return FAIL(run->error, "the sizes of the reshape do not fit %s", text_of(run, x));
    if (!view_reshape(x, &shape))
        *x = view_packed(packed(run, x, x->dtype).base, x->dtype, &shape);
    return true;
}

static bool permute(BindingRun *run, const Shape *axes, View *x)
{
    const View before = *x;
    unsigned taken = 0;
    for (int place = 0, axis; place < axes->rank; place++) {
        if (!find_axis(run, &before, axes->dims[place], &axis))
            return false;
        taken |= 1U << axis;
        x->shape.dims[place] = before.shape.dims[axis];
        x->strides[place] = before.strides[axis];
    }
    return (axes->rank == before.shape.rank && taken + 1 == 1U << axes->rank) ||
           FAIL(run->error, "a permute must name each axis of %s once", text_of(run, &before));
}

static bool move(BindingRun *run, const Binding *binding, View *x)
{
    return binding->kind == BINDING_SLICE     ? slice(run, &binding->subscript, x)
           : binding->kind == BINDING_RESHAPE ? reshape(run, binding->numbers, x)
                                              : permute(run, &binding->numbers, x);
}

// Whether they are of one type but for `free_axis`, which may be -1. `shape` is of them all,
// joined.
static bool are_alike(BindingRun *run, BoundViews parts, int free_axis, Shape *shape)
{
    const View *first = &parts.items[0].elements;
    int64_t joined = 0;
    EACH (part, parts) {
        *shape = part->elements.shape;
        if (free_axis >= 0) {
            joined += shape->dims[free_axis];
            shape->dims[free_axis] = first->shape.dims[free_axis];
        }
        if (part->elements.dtype != first->dtype || !shapes_equal(shape, &first->shape))
            return FAIL(run->error, "%s and %s do not go together", text_of(run, first),
                        text_of(run, &part->elements));
    }
    if (free_axis >= 0)
        shape->dims[free_axis] = joined;
    return shape_validate(shape, run->error) &&
           (shape_count(shape) <= run->reader.most_elements ||
            FAIL(run->error, "its result would be far larger than the whole capture"));
}

// Copies `part` into the packed `whole`, from `start` along the axis.
static void copy_into(const View *whole, int axis, int64_t start, const View *part)
{
    Arena scratch = {0};
    const char *source = data_copy(&scratch, part, part->dtype)->view.base;
    int rank = whole->shape.rank;
    int64_t inner = shape_span(&whole->shape, axis + 1, rank) * dtype_traits(part->dtype).bits / 8,
            run = part->shape.dims[axis] * inner;
    for (int64_t row = 0; run && row < shape_span(&whole->shape, 0, axis); row++)
        memcpy((char *)whole->base + (row * whole->shape.dims[axis] + start) * inner,
               source + row * run, (size_t)run);
    arena_free(&scratch);
}

static View zeros(BindingRun *run, DType dtype, const Shape *shape)
{
    run->has_copied = true;
    return data_new(&run->scratch, dtype, shape, &(void *){0})->view;
}

static bool concatenate(BindingRun *run, BoundViews parts, int64_t given_axis, BoundView *result)
{
    int axis;
    Shape shape = {0};
    if (!find_axis(run, &parts.items[0].elements, given_axis, &axis) ||
        !are_alike(run, parts, axis, &shape))
        return false;
    *result = (BoundView){zeros(run, parts.items[0].elements.dtype, &shape)};
    int64_t start = 0;
    EACH (part, parts) {
        copy_into(&result->elements, axis, start, &part->elements);
        if (part->variance.base && !result->variance.base)
            result->variance = zeros(run, DTYPE_F64, &shape);
        if (part->variance.base)
            copy_into(&result->variance, axis, start, &part->variance);
        start += part->elements.shape.dims[axis];
    }
    return true;
}

// Each term was rounded when it was stored, and an all-reduce may round each subtotal. The rounding
// of the total is the value's own, and its budget has that already.
static bool add(BindingRun *run, BoundViews terms, BoundView *result)
{
    Shape shape = {0};
    DType dtype = terms.items[0].elements.dtype;
    if (!are_alike(run, terms, -1, &shape))
        return false;
    if (!dtype_is_float(dtype))
        return FAIL(run->error, "a sum is of floats, and not of %s", dtype_name(dtype));
    View total = zeros(run, DTYPE_F64, &shape);
    result->variance = zeros(run, DTYPE_F64, &shape);
    double *sum = (double *)total.base, *variance = (double *)result->variance.base;
    double per_square = pow(format_unit(format_of(dtype)), 2) / 3,
           least = format_floor(format_of(dtype));
    for (size_t k = 0; k < terms.count; k++) {
        const BoundView *term = &terms.items[k];
        for (int64_t i = 0, count = shape_count(&shape); i < count; i++) {
            double x = view_get(&term->elements, i).f, subtotal = k > 1 ? sum[i] : 0;
            double own = per_square * (x * x + subtotal * subtotal) + least;
            // An infinity gets no room, so that it is a finding and is not undecided.
            variance[i] += (isfinite(own) ? own : 0) +
                           (term->variance.base ? view_get(&term->variance, i).f : 0);
            sum[i] += x;
        }
    }
    result->elements = packed(run, &total, dtype);
    return true;
}

static bool evaluate(BindingRun *run, const Binding *binding, BoundView *result)
{
    if (binding->kind == BINDING_KEY) {
        const Data *tensor = run->reader.read(run->reader.context, binding->key, run->error);
        if (!tensor)
            return false;
        PUSH(&run->scratch, run->readings, ((struct Reading){tensor, 1}));
        *result = (BoundView){tensor->view};
        return (data_is_readable(tensor) && dtype_traits(tensor->view.dtype).bits >= 8) ||
               FAIL(run->error, "'%s' holds no real numbers of 8 bits or more", binding->key);
    }
    if (binding->kind < BINDING_CONCAT) {
        size_t first_reading = run->readings.count;
        if (!evaluate(run, binding->operands.items[0], result))
            return false;
        double before = (double)shape_count(&result->elements.shape);
        if (!move(run, binding, &result->elements))
            return false;
        for (size_t i = first_reading; before > 0 && i < run->readings.count; i++)
            run->readings.items[i].share *= (double)shape_count(&result->elements.shape) / before;
        return !result->variance.base || move(run, binding, &result->variance);
    }
    BoundViews operands = {0};
    EACH (operand, binding->operands) {
        BoundView view;
        if (!evaluate(run, *operand, &view))
            return false;
        PUSH(&run->scratch, operands, view);
    }
    assert(operands.count > 0);
    return binding->kind == BINDING_SUM
               ? add(run, operands, result)
               : concatenate(run, operands, binding->numbers.dims[0], result);
}

bool binding_evaluate(Arena *arena, const Binding *binding, KeyReader reader, BoundTensor *result,
                      Error *error)
{
    BindingRun run = {.reader = reader, .error = error};
    BoundView view;
    bool is_done = evaluate(&run, binding, &view);
    if (is_done) {
        result->data = run.has_copied ? data_copy(arena, &view.elements, view.elements.dtype)
                                      : arena_copy(arena, &(Data){view.elements}, sizeof(Data));
        result->variance = view.variance.base ? data_copy(arena, &view.variance, DTYPE_F64) : NULL;
        EACH (reading, run.readings)
            if (reader.note_share)
                reader.note_share(reader.context, reading->tensor, reading->share);
    }
    arena_free(&run.scratch);
    return is_done;
}

const Binding *binding_with_tensors(Arena *arena, const Binding *binding, const TensorSet *capture)
{
    Binding *copy = arena_copy(arena, binding, sizeof *binding);
    if (binding->kind == BINDING_KEY) {
        *copy = (Binding){.key = arena_string(arena, binding->key),
                          .tensor = tensor_set_find(capture, binding->key)};
    }
    copy->operands = (Binding){0}.operands;
    EACH (operand, binding->operands) {
        const Binding *own = binding_with_tensors(arena, *operand, capture);
        PUSH(arena, copy->operands, own);
    }
    return copy;
}
