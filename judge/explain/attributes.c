// The right operation, with another setting than the graph's.
#include "judge/explain/hypothesis.h"
#include "runtime/tensor/noise.h"

#define HIDDEN_BELOW (-9000.0) // BERT's first code hid a key by adding -10,000
#define LARGEST_EPSILON 1.0    // beyond it, an epsilon only stands in for a factor

static bool epsilon_missing(Eval *e, LoweringCall *invoked, Guess *guess)
{
    (void)e;
    Norm *spec = invoked->parameters;
    double declared = spec->epsilon;
    spec->epsilon = 0;
    return guess_says(guess, "Its epsilon is 0, or too small to matter, where the graph has %.6g.",
                      declared);
}

static bool another_epsilon(Eval *e, LoweringCall *invoked, Guess *guess)
{
    (void)e;
    Norm *spec = invoked->parameters;
    spec->epsilon = guess_number(guess, spec->epsilon);
    return spec->epsilon <= fmax(LARGEST_EPSILON, guess->declared) &&
           guess_says(guess, "Its epsilon is %.*g, where the graph has %.6g.",
                      digits_to_tell(spec->epsilon, guess->declared), spec->epsilon,
                      guess->declared);
}

static bool epsilon_outside_root(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Norm *spec = invoked->parameters;
    Tensor *deviation = t_add(e, t_apply(e, FN_SQRT, OPERAND(2)), t_scalar(e, spec->epsilon));
    OPERAND(2) = t_mul(e, deviation, deviation);
    spec->epsilon = 0;
    return guess_says(guess, "Its epsilon is added after the square root, and not before.");
}

static bool sample_variance(Eval *e, LoweringCall *invoked, Guess *guess)
{
    double count = (double)t_count(e, OPERAND(0), ((Norm *)invoked->parameters)->axes);
    OPERAND(2) = t_mul(e, OPERAND(2), t_scalar(e, count / (count - 1)));
    return count > 1 && guess_says(guess, "Its variance is divided by n - 1, and not by n.");
}

static bool another_correction(Eval *e, LoweringCall *invoked, Guess *guess)
{
    (void)e;
    double *correction = invoked->parameters;
    *correction = *correction == 0;
    return guess_says(guess, "Its variance is divided by %s.",
                      *correction ? "n - 1, and not by n" : "n, with no correction");
}

static bool another_centring(Eval *e, LoweringCall *invoked, Guess *guess)
{
    bool centres = !OPERAND(1);
    Moments moments = (centres ? math_moments : math_moments_about_zero)(
        e, OPERAND(0), ((Norm *)invoked->parameters)->axes);
    OPERAND(1) = moments.mean;
    OPERAND(2) = moments.variance;
    return guess_says(
        guess, centres ? "It takes off the mean, as a layer norm does and an RMS norm does not."
                       : "It does not take off the mean, and so is an RMS norm.");
}

static bool normalised_in_groups(Eval *e, LoweringCall *invoked, Guess *guess)
{
    enum { MOST_GROUPS = 32 };
    Tensor *x = OPERAND(0);
    int last = t_rank(x) - 1;
    Dim width = t_dim(e, x, -1), groups = 2 + guess_choice(guess, MOST_GROUPS - 1);
    Axes axes = ((Norm *)invoked->parameters)->axes;
    if (!(axes & 1U << last) || width % groups || width < 4 * groups)
        return false;
    Tensor *grouped = t_split_axis(e, x, last, groups, width / groups);
    Moments moments =
        (OPERAND(1) ? math_moments : math_moments_about_zero)(e, grouped, axes + (1U << last));
    Tensor *statistics[] = {moments.mean, moments.variance};
    for (int i = !moments.mean; i < 2; i++)
        OPERAND(1 + i) = t_reshape(e, t_broadcast(e, statistics[i], t_shape(grouped)), t_shape(x));
    if (axes != 1U << last)
        return guess_says(guess,
                          "Its statistics are taken apart for %lld runs of %lld positions, as for "
                          "each frame, where the graph takes all together.",
                          (long long)groups, (long long)(width / groups));
    return guess_says(
        guess, "It is normalised in %lld groups of %lld, where the graph takes all %lld together.",
        (long long)groups, (long long)(width / groups), (long long)width);
}

