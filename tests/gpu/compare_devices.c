// Holds a GPU against the CPU on recorded operator tests: compare_devices CASE_FOLDER...
// With --tiles first, the CPU takes the GPU's place, and computes everything in tiny tiles.
// It is one process, since opening a GPU takes far longer than a case.
//
// A folder has a `model`, and a `capture` to run it on and to check.
#include "ir/load.h"
#include "ir/tensorio/test_data.h"
#include "judge/check/check.h"
#include "runtime/cpu/cpu.h"
#include "runtime/device/device.h"
#include "runtime/run.h"
#include "runtime/tensor/noise.h"

#include <stdio.h>

// Each result is rounded from doubles that differ in their last bits, so a few land on the next
// number, and later nodes carry that on. In f64 those last bits are the result.
#define ROUNDINGS_APART 8.0
#define F64_TOLERANCE 1e-12

enum { TINY_BLOCK = 12 };

typedef struct Comparison {
    const Backend *cpu;
    char **folders;
    int count, differing;
} Comparison;

static double largest_finite(const View *view)
{
    double largest = 0;
    for (int64_t i = 0; i < shape_count(&view->shape); i++)
        largest =
            is_finite(view_get(view, i).f) ? fmax(largest, fabs(view_get(view, i).f)) : largest;
    return largest;
}

static bool tensors_agree(const Data *actual, const Data *expected)
{
    if (!actual || data_equal(actual, expected))
        return actual != NULL;
    const View parts[] = {view_as_pairs(actual->view), view_as_pairs(expected->view)}, *a = parts,
               *b = parts + 1;
    if (!dtype_is_float(b->dtype) || a->dtype != b->dtype || !shapes_equal(&a->shape, &b->shape))
        return false;
    double allowed =
        fmax(ROUNDINGS_APART * format_unit(format_of(b->dtype)), F64_TOLERANCE) * largest_finite(b);
    for (int64_t i = 0; i < shape_count(&b->shape); i++) {
        double got = view_get(a, i).f, wanted = view_get(b, i).f;
        if (got != wanted && !(isnan(got) && isnan(wanted)) && !(fabs(got - wanted) <= allowed))
            return false;
    }
    return true;
}

static void compare_runs(Model *model, const TensorSet *inputs, const Backend *gpu,
                         const Backend *cpu, Error *difference)
{
    TensorSet actual = {0}, expected = {0};
    Error on_gpu = {0}, on_cpu = {0};
    model_run(model, gpu, inputs, false, &actual, &on_gpu);
    model_run(model, cpu, inputs, false, &expected, &on_cpu);
    if (!same(on_gpu.text, on_cpu.text))
        error_set(difference, "the GPU says '%s', and the CPU '%s'", on_gpu.text, on_cpu.text);
    EACH (tensor, expected.tensors)
        if (!tensors_agree(tensor_set_find(&actual, tensor->name), tensor->data))
            error_set(difference, "'%s' has other elements", tensor->name);
    tensor_set_free(&expected);
    tensor_set_free(&actual);
}

static void compare_checks(Model *model, const TensorSet *capture, const Backend *gpu,
                           const Backend *cpu, Error *difference)
{
    CheckReport actual = {0}, expected = {0};
    model_check(model, capture, gpu, (CheckOptions){0}, &actual);
    model_check(model, capture, cpu, (CheckOptions){0}, &expected);
    if (actual.values.count != expected.values.count)
        error_set(difference, "the reports have different lengths");
    for (size_t i = 0; i < expected.values.count && !difference->failed; i++) {
        const Judgement *got = &actual.values.items[i], *wanted = &expected.values.items[i];
        // The resolution holds the device's budget, which a verdict alone would not.
        if (got->verdict != wanted->verdict ||
            (wanted->verdict == VERDICT_OK &&
             fabs(got->resolution - wanted->resolution) > 0.01 * wanted->resolution))
            error_set(difference, "'%s' is %s at a resolution of %g, and on the CPU %s at %g",
                      wanted->value->name, verdict_name(got->verdict), got->resolution,
                      verdict_name(wanted->verdict), wanted->resolution);
    }
    check_report_free(&expected);
    check_report_free(&actual);
}

static bool compare_case(const char *folder, const Backend *gpu, const Backend *cpu)
{
    Arena arena = {0};
    Error difference = {0};
    TensorSet tensors = {0};
    Model *model = model_load(arena_format(&arena, "%s/model", folder), &difference);
    if (model &&
        tensor_set_load(&tensors, arena_format(&arena, "%s/capture", folder), &difference) &&
        test_data_name_by_place(&tensors, model->graph, &difference)) {
        compare_runs(model, &tensors, gpu, cpu, &difference);
        compare_checks(model, &tensors, gpu, cpu, &difference);
    }
    if (difference.failed)
        printf("%s: %s\n", folder, difference.text);
    tensor_set_free(&tensors);
    model_free(model);
    arena_free(&arena);
    return !difference.failed;
}

static bool compare_all(void *context, const Backend *gpu, Error *error)
{
    (void)error;
    Comparison *comparison = context;
    for (int i = 0; i < comparison->count && !backend_failed(gpu); i++)
        comparison->differing += !compare_case(comparison->folders[i], gpu, comparison->cpu);
    return true;
}

int main(int count, char **arguments)
{
    Backend cpu = cpu_backend(0), tiled = cpu;
    tiled.block_elements = TINY_BLOCK;
    bool in_tiles = same(arguments[1], "--tiles");
    Comparison comparison = {&cpu, arguments + 1 + in_tiles, count - 1 - in_tiles};
    Error error = {0};
    if (in_tiles) {
        compare_all(&comparison, &tiled, &error);
    } else if (!device_compute((DeviceChoice){DEVICE_KIND_CUDA, ANY_ORDINAL}, &cpu, compare_all,
                               &comparison, &(Warnings){0}, &error)) {
        printf("%s\n", error.text);
        return 2;
    }
    printf("%d of %d agree\n", comparison.count - comparison.differing, comparison.count);
    return comparison.differing || !comparison.count;
}
