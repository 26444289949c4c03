// What a pattern cannot say of an idiom, since it lies in a node's attributes.
#include "passes/idioms/patterns.h"

#include <math.h>

// How many of the last axes a statistic of a tensor of `rank` is over. 0 if it is over others, or
// drops them.
static int trailing_axes(const Rewriter *rw, const Value *statistic, int rank)
{
    const Node *node = statistic->producer;
    Shape axes;
    if (!operand_integers(rw, node, "axes dim", &axes) || axes.rank > rank ||
        operand_number(rw, node, "keepdims keepdim", NAN) != 1)
        return 0;
    unsigned seen = 0;
    for (int i = 0; i < axes.rank; i++) {
        Dim axis = axes.dims[i] < 0 ? axes.dims[i] + rank : axes.dims[i];
        if (axis < rank - axes.rank || axis >= rank)
            return 0;
        seen |= 1U << axis;
    }
    return __builtin_popcount(seen) == axes.rank ? axes.rank : 0;
}

static bool is_unbiased(const Rewriter *rw, const Node *spread)
{
    return starts_with(spread->op, "aten.var.") &&
           operand_number(rw, spread, "unbiased correction", 1) != 0;
}

int matched_norm_axes(const Match *m)
{
    const Rewriter *rw = m->rw;
    Value *centre = matched(m, "centre"), *spread = original_of(rw, matched(m, "spread"));
    int rank = rank_of(matched(m, "source")), count = trailing_axes(rw, spread, rank);
    bool agrees = !centre || trailing_axes(rw, original_of(rw, centre), rank) == count;
    return agrees && !is_unbiased(rw, spread->producer) ? count : 0;
}

double matched_attention_scale(const Match *m)
{
    return matched_number(m, "q_scale", 1) * matched_number(m, "k_scale", 1) *
           matched_number(m, "scale", 1) / matched_number(m, "divisor", 1);
}

bool is_over_last_axis(const Rewriter *rw, const Value *softmax)
{
    double axis = operand_number(rw, softmax->producer, "axis dim", NAN);
    return axis == -1 || (axis > 0 && axis == rank_of(softmax) - 1);
}
