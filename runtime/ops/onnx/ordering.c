// ONNX: ranking, and choosing by rank.
#include "runtime/ops/math/ordering.h"

#include "runtime/ops/call.h"
#include "runtime/ops/math/selection.h"

static Tensor *place_of_extreme(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "data");
    ArgExtreme spec = {1U << eval_axis(e, call_int(c, "axis"), t_rank(x)), .least = c->op->variant,
                       .last_of_equals = call_int(c, "select_last_index")};
    Tensor *place = math_place_of_extreme(e, x, spec);
    return call_int(c, "keepdims") ? place : t_squeeze(e, place, spec.axes);
}

static Tensor *top_k(Eval *e, Call *c)
{
    Ranking spec = {call_int(c, "axis"), call_int(c, "k"), call_int(c, "largest"),
                    call_int(c, "sorted") ? PROMISE_STABLE : PROMISE_NONE};
    Ranked top = math_rank(e, call_tensor(c, "X"), spec);
    call_set_result(c, 1, top.places);
    return top.values;
}

static Tensor *unique(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    Distinct y = math_distinct(e, call_arg(c, "axis") ? x : t_merge_axes(e, x, 0, t_rank(x)),
                               call_int_or(c, "axis", 0), call_int(c, "sorted"));
    call_set_result(c, 1, y.firsts);
    call_set_result(c, 2, y.inverse);
    call_set_result(c, 3, y.counts);
    return y.slices;
}

static Tensor *non_max_suppression(Eval *e, Call *c)
{
    Tensor *threshold = call_optional(c, "score_threshold");
    Suppression spec = {call_int(c, "center_point_box"),
                        call_int_or(c, "max_output_boxes_per_class", 0),
                        e->rules.mode == MODE_SHAPES ? 0 : call_float_or(c, "iou_threshold", 0),
                        threshold ? t_reshape(e, threshold, &(Shape){0}) : NULL};
    return math_suppress_overlaps(e, call_tensor(c, "boxes"), call_tensor(c, "scores"), spec);
}

const Operator ONNX_ORDERING[] = {
    {"ArgMax", place_of_extreme}, {"ArgMin", place_of_extreme, true},         {"TopK", top_k},
    {"Unique", unique},           {"NonMaxSuppression", non_max_suppression}, {0},
};
