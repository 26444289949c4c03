// Weights take their partners from the nodes that read them, and failing that from their elements.
#include "ir/autodeploy/autodeploy.h"
#include "ir/diff/differ.h"

static bool is_lone_weight(const Vertex *vertex)
{
    return vertex->kind == VERTEX_WEIGHT && !vertex->partner;
}

// An AutoDeploy dump has no elements, so there a weight's name is all that says which it is.
static bool weights_go_by_name(const Differ *d)
{
    return model_is_from_autodeploy(d->a.model) && model_is_from_autodeploy(d->b.model);
}

static void pair_weights(Differ *d, Vertex *a, Vertex *b, Sameness sameness)
{
    a->partner = b;
    b->partner = a;
    pair_values(d, a->value, b->value);
    if (sameness == UNREADABLE && !(weights_go_by_name(d) && same(a->value->name, b->value->name)))
        PUSH(d->arena, d->diff->uncompared, a->value);
}

// Pairs the weights that stand in the same place of partners. Those that differ go to `changed`, or
// stay free without it.
static void pair_by_reader(Differ *d, Vertices *changed)
{
    EACH (reader, d->a.vertices)
        EACH (edge, (*reader)->operands) {
            const Edge *other = is_lone_weight(edge->source) ? facing_edge(edge) : NULL;
            if (!other || !is_lone_weight(other->source))
                continue;
            Sameness sameness = compare_stored(edge->source, other->source);
            if (sameness != DIFFERENT || changed)
                pair_weights(d, edge->source, other->source, sameness);
            if (sameness == DIFFERENT && changed)
                PUSH(&d->scratch, *changed, edge->source);
        }
}

// A queue of vertices for each key.
typedef struct Waiting {
    Vertices vertices;
    size_t taken;
} Waiting;

static void wait_for(Differ *d, Map *queues, uint64_t key, Vertex *vertex)
{
    Waiting *waiting = map_get_or_new_at(&d->scratch, queues, key, sizeof *waiting);
    PUSH(&d->scratch, waiting->vertices, vertex);
}

static Vertex *take(Differ *d, Map *queues, uint64_t key)
{
    Waiting *waiting = map_get_or_new_at(&d->scratch, queues, key, sizeof *waiting);
    return waiting->taken < waiting->vertices.count ? waiting->vertices.items[waiting->taken++]
                                                    : NULL;
}

typedef enum Clue { BY_ELEMENTS_AND_NAME, BY_ELEMENTS, UNUSED_BY_NAME } Clue;

static uint64_t clue_of(const Vertex *weight, Clue clue)
{
    return digest_mix(clue == UNUSED_BY_NAME ? 0 : weight->label,
                      clue == BY_ELEMENTS ? 0 : string_digest(vertex_name(weight)));
}

static void pair_by_clue(Differ *d, Clue clue, Vertices *changed)
{
    Map queues = {0};
    EACH (b, d->b.vertices)
        if (is_lone_weight(*b) && !(clue == UNUSED_BY_NAME && (*b)->uses))
            wait_for(d, &queues, clue_of(*b, clue), *b);
    if (!queues.count)
        return;
    EACH (a, d->a.vertices) {
        if (!is_lone_weight(*a) || (clue == UNUSED_BY_NAME && (*a)->uses))
            continue;
        Vertex *b = take(d, &queues, clue_of(*a, clue));
        if (!b)
            continue;
        Sameness sameness = compare_stored(*a, b);
        pair_weights(d, *a, b, sameness);
        if (sameness == DIFFERENT)
            PUSH(&d->scratch, *changed, *a);
    }
}

void edit_include_readers(Differ *d, Edit *edit, const Vertex *weight)
{
    Nodes *readers = is_in_a(d, weight) ? &edit->change.a.readers : &edit->change.b.readers;
    Nodes backwards = {0};
    EACH_READER (use, weight)
        if (use->user->kind == VERTEX_NODE && !(use->next_use && use->next_use->user == use->user))
            PUSH(&d->scratch, backwards, use->user->node);
    while (backwards.count)
        PUSH(d->arena, *readers, backwards.items[--backwards.count]);
}

