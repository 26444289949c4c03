#include "ir/tensorio/tensor_set.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

static const TensorFormat *const FORMATS[] = {&SAFETENSORS_FORMAT, &TENSOR_PROTO_FORMAT};

static const TensorFormat *format_of_content(Bytes bytes)
{
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++)
        if (FORMATS[i]->recognise(bytes))
            return FORMATS[i];
    return NULL;
}

static const TensorFormat *format_of_name(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++)
        if (ends_with(path, FORMATS[i]->extension))
            return FORMATS[i];
    return NULL;
}

bool tensor_file_recognise(Bytes bytes)
{
    return format_of_content(bytes) != NULL;
}

static bool load_file(TensorSet *set, const char *path, Error *error)
{
    Bytes bytes;
    if (!file_map(&set->arena, path, &bytes, error))
        return false;
    const TensorFormat *format = format_of_content(bytes);
    if (!format)
        return FAIL(error, "%s: %s", path,
                    bytes.size
                        ? "not a file of tensors: expected safetensors, or an ONNX TensorProto"
                        : "the file is empty");
    size_t first = set->tensors.count;
    if (!format->read(set, path, bytes, error))
        return FAIL_AT(error, "%s", path);

    const char *absolute = path_absolute(&set->arena, path);
    PUSH(&set->arena, set->files, absolute);
    for (size_t i = first; i < set->tensors.count; i++) {
        set->tensors.items[i].data->file = absolute;
        set->tensors.items[i].data->key = set->tensors.items[i].name;
    }
    return true;
}

static int is_tensor_file(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && format_of_name(entry->d_name);
}

static bool load_folder(TensorSet *set, const char *path, Error *error)
{
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_tensor_file, alphasort);
    if (count <= 0)
        error_set(error, "%s: %s", path,
                  count ? strerror(errno) : "the folder has no .safetensors or .pb file");
    for (int i = 0; i < count; i++) {
        if (!error->failed)
            load_file(set, path_join(&set->arena, path, entries[i]->d_name), error);
        free(entries[i]);
    }
    free(entries);
    return !error->failed;
}

bool tensor_set_load(TensorSet *set, const char *path, Error *error)
{
    set->path = arena_string(&set->arena, path);
    return (path_is_folder(path) ? load_folder : load_file)(set, path, error);
}

bool tensor_set_can_save(const char *path)
{
    return format_of_name(path) && format_of_name(path)->write;
}

bool tensor_set_save(const TensorSet *set, const char *path, Error *error)
{
    return tensor_set_can_save(path) ? format_of_name(path)->write(set, path, error)
                                     : FAIL(error, "%s: its name is that of no format", path);
}

bool tensor_set_reads(const TensorSet *set, const char *path)
{
    EACH (file, set->files)
        if (paths_are_one_file(*file, path))
            return true;
    return false;
}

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
