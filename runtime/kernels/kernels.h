// The primitives. Each is a function of its arguments and a work-item index, in the subset common
// to C11 and CUDA. Work-items are independent, and may run in any order.
//
// Inputs are views of any dtype. Outputs are cells.
#pragma once

#include "ir/view.h"
#include "runtime/kernels/functions.h"
#include "runtime/kernels/score.h"

// X(NAME, name, Arguments)
#define KERNELS(X)                                   \
    X(MAP, map, MapArgs)                             \
    X(REDUCE, reduce, ReduceArgs)                    \
    X(SCAN, scan, ScanArgs)                          \
    X(SORT, sort, RowArgs)                           \
    X(MATMUL, matmul, MatmulArgs)                    \
    X(GROUPED_SQUARES, grouped_squares, GroupedArgs) \
    X(GATHER, gather, GatherArgs)                    \
    X(SCATTER, scatter, ScatterArgs)                 \
    X(SCORE, score, ScoreArgs)

#define X(id, name, Arguments) KERNEL_##id,
typedef enum Kernel { KERNELS(X) } Kernel;
#undef X

// Sized so that MapArgs fits the 4 KB that a CUDA launch may pass.
enum { MAX_MAP_INPUTS = 10, MAX_MAP_OPS = 64, MAX_ARITY = 4 };

// One instruction of a map's program.
typedef struct MapOp {
    Cell constant;
    uint8_t function;
    uint8_t operands[MAX_ARITY]; // slots; for FN_LOAD, the first is an input
    uint8_t slot; // for its result. A backend gets each op with the slot of its own number.
} MapOp;

// A fused chain of scalar functions, whose last op is the result. One item per element. The
// views have as many elements as each other, but need not have one shape.
typedef struct MapArgs {
    View output;
    View inputs[MAX_MAP_INPUTS];
    MapOp ops[MAX_MAP_OPS];
    int op_count;
} MapArgs;

PORTABLE void kernel_map(const MapArgs *args, int64_t item)
{
    Cell results[MAX_MAP_OPS], last = int_cell(0);
    for (int i = 0; i < args->op_count; i++) {
        const MapOp *op = &args->ops[i];
        const uint8_t *from = op->operands;
        if (op->function == FN_LOAD)
            last = view_get(&args->inputs[from[0]], item);
        else if (op->function == FN_CONSTANT || op->function == FN_IOTA)
            last = op->function == FN_IOTA ? int_cell(item) : op->constant;
        else
            last = function_apply((Function)op->function, results[from[0]], results[from[1]],
                                  results[from[2]], results[from[3]]);
        results[op->slot] = last;
    }
    ((Cell *)args->output.base)[view_locate(&args->output, args->output.shape.rank, item)] = last;
}

// A row is `width` consecutive elements of the input. A backend is given one item for each, and so
// one lane. A device shares a row between more.
typedef struct RowArgs {
    View input;
    int64_t rows, width, lanes;
    Cell *output;
} RowArgs;

PORTABLE Cell row_element(const RowArgs *rows, int64_t row, int64_t column)
{
    return view_get(&rows->input, row * rows->width + column);
}

// A switch of its own keeps libm, and the registers that it takes, out of these kernels.
PORTABLE Cell combine_cells(Function combine, Cell a, Cell b)
{
#define COMBINE(function) \
    case function: return function_apply(function, a, b, a, a);
    switch (combine) {
        COMBINE(FN_ADD)
        COMBINE(FN_MUL)
        COMBINE(FN_MAX)
        COMBINE(FN_MIN)
        COMBINE(FN_INT_ADD)
        COMBINE(FN_INT_MUL)
        COMBINE(FN_INT_MAX)
        COMBINE(FN_INT_MIN)
    default: return a; // FN_COPY
    }
#undef COMBINE
}

// Lane l takes columns l, l + lanes, and so on. Each item writes one cell.
typedef struct ReduceArgs {
    RowArgs rows;
    Function combine;
    Cell identity;
    bool rows_are_adjacent; // in memory, so that neighbouring items should take neighbouring rows
} ReduceArgs;

