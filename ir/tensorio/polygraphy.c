// Polygraphy's JSON, in which each tensor is a whole .npy or .pt file in base64.
#include "ir/base/base64.h"
#include "ir/tensorio/format.h"
#include "ir/tensorio/json_outline.h"

enum { RECOGNISED_WITHIN = 4096, WRITTEN_AT_ONCE = 3 << 14 };

typedef struct Document {
    TensorReader *r;
    Arena scratch;
    JsonOutline outline;
} Document;

// By a class, or by how either kind of file starts in base64.
static bool recognise(Bytes bytes)
{
    bytes = bytes_trimmed(bytes);
    if (!bytes_start_with(bytes, "[") && !bytes_start_with(bytes, "{"))
        return false;
    for (size_t i = 0; i < MIN(bytes.size, RECOGNISED_WITHIN); i++) {
        Bytes rest = bytes_after(bytes, i);
        if (bytes_start_with(rest, "\"polygraphy_class\"") ||
            bytes_start_with(rest, "\"k05VTVBZ") || bytes_start_with(rest, "\"UEsDB"))
            return true;
    }
    return false;
}

static bool read_tensor(Document *d, const char *name, const cJSON *item)
{
    TensorReader *r = d->r;
    const cJSON *array = json_get(item, "array");
    Bytes encoded, file;
    if (!json_outline_payload(&d->outline, array ? array : json_get(item, "tensor"), &encoded))
        return FAIL(r->error, "it has no \"array\" or \"tensor\"");
    if (!base64_decode(r->arena, encoded, &file))
        return FAIL(r->error, "its base64 is damaged");
    if (!array)
        return torch_read(r, name, file, false);
    Data *data = npy_read(r, name, file, false);
    return data && reader_add(r, name, data);
}

// An ONNX sequence or map is a list or a dict, whose parts are named as those of a .pt are.
static bool read_value(Document *d, const char *name, const cJSON *item, int depth)
{
    TensorReader *r = d->r;
    item = json_get(item, "values") ? json_get(item, "values") : item; // a LazyArray's
    bool is_tensor =
        json_get(item, "polygraphy_class") || json_get(item, "array") || json_get(item, "tensor");
    Cell cell;
    if (cJSON_IsNull(item)) // an optional that is empty
        return true;
    if (cJSON_IsString(item))
        return reader_add(
            r, name, data_absent(r->arena, DTYPE_STRING, &(Shape){0}, "strings are not supported"));
    if (cJSON_IsBool(item))
        return reader_add_scalar(r, name, DTYPE_BOOL, int_cell(cJSON_IsTrue(item)));
    if (json_double(item, &cell.f))
        return reader_add_scalar(r, name, DTYPE_F64, cell);
    if (is_tensor || !(cJSON_IsArray(item) || cJSON_IsObject(item)))
        return read_tensor(d, name, item);
    if (depth == MAX_NESTING)
        return FAIL(r->error, "lists nest more than %d deep, which is the limit", MAX_NESTING);
    size_t place = 0;
    for (const cJSON *part = item->child; part && !r->error->failed; part = part->next)
        read_value(d,
                   part->string ? arena_format(&d->scratch, "%s.%s", name, part->string)
                                : arena_format(&d->scratch, "%s.%zu", name, place++),
                   part, depth + 1);
    return !r->error->failed;
}

static bool read_iteration(Document *d, const cJSON *iteration)
{
    TensorReader *r = d->r;
    bool is_result = json_string(iteration, "polygraphy_class");
    const cJSON *tensors = is_result ? json_get(iteration, "outputs") : iteration, *item = NULL;
    if (!cJSON_IsObject(tensors))
        return FAIL(r->error, "it holds neither inputs nor RunResults");
    reader_set(r);
    if (json_string(iteration, "runner_name"))
        reader_add_metadata(r, "runner", json_string(iteration, "runner_name"));
    cJSON_ArrayForEach (item, tensors)
        if (reader_wants_step(r) && !read_value(d, item->string, item, 0))
            return FAIL_AT(r->error, "step %zu, tensor '%s'", r->step, item->string);
    return true;
}

static bool read_iterations(Document *d, const cJSON *iterations)
{
    if (!cJSON_IsArray(iterations) || !iterations->child)
        return FAIL(d->r->error, "it holds no iteration");
    size_t first = d->r->step;
    for (const cJSON *item = iterations->child; item && read_iteration(d, item); item = item->next)
        d->r->step++;
    d->r->step = first;
    return !d->r->error->failed;
}

