// One step's check, from end to end: bind, the walk, and what only the verdicts together can show.
//
// A model's file may not say what its custom operators write. Most write nothing, and taking them
// so leaves every reader of their operands to be checked. But a finding may then be only the effect
// of a write, so it stands only if it is found without them too.
#include "ir/fx/writes.h"
#include "judge/check/walk.h"
#include "judge/requests/requests.h"
#include "runtime/infer.h"

const char *verdict_name(Verdict verdict)
{
    static const char *const NAMES[] = {"ok",       "wrong",     "imprecise",
                                        "overflow", "inherited", "unchecked"};
    return NAMES[verdict];
}

static void check_as_it_stands(Check check, CheckReport *report)
{
    Arena *arena = &report->arena;
    const Backend *backend = check.backend;
    model_infer_types(check.model, backend, (Inference){0});
    const char *stated = map_get(&check.capture->metadata, PRECISION_KEY);
    if (!check.options.precision && stated && precision_parse(stated, &report->stated, &(Error){0}))
        check.options.precision = report->stated;
    report->settings = settings_of(check.capture, check.options.precision);
    report->device = arena_string(arena, backend->name);
    report->product = backend->product ? arena_string(arena, backend->product) : NULL;
    report->step = check.capture->step;
    report->request = check.options.request;
    omit_all(arena, &report->omissions, &check.capture->omissions);

    report->matching = bind_capture(arena, check.model, check.capture, check.options.map, backend);
    EACH (key, report->matching.keys)
        if (!(*key)->way)
            PUSH(arena, report->unmatched, (*key)->name);
    bool is_finished = report->matching.mismatch || walk_graph(&check, report);
    if (is_finished)
        reject_if_mismatched(&check, report);
    if (report->mismatch)
        return;
    note_what_is_lacking(check.model, report);
    EACH (judged, report->values)
        report->counts[judged->verdict]++;
    if (report->request)
        withdraw_doubtful_findings(report);
    if (is_finished && report->matching.counts[WAY_UNDISTURBED] && !backend_failed(backend))
        judge_undisturbed(&check, report);
}

static void check_assuming(void (*assume)(Assumption *, Model *), Check check, CheckReport *report)
{
    Assumption assumption = {0};
    assume(&assumption, check.model);
    check_as_it_stands(check, report);
    assumption_end(&assumption);
}

void model_check(Model *model, const TensorSet *capture, const Backend *backend,
                 CheckOptions options, CheckReport *report)
{
    Check check = {model, capture, backend, options};
    const Node *writer = model_doubtful_writer(model);
    if (!writer) {
        check_as_it_stands(check, report);
        return;
    }
    check_assuming(assume_nothing_is_written, check, report);
    const size_t *counts = report->counts;
    if ((report->mismatch || counts[VERDICT_WRONG] || counts[VERDICT_IMPRECISE] ||
         counts[VERDICT_OVERFLOW]) &&
        !backend_failed(backend)) {
        check_report_free(report);
        check_assuming(assume_caller_sees_no_write, check, report);
    }
    // A kernel that missed a real write would fit too, so nothing here is a pass.
    if (!report->counts[VERDICT_UNCHECKED] && !report->mismatch)
        omit(&report->arena, &report->omissions, writer->op,
             "the file does not say which operands it writes");
}

void mark_confirmed_weights(const Model *model, const CheckReport *report, bool *marks)
{
    Arena scratch = {0};
    bool *leads_to_pass = NEW_ARRAY(&scratch, bool, model->value_count),
         *has_failed = NEW_ARRAY(&scratch, bool, model->value_count);
    EACH (judged, report->values)
        (judged->verdict == VERDICT_OK ? leads_to_pass : has_failed)[judged->value->id] = true;
    // The walk goes on from what was captured, so a pass says nothing of what lies before that.
    for (size_t i = model->graph->nodes.count; i-- > 0;) {
        const Node *node = model->graph->nodes.items[i];
        if (node_has_marked_result(node, leads_to_pass) &&
            !node_has_marked_result(node, has_failed))
            node_mark_uses(node, leads_to_pass);
    }
    EACH (weight, model->graph->weights)
        marks[(*weight)->id] |= leads_to_pass[(*weight)->id];
    arena_free(&scratch);
}

void check_report_free(CheckReport *report)
{
    arena_free(&report->arena);
    *report = (CheckReport){0};
}
