// Each primitive as launches. A long row is shared between lanes, whose results go to a next stage.
// How it is shared depends on its length alone, so results do not depend on the GPU.
//
// No thread waits for another, and none uses shared memory or atomics, so that each kernel's body
// is a plain function that the stand-in driver can run on the host. A chain of up to 64 scalar
// functions is one launch, with a thread for each element. A sort is a merge sort, and a wide
// scatter sorts its indices so that repeated ones apply in order. build/kernels.log has what ptxas
// said, and a test holds that no kernel spills on any architecture.
#include "runtime/cuda/gpu.h"

#include <stdlib.h>

enum { WARP = 32, MOST_PER_LANE = 64, MOST_BLOCKS = 1 << 20 };
enum { MOST_SCORE_LANES = 1 << 17 }; // enough to fill any GPU

bool gpu_run(Gpu *gpu, DeviceKernel kernel, const void *args, int64_t items)
{
    int64_t blocks = MIN((items + THREADS_PER_BLOCK - 1) / THREADS_PER_BLOCK, MOST_BLOCKS);
    void *parameters[] = {(void *)args, &items};
    return items == 0 || (gpu_await_uploads(gpu) &&
                          CALL(gpu, cuLaunchKernel, gpu->kernels[kernel], (unsigned)blocks, 1, 1,
                               THREADS_PER_BLOCK, 1, 1, 0, gpu->compute, parameters, NULL));
}

// One, or whole warps.
static int64_t lanes_for(int64_t width)
{
    int64_t per_warp = (int64_t)WARP * MOST_PER_LANE;
    return width <= MOST_PER_LANE ? 1 : (width + per_warp - 1) / per_warp * WARP;
}

static size_t cell_bytes(int64_t count)
{
    return (size_t)count * sizeof(Cell);
}

// The rows of the next stage: what the lanes of `first` wrote.
static RowArgs lane_results(const RowArgs *first, bool rows_are_adjacent, Cell *output)
{
    View results =
        view_packed(first->output, dtype_is_float(first->input.dtype) ? DTYPE_F64 : DTYPE_I64,
                    &(Shape){2, {first->rows, first->lanes}});
    if (rows_are_adjacent) {
        results.strides[0] = 1;
        results.strides[1] = first->rows;
    }
    return (RowArgs){view_coalesced(results), first->rows, first->lanes, 1, output};
}

static bool has_adjacent_rows(const RowArgs *rows)
{
    const View *input = &rows->input;
    return rows->rows > 1 && rows->width > 1 &&
           llabs(view_step(input, 0, input->shape.rank, rows->width)) <
               llabs(view_step(input, 0, input->shape.rank, 1));
}

static bool reduce(Gpu *gpu, ReduceArgs args)
{
    RowArgs *rows = &args.rows;
    rows->lanes = lanes_for(rows->width);
    args.rows_are_adjacent = has_adjacent_rows(rows);
    if (rows->lanes == 1)
        return gpu_run(gpu, DEVICE_REDUCE, &args, rows->rows);

    int64_t items = rows->rows * rows->lanes;
    Cell *output = rows->output;
    rows->output = pool_take(gpu, cell_bytes(items));
    ReduceArgs next = {lane_results(rows, args.rows_are_adjacent, output), args.combine,
                       args.identity};
    bool done = rows->output && gpu_run(gpu, DEVICE_REDUCE, &args, items) && reduce(gpu, next);
    pool_return(gpu, rows->output, cell_bytes(items));
    return done;
}

static bool scan(Gpu *gpu, RowArgs rows)
{
    rows.lanes = lanes_for(rows.width);
    if (rows.lanes == 1)
        return gpu_run(gpu, DEVICE_SCAN, &(ScanArgs){rows}, rows.rows);

    int64_t items = rows.rows * rows.lanes;
    ScanArgs totals = {rows, .totals_only = true};
    totals.rows.output = pool_take(gpu, cell_bytes(items));
    Cell *carried = pool_take(gpu, cell_bytes(items));
    bool done = totals.rows.output && carried && gpu_run(gpu, DEVICE_SCAN, &totals, items) &&
                scan(gpu, lane_results(&totals.rows, false, carried)) &&
                gpu_run(gpu, DEVICE_SCAN, &(ScanArgs){rows, .carried = carried}, items);
    pool_return(gpu, carried, cell_bytes(items));
    pool_return(gpu, totals.rows.output, cell_bytes(items));
    return done;
}

