#include "cli/report/history.h"
#include "cli/again.h"
#include "cli/report/tokens.h"
#include "ir/snapshot.h"

static bool protect_dumps(Invocation *call, const History *history)
{
    EACH (file, history->files)
        if (call->output && paths_are_one_file(*file, call->output))
            return FAIL(&call->error,
                        "%s: this is one of the files being read; choose another name for -o",
                        call->output);
    return true;
}

typedef struct Comparisons {
    Invocation *call;
    History *history;
    Text verdict; // on the first step that changed the numbers, or else the first left unchecked
    ExitCode code;
} Comparisons;

static void record_numbers(Comparisons *all, Step *step, const EquivalenceReport *report)
{
    Invocation *call = all->call;
    Arena *arena = &all->history->arena;
    const Region *first = equivalence_first_finding(report->found);
    Text text = {0};
    equivalence_put_verdict(&text, report->found, false);
    step->numbers = (StepNumbers){text_finish(&text, arena), equivalence_holds(report->found),
                                  first ? arena_string(arena, first->a->name) : NULL,
                                  first ? arena_string(arena, first->b->name) : NULL};
    ExitCode code = worse_exit_code(exit_code_of_equivalence(call, report->found), all->code);
    if (code != all->code) {
        text_free(&all->verdict);
        put_equivalence(&all->verdict, call, step_title(step), report);
    }
    all->code = code;
}

// Comparing fills in types, which the next structural diff must not see.
static bool compare_step(void *context, Step *step, const Model *model, const GraphDiff *diff)
{
    Comparisons *all = context;
    if (!diff)
        return true;
    Model *a = model_snapshot(diff->a), *b = model_snapshot(model);
    Equivalence found = {0};
    if (compare_numbers(all->call, a, b, &found))
        record_numbers(all, step, &(EquivalenceReport){&found, a, b});
    equivalence_free(&found);
    model_free(b);
    model_free(a);
    return !all->call->error.failed;
}

static bool write_report(Invocation *call, const History *history, const Trail *trail, Text *text)
{
    HistoryReport report = {
        history, trail, wants_color(call), call->quiet, call->max_tokens, command_unlimited(call)};
    if (report.max_tokens)
        report.max_tokens = MAX(1, report.max_tokens - estimate_tokens(text->chars, text->length));
    Text steps = {0};
    (call->format == FORMAT_JSON       ? report_history_json
     : call->format == FORMAT_MARKDOWN ? report_history_markdown
                                       : report_history_text)(&steps, &report);
    text_add(text, steps.chars);
    text_free(&steps);
    return write_result(call, text);
}

static ExitCode exit_code_of(const Invocation *call, const History *history, const Trail *trail)
{
    if (!call->numeric &&
        (trail ? trail_change_count(trail) : history_count(history, STEP_CHANGED)))
        return EXIT_FINDINGS;
    bool compared_any =
        history_count(history, STEP_CHANGED) || history_count(history, STEP_UNCHANGED);
    return history_is_complete(history) || (call->allow_partial && compared_any) ? EXIT_CLEAN
                                                                                 : EXIT_INCOMPLETE;
}

ExitCode diff_history(Invocation *call)
{
    if (call->sizes.dims.count || call->sizes.shapes.count) {
        error_set(&call->error, "--shape and --dim go with two graphs, and not with a folder");
        return EXIT_ERROR;
    }
    if (call->value && call->numeric) {
        error_set(&call->error, "--value and --numeric do not go together");
        return EXIT_ERROR;
    }
    History history;
    Trail *trail = call->value ? NEW(&call->arena, Trail) : NULL;
    Comparisons all = {call, &history};
    StepObserver observer = {call->numeric ? compare_step : NULL, &all};
    Error *error = &call->error;
    bool done = history_open(&history, call->operands[0], &call->warnings, error) &&
                (trail ? history_follow(&history, call->value, trail, error)
                       : history_walk(&history, observer, error)) &&
                !error->failed && protect_dumps(call, &history) &&
                write_report(call, &history, trail, &all.verdict);
    ExitCode code =
        done ? worse_exit_code(exit_code_of(call, &history, trail), all.code) : EXIT_ERROR;
    text_free(&all.verdict);
    history_free(&history);
    return code;
}
