// The right operation, on an operand that is missing, cut short or in another order.
#include "judge/explain/hypothesis.h"
#include "runtime/ops/call.h"
#include "runtime/ops/math/heads.h"

enum { ROWS_TO_SHOW_A_RUN = 16, LEAST_SAVING = 8 }; // the second is a factor, in rows
#define LEAST_SHARE_OF_A_RUN 0.1 // a run that is the cause has nearly all of the error

static Tensor *reversed(Eval *e, Tensor *x, int axis)
{
    Dim extent = t_dim(e, x, axis);
    return t_slice(e, x, axis, extent - 1, extent, -1);
}

// Its elements as they would be read if its last two axes were stored the other way round.
static Tensor *misread(Eval *e, Tensor *x, bool is_inverse)
{
    Tensor *swapped = t_transpose(e, x, -1, -2);
    return is_inverse ? t_transpose(e, t_reshape(e, x, t_shape(swapped)), -1, -2)
                      : t_reshape(e, swapped, t_shape(x));
}

// Each rank of a product that is split may add it, before the all-reduce.
static bool bias_miscounted(Eval *e, LoweringCall *invoked, Guess *guess)
{
    static const int TIMES[] = {0, 2, 3, 4, 8};
    int times = TIMES[guess_choice(guess, COUNT_OF(TIMES))];
    OPERAND(0) = t_mul(e, OPERAND(0), t_int(e, times));
    return times > 2
               ? guess_says(guess, "The bias is added %d times.", times)
               : guess_says(guess, times ? "The bias is added twice." : "The bias is missing.");
}

static bool gain_misread(Eval *e, LoweringCall *invoked, Guess *guess)
{
    int choice = guess_choice(guess, 4);
    if (!OPERAND(choice < 3 ? 3 : 4))
        return false;
    if (choice >= 2) {
        OPERAND(choice + 1) = NULL;
        return guess_says(guess, "The %s is missing.", choice == 2 ? "gain" : "bias");
    }
    OPERAND(3) = t_may_round(e, t_add(e, OPERAND(3), t_scalar(e, choice ? -1 : 1)));
    return guess_says(
        guess, "Its gain is 1 too %s, as when a checkpoint's w is taken for 1 + w, or the reverse.",
        choice ? "small" : "large");
}

static bool inner_tail_dropped(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Dim depth = t_dim(e, OPERAND(0), -1), dropped = guess_count(guess, depth - 1);
    if (!math_drop_last_terms(e, invoked, dropped))
        return false;
    bool is_share = depth % dropped == 0 || depth % (depth - dropped) == 0;
    return guess_says(guess, "Each sum stops after %lld of its %lld terms%s.",
                      (long long)(depth - dropped), (long long)depth,
                      is_share && depth <= 8 * MIN(dropped, depth - dropped)
                          ? ", as if an all-reduce lacked the last ranks' shares"
                          : "");
}

typedef struct Run {
    Dim first, end;
    double share; // of the squared error, that goes when these terms are dropped
} Run;

// What dropping the terms t at one place on the inner axis takes off the squared error is
// -2·Σ error·t - Σt². This is the run of places where that adds up to most, over each `step`-th
// row. It is empty if the product is not what was captured.
static Run best_run(Eval *e, const LoweringCall *invoked, const Guess *guess, Dim step)
{
    Record *r = &e->record;
    Expr *a = OPERAND(0)->value, *b = OPERAND(1)->value;
    const Shape *shape = &expr_matmul(r, a, b)->shape;
    if (!dtype_is_float(guess->captured->dtype) || !dtype_is_float(guess->exact->dtype) ||
        !a->is_float || shape_count(&guess->captured->shape) != shape_count(shape))
        return (Run){0};
    Expr *lack = MAP(r, FN_SUB, expr_array(r, &(Array){.view = *guess->exact}),
                     expr_array(r, &(Array){.view = *guess->captured}));
    Dim rows = t_dim(e, OPERAND(0), -2) / step, depth = t_dim(e, OPERAND(0), -1);
    lack = expr_slice(r, expr_reshape(r, lack, shape), shape->rank - 2, 0, rows, step);
    a = expr_slice(r, a, a->shape.rank - 2, 0, rows, step);
    b = expr_transpose(r, b, b->shape.rank - 2, b->shape.rank - 1);
    Expr *along = MAP(r, FN_MUL, a, expr_matmul(r, lack, b));
    Expr *squares = MAP(r, FN_MUL, MAP(r, FN_MUL, a, a),
                        expr_reduce(r, FN_ADD, MAP(r, FN_MUL, b, b), 1U << (b->shape.rank - 2)));
    Expr *gains = MAP(r, FN_SUB, MAP(r, FN_ADD, along, along), squares);
    gains = MAP(r, FN_DIV, expr_reduce(r, FN_ADD, gains, axes_from(0, gains->shape.rank - 1)),
                expr_reduce(r, FN_ADD, MAP(r, FN_MUL, lack, lack), ~0U));
    View shares;
    Run best = {0}, run = {0};
    bool is_known = t_fetch(e, t_exact(e, gains, DTYPE_F64), &shares);
    while (is_known && run.end < depth) {
        run.share += view_get(&shares, run.end++).f;
        best = run.share > best.share ? run : best;
        run = run.share <= 0 ? (Run){run.end, run.end} : run;
    }
    return best;
}

