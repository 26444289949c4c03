// Whether a capture is a port's, and the search for its bindings from end to end.
//
// A graph's own capture is placed by its names or its modules, and nothing need be computed. In any
// other, a name is only a hint: vLLM's `act_fn` has the name and the shape of Hugging Face's, and
// is another value.
#include "judge/bind/port/search.h"

static bool is_named(const Key *key)
{
    return (key->way == WAY_NAME || key->way == WAY_LABEL || key->way == WAY_FILE) &&
           key->value->producer;
}

static const char *text_of(Arena *arena, const Shape *shape)
{
    return type_text(arena, NULL, &(Type){DTYPE_F32, *shape});
}

// The model's own modules give tensors of its own shapes, but for a few that an exporter merged.
static bool is_by_our_hooks_on_this_model(Matcher *m)
{
    if (!m->knows_modules || !same(map_get(&m->capture->metadata, ORIGIN_KEY), OUR_ORIGIN))
        return false;
    Map shapes = {0};
    EACH_VALUE (value, m->model->graph)
        map_put(&m->scratch, &shapes,
                text_of(&m->scratch, value->producer ? &m->shapes[value->id] : &value->type.shape),
                value);
    size_t strays = 0;
    EACH (claim, m->claims)
        strays += !claim->key->way && !claim->is_result && claim->sketch.is_float &&
                  !map_get(&shapes, text_of(&m->scratch, &claim->key->data->view.shape));
    return !are_many_strays(m->capture, strays);
}

bool is_port(Matcher *m)
{
    size_t named = 0, open = 0;
    EACH (key, m->found.keys)
        named += is_named(*key);
    EACH (claim, m->claims) {
        if (ranked_key(claim->key->name).rank != NO_RANK && !claim->key->way &&
            !claim->key->renamed)
            return true;
        open +=
            !claim->key->way && !claim->key->renamed && !claim->is_result && claim->sketch.is_float;
    }
    return open > named && !map_get(&m->capture->metadata, "dialect") &&
           !is_by_our_hooks_on_this_model(m);
}

// A map is taken at its word.
static void take_names_as_hints(Matcher *m)
{
    EACH (claim, m->claims) {
        claim->way_home = WAY_MODULE;
        if (claim->key->renamed && claim->home && !claim->key->way)
            matcher_place(m, claim->key, claim->home, WAY_MODULE);
    }
    EACH (each, m->found.keys) {
        Key *key = *each;
        if (!is_named(key) || !data_is_readable(key->stored))
            continue;
        PUSH(&m->scratch, m->claims,
             ((Claim){key, .home = key->value, .way_home = key->way,
                      .is_result = values_include(&m->model->graph->outputs, key->value),
                      .sketch = sketch_of(&key->stored->view)}));
        m->found.by_value[key->value->id] = NULL;
        *key = (Key){key->name, key->stored, key->stored};
    }
}

// Whether the numbers have shown anything that the values' own names, or a map, had not.
static bool has_found_more(const PortSearch *s)
{
    for (size_t id = 0; id < s->m->model->value_count; id++) {
        const Key *mapped = s->sites[id].origin ? s->m->found.by_value[id] : NULL;
        if (mapped && mapped->renamed)
            return true;
        for (const Placement *p = s->sites[id].placed; p; p = p->next)
            if (p->source->claim->way_home == WAY_MODULE || !is_as_hinted(s, p) || !is_plain(p) ||
                p->layout.rows.count)
                return true;
    }
    return false;
}

static int64_t token_count(const Matcher *m)
{
    EACH (input, m->model->graph->inputs) {
        const Key *key = m->found.by_value[(*input)->id];
        const View *view = key ? &key->data->view : NULL;
        if (view && view->shape.rank && !dtype_is_float(view->dtype))
            return view->shape.dims[view->shape.rank - 1] > 1
                       ? view->shape.dims[view->shape.rank - 1]
                       : 0;
    }
    return 0;
}

bool match_port(Matcher *m)
{
    PortSearch s = {m, &m->scratch, .tokens = token_count(m)};
    take_names_as_hints(m);
    find_sources(&s);
    reference_open(&s);
    search_layers(&s);
    bool is_found = has_found_more(&s);
    find_stages(&s);
    place_unfollowed_keys(&s);
    reference_close(&s);
    if (is_found)
        enter_placements(&s);
    return is_found;
}
