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
#include "ir/walk.h"

#include <math.h>

enum { SHORTEST_TOLD = 8 };   // along a shorter axis, chance often looks like order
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

// Three elements that are not all different count for nothing, so a mask has no turns to show.
static bool is_irregular_along(const View *view, int axis)
{
    View starts = *view;
    starts.shape.dims[axis] -= 2;
    int64_t count = shape_count(&starts.shape), samples = MIN(count, MOST_SAMPLED);
    int distinct = 0, turning = 0;
    for (int64_t i = 0; i < samples; i++) {
        // With a prime for its step, the sample does not stay in one column.
        int64_t at = view_locate(&starts, starts.shape.rank, i * INT64_C(2654435761) % count);
        double x = view_at(view, at).f, y = view_at(view, at + view->strides[axis]).f,
               z = view_at(view, at + 2 * view->strides[axis]).f;
        distinct += x != y && y != z && x != z;
        turning += x != z && (y - x) * (z - y) < 0;
    }
    // A small sample is allowed one standard deviation of its own.
    return distinct > samples / 4 && turning >= LEAST_TURNING * distinct - sqrt(distinct) / 2;
}

static double largest_sampled(const View *view)
{
    double largest = 0;
    for (int64_t i = 0, count = MIN(shape_count(&view->shape), MOST_SAMPLED); i < count; i++)
        largest = fmax(largest, fabs(view_get(view, i).f));
    return largest;
}

static bool is_learned(const Value *weight)
{
    const View *view = &weight->data->view;
    if (!dtype_is_float(view->dtype) || !shape_is_static(&view->shape) ||
        !shape_count(&view->shape))
        return false;
    bool is_named = is_named_as_learned(weight->label);
    if (!view->base)
        return weight->data->is_meta && is_named;
    double largest = largest_sampled(view);
    if (largest >= LARGEST_LEARNED)
        return false;
    // A new model's gains are all 1 and its biases all 0.
    if (view->shape.rank == 1 && is_named)
        return true;
    int told = 0;
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->shape.dims[axis] >= SHORTEST_TOLD && (told++, !is_irregular_along(view, axis)))
            return false;
    // A table of sines or cosines reaches exactly 1.
    return largest != 1 && (told || is_named);
}

// An exporter numbers the weights that it has transposed, and anew for each graph. Such a one is
// known by the module that reads it, and its place among those of that module.
static const char *name_of(Model *model, const Value *weight, WeightUse use, Map *taken)
{
    const Nodes *nodes = &model->graph->nodes;
    if (!starts_with(weight->name, "onnx::") && !starts_with(weight->name, "val_"))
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
        if (is_learned(*weight))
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
