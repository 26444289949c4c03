// What torch.save writes: a zip archive of ROOT/data.pkl, and the storages in ROOT/data/.
#include "ir/base/zip.h"
#include "ir/spelling.h"
#include "ir/tensorio/format.h"
#include "ir/tensorio/pickle.h"

#include <inttypes.h>

enum { MAX_DEPTH = 32, MAX_OBJECTS = 1000 * 1000, MAX_NAME = 1000 };
#define MAX_EXPANDED (INT64_C(1) << 31) // elements of a view that repeats those of its storage

// The arguments of a call that rebuilds a tensor, and the parts of a storage's id.
enum { STORAGE, OFFSET, SIZES, STRIDES, REQUIRES_GRAD, HOOKS, COMMON_ARGUMENTS };
enum { ID_CLASS = 1, ID_KEY, ID_DEVICE, ID_COUNT };
// Those of a call that gives a tensor its class and its Python attributes.
enum { REBUILDER, REBUILT_CLASS, REBUILDER_ARGUMENTS };

static const char PICKLE[] = "/data.pkl", OLD_SIGNATURE[] = "\x80\x02\x8A\x0A\x6C\xFC\x9C\x46";
static const char TENSOR[] = "torch._utils._rebuild_tensor_v2",
                  TENSOR_WITH_DTYPE[] = "torch._utils._rebuild_tensor_v3",
                  TENSOR_WITH_ATTRIBUTES[] = "torch._tensor._rebuild_from_type_v2";
// A call of one of these holds what its first argument does. Python 2's names are protocol 2's.
static const char WRAPPERS[] =
    "torch._utils._rebuild_parameter torch._utils._rebuild_parameter_with_state "
    "torch._utils._rebuild_device_tensor_from_cpu_tensor torch.Size torch.device "
    "torch.serialization._get_layout torch.torch_version.TorchVersion "
    "_codecs.encode __builtin__.set builtins.set __builtin__.frozenset builtins.frozenset "
    "__builtin__.bytes builtins.bytes __builtin__.bytearray builtins.bytearray";
static const char REBUILDERS[] = "torch._utils._rebuild_", NAMED_RESULTS[] = "torch.return_types.";
// These are only ever named: the class of a plain tensor, or what makes a dict's defaults.
static const char CLASSES[] =
    "torch.Tensor torch.nn.parameter.Parameter torch.nn.parameter.Buffer __builtin__.list "
    "builtins.list __builtin__.dict builtins.dict __builtin__.long builtins.int __builtin__.float "
    "builtins.float";

typedef struct Archive {
    TensorReader *r;
    Arena scratch;
    Zip zip;
    const char *root;
    Map contents; // the Bytes of each entry read so far, since tensors share storages
    size_t visited;
    bool enters_objects; // of any class, as if they were lists of their arguments and attributes
} Archive;

static bool recognise(Bytes bytes)
{
    return zip_starts_with(bytes, PICKLE) || bytes_start_with(bytes, OLD_SIGNATURE);
}

// A dtype's own name, or its class of storage. PyTorch's integers of under a byte take a whole one,
// and its 4-bit floats come in pairs.
static DType dtype_of_global(const char *global)
{
    DType dtype = dtype_spelt_as(global, SPELLING_TORCH);
    return dtype_traits(dtype).bits >= 8            ? dtype
           : same(global, "torch.float4_e2m1fn_x2") ? DTYPE_F4E2M1
           : same(global, "torch.storage.UntypedStorage")
               ? DTYPE_U8
               : dtype_spelt_as(global, SPELLING_TORCH_STORAGE);
}

static bool is_wrapper(const char *global)
{
    return word_index(WRAPPERS, global) >= 0 || starts_with(global, NAMED_RESULTS);
}

static bool rebuilds_tensor(const char *global)
{
    return same(global, TENSOR) || same(global, TENSOR_WITH_DTYPE);
}

// PyTorch's other kinds of tensor, and the dtypes and storages that they name.
static bool is_of_other_tensor(const char *global)
{
    return starts_with(global, REBUILDERS) ||
           (starts_with(global, "torch.") && !strchr(global + strlen("torch."), '.'));
}

