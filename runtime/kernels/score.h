// The kernel that holds captured elements against exact ones and their budget.
#pragma once

#include "ir/view.h"
#include "runtime/kernels/functions.h"

// How far noise is taken to reach, in standard deviations. It is the threshold of a small value.
#define SCORE_LIMIT 8.0
// An element may be smaller than its budget and be of no account, as in the tail of a GELU.
#define NEGLIGIBLE_REACH 1e-3

// The tail of the scores is counted at each whole number from the first mark on.
enum { FIRST_TAIL_MARK = 3, TAIL_MARKS = 4 };

// Set the threshold, and zero the rest, to make one. A position is row-major.
typedef struct Score {
    double threshold;     // an element fails if it scores more
    double worst_squared; // of (captured - exact) / sigma
    int64_t failed;
    int64_t worst_failure; // the position of the first with the worst score
    int64_t failed_nan;    // of those that failed, by what was captured
    int64_t failed_plus_infinity;
    int64_t failed_minus_infinity;
    int64_t undecided;          // the budget is not finite
    int64_t undecided_agreeing; // the same, but both are the same non-finite value
    int64_t ties;               // discrete, and free to fall either way
    int64_t vanished;           // captured as zero, and not exactly zero
    int64_t captured_nan;
    int64_t captured_infinite;

    int64_t summed; // the elements that are finite throughout, over which these add up
    int64_t unequal;
    int64_t beyond[TAIL_MARKS];
    int64_t swamped; // with a budget that is larger than itself, and not negligible
    double variance_sum;
    double square_sum;
    double error_square_sum;
    double score_square_sum;
    double error_value_sum; // of their products, which shows a bias
} Score;

// Item l takes elements l, l + lanes, and so on, and writes one score. A backend is given one lane.
// For a discrete value, the variance is the square of the distance that a tie allows.
typedef struct ScoreArgs {
    View exact;
    View variance;
    View captured;
    int64_t count, lanes;
    bool discrete;
    double threshold;
    Score *scores;
} ScoreArgs;

// The root mean square of the elements' scores.
PORTABLE double score_typical(const Score *s)
{
    return sqrt(s->score_square_sum / (double)s->summed);
}

// In L2, over the elements that are finite throughout.
PORTABLE double score_relative_error(const Score *s)
{
    return s->error_square_sum > 0 ? sqrt(s->error_square_sum / s->square_sum) : 0;
}

PORTABLE bool is_swamped(double exact, double variance)
{
    double reach_squared = SCORE_LIMIT * SCORE_LIMIT * variance;
    return (reach_squared > exact * exact) & (reach_squared > NEGLIGIBLE_REACH * NEGLIGIBLE_REACH);
}

PORTABLE void score_note(Score *s, int64_t position, double squared, double captured)
{
    if (squared > s->worst_squared) {
        s->worst_squared = squared;
        s->worst_failure = position;
    }
    if (squared <= s->threshold * s->threshold)
        return;
    s->failed++;
    s->failed_nan += isnan(captured) != 0;
    s->failed_plus_infinity += captured == INFINITY;
    s->failed_minus_infinity += captured == -INFINITY;
}

PORTABLE void score_count_tail(Score *s, double squared)
{
    if (squared > FIRST_TAIL_MARK * FIRST_TAIL_MARK)
        for (int mark = 0; mark < TAIL_MARKS; mark++)
            s->beyond[mark] += squared > (FIRST_TAIL_MARK + mark) * (FIRST_TAIL_MARK + mark);
}

PORTABLE void score_real(Score *s, int64_t position, double exact, double variance, double captured)
{
    bool agree = exact == captured || (isnan(exact) && isnan(captured));
    s->captured_nan += isnan(captured) != 0;
    s->captured_infinite += isinf(captured) != 0;
    if (!is_finite(variance)) {
        s->undecided += !agree || is_finite(exact);
        s->undecided_agreeing += agree && !is_finite(exact);
    } else if (!is_finite(exact) || !is_finite(captured)) {
        score_note(s, position, agree ? 0 : (double)INFINITY, captured);
    } else {
        double error = captured - exact, squared = agree          ? 0
                                                   : variance > 0 ? error * error / variance
                                                                  : (double)INFINITY;
        score_note(s, position, squared, captured);
        score_count_tail(s, squared);
        s->vanished += captured == 0 && exact != 0;
        s->summed++;
        s->unequal += !agree;
        s->swamped += is_swamped(exact, variance);
        s->variance_sum += variance;
        s->square_sum += exact * exact;
        s->error_square_sum += error * error;
        s->score_square_sum += squared;
        s->error_value_sum += error * exact;
    }
}

PORTABLE void score_element(Score *s, const ScoreArgs *args, int64_t position, Cell exact,
                            double variance, Cell captured)
{
    double wanted = cell_as_double(exact, args->exact.dtype),
           got = cell_as_double(captured, args->captured.dtype);
    if (!args->discrete) {
        score_real(s, position, wanted, variance, got);
    } else if (!is_finite(variance)) {
        s->undecided++;
    } else {
        bool equal = dtype_is_float(args->captured.dtype) ? got == wanted : captured.i == exact.i;
        bool tied = variance > 0 && (got - wanted) * (got - wanted) <= variance;
        score_note(s, position, equal || tied ? 0 : (double)INFINITY, got);
        s->ties += variance > 0;
    }
}

PORTABLE void score_merge(Score *total, const Score *part)
{
    if (part->worst_squared > total->worst_squared ||
        (part->worst_squared == total->worst_squared &&
         part->worst_failure < total->worst_failure)) {
        total->worst_squared = part->worst_squared;
        total->worst_failure = part->worst_failure;
    }
    total->failed += part->failed;
    total->failed_nan += part->failed_nan;
    total->failed_plus_infinity += part->failed_plus_infinity;
    total->failed_minus_infinity += part->failed_minus_infinity;
    total->undecided += part->undecided;
    total->undecided_agreeing += part->undecided_agreeing;
    total->ties += part->ties;
    total->vanished += part->vanished;
    total->captured_nan += part->captured_nan;
    total->captured_infinite += part->captured_infinite;
    total->summed += part->summed;
    total->unequal += part->unequal;
    for (int mark = 0; mark < TAIL_MARKS; mark++)
        total->beyond[mark] += part->beyond[mark];
    total->swamped += part->swamped;
    total->variance_sum += part->variance_sum;
    total->square_sum += part->square_sum;
    total->error_square_sum += part->error_square_sum;
    total->score_square_sum += part->score_square_sum;
    total->error_value_sum += part->error_value_sum;
}

PORTABLE void kernel_score(const ScoreArgs *args, int64_t item)
{
    Score score;
    memset(&score, 0, sizeof score);
    score.threshold = args->threshold;
    for (int64_t i = item; i < args->count; i += args->lanes)
        score_element(&score, args, i, view_get(&args->exact, i), view_get(&args->variance, i).f,
                      view_get(&args->captured, i));
    args->scores[item] = score;
}
