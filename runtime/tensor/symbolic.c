// Arithmetic and comparisons on symbolic sizes. A comparison is decided only if it holds whatever
// the sizes are, taking each to be zero or more. Any other is DIM_UNKNOWN, and never a guess.
#include "runtime/tensor/symbolic.h"

Tensor *symbolic_map(Eval *e, DimFunction function, Tensor *a, Tensor *b, DType dtype)
{
    Shape shape = record_broadcast(&e->record, t_shape(a), t_shape(b));
    if (!shape_is_static(&shape) || shape_count(&shape) > MAX_SHAPE_ELEMENTS)
        return t_unknown(e, dtype, &shape);
    Ints left = t_read_ints(e, t_broadcast(e, a, &shape)),
         right = t_read_ints(e, t_broadcast(e, b, &shape));
    for (int i = 0; i < left.count && !eval_failed(e); i++)
        left.items[i] = function(e->record.symbols, left.items[i], right.items[i]);
    return t_exact(e, t_reshape(e, t_ints(e, left), &shape)->value, dtype);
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
    return exceeds(symbols, a, b, 0) ? a : exceeds(symbols, b, a, 0) ? b : dim_max(symbols, a, b);
}

Dim symbolic_min(Symbols *symbols, Dim a, Dim b)
{
    return exceeds(symbols, a, b, 0) ? b : exceeds(symbols, b, a, 0) ? a : dim_min(symbols, a, b);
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
