// ATen: Fourier transforms.
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/aten/complex.h"

static Tensor *give_transformed(Call *c, Complex x, Dft spec)
{
    Complex y = math_dft(c->e, x, spec);
    return spec.inverse && spec.one_sided ? y.real : complex_result(c, y);
}

enum { INVERSE = 1, ONE_SIDED = 2 };

static Tensor *transform(Eval *e, Call *c)
{
    Complex x = complex_operand(c, "self");
    x.real = aten_as_float(e, x.real);
    Dft spec = {aten_axis(c, "dim", x.real), .inverse = c->op->variant & INVERSE,
                .one_sided = c->op->variant & ONE_SIDED};
    Dim extent = t_dim(e, x.real, (int)spec.axis);
    Symbols *s = e->record.symbols;
    spec.length = call_int_or(
        c, "n", spec.inverse && spec.one_sided ? dim_mul(s, dim_sub(s, extent, 1), 2) : extent);
    int norm = call_choice(c, "norm", "backward ortho forward");
    spec.scaling = (DftScaling)(spec.inverse ? DFT_BY_LENGTH - norm : norm);
    return give_transformed(c, x, spec);
}

// The last of its axes is the one-sided one, if any is. It goes first, or last in an inverse.
static Tensor *transform_axes(Eval *e, Call *c)
{
    Complex x = complex_operand(c, "self");
    Ints axes = call_ints(c, "dim");
    Dim scaling = call_int(c, "normalization");
    bool to_real = c->op->variant == (INVERSE | ONE_SIDED);
    if (!axes.count || scaling < DFT_UNSCALED || scaling > DFT_BY_LENGTH)
        return eval_fail(e, "it has no axis, or a normalization that is not known");
    for (int i = 0;; i++) {
        int place = to_real ? i : axes.count - 1 - i,
            axis = eval_axis(e, axes.items[place], t_rank(x.real));
        bool one_sided = place == axes.count - 1 && call_int_or(c, "onesided", to_real);
        Dim extent = t_dim(e, x.real, axis);
        Dft spec = {axis, one_sided ? call_int_or(c, "last_dim_size", extent) : extent,
                    !call_int_or(c, "forward", !to_real), one_sided, (DftScaling)scaling};
        if (i + 1 == axes.count)
            return give_transformed(c, x, spec);
        x = math_dft(e, x, spec);
    }
}

static Tensor *short_time_transform(Eval *e, Call *c)
{
    Symbols *s = e->record.symbols;
    Tensor *x = call_tensor(c, "self"), *window = call_optional(c, "window");
    if (arg_is_complex(c, call_arg(c, "self")) || arg_is_complex(c, call_arg(c, "window")) ||
        call_is_on(c, "align_to_window"))
        return eval_unsupported(e,
                                "a complex signal or window, or align_to_window, is not supported");
    Dim size = call_int(c, "n_fft"), hop = call_int_or(c, "hop_length", size / 4);
    Dim width = call_int_or(c, "win_length", size);
    if (hop < 1 || width < 1 || width > size)
        return eval_fail(e, "its hop_length or win_length does not fit its n_fft");
    Dim before = (size - width) / 2;
    window = window ? window : t_full(e, x->dtype, &(Shape){1, {width}}, 1);
    Dim frames = dim_add(s, dim_div(s, dim_sub(s, t_dim(e, x, -1), size), hop), 1);
    x = t_mul(e, t_windows(e, x, -1, frames, hop, size, 1),
              math_pad(e, window, 0, before, size - width - before, 0));
    Dft spec = {-2, size, .one_sided = call_int_or(c, "onesided", 1),
                .scaling = call_int(c, "normalized") ? DFT_BY_ROOT_OF_LENGTH : DFT_UNSCALED};
    Complex y = math_dft(e, (Complex){t_transpose(e, x, -1, -2)}, spec);
    return call_is_on(c, "return_complex") ? complex_result(c, y) : complex_pairs(e, y);
}

static Tensor *hann_window(Eval *e, Call *c)
{
    DType dtype = call_dtype_or(c, "dtype", DTYPE_F32);
    Shape shape = {1, {call_int(c, "window_length")}};
    double period = (double)shape.dims[0] - !call_int_or(c, "periodic", 1);
    if (shape.dims[0] <= 1 && dim_is_known(shape.dims[0]))
        return t_full(e, dtype, &shape, 1);
    Tensor *step = t_may_round(e, t_treat_as(e, t_scalar(e, 2 * M_PI / period), dtype));
    Tensor *angle = t_may_round(e, t_mul(e, t_cast(e, t_iota(e, &shape), dtype), step));
    Tensor *half = t_scalar(e, 0.5);
    return t_sub(e, half, t_mul(e, t_may_round(e, t_apply(e, FN_COS, angle)), half));
}

const Operator ATEN_SIGNAL[] = {
    {"fft_fft", transform},
    {"fft_ifft", transform, INVERSE},
    {"fft_rfft", transform, ONE_SIDED},
    {"fft_irfft", transform, INVERSE | ONE_SIDED},
    {"_fft_r2c _fft_c2c", transform_axes},
    {"_fft_c2r", transform_axes, INVERSE | ONE_SIDED},
    {"stft", short_time_transform},
    {"hann_window hann_window.periodic", hann_window},
    {0},
};
