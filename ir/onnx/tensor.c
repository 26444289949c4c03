// TensorProto in all of its storage forms, and TypeProto.
#include "ir/onnx/reader.h"

#include <inttypes.h>

#define MAX_DENSE_BYTES (INT64_C(1) << 31) // of a model's sparse tensors, once filled out

typedef struct ExternalFile {
    Bytes bytes;
    const char *absence;
} ExternalFile;

static DType read_dtype(OnnxReader *r, int32_t code)
{
    if (code >= 0 && code < DTYPE_COUNT)
        return (DType)code;
    error_set(r->error, "element type %d is not one that this release knows", code);
    return DTYPE_UNKNOWN;
}

static bool read_dims(OnnxReader *r, const int64_t *dims, size_t count, Shape *shape)
{
    *shape = (Shape){0};
    for (size_t i = 0; i < count; i++)
        if (dims[i] < 0 || !shape_append(shape, dims[i], r->error))
            return FAIL(r->error, "it has the negative size %" PRId64, dims[i]);
    return shape_validate(shape, r->error);
}

static bool stays_in_folder(const char *location)
{
    int depth = 0;
    for (const char *part = location; *part && depth >= 0;) {
        size_t length = strcspn(part, "/");
        if (length == 2 && starts_with(part, ".."))
            depth--;
        else if (length > 1 || (length == 1 && part[0] != '.'))
            depth++;
        part += length + (part[length] == '/');
    }
    return depth > 0 && location[0] != '/';
}

static const ExternalFile *open_external(OnnxReader *r, const char *location)
{
    ExternalFile *file = map_get_or_new(&r->scratch, &r->external_files, location, sizeof *file);
    if (file->bytes.start || file->absence)
        return file;
    const char *path = path_join(&r->scratch, path_folder(&r->scratch, r->model->path), location);
    Error problem = {0};
    if (!model_map_file(r->model, path, &file->bytes, &problem))
        file->absence = arena_string(&r->model->arena, problem.text);
    return file;
}

static Data *read_external(OnnxReader *r, const Onnx__TensorProto *tensor, DType dtype,
                           const Shape *shape)
{
    size_t count = tensor->n_external_data;
    const char *location = or_empty(onnx_entry(tensor->external_data, count, "location")),
               *offset_text = onnx_entry(tensor->external_data, count, "offset"),
               *length_text = onnx_entry(tensor->external_data, count, "length");
    int64_t offset = 0, length = dtype_size(dtype, shape_count(shape));
    if (!stays_in_folder(location))
        error_set(r->error, "its external data '%s' is not inside the model's folder", location);
    if ((offset_text && !parse_int(offset_text, &offset)) ||
        (length_text && !parse_int(length_text, &length)) || offset < 0 || length < 0)
        error_set(r->error, "the offset or length of its external data is not a size");
    if (r->error->failed)
        return NULL;

    const ExternalFile *file = open_external(r, location);
    if (file->absence) {
        Data *data = data_absent(&r->model->arena, dtype, shape, file->absence);
        data->file_is_missing = true;
        return data;
    }
    if ((uint64_t)offset + (uint64_t)length > file->bytes.size) {
        error_set(r->error,
                  "%s is cut short: it has %zu bytes, and this needs %" PRId64
                  " at offset %" PRId64,
                  location, file->bytes.size, length, offset);
        return NULL;
    }
    Bytes bytes = {file->bytes.start + offset, (size_t)length};
    return data_from_bytes(&r->model->arena, dtype, shape, bytes, r->error);
}

// Each entry of a typed list holds one element, or a byte of those that have 2 or 4 bits.
static Bytes narrow_list(OnnxReader *r, const void *list, size_t count, int entry_bits, DType dtype)
{
    int own = dtype_traits(dtype).bits, bits = own < 6 ? 8 : MIN(own, entry_bits);
    size_t size = (count * (size_t)bits + 7) / 8;
    uint8_t *bytes = arena_alloc(&r->model->arena, size, 1);
    for (int64_t i = 0; i < (int64_t)count; i++)
        store_code(bytes, i, bits, load_code(list, i, entry_bits));
    return (Bytes){bytes, size};
}

static size_t run_count(const Onnx__TensorProto *t)
{
    return t->n_mapped * sizeof *t->mapped / sizeof(Run);
}

static const Run *last_run(const Onnx__TensorProto *t, uint64_t field)
{
    const Run *runs = (const Run *)t->mapped;
    for (size_t i = run_count(t); i-- > 0;)
        if (runs[i].field == field && runs[i].size)
            return &runs[i];
    return NULL;
}

