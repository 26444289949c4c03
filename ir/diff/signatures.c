// Compares what callers see besides the graph: names that have moved, and each part of the
// signatures that both models state.
#include "ir/diff/differ.h"
#include "ir/signature.h"

static bool ranges_differ(const SizeRange *a, const SizeRange *b)
{
    return a && b && (a->least != b->least || a->most != b->most);
}

static void add_range_edit(Differ *d, const Vertex *input, const char *size, const SizeRange *a,
                           const SizeRange *b)
{
    Change *change = &add_edit(d, CHANGE_INPUT, FORM_RANGE, input, input->partner)->change;
    change->subject = size;
    change->a.fact.range = a;
    change->b.fact.range = b;
}

// Sizes may be renamed, so they are known by the axes that have them. Each is reported once.
static void compare_ranges(Differ *d, const Vertex *input, Map *reported)
{
    const Value *x = input->value, *y = input->partner->value;
    const SizeRange *a = model_input_range(d->a.model, x), *b = model_input_range(d->b.model, y);
    if (ranges_differ(a, b))
        add_range_edit(d, input, NULL, a, b);
    for (int axis = 0; axis < MIN(x->type.shape.rank, y->type.shape.rank); axis++) {
        a = model_size_range(d->a.model, x->type.shape.dims[axis]);
        b = model_size_range(d->b.model, y->type.shape.dims[axis]);
        if (ranges_differ(a, b) && !map_put(&d->scratch, reported, a->subject, a))
            add_range_edit(d, input, a->subject, a, b);
    }
}

// Nine names in ten, as a few may stay by chance.
static bool is_renamed_throughout(const Differ *d)
{
    size_t paired = 0;
    for (size_t id = 0; id < d->a.model->value_count; id++)
        paired += d->diff->a_to_b[id] != NULL;
    return 10 * d->diff->renamed >= 9 * paired;
}

// Whether B has nearly all of A's names, as when a tool numbers the same values in another order.
static bool reuses_names(Differ *d)
{
    Map in_b = vertices_by_name(&d->scratch, &d->b.vertices);
    size_t named = 0, reused = 0;
    EACH (vertex, d->a.vertices) {
        named += (*vertex)->value != NULL;
        reused += (*vertex)->value && map_get(&in_b, (*vertex)->value->name);
    }
    return 10 * reused >= 9 * named;
}

// Whether the name is one of some that went round among the same ends, as two do in an exchange.
static bool is_exchanged(const Map *in_b, const Vertex *a)
{
    const Vertex *next = a;
    for (size_t turn = 0; next && next->value && turn < in_b->count; turn++) {
        const Vertex *heir = map_get(in_b, next->value->name);
        next = heir ? heir->partner : NULL;
        if (next == a)
            return true;
    }
    return false;
}

// A caller who gives or asks for a tensor by such a name gets another one, and no error. A name
// that is new is only a renaming, since it cannot be mistaken. Nor does a chance collision count in
// a graph that was renamed throughout, if its list has other names than before, but an exchange
// among names that are otherwise new is no chance.
static void compare_names(Differ *d, const Vertices *ends, const Vertices *ends_of_b,
                          ChangeKind kind)
{
    Map in_b = vertices_by_name(&d->scratch, ends_of_b);
    bool is_new = false;
    EACH (end, *ends)
        is_new |= !map_get(&in_b, (*end)->value->name);
    is_new &= is_renamed_throughout(d);
    if (is_new && reuses_names(d))
        return;
    EACH (end, *ends) {
        const Vertex *a = *end, *b = a->partner;
        if (!b || same(a->value->name, b->value->name) || !map_get(&in_b, a->value->name) ||
            (is_new && !is_exchanged(&in_b, a)))
            continue;
        Edit *edit = add_edit(d, kind, FORM_NAME_TAKEN, a, b);
        edit->change.a.fact.value = a->value;
        edit->change.b.fact.value = b->value;
    }
}

static void compare_clause(Differ *d, const Clause *clause)
{
    const char *other = model_clause(d->b.model, clause->name);
    const Graph *a = d->a.model->graph, *b = d->b.model->graph;
    bool is_of_outputs = same(clause->name, CLAUSE_RETURNS) || same(clause->name, CLAUSE_WRITES);
    // One that came or went is a change already.
    bool follows =
        is_of_outputs ? a->outputs.count != b->outputs.count : a->inputs.count != b->inputs.count;
    if (!other || same(clause->text, other) || follows)
        return;
    Edit *edit = add_edit(d, is_of_outputs ? CHANGE_OUTPUT : CHANGE_INPUT, FORM_CLAUSE, NULL, NULL);
    edit->change.subject = clause->name;
    edit->change.a.fact.clause = clause->text;
    edit->change.b.fact.clause = other;
}

void compare_signatures(Differ *d)
{
    Map reported = {0};
    EACH (input, d->a.inputs)
        if ((*input)->partner)
            compare_ranges(d, *input, &reported);
    compare_names(d, &d->a.inputs, &d->b.inputs, CHANGE_INPUT);
    if (d->a.model->dialect == DIALECT_ONNX) // FX's outputs are named only for their nodes
        compare_names(d, &d->a.outputs, &d->b.outputs, CHANGE_OUTPUT);
    EACH (clause, d->a.model->signature.clauses)
        compare_clause(d, clause);
}
