// Whether a capture is of this graph, of another export of the model, or of another model.
//
// Exports of different models share many names (x, view, linear_1). Judging those pairs would give
// a page of findings that are all false. So names are set aside if the capture is of the other
// dialect, or if many keys name nothing and either several have the wrong shape, or the elements
// show that named keys are other values. All of that is settled here, before anything is scored.
//
// A capture is of another model, and gets no verdicts, if no key matches a node's result; if an
// input has a shape that the model forbids; or if names mislead and content matches under half of
// the keys.
#include "ir/ancestry.h"
#include "judge/bind/matcher.h"
#include "runtime/inputs.h"

static const char *why_nothing_pairs(Arena *arena, const Model *model, const Matching *matching)
{
    const Graph *graph = model->graph;
    const Value *example = graph->nodes.count ? node_result(graph->nodes.items[0]) : NULL;
    if (!matching->keys.count)
        return "it holds no tensors";
    EACH (key, matching->keys)
        if (!(*key)->way)
            return arena_format(
                arena,
                "none of its keys, such as '%s', names a node's result in %s, such as "
                "'%s'. Is it a capture of another model?",
                (*key)->name, model->path, example ? example->name : "");
    return arena_format(arena,
                        "it holds only inputs or weights of %s; capture the nodes' results too",
                        model->path);
}

static size_t count_unnamed(const Matching *matching)
{
    return matching->counts[WAY_NONE] + matching->counts[WAY_CONTENT];
}

static const char *why_another_model(Arena *arena, const Model *model, const TensorSet *capture,
                                     const Matching *matching)
{
    size_t results = 0, misshapen = 0;
    EACH (node, model->graph->nodes)
        EACH_RESULT (result, *node) {
            const Key *key = matching->by_value[result->id];
            results += key != NULL;
            misshapen += key && shapes_conflict(&key->data->view.shape, &result->type.shape);
        }
    if (results == 0)
        return why_nothing_pairs(arena, model, matching);

    Error error = {0};
    EACH (input, model->graph->inputs) {
        const Key *key = matching->by_value[(*input)->id];
        if (key && !input_accepts(model, *input, key->data, &error))
            return arena_format(arena, "%s. Is it a capture of another model?", error.text);
    }
    if (misshapen >= MIN(results, 2) && are_many_strays(capture, count_unnamed(matching)))
        return arena_format(
            arena,
            "of its %zu keys, %zu name nothing in %s, and %zu more differ in shape there. "
            "It is a capture of another model, or of another export of this one",
            capture->tensors.count, count_unnamed(matching), model->path, misshapen);
    return NULL;
}

// They do if keys that are unlike their namesakes are other values, and other keys take their
// place. A fault can move one key, as when a step is skipped. But it takes their values from the
// keys after it, whose names were borne out. Nor is it the names' doing if an output resembles
// nothing, or if the engine returns its outputs in the wrong places.
static bool names_mislead(Arena *arena, const Model *model, const Matching *with,
                          const Matching *without)
{
    const Values *outputs = &model->graph->outputs;
    size_t moved = 0, replaced = 0, lost = 0;
    Map unnamed = {0};
    EACH (key, without->keys)
        map_put(arena, &unnamed, (*key)->name, *key);
    EACH (each, with->keys) {
        const Key *named = *each, *key = map_get(&unnamed, named->name);
        if (!key)
            continue;
        bool has_moved = key->value && key->value != named->value;
        if (has_moved && values_include(outputs, named->value) &&
            values_include(outputs, key->value))
            return false;
        if (named->name_test == NAME_BELIED && key->value != named->value) {
            moved += has_moved;
            replaced += without->by_value[named->value->id] != NULL;
        }
        lost += named->name_test == NAME_BORNE_OUT && !key->value && key->way != WAY_BOUND;
    }
    return moved && moved + replaced > MAX(lost, 1) &&
           outputs_without_key(arena, model, without).count <=
               outputs_without_key(arena, model, with).count;
}

static bool is_better_without_names(Arena *arena, const Model *model, const TensorSet *capture,
                                    const Matching *with, const Matching *without)
{
    size_t lost = without->counts[WAY_NONE] + without->counts[WAY_OWN];
    return (with->mismatch ? 2 * lost < capture->tensors.count
                           : names_mislead(arena, model, with, without)) &&
           !why_another_model(arena, model, capture, without);
}

Matching bind_capture(Arena *arena, Model *model, const TensorSet *capture, const NameMap *map,
                      const Backend *backend)
{
    const char *dialect = map_get(&capture->metadata, "dialect");
    bool is_foreign = dialect && same(dialect, "fx") != (model->dialect == DIALECT_FX);
    Matching with = match_capture(arena, model, capture, (MatchOptions){is_foreign, map}, backend);
    if (with.is_port && !with.mismatch)
        return with;
    if (with.is_port)
        with =
            match_capture(arena, model, capture, (MatchOptions){is_foreign, map, PORT_NO}, backend);
    with.mismatch =
        with.map_error ? with.map_error : why_another_model(arena, model, capture, &with);
    bool is_doubted =
        with.mismatch || (with.has_belied_name && are_many_strays(capture, count_unnamed(&with)));
    if (!is_doubted || is_foreign || !with.counts[WAY_NAME])
        return with;
    if (!dialect) {
        Matching port =
            match_capture(arena, model, capture, (MatchOptions){true, map, PORT_YES}, backend);
        if (!port.mismatch && is_better_without_names(arena, model, capture, &with, &port))
            return port;
    }
    Matching without =
        match_capture(arena, model, capture, (MatchOptions){true, map, PORT_NO}, backend);
    return is_better_without_names(arena, model, capture, &with, &without) ? without : with;
}
