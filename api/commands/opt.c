// `opt`: runs passes, with a dump after each, and with --verify judges what each did to the
// numbers.
#include "api/invocation.h"

#include "ir/load.h"
#include "ir/snapshot.h"
#include "passes/dump_folder.h"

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
            equivalence_put_verdict(&job->table, &found);
        }
        if (code != job->code) {
            text_free(&job->verdict);
            put_equivalence(
                &job->verdict,
                arena_format(&call->arena, "pass %zu, %s", report->number, report->pass->name),
                &(EquivalenceReport){&found, job->before, after}, call->quiet);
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

static void release_optimising(void *optimising)
{
    Optimising *job = optimising;
    text_free(&job->verdict);
    text_free(&job->table);
    model_free(job->before);
}

static Optimising *optimising_new(Invocation *call)
{
    Optimising *job = invocation_own(call, sizeof *job, release_optimising);
    job->call = call;
    return job;
}

static void release_dumps(void *folder)
{
    dump_folder_free(folder);
}

const char *dump_dir_of(const Invocation *call)
{
    const char *folder = call->dump_dir ? call->dump_dir : call->default_dump_dir;
    return folder && folder[0] ? folder : NULL;
}

static bool optimise(Optimising *job, const Pipeline *pipeline)
{
    Invocation *call = job->call;
    const char *dump_dir = dump_dir_of(call);
    DumpFolder *folder = job->folder =
        dump_dir ? invocation_own(call, sizeof *folder, release_dumps) : NULL;
    job->before = call->verify ? model_snapshot(call->model) : NULL;
    if (folder)
        dump_folder_open(folder, dump_dir, call->model, &call->warnings);
    text_format(&job->table, "%-24s %6zu nodes\n",
                folder && folder->index ? "000_input.irl" : "input", model_node_count(call->model));
    bool ran = pipeline_run(pipeline, call->model, &call->cpu, (PassObserver){note_pass, job},
                            &call->warnings, &call->error);
    if (folder)
        dump_folder_close(folder, call->model);
    return ran;
}

bool run_passes(Invocation *call, const Pipeline *pipeline)
{
    return optimise(optimising_new(call), pipeline);
}

static bool flags_agree(Invocation *call)
{
    if (call->inputs && !call->verify)
        return FAIL(&call->error, "--inputs is for --verify, which is not given");
    return !call->dump_changed || call->dump_dir || call->default_dump_dir ||
           FAIL(&call->error, "--dump-changed needs --dump-dir DIR");
}

// Standard output gets the IR, unless a flag asks for something else. Then it gets the history.
static ExitCode opt(Invocation *call)
{
    Pipeline pipeline;
    if (!flags_agree(call) ||
        !pipeline_parse(&call->arena, call->passes, &pipeline, &call->error) || !load_model(call) ||
        !model_require_arguments(call->model, &call->error) ||
        !model_require_unchanged_weights(call->model, &call->error) || !protect_inputs(call) ||
        !compute(call, NULL, NULL))
        return EXIT_ERROR;
    Optimising *job = optimising_new(call);
    if (!optimise(job, &pipeline))
        return EXIT_ERROR;
    bool shows_history = call->output || call->dump_dir || call->verify;
    if (call->output && job->code == EXIT_FINDINGS)
        warn(&call->warnings, "%s is not written, as a pass changed the numbers", call->output);
    else if ((call->output || !shows_history) && !write_model(call))
        return EXIT_ERROR;
    if (call->verify && job->code == EXIT_CLEAN)
        text_add(&job->verdict, "no pass changed the numbers\n");
    put_unmarked(&call->printed, job->verdict.chars, job->verdict.length, wants_color(call));
    if (shows_history && !call->quiet)
        put_unmarked(&call->printed, job->table.chars, job->table.length, wants_color(call));
    return job->code;
}

const Command OPT_COMMAND = {"opt", "MODEL", "run passes, with a dump after each",
                             "-o --passes --dump-dir --dump-changed --verify --inputs --dtype "
                             "--runner --step --seed --allow-partial --shape --dim",
                             opt};
