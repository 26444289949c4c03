// Reading files by mapping them, and writing them whole or not at all.
#pragma once

#include "ir/base/error.h"

#include <stdint.h>
#include <stdio.h>

typedef struct Bytes {
    const uint8_t *start;
    size_t size;
} Bytes;

// The mapping lasts as long as `arena`. Errors here and below name the file.
bool file_map(Arena *arena, const char *path, Bytes *bytes, Error *error);

bool bytes_start_with(Bytes bytes, const char *prefix);
Bytes bytes_after(Bytes bytes, size_t skipped);
Bytes bytes_without_bom(Bytes bytes);
// Without a byte order mark and leading white space.
Bytes bytes_trimmed(Bytes bytes);

typedef enum Creation { CREATION_TEMPORARY, CREATION_RESULT } Creation;

// `watcher` hears of each new file or folder before it is made, so that a program which is stopped
// can take them away.
void file_on_creation(void (*watcher)(const char *path, Creation kind));
// Tells the watcher. The functions below do so themselves.
void file_announce(const char *path, Creation kind);

// A file being written under a temporary name.
typedef struct OutputFile {
    Arena arena;
    FILE *stream;
    const char *path;
    const char *target;    // `path`, with symbolic links followed
    const char *temporary; // NULL when `path` is a device or a pipe, which is written in place
    int failure;           // the errno of the first write that failed
} OutputFile;

// On success the caller must call output_commit, which closes the file, and discards it if
// `error` has failed.
bool output_open(OutputFile *file, const char *path, Error *error);
void output_write(OutputFile *file, const void *bytes, size_t size);
// Whether all has been written. A file that another goes with is finished first and committed last,
// so that a full disk replaces neither.
bool output_finish(OutputFile *file);
bool output_commit(OutputFile *file, Error *error);
bool file_write(const char *path, const void *bytes, size_t size, Error *error);

bool path_exists(const char *path);
bool path_is_folder(const char *path);
bool path_is_link(const char *path);
// Whether it exists and is no regular file: a device or a pipe, say.
bool path_is_stream(const char *path);
bool paths_are_one_file(const char *a, const char *b);
const char *path_folder(Arena *arena, const char *path);
// `name` as seen from `folder`.
const char *path_join(Arena *arena, const char *folder, const char *name);
// Resolves the folder but not the last component, so the files beside a link stay beside it.
const char *path_absolute(Arena *arena, const char *path);
// Makes the missing parents too.
bool folder_create(const char *path, Error *error);
