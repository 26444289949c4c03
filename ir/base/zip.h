// Zip archives. A stored entry is a view of the mapped archive, and is never copied.
#pragma once

#include "ir/base/file.h"
#include "ir/base/map.h"

typedef struct ZipEntry {
    const char *name;
    Bytes packed;
    size_t size;
    unsigned method;
    uint32_t checksum;
} ZipEntry;

typedef struct Zip {
    VEC(ZipEntry *) entries;
    Map by_name;
} Zip;

// `bytes` is the mapped content of `path`. The index lives in `arena`.
bool zip_open(Arena *arena, const char *path, Bytes bytes, Zip *zip, Error *error);
// A deflated entry is unpacked into `arena`.
bool zip_read(Arena *arena, const ZipEntry *entry, Bytes *content, Error *error);
// Whether `content` is what the archive says that it stored. This reads every byte.
bool zip_verify(const ZipEntry *entry, Bytes content, Error *error);
