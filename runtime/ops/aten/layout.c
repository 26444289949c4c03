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

static Tensor *cat(Eval *e, Call *c)
{
    Tensors parts = call_tensors(c, "tensors");
    DType dtype = aten_promote(parts.items, parts.count);
    // A tensor of shape [0] may be joined with one of any rank.
    int kept = 0;
    for (int i = 0; i < parts.count; i++)
        if (!shapes_equal(t_shape(parts.items[i]), &(Shape){1, {0}}))
            parts.items[kept++] = t_cast(e, parts.items[i], dtype);
    return kept ? t_concat(e, parts.items, kept, call_int(c, "dim", 0))
                : t_full(e, dtype, &(Shape){1, {0}}, 0);
}

static Tensor *embedding(Eval *e, Call *c)
{
    return math_take(e, call_tensor(c, "weight"), call_tensor(c, "indices"), 0);
}

static Tensor *gather(Eval *e, Call *c)
{
    Tensor *x = aten_at_least_1d(e, call_tensor(c, "self")), *index = call_tensor(c, "index");
    if (t_count(e, index, ~0U) == 0)
        return t_full(e, x->dtype, t_shape(index), 0);
    return t_reshape(e,
                     math_gather_elements(e, x, aten_at_least_1d(e, index), call_int(c, "dim", 0)),
                     t_shape(index));
}

// The row-major positions at which `mask` is true.
static Tensor *true_positions(Eval *e, Tensor *mask)
{
    if (e->rules.mode == MODE_SHAPES)
        return t_unknown(e, DTYPE_I64, &(Shape){1, {DIM_UNKNOWN}});
    Ints flags = t_read_ints(e, mask), positions = {0, flags.items};
    for (int i = 0; i < flags.count; i++)
        if (flags.items[i])
            positions.items[positions.count++] = i;
    return t_ints(e, positions);
}

// A mask covers as many axes as it has, and is one index into all of them together.
static Tensor *replace_masks(Eval *e, Tensor *x, Tensors indices)
{
    for (int axis = 0; axis < indices.count; axis++) {
        Tensor *mask = indices.items[axis];
        if (!mask || (mask->dtype != DTYPE_BOOL && mask->dtype != DTYPE_U8))
            continue;
        for (int i = 0; i < t_rank(mask); i++)
            if (dims_conflict(t_dim(e, mask, i), t_dim(e, x, axis + i)))
                return eval_fail(e, "a mask does not have the shape of what it indexes");
        x = t_merge_axes(e, x, axis, axis + t_rank(mask));
        indices.items[axis] = true_positions(e, mask);
    }
    return x;
}

// NumPy's advanced indexing. The indices' axes go where the indexed ones were if those are
// adjacent, and otherwise first.
static Tensor *index_with_tensors(Eval *e, Call *c)
{
    Tensors indices = call_tensors(c, "indices");
    Tensor *x = replace_masks(e, call_tensor(c, "self"), indices), *given[MAX_RANK];
    if (indices.count > t_rank(x))
        return eval_fail(e, "it has %d indices for a tensor of rank %d", indices.count, t_rank(x));
    Dim order[MAX_RANK] = {0};
    int count = 0;
    for (int axis = 0; axis < indices.count; axis++)
        if (indices.items[axis]) {
            given[count] = indices.items[axis];
            order[count++] = axis;
        }
    int place = count && order[count - 1] - order[0] == count - 1 ? (int)order[0] : 0;
    for (int axis = 0, next = count; axis < t_rank(x); axis++)
        if (axis >= indices.count || !indices.items[axis])
            order[next++] = axis;
    x = t_permute(e, x, (Ints){t_rank(x), order});

    Tensor *positions = math_position(e, x, given, count),
           *y = math_take_at(e, x, count, positions);
    for (int axis = 0, moved = t_rank(positions); axis < t_rank(y); axis++)
        order[axis] = axis < place ? axis + moved : axis < place + moved ? axis - place : axis;
    return t_permute(e, y, (Ints){t_rank(y), order});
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
    {"cat", "tensors dim", cat, ROLE_MOVES},
    {"embedding", "weight indices padding_idx scale_grad_by_freq sparse", embedding, ROLE_MOVES},
    {"gather", "self dim index sparse_grad", gather, ROLE_MOVES},
    {"index.Tensor", "self indices", index_with_tensors, ROLE_MOVES},
    {0},
};
