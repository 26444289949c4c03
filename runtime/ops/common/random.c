// ONNX and ATen alike: operators that draw random numbers. They have a type, and no one right
// result.
#include "runtime/ops/call.h"
#include "runtime/tensor/noise.h"

static Tensor *random_of(Eval *e, DType dtype, const Shape *shape)
{
    if (e->rules.mode == MODE_SHAPES)
        return t_unknown(e, dtype, shape);
    return eval_undetermined(e, "it is random, and has no one right result");
}

// The variant is the dtype that PyTorch takes if it is given none.
static Tensor *draw(Eval *e, Call *c)
{
    Shape shape = eval_shape(e, call_ints(c, "shape size n"));
    return random_of(e, call_dtype_or(c, "dtype", (DType)c->op->variant), &shape);
}

static Tensor *draw_like(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input self");
    return random_of(e, call_dtype_or(c, "dtype", x->dtype), t_shape(x));
}

static Tensor *multinomial(Eval *e, Call *c)
{
    Shape shape = *t_shape(call_tensor(c, "input self"));
    shape.dims[eval_axis(e, -1, shape.rank)] = call_int(c, "sample_size num_samples");
    return random_of(e, call_dtype_or(c, "dtype", DTYPE_I64), &shape);
}

static bool drops(Call *c)
{
    if (call_is_aten(c)) // to native_dropout, a `train` of none is true
        return call_int_or(c, "train", true) && call_float(c, "p") > 0;
    return call_arg(c, "training_mode") &&
           (c->e->rules.mode == MODE_SHAPES ||
            (call_int(c, "training_mode") && call_float_or(c, "ratio", 0.5) != 0));
}

static Tensor *dropout(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "data input");
    if (drops(c)) {
        call_set_result(c, 1, random_of(e, DTYPE_BOOL, t_shape(x)));
        return random_of(e, x->dtype, t_shape(x));
    }
    // Before opset 12, nothing says what ONNX's mask is at inference. Before 10 it is no boolean.
    bool is_open = !call_is_aten(c) && c->opset < 12;
    Tensor *mask = t_full(e, is_open && c->opset < 10 ? x->dtype : DTYPE_BOOL, t_shape(x), 1);
    if (is_open && eval_has_budget(e))
        mask = t_with(e, mask, mask->value, expr_float(&e->record, INFINITY));
    call_set_result(c, 1, mask);
    return x;
}

const Operator COMMON_RANDOM[] = {
    {"onnx.RandomNormal onnx.RandomUniform aten.rand aten.randn", draw, DTYPE_F32},
    {"aten.randint aten.randint.low aten.randperm", draw, DTYPE_I64},
    {"onnx.RandomNormalLike onnx.RandomUniformLike aten.rand_like aten.randn_like", draw_like},
    {"onnx.Bernoulli aten.bernoulli", draw_like},
    {"onnx.Multinomial aten.multinomial", multinomial},
    {"onnx.Dropout aten.dropout aten.feature_dropout aten.native_dropout", dropout},
    {0},
};
