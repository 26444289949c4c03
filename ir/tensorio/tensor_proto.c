// One ONNX TensorProto.
#include "ir/onnx/onnx.h"
#include "ir/tensorio/format.h"

// The same value may be both an input and an output, and so be in a folder twice.
static bool read_file(TensorReader *r, Bytes bytes)
{
    TensorFile file = {0};
    if (!onnx_read_tensor_file(r->arena, r->file, bytes, &file, r->error))
        return false;
    if (file.note)
        reader_add_metadata(r, DIGESTS_KEY, file.note);
    const char *name = file.name[0] ? file.name : reader_default_name(r);
    const Data *earlier = tensor_set_find(reader_set(r), name);
    return (earlier && data_equal(earlier, file.data)) || reader_add(r, name, file.data);
}

const TensorFormat TENSOR_PROTO_FORMAT = {"pb tensorproto", onnx_recognise_tensor_file, read_file};
