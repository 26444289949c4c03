#include "cli/cli.h"

#include "cli/process.h"
#include "ir/load.h"
#include "ir/snapshot.h"
#include "passes/dump_folder.h"

#include <stdlib.h>

typedef struct Optimising {
    Invocation *call;
    DumpFolder *folder; // NULL if there are no dumps
    Text table;
    Model *before; // with --verify, the model as the last pass left it
    Text verdict;  // on the first pass that changed the numbers, or else the first left unchecked
    ExitCode code;
} Optimising;

// Comparing fills in types, so it works on copies.
static void verify_pass(Optimising *job, const Model *model, const PassReport *report)
{
    Invocation *call = job->call;
    Model *after = model_snapshot(model);
    Equivalence found = {0};
    if (compare_numbers(call, NULL, report->pass->name, job->before, after, &found)) {

        ExitCode code =
            worse_exit_code(exit_code_of_equivalence(&found, call->allow_partial), job->code);
        if (report->changed_count || !equivalence_holds(&found)) {
            text_add(&job->table, "; ");
            equivalence_put_verdict(&job->table, &found, wants_color(call));
        }
        if (code != job->code) {
            text_free(&job->verdict);
            put_equivalence(
                &job->verdict, call,
                arena_format(&call->arena, "pass %zu, %s", report->number, report->pass->name),
                &(EquivalenceReport){&found, job->before, after});
        }
        job->code = code;
    }
    equivalence_free(&found);
    model_free(job->before);
    job->before = after;
}

static void note_pass(void *context, Model *model, const PassReport *report)
{
    Optimising *job = context;
    const char *file = NULL;
    if (job->folder && job->call->dump_changed && !report->changed_count)
        dump_folder_skip(job->folder, model, report);
    else if (job->folder)
        file = dump_folder_add(job->folder, model, report);
    text_format(&job->table, "%-24s %6zu nodes  ", file ? file : report->pass->name,
                report->nodes_after);
    pass_report_describe(&job->table, report, job->before ? 0 : 1);
    if (job->before)
        verify_pass(job, model, report);
    text_add_char(&job->table, '\n');
}

static bool run_passes(Optimising *job, const Pipeline *pipeline)
{
    Invocation *call = job->call;
    const char *dump_dir = call->dump_dir ? call->dump_dir : getenv("IRLENS_DUMP_DIR");
    DumpFolder folder;
    job->folder = dump_dir && dump_dir[0] ? &folder : NULL;
    job->before = call->verify ? model_snapshot(call->model) : NULL;
    process_keep_results(job->folder); // the dumps before a pass that fails are wanted most
    if (job->folder)
        dump_folder_open(&folder, dump_dir, call->model, &call->warnings);
    text_format(&job->table, "%-24s %6zu nodes\n",
                job->folder && folder.index ? "000_input.irl" : "input",
                model_node_count(call->model));
    bool ran = pipeline_run(pipeline, call->model, &call->cpu, (PassObserver){note_pass, job},
                            &call->warnings, &call->error);
    if (job->folder)
        dump_folder_close(&folder, call->model);
    job->folder = NULL;
    model_free(job->before);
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
    Optimising job = {call};
    bool shows_history = call->output || call->dump_dir || call->verify;
    bool done = flags_agree(call) &&
                pipeline_parse(&call->arena, call->passes, &pipeline, &call->error) &&
                load_model(call) && model_require_arguments(call->model, &call->error) &&
                model_require_unchanged_weights(call->model, &call->error) &&
                protect_inputs(call) && compute(call, NULL, NULL) && run_passes(&job, &pipeline);
    if (done && call->output && job.code == EXIT_FINDINGS)
        warn(&call->warnings, "%s is not written, as a pass changed the numbers", call->output);
    else if (done && (call->output || !shows_history))
        done = write_model(call);
    if (done && call->verify && job.code == EXIT_CLEAN)
        text_add(&job.verdict, "no pass changed the numbers\n");
    done = done && write_standard_output(&job.verdict, &call->error) &&
           (!shows_history || call->quiet || write_standard_output(&job.table, &call->error));
    text_free(&job.verdict);
    text_free(&job.table);
    return done ? job.code : EXIT_ERROR;
}

const Command OPT_COMMAND = {"opt", "MODEL", "run passes, with a dump after each",
                             "-o --passes --dump-dir --dump-changed --verify --inputs --dtype "
                             "--runner --step --seed --allow-partial --shape --dim",
                             opt};
