// Telling the weights that were learned from the constants that are part of a program.
//
// No format says which is which: ONNX has only initializers, and a rotary table may be a parameter.
// But what a formula gives has order in it, and what was learned or drawn at random has none that
// its neighbours show. A tensor that is too small to tell by goes by its name.
//
// To take a constant for a weight would hide a fault, and the reverse only shows a difference that
// does not matter. So every doubt makes it a constant.
#include "judge/weights/originals.h"

#include "ir/base/text.h"
#include "ir/schema/schema.h"
#include "ir/walk.h"

#include <math.h>

enum { SHORTEST_TOLD = 8 };   // along a shorter axis, chance often looks like order
enum { LONGEST_RUN = 32 };    // noise turns within so many elements, and a slow wave does not
enum { MOST_SAMPLED = 4096 }; // which gives a share to about a hundredth
// Of three random numbers the middle one is a peak or a trough two times in three. Along the
// positions of a rotary table, that is so less than one time in three.
#define LEAST_TURNING 0.45
#define LARGEST_LEARNED 1e4 // a mask has this or more

// As frameworks name them.
static bool is_named_as_learned(const char *label)
{
    static const char *const ENDINGS[] = {"weight", "bias",         "gamma",
                                          "beta",   "running_mean", "running_var"};
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++)
        if (ends_with(label, ENDINGS[i]))
            return true;
    return false;
}

// Of some runs of neighbours along one axis. A step is three neighbours.
typedef struct Roughness {
    int runs, steps;
    int distinct; // steps whose elements all differ, as those of a mask never do
    int turning;  // of those, the ones whose middle is a peak or a trough
    int smooth;   // runs with no such turn
} Roughness;

static Roughness roughness_along(const View *view, int axis)
{
    View starts = *view;
    int64_t length = MIN(view->shape.dims[axis], LONGEST_RUN), stride = view->strides[axis];
    starts.shape.dims[axis] /= length;
    starts.strides[axis] *= length;
    int64_t count = shape_count(&starts.shape);
    Roughness r = {0};
    for (; r.runs < count && r.steps < MOST_SAMPLED; r.runs++) {
        // With a prime for its step, the sample does not stay in one column.
        int64_t at = view_locate(&starts, starts.shape.rank, r.runs * INT64_C(2654435761) % count);
        int before = r.turning;
        for (int64_t i = 2; i < length; i++, r.steps++, at += stride) {
            double x = view_at(view, at).f, y = view_at(view, at + stride).f,
                   z = view_at(view, at + 2 * stride).f;
            r.distinct += x != y && y != z && x != z;
            r.turning += x != z && (y - x) * (z - y) < 0;
        }
        r.smooth += r.turning == before;
    }
    return r;
}

// Learned positions change slowly too, but never without noise, as a table's low frequencies do.
static bool is_irregular(Roughness r, bool is_parameter)
{
    if (r.distinct <= r.steps / 4)
        return false;
    // A small sample is allowed one standard deviation of its own.
    return r.turning >= LEAST_TURNING * r.distinct - sqrt(r.distinct) / 2 ||
           (is_parameter && r.smooth <= r.runs / 8);
}

// As the basis of a Fourier or a cosine transform does, at any scale. A padding row is of zeros.
static bool starts_with_level_row(const View *view)
{
    int64_t length = view->shape.rank ? view->shape.dims[view->shape.rank - 1] : 1, level = 0;
    while (level < length && view_get(view, level).f == view_get(view, 0).f)
        level++;
    return length >= SHORTEST_TOLD && level == length && view_get(view, 0).f != 0;
}

// Of a tensor's first elements, in row-major order.
typedef struct Opening {
    double least, most;
    bool is_monotone;
} Opening;

static Opening opening_of(const View *view)
{
    double last = view_get(view, 0).f;
    Opening opening = {last, last};
    bool rises = false, falls = false;
    for (int64_t i = 1, count = MIN(shape_count(&view->shape), MOST_SAMPLED); i < count; i++) {
        double x = view_get(view, i).f;
        opening = (Opening){fmin(opening.least, x), fmax(opening.most, x)};
        rises |= x > last;
        falls |= x < last;
        last = x;
    }
    opening.is_monotone = !rises || !falls;
    return opening;
}

