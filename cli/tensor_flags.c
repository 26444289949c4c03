#include "cli/flags.h"

const Flag TENSOR_FLAGS[] = {{0}};

bool load_steps(Invocation *call, const char *path, TensorSteps *steps)
{
    return tensor_steps_load(steps, path, &call->tensor.hints, &call->error);
}
