// ATen: sorting, searching and counting into bins.
#include "runtime/ops/math/ordering.h"

#include "runtime/ops/aten/aten.h"

static Ranked ranked(Eval *e, Tensor *x, Ranking spec)
{
    Ranked y = math_rank(e, aten_at_least_1d(e, x), spec);
    return t_rank(x) ? y : (Ranked){x, t_full(e, DTYPE_I64, t_shape(x), 0)};
}

static Ranked sorted(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    int axis = aten_axis(c, "dim", -1, x);
    return ranked(e, x,
                  (Ranking){axis, t_dim(e, aten_at_least_1d(e, x), axis),
                            call_int(c, "descending", 0),
                            call_int(c, "stable", 0) ? PROMISE_STABLE : PROMISE_SORTED});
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
    Ranking spec = {call_int(c, "dim", -1), call_int(c, "k", 1), call_int(c, "largest", 1),
                    call_int(c, "sorted", 1) ? PROMISE_SORTED : PROMISE_NONE};
    return values_and_places(c, ranked(e, call_tensor(c, "self"), spec));
}

const Operator ATEN_ORDERING[] = {
    {"sort sort.stable", "self | stable dim descending", sort},
    {"argsort argsort.stable", "self | stable dim descending", argsort},
    {"topk", "self k dim largest sorted", top_k},
    {0},
};
