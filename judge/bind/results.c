// What the engine returned: its results. Each is held against an output of the graph, whatever it
// holds. By content alone, an engine that left out its last step would match the value before that
// step, and pass.
//
// As many results as outputs pair in order, so that swapped or misshapen ones are findings.
// Otherwise each output takes the result of its name, or one that is near it, or the only one of
// its shape. Any more go by content, but only once every output has its key.
#include "ir/ancestry.h"
#include "ir/base/json.h"
#include "judge/bind/matcher.h"

// "output", "outputs.1", "output_0", "OUTPUT__0": what tools call a result that has no name.
static bool is_called_output(const char *name)
{
    if (!starts_with(name, "output") && !starts_with(name, "OUTPUT"))
        return false;
    name += strlen("output");
    name += *name == 's';
    name += strspn(name, "_.:-");
    return !name[strspn(name, DECIMAL_DIGITS)];
}

static int by_number(const void *a, const void *b)
{
    return compare_naturally(key_meant((*(Claim *const *)a)->key),
                             key_meant((*(Claim *const *)b)->key));
}

Map names_listed(Arena *arena, const TensorSet *capture, const char *key)
{
    Map listed = {0};
    const char *text = map_get(&capture->metadata, key);
    const cJSON *name = NULL, *names = text ? json_parse_text(arena, text) : NULL;
    cJSON_ArrayForEach (name, names)
        if (cJSON_IsString(name))
            map_put(arena, &listed, name->valuestring, name);
    return listed;
}

// An export fixes a plain number that does not depend on its inputs, and has no output for it.
static Results without_numbers(Matcher *m, Results all)
{
    Map numbers = names_listed(&m->scratch, m->capture, NUMBERS_KEY);
    Results rest = {0};
    EACH (claim, all)
        if (map_get(&numbers, (*claim)->key->name))
            (*claim)->key->way = WAY_FOLDED;
        else
            PUSH(&m->scratch, rest, *claim);
    return rest;
}

static Results of_root_module(Matcher *m)
{
    Results results = {0};
    EACH (claim, m->claims)
        if (!claim->key->way && !claim->is_input && same(claim->key->module, ""))
            PUSH(&m->scratch, results, claim);
    // The places in a tuple say their own order, whatever order a file has them in.
    bool are_places = true;
    EACH (claim, results)
        are_places &= (*claim)->part && !(*claim)->part[strspn((*claim)->part, "0123456789.")];
    if (are_places)
        SORT(results, by_number);
    return results.count > model_returned(m->model).count ? without_numbers(m, results) : results;
}

static Results listed_by_capture(Matcher *m)
{
    Results results = {0};
    Map listed = names_listed(&m->scratch, m->capture, OUTPUTS_KEY), by_name = {0};
    EACH (claim, m->claims)
        if (!claim->key->way)
            map_put(&m->scratch, &by_name, claim->key->name, claim);
    EACH (name, listed)
        if (map_get(&by_name, name->key))
            PUSH(&m->scratch, results, map_get(&by_name, name->key));
    return results;
}

static Results called_output(Matcher *m)
{
    Results results = {0};
    EACH (claim, m->claims)
        if (!claim->key->way && !claim->has_nodes && is_called_output(key_meant(claim->key)))
            PUSH(&m->scratch, results, claim);
    SORT(results, by_number);
    return results;
}

Values outputs_without_key(Arena *arena, const Model *model, const Matching *matching)
{
    Values open = {0};
    bool *listed = NEW_ARRAY(arena, bool, model->value_count);
    Values returned = model_returned(model);
    EACH (output, returned)
        if ((*output)->producer && !matching->by_value[(*output)->id] && !listed[(*output)->id]) {
            listed[(*output)->id] = true;
            PUSH(arena, open, *output);
        }
    return open;
}

static Values open_outputs(Matcher *m)
{
    return outputs_without_key(&m->scratch, m->model, &m->found);
}

static void place_result(Matcher *m, Claim *claim, const Value *output)
{
    Key *key = claim->key;
    claim->result = output;
    key->data = with_batch_axis_as_in(m->arena, key->data, &m->shapes[output->id]);
    matcher_place_as_it_is(m, key, output, same(key->module, "") ? WAY_MODULE : WAY_PLACE);
}

