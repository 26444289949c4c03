#include "cli/cli.h"

static ExitCode show(Invocation *call)
{
    error_set(&call->error, "show is not written yet");
    return EXIT_ERROR;
}

const Command SHOW_COMMAND = {"show",        "TENSORS", "shapes, statistics and values",
                              "-o --format", show,      "text json"};
