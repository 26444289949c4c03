// Reading one file into the steps, whatever its format.
#include "ir/base/extension.h"
#include "ir/tensorio/format.h"

TensorSet *reader_set(TensorReader *r)
{
    while (r->steps->sets.count <= r->step)
        tensor_steps_add(r->steps);
    return r->steps->sets.items[r->step];
}

bool reader_wants_step(TensorReader *r)
{
    return !r->hints->has_step ||
           (r->hints->step == FIRST_STEP ? r->step == 0 : r->hints->step == reader_set(r)->step);
}

bool reader_add(TensorReader *r, const char *name, Data *data)
{
    data->file = r->file;
    data->key = arena_string(r->arena, name);
    return tensor_set_add(reader_set(r), name, data) ||
           FAIL(r->error, "there are two tensors named '%s'%s", name,
                same(tensor_set_find(reader_set(r), name)->file, r->file)
                    ? ""
                    : ". If the files are steps, give each a folder of its own: 0/, 1/ and so on");
}

bool reader_add_scalar(TensorReader *r, const char *name, DType dtype, Cell cell)
{
    void *element = NULL;
    Data *data = data_new(r->arena, dtype, &(Shape){0}, &element);
    element_store(element, 0, dtype, cell);
    return reader_add(r, name, data);
}

void reader_add_metadata(TensorReader *r, const char *key, const char *value)
{
    TensorSet *set = reader_set(r);
    map_put(&set->arena, &set->metadata, arena_string(&set->arena, key),
            arena_string(&set->arena, value));
}

static const Value *only_input(const Graph *graph)
{
    const Value *found = NULL;
    EACH (input, graph->inputs) {
        if (found && !(*input)->data)
            return NULL;
        found = (*input)->data ? found : *input;
    }
    return found;
}

const char *reader_default_name(const TensorReader *r)
{
    if (r->entries)
        return r->entries->key;
    const Value *input = r->is_alone && r->hints->are_inputs ? only_input(r->hints->graph) : NULL;
    if (input)
        return input->name;
    const char *name = after_last(r->file, '/');
    return format_of_name(name) || has_extension(name, "ckpt dat data tensor")
               ? arena_substring(r->arena, name, (size_t)(strrchr(name, '.') - name))
               : name;
}

const char *reader_key(TensorReader *r, const char *entry, const Pickled *value)
{
    const EntryKeys *keys = r->entries;
    return !keys ? entry : keys->of_entry ? keys->of_entry(r, keys->key, entry, value) : keys->key;
}

static const void *hint_for(const Map *hints, const char *name)
{
    return map_get(hints, name) ? map_get(hints, name) : map_get(hints, "");
}

Type reader_hint(const TensorReader *r, const char *name)
{
    const Value *value = map_get(&r->values, name);
    const DType *dtype = hint_for(&r->hints->dtypes, name);
    const Shape *shape = hint_for(&r->hints->shapes, name);
    Type type = value ? value->type : TYPE_UNKNOWN;
    type.dtype = dtype ? *dtype : type.dtype;
    type.shape = shape ? *shape : type.shape;
    return type;
}

// Raw elements can look like anything, so a file that is named and typed as raw needs a signature
// to be taken for something else.
static const TensorFormat *choose_format(const TensorReader *r, Bytes bytes)
{
    const TensorFormat *format = format_of_content(bytes);
    if (format_of_name(r->file) != &RAW_FORMAT || (format && format->has_signature))
        return format;
    return !format || reader_hint(r, reader_default_name(r)).dtype ? &RAW_FORMAT : format;
}

bool reader_read_file(TensorReader *r, const char *path)
{
    Bytes bytes;
    if (!file_map(r->arena, path, &bytes, r->error))
        return false;
    r->file = path_absolute(r->arena, path);
    PUSH(r->arena, r->steps->files, r->file);
    const TensorFormat *format = choose_format(r, bytes);
    if (!format && bytes.size && bytes.size <= sizeof(uint64_t) && format_of_name(path))
        return FAIL(r->error, "%s: the file is cut short: it has %zu bytes", path, bytes.size);
    if (!format)
        return FAIL(r->error, "%s: %s", path,
                    bytes.size
                        ? "not a file of tensors: expected safetensors, .npy, .npz, .pt, .max, "
                          "GGUF, an ONNX TensorProto, Polygraphy's JSON, or raw elements named .bin"
                        : "the file is empty");
    return format->read(r, bytes) || FAIL_AT(r->error, "%s", path);
}

void reader_finish_step(TensorReader *r)
{
    TensorSet *set = reader_set(r);
    if (!r->order.count)
        return;
    Arena scratch = {0};
    Map placed = {0};
    NamedTensors ordered = {0};
    EACH (name, r->order)
        if (tensor_set_find(set, *name) && !map_put(&scratch, &placed, *name, *name))
            PUSH(&set->arena, ordered, ((NamedTensor){*name, tensor_set_find(set, *name)}));
    set->in_execution_order = ordered.count == set->tensors.count;
    EACH (tensor, set->tensors)
        if (!map_get(&placed, tensor->name))
            PUSH(&set->arena, ordered, *tensor);
    set->tensors = ordered;
    r->order.count = 0;
    arena_free(&scratch);
}
