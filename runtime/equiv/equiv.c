// The comparison from start to end: walk B, mend each place where it loses A, and list the regions.
#include "runtime/equiv/pairer.h"
#include "runtime/infer.h"
#include "runtime/inputs.h"
#include "runtime/tensor/noise.h"

// Once the graphs are known to part somewhere, so many nodes without a partner mean another place.
enum { PATIENCE = 96 };
static bool import_the_same(const Model *a, const Model *b)
{
    EACH (opset, a->opsets)
        if (model_opset(b, opset->domain) && model_opset(b, opset->domain) != opset->version)
            return false;
    return a->dialect == b->dialect;
}

// From the node at `*next`, to the end or to a value whose stretch is too long, which is returned.
static const Value *walk_on(Pairer *p, size_t *next, const Node *const *last_uses, int patience)
{
    const Nodes *nodes = &p->b.model->graph->nodes;
    while (*next < nodes->count) {
        const Node *node = nodes->items[(*next)++];
        walk_node(p, node);
        frame_drop_finished(&p->b.exact, node, last_uses);
        EACH (output, node->outputs)
            if (*output && entry_of(&p->b, *output)->stretch.length > patience)
                return *output;
    }
    return NULL;
}

static bool are_one(const Pairer *p, Pair pair)
{
    const Value *partner = entry_of(&p->b, pair.b)->partner;
    return partner == pair.a ||
           (partner && entry_of(&p->b, pair.b)->identity == entry_of(&p->a, pair.a)->identity);
}

static bool is_far_apart(Pairer *p, Pair pair)
{
    walk_forget(p);
    walk_compute(p, pair.b);
    const Sketch *a = entry_of(&p->a, pair.a)->sketch;
    if (!a || !holds_tensor(held_by(&p->b, pair.b)))
        return false;
    Sketch b = sketch_of_held(held_by(&p->b, pair.b));
    return sketch_distance(a, &b) > p->near;
}

static void pair_all(Pairer *p)
{
    const Graph *graph = p->b.model->graph;
    const Node **last_uses = graph_last_uses(&p->arena, p->b.model, graph);
    EACH (weight, graph->weights)
        walk_weight(p, *weight);
    size_t next = 0;
    walk_on(p, &next, last_uses, INT32_MAX);
    EACH (output, p->outputs) {
        if (!output->a || !output->b || entry_of(&p->b, output->b)->partner)
            continue;
        bool differs = is_far_apart(p, *output);
        for (const Value *lost = output->b; !entry_of(&p->b, output->b)->partner;) {
            const Value *found = locate_divergence(p, lost, differs);

            next = found ? place_of(&p->b, found) : next;
            walk_forget(p);
            lost = walk_on(p, &next, last_uses, found ? PATIENCE : INT32_MAX);
            lost = lost ? lost : output->b;
        }
    }
}

static Nodes nodes_of(Pairer *p, Side *side, const Value *value)
{
    Nodes nodes = {0};
    Arena scratch = {0};
    Ancestry region = value ? side_trace(side, &scratch, value) : (Ancestry){0};
    EACH (node, region.nodes)
        if (entry_of(side, node_result(*node))->varies || !entry_of(side, value)->varies)
            PUSH(&p->result->arena, nodes, *node);
    arena_free(&scratch);
    return nodes;
}

static void note_other_weights(Pairer *p, Region *region)
{
    EACH (node, region->b_nodes)
        EACH (arg, (*node)->args) {
            const Value *b = arg->kind == ARG_VALUE && arg->value->data ? arg->value : NULL;
            const Value *a = b ? namesake_in_a(p, b) : NULL;
            if (a && a->data && entry_of(&p->a, a)->identity != entry_of(&p->b, b)->identity)
                PUSH(&p->result->arena, region->other_weights, (Value *)b);
        }
}

