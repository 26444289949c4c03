// Tells a model's format by its content and hands it to that reader. IR text keeps its large
// weights in other files, which are opened here, each once, and held against the digests that the
// text has.
#include "ir/load.h"

#include "ir/autodeploy/autodeploy.h"
#include "ir/base/extension.h"
#include "ir/fx/fx.h"
#include "ir/labels.h"
#include "ir/onnx/onnx.h"
#include "ir/stored_digest.h"
#include "ir/tensorio/tensor_set.h"
#include "ir/text/ir_text.h"
#include "ir/verify.h"
#include "ir/walk.h"

#include <limits.h>
#include <stdlib.h>

// A file that IR text takes weights from.
typedef struct Source {
    const char *path;
    Map tensors;
    const char *absence;
} Source;

typedef struct Sources {
    Model *model;
    Map by_path;
} Sources;

static Model *load(const char *path, bool may_be_text, bool is_lenient, Error *error);

// Each tensor gets the key by which a text can ask this file for it.
static void set_origins(Model *model)
{
    const char *file = path_absolute(&model->arena, model->path);
    Map keys = {0};
    EACH_DATA (stored, model) {
        stored->data->file = file;
        stored->data->key = map_claim_name(&model->arena, &keys, stored->owner);
    }
}

static void read_source(Model *model, Source *source, Error *error)
{
    Bytes bytes;
    if (!model_map_file(model, source->path, &bytes, error))
        return;
    if (tensor_file_recognise(bytes)) {
        TensorSet *set = NEW(&model->arena, TensorSet);
        arena_own(&model->arena, &set->arena);
        tensor_set_load(set, source->path, error);
        source->tensors = set->by_name;
        return;
    }
    Model *other = load(source->path, false, false, error);
    if (!other)
        return;
    arena_own(&model->arena, &other->arena);
    EACH_DATA (stored, other)
        map_put(&other->arena, &source->tensors, stored->data->key, stored->data);
    EACH (file, other->files)
        PUSH(&model->arena, model->files, *file);
}

// A text that was moved along with its weights finds them beside itself, and one that is opened
// through a link, from where it really is.
static const char *locate(Arena *arena, const char *text, const char *written)
{
    char real[PATH_MAX];
    const char *folder = path_folder(arena, text);
    const char *places[] = {
        path_join(arena, realpath(text, real) ? path_folder(arena, real) : folder, written),
        path_join(arena, folder, written), path_join(arena, folder, after_last(written, '/'))};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (path_exists(places[i]))
            return places[i];
    return places[0];
}

static const Source *open_source(Sources *sources, const char *written)
{
    Arena *arena = &sources->model->arena;
    Source *source = map_get_or_new(arena, &sources->by_path, written, sizeof *source);
    if (source->path)
        return source;

    source->path = path_absolute(arena, locate(arena, sources->model->path, written));
    map_put(arena, &sources->model->spellings, source->path, written);
    Error problem = {0};
    read_source(sources->model, source, &problem);
    source->absence = problem.failed ? arena_string(arena, problem.text) : NULL;
    return source;
}

static Data *find_weight(void *context, const char *path, const char *key, const Type *type,
                         uint64_t digest, Error *error)
{
    Sources *sources = context;
    Arena *arena = &sources->model->arena;
    const Source *source = open_source(sources, path);
    Data *data = source->absence ? NULL : map_get(&source->tensors, key);
    Type stored = data ? data_type(data) : *type;
    if (source->absence || (digest && (!data || types_conflict(&stored, type) ||
                                       (data->view.base && data_stored_digest(data) != digest)))) {
        data = data_absent(
            arena, type->dtype, &type->shape,
            source->absence
                ? source->absence
                : arena_format(arena, "%s has changed since this text was written", source->path));
        data->file_is_missing = true;
        data->file_has_changed = !source->absence;
        data->file = source->path; // so that it is printed again as it was written
        data->key = key;
        data->digest = digest;
        return data;
    }
    if (!data)
        error_set(error, "%s has no tensor '%s'; it has changed since this text was written",
                  source->path, key);
    else if (types_conflict(&stored, type))
        error_set(error, "'%s' is declared %s, but is %s in %s", key,
                  type_text(arena, &sources->model->symbols, type), type_text(arena, NULL, &stored),
                  source->path);
    else
        data->digest = digest;
    return error->failed ? NULL : data;
}

