// Takes a model apart into a digest of its graph and one of each weight, and holds those against
// what a capture states. A weight is read only once the graph is known to be the same.
#include "ir/diff/identity.h"

#include "ir/base/json.h"
#include "ir/base/parallel.h"
#include "ir/diff/digest.h"
#include "ir/stored_digest.h"
#include "ir/tensorio/listing.h"
#include "ir/text/ir_text.h"
#include "ir/walk.h"

typedef struct Weight {
    const char *name; // unique in the model
    const Data *data;
    uint64_t digest; // 0 until it has been read
} Weight;

// A model taken apart into its weights and all the rest.
typedef struct Parts {
    Arena *arena;
    uint64_t graph;
    VEC(Weight) weights;
    Map taken;
} Parts;

static void mix_name(Parts *parts, const Value *value)
{
    parts->graph = digest_mix(parts->graph, value ? string_digest(value->name) : 0);
}

// Exporters list weights in any order, so their digests are summed.
static void add_weights(Parts *parts, const Values *values)
{
    EACH (value, *values) {
        const Data *data = (*value)->data;
        if (!data)
            continue;
        Data type = {.view = {.dtype = data->view.dtype, .shape = data->view.shape}};
        parts->graph += digest_mix(string_digest((*value)->name), data_digest(&type));
        if (data->view.base)
            PUSH(parts->arena, parts->weights,
                 ((Weight){map_claim_name(parts->arena, &parts->taken, (*value)->name), data}));
    }
}

// Of the types, only the inputs' dtypes count, since flags and inference fill in the rest.
static void add_graph(Parts *parts, const Graph *graph)
{
    add_weights(parts, &graph->inputs);
    add_weights(parts, &graph->weights);
    EACH (input, graph->inputs) {
        parts->graph = digest_mix(parts->graph, string_digest(dtype_name((*input)->type.dtype)));
        mix_name(parts, *input);
    }
    EACH (node, graph->nodes) {
        parts->graph = digest_mix(parts->graph, node_digest(*node));
        EACH_ARG (arg, *node)
            if (arg->kind == ARG_VALUE)
                mix_name(parts, arg->value);
        EACH (output, (*node)->outputs)
            mix_name(parts, *output);
    }
    EACH (output, graph->outputs)
        mix_name(parts, *output);
}

static Parts parts_of(Arena *arena, const Model *model)
{
    Parts parts = {arena, (uint64_t)model_opset(model, "onnx")};
    EACH_GRAPH (graph, model)
        add_graph(&parts, graph);
    EACH (function, model->functions) {
        Node defaults = {.op = function->body->name, .args = function->parameters};
        parts.graph = digest_mix(parts.graph, node_digest(&defaults));
    }
    return parts;
}

static const char *file_digest(Arena *arena, const char *path)
{
    Bytes bytes = {0};
    file_map(arena, path, &bytes, &(Error){0});
    return digest_spelt(arena, bytes_digest(bytes, 0));
}

const char *model_digests(Arena *arena, const Model *model, const char *file)
{
    Parts parts = parts_of(arena, model);
    cJSON *digests = json_new_document(arena);
    json_add_string(digests, "schema", "irlens.digests/1");
    if (file)
        json_add_string(digests, "file", file_digest(arena, file));
    json_add_string(digests, "graph", digest_spelt(arena, parts.graph));
    cJSON *weights = json_add_object(digests, "weights");
    EACH (weight, parts.weights)
        json_add_string(weights, weight->name,
                        digest_spelt(arena, data_stored_digest(weight->data)));
    Text text = {0};
    json_print(&text, digests, false);
    return text_finish(&text, arena);
}

// The name is as seen from the capture's folder, of which one step or one shard may be given.
const char *graph_named_by(Arena *arena, const TensorSteps *capture)
{
    const char *name = map_get(&capture->sets.items[0]->metadata, GRAPH_KEY);
    if (!name)
        return NULL;
    const char *folder =
        path_is_folder(capture->path) ? capture->path : path_folder(arena, capture->path);
    const char *real = path_folder(arena, path_absolute(arena, path_join(arena, folder, "shard")));
    const char *here = path_join(arena, folder, name),
               *above = path_join(arena, path_folder(arena, real), name);
    bool is_step = is_step_name(after_last(real, '/'), true);
    return is_step && !path_exists(here) && path_exists(above) ? above : here;
}

static void digest_weights(void *weights, int64_t begin, int64_t end)
{
    for (Weight *weight = (Weight *)weights + begin; begin++ < end; weight++)
        weight->digest = data_stored_digest(weight->data);
}

// Those that differ, of the ones that have at least `least` elements.
static size_t count_other_weights(Parts *parts, const cJSON *stated, int64_t least, int threads,
                                  const char **first)
{
    Map by_name = {0};
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, stated)
        if (entry->string && cJSON_IsString(entry))
            map_put(parts->arena, &by_name, entry->string, entry->valuestring);
    parallel_for(threads, (int64_t)parts->weights.count, 1, digest_weights, parts->weights.items);
    size_t count = 0;
    uint64_t then = 0;
    EACH (weight, parts->weights) {
        const char *text = map_get(&by_name, weight->name);
        if (text && digest_parse(text, &then) && then != weight->digest &&
            shape_count(&weight->data->view.shape) >= least && !count++)
            *first = weight->name;
    }
    return count;
}

