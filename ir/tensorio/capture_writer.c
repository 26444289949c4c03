#include "ir/tensorio/capture_writer.h"

#include "ir/tensorio/format.h"
#include "ir/tensorio/listing.h"

#include <dirent.h>
#include <errno.h>
#include <unistd.h>

enum { HEADER_BYTES_OF_A_TENSOR = 512 }; // beside its name, and at most

static const char ORIGIN[] = "irlens-capture", DIGITS[] = "0123456789";

typedef VEC(const char *) Paths;

// Of an earlier capture.
typedef struct Remains {
    Arena *arena;
    Paths shards, steps;
    const Warnings *warnings;
    Error *error;
} Remains;

static bool is_our_shard(const char *path)
{
    const char *name = after_last(path, '/');
    if (strspn(name, DIGITS) < 3 || !same(name + strspn(name, DIGITS), ".safetensors"))
        return false;
    TensorSet shard = {0};
    bool is_ours = !path_is_link(path) && !path_is_stream(path) &&
                   tensor_set_load(&shard, path, &(Error){0}) &&
                   same(map_get(&shard.metadata, "origin"), ORIGIN);
    tensor_set_free(&shard);
    return is_ours;
}

static void find_remains(Remains *r, const char *folder, bool is_step);

static void look_at(Remains *r, const char *path, bool is_in_step)
{
    const char *name = after_last(path, '/');
    bool is_folder = path_is_folder(path), is_step = is_step_name(name, is_folder);
    if (is_our_shard(path)) {
        PUSH(r->arena, r->shards, path);
    } else if (is_step && is_folder && !is_in_step && !path_is_link(path)) {
        PUSH(r->arena, r->steps, path);
        find_remains(r, path, true);
    } else if (is_step || is_in_step || (is_digit(name[0]) && ends_with(name, ".safetensors"))) {
        error_set(r->error,
                  "%s is in the way, and no capture wrote it; move it, or use another folder",
                  path);
    } else if (!is_folder && is_tensor_file(path)) {
        warn(r->warnings, "%s is not part of this capture, but irlens may read it with the folder",
             path);
    }
}

static void close_listing(void *listing)
{
    closedir(listing);
}

static void find_remains(Remains *r, const char *folder, bool is_step)
{
    Arena scratch = {0};
    DIR *listing = opendir(folder);
    if (listing)
        arena_defer(&scratch, close_listing, listing);
    else
        error_set(r->error, "%s: cannot open: %s", folder, strerror(errno));
    for (const struct dirent *entry; listing && !r->error->failed && (entry = readdir(listing));)
        if (entry->d_name[0] != '.')
            look_at(r, path_join(r->arena, folder, entry->d_name), is_step);
    arena_free(&scratch);
}

static bool remove_each(const Paths *paths, int (*remove_one)(const char *), Error *error)
{
    EACH (path, *paths)
        if (remove_one(*path) != 0)
            return FAIL(error, "%s: cannot remove: %s", *path, strerror(errno));
    return true;
}

bool capture_writer_open(CaptureWriter *writer, const char *folder, const Warnings *warnings,
                         Error *error)
{
    if (!folder[0])
        return FAIL(error, "the name of the capture's folder is empty");
    if (!folder_create(folder, error))
        return false;
    Arena scratch = {0};
    Remains remains = {&scratch, .warnings = warnings, .error = error};
    writer->folder = path_folder(
        &writer->arena, path_absolute(&scratch, arena_format(&scratch, "%s/shard", folder)));
    find_remains(&remains, folder, false);
    if (!error->failed && remove_each(&remains.shards, unlink, error))
        remove_each(&remains.steps, rmdir, error);
    arena_free(&scratch);
    return !error->failed;
}

