// ONNX: ranking, and choosing by rank.
#include "runtime/ops/math/ordering.h"

#include "runtime/ops/call.h"

static Tensor *place_of_extreme(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "data");
    Extreme spec = {1U << eval_axis(e, call_int(c, "axis", 0), t_rank(x)), .least = c->op->variant,
                    .last_of_equals = call_int(c, "select_last_index", 0)};
    Tensor *place = math_place_of_extreme(e, x, spec);
    return call_int(c, "keepdims", 1) ? place : t_squeeze(e, place, spec.axes);
}

static Tensor *top_k(Eval *e, Call *c)
{
    if (!call_arg(c, "k"))
        return eval_fail(e, "it lacks its 'k'");
    Ranking spec = {call_int(c, "axis", -1), call_int(c, "k", 0), call_int(c, "largest", 1),
                    call_int(c, "sorted", 1) ? PROMISE_STABLE : PROMISE_NONE};
    Ranked top = math_rank(e, call_tensor(c, "X"), spec);
    call_set_result(c, 1, top.places);
    return top.values;
}

const Operator ONNX_ORDERING[] = {
    {"ArgMax", "data | axis keepdims select_last_index", place_of_extreme},
    {"ArgMin", "data | axis keepdims select_last_index", place_of_extreme, .variant = true},
    {"TopK", "X k | axis largest sorted", top_k},
    {0},
};
