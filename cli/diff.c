#include "cli/cli.h"

static ExitCode diff(Invocation *call)
{
    error_set(&call->error, "diff is not written yet");
    return EXIT_ERROR;
}

const Command DIFF_COMMAND = {"diff",
                              "A [B]",
                              "what changed between two graphs, or along a folder of dumps",
                              "-o --format --value --max-tokens",
                              diff,
                              "text json markdown"};