// `runners` is a list of [name, iterations].
static bool read_runner(Document *d, const cJSON *runners)
{
    const char *wanted = d->r->hints->runner;
    int64_t wanted_place = 0, place = 0, matches = 0;
    bool by_place = wanted && parse_int(wanted, &wanted_place), is_exact = false;
    const cJSON *runner = NULL, *chosen = NULL;
    Text names = {0};
    cJSON_ArrayForEach (runner, runners) {
        const char *name = cJSON_GetStringValue(cJSON_GetArrayItem(runner, 0));
        name = name ? name : "";
        text_format(&names, "%s%lld '%s'", place ? ", " : "", (long long)place, name);
        if (!is_exact &&
            (!wanted || (by_place ? place == wanted_place : starts_with(name, wanted)))) {
            is_exact = same(name, wanted);
            matches = is_exact ? 1 : matches + 1;
            chosen = runner;
        }
        place++;
    }
    if (place && matches != 1)
        error_set(d->r->error, "choose one of its runners with --runner, by number or name: %s",
                  names.chars);
    text_free(&names);
    return !d->r->error->failed && read_iterations(d, cJSON_GetArrayItem(chosen, 1));
}

static bool read_file(TensorReader *r, Bytes bytes)
{
    Document d = {r};
    d.outline = json_outline_parse(&d.scratch, bytes, "array tensor", r->error);
    const cJSON *root = d.outline.root;
    r->steps->is_series = true;
    if (same(json_string(root, "polygraphy_class"), "RunResults"))
        read_runner(&d, json_get(root, "lst"));
    else if (root)
        (cJSON_IsArray(root) ? read_iterations : read_iteration)(&d, root);
    if (json_string(root, DIGESTS_KEY) && !r->error->failed)
        reader_add_metadata(r, DIGESTS_KEY, json_string(root, DIGESTS_KEY));
    arena_free(&d.scratch);
    return !r->error->failed;
}

static void write_text(OutputFile *file, const char *text)
{
    output_write(file, text, strlen(text));
}

static void write_quoted(OutputFile *file, const char *string)
{
    Arena scratch = {0};
    cJSON *holder = json_new_document(&scratch);
    Text quoted = {0};
    json_add_string(holder, "string", string);
    json_print(&quoted, holder->child, false);
    write_text(file, text_finish(&quoted, &scratch));
    arena_free(&scratch);
}

static void write_base64(OutputFile *file, Bytes bytes)
{
    for (size_t done = 0; done < bytes.size; done += WRITTEN_AT_ONCE) {
        Text text = {0};
        base64_encode(&text, (Bytes){bytes.start + done, MIN(bytes.size - done, WRITTEN_AT_ONCE)});
        output_write(file, text.chars, text.length);
        text_free(&text);
    }
}

static void write_tensor(OutputFile *file, const NamedTensor *tensor, Error *error)
{
    Arena scratch = {0};
    Bytes header, elements;
    if (npy_encode(&scratch, tensor, &header, &elements, error)) {
        write_quoted(file, tensor->name);
        write_text(file, ": {\"values\": {\"array\": \"");
        write_base64(file, header);
        write_base64(file, elements);
        write_text(file,
                   "\", \"polygraphy_class\": \"ndarray\"}, \"polygraphy_class\": \"LazyArray\"}");
    }
    arena_free(&scratch);
}

static void write_file(const TensorSteps *steps, OutputFile *file, Error *error)
{
    write_text(file, "{\"polygraphy_class\": \"RunResults\", \"lst\": [[\"irlens\", [");
    EACH (set, steps->sets) {
        write_text(file, set == steps->sets.items ? "\n{\"outputs\": {" : ",\n{\"outputs\": {");
        EACH (tensor, (*set)->tensors) {
            write_text(file, tensor == (*set)->tensors.items ? "\n" : ",\n");
            write_tensor(file, tensor, error);
        }
        write_text(file, "\n}, \"runtime\": null, \"runner_name\": \"irlens\", "
                         "\"polygraphy_class\": \"IterationResult\"}");
    }
    write_text(file, "\n]]]");
    const char *digests =
        steps->sets.count ? map_get(&steps->sets.items[0]->metadata, DIGESTS_KEY) : NULL;
    if (digests) { // Polygraphy passes over a key that it does not know
        write_text(file, ",\n\"" DIGESTS_KEY "\": ");
        write_quoted(file, digests);
    }
    write_text(file, "}\n");
}

const TensorFormat POLYGRAPHY_FORMAT = {"json", recognise, read_file, write_file,
                                        .holds_steps = true};
