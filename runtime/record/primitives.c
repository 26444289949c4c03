// The shape rule of each primitive, and its place in the record.
#include "runtime/record/internal.h"

enum {
    TERMS_FOR_AN_ELEMENT = 64
}; // a matrix product adds so many in the time that a map makes one

// Symbols can be moved about like any integers, but not computed with.
static bool can_take(ExprKind kind, const Expr *operand, int position)
{
    bool moves = kind == EXPR_VIEW || kind == EXPR_CONCAT || (kind == EXPR_GATHER && position == 0);
    return operand->kind != EXPR_UNKNOWN && (moves || !operand->array.symbolic);
}

bool record_finds_large(const Record *r, const Shape *shape)
{
    return !r->shapes_only && !r->is_tile &&
           shape_count(shape) > backend_large_elements(r->backend);
}

double expr_work(const Expr *x, const Shape *part)
{
    if (x->kind == EXPR_VIEW || x->kind == EXPR_CONSTANT || x->kind == EXPR_UNKNOWN)
        return 0;
    bool is_product = x->kind == EXPR_MATMUL || x->kind == EXPR_GROUPED_SQUARES;
    Dim depth = is_product ? x->operands[0]->shape.dims[part->rank - 1] : 0;
    return (double)shape_count(part) * (1 + (double)MAX(depth, 0) / TERMS_FOR_AN_ELEMENT);
}

Expr *expr_new(Record *r, ExprKind kind, bool is_float, const Shape *shape, Expr *const *operands,
               int count)
{
    Expr *x = NEW(&r->arena, Expr);
    x->is_float = is_float;
    if (r->error.failed || !shape_validate(shape, &r->error))
        return x;
    x->shape = *shape;
    bool known =
        shape_is_static(shape) && (!r->shapes_only || shape_count(shape) <= MAX_SHAPE_ELEMENTS);
    for (int i = 0; i < count; i++) {
        known &= can_take(kind, operands[i], i);
        x->array.symbolic |= operands[i]->array.symbolic;
    }
    if (r->shapes_only && r->meter && shape_is_static(shape))
        r->meter->work += expr_work(&(Expr){kind, .operands = (Expr **)operands}, shape);
    if (known) {
        r->has_large |= record_finds_large(r, shape);
        x->kind = kind;
        x->operands = arena_copy(&r->arena, operands, (size_t)count * sizeof(Expr *));
        x->operand_count = count;
    } else if (!r->shapes_only) {
        error_set(&r->error, "a size is out of range");
    }
    return x;
}

Expr *expr_like(Record *r, const Expr *x, const Shape *shape, Expr *const *operands, int count)
{
    Expr *copy = expr_new(r, x->kind, x->is_float, shape, operands, count);
    copy->squares = x->squares;
    copy->axis = x->axis;
    copy->reduced = x->reduced;
    copy->function = x->function;
    copy->constant = x->constant;
    copy->array.view = x->kind == EXPR_VIEW ? x->array.view : copy->array.view;
    return copy;
}

Expr *expr_unknown(Record *r, const Shape *shape, bool is_float)
{
    return expr_new(r, EXPR_UNKNOWN, is_float, shape, NULL, 0);
}

Expr *expr_array(Record *r, const Array *array)
{
    Expr *x = expr_new(r, array->view.base ? EXPR_VIEW : EXPR_UNKNOWN,
                       dtype_is_float(array->view.dtype), &array->view.shape, NULL, 0);
    x->array = *array;
    x->ready = x->kind == EXPR_VIEW;
    return x;
}

Expr *expr_sharing(Record *r, const Array *array)
{
    Expr *owner = NEW(&r->arena, Expr);
    owner->array = array_share(array);
    PUSH(&r->arena, r->computed, owner);
    return expr_array(r, array);
}

static Expr *constant(Record *r, Cell value, bool is_float)
{
    Expr *x = expr_new(r, EXPR_CONSTANT, is_float, &(Shape){0}, NULL, 0);
    x->constant = value;
    return x;
}

Expr *expr_float(Record *r, double value)
{
    return constant(r, float_cell(value), true);
}

Expr *expr_int(Record *r, int64_t value)
{
    Expr *x = constant(r, int_cell(value), false);
    x->array.symbolic = r->shapes_only && !dim_is_known(value);
    return x;
}

