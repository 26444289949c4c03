// GGUF, versions 2 and 3: a signature, a version, two counts, the metadata, an entry for each
// tensor, and then the elements from the next multiple of the alignment. An entry lists its sizes
// with the innermost first, so they are reversed here.
//
// No count is trusted. Whatever is counted takes some bytes, and reading stops where they end.
#include "ir/tensorio/format.h"
#include "ir/tensorio/ggml_types.h"

#include <inttypes.h>

static const char SIGNATURE[] = "GGUF";

enum { USUAL_ALIGNMENT = 32, DEEPEST_ARRAY = 32, MOST_TENSORS = 1000 * 1000 };
enum { VALUE_U32 = 4, VALUE_STRING = 8, VALUE_ARRAY = 9 };

// Of the values in the metadata, by their type. A string or an array has at least that many.
static const uint8_t VALUE_BYTES[] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};

typedef struct Entry {
    const char *name;
    Shape shape;
    uint64_t type, offset;
} Entry;

static bool recognise(Bytes bytes)
{
    return bytes_start_with(bytes, SIGNATURE);
}

static Bytes take_string(Bytes *rest, Error *error)
{
    return take_bytes(rest, take_number(rest, 8, error), error);
}

static bool skip_values(Bytes *rest, uint64_t type, uint64_t count, int depth, Error *error)
{
    if (type >= COUNT_OF(VALUE_BYTES))
        return FAIL(error, "its type %" PRIu64 " is not one of GGUF's", type);
    if (depth > DEEPEST_ARRAY)
        return FAIL(error, "its arrays are over %d deep, which is the limit", DEEPEST_ARRAY);
    if (count > rest->size / VALUE_BYTES[type])
        return FAIL(error, "the file is cut short");
    if (type != VALUE_STRING && type != VALUE_ARRAY)
        take_bytes(rest, count * VALUE_BYTES[type], error);
    for (uint64_t i = 0; type == VALUE_STRING && i < count && !error->failed; i++)
        take_string(rest, error);
    for (uint64_t i = 0; type == VALUE_ARRAY && i < count && !error->failed; i++) {
        uint64_t inner = take_number(rest, 4, error);
        skip_values(rest, inner, take_number(rest, 8, error), depth + 1, error);
    }
    return !error->failed;
}

// Only the alignment bears on the tensors.
static bool take_metadata(Bytes *rest, uint64_t count, uint64_t *alignment, Error *error)
{
    static const char ALIGNMENT[] = "general.alignment";
    for (uint64_t i = 0; i < count; i++) {
        Bytes key = take_string(rest, error);
        uint64_t type = take_number(rest, 4, error);
        if (key.size == strlen(ALIGNMENT) && bytes_start_with(key, ALIGNMENT)) {
            *alignment = take_number(rest, 4, error);
            if (type != VALUE_U32 || !*alignment || *alignment & (*alignment - 1))
                return FAIL(error, "its %s is not a power of two in a u32", ALIGNMENT);
        } else if (!skip_values(rest, type, 1, 0, error)) {
            return FAIL_AT(error, "entry %" PRIu64 " of the %" PRIu64 " in its metadata", i, count);
        }
    }
    return !error->failed;
}

static Entry take_entry(TensorReader *r, Bytes *rest)
{
    Entry entry = {bytes_as_string(r->arena, take_string(rest, r->error))};
    Shape reversed = {0};
    for (uint64_t rank = take_number(rest, 4, r->error); rank && !r->error->failed; rank--) {
        uint64_t size = take_number(rest, 8, r->error);
        shape_append(&reversed, (Dim)MIN(size, (uint64_t)MAX_ELEMENTS + 1), r->error);
    }
    while (reversed.rank)
        shape_append(&entry.shape, reversed.dims[--reversed.rank], r->error);
    shape_validate(&entry.shape, r->error);
    entry.type = take_number(rest, 4, r->error);
    entry.offset = take_number(rest, 8, r->error);
    return entry;
}

static Data *left_out(TensorReader *r, const Entry *entry, const char *type)
{
    const char *reason =
        arena_format(r->arena, "its GGUF type, %s, is not one that this release decodes", type);
    omit(&reader_set(r)->arena, &reader_set(r)->omissions, entry->name, reason);
    return data_absent(r->arena, DTYPE_F32, &entry->shape, reason);
}

// `room` is what the tensors before it have left of `body`. If they could overlap, a small file
// could decode to any size.
static Data *read_tensor(TensorReader *r, const Entry *entry, Bytes body, uint64_t *room)
{
    const GgmlType *type = ggml_type_of(entry->type);
    const Shape *shape = &entry->shape;
    if (!type)
        return left_out(r, entry, arena_format(r->arena, "number %" PRIu64, entry->type));
    if ((shape->rank ? shape->dims[shape->rank - 1] : 1) % type->count)
        error_set(r->error, "its rows are not whole blocks of %d, as %s needs", type->count,
                  type->name);
    take_bytes(&body, entry->offset, r->error);
    Bytes bytes =
        take_bytes(&body, (uint64_t)(shape_count(shape) / type->count * type->size), r->error);
    if (bytes.size > *room)
        error_set(r->error, "the file's tensors overlap");
    if (r->error->failed)
        return NULL;
    *room -= bytes.size;
    if (type->dtype)
        return data_from_bytes(r->arena, type->dtype, shape, bytes, r->error);
    Data *data = type->layout ? data_absent(r->arena, DTYPE_F32, shape, "it is still in blocks")
                              : left_out(r, entry, type->name);
    data->quantised = arena_copy(r->arena, &(StoredBlocks){type, bytes}, sizeof(StoredBlocks));
    return r->hints->keeps_blocks ? data : data_dequantised(r->arena, data);
}

static bool read_file(TensorReader *r, Bytes bytes)
{
    Bytes rest = bytes_after(bytes, strlen(SIGNATURE));
    uint64_t version = take_number(&rest, 4, r->error), tensors = take_number(&rest, 8, r->error),
             values = take_number(&rest, 8, r->error), alignment = USUAL_ALIGNMENT;
    if (version == 2 << 24 || version == 3 << 24)
        return FAIL(r->error, "it is a big-endian GGUF, and only little-endian ones are read");
    if (version != 2 && version != 3)
        return FAIL(r->error, "it is a GGUF of version %" PRIu64 ", and only 2 and 3 are known",
                    version);
    if (tensors > MOST_TENSORS)
        return FAIL(r->error, "it claims %" PRIu64 " tensors, and the limit is %d", tensors,
                    MOST_TENSORS);
    if (!take_metadata(&rest, values, &alignment, r->error))
        return false;
    VEC(Entry) entries = {0};
    for (uint64_t i = 0; i < tensors; i++) {
        Entry entry = take_entry(r, &rest);
        if (r->error->failed)
            return FAIL_AT(r->error, "tensor %" PRIu64 " of %" PRIu64, i, tensors);
        PUSH(r->arena, entries, entry);
    }
    size_t padding = (alignment - (bytes.size - rest.size) % alignment) % alignment;
    Bytes body = bytes_after(rest, MIN(padding, rest.size));
    uint64_t room = body.size;
    reader_set(r)->holds_weights = true;
    EACH (entry, entries) {
        Data *data = read_tensor(r, entry, body, &room);
        if (!data)
            return FAIL_AT(r->error, "tensor '%s'", entry->name);
        const char *key = reader_key(r, entry->name, NULL);
        if (key && !reader_add(r, key, data))
            return false;
    }
    return true;
}

const TensorFormat GGUF_FORMAT = {"gguf", recognise, read_file, .has_signature = true};
