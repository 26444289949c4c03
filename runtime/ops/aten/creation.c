// ATen: new tensors.
#include "runtime/ops/math/creation.h"
#include "runtime/ops/aten/aten.h"

static DType new_dtype(Call *c, DType otherwise)
{
    Tensor *like = call_optional(c, "self");
    return call_dtype_or(c, "dtype", like ? like->dtype : otherwise);
}

enum { UNWRITTEN = -1 };

// A row's variant is its fill value, unless the call has one. Without a size it is like `self`.
static Tensor *filled(Eval *e, Call *c)
{
    Tensor *value = call_optional(c, "fill_value"), *like = call_optional(c, "self");
    Shape shape =
        like && !call_arg(c, "size") ? *t_shape(like) : eval_shape(e, call_ints(c, "size"));
    DType dtype = new_dtype(c, value ? aten_promote(&value, 1) : DTYPE_F32);
    if (c->op->variant == UNWRITTEN)
        return math_undefined(e, dtype, &shape);
    value = value ? value : t_int(e, c->op->variant);
    return t_broadcast(e, aten_stored_as(e, value, dtype), &shape);
}

static Tensor *scalar_tensor(Eval *e, Call *c)
{
    return aten_stored_as(e, call_tensor(c, "s"), new_dtype(c, DTYPE_F32));
}

static Tensor *overwrite(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self"), *source = call_tensor(c, "src value");
    while (t_rank(source) > t_rank(x) && !eval_failed(e))
        source = t_squeeze(e, source, 1U << 0);
    return t_broadcast(e, aten_stored_as(e, source, x->dtype), t_shape(x));
}

static Dim range_length(Eval *e, Call *c, bool is_fractional)
{
    if (!is_fractional)
        return math_range_length(e, call_int_or(c, "start", 0), call_int(c, "end"),
                                 call_int_or(c, "step", 1));
    double span = call_float(c, "end") - call_float_or(c, "start", 0);
    double length = ceil(span / call_float_or(c, "step", 1));
    return fabs(length) <= (double)MAX_ELEMENTS ? (Dim)length : DIM_UNKNOWN;
}

static Tensor *arange(Eval *e, Call *c)
{
    Tensor *start = call_optional(c, "start"), *step = call_optional(c, "step");
    Tensor *bounds[] = {start ? start : t_int(e, 0), call_tensor(c, "end"),
                        step ? step : t_int(e, 1)};
    DType natural = aten_promote(bounds, COUNT_OF(bounds)),
          dtype = call_dtype_or(c, "dtype", natural);
    for (size_t i = 0; i < COUNT_OF(bounds) && !dtype_is_float(dtype); i++) {
        if (t_is_float(bounds[i]) && fmod(t_read_double(e, bounds[i], 0), 1) != 0)
            return eval_unsupported(e,
                                    "a range of integers with fractional bounds is not supported");
        bounds[i] = t_cast(e, bounds[i], DTYPE_I64);
    }
    Tensor *index = math_places(e, 1, 0, range_length(e, c, dtype_is_float(natural)));
    if (!dtype_is_float(natural) || !dtype_is_float(dtype))
        return t_cast(e, t_add(e, t_mul(e, index, bounds[2]), bounds[0]), dtype);
    // A vector kernel stores the start of each vector before it adds the steps within it.
    Tensor *offset = t_may_round(e, t_mul(e, t_treat_as(e, index, dtype), bounds[2]));
    return t_add(e, offset, t_may_round(e, t_treat_as(e, bounds[0], dtype)));
}

// For integers the ends are cut short first, and the steps between them are taken in double.
static Tensor *linspace(Eval *e, Call *c)
{
    DType dtype = new_dtype(c, DTYPE_F32), working = dtype_is_float(dtype) ? dtype : DTYPE_F64;
    Tensor *start = t_cast(e, aten_stored_as(e, call_tensor(c, "start"), dtype), working),
           *end = t_cast(e, aten_stored_as(e, call_tensor(c, "end"), dtype), working);
    return t_cast(e, math_linspace(e, start, end, call_int(c, "steps")), dtype);
}

static Tensor *eye(Eval *e, Call *c)
{
    Dim rows = call_int(c, "n");
    Tensor *offsets = math_diagonal_offsets(e, rows, call_int_or(c, "m", rows));
    return t_cast(e, t_equal(e, offsets, t_int(e, 0)), new_dtype(c, DTYPE_F32));
}

static Tensor *one_hot(Eval *e, Call *c)
{
    Dim classes = call_int(c, "num_classes");
    Tensor *labels = call_tensor(c, "self");
    if (classes > 0) // unlike ONNX, PyTorch refuses a label that is no class
        labels = t_index_into(e, t_int(e, 0),
                              t_where(e, t_less(e, labels, t_int(e, 0)), t_int(e, classes), labels),
                              classes);
    return t_cast(e, math_one_hot(e, labels, classes, -1), DTYPE_I64);
}

const Operator ATEN_CREATION[] = {
    {"zeros full new_zeros new_full zeros_like zero full_like", filled},
    {"ones new_ones ones_like", filled, 1},
    {"empty.memory_format empty_strided empty_permuted empty_like new_empty new_empty_strided",
     filled, UNWRITTEN},
    {"scalar_tensor", scalar_tensor},
    {"eye eye.m", eye},
    {"one_hot", one_hot},
    {"linspace linspace.Tensor_Tensor linspace.Tensor_Scalar linspace.Scalar_Tensor", linspace},
    {"fill.Scalar fill.Tensor copy", overwrite},
    {"arange arange.start arange.start_step", arange},
    {0},
};
