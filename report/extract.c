// What `extract` says of a case: whether it reproduces the finding, and how to run it.
#include "report/extract.h"

#include "judge/extract/folder.h"
#include "report/check_report.h"

static const Judgement *judgement_in_folder(const ExtractReport *report)
{
    return report_judgement_of(report->check, report->original->value->name);
}

bool extract_reproduces(const ExtractReport *report)
{
    return !report->has_capture || judgements_agree(report->original, judgement_in_folder(report));
}

static void put_verdict_and_cause(Text *out, const Judgement *j)
{
    text_add(out, j ? verdict_name(j->verdict) : "nothing");
    if (j && j->cause.kind)
        text_format(out, " (%s: %s)", cause_noun(&j->cause), cause_kind_name(j->cause.kind));
}

static void put_outcome(Text *out, const ExtractReport *report)
{
    const Judgement *original = report->original;
    if (!report->has_capture) {
        text_add(out, "no capture was given, so the inputs and both outputs are the reference "
                      "runtime's own\n");
        return;
    }
    bool reproduces = extract_reproduces(report);
    text_add(out,
             reproduces ? "checked by itself, it is still " : "not reproduced: by itself it is ");
    put_verdict_and_cause(out, judgement_in_folder(report));
    if (!reproduces) {
        text_add(out, ", and in the whole model ");
        put_verdict_and_cause(out, original);
    }
    if (original->origin)
        put(out, "; the fault is in '%s', so extract that", original->origin->name);
    text_add(out, "\n");
}

static void put_cut(Text *out, const ExtractReport *report)
{
    const Shape *whole = &report->original->captured.shape;
    if (!report->kept) {
        if (report->tried_to_minimize && !verdict_is_finding(report->original->verdict))
            text_add(out, "not minimized: it is no finding, so there is no fault to keep\n");
        else if (report->tried_to_minimize)
            text_add(out, "not minimized: no cut that was tried keeps both the expected elements "
                          "and the verdict with its cause\n");
        return;
    }
    text_add(out, "minimized to [");
    for (int axis = 0; axis < whole->rank; axis++) {
        Window kept = report->kept[axis];
        text_add(out, axis ? ", " : "");
        if (kept.length == whole->dims[axis])
            text_add(out, ":");
        else
            text_format(out, "%lld:%lld", (long long)kept.start,
                        (long long)kept.start + kept.length);
    }
    put_line(out, "] of the output: %s of %s",
             grouped(shape_count(&case_actual(report->extracted)->view.shape)),
             counted(shape_count(whole), "element"));
}

static void put_commands(Text *out, const ExtractReport *report, const char *folder)
{
    Arena scratch = {0};
    folder = folder[0] == '-' ? arena_format(&scratch, "./%s", folder) : folder;
    text_add(out, "    irlens check ");
    text_add_shell_word(out, folder);
    text_format(out, "%s\n    python ", report->check_flags);
    text_add_shell_word(out,
                        same(folder, ".") ? CASE_SCRIPT : path_join(&scratch, folder, CASE_SCRIPT));
    text_add(out, "\n");
    arena_free(&scratch);
}

void report_extract_text(Text *out, const ExtractReport *report)
{
    const Graph *graph = report->extracted->model->graph;
    put_line(out, "wrote '%s' to %s: %s, %s, %s", report->original->value->name, report->folder,
             counted(graph->nodes.count, "node"), counted(graph->inputs.count, "input"),
             counted(graph->weights.count, "weight"));
    put_cut(out, report);
    put_outcome(out, report);
    put_commands(out, report, report->folder);
}

static void put_files(Text *out, const Model *model)
{
    text_add(out, "\n| file | holds |\n|---|---|\n");
    if (model->dialect == DIALECT_ONNX)
        text_add(out, "| `" CASE_ONNX "` | the nodes, with their weights |\n"
                      "| `" CASE_TEST_DATA "` | the inputs, and the expected output |\n"
                      "| `" CASE_ACTUAL "` | the actual output |\n");
    else
        text_add(out, "| `" CASE_TEXT "` | the nodes, as irlens reads them |\n"
                      "| `" CASE_EXPECTED "` | the expected output |\n");
    if (model->dialect == DIALECT_FX && model->graph->weights.count)
        text_add(out, "| `" CASE_WEIGHTS "` | the weights |\n");
    text_add(out, "| `" CASE_CAPTURE "` | the inputs and the actual output, as captured |\n");
}

void report_extract_readme(Text *out, const ExtractReport *report)
{
    Document document = {0};
    Text finding = {0};
    bool is_onnx = report->model->dialect == DIALECT_ONNX;
    text_add(out, "# ");
    put_markdown_code(out, printable(&document.arena, report->original->value->name), false);
    text_add(out, " of ");
    put_markdown_code(out, printable(&document.arena, after_last(report->source, '/')), false);
    text_add(out, "\n\nirlens cut this case out of that model, and says of it:\n\n");
    CheckReport check = *report->check;
    document_of_check(&document, &(CheckReports){&check, 1}, &(ReportStyle){report->model});
    report_text(&finding, &document);
    document_free(&document);
    put_cut(&finding, report);
    put_outcome(&finding, report);
    put_lines_after(out, "    ", finding.chars); // code in Markdown, whatever they hold
    text_free(&finding);
    text_format(out, "\nTo judge the captured output again, and to run the nodes in %s:\n\n",
                is_onnx ? "ONNX Runtime" : "PyTorch");
    put_commands(out, report, ".");
    text_format(out,
                "\nThe script needs %s, and takes %s. The expected\n"
                "output has each node computed in double, and rounded once to its dtype.\n",
                is_onnx ? "`onnx` and `onnxruntime`" : "`torch` and `safetensors`",
                is_onnx ? "an execution provider" : "a device");
    if (report->kept)
        text_add(out, "\nThe actual output is a part of what the kernel gave for the whole "
                      "tensors. A fault that depends on\ntheir shape may not occur in a run of "
                      "these smaller ones.\n");
    put_files(out, report->model);
}
