// Compares partners in full, trusting no digest. If every vertex has a partner and nothing is found
// here or among the weights, the pairing is an isomorphism.
#include "ir/diff/differ.h"
#include "ir/walk.h"

enum { MOST_BYPASSED = 16 }; // a larger group is more than a detour, and costly to search per edge

typedef struct Comparer {
    Differ *d;
    Edit **causes;     // by vertex index: a change that may show in the types after it
    size_t *last_ends; // two for each graph: how far B's inputs, and its outputs, have been passed
    Map sizes_a, sizes_b; // each symbolic size of an input, to the other model's
    size_t unnamed_sizes;
} Comparer;

static ChangeKind kind_for(const Vertex *vertex, ChangeKind of_node)
{
    switch (vertex->kind) {
    case VERTEX_GRAPH: return CHANGE_FUNCTION;
    case VERTEX_INPUT: return CHANGE_INPUT;
    case VERTEX_OUTPUT: return CHANGE_OUTPUT;
    default: return of_node;
    }
}

// A change to `a` and its partner, which is `of_node` if they are nodes.
static Edit *add_pair_edit(Differ *d, const Vertex *a, ChangeKind of_node, ChangeForm form)
{
    Edit *edit = add_edit(d, kind_for(a, of_node), form, a, a->partner);
    edit->change.subject = a->node ? a->node->op : NULL;
    if (a->kind == VERTEX_NODE)
        edit->signature = digest_mix(node_signature(a), node_signature(a->partner));
    edit->change.b.shown = a->kind == VERTEX_NODE ? spelt_like(d, a->partner->node, a->node) : NULL;
    return edit;
}

static void compare_attributes(Differ *d, const Vertex *a)
{
    Change found = {0};
    Sameness sameness = compare_arguments(d, a->node, a->partner->node, &found);
    if (sameness == DIFFERENT) {
        Change *change = &add_pair_edit(d, a, CHANGE_ATTRIBUTE, FORM_ARGUMENTS)->change;
        change->arguments = found.arguments;
        change->has_other_results = found.has_other_results;
    }
    if (sameness == UNREADABLE && a->value)
        PUSH(d->arena, d->diff->uncompared, a->value);
}

static bool edges_agree(const Differ *d, const Edge *a, const Edge *b)
{
    return a->value ? b->value && d->diff->a_to_b[a->value->id] == b->value
                    : a->source->partner == b->source;
}

// Whether the edge comes from something that only one side has, and that is a change of its own.
static bool is_from_rewrite(const Differ *d, const Edge *edge)
{

    return !edge->source->partner && edge->source->kind != VERTEX_WEIGHT &&
           !counterpart_of(d, edge->source, edge->value);
}

// `detour` comes from nodes that one side alone has. They account for the other side's `direct`
// edge if they were put on it, if they repeat its source, if they are more than a detour, or if its
// source is itself of a rewrite. Their boundary then says what stands for what.
static bool is_detour_of(const Differ *d, const Edge *detour, const Edge *direct)
{
    const Change *change = &d->edit_of[detour->source->index]->change;
    const Nodes *nodes = change->kind == CHANGE_ADDED ? &change->b.nodes : &change->a.nodes;
    if ((change->kind != CHANGE_ADDED && change->kind != CHANGE_REMOVED) || !direct->value ||
        nodes->count > MOST_BYPASSED || direct->source->kind == VERTEX_WEIGHT ||
        is_grouped(direct->source) || direct->source->content == detour->source->content)
        return true;
    EACH (node, *nodes)
        EACH_OPERAND (operand, *node)
            if (operand == counterpart_of(d, direct->source, direct->value))
                return true;
    return false;
}

// Whether the two agree, or another change says why they do not. One may be NULL.
static bool is_accounted_for(const Differ *d, const Edge *a, const Edge *b)
{
    const Edge *either = a ? a : b;
    if (!a || !b) // a region's new output is a change of its own
        return either->source->kind == VERTEX_OUTPUT && !either->source->partner;
    if (edges_agree(d, a, b) || (is_from_rewrite(d, a) && is_from_rewrite(d, b)))
        return true;
    if (is_from_rewrite(d, a) || is_from_rewrite(d, b))
        return is_from_rewrite(d, a) ? is_detour_of(d, a, b) : is_detour_of(d, b, a);
    return a->source->kind == VERTEX_WEIGHT && b->source->kind == VERTEX_WEIGHT &&
           !(a->source->partner && b->source->partner) &&
           compare_stored(a->source, b->source) != DIFFERENT;
}

typedef struct Rewiring {
    const Edge *a, *b; // one may be NULL
} Rewiring;

typedef VEC(Rewiring) Rewirings;

