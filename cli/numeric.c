// What `diff --numeric` and `opt --verify` share.
#include "cli/document.h"
#include "ir/load.h"

bool compare_numbers(Invocation *call, Model *a, Model *b, Equivalence *found)
{
    return compare_numbers_on(call, NULL, a, b, found);
}

bool compare_numbers_on(Invocation *call, const TensorSet *examples, Model *a, Model *b,
                        Equivalence *found)
{
    Stimulus stimulus = {call->inputs ? &call->tensors : examples, (uint64_t)call->seed,
                         call->format == FORMAT_HTML ? MOST_PORTRAITS : 0};
    // Each later comparison of a series would only repeat the first one's warnings.
    const Warnings *warnings = call->comparisons++ ? &(Warnings){0} : &call->warnings;
    return model_require_weight_files(a, &call->error) &&
           model_require_weight_files(b, &call->error) &&
           (!call->inputs || call->tensors.path || load_one_input_set(call, a)) &&
           protect_inputs(call) &&
           models_compare(a, b, stimulus, &call->cpu, warnings, found, &call->error);
}

void put_equivalence(Text *out, const Invocation *call, const char *title,
                     const EquivalenceReport *report)
{
    if (call->format == FORMAT_JSON || wants_document(call))
        return;
    bool is_markdown = call->format == FORMAT_MARKDOWN, colored = !is_markdown && wants_color(call);
    // What a model spells stays inside the block: no line of it starts with a backtick.
    text_add(out, is_markdown ? "```text\n" : "");
    if (title) {
        text_add(out, is_markdown ? "after " : "");
        text_add_printable(out, title);
        text_add(out, ": ");
    }
    equivalence_put_verdict(out, report->found, colored);
    text_add_char(out, '\n');
    if (!call->quiet)
        equivalence_put_details(out, report, colored);
    text_add(out, is_markdown ? "```\n\n" : "");
}

ExitCode exit_code_of_equivalence(const Invocation *call, const Equivalence *found)
{
    return equivalence_first_finding(found)                  ? EXIT_FINDINGS
           : equivalence_holds(found) || call->allow_partial ? EXIT_CLEAN
                                                             : EXIT_INCOMPLETE;
}

ExitCode worse_exit_code(ExitCode a, ExitCode b)
{
    static const int GRAVITY[] = {[EXIT_INCOMPLETE] = 1, [EXIT_FINDINGS] = 2, [EXIT_ERROR] = 3};
    return GRAVITY[a] > GRAVITY[b] ? a : b;
}
