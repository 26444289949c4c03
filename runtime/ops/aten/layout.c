// ATen: views, and copies with one view replaced.
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/creation.h"

static Shape wanted_shape(Eval *e, Call *c)
{
    Tensor *other = call_optional(c, "other");
    return other ? *t_shape(other) : eval_shape(e, call_ints(c, "shape size"));
}

static Tensor *reshape(Eval *e, Call *c)
{
    return math_reshape(e, call_tensor(c, "self"), wanted_shape(e, c));
}

static Tensor *flatten(Eval *e, Call *c)
{
    Tensor *x = aten_at_least_1d(e, call_tensor(c, "self"));
    return t_merge_axes(e, x, aten_axis(c, "start_dim", x), aten_axis(c, "end_dim", x) + 1);
}

static Tensor *unflatten(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    int axis = aten_axis(c, "dim", x);
    Tensor *along = t_full(e, x->dtype, &(Shape){1, {t_dim(e, x, axis)}}, 0);
    Shape sizes = *t_shape(math_reshape(e, along, eval_shape(e, call_ints(c, "sizes"))));
    for (int i = 0; i + 1 < sizes.rank; i++)
        x = t_split_axis(e, x, axis + i, sizes.dims[i],
                         record_span(&e->record, &sizes, i + 1, sizes.rank));
    return x;
}

static Tensor *unsqueeze(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    return t_unsqueeze(e, x, 1U << eval_axis(e, call_int(c, "dim"), t_rank(x) + 1));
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

// A row's variant is the first axis, for those that name none.
static Tensor *transpose(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    int rank = MAX(t_rank(x), 1), second = eval_axis(e, call_int_or(c, "dim1 axis1", -1), rank),
        first = eval_axis(e, call_int_or(c, "dim0 axis0", t_rank(x) ? c->op->variant : 0), rank);
    return first == second ? x : t_transpose(e, x, first, second);
}

static Tensor *move_axes(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    return t_rank(x) ? math_move_axes(e, x, call_ints(c, "source"), call_ints(c, "destination"))
                     : x;
}

static Tensor *expand(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    Shape shape = wanted_shape(e, c);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == -1)
            shape.dims[axis] = t_dim(e, x, axis - shape.rank);
    return t_broadcast(e, x, &shape);
}

// The variant says whether it makes a grid, by first laying each part along an axis of its own.
static Tensor *broadcast_together(Eval *e, Call *c)
{
    Tensors parts = call_tensors(c, "tensors");
    bool swaps_first_two = call_choice(c, "indexing", "ij xy") && parts.count > 1;
    for (int i = 0; i < parts.count && c->op->variant; i++) {
        Tensor *line = math_with_rank(e, parts.items[i], parts.count);
        parts.items[i] = t_transpose(e, line, swaps_first_two && i < 2 ? 1 - i : i, -1);
    }
    Shape shape = {0};
    EACH (part, parts)
        shape = record_broadcast(&e->record, &shape, t_shape(*part));
    EACH (part, parts)
        *part = t_broadcast(e, *part, &shape);
    return call_set_results(c, parts);
}

static Tensor *unfold(Eval *e, Call *c)
{
    Symbols *s = e->record.symbols;
    Tensor *given = call_tensor(c, "self"), *x = aten_at_least_1d(e, given);
    int axis = aten_axis(c, "dimension", x);
    Dim size = call_int(c, "size"), step = call_int(c, "step"),
        room = dim_sub(s, t_dim(e, x, axis), size);
    if (step < 1 || (dim_is_known(room) && room < 0))
        return eval_fail(e, "its window is too long, or its step is not positive");
    x = t_windows(e, x, axis, dim_add(s, dim_div(s, room, step), 1), step, size, 1);
    return t_rank(given) ? x : t_slice(e, math_flatten(e, x), 0, 0, size, 1);
}

static Dim from_front(Eval *e, const Tensor *x, int axis, Dim index)
{
    bool is_negative = dim_is_known(index) && index < 0;
    return is_negative ? dim_add(e->record.symbols, index, t_dim(e, x, axis)) : index;
}

static Tensor *narrow(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    int axis = aten_axis(c, "dim", x);
    return t_slice(e, x, axis, from_front(e, x, axis, call_int(c, "start")), call_int(c, "length"),
                   1);
}

static Tensor *slice_of(Eval *e, Call *c, Tensor *x)
{
    return math_slice(e, x, call_int(c, "dim"), call_int_or(c, "start", 0),
                      call_int_or(c, "end", INT64_MAX), call_int(c, "step"));
}

static Tensor *selection_of(Eval *e, Call *c, Tensor *x)
{
    int axis = aten_axis(c, "dim", x);
    return math_select(e, x, axis, from_front(e, x, axis, call_int(c, "index")));
}

static Tensor *diagonal_of(Eval *e, Call *c, Tensor *x)
{
    return math_diagonal(e, x, call_int(c, "offset"), call_int(c, "dim1"), call_int(c, "dim2"));
}

// The reader adds a `memory_order` where the operand's axes do not lie in row-major order.
static Tensor *as_stored(Eval *e, Call *c, Tensor *x)
{
    return call_arg(c, "memory_order") ? t_permute(e, x, call_ints(c, "memory_order")) : x;
}

static Tensor *strided_view_of(Eval *e, Call *c, Tensor *x)
{
    return math_strided(e, as_stored(e, c, x), call_ints(c, "size"), call_ints(c, "stride"),
                        call_int_or(c, "storage_offset", 0));
}

enum { SLICE, SELECT, DIAGONAL, STRIDED };
static Tensor *(*const VIEWS[])(Eval *, Call *, Tensor *) = {slice_of, selection_of, diagonal_of,
                                                             strided_view_of};

