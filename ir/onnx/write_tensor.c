// Writes TensorProto, ValueInfoProto and TypeProto.
#include "ir/onnx/writer.h"
#include "ir/text/scanner.h"

enum { DIMS = 1, DATA_TYPE, STRING_DATA = 6, NAME = 8, DOC_STRING = 12, EXTERNAL_DATA, LOCATION };
enum { SPARSE_VALUES = 1, SPARSE_INDICES, SPARSE_DIMS };
enum { INFO_NAME = 1, INFO_TYPE };
enum { TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_MAP, TYPE_OPTIONAL = 9 };
enum { ELEMENT_TYPE = 1, SHAPE };
enum { MAP_KEY = 1, MAP_VALUE };
enum { SHAPE_DIM = 1 };
enum { DIM_VALUE = 1, DIM_PARAM };

// Runtimes read shapes and axes while they load a model, and not from external data.
enum { MIN_EXTERNAL_BYTES = 1024 };

static void put_dtype(OnnxWriter *w, int number, DType dtype)
{
    // Each IR version's dtypes are numbered after those of the one before.
    need_ir_version(w, dtype >= DTYPE_F6E2M3     ? 14
                       : dtype >= DTYPE_U2       ? 13
                       : dtype >= DTYPE_F8E8M0   ? 12
                       : dtype >= DTYPE_F4E2M1   ? 11
                       : dtype >= DTYPE_U4       ? 10
                       : dtype >= DTYPE_F8E4M3FN ? 9
                       : dtype >= DTYPE_BF16     ? 4
                                                 : 0);
    put_int(&w->out, number, dtype);
}

static void put_dims(OnnxWriter *w, int number, const Shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        put_int(&w->out, number, shape->dims[axis]);
}

static void put_external(OnnxWriter *w, const View *elements)
{
    Arena *arena = &w->out.arena;
    size_t offset = (w->external.size / EXTERNAL_ALIGNMENT + 1) * EXTERNAL_ALIGNMENT,
           size = view_packed_size(elements);
    PUSH(arena, w->external.tensors, ((ExternalTensor){offset, elements}));
    w->external.size = offset + size;
    put_entry(&w->out, EXTERNAL_DATA, "location", w->external.location);
    put_entry(&w->out, EXTERNAL_DATA, "offset", arena_format(arena, "%zu", offset));
    put_entry(&w->out, EXTERNAL_DATA, "length", arena_format(arena, "%zu", size));
    put_int(&w->out, LOCATION, LOCATION_EXTERNAL);
}

void onnx_put_tensor_fields(OnnxWriter *w, const char *name, const Data *data)
{
    const View *view = arena_copy(&w->out.arena, &data->view, sizeof data->view);
    put_dims(w, DIMS, &view->shape);
    put_dtype(w, DATA_TYPE, view->dtype);
    if (name)
        put_string(&w->out, NAME, name);
    else
        put_copies(&w->out, NAME, data->message);

    if (view->dtype == DTYPE_STRING && data->message.start)
        put_copies(&w->out, STRING_DATA, data->message);
    else if (!view->base)
        error_set(w->error, "its elements are absent: %s", data->absence);
    else if (w->external.location && view_packed_size(view) >= MIN_EXTERNAL_BYTES)
        put_external(w, view);
    else
        put_elements(&w->out, RAW_DATA, view);
    put_copies(&w->out, DOC_STRING, data->message);
    put_unread(&w->out, &onnx__tensor_proto__descriptor, data->message);
}

void onnx_put_tensor(OnnxWriter *w, int number, const char *name, const Data *data)
{
    Opening tensor = open_message(&w->out, number);
    if (data->sparse_values) {
        need_ir_version(w, IR_VERSION_WITH_SPARSE);
        onnx_put_tensor(w, SPARSE_VALUES, name, data->sparse_values);
        onnx_put_tensor(w, SPARSE_INDICES, NULL, data->sparse_indices);
        put_dims(w, SPARSE_DIMS, &data->view.shape);
    } else {
        onnx_put_tensor_fields(w, name, data);
    }
    close_message(&w->out, tensor);
}

