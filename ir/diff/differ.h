// What the stages that turn partners into changes share. diff.c runs them in the order below.
#pragma once

#include "ir/diff/diff.h"
#include "ir/diff/outline.h"

typedef struct Edit {
    Change change;
    size_t order;       // the index of a vertex of A that is near it
    size_t serial;      // breaks ties
    size_t place;       // among the diff's changes, once they are listed
    uint64_t signature; // what it must share with another, besides its gist, to be like it
} Edit;

typedef struct Differ {
    GraphDiff *diff;
    Arena *arena; // the diff's
    Arena scratch;
    Outline a, b;
    bool names_hold;
    VEC(Edit *) edits;
    Edit **edit_of; // by vertex index: one that accounts for it
} Differ;

// diff.c
// Its subjects are `a` of A and `b` of B; or only `a`, of either side; or, for a change to the
// whole model, neither.
Edit *add_edit(Differ *d, ChangeKind kind, ChangeForm form, const Vertex *a, const Vertex *b);
// Lists the vertex on its side of the change, and names the side after it if it is a node.
void edit_include(Differ *d, Edit *edit, const Vertex *vertex);
// Unless one has a partner already.
void pair_values(Differ *d, Value *a, Value *b);

static inline bool is_in_a(const Differ *d, const Vertex *vertex)
{
    return vertex->index < d->a.vertices.count;
}

static inline size_t vertex_count(const Differ *d)
{
    return d->a.vertices.count + d->b.vertices.count;
}

static inline const Vertex *vertex_at(const Differ *d, size_t index)
{
    size_t in_a = d->a.vertices.count;
    return index < in_a ? d->a.vertices.items[index] : d->b.vertices.items[index - in_a];
}

// `value` is one of `source`'s, or NULL.
static inline Value *counterpart_of(const Differ *d, const Vertex *source, const Value *value)
{
    return value ? (is_in_a(d, source) ? d->diff->a_to_b : d->diff->b_to_a)[value->id] : NULL;
}

// An input or an output of a graph that is still there is a change of its own.
static inline bool is_grouped(const Vertex *vertex)
{
    return !vertex->partner && vertex->kind != VERTEX_WEIGHT &&
           !(vertex->home && vertex->home->partner);
}

// The addition, removal or rewrite that the vertex is part of, or NULL. A weight is part of none.
static inline Edit *rewrite_of(const Differ *d, const Vertex *vertex)
{
    return is_grouped(vertex) ? d->edit_of[vertex->index] : NULL;
}

// weights.c: pairs the weights, and lists those that changed.
void compare_weights(Differ *d);
// rewrites.c: groups what has no partner.
void find_rewrites(Differ *d);
// pairs.c: compares each pair's attributes, operands and types.
void compare_pairs(Differ *d);
// signatures.c: compares what the models ask of their callers.
void compare_signatures(Differ *d);
// weights.c: lists the weights without a partner that no change accounts for.
void list_lone_weights(Differ *d);
// lineage.c: says what each new weight is of the old ones.
void trace_weights(Differ *d);
// boundary.c: gives each change its boundary and its site.
void find_boundaries(Differ *d);
// alike.c: lists the edits, which are in order, as the diff's changes.
void list_with_repeats(Differ *d);

// alike.c
// Links each change to those that are like it, and an odd one to those that are not.
void link_repeats(GraphDiff *diff);
// Its operator, arguments, settings and types, but not which values it reads.
uint64_t node_signature(const Vertex *node);

// weights.c
// Lists the nodes that read it on its side of the change.
void edit_include_readers(Differ *d, Edit *edit, const Vertex *weight);

// tensors.c
typedef enum Sameness { DIFFERENT, SAME, UNREADABLE } Sameness;
// UNREADABLE if the types agree and elements are absent. NULL is a tensor of which nothing is
// known.
Sameness compare_data(const Data *a, const Data *b);
// The same, but weights without elements are DIFFERENT too if their identities are.
Sameness compare_stored(const Vertex *a, const Vertex *b);
// For two vertices whose tensors differ.
Edit *add_data_edit(Differ *d, const Vertex *before, const Vertex *after);

// arguments.c
// Notes in `change` how the attributes, the literal arguments and the results differ.
// Returns UNREADABLE if they do not, but hold a tensor whose elements are absent.
Sameness compare_arguments(Differ *d, const Node *a, const Node *b, Change *change);
// `b`, with each argument by the name or the place that it has in `a`, and the same defaults spelt
// out.
const Node *spelt_like(Differ *d, const Node *b, const Node *a);

// gist.c
uint64_t change_gist(Differ *d, const Change *change);
