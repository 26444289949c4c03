// Sums, maxima and scores, a tile at a time.
#include "ir/base/arena.h"
#include "ir/base/parallel.h"
#include "runtime/cpu/fast_paths.h"

#include <stdlib.h>

WIDELY_VECTORISED static double tile_sum(const Cell *cells, int64_t count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++)
        sum += cells[i].f;
    return sum;
}

WIDELY_VECTORISED static double tile_max(const Cell *cells, int64_t count)
{
    double greatest = -INFINITY, nans = 0;
#pragma omp simd reduction(max : greatest) reduction(+ : nans)
    for (int64_t i = 0; i < count; i++) {
        greatest = cells[i].f > greatest ? cells[i].f : greatest;
        nans += cells[i].f != cells[i].f ? 1 : 0;
    }
    return nans > 0 ? NAN : greatest;
}

static void reduce_rows(void *context, int64_t begin, int64_t end)
{
    const ReduceArgs *args = context;
    int64_t width = args->rows.width;
    for (int64_t row = begin; row < end; row++) {
        Cell room[TILE], total = args->identity;
        for (int64_t done = 0; done < width; done += TILE) {
            int64_t count = MIN(TILE, width - done);
            const Cell *cells = tile_load(&args->rows.input, row * width + done, count, room);
            if (args->combine == FN_ADD)
                total.f += tile_sum(cells, count);
            else
                total = combine_cells(FN_MAX, total, float_cell(tile_max(cells, count)));
        }
        args->rows.output[row] = total;
    }
}

void cpu_reduce(const ReduceArgs *args, int64_t items, int threads)
{
    parallel_for(threads, items, 1 + WORTH_A_THREAD / MAX(1, args->rows.width), reduce_rows,
                 (void *)args);
}

// Scores a tile in which everything is finite and passes, as nearly all do. False for any other.
WIDELY_VECTORISED static bool score_passing_tile(const Cell *exact, const Cell *variance,
                                                 const Cell *captured, int64_t count,
                                                 double threshold, Score *score)
{
    double worst = 0, vanished = 0, variances = 0, squares = 0, errors = 0, scores = 0;
    double unequal = 0, swamped = 0, products = 0;
#pragma omp simd reduction(max : worst) reduction(+ : vanished, unequal, swamped) reduction(+ : variances, squares, errors, scores, products)
    for (int64_t i = 0; i < count; i++) {
        double error = captured[i].f - exact[i].f;
        double squared = error * error / (error == 0 ? 1 : variance[i].f);
        worst = squared > worst ? squared : worst;
        vanished += ((captured[i].f == 0) & (exact[i].f != 0)) ? 1.0 : 0.0;
        unequal += error != 0 ? 1.0 : 0.0;
        swamped += is_swamped(exact[i].f, variance[i].f) ? 1.0 : 0.0;
        variances += variance[i].f;
        squares += exact[i].f * exact[i].f;
        errors += error * error;
        scores += squared;
        products += error * exact[i].f;
    }
    *score = (Score){.worst_squared = worst,
                     .vanished = (int64_t)vanished,
                     .summed = count,
                     .unequal = (int64_t)unequal,
                     .swamped = (int64_t)swamped,
                     .variance_sum = variances,
                     .square_sum = squares,
                     .error_square_sum = errors,
                     .score_square_sum = scores,
                     .error_value_sum = products};
    for (int64_t i = 0; i < count && worst > FIRST_TAIL_MARK * FIRST_TAIL_MARK; i++)
        score_count_tail(score, pow(captured[i].f - exact[i].f, 2) / variance[i].f);
    return is_finite(variances + squares + errors + scores) && worst <= threshold * threshold;
}

// Writes one score for each run.
static void score_range(void *context, int64_t begin, int64_t end)
{
    const ScoreArgs *args = context;
    bool is_real = !args->discrete && dtype_is_float(args->captured.dtype);
    Score total = {.threshold = args->threshold}, part;
    Cell rooms[3][TILE];
    for (int64_t first = begin; first < end; first += TILE) {
        int64_t count = MIN(TILE, end - first);
        const Cell *wanted = tile_load(&args->exact, first, count, rooms[0]);
        const Cell *budget = tile_load(&args->variance, first, count, rooms[1]);
        const Cell *got = tile_load(&args->captured, first, count, rooms[2]);
        if (is_real && score_passing_tile(wanted, budget, got, count, args->threshold, &part))
            score_merge(&total, &part);
        else
            for (int64_t i = 0; i < count; i++)
                score_element(&total, args, first + i, wanted[i], budget[i].f, got[i]);
    }
    args->scores[begin / WORTH_A_THREAD] = total;
}

void cpu_score(const ScoreArgs *args, int threads)
{
    ScoreArgs by_runs = *args;
    int64_t count = (args->count + WORTH_A_THREAD - 1) / WORTH_A_THREAD;
    Score *parts = by_runs.scores = memory_resize(NULL, (size_t)count * sizeof(Score));
    parallel_for(threads, args->count, WORTH_A_THREAD, score_range, &by_runs);
    *args->scores = (Score){.threshold = args->threshold};
    for (int64_t i = 0; i < count; i++)
        score_merge(args->scores, &parts[i]);
    free(parts);
}
