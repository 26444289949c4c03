// Collectives, as one rank's graph alone has them: each has a type, and needs the other ranks for
// its elements. Where all the ranks are at hand, judge/ranks/ puts sums and copies in their place.
#include "runtime/ops/call.h"

static Tensor *from_other_ranks(Eval *e, const Tensor *x, const Shape *shape)
{
    if (e->rules.mode == MODE_SHAPES)
        return t_unknown(e, x->dtype, shape);
    return eval_undetermined(e, "it is a collective, and needs the other ranks' graphs too");
}

// Gives the axis the size that `resize` makes of its own and the group's, unless that is NULL. ONNX
// Runtime's operators take any number of operands, each for a result of its own.
static Tensor *exchange(Eval *e, Call *c, Dim (*resize)(Symbols *, Dim, Dim))
{
    bool is_variadic = !op_has_parameter(c->node->op, "input");
    Tensors all =
        is_variadic ? call_tensors(c, NULL) : (Tensors){1, (Tensor *[]){call_tensor(c, "input")}};
    Dim ranks = call_int_or(c, "group_size", 1), axis = call_int_or(c, "axis", is_variadic);
    if (dim_is_known(ranks) && ranks < 1)
        return eval_fail(e, "its group has %lld ranks", (long long)ranks);
    EACH (x, all) {
        if (!*x)
            return eval_fail(e, "an operand is left out");
        Shape shape = t_rank(*x) || !resize ? *t_shape(*x) : (Shape){1, {1}};
        if (resize) {
            Dim *size = &shape.dims[eval_axis(e, axis, shape.rank)];
            *size = resize(e->record.symbols, *size, ranks);
        }
        *x = from_other_ranks(e, *x, &shape);
    }
    return call_set_results(c, all);
}

static Tensor *same_shape(Eval *e, Call *c)
{
    return exchange(e, c, NULL);
}

static Tensor *all_gather(Eval *e, Call *c)
{
    return exchange(e, c, dim_mul);
}

static Tensor *reduce_scatter(Eval *e, Call *c)
{
    return exchange(e, c, dim_div);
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
    {"com.microsoft.AllReduce", same_shape},
    {"com.microsoft.AllGather", all_gather},
    {0},
};
