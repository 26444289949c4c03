// The extensions of well-known formats, and the check that an output is not named as one that it is
// not. An extension that is in neither list misleads no one, and is allowed.
#include "ir/base/extension.h"

#include "ir/base/text.h"

#include <ctype.h>

enum { LONGEST_EXTENSION = 15 };

static const char BINARY_FORMATS[] =
    "onnx ort pt2 pte tflite gguf engine safetensors npy npz pt pth ckpt pb tensorproto max bin "
    "raw h5 hdf5 pkl pickle mat parquet arrow xlsx png jpg jpeg pdf zip gz tgz tar bz2 xz zst";
static const char TEXT_FORMATS[] =
    "irl txt log json jsonl html htm xml md markdown dot gv svg csv tsv "
    "yaml yml mlir pbtxt textproto onnxtxt py";

bool has_extension(const char *path, const char *extensions)
{
    const char *dot = strrchr(after_last(path, '/'), '.');
    char lowered[LONGEST_EXTENSION + 1] = "";
    if (!dot || !dot[1] || strlen(dot + 1) > LONGEST_EXTENSION)
        return false;
    for (size_t i = 0; dot[i + 1]; i++)
        lowered[i] = (char)tolower((unsigned char)dot[i + 1]);
    return word_index(extensions, lowered) >= 0;
}

bool names_a_binary_format(const char *path)
{
    return has_extension(path, BINARY_FORMATS);
}

bool names_a_text_format(const char *path)
{
    return has_extension(path, TEXT_FORMATS);
}

bool require_fitting_name(const char *path, const char *written, const char *advice, Error *error)
{
    if (has_extension(path, written) || !(names_a_binary_format(path) || names_a_text_format(path)))
        return true;
    return FAIL(error, "%s: a %s cannot be written here; %s", path, strrchr(path, '.'), advice);
}
