// ONNX: reading and writing at the places that other tensors give.
#include "runtime/ops/call.h"
#include "runtime/ops/math/creation.h"
#include "runtime/ops/math/math.h"
#include "runtime/ops/math/selecting.h"

static Tensor *gather_elements(Eval *e, Call *c)
{
    return math_gather_elements(e, call_tensor(c, "data"), call_tensor(c, "indices"),
                                call_int(c, "axis"));
}

static Merging reduction(Call *c)
{
    static const Merging MERGINGS[] = {{FN_COPY}, {FN_ADD}, {FN_MUL},
                                       {FN_MAX},  {FN_MIN}, {FN_ADD, .averages = true}};
    return MERGINGS[call_choice(c, "reduction", "none add mul max min mean")];
}

// The last axis of the indices holds coordinates in the data, after `shared` axes that both have.
// The variant says whether it writes at those, and does not read.
static Tensor *at_coordinates(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "data"), *indices = call_tensor(c, "indices");
    Dim shared = call_int_or(c, "batch_dims", 0), depth = t_dim(e, indices, -1);
    int last = t_rank(indices) - 1;
    e->lacks_parameter |= !dim_is_known(depth);
    if (eval_failed(e) || shared < 0 || shared > last || depth < 1 || shared + depth > t_rank(x))
        return eval_fail(e, "its indices do not fit the rank of its data");
    int axes = (int)(shared + depth);
    Tensor *coordinates[MAX_RANK];
    for (int axis = 0; axis < axes; axis++)
        coordinates[axis] = axis < shared ? math_places(e, last, axis, t_dim(e, indices, axis))
                                          : math_select(e, indices, last, axis - shared);
    Tensor *positions = math_position(e, x, coordinates, axes);
    return c->op->variant
               ? math_put_at(e, x, axes, positions, call_tensor(c, "updates"), reduction(c))
               : math_take_at(e, x, axes, positions);
}

static Tensor *scatter_elements(Eval *e, Call *c)
{
    return math_scatter_elements(e, call_tensor(c, "data"), call_tensor(c, "indices"),
                                 call_tensor(c, "updates"), call_int(c, "axis"), reduction(c));
}

// Each item of the batch writes a run of its cache, from a start of its own.
static Tensor *tensor_scatter(Eval *e, Call *c)
{
    Tensor *cache = call_tensor(c, "past_cache"), *update = call_tensor(c, "update"),
           *starts = call_optional(c, "write_indices");
    int axis = eval_axis(e, call_int(c, "axis"), t_rank(cache));
    if (axis == 0)
        return eval_fail(e, "its axis is that of the batch");
    Tensor *places = math_places(e, t_rank(cache), axis, t_dim(e, update, axis));
    if (starts)
        places = t_add(e, places, math_spread_along(e, starts, update, 0));
    if (call_choice(c, "mode", "linear circular"))
        places = t_modulo(e, places, t_int(e, t_dim(e, cache, axis)));
    return t_scatter(e, cache, t_broadcast(e, places, t_shape(update)), update, axis, FN_COPY);
}

static Tensor *compress(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    x = call_arg(c, "axis") ? x : math_flatten(e, x);
    return math_take_positions(e, x, math_true_positions(e, call_tensor(c, "condition")),
                               eval_axis(e, call_int_or(c, "axis", 0), t_rank(x)));
}

static Tensor *reverse_sequence(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    int batch = eval_axis(e, call_int(c, "batch_axis"), t_rank(x)),
        time = eval_axis(e, call_int(c, "time_axis"), t_rank(x));
    if (batch == time)
        return eval_fail(e, "its batch and its time are one axis");
    Tensor *lengths = math_spread_along(e, call_tensor(c, "sequence_lens"), x, batch),
           *steps = math_places(e, t_rank(x), time, t_dim(e, x, time));
    Tensor *mirrored = t_sub(e, t_sub(e, lengths, t_int(e, 1)), steps);
    return t_gather(e, x, t_where(e, t_less(e, steps, lengths), mirrored, steps), time);
}

const Operator ONNX_INDEXING[] = {
    {"GatherElements", gather_elements},   {"GatherND", at_coordinates},
    {"ScatterND", at_coordinates, true},   {"Scatter ScatterElements", scatter_elements},
    {"TensorScatter", tensor_scatter},     {"Compress", compress},
    {"ReverseSequence", reverse_sequence}, {0},
};
