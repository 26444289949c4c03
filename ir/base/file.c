// Files and paths. An input is mapped, or copied once the process has almost no mappings left, and
// either way its state is noted for readings.h.
//
// An output is written under a temporary name in its own folder, and renamed over its target only
// if every write succeeded and no input has changed. So a reader sees the old file or the new one,
// and never a part. A device or a pipe is written in place.
#include "ir/base/file.h"

#include "ir/base/mapping.h"
#include "ir/base/output_folder.h"
#include "ir/base/readings.h"
#include "ir/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool copy_descriptor(Arena *arena, int descriptor, Bytes *bytes, Error *error)
{
    uint8_t *copy = arena_alloc(arena, bytes->size, 1);
    for (size_t done = 0; done < bytes->size;) {
        ssize_t count = read(descriptor, copy + done, bytes->size - done);
        if (count <= 0)
            return FAIL(error, "cannot read: %s", count ? strerror(errno) : "it was cut short");
        done += (size_t)count;
    }
    bytes->start = copy;
    return true;
}

static bool map_descriptor(Arena *arena, int descriptor, const char *path, Bytes *bytes,
                           Error *error)
{
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return FAIL(error, "cannot open: %s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return FAIL(error, "is %s, not a file", S_ISDIR(status.st_mode) ? "a folder" : "a stream");
    readings_note(path, &status);
    *bytes = (Bytes){(const uint8_t *)"", (size_t)status.st_size};
    if (bytes->size && mappings_are_spent())
        return copy_descriptor(arena, descriptor, bytes, error);
    return bytes->size == 0 || mapping_open(arena, descriptor, bytes->size, bytes) ||
           FAIL(error, "cannot map: %s", strerror(errno));
}

bool file_map(Arena *arena, const char *path, Bytes *bytes, Error *error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // opening a pipe would wait
    bool mapped = map_descriptor(arena, descriptor, path, bytes, error);
    if (descriptor >= 0)
        close(descriptor);
    return mapped || FAIL_AT(error, "%s", path);
}

Bytes bytes_of_string(const char *string)
{
    return (Bytes){(const uint8_t *)string, strlen(string)};
}

char *bytes_as_string(Arena *arena, Bytes bytes)
{
    return arena_substring(arena, (const char *)bytes.start, bytes.size);
}

bool bytes_start_with(Bytes bytes, const char *prefix)
{
    size_t length = strlen(prefix);
    return bytes.size >= length && memcmp(bytes.start, prefix, length) == 0;
}

Bytes bytes_after(Bytes bytes, size_t skipped)
{
    return (Bytes){bytes.start + skipped, bytes.size - skipped};
}

Bytes bytes_without_bom(Bytes bytes)
{
    return bytes_start_with(bytes, "\xEF\xBB\xBF") ? bytes_after(bytes, 3) : bytes;
}

Bytes bytes_trimmed(Bytes bytes)
{
    bytes = bytes_without_bom(bytes);
    while (bytes.size && bytes.start[0] && strchr(" \t\r\n", bytes.start[0]))
        bytes = bytes_after(bytes, 1);
    return bytes;
}

static void (*creation_watcher)(const char *path, Creation kind);

void file_on_creation(void (*watcher)(const char *path, Creation kind))
{
    creation_watcher = watcher;
}

void file_announce(const char *path, Creation kind)
{
    if (creation_watcher)
        creation_watcher(path, kind);
}

static void announce_if_new(const char *path, Creation kind)
{
    struct stat status;
    if (lstat(path, &status) != 0 && errno == ENOENT)
        file_announce(path, kind);
}

static FILE *open_temporary(OutputFile *file)
{
    char resolved[PATH_MAX];
    file->target =
        arena_string(&file->arena, realpath(file->path, resolved) ? resolved : file->path);
    const char *folder = path_folder(&file->arena, file->target);
    FILE *stream = NULL;
    for (int attempt = 0; !stream && (attempt == 0 || errno == EEXIST); attempt++) {
        file->temporary =
            arena_format(&file->arena, "%s/.irlens-%ld-%d.tmp", folder, (long)getpid(), attempt);
        announce_if_new(file->temporary, CREATION_TEMPORARY);
        stream = fopen(file->temporary, "wbx");
    }
    struct stat replaced;
    if (stream && stat(file->target, &replaced) == 0)
        fchmod(fileno(stream), replaced.st_mode & 0777);
    return stream;
}

bool output_open(OutputFile *file, const char *path, Error *error)
{
    *file = (OutputFile){.path = path};
    file->stream = path_is_stream(path) ? fopen(path, "wb") : open_temporary(file);
    if (file->stream)
        return true;
    error_set(error, "%s: cannot write: %s", path, strerror(errno));
    arena_free(&file->arena);
    return false;
}

void output_write(OutputFile *file, const void *bytes, size_t size)
{
    if (size && !file->failure && fwrite(bytes, 1, size, file->stream) != size)
        file->failure = errno;
    mapping_note_read((Bytes){bytes, size});
}

// A file that waits in a staging folder is held against the readings with all the others.
static bool finish(OutputFile *file, Error *error)
{
    if (fclose(file->stream) != 0 && !file->failure)
        file->failure = errno;
    const char *destination = path_unstaged(&file->arena, file->path);
    if (file->failure)
        error_set(error, "%s: cannot write: %s", destination,
                  file->failure == EFAULT ? "an input was cut short while it was being read"
                                          : strerror(file->failure));
    return !error->failed && (destination != file->path || readings_hold(error));
}

static Move plan_arrival(const OutputFile *file)
{
    readings_excuse(file->target);
    announce_if_new(file->target, CREATION_RESULT);
    return (Move){file->temporary, file->target};
}

static bool release(OutputFile *file, const Error *error)
{
    if (file->temporary && error->failed)
        unlink(file->temporary);
    arena_free(&file->arena);
    return !error->failed;
}

bool output_commit(OutputFile *file, Error *error)
{
    if (finish(file, error) && file->temporary) {
        Move move = plan_arrival(file);
        if (rename(move.from, move.to) != 0)
            error_set(error, "%s: cannot write: %s", file->path, strerror(errno));
    }
    return release(file, error);
}

// The file is away while its companion changes, so that not even a kill leaves it with another's.
static void swap_pair(OutputFile *file, OutputFile *companion, Error *error)
{
    Arena *arena = &file->arena;
    Moves moves = {0};
    const OutputFile *const pair[] = {file, companion};
    for (size_t i = 0; i < COUNT_OF(pair); i++)
        if (path_exists(pair[i]->target))
            PUSH(arena, moves,
                 ((Move){pair[i]->target, arena_format(arena, "%s.old", pair[i]->temporary)}));
    size_t replaced = moves.count;
    for (size_t i = 0; i < replaced; i++)
        file_announce(moves.items[i].to, CREATION_TEMPORARY);
    PUSH(arena, moves, plan_arrival(companion));
    PUSH(arena, moves, plan_arrival(file));
    if (move_all(&moves))
        error_set(error, "%s: cannot write: %s", file->path, strerror(errno));
    for (size_t i = 0; i < replaced && !error->failed; i++)
        unlink(moves.items[i].to);
}

bool output_commit_pair(OutputFile *file, OutputFile *companion, Error *error)
{
    finish(companion, error);
    if (finish(file, error) && file->temporary && companion->temporary) {
        Lock lock = {0};
        const char *folder = path_folder(&file->arena, file->target);
        if (lock_take(&lock, path_join(&file->arena, folder, ".irlens.lock"), file->path, error))
            swap_pair(file, companion, error);
        lock_release(&lock);
    }
    release(companion, error);
    return release(file, error);
}

bool file_write(const char *path, const void *bytes, size_t size, Error *error)
{
    OutputFile file;
    if (!output_open(&file, path, error))
        return false;
    output_write(&file, bytes, size);
    return output_commit(&file, error);
}

bool path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool path_is_link(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

bool path_is_stream(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

bool paths_are_one_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

const char *path_folder(Arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    return !slash          ? "."
           : slash == path ? "/"
                           : arena_substring(arena, path, (size_t)(slash - path));
}

const char *path_join(Arena *arena, const char *folder, const char *name)
{
    if (name[0] == '/' || same(folder, "."))
        return arena_string(arena, name);
    return arena_format(arena, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
}

const char *path_absolute(Arena *arena, const char *path)
{
    char folder[PATH_MAX];
    if (!realpath(path_folder(arena, path), folder))
        return arena_string(arena, path);
    return path_join(arena, folder, after_last(path, '/'));
}

const char *path_from(Arena *arena, const char *folder, const char *path)
{
    const char *inside = path_absolute(arena, arena_format(arena, "%s/file", folder));
    const char *from = path_unstaged(arena, inside),
               *to = path_unstaged(arena, path_absolute(arena, path));
    size_t shared = 0; // up to the last slash that they have in common
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        shared = from[i] == '/' ? i + 1 : shared;
    if (shared <= 1)
        return to;
    Text relative = {0};
    for (const char *slash = from + shared; (slash = strchr(slash, '/')); slash++)
        text_add(&relative, "../");
    text_add(&relative, to + shared);
    return text_finish(&relative, arena);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    remove(path);
    return 0;
}

void folder_remove(const char *path)
{
    enum { MOST_DESCRIPTORS = 8 };
    if (rmdir(path) != 0 && errno != ENOENT &&
        nftw(path, remove_entry, MOST_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) != 0 &&
        errno == ENOMEM)
        memory_exhausted();
}

bool folder_create(const char *path, Error *error)
{
    Arena scratch = {0};
    char *partial = arena_format(&scratch, "%s/", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/')) && !error->failed;) {
        *slash = '\0';
        announce_if_new(partial, CREATION_RESULT);
        if (!path_is_folder(partial) && mkdir(partial, 0777) != 0 &&
            (errno != EEXIST || !path_is_folder(partial))) // another process may have made it
            error_set(error, "%s: cannot make this folder: %s", partial, strerror(errno));
        *slash = '/';
    }
    arena_free(&scratch);
    return !error->failed;
}
