// Zip archives. A stored entry is a view of the mapped archive, and is never copied.
#pragma once

#include "ir/base/file.h"
#include "ir/base/map.h"
#include "ir/base/text.h"

// How the records start: an entry's own, its line in the directory, and those at the end.
#define ZIP_LOCAL "PK\x03\x04"
#define ZIP_LINE "PK\x01\x02"
#define ZIP64_END "PK\x06\x06"
#define ZIP64_LOCATOR "PK\x06\x07"
#define ZIP_END "PK\x05\x06"
enum { ZIP64_FIELD = 1 }; // the tag of an entry's 64-bit numbers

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
    Bytes comment;
} Zip;

// Whether it is an archive whose first entry's name ends so. The rest may be missing.
bool zip_starts_with(Bytes bytes, const char *name_ending);
// The index lives in `arena`.
bool zip_open(Arena *arena, Bytes bytes, Zip *zip, Error *error);
// A deflated entry is unpacked into `arena`.
bool zip_read(Arena *arena, const ZipEntry *entry, Bytes *content, Error *error);
// Whether `content` is what the archive says that it stored. This reads every byte.
bool zip_verify(const ZipEntry *entry, Bytes content, Error *error);

// Writes stored entries to an open file. Zero-initialise all but `file` to make it.
typedef struct ZipWriter {
    OutputFile *file;
    Text directory;
    uint64_t count, offset;
} ZipWriter;

// The entry's content is `head` and then `body`. Its name is under 64 KB.
void zip_write(ZipWriter *w, const char *name, Bytes head, Bytes body);
// Writes the table of contents, and frees the writer. A comment that is NULL, or over the 64 KB
// that zip allows, is left out.
void zip_finish(ZipWriter *w, const char *comment);