// Finding the run costs as much as the product, so a few rows must first show that there is one.
static bool inner_run_dropped(Eval *e, LoweringCall *invoked, Guess *guess)
{
    if (!invoked->operands[1] || !guess->captured)
        return false;
    Dim step = t_dim(e, OPERAND(0), -2) / ROWS_TO_SHOW_A_RUN, depth = t_dim(e, OPERAND(0), -1);
    if (step >= LEAST_SAVING && best_run(e, invoked, guess, step).share < LEAST_SHARE_OF_A_RUN)
        return false;
    Run run = best_run(e, invoked, guess, 1);
    Tensor *place = t_iota(e, &(Shape){1, {depth}});
    Tensor *is_kept = t_bitwise(e, FN_OR, t_less(e, place, t_int(e, run.first)),
                                t_less_equal(e, t_int(e, run.end), place));
    OPERAND(0) = t_where(e, is_kept, OPERAND(0), t_int(e, 0));
    return run.first < run.end && run.end - run.first < depth &&
           guess_says(guess, "Each sum lacks the terms [%lld:%lld] of its %lld.",
                      (long long)run.first, (long long)run.end, (long long)depth);
}

static bool factor_transposed(Eval *e, LoweringCall *invoked, Guess *guess)
{
    int choice = guess_choice(guess, 4), which = 1 - choice / 2;
    Tensor *x = OPERAND(which);
    if (t_rank(x) < 2 || MIN(t_dim(e, x, -1), t_dim(e, x, -2)) == 1)
        return false;
    OPERAND(which) = misread(e, x, choice % 2);
    return guess_says(guess, "The %s factor is read as if it were transposed.",
                      which ? "right" : "left");
}

static bool filter_turned(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Tensor *weight = OPERAND(1);
    int choice = guess_choice(guess, 3), rank = t_rank(weight);
    if (choice == 0)
        for (int axis = FIRST_SPATIAL; axis < rank; axis++)
            OPERAND(1) = reversed(e, OPERAND(1), axis);
    else
        OPERAND(1) = choice == 1 ? t_transpose(e, weight, -1, -2) : t_transpose(e, weight, 0, 1);
    return shapes_equal(t_shape(OPERAND(1)), t_shape(weight)) &&
           guess_says(guess, "The filter %s.",
                      (const char *[]){"is flipped", "has its height and width swapped",
                                       "has its input and output channels swapped"}[choice]);
}

static bool mask_ignored(Eval *e, LoweringCall *invoked, Guess *guess)
{
    (void)e;
    Attention *spec = invoked->parameters;
    switch (guess_choice(guess, 2)) {
    case 0:
        if (!OPERAND(3))
            return false;
        OPERAND(3) = NULL;
        return guess_says(guess, "The mask is ignored.");
    default:
        spec->causal = !spec->causal;
        return guess_says(guess, spec->causal
                                     ? "A causal mask is applied, where the graph has none."
                                     : "The causal mask is ignored.");
    }
}

// `mask` moved `by` 1 or -1 along the keys, with a hidden key in the gap.
static Tensor *shifted_mask(Eval *e, Tensor *mask, int by)
{
    Dim keys = t_dim(e, mask, -1);
    return math_pad(e, t_slice(e, mask, -1, by < 0, keys - 1, 1), -1, by > 0, by < 0,
                    t_is_float(mask) ? -INFINITY : 0);
}

static bool mask_off_by_one(Eval *e, LoweringCall *invoked, Guess *guess)
{
    int by = guess_choice(guess, 2) ? -1 : 1;
    Tensor *mask = OPERAND(3);
    if (((Attention *)invoked->parameters)->causal)
        OPERAND(4) = OPERAND(4) ? t_add(e, OPERAND(4), t_int(e, by)) : t_int(e, by);
    else if (mask && t_rank(mask) && t_dim(e, mask, -1) > 1)
        OPERAND(3) = (by > 0 ? t_maximum : t_minimum)(e, mask, shifted_mask(e, mask, by));
    else
        return false;
    return guess_says(guess, "The mask is off by one: each query sees a key too %s.",
                      by > 0 ? "many" : "few");
}

static bool mask_anchored_elsewhere(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Attention *spec = invoked->parameters;
    bool at_the_end = guess_choice(guess, 2);
    Dim queries = t_dim(e, OPERAND(0), -2), keys = t_dim(e, OPERAND(1), -2);
    if (queries == keys || !(spec->causal || OPERAND(3)))
        return false;
    OPERAND(3) = spec->causal ? OPERAND(3) : NULL;
    OPERAND(4) = t_int(e, at_the_end ? keys - queries : 0);
    spec->causal = true;
    return guess_says(guess,
                      "The causal mask is anchored at the %s, with %lld keys for %lld quer%s.",
                      at_the_end ? "bottom right" : "top left", (long long)keys, (long long)queries,
                      queries == 1 ? "y" : "ies");
}

