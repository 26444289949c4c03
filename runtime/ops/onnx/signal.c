// ONNX: Fourier transforms, windows and mel filters.
#include "runtime/ops/call.h"
#include "runtime/ops/math/fourier.h"
#include "runtime/ops/math/math.h"

// The last axis holds a real number, or the two parts of a complex one.
static Complex from_components(Eval *e, Tensor *x)
{
    Dim count = t_dim(e, x, -1);
    if (dims_conflict(count, 1) && dims_conflict(count, 2))
        eval_fail(e, "the last axis of its signal must have a size of 1 or 2");
    return (Complex){math_select(e, x, -1, 0), count == 2 ? math_select(e, x, -1, 1) : NULL};
}

static Tensor *as_components(Eval *e, Complex x)
{
    return math_stack(e, (Tensor *[]){x.real, x.imaginary}, x.imaginary ? 2 : 1, -1);
}

// Without the axis, any size but the last may be the one that changes.
static Tensor *along_unknown_axis(Eval *e, const Tensor *input, Dft spec)
{
    Shape shape = *t_shape(input);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis + 1 < shape.rank            ? DIM_UNKNOWN
                           : spec.inverse && spec.one_sided ? 1
                                                            : 2;
    return t_unknown(e, input->dtype, &shape);
}

static Tensor *dft(Eval *e, Call *c)
{
    Symbols *s = e->record.symbols;
    Tensor *input = call_tensor(c, "input");
    Dft spec = {.axis = call_int_or(c, "axis", -2),
                .inverse = call_int(c, "inverse"),
                .one_sided = call_int(c, "onesided")};
    if (e->rules.mode == MODE_SHAPES && !dim_is_known(spec.axis))
        return along_unknown_axis(e, input, spec);
    spec.axis = eval_axis(e, spec.axis, t_rank(input));
    Dim extent = t_dim(e, input, (int)spec.axis);
    spec.length =
        call_int_or(c, "dft_length",
                    spec.inverse && spec.one_sided ? dim_mul(s, dim_sub(s, extent, 1), 2) : extent);
    spec.scaling = spec.inverse ? DFT_BY_LENGTH : DFT_UNSCALED;
    return as_components(e, math_dft(e, from_components(e, input), spec));
}

static Tensor *stft(Eval *e, Call *c)
{
    Symbols *s = e->record.symbols;
    Tensor *signal = call_tensor(c, "signal"), *window = call_optional(c, "window");
    if (t_rank(signal) == 2) // exporters leave out the axis of a real signal's one component
        signal = t_unsqueeze(e, signal, 1U << 2);
    Dim samples = t_dim(e, signal, 1), step = call_int(c, "frame_step");
    Dim length = call_int_or(c, "frame_length", window ? t_dim(e, window, 0) : samples);
    if (t_rank(signal) != 3 || (dim_is_known(step) && step < 1))
        return eval_fail(e, "it needs a signal of rank 3, and a positive frame_step");
    if (dim_is_known(length) && (length < 1 || (dim_is_known(samples) && length > samples)))
        return eval_fail(e, "its frames are empty, or longer than its signal");
    if (window && shapes_conflict(t_shape(window), &(Shape){1, {length}}))
        return eval_fail(e, "its window is not a vector as long as a frame");

    Dim count = dim_add(s, dim_div(s, dim_sub(s, samples, length), step), 1);
    Tensor *frames = t_windows(e, signal, 1, count, step, length, 1);
    if (window)
        frames = t_may_round(e, t_mul(e, frames, window));
    Dft spec = {-1, length, .one_sided = call_int(c, "onesided")};
    return as_components(e, math_dft(e, from_components(e, t_transpose(e, frames, 2, 3)), spec));
}

static Tensor *counting(Eval *e, Dim count, DType dtype)
{
    return t_treat_as(e, t_iota(e, &(Shape){1, {count}}), dtype);
}

enum { HANN, HAMMING, BLACKMAN };