static void put_dimension(OnnxWriter *w, Dim dim)
{
    Opening dimension = open_message(&w->out, SHAPE_DIM);
    if (dim_is_known(dim)) {
        put_int(&w->out, DIM_VALUE, dim);
    } else if (dim != DIM_UNKNOWN) {
        const char *formula = dim_formula(&w->model->symbols, dim),
                   *spelling = w->model->onnx ? map_get(&w->model->onnx->sizes, formula) : NULL;
        put_string(&w->out, DIM_PARAM, spelling ? spelling : formula);
    }
    close_message(&w->out, dimension);
}

static void put_tensor_type(OnnxWriter *w, const Type *type)
{
    Opening tensor = open_message(&w->out, TYPE_TENSOR);
    put_dtype(w, ELEMENT_TYPE, type->dtype);
    if (type->shape.rank != RANK_UNKNOWN) {
        Opening shape = open_message(&w->out, SHAPE);
        for (int axis = 0; axis < type->shape.rank; axis++)
            put_dimension(w, type->shape.dims[axis]);
        close_message(&w->out, shape);
    }
    close_message(&w->out, tensor);
}

static void put_scanned_type(OnnxWriter *w, int number, Scanner *s, int depth)
{
    Opening type = open_message(&w->out, number);
    int container = scan_keyword(s, "seq")        ? TYPE_SEQUENCE
                    : scan_keyword(s, "optional") ? TYPE_OPTIONAL
                    : scan_keyword(s, "map")      ? TYPE_MAP
                                                  : 0;
    if (!container) {
        Type tensor = scan_type(s);
        if (tensor.dtype || tensor.shape.rank != RANK_UNKNOWN)
            put_tensor_type(w, &tensor);
    } else if (depth > MAX_NESTING) {
        error_set(w->error, "types nest more than %d deep, which is the limit", MAX_NESTING);
    } else {
        Opening content = open_message(&w->out, container);
        need_ir_version(w, container == TYPE_OPTIONAL ? IR_VERSION_WITH_OPTIONALS : 0);
        scan_expect(s, '(');
        if (container == TYPE_MAP) {
            put_dtype(w, MAP_KEY, dtype_named(scan_name(s)));
            scan_expect(s, ',');
        }
        put_scanned_type(w, container == TYPE_MAP ? MAP_VALUE : ELEMENT_TYPE, s, depth + 1);
        scan_expect(s, ')');
        close_message(&w->out, content);
    }
    close_message(&w->out, type);
}

void onnx_put_spelled_type(OnnxWriter *w, int number, const char *spelling)
{
    if (w->error->failed)
        return;
    put_scanned_type(w, number, &(Scanner){w->model, spelling, spelling, w->error}, 0);
    error_locate(w->error, "the type '%s'", spelling);
}

// Such a type is copied, with what the IR leaves out of it: denotations, or that it is sparse.
static bool has_declared_type(OnnxWriter *w, const Value *value)
{
    OnnxReader r = {
        .model = w->model, .file = wire_find(value->message, INFO_TYPE), .error = &(Error){0}};
    if (!r.file.start)
        return false;
    Type declared =
        onnx_read_type(&r, onnx_unpack(&r.scratch, &onnx__type_proto__descriptor, r.file, r.error));
    arena_free(&r.scratch);
    return !r.error->failed && types_equal(&declared, &value->type);
}

void onnx_put_value_info(OnnxWriter *w, int number, const char *name, const Value *value)
{
    Opening info = open_message(&w->out, number);
    put_string(&w->out, INFO_NAME, name);
    if (has_declared_type(w, value)) {
        put_copies(&w->out, INFO_TYPE, value->message);
    } else if (value->type.container) {
        onnx_put_spelled_type(w, INFO_TYPE, value->type.container);
    } else if (value->type.dtype) { // runtimes refuse a shape that has no dtype
        Opening type = open_message(&w->out, INFO_TYPE);
        put_tensor_type(w, &value->type);
        close_message(&w->out, type);
    }
    put_unread(&w->out, &onnx__value_info_proto__descriptor, value->message);
    close_message(&w->out, info);
}
