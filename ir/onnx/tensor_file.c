// A file that holds one TensorProto, as ONNX's test data and ONNX Runtime's dumps are.
#include "ir/onnx/onnx.h"
#include "ir/onnx/reader.h"

enum { RAW_DATA_TAG = RAW_DATA << 3 | 2 };

// The doc_string of those that we wrote.
static const char SIGNATURE[] = "written by irlens";

static void release_model(void *model)
{
    model_free(model);
}

bool onnx_read_tensor_file(Arena *arena, const char *path, Bytes bytes, TensorFile *file,
                           Error *error)
{
    OnnxReader r = {.model = model_new(path, DIALECT_ONNX), .file = bytes, .error = error};
    arena_defer(arena, release_model, r.model); // it owns the elements that are not in the file
    const Onnx__TensorProto *proto =
        onnx_unpack(&r.scratch, &onnx__tensor_proto__descriptor, bytes, error);
    if (proto)
        *file = (TensorFile){arena_string(arena, or_empty(proto->name)),
                             onnx_read_tensor(&r, proto), same(proto->doc_string, SIGNATURE)};
    if (proto && file->data && file->data->file_is_missing)
        error_set(error, "%s", file->data->absence);
    arena_free(&r.scratch);
    return !error->failed;
}

// The elements follow the packed message as one more field, so that they are not copied into it.
static void write_message(OutputFile *file, const char *name, View view, size_t size)
{
    Onnx__TensorProto proto = ONNX__TENSOR_PROTO__INIT;
    proto.name = (char *)name;
    proto.doc_string = (char *)SIGNATURE;
    proto.has_data_type = true;
    proto.data_type = (int32_t)view.dtype;
    proto.n_dims = (size_t)view.shape.rank;
    proto.dims = view.shape.dims;
    uint8_t *head = arena_alloc(&file->arena, onnx__tensor_proto__get_packed_size(&proto) + 16, 1);
    size_t length = onnx__tensor_proto__pack(&proto, head), rest = size;
    for (head[length++] = RAW_DATA_TAG; rest >= 0x80; rest >>= 7)
        head[length++] = (uint8_t)(rest | 0x80);
    head[length++] = (uint8_t)rest;
    output_write(file, head, length);

    view = view_as_pairs(view);
    if (!view_is_packed(&view) || view.offset)
        view = data_copy(&file->arena, &view, view.dtype)->view;
    output_write(file, view.base, size);
}

bool onnx_write_tensor_file(const char *path, const char *name, const Data *data, Error *error)
{
    int64_t size = dtype_size(data->view.dtype, shape_count(&data->view.shape));
    if (!data->view.base || size > INT32_MAX)
        return FAIL(
            error,
            "%s: '%s' is absent, or over the 2 GB that protobuf allows; write a .safetensors file",
            path, name);
    OutputFile file;
    if (!output_open(&file, path, error))
        return false;
    write_message(&file, name, data->view, (size_t)size);
    return output_commit(&file, error);
}