// Where a field comes several times, protobuf joins a list and replaces bytes.
static Bytes mapped_elements(OnnxReader *r, const Onnx__TensorProto *t)
{
    const Run *runs = (const Run *)t->mapped,
              *whole = run_count(t) == 1 ? runs : last_run(t, RAW_DATA);
    if (whole)
        return (Bytes){r->file.start + whole->offset, whole->size};
    Text joined = {0};
    for (size_t i = 0; runs && i < run_count(t); i++)
        text_add_bytes(&joined, r->file.start + runs[i].offset, runs[i].size);
    size_t size = joined.length;
    return (Bytes){(const uint8_t *)text_finish(&joined, &r->model->arena), size};
}

static Bytes stored_elements(OnnxReader *r, const Onnx__TensorProto *t, DType dtype)
{
    if (t->n_int32_data)
        return narrow_list(r, t->int32_data, t->n_int32_data, 32, dtype);
    if (t->n_int64_data)
        return narrow_list(r, t->int64_data, t->n_int64_data, 64, dtype);
    if (t->n_uint64_data)
        return narrow_list(r, t->uint64_data, t->n_uint64_data, 64, dtype);
    return mapped_elements(r, t);
}

// Elements in another dtype's list would be read as bit patterns.
static bool lists_suit_dtype(const Onnx__TensorProto *t, DType dtype)
{
    bool unsigned_wide = dtype == DTYPE_U32 || dtype == DTYPE_U64;
    return (!t->n_int32_data || dtype == DTYPE_I32 || dtype_traits(dtype).bits < 32) &&
           (!t->n_int64_data || dtype == DTYPE_I64) && (!t->n_uint64_data || unsigned_wide) &&
           (!last_run(t, FLOAT_DATA) || dtype == DTYPE_F32 || dtype == DTYPE_C64) &&
           (!last_run(t, DOUBLE_DATA) || dtype == DTYPE_F64 || dtype == DTYPE_C128);
}

static Data *read_elements(OnnxReader *r, const Onnx__TensorProto *tensor)
{
    Shape shape;
    DType dtype = read_dtype(r, tensor ? tensor->data_type : 0);
    if (dtype == DTYPE_UNKNOWN)
        error_set(r->error, "it has no element type");
    else if (!lists_suit_dtype(tensor, dtype))
        error_set(r->error, "its elements are in a list that is not for %s", dtype_name(dtype));
    if (!tensor || r->error->failed || !read_dims(r, tensor->dims, tensor->n_dims, &shape))
        return NULL;
    if (dtype == DTYPE_STRING)
        return data_absent(&r->model->arena, dtype, &shape, "strings are not supported");
    if (tensor->data_location == LOCATION_EXTERNAL)
        return read_external(r, tensor, dtype, &shape);
    return data_from_bytes(&r->model->arena, dtype, &shape, stored_elements(r, tensor, dtype),
                           r->error);
}

Data *onnx_read_tensor(OnnxReader *r, const Onnx__TensorProto *tensor)
{
    Data *data = read_elements(r, tensor);
    if (data && tensor->has_place)
        data->message = onnx_message_at(r->file, tensor->place);
    return data;
}

// An index is a row-major position, or a row of coordinates. -1 if it is out of range.
static int64_t sparse_position(const View *indices, int64_t entry, const Shape *shape)
{
    if (indices->shape.rank == 1) {
        int64_t position = view_get(indices, entry).i;
        return position < shape_count(shape) ? position : -1;
    }
    int64_t position = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t coordinate = view_get(indices, entry * shape->rank + axis).i;
        if (coordinate < 0 || coordinate >= shape->dims[axis])
            return -1;
        position = position * shape->dims[axis] + coordinate;
    }
    return position;
}