Expr *expr_on_host(Record *r, const Shape *shape, bool is_float, Cell **cells)
{
    Expr *owner = expr_unknown(r, shape, is_float);
    *cells = r->error.failed || !shape_is_static(shape)
                 ? NULL
                 : array_allocate(&owner->array, backend_host(r->backend),
                                  is_float ? DTYPE_F64 : DTYPE_I64, shape);
    if (!*cells) {
        error_set(&r->error, "there is not enough memory for a tensor of shape %s",
                  SHAPE_TEXT(r, shape));
        return owner;
    }
    PUSH(&r->arena, r->computed, owner);
    return expr_array(r, &owner->array);
}

Expr *expr_ints(Record *r, const Dim *items, int count)
{
    Cell *cells = NULL;
    Expr *x = expr_on_host(r, &(Shape){1, {count}}, false, &cells);
    for (int i = 0; cells && i < count; i++) {
        cells[i].i = items[i];
        x->array.symbolic |= r->shapes_only && !dim_is_known(items[i]);
    }
    return x;
}

Expr *expr_iota(Record *r, const Shape *shape)
{
    Expr *x = expr_new(r, EXPR_MAP, false, shape, NULL, 0);
    x->function = FN_IOTA;
    return x;
}

Dim record_span(Record *r, const Shape *shape, int from, int to)
{
    Dim count = 1;
    for (int axis = from; axis < to; axis++)
        count = dim_mul(r->symbols, count, shape->dims[axis]);
    return count;
}

Shape record_broadcast(Record *r, const Shape *a, const Shape *b)
{
    const Shape *shorter = a->rank < b->rank ? a : b;
    Shape shape = a->rank < b->rank ? *b : *a;
    for (int i = 0; i < shorter->rank; i++) {
        Dim *dim = &shape.dims[shape.rank - shorter->rank + i], other = shorter->dims[i];
        if (other == 1 || other == *dim)
            continue;
        if (*dim != 1 && dims_conflict(*dim, other))
            error_set(&r->error, "the shapes %s and %s do not broadcast", SHAPE_TEXT(r, a),
                      SHAPE_TEXT(r, b));
        else if (*dim == 1 || dim_is_known(other))
            *dim = other;
        else if (!dim_is_known(*dim))
            *dim = DIM_UNKNOWN;
    }
    return shape;
}

// 'f' or 'i'; or 'u' for the kind of its last operand.
static char result_kind(Function function)
{
#define X(name, member, formula) [FN_##name] = #member,
    static const char KINDS[FUNCTION_COUNT][2] = {CELL_FUNCTIONS(X)};
#undef X
    return (char)(KINDS[function][0] ? KINDS[function][0] : 'f');
}

Expr *expr_map(Record *r, Function function, Expr *const operands[MAX_ARITY])
{
    Shape shape = operands[0]->shape;
    int count = 1;
    for (; count < MAX_ARITY && operands[count]; count++)
        shape = record_broadcast(r, &shape, &operands[count]->shape);
    Expr *stretched[MAX_ARITY];
    for (int i = 0; i < count; i++) // a map reads a constant at any shape
        stretched[i] = operands[i]->kind == EXPR_CONSTANT ? operands[i]
                                                          : expr_broadcast(r, operands[i], &shape);

    char kind = result_kind(function);
    Expr *x = expr_new(r, EXPR_MAP, kind == 'u' ? operands[count - 1]->is_float : kind == 'f',
                       &shape, stretched, count);
    x->function = function;
    return x;
}

static void require_one_kind(Record *r, const Expr *a, const Expr *b)
{
    if (a->is_float != b->is_float)
        error_set(&r->error, "one operand is floating-point and another is not");
}

// Whether the two differ on an axis other than `axis`.
static bool differ_elsewhere(const Shape *a, Shape b, int axis)
{
    b.dims[axis] = a->dims[axis];
    return shapes_conflict(a, &b);
}

