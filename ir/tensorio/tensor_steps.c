#include "ir/tensorio/tensor_steps.h"

bool tensor_steps_load(TensorSteps *steps, const char *path, const TensorHints *hints, Error *error)
{
    (void)hints;
    steps->path = arena_string(&steps->arena, path);
    TensorSet *set = NEW(&steps->arena, TensorSet);
    PUSH(&steps->arena, steps->sets, set);
    return tensor_set_load(set, path, error);
}

void tensor_steps_free(TensorSteps *steps)
{
    EACH (set, steps->sets)
        tensor_set_free(*set);
    arena_free(&steps->arena);
    *steps = (TensorSteps){0};
}
