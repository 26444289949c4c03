// A file is known by its device and inode, and its state by its size and times. Each state is noted
// once, and held against the file as it is now when a result is about to be given. No content is
// read for that.
#include "ir/base/readings.h"

#include "ir/base/file.h"

#include <stdint.h>

enum { IDENTITY_SIZE = 40 };

static _Thread_local Readings *noted;

Readings *readings_note_in(Readings *readings)
{
    Readings *before = noted;
    noted = readings;
    return before;
}

static const char *identity_of(const struct stat *status, char text[IDENTITY_SIZE])
{
    snprintf(text, IDENTITY_SIZE, "%jx:%jx", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
    return text;
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

// A writer can put the time of modification back, as `cp -p` does, but not that of the last change.
// That also moves with a file's mode and links, which do no harm.
static bool is_rewritten(const struct stat *before, const struct stat *now)
{
    bool is_explained = before->st_mode != now->st_mode || before->st_nlink != now->st_nlink ||
                        before->st_uid != now->st_uid || before->st_gid != now->st_gid;
    return before->st_size != now->st_size || !same_time(before->st_mtim, now->st_mtim) ||
           (!same_time(before->st_ctim, now->st_ctim) && !is_explained);
}

void readings_note(const char *path, const struct stat *status)
{
    if (!noted)
        return;
    Arena *arena = &noted->arena;
    char identity[IDENTITY_SIZE];
    const Reading *last = map_get(&noted->by_identity, identity_of(status, identity));
    if (last && !is_rewritten(&last->status, status))
        return;
    Reading *reading = NEW(arena, Reading);
    *reading = (Reading){path_absolute(arena, path), *status};
    PUSH(arena, noted->files, reading);
    map_put(arena, &noted->by_identity, arena_string(arena, identity), reading);
}

void readings_carry_on(const Readings *earlier)
{
    EACH (reading, earlier->files) {
        Reading *copy = arena_copy(&noted->arena, *reading, sizeof **reading);
        copy->may_be_replaced = true;
        PUSH(&noted->arena, noted->files, copy);
    }
}

bool readings_include(const char *path)
{
    struct stat status;
    if (!noted || stat(path, &status) != 0)
        return false;
    EACH (reading, noted->files)
        if ((*reading)->status.st_dev == status.st_dev &&
            (*reading)->status.st_ino == status.st_ino)
            return true;
    return false;
}

void readings_excuse(const char *path)
{
    struct stat status;
    char identity[IDENTITY_SIZE];
    Reading *reading = noted && stat(path, &status) == 0
                           ? map_get(&noted->by_identity, identity_of(&status, identity))
                           : NULL;
    if (reading)
        reading->path = NULL;
}

static bool has_changed(const Reading *reading)
{
    struct stat now;
    if (!reading->path || stat(reading->path, &now) != 0)
        return false;
    bool is_same_file =
        now.st_dev == reading->status.st_dev && now.st_ino == reading->status.st_ino;
    return is_same_file ? is_rewritten(&reading->status, &now) : !reading->may_be_replaced;
}

bool readings_hold(Error *error)
{
    if (noted)
        EACH (reading, noted->files)
            if (has_changed(*reading))
                return FAIL(error, "%s: it changed while it was being read", (*reading)->path);
    return true;
}
