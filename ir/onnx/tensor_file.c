// A file that holds one TensorProto, as ONNX's test data and ONNX Runtime's dumps are.
#include "ir/onnx/onnx.h"
#include "ir/onnx/writer.h"

enum { TENSOR_DOC_STRING = 12 };

// How the doc_string starts in those that we wrote. A note may follow, after a space.
static const char SIGNATURE[] = "written by irlens";

bool onnx_read_tensor_file(Arena *arena, const char *path, Bytes bytes, TensorFile *file,
                           Error *error)
{
    OnnxReader r = {.model = model_new(path, DIALECT_ONNX), .file = bytes, .error = error};
    arena_own(arena, &r.model->arena); // it owns the elements that are not in the file
    const Onnx__TensorProto *proto =
        onnx_unpack(&r.scratch, &onnx__tensor_proto__descriptor, bytes, error);
    if (proto)
        *file =
            (TensorFile){arena_string(arena, or_empty(proto->name)), onnx_read_tensor(&r, proto),
                         starts_with(or_empty(proto->doc_string), SIGNATURE)};
    if (proto && file->is_ours && proto->doc_string[strlen(SIGNATURE)])
        file->note = arena_string(arena, proto->doc_string + strlen(SIGNATURE) + 1);
    if (proto && file->data && file->data->file_is_missing)
        error_set(error, "%s", file->data->absence);
    arena_free(&r.scratch);
    return !error->failed;
}

bool onnx_write_tensor_file(const char *path, const char *name, const Data *data, const char *note,
                            Error *error)
{
    if (!data->view.base || view_packed_size(&data->view) > ONNX_SIZE_LIMIT)
        return FAIL(
            error,
            "%s: '%s' is absent, or over the 2 GB that protobuf allows; write a .safetensors file",
            path, name);
    OutputFile file;
    if (!output_open(&file, path, error))
        return false;
    OnnxWriter w = {.error = error};
    onnx_put_tensor_fields(&w, name, &(Data){.view = data->view});
    put_string(&w.out, TENSOR_DOC_STRING,
               note ? arena_format(&w.out.arena, "%s %s", SIGNATURE, note) : SIGNATURE);
    encoder_write(&w.out, &file);
    encoder_free(&w.out);
    return output_commit(&file, error);
}
