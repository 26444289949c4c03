// ATen: views, joining and indexing.
#include "runtime/ops/aten/aten.h"

static Tensor *identity(Eval *e, Call *c)
{
    (void)e;
    return call_tensor(c, "self");
}

static Tensor *reshape(Eval *e, Call *c)
{
    return math_reshape(e, call_tensor(c, "self"),
                        eval_shape(e, call_ints(c, call_arg(c, "shape") ? "shape" : "size")));
}

static Tensor *flatten(Eval *e, Call *c)
{
    Tensor *x = aten_at_least_1d(e, call_tensor(c, "self"));
    return t_merge_axes(e, x, aten_axis(c, "start_dim", 0, x), aten_axis(c, "end_dim", -1, x) + 1);
}

static Tensor *unsqueeze(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    return t_unsqueeze(e, x, 1U << eval_axis(e, call_int(c, "dim", 0), t_rank(x) + 1));
}

// An axis that does not have size 1 is left alone.
static Tensor *squeeze(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    Axes axes = call_arg(c, "dim") ? eval_axes(e, call_ints(c, "dim"), MAX(t_rank(x), 1)) : ~0U;
    for (int axis = 0; axis < t_rank(x); axis++)
        axes &= ~((Axes)(t_dim(e, x, axis) != 1) << axis);
    return t_squeeze(e, x, axes);
}

static Tensor *transpose(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    int first = aten_axis(c, "dim0", 0, x), second = aten_axis(c, "dim1", -1, x);
    return first == second ? x : t_transpose(e, x, first, second);
}

static Tensor *permute(Eval *e, Call *c)
{
    return t_permute(e, call_tensor(c, "self"), call_ints(c, "dims"));
}

static Tensor *expand(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    Shape shape = eval_shape(e, call_ints(c, "size"));
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == -1)
            shape.dims[axis] = t_dim(e, x, axis - shape.rank);
    return t_broadcast(e, x, &shape);
}

static Tensor *slice(Eval *e, Call *c)
{
    return math_slice(e, call_tensor(c, "self"), call_int(c, "dim", 0), call_int(c, "start", 0),
                      call_int(c, "end", INT64_MAX), call_int(c, "step", 1));
}

static Tensor *select_one(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    int axis = aten_axis(c, "dim", 0, x);
    Dim index = call_int(c, "index", 0);
    if (dim_is_known(index) && index < 0)
        index = dim_add(e->record.symbols, index, t_dim(e, x, axis));
    return t_squeeze(e, t_slice(e, x, axis, index, 1, 1), 1U << axis);
}

static Tensor *split(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    int axis = aten_axis(c, "dim", 0, x);
    Ints sizes = call_ints(c, "split_sizes");
    if (call_arg(c, "split_size")) {
        Dim extent = t_dim(e, x, axis), size = call_int(c, "split_size", 1),
            count = (Dim)c->node->outputs.count;
        if (extent > 0 && dims_conflict(dim_ceil_div(e->record.symbols, extent, size), count))
            return eval_fail(e, "it does not give the %lld pieces that the graph expects",
                             (long long)count);
        sizes = math_equal_pieces(e, extent, size, (int)count);
    }
    return call_set_results(c, (Tensors){sizes.count, math_split(e, x, axis, sizes)});
}

const Operator ATEN_LAYOUT[] = {
    {"alias clone contiguous detach lift_fresh_copy", "self | memory_format", identity, ROLE_MOVES},
    {"view _unsafe_view", "self size", reshape, ROLE_MOVES},
    {"reshape", "self shape", reshape, ROLE_MOVES},
    {"flatten.using_ints", "self start_dim end_dim", flatten, ROLE_MOVES},
    {"unsqueeze", "self dim", unsqueeze, ROLE_MOVES},
    {"squeeze squeeze.dim squeeze.dims", "self dim", squeeze, ROLE_MOVES},
    {"transpose.int t", "self dim0 dim1", transpose, ROLE_MOVES},
    {"permute", "self dims", permute, ROLE_MOVES},
    {"expand", "self size implicit", expand, ROLE_MOVES},
    {"slice.Tensor", "self dim start end step", slice, ROLE_MOVES},
    {"select.int", "self dim index", select_one, ROLE_MOVES},
    {"split.Tensor", "self split_size dim", split, ROLE_MOVES},
    {"split_with_sizes", "self split_sizes dim", split, ROLE_MOVES},
    {0},
};
