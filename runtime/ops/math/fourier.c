// A fast transform's error is spread over its bins whatever its factors are. So the value is
// computed by a factoring of our own, and the noise is stated for the whole.
#include "runtime/ops/math/fourier.h"

#include "runtime/ops/math/creation.h"
#include "runtime/ops/math/indexing.h"
#include "runtime/tensor/noise.h"

enum { LONGEST_DIRECT = 64 }; // up to this length a transform is one matrix product

Complex math_complex_product(Eval *e, Complex a, Complex b)
{
    if (!a.imaginary)
        return (Complex){t_mul(e, a.real, b.real),
                         b.imaginary ? t_mul(e, a.real, b.imaginary) : NULL};
    if (!b.imaginary)
        return math_complex_product(e, b, a);
    return (Complex){t_sub(e, t_mul(e, a.real, b.real), t_mul(e, a.imaginary, b.imaginary)),
                     t_add(e, t_mul(e, a.real, b.imaginary), t_mul(e, a.imaginary, b.real))};
}

static Complex swapped(Complex x)
{
    return (Complex){x.imaginary, x.real};
}

// The last axis, cut or padded to `length`.
static Tensor *fitted(Eval *e, Tensor *x, Dim length)
{
    Dim extent = t_dim(e, x, -1);
    return length <= extent ? t_slice(e, x, -1, 0, length, 1)
                            : math_pad(e, x, -1, 0, length - extent, 0);
}

static Complex both_fitted(Eval *e, Complex x, Dim length)
{
    return (Complex){fitted(e, x.real, length), fitted(e, x.imaginary, length)};
}

// exp(-2πi·power/n). Whole turns are taken off in integers, so the angle is small and accurate.
static Complex root_of_unity(Eval *e, Tensor *power, Dim n)
{
    Tensor *turns = t_div(e, t_add(e, power, t_int(e, n / 2)), t_int(e, n));
    Tensor *rest = t_treat_as(e, t_sub(e, power, t_mul(e, turns, t_int(e, n))), DTYPE_F64);
    Tensor *angle = t_mul(e, rest, t_scalar(e, -2 * M_PI / (double)n));
    return (Complex){t_apply(e, FN_COS, angle), t_apply(e, FN_SIN, angle)};
}

static Complex twiddles(Eval *e, Dim rows, Dim columns, Dim n)
{
    return root_of_unity(e, t_mul(e, math_places(e, 2, 0, rows), math_places(e, 2, 1, columns)), n);
}

// Of each row of a matrix.
static Complex transform(Eval *e, Complex x);

static Complex transform_directly(Eval *e, Complex x, Dim n)
{
    Complex w = twiddles(e, n, n, n);
    return (Complex){t_sub(e, t_matmul(e, x.real, w.real), t_matmul(e, x.imaginary, w.imaginary)),
                     t_add(e, t_matmul(e, x.real, w.imaginary), t_matmul(e, x.imaginary, w.real))};
}

static Complex both_reshaped(Eval *e, Complex x, Shape shape)
{
    return (Complex){t_reshape(e, x.real, &shape), t_reshape(e, x.imaginary, &shape)};
}

// Takes the elements as matrices of p by q, and lists each by its columns, in rows of `width`.
static Complex by_columns(Eval *e, Complex x, Dim p, Dim q, Dim width)
{
    Dim count = t_count(e, x.real, ~0U);
    x = both_reshaped(e, x, (Shape){3, {count / (p * q), p, q}});
    x = (Complex){t_transpose(e, x.real, 1, 2), t_transpose(e, x.imaginary, 1, 2)};
    return both_reshaped(e, x, (Shape){2, {count / width, width}});
}

// Cooley and Tukey's step, for a length of p·q.
static Complex transform_by_factors(Eval *e, Complex x, Dim p, Dim q)
{
    Shape grids = {3, {t_dim(e, x.real, 0), q, p}};
    x = both_reshaped(e, transform(e, by_columns(e, x, p, q, p)), grids);
    x = math_complex_product(e, x, twiddles(e, q, p, p * q));
    return by_columns(e, transform(e, by_columns(e, x, q, p, q)), p, q, p * q);
}