Expr *expr_concat(Record *r, Expr *const *parts, int count, int axis)
{
    if (count == 1)
        return parts[0];
    Shape shape = parts[0]->shape;
    for (int i = 1; i < count && !r->error.failed; i++) {
        const Shape *next = &parts[i]->shape;
        require_one_kind(r, parts[0], parts[i]);
        if (differ_elsewhere(&shape, *next, axis))
            error_set(&r->error, "the shapes %s and %s cannot be joined on axis %d",
                      SHAPE_TEXT(r, &parts[0]->shape), SHAPE_TEXT(r, next), axis);
        for (int other = 0; other < shape.rank; other++)
            if (other != axis &&
                (shape.dims[other] == DIM_UNKNOWN || dim_is_known(next->dims[other])))
                shape.dims[other] = next->dims[other];
        shape.dims[axis] = dim_add(r->symbols, shape.dims[axis], next->dims[axis]);
    }
    Expr *x = expr_new(r, EXPR_CONCAT, parts[0]->is_float, &shape, parts, count);
    x->axis = axis;
    return x;
}

// A permutation that puts `axes` last, each group in its order. Returns how many are not in it.
static int order_with_axes_last(const Shape *shape, Axes axes, int order[MAX_RANK])
{
    int kept = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        if (!(axes >> axis & 1))
            order[kept++] = axis;
    for (int axis = 0, next = kept; axis < shape->rank; axis++)
        if (axes >> axis & 1)
            order[next++] = axis;
    return kept;
}

Expr *expr_rows(Record *r, Expr *x, Axes axes)
{
    if (!x)
        return NULL;
    int order[MAX_RANK], kept = order_with_axes_last(&x->shape, axes, order);
    x = expr_permute(r, x, order);
    Shape shape = x->shape;
    shape.rank = kept;
    shape_append(&shape, record_span(r, &x->shape, kept, x->shape.rank), &r->error);
    return expr_reshape(r, x, &shape);
}

static Cell identity_of(Function combine)
{
    switch (combine) {
    case FN_MUL: return float_cell(1);
    case FN_INT_MUL: return int_cell(1);
    case FN_MAX: return float_cell(-INFINITY);
    case FN_MIN: return float_cell(INFINITY);
    case FN_INT_MAX: return int_cell(INT64_MIN);
    case FN_INT_MIN: return int_cell(INT64_MAX);
    default: return int_cell(0); // which is 0.0 too
    }
}

// A tile must have all the terms of a total, so a long one is made of shorter ones.
static Expr *partly_reduced(Record *r, Function combine, Expr *x, Axes axes)
{
    int last = -1, long_axes = 0;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes >> axis & 1 && x->shape.dims[axis] > 1) {
            last = axis;
            long_axes++;
        }
    return long_axes > 1 && record_finds_large(r, &x->shape)
               ? expr_reduce(r, combine, x, 1U << last)
               : x;
}

Expr *expr_reduce(Record *r, Function combine, Expr *x, Axes axes)
{
    if (!x)
        return NULL;
    x = partly_reduced(r, combine, x, axes);
    Shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axes >> axis & 1 ? 1 : shape.dims[axis];
    int order[MAX_RANK], kept = order_with_axes_last(&x->shape, axes, order);
    Expr *reduced =
        expr_new(r, EXPR_REDUCE, x->is_float, &shape, (Expr *[]){expr_permute(r, x, order)}, 1);
    reduced->axis = kept;
    reduced->reduced = axes;
    reduced->function = combine;
    reduced->constant = identity_of(combine);
    return reduced;
}

static bool has_last_axis(Record *r, const Expr *x)
{
    return x->shape.rank > 0 || FAIL(&r->error, "a scalar has no axis to work along");
}

Expr *expr_arg_max(Record *r, Expr *x)
{
    if (!has_last_axis(r, x))
        return expr_unknown(r, &x->shape, false);
    int last = x->shape.rank - 1;
    Expr *peak = expr_reduce(r, x->is_float ? FN_MAX : FN_INT_MAX, x, 1U << last);
    Expr *is_peak = x->is_float ? MAP(r, FN_INT_LESS_EQUAL, MAP(r, FN_EQUAL, x, x), // or is NaN
                                      MAP(r, FN_EQUAL, x, peak))
                                : MAP(r, FN_INT_EQUAL, x, peak);
    Expr *places = MAP(r, FN_SELECT, is_peak, expr_iota(r, &(Shape){1, {x->shape.dims[last]}}),
                       expr_int(r, INT64_MAX));
    return expr_reduce(r, FN_INT_MIN, places, 1U << last);
}

