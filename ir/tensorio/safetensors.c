// safetensors: the header's size in 8 bytes, the header in JSON, then the elements.
#include "ir/base/json.h"
#include "ir/spelling.h"
#include "ir/tensorio/format.h"

#include <inttypes.h>

enum { SIZE_BYTES = 8 };

static const char METADATA[] = "__metadata__";

static uint64_t header_size(Bytes bytes)
{
    return load_code(bytes.start, 0, 64);
}

static bool recognise(Bytes bytes)
{
    return bytes.size > SIZE_BYTES && header_size(bytes) <= UINT32_MAX &&
           bytes_start_with(bytes_trimmed(bytes_after(bytes, SIZE_BYTES)), "{");
}

static Data *read_tensor(Arena *arena, const cJSON *entry, Bytes body, Error *error)
{
    const char *dtype_text = json_string(entry, "dtype");
    const cJSON *sizes = json_get(entry, "shape"), *offsets = json_get(entry, "data_offsets"),
                *size = NULL;
    int64_t begin = 0, end = 0, dim = 0;
    if (!dtype_text || !cJSON_IsArray(sizes) || !json_int(cJSON_GetArrayItem(offsets, 0), &begin) ||
        !json_int(cJSON_GetArrayItem(offsets, 1), &end) || begin < 0 || end < begin) {
        error_set(error, "its \"dtype\", \"shape\" or \"data_offsets\" is missing or malformed");
        return NULL;
    }
    DType dtype = dtype_spelt_as(dtype_text, SPELLING_SAFETENSORS);
    if (!dtype)
        error_set(error, "its dtype %s is not one that this release knows", dtype_text);
    if ((uint64_t)end > body.size)
        error_set(error, "the file is cut short: it has %zu bytes of data, and this needs %" PRId64,
                  body.size, end);

    Shape shape = {0};
    cJSON_ArrayForEach (size, sizes)
        if (!json_int(size, &dim) || !shape_append(&shape, dim, error))
            error_set(error, "its shape is not a list of sizes");
    if (error->failed)
        return NULL;
    return data_from_bytes(arena, dtype, &shape, (Bytes){body.start + begin, (size_t)(end - begin)},
                           error);
}

static int compare_places(const void *first, const void *second)
{
    const NamedTensor *a = first, *b = second;
    uintptr_t here = (uintptr_t)a->data->view.base, there = (uintptr_t)b->data->view.base;
    return here != there ? ORDER_OF(here, there) : strcmp(a->name, b->name);
}

static bool read_tensors(TensorReader *r, Arena *scratch, const cJSON *header, Bytes body)
{
    NamedTensors tensors = {0};
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, header) {
        if (same(entry->string, METADATA))
            continue;
        Data *data = read_tensor(r->arena, entry, body, r->error);
        if (!data)
            return FAIL_AT(r->error, "tensor '%s'", entry->string);
        PUSH(scratch, tensors, ((NamedTensor){entry->string, data}));
    }
    // The order of a JSON object's keys means nothing.
    SORT(tensors, compare_places);
    EACH (tensor, tensors) {
        const char *key = reader_key(r, tensor->name, NULL);
        if (key)
            reader_add(r, key, tensor->data);
    }
    return !r->error->failed;
}

// Another tool may mean something else by "order", so only a JSON list of names counts.
static void read_metadata(TensorReader *r, Arena *scratch, const cJSON *metadata)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, metadata)
        if (item->string && cJSON_IsString(item))
            reader_add_metadata(r, item->string, item->valuestring);
    ShardMark mark = {.file = r->file, .set = reader_set(r)};
    const char *marked = json_string(metadata, SHARD_MARK_KEY);
    if (marked && shard_mark_parse(marked, &mark))
        PUSH(r->arena, r->marks, mark);
    const cJSON *names = json_parse_text(scratch, json_string(metadata, "order"));
    cJSON_ArrayForEach (item, names)
        if (cJSON_IsString(item))
            PUSH(r->arena, r->order, arena_string(r->arena, item->valuestring));
}

