// PyTorch's type promotion, and its leniency about the axes of a scalar.
#include "runtime/ops/aten/aten.h"

static int category(DType dtype)
{
    return dtype_is_float(dtype) ? 3 : dtype_is_integer(dtype) ? 2 : dtype == DTYPE_BOOL;
}

static DType promote_pair(DType a, DType b)
{
    if (a == b || category(a) != category(b))
        return category(a) >= category(b) ? a : b;
    DTypeTraits first = dtype_traits(a), second = dtype_traits(b);
    if (first.bits != second.bits)
        return first.bits > second.bits ? a : b;
    return dtype_is_float(a) ? DTYPE_F32 : first.bits == 8 ? DTYPE_I16 : DTYPE_I64;
}

// Tensors outrank scalar tensors, which outrank plain numbers. A lower rank counts only when it is
// of a higher category.
DType aten_promote(Tensor *const *operands, int count)
{
    DType ranks[3] = {DTYPE_UNKNOWN}, result = DTYPE_UNKNOWN;
    for (int i = 0; i < count; i++) {
        const Tensor *x = operands[i];
        DType *rank = &ranks[x->weak ? 2 : t_rank(x) == 0];
        *rank = promote_pair(*rank, x->weak && t_is_float(x) ? DTYPE_F32 : x->dtype);
    }
    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        result = category(ranks[i]) > category(result) ? ranks[i] : result;
    return result;
}

void aten_unify(Eval *e, Tensor **a, Tensor **b)
{
    DType dtype = aten_promote((Tensor *[]){*a, *b}, 2);
    *a = t_cast(e, *a, dtype);
    *b = t_cast(e, *b, dtype);
}

Tensors aten_unified(Eval *e, Tensors operands)
{
    DType dtype = aten_promote(operands.items, operands.count);
    EACH (x, operands)
        *x = t_cast(e, *x, dtype);
    return operands;
}

Tensor *aten_as_float(Eval *e, Tensor *x)
{
    return t_is_float(x) ? x : t_cast(e, x, DTYPE_F32);
}

Tensor *aten_stored_as(Eval *e, Tensor *x, DType dtype)
{
    return t_cast(e, t_cast(e, x, x->dtype), dtype);
}

Tensor *aten_widened_factor(Eval *e, Tensor *x, DType dtype)
{
    e->rules.operands = (Format){0};
    return t_from_quantised(e, x, dtype);
}

Tensor *aten_at_least_1d(Eval *e, Tensor *x)
{
    return t_rank(x) ? x : t_unsqueeze(e, x, 1U << 0);
}

int aten_axis(Call *c, const char *name, const Tensor *x)
{
    return eval_axis(c->e, call_int(c, name), MAX(t_rank(x), 1));
}

int aten_named_rank(const Call *c)
{
    const char *digit = strpbrk(c->node->op, "123");
    return digit ? *digit - '0' : 0;
}
