// The stages of a diff, in order. Both models become outlines, whose vertices are matched. Then
// opsets, weights, rewrites, matched pairs and signatures are compared, and each adds its edits.
// Last, the edits are put in A's order, and those that are alike are linked to the first of them.
// No value has more than one partner.
#include "ir/diff/absent.h"
#include "ir/diff/differ.h"
#include "ir/diff/match.h"

const char *change_kind_name(ChangeKind kind)
{
#define X(id, name) name,
    static const char *const NAMES[] = {CHANGE_KINDS(X)};
#undef X
    return NAMES[kind];
}

const char *module_of_change(const Change *change)
{
    const Scope *scope = change->site ? change->site->scope : NULL;
    return scope && scope->path[0] ? scope->path : NULL;
}

void pair_values(Differ *d, Value *a, Value *b)
{
    if (!a || !b || d->diff->a_to_b[a->id] || d->diff->b_to_a[b->id])
        return;
    d->diff->a_to_b[a->id] = b;
    d->diff->b_to_a[b->id] = a;
    d->diff->renamed += !same(a->name, b->name);
}

void edit_include(Differ *d, Edit *edit, const Vertex *vertex)
{
    ChangeSide *side = is_in_a(d, vertex) ? &edit->change.a : &edit->change.b;
    d->edit_of[vertex->index] = edit;
    if (vertex->kind == VERTEX_NODE)
        PUSH(d->arena, side->nodes, vertex->node);
    else if (vertex->value && (!vertex->home || vertex->home->partner))
        PUSH(d->arena, side->values, vertex->value);
    if (vertex->value &&
        (vertex->kind == VERTEX_NODE ||
         (!side->name && edit->change.a.nodes.count + edit->change.b.nodes.count == 0)))
        side->name = vertex->value->name;
}

// Where something new belongs in A's order: after the last thing that it reads there.
static size_t order_of_new(const Differ *d, const Vertex *b)
{
    size_t order = b->operands.count ? 0 : d->a.vertices.count;
    EACH (edge, b->operands) {
        const Edit *edit = d->edit_of[edge->source->index];
        if (edge->source->kind != VERTEX_WEIGHT)
            order = MAX(order, edge->source->partner ? edge->source->partner->index
                               : edit                ? edit->order
                                                     : 0);
    }
    return order;
}

Edit *add_edit(Differ *d, ChangeKind kind, ChangeForm form, const Vertex *a, const Vertex *b)
{
    Edit *edit = NEW(&d->scratch, Edit);
    *edit = (Edit){{kind, form},
                   !a              ? 0
                   : is_in_a(d, a) ? a->index
                                   : order_of_new(d, a),
                   d->edits.count};
    if (a)
        edit_include(d, edit, a);
    if (b)
        edit_include(d, edit, b);
    PUSH(&d->scratch, d->edits, edit);
    return edit;
}

static void pair_results(Differ *d)
{
    EACH (vertex, d->a.vertices) {
        const Vertex *a = *vertex, *b = a->partner;
        if (b && a->kind == VERTEX_INPUT)
            pair_values(d, a->value, b->value);
        if (b && a->kind == VERTEX_NODE)
            for (size_t i = 0; i < MIN(a->node->outputs.count, b->node->outputs.count); i++)
                pair_values(d, a->node->outputs.items[i], b->node->outputs.items[i]);
    }
}

// A domain that only one side imports shows in the nodes that use it, if any do.
static void compare_opsets(Differ *d)
{
    EACH (opset, d->a.model->opsets) {
        int64_t before = model_opset(d->a.model, opset->domain),
                after = model_opset(d->b.model, opset->domain);
        if (!after || after == before)
            continue;
        Change *change = &add_edit(d, CHANGE_OPSET, FORM_OPSET, NULL, NULL)->change;
        change->subject = opset->domain;
        change->a.fact.version = before;
        change->b.fact.version = after;
    }
}

static void count_change(GraphDiff *diff, const Change *change)
{
    size_t in_a = change->a.nodes.count, in_b = change->b.nodes.count;
    bool has_a = in_a || change->a.values.count, has_b = in_b || change->b.values.count;
    if (change->kind == CHANGE_REWRITE || (!in_a != !in_b)) {
        diff->removed += in_a;
        diff->added += in_b;
    } else {
        *(has_a == has_b ? &diff->changed : has_a ? &diff->removed : &diff->added) += 1;
    }
}

static int by_order(const void *left, const void *right)
{
    const Edit *a = *(Edit *const *)left, *b = *(Edit *const *)right;
    return a->order != b->order ? ORDER_OF(a->order, b->order) : ORDER_OF(a->serial, b->serial);
}

static void count_changes(GraphDiff *diff)
{
    diff->added = diff->removed = diff->changed = 0;
    EACH (change, diff->changes)
        count_change(diff, change);
}

static void compare_models(Differ *d, const Model *a, const Model *b)
{
    AbsentWeights absent = identify_absent_weights(&d->scratch, a, b);
    d->a = outline_of(&d->scratch, a, b, absent.of_a, 0);
    d->b = outline_of(&d->scratch, b, a, absent.of_b, d->a.vertices.count);
    d->edit_of = NEW_ARRAY(&d->scratch, Edit *, d->a.vertices.count + d->b.vertices.count);
    d->names_hold = match_outlines(&d->scratch, &d->a, &d->b);
    pair_results(d);
    compare_opsets(d);
    compare_weights(d);
    find_rewrites(d);
    compare_pairs(d);
    compare_signatures(d);
    list_lone_weights(d);
    trace_weights(d);
    find_boundaries(d);
}

void model_diff(const Model *a, const Model *b, GraphDiff *diff)
{
    *diff = (GraphDiff){.a = a, .b = b};
    diff->a_to_b = NEW_ARRAY(&diff->arena, Value *, a->value_count);
    diff->b_to_a = NEW_ARRAY(&diff->arena, Value *, b->value_count);
    Differ d = {diff, &diff->arena};
    if (a->dialect == b->dialect)
        compare_models(&d, a, b);
    else
        add_edit(&d, CHANGE_DIALECT, FORM_DIALECT, NULL, NULL);
    SORT(d.edits, by_order);
    list_with_repeats(&d);
    count_changes(diff);
    arena_free(&d.scratch);
}

void diff_narrow(GraphDiff *diff, const bool *keep)
{
    size_t kept = 0;
    for (size_t i = 0; i < diff->changes.count; i++)
        if (keep[i])
            diff->changes.items[kept++] = diff->changes.items[i];
    diff->is_narrowed = true;
    diff->elsewhere += diff->changes.count - kept;
    diff->changes.count = kept;
    diff->renamed = 0; // they are no changes, and so have no place
    link_repeats(diff);
    count_changes(diff);
}

void diff_free(GraphDiff *diff)
{
    arena_free(&diff->arena);
}
