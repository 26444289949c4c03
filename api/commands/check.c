// `check`: finds the graph, loads the capture, judges each of its steps, and reports on the worst.
#include "api/commands/check.h"
#include "api/commands/document.h"
#include "api/options/again.h"
#include "ir/base/extension.h"
#include "ir/base/readings.h"
#include "ir/diff/identity.h"
#include "ir/load.h"
#include "judge/check/series.h"
#include "judge/extract/folder.h"

// An engine may keep its token ids without a batch axis, or in fewer bits.
static bool have_same_numbers(const Data *a, const Data *b)
{
    if (!data_is_readable(a) || !data_is_readable(b) ||
        shape_count(&a->view.shape) != shape_count(&b->view.shape))
        return false;
    bool are_integers = !dtype_is_float(a->view.dtype) && !dtype_is_float(b->view.dtype);
    Arena scratch = {0};
    const Data *alike = data_reshaped(
        &scratch, are_integers ? data_copy(&scratch, &a->view, b->view.dtype) : a, &b->view.shape);
    bool are_same = data_equal(alike, b);
    arena_free(&scratch);
    return are_same;
}

static bool add_inputs_to_step(Invocation *call, const TensorSet *inputs, TensorSet *capture)
{
    size_t found = 0;
    EACH (input, call->model->graph->inputs) {
        const char *name = (*input)->name;
        Data *data = tensor_set_find(inputs, name);
        found += data != NULL;
        if (!data || tensor_set_add(capture, name, data))
            continue;
        Data *own = tensor_set_find(capture, name);
        if (have_same_numbers(own, data))
            own->view = data->view;
        else
            return FAIL(&call->error, "%s: its '%s' is not the one in %s", inputs->path, name,
                        capture->path);
    }
    return found || FAIL(&call->error, "%s: none of its tensors is named as an input of %s",
                         inputs->path, call->model->path);
}

// Some tools save the inputs apart from what they computed.
static bool add_inputs(Checking *job, const TensorSteps *given)
{
    Invocation *call = job->call;
    size_t count = given->sets.count;
    if (count != job->capture->sets.count)
        return FAIL(&call->error, "%s: it has %zu step%s, and %s has %zu; choose one with --step",
                    call->inputs, count, plural((int64_t)count), job->capture->path,
                    job->capture->sets.count);
    omit_all(&job->capture->arena, &job->capture->omissions, &given->omissions);
    for (size_t i = 0; i < count && !call->error.failed; i++) {
        const TensorSet *inputs = given->sets.items[i];
        TensorSet *capture = job->capture->sets.items[i];
        if (given->is_series && job->capture->is_series && inputs->step != capture->step)
            return FAIL(
                &call->error, "%s: it has a step %lld where %s has %lld; choose one with --step",
                call->inputs, (long long)inputs->step, capture->path, (long long)capture->step);
        add_inputs_to_step(call, inputs, capture);
    }
    return !call->error.failed;
}

static void free_reports(void *checking)
{
    Checking *job = checking;
    EACH (report, job->reports)
        check_report_free(report);
    job->reports.count = 0;
}

static CheckOptions options_of(const Checking *job)
{
    const Invocation *call = job->call;
    bool draws = call->format == FORMAT_HTML;
    return (CheckOptions){call->precision, &call->compare.options.tolerances,
                          call->compare.map ? &call->compare.options.names : NULL,
                          call->drift || draws,
                          draws ? MAX(1, MOST_PORTRAITS / job->capture->sets.count) : 0};
}

static bool check_on(void *context, const Backend *backend, Error *error)
{
    Checking *job = context;
    Invocation *call = job->call;
    EACH (step, job->capture->sets) {
        call->progress.step = job->reports.count;
        call->progress.steps = job->capture->sets.count;
        PUSH(&call->arena, job->reports, (CheckReport){0});
        CheckReport *report = &job->reports.items[job->reports.count - 1];
        CheckOptions options = options_of(job);
        options.request = job->packing ? job->packing->requests.items[call->progress.step] : NULL;
        options.earlier = job->reports.items;
        options.earlier_count = job->packing ? 0 : job->reports.count - 1;
        model_check(call->model, *step, backend, options, report);
        if (report->matching.map_error)
            return FAIL(error, "%s", report->matching.map_error);
        if (backend_failed(backend)) {
            free_reports(job);
            break;
        }
    }
    return true;
}

// A misspelt name would leave a contract unchecked, and say nothing.
static bool require_named_values(Invocation *call, const CheckReports *reports)
{
    Map judged = {0};
    EACH (report, *reports) {
        if (report->mismatch)
            return true;
        EACH (j, report->values)
            map_put(&call->arena, &judged, j->value->name, j);
    }
    const char *stray = tolerances_stray_name(&call->compare.options.tolerances, &judged);
    return !stray ||
           FAIL(&call->error, "%s: a flag names '%s', but no captured result has that name",
                call->model->path, stray);
}

static ExitCode write_report(Invocation *call, const CheckReports *reports)
{
    call->mismatch = first_mismatch(&call->arena, reports);
    size_t worst = worst_step(reports, call->allow_partial);
    ExitCode code = exit_code_of_check(&reports->items[worst], call->allow_partial);
    ReportStyle style = {call->model, worst};
    const char *capture = call->operands[call->operands[1] ? 1 : 0];
    if (!call->lent[0].is_rewritten && !case_folder_model(&call->arena, capture))
        style.extract_flags = extract_flags(call, capture);
    Document *document = document_for(call);
    if (call->format == FORMAT_JSON || call->json)
        json_of_check(document, reports);
    if (call->json)
        report_json(call->json, document);
    if (call->format != FORMAT_JSON)
        document_of_check(document, reports, &style);
    return write_document(call, document, code);
}

