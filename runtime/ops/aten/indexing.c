// ATen: reading and writing at the places that other tensors give.
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/creation.h"
#include "runtime/ops/math/selecting.h"

static Tensor *gather(Eval *e, Call *c)
{
    Tensor *x = aten_at_least_1d(e, call_tensor(c, "self")), *index = call_tensor(c, "index");
    if (t_count(e, index, ~0U) == 0)
        return t_full(e, x->dtype, t_shape(index), 0);
    return t_reshape(e, math_gather_elements(e, x, aten_at_least_1d(e, index), call_int(c, "dim")),
                     t_shape(index));
}

static Tensor *index_select(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self"), *index = math_flatten(e, call_tensor(c, "index"));
    Tensor *y = math_take(e, aten_at_least_1d(e, x), index, call_int(c, "dim"));
    return math_with_rank(e, y, t_rank(x));
}

static Tensor *take(Eval *e, Call *c)
{
    return math_take(e, math_flatten(e, call_tensor(c, "self")), call_tensor(c, "index"), 0);
}

// A gather whose operands broadcast on the other axes.
static Tensor *take_along_dim(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self"), *indices = call_tensor(c, "indices");
    if (!call_arg(c, "dim"))
        return math_take(e, math_flatten(e, x), math_flatten(e, indices), 0);
    int axis = aten_axis(c, "dim", x);
    Shape shape = *t_shape(x);
    shape.dims[axis] = 1;
    Shape picked = shape = record_broadcast(&e->record, &shape, t_shape(indices));
    shape.dims[axis] = t_dim(e, x, axis);
    return math_gather_elements(e, t_broadcast(e, x, &shape), t_broadcast(e, indices, &picked),
                                axis);
}

static Tensor *index_get(Eval *e, Call *c)
{
    Tensors indices = call_tensors(c, "indices");
    return math_index(e, call_tensor(c, "self"), indices.items, indices.count);
}

static Tensor *index_put(Eval *e, Call *c)
{
    Tensors indices = call_tensors(c, "indices");
    Tensor *x = call_tensor(c, "self");
    return math_index_put(e, x, indices.items, indices.count,
                          aten_stored_as(e, call_tensor(c, "values"), x->dtype),
                          call_int(c, "accumulate") ? FN_ADD : FN_COPY);
}

// A row's variant is its function, unless the call names one.
static Merging merging_of(Call *c)
{
    static const Merging NAMED[] = {
        {FN_ADD}, {FN_ADD}, {FN_MUL}, {FN_MUL}, {FN_MAX}, {FN_MIN}, {FN_ADD, .averages = true}};
    Merging merging = call_arg(c, "reduce")
                          ? NAMED[call_choice(c, "reduce", "sum add prod multiply amax amin mean")]
                          : (Merging){(Function)c->op->variant};
    merging.leaves_out_x = !call_int_or(c, "include_self", 1);
    return merging;
}

static Tensor *scatter_into_self(Eval *e, Call *c, Tensor *index, Tensor *updates)
{
    Tensor *x = call_tensor(c, "self");
    if (t_count(e, index, ~0U) == 0)
        return x;
    Tensor *y = math_scatter_elements(e, aten_at_least_1d(e, x), index,
                                      aten_stored_as(e, updates, x->dtype), call_int(c, "dim"),
                                      merging_of(c));
    return t_reshape(e, y, t_shape(x));
}

// The source may be larger than the index.
static Tensor *scatter(Eval *e, Call *c)
{
    Tensor *index = aten_at_least_1d(e, call_tensor(c, "index")),
           *updates = call_tensor(c, "src value");
    for (int axis = 0; axis < t_rank(updates) && t_count(e, index, ~0U) != 0; axis++)
        updates = t_slice(e, updates, axis, 0, t_dim(e, index, axis), 1);
    return scatter_into_self(e, c, index, updates);
}

// The inverses of index_select, which write whole slices.
static Tensor *scatter_slices(Eval *e, Call *c)
{
    Tensor *x = aten_at_least_1d(e, call_tensor(c, "self")),
           *updates = call_tensor(c, "source value");
    if (call_arg(c, "alpha"))
        updates =
            t_may_round(e, t_mul(e, updates, aten_stored_as(e, call_tensor(c, "alpha"), x->dtype)));
    Tensor *index = math_spread_along(e, call_tensor(c, "index"), x, aten_axis(c, "dim", x));
    return scatter_into_self(e, c, index, updates);
}

// The variant says whether it replaces what the mask picks, and does not take it.
static Tensor *masked(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self"), *mask = call_tensor(c, "mask");
    Shape shape = record_broadcast(&e->record, t_shape(x), t_shape(mask));
    x = t_broadcast(e, x, &shape);
    mask = t_broadcast(e, mask, &shape);
    return c->op->variant ? math_masked_scatter(e, x, mask, call_tensor(c, "source"))
                          : math_take_at(e, x, shape.rank, math_true_positions(e, mask));
}