static bool statistics_of_the_batch(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Axes axes = ((Norm *)invoked->parameters)->axes;
    Moments moments = math_moments(e, OPERAND(0), axes);
    OPERAND(1) = moments.mean;
    OPERAND(2) = moments.variance;
    return axes & 1 &&
           guess_says(guess, "It uses the statistics of this batch, and not the stored ones.");
}

static const char *axes_text(Eval *e, Axes axes)
{
    int first = __builtin_ctz(axes), last = 31 - __builtin_clz(axes);
    return first == last ? arena_format(&e->record.arena, "axis %d", first)
                         : arena_format(&e->record.arena, "axes %d to %d together", first, last);
}

// Up to opset 12, ONNX's Softmax takes every axis from the given one on.
static bool another_softmax_axis(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Axes *axes = invoked->parameters, declared = *axes;
    int rank = t_rank(OPERAND(0)), choice = guess_choice(guess, 2 * rank - 1);
    if (!declared || rank < 2 || choice >= guess->choices)
        return false;
    *axes = choice < rank ? 1U << choice : axes_from(choice - rank, rank);
    bool is_of_opset = (declared & (declared - 1)) ? choice < rank && declared & *axes
                                                   : choice >= rank && (*axes & -*axes) == declared;
    return *axes != declared &&
           guess_says(guess, "It is normalised over %s, where the graph has %s.%s",
                      axes_text(e, *axes), axes_text(e, declared),
                      is_of_opset ? " ONNX changed from the one meaning to the other at opset 13."
                                  : "");
}

static bool another_scale(Eval *e, LoweringCall *invoked, Guess *guess)
{
    (void)e;
    Attention *spec = invoked->parameters;
    spec->scale = guess_number(guess, spec->scale);
    return guess_says(guess, "Its scores are scaled by %.*g, where the graph has %.6g.",
                      digits_to_tell(spec->scale, guess->declared), spec->scale, guess->declared);
}

static bool cap_ignored(Eval *e, LoweringCall *invoked, Guess *guess)
{
    (void)e;
    Attention *spec = invoked->parameters;
    bool has_cap = spec->cap > 0;
    spec->cap = 0;
    return has_cap && guess_says(guess, "Its scores are not capped.");
}

// The number is 1/cap², which is 0 for no cap, and in which a mild cap's effect is linear.
static bool another_cap(Eval *e, LoweringCall *invoked, Guess *guess)
{
    (void)e;
    Attention *spec = invoked->parameters;
    double strength = guess_number(guess, spec->cap > 0 ? pow(spec->cap, -2) : 0);
    spec->cap = strength > 0 ? 1 / sqrt(strength) : 0;
    return guess_says(guess, "Its scores pass through a soft cap of %.3g.", spec->cap);
}

// The most keys that a query sees through the mask. 0 if it is not causal.
static Dim window_of_mask(Eval *e, Tensor *mask)
{
    if (!mask || t_rank(mask) < 2 || t_dim(e, mask, -2) < 2)
        return 0;
    Tensor *seen =
        t_is_float(mask) ? t_less(e, t_scalar(e, HIDDEN_BELOW), t_without_noise(e, mask)) : mask;
    Tensor *counts = t_sum(e, t_cast(e, seen, DTYPE_I64), 1U << (t_rank(mask) - 1));
    Dim most = (Dim)t_read_double(e, t_max(e, counts, axes_from(0, t_rank(mask))), 0);
    return t_read_double(e, counts, 0) < (double)most ? most : 0;
}

