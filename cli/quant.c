#include "cli/cli.h"

static ExitCode quant(Invocation *call)
{
    error_set(&call->error, "quant is not written yet");
    return EXIT_ERROR;
}

const Command QUANT_COMMAND = {"quant",       "TENSORS", "what each number format would lose",
                               "-o --format", quant,     "text json"};
