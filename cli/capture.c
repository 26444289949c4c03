// `irlens capture` hands over to the Python package, since only that can run a framework.
#include "cli/cli.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

// The package runs irlens to read inputs, and should find this build even if it is not on PATH.
static void name_this_program(void)
{
    char path[4096] = {0};
    if (readlink("/proc/self/exe", path, sizeof path - 1) > 0)
        setenv("IRLENS", path, 0);
}

static ExitCode capture(Invocation *call)
{
    char program[] = "irlens-capture";
    VEC(char *) arguments = {0};
    PUSH(&call->arena, arguments, program);
    for (char **argument = call->unparsed; *argument; argument++)
        PUSH(&call->arena, arguments, *argument);
    PUSH(&call->arena, arguments, NULL);

    name_this_program();
    execvp(program, arguments.items);
    error_set(&call->error,
              "capture needs %s, which %s; in irlens's source folder, run: pip install "
              "'./python[torch]', or [onnxruntime] or [pipeline]",
              program,
              errno == ENOENT ? "is not on PATH"
                              : arena_format(&call->arena, "cannot be run (%s)", strerror(errno)));
    return EXIT_ERROR;
}

const Command CAPTURE_COMMAND = {"capture", "MODEL", "record a model's values in a real framework",
                                 NULL, capture};