static bool is_known(const char *global)
{
    return is_of_other_tensor(global) || same(global, TENSOR_WITH_ATTRIBUTES) ||
           is_wrapper(global) || word_index(CLASSES, global) >= 0 || dtype_of_global(global);
}

// NULL unless there is one of that kind. `whole` may be NULL, so that lookups chain.
static const Pickled *part(const Pickled *whole, size_t place, PickleKind kind)
{
    bool is_there = whole && place < whole->parts.count && whole->parts.items[place]->kind == kind;
    return is_there ? whole->parts.items[place] : NULL;
}

// Negative unless it is a count.
static int64_t count_at(const Pickled *whole, size_t place)
{
    const Pickled *number = part(whole, place, PICKLE_INT);
    return number && number->integer <= MAX_ELEMENTS ? number->integer : -1;
}

static DType dtype_at(const Pickled *whole, size_t place)
{
    const Pickled *global = part(whole, place, PICKLE_GLOBAL);
    return global ? dtype_of_global(global->string) : DTYPE_UNKNOWN;
}

static const ZipEntry *find_entry(Archive *a, const char *name)
{
    return map_get(&a->zip.by_name, arena_format(&a->scratch, "%s/%s", a->root, name));
}

static bool read_storage(Archive *a, const Pickled *id, Bytes *content)
{
    const Pickled *key = part(id, ID_KEY, PICKLE_STRING);
    DType dtype = dtype_at(id, ID_CLASS);
    if (!key || !dtype || count_at(id, ID_COUNT) < 0)
        return FAIL(a->r->error, "its storage is malformed");
    const ZipEntry *entry =
        find_entry(a, arena_format(&a->scratch, "data/%.*s", MAX_NAME, key->string));
    int64_t needed = dtype_size(dtype, count_at(id, ID_COUNT));
    if (!entry || entry->size != (size_t)needed)
        return FAIL(a->r->error, "its storage needs %" PRId64 " bytes, and has %zu", needed,
                    entry ? entry->size : 0);
    Bytes *kept = map_get_or_new(&a->scratch, &a->contents, entry->name, sizeof *kept);
    if (!kept->start)
        zip_read(a->r->arena, entry, kept, a->r->error);
    *content = *kept;
    return !a->r->error->failed;
}

static bool read_layout(const Pickled *call, View *view, Error *error)
{
    const Pickled *sizes = part(call, SIZES, PICKLE_LIST),
                  *strides = part(call, STRIDES, PICKLE_LIST);
    view->offset = count_at(call, OFFSET);
    bool is_valid = view->dtype && view->offset >= 0 && sizes && strides &&
                    sizes->parts.count == strides->parts.count;
    for (size_t axis = 0; is_valid && axis < sizes->parts.count; axis++) {
        if (!shape_append(&view->shape, count_at(sizes, axis), error))
            return false;
        view->strides[axis] = count_at(strides, axis);
        is_valid = view->shape.dims[axis] >= 0 && view->strides[axis] >= 0;
    }
    return is_valid ? shape_validate(&view->shape, error)
                    : FAIL(error, "its dtype, offset, sizes or strides are malformed");
}

static bool fits_storage(const View *view, size_t size, Error *error)
{
    int64_t room = (int64_t)size / dtype_size(view->dtype, 1), count = shape_count(&view->shape);
    if (!view_fits_in(view, size))
        return FAIL(error, "it reaches past the %" PRId64 " elements of its storage", room);
    return count <= MAX(room, MAX_EXPANDED) ||
           FAIL(error, "it repeats its storage to over 2^31 elements, which is the limit");
}

// PyTorch counts 4-bit floats in pairs, along the last axis.
static bool count_f4_singly(View *view, Error *error)
{
    int last = view->shape.rank - 1;
    if (last < 0 || (view->strides[last] != 1 && view->shape.dims[last] > 1))
        return FAIL(error, "its pairs of 4-bit floats do not lie in rows; save it contiguous");
    for (int axis = 0; axis < last; axis++)
        view->strides[axis] *= 2;
    view->strides[last] = 1;
    view->shape.dims[last] *= 2;
    view->offset *= 2;
    return shape_validate(&view->shape, error);
}

