// ATen: the operators of complex tensors, and the real ones that have a meaning for them.
#include "runtime/ops/aten/complex.h"

#include "ir/walk.h"
#include "runtime/ops/aten/aten.h"
#include "runtime/tensor/noise.h"

bool arg_is_complex(const Call *c, const Arg *arg)
{
    if (!arg || arg->kind != ARG_VALUE)
        return false;
    const Held *held = c->frame->held[arg->value->id];
    return held ? held->kind == HOLDS_COMPLEX : dtype_is_complex(arg->value->type.dtype);
}

static Tensor *imaginary_of(Eval *e, Complex z)
{
    return z.imaginary ? z.imaginary : t_full(e, z.real->dtype, t_shape(z.real), 0);
}

Tensor *complex_pairs(Eval *e, Complex z)
{
    Tensor *parts[] = {z.real, imaginary_of(e, z)};
    Shape shape = record_broadcast(&e->record, t_shape(parts[0]), t_shape(parts[1]));
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        parts[i] = t_broadcast(e, t_finish(e, parts[i]), &shape);
    return math_stack(e, parts, COUNT_OF(parts), -1);
}

Complex complex_operand(Call *c, const char *name)
{
    Tensor *x = call_tensor(c, name);
    return arg_is_complex(c, call_arg(c, name))
               ? (Complex){math_select(c->e, x, -1, 0), math_select(c->e, x, -1, 1)}
               : (Complex){x};
}

static Tensor *give_pairs(Call *c, size_t index, Tensor *pairs)
{
    if (pairs->dtype != DTYPE_F32 && pairs->dtype != DTYPE_F64)
        return eval_unsupported(c->e, "complex numbers of %s are not supported",
                                dtype_name(pairs->dtype));
    if (dims_conflict(t_dim(c->e, pairs, -1), 2))
        return eval_fail(c->e, "its last axis must have two elements");
    Held held = held_computed(c->e, pairs);
    held.kind = HOLDS_COMPLEX;
    call_set_held(c, index, &held);
    return NULL;
}

Tensor *complex_result(Call *c, Complex z)
{
    return give_pairs(c, 0, complex_pairs(c->e, z));
}

static Tensor *view_as_real(Eval *e, Call *c)
{
    return complex_pairs(e, complex_operand(c, "self"));
}

static Tensor *view_as_complex(Eval *e, Call *c)
{
    (void)e;
    return give_pairs(c, 0, call_tensor(c, "self"));
}

static Tensor *from_parts(Eval *e, Call *c)
{
    (void)e;
    return complex_result(c, (Complex){call_tensor(c, "real"), call_tensor(c, "imag")});
}

static Complex rotated(Eval *e, Tensor *radius, Tensor *angle)
{
    return (Complex){t_mul(e, radius, t_apply(e, FN_COS, angle)),
                     t_mul(e, radius, t_apply(e, FN_SIN, angle))};
}

static Tensor *polar(Eval *e, Call *c)
{
    return complex_result(c, rotated(e, call_tensor(c, "abs"), call_tensor(c, "angle")));
}

static Tensor *part(Eval *e, Call *c)
{
    Complex z = complex_operand(c, "self");
    return c->op->variant == PART_REAL ? z.real : imaginary_of(e, z);
}

static Complex conjugate_of(Eval *e, Complex z)
{
    return (Complex){z.real, z.imaginary ? t_neg(e, z.imaginary) : NULL};
}

static Tensor *conjugate(Eval *e, Call *c)
{
    Complex z = complex_operand(c, "self");
    return z.imaginary ? complex_result(c, conjugate_of(e, z)) : z.real;
}

const Operator ATEN_COMPLEX[] = {
    {"view_as_real", view_as_real},
    {"view_as_complex", view_as_complex},
    {"complex", from_parts},
    {"polar", polar},
    {"real", part, PART_REAL},
    {"imag", part, PART_IMAGINARY},
    {"conj _conj conj_physical _conj_physical", conjugate},
    {0},
};

static Complex cast(Eval *e, Complex z, DType dtype)
{
    return (Complex){t_cast(e, z.real, dtype), z.imaginary ? t_cast(e, z.imaginary, dtype) : NULL};
}

