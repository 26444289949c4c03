// The comparison from start to end: walk B, mend each place where it loses A, list the regions,
// and try them on other inputs.
//
// 1. A runs in double, without rounding, and every value is kept.
// 2. B is walked. A node that is A's, on operands that are paired, is paired without being
//    computed. Any other is computed, and paired with a value of A that has the same elements in
//    row-major order, so no names are needed. B goes on from A's value, so no difference spreads.
// 3. Each region is judged. Without rounding, a sound rewrite agrees to about eleven digits, unless
//    it rounded a constant. In that case both sides are computed again with their budgets, and the
//    difference is scored against the two together. A weight that only one graph has carries one
//    rounding.
// 4. If an output stays unpaired, locate.c finds where the graphs part.
//
// A difference that a rewrite makes and then undoes, such as a scale that moves past a matmul, is
// one larger region, whereas one that only fades is a finding. An unknown or random operator that
// both graphs have gets random elements if its shape is fixed, so that the rest can be judged.
//
// Inputs and ONNX's outputs pair by name, or by place if the names differ, and FX's outputs always
// pair by place. An open size is 3, 7, 5 or 11, by its axis, unless B fixes it. A size that B
// narrows is a finding, except after the pass set-shapes, whose job that is.
#include "judge/equiv/trial.h"
#include "runtime/infer.h"
#include "runtime/inputs.h"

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

// What stays the same from one set of inputs to the next.
typedef struct Comparison {
    Model *a, *b;
    const Backend *backend;
    Stimulus stimulus;
    DeclaredShapes declared;
    bool has_open_sizes;
    TensorSet telling;
} Comparison;

static void pairer_open(Pairer *p, Comparison *c, Feed feed, Equivalence *result)
{
    *p = (Pairer){.result = result,
                  .feed = feed,
                  .declared = &c->declared,
                  .telling = &c->telling,
                  .has_open_sizes = c->has_open_sizes,
                  .near = fmax(sketch_reach(c->a), sketch_reach(c->b)),
                  .same_opsets = import_the_same(c->a, c->b),
                  .portraits = c->stimulus.portraits};
    p->feed.seed = c->stimulus.seed;
    side_open(&p->a, c->a, &p->a, c->backend);
    side_open(&p->b, c->b, &p->a, c->backend);
    interface_match_inputs(p, feed.inputs);
}

static void pairer_close(Pairer *p)
{
    side_close(&p->b);
    side_close(&p->a);
    arena_free(&p->arena);
}

static bool compare_on_feed(Pairer *p, Error *error)
{
    if (!interface_pair(p, error))
        return false;
    reference_run(p);
    pair_all(p);
    regions_list(p);
    return true;
}

// Frees the one that is not kept. `text` says what is particular to the inputs of `again`.
static void replace_if(bool is_better, Equivalence *result, Equivalence *again, const char *text)
{
    EACH (region, again->regions)
        if (verdict_is_finding(region->judgement.verdict) && !region->trial)
            region->trial = arena_string(&again->arena, text);
    equivalence_free(is_better ? result : again);
    *result = is_better ? *again : *result;
}

// A trial starts from pairs that the first inputs made, some of them by chance. Where it found
// inputs that tell the graphs apart, pairing on those says better where they part, and why.
static void compare_on_telling_inputs(Comparison *c, const char *text, Equivalence *result)
{
    Pairer p;
    Equivalence again = {0};
    shapes_restore(&c->declared);
    pairer_open(&p, c, (Feed){&c->telling}, &again);
    bool is_shown = compare_on_feed(&p, &(Error){0}) && equivalence_has_finding(&again);
    pairer_close(&p);
    replace_if(is_shown, result, &again, text);
}

// Closes the pairer.
static void compare_and_try(Comparison *c, Pairer *p, Error *error)
{
    Equivalence *result = p->result;
    if (compare_on_feed(p, error)) {
        trials_run(p);
        shapes_restore(&c->declared);
        if (!c->stimulus.may_fix_sizes)
            sizes_compare_ranges(p);
    }
    const char *text = p->telling_text;
    pairer_close(p);
    if (text)
        compare_on_telling_inputs(c, text, result);
}

// A graph that is NaN on made-up inputs may be meant for positive ones.
static void compare_on_confined_inputs(Comparison *c, const SizeChoice *sizes, Equivalence *result)
{
    Pairer p;
    Equivalence again = {0};
    TensorSet inputs = {0};
    Error error = {0};
    pairer_open(&p, c, (Feed){&inputs, .is_made_up = true}, &again);
    if (feed_make_up(&p, sizes, &inputs, &(Warnings){0}, &error)) {
        feed_confine(&inputs, NULL);
        compare_and_try(c, &p, &error);
    } else {
        pairer_close(&p);
    }
    replace_if(!error.failed && (!p.a_has_failed || equivalence_has_finding(&again)), result,
               &again, "the inputs are positive");
    tensor_set_free(&inputs);
}

static void compare_without_inputs(Comparison *c, const Warnings *warnings, Equivalence *result,
                                   Error *error)
{
    // Equal sizes would hide a swap of two axes.
    SizeChoice sizes = {{3, 7, 5, 11}};
    Pairer p;
    TensorSet samples = {0}, made_up = {0};
    pairer_open(&p, c, (Feed){0}, result);
    bool has_samples = feed_samples(&p, &samples);
    sizes = has_samples ? sizes : feed_sizes_from(&p, sizes);
    p.feed.is_made_up = has_samples ? feed_enrich(&p, &samples, &made_up)
                                    : feed_make_up(&p, &sizes, &made_up, warnings, error);
    p.feed.inputs = p.feed.is_made_up ? &made_up : &samples;
    p.feed.also = has_samples && p.feed.is_made_up ? &samples : NULL;
    bool was_enriched = p.feed.also != NULL;
    if (error->failed)
        pairer_close(&p);
    else
        compare_and_try(c, &p, error);

    // A may need the very numbers that were replaced.
    if (was_enriched && !error->failed && p.a_has_failed && !equivalence_has_finding(result)) {
        equivalence_free(result);
        pairer_open(&p, c, (Feed){&samples}, result);
        compare_and_try(c, &p, error);
    } else if (!has_samples && !error->failed && p.a_has_failed &&
               result->counts[VERDICT_UNCHECKED] && !equivalence_has_finding(result)) {
        compare_on_confined_inputs(c, &sizes, result);
    }
    tensor_set_free(&made_up);
    tensor_set_free(&samples);
}

bool models_compare(Model *a, Model *b, Stimulus stimulus, const Backend *backend,
                    const Warnings *warnings, Equivalence *result, Error *error)
{
    if (!interface_is_supported(a, error) || !interface_is_supported(b, error))
        return false;
    model_infer_types(a, backend, (Inference){0});
    model_infer_types(b, backend, (Inference){0});
    Arena arena = {0};
    Comparison c = {a, b, backend_host(backend), stimulus, shapes_declared(&arena, a)};
    EACH (input, a->graph->inputs)
        c.has_open_sizes |= !shape_is_static(&(*input)->type.shape);
    if (stimulus.inputs) {
        Pairer p;
        pairer_open(&p, &c, (Feed){stimulus.inputs}, result);
        compare_and_try(&c, &p, error);
    } else {
        compare_without_inputs(&c, warnings, result, error);
    }
    tensor_set_free(&c.telling);
    arena_free(&arena);
    return !error->failed;
}

DType equivalence_narrowed(const Equivalence *equivalence)
{
    EACH (region, equivalence->regions)
        if (region->narrowed)
            return region->narrowed;
    return DTYPE_UNKNOWN;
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
