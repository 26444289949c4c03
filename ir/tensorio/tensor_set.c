// A set keeps its tensors in the order in which they were added, with an index by name. No name is
// there twice.
#include "ir/tensorio/tensor_set.h"

void tensor_set_free(TensorSet *set)
{
    arena_free(&set->arena);
    *set = (TensorSet){0};
}

bool tensor_set_add(TensorSet *set, const char *name, Data *data)
{
    if (tensor_set_find(set, name))
        return false;
    NamedTensor tensor = {arena_string(&set->arena, name), data};
    PUSH(&set->arena, set->tensors, tensor);
    map_put(&set->arena, &set->by_name, tensor.name, data);
    return true;
}

Data *tensor_set_find(const TensorSet *set, const char *name)
{
    return map_get(&set->by_name, name);
}
