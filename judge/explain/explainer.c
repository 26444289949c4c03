#include "judge/explain/explainer.h"

#include "judge/explain/patterns.h"
#include "runtime/interpreter/node_rules.h"

#include <stdarg.h>
#include <stdio.h>

#define MOST_ELEMENTS_KEPT 0x1p25 // of 16 bytes each
#define COST_OF_A_NODE 2000.0
#define COST_OF_A_VISIT 100.0     // to a node that is only looked at and restored
#define COST_OF_A_TERM (1.0 / 32) // in a matrix product
#define COST_OF_A_BUDGET 8.0      // times that of the values
#define LOOSEST_RESOLUTION 0.5

bool guess_says(Guess *guess, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(guess->text, sizeof guess->text, format, arguments);
    va_end(arguments);
    return true;
}

static double size_of(const Tensor *x)
{
    return (double)shape_count(t_shape(x));
}

static void note_lowering(void *context, Eval *e, LoweringCall *invoked)
{
    KeptNode *kept = context;
    kept->lowerings |= 1U << invoked->lowering;
    if (invoked->lowering == LOWERING_MATMUL || invoked->lowering == LOWERING_CONVOLUTION) {
        double depth = (double)t_dim(e, OPERAND(0), invoked->lowering == LOWERING_MATMUL ? -1 : 1);
        double columns = invoked->lowering == LOWERING_MATMUL
                             ? (double)t_dim(e, OPERAND(1), -1)
                             : size_of(OPERAND(1)) / fmax(depth, 1);
        kept->cost += size_of(OPERAND(1)) + COST_OF_A_TERM * size_of(OPERAND(0)) * columns;
    } else if (invoked->lowering == LOWERING_SOFTMAX || invoked->lowering == LOWERING_FUNCTION) {
        kept->cost += 4 * size_of(OPERAND(0));
    }
}

static bool keep_node(Explainer *ex, const Node *node, double *elements)
{
    KeptNode kept = {node, NEW_ARRAY(&ex->arena, Held *, node->outputs.count),
                     .cost = COST_OF_A_NODE};
    ex->frame->rules.hook = &(Hook){note_lowering, &kept};
    bool computed = frame_execute(ex->frame, node, &(Error){0}) == OUTCOME_DONE;
    ex->frame->rules.hook = NULL;
    for (size_t i = 0; computed && i < node->outputs.count; i++) {
        const Value *output = node->outputs.items[i];
        held_assign(&kept.results[i], output ? ex->frame->held[output->id] : NULL);
        double size = output ? (double)shape_count(&kept.results[i]->value.view.shape) : 0;
        kept.cost += size;
        *elements += output && kept.results[i]->recipe ? INFINITY : size;
    }
    ex->effort += COST_OF_A_BUDGET * kept.cost;
    PUSH(&ex->arena, ex->nodes, kept);
    return computed && *elements <= MOST_ELEMENTS_KEPT;
}

static Expr *as_floats(Record *r, const View *view)
{
    Expr *x = expr_array(r, &(Array){.view = *view});
    return x->is_float ? x : MAP(r, FN_FROM_INT, x);
}

static Expr *or_else(Record *r, Expr *x, Expr *otherwise)
{
    return MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, x), x, otherwise);
}

// The budget, and a rounding of what was captured, which may be far larger than the exact value.
static void find_weights(Explainer *ex)
{
    const Evidence *evidence = ex->evidence;
    Eval e = frame_eval(ex->frame);
    Record *r = &e.record;
    Expr *weights = expr_float(r, 1), *zero = expr_float(r, 0);
    if (dtype_is_float(evidence->exact.dtype)) {
        Format stored =
            rules_storage_of(&e.rules, ex->value, ex->frame->held[ex->value->id]->traits.dtype);
        weights = noise_rounded(&e, or_else(r, as_floats(r, &evidence->captured), zero),
                                expr_float(r, 1e-200), stored, 1);
        if (evidence->variance.base)
            weights = MAP(r, FN_ADD, weights, or_else(r, as_floats(r, &evidence->variance), zero));
    }
    Held held = held_computed(
        &e, t_exact(&e, expr_broadcast(r, weights, &evidence->exact.shape), DTYPE_F64));
    held_assign(&ex->weights, eval_failed(&e) ? NULL : &held);
    record_free(r);
}