PORTABLE void kernel_reduce(const ReduceArgs *args, int64_t item)
{
    const RowArgs *rows = &args->rows;
    int64_t row = args->rows_are_adjacent ? item % rows->rows : item / rows->lanes;
    int64_t lane = args->rows_are_adjacent ? item / rows->rows : item % rows->lanes;
    Cell total = args->identity;
    for (int64_t i = lane; i < rows->width; i += rows->lanes)
        total = combine_cells(args->combine, total, row_element(rows, row, i));
    rows->output[item] = total;
}

// Running sums. Each lane takes an equal run of columns.
typedef struct ScanArgs {
    RowArgs rows;
    bool totals_only;    // each item writes only the sum of its run
    const Cell *carried; // the running sums of those totals, or NULL
} ScanArgs;

PORTABLE void kernel_scan(const ScanArgs *args, int64_t item)
{
    const RowArgs *rows = &args->rows;
    int64_t row = item / rows->lanes, lane = item % rows->lanes;
    int64_t run = (rows->width + rows->lanes - 1) / rows->lanes;
    Function add = dtype_is_float(rows->input.dtype) ? FN_ADD : FN_INT_ADD;
    Cell total = args->carried && lane > 0 ? args->carried[item - 1] : int_cell(0);
    for (int64_t i = lane * run; i < (lane + 1) * run && i < rows->width; i++) {
        total = combine_cells(add, total, row_element(rows, row, i));
        if (!args->totals_only)
            rows->output[row * rows->width + i] = total;
    }
    if (args->totals_only)
        rows->output[item] = total;
}

// NaN is the greatest.
PORTABLE bool cell_precedes(Cell a, Cell b, bool is_float)
{
    return is_float ? a.f < b.f || (isnan(b.f) && !isnan(a.f)) : a.i < b.i;
}

PORTABLE bool sorts_before(const RowArgs *args, int64_t row, int64_t i, int64_t j)
{
    Cell a = row_element(args, row, i), b = row_element(args, row, j);
    bool is_float = dtype_is_float(args->input.dtype);
    return cell_precedes(a, b, is_float) || (i < j && !cell_precedes(b, a, is_float));
}

PORTABLE void sift_down(const RowArgs *args, int64_t row, int64_t parent, int64_t size)
{
    Cell *heap = args->output + row * args->width, sinking = heap[parent];
    for (int64_t child = 2 * parent + 1; child < size; parent = child, child = 2 * child + 1) {
        child += child + 1 < size && sorts_before(args, row, heap[child].i, heap[child + 1].i);
        if (!sorts_before(args, row, sinking.i, heap[child].i))
            break;
        heap[parent] = heap[child];
    }
    heap[parent] = sinking;
}

// The places of a row's elements in stable, ascending order. A heap needs no memory of its own.
PORTABLE void kernel_sort(const RowArgs *args, int64_t item)
{
    Cell *order = args->output + item * args->width;
    for (int64_t i = 0; i < args->width; i++)
        order[i] = int_cell(i);
    for (int64_t parent = args->width / 2; parent-- > 0;)
        sift_down(args, item, parent, args->width);
    for (int64_t size = args->width - 1; size > 0; size--) {
        Cell greatest = order[0];
        order[0] = order[size];
        order[size] = greatest;
        sift_down(args, item, 0, size);
    }
}

// [batch..., M, K] by [batch..., K, N], with one item per element of the result.
typedef struct MatmulArgs {
    View left;
    View right;
    bool squares; // sums the products' squares, for a budget: float32's accuracy is enough
    Cell *output;
} MatmulArgs;

PORTABLE void kernel_matmul(const MatmulArgs *args, int64_t item)
{
    const View *left = &args->left, *right = &args->right;
    int m = left->shape.rank - 2, k = m + 1;
    int64_t rows = left->shape.dims[m], columns = right->shape.dims[k],
            batch = item / columns / rows;
    int64_t from_left = view_locate(left, m, batch) + item / columns % rows * left->strides[m];
    int64_t from_right = view_locate(right, m, batch) + item % columns * right->strides[k];
    bool is_float = dtype_is_float(left->dtype);
    Cell total = int_cell(0);
    for (int64_t i = 0; i < left->shape.dims[k]; i++) {
        Cell a = view_at(left, from_left + i * left->strides[k]);
        Cell b = view_at(right, from_right + i * right->strides[m]);
        if (is_float)
            total.f += args->squares ? a.f * b.f * (a.f * b.f) : a.f * b.f;
        else
            total.u += a.u * b.u;
    }
    args->output[item] = total;
}

