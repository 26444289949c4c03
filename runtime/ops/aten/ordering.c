// ATen: sorting, searching and counting into bins.
#include "runtime/ops/math/ordering.h"

#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/bins.h"

static Ranked ranked(Eval *e, Tensor *x, Ranking spec)
{
    Ranked y = math_rank(e, aten_at_least_1d(e, x), spec);
    return t_rank(x) ? y : (Ranked){x, t_full(e, DTYPE_I64, t_shape(x), 0)};
}

static Ranked sorted(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    int axis = aten_axis(c, "dim", x);
    return ranked(e, x,
                  (Ranking){axis, t_dim(e, aten_at_least_1d(e, x), axis), call_int(c, "descending"),
                            call_is_on(c, "stable") ? PROMISE_STABLE : PROMISE_SORTED});
}

static Tensor *values_and_places(Call *c, Ranked y)
{
    call_set_result(c, 1, y.places);
    return y.values;
}

static Tensor *sort(Eval *e, Call *c)
{
    return values_and_places(c, sorted(e, c));
}

static Tensor *argsort(Eval *e, Call *c)
{
    return sorted(e, c).places;
}

static Tensor *top_k(Eval *e, Call *c)
{
    Ranking spec = {call_int(c, "dim"), call_int(c, "k"), call_int(c, "largest"),
                    call_int(c, "sorted") ? PROMISE_SORTED : PROMISE_NONE};
    return values_and_places(c, ranked(e, call_tensor(c, "self"), spec));
}

static Tensor *search(Eval *e, Call *c, Tensor *edges, bool past_equals)
{
    Tensor *values = call_tensor(c, "self");
    aten_unify(e, &edges, &values);
    Tensor *found = math_search_sorted(e, edges, values, past_equals || call_int(c, "right"));
    return t_cast(e, found, call_int(c, "out_int32") ? DTYPE_I32 : DTYPE_I64);
}

static Tensor *search_sorted(Eval *e, Call *c)
{
    Tensor *edges = call_tensor(c, "sorted_sequence"), *order = call_optional(c, "sorter");
    return search(e, c, order ? t_gather(e, edges, order, -1) : edges,
                  call_choice(c, "side", "left right"));
}

static Tensor *bucketize(Eval *e, Call *c)
{
    return search(e, c, call_tensor(c, "boundaries"), false);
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
    {"sort sort.stable", sort},
    {"argsort argsort.stable", argsort},
    {"topk", top_k},
    {"searchsorted.Tensor searchsorted.Scalar", search_sorted},
    {"bucketize.Tensor", bucketize},
    {"histc", histogram},
    {"bincount", bincount},
    {0},
};
