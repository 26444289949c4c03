#include "cli/cli.h"

#include "cli/process.h"
#include "ir/load.h"
#include "ir/snapshot.h"
#include "passes/dump_folder.h"

#include <stdlib.h>

typedef struct Progress {
    Invocation *call;
    DumpFolder *folder; // NULL if there are no dumps
    Text table;
    Model *before; // with --verify, the model as the last pass left it
    Text verdict;  // on the first pass that changed the numbers, or else the first left unchecked
    ExitCode code;
    bool lost_dumps;
} Progress;

// Comparing fills in types, so it works on copies.
static void verify_pass(Progress *progress, const Model *model, const PassReport *report)
{
    Invocation *call = progress->call;
    Model *after = model_snapshot(model);
    Equivalence found = {0};
    if (compare_numbers(call, progress->before, after, &found)) {

        ExitCode code =
            worse_exit_code(exit_code_of_equivalence(&found, call->allow_partial), progress->code);
        if (report->changed_count || !equivalence_holds(&found)) {
            text_add(&progress->table, "; ");
            equivalence_put_verdict(&progress->table, &found, wants_color(call));
        }
        if (code != progress->code) {
            text_free(&progress->verdict);
            put_equivalence(
                &progress->verdict, call,
                arena_format(&call->arena, "pass %zu, %s", report->number, report->pass->name),
                &(EquivalenceReport){&found, progress->before, after});
        }
        progress->code = code;
    }
    equivalence_free(&found);
    model_free(progress->before);
    progress->before = after;
}

static void note_pass(void *context, Model *model, const PassReport *report)
{
    Progress *progress = context;
    const char *file = NULL;
    if (progress->folder && progress->call->dump_changed && !report->changed_count)
        dump_folder_skip(progress->folder, model, report);
    else if (progress->folder)
        file = dump_folder_add(progress->folder, model, report);
    text_format(&progress->table, "%-24s %6zu nodes  ", file ? file : report->pass->name,
                report->nodes_after);
    pass_report_describe(&progress->table, report, progress->before ? 0 : 1);
    if (progress->before)
        verify_pass(progress, model, report);
    text_add_char(&progress->table, '\n');
}

static bool run_passes(Progress *progress, const Pipeline *pipeline)
{
    Invocation *call = progress->call;
    const char *dump_dir = call->dump_dir ? call->dump_dir : getenv("IRLENS_DUMP_DIR");
    DumpFolder folder;
    progress->folder = dump_dir && dump_dir[0] ? &folder : NULL;
    progress->before = call->verify ? model_snapshot(call->model) : NULL;
    process_keep_results(progress->folder); // the dumps before a pass that fails are wanted most
    if (progress->folder)
        dump_folder_open(&folder, dump_dir, call->model, &call->warnings);
    text_format(&progress->table, "%-24s %6zu nodes\n",
                progress->folder && folder.index ? "000_input.irl" : "input",
                model_node_count(call->model));
    bool ran = pipeline_run(pipeline, call->model, &call->cpu, (PassObserver){note_pass, progress},
                            &call->warnings, &call->error);
    if (progress->folder)
        dump_folder_close(&folder, call->model);
    progress->lost_dumps = call->dump_dir && progress->folder && folder.has_failed_to_write;
    progress->folder = NULL;
    model_free(progress->before);
    return ran;
}

static bool flags_agree(Invocation *call)
{
    if (call->inputs && !call->verify)
        return FAIL(&call->error, "--inputs is for --verify, which is not given");
    return !call->dump_changed || call->dump_dir || getenv("IRLENS_DUMP_DIR") ||
           FAIL(&call->error, "--dump-changed needs --dump-dir DIR");
}

// Standard output gets the IR, unless a flag asks for something else. Then it gets the history.
static ExitCode opt(Invocation *call)
{
    Pipeline pipeline;
    Progress progress = {call};
    bool shows_history = call->output || call->dump_dir || call->verify;
    bool done =
        flags_agree(call) && pipeline_parse(&call->arena, call->passes, &pipeline, &call->error) &&
        load_model(call) && model_require_arguments(call->model, &call->error) &&
        protect_inputs(call) && compute(call, NULL, NULL) && run_passes(&progress, &pipeline);
    if (done && call->output && progress.code == EXIT_FINDINGS)
        warn(&call->warnings, "%s is not written, as a pass changed the numbers", call->output);
    else if (done && (call->output || !shows_history))
        done = write_model(call);
    if (done && call->verify && progress.code == EXIT_CLEAN)
        text_add(&progress.verdict, "no pass changed the numbers\n");
    done = done && write_standard_output(&progress.verdict, &call->error) &&
           (!shows_history || call->quiet || write_standard_output(&progress.table, &call->error));
    if (done && progress.lost_dumps)
        done = FAIL(&call->error, "%s: not all of the dumps could be written", call->dump_dir);
    text_free(&progress.verdict);
    text_free(&progress.table);
    return done ? progress.code : EXIT_ERROR;
}

const Command OPT_COMMAND = {"opt", "MODEL", "run passes, with a dump after each",
                             "-o --passes --dump-dir --dump-changed --verify --inputs --dtype "
                             "--runner --step --seed --allow-partial --shape --dim",
                             opt};
