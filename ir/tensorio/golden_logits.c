// Reading MAX's goldens, which are JSON with each array in base64. They are parsed as an outline,
// so the base64 is decoded straight from the file. A prompt that is repeated gets a number, so each
// has a name of its own.
#include "ir/tensorio/golden_logits.h"

#include "ir/base/base64.h"
#include "ir/tensorio/format.h"
#include "ir/tensorio/json_outline.h"

// Polygraphy's inputs are a list of objects too, but each of their values is an object.
bool golden_logits_recognise(Bytes bytes)
{
    for (const char *expected = "[{\""; *expected; expected++) {
        bytes = bytes_trimmed(bytes);
        if (!bytes.size || bytes.start[0] != (uint8_t)*expected)
            return false;
        bytes = bytes_after(bytes, 1);
    }
    if (bytes_start_with(bytes, "embeddings\"")) { // its keys were sorted
        bytes = bytes_trimmed(bytes_after(bytes, strlen("embeddings\":")));
        Bytes key = bytes_trimmed(bytes_after(bytes, bytes.size > 0));
        return bytes_start_with(bytes, "{") &&
               (bytes_start_with(key, "\"__np__\"") || bytes_start_with(key, "\"shape\"") ||
                bytes_start_with(key, "\"dtype\""));
    }
    if (!bytes_start_with(bytes, "prompt\"") && !bytes_start_with(bytes, "values\""))
        return false;
    bytes = bytes_trimmed(bytes_after(bytes, strlen("prompt\"")));
    return bytes_start_with(bytes, ":") &&
           !bytes_start_with(bytes_trimmed(bytes_after(bytes, 1)), "{");
}

static DType float_dtype_named(const char *name)
{
    static const DType FLOATS[] = {DTYPE_UNKNOWN, DTYPE_F16, DTYPE_BF16, DTYPE_F32, DTYPE_F64};
    return FLOATS[1 + word_index("float16 bfloat16 float32 float64", name ? name : "?")];
}

static bool read_shape(const cJSON *sizes, Shape *shape, Error *error)
{
    const cJSON *item = NULL;
    if (!cJSON_IsArray(sizes))
        return FAIL(error, "its array has no \"shape\"");
    cJSON_ArrayForEach (item, sizes) {
        int64_t size = 0;
        if (!json_int(item, &size))
            return FAIL(error, "a size in its \"shape\" is no whole number");
        if (!shape_append(shape, size, error))
            return false;
    }
    return shape_validate(shape, error);
}

// NULL on an error.
static Data *read_array(Arena *arena, const JsonOutline *outline, const cJSON *holder,
                        const char *key, Error *error)
{
    const cJSON *array = json_get(holder, key);
    DType dtype = float_dtype_named(json_string(array, "dtype"));
    Shape shape = {0};
    Bytes encoded, elements = {0};
    if (!json_outline_payload(outline, json_get(array, "__np__"), &encoded))
        error_set(error, "it has no \"%s\" with \"__np__\"", key);
    else if (dtype == DTYPE_UNKNOWN)
        error_set(error, "its dtype is not one of: float16 bfloat16 float32 float64");
    else if (read_shape(json_get(array, "shape"), &shape, error) &&
             !base64_decode(arena, encoded, &elements))
        error_set(error, "its base64 is damaged");
    return error->failed ? NULL : data_from_bytes(arena, dtype, &shape, elements, error);
}

static bool read_prompt(Arena *arena, const JsonOutline *outline, const cJSON *entry,
                        GoldenPrompt *prompt, Error *error)
{
    const cJSON *item = NULL;
    prompt->name = json_string(entry, "prompt");
    if (json_get(entry, "embeddings") && !json_get(entry, "values"))
        return FAIL(error, "it has \"embeddings\" and no \"values\"; leave out --logits");
    if (!prompt->name || !cJSON_IsArray(json_get(entry, "values")))
        return FAIL(error, "it needs a \"prompt\" and a list of \"values\"");
    cJSON_ArrayForEach (item, json_get(entry, "values")) {
        GoldenStep step = {.is_normalised =
                               !json_get(item, "logits") && json_get(item, "logprobs")};
        const Data *data =
            read_array(arena, outline, item, step.is_normalised ? "logprobs" : "logits", error);
        if (!data)
            return FAIL_AT(error, "step %zu", prompt->steps.count);
        step.logits = data->view;
        if (!json_int(json_get(item, "next_token"), &step.token))
            step.token = -1;
        PUSH(arena, prompt->steps, step);
    }
    return true;
}

bool golden_logits_read(Arena *arena, Bytes bytes, GoldenLogits *golden, Error *error)
{
    JsonOutline outline = json_outline_parse(arena, bytes, "__np__", error);
    Map taken = {0};
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, outline.root) {
        GoldenPrompt *prompt = NEW(arena, GoldenPrompt);
        if (!read_prompt(arena, &outline, entry, prompt, error))
            return FAIL_AT(error, "entry %zu", golden->prompts.count);
        prompt->name = map_claim_name(arena, &taken, prompt->name);
        map_put(arena, &golden->by_name, prompt->name, prompt);
        PUSH(arena, golden->prompts, prompt);
    }
    return !error->failed;
}

// A list of prompts for a benchmark starts as goldens do.
static bool holds_arrays(Bytes bytes)
{
    static const char MARK[] = "\"__np__\"";
    if (!golden_logits_recognise(bytes))
        return false;
    while (bytes.size && !bytes_start_with(bytes, MARK))
        bytes = bytes_after(bytes, 1);
    return bytes.size;
}

static bool read_embeddings(TensorReader *r, Bytes bytes)
{
    JsonOutline outline = json_outline_parse(r->arena, bytes, "__np__", r->error);
    Map taken = {0};
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, outline.root) {
        const char *prompt = json_string(entry, "prompt");
        if (json_get(entry, "values"))
            return FAIL(
                r->error,
                "these are MAX's golden logits; name two such files to compare, and add --logits");
        if (!prompt)
            return FAIL(r->error, "an entry has no \"prompt\"");
        Data *data = read_array(r->arena, &outline, entry, "embeddings", r->error);
        if (!data || !reader_add(r, map_claim_name(r->arena, &taken, prompt), data))
            return FAIL_AT(r->error, "the prompt '%s'", prompt);
    }
    return !r->error->failed;
}

const TensorFormat GOLDEN_FORMAT = {"", holds_arrays, read_embeddings};
