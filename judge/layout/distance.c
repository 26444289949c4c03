// How near a stack is to a tensor under some layout, judged from a sample.
//
// Each element's difference is taken relative to its own size plus a typical one. So the few huge
// activations of a trained model do not drown the rest, and one that has cancelled to nearly
// nothing does not look wrong.
#include "judge/layout/layout.h"

#include "ir/diff/digest.h"
#include "judge/compare/sketch.h"
#include "runtime/tensor/noise.h"

// A sample may begin with a few outliers, such as a wrong element, and still end close.
#define HEAD_START 1.5
// A table of cosines is near any tensor, in any order. Only a likeness that the order makes counts.
#define SHARE_OF_CHANCE 0.72
// Sums of thousands of terms, and libm's functions, are this many roundings of f32 off.
enum { ROUNDINGS_OF_WIDE_KERNELS = 16, FEWEST_DISTINCT = 4, FEWEST_INFORMATIVE = 4 };

Wanted wanted_of(const View *view)
{
    Sketch sketch = sketch_of(view);
    Wanted wanted = {*view, .is_blank = sketch.distinct < FEWEST_DISTINCT};
    int count = (int)MIN(sketch.count, SKETCH_SIZE), positive = 0, negative = 0;
    for (int i = 0; i < count; i++) {
        positive += sketch.samples[i] > 0;
        negative += sketch.samples[i] < 0;
    }
    // Any two tensors of norms or of gates lie near each other, so only their variation counts.
    if (positive == count || negative == count)
        wanted.centre = copysign(sketch_magnitude(&sketch, 0.5), positive - negative);
    for (int i = 0; i < count; i++)
        sketch.samples[i] -= wanted.centre;
    // The lower quartile, as half of a masked tensor may be huge.
    wanted.spread = 2 * sketch_magnitude(&sketch, 0.25);
    wanted.is_blank |= wanted.spread == 0;
    return wanted;
}

static const View *piece_with(const Stack *stack, int64_t *position)
{
    const View *piece = stack->pieces.views;
    int axis = stack->pieces.axis;
    int64_t inner = stack->views->strides[axis], row = inner * stack->views->shape.dims[axis],
            within = *position % row;
    for (; within >= inner * piece->shape.dims[axis]; piece++)
        within -= inner * piece->shape.dims[axis];
    *position = *position / row * inner * piece->shape.dims[axis] + within;
    return piece;
}

double stack_at(const Stack *stack, int64_t position)
{
    const View *view = stack->views;
    if (stack->pieces.count) {
        view = piece_with(stack, &position);
    } else if (position >= stack->size) {
        view += position / stack->size;
        position %= stack->size;
    }
    double x = cell_as_double(view_at(view, view->offset + position), view->dtype);
    for (int term = 1; stack->is_sum && term < stack->count; term++)
        x += view_at(&view[term], view[term].offset + position).f;
    return x;
}

double element_distance(const Wanted *wanted, double a, double b)
{
    if ((a == 0 && b == 0) || !isfinite(a) || !isfinite(b))
        return NAN;
    double scale = fabs(a - wanted->centre) + fabs(b - wanted->centre) + wanted->spread;
    return a == b ? 0 : 2 * fabs(a - b) / scale;
}

static int64_t sample_place(int64_t sample, int64_t count, int samples)
{
    return count <= samples
               ? sample
               : (int64_t)(digest_mix(SKETCH_SIZE, (uint64_t)sample) % (uint64_t)count);
}

double layout_distance(const Wanted *wanted, const Stack *stack, const Layout *layout, int samples,
                       double most)
{
    const View view = view_of_rows(wanted->view, layout->rows);
    int64_t count = shape_count(&view.shape), informative = 0, unlike = 0;
    double total = 0, by_chance = 0, other = NAN;
    for (int64_t i = 0; i < MIN(count, samples); i++) {
        int64_t at = sample_place(i, count, samples);
        double a = cell_as_double(view_get(&view, at), view.dtype),
               b = stack_at(stack, view_locate(&layout->digits, layout->digits.shape.rank, at)),
               distance = element_distance(wanted, a, b);
        unlike += isfinite(a) != isfinite(b);
        // A faulty kernel may overflow here and there, but our own NaN means a wrong source.
        distance = isnan(a) && isfinite(b) ? 1 : distance;
        if (isnan(distance))
            continue;
        total += distance;
        by_chance += a == 0 && other == 0 ? 0 : fmin(element_distance(wanted, a, other), 2);
        other = b;
        if (total > most * (double)++informative + HEAD_START + 4 * most)
            return INFINITY;
    }
    if (informative < MIN(count, FEWEST_INFORMATIVE) && unlike)
        return 1;
    if (isfinite(most) && total > SHARE_OF_CHANCE * by_chance)
        return INFINITY;
    return informative ? total / (double)informative : 0;
}

double layout_correlation(const Wanted *wanted, const Stack *stack, const Layout *layout)
{
    const View view = view_of_rows(wanted->view, layout->rows);
    int64_t count = shape_count(&view.shape);
    double n = (double)MIN(count, MANY_SAMPLES), sa = 0, sb = 0, saa = 0, sbb = 0, sab = 0;
    for (int64_t i = 0; i < MIN(count, MANY_SAMPLES); i++) {
        int64_t at = sample_place(i, count, MANY_SAMPLES);
        double a = cell_as_double(view_get(&view, at), view.dtype),
               b = stack_at(stack, view_locate(&layout->digits, layout->digits.shape.rank, at));
        sa += a, sb += b, saa += a * a, sbb += b * b, sab += a * b;
    }
    return (n * sab - sa * sb) / sqrt((n * saa - sa * sa) * (n * sbb - sb * sb));
}

double distance_of_rounding(DType dtype)
{
    if (!dtype_is_float(dtype))
        return 0;
    double unit = format_unit(format_of(dtype));
    return dtype_traits(dtype).bits > 16 ? ROUNDINGS_OF_WIDE_KERNELS * unit : unit / 2;
}