static bool sort(Gpu *gpu, RowArgs rows)
{
    int64_t items = rows.rows * rows.width;
    int stages = 1;
    while ((int64_t)1 << stages < rows.width)
        stages++;
    // The stages write to these in turn, and the last to the first.
    Cell *targets[] = {rows.output, pool_take(gpu, cell_bytes(items))};
    MergeRunsArgs args = {rows, 1};
    bool done = targets[1] != NULL;
    for (; done && stages-- > 0; args.length *= 2) {
        args.rows.output = targets[stages % 2];
        done = gpu_run(gpu, DEVICE_MERGE_RUNS, &args, items);
        args.runs = args.rows.output;
    }
    pool_return(gpu, targets[1], cell_bytes(items));
    return done;
}

static bool scatter(Gpu *gpu, const ScatterArgs *args, int64_t rows)
{
    int64_t width = args->indices.shape.dims[args->indices.shape.rank - 1];
    if (width <= MOST_PER_LANE)
        return gpu_run(gpu, DEVICE_SCATTER, args, rows);
    Cell *order = pool_take(gpu, cell_bytes(rows * width));
    bool done =
        order && sort(gpu, (RowArgs){view_coalesced(args->indices), rows, width, 1, order}) &&
        gpu_run(gpu, DEVICE_SCATTER_SORTED, &(SortedScatterArgs){*args, order}, rows * width);
    pool_return(gpu, order, cell_bytes(rows * width));
    return done;
}

static bool merge_scores(Gpu *gpu, const Score *parts, int64_t count, Score *total)
{
    int64_t lanes = lanes_for(count);
    if (lanes == 1)
        return gpu_run(gpu, DEVICE_MERGE_SCORES, &(MergeScoresArgs){parts, count, 1, total}, 1);
    Score *fewer = pool_take(gpu, (size_t)lanes * sizeof(Score));
    bool done =
        fewer &&
        gpu_run(gpu, DEVICE_MERGE_SCORES, &(MergeScoresArgs){parts, count, lanes, fewer}, lanes) &&
        merge_scores(gpu, fewer, lanes, total);
    pool_return(gpu, fewer, (size_t)lanes * sizeof(Score));
    return done;
}

static bool score(Gpu *gpu, const ScoreArgs *args)
{
    ScoreArgs shared = *args;
    shared.lanes = MIN(lanes_for(args->count), MOST_SCORE_LANES);
    if (shared.lanes == 1)
        return gpu_run(gpu, DEVICE_SCORE, &shared, 1);
    shared.scores = pool_take(gpu, (size_t)shared.lanes * sizeof(Score));
    bool done = shared.scores && gpu_run(gpu, DEVICE_SCORE, &shared, shared.lanes) &&
                merge_scores(gpu, shared.scores, shared.lanes, args->scores);
    pool_return(gpu, shared.scores, (size_t)shared.lanes * sizeof(Score));
    return done;
}

bool gpu_launch(const Backend *backend, Kernel kernel, const void *args, int64_t items)
{
    Gpu *gpu = gpu_of(backend);
    switch (kernel) {
    case KERNEL_MAP: return gpu_map(gpu, args, items);
    case KERNEL_REDUCE: return reduce(gpu, *(const ReduceArgs *)args);
    case KERNEL_SCAN: return scan(gpu, ((const ScanArgs *)args)->rows);
    case KERNEL_SORT: return sort(gpu, *(const RowArgs *)args);
    case KERNEL_MATMUL: return gpu_matmul(gpu, args, items);
    case KERNEL_GROUPED_SQUARES: return gpu_run(gpu, DEVICE_GROUPED_SQUARES, args, items);
    case KERNEL_GATHER: return gpu_run(gpu, DEVICE_GATHER, args, items);
    case KERNEL_SCATTER: return scatter(gpu, args, items);
    case KERNEL_SCORE: return score(gpu, args);
    }
    return false;
}