static bool read_exported(Model *model, Bytes bytes, Error *error)
{
    if (bytes.size == 0)
        return FAIL(error, "the file is empty");
    if (tensor_file_recognise(bytes))
        return FAIL(error, "this is a file of tensors, and a model was expected here");
    if (bytes_start_with(bytes, "PK\x03\x04"))
        return fx_read_archive(model, bytes, error);
    if (onnx_recognise(bytes))
        return onnx_read(model, bytes, error);
    if (bytes_start_with(bytes_trimmed(bytes), "{"))
        return fx_read_json(model, bytes, error);
    if (bytes_start_with(bytes, "version https://git-lfs"))
        return FAIL(error, "this is a Git LFS pointer, and not the model itself; run git lfs pull");
    if (bytes_start_with(bytes, "\xFF\xFE") || bytes_start_with(bytes, "\xFE\xFF"))
        return FAIL(error, "this text is UTF-16; save it as UTF-8");
    return FAIL(error, "not a model: expected ONNX, a .pt2 archive, its JSON, or IR text");
}

static Model *load(const char *path, bool may_be_text, bool is_lenient, Error *error)
{
    Model *model = model_new(path, DIALECT_ONNX);
    model->is_lenient = is_lenient;
    Bytes bytes;
    if (model_map_file(model, path, &bytes, error)) {
        if (may_be_text && ir_recognise(bytes)) {
            ir_parse(model, bytes, (WeightFiles){find_weight, &(Sources){.model = model}}, error);
        } else if (may_be_text && autodeploy_recognise(bytes)) {
            if (autodeploy_read(model, bytes, error))
                model_label_values(model);
        } else if (read_exported(model, bytes, error)) {
            model_label_values(model);
            set_origins(model);
        }
        if (error->failed || (!is_lenient && !model_verify(model, error)))
            error_locate(error, "%s", path);
    }
    if (!error->failed)
        return model;
    model_free(model);
    return NULL;
}

Model *model_load(const char *path, Error *error)
{
    return load(path, true, false, error);
}

Model *model_load_leniently(const char *path, Error *error)
{
    return load(path, true, true, error);
}

bool model_save(Model *model, const char *path, Error *error)
{
    if (!model_require_unchanged_weights(model, error))
        return false;
    if (has_extension(path, "onnx"))
        return onnx_save(model, path, ONNX_SIZE_LIMIT, error);
    if (!require_fitting_name(path, "irl txt",
                              "end the name in .irl, or in .onnx for an ONNX graph", error))
        return false;
    ir_forget_sidecars(model);
    return ir_save(model, path, error);
}

static bool require_weights(const Model *model, bool allows_lost_files, Error *error)
{
    EACH_DATA (stored, model)
        if (allows_lost_files ? stored->data->file_has_changed : stored->data->file_is_missing)
            error_set(error, "the weight '%s' cannot be read: %s", stored->owner,
                      stored->data->absence);
    return !error->failed || FAIL_AT(error, "%s", model->path);
}

bool model_require_unchanged_weights(const Model *model, Error *error)
{
    return require_weights(model, true, error);
}

bool model_require_arguments(const Model *model, Error *error)
{
    return !model_is_from_autodeploy(model) ||
           FAIL(
               error,
               "%s: an AutoDeploy dump leaves out keyword arguments and weights, so it can only be "
               "dumped and diffed; save the graph with torch.export.save to do more",
               model->path);
}

bool model_require_weight_files(const Model *model, Error *error)
{
    return model_require_arguments(model, error) && require_weights(model, false, error);
}
