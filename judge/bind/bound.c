// The keys that bindings make of a capture's own, whether a map or the numbers gave the binding.
//
// Each is named by its binding's text, and is listed after the first key that it reads. If the
// undisturbed run has any of those keys, the binding makes a twin of that run's too.
#include "judge/bind/binding.h"
#include "judge/bind/matcher.h"

// A key of the capture, and those that are to be listed after it.
typedef struct Source {
    Key *key;
    VEC(Key *) bound;
} Source;

typedef struct SourceReader {
    Matcher *m;
    bool prefers_undisturbed, has_undisturbed;
} SourceReader;

static Source *source_called(Matcher *m, const char *name)
{
    if (!m->sources.count)
        EACH (key, m->found.keys) {
            Source *source = map_get_or_new(&m->scratch, &m->sources, (*key)->name, sizeof *source);
            source->key = *key;
            int64_t count = shape_count(&(*key)->stored->view.shape);
            m->most_elements = MIN(m->most_elements + MOST_COPIES * count, MAX_ELEMENTS);
        }
    return map_get(&m->sources, name);
}

Key *matcher_key_called(Matcher *m, const char *name)
{
    Source *source = source_called(m, name);
    return source ? source->key : NULL;
}

static const Data *read_key(void *context, const char *name, Error *error)
{
    SourceReader *r = context;
    Arena *scratch = &r->m->scratch;
    const Key *recorded = matcher_key_called(r->m, name),
              *undisturbed =
                  matcher_key_called(r->m, arena_format(scratch, UNDISTURBED_PREFIX "%s", name));
    if (!recorded) {
        error_set(error, "%s has no tensor '%s'", r->m->capture->path, name);
        return NULL;
    }
    r->has_undisturbed |= undisturbed != NULL;
    const Key *key = undisturbed && r->prefers_undisturbed ? undisturbed : recorded;
    Data *tensor = arena_copy(scratch, key->stored, sizeof *tensor);
    tensor->key = name;
    return tensor;
}

static void note_share(void *context, const Data *tensor, double share)
{
    const SourceReader *r = context;
    Key *key = matcher_key_called(r->m, tensor->key);
    key->share_read += r->prefers_undisturbed ? 0 : share;
    key->way = key->way ? key->way : WAY_BOUND;
}

static Key *add_key(SourceReader *r, const Binding *binding, const char *name, Way way)
{
    Matcher *m = r->m;
    Source *first = source_called(m, binding_first_key(binding)->key);
    BoundTensor tensor;
    if (!binding_evaluate(m->arena, binding, (KeyReader){read_key, note_share, r, m->most_elements},
                          &tensor, m->error)) {
        error_locate(m->error, "%.200s", name);
        return NULL;
    }
    Key *key = NEW(m->arena, Key);
    *key = (Key){name, tensor.data, tensor.data, tensor.variance, .binding = binding, .way = way};
    PUSH(&m->scratch, first->bound, key);
    return key;
}

Key *matcher_add_bound(Matcher *m, const Binding *binding)
{
    SourceReader reader = {m};
    Key *key = add_key(&reader, binding_with_tensors(m->arena, binding, m->capture),
                       binding_text(m->arena, binding, false), WAY_NONE);
    if (!key || !reader.has_undisturbed)
        return key;
    reader.prefers_undisturbed = true;
    const char *name = arena_format(m->arena, UNDISTURBED_PREFIX "%s", key->name);
    return add_key(&reader, key->binding, name, WAY_UNDISTURBED) ? key : NULL;
}

void matcher_list_bound(Matcher *m)
{
    if (!m->sources.count)
        return;
    m->found.keys = (Matching){0}.keys;
    EACH (entry, m->sources) {
        const Source *source = entry->value;
        PUSH(m->arena, m->found.keys, source->key);
        EACH (bound, source->bound)
            PUSH(m->arena, m->found.keys, *bound);
    }
}
