#include "passes/pass.h"

static void exec(PassRun *run)
{
    error_set(run->error, "it is not written yet");
}

const Pass EXEC_PASS = {"exec",
                        "runs a command of yours on the model, as an ONNX file",
                        "changed",
                        exec,
                        {{"cmd", .text = ""}}};
