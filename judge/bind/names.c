// Matching by what a value is called, and the inputs that no name finds. Names go first, then
// labels and the spellings that files have. Each value takes the first key offered to it.
#include "judge/bind/matcher.h"
#include "runtime/inputs.h"

// Tools that write a file for each value replace what a file's name cannot hold, each in its way.
static const char *as_file_name(Arena *arena, const char *name)
{
    char *mangled = arena_string(arena, name);
    for (char *c = mangled; *c; c++)
        if (!is_word_char(*c))
            *c = '_';
    return mangled;
}

static void index_names(NameIndex *names, const Graph *graph)
{
    EACH_VALUE (value, graph)
        map_put(names->arena, &names->by_name, value->name, value);
}

static void index_spellings(NameIndex *names, const Graph *graph)
{
    EACH_VALUE (value, graph) {
        map_put(names->arena, &names->by_label, value->label, value);
        const char *mangled = as_file_name(names->arena, value->name);
        map_put(names->arena, &names->by_file, mangled,
                map_get(&names->by_file, mangled) ? &names->shared : value);
    }
}

void names_index(NameIndex *names, const Graph *graph)
{
    index_names(names, graph);
    index_spellings(names, graph);
}

Value *value_called(const NameIndex *names, const char *name)
{
    Value *value = map_get(&names->by_name, name);
    return value ? value : map_get(&names->by_label, name + (name[0] == '%'));
}

static void offer(Matcher *m, Key *key, const Value *value, Way way)
{
    if (!key->way && value && value->name && !m->found.by_value[value->id])
        matcher_place(m, key, value, way);
}

static const Value *if_trusted(const Value *value, MatchOptions options)
{
    return value && (value->producer || value->data) && options.distrusts_names ? NULL : value;
}

void match_by_names(Matcher *m, MatchOptions options)
{
    NameIndex names = {&m->scratch};
    index_names(&names, m->model->graph);
    size_t placed = 0;
    EACH (key, m->found.keys) {
        if (!(*key)->renamed)
            offer(m, *key, if_trusted(map_get(&names.by_name, (*key)->name), options), WAY_NAME);
        placed += (*key)->way != WAY_NONE;
    }
    if (placed < m->found.keys.count)
        index_spellings(&names, m->model->graph);
    EACH (key, m->found.keys) {
        if ((*key)->way || (*key)->renamed)
            continue;
        const char *name = (*key)->name, *file = as_file_name(&m->scratch, name),
                   *on_rank = ranked_key(name).name;
        const Value *input = map_get(&names.by_name, on_rank);
        offer(m, *key, input && !input->producer && !input->data ? input : NULL, WAY_NAME);
        if (starts_with(on_rank, STATE_PREFIX)) {
            const Value *buffer = map_get(&names.by_label, on_rank + strlen(STATE_PREFIX));
            offer(m, *key, buffer && buffer->data ? buffer : NULL, WAY_LABEL);
        }
        offer(m, *key, if_trusted(map_get(&names.by_label, name + (name[0] == '%')), options),
              WAY_LABEL);
        offer(m, *key, if_trusted(map_get(&names.by_file, file), options), WAY_FILE);
    }
}

static bool can_be(const Claim *claim, const Value *input)
{
    const View *view = &claim->key->data->view;
    Shape squeezed = input->type.shape;
    if (squeezed.rank == view->shape.rank + 1 && !dims_conflict(squeezed.dims[0], 1))
        memmove(squeezed.dims, squeezed.dims + 1, (size_t)--squeezed.rank * sizeof(Dim));
    return !claim->key->way && claim->path && claim->is_input &&
           dtype_is_float(view->dtype) == dtype_is_float(input->type.dtype) &&
           !shapes_conflict(&view->shape, &squeezed);
}

// NULL if there is none, or two with other elements.
static Claim *only_claim_for(Matcher *m, const Value *input, bool of_root)
{
    Claim *only = NULL;
    EACH (claim, m->claims) {
        if (!can_be(claim, input) || (of_root && claim->path[0]))
            continue;
        if (only && !data_equal(only->key->data, claim->key->data))
            return NULL;
        only = only ? only : claim;
    }
    return only;
}

static size_t inputs_open_to(const Matcher *m, const Claim *claim)
{
    size_t count = 0;
    EACH (input, m->model->graph->inputs)
        count += !m->found.by_value[(*input)->id] && !(*input)->data && can_be(claim, *input);
    return count;
}

void match_inputs(Matcher *m)
{
    const Values *inputs = &m->model->graph->inputs;
    EACH (input, *inputs)
        EACH (claim, m->claims) {
            int64_t place = -1;
            if (can_be(claim, *input) && !claim->path[0] &&
                (same(claim->part, (*input)->name) ||
                 (parse_int(claim->part, &place) && place == input - inputs->items)))
                offer(m, claim->key, *input, WAY_MODULE);
        }
    EACH (input, *inputs) {
        if (m->found.by_value[(*input)->id] || (*input)->data)
            continue;
        Claim *only = only_claim_for(m, *input, true);
        only = only ? only : only_claim_for(m, *input, false);
        if (only && inputs_open_to(m, only) == 1)
            offer(m, only->key, *input, WAY_MODULE);
    }
}
