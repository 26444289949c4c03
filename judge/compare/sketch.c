// Sampling a tensor at places that follow from its size alone, and the distance between two
// samples. A sketch only proposes that two tensors are one. It never says that a value is right.
#include "judge/compare/sketch.h"

#include "ir/diff/digest.h"
#include "ir/walk.h"
#include "runtime/tensor/noise.h"

#include <stdlib.h>

// Two runs drift apart over a whole model, by many roundings. Even in bf16 this is a quarter, which
// is well short of the distance between unrelated tensors.
#define REACH_IN_ROUNDINGS 64
#define LEAST_REACH 1e-3

Sketch sketch_of(const View *view)
{
    Sketch sketch = {shape_count(&view->shape), dtype_is_float(view->dtype)};
    for (int64_t i = 0; i < MIN(sketch.count, SKETCH_SIZE); i++) {
        int64_t at = sketch.count <= SKETCH_SIZE
                         ? i
                         : (int64_t)(digest_mix(SKETCH_SIZE, (uint64_t)i) % (uint64_t)sketch.count);
        sketch.samples[i] = cell_as_double(view_get(view, at), view->dtype);
        int first = 0;
        while (first < i && sketch.samples[first] != sketch.samples[i])
            first++;
        sketch.distinct += first == i;
    }
    return sketch;
}

bool sketch_says_little(const Sketch *sketch)
{
    if (!sketch->is_float)
        return sketch->distinct < SKETCH_SIZE / 4;
    return sketch->distinct <= 2 && sketch->samples[0] == rint(sketch->samples[0]);
}

static int by_size(const void *first, const void *second)
{
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

double sketch_magnitude(const Sketch *sketch, double quantile)
{
    double sizes[SKETCH_SIZE];
    size_t count = 0;
    for (size_t i = 0; i < SKETCH_SIZE; i++)
        if (sketch->samples[i] != 0 && isfinite(sketch->samples[i]))
            sizes[count++] = fabs(sketch->samples[i]);
    qsort(sizes, count, sizeof *sizes, by_size);
    return count ? sizes[MIN((size_t)(quantile * (double)count), count - 1)] : 0;
}

double sketch_distance(const Sketch *a, const Sketch *b)
{
    return sketch_distance_up_to(a, b, INFINITY);
}

double sketch_distance_up_to(const Sketch *a, const Sketch *b, double most)
{
    if (a->count != b->count || a->is_float != b->is_float)
        return INFINITY;
    double total = 0, samples = (double)MAX(1, MIN(a->count, SKETCH_SIZE));
    for (int i = 0; i < SKETCH_SIZE && total <= most * samples; i++) {
        double x = a->samples[i], y = b->samples[i], share = fabs(x - y) / (fabs(x) + fabs(y));
        if (x != y && !(isnan(x) && isnan(y)))
            total += share < 1 ? share : 1;
    }
    return total / samples;
}

double sketch_reach_in(DType dtype)
{
    double unit = dtype_traits(dtype).bits >= 16 ? format_unit(format_of(dtype)) : 0;
    return fmax(LEAST_REACH, REACH_IN_ROUNDINGS * unit);
}

double sketch_reach(const Model *model)
{
    double reach = LEAST_REACH;
    EACH (node, model->graph->nodes)
        EACH_RESULT (result, *node)
            reach = fmax(reach, sketch_reach_in(result->type.dtype));
    return reach;
}
