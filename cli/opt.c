#include "cli/cli.h"
#include "passes/dump_folder.h"

#include <stdlib.h>

typedef struct History {
    DumpFolder *folder; // NULL if there are no dumps
    Text table;
} History;

static void note_pass(void *context, Model *model, const PassReport *report)
{
    History *history = context;
    const char *file = history->folder ? dump_folder_add(history->folder, model, report) : NULL;
    text_format(&history->table, "%-24s %6zu nodes  ", file ? file : report->pass->name,
                report->nodes_after);
    pass_report_describe(&history->table, report, 1);
    text_add_char(&history->table, '\n');
}

static bool run_passes(Invocation *call, const Pipeline *pipeline, Text *table)
{
    const char *dump_dir = call->dump_dir ? call->dump_dir : getenv("IRLENS_DUMP_DIR");
    DumpFolder folder;
    History history = {.folder = dump_dir && dump_dir[0] ? &folder : NULL};
    if (history.folder)
        dump_folder_open(&folder, dump_dir, call->model, &call->warnings);
    text_format(&history.table, "%-24s %6zu nodes\n",
                history.folder && folder.index ? "000_input.irl" : "input",
                model_node_count(call->model));
    bool ran = pipeline_run(pipeline, call->model, &call->cpu, (PassObserver){note_pass, &history},
                            &call->warnings, &call->error);
    if (history.folder)
        dump_folder_close(&folder, call->model);
    *table = history.table;
    return ran;
}

// Standard output gets the IR, unless a flag sends that elsewhere. Then it gets the history.
static ExitCode opt(Invocation *call)
{
    Pipeline pipeline;
    Text table = {0};
    bool done = pipeline_parse(&call->arena, call->passes, &pipeline, &call->error) &&
                load_model(call) && protect_inputs(call) && compute(call, NULL, NULL) &&
                run_passes(call, &pipeline, &table);
    if (done && (call->output || !call->dump_dir))
        done = write_model(call);
    if (done && (call->output || call->dump_dir) && !call->quiet)
        done = write_standard_output(&table, &call->error);
    text_free(&table);
    return done ? EXIT_CLEAN : EXIT_ERROR;
}

const Command OPT_COMMAND = {"opt", "MODEL", "run passes, with a dump after each",
                             "-o --passes --dump-dir --shape --dim", opt};
