#include "ir/tensorio/tensor_set.h"
#include "ir/text/ir_text.h"

#include <inttypes.h>
#include <xxhash.h>

enum { DIGEST_DIGITS = 16 };

typedef struct Sidecar {
    const char *path;
    TensorSet tensors;
    Map keys;
} Sidecar;

const char *ir_sidecar_path(Arena *arena, const char *path)
{
    return arena_format(arena, "%s.safetensors", path_absolute(arena, path));
}

// A later run may replace a sidecar. With the digest of its elements in its key, a tensor is then
// missing from it, and is never taken for another of the same name.
static const char *digest_key(Arena *arena, const char *name, const View *view)
{
    Arena scratch = {0};
    if (!view_is_packed(view))
        view = &data_copy(&scratch, view, view->dtype)->view;
    uint64_t digest =
        XXH3_64bits((const uint8_t *)view->base + dtype_size(view->dtype, view->offset),
                    (size_t)dtype_size(view->dtype, shape_count(&view->shape)));
    arena_free(&scratch);
    return arena_format(arena, "%s#%0*" PRIx64, name, DIGEST_DIGITS, digest);
}

static bool is_digest_key(const char *key)
{
    const char *mark = key ? strrchr(key, '#') : NULL;
    return mark && strlen(mark + 1) == DIGEST_DIGITS &&
           strspn(mark + 1, "0123456789abcdef") == DIGEST_DIGITS;
}

static void forget_sidecar(void *context, Data *data, const char *owner)
{
    (void)context;
    (void)owner;
    if (is_digest_key(data->key) && data_is_readable(data))
        data->file = data->key = NULL;
}

void ir_forget_sidecars(Model *model)
{
    model_each_data(model, forget_sidecar, NULL);
}

static void collect(void *context, Data *data, const char *owner)
{
    Sidecar *sidecar = context;
    // safetensors would change a dtype under a byte, so those stay in the text.
    if (!data->file && data_is_readable(data) && dtype_traits(data->view.dtype).bits >= 8 &&
        shape_count(&data->view.shape) > MAX_INLINE_ELEMENTS) {
        Arena *arena = &sidecar->tensors.arena;
        const char *name = map_claim_name(arena, &sidecar->keys, owner);
        tensor_set_add(&sidecar->tensors, digest_key(arena, name, &data->view), data);
    }
}

static bool is_sidecar(const char *path)
{
    TensorSet set = {0};
    bool is_ours = !path_is_stream(path) && !path_is_folder(path) &&
                   tensor_set_load(&set, path, &(Error){0}) && set.tensors.count;
    EACH (tensor, set.tensors)
        is_ours &= is_digest_key(tensor->name);
    tensor_set_free(&set);
    return is_ours;
}

static bool may_replace(const Model *model, const char *path, Error *error)
{
    if (model_reads(model, path))
        return FAIL(error,
                    "%s: the computed weights would replace this file, which is being read; "
                    "choose another name for the text",
                    path);
    return !path_exists(path) || is_sidecar(path) ||
           FAIL(error,
                "%s: the computed weights would replace this file, which holds something else; "
                "choose another name for the text",
                path);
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
    bool needed = sidecar.tensors.tensors.count;
    tensor_set_free(&sidecar.tensors);
    return needed;
}

static void refer_to_sidecar(Model *model, Sidecar *sidecar, bool refers)
{
    EACH (tensor, sidecar->tensors.tensors) {
        tensor->data->file = refers ? model_intern(model, sidecar->path) : NULL;
        tensor->data->key = refers ? model_intern(model, tensor->name) : NULL;
    }
}

static void save_files(Model *model, Sidecar *sidecar, const char *path, Error *error)
{
    OutputFile file;
    if (!output_open(&file, path, error))
        return;
    Text text = {0};
    refer_to_sidecar(model, sidecar, true);
    ir_print(&text, model);
    output_write(&file, text.chars, text.length);
    text_free(&text);
    if (output_finish(&file) && sidecar->tensors.tensors.count)
        tensor_set_save(&sidecar->tensors, sidecar->path, error);
    if (!output_commit(&file, error))
        refer_to_sidecar(model, sidecar, false);
}

bool ir_save(Model *model, const char *path, Error *error)
{
    Sidecar sidecar;
    plan_sidecar(&sidecar, model, path);
    if (!error->failed &&
        (!sidecar.tensors.tensors.count || may_replace(model, sidecar.path, error)))
        save_files(model, &sidecar, path, error);
    tensor_set_free(&sidecar.tensors);
    return !error->failed;
}
