// ONNX: operators that draw random numbers. They have a type, and no one right result.
#include "runtime/ops/call.h"
#include "runtime/tensor/noise.h"

static Tensor *draw(Eval *e, Call *c)
{
    Shape shape = eval_shape(e, call_ints(c, "shape"));
    return call_random(c, call_dtype(c, "dtype"), &shape);
}

static Tensor *draw_like(Eval *e, Call *c)
{
    (void)e;
    Tensor *x = call_tensor(c, "input");
    return call_random(c, call_dtype_or(c, "dtype", x->dtype), t_shape(x));
}

static Tensor *multinomial(Eval *e, Call *c)
{
    Shape shape = {2, {t_dim(e, call_tensor(c, "input"), 0), call_int(c, "sample_size")}};
    return call_random(c, call_dtype(c, "dtype"), &shape);
}

static Tensor *dropout(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "data");
    bool has_mode = call_arg(c, "training_mode");
    if (has_mode && (e->rules.mode == MODE_SHAPES ||
                     (call_int_or(c, "training_mode", 0) && call_float_or(c, "ratio", 0.5) != 0))) {
        call_set_result(c, 1, call_random(c, DTYPE_BOOL, t_shape(x)));
        return call_random(c, x->dtype, t_shape(x));
    }
    Tensor *mask = t_full(e, c->opset < 10 ? x->dtype : DTYPE_BOOL, t_shape(x), 1);
    // Before opset 12, nothing says what the mask is at inference.
    if (c->opset < 12 && eval_has_budget(e))
        mask = t_with(e, mask, mask->value, expr_float(&e->record, INFINITY));
    call_set_result(c, 1, mask);
    return x;
}

const Operator ONNX_RANDOM[] = {
    {"RandomNormal RandomUniform", draw},
    {"RandomNormalLike RandomUniformLike Bernoulli", draw_like},
    {"Multinomial", multinomial},
    {"Dropout", dropout},
    {0},
};