// What a mask hides besides, such as padding, stays hidden if the window is shorter.
static bool another_window(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Attention *spec = invoked->parameters;
    Dim keys = t_dim(e, OPERAND(1), -2), of_mask = window_of_mask(e, OPERAND(3)),
        declared = spec->window ? MIN(spec->window, keys)
                   : of_mask    ? of_mask
                                : keys;
    if (!spec->causal && !of_mask)
        return false;
    spec->window = guess_whole(guess, declared, 1, keys);
    OPERAND(3) = of_mask && spec->window > declared ? NULL : OPERAND(3);
    OPERAND(4) = spec->causal ? OPERAND(4) : t_int(e, keys - t_dim(e, OPERAND(0), -2));
    spec->causal = true;
    long long found = spec->window, own = declared;
    return found == keys
               ? guess_says(guess, "The mask has no window, where the graph's is %lld.", own)
           : own == keys
               ? guess_says(
                     guess,
                     "The mask has a window of %lld, where the graph's shows all earlier keys.",
                     found)
               : guess_says(guess, "The window is %lld, where the graph has %lld.", found, own);
}

static bool padding_elsewhere(Eval *e, LoweringCall *invoked, Guess *guess)
{
    (void)e;
    Windows *spec = invoked->parameters;
    int choice = guess_choice(guess, 4);
    bool moved = false;
    for (WindowAxis *axis = spec->axes; axis < spec->axes + spec->rank; axis++) {
        Dim total = axis->before + axis->after,
            before = (Dim[]){0, total, axis->after, total / 2}[choice];
        moved |= before != axis->before;
        axis->before = before;
        axis->after = total - before;
    }
    return moved && guess_says(guess, "Its padding is %s.",
                               (const char *[]){"all at the end", "all at the start",
                                                "on the opposite sides", "shared evenly"}[choice]);
}

static bool another_divisor(Eval *e, LoweringCall *invoked, Guess *guess)
{
    (void)e;
    Windows *spec = invoked->parameters;
    spec->divisor = 0;
    if (guess_choice(guess, 2) == 0) {
        spec->counts_padding = !spec->counts_padding;
        return guess_says(guess, spec->counts_padding
                                     ? "It counts the padding in each average."
                                     : "It leaves the padding out of each average.");
    }
    spec->divisor = 1;
    for (int i = 0; i < spec->rank; i++)
        spec->divisor *= spec->axes[i].size;
    return guess_says(
        guess, "It always divides by the whole window, even where that hangs over the edge.");
}

static bool other_coordinates(Eval *e, LoweringCall *invoked, Guess *guess)
{
    enum { ASYMMETRIC, HALF_PIXEL, ALIGN_CORNERS };
    Resize *spec = invoked->parameters;
    int choice = guess_choice(guess, 3);
    for (ResizeAxis *axis = spec->axes; axis < spec->axes + spec->count; axis++) {
        double extent = (double)t_dim(e, OPERAND(0), axis->axis), size = (double)axis->size;
        bool was_aligned = axis->shift == 0 && fabs(axis->ratio * (size - 1) - (extent - 1)) < 1e-6;
        axis->ratio = choice == ALIGN_CORNERS ? (extent - 1) / fmax(size - 1, 1)
                      : was_aligned           ? extent / size
                                              : axis->ratio;
        axis->shift = choice == HALF_PIXEL ? 0.5 : 0;
        axis->offset = -axis->shift;
    }
    return guess_says(guess, "It samples at %s coordinates, which the graph does not ask for.",
                      (const char *[]){"asymmetric", "half-pixel", "corner-aligned"}[choice]);
}

static bool another_filter(Eval *e, LoweringCall *invoked, Guess *guess)
{
    (void)e;
    static const struct {
        Blend blend;
        Pick pick;
        double slope;
        const char *name;
    } FILTERS[] = {
        {BLEND_NEAREST, PICK_DOWN, 0, "the nearest element below"},
        {BLEND_NEAREST, PICK_UP, 0, "the nearest element above"},
        {BLEND_NEAREST, PICK_HALF_DOWN, 0, "the nearest element, with halves rounded down"},
        {BLEND_NEAREST, PICK_HALF_UP, 0, "the nearest element, with halves rounded up"},
        {BLEND_LINEAR, PICK_DOWN, 0, "a linear blend"},
        {BLEND_CUBIC, PICK_DOWN, -0.75, "a cubic with the coefficient -0.75"},
        {BLEND_CUBIC, PICK_DOWN, -0.5, "a cubic with the coefficient -0.5"}};
    Filter *filter = &((Resize *)invoked->parameters)->filter;
    int choice = guess_choice(guess, COUNT_OF(FILTERS));
    filter->blend = FILTERS[choice].blend;
    filter->pick = FILTERS[choice].pick;
    filter->cubic_slope = FILTERS[choice].slope;
    return guess_says(guess, "It takes %s, which the graph does not ask for.",
                      FILTERS[choice].name);
}

