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

#include <assert.h>

// Once the graphs are known to part somewhere, so many nodes without a partner mean another place.
// Those nodes are walked again after each finding. So while one node after another has other
// weights, as between two checkpoints, the number is halved each time. It stays above the few nodes
// across which a scale or a permutation is moved from one weight to the next.
enum { PATIENCE = 96, LEAST_PATIENCE = 12 };

static bool import_the_same(const Model *a, const Model *b)
{
    EACH (opset, a->opsets)
        if (model_opset(b, opset->domain) && model_opset(b, opset->domain) != opset->version)
            return false;
    return a->dialect == b->dialect;
}

// From the node at `*next`, to the end or to a value whose stretch is too long, which is returned.
static const Value *walk_on(Pairing *p, size_t *next, int patience)
{
    const Nodes *nodes = &p->b.model->graph->nodes;
    while (*next < nodes->count) {
        const Node *node = nodes->items[(*next)++];
        walk_node(p, node);
        frame_leave_node(&p->b.exact, node);
        EACH_RESULT (result, node)
            if (state_of(&p->b, result)->stretch.length > patience)
                return result;
    }
    return NULL;
}

// Pairs one place where the graphs part after another, until the output has a partner.
static void mend_output(Pairing *p, Pair output, size_t *next)
{
    walk_forget(p);
    walk_compute(p, output.b);
    Presumption presumption = walk_distance(p, output) > p->near ? PRESUME_FAR : PRESUME_NEAR;
    int patience = INT32_MAX;
    for (const Value *lost = output.b; !state_of(&p->b, output.b)->partner;) {
        bool is_early = patience < PATIENCE && lost != output.b;
        const Value *found = locate_divergence(p, lost, is_early ? PRESUME_NOTHING : presumption);
        *next = found ? place_of(&p->b, found) : *next;
        patience = found      ? MAX(MIN(patience / 2, PATIENCE), LEAST_PATIENCE)
                   : is_early ? PATIENCE
                              : INT32_MAX;
        walk_forget(p);
        lost = walk_on(p, next, patience);
        lost = lost ? lost : output.b;
    }
}

static void pair_all(Pairing *p)
{
    const Graph *graph = p->b.model->graph;
    EACH (weight, graph->weights)
        walk_weight(p, *weight);
    size_t next = 0;
    walk_on(p, &next, INT32_MAX);
    EACH (output, p->outputs)
        if (output->a && output->b && !state_of(&p->b, output->b)->partner)
            mend_output(p, *output, &next);
    assert(!p->probing && !p->undos.count);
}

static void pairing_open(Pairing *p, Task *task, Feed feed, Equivalence *result)
{
    *p = (Pairing){.task = task,
                   .result = result,
                   .feed = feed,
                   .near = fmax(sketch_reach(task->a), sketch_reach(task->b)),
                   .same_opsets = import_the_same(task->a, task->b),
                   .portraits = task->stimulus.portraits};
    side_open(&p->a, task->a, &p->a, task->backend);
    side_open(&p->b, task->b, &p->a, task->backend);
    p->a.other = &p->b;
    p->b.other = &p->a;
    interface_match_inputs(p, feed.inputs);
}

static void pairing_close(Pairing *p)
{
    side_close(&p->b);
    side_close(&p->a);
    arena_free(&p->arena);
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

// Returns whether A itself has failed on the feed.
static bool compare_on(Task *task, Feed feed, Equivalence *result, Error *error)
{
    Pairing p;
    pairing_open(&p, task, feed, result);
    if (interface_pair(&p, error)) {
        reference_run(&p);
        pair_all(&p);
        regions_list(&p);
        caches_excuse_findings(&p);
    }
    if (!error->failed && feed.inputs != &task->telling) {
        trials_run(&p);
        shapes_restore(task);
        if (!task->stimulus.may_fix_sizes)
            sizes_compare_ranges(&p);
    }
    pairing_close(&p);
    // A trial starts from pairs that the first inputs made, some of them by chance. Where it found
    // inputs that tell the graphs apart, pairing on those says better where they part, and why.
    if (p.telling_text) {
        Equivalence again = {0};
        compare_on(task, (Feed){&task->telling}, &again, &(Error){0});
        replace_if(equivalence_has_finding(&again), result, &again, p.telling_text);
    }
    return p.a_has_failed;
}

static void compare_on_samples(Pairing *planner, const TensorSet *samples, Equivalence *result,
                               Error *error)
{
    TensorSet enriched = {0};
    // A may need the very numbers that were replaced.
    if (!feed_enrich(planner, samples, &enriched) ||
        (compare_on(planner->task, (Feed){&enriched, samples, true}, result, error) &&
         !equivalence_has_finding(result))) {
        equivalence_free(result);
        compare_on(planner->task, (Feed){samples}, result, error);
    }
    tensor_set_free(&enriched);
}

static void compare_on_made_up_inputs(Pairing *planner, const Warnings *warnings,
                                      Equivalence *result, Error *error)
{
    // Equal sizes would hide a swap of two axes.
    SizeChoice sizes = feed_sizes_from(planner, (SizeChoice){{3, 7, 5, 11}});
    feed_find_total(planner, &sizes);
    TensorSet inputs = {0}, positive = {0};
    // A graph that is NaN on made-up inputs may be meant for positive ones.
    if (feed_make_up(planner, &sizes, &inputs, warnings, error) &&
        compare_on(planner->task, (Feed){&inputs, .is_made_up = true}, result, error) &&
        result->counts[VERDICT_UNCHECKED] && !equivalence_has_finding(result) &&
        feed_make_up(planner, &sizes, &positive, &(Warnings){0}, &(Error){0})) {
        Equivalence again = {0};
        Error problem = {0};
        feed_confine(&positive, NULL);
        bool a_has_failed =
            compare_on(planner->task, (Feed){&positive, .is_made_up = true}, &again, &problem);
        replace_if(!problem.failed && (!a_has_failed || equivalence_has_finding(&again)), result,
                   &again, "the inputs are positive");
    }
    tensor_set_free(&positive);
    tensor_set_free(&inputs);
}

static void compare_without_inputs(Task *task, const Warnings *warnings, Equivalence *result,
                                   Error *error)
{
    Pairing planner; // it only chooses inputs
    TensorSet samples = {0};
    pairing_open(&planner, task, (Feed){0}, NULL);
    if (feed_samples(&planner, &samples))
        compare_on_samples(&planner, &samples, result, error);
    else
        compare_on_made_up_inputs(&planner, warnings, result, error);
    tensor_set_free(&samples);
    pairing_close(&planner);
}

bool graphs_compare(Model *a, Model *b, Stimulus stimulus, const Backend *backend,
                    const Warnings *warnings, Equivalence *result, Error *error)
{
    if (!interface_is_supported(a, error) || !interface_is_supported(b, error))
        return false;
    model_infer_types(a, backend, (Inference){0});
    model_infer_types(b, backend, (Inference){0});
    Arena arena = {0};
    Task task = {a, b, backend_host(backend), stimulus};
    shapes_declare(&task, &arena);
    if (stimulus.inputs)
        compare_on(&task, (Feed){stimulus.inputs}, result, error);
    else
        compare_without_inputs(&task, warnings, result, error);
    tensor_set_free(&task.telling);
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
