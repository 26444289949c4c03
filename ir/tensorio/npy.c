// NumPy's .npy: a signature, a version, a Python dict that describes the array, then the elements.
#include "ir/spelling.h"
#include "ir/tensorio/format.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_DESCRIPTION = 1 << 16, HEADER_MULTIPLE = 3 * 64 }; // NumPy aligns to 64

static const char SIGNATURE[] = "\x93NUMPY";

typedef struct Description {
    DType dtype;
    Shape shape;
    bool is_big_endian, is_column_major;
} Description;

static bool recognise(Bytes bytes)
{
    return bytes_start_with(bytes, SIGNATURE);
}

// Without white space, and with one kind of quote.
static const char *normalised(Arena *arena, Bytes dict)
{
    char *text = arena_alloc(arena, dict.size + 1, 1), *end = text;
    for (size_t i = 0; i < dict.size; i++)
        if (dict.start[i] > ' ')
            *end++ = (char)(dict.start[i] == '"' ? '\'' : dict.start[i]);
    return text;
}

// What follows `key`, or nothing.
static const char *after(const char *dict, const char *key)
{
    const char *found = strstr(dict, key);
    return found ? found + strlen(key) : "";
}

static bool parse_shape(const char *at, Shape *shape, Error *error)
{
    while (is_digit(*at) && !error->failed) {
        char *end = NULL;
        int64_t size = strtoll(at, &end, 10);
        shape_append(shape, MIN(size, MAX_ELEMENTS + 1), error);
        at = end + (*end == 'L'); // from Python 2
        at += *at == ',';
    }
    return *at == ')';
}

// ml_dtypes writes its types as bytes without a meaning, but for e5m2.
static DType dtype_of_code(TensorReader *r, const char *name, const char *code)
{
    if (dtype_spelt_as(code, SPELLING_NUMPY))
        return dtype_spelt_as(code, SPELLING_NUMPY);
    if (same(code, "f1"))
        return DTYPE_F8E5M2;
    DType hinted = reader_hint(r, name).dtype;
    if (code[0] == 'O')
        error_set(r->error, "it is an array of Python objects, which only pickle can read");
    else if (!same(code, "V1") && !same(code, "V2"))
        error_set(r->error, "its dtype '%s' is not a number that this release knows", code);
    else if (dtype_spelt(hinted, SPELLING_NUMPY) || dtype_size(hinted, 1) != code[1] - '0')
        error_set(r->error, "NumPy stored its dtype only as '%s'; name it, as with --dtype %s",
                  code, code[1] == '2' ? "bf16" : "f8e4m3fn");
    return hinted;
}

// The code of its dtype, without the byte order, which is "[" for records. NULL if it has none.
static const char *code_in(Arena *arena, const char *dict)
{
    const char *code = after(dict, "'descr':");
    if (code[0] != '\'')
        return code[0] == '[' ? "[" : NULL;
    code += 1 + strspn(code + 1, "<>|=");
    return arena_substring(arena, code, strcspn(code, "'"));
}

static Bytes with_bytes_swapped(Arena *arena, Bytes elements, size_t width)
{
    uint8_t *swapped = arena_alloc(arena, elements.size, 1);
    for (size_t i = 0; i < elements.size; i++)
        swapped[i] = elements.start[i ^ (width - 1)];
    return (Bytes){swapped, elements.size};
}

// NumPy gives a byte to each element, however small.
static Data *packed_from_bytes(Arena *arena, const Data *bytes, DType dtype)
{
    void *elements = NULL;
    Data *data = data_new(arena, dtype, &bytes->view.shape, &elements);
    for (int64_t i = 0, count = shape_count(&data->view.shape); i < count; i++)
        store_code(elements, i, dtype_traits(dtype).bits, view_get(&bytes->view, i).u);
    return data;
}