static void list_swaps(Differ *d, const Vertices *changed)
{
    Map queues = {0};
    EACH (weight, *changed) {
        const Vertex *a = *weight, *b = a->partner;
        const Vertex *first = take(d, &queues, digest_mix(b->label, a->label));
        if (!first || compare_stored(first, b) == DIFFERENT ||
            compare_stored(a, first->partner) == DIFFERENT) {
            wait_for(d, &queues, digest_mix(a->label, b->label), *weight);
            continue;
        }
        Edit *edit = add_edit(d, CHANGE_SWAPPED, FORM_WEIGHTS_SWAPPED, first, first->partner);
        edit_include(d, edit, a);
        edit_include(d, edit, b);
        edit_include_readers(d, edit, first->partner);
        edit_include_readers(d, edit, b);
        edit->change.a.fact.value = first->value;
        edit->change.b.fact.value = a->value;
    }
}

void compare_weights(Differ *d)
{
    Vertices changed = {0};
    if (weights_go_by_name(d))
        pair_by_clue(d, BY_ELEMENTS_AND_NAME, &changed);
    pair_by_reader(d, NULL);
    pair_by_reader(d, &changed);
    for (Clue clue = 0; clue <= UNUSED_BY_NAME; clue++)
        pair_by_clue(d, clue, &changed);
    list_swaps(d, &changed);
    EACH (a, changed)
        if (!d->edit_of[(*a)->index])
            edit_include_readers(d, add_data_edit(d, *a, (*a)->partner), (*a)->partner);
}

// The first rewrite that reads the weight, or that the weight stands in for. Uses run backwards.
static Edit *rewrite_with(const Differ *d, const Vertex *weight)
{
    Edit *rewrite = NULL;
    EACH_READER (use, weight) {
        const Vertex *reader = use->user;
        const Edge *other = facing_edge(use);
        if (!reader->partner)
            rewrite = d->edit_of[reader->index];
        else if (other && other->source->kind != VERTEX_WEIGHT && !other->source->partner)
            rewrite = d->edit_of[other->source->index];
    }
    return rewrite;
}

static void list_lone_weight(Differ *d, const Vertex *weight)
{
    bool is_old = is_in_a(d, weight);
    Edit *rewrite = rewrite_with(d, weight);
    if (rewrite) {
        Change *change = &rewrite->change;
        if (change->kind == CHANGE_REMOVED && !is_old)
            change->form = FORM_FOLDED;
        edit_include(d, rewrite, weight);
        return;
    }
    // Had a reader been given other elements, its change would account for this weight.
    ChangeForm form = weight->uses ? (is_old ? FORM_MERGED : FORM_DUPLICATED)
                                   : (is_old ? FORM_REMOVED : FORM_ADDED);
    edit_include_readers(d, add_edit(d, is_old ? CHANGE_REMOVED : CHANGE_ADDED, form, weight, NULL),
                         weight);
}

// The change that tied the weight to another, or else its own. May be NULL.
static Edit *edit_of_sharing(const Differ *d, const Vertex *weight)
{
    EACH_READER (use, weight)
        if (d->edit_of[use->user->index] && d->edit_of[use->user->index]->change.form == FORM_TIED)
            return d->edit_of[use->user->index];
    return d->edit_of[weight->index];
}

// An export keeps both names of a tied weight, and reads one. So the other, which comes later in
// the outline, is part of the change that tied or untied them.
static void list_lone_weights_of(Differ *d, const Outline *outline)
{
    Map by_storage = {0};
    EACH (vertex, outline->vertices) {
        const Vertex *weight = *vertex;
        if (weight->kind != VERTEX_WEIGHT)
            continue;
        Edit *sharing = edit_of_sharing(d, weight);
        const void *base = weight->data ? weight->data->view.base : NULL;
        if (base && (weight->uses ? sharing != NULL : !weight->partner)) {
            Edit **kept = map_get_or_new_at(
                &d->scratch, &by_storage, digest_mix((uintptr_t)base, weight->label), sizeof *kept);
            if (weight->uses)
                *kept = sharing;
            else if (*kept)
                continue;
        }
        if (!weight->partner && !d->edit_of[weight->index])
            list_lone_weight(d, weight);
    }
}

void list_lone_weights(Differ *d)
{
    list_lone_weights_of(d, &d->a);
    list_lone_weights_of(d, &d->b);
}
