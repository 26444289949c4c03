// PyTorch's descriptions of dtypes, sizes and layouts.
#include "ir/fx/reader.h"

DType fx_read_dtype(FxReader *r, const cJSON *code)
{
    // ScalarType, as of schema 8.20. The IR lacks only 9, which is complex32.
    static const DType BY_CODE[] = {
        [1] = DTYPE_U8,          [2] = DTYPE_I8,          [3] = DTYPE_I16,
        [4] = DTYPE_I32,         [5] = DTYPE_I64,         [6] = DTYPE_F16,
        [7] = DTYPE_F32,         [8] = DTYPE_F64,         [10] = DTYPE_C64,
        [11] = DTYPE_C128,       [12] = DTYPE_BOOL,       [13] = DTYPE_BF16,
        [28] = DTYPE_U16,        [29] = DTYPE_F8E4M3FN,   [30] = DTYPE_F8E5M2,
        [31] = DTYPE_F8E4M3FNUZ, [32] = DTYPE_F8E5M2FNUZ, [33] = DTYPE_F8E8M0,
        [34] = DTYPE_U32,        [35] = DTYPE_U64,
    };
    int64_t number = 0;
    if (!json_int(code, &number))
        error_set(r->error, "a dtype is not a number");
    return (uint64_t)number < COUNT_OF(BY_CODE) ? BY_CODE[number] : DTYPE_UNKNOWN;
}

static Dim read_size(FxReader *r, const cJSON *size)
{
    Dim dim = DIM_UNKNOWN;
    const char *formula = json_string(json_get(size, "as_expr"), "expr_str");
    if (formula)
        return dim_parse(&r->model->symbols, formula, &dim) ? dim : DIM_UNKNOWN;
    if (!json_int(json_get(size, "as_int"), &dim) || dim < 0)
        error_set(r->error, "a size is neither a count nor a formula");
    return dim;
}

static Shape read_sizes(FxReader *r, const cJSON *sizes)
{
    Shape shape = {0};
    const cJSON *size = NULL;
    if (!cJSON_IsArray(sizes))
        error_set(r->error, "a tensor has no list of sizes or strides");
    cJSON_ArrayForEach (size, sizes)
        shape_append(&shape, read_size(r, size), r->error);
    return shape;
}

Type fx_read_type(FxReader *r, const cJSON *meta)
{
    Type type = {.dtype = fx_read_dtype(r, json_get(meta, "dtype")),
                 .shape = read_sizes(r, json_get(meta, "sizes"))};
    shape_validate(&type.shape, r->error);
    return type;
}

View fx_read_layout(FxReader *r, const cJSON *meta)
{
    Type type = fx_read_type(r, meta);
    Shape strides = read_sizes(r, json_get(meta, "strides"));
    if (strides.rank != type.shape.rank)
        error_set(r->error, "a tensor has %d sizes and %d strides", type.shape.rank, strides.rank);
    View view = {.dtype = type.dtype,
                 .shape = type.shape,
                 .offset = read_size(r, json_get(meta, "storage_offset"))};
    memcpy(view.strides, strides.dims, sizeof view.strides);
    return view;
}
