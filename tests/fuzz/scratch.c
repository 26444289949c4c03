// The readers take paths, so each input goes through a file.
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#endif

static Arena names;
static Map paths;
static const char *folder;

static void scratch_remove(void)
{
    EACH (path, paths)
        unlink(scratch_path(path->key));
    rmdir(folder);
}

void scratch_create(void)
{
    char *pattern =
        arena_format(&names, "%s/irlens-fuzz-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    expect(mkdtemp(pattern) != NULL, "a scratch folder can be made", pattern);
    folder = path_absolute(&names, pattern);
    atexit(scratch_remove);
}

const char *scratch_path(const char *name)
{
    if (!map_get(&paths, name))
        map_put(&names, &paths, name, path_join(&names, folder, name));
    return map_get(&paths, name);
}

const char *scratch_write(const char *name, Bytes content)
{
    Error error = {0};
    expect(file_write(scratch_path(name), content.start, content.size, &error),
           "a scratch file can be written", error.text);
    return scratch_path(name);
}

static void unpoison(void *tail)
{
    ASAN_UNPOISON_MEMORY_REGION(((Bytes *)tail)->start, ((Bytes *)tail)->size);
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
bool __real_file_map(Arena *arena, const char *path, Bytes *bytes, Error *error);
bool __wrap_file_map(Arena *arena, const char *path, Bytes *bytes, Error *error);

// IR text may name any file, and the sanitizer does not know where a mapped one ends.
bool __wrap_file_map(Arena *arena, const char *path, Bytes *bytes, Error *error)
{
    if (!same(path_folder(arena, path), folder))
        return FAIL(error, "%s: it is outside the scratch folder", path);
    if (!__real_file_map(arena, path, bytes, error))
        return false;
    Bytes tail = {bytes->start + bytes->size, -bytes->size % (size_t)sysconf(_SC_PAGESIZE)};
    ASAN_POISON_MEMORY_REGION(tail.start, tail.size);
    arena_defer(arena, unpoison, arena_copy(arena, &tail, sizeof tail));
    return true;
}
// NOLINTEND(bugprone-reserved-identifier)
