// The content of a weight, a constant or a captured tensor.
#pragma once

#include "ir/base/file.h"
#include "ir/type.h"

typedef struct Data {
    View view;             // usually of a mapped file; `base` is NULL when the elements are absent
    const char *absence;   // why they are
    bool file_is_missing;  // absent though the model says where they are
    bool file_has_changed; // and that is because other elements are there now
    bool is_meta;          // absent because the model never had any: it is on the meta device
    bool is_buffer;        // and it is no parameter, so the code may rely on what it would hold
    const char *recipe;    // of such a weight (ir/recipe.h); NULL for the original of its label
    const char *file;      // the absolute path of the file that has it, or NULL if it was computed
    const char *key;       // its name in that file
    uint64_t digest;       // of its elements in that file, or 0 if nothing has recorded one
    Bytes message;         // the ONNX message that it was read from, if any
    // Of a folded weight: each element's standard deviation, had an engine computed it. NULL if
    // that is only a few roundings, or is not known.
    struct Data *noise;
    // What a sparse tensor was filled out from.
    const struct Data *sparse_values, *sparse_indices;
    // The blocks that it is stored in (ir/tensorio/ggml_types.h), or NULL.
    const struct StoredBlocks *quantised;
} Data;

// Views `bytes`, after checking that they are as many as the type needs.
Data *data_from_bytes(Arena *arena, DType dtype, const Shape *shape, Bytes bytes, Error *error);
// Whether a view whose layout a file gave lies within `size` bytes, with no step backwards.
bool view_fits_in(const View *view, size_t size);
// Room for the elements, zeroed, at `*elements`. The shape is valid and static.
Data *data_new(Arena *arena, DType dtype, const Shape *shape, void **elements);
Data *data_absent(Arena *arena, DType dtype, const Shape *shape, const char *absence);
Data *data_meta(Arena *arena, DType dtype, const Shape *shape, const char *recipe);
// A packed copy of `view` as `dtype`.
Data *data_copy(Arena *arena, const View *view, DType dtype);
// With as many elements. They are copied only if their strides need that.
const Data *data_reshaped(Arena *arena, const Data *data, const Shape *shape);
// The elements in row-major order as `dtype`, which for complex ones is their own. They are a copy
// in `arena` only if they have to be.
Bytes packed_elements(Arena *arena, View view, DType dtype);
void elements_write(OutputFile *file, View view, DType dtype);

Type data_type(const Data *data);
// Whether the elements are there, and are real numbers.
bool data_is_readable(const Data *data);
// Whether both are readable, and equal bit for bit.
bool data_equal(const Data *a, const Data *b);

// The shortest decimal that reads back as the same element.
void element_print(Text *out, Cell cell, DType dtype);
