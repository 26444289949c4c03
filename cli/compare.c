#include "cli/cli.h"

static ExitCode compare(Invocation *call)
{
    error_set(&call->error, "compare is not written yet");
    return EXIT_ERROR;
}

const Command COMPARE_COMMAND = {
    "compare",     "A B",   "compare two sets of tensors; B is the reference",
    "-o --format", compare, "text json"};