static Data *view_elements(TensorReader *r, const Description *d, Bytes elements)
{
    bool is_small = dtype_traits(d->dtype).bits < 8;
    Data *data =
        data_from_bytes(r->arena, is_small ? DTYPE_U8 : d->dtype, &d->shape, elements, r->error);
    if (!data)
        return NULL;
    if (d->is_big_endian)
        data->view.base =
            with_bytes_swapped(r->arena, elements, (size_t)dtype_size(dtype_part(d->dtype), 1))
                .start;
    for (int axis = 0; d->is_column_major && axis < d->shape.rank; axis++)
        data->view.strides[axis] = shape_span(&d->shape, 0, axis);
    return is_small ? packed_from_bytes(r->arena, data, d->dtype) : data;
}

Data *npy_read(TensorReader *r, const char *name, Bytes bytes, bool is_alone)
{
    if (!recognise(bytes))
        error_set(r->error, "it is not a NumPy array");
    take_bytes(&bytes, strlen(SIGNATURE), r->error);
    uint64_t version = take_number(&bytes, 2, r->error);
    if (version < 1 || version > 3)
        error_set(r->error, "its version is none of 1.0, 2.0 and 3.0");
    uint64_t size = take_number(&bytes, version == 1 ? 2 : 4, r->error);
    if (size > MAX_DESCRIPTION)
        error_set(r->error, "its header is over %d KB, which is the limit", MAX_DESCRIPTION >> 10);
    Bytes header = take_bytes(&bytes, size, r->error);
    if (r->error->failed)
        return NULL;
    const char *dict = normalised(r->arena, header), *code = code_in(r->arena, dict),
               *order = after(dict, "'fortran_order':");
    if (!is_alone && code && code[0] &&
        strchr("OUSMm[", code[0])) // objects, strings, dates, records
        return data_absent(r->arena, DTYPE_UNKNOWN, &(Shape){0}, "its elements are not numbers");
    Description d = {.is_big_endian = strstr(dict, "'descr':'>"),
                     .is_column_major = starts_with(order, "True")};
    if (same(code, "["))
        error_set(r->error, "it is an array of records, and not of numbers");
    else if (!code || !(d.is_column_major || starts_with(order, "False")) ||
             !parse_shape(after(dict, "'shape':("), &d.shape, r->error))
        error_set(r->error, "its 'descr', 'fortran_order' or 'shape' is missing or malformed");
    else
        d.dtype = dtype_of_code(r, name, code);
    return r->error->failed ? NULL : view_elements(r, &d, bytes);
}

static bool read_file(TensorReader *r, Bytes bytes)
{
    const char *name = reader_default_name(r);
    Data *data = npy_read(r, name, bytes, r->is_alone);
    return data && reader_add(r, name, data);
}

bool npy_encode(Arena *arena, const NamedTensor *tensor, Bytes *header, Bytes *elements,
                Error *error)
{
    const View *view = &tensor->data->view;
    DType dtype =
        dtype_spelt(view->dtype, SPELLING_NUMPY) ? view->dtype : dtype_widened(view->dtype);
    const char *code = dtype_spelt(dtype, SPELLING_NUMPY);
    if (!view->base || !code)
        return FAIL(error, "the %s tensor '%s' cannot be stored as a NumPy array",
                    dtype_name(view->dtype), tensor->name);
    Text text = {0};
    text_add(&text, SIGNATURE);
    text_add_bytes(&text, "\1\0\0\0", 4); // the version, and room for the size of the rest
    size_t start = text.length;
    text_format(&text, "{'descr': '<%s', 'fortran_order': False, 'shape': (", code);
    for (int axis = 0; axis < view->shape.rank; axis++)
        text_format(&text, "%" PRId64 ", ", view->shape.dims[axis]);
    text_add(&text, "), }");
    while ((text.length + 1) % HEADER_MULTIPLE)
        text_add_char(&text, ' ');
    text_add_char(&text, '\n');
    store_code(text.chars + start - 2, 0, 16, text.length - start);
    *header = (Bytes){arena_copy(arena, text.chars, text.length), text.length};
    *elements = packed_elements(arena, *view, dtype);
    text_free(&text);
    return true;
}

const TensorFormat NPY_FORMAT = {"npy", recognise, read_file, .has_signature = true};
