// The protocol of output_folder.h. New files wait in a staging folder, and their ledger is written
// last. One series of renames then moves the earlier run out and the new one in, and is undone if
// any of them fails. A file is removed or replaced only if it is the earlier run's and has not been
// edited.
#include "ir/base/output_folder.h"

#include "ir/base/readings.h"
#include "ir/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

enum { LEAST_TIMED_BYTES = 1 << 20 }; // a smaller file is quick to read again

static const char OURS[] = ".irlens-", STAGING[] = ".new", TRASH[] = ".old", OPEN[] = ".open";

// CRC-32, as Python has it too. It need only tell an edit, and not withstand one that is crafted.
typedef struct Fingerprint {
    bool is_known, is_kept;
    uint64_t crc, size;
    uint64_t time; // when it was last modified, in nanoseconds, or 0 for a small file
} Fingerprint;

static const char *own_name(Arena *arena, const char *kind, const char *suffix)
{
    return arena_format(arena, "%s%s%s", OURS, kind, suffix);
}

static const char *in_folder(OutputFolder *folder, const char *name)
{
    return path_join(&folder->arena, folder->path, name);
}

static const char *own_path(OutputFolder *folder, const char *suffix)
{
    return in_folder(folder, own_name(&folder->arena, folder->kind, suffix));
}

static uint64_t time_of(const struct stat *status)
{
    return (uint64_t)status->st_mtim.tv_sec * 1000000000 + (uint64_t)status->st_mtim.tv_nsec;
}

// It is not known if the file cannot be read.
static Fingerprint fingerprint_of(const char *path)
{
    uint8_t piece[32 << 10];
    struct stat status;
    Fingerprint print = {0};
    ssize_t count = -1;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return print;
    while ((count = read(descriptor, piece, sizeof piece)) > 0) {
        print.crc = crc32(print.crc, piece, (uInt)count);
        print.size += (uint64_t)count;
    }
    print.is_known = count == 0 && fstat(descriptor, &status) == 0;
    print.time = print.is_known && print.size >= LEAST_TIMED_BYTES ? time_of(&status) : 0;
    close(descriptor);
    return print;
}

static bool is_edited(const Fingerprint *print, const char *path)
{
    struct stat status;
    if (!print->is_known || stat(path, &status) != 0)
        return false;
    return (uint64_t)status.st_size != print->size ||
           ((!print->time || print->time != time_of(&status)) &&
            fingerprint_of(path).crc != print->crc);
}

// Anyone may have edited a ledger, so a name counts only if it is of a plain file inside the
// folder.
static void add_earlier(OutputFolder *folder, const char *name, Fingerprint print)
{
    Arena *arena = &folder->arena;
    const char *path = in_folder(folder, name), *slash = strchr(name, '/');
    if (name[0] == '.' || name[0] == '/' || (slash && (slash[1] == '.' || strchr(slash + 1, '/'))))
        return;
    if (path_exists(path) && !path_is_stream(path) && !path_is_link(path) &&
        !(slash && path_is_link(path_folder(arena, path))))
        map_put(arena, &folder->earlier, arena_string(arena, name),
                arena_copy(arena, &print, sizeof print));
}

static bool read_ledger(OutputFolder *folder, Error *error)
{
    Bytes bytes;
    const char *path = own_path(folder, "");
    folder->has_ledger = path_exists(path);
    if (!folder->has_ledger || !file_map(&folder->arena, path, &bytes, error))
        return !error->failed;
    char *line = bytes_as_string(&folder->arena, bytes);
    for (char *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        Fingerprint print = {.is_known = true};
        print.crc = strtoull(line, &line, 16);
        print.size = strtoull(line, &line, 10);
        print.time = strtoull(line, &line, 10);
        if (line[0] == ' ')
            add_earlier(folder, line + 1, print);
    }
    return true;
}

bool output_folder_open(OutputFolder *folder, const char *path, const char *kind, Error *error)
{
    folder->path = arena_string(&folder->arena, path);
    folder->kind = kind;
    if (!path[0])
        return FAIL(error, "the name of the folder to write is empty");
    return folder_create(path, error) &&
           lock_take(&folder->lock, own_path(folder, ".lock"), path, error) &&
           read_ledger(folder, error);
}

void output_folder_adopt(OutputFolder *folder, const char *name)
{
    if (!folder->has_ledger)
        add_earlier(folder, name, (Fingerprint){0});
}

