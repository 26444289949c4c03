// Tensors wait in memory until they fill a shard. Each shard is written as the open end of the
// capture, and its mark is overwritten once the next one is on disk, so a kill leaves a true chain.
#include "ir/tensorio/capture_writer.h"

#include "ir/base/entries.h"
#include "ir/stored_digest.h"
#include "ir/tensorio/capture_keys.h"
#include "ir/tensorio/format.h"
#include "ir/tensorio/listing.h"

#include <inttypes.h>
#include <time.h>
#include <unistd.h>

enum { HEADER_BYTES_OF_A_TENSOR = 512 }; // beside its name, and at most

static bool is_our_shard(const char *path)
{
    const char *name = after_last(path, '/');
    if (strspn(name, DECIMAL_DIGITS) < 3 ||
        !same(name + strspn(name, DECIMAL_DIGITS), ".safetensors"))
        return false;
    TensorSet shard = {0};
    bool is_ours = !path_is_link(path) && !path_is_stream(path) &&
                   tensor_set_load(&shard, path, &(Error){0}) &&
                   same(map_get(&shard.metadata, ORIGIN_KEY), OUR_ORIGIN);
    tensor_set_free(&shard);
    return is_ours;
}

// By a capture that was killed, from C or from Python.
static bool is_half_written(const char *name)
{
    return (starts_with(name, ".irlens-") && ends_with(name, ".tmp")) ||
           (name[0] == '.' && ends_with(name, ".irlens-partial"));
}

// Takes what an earlier capture left in the folder `inner` for its own, and refuses whatever else
// would be read as part of the new one.
static void find_remains(OutputFolder *output, const char *inner, const Warnings *warnings,
                         Error *error)
{
    Arena *arena = &output->arena;
    EntryNames files = {0};
    folder_entries(arena, path_join(arena, output->path, inner), &files, error);
    for (size_t i = 0; i < files.count && !error->failed; i++) {
        const char *file = files.items[i], *name = path_join(arena, inner, file),
                   *path = path_join(arena, output->path, name);
        bool is_folder = path_is_folder(path), is_step = is_step_name(file, is_folder),
             is_in_step = !same(inner, ".");
        if (!output->has_ledger && is_our_shard(path))
            output_folder_adopt(output, name);
        if (output_folder_replaces(output, name))
            continue;
        if (is_in_step && is_half_written(file)) {
            unlink(path);
        } else if (is_step && is_folder && !is_in_step && !path_is_link(path)) {
            find_remains(output, name, warnings, error);
            rmdir(path); // if it is empty, as it would be read as a step that has lost its shards
        } else if (is_step || is_in_step ||
                   (is_digit(file[0]) && ends_with(file, ".safetensors"))) {
            refuse_file_in_the_way(path, error);
        } else if (file[0] != '.' && !is_folder && is_tensor_file(path)) {
            warn(warnings, "%s is not part of this capture, but irlens may read it with the folder",
                 path);
        }
    }
}

// It need only differ from that of any other capture.
static void draw_identity(CaptureWriter *writer)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t digest = bytes_digest((Bytes){(const uint8_t *)&now, sizeof now}, (uint64_t)getpid());
    snprintf(writer->mark.identity, sizeof writer->mark.identity, "%016" PRIx64, digest);
}

bool capture_writer_open(CaptureWriter *writer, const char *folder, const Warnings *warnings,
                         Error *error)
{
    if (!folder[0])
        return FAIL(error, "the name of the capture's folder is empty");
    if (!folder_create(folder, error))
        return false;
    Arena *arena = &writer->arena;
    writer->folder =
        path_folder(arena, path_absolute(arena, arena_format(arena, "%s/shard", folder)));
    draw_identity(writer);
    if (output_folder_open(&writer->output, writer->folder, CAPTURE_KIND, error))
        find_remains(&writer->output, ".", warnings, error);
    return !error->failed && output_folder_begin(&writer->output, FOLDER_GROWS, error);
}

// A header is JSON, in which bytes that are not UTF-8 would be replaced.
bool capture_writer_describe(CaptureWriter *writer, const char *key, const char *value,
                             Error *error)
{
    const char *fault = writer->steps ? "comes after the first tensor"
                        : word_index("origin order " SHARD_MARK_KEY, key) >= 0
                            ? "is one that irlens writes"
                        : !is_utf8(key) || !is_utf8(value) ? "is not UTF-8"
                                                           : NULL;
    if (fault)
        return FAIL(error, "%s: the metadata '%s' %s", writer->folder, key, fault);
    map_put(&writer->arena, &writer->metadata, arena_string(&writer->arena, key),
            arena_string(&writer->arena, value));
    return true;
}

// A lone step lies in the folder itself, until a second one comes.
static const char *name_in_folder(CaptureWriter *writer, bool is_lone, size_t step, size_t shard)
{
    const char *name = shard_name(&writer->arena, shard);
    return is_lone ? name : arena_format(&writer->arena, "%zu/%s", step, name);
}

static bool move_first_step(CaptureWriter *writer, Error *error)
{
    for (size_t shard = 0; shard < writer->shards; shard++) {
        const char *name = name_in_folder(writer, false, 0, shard);
        if (!output_folder_move(&writer->output, name_in_folder(writer, true, 0, shard), name,
                                error))
            return false;
        writer->last_name = name;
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

static bool end_last_shard(CaptureWriter *writer, Ending ending, Error *error)
{
    if (!writer->last_name)
        return true;
    if (!shard_set_ending(path_join(&writer->step, writer->output.room, writer->last_name), ending,
                          error))
        return false;
    output_folder_finish(&writer->output, writer->last_name);
    return true;
}

static bool write_shard(CaptureWriter *writer, Error *error)
{
    if (!writer->waiting.tensors.count)
        return true;
    ShardMark mark = writer->mark;
    mark.step = writer->steps - 1;
    mark.number = writer->shards;
    map_put(&writer->arena, &writer->metadata, SHARD_MARK_KEY,
            shard_mark_text(&writer->arena, &mark));
    writer->waiting.metadata = writer->metadata;
    const char *name = name_in_folder(writer, writer->steps == 1, mark.step, mark.number),
               *path = output_folder_place(&writer->output, name, error);
    OutputFile file;
    if (path && output_open(&file, path, error)) {
        safetensors_write(&writer->waiting, OUR_ORIGIN, &file, error);
        output_commit(&file, error);
    }
    if (!error->failed) {
        end_last_shard(writer, mark.number ? ENDING_MORE : ENDING_STEP, error);
        writer->last_name = name;
        writer->shards++;
    }
    writer->cannot_write |= error->failed;
    writer->waiting_bytes = 0;
    tensor_set_free(&writer->waiting);
    return !error->failed;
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

    size_t size = view_packed_size(view);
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

bool capture_writer_close(CaptureWriter *writer, bool has_failed, Error *error)
{
    OutputFolder *output = &writer->output;
    has_failed |= !capture_writer_end_step(writer, error);
    end_last_shard(writer, has_failed ? ENDING_FAIL : ENDING_DONE, error);
    if (has_failed && output->is_staging && writer->last_name && !writer->cannot_write)
        output_folder_abandon(output);
    else if (!has_failed || (!output->is_staging && writer->last_name))
        output_folder_commit(output, error);
    return !error->failed;
}

void capture_writer_free(CaptureWriter *writer)
{
    output_folder_close(&writer->output);
    tensor_set_free(&writer->waiting);
    arena_free(&writer->step);
    arena_free(&writer->arena);
}
