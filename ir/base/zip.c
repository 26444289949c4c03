// Reading a zip archive from its central directory, zip64 included. Each field is read through
// `slice`, which stops at the end of its bytes, so a damaged archive gives wrong numbers that are
// then refused, and never a read out of bounds. A deflated entry is checked as it is unpacked, and
// a stored one only by zip_verify.
#include "ir/base/zip.h"

#include <limits.h>
#include <zlib.h>

enum { STORED = 0, ENCRYPTED = 1, BEST_DEFLATE_RATIO = 1032 };
enum { MOST_GB_UNPACKED = 32 };

// Where each field lies in its record, and the size of the record's fixed part.
enum { LOCAL_NAME_LENGTH = 26, LOCAL_EXTRA_LENGTH = 28, LOCAL_SIZE = 30 };
enum {
    LINE_FLAGS = 8,
    LINE_METHOD = 10,
    LINE_CHECKSUM = 16,
    LINE_PACKED = 20,
    LINE_UNPACKED = 24,
    LINE_NAME_LENGTH = 28,
    LINE_EXTRA_LENGTH = 30,
    LINE_COMMENT_LENGTH = 32,
    LINE_OFFSET = 42,
    LINE_SIZE = 46
};
enum { END_DIRECTORY_SIZE = 12, END_DIRECTORY = 16, END_COMMENT_LENGTH = 20, END_SIZE = 22 };
enum { LOCATOR_END64 = 8, LOCATOR_SIZE = 20, END64_DIRECTORY_SIZE = 40, END64_DIRECTORY = 48 };

// As much of it as there is.
static Bytes slice(Bytes bytes, uint64_t offset, uint64_t size)
{
    bytes = bytes_after(bytes, MIN(offset, bytes.size));
    return (Bytes){bytes.start, MIN(size, bytes.size)};
}

static uint64_t number_at(Bytes record, uint64_t offset, size_t size)
{
    Bytes field = slice(record, offset, size);
    uint64_t number = 0;
    memcpy(&number, field.start, field.size);
    return number;
}

// A number of all ones stands for the next of those in the entry's zip64 field.
static void widen(uint64_t *numbers, size_t count, Bytes extra)
{
    while (extra.size && number_at(extra, 0, 2) != ZIP64_FIELD)
        extra = slice(extra, 4 + number_at(extra, 2, 2), SIZE_MAX);
    for (size_t i = 0, used = 0; extra.size && i < count; i++)
        if (numbers[i] == UINT32_MAX)
            numbers[i] = number_at(extra, 4 + 8 * used++, 8);
}

// Consumes one line of the directory. NULL if it is damaged.
static ZipEntry *take_entry(Arena *arena, Bytes archive, Bytes *directory)
{
    Bytes line = *directory, name = slice(line, LINE_SIZE, number_at(line, LINE_NAME_LENGTH, 2));
    Bytes extra = slice(line, LINE_SIZE + name.size, number_at(line, LINE_EXTRA_LENGTH, 2));
    *directory =
        slice(line, LINE_SIZE + name.size + extra.size + number_at(line, LINE_COMMENT_LENGTH, 2),
              SIZE_MAX);

    enum { UNPACKED, PACKED, OFFSET };
    uint64_t numbers[] = {number_at(line, LINE_UNPACKED, 4), number_at(line, LINE_PACKED, 4),
                          number_at(line, LINE_OFFSET, 4)};
    widen(numbers, COUNT_OF(numbers), extra);
    Bytes local = slice(archive, numbers[OFFSET], SIZE_MAX);
    Bytes packed = slice(local,
                         LOCAL_SIZE + number_at(local, LOCAL_NAME_LENGTH, 2) +
                             number_at(local, LOCAL_EXTRA_LENGTH, 2),
                         numbers[PACKED]);
    if (line.size < LINE_SIZE || !bytes_start_with(line, ZIP_LINE) ||
        !bytes_start_with(local, ZIP_LOCAL) || packed.size != numbers[PACKED] ||
        number_at(line, LINE_FLAGS, 2) & ENCRYPTED)
        return NULL;
    ZipEntry entry = {bytes_as_string(arena, name), packed, numbers[UNPACKED],
                      (unsigned)number_at(line, LINE_METHOD, 2),
                      (uint32_t)number_at(line, LINE_CHECKSUM, 4)};
    return arena_copy(arena, &entry, sizeof entry);
}