bool output_folder_replaces(const OutputFolder *folder, const char *name)
{
    const Fingerprint *print = map_get(&folder->earlier, name);
    return print && !print->is_kept;
}

const char *output_folder_find(OutputFolder *folder,
                               bool (*is_read)(const void *, const char *path), const void *context)
{
    EACH (file, folder->earlier)
        if (output_folder_replaces(folder, file->key) &&
            is_read(context, in_folder(folder, file->key)))
            return in_folder(folder, file->key);
    return NULL;
}

void output_folder_keep(OutputFolder *folder, const char *name)
{
    Fingerprint *print = map_get(&folder->earlier, name);
    if (print)
        print->is_kept = true;
}

static bool refuse(const char *path, const char *why, Error *error)
{
    return FAIL(error, "%s is in the way: %s; move it, or use another folder", path, why);
}

bool refuse_file_in_the_way(const char *path, Error *error)
{
    return refuse(path, "irlens did not write it, or has no record of that", error);
}

static bool require_unedited(OutputFolder *folder, Error *error)
{
    EACH (file, folder->earlier) {
        const char *path = in_folder(folder, file->key);
        if (output_folder_replaces(folder, file->key) && is_edited(file->value, path))
            return refuse(path, "it has been edited since irlens wrote it", error);
    }
    return true;
}

bool output_folder_begin(OutputFolder *folder, FolderShows shows, Error *error)
{
    if (!require_unedited(folder, error))
        return false;
    const char *staging = own_path(folder, STAGING);
    folder_remove(staging);
    folder->is_staging = shows == FOLDER_WHOLE;
    EACH (file, folder->earlier)
        folder->is_staging |= output_folder_replaces(folder, file->key);
    folder->room = folder->is_staging ? staging : folder->path;
    if (folder->is_staging)
        return folder_create(staging, error);
    readings_excuse(own_path(folder, ""));
    unlink(own_path(folder, "")); // a kill would leave it out of date
    return true;
}

static bool require_free(OutputFolder *folder, const char *name, Error *error)
{
    const char *path = in_folder(folder, name);
    bool is_ours = output_folder_replaces(folder, name) ||
                   (!folder->is_staging && map_get(&folder->written, name));
    return is_ours || !(path_exists(path) || path_is_link(path)) ||
           refuse_file_in_the_way(path, error);
}

const char *output_folder_place(OutputFolder *folder, const char *name, Error *error)
{
    Arena *arena = &folder->arena;
    const char *path = path_join(arena, folder->room, name);
    if (error->failed || !require_free(folder, name, error) ||
        (strchr(name, '/') && !folder_create(path_folder(arena, path), error)))
        return NULL;
    map_put(arena, &folder->written, arena_string(arena, name), NEW(arena, Fingerprint));
    return path;
}

bool output_folder_move(OutputFolder *folder, const char *name, const char *new_name, Error *error)
{
    const char *from = path_join(&folder->arena, folder->room, name),
               *to = output_folder_place(folder, new_name, error);
    if (!to || rename(from, to) != 0)
        return FAIL(error, "%s: cannot move: %s", from, strerror(errno));
    Fingerprint *print = map_get(&folder->written, name);
    *(Fingerprint *)map_get(&folder->written, new_name) = *print;
    print->is_known = false;
    return true;
}

void output_folder_finish(OutputFolder *folder, const char *name)
{
    Fingerprint *print = map_get(&folder->written, name);
    *print = fingerprint_of(path_join(&folder->arena, folder->room, name));
}

static void add_line(Text *ledger, const MapEntry *file)
{
    const Fingerprint *print = file->value;
    if (print->is_known)
        text_format(ledger, "%08" PRIx64 " %" PRIu64 " %" PRIu64 " %s\n", print->crc, print->size,
                    print->time, file->key);
}

// From here on, a file was written if its fingerprint is known.
static bool write_ledger(OutputFolder *folder, Error *error)
{
    Arena *arena = &folder->arena;
    Text ledger = {0};
    EACH (file, folder->earlier)
        if (!output_folder_replaces(folder, file->key))
            add_line(&ledger, file);
    EACH (file, folder->written) {
        if (!((const Fingerprint *)file->value)->is_known)
            output_folder_finish(folder, file->key);
        add_line(&ledger, file);
    }
    const char *lines = text_finish(&ledger, arena), *name = own_name(arena, folder->kind, "");
    return file_write(path_join(arena, folder->room, name), lines, strlen(lines), error);
}