static bool is_learned(const Model *model, const Value *weight)
{
    const View *view = &weight->data->view;
    if (!dtype_is_float(view->dtype) || !shape_is_static(&view->shape) || !view->shape.rank ||
        !shape_count(&view->shape))
        return false;
    // torch.export marks the parameters, but a table that is frozen may be one too.
    bool is_named = is_named_as_learned(weight->label),
         is_parameter =
             is_named || (model->dialect == DIALECT_FX && starts_with(weight->name, "p_"));
    if (!view->base)
        return !weight->data->file_is_missing && is_parameter;
    Opening opening = opening_of(view);
    double largest = fmax(opening.most, -opening.least);
    bool is_vector = view->shape.rank == 1;
    // A new model's gains are all 1, and its biases all 0.
    if (opening.least == opening.most && is_parameter && is_vector &&
        (largest == 0 || largest == 1))
        return true;
    // A table of sines or cosines reaches exactly 1.
    if (largest >= LARGEST_LEARNED ||
        (!(is_named && is_vector) && (largest == 1 || starts_with_level_row(view))))
        return false;
    int told = 0;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (view->shape.dims[axis] < SHORTEST_TOLD)
            continue;
        if (!is_irregular(roughness_along(view, axis), is_parameter))
            return false;
        told++;
    }
    return told || is_named || (is_parameter && !opening.is_monotone);
}

// An exporter numbers the weights that it has folded, such as val_47 or mul_3, anew for each graph.
static bool is_numbered(Model *model, const char *name)
{
    int stem = (int)strcspn(name, "_");
    return model->dialect == DIALECT_ONNX &&
           (starts_with(name, "onnx::") || starts_with(name, "val_") ||
            (strspn(name + stem, "_0123456789") == strlen(name + stem) &&
             (schema_of(arena_format(&model->arena, "aten.%.*s.default", stem, name)) ||
              schema_of(arena_format(&model->arena, "aten.%.*s.Tensor", stem, name)))));
}

// One that is numbered is known by the module that reads it, and its place among those of that
// module.
static const char *name_of(Model *model, const Value *weight, WeightUse use, Map *taken)
{
    const Nodes *nodes = &model->graph->nodes;
    if (!is_numbered(model, weight->name))
        return weight->label;
    const Scope *scope =
        use.first && use.first <= nodes->count ? nodes->items[use.first - 1]->scope : NULL;
    return map_claim_name(&model->arena, taken,
                          arena_format(&model->arena, "%s.unnamed", scope ? scope->path : ""));
}

static Values in_reading_order(Arena *arena, const Model *model)
{
    Values weights = {0};
    bool *is_listed = NEW_ARRAY(arena, bool, model->value_count);
    EACH (node, model->graph->nodes)
        EACH_OPERAND (operand, *node)
            if (operand->data && !is_listed[operand->id]) {
                is_listed[operand->id] = true;
                PUSH(arena, weights, operand);
            }
    EACH (weight, model->graph->weights)
        if (!is_listed[(*weight)->id])
            PUSH(arena, weights, *weight);
    return weights;
}

typedef struct SortedWeights {
    Map learned, constants; // by name
} SortedWeights;

static SortedWeights sort_weights(Arena *arena, Model *model)
{
    SortedWeights sorted = {0};
    Map taken = {0};
    const WeightUse *uses = weight_uses(arena, model);
    Values weights = in_reading_order(arena, model);
    EACH (weight, weights)
        if (is_learned(model, *weight))
            map_put(arena, &sorted.learned, name_of(model, *weight, uses[(*weight)->id], &taken),
                    *weight);
        else
            map_put(arena, &sorted.constants, (*weight)->label, *weight);
    return sorted;
}

// One that is a constant in the other model stays, so that the two are compared.
static size_t forget(Model *model, const Map *learned, const Map *others_constants)
{
    size_t count = 0;
    EACH (entry, *learned) {
        Value *weight = entry->value;
        View view = weight->data->view;
        if (weight->data->recipe || map_get(others_constants, entry->key))
            continue;
        weight->data = data_meta(&model->arena, view.dtype, &view.shape,
                                 recipe_of_original(&model->arena, entry->key, &view.shape));
        weight->folded = false;
        count++;
    }
    return count;
}

size_t weights_forget_learned(Model *a, Model *b)
{
    Arena scratch = {0};
    SortedWeights of_a = sort_weights(&scratch, a), of_b = sort_weights(&scratch, b);
    size_t in_a = forget(a, &of_a.learned, &of_b.constants),
           in_b = forget(b, &of_b.learned, &of_a.constants);
    arena_free(&scratch);
    return MAX(in_a, in_b);
}