static const char *graph_of(Invocation *call, const char *folder, Error *problem)
{
    TensorSteps steps = {0};
    const char *named =
        tensor_steps_load(&steps, folder, &(TensorHints){.has_step = true, .step = FIRST_STEP},
                          problem)
            ? graph_named_by(&call->arena, &steps)
            : NULL;
    tensor_steps_free(&steps);
    return named;
}

// A capture says where its graph is, or else has it inside, as ONNX's test data does.
static bool load_graph_of(Invocation *call, const char *folder)
{
    if (!path_is_folder(folder))
        return FAIL(&call->error,
                    "%s: this is no folder of a capture, so an operand is missing: irlens check "
                    "MODEL TENSORS",
                    folder);
    Error problem = {0}; // raw elements can be read only once the graph gives their types
    const char *extracted = case_folder_model(&call->arena, folder);
    const char *graph = extracted ? extracted : graph_of(call, folder, &problem),
               *onnx = path_join(&call->arena, folder, "model.onnx"),
               *program = path_join(&call->arena, folder, "model.pt2");
    if (graph && !path_exists(graph))
        return FAIL(&call->error,
                    "%s: its graph, %s, is not there; name that first: irlens check MODEL TENSORS",
                    folder, graph);
    if (!graph && path_exists(onnx) == path_exists(program) && problem.failed)
        return FAIL(&call->error, "%s", problem.text);
    if (!graph && path_exists(onnx) == path_exists(program))
        return FAIL(&call->error,
                    "%s: this capture does not say which graph it is of; name that first: irlens "
                    "check MODEL TENSORS",
                    folder);
    call->model = own_model(call, model_load(graph               ? graph
                                             : path_exists(onnx) ? onnx
                                                                 : program,
                                             &call->error));
    return call->model && model_apply_sizes(call->model, &call->sizes, &call->error);
}

static bool find_inputs(Checking *job)
{
    Invocation *call = job->call;
    const TensorSteps *given = call->inputs ? load_inputs(call, call->model) : NULL;
    return (given || !call->inputs) &&
           unpack_requests(call->model, job->capture, given, options_of(job).map, &job->packing,
                           &call->error) &&
           (!given || job->packing || add_inputs(job, given));
}

bool checking_load(Checking *job, const char *capture)
{
    Invocation *call = job->call;
    if (model_require_weight_files(call->model, &call->error) && load_name_map(call))
        job->capture = load_steps(call, capture_to_judge(&call->arena, capture));
    return job->capture &&
           require_captured_model(job->capture, call->model, call->lent[0].is_rewritten,
                                  call->cpu.threads, &call->error) &&
           find_inputs(job);
}

static bool require_same_checkpoint(const Checking *job)
{
    Invocation *call = job->call;
    bool *is_confirmed = NEW_ARRAY(&call->arena, bool, call->model->value_count);
    EACH (report, job->reports)
        mark_confirmed_weights(call->model, report, is_confirmed);
    return require_captured_checkpoint(job->capture, call->model, is_confirmed, &call->error);
}

bool checking_judge(Checking *job)
{
    return compute(job->call, check_on, job) && require_same_checkpoint(job) &&
           require_named_values(job->call, &job->reports);
}

Checking *checking_new(Invocation *call)
{
    Checking *job = invocation_own(call, sizeof *job, free_reports);
    job->call = call;
    return job;
}

// Of a capture that was not judged, it would say nothing true.
static bool save_map(Invocation *call, const CheckReports *reports)
{
    if (!call->saved_map)
        return true;
    if (first_mismatch(&call->arena, reports)) {
        warn(&call->warnings, "%s is not written, as the capture fits no values", call->saved_map);
        return true;
    }
    Text text = {0};
    put_map(&text, call->model, reports);
    return write_map(call, &text);
}

static ExitCode check(Invocation *call)
{
    if (call->max_tokens && call->format == FORMAT_JSON)
        return REFUSE(call, "--max-tokens does not go with --format json; leave one out");
    call->progress.reports_when_interrupted = true;
    const char *capture = call->operands[call->operands[1] ? 1 : 0];
    if (!(call->operands[1] ? load_model(call) : load_graph_of(call, capture)))
        return EXIT_ERROR;
    Checking *job = checking_new(call);
    bool checked =
        checking_load(job, capture) && protect_inputs(call) && protect_from_map(call) &&
        checking_judge(job) &&
        check_series(call->model, job->capture, options_of(job), job->reports.items, &call->error);
    return checked && save_map(call, &job->reports) ? write_report(call, &job->reports)
                                                    : EXIT_ERROR;
}

const Command CHECK_COMMAND = {"check",
                               "[MODEL] TENSORS",
                               "judge each value that a framework really produced",
                               "-o --format --max-tokens --precision --allow-partial --inputs "
                               "--dim --map --save-map --drift " TENSOR_FLAG_NAMES
                               " " TOLERANCE_FLAG_NAMES,
                               check,
                               "text json markdown html junit"};