static Tensor *read_view(Eval *e, Call *c)
{
    return VIEWS[c->op->variant](e, c, call_tensor(c, "self"));
}

// The same view of the elements' positions says where each element of the source goes.
static Tensor *replace_view(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self"),
           *positions = VIEWS[c->op->variant](e, c, t_iota(e, t_shape(x)));
    return math_put_at(e, x, t_rank(x), positions, t_cast(e, call_tensor(c, "src"), x->dtype),
                       (Merging){FN_COPY});
}

static Tensor *diag_embed(Eval *e, Call *c)
{
    return math_embed_diagonal(e, call_tensor(c, "self"), call_int(c, "offset"),
                               call_int(c, "dim1"), call_int(c, "dim2"));
}

static Tensor *diag(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    return (t_rank(x) == 1 ? math_embed_diagonal : math_diagonal)(e, x, call_int(c, "diagonal"), 0,
                                                                  1);
}

// The storage keeps its elements, and grows if it must.
static Tensor *resize(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    Shape shape = wanted_shape(e, c);
    if (shapes_equal(&shape, t_shape(x)))
        return x;
    Dim count = record_span(&e->record, &shape, 0, shape.rank);
    Tensor *parts[] = {math_flatten(e, as_stored(e, c, x)),
                       math_undefined(e, x->dtype, &(Shape){1, {count}})};
    return t_reshape(e, t_slice(e, t_concat(e, parts, COUNT_OF(parts), 0), 0, 0, count, 1), &shape);
}

static Tensor *split_into(Eval *e, Call *c, Tensor *x, int axis, Ints sizes)
{
    return call_set_results(c, (Tensors){sizes.count, math_split(e, x, axis, sizes)});
}

static Tensor *split(Eval *e, Call *c)
{
    Symbols *s = e->record.symbols;
    Tensor *x = call_tensor(c, "self");
    int axis = aten_axis(c, "dim", x), count = (int)c->node->outputs.count;
    if (call_arg(c, "split_sizes"))
        return split_into(e, c, x, axis, call_ints(c, "split_sizes"));
    Dim extent = t_dim(e, x, axis),
        size = call_int_or(c, "split_size", dim_ceil_div(s, extent, call_int_or(c, "chunks", 1)));
    if (extent > 0 && dims_conflict(dim_ceil_div(s, extent, size), count))
        return eval_fail(e, "it does not give the %d pieces that the graph expects", count);
    return split_into(e, c, x, axis, math_equal_pieces(e, extent, size, count));
}

// Between the indices; or into sections, of which the first take one more element each.
static Tensor *tensor_split(Eval *e, Call *c)
{
    Symbols *s = e->record.symbols;
    Tensor *x = call_tensor(c, "self");
    int axis = aten_axis(c, "dim", x), count = (int)c->node->outputs.count;
    Ints cuts = call_ints(c, "indices");
    if (call_int_or(c, "sections", cuts.count + 1) != count)
        return eval_fail(e, "it does not give the %d pieces that the graph expects", count);
    if (call_arg(c, "sections")) {
        Ints sizes = math_equal_pieces(e, 0, 0, count);
        for (int i = 0; i < count; i++)
            sizes.items[i] = dim_ceil_div(s, dim_sub(s, t_dim(e, x, axis), i), count);
        return split_into(e, c, x, axis, sizes);
    }
    for (int i = 0; i < count; i++)
        call_set_result(c, (size_t)i,
                        math_slice(e, x, axis, i ? cuts.items[i - 1] : 0,
                                   i < cuts.count ? cuts.items[i] : INT64_MAX, 1));
    return c->results[0];
}

static Tensor *unbind(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    int axis = aten_axis(c, "dim", x), count = (int)c->node->outputs.count;
    Tensors pieces = {count, math_split(e, x, axis, math_equal_pieces(e, count, 1, count))};
    EACH (piece, pieces)
        *piece = t_squeeze(e, *piece, 1U << axis);
    return call_set_results(c, pieces);
}

const Operator ATEN_LAYOUT[] = {
    {"view view_copy _unsafe_view reshape view_as reshape_as", reshape},
    {"flatten.using_ints", flatten},
    {"unflatten.int", unflatten},
    {"unsqueeze unsqueeze_copy", unsqueeze},
    {"squeeze squeeze.dim squeeze.dims squeeze_copy squeeze_copy.dim squeeze_copy.dims", squeeze},
    {"transpose.int transpose_copy.int swapdims t t_copy", transpose},
    {"swapaxes mT", transpose, -2},
    {"movedim.int movedim.intlist moveaxis.int moveaxis.intlist", move_axes},
    {"expand expand_copy broadcast_to expand_as", expand},
    {"broadcast_tensors", broadcast_together},
    {"meshgrid meshgrid.indexing", broadcast_together, true},
    {"unfold unfold_copy", unfold},
    {"narrow narrow_copy", narrow},
    {"slice.Tensor slice_copy.Tensor", read_view, SLICE},
    {"select.int select_copy.int", read_view, SELECT},
    {"diagonal diagonal_copy", read_view, DIAGONAL},
    {"as_strided as_strided_copy", read_view, STRIDED},
    {"slice_scatter", replace_view, SLICE},
    {"select_scatter", replace_view, SELECT},
    {"diagonal_scatter", replace_view, DIAGONAL},
    {"as_strided_scatter", replace_view, STRIDED},
    {"diag_embed", diag_embed},
    {"diag", diag},
    {"resize resize_", resize},
    {"split.Tensor split_copy.Tensor split_with_sizes split_with_sizes_copy chunk", split},
    {"tensor_split.sections tensor_split.indices", tensor_split},
    {"unbind.int unbind_copy.int", unbind},
    {0},
};