static Rewirings find_rewirings(Differ *d, const Vertex *a)
{
    Rewirings found = {0};
    EACH (edge, a->operands) {
        const Edge *other = facing_edge(edge);
        if (!is_accounted_for(d, edge, other))
            PUSH(&d->scratch, found, ((Rewiring){edge, other}));
    }
    EACH (edge, a->partner->operands)
        if (!facing_edge(edge) && !is_accounted_for(d, NULL, edge))
            PUSH(&d->scratch, found, ((Rewiring){NULL, edge}));
    return found;
}

static ChangeForm rewiring_form(const Differ *d, const Rewirings *found)
{
    const Rewiring *first = found->items, *last = first + found->count - 1;
    if ((first->a ? first->a : first->b)->slot == SLOT_HOME)
        return FORM_MOVED;
    if (!last->a || !last->b)
        return last->a ? FORM_LOST_OPERAND : FORM_GAINED_OPERAND;
    if (found->count == 2 && first->a && first->b && edges_agree(d, first->a, last->b) &&
        edges_agree(d, last->a, first->b))
        return FORM_OPERANDS_SWAPPED;
    return found->count == 1 ? FORM_OTHER_OPERAND : FORM_OTHER_OPERANDS;
}

static Fact source_of(const Edge *edge)
{
    return edge ? (Fact){edge->value, .is_graph = !edge->value} : (Fact){0};
}

static bool is_new_weight(const Rewiring *rewiring)
{
    return rewiring->a && rewiring->b && rewiring->a->source->kind == VERTEX_WEIGHT &&
           rewiring->b->source->kind == VERTEX_WEIGHT && !rewiring->b->source->partner;
}

// Whether the node has given up a weight of its own for one that another node still reads. Small
// constants are shared as a matter of course.
static bool is_tied(const Rewiring *rewiring)
{
    const Vertex *own = rewiring->a ? rewiring->a->source : NULL,
                 *shared = rewiring->b ? rewiring->b->source : NULL;
    return own && shared && own->kind == VERTEX_WEIGHT && shared->kind == VERTEX_WEIGHT &&
           shared->partner && shared->uses->next_use && !(own->partner && own->partner->uses) &&
           shared->data && !data_is_small(shared->data);
}

static void compare_operands(Differ *d, const Vertex *a)
{
    Rewirings found = find_rewirings(d, a);
    if (!found.count)
        return;
    const Rewiring *first = found.items;
    if (found.count == 1 && is_new_weight(first)) { // one reader of a shared weight has its own now
        Edit *edit = add_data_edit(d, first->a->source, first->b->source);
        edit->order = a->index;
        if (a->kind == VERTEX_NODE)
            PUSH(d->arena, edit->change.b.readers, a->partner->node);
        return;
    }
    Edit *edit = add_pair_edit(d, a, CHANGE_REWIRED, rewiring_form(d, &found));
    if (found.count == 1) {
        edit->change.a.fact = source_of(first->a);
        edit->change.b.fact = source_of(first->b);
        edit->change.b.fact.was =
            first->b ? counterpart_of(d, first->b->source, first->b->value) : NULL;
        edit->change.form = is_tied(first) ? FORM_TIED : edit->change.form;
    }
    EACH (rewiring, found)
        for (int side = 0; side < 2; side++) {
            const Edge *edge = side ? rewiring->b : rewiring->a;
            if (edge && edge->source->kind == VERTEX_WEIGHT && !edge->source->partner &&
                !d->edit_of[edge->source->index])
                edit_include(d, edit, edge->source);
        }
}

// Says once for each list that it is out of order.
static void compare_order(Comparer *c, const Vertex *end)
{
    bool is_output = end->kind == VERTEX_OUTPUT;
    size_t *last = &c->last_ends[2 * end->home->index + is_output], place = end->partner->place + 1;
    if (place < *last && *last != SIZE_MAX) {
        add_pair_edit(c->d, end, CHANGE_REWIRED, FORM_REORDERED);
        *last = SIZE_MAX;
    }
    *last = MAX(*last, place);
}

static void compare_default(Differ *d, const Vertex *a)
{
    const Vertex *b = a->partner;
    if (!a->data != !b->data) {
        add_edit(d, CHANGE_INPUT, a->data ? FORM_LOST_DEFAULT : FORM_GAINED_DEFAULT, a, b);
        return;
    }
    Sameness sameness = a->data ? compare_data(a->data, b->data) : SAME;
    if (sameness == DIFFERENT)
        add_data_edit(d, a, b);
    if (sameness == UNREADABLE)
        PUSH(d->arena, d->diff->uncompared, a->value);
}