static Tensor *nonzero(Eval *e, Call *c)
{
    return t_transpose(e, math_nonzero(e, call_tensor(c, "self")), 0, 1);
}

static Tensor *nonzero_by_axis(Eval *e, Call *c)
{
    Tensor *x = aten_at_least_1d(e, call_tensor(c, "self condition"));
    Tensor *coordinates = math_nonzero(e, x), *rows[MAX_RANK];
    for (int axis = 0; axis < t_rank(x); axis++)
        rows[axis] = math_select(e, coordinates, 0, axis);
    return call_set_results(c, (Tensors){t_rank(x), rows});
}

static Tensor *is_in(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "elements"), *set = call_tensor(c, "test_elements test_element");
    DType dtype = aten_promote((Tensor *[]){x, set}, 2);
    Tensor *found = math_is_in(e, aten_stored_as(e, x, dtype), aten_stored_as(e, set, dtype));
    return call_int(c, "invert") ? t_not(e, found) : found;
}

// Each place of `repeats`, as many times as it says.
static Tensor *repeated_places(Eval *e, Call *c, Tensor *repeats)
{
    Tensor *counts = t_cast(e, repeats, DTYPE_I64);
    Ints total = call_arg(c, "output_size") ? call_ints(c, "output_size")
                                            : t_read_ints(e, t_sum(e, counts, ~0U));
    Tensor *starts = t_sub(e, t_running_sum(e, counts), counts);
    return t_cast(e, math_segments(e, starts, total.count ? total.items[0] : 0), repeats->dtype);
}

static Tensor *repeat_interleave(Eval *e, Call *c)
{
    Tensor *x = call_optional(c, "self"), *repeats = call_tensor(c, "repeats");
    if (!x)
        return repeated_places(e, c, repeats);
    x = call_arg(c, "dim") ? x : math_flatten(e, x);
    int axis = call_arg(c, "dim") ? aten_axis(c, "dim", x) : 0;
    if (t_count(e, repeats, ~0U) == 1)
        return math_repeat_each(e, x, axis, call_int(c, "repeats"));
    return math_take_positions(e, x, repeated_places(e, c, repeats), axis);
}

// Its other results serve the backward pass, and each kernel sizes and fills them as it likes.
static Tensor *embedding_bag(Eval *e, Call *c)
{
    static const Merging MODES[] = {{FN_ADD}, {FN_ADD, .averages = true}, {FN_MAX}};
    Tensor *indices = math_flatten(e, call_tensor(c, "indices")),
           *scales = call_optional(c, "per_sample_weights");
    Dim offsets = t_dim(e, call_tensor(c, "offsets"), 0),
        count = dim_sub(e->record.symbols, offsets, call_int(c, "include_last_offset"));
    Tensor *rows = math_take(e, call_tensor(c, "weight"), indices, 0);
    if (scales)
        rows = t_may_round(e, t_mul(e, rows, math_spread_along(e, scales, rows, 0)));
    Tensor *bags = math_segments(e, call_tensor(c, "offsets"), t_dim(e, indices, 0));
    // To the kernels -1 is no row. The public overload, which the variant marks, counts from the
    // end.
    Dim padding = call_int_or(c, "padding_idx", -1);
    if (c->op->variant && call_arg(c, "padding_idx") && dim_is_known(padding) && padding < 0)
        padding = dim_add(e->record.symbols, padding, t_dim(e, call_tensor(c, "weight"), 0));
    bags = t_where(e, t_equal(e, indices, t_int(e, padding)), t_int(e, count), bags);
    return math_bags(e, rows, bags, count, MODES[call_code(c, "mode", COUNT_OF(MODES))]);
}

const Operator ATEN_INDEXING[] = {
    {"gather", gather},
    {"index_select", index_select},
    {"take", take},
    {"take_along_dim", take_along_dim},
    {"index.Tensor _unsafe_index.Tensor", index_get},
    {"index_put _unsafe_index_put", index_put},
    {"scatter.src scatter.reduce scatter.value scatter.value_reduce", scatter, FN_COPY},
    {"scatter_add", scatter, FN_ADD},
    {"scatter_reduce.two", scatter},
    {"index_copy index_fill.int_Scalar index_fill.int_Tensor", scatter_slices, FN_COPY},
    {"index_add", scatter_slices, FN_ADD},
    {"index_reduce", scatter_slices},
    {"masked_scatter", masked, true},
    {"masked_select", masked},
    {"nonzero argwhere", nonzero},
    {"nonzero_numpy where", nonzero_by_axis},
    {"isin.Tensor_Tensor isin.Tensor_Scalar", is_in},
    {"repeat_interleave.Tensor repeat_interleave.self_int repeat_interleave.self_Tensor",
     repeat_interleave},
    {"embedding_bag _embedding_bag _embedding_bag_forward_only", embedding_bag, .specified = 1},
    {"embedding_bag.padding_idx", embedding_bag, true, .specified = 1},
    {0},
};