static bool read_file(TensorReader *r, Bytes bytes)
{
    uint64_t size = header_size(bytes);
    if (size > MAX_HEADER)
        return FAIL(r->error, "its header is over %d MB, which is the limit", MAX_HEADER >> 20);
    if (size > bytes.size - SIZE_BYTES)
        return FAIL(r->error,
                    "the file is cut short: it has %zu bytes, and its header alone needs %" PRIu64,
                    bytes.size, size + SIZE_BYTES);
    Arena scratch = {0};
    const cJSON *header = json_parse(&scratch, (Bytes){bytes.start + SIZE_BYTES, size}, r->error);
    if (header && read_tensors(r, &scratch, header, bytes_after(bytes, SIZE_BYTES + size)))
        read_metadata(r, &scratch, json_get(header, METADATA));
    arena_free(&scratch);
    return !r->error->failed;
}

// The format has no integers under a byte, and 4-bit floats only in pairs.
static DType stored_dtype(const View *view)
{
    return dtype_traits(view->dtype).bits >= 8 ? view->dtype : dtype_widened(view->dtype);
}

bool safetensors_can_store(const char *name, const Data *data)
{
    return data->view.base && dtype_spelt(stored_dtype(&data->view), SPELLING_SAFETENSORS) &&
           !same(name, METADATA);
}

static bool describe(cJSON *header, const NamedTensor *tensor, int64_t *offset, Error *error)
{
    const View *view = &tensor->data->view;
    if (!safetensors_can_store(tensor->name, tensor->data))
        return FAIL(error, "the %s tensor '%s' cannot be stored as safetensors",
                    dtype_name(view->dtype), tensor->name);
    cJSON *entry = json_add_object(header, tensor->name);
    json_add_string(entry, "dtype", dtype_spelt(stored_dtype(view), SPELLING_SAFETENSORS));
    cJSON *sizes = json_add_array(entry, "shape"), *offsets = json_add_array(entry, "data_offsets");
    for (int axis = 0; axis < view->shape.rank; axis++)
        json_add_int(sizes, NULL, view->shape.dims[axis]);
    json_add_int(offsets, NULL, *offset);
    *offset += dtype_size(stored_dtype(view), shape_count(&view->shape));
    json_add_int(offsets, NULL, *offset);
    return true;
}

// The format allows no padding, so the widest go first, which keeps every tensor aligned.
static NamedTensors widest_first(Arena *arena, const TensorSet *set)
{
    NamedTensors sorted = {0};
    for (int bits = dtype_traits(DTYPE_C128).bits; bits >= 0; bits -= 8)
        EACH (tensor, set->tensors)
            if (dtype_traits(stored_dtype(&tensor->data->view)).bits == bits)
                PUSH(arena, sorted, *tensor);
    return sorted;
}

static bool print_header(Text *out, const TensorSet *set, const char *origin, NamedTensors layout,
                         Error *error)
{
    Arena scratch = {0};
    cJSON *header = json_new_document(&scratch),
          *order = json_add_array(json_new_document(&scratch), "order");
    cJSON *metadata = json_add_object(header, METADATA);
    int64_t offset = 0;
    EACH (tensor, layout)
        describe(header, tensor, &offset, error);
    EACH (tensor, set->tensors)
        json_add_string(order, NULL, tensor->name);

    Text names = {0};
    json_print(&names, order, false);
    if (map_get(&set->metadata, SHARD_MARK_KEY))
        json_add_string(metadata, SHARD_MARK_KEY, map_get(&set->metadata, SHARD_MARK_KEY));
    json_add_string(metadata, "origin", origin);
    json_add_string(metadata, "order", text_finish(&names, &scratch));
    EACH (entry, set->metadata)
        if (word_index("origin order " SHARD_MARK_KEY, entry->key) < 0)
            json_add_string(metadata, entry->key, entry->value);
    json_print(out, header, false);
    while (out->length % SIZE_BYTES)
        text_add_char(out, ' ');
    arena_free(&scratch);
    return !error->failed;
}

void safetensors_write(const TensorSet *set, const char *origin, OutputFile *file, Error *error)
{
    Text header = {0};
    Arena scratch = {0};
    NamedTensors layout = widest_first(&scratch, set);
    if (print_header(&header, set, origin, layout, error)) {
        output_write(file, &(uint64_t){header.length}, SIZE_BYTES);
        output_write(file, header.chars, header.length);
        EACH (tensor, layout)
            elements_write(file, tensor->data->view, stored_dtype(&tensor->data->view));
    }
    text_free(&header);
    arena_free(&scratch);
    error_locate(error, "%s", file->path);
}

static void write_file(const TensorSteps *steps, OutputFile *file, Error *error)
{
    safetensors_write(steps->sets.items[0], "irlens", file, error);
}

const TensorFormat SAFETENSORS_FORMAT = {"safetensors", recognise, read_file, write_file};