// The modules inside the root go first, so these are only given their outputs for now.
static void pin_root(const Matcher *m, const Results *results)
{
    Values outputs = model_returned(m->model);
    if (results->count != outputs.count)
        return;
    EACH (claim, *results)
        if (!same((*claim)->path, results->items[0]->path))
            return;
    for (size_t i = 0; i < outputs.count; i++) {
        Claim *claim = results->items[i];
        claim->result = outputs.items[i];
        EACH (named, outputs)
            claim->result = same((*named)->name, claim->part) ? *named : claim->result;
        bool fits = claim->result->producer && fits_but_for_batch(&claim->key->data->view.shape,
                                                                  &m->shapes[claim->result->id]);
        claim->home = fits ? claim->result : NULL;
    }
}

void mark_results(Matcher *m)
{
    Results results = of_root_module(m);
    results = results.count ? results : listed_by_capture(m);
    m->results = results.count ? results : called_output(m);
    EACH (claim, m->results)
        (*claim)->is_result = true;
}

void pair_results(Matcher *m)
{
    if (m->results.count && same(m->results.items[0]->key->module, "")) {
        pin_root(m, &m->results);
        return;
    }
    Values open = open_outputs(m);
    if (open.count == m->results.count)
        for (size_t i = 0; i < open.count; i++)
            place_result(m, m->results.items[i], open.items[i]);
}

static bool is_spare(const Claim *claim)
{
    return claim->is_result && !claim->result && !claim->key->way;
}

bool results_need_numbers(Matcher *m)
{
    EACH (claim, m->claims)
        if (is_spare(claim))
            return open_outputs(m).count > 0;
    return false;
}

// The one of its name; or else one that is near it; or else the only one of its shape.
static Claim *result_for(const Matcher *m, const Value *output)
{
    const Sketch *sketch = m->output_sketches[output->id];
    Claim *nearest = NULL, *only = NULL;
    double least = matcher_reach(m);
    bool are_several = false;
    EACH (claim, m->claims) {
        const Data *data = claim->key->data;
        if (is_spare(claim) && same(claim->part, output->name))
            return claim;
        if (!is_spare(claim) || !fits_but_for_batch(&data->view.shape, &m->shapes[output->id]))
            continue;
        double distance = sketch ? sketch_distance(&claim->sketch, sketch) : INFINITY;
        if (distance < least) {
            nearest = claim;
            least = distance;
        }
        are_several |= only && !data_equal(only->key->data, data);
        only = only ? only : claim;
    }
    return nearest ? nearest : are_several ? NULL : only;
}

// No node computes an input that is returned, so all that can be said is whether it is the same.
static void note_returned_source(const Matcher *m, Claim *claim)
{
    const Key *given = m->found.by_value[claim->result->id];
    const Data *source = given ? given->data : claim->result->data;
    if (source && data_is_readable(source) &&
        data_equal(source, with_batch_axis_as_in(m->arena, claim->key->data, &source->view.shape)))
        claim->key->way = WAY_PASS_THROUGH;
}

void place_results(Matcher *m)
{
    EACH (claim, m->claims)
        if (claim->result && !claim->result->producer)
            note_returned_source(m, claim);
        else if (claim->result && !claim->key->way)
            place_result(m, claim, claim->result);
    Values open = open_outputs(m);
    EACH (output, open) {
        Claim *claim = result_for(m, *output);
        if (claim)
            place_result(m, claim, *output);
    }
    // Once each output has its result, any more are values that the engine chose to return too.
    bool are_extra = !open_outputs(m).count;
    EACH (claim, m->claims)
        if (is_spare(claim) && !are_extra && claim->leader &&
            !values_include(&m->model->graph->outputs, claim->leader->key->value))
            claim->leader = NULL;
        else if (is_spare(claim) && are_extra && claim->fit && !claim->is_ambiguous)
            matcher_place(m, claim->key, claim->fit, WAY_CONTENT);
}
