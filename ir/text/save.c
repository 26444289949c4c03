// Saving IR text, with a sidecar for the weights that no other file has.
#include "ir/base/readings.h"
#include "ir/stored_digest.h"
#include "ir/tensorio/format.h"
#include "ir/text/ir_text.h"
#include "ir/text/printer.h"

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
static const char *digest_key(Arena *arena, const char *name, const Data *data)
{
    Arena scratch = {0};
    if (!view_is_packed(&data->view))
        data = data_copy(&scratch, &data->view, data->view.dtype);
    const char *key =
        arena_format(arena, "%s#%s", name, digest_spelt(arena, data_stored_digest(data)));
    arena_free(&scratch);
    return key;
}

bool ir_key_digest(const char *key, uint64_t *digest)
{
    return key && strchr(key, '#') && digest_parse(after_last(key, '#'), digest);
}

static bool is_digest_key(const char *key)
{
    return ir_key_digest(key, &(uint64_t){0});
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
        tensor_set_add(&sidecar->tensors, digest_key(arena, name, data), data);
    }
}

// Whether it is one that we wrote, and has not been edited. No result rests on this reading.
static bool is_sidecar(const char *path)
{
    TensorSet set = {0};
    Readings *readings = readings_note_in(NULL);
    uint64_t digest = 0;
    bool is_ours = !path_is_stream(path) && !path_is_folder(path) &&
                   tensor_set_load(&set, path, &(Error){0}) && set.tensors.count;
    EACH (tensor, set.tensors)
        is_ours = is_ours && ir_key_digest(tensor->name, &digest) &&
                  digest == data_stored_digest(tensor->data);
    readings_note_in(readings);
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

// A pipeline saves the same weights after each pass.
static void remember_digest(void *context, Data *data, const char *owner)
{
    (void)context;
    (void)owner;
    if (!data->digest && ir_prints_digest(data))
        data->digest = data_stored_digest(data);
}

static void write_text(Model *model, OutputFile *file)
{
    Text text = {0};
    Printer p = {&text, model};
    p.folder = file->temporary ? path_folder(&p.arena, file->target) : NULL;
    model_each_data(model, remember_digest, NULL);
    printer_model(&p, NULL);
    output_write(file, text.chars, text.length);
    arena_free(&p.arena);
    text_free(&text);
}

static void save_files(Model *model, Sidecar *sidecar, const char *path, Error *error)
{
    OutputFile file, weights;
    if (!output_open(&file, path, error))
        return;
    refer_to_sidecar(model, sidecar, true);
    write_text(model, &file);
    if (sidecar->tensors.tensors.count && output_open(&weights, sidecar->path, error)) {
        safetensors_write(&sidecar->tensors, "irlens", &weights, error);
        output_commit_pair(&file, &weights, error);
    } else {
        output_commit(&file, error);
    }
    if (error->failed)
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
