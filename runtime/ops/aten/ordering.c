// ATen: sorting, searching and counting into bins.
#include "runtime/ops/math/ordering.h"

#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/bins.h"

// A sort is the top k of all. The variant says whether it gives only the places.
static Tensor *rank(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self"), *rows = aten_at_least_1d(e, x);
    int axis = aten_axis(c, "dim", x);
    Promise promise = call_int_or(c, "sorted", true) ? PROMISE_SORTED : PROMISE_NONE;
    Ranking spec = {
        axis, op_has_parameter(c->node->op, "k") ? call_int(c, "k") : t_dim(e, rows, axis),
        call_int(c, "descending largest"), call_is_on(c, "stable") ? PROMISE_STABLE : promise};
    Ranked y = math_rank(e, rows, spec);
    y = t_rank(x) ? y : (Ranked){x, t_full(e, DTYPE_I64, t_shape(x), 0)};
    call_set_result(c, 1, y.places);
    return c->op->variant ? y.places : y.values;
}

static Tensor *search_sorted(Eval *e, Call *c)
{
    Tensor *edges = call_tensor(c, "sorted_sequence boundaries"), *values = call_tensor(c, "self");
    if (call_arg(c, "sorter"))
        edges = t_gather(e, edges, call_tensor(c, "sorter"), -1);
    aten_unify(e, &edges, &values);
    bool past_equals = call_choice(c, "side", "left right") || call_int(c, "right");
    return t_cast(e, math_search_sorted(e, edges, values, past_equals),
                  call_int(c, "out_int32") ? DTYPE_I32 : DTYPE_I64);
}

static Tensor *histogram(Eval *e, Call *c)
{
    return math_histogram(e, call_tensor(c, "self"), call_int(c, "bins"), call_float(c, "min"),
                          call_float(c, "max"));
}

// Weights other than f32 are added in f64.
static Tensor *bincount(Eval *e, Call *c)
{
    Tensor *weights = call_optional(c, "weights");
    if (weights && weights->dtype != DTYPE_F32)
        weights = t_cast(e, weights, DTYPE_F64);
    return math_bincount(e, call_tensor(c, "self"), weights, call_int(c, "minlength"));
}

const Operator ATEN_ORDERING[] = {
    {"sort sort.stable topk", rank},
    {"argsort argsort.stable", rank, true},
    {"searchsorted.Tensor searchsorted.Scalar bucketize.Tensor", search_sorted},
    {"histc", histogram},
    {"bincount", bincount},
    {0},
};