static const char *weights_text(Arena *arena, const char *first, size_t count)
{
    return count > 1 ? arena_format(arena, "'%s' and %zu more of its weights have other values",
                                    first, count - 1)
                     : arena_format(arena, "its weight '%s' has other values", first);
}

// How the model differs from the one that was captured, or NULL if it may be judged.
static const char *difference(Arena *arena, const Model *model, const cJSON *stated, bool is_named,
                              int threads)
{
    Parts parts = parts_of(arena, model);
    bool is_same_graph = same(json_string(stated, "graph"), digest_spelt(arena, parts.graph));
    if (!is_same_graph && !is_named)
        return NULL;
    // Another release may read the same file as other nodes.
    if (!is_same_graph && !same(json_string(stated, "file"), file_digest(arena, model->path)))
        return "its graph is another";
    // In a file of the user's choosing, a small constant is as much a rewrite as an attribute is.
    const char *first = NULL;
    size_t count = count_other_weights(&parts, json_get(stated, "weights"),
                                       is_named ? 0 : MAX_INLINE_ELEMENTS + 1, threads, &first);
    return count ? weights_text(arena, first, count) : NULL;
}

// Rounding to bf16 moves a sum by well under this share of the weight's norm, or of the sum itself
// if the elements are alike and all round one way. Other weights move it by about the whole norm.
static const double SUM_TOLERANCE = 0x1p-7;

static bool has_sum(const View *view, double stated)
{
    View flat = view_coalesced(*view);
    double sum = 0, squares = 0;
    for (int64_t i = 0, count = shape_count(&flat.shape); i < count; i++) {
        double x = cell_as_double(view_get(&flat, i), flat.dtype);
        sum += x;
        squares += x * x;
    }
    return !(fabs(sum - stated) > SUM_TOLERANCE * fmax(sqrt(squares), fabs(sum)));
}

// One weight that differs between a port and its reference, or has another layout, is a fault for
// the check to find. If nearly all differ, it is another checkpoint. ONNX is left out, as its
// exporters fold norms into weights and keep their names.
static const char *other_checkpoint(Arena *arena, const Model *model, const cJSON *sums,
                                    const bool *is_confirmed)
{
    int others = 0, alike = 0;
    const char *first = NULL;
    EACH (weight, model->graph->weights) {
        const cJSON *entry = json_get(sums, (*weight)->label);
        const Data *data = (*weight)->data;
        int64_t count = 0;
        double sum = 0;
        if (model->dialect != DIALECT_FX || (*weight)->folded || !data || !data_is_readable(data) ||
            !dtype_is_float(data->view.dtype) || !json_double(json_get(entry, "sum"), &sum) ||
            !json_int(json_get(entry, "elements"), &count) ||
            count != shape_count(&data->view.shape))
            continue;
        if (is_confirmed[(*weight)->id] || has_sum(&data->view, sum))
            alike++;
        else if (!others++)
            first = (*weight)->label;
        if (4 * alike >= cJSON_GetArraySize(sums))
            return NULL;
    }
    return others > 1 && others > 3 * alike ? weights_text(arena, first, (size_t)others) : NULL;
}

// What a step states under `key`, unless the step before stated the same.
static const cJSON *newly_stated(Arena *arena, const TensorSteps *capture, size_t step,
                                 const char *key, Error *error)
{
    const char *text = map_get(&capture->sets.items[step]->metadata, key);
    if (!text || (step && same(text, map_get(&capture->sets.items[step - 1]->metadata, key))))
        return NULL;
    const cJSON *stated = json_parse(arena, bytes_of_string(text), error);
    error_locate(error, "%s: the metadata's \"%s\"", capture->path, key);
    return stated;
}

static void refuse(const TensorSteps *capture, const Model *model, bool is_named, const char *how,
                   Error *error)
{
    if (how)
        error_set(error, "%s: %s %s was captured: %s; capture it again", model->path,
                  is_named ? "it has been replaced since" : "it is not the model of which",
                  capture->path, how);
}

bool require_captured_model(const TensorSteps *capture, const Model *model, bool is_rewritten,
                            int threads, Error *error)
{
    Arena scratch = {0};
    const char *named = is_rewritten ? NULL : graph_named_by(&scratch, capture);
    bool is_named = named && paths_are_one_file(named, model->path);
    for (size_t step = 0; step < capture->sets.count && !error->failed; step++) {
        const cJSON *digests = newly_stated(&scratch, capture, step, DIGESTS_KEY, error);
        if (digests)
            refuse(capture, model, is_named,
                   difference(&scratch, model, digests, is_named, threads), error);
    }
    arena_free(&scratch);
    return !error->failed;
}

bool require_captured_checkpoint(const TensorSteps *capture, const Model *model,
                                 const bool *is_confirmed, Error *error)
{
    Arena scratch = {0};
    const char *named = graph_named_by(&scratch, capture);
    bool is_named = named && paths_are_one_file(named, model->path);
    for (size_t step = 0; step < capture->sets.count && !error->failed; step++) {
        const cJSON *sums = newly_stated(&scratch, capture, step, SUMS_KEY, error);
        if (sums && !map_get(&capture->sets.items[step]->metadata, DIGESTS_KEY))
            refuse(capture, model, is_named, other_checkpoint(&scratch, model, sums, is_confirmed),
                   error);
    }
    arena_free(&scratch);
    return !error->failed;
}
