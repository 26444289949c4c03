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

typedef struct Origins {
    Model *model;
    const char *file;
    Map keys;
} Origins;

static Model *load(const char *path, bool may_be_text, bool is_lenient, Error *error);

static void set_origin(void *context, Data *data, const char *owner)
{
    Origins *origins = context;
    data->file = origins->file;
    data->key = map_claim_name(&origins->model->arena, &origins->keys, owner);
}

static void index_tensor(void *context, Data *data, const char *owner)
{
    (void)owner;
    Origins *index = context;
    map_put(&index->model->arena, &index->keys, data->key, data);
}

static void release_model(void *model)
{
    model_free(model);
}

static void release_tensors(void *set)
{
    tensor_set_free(set);
}

static void read_source(Model *model, Source *source, Error *error)
{
    Bytes bytes;
    if (!model_map_file(model, source->path, &bytes, error))
        return;
    if (tensor_file_recognise(bytes)) {
        TensorSet *set = NEW(&model->arena, TensorSet);
        arena_defer(&model->arena, release_tensors, set);
        tensor_set_load(set, source->path, error);
        source->tensors = set->by_name;
        return;
    }
    Origins index = {.model = load(source->path, false, false, error)};
    if (!index.model)
        return;
    arena_defer(&model->arena, release_model, index.model);
    model_each_data(index.model, index_tensor, &index);
    source->tensors = index.keys;
    EACH (file, index.model->files)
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
    Source *source = map_get(&sources->by_path, written);
    if (source)
        return source;
    source = NEW(arena, Source);
    map_put(arena, &sources->by_path, written, source);

    source->path = path_absolute(arena, locate(arena, sources->model->path, written));
    map_put(arena, &sources->model->spellings, source->path, written);
    Error problem = {0};
    read_source(sources->model, source, &problem);
    source->absence = problem.failed ? arena_string(arena, problem.text) : NULL;
    return source;
}

// It is printed again as it was written.
static Data *lost_weight(Arena *arena, const Source *source, const char *key, const Type *type,
                         uint64_t digest, const char *absence)
{
    Data *data = data_absent(arena, type->dtype, &type->shape, absence);
    data->file_is_missing = true;
    data->file = source->path;
    data->key = key;
    data->digest = digest;
    return data;
}

static Data *find_weight(void *context, const char *path, const char *key, const Type *type,
                         uint64_t digest, Error *error)
{
    Sources *sources = context;
    Arena *arena = &sources->model->arena;
    const Source *source = open_source(sources, path);
    if (source->absence)
        return lost_weight(arena, source, key, type, digest, source->absence);
    Data *data = map_get(&source->tensors, key);
    Type stored = data ? data_type(data) : *type;
    if (digest && (!data || types_conflict(&stored, type) ||
                   (data->view.base && data_stored_digest(data) != digest))) {
        data = lost_weight(
            arena, source, key, type, digest,
            arena_format(arena, "%s has changed since this text was written", source->path));
        data->file_has_changed = true;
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
            model_each_data(model, set_origin,
                            &(Origins){.model = model, .file = path_absolute(&model->arena, path)});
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

static void require_file(void *error, Data *data, const char *owner)
{
    if (data->file_is_missing)
        error_set(error, "the weight '%s' cannot be read: %s", owner, data->absence);
}

static void require_unchanged(void *error, Data *data, const char *owner)
{
    if (data->file_has_changed)
        require_file(error, data, owner);
}

bool model_require_unchanged_weights(const Model *model, Error *error)
{
    model_each_data(model, require_unchanged, error);
    return !error->failed || FAIL_AT(error, "%s", model->path);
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
    if (!model_require_arguments(model, error))
        return false;
    model_each_data(model, require_file, error);
    return !error->failed || FAIL_AT(error, "%s", model->path);
}
