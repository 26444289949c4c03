// Reading files by mapping them, and writing them whole or not at all.
#pragma once

#include "ir/base/error.h"

#include <stdint.h>
#include <stdio.h>

typedef struct Bytes {
    const uint8_t *start;
    size_t size;
} Bytes;

// The bytes last as long as `arena`, and the reading is noted. Errors here and below name the file.
bool file_map(Arena *arena, const char *path, Bytes *bytes, Error *error);
// These two leave the NUL out, and add one.
Bytes bytes_of_string(const char *string);
char *bytes_as_string(Arena *arena, Bytes bytes);

bool bytes_start_with(Bytes bytes, const char *prefix);
Bytes bytes_after(Bytes bytes, size_t skipped);
Bytes bytes_without_bom(Bytes bytes);
// Without a byte order mark and leading white space.
Bytes bytes_trimmed(Bytes bytes);

// What is withdrawn, with all that is inside it, is gone again, and its name may be another's by
// now.
typedef enum Creation { CREATION_TEMPORARY, CREATION_RESULT, CREATION_WITHDRAWN } Creation;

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
// Fails if a file that was read has changed meanwhile.
bool output_commit(OutputFile *file, Error *error);
// For a file and the one that it refers to: both are replaced, or neither.
bool output_commit_pair(OutputFile *file, OutputFile *companion, Error *error);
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
// How a file in `folder` should name `path`: relatively, so that the two can be moved together,
// unless they share only the root.
const char *path_from(Arena *arena, const char *folder, const char *path);
// Makes the missing parents too.
bool folder_create(const char *path, Error *error);
// With all that it holds. For one that only we write to.
void folder_remove(const char *path);
