// Takes a graph in IR text through shape inference, a run, a check of that run, and the passes.
#include "ir/load.h"
#include "ir/text/ir_text.h"
#include "ir/walk.h"
#include "judge/check/check.h"
#include "passes/pipeline.h"
#include "runtime/cpu/cpu.h"
#include "runtime/infer.h"
#include "runtime/inputs.h"
#include "runtime/run.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_WORK = 1 << 20, WORK_OF_A_CALL = 256 };

static Backend cpu;
static int64_t work_left;

static bool afford(int64_t work)
{
    work_left -= MIN(work, MOST_WORK) + WORK_OF_A_CALL;
    return work_left > 0;
}

static void *allocate(const Backend *backend, size_t size)
{
    return afford((int64_t)(size / sizeof(Cell))) ? cpu.allocate(backend, size) : NULL;
}

static bool launch(const Backend *backend, Kernel kernel, const void *args, int64_t items)
{
    return afford(items) && cpu.launch(backend, kernel, args, items);
}

Backend frugal_backend(void)
{
    Backend backend = cpu = cpu_backend(1);
    backend.allocate = allocate;
    backend.launch = launch;
    work_left = MOST_WORK;
    return backend;
}

typedef struct Survey {
    Symbols *symbols;
    bool is_small;
} Survey;

static Dim open_size(void *context, const char *name)
{
    (void)context;
    (void)name;
    return DEFAULT_OPEN_SIZE;
}

static void survey_values(Survey *survey, const Values *values)
{
    EACH (value, *values) {
        double count = 1;
        for (int axis = 0; *value && axis < (*value)->type.shape.rank; axis++) {
            Dim dim =
                dim_substitute(survey->symbols, (*value)->type.shape.dims[axis], open_size, NULL);
            count *= dim_is_known(dim) ? fmax(fabs((double)dim), 1) : DEFAULT_OPEN_SIZE;
        }
        survey->is_small &= count <= MOST_ELEMENTS;
    }
}

static bool infers_small_values(Model *model)
{
    Backend backend = frugal_backend();
    EACH_GRAPH (graph, model) // otherwise a false type could pass for what was inferred
        EACH_VALUE (value, graph)
            if (value->producer || (graph != model->graph && !value->data))
                value->type = TYPE_UNKNOWN;
    model_infer_types(model, &backend, (Inference){0});
    Survey survey = {&model->symbols, true};
    EACH_GRAPH (graph, model) {
        survey_values(&survey, &graph->inputs);
        EACH (node, graph->nodes)
            survey_values(&survey, &(*node)->outputs);
    }
    return survey.is_small;
}

static void expect_inferred_types(const Model *model, const TensorSet *results)
{
    Arena arena = {0};
    EACH (node, model->graph->nodes)
        EACH (result, (*node)->outputs) {
            const Data *data = *result ? tensor_set_find(results, (*result)->name) : NULL;
            Type computed = data ? data_type(data) : TYPE_UNKNOWN;
            if (data)
                expect(!types_conflict(&computed, &(*result)->type),
                       "a result has the type that was inferred", node_text(&arena, *node));
        }
    arena_free(&arena);
}

static void expect_no_alarm(Model *model, const TensorSet *results)
{
    Backend backend = frugal_backend();
    CheckReport report = {0};
    model_check(model, results, &backend, (CheckOptions){0}, &report);
    EACH (judged, report.values)
        if (judged->verdict == VERDICT_WRONG && judged->value->producer &&
            isfinite(judged->witness.captured - judged->witness.exact)) // or it did not fit
            expect(false, "check finds nothing wrong with our own run",
                   node_text(&report.arena, judged->value->producer));
    check_report_free(&report);
}

// So that there is a finding to explain.
static void check_spoilt(Model *model, const TensorSet *results)
{
    const Graph *graph = model->graph;
    const Value *output = graph->outputs.count ? graph->outputs.items[0] : NULL;
    Data *data = output && output->producer ? tensor_set_find(results, output->name) : NULL;
    if (!data || !data_is_readable(data) || !shape_count(&data->view.shape))
        return;
    Backend backend = frugal_backend();
    CheckReport report = {0};
    *data = *data_random(&report.arena, data->view.dtype, &data->view.shape, 0, 0);
    model_check(model, results, &backend, (CheckOptions){.drift = true, .portraits = 1}, &report);
    check_report_free(&report);
}

static void run_and_check(Model *model, bool spoils)
{
    Backend backend = frugal_backend();
    Error error = {0};
    TensorSet inputs = {.path = "inputs"}, results = {.path = "results"};
    if (interface_is_supported(model, &error) &&
        inputs_generate(model, &backend, 0, &inputs, &(Warnings){0}, &error) &&
        model_run(model, &backend, &inputs, true, &results, &error)) {
        expect_inferred_types(model, &results);
        (spoils ? check_spoilt : expect_no_alarm)(model, &results);
    }
    tensor_set_free(&results);
    tensor_set_free(&inputs);
}

static void run_passes(Model *model, const char *passes)
{
    Backend backend = frugal_backend();
    Error error = {0};
    Pipeline pipeline;
    expect(pipeline_parse(&model->arena, passes, &pipeline, &error), "passes parse", error.text);
    if (!pipeline_run(&pipeline, model, &backend, (PassObserver){0}, &(Warnings){0}, &error))
        expect(!strstr(error.text, "broke the graph"), "a pass leaves a valid graph", error.text);
    else if (model_has_small_tensors(model))
        expect_text_round_trip(model);
}

void fuzz_graph(Bytes input)
{
    // To do everything to each input would be slow, so its length chooses.
    static const char *const PIPELINES[] = {DEFAULT_PIPELINE, "decompose,convert-precision",
                                            DEFAULT_PIPELINE, "fake-quant{activations=int8}",
                                            DEFAULT_PIPELINE};
    Error error = {0};
    Model *model = ir_recognise(input) ? model_load(scratch_write("input", input), &error) : NULL;
    if (model && model_has_small_tensors(model) && model_require_weight_files(model, &error) &&
        infers_small_values(model)) {
        run_and_check(model, input.size % 4 == 0);
        run_passes(model, PIPELINES[input.size % COUNT_OF(PIPELINES)]);
    }
    model_free(model);
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void __real_operators_index(Arena *arena, Map *index);
void __wrap_operators_index(Arena *arena, Map *index);

// Each frame makes its own, which under the sanitizers would be most of a small graph's time.
void __wrap_operators_index(Arena *arena, Map *index)
{
    static Arena lasting;
    static Map shared;
    (void)arena;
    if (!shared.count)
        __real_operators_index(&lasting, &shared);
    *index = shared;
}
// NOLINTEND(bugprone-reserved-identifier)