// The keys and values have a head for each query's by now, so those are put in the other order.
static bool heads_tiled(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Dim heads = t_rank(OPERAND(1)) >= 3 ? t_dim(e, OPERAND(1), -3) : 1;
    enum { MOST_SHARED = 64, RANK_COUNTS = 4 }; // 1, 2, 4 or 8, each of which tiles its own
    int choice = guess_choice(guess, RANK_COUNTS * (int)MIN(heads / 2 - 1, MOST_SHARED));
    Dim shared = 2 + choice / RANK_COUNTS, ranks = 1 << choice % RANK_COUNTS;
    if (heads % (shared * ranks) || shared * ranks >= heads)
        return false;
    for (int i = 1; i <= 2; i++) {
        int axis = t_rank(OPERAND(i)) - 3;
        Tensor *groups = t_split_axis(e, OPERAND(i), axis, heads / shared, shared);
        groups = t_split_axis(e, groups, axis, ranks, heads / shared / ranks);
        OPERAND(i) = t_merge_axes(e, t_transpose(e, groups, axis + 1, axis + 2), axis, axis + 3);
    }
    return guess_says(guess,
                      "The %lld key and value heads%s are tiled (0, 1, ..., 0, 1, ...), where each "
                      "should serve %lld neighbouring queries.",
                      (long long)(heads / shared / ranks), ranks > 1 ? " of each rank" : "",
                      (long long)shared);
}

static Tensor *as_neighbours(Eval *e, Tensor *x, bool is_back)
{
    int last = t_rank(x) - 1;
    Dim pairs = t_dim(e, x, -1) / 2;
    Tensor *split = t_split_axis(e, x, last, is_back ? pairs : 2, is_back ? 2 : pairs);
    return t_merge_axes(e, t_transpose(e, split, -1, -2), last, last + 2);
}

static bool pairs_chosen_otherwise(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Rotation *rotation = invoked->parameters;
    if (guess_choice(guess, rotation->interleaved ? 2 : 3) == 2) {
        rotation->reorder = as_neighbours;
        return guess_says(guess, "The features are ordered for pairs of neighbours, but the rotary "
                                 "pairs are one from each half.");
    }
    if (guess->choice) {
        rotation->sin = t_neg(e, rotation->sin);
        return guess_says(guess, "The rotary pairs are turned the other way.");
    }
    rotation->interleaved = !rotation->interleaved;
    return guess_says(guess,
                      rotation->interleaved
                          ? "The rotary pairs are interleaved, where one from each half is meant."
                          : "The rotary pairs are one from each half, where neighbours are meant.");
}

static bool blocks_misordered(Eval *e, LoweringCall *invoked, Guess *guess)
{
    int choice = guess_choice(guess, 3);
    if (choice < 2 && t_rank(OPERAND(0)) < 2)
        return false;
    OPERAND(0) = choice < 2 ? misread(e, OPERAND(0), choice)
                            : reversed(e, OPERAND(0), *(int *)invoked->parameters);
    return guess_says(guess, "The blocks' scales are in the wrong order: %s.",
                      choice < 2 ? "they are read as if they were transposed"
                                 : "they are reversed");
}

#define CHECK_THE_MASK "Check which mask the kernel gets, and its offset for cached keys."

const Hypothesis OPERANDS[] = {
    {CAUSE_OPERAND, LOWERING_BIAS, bias_miscounted,
     "Check the fusion or the epilogue that adds it."},
    {CAUSE_OPERAND, LOWERING_NORM, gain_misread,
     "Check how the norm's weights are converted and loaded."},
    {CAUSE_OPERAND, LOWERING_MATMUL, factor_transposed,
     "Check how it is stored: row-major or column-major, [in, out] or [out, in]."},
    {CAUSE_OPERAND, LOWERING_SUM, inner_tail_dropped,
     "Handle the last tile of the inner axis, which is not full.", COUNTED},
    {CAUSE_OPERAND, LOWERING_SUM, inner_run_dropped,
     "Look for a tile that is skipped, or for a part of a split sum that is lost.",
     .reads_capture = true},
    {CAUSE_OPERAND, LOWERING_CONVOLUTION, filter_turned,
     "Check the layout that the weight was converted to."},
    {CAUSE_OPERAND, LOWERING_ATTENTION, mask_ignored, CHECK_THE_MASK},
    {CAUSE_OPERAND, LOWERING_ATTENTION, mask_anchored_elsewhere, CHECK_THE_MASK},
    {CAUSE_OPERAND, LOWERING_ATTENTION, mask_off_by_one, CHECK_THE_MASK},
    {CAUSE_OPERAND, LOWERING_ATTENTION, heads_tiled,
     "Query head h reads head h / n, and not h % n."},
    {CAUSE_OPERAND, LOWERING_ROTATION, pairs_chosen_otherwise,
     "Use the checkpoint's convention, or permute its query and key weights."},
    {CAUSE_OPERAND, LOWERING_BLOCKS, blocks_misordered,
     "Check the layout that the scales are packed in."},
    {0},
};
