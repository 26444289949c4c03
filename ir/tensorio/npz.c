// NumPy's .npz: a zip archive of NAME.npy. Its comment holds the digests, where we wrote it.
#include "ir/base/zip.h"
#include "ir/tensorio/format.h"

enum { MAX_NAME = 65000 }; // zip keeps its length in 16 bits

static const char EXTENSION[] = ".npy";

static bool recognise(Bytes bytes)
{
    return zip_starts_with(bytes, EXTENSION);
}

static bool read_entry(TensorReader *r, const ZipEntry *entry)
{
    size_t length =
        strlen(entry->name) - (ends_with(entry->name, EXTENSION) ? strlen(EXTENSION) : 0);
    const char *name = arena_substring(r->arena, entry->name, length);
    Bytes content;
    if (!zip_read(r->arena, entry, &content, r->error))
        return false;
    Data *data = npy_read(r, name, content, false);
    return data ? reader_add(r, name, data) : FAIL_AT(r->error, "tensor '%s'", name);
}

static bool read_file(TensorReader *r, Bytes bytes)
{
    Zip zip;
    if (!zip_open(r->arena, bytes, &zip, r->error))
        return false;
    if (bytes_start_with(zip.comment, "{\"schema\":\"" DIGESTS_KEY))
        reader_add_metadata(r, DIGESTS_KEY, bytes_as_string(r->arena, zip.comment));
    EACH (entry, zip.entries)
        if (!read_entry(r, *entry))
            return false;
    return true;
}

static void write_file(const TensorSteps *steps, OutputFile *file, Error *error)
{
    ZipWriter zip = {file};
    EACH (tensor, steps->sets.items[0]->tensors) {
        Arena scratch = {0};
        Bytes header, elements;
        if (strlen(tensor->name) > MAX_NAME)
            error_set(error, "a name is over %d bytes, which is the limit of an .npz", MAX_NAME);
        if (!error->failed && npy_encode(&scratch, tensor, &header, &elements, error))
            zip_write(&zip, arena_format(&scratch, "%s%s", tensor->name, EXTENSION), header,
                      elements);
        arena_free(&scratch);
    }
    zip_finish(&zip, map_get(&steps->sets.items[0]->metadata, DIGESTS_KEY));
}

const TensorFormat NPZ_FORMAT = {"npz", recognise, read_file, write_file, .has_signature = true};