enum { GROUPED_COLUMNS = 16 };

// As a matmul of squares, but products whose weights have equal keys are summed before they are
// squared. All are packed. One item per GROUPED_COLUMNS columns of a row of the result.
typedef struct GroupedArgs {
    const Cell *weights; // [batch, rows, depth]
    const Cell *keys;    // likewise
    const Cell *order;   // likewise: the places that sort each row of keys
    const Cell *values;  // [batch, depth, columns]
    int64_t rows, depth, columns;
    Cell *output;
} GroupedArgs;

PORTABLE void kernel_grouped_squares(const GroupedArgs *args, int64_t item)
{
    int64_t blocks = (args->columns + GROUPED_COLUMNS - 1) / GROUPED_COLUMNS;
    int64_t row = item / blocks, first = item % blocks * GROUPED_COLUMNS;
    int64_t count =
        args->columns - first < GROUPED_COLUMNS ? args->columns - first : (int64_t)GROUPED_COLUMNS;
    const Cell *order = args->order + row * args->depth, *keys = args->keys + row * args->depth;
    const Cell *values = args->values + row / args->rows * args->depth * args->columns + first;
    double group[GROUPED_COLUMNS] = {0}, total[GROUPED_COLUMNS] = {0};
    for (int64_t i = 0; i < args->depth; i++) {
        int64_t k = order[i].i;
        for (int64_t j = 0; j < count; j++)
            group[j] += args->weights[row * args->depth + k].f * values[k * args->columns + j].f;
        if (i + 1 < args->depth && keys[order[i + 1].i].f == keys[k].f)
            continue;
        for (int64_t j = 0; j < count; j++) {
            total[j] += group[j] * group[j];
            group[j] = 0;
        }
    }
    for (int64_t j = 0; j < count; j++)
        args->output[row * args->columns + first + j] = float_cell(total[j]);
}

// The axis that a gather or a scatter indexes. An index outside it sets `*fault`.
typedef struct IndexedAxis {
    int64_t extent;
    int64_t stride;
    Cell *fault;
} IndexedAxis;

PORTABLE bool index_is_valid(const IndexedAxis *axis, int64_t index)
{
    if (index >= 0 && index < axis->extent)
        return true;
    axis->fault->i = 1;
    return false;
}

// One item per index. `source` has the shape of the indices, with no stride on the indexed axis.
typedef struct GatherArgs {
    View source;
    View indices;
    IndexedAxis axis;
    Cell *output;
} GatherArgs;

PORTABLE void kernel_gather(const GatherArgs *args, int64_t item)
{
    int64_t index = view_get(&args->indices, item).i;
    int64_t start = view_locate(&args->source, args->source.shape.rank, item);
    args->output[item] = index_is_valid(&args->axis, index)
                             ? view_at(&args->source, start + index * args->axis.stride)
                             : int_cell(0);
}

// Along the last axis. One item per row, which takes its updates in order, so nothing races.
typedef struct ScatterArgs {
    View target;
    View indices;
    View updates;
    IndexedAxis axis;
    Function combine; // of the update and what was there; FN_COPY replaces
} ScatterArgs;

PORTABLE void scatter_one(const ScatterArgs *args, int64_t row_start, int64_t update)
{
    int64_t index = view_get(&args->indices, update).i;
    if (index_is_valid(&args->axis, index)) {
        Cell *place = (Cell *)args->target.base + row_start + index * args->axis.stride;
        *place = combine_cells(args->combine, view_get(&args->updates, update), *place);
    }
}

PORTABLE void kernel_scatter(const ScatterArgs *args, int64_t item)
{
    int last = args->target.shape.rank - 1;
    int64_t width = args->indices.shape.dims[last];
    int64_t row_start = view_locate(&args->target, last, item);
    for (int64_t i = item * width; i < (item + 1) * width; i++)
        scatter_one(args, row_start, i);
}
