// What may befall any node's result. In the finding's own value these show as patterns; inside a
// span they must be tried.
#include "judge/explain/hypothesis.h"
#include "runtime/ops/call.h"

enum { SMALLEST_TILE = 4, TILE_SIZES = 7 };

// Each of these on a node that only moves elements is the same on its neighbour.
static bool computes(const LoweringCall *invoked)
{
    return !node_has_trait(((Call *)invoked->parameters)->node, TRAIT_MOVES) &&
           t_is_float(OPERAND(0));
}

static bool result_transposed(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Tensor *y = OPERAND(0);
    if (!computes(invoked) || t_rank(y) < 2)
        return false;
    OPERAND(0) = t_reshape(e, t_transpose(e, y, -1, -2), t_shape(y));
    return guess_says(
        guess,
        "A node's result has the right numbers, laid out as if its last two axes were swapped.");
}

static bool tail_unwritten(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Tensor *y = OPERAND(0);
    if (!computes(invoked) || t_rank(y) < 1)
        return false;
    int choice = guess_choice(guess, TILE_SIZES + 1);
    Dim width = t_dim(e, y, -1), tile = (Dim)SMALLEST_TILE << choice,
        tail = choice == TILE_SIZES ? 1 : width % tile;
    if (!tail || tail >= width || (choice > 0 && choice < TILE_SIZES && tail == width % (tile / 2)))
        return false;
    OPERAND(0) = math_pad(e, t_slice(e, y, -1, 0, width - tail, 1), -1, 0, tail, 0);
    return guess_says(guess,
                      "A node's result is zero in [..., %lld:%lld], as if never written there.",
                      (long long)(width - tail), (long long)width);
}

static bool result_scaled(Eval *e, LoweringCall *invoked, Guess *guess)
{
    if (!computes(invoked))
        return false;
    double scale = guess_number(guess, 1);
    OPERAND(0) = t_mul(e, OPERAND(0), t_scalar(e, scale));
    return guess_says(guess, "A node's result is %.8g times what it should be.", scale);
}

const Hypothesis SPOILT_RESULTS[] = {
    {CAUSE_LAYOUT, LOWERING_NODE, result_transposed,
     "Look for a strided tensor that is read as contiguous."},
    {CAUSE_REGION, LOWERING_NODE, tail_unwritten,
     "Check the kernel's bounds, in a last tile that is not full."},
    {0},
};

const Hypothesis SCALED_RESULTS[] = {
    {CAUSE_ATTRIBUTE, LOWERING_NODE, result_scaled,
     "Look for a scale that is missing, or applied twice.", FITTED},
    {0},
};