static Tensor *squared_magnitude(Eval *e, Complex z)
{
    Tensor *square = t_mul(e, z.real, z.real);
    return z.imaginary ? t_add(e, square, t_mul(e, z.imaginary, z.imaginary)) : square;
}

static Tensor *arithmetic(Eval *e, Call *c)
{
    Complex a = complex_operand(c, "self"), b = complex_operand(c, "other");
    DType dtype = aten_promote((Tensor *[]){a.real, b.real}, 2);
    a = cast(e, a, dtype);
    b = cast(e, b, dtype);
    if (call_float_or(c, "alpha", 1) != 1)
        return eval_unsupported(e, "an alpha is not supported for complex tensors");
    if (c->op->binary == t_mul)
        return complex_result(c, math_complex_product(e, a, b));
    if (c->op->binary != t_div)
        return complex_result(c,
                              (Complex){c->op->binary(e, a.real, b.real),
                                        c->op->binary(e, imaginary_of(e, a), imaginary_of(e, b))});
    Complex top = math_complex_product(e, a, conjugate_of(e, b));
    Tensor *bottom = squared_magnitude(e, b);
    return complex_result(
        c, (Complex){t_div(e, top.real, bottom), t_div(e, imaginary_of(e, top), bottom)});
}

static Tensor *magnitude(Eval *e, Call *c)
{
    return t_apply(e, FN_SQRT, squared_magnitude(e, complex_operand(c, "self")));
}

static Tensor *negate(Eval *e, Call *c)
{
    return give_pairs(c, 0, t_neg(e, call_tensor(c, "self")));
}

static Tensor *exponential(Eval *e, Call *c)
{
    Complex z = complex_operand(c, "self");
    return complex_result(c, rotated(e, t_apply(e, FN_EXP, z.real), imaginary_of(e, z)));
}

// Operators that are listed for real operands, as they are for complex ones.
static const Operator ON_COMPLEX[] = {
    {"aten.add.Tensor aten.add.Scalar", arithmetic, .binary = t_add},
    {"aten.sub.Tensor aten.sub.Scalar", arithmetic, .binary = t_sub},
    {"aten.mul.Tensor aten.mul.Scalar", arithmetic, .binary = t_mul},
    {"aten.div.Tensor aten.div.Scalar", arithmetic, .binary = t_div},
    {"aten.abs.default", magnitude},
    {"aten.neg.default", negate},
    {"aten.exp.default", exponential},
    {0},
};

Tensor *complex_part(Call *c, const Arg *arg)
{
    Tensor *x = arg->kind == ARG_VALUE ? frame_tensor(c->frame, c->e, arg->value) : NULL;
    if (x && arg_is_complex(c, arg))
        return math_select(c->e, x, -1, c->part == PART_IMAGINARY);
    // Sizes, indices and masks serve both parts. A real number would not.
    return x && !t_is_float(x)
               ? x
               : eval_unsupported(c->e, "mixing complex and real operands is not supported");
}

static void move_parts(Call *c)
{
    size_t count = c->node->outputs.count;
    Tensor **parts[2];
    for (int i = 0; i < 2; i++) {
        c->part = i ? PART_IMAGINARY : PART_REAL;
        c->results = parts[i] = NEW_ARRAY(&c->e->record.arena, Tensor *, count);
        call_set_result(c, 0, c->op->lower(c->e, c));
    }
    for (size_t i = 0; i < count && !eval_failed(c->e); i++)
        if (parts[0][i] && parts[1][i])
            give_pairs(c, i, complex_pairs(c->e, (Complex){parts[0][i], parts[1][i]}));
}

bool complex_lower(Call *c)
{
    bool has_complex = false;
    EACH_ARG (arg, c->node)
        has_complex |= arg_is_complex(c, arg);
    if (!has_complex || node_has_trait(c->node, TRAIT_COMPLEX))
        return false;
    const Operator *row = ON_COMPLEX;
    while (row->names && word_index(row->names, c->node->op) < 0)
        row++;
    if (row->names) {
        c->op = row;
        call_set_result(c, 0, row->lower(c->e, c));
    } else if (node_has_trait(c->node, TRAIT_MOVES) && c->frame->model->dialect == DIALECT_FX) {
        move_parts(c);
    } else {
        eval_unsupported(c->e, "it is not supported for complex tensors");
    }
    return true;
}
