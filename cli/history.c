#include "cli/cli.h"

ExitCode diff_history(Invocation *call)
{
    error_set(&call->error, "diff of a folder is not written yet");
    return EXIT_ERROR;
}
