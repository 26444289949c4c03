// `irlens capture` hands over to the Python package, since only that can run a framework.
#include "cli/cli.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

// NULL where the system does not say.
static const char *this_program(Arena *arena)
{
    char path[4096] = {0};
    return readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? arena_string(arena, path) : NULL;
}

void hand_over_capture(Invocation *call, char **given)
{
    char name[] = "irlens-capture";
    const char *program = name, *self = this_program(&call->arena);
    if (self) {
        // The package runs irlens to read inputs, and should find this one.
        setenv("IRLENS", self, 0);
        // pip puts the two side by side, in a folder that need not be on PATH.
        const char *beside = path_join(&call->arena, path_folder(&call->arena, self), name);
        program = path_exists(beside) ? beside : name;
    }

    VEC(char *) arguments = {0};
    PUSH(&call->arena, arguments, name);
    for (char **argument = given; *argument; argument++)
        PUSH(&call->arena, arguments, *argument);
    PUSH(&call->arena, arguments, NULL);

    execvp(program, arguments.items);
    error_set(&call->error,
              "capture needs %s, which %s; in irlens's source folder, run: pip install "
              "'.[torch]', or [onnxruntime] or [pipeline]",
              program,
              errno == ENOENT && program == name
                  ? "is not on PATH"
                  : arena_format(&call->arena, "cannot be run (%s)", strerror(errno)));
}

const Command CAPTURE_COMMAND = {"capture", "MODEL", "record a model's values in a real framework"};