static void plan_exit(OutputFolder *folder, Moves *moves, const char *trash, const char *name)
{
    const char *path = in_folder(folder, name);
    if (!path_exists(path))
        return;
    readings_excuse(path);
    Move out = {path, arena_format(&folder->arena, "%s/%zu", trash, moves->count)};
    PUSH(&folder->arena, *moves, out);
}

// A program that is stopped takes away the files that it added, which must not be a part of these.
static void plan_entry(OutputFolder *folder, Moves *moves, const char *name, Error *error)
{
    Move in = {path_join(&folder->arena, folder->room, name), in_folder(folder, name)};
    if (strchr(name, '/'))
        folder_create(path_folder(&folder->arena, in.to), error);
    if (!folder->earlier.count && !path_exists(in.to))
        file_announce(in.to, CREATION_RESULT);
    PUSH(&folder->arena, *moves, in);
}

// At every moment, the ledger that is in the folder lists all of ours that are.
static bool swap(OutputFolder *folder, Error *error)
{
    const char *trash = own_path(folder, TRASH),
               *ledger = own_name(&folder->arena, folder->kind, "");
    Moves moves = {0};
    EACH (file, folder->earlier)
        if (output_folder_replaces(folder, file->key))
            plan_exit(folder, &moves, trash, file->key);
    plan_exit(folder, &moves, trash, ledger);
    plan_entry(folder, &moves, ledger, error);
    EACH (file, folder->written)
        if (path_exists(path_join(&folder->arena, folder->room, file->key)) &&
            require_free(folder, file->key, error))
            plan_entry(folder, &moves, file->key, error);
    if (error->failed)
        return false;
    folder_remove(trash);
    const Move *failed = folder_create(trash, error) ? move_all(&moves) : NULL;
    if (failed)
        error_set(error, "%s: cannot be replaced: %s",
                  starts_with(failed->from, folder->room) ? failed->to : failed->from,
                  strerror(errno));
    folder_remove(trash);
    file_announce(trash, CREATION_WITHDRAWN);
    return !error->failed;
}

bool output_folder_commit(OutputFolder *folder, Error *error)
{
    if (!error->failed && write_ledger(folder, error) && folder->is_staging &&
        readings_hold(error) && require_unedited(folder, error) && swap(folder, error))
        EACH (file, folder->earlier)
            if (strchr(file->key, '/')) // its folder may be empty now
                rmdir(path_folder(&folder->arena, in_folder(folder, file->key)));
    if (error->failed)
        return false;
    unlink(own_path(folder, OPEN));
    folder_remove(own_path(folder, TRASH));
    return true;
}

void output_folder_abandon(OutputFolder *folder)
{
    folder->is_staging = false;
}

void output_folder_close(OutputFolder *folder)
{
    if (folder->is_staging) {
        folder_remove(folder->room);
        file_announce(folder->room, CREATION_WITHDRAWN);
    }
    lock_release(&folder->lock);
    arena_free(&folder->arena);
    *folder = (OutputFolder){0};
}

const char *output_folder_unfinished(Arena *arena, const char *path, const char *kind)
{
    const char *staging = path_join(arena, path, own_name(arena, kind, STAGING));
    return path_is_folder(staging) ? staging : NULL;
}

bool output_folder_was_left_open(Arena *arena, const char *path, const char *kind)
{
    const char *mark = path_join(arena, path, own_name(arena, kind, OPEN));
    return path_exists(mark) && !is_held_by_its_writer(mark);
}

const char *output_folder_with_earlier(Arena *arena, const char *path, const char *kind,
                                       const char *reason)
{
    const char *trash = path_join(arena, path, own_name(arena, kind, TRASH));
    return path_is_folder(trash)
               ? arena_format(arena, "%s; the run before it is in %s", reason, trash)
               : reason;
}

const char *path_unstaged(Arena *arena, const char *path)
{
    for (const char *start = path, *end; (start = strstr(start, OURS)); start++)
        if ((end = strchr(start, '/')) && starts_with(end - strlen(STAGING), STAGING))
            return arena_format(arena, "%.*s%s", (int)(start - path), path, end + 1);
    return path;
}
