// A pass of the user's own: a command that reads one ONNX file and writes another.
#include "ir/labels.h"
#include "ir/load.h"
#include "ir/onnx/onnx.h"
#include "ir/verify.h"
#include "passes/inherit.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/wait.h>

enum { COMMAND }; // the options

// The shell finds the user's folder for temporary files, as the library reads no environment.
static const char *make_folder(PassRun *run)
{
    char path[PATH_MAX];
    FILE *output = popen("mktemp -d \"${TMPDIR:-/tmp}/irlens-XXXXXX\" 2>/dev/null", "r");
    size_t length = output ? fread(path, 1, sizeof path, output) : 0;
    if (output && pclose(output) == 0 && length)
        return path_absolute(&run->scratch, arena_substring(&run->scratch, path, length - 1));
    error_set(run->error, "cannot make a temporary folder; set TMPDIR to one that can be written");
    return NULL;
}

// Bare if it can be, so that it also serves inside the command's own quotes.
static void add_path(Text *script, const char *path)
{
    bool is_bare = true;
    for (const char *c = path; *c; c++)
        is_bare &= is_word_char(*c) || strchr("/.-", *c);
    text_add(script, is_bare ? "" : "'");
    for (const char *c = path; *c; c++)
        text_add(script, *c == '\'' ? "'\\''" : (char[]){*c, '\0'});
    text_add(script, is_bare ? "" : "'");
}

static const char *script_for(Arena *arena, const char *command, const char *in, const char *out)
{
    if (!strstr(command, "{in}") && !strstr(command, "{out}"))
        command = arena_format(arena, "%s {in} {out}", command);
    Text script = {0};
    text_add(&script, "exec >&2; "); // standard output is for our results
    for (const char *c = command; *c; c++)
        if (starts_with(c, "{in}") || starts_with(c, "{out}")) {
            add_path(&script, starts_with(c, "{in}") ? in : out);
            c = strchr(c, '}');
        } else {
            text_add_char(&script, *c);
        }
    return text_finish(&script, arena);
}

static bool run_command(PassRun *run, const char *in, const char *out)
{
    const char *command = run->options[COMMAND].text;
    int status = system(script_for(&run->scratch, command, in, out));
    if (status < 0)
        return FAIL(run->error, "cannot start a shell: %s", strerror(errno));
    if (WIFSIGNALED(status))
        return FAIL(run->error, "'%s' was ended by signal %d", command, WTERMSIG(status));
    if (WEXITSTATUS(status))
        return FAIL(run->error, "'%s' failed with exit status %d", command, WEXITSTATUS(status));
    return path_exists(out) || FAIL(run->error, "'%s' wrote no model to {out}", command);
}

// What the model held stays in its arena, and the file stays mapped after it has been removed.
static bool read_back(PassRun *run, const char *path)
{
    Model *model = run->model;
    const char *own_path = model->path;
    size_t own_files = model->files.count;
    Bytes bytes;
    model->path = path; // external data is beside it
    memset(&model->opsets, 0, sizeof model->opsets);
    memset(&model->functions, 0, sizeof model->functions);
    if (model_map_file(model, path, &bytes, run->error) && !onnx_recognise(bytes))
        error_set(run->error, bytes.size ? "it is not an ONNX model" : "it is empty");
    bool is_read = !run->error->failed && onnx_read(model, bytes, run->error);
    model->path = own_path;
    if (is_read) {
        model_label_values(model);
        if (model_verify(model, run->error))
            model_require_weight_files(model, run->error);
    }
    model->files.count = own_files;
    return !run->error->failed ||
           FAIL_AT(run->error, "what '%s' wrote", run->options[COMMAND].text);
}

static void exec_in(PassRun *run, const char *folder)
{
    Model *model = run->model;
    const char *in = path_join(&run->scratch, folder, "in.onnx"),
               *out = path_join(&run->scratch, folder, "out.onnx");
    file_announce(folder, CREATION_TEMPORARY);
    file_announce(in, CREATION_TEMPORARY);
    file_announce(out, CREATION_TEMPORARY);
    if (!onnx_save(model, in, ONNX_SIZE_LIMIT, run->error) || !run_command(run, in, out))
        return;
    Model before = *model; // only to be read: the arena stays with `model`
    if (read_back(run, out))
        pass_inherit(run, &before);
}

static void exec(PassRun *run)
{
    if (!run->options[COMMAND].text[0])
        error_set(run->error, "it needs a command, as in exec{cmd=onnxslim {in} {out}}");
    if (run->model->dialect != DIALECT_ONNX)
        error_set(run->error, "it hands over an ONNX file, and this is a PyTorch graph");
    const char *folder = run->error->failed ? NULL : make_folder(run);
    if (!folder)
        return;
    exec_in(run, folder);
    folder_remove(folder);
}

const Pass EXEC_PASS = {"exec",
                        "runs a command of yours on the model, as an ONNX file",
                        "changed",
                        exec,
                        {{"cmd", .text = ""}}};
