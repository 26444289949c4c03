// Saving IR text, with a sidecar for the weights that no other file has.
#include "ir/base/readings.h"
#include "ir/stored_digest.h"
#include "ir/tensorio/format.h"
#include "ir/text/ir_text.h"
#include "ir/text/printer.h"
#include "ir/walk.h"

const char *ir_sidecar_path(Arena *arena, const char *path)
{
    return arena_format(arena, "%s.safetensors", path_absolute(arena, path));
}

// A later run may replace a sidecar. With the digest of its elements in its key, a tensor is then
// missing from it, and is never taken for another of the same name.
static const char *digest_key(Arena *arena, const char *name, const Data *data)
{
    Arena scratch = {0};
    uint64_t digest = bytes_digest(packed_elements(&scratch, data->view, data->view.dtype), 0);
    arena_free(&scratch);
    return arena_format(arena, "%s#%s", name, digest_spelt(arena, digest));
}

bool ir_key_digest(const char *key, uint64_t *digest)
{
    return key && strchr(key, '#') && digest_parse(after_last(key, '#'), digest);
}

void ir_forget_sidecars(Model *model)
{
    EACH_DATA (stored, model)
        if (ir_key_digest(stored->data->key, &(uint64_t){0}) && data_is_readable(stored->data))
            stored->data->file = stored->data->key = NULL;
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

// safetensors would change a dtype under a byte, so those stay in the text.
static bool belongs_in_sidecar(const Data *data)
{
    return !data->file && data_is_readable(data) && dtype_traits(data->view.dtype).bits >= 8 &&
           shape_count(&data->view.shape) > MAX_INLINE_ELEMENTS;
}

// A pipe has no place beside it, and gets everything in the text.
bool ir_needs_sidecar(const Model *model, const char *path)
{
    EACH_DATA (stored, model)
        if (belongs_in_sidecar(stored->data))
            return !path_is_stream(path);
    return false;
}

// With a NULL `path`, they are again in no file.
static void refer_to_sidecar(Model *model, const TensorSet *sidecar, const char *path)
{
    EACH (tensor, sidecar->tensors) {
        tensor->data->file = path ? model_intern(model, path) : NULL;
        tensor->data->key = path ? model_intern(model, tensor->name) : NULL;
    }
}

static void write_text(Model *model, OutputFile *file)
{
    Text text = {0};
    Printer p = {&text, model};
    p.folder = file->temporary ? path_folder(&p.arena, file->target) : NULL;
    EACH_DATA (stored, model) // a pipeline saves the same weights after each pass
        if (!stored->data->digest && ir_prints_digest(stored->data))
            stored->data->digest = data_stored_digest(stored->data);
    printer_model(&p, NULL);
    output_write(file, text.chars, text.length);
    arena_free(&p.arena);
    text_free(&text);
}

static void save_files(Model *model, const TensorSet *sidecar, const char *path, Error *error)
{
    OutputFile file, weights;
    if (!output_open(&file, path, error))
        return;
    refer_to_sidecar(model, sidecar, sidecar->path);
    write_text(model, &file);
    if (sidecar->tensors.count && output_open(&weights, sidecar->path, error)) {
        safetensors_write(sidecar, "irlens", &weights, error);
        output_commit_pair(&file, &weights, error);
    } else {
        output_commit(&file, error);
    }
    if (error->failed)
        refer_to_sidecar(model, sidecar, NULL);
}

bool ir_save(Model *model, const char *path, Error *error)
{
    TensorSet sidecar = {0};
    Arena *arena = &sidecar.arena;
    Map names = {0};
    sidecar.path = ir_sidecar_path(arena, path);
    if (ir_needs_sidecar(model, path) && may_replace(model, sidecar.path, error))
        EACH_DATA (stored, model)
            if (belongs_in_sidecar(stored->data))
                tensor_set_add(
                    &sidecar,
                    digest_key(arena, map_claim_name(arena, &names, stored->owner), stored->data),
                    stored->data);
    if (!error->failed)
        save_files(model, &sidecar, path, error);
    tensor_set_free(&sidecar);
    return !error->failed;
}