static Tensor *rounded_to(Eval *e, const Tensor *x, DType dtype)
{
    Record *r = &e->record;
    return t_exact(e, MAP(r, FN_ROUND_TO, x->value, expr_int(r, dtype)), DTYPE_F64);
}

// exp(-πi·k²/n) as ONNX Runtime has it. The angle reaches πn, and each step to it is rounded.
static Complex rounded_chirp(Eval *e, Tensor *k, Dim n, DType dtype)
{
    k = t_treat_as(e, k, DTYPE_F64);
    Tensor *angle = rounded_to(e, t_scalar(e, -M_PI), dtype);
    angle = rounded_to(e, t_mul(e, rounded_to(e, t_mul(e, angle, k), dtype), k), dtype);
    angle = rounded_to(e, t_div(e, angle, t_int(e, n)), dtype);
    return (Complex){t_apply(e, FN_COS, angle), t_apply(e, FN_SIN, angle)};
}

// Bluestein's way, for a length with no small factor: a convolution at a length that has them. The
// chirp is exact if `chirp_dtype` is unknown.
static Complex transform_by_chirp(Eval *e, Complex x, Dim n, DType chirp_dtype)
{
    Dim padded = 1;
    while (padded < 2 * n)
        padded *= 2;
    Tensor *k = math_places(e, 2, 1, padded);
    k = t_minimum(e, k, t_sub(e, t_int(e, padded), k));
    Complex around =
        chirp_dtype ? rounded_chirp(e, k, n, chirp_dtype) : root_of_unity(e, t_mul(e, k, k), 2 * n);
    Complex chirp = both_fitted(e, around, n);
    Complex filter = transform(e, (Complex){around.real, t_neg(e, around.imaginary)});

    x = transform(e, both_fitted(e, math_complex_product(e, x, chirp), padded));
    x = swapped(transform(e, swapped(math_complex_product(e, x, filter))));
    x = math_complex_product(e, both_fitted(e, x, n), chirp);
    return math_complex_product(e, x, (Complex){t_scalar(e, 1 / (double)padded)});
}

static Complex transform(Eval *e, Complex x)
{
    Dim n = t_dim(e, x.real, 1);
    if (n <= LONGEST_DIRECT)
        return transform_directly(e, x, n);
    for (Dim factor = LONGEST_DIRECT; factor > 1; factor--)
        if (n % factor == 0)
            return transform_by_factors(e, x, factor, n / factor);
    return transform_by_chirp(e, x, n, DTYPE_UNKNOWN);
}

// The whole spectrum of a real signal of length n, whose second half mirrors the first.
static Complex with_mirror_image(Eval *e, Complex half, Dim n)
{
    half = both_fitted(e, half, n / 2 + 1);
    Dim count = (n - 1) / 2;
    Tensor *real[] = {half.real, t_slice(e, half.real, -1, count, count, -1)};
    Tensor *imaginary[] = {half.imaginary,
                           t_neg(e, t_slice(e, half.imaginary, -1, count, count, -1))};
    return (Complex){t_concat(e, real, 2, -1), t_concat(e, imaginary, 2, -1)};
}

static Expr *squared_magnitude(Record *r, Complex x)
{
    Expr *a = x.real->value, *b = x.imaginary->value;
    return MAP(r, FN_ADD, MAP(r, FN_MUL, a, a), MAP(r, FN_MUL, b, b));
}

// One variance for each row. Each level of butterflies errs in proportion to all of the signal's
// energy, mostly by the rounded angles of its twiddles. As those repeat, the strongest bin also
// leaks into a few others.
static Expr *transform_noise(Eval *e, Complex x, Complex y, double levels)
{
    Record *r = &e->record;
    Expr *energy = expr_reduce(r, FN_ADD, squared_magnitude(r, x), 1U << 1),
         *peak = expr_reduce(r, FN_MAX, squared_magnitude(r, y), 1U << 1);
    Expr *noise =
        expr_reduce(r, FN_ADD, noise_add(e, t_noise(e, x.real), t_noise(e, x.imaginary)), 1U << 1);
    Format format = rules_working(&e->rules, x.real->dtype);
    noise = noise_rounded(e, MAP(r, FN_SQRT, energy), noise, format, 32 * levels);
    noise = noise_rounded(e, MAP(r, FN_SQRT, peak), noise, format, 4 * levels);
    return noise_add(e, noise, noise_only_undecided(e, energy));
}

