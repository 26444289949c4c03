// The table of tensor formats, and the helpers that their readers share. The first format that
// recognises a file's content is the one that reads it, so the order of the table matters.
#include "ir/tensorio/format.h"

#include "ir/base/extension.h"

static const TensorFormat *const FORMATS[] = {
    &NPY_FORMAT,         &NPZ_FORMAT,    &TORCH_FORMAT,      &MAX_FORMAT,          &GGUF_FORMAT,
    &SAFETENSORS_FORMAT, &GOLDEN_FORMAT, &POLYGRAPHY_FORMAT, &TENSOR_PROTO_FORMAT, &RAW_FORMAT,
};

const TensorFormat *format_of_content(Bytes bytes)
{
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++)
        if (FORMATS[i]->recognise && FORMATS[i]->recognise(bytes))
            return FORMATS[i];
    return NULL;
}

const TensorFormat *format_of_name(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++)
        if (has_extension(path, FORMATS[i]->extensions))
            return FORMATS[i];
    return NULL;
}

bool tensor_file_recognise(Bytes bytes)
{
    return format_of_content(bytes) != NULL;
}

size_t tensor_file_capacity(const char *path)
{
    const TensorFormat *format = format_of_name(path);
    return !format || !format->write ? 0 : format->holds_steps ? SIZE_MAX : 1;
}

Bytes take_bytes(Bytes *rest, uint64_t size, Error *error)
{
    if (size > rest->size)
        error_set(error, "the file is cut short");
    Bytes taken = {rest->start, error->failed ? 0 : size};
    *rest = bytes_after(*rest, taken.size);
    return taken;
}

uint64_t take_number(Bytes *rest, size_t size, Error *error)
{
    Bytes taken = take_bytes(rest, size, error);
    uint64_t number = 0;
    memcpy(&number, taken.start, taken.size);
    return number;
}

DType dtype_widened(DType dtype)
{
    DTypeKind kind = dtype_traits(dtype).kind;
    return kind == KIND_FLOAT      ? DTYPE_F32
           : kind == KIND_SIGNED   ? DTYPE_I8
           : kind == KIND_UNSIGNED ? DTYPE_U8
                                   : dtype;
}
