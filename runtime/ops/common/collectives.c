// Collectives, as one rank's graph alone has them: each has a type, and needs the other ranks for
// its elements. Where all the ranks are at hand, judge/ranks/ puts sums and copies in their place.
#include "runtime/ops/call.h"

static Tensor *from_other_ranks(Eval *e, const Tensor *x, const Shape *shape)
{
    if (e->rules.mode == MODE_SHAPES)
        return t_unknown(e, x->dtype, shape);
    return eval_undetermined(e, "it is a collective, and needs the other ranks' graphs too");
}

static Tensor *same_shape(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    return from_other_ranks(e, x, t_shape(x));
}

static Tensor *same_shapes(Eval *e, Call *c)
{
    Tensors all = call_tensors(c, NULL);
    EACH (x, all)
        *x = *x ? from_other_ranks(e, *x, t_shape(*x)) : NULL;
    return call_set_results(c, all);
}

// A row's variant is the axis, unless the node gives one.
static Tensor *resized(Eval *e, Call *c, Dim (*resize)(Symbols *, Dim, Dim))
{
    Tensor *x = call_tensor(c, "input");
    Shape shape = t_rank(x) ? *t_shape(x) : (Shape){1, {1}};
    Dim *size = &shape.dims[eval_axis(e, call_int_or(c, "axis", c->op->variant), shape.rank)],
        ranks = call_int_or(c, "group_size", 1);
    if (dim_is_known(ranks) && ranks < 1)
        return eval_fail(e, "its group has %lld ranks", (long long)ranks);
    *size = resize(e->record.symbols, *size, ranks);
    return from_other_ranks(e, x, &shape);
}

static Tensor *all_gather(Eval *e, Call *c)
{
    return resized(e, c, dim_mul);
}

static Tensor *reduce_scatter(Eval *e, Call *c)
{
    return resized(e, c, dim_div);
}

static Tensor *all_to_all(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    Ints sizes = call_ints(c, "output_split_sizes");
    Shape shape = *t_shape(x);
    for (int i = 0; i < sizes.count; i++)
        shape.dims[0] = dim_add(e->record.symbols, i ? shape.dims[0] : 0, sizes.items[i]);
    return from_other_ranks(e, x, &shape);
}

static Tensor *wait_for(Eval *e, Call *c)
{
    (void)e;
    return call_tensor(c, "tensor");
}

const Operator COMMON_COLLECTIVES[] = {
    {"_c10d_functional.all_reduce.default _c10d_functional.all_reduce_.default", same_shape},
    {"_c10d_functional.broadcast.default _c10d_functional.broadcast_.default", same_shape},
    {"_c10d_functional.all_gather_into_tensor.default", all_gather},
    {"_c10d_functional.all_gather_into_tensor_out.default", all_gather},
    {"_c10d_functional.reduce_scatter_tensor.default", reduce_scatter},
    {"_c10d_functional.all_to_all_single.default", all_to_all},
    {"_c10d_functional.wait_tensor.default", wait_for},
    {"com.microsoft.AllReduce", same_shapes},
    {"com.microsoft.AllGather", all_gather, 1},
    {0},
};