static bool add_tensor(Archive *a, const char *name, const Pickled *call)
{
    Error *error = a->r->error;
    bool has_dtype = same(call->string, TENSOR_WITH_DTYPE);
    const Pickled *id = part(call, STORAGE, PICKLE_PERSISTENT),
                  *marks = part(call, COMMON_ARGUMENTS + has_dtype, PICKLE_DICT);
    Data *data = NEW(a->r->arena, Data);
    data->view.dtype = has_dtype ? dtype_at(call, COMMON_ARGUMENTS) : dtype_at(id, ID_CLASS);
    Bytes storage = {0};
    if (marks && marks->parts.count)
        error_set(
            error,
            "it is a lazy conjugate or negation; save it after resolve_conj() and resolve_neg()");
    if (error->failed || !read_layout(call, &data->view, error) || !read_storage(a, id, &storage) ||
        !fits_storage(&data->view, storage.size, error) ||
        (data->view.dtype == DTYPE_F4E2M1 && !count_f4_singly(&data->view, error)))
        return FAIL_AT(error, "tensor '%s'", name);
    data->view.base = storage.start;
    return reader_add(a->r, name, data);
}

static bool add_object(Archive *a, const char *name, const Pickled *object, int depth);

static bool add_parts(Archive *a, const char *name, const Pickled *container, int depth)
{
    size_t width = container->kind == PICKLE_DICT ? 2 : 1;
    // The places of a list say nothing, so in a folder they follow the name of its file.
    if (!name && width == 1 && (!a->r->is_alone || a->r->entries))
        name = reader_default_name(a->r);
    for (size_t i = 0; i < container->parts.count && !a->r->error->failed; i += width) {
        Pickled key =
            width == 2 ? *container->parts.items[i] : (Pickled){PICKLE_INT, .integer = (int64_t)i};
        Text path = {0};
        text_format(&path, "%s%s", name ? name : "", name ? "." : "");
        if (key.kind == PICKLE_STRING)
            text_add(&path, key.string);
        else if (key.kind == PICKLE_INT)
            text_add_int(&path, key.integer);
        else
            error_set(a->r->error, "a dict has a key that is neither a string nor an integer");
        if (path.length > MAX_NAME)
            error_set(a->r->error, "a name is over %d bytes, which is the limit", MAX_NAME);
        const Pickled *value = container->parts.items[i + width - 1];
        const char *whole = name ? path.chars : reader_key(a->r, path.chars, value);
        if (whole && !a->r->error->failed)
            add_object(a, whole, value, depth + 1);
        text_free(&path);
    }
    return !a->r->error->failed;
}

// One sparse or quantised tensor must not keep the rest from being read.
static bool add_unread(Archive *a, const char *name, const char *kind)
{
    const char *absence = arena_format(a->r->arena, "it is a %s, which is not read", kind);
    return reader_add(a->r, name, data_absent(a->r->arena, DTYPE_UNKNOWN, &(Shape){0}, absence));
}

static bool add_result_of(Archive *a, const char *name, const Pickled *call, int depth)
{
    const Pickled *rebuilder = part(call, REBUILDER, PICKLE_GLOBAL),
                  *arguments = part(call, REBUILDER_ARGUMENTS, PICKLE_LIST);
    if (same(call->string, TENSOR_WITH_ATTRIBUTES) && rebuilder && arguments)
        return add_object(
            a, name,
            &(Pickled){PICKLE_CALL, .string = rebuilder->string, .parts = arguments->parts},
            depth + 1);
    if (is_wrapper(call->string))
        return !call->parts.count || add_object(a, name, call->parts.items[0], depth + 1);
    name = name ? name : reader_default_name(a->r);
    const Pickled *dtype =
        same(call->string, TENSOR_WITH_DTYPE) ? part(call, COMMON_ARGUMENTS, PICKLE_GLOBAL) : NULL;
    if (dtype && !dtype_of_global(dtype->string))
        return add_unread(a, name, dtype->string);
    if (rebuilds_tensor(call->string))
        return add_tensor(a, name, call);
    if (starts_with(call->string, REBUILDERS))
        return add_unread(a, name, call->string + strlen(REBUILDERS));
    if (a->r->entries)
        return add_unread(a, name, call->string);
    if (!a->enters_objects)
        return FAIL(a->r->error, "'%s' is not a tensor, a container, a number or a string", name);
    return add_parts(a, name, call, depth) &&
           (!call->state || add_object(a, name, call->state, depth + 1));
}

