#include "ir/base/zip.h"

#include <limits.h>
#include <string.h>
#include <unzip.h>
#include <zlib.h>

enum { STORED = 0, BEST_DEFLATE_RATIO = 1032 };

// minizip reads memory through these, since an archive may lie inside another file.
typedef struct Stream {
    Bytes bytes;
    uint64_t position;
} Stream;

static void *stream_open(void *unused, const void *stream, int mode)
{
    (void)unused;
    (void)mode;
    return (void *)stream;
}

static uLong stream_read(void *unused, void *stream, void *target, uLong size)
{
    (void)unused;
    Stream *s = stream;
    size = MIN(size, s->bytes.size - s->position);
    memcpy(target, s->bytes.start + s->position, size);
    s->position += size;
    return size;
}

static ZPOS64_T stream_tell(void *unused, void *stream)
{
    (void)unused;
    return ((const Stream *)stream)->position;
}

static long stream_seek(void *unused, void *stream, ZPOS64_T offset, int origin)
{
    (void)unused;
    Stream *s = stream;
    offset += origin == ZLIB_FILEFUNC_SEEK_END   ? s->bytes.size
              : origin == ZLIB_FILEFUNC_SEEK_CUR ? s->position
                                                 : 0;
    if (offset > s->bytes.size)
        return -1;
    s->position = offset;
    return 0;
}

static int stream_succeed(void *unused, void *stream)
{
    (void)unused;
    (void)stream;
    return 0;
}

static bool index_current_entry(Arena *arena, unzFile archive, Bytes bytes, Zip *zip)
{
    unz_file_info64 info;
    char name[PATH_MAX] = "";
    if (unzGetCurrentFileInfo64(archive, &info, name, sizeof name - 1, NULL, 0, NULL, 0) !=
            UNZ_OK ||
        unzOpenCurrentFile2(archive, NULL, NULL, /*raw=*/1) != UNZ_OK)
        return false;
    uint64_t offset = unzGetCurrentFileZStreamPos64(archive);
    unzCloseCurrentFile(archive);
    if (offset > bytes.size || info.compressed_size > bytes.size - offset || info.flag & 1)
        return false;

    ZipEntry *entry = NEW(arena, ZipEntry);
    *entry = (ZipEntry){arena_string(arena, name),
                        {bytes.start + offset, info.compressed_size},
                        info.uncompressed_size,
                        (unsigned)info.compression_method,
                        (uint32_t)info.crc};
    PUSH(arena, zip->entries, entry);
    map_put(arena, &zip->by_name, entry->name, entry);
    return true;
}

bool zip_starts_with(Bytes bytes, const char *name_ending)
{
    enum { NAME_LENGTH_AT = 26, NAME_AT = 30 };
    if (bytes.size < NAME_AT || !bytes_start_with(bytes, "PK\x03\x04"))
        return false;
    size_t length = bytes.start[NAME_LENGTH_AT] | (size_t)bytes.start[NAME_LENGTH_AT + 1] << 8;
    return length >= strlen(name_ending) && NAME_AT + length <= bytes.size &&
           bytes_start_with(bytes_after(bytes, NAME_AT + length - strlen(name_ending)),
                            name_ending);
}

bool zip_open(Arena *arena, Bytes bytes, Zip *zip, Error *error)
{
    *zip = (Zip){0};
    zlib_filefunc64_def functions = {stream_open, stream_read,    NULL,          stream_tell,
                                     stream_seek, stream_succeed, stream_succeed};
    unzFile archive = unzOpen2_64(&(Stream){bytes}, &functions);
    if (!archive)
        return FAIL(error, "the zip archive is cut short or damaged: it has no table of contents");
    int status = unzGoToFirstFile(archive);
    while (status == UNZ_OK && index_current_entry(arena, archive, bytes, zip))
        status = unzGoToNextFile(archive);
    unzClose(archive);
    return status == UNZ_END_OF_LIST_OF_FILE ||
           FAIL(error, "entry %zu of the zip archive is damaged or encrypted",
                zip->entries.count + 1);
}

static bool inflate_whole(Bytes packed, uint8_t *content, size_t size)
{
    z_stream stream = {.next_in = (uint8_t *)packed.start, .next_out = content};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        return false;
    int status = Z_OK;
    while (status == Z_OK) {
        stream.avail_in = (uInt)MIN(packed.size - stream.total_in, UINT_MAX);
        stream.avail_out = (uInt)MIN(size - stream.total_out, UINT_MAX);
        status = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END && stream.total_out == size;
}

bool zip_read(Arena *arena, const ZipEntry *entry, Bytes *content, Error *error)
{
    if (entry->method == STORED && entry->size == entry->packed.size) {
        *content = entry->packed;
        return true;
    }
    if (entry->method == Z_DEFLATED && entry->size / BEST_DEFLATE_RATIO <= entry->packed.size) {
        uint8_t *unpacked = arena_alloc(arena, entry->size, 1);
        *content = (Bytes){unpacked, entry->size};
        if (inflate_whole(entry->packed, unpacked, entry->size))
            return zip_verify(entry, *content, error);
    }
    return FAIL(error, "zip entry %s is damaged, or neither stored nor deflated", entry->name);
}

bool zip_verify(const ZipEntry *entry, Bytes content, Error *error)
{
    // PyTorch can be told to write no checksums, and then leaves them zero.
    return entry->checksum == 0 || crc32_z(0, content.start, content.size) == entry->checksum ||
           FAIL(error, "zip entry %s is damaged: its checksum is wrong", entry->name);
}
