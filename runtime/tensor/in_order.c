// Each step needs the rounded result of the last, which no primitive offers. So these run on the
// host, and only to explain a value that has failed.
#include "runtime/tensor/in_order.h"

#include "runtime/tensor/noise.h"

// Whether totals of `width` terms are to be kept narrow. If that would matter, their `terms` are
// added to the tally, from which the caller knows what a run costs.
static bool is_narrow(Eval *e, DType dtype, Dim width, double terms, double *tally)
{
    if (!eval_has_budget(e) || eval_failed(e) || terms == 0 || !dtype_is_float(dtype) ||
        width <= MAX(e->rules.narrow_block, 1) ||
        rules_storage(&e->rules, dtype).bits > format_of(DTYPE_F16).bits)
        return false;
    *tally += terms;
    return e->rules.narrow_block > 0;
}

static double elements_of(const Expr *x)
{
    return shape_is_static(&x->shape) ? (double)shape_count(&x->shape) : 0;
}

// A copy that the caller may change. `*cells` is NULL after an error.
static Expr *host_copy(Eval *e, Expr *x, Cell **cells)
{
    View elements;
    Expr *copy = expr_on_host(&e->record, &x->shape, true, cells);
    if (!*cells || !record_fetch(&e->record, x, &elements)) {
        *cells = NULL;
        return x;
    }
    view_pack(&elements, DTYPE_F64, *cells);
    return copy;
}

static DType kept_in(const Eval *e, DType dtype)
{
    return rules_storage(&e->rules, dtype).range;
}

// A term that uncaptured nodes made was stored too.
static Expr *stored_terms(Eval *e, Expr *terms, DType dtype)
{
    return MAP(&e->record, FN_ROUND_TO, terms, expr_int(&e->record, kept_in(e, dtype)));
}

static void accumulate(Cell *total, Cell term, Function combine, DType kept)
{
    total->f = round_to_float(combine == FN_MUL ? total->f * term.f : total->f + term.f, kept);
}

// As a parallel scan does it: the carry goes into a block's first term, and then the upper half of
// each run of 2, 4, 8... takes the total of its lower half. That is Sklansky's tree.
static void scan_row(Cell *row, int64_t width, int64_t block, Function combine, DType kept)
{
    row[0].f = round_to_float(row[0].f, kept);
    for (int64_t start = 0; start < width; start += block) {
        if (start > 0)
            accumulate(&row[start], row[start - 1], combine, kept);
        for (int64_t half = 1; half < block; half *= 2)
            for (int64_t i = start; i < MIN(start + block, width); i++)
                if (i & half)
                    accumulate(&row[i], row[i - i % half - 1], combine, kept);
    }
}

static Expr *scanned(Eval *e, Expr *rows, int64_t block, Function combine, DType dtype)
{
    Cell *cells = NULL;
    Expr *result = host_copy(e, rows, &cells);
    int64_t count = cells ? shape_count(&rows->shape) : 0;
    int64_t width = count ? rows->shape.dims[rows->shape.rank - 1] : 0;
    for (int64_t first = 0; first < count; first += width)
        scan_row(cells + first, width, block, combine, kept_in(e, dtype));
    return result;
}

Expr *in_order_running_totals(Eval *e, Expr *totals, const Tensor *x, Function combine)
{
    // The tree rounds within a block too, so a row need only fill half of one.
    int64_t block = e->rules.narrow_block;
    Dim width = t_dim(e, x, -1);
    if (!is_narrow(e, x->dtype, dim_is_known(width) ? 2 * width : 0, elements_of(x->value),
                   &e->seen.narrow.terms))
        return totals;
    return scanned(e, stored_terms(e, x->value, x->dtype), block, combine, x->dtype);
}

// Has `axis` as two: the blocks, and the places within one. The last is filled up with `filler`.
static Expr *in_blocks(Eval *e, Expr *x, int axis, double filler)
{
    Record *r = &e->record;
    Dim block = e->rules.narrow_block, width = x->shape.dims[axis];
    Dim blocks = (width + block - 1) / block;
    Shape rest = x->shape;
    rest.dims[axis] = blocks * block - width;
    if (rest.dims[axis])
        x = expr_concat(r, (Expr *[]){x, expr_broadcast(r, expr_float(r, filler), &rest)}, 2, axis);
    return t_split_axis(e, t_exact(e, x, DTYPE_F64), axis, blocks, block)->value;
}

