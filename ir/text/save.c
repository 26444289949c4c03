#include "ir/tensorio/tensor_set.h"
#include "ir/text/ir_text.h"

typedef struct Sidecar {
    const char *path;
    TensorSet tensors;
    Map keys;
    bool needed;
} Sidecar;

const char *ir_sidecar_path(Arena *arena, const char *path)
{
    return arena_format(arena, "%s.safetensors", path_absolute(arena, path));
}

static void collect(void *context, Data *data, const char *owner)
{
    Sidecar *sidecar = context;
    // safetensors would change a dtype under a byte, so those stay in the text.
    bool homeless = !data->file && data_is_readable(data) &&
                    dtype_traits(data->view.dtype).bits >= 8 &&
                    shape_count(&data->view.shape) > MAX_INLINE_ELEMENTS;
    // What is in the file already must go into the one that replaces it.
    if (homeless || (same(data->file, sidecar->path) && data_is_readable(data)))
        tensor_set_add(&sidecar->tensors,
                       map_claim_name(&sidecar->tensors.arena, &sidecar->keys, owner), data);
    sidecar->needed |= homeless;
}

static void plan_sidecar(Sidecar *sidecar, const Model *model, const char *path)
{
    *sidecar = (Sidecar){0};
    sidecar->path = ir_sidecar_path(&sidecar->tensors.arena, path);
    if (!path_is_stream(path)) // a pipe has no place beside it, and gets everything in the text
        model_each_data(model, collect, sidecar);
}

bool ir_needs_sidecar(const Model *model, const char *path)
{
    Sidecar sidecar;
    plan_sidecar(&sidecar, model, path);
    tensor_set_free(&sidecar.tensors);
    return sidecar.needed;
}

bool ir_save(Model *model, const char *path, Error *error)
{
    Sidecar sidecar;
    plan_sidecar(&sidecar, model, path);
    if (sidecar.needed && tensor_set_save(&sidecar.tensors, sidecar.path, error))
        EACH (tensor, sidecar.tensors.tensors) {
            tensor->data->file = model_intern(model, sidecar.path);
            tensor->data->key = model_intern(model, tensor->name);
        }
    tensor_set_free(&sidecar.tensors);
    if (error->failed)
        return false;

    Text text = {0};
    ir_print(&text, model);
    file_write(path, text.chars, text.length, error);
    text_free(&text);
    return !error->failed;
}