// `end` is where the archive's last record starts.
static bool directory_from(Bytes archive, size_t end, Bytes *directory)
{
    Bytes record = bytes_after(archive, end),
          locator = bytes_after(archive, end - MIN(end, LOCATOR_SIZE));
    uint64_t offset = number_at(record, END_DIRECTORY, 4),
             size = number_at(record, END_DIRECTORY_SIZE, 4);
    if (bytes_start_with(locator, ZIP64_LOCATOR)) {
        record = slice(archive, number_at(locator, LOCATOR_END64, 8), SIZE_MAX);
        offset = number_at(record, END64_DIRECTORY, 8);
        size = number_at(record, END64_DIRECTORY_SIZE, 8);
    }
    *directory = slice(archive, offset, size);
    return size && directory->size == size;
}

// Only a comment follows the last record.
static bool find_directory(Bytes archive, Bytes *directory, Bytes *comment)
{
    for (size_t tail = END_SIZE; tail <= MIN(archive.size, END_SIZE + UINT16_MAX); tail++) {
        Bytes record = bytes_after(archive, archive.size - tail);
        *comment = bytes_after(record, END_SIZE);
        if (bytes_start_with(record, ZIP_END) &&
            END_SIZE + number_at(record, END_COMMENT_LENGTH, 2) == tail)
            return directory_from(archive, archive.size - tail, directory);
    }
    return false;
}

bool zip_starts_with(Bytes bytes, const char *name_ending)
{
    Bytes name = slice(bytes, LOCAL_SIZE, number_at(bytes, LOCAL_NAME_LENGTH, 2));
    return bytes_start_with(bytes, ZIP_LOCAL) &&
           bytes_start_with(bytes_after(name, name.size - MIN(name.size, strlen(name_ending))),
                            name_ending);
}

// Entries may overlap, so a small archive can unpack to any size.
static bool is_within_limit(const Zip *zip, Error *error)
{
    double unpacked = 0;
    EACH (entry, zip->entries)
        unpacked += (*entry)->method == STORED ? 0 : (double)(*entry)->size;
    return unpacked <= MOST_GB_UNPACKED * 0x1p30 ||
           FAIL(error,
                "the zip archive unpacks to over %d GB, which is the limit; save it without "
                "compression",
                MOST_GB_UNPACKED);
}

bool zip_open(Arena *arena, Bytes bytes, Zip *zip, Error *error)
{
    *zip = (Zip){0};
    Bytes directory;
    if (!find_directory(bytes, &directory, &zip->comment))
        return FAIL(error, "the zip archive is cut short or damaged: it has no table of contents");
    while (directory.size) {
        ZipEntry *entry = take_entry(arena, bytes, &directory);
        if (!entry)
            return FAIL(error, "entry %zu of the zip archive is damaged or encrypted",
                        zip->entries.count + 1);
        PUSH(arena, zip->entries, entry);
        map_put(arena, &zip->by_name, entry->name, entry);
    }
    return is_within_limit(zip, error);
}

static bool inflate_whole(Bytes packed, uint8_t *content, size_t size)
{
    z_stream stream = {.next_in = (uint8_t *)packed.start, .next_out = content};
    int status = inflateInit2(&stream, -MAX_WBITS);
    while (status == Z_OK) {
        stream.avail_in = (uInt)MIN(packed.size - stream.total_in, UINT_MAX);
        stream.avail_out = (uInt)MIN(size - stream.total_out, UINT_MAX);
        status = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    if (status == Z_MEM_ERROR)
        memory_exhausted();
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
