// The kernels that only a device runs. It has thousands of work-items to keep busy and none may
// wait for another, so what the host does in one pass takes it several stages.
#pragma once

#include "runtime/kernels/kernels.h"

// All that a device can launch. X(NAME, name, Arguments)
#define DEVICE_KERNELS(X)                                \
    X(MAP, map, MapArgs)                                 \
    X(REDUCE, reduce, ReduceArgs)                        \
    X(SCAN, scan, ScanArgs)                              \
    X(MERGE_RUNS, merge_runs, MergeRunsArgs)             \
    X(MATMUL, matmul, MatmulArgs)                        \
    X(GEMM, gemm, GemmArgs)                              \
    X(GROUPED_SQUARES, grouped_squares, GroupedArgs)     \
    X(GATHER, gather, GatherArgs)                        \
    X(SCATTER, scatter, ScatterArgs)                     \
    X(SCATTER_SORTED, scatter_sorted, SortedScatterArgs) \
    X(SCORE, score, ScoreArgs)                           \
    X(MERGE_SCORES, merge_scores, MergeScoresArgs)

#define X(id, name, Arguments) DEVICE_##id,
typedef enum DeviceKernel { DEVICE_KERNELS(X) DEVICE_KERNEL_COUNT } DeviceKernel;
#undef X

enum { THREADS_PER_BLOCK = 256 };

// One stage of a merge sort, with one item per element. Each finds its own place by counting the
// elements of the neighbouring run that go before it.
typedef struct MergeRunsArgs {
    RowArgs rows;
    int64_t length;   // of the runs that are sorted already
    const Cell *runs; // their places; NULL while the length is 1
} MergeRunsArgs;

PORTABLE int64_t place_in_runs(const MergeRunsArgs *args, int64_t row, int64_t column)
{
    return args->runs ? args->runs[row * args->rows.width + column].i : column;
}

PORTABLE void kernel_merge_runs(const MergeRunsArgs *args, int64_t item)
{
    int64_t width = args->rows.width, row = item / width, column = item % width;
    int64_t run = column / args->length, own = place_in_runs(args, row, column);
    int64_t neighbour = (run ^ 1) * args->length, low = neighbour;
    int64_t high = neighbour + args->length < width ? neighbour + args->length : width;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (sorts_before(&args->rows, row, place_in_runs(args, row, middle), own))
            low = middle + 1;
        else
            high = middle;
    }
    args->rows.output[item - run % 2 * args->length + (low - neighbour)] = int_cell(own);
}

// One item per update. The first of those with one index applies them all, in their order.
typedef struct SortedScatterArgs {
    ScatterArgs scatter;
    const Cell *order; // the places that sort each row of indices
} SortedScatterArgs;

PORTABLE void kernel_scatter_sorted(const SortedScatterArgs *args, int64_t item)
{
    const View *indices = &args->scatter.indices;
    int last = indices->shape.rank - 1;
    int64_t width = indices->shape.dims[last], first = item - item % width;
    int64_t index = view_get(indices, first + args->order[item].i).i;
    if (item > first && view_get(indices, first + args->order[item - 1].i).i == index)
        return;
    int64_t row_start = view_locate(&args->scatter.target, last, item / width);
    for (int64_t i = item;
         i < first + width && view_get(indices, first + args->order[i].i).i == index; i++)
        scatter_one(&args->scatter, row_start, first + args->order[i].i);
}

// A batch of matrices of doubles. The strides count elements.
typedef struct Matrices {
    double *elements;
    int64_t next, down, across;
} Matrices;

enum { GEMM_ROWS = 8 };

// What stands in for cuBLAS. One item per GEMM_ROWS rows of a column of the product, so that
// neighbouring items read neighbouring elements on the right, and the same ones on the left.
typedef struct GemmArgs {
    Matrices left, right, product;
    int64_t count, rows, depth, columns;
    bool accumulates;
} GemmArgs;

PORTABLE double *matrix_element(const Matrices *m, int64_t batch, int64_t row, int64_t column)
{
    return m->elements + batch * m->next + row * m->down + column * m->across;
}

PORTABLE void kernel_gemm(const GemmArgs *args, int64_t item)
{
    int64_t blocks = (args->rows + GEMM_ROWS - 1) / GEMM_ROWS, column = item % args->columns;
    int64_t first = item / args->columns % blocks * GEMM_ROWS,
            batch = item / args->columns / blocks;
    const double *left = matrix_element(&args->left, batch, first, 0);
    const double *right = matrix_element(&args->right, batch, 0, column);
    double totals[GEMM_ROWS] = {0};
    for (int64_t k = 0; k < args->depth; k++, left += args->left.across, right += args->right.down)
        for (int i = 0; i < GEMM_ROWS; i++)
            if (first + i < args->rows)
                totals[i] = fma(left[i * args->left.down], *right, totals[i]);
    for (int i = 0; i < GEMM_ROWS; i++)
        if (first + i < args->rows) {
            double *out = matrix_element(&args->product, batch, first + i, column);
            *out = args->accumulates ? *out + totals[i] : totals[i];
        }
}

// Item l merges parts l, l + lanes, and so on.
typedef struct MergeScoresArgs {
    const Score *parts;
    int64_t count, lanes;
    Score *scores;
} MergeScoresArgs;

PORTABLE void kernel_merge_scores(const MergeScoresArgs *args, int64_t item)
{
    Score total = args->parts[item];
    for (int64_t i = item + args->lanes; i < args->count; i += args->lanes)
        score_merge(&total, &args->parts[i]);
    args->scores[item] = total;
}
