// `compare`: pairs two sets of tensors by name or by their numbers, and holds each pair to a
// tolerance.
#include "api/commands/document.h"
#include "report/compare_report.h"

// A tolerance for a misspelt name would leave its tensor held to another. Polygraphy only warns.
static bool require_known_names(Invocation *call, const Comparison *comparison)
{
    const Tolerances *asked = &call->compare.options.tolerances;
    const char *stray = tolerances_stray_name(asked, &comparison->names);
    if (!stray)
        return true;
    const char *problem =
        arena_format(&call->arena, "%s: a flag names '%s', but no tensor has that name",
                     call->operands[0], stray);
    if (asked->like != LIKE_POLYGRAPHY)
        return FAIL(&call->error, "%s", problem);
    warn(&call->warnings, "%s", problem);
    return true;
}

static ExitCode exit_code_of(const Invocation *call, const Comparison *comparison)
{
    const size_t *counts = comparison->counts;
    if (counts[PAIR_FAILED])
        return EXIT_FINDINGS;
    bool is_partial =
        counts[PAIR_UNCHECKED] || comparison->unpaired.count || comparison->omissions.count;
    bool is_empty = !counts[PAIR_PASSED] && !counts[PAIR_MEASURED];
    return is_empty || comparison->is_lost || (is_partial && !call->allow_partial) ? EXIT_INCOMPLETE
                                                                                   : EXIT_CLEAN;
}

static ExitCode judge_and_report(Invocation *call, Comparison *comparison)
{
    CompareOptions *options = &call->compare.options;
    options->threads = call->cpu.threads;
    comparison_judge(comparison, options);

    Text text = {0};
    ExitCode code = exit_code_of(call, comparison);
    Document *document = document_for(call);
    if (call->format == FORMAT_JSON)
        json_of_compare(document, comparison);
    else
        document_of_comparison(document, comparison, options);
    put_document(&text, call, document, code);
    if (!draw_pictures(call, comparison, &text)) {
        text_free(&text);
        return EXIT_ERROR;
    }
    return write_result(call, &text) ? code : EXIT_ERROR;
}

static void release_comparison(void *comparison)
{
    arena_free(&((Comparison *)comparison)->arena);
}

Comparison *pair_operands(Invocation *call)
{
    const TensorSteps *a = load_steps(call, call->operands[0]),
                      *b = a ? load_steps(call, call->operands[1]) : NULL;
    if (!b)
        return NULL;
    Comparison *comparison = invocation_own(call, sizeof *comparison, release_comparison);
    return comparison_pair(comparison, a, b, &call->compare.options, &call->error) ? comparison
                                                                                   : NULL;
}

static bool save_map(Invocation *call, const Comparison *comparison)
{
    if (!call->saved_map)
        return true;
    Text text = {0};
    put_map_of_comparison(&text, comparison);
    return write_map(call, &text);
}

static ExitCode compare(Invocation *call)
{
    if (!check_picture_flags(call) || !load_name_map(call))
        return EXIT_ERROR;
    if (call->picture.logits && call->saved_map)
        return REFUSE(call, "--save-map does not go with --logits; leave one out");
    if (call->picture.logits)
        return compare_logits(call);
    warn_of_idle_flags(call);
    CompareOptions *options = &call->compare.options;
    options->pairs_by_numbers = !call->compare.map && !options->names.rules.count &&
                                options->tolerances.like == LIKE_IRLENS;
    Comparison *comparison = pair_operands(call);
    return comparison && compute(call, NULL, NULL) && require_known_names(call, comparison) &&
                   protect_from_map(call) && save_map(call, comparison)
               ? judge_and_report(call, comparison)
               : EXIT_ERROR;
}

const Command COMPARE_COMMAND = {"compare",
                                 "A B",
                                 "compare two sets of tensors; B is the reference",
                                 "-o --format --all --allow-partial --save-map " COMPARE_FLAG_NAMES
                                 " " PICTURE_FLAG_NAMES " " TENSOR_FLAG_NAMES,
                                 compare,
                                 "text json markdown html junit"};