// The operators are defined in f32, whatever they are then cast to.
static Tensor *cosine_window(Eval *e, Call *c)
{
    static const double TERMS[][3] = {
        [HANN] = {0.5, -0.5}, [HAMMING] = {25.0 / 46, -21.0 / 46}, [BLACKMAN] = {0.42, -0.5, 0.08}};
    const double *terms = TERMS[c->op->variant];
    double chosen[3] = {0};
    if (c->op->variant == HAMMING && c->opset >= 29) {
        chosen[0] = call_float_or(c, "alpha", 0.54F);
        chosen[1] = -call_float_or(c, "beta", 0.46F);
        terms = chosen;
    }
    Dim size = call_int(c, "size");
    double period = (double)size - !call_int(c, "periodic");
    Tensor *place = counting(e, size, DTYPE_F32), *y = t_scalar(e, terms[0]);
    for (int k = 1; k < 3 && terms[k] != 0; k++) {
        Tensor *angle = t_div(e, t_mul(e, place, t_scalar(e, 2 * M_PI * k)), t_scalar(e, period));
        y = t_add(e, y, t_mul(e, t_apply(e, FN_COS, angle), t_scalar(e, terms[k])));
    }
    return t_cast(e, y, call_dtype(c, "output_datatype"));
}

// The mel scale but for its constant factor, which cancels.
static Tensor *pitch_of(Eval *e, Tensor *hertz)
{
    hertz = t_reshape(e, t_treat_as(e, hertz, DTYPE_F64), &(Shape){0});
    return t_apply(e, FN_LOG, t_add(e, t_div(e, hertz, t_scalar(e, 700)), t_scalar(e, 1)));
}

// The bins at which the triangles start, peak and end. They are evenly spaced in pitch.
static Tensor *mel_corners(Eval *e, Call *c, Dim count, Dim length)
{
    Tensor *lowest = pitch_of(e, call_tensor(c, "lower_edge_hertz")),
           *span = t_sub(e, pitch_of(e, call_tensor(c, "upper_edge_hertz")), lowest);
    Tensor *share = t_div(e, counting(e, count, DTYPE_F64), t_scalar(e, (double)count));
    Tensor *pitch = t_add(e, lowest, t_mul(e, share, span));
    Dim rate = call_int(c, "sample_rate");
    if (dim_is_known(rate) && rate < 1)
        return eval_fail(e, "its sample_rate must be positive");
    double factor = 700 * ((double)length + 1) / (double)rate;
    return t_cast(e, t_mul(e, t_apply(e, FN_EXPM1, pitch), t_scalar(e, factor)), DTYPE_I64);
}

static Tensor *mel_weight_matrix(Eval *e, Call *c)
{
    Symbols *s = e->record.symbols;
    Dim bands = call_int(c, "num_mel_bins"), length = call_int(c, "dft_length");
    DType dtype = call_dtype(c, "output_datatype"),
          real = dtype_is_float(dtype) ? dtype : DTYPE_F32;
    Tensor *corners = mel_corners(e, c, dim_add(s, bands, 2), length);
    Tensor *bin = t_iota(e, &(Shape){2, {dim_add(s, dim_div(s, length, 2), 1), 1}}),
           *peak = t_slice(e, corners, 0, 1, bands, 1);
    Tensor *foot = t_where(e, t_less(e, bin, peak), t_slice(e, corners, 0, 0, bands, 1),
                           t_slice(e, corners, 0, 2, bands, 1));
    Tensor *width = t_maximum(e, t_abs(e, t_sub(e, foot, peak)), t_int(e, 1));
    Tensor *height = t_maximum(e, t_sub(e, width, t_abs(e, t_sub(e, bin, peak))), t_int(e, 0));
    return t_cast(e, t_div(e, t_treat_as(e, height, real), t_treat_as(e, width, real)), dtype);
}

const Operator ONNX_SIGNAL[] = {
    {"DFT", dft},
    {"STFT", stft},
    {"HannWindow", cosine_window, HANN},
    {"HammingWindow", cosine_window, HAMMING},
    {"BlackmanWindow", cosine_window, BLACKMAN},
    {"MelWeightMatrix", mel_weight_matrix},
    {0},
};
