#include "cli/report/history.h"
#include "cli/cli.h"

static bool protect_dumps(Invocation *call, const History *history)
{
    EACH (file, history->files)
        if (call->output && paths_are_one_file(*file, call->output))
            return FAIL(&call->error,
                        "%s: this is one of the files being read; choose another name for -o",
                        call->output);
    return true;
}

// This run again, without its limit.
static const char *whole_command(Invocation *call)
{
    Text text = {0};
    text_add(&text, call->operands[0][0] == '-' ? "irlens diff ./" : "irlens diff ");
    text_add_shell_word(&text, call->operands[0]);
    if (call->value) {
        text_add(&text, " --value=");
        text_add_shell_word(&text, call->value);
    }
    text_add(&text, call->format == FORMAT_JSON ? " --format json" : "");
    return text_finish(&text, &call->arena);
}

static bool write_report(Invocation *call, const History *history, const Trail *trail)
{
    HistoryReport report = {
        history, trail, wants_color(call), call->quiet, call->max_tokens, whole_command(call)};
    Text text = {0};
    (call->format == FORMAT_JSON       ? report_history_json
     : call->format == FORMAT_MARKDOWN ? report_history_markdown
                                       : report_history_text)(&text, &report);
    return write_result(call, &text);
}

static ExitCode exit_code_of(const Invocation *call, const History *history, const Trail *trail)
{
    if (trail ? trail_change_count(trail) : history_count(history, STEP_CHANGED))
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
    History history;
    Trail *trail = call->value ? NEW(&call->arena, Trail) : NULL;
    Error *error = &call->error;
    bool done = history_open(&history, call->operands[0], &call->warnings, error) &&
                (trail ? history_follow(&history, call->value, trail, error)
                       : history_walk(&history, (StepObserver){0}, error)) &&
                protect_dumps(call, &history) && write_report(call, &history, trail);
    ExitCode code = done ? exit_code_of(call, &history, trail) : EXIT_ERROR;
    history_free(&history);
    return code;
}
