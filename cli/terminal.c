// Standard output, standard error and the environment.
#include "cli/cli.h"
#include "ir/base/readings.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

void complain(const char *kind, const char *text)
{
    progress_erase();
    Text line = {0};
    text_add_printable(&line, text);
    fprintf(stderr, "irlens: %s: %s\n", kind, line.chars ? line.chars : "");
    text_free(&line);
}

static void print_warning(void *context, const char *text)
{
    (void)context;
    complain("warning", text);
}

static bool shows_color(void)
{
    const char *refusal = getenv("NO_COLOR");
    return isatty(STDOUT_FILENO) && !(refusal && refusal[0]) && !same(getenv("TERM"), "dumb");
}

void terminal_attach(Invocation *call)
{
    char path[PATH_MAX];
    if (!path_is_stream("/dev/stdout") && realpath("/dev/stdout", path))
        call->printed_to = arena_string(&call->arena, path);
    if (call->color == COLOR_AUTO && !call->output && shows_color())
        call->color = COLOR_ALWAYS;
    call->default_dump_dir = getenv("IRLENS_DUMP_DIR");
    call->warnings.report = call->quiet ? NULL : print_warning;
    call->watcher = progress_watcher(call);
}

bool write_standard_output(const Text *text, Error *error)
{
    progress_erase();
    if (readings_hold(error) &&
        ((text->length && fwrite(text->chars, 1, text->length, stdout) != text->length) ||
         fflush(stdout) != 0))
        error_set(error, "cannot write to standard output: %s", strerror(errno));
    return !error->failed;
}
