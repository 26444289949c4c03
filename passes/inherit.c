// Carrying labels, modules and the places of tensors over to a model that another tool has
// rewritten. A new value is paired with an old one by the structural diff, or failing that by its
// name, and no old value has two heirs. Tensors are paired by their digests. What is left of the
// diff is the pass's report.
#include "passes/inherit.h"

#include "ir/diff/diff.h"
#include "ir/diff/digest.h"
#include "ir/walk.h"
#include "passes/folding_noise.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct Heritage {
    PassRun *run;
    Map tensors; // the old ones, by digest, and by digest and owner
    Map values;  // the old ones, by name
    Map labels;  // all that were or are in use
    GraphDiff diff;
    const Value **forebears; // by the id of a new value
    bool *has_heir;          // by the id of an old one
    size_t *places;          // likewise: its place among all the old ones
    size_t old_count;
    Frame budgets; // of the old model, for what the tool has folded
    Tracer tracer;
} Heritage;

static void each_value(Heritage *h, const Model *model, void (*visit)(Heritage *, Value *))
{
    EACH_GRAPH (graph, model)
        EACH_VALUE (value, graph)
            visit(h, value);
}

static const char *digest_text(Heritage *h, const Data *data)
{
    return arena_format(&h->run->scratch, "%016" PRIx64, data_digest(data));
}

static void index_tensor(Heritage *h, Data *data, const char *owner)
{
    Arena *arena = &h->run->scratch;
    const char *digest = digest_text(h, data);
    map_put(arena, &h->tensors, digest, data);
    map_put(arena, &h->tensors, arena_format(arena, "%s%s", digest, owner), data);
}

// Strings have no elements to digest, and stay in their message.
static bool same_strings(const Data *a, const Data *b)
{
    return a->message.size && a->message.size == b->message.size &&
           memcmp(a->message.start, b->message.start, a->message.size) == 0;
}

// A tensor that is known to be in a file is not copied into each dump.
static void inherit_tensor(Heritage *h, Data *data, const char *owner)
{
    const char *digest = digest_text(h, data);
    const Data *old = map_get(&h->tensors, arena_format(&h->run->scratch, "%s%s", digest, owner));
    old = old ? old : map_get(&h->tensors, digest);
    if (old && (data->view.base || same_strings(data, old))) {
        data->view = old->view;
        data->file = old->file;
        data->key = old->key;
    }
}

static void index_value(Heritage *h, Value *old)
{
    map_put(&h->run->scratch, &h->values, old->name, old);
    map_claim_name(&h->run->scratch, &h->labels, old->label);
    h->places[old->id] = h->old_count++;
}

static void adopt(Heritage *h, const Value *value, const Value *old)
{
    if (old && !h->forebears[value->id] && !h->has_heir[old->id]) {
        h->forebears[value->id] = old;
        h->has_heir[old->id] = true;
    }
}

static void adopt_by_structure(Heritage *h, Value *value)
{
    adopt(h, value, h->diff.b_to_a[value->id]);
}

static void adopt_by_name(Heritage *h, Value *value)
{
    adopt(h, value, map_get(&h->values, value->name));
}

// Many tools drop metadata, and the writer names a node to tell its module.
static void inherit_provenance(Node *node, const Node *old)
{
    node->scope = node->scope ? node->scope : old->scope;
    node->line = node->line ? node->line : old->line;
    if (!old->name && old->scope && node->name && node->name[0] == '/')
        node->name = NULL;
}

static void inherit_value(Heritage *h, Value *value)
{
    const Value *old = h->forebears[value->id];
    value->label = old ? old->label
                       : arena_string(&h->run->model->arena,
                                      map_claim_name(&h->run->scratch, &h->labels, value->label));
    if (old && old->producer && value->producer)
        inherit_provenance(value->producer, old->producer);
    if (!value->data || !dtype_is_float(value->type.dtype))
        return;
    bool is_same = old && old->data && old->data->view.base == value->data->view.base;
    value->folded = is_same ? old->folded : !value->data->file;
    if (is_same)
        value->data->noise = old->data->noise;
    else if (value->folded && old && h->tracer.places[old->id] && data_is_readable(value->data))
        folding_trace_noise(&h->budgets, &h->tracer, old, &h->run->model->arena, value->data);
}

typedef struct Placed {
    size_t place;
    Value *weight;
} Placed;

static int by_place(const void *a, const void *b)
{
    return ORDER_OF(((const Placed *)a)->place, ((const Placed *)b)->place);
}

// Their order means nothing, and another would only clutter a diff of the dumps.
static void restore_weight_order(Heritage *h, Graph *graph)
{
    size_t count = graph->weights.count;
    Placed *placed = NEW_ARRAY(&h->run->scratch, Placed, count + 1);
    for (size_t i = 0; i < count; i++) {
        Value *weight = graph->weights.items[i];
        const Value *old = h->forebears[weight->id];
        placed[i] = (Placed){old ? h->places[old->id] : h->old_count + i, weight};
    }
    qsort(placed, count, sizeof *placed, by_place);
    for (size_t i = 0; i < count; i++)
        graph->weights.items[i] = placed[i].weight;
}

static void note_rename(Heritage *h, Value *value)
{
    const Value *old = h->forebears[value->id];
    if (old && !same(old->name, value->name))
        pass_changed(h->run, value->label);
}

static void note_change(PassRun *run, const Change *change)
{
    const ChangeSide *side =
        change->b.nodes.count || change->b.values.count ? &change->b : &change->a;
    if (side->values.count)
        pass_changed(run, side->values.items[0]->label);
    else if (side->nodes.count)
        pass_changed_node(run, side->nodes.items[side->nodes.count - 1]);
    else
        pass_changed(run, change_kind_name(change->kind));
}

void pass_inherit(PassRun *run, Model *before)
{
    const Model *model = run->model;
    Heritage h = {run, .forebears = NEW_ARRAY(&run->scratch, const Value *, model->value_count),
                  .has_heir = NEW_ARRAY(&run->scratch, bool, before->value_count),
                  .places = NEW_ARRAY(&run->scratch, size_t, before->value_count)};
    EACH_DATA (stored, before)
        index_tensor(&h, stored->data, stored->owner);
    EACH_DATA (stored, model)
        inherit_tensor(&h, stored->data, stored->owner);
    model_diff(before, model, &h.diff);

    each_value(&h, before, index_value);
    each_value(&h, model, adopt_by_structure);
    each_value(&h, model, adopt_by_name);
    folding_frame_open(&h.budgets, before, run->backend);
    h.tracer = tracer_for(&run->scratch, before);
    each_value(&h, model, inherit_value);
    frame_close(&h.budgets);
    EACH_GRAPH (graph, model)
        restore_weight_order(&h, graph);

    EACH (change, h.diff.changes)
        note_change(run, change);
    if (!run->changed.count)
        each_value(&h, model, note_rename);
    diff_free(&h.diff);
}
