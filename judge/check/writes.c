// Checking a model whose file does not say what its custom operators write.
//
// Most write nothing, and taking them so leaves every reader of their operands to be checked. But a
// finding may then be only the effect of a write, so it stands only if it is found without them
// too.
#include "ir/fx/writes.h"
#include "judge/check/walk.h"

static bool objects(const CheckReport *report)
{
    bool found = report->mismatch;
    EACH (judged, report->values)
        found |= verdict_is_finding(judged->verdict);
    return found;
}

static void check_assuming(void (*assume)(Assumption *, Model *), Model *model,
                           const TensorSet *capture, const Backend *backend, CheckOptions options,
                           CheckReport *report)
{
    Assumption assumption = {0};
    assume(&assumption, model);
    check_as_it_stands(model, capture, backend, options, report);
    assumption_end(&assumption);
}

void model_check(Model *model, const TensorSet *capture, const Backend *backend,
                 CheckOptions options, CheckReport *report)
{
    Error error = {0};
    if (options.map && !model_add_parts(model, options.map, capture, backend, &error)) {
        report->mismatch = report->matching.map_error = arena_string(&report->arena, error.text);
        return;
    }
    const Node *writer = model_doubtful_writer(model);
    if (!writer) {
        check_as_it_stands(model, capture, backend, options, report);
        return;
    }
    check_assuming(assume_nothing_is_written, model, capture, backend, options, report);
    if (objects(report) && !backend_failed(backend)) {
        check_report_free(report);
        check_assuming(assume_caller_sees_no_write, model, capture, backend, options, report);
    }
    // A kernel that missed a real write would fit too, so nothing here is a pass.
    if (!report->counts[VERDICT_UNCHECKED] && !report->mismatch)
        omit(&report->arena, &report->omissions, writer->op,
             "the file does not say which operands it writes");
}