// `parts` has a last axis that `shape` lacks.
static Expr *total_of_parts(Eval *e, Expr *parts, const Shape *shape, Function combine, DType dtype)
{
    if (eval_failed(e))
        return parts;
    Record *r = &e->record;
    int last = parts->shape.rank - 1;
    Expr *running = scanned(e, parts, 1, combine, dtype);
    return expr_reshape(r, expr_slice(r, running, last, parts->shape.dims[last] - 1, 1, 1), shape);
}

Expr *in_order_total(Eval *e, Expr *total, const Tensor *x, Axes axes, Function combine)
{
    Record *r = &e->record;
    Dim width = eval_has_budget(e) ? t_count(e, x, axes) : 0;
    if (!is_narrow(e, x->dtype, width, elements_of(x->value), &e->seen.narrow.terms))
        return total;
    Expr *rows = expr_reshape(r, expr_rows(r, stored_terms(e, x->value, x->dtype), axes),
                              &(Shape){2, {shape_count(&total->shape), width}});
    Expr *parts = expr_reduce(r, combine, in_blocks(e, rows, 1, combine == FN_MUL), 1U << 2);
    return total_of_parts(e, expr_transpose(r, parts, 1, 2), &total->shape, combine, x->dtype);
}

// As [matrices, rows, columns], with one for each of the product's.
static Expr *as_stack(Record *r, Expr *factor, const Shape *product)
{
    Shape shape = *product;
    int batch = shape.rank - 2;
    for (int i = 1; i <= 2; i++)
        shape.dims[shape.rank - i] = factor->shape.dims[factor->shape.rank - i];
    Shape stack = {3, {shape_span(&shape, 0, batch), shape.dims[batch], shape.dims[batch + 1]}};
    return expr_reshape(r, expr_broadcast(r, factor, &shape), &stack);
}

Expr *in_order_matmul(Eval *e, Expr *product, const Tensor *a, const Tensor *b)
{
    Record *r = &e->record;
    const Shape *shape = &product->shape;
    Dim depth = t_dim(e, a, -1);
    if (!is_narrow(e, a->dtype, depth, elements_of(product) * (double)depth,
                   &e->seen.narrow.products))
        return product;
    Expr *left = in_blocks(e, as_stack(r, stored_terms(e, a->value, a->dtype), shape), 2, 0),
         *right = in_blocks(e, as_stack(r, stored_terms(e, b->value, b->dtype), shape), 1, 0);
    Expr *parts = expr_matmul(r, expr_transpose(r, left, 1, 2), right);
    return total_of_parts(e, expr_permute(r, parts, (int[]){0, 2, 3, 1}), shape, FN_ADD, a->dtype);
}

// Updates land one by one, whatever the block.
Expr *in_order_scatter(Eval *e, Expr *totals, const Tensor *x, Expr *indices, Expr *updates,
                       int axis, Function combine)
{
    Record *r = &e->record;
    if (e->rules.narrow_block > 1 || eval_failed(e) ||
        !is_narrow(e, x->dtype, indices->shape.dims[axis], elements_of(indices),
                   &e->seen.narrow.terms))
        return totals;
    int last = t_rank(x) - 1;
    updates = stored_terms(e, expr_broadcast(r, updates, &indices->shape), x->dtype);
    View places, terms;
    Cell *cells = NULL;
    Expr *result = host_copy(e, expr_transpose(r, x->value, axis, last), &cells);
    // Computing the exact totals shows that each index is in range.
    if (!cells || !record_compute(r, &totals, 1) ||
        !record_fetch(r, expr_transpose(r, indices, axis, last), &places) ||
        !record_fetch(r, expr_transpose(r, updates, axis, last), &terms))
        return totals;
    int64_t extent = t_dim(e, x, axis), width = indices->shape.dims[axis];
    for (int64_t i = 0, count = shape_count(&indices->shape); i < count; i++)
        accumulate(&cells[i / width * extent + view_get(&places, i).i], view_get(&terms, i),
                   combine, kept_in(e, x->dtype));
    return expr_transpose(r, result, axis, last);
}