static bool another_antialiasing(Eval *e, LoweringCall *invoked, Guess *guess)
{
    (void)e;
    Resize *spec = invoked->parameters;
    bool had = false;
    for (int i = 0; i < spec->count; i++)
        had |= spec->axes[i].widening > 1;
    for (int i = 0; i < spec->count; i++)
        spec->axes[i].widening = had ? 1 : spec->axes[i].ratio;
    spec->filter.edge = had ? EDGE_REPEAT : EDGE_EXCLUDE;
    return guess_says(guess, had ? "It is not antialiased."
                                 : "It is antialiased, which the graph does not ask for.");
}

const Hypothesis ATTRIBUTES[] = {
    {CAUSE_ATTRIBUTE, LOWERING_NORM, sample_variance,
     "Take the population variance: torch.var needs correction=0.", .is_subtle = true},
    {CAUSE_ATTRIBUTE, LOWERING_NORM, epsilon_outside_root, "Divide by sqrt(variance + epsilon)."},
    {CAUSE_ATTRIBUTE, LOWERING_NORM, another_centring, "Check which norm the kernel implements."},
    {CAUSE_RUN, LOWERING_NORM, statistics_of_the_batch, "Put the model in evaluation mode."},
    {CAUSE_ATTRIBUTE, LOWERING_NORM, epsilon_missing, CHECK_THE_SETTING},
    {CAUSE_ATTRIBUTE, LOWERING_NORM, another_epsilon, CHECK_THE_SETTING, FITTED, .is_subtle = true},
    {CAUSE_ATTRIBUTE, LOWERING_NORM, normalised_in_groups,
     "Take the statistics over the whole, and not over a head, a tile or a rank's share."},
    {CAUSE_ATTRIBUTE, LOWERING_VARIANCE, another_correction, CHECK_THE_SETTING},
    {CAUSE_ATTRIBUTE, LOWERING_SOFTMAX_AXES, another_softmax_axis, CHECK_THE_SETTING},
    {CAUSE_ATTRIBUTE, LOWERING_ATTENTION, cap_ignored, CHECK_THE_SETTING},
    {CAUSE_ATTRIBUTE, LOWERING_ATTENTION, another_scale,
     "The usual scale is 1/sqrt of one head's width.", FITTED, .is_subtle = true},
    {CAUSE_ATTRIBUTE, LOWERING_ATTENTION, another_cap, CHECK_THE_SETTING, FITTED},
    {CAUSE_ATTRIBUTE, LOWERING_ATTENTION, another_window,
     "Check sliding_window, the layers that have it, and whether it counts a query's own key.",
     SWEPT},
    {CAUSE_ATTRIBUTE, LOWERING_CONVOLUTION, padding_elsewhere, CHECK_THE_SETTING},
    {CAUSE_ATTRIBUTE, LOWERING_POOL, padding_elsewhere, CHECK_THE_SETTING},
    {CAUSE_ATTRIBUTE, LOWERING_AVERAGE, another_divisor,
     "Check the kernel against count_include_pad and ceil_mode."},
    {CAUSE_ATTRIBUTE, LOWERING_RESIZE, other_coordinates, CHECK_THE_SETTING},
    {CAUSE_ATTRIBUTE, LOWERING_RESIZE, another_filter, CHECK_THE_SETTING},
    {CAUSE_ATTRIBUTE, LOWERING_RESIZE, another_antialiasing, CHECK_THE_SETTING},
    {0},
};
