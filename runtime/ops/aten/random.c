// ATen: operators that draw random numbers. They have a type, and no one right result.
#include "runtime/ops/aten/aten.h"

static Tensor *draw(Eval *e, Call *c)
{
    Shape shape = eval_shape(e, call_ints(c, call_arg(c, "n") ? "n" : "size"));
    return call_random(c, call_dtype_or(c, "dtype", (DType)c->op->variant), &shape);
}

static Tensor *draw_like(Eval *e, Call *c)
{
    (void)e;
    Tensor *x = call_tensor(c, "self");
    return call_random(c, call_dtype_or(c, "dtype", x->dtype), t_shape(x));
}

static Tensor *multinomial(Eval *e, Call *c)
{
    Shape shape = *t_shape(call_tensor(c, "self"));
    shape.dims[eval_axis(e, -1, shape.rank)] = call_int(c, "num_samples");
    return call_random(c, DTYPE_I64, &shape);
}

static Tensor *dropout(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    bool drops = call_int_or(c, "train", 1) && call_float(c, "p") > 0;
    call_set_result(c, 1,
                    drops ? call_random(c, DTYPE_BOOL, t_shape(x))
                          : t_full(e, DTYPE_BOOL, t_shape(x), 1));
    return drops ? call_random(c, x->dtype, t_shape(x)) : x;
}

const Operator ATEN_RANDOM[] = {
    {"rand randn", draw, DTYPE_F32},
    {"randint randint.low", draw, DTYPE_I64},
    {"randperm", draw, DTYPE_I64},
    {"rand_like randn_like bernoulli", draw_like},
    {"multinomial", multinomial},
    {"dropout feature_dropout native_dropout", dropout},
    {0},
};