static void release_nodes(Explainer *ex)
{
    EACH (kept, ex->nodes)
        for (size_t i = 0; i < kept->node->outputs.count; i++)
            held_assign(&kept->results[i], NULL);
    ex->nodes.count = 0;
}

void explainer_open(Explainer *ex, Subgraph subgraph, const Evidence *evidence)
{
    *ex = (Explainer){.frame = subgraph.frame, .evidence = evidence, .value = subgraph.value};
    ex->changed = NEW_ARRAY(&ex->arena, bool, ex->frame->model->value_count);
    ex->was_scored = ex->frame->is_scored;
    ex->frame->is_scored = NEW_ARRAY(&ex->arena, bool, ex->frame->model->value_count);
    double elements = 0;
    bool fits = subgraph.nodes.count > 0;
    EACH (node, subgraph.nodes)
        fits = fits && keep_node(ex, *node, &elements);
    if (fits)
        find_weights(ex);
    if (ex->weights)
        ex->distance = explainer_distance(ex, ex->frame->held[ex->value->id]);
    else
        release_nodes(ex);
}

void explainer_close(Explainer *ex)
{
    ex->frame->is_scored = ex->was_scored;
    release_nodes(ex);
    held_assign(&ex->weights, NULL);
    arena_free(&ex->arena);
}

typedef struct Running {
    Explainer *ex;
    Experiment *experiment;
    bool is_at_site, is_affected;
    bool applied_here;
} Running;

static void mutate_lowering(void *context, Eval *e, LoweringCall *invoked)
{
    Running *run = context;
    const Hypothesis *hypothesis = run->experiment->hypothesis;
    if (run->is_at_site && invoked->lowering == hypothesis->lowering)
        run->applied_here |= hypothesis->mutate(e, invoked, &run->experiment->guess);
    if (run->experiment->relu_drops_nan && invoked->lowering == LOWERING_ACTIVATION &&
        *(Gate *)invoked->parameters == GATE_RELU)
        OPERAND(1) = math_thresholded_relu(e, OPERAND(0), 0);
    if (invoked->lowering == LOWERING_NODE && !run->applied_here && !run->is_affected)
        eval_fail(e, "nothing has changed, so nothing need be computed");
}

static void note_change(void *context, Value **use)
{
    Running *run = context;
    run->is_affected |= run->ex->changed[(*use)->id];
}

// False if the node had to be computed, and could not be.
static bool run_node(Explainer *ex, Experiment *experiment, size_t index)
{
    const KeptNode *kept = &ex->nodes.items[index];
    const Node *node = kept->node;
    Running run = {ex, experiment,
                   (experiment->site == index || experiment->site == EVERY_NODE) &&
                       kept->lowerings & 1U << experiment->hypothesis->lowering};
    node_each_use(node, note_change, &run);
    if (!run.is_at_site && !run.is_affected)
        return true;
    bool is_last = node_result(node) == ex->value;
    experiment->guess.captured = is_last ? &ex->evidence->captured : NULL;
    experiment->guess.exact = is_last ? &ex->evidence->exact : NULL;
    ex->frame->rules.hook = &(Hook){mutate_lowering, &run};
    bool computed = frame_execute(ex->frame, node, &(Error){0}) == OUTCOME_DONE;
    ex->frame->rules.hook = NULL;
    ex->effort += !computed                ? COST_OF_A_NODE
                  : ex->frame->drops_noise ? kept->cost
                                           : COST_OF_A_BUDGET * kept->cost;
    if (computed && (run.applied_here || run.is_affected))
        values_mark(&node->outputs, ex->changed);
    return computed || !run.is_affected;
}

static void restore(Explainer *ex, const KeptNode *kept)
{
    for (size_t i = 0; i < kept->node->outputs.count; i++) {
        const Value *output = kept->node->outputs.items[i];
        if (!output)
            continue;
        frame_share(ex->frame, output, kept->results[i]);
        ex->changed[output->id] = false;
    }
}