// A header is JSON, in which bytes that are not UTF-8 would be replaced.
bool capture_writer_describe(CaptureWriter *writer, const char *key, const char *value,
                             Error *error)
{
    const char *fault = writer->steps                               ? "comes after the first tensor"
                        : same(key, "origin") || same(key, "order") ? "is one that irlens writes"
                        : !is_utf8(key) || !is_utf8(value)          ? "is not UTF-8"
                                                                    : NULL;
    if (fault)
        return FAIL(error, "%s: the metadata '%s' %s", writer->folder, key, fault);
    map_put(&writer->arena, &writer->metadata, arena_string(&writer->arena, key),
            arena_string(&writer->arena, value));
    return true;
}

static const char *step_folder(CaptureWriter *writer, size_t step)
{
    return arena_format(&writer->step, "%s/%zu", writer->folder, step);
}

static const char *shard_path(CaptureWriter *writer, const char *folder, size_t shard)
{
    return arena_format(&writer->step, "%s/%03zu.safetensors", folder, shard);
}

// A lone step lies in the folder itself, until a second one comes.
static bool move_first_step(CaptureWriter *writer, Error *error)
{
    const char *folder = step_folder(writer, 0);
    if (!folder_create(folder, error))
        return false;
    for (; writer->shards; writer->shards--) {
        const char *path = shard_path(writer, writer->folder, writer->shards - 1);
        if (rename(path, shard_path(writer, folder, writer->shards - 1)) != 0)
            return FAIL(error, "%s: cannot move: %s", path, strerror(errno));
    }
    return true;
}

static bool begin_step(CaptureWriter *writer, Error *error)
{
    if (writer->steps == 1 && !move_first_step(writer, error))
        return false;
    writer->steps++;
    writer->shards = 0;
    writer->is_in_step = true;
    return true;
}

static bool write_shard(CaptureWriter *writer, Error *error)
{
    if (!writer->waiting.tensors.count)
        return true;
    const char *folder =
        writer->steps > 1 ? step_folder(writer, writer->steps - 1) : writer->folder;
    writer->waiting.metadata = writer->metadata;
    bool written = folder_create(folder, error) &&
                   safetensors_save(&writer->waiting, ORIGIN,
                                    shard_path(writer, folder, writer->shards), error);
    writer->shards += written;
    writer->waiting_bytes = 0;
    tensor_set_free(&writer->waiting);
    return written;
}

static const char *fault_of(const CaptureWriter *writer, const char *name, const Data *data)
{
    return map_get(&writer->names, name)        ? "is in this step already"
           : !is_utf8(name)                     ? "has a name that is not UTF-8"
           : !safetensors_can_store(name, data) ? "cannot be stored as safetensors"
                                                : NULL;
}

bool capture_writer_add(CaptureWriter *writer, const char *name, const Data *data, Error *error)
{
    const View *view = &data->view;
    const char *fault = fault_of(writer, name, data);
    if (fault)
        return FAIL(error, "%s: the %s tensor '%s' %s", writer->folder, dtype_name(view->dtype),
                    name, fault);
    if (!writer->is_in_step && !begin_step(writer, error))
        return false;
    map_intern(&writer->step, &writer->names, name);

    size_t size = (size_t)dtype_size(view->dtype, shape_count(&view->shape));
    writer->waiting_bytes += size + 2 * strlen(name) + HEADER_BYTES_OF_A_TENSOR;
    bool is_last = writer->waiting_bytes > SHARD_BYTES;
    Data *kept = arena_copy(&writer->waiting.arena, data, sizeof *data);
    if (!is_last)
        kept->view.base = arena_copy(&writer->waiting.arena, view->base, size);
    tensor_set_add(&writer->waiting, name, kept);
    return !is_last || write_shard(writer, error);
}

bool capture_writer_end_step(CaptureWriter *writer, Error *error)
{
    bool written = write_shard(writer, error);
    writer->is_in_step = false;
    writer->names = (Map){0};
    arena_free(&writer->step);
    return written;
}

void capture_writer_free(CaptureWriter *writer)
{
    tensor_set_free(&writer->waiting);
    arena_free(&writer->step);
    arena_free(&writer->arena);
}
