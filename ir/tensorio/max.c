// MAX's checkpoints: a signature, a version, the size of the entries, the entries, the elements.
#include "ir/tensorio/format.h"

#include <inttypes.h>

static const char SIGNATURE[] = "\x93\xF0\x9F\x94\xA5++\x93";

// The values of max.dtype.DType, as of MAX 26.7.
static const DType DTYPE_OF_CODE[UINT8_MAX + 1] = {
    [1] = DTYPE_BOOL,        [64] = DTYPE_F4E2M1,   [65] = DTYPE_F6E2M3,     [66] = DTYPE_F6E3M2,
    [73] = DTYPE_F8E8M0,     [75] = DTYPE_F8E4M3FN, [76] = DTYPE_F8E4M3FNUZ, [77] = DTYPE_F8E5M2,
    [78] = DTYPE_F8E5M2FNUZ, [79] = DTYPE_F16,      [80] = DTYPE_BF16,       [81] = DTYPE_F32,
    [82] = DTYPE_F64,        [134] = DTYPE_U8,      [135] = DTYPE_I8,        [136] = DTYPE_U16,
    [137] = DTYPE_I16,       [138] = DTYPE_U32,     [139] = DTYPE_I32,       [140] = DTYPE_U64,
    [141] = DTYPE_I64,
};

typedef struct Entry {
    const char *name;
    DType dtype;
    Shape shape;
    uint64_t offset;
} Entry;

static bool recognise(Bytes bytes)
{
    return bytes_start_with(bytes, SIGNATURE);
}

static Entry take_entry(TensorReader *r, Bytes *rest)
{
    Bytes key = take_bytes(rest, take_number(rest, 4, r->error), r->error);
    Entry entry = {bytes_as_string(r->arena, key)};
    uint64_t code = take_number(rest, 1, r->error);
    entry.dtype = DTYPE_OF_CODE[code];
    if (!entry.dtype)
        error_set(r->error, "its dtype code %" PRIu64 " is not one that this release knows", code);
    for (uint64_t rank = take_number(rest, 1, r->error); rank; rank--)
        shape_append(&entry.shape, (Dim)take_number(rest, 4, r->error), r->error);
    entry.offset = take_number(rest, 8, r->error);
    return entry;
}

// The codes of floats were once renumbered, so the elements must fill their room exactly.
static bool add_entry(TensorReader *r, const Entry *entry, Bytes file, uint64_t end)
{
    if (entry->offset > end || end > file.size)
        return FAIL(r->error, "the file is cut short, or its tensors are out of order");
    Bytes elements = {file.start + entry->offset, end - entry->offset};
    Data *data = data_from_bytes(r->arena, entry->dtype, &entry->shape, elements, r->error);
    const char *name = entry->name[0] ? entry->name : reader_default_name(r);
    return data && reader_add(r, name, data);
}

// MAX's compare_tensors goes by the names of a folder's files, so its users rename those to pair
// them. The name inside remains as the tensor's key, and wins where only it is the model's.
static bool add_only_entry(TensorReader *r, Entry entry, Bytes file)
{
    const char *inner = entry.name, *stem = reader_default_name(r);
    if (r->is_alone || !inner[0] || (map_get(&r->values, inner) && !map_get(&r->values, stem)))
        return add_entry(r, &entry, file, file.size);
    entry.name = stem;
    if (!add_entry(r, &entry, file, file.size))
        return false;
    tensor_set_find(reader_set(r), stem)->key = inner;
    return true;
}

static bool read_file(TensorReader *r, Bytes bytes)
{
    Bytes rest = bytes_after(bytes, strlen(SIGNATURE));
    uint64_t major = take_number(&rest, 4, r->error);
    if (major)
        return FAIL(r->error, "it is of version %" PRIu64 ", and only 0 is known", major);
    take_number(&rest, 4, r->error); // the minor version
    Bytes entries = take_bytes(&rest, take_number(&rest, 8, r->error), r->error);
    Entry entry = take_entry(r, &entries);
    if (!entries.size && !r->error->failed)
        return add_only_entry(r, entry, bytes);
    while (entries.size && !r->error->failed) {
        Entry next = take_entry(r, &entries);
        if (!r->error->failed)
            add_entry(r, &entry, bytes, next.offset);
        entry = next;
    }
    return !r->error->failed && add_entry(r, &entry, bytes, bytes.size);
}

const TensorFormat MAX_FORMAT = {"max", recognise, read_file, .has_signature = true};