static bool has_changed(const Explainer *ex, size_t index)
{
    const Value *result = node_result(ex->nodes.items[index].node);
    return result && ex->changed[result->id];
}

static Held *run_experiment(Explainer *ex, Experiment *experiment, bool with_noise)
{
    ex->frame->drops_noise = !with_noise;
    bool computed = true, has_one_site = experiment->site != EVERY_NODE;
    size_t first = has_one_site ? experiment->site : 0, end = first;
    while (computed && end < ex->nodes.count &&
           (!has_one_site || end == first || has_changed(ex, first)))
        computed = run_node(ex, experiment, end++);
    ex->frame->drops_noise = false;
    Held *result = NULL;
    const Held *held = ex->frame->held[ex->value->id];
    if (computed && ex->changed[ex->value->id] &&
        shapes_equal(&held->value.view.shape, &ex->evidence->exact.shape))
        held_assign(&result, held);
    for (size_t i = first; i < end; i++)
        restore(ex, &ex->nodes.items[i]);
    ex->effort += COST_OF_A_VISIT * (double)(end - first);
    return result;
}

Held *explainer_run(Explainer *ex, Experiment *experiment)
{
    return run_experiment(ex, experiment, false);
}

double explainer_distance(Explainer *ex, const Held *result)
{
    if (!result)
        return INFINITY;
    Eval e = frame_eval(ex->frame);
    Record *r = &e.record;
    Score score;
    bool scored =
        record_score(r, as_floats(r, &result->value.view), as_floats(r, &ex->weights->value.view),
                     as_floats(r, &ex->evidence->captured), &score);
    record_free(r);
    return scored && isfinite(score.worst_squared) ? score.score_square_sum : INFINITY;
}

double explainer_best_step(Explainer *ex, const Held *result, const Held *further)
{
    Eval e = frame_eval(ex->frame);
    Record *r = &e.record;
    Expr *here = as_floats(r, &result->value.view), *zero = expr_float(r, 0);
    Expr *slope = MAP(r, FN_SUB, as_floats(r, &further->value.view), here);
    Expr *error = MAP(r, FN_SUB, as_floats(r, &ex->evidence->captured), here);
    Expr *weighted = MAP(r, FN_DIV, slope, as_floats(r, &ex->weights->value.view));
    Expr *step = MAP(
        r, FN_DIV, expr_reduce(r, FN_ADD, or_else(r, MAP(r, FN_MUL, weighted, error), zero), ~0U),
        expr_reduce(r, FN_ADD, or_else(r, MAP(r, FN_MUL, weighted, slope), zero), ~0U));
    double found = record_compute(r, &step, 1) ? record_element(r, step, 0) : NAN;
    record_free(r);
    return found;
}

// An element that a mutation makes undecidable keeps the budget that it had, and so is not excused.
static Expr *budget_of(Explainer *ex, Eval *e, const Tensor *x)
{
    Record *r = &e->record;
    if (!t_is_float(x))
        return x->noise ? or_else(r, x->noise, expr_float(r, 0)) : NULL;
    Expr *before = as_floats(r, &ex->weights->value.view), *own = t_noise(e, x);
    return own ? or_else(r, own, before) : before;
}

bool explainer_confirms(Explainer *ex, Experiment *experiment)
{
    Held *result = run_experiment(ex, experiment, true);
    if (!result)
        return false;
    Eval e = frame_eval(ex->frame);
    Record *r = &e.record;
    Tensor *x = held_tensor(&e, result);
    Score score;
    bool fits = record_score(r, x->value, budget_of(ex, &e, x),
                             expr_array(r, &(Array){.view = ex->evidence->captured}), &score) &&
                !score.failed && !score.undecided;
    record_free(r);
    held_assign(&result, NULL);
    return fits && !(score_typical(&score) > HEALTHY_SCORE) &&
           !(score.error_square_sum > 0 &&
             score.threshold * sqrt(score.variance_sum / score.square_sum) > LOOSEST_RESOLUTION);
}
