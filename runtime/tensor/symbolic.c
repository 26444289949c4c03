#include "runtime/tensor/symbolic.h"

static bool is_small(const Shape *shape)
{
    return shape_is_static(shape) && shape_count(shape) <= MAX_SHAPE_ELEMENTS;
}

static Ints elements(Eval *e, Tensor *x, const Shape *shape)
{
    return t_read_ints(e, t_broadcast(e, x, shape));
}

static Tensor *from_elements(Eval *e, Ints items, DType dtype, const Shape *shape)
{
    Tensor *result = t_reshape(e, t_ints(e, items), shape);
    result->dtype = dtype;
    return result;
}

Tensor *symbolic_map(Eval *e, DimFunction function, Tensor *a, Tensor *b, DType result)
{
    Shape shape = record_broadcast(&e->record, t_shape(a), t_shape(b));
    if (!is_small(&shape))
        return t_unknown(e, result, &shape);
    Ints left = elements(e, a, &shape), right = elements(e, b, &shape);
    for (int i = 0; i < left.count && !eval_failed(e); i++)
        left.items[i] = function(e->record.symbols, left.items[i], right.items[i]);
    return from_elements(e, left, result, &shape);
}

Tensor *symbolic_where(Eval *e, Tensor *condition, Tensor *a, Tensor *b)
{
    Tensor *plain = t_where(e, condition, a, b);
    const Shape *shape = t_shape(plain);
    if (!t_is_symbolic(plain) || !is_small(shape))
        return plain;
    Ints truths = elements(e, condition, shape), yes = elements(e, a, shape),
         no = elements(e, b, shape);
    for (int i = 0; i < truths.count && !eval_failed(e); i++) {
        bool is_clear = dim_is_known(truths.items[i]) || yes.items[i] == no.items[i];
        yes.items[i] = !is_clear ? DIM_UNKNOWN : truths.items[i] ? yes.items[i] : no.items[i];
    }
    return from_elements(e, yes, plain->dtype, shape);
}

static Dim no_size(void *context, const char *name)
{
    (void)context;
    (void)name;
    return 0;
}

// Whether a - b is always `margin` or more. A formula that grows with each of its sizes is least
// where they are all zero.
static bool exceeds(Symbols *symbols, Dim a, Dim b, int margin)
{
    if (dim_is_known(a) && dim_is_known(b))
        return margin ? a > b : a >= b;
    Dim least = dim_substitute(symbols, dim_sub(symbols, a, b), no_size, NULL);
    return dim_likely_sign(symbols, dim_sub(symbols, b, a)) <= 0 && dim_is_known(least) &&
           least >= margin;
}

static Dim truth(bool always, bool never)
{
    return always ? 1 : never ? 0 : DIM_UNKNOWN;
}

Dim symbolic_less(Symbols *symbols, Dim a, Dim b)
{
    return truth(exceeds(symbols, b, a, 1), exceeds(symbols, a, b, 0));
}

Dim symbolic_less_equal(Symbols *symbols, Dim a, Dim b)
{
    return truth(exceeds(symbols, b, a, 0), exceeds(symbols, a, b, 1));
}

Dim symbolic_equal(Symbols *symbols, Dim a, Dim b)
{
    return truth(a == b && a != DIM_UNKNOWN,
                 exceeds(symbols, a, b, 1) || exceeds(symbols, b, a, 1));
}

Dim symbolic_max(Symbols *symbols, Dim a, Dim b)
{
    return exceeds(symbols, a, b, 0)   ? a
           : exceeds(symbols, b, a, 0) ? b
                                       : dim_call(symbols, "max", (Dim[]){a, b}, 2);
}

Dim symbolic_min(Symbols *symbols, Dim a, Dim b)
{
    return exceeds(symbols, a, b, 0)   ? b
           : exceeds(symbols, b, a, 0) ? a
                                       : dim_call(symbols, "min", (Dim[]){a, b}, 2);
}

Dim symbolic_remainder(Symbols *symbols, Dim a, Dim b)
{
    bool same_signs = exceeds(symbols, a, 0, 0) && exceeds(symbols, b, 0, 0);
    return same_signs ? symbolic_modulo(symbols, a, b) : DIM_UNKNOWN;
}

Dim symbolic_modulo(Symbols *symbols, Dim a, Dim b)
{
    Dim rest = dim_sub(symbols, a, dim_mul(symbols, dim_div(symbols, a, b), b));
    return dim_is_known(rest) ? rest : dim_call(symbols, "mod", (Dim[]){a, b}, 2);
}
