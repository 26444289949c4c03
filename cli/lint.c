#include "cli/cli.h"

static ExitCode lint(Invocation *call)
{
    error_set(&call->error, "lint is not written yet");
    return EXIT_ERROR;
}

const Command LINT_COMMAND = {
    "lint", "MODEL",    "list everything that is wrong with a graph", "-o --format --shape --dim",
    lint,   "text json"};