static void add_region(Pairer *p, Pair pair, Judgement j)
{
    Region region = {pair.a, pair.b, nodes_of(p, &p->a, pair.a), nodes_of(p, &p->b, pair.b), j};
    const Held *a = pair.a ? held_by(&p->a, pair.a) : NULL;
    if (a && format_unit(format_of(j.captured.dtype)) > format_unit(format_of(a->traits.dtype)))
        region.narrowed = j.captured.dtype;
    if (verdict_is_finding(j.verdict))
        note_other_weights(p, &region);
    PUSH(&p->result->arena, p->result->regions, region);
    p->result->counts[j.verdict]++;
}

static Judgement unchecked(const Value *b, const char *reason)
{
    return (Judgement){b,   VERDICT_UNCHECKED,          NAN,
                       NAN, b ? b->type : TYPE_UNKNOWN, .reason = reason};
}

// Minus infinity is a mask, and no sign of trouble unless it is all that an output has.
static bool is_spoilt(const Pairer *p, Pair pair)
{
    const Entry *a = entry_of(&p->a, pair.a);
    bool all_masked =
        a->total == -INFINITY && a->sketch->distinct == 1 && a->sketch->samples[0] == -INFINITY;
    return !(a->total < INFINITY) || (all_masked && entry_of(&p->b, pair.b)->designated);
}

static const char SPOILT[] =
    "these inputs make it NaN or infinite in both graphs; give others with --inputs";

static void list_pair(Pairer *p, const Value *b)
{
    const Entry *entry = entry_of(&p->b, b);
    Pair pair = {entry->partner, b};
    if (!pair.a || (entry->designated && !are_one(p, (Pair){entry->designated, b})))
        return;
    bool passes = !entry->judgement || entry->judgement->verdict == VERDICT_OK;
    if (passes && (entry->judgement || entry->designated) && is_spoilt(p, pair))
        add_region(p, pair, unchecked(b, SPOILT));
    else if (entry->judgement)
        add_region(p, pair, *entry->judgement);
    else
        p->result->unchanged += b->producer && b == node_result(b->producer);
}

static void list_output(Pairer *p, Pair output)
{
    if (!output.a || !output.b) {
        add_region(p, output, unchecked(output.b, "only one of the graphs has this output"));
    } else if (!are_one(p, output)) {
        walk_forget(p);
        walk_compute(p, output.b);
        entry_of(&p->b, output.b)->designated = output.a;
        Judgement j = pair_judge(p, output);
        pair_explain(p, output, &j);
        add_region(p, output,
                   j.verdict == VERDICT_OK && is_spoilt(p, output) ? unchecked(output.b, SPOILT)
                                                                   : j);
    }
}

static void list_regions(Pairer *p)
{
    const Graph *graph = p->b.model->graph;
    EACH (weight, graph->weights)
        list_pair(p, *weight);
    EACH (node, graph->nodes)
        EACH (output, (*node)->outputs)
            if (*output)
                list_pair(p, *output);
    EACH (output, p->outputs)
        list_output(p, *output);
}

bool models_compare(Model *a, Model *b, Stimulus stimulus, const Backend *backend,
                    const Warnings *warnings, Equivalence *result, Error *error)
{
    if (!interface_is_supported(a, error) || !interface_is_supported(b, error))
        return false;
    model_infer_types(a, backend, (Inference){0});
    model_infer_types(b, backend, (Inference){0});
    Pairer p = {
        .result = result, .same_opsets = import_the_same(a, b), .portraits = stimulus.portraits};
    p.near = fmax(sketch_reach(a), sketch_reach(b));
    side_open(&p.a, a, backend_host(backend));
    side_open(&p.b, b, backend_host(backend));
    TensorSet made_up = {0};
    if (interface_pair(&p, stimulus, &made_up, warnings, error)) {
        reference_run(&p);
        pair_all(&p);
        list_regions(&p);
    }
    side_close(&p.b);
    side_close(&p.a);
    tensor_set_free(&made_up);
    arena_free(&p.arena);
    return !error->failed;
}

void equivalence_free(Equivalence *equivalence)
{
    arena_free(&equivalence->arena);
    *equivalence = (Equivalence){0};
}

const Region *equivalence_first_finding(const Equivalence *equivalence)
{
    EACH (region, equivalence->regions)
        if (verdict_is_finding(region->judgement.verdict))
            return region;
    return NULL;
}
