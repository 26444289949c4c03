// Loads a model in any format, and holds the printers and the ONNX writer to what was read.
#include "ir/autodeploy/autodeploy.h"
#include "ir/diff/diff.h"
#include "ir/load.h"
#include "ir/onnx/onnx.h"
#include "ir/text/ir_text.h"
#include "ir/walk.h"
#include "passes/lint/lint.h"
#include "tests/fuzz/fuzz.h"

bool model_has_small_tensors(const Model *model)
{
    EACH_DATA (stored, model)
        if (stored->data->view.base && shape_count(&stored->data->view.shape) > MOST_ELEMENTS)
            return false;
    return true;
}

static Model *load_text(const Text *text, Error *error)
{
    return model_load(scratch_write("printed", (Bytes){(const uint8_t *)text->chars, text->length}),
                      error);
}

void expect_text_round_trip(const Model *model)
{
    Text first = {0}, second = {0};
    Error error = {0};
    ir_print(&first, model);
    Model *parsed = load_text(&first, &error);
    if (!parsed)
        fputs(first.chars, stderr);
    expect(parsed != NULL, "printed text parses", error.text);
    ir_print(&second, parsed);
    expect_same_text(first.chars, second.chars, "print, parse and print give the same bytes");
    model_free(parsed);
    text_free(&first);
    text_free(&second);
}

static void expect_no_change(const Model *a, const Model *b, const char *invariant)
{
    GraphDiff diff;
    model_diff(a, b, &diff);
    expect(diff.changes.count == 0, invariant,
           diff.changes.count ? change_kind_name(diff.changes.items->kind) : "");
    diff_free(&diff);
}

static void expect_onnx_reads_back(Model *model)
{
    Error error = {0};
    const char *path = scratch_path("written.onnx");
    if (!onnx_save(model, path, ONNX_SIZE_LIMIT, &error))
        return;
    Model *written = model_load(path, &error);
    expect(written != NULL, "written ONNX loads", error.text);
    model_free(written);
}

static void print_as_autodeploy(const Model *model)
{
    Text text = {0};
    autodeploy_print(&text, model);
    text_free(&text);
}

// It alone takes a graph that does not verify.
static void lint(const char *path)
{
    Model *model = model_load_leniently(path, &(Error){0});
    if (model && model_has_small_tensors(model) && model_require_arguments(model, &(Error){0})) {
        Backend backend = frugal_backend();
        LintReport report;
        model_lint(model, &backend, &report);
        lint_report_free(&report);
    }
    model_free(model);
}

void fuzz_model(Bytes input)
{
    Error error = {0};
    const char *path = scratch_write("input", input);
    Model *model = model_load(path, &error);
    expect(model || starts_with(error.text, path), "a refusal names the file", error.text);
    if (model && model_has_small_tensors(model)) {
        expect_text_round_trip(model);
        expect_no_change(model, model, "a model does not differ from itself");
        print_as_autodeploy(model);
        if (model->dialect == DIALECT_ONNX)
            expect_onnx_reads_back(model);
    }
    model_free(model);
    lint(path);
}