// A size without a name is equal to no other.
static const char *size_name(Comparer *c, const Model *model, Dim dim)
{
    return dim == DIM_UNKNOWN ? arena_format(&c->d->scratch, "?%zu", c->unnamed_sizes++)
                              : dim_formula(&model->symbols, dim);
}

// Symbolic sizes may be renamed, as long as those that were equal still are and no others.
static bool input_sizes_differ(Comparer *c, Dim a, Dim b)
{
    if (dim_is_known(a) || dim_is_known(b))
        return a != b;
    Differ *d = c->d;
    const char *x = size_name(c, d->a.model, a), *y = size_name(c, d->b.model, b);
    if (!map_get(&c->sizes_a, x) && !map_get(&c->sizes_b, y)) {
        map_put(&d->scratch, &c->sizes_a, x, y);
        map_put(&d->scratch, &c->sizes_b, y, x);
    }
    return !same(map_get(&c->sizes_a, x), y);
}

static bool types_differ(const Type *a, const Type *b)
{
    return types_conflict(a, b) || (a->container && b->dtype && !b->container) ||
           (b->container && a->dtype && !a->container);
}

static bool input_types_differ(Comparer *c, const Vertex *input)
{
    const Type *a = &input->value->type, *b = &input->partner->value->type;
    if (types_differ(a, b) || (a->container && b->container && !same(a->container, b->container)))
        return true;
    // Any rank is more than one rank, unless that is only because nothing is known.
    bool differ = input->home->index == 0 && a->dtype && b->dtype && a->shape.rank != b->shape.rank;
    for (int axis = 0; input->home->index == 0 && axis < MIN(a->shape.rank, b->shape.rank); axis++)
        differ |= input_sizes_differ(c, a->shape.dims[axis], b->shape.dims[axis]);
    return differ;
}

static Edit *add_type_edit(Differ *d, const Vertex *vertex, const Value *a, const Value *b)
{
    Edit *edit = add_pair_edit(d, vertex, CHANGE_TYPE, FORM_TYPE);
    edit->change.a.fact.value = a;
    edit->change.b.fact.value = b;
    return edit;
}

static Edit *cause_among_operands(const Comparer *c, const Vertex *vertex)
{
    EACH (edge, vertex->operands) {
        const Vertex *source = edge->source;
        bool is_compared = source->partner && source->kind != VERTEX_WEIGHT;
        Edit *cause = (is_compared ? c->causes : c->d->edit_of)[source->index];
        if (cause)
            return cause;
    }
    return NULL;
}

// A type that changes after an edit is part of that edit. The trail ends at floats of one known
// type, but goes on through integers, since they may be sizes.
static void compare_types(Comparer *c, const Vertex *a)
{
    Differ *d = c->d;
    Edit *own = d->edit_of[a->index], *cause = own ? own : cause_among_operands(c, a);
    cause = cause ? cause : cause_among_operands(c, a->partner);
    if (a->home && a->kind == VERTEX_INPUT && input_types_differ(c, a)) {
        // A region's inputs follow from the operands of its owner, which is the last to read it.
        const Vertex *owner = a->home->uses->slot == SLOT_HOME ? NULL : a->home->uses->user;
        cause = owner ? cause_among_operands(c, owner) : NULL;
        cause = cause ? cause : add_type_edit(d, a, a->value, a->partner->value);
    }
    bool trail_ends = a->kind == VERTEX_NODE;
    for (size_t i = 0; a->node && i < a->node->outputs.count; i++) {
        const Value *x = a->node->outputs.items[i], *y = x ? d->diff->a_to_b[x->id] : NULL;
        if (!y)
            continue;
        if (types_differ(&x->type, &y->type) && !cause)
            cause = own = add_type_edit(d, a, x, y);
        else if (types_differ(&x->type, &y->type) && !own)
            cause->change.retyped++;
        trail_ends &= dtype_is_float(x->type.dtype) && shape_is_static(&x->type.shape) &&
                      types_equal(&x->type, &y->type);
    }
    c->causes[a->index] = trail_ends ? NULL : cause;
}

void compare_pairs(Differ *d)
{
    size_t count = d->a.vertices.count;
    Comparer c = {d, NEW_ARRAY(&d->scratch, Edit *, count + d->b.vertices.count),
                  NEW_ARRAY(&d->scratch, size_t, 2 * count)};
    EACH (vertex, d->a.vertices) {
        const Vertex *a = *vertex;
        if (!a->partner || a->kind == VERTEX_WEIGHT)
            continue;
        if (a->node)
            compare_attributes(d, a);
        compare_operands(d, a);
        if (a->home)
            compare_order(&c, a);
        if (a->kind == VERTEX_INPUT)
            compare_default(d, a);
        compare_types(&c, a);
    }
}
