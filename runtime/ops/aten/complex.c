#include "runtime/ops/aten/complex.h"

#include "runtime/ops/aten/aten.h"
#include "runtime/tensor/noise.h"

bool arg_is_complex(const Call *c, const Arg *arg)
{
    if (!arg || arg->kind != ARG_VALUE)
        return false;
    const Held *held = c->frame->held[arg->value->id];
    return held ? held->kind == HOLDS_COMPLEX : dtype_is_complex(arg->value->type.dtype);
}

static Tensor *part_of(Eval *e, Tensor *pairs, Part part)
{
    return t_squeeze(e, t_slice(e, pairs, -1, part == PART_IMAGINARY, 1, 1),
                     1U << eval_axis(e, -1, t_rank(pairs)));
}

static Complex from_pairs(Eval *e, Tensor *pairs)
{
    return (Complex){part_of(e, pairs, PART_REAL), part_of(e, pairs, PART_IMAGINARY)};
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
        parts[i] = t_unsqueeze(e, t_broadcast(e, t_finish(e, parts[i]), &shape), 1U << shape.rank);
    return t_concat(e, parts, COUNT_OF(parts), -1);
}

Complex complex_operand(Call *c, const char *name)
{
    Tensor *x = call_tensor(c, name);
    return arg_is_complex(c, call_arg(c, name)) ? from_pairs(c->e, x) : (Complex){x};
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

typedef enum Arithmetic { ADD, SUB, MUL, DIV } Arithmetic;

static Tensor *arithmetic(Eval *e, Call *c)
{
    Arithmetic which = (Arithmetic)c->op->variant;
    Complex a = complex_operand(c, "self"), b = complex_operand(c, "other");
    DType dtype = aten_promote((Tensor *[]){a.real, b.real}, 2);
    a = cast(e, a, dtype);
    b = cast(e, b, dtype);
    if (call_float_or(c, "alpha", 1) != 1)
        return eval_unsupported(e, "an alpha is not supported for complex tensors");
    if (which <= SUB) {
        Tensor *(*combine)(Eval *, Tensor *, Tensor *) = which == ADD ? t_add : t_sub;
        return complex_result(c, (Complex){combine(e, a.real, b.real),
                                           combine(e, imaginary_of(e, a), imaginary_of(e, b))});
    }
    if (which == MUL)
        return complex_result(c, math_complex_product(e, a, b));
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
    {"aten.add.Tensor aten.add.Scalar", arithmetic, ADD},
    {"aten.sub.Tensor aten.sub.Scalar", arithmetic, SUB},
    {"aten.mul.Tensor aten.mul.Scalar", arithmetic, MUL},
    {"aten.div.Tensor aten.div.Scalar", arithmetic, DIV},
    {"aten.abs.default", magnitude},
    {"aten.neg.default", negate},
    {"aten.exp.default", exponential},
    {0},
};

Tensor *complex_part(Call *c, const Arg *arg)
{
    Tensor *x = arg->kind == ARG_VALUE ? frame_tensor(c->frame, c->e, arg->value) : NULL;
    if (x && arg_is_complex(c, arg))
        return part_of(c->e, x, c->part);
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

typedef struct Search {
    const Call *c;
    bool found;
} Search;

static void note_if_complex(void *context, Arg *arg)
{
    Search *search = context;
    search->found |= arg_is_complex(search->c, arg);
}

bool complex_lower(Call *c)
{
    Search search = {c};
    node_each_arg(c->node, note_if_complex, &search);
    if (!search.found || node_has_trait(c->node, TRAIT_COMPLEX))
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
