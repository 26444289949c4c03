#include "ir/base/zip.h"

#include <limits.h>
#include <unzip.h>
#include <zlib.h>

enum { STORED = 0, BEST_DEFLATE_RATIO = 1032 };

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

bool zip_open(Arena *arena, const char *path, Bytes bytes, Zip *zip, Error *error)
{
    *zip = (Zip){0};
    unzFile archive = unzOpen64(path);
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