static Tensor *in_double(Eval *e, const Tensor *x)
{
    return t_exact(e, x->value, DTYPE_F64);
}

// Along the rows of matrices.
static Complex dft_of_rows(Eval *e, Complex x, Dft spec)
{
    Dim n = spec.length;
    x = spec.inverse && spec.one_sided ? with_mirror_image(e, x, n) : both_fitted(e, x, n);
    Complex y = {in_double(e, x.real), in_double(e, x.imaginary)};
    bool by_chirp = (n & (n - 1)) && eval_has_term(e, TERM_ROUNDED_CHIRP);
    y = spec.inverse ? swapped(y) : y;
    y = by_chirp ? transform_by_chirp(e, y, n, rules_working(&e->rules, x.real->dtype).range)
                 : transform(e, y);
    y = spec.inverse ? swapped(y) : y;
    // A chirp takes three transforms, of up to four times the length.
    double levels = by_chirp ? 3 * log2(8 * (double)n) : log2(2 * (double)n);
    Expr *noise = eval_has_budget(e) ? transform_noise(e, x, y, levels) : NULL;
    y = (Complex){t_result(e, x.real->dtype, y.real->value, noise),
                  t_result(e, x.real->dtype, y.imaginary->value, noise)};
    double divisor = spec.scaling == DFT_BY_LENGTH ? (double)n : sqrt((double)n);
    return spec.scaling ? math_complex_product(e, y, (Complex){t_scalar(e, 1 / divisor)}) : y;
}

static Tensor *as_rows(Eval *e, Tensor *x, int axis)
{
    return t_merge_axes(e, t_transpose(e, x, axis, -1), 0, t_rank(x) - 1);
}

static Tensor *from_rows(Eval *e, Tensor *rows, Shape shape, int axis)
{
    Dim bins = shape.dims[axis];
    shape.dims[axis] = shape.dims[shape.rank - 1];
    shape.dims[shape.rank - 1] = bins;
    return t_transpose(e, t_reshape(e, fitted(e, rows, bins), &shape), axis, -1);
}

Complex math_dft(Eval *e, Complex x, Dft spec)
{
    Symbols *s = e->record.symbols;
    DType dtype = x.real->dtype;
    Shape shape = *t_shape(x.real);
    int axis = eval_axis(e, spec.axis, shape.rank);
    if (!t_is_float(x.real))
        eval_fail(e, "its signal is %s, and must be floating-point", dtype_name(dtype));
    if (dim_is_known(spec.length) && (spec.length < 1 || spec.length > INT32_MAX))
        eval_fail(e, "a transform of length %lld is out of range", (long long)spec.length);
    x.imaginary = x.imaginary ? t_broadcast(e, x.imaginary, &shape) : t_full(e, dtype, &shape, 0);
    shape.dims[axis] =
        spec.one_sided && !spec.inverse ? dim_add(s, dim_div(s, spec.length, 2), 1) : spec.length;

    Complex y = {t_unknown(e, dtype, &shape)};
    if (e->rules.mode == MODE_SHAPES || eval_failed(e)) {
        y.imaginary = y.real;
    } else if (shape_count(&shape) == 0) {
        y.imaginary = y.real = t_full(e, dtype, &shape, 0);
    } else {
        y = dft_of_rows(e, (Complex){as_rows(e, x.real, axis), as_rows(e, x.imaginary, axis)},
                        spec);
        y = (Complex){from_rows(e, y.real, shape, axis), from_rows(e, y.imaginary, shape, axis)};
    }
    return spec.inverse && spec.one_sided ? (Complex){y.real} : y;
}
