// Every archive is written as zip64, so that large ones take no path of their own.
#include "ir/base/zip.h"

#include <zlib.h>

enum { ZIP64_VERSION = 45, NAME_IS_UTF8 = 1 << 11, FIRST_DAY_OF_1980 = 0x21 };

static void put(Text *out, uint64_t number, int size)
{
    for (int i = 0; i < size; i++)
        text_add_char(out, (char)(number >> 8 * i));
}

// What an entry's own header and its line in the directory share.
static void put_description(Text *out, const char *name, uint64_t checksum, int wide_numbers)
{
    put(out, ZIP64_VERSION, 2);
    put(out, NAME_IS_UTF8, 2);
    put(out, 0, 4); // stored, at midnight
    put(out, FIRST_DAY_OF_1980, 2);
    put(out, checksum, 4);
    put(out, UINT64_MAX, 8); // both sizes are among the wide numbers
    put(out, strlen(name), 2);
    put(out, 4 + 8 * (uint64_t)wide_numbers, 2);
}

static void put_name_and_numbers(Text *out, const char *name, const uint64_t *numbers, int count)
{
    text_add(out, name);
    put(out, ZIP64_FIELD, 2);
    put(out, 8 * (uint64_t)count, 2);
    for (int i = 0; i < count; i++)
        put(out, numbers[i], 8);
}

void zip_write(ZipWriter *w, const char *name, Bytes head, Bytes body)
{
    uint64_t size = head.size + body.size, numbers[] = {size, size, w->offset};
    uint64_t checksum = crc32_z(crc32_z(0, head.start, head.size), body.start, body.size);
    Text header = {0};
    text_add(&header, ZIP_LOCAL);
    put_description(&header, name, checksum, 2);
    put_name_and_numbers(&header, name, numbers, 2);
    output_write(w->file, header.chars, header.length);
    output_write(w->file, head.start, head.size);
    output_write(w->file, body.start, body.size);
    w->offset += header.length + size;
    w->count++;
    text_free(&header);

    text_add(&w->directory, ZIP_LINE);
    put(&w->directory, ZIP64_VERSION, 2);
    put_description(&w->directory, name, checksum, 3);
    put(&w->directory, 0, 4);          // no comment, and the first disk
    put(&w->directory, 0, 6);          // no attributes
    put(&w->directory, UINT32_MAX, 4); // the offset is among the wide numbers
    put_name_and_numbers(&w->directory, name, numbers, 3);
}

void zip_finish(ZipWriter *w, const char *comment)
{
    Text *out = &w->directory;
    uint64_t size = out->length;
    text_add(out, ZIP64_END);
    put(out, 44, 8); // the size of the rest of this record
    put(out, ZIP64_VERSION, 2);
    put(out, ZIP64_VERSION, 2);
    put(out, 0, 8); // the first disk
    put(out, w->count, 8);
    put(out, w->count, 8);
    put(out, size, 8);
    put(out, w->offset, 8);

    text_add(out, ZIP64_LOCATOR); // where that record is
    put(out, 0, 4);
    put(out, w->offset + size, 8);
    put(out, 1, 4);

    text_add(out, ZIP_END); // the same for readers without zip64
    put(out, 0, 4);
    put(out, MIN(w->count, UINT16_MAX), 2);
    put(out, MIN(w->count, UINT16_MAX), 2);
    put(out, MIN(size, UINT32_MAX), 4);
    put(out, MIN(w->offset, UINT32_MAX), 4);
    comment = comment && strlen(comment) <= UINT16_MAX ? comment : "";
    put(out, strlen(comment), 2);
    text_add(out, comment);
    output_write(w->file, out->chars, out->length);
    text_free(out);
}
