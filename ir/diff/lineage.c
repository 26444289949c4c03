// Says of each new or changed weight what it is of the old ones. A meta weight has its recipe for
// that, and for any other the elements are searched. Only old weights that some change touches are
// looked at, so a diff without such changes reads nothing here.
//
// Changes whose weights are made in other ways are not alike, so the one layer that joins k before
// q stands apart. An old weight counts there by how far it lies from the change's own first one.
#include "ir/diff/differ.h"
#include "ir/recipe.h"

// The old weights around a change's own are searched too, as a fusion may be paired with any one of
// the projections that it replaces. A layer has about this many on either side.
enum { NEIGHBOURS = 4, MOST_OWN = 32 };

typedef VEC(size_t) Ordinals;

typedef struct Lineage {
    Differ *d;
    VEC(OldWeight) olds; // the touched ones that can be read, in A's order
    WeightIndex index;
    Map ordinals;      // of the keys that the touched weights go by, in A's order and from 1
    Ordinals *own;     // by an edit's serial: the places in `olds` of its weights
    size_t *first_key; // likewise: the ordinal of its first key, or 0
} Lineage;

static bool is_traceable(const Vertex *vertex)
{
    return vertex->kind == VERTEX_WEIGHT && vertex->data && !data_is_small(vertex->data);
}

// The change that has the weight, or else the first that has one of its readers. May be NULL.
static Edit *edit_touching(const Differ *d, const Vertex *weight)
{
    Edit *edit = NULL;
    EACH_READER (use, weight)
        edit = d->edit_of[use->user->index] ? d->edit_of[use->user->index] : edit;
    return d->edit_of[weight->index] ? d->edit_of[weight->index] : edit;
}

static ParsedBinding recipe_of(Arena *arena, const Value *weight)
{
    const char *recipe = weight_recipe(arena, weight);
    ParsedBinding parsed = {0};
    return recipe && binding_parse(arena, recipe, &parsed, &(Error){0}) ? parsed
                                                                        : (ParsedBinding){0};
}

static size_t *ordinal_of(Lineage *l, const char *key)
{
    return map_get_or_new(&l->d->scratch, &l->ordinals, key, sizeof(size_t));
}

static void add_key(Lineage *l, const Edit *edit, const char *key)
{
    size_t *ordinal = ordinal_of(l, key), *first = &l->first_key[edit->serial];
    *ordinal = *ordinal ? *ordinal : l->ordinals.count;
    *first = *first ? *first : *ordinal;
}

static void gather_old_weights(Lineage *l)
{
    Arena *scratch = &l->d->scratch;
    EACH (vertex, l->d->a.vertices) {
        const Vertex *weight = *vertex;
        const Edit *edit = is_traceable(weight) ? edit_touching(l->d, weight) : NULL;
        if (!edit)
            continue;
        ParsedBinding recipe = recipe_of(scratch, weight->value);
        EACH (key, recipe.keys)
            add_key(l, edit, (*key)->key);
        if (!data_is_readable(weight->data))
            continue;
        add_key(l, edit, weight->value->label);
        PUSH(scratch, l->own[edit->serial], l->olds.count);
        PUSH(scratch, l->olds, ((OldWeight){weight->value->label, weight->data}));
    }
    EACH (old, l->olds)
        weight_index_add(&l->index, old);
}

static Derivation search_elements(Lineage *l, const Vertex *weight, const Edit *edit)
{
    OldWeight near[MOST_OWN + 2 * NEIGHBOURS];
    const Ordinals *own = &l->own[edit->serial];
    if (!l->olds.items)
        return (Derivation){0};
    size_t count = 0;
    for (; count < MIN(own->count, MOST_OWN); count++)
        near[count] = l->olds.items[own->items[count]];
    // A weight that kept its shape was neither cut nor joined, and may just have been trained.
    for (size_t i = 1; own->count && !edit->change.movement.count && i <= NEIGHBOURS; i++) {
        size_t first = own->items[0], last = own->items[own->count - 1];
        if (last + i < l->olds.count)
            near[count++] = l->olds.items[last + i];
        if (first >= i)
            near[count++] = l->olds.items[first - i];
    }
    return find_derivation(l->d->arena, weight->data,
                           (NearWeights){near, count, MIN(own->count, MOST_OWN)}, &l->index);
}

static uint64_t binding_signature(Lineage *l, const Binding *binding, size_t first_key)
{
    uint64_t signature = binding->kind;
    if (binding->kind == BINDING_KEY) {
        const size_t *ordinal = map_get(&l->ordinals, binding->key);
        return ordinal ? digest_mix(signature, *ordinal - first_key) : signature;
    }
    for (int i = 0; i < binding->numbers.rank; i++)
        signature = digest_mix(signature, (uint64_t)binding->numbers.dims[i]);
    for (int i = 0; i < binding->subscript.count; i++) {
        const AxisRange *range = &binding->subscript.ranges[i];
        signature =
            digest_mix(digest_mix(signature, (uint64_t)range->start), (uint64_t)range->stride);
    }
    EACH (operand, binding->operands)
        signature = digest_mix(signature, binding_signature(l, *operand, first_key));
    return signature;
}

// Whether the change says already all that there is to say.
static bool is_explained(const Change *change)
{
    return change->form == FORM_TRANSPOSED || change->form == FORM_RESHAPED ||
           change->form == FORM_CAST || change->form == FORM_WEIGHTS_SWAPPED ||
           change->form == FORM_DUPLICATED;
}

static void trace_weight(Lineage *l, const Vertex *weight, Edit *edit)
{
    Derivation derivation =
        data_is_readable(weight->data)
            ? search_elements(l, weight, edit)
            : (Derivation){.binding = recipe_of(l->d->arena, weight->value).root};
    const Binding *binding = derivation.binding;
    // That an original is itself is no news.
    if (!binding || (weight->data->is_meta && binding->kind == BINDING_KEY &&
                     same(binding->key, weight->value->label)))
        return;
    derivation.weight = weight->value;
    PUSH(l->d->arena, edit->change.derivations, derivation);
    uint64_t signature = binding_signature(l, binding, l->first_key[edit->serial]);
    for (size_t i = 0; derivation.scales && i < derivation_piece_count(&derivation); i++)
        signature =
            digest_mix(signature, float_cell(round_to_float(derivation.scales[i], DTYPE_BF16)).u);
    edit->signature += signature;
}

void trace_weights(Differ *d)
{
    Lineage l = {d, .index = {&d->scratch}};
    EACH (vertex, d->b.vertices) {
        Edit *edit = d->edit_of[(*vertex)->index];
        if (!edit || !is_traceable(*vertex) || is_explained(&edit->change))
            continue;
        if (!l.own) {
            l.own = NEW_ARRAY(&d->scratch, Ordinals, d->edits.count);
            l.first_key = NEW_ARRAY(&d->scratch, size_t, d->edits.count);
            gather_old_weights(&l);
        }
        trace_weight(&l, *vertex, edit);
    }
}