static Expr *along_last_axis(Record *r, ExprKind kind, bool is_float, Expr *x)
{
    has_last_axis(r, x);
    Expr *result = expr_new(r, kind, is_float, &x->shape, &x, 1);
    result->axis = x->shape.rank - 1;
    return result;
}

Expr *expr_running_sum(Record *r, Expr *x)
{
    return x ? along_last_axis(r, EXPR_SCAN, x->is_float, x) : NULL;
}

Expr *expr_sort_order(Record *r, Expr *x)
{
    return along_last_axis(r, EXPR_SORT, false, x);
}

static Shape batch_of(const Expr *matrices)
{
    Shape batch = matrices->shape;
    batch.rank -= 2;
    return batch;
}

static Shape with_matrix(Shape batch, Dim rows, Dim columns)
{
    batch.dims[batch.rank++] = rows;
    batch.dims[batch.rank++] = columns;
    return batch;
}

// Gives both factors the same batch axes, and returns the shape of their product.
static Shape align_factors(Record *r, Expr **left, Expr **right)
{
    const Shape *a = &(*left)->shape, *b = &(*right)->shape;
    require_one_kind(r, *left, *right);
    if (a->rank < 2 || b->rank < 2 || dims_conflict(a->dims[a->rank - 1], b->dims[b->rank - 2])) {
        error_set(&r->error, "matrices of the shapes %s and %s cannot be multiplied",
                  SHAPE_TEXT(r, a), SHAPE_TEXT(r, b));
        return (Shape){0};
    }
    Shape left_batch = batch_of(*left), right_batch = batch_of(*right),
          batch = record_broadcast(r, &left_batch, &right_batch);
    Dim rows = a->dims[a->rank - 2], depth = a->dims[a->rank - 1], columns = b->dims[b->rank - 1];
    Shape left_shape = with_matrix(batch, rows, depth),
          right_shape = with_matrix(batch, depth, columns);
    *left = expr_broadcast(r, *left, &left_shape);
    *right = expr_broadcast(r, *right, &right_shape);
    return with_matrix(batch, rows, columns);
}

Expr *expr_matmul(Record *r, Expr *left, Expr *right)
{
    Shape shape = align_factors(r, &left, &right);
    return expr_new(r, EXPR_MATMUL, left->is_float, &shape, (Expr *[]){left, right}, 2);
}

Expr *expr_matmul_squares(Record *r, Expr *left, Expr *right)
{
    Expr *x = expr_matmul(r, left, right);
    x->squares = true;
    return x;
}

Expr *expr_grouped_squares(Record *r, Expr *left, Expr *keys, Expr *right)
{
    Shape shape = align_factors(r, &left, &right);
    keys = MAP(r, FN_COPY, expr_broadcast(r, keys, &left->shape));
    Expr *packed[] = {MAP(r, FN_COPY, left), keys, expr_sort_order(r, keys),
                      MAP(r, FN_COPY, right)};
    return expr_new(r, EXPR_GROUPED_SQUARES, true, &shape, packed, COUNT_OF(packed));
}

static void require_indices(Record *r, const Expr *x, const Expr *indices, int axis)
{
    if (indices->is_float)
        error_set(&r->error, "its indices are not integers");
    if (axis >= x->shape.rank || differ_elsewhere(&x->shape, indices->shape, axis))
        error_set(&r->error, "indices of shape %s do not fit data of shape %s",
                  SHAPE_TEXT(r, &indices->shape), SHAPE_TEXT(r, &x->shape));
}

Expr *expr_gather(Record *r, Expr *x, Expr *indices, int axis)
{
    if (!x)
        return NULL;
    require_indices(r, x, indices, axis);
    Expr *gathered =
        expr_new(r, EXPR_GATHER, x->is_float, &indices->shape, (Expr *[]){x, indices}, 2);
    gathered->axis = axis;
    return gathered;
}

Expr *expr_scatter(Record *r, Expr *x, Expr *indices, Expr *updates, int axis, Function combine)
{
    require_indices(r, x, indices, axis);
    require_one_kind(r, x, updates);
    Expr *operands[] = {x, indices, expr_broadcast(r, updates, &indices->shape)};
    Expr *scattered =
        expr_new(r, EXPR_SCATTER, x->is_float, &x->shape, operands, COUNT_OF(operands));
    scattered->axis = axis;
    scattered->function = combine;
    return scattered;
}