// `name` is NULL for the whole.
static bool add_object(Archive *a, const char *name, const Pickled *object, int depth)
{
    if (depth > MAX_DEPTH || ++a->visited > MAX_OBJECTS)
        return FAIL(a->r->error,
                    "it is nested over %d deep or holds over %d objects, which are the limits",
                    MAX_DEPTH, MAX_OBJECTS);
    if (object->kind == PICKLE_LIST || object->kind == PICKLE_DICT)
        return add_parts(a, name, object, depth);
    if (object->kind == PICKLE_CALL)
        return add_result_of(a, name, object, depth);
    name = name ? name : reader_default_name(a->r);
    switch (object->kind) {
    case PICKLE_NONE: return true;
    case PICKLE_BOOL: return reader_add_scalar(a->r, name, DTYPE_BOOL, int_cell(object->integer));
    case PICKLE_INT: return reader_add_scalar(a->r, name, DTYPE_I64, int_cell(object->integer));
    case PICKLE_FLOAT: return reader_add_scalar(a->r, name, DTYPE_F64, float_cell(object->real));
    case PICKLE_STRING:
    case PICKLE_GLOBAL: // cut, since one long string may be in a million places
        reader_add_metadata(a->r, name,
                            arena_format(&a->scratch, "%.*s", MAX_NAME, object->string));
        return true;
    default: break;
    }
    return FAIL(a->r->error, "'%s' is not a tensor, a container, a number or a string", name);
}

static bool read_entry(Archive *a, const ZipEntry *entry, Bytes *content)
{
    if (entry->size > MAX_HEADER)
        return FAIL(a->r->error, "%s is over %d MB, which is the limit", entry->name,
                    MAX_HEADER >> 20);
    return zip_read(&a->scratch, entry, content, a->r->error) &&
           zip_verify(entry, *content, a->r->error);
}

static const Pickled *read_pickle(Archive *a)
{
    const ZipEntry *first = a->zip.entries.count ? a->zip.entries.items[0] : NULL;
    if (!first || !ends_with(first->name, PICKLE)) {
        error_set(a->r->error, "the zip archive does not start with the data.pkl of torch.save");
        return NULL;
    }
    a->root = arena_substring(&a->scratch, first->name, strlen(first->name) - strlen(PICKLE));
    const ZipEntry *order = find_entry(a, "byteorder");
    Bytes content = {0};
    if (order && read_entry(a, order, &content) && !bytes_start_with(content, "little"))
        error_set(a->r->error, "it was saved on a big-endian machine, which is not supported");
    // The user cannot choose what another tool saves beside its tensors.
    bool takes_any_class = a->enters_objects || a->r->entries;
    return !a->r->error->failed && read_entry(a, first, &content)
               ? pickle_read(&a->scratch, content, takes_any_class ? NULL : is_known, a->r->error)
               : NULL;
}

bool torch_read(TensorReader *r, const char *name, Bytes bytes, bool enters_objects)
{
    if (bytes_start_with(bytes, OLD_SIGNATURE))
        return FAIL(r->error,
                    "it is in the format of PyTorch before 1.6; load it and save it again");
    Archive a = {r, .enters_objects = enters_objects};
    const Pickled *whole = zip_open(&a.scratch, bytes, &a.zip, r->error) ? read_pickle(&a) : NULL;
    bool read = whole && add_object(&a, name, whole, 0);
    arena_free(&a.scratch);
    return read;
}

static bool read_file(TensorReader *r, Bytes bytes)
{
    return torch_read(r, NULL, bytes, false);
}

const TensorFormat TORCH_FORMAT = {"pt pth", recognise, read_file, .has_signature = true};