static Data *fill_out(OnnxReader *r, const Data *values, const Data *indices, Shape shape)
{
    DType dtype = values->view.dtype;
    if (!data_is_readable(values) || !data_is_readable(indices))
        return data_absent(&r->model->arena, dtype, &shape,
                           "this sparse tensor cannot be filled out");
    int64_t size = dtype_size(dtype, shape_count(&shape));
    if (r->dense_bytes + size > MAX_DENSE_BYTES)
        return data_absent(&r->model->arena, dtype, &shape,
                           "the sparse tensors fill out to over 2 GB, which is the limit");
    r->dense_bytes += size;

    int64_t count = shape_count(&values->view.shape);
    bool valid = indices->view.dtype == DTYPE_I64 &&
                 shape_count(&indices->view.shape) ==
                     count * (indices->view.shape.rank == 1 ? 1 : shape.rank);
    void *elements = NULL;
    Data *dense = data_new(&r->model->arena, dtype, &shape, &elements);
    for (int64_t i = 0; valid && i < count; i++) {
        int64_t position = sparse_position(&indices->view, i, &shape);
        valid = position >= 0;
        if (valid)
            element_store(elements, position, dtype, view_get(&values->view, i));
    }
    if (!valid)
        error_set(r->error, "its sparse indices do not fit its values and its shape");
    return valid ? dense : NULL;
}

Data *onnx_read_sparse_tensor(OnnxReader *r, const Onnx__SparseTensorProto *sparse)
{
    Shape shape;
    const Data *values = onnx_read_tensor(r, sparse ? sparse->values : NULL);
    const Data *indices = sparse && values ? onnx_read_tensor(r, sparse->indices) : NULL;
    if (!indices || !read_dims(r, sparse->dims, sparse->n_dims, &shape))
        return NULL;
    Data *dense = fill_out(r, values, indices, shape);
    if (dense) {
        dense->sparse_values = values;
        dense->sparse_indices = indices;
    }
    return dense;
}

// "past + seq" is a sum, but "batch-size" is a name.
static Dim parse_size(Symbols *symbols, const char *name)
{
    Dim dim = DIM_UNKNOWN;
    bool is_formula = strpbrk(name, "+*/(") || strstr(name, " - ");
    if (is_formula && dim_parse(symbols, name, &dim) && !dim_is_known(dim))
        return dim;
    return dim_named(symbols, name);
}

static Dim read_dimension(OnnxReader *r, const Onnx__TensorShapeProto__Dimension *dimension)
{
    if (dimension->has_dim_value)
        return dimension->dim_value < 0 ? DIM_UNKNOWN : dimension->dim_value;
    const char *name = or_empty(dimension->dim_param);
    if (!name[0] || same(name, "?") || same(name, "-1"))
        return DIM_UNKNOWN;
    Dim *dim = map_get_or_new(&r->scratch, &r->sizes, name, sizeof *dim);
    if (*dim)
        return *dim;
    Arena *arena = &r->model->arena;
    *dim = parse_size(&r->model->symbols, name);
    const char *formula = dim_formula(&r->model->symbols, *dim);
    if (r->origin && !map_get(&r->origin->sizes, formula))
        map_put(arena, &r->origin->sizes, formula, arena_string(arena, name));
    return *dim;
}

static Type read_tensor_type(OnnxReader *r, int32_t element, const Onnx__TensorShapeProto *shape)
{
    Type type = {.dtype = read_dtype(r, element), .shape = {.rank = shape ? 0 : RANK_UNKNOWN}};
    for (size_t i = 0; shape && i < shape->n_dim; i++)
        shape_append(&type.shape, read_dimension(r, shape->dim[i]), r->error);
    shape_validate(&type.shape, r->error);
    return type;
}

static Type container_of(OnnxReader *r, const char *opening, const Onnx__TypeProto *content)
{
    Type inner = onnx_read_type(r, content), type = TYPE_UNKNOWN;
    const char *spelling =
        inner.container ? inner.container : type_text(&r->scratch, &r->model->symbols, &inner);
    type.container = arena_format(&r->model->arena, "%s%s)", opening, spelling);
    return type;
}

Type onnx_read_type(OnnxReader *r, const Onnx__TypeProto *type)
{
    if (!type)
        return TYPE_UNKNOWN;
    if (type->tensor_type)
        return read_tensor_type(r, type->tensor_type->elem_type, type->tensor_type->shape);
    if (type->sparse_tensor_type)
        return read_tensor_type(r, type->sparse_tensor_type->elem_type,
                                type->sparse_tensor_type->shape);
    if (type->sequence_type)
        return container_of(r, "seq(", type->sequence_type->elem_type);
    if (type->optional_type)
        return container_of(r, "optional(", type->optional_type->elem_type);
    if (type->map_type) {
        const char *key = dtype_name(read_dtype(r, type->map_type->key_type));
        return container_of(r, arena_format(&r->scratch, "map(%s,", key),
                            type->map_type->value_type);
    }
    return TYPE_UNKNOWN;
}
