#include "api/model.h"
#include "api/report.h"
#include "ir/autodeploy/autodeploy.h"
#include "ir/load.h"
#include "judge/equiv/unstated.h"

typedef struct Pair {
    const irlens_model *a, *b;
} Pair;

typedef struct Differences {
    GraphDiff structure;
    Equivalence numbers;
} Differences;

static void release_differences(void *differences)
{
    Differences *found = differences;
    diff_free(&found->structure);
    equivalence_free(&found->numbers);
}

static bool compare_numbers(Call *call, Model *a, Model *b, Equivalence *found)
{
    return model_require_weight_files(a, &call->error) &&
           model_require_weight_files(b, &call->error) &&
           models_compare_for_callers(a, b, (Stimulus){0}, &call->cpu, &call->warnings, found,
                                      &call->error);
}

static ExitCode diff(Call *call, const void *arguments, irlens_report *report)
{
    const Pair *pair = arguments;
    const Options *options = call->options;
    Model *a = call_model(call, pair->a, "a"), *b = call_model(call, pair->b, "b");
    if (!a || !b)
        return EXIT_ERROR;
    Model *copies[2] = {0};
    if (options->numeric) {
        copies[0] = call_snapshot(call, a);
        copies[1] = call_snapshot(call, b);
    } else if (model_is_from_autodeploy(a) || model_is_from_autodeploy(b)) {
        warn(&call->warnings, AUTODEPLOY_CAVEAT);
    }

    Differences *found = call_own(call, sizeof *found, release_differences);
    model_diff(a, b, &found->structure);
    if (options->numeric && !compare_numbers(call, copies[0], copies[1], &found->numbers))
        return EXIT_ERROR;
    if (report) {
        const EquivalenceReport *numeric =
            options->numeric ? &(EquivalenceReport){&found->numbers, copies[0], copies[1]} : NULL;
        report_whole_diff(&report->text, &found->structure, numeric, &(DiffStyle){0}, false);
        report_whole_diff_json(&report->json, &found->structure, numeric, &(DiffStyle){0});
    }
    return options->numeric ? exit_code_of_equivalence(&found->numbers, options->allow_partial)
                            : exit_code_of_diff(&found->structure, options->allow_partial);
}

irlens_status irlens_diff(irlens_context *context, irlens_model *a, irlens_model *b,
                          irlens_report **report)
{
    return call_for_report(context, diff, &(Pair){a, b}, report);
}
