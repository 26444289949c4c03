#include "judge/explain/lab.h"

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

static void note_step(void *context, Eval *e, Step *step)
{
    Specimen *specimen = context;
    specimen->lowerings |= 1U << step->lowering;
    if (step->lowering == LOWERING_MATMUL || step->lowering == LOWERING_CONVOLUTION) {
        double depth = (double)t_dim(e, OPERAND(0), step->lowering == LOWERING_MATMUL ? -1 : 1);
        double columns = step->lowering == LOWERING_MATMUL ? (double)t_dim(e, OPERAND(1), -1)
                                                           : size_of(OPERAND(1)) / fmax(depth, 1);
        specimen->cost += size_of(OPERAND(1)) + COST_OF_A_TERM * size_of(OPERAND(0)) * columns;
    } else if (step->lowering == LOWERING_SOFTMAX || step->lowering == LOWERING_FUNCTION) {
        specimen->cost += 4 * size_of(OPERAND(0));
    }
}

static bool keep_specimen(Lab *lab, const Node *node, double *kept)
{
    Specimen specimen = {node, NEW_ARRAY(&lab->arena, Held *, node->outputs.count),
                         .cost = COST_OF_A_NODE};
    lab->frame->rules.twist = &(Twist){note_step, &specimen};
    bool computed = frame_execute(lab->frame, node, &(Error){0}) == OUTCOME_DONE;
    lab->frame->rules.twist = NULL;
    for (size_t i = 0; computed && i < node->outputs.count; i++) {
        const Value *output = node->outputs.items[i];
        held_assign(&specimen.results[i], output ? lab->frame->held[output->id] : NULL);
        double size = output ? (double)shape_count(&specimen.results[i]->value.view.shape) : 0;
        specimen.cost += size;
        *kept += output && specimen.results[i]->recipe ? INFINITY : size;
    }
    lab->effort += COST_OF_A_BUDGET * specimen.cost;
    PUSH(&lab->arena, lab->specimens, specimen);
    return computed && *kept <= MOST_ELEMENTS_KEPT;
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
static void find_weights(Lab *lab)
{
    const Evidence *evidence = lab->evidence;
    Eval e = frame_eval(lab->frame);
    Record *r = &e.record;
    Expr *weights = expr_float(r, 1), *zero = expr_float(r, 0);
    if (dtype_is_float(evidence->exact.dtype)) {
        Format stored =
            rules_storage_of(&e.rules, lab->value, lab->frame->held[lab->value->id]->traits.dtype);
        weights = noise_rounded(&e, or_else(r, as_floats(r, &evidence->captured), zero),
                                expr_float(r, 1e-200), stored, 1);
        if (evidence->variance.base)
            weights = MAP(r, FN_ADD, weights, or_else(r, as_floats(r, &evidence->variance), zero));
    }
    Held held = held_computed(
        &e, t_exact(&e, expr_broadcast(r, weights, &evidence->exact.shape), DTYPE_F64));
    held_assign(&lab->weights, eval_failed(&e) ? NULL : &held);
    record_free(r);
}

static void release_specimens(Lab *lab)
{
    EACH (specimen, lab->specimens)
        for (size_t i = 0; i < specimen->node->outputs.count; i++)
            held_assign(&specimen->results[i], NULL);
    lab->specimens.count = 0;
}

void lab_open(Lab *lab, Suspects suspects, const Evidence *evidence)
{
    *lab = (Lab){.frame = suspects.frame, .evidence = evidence, .value = suspects.value};
    lab->changed = NEW_ARRAY(&lab->arena, bool, lab->frame->model->value_count);
    lab->was_scored = lab->frame->is_scored;
    lab->frame->is_scored = NEW_ARRAY(&lab->arena, bool, lab->frame->model->value_count);
    double kept = 0;
    bool fits = suspects.nodes.count > 0;
    EACH (node, suspects.nodes)
        fits = fits && keep_specimen(lab, *node, &kept);
    if (fits)
        find_weights(lab);
    if (lab->weights)
        lab->distance = lab_distance(lab, lab->frame->held[lab->value->id]);
    else
        release_specimens(lab);
}

void lab_close(Lab *lab)
{
    lab->frame->is_scored = lab->was_scored;
    release_specimens(lab);
    held_assign(&lab->weights, NULL);
    arena_free(&lab->arena);
}

typedef struct Running {
    Lab *lab;
    Experiment *experiment;
    bool is_at_site, is_affected;
    bool applied_here;
} Running;

static void twist_step(void *context, Eval *e, Step *step)
{
    Running *run = context;
    const Hypothesis *hypothesis = run->experiment->hypothesis;
    if (run->is_at_site && step->lowering == hypothesis->lowering)
        run->applied_here |= hypothesis->twist(e, step, &run->experiment->guess);
    if (run->experiment->relu_drops_nan && step->lowering == LOWERING_ACTIVATION &&
        *(Gate *)step->parameters == GATE_RELU)
        OPERAND(1) = math_thresholded_relu(e, OPERAND(0), 0);
    if (step->lowering == LOWERING_NODE && !run->applied_here && !run->is_affected)
        eval_fail(e, "nothing has changed, so nothing need be computed");
}

static void note_change(void *context, Value **use)
{
    Running *run = context;
    run->is_affected |= run->lab->changed[(*use)->id];
}

// False if the node had to be computed, and could not be.
static bool run_specimen(Lab *lab, Experiment *experiment, size_t index)
{
    const Specimen *specimen = &lab->specimens.items[index];
    const Node *node = specimen->node;
    Running run = {lab, experiment,
                   (experiment->site == index || experiment->site == EVERY_NODE) &&
                       specimen->lowerings & 1U << experiment->hypothesis->lowering};
    node_each_use(node, note_change, &run);
    if (!run.is_at_site && !run.is_affected)
        return true;
    bool is_last = node_result(node) == lab->value;
    experiment->guess.captured = is_last ? &lab->evidence->captured : NULL;
    experiment->guess.exact = is_last ? &lab->evidence->exact : NULL;
    lab->frame->rules.twist = &(Twist){twist_step, &run};
    bool computed = frame_execute(lab->frame, node, &(Error){0}) == OUTCOME_DONE;
    lab->frame->rules.twist = NULL;
    lab->effort += !computed                 ? COST_OF_A_NODE
                   : lab->frame->drops_noise ? specimen->cost
                                             : COST_OF_A_BUDGET * specimen->cost;
    if (computed && (run.applied_here || run.is_affected))
        values_mark(&node->outputs, lab->changed);
    return computed || !run.is_affected;
}

static void restore(Lab *lab, const Specimen *specimen)
{
    for (size_t i = 0; i < specimen->node->outputs.count; i++) {
        const Value *output = specimen->node->outputs.items[i];
        if (!output)
            continue;
        frame_share(lab->frame, output, specimen->results[i]);
        lab->changed[output->id] = false;
    }
}

static bool has_changed(const Lab *lab, size_t index)
{
    const Value *result = node_result(lab->specimens.items[index].node);
    return result && lab->changed[result->id];
}

static Held *run_experiment(Lab *lab, Experiment *experiment, bool with_noise)
{
    lab->frame->drops_noise = !with_noise;
    bool computed = true, has_one_site = experiment->site != EVERY_NODE;
    size_t first = has_one_site ? experiment->site : 0, end = first;
    while (computed && end < lab->specimens.count &&
           (!has_one_site || end == first || has_changed(lab, first)))
        computed = run_specimen(lab, experiment, end++);
    lab->frame->drops_noise = false;
    Held *result = NULL;
    const Held *held = lab->frame->held[lab->value->id];
    if (computed && lab->changed[lab->value->id] &&
        shapes_equal(&held->value.view.shape, &lab->evidence->exact.shape))
        held_assign(&result, held);
    for (size_t i = first; i < end; i++)
        restore(lab, &lab->specimens.items[i]);
    lab->effort += COST_OF_A_VISIT * (double)(end - first);
    return result;
}

Held *lab_run(Lab *lab, Experiment *experiment)
{
    return run_experiment(lab, experiment, false);
}

double lab_distance(Lab *lab, const Held *result)
{
    if (!result)
        return INFINITY;
    Eval e = frame_eval(lab->frame);
    Record *r = &e.record;
    Score score;
    bool scored =
        record_score(r, as_floats(r, &result->value.view), as_floats(r, &lab->weights->value.view),
                     as_floats(r, &lab->evidence->captured), &score);
    record_free(r);
    return scored && isfinite(score.worst_squared) ? score.score_square_sum : INFINITY;
}

double lab_best_step(Lab *lab, const Held *result, const Held *further)
{
    Eval e = frame_eval(lab->frame);
    Record *r = &e.record;
    Expr *here = as_floats(r, &result->value.view), *zero = expr_float(r, 0);
    Expr *slope = MAP(r, FN_SUB, as_floats(r, &further->value.view), here);
    Expr *error = MAP(r, FN_SUB, as_floats(r, &lab->evidence->captured), here);
    Expr *weighted = MAP(r, FN_DIV, slope, as_floats(r, &lab->weights->value.view));
    Expr *step = MAP(
        r, FN_DIV, expr_reduce(r, FN_ADD, or_else(r, MAP(r, FN_MUL, weighted, error), zero), ~0U),
        expr_reduce(r, FN_ADD, or_else(r, MAP(r, FN_MUL, weighted, slope), zero), ~0U));
    double found = record_compute(r, &step, 1) ? record_element(r, step, 0) : NAN;
    record_free(r);
    return found;
}

// An element that a twist makes undecidable keeps the budget that it had, and so is not excused.
static Expr *budget_of(Lab *lab, Eval *e, const Tensor *x)
{
    Record *r = &e->record;
    if (!t_is_float(x))
        return x->noise ? or_else(r, x->noise, expr_float(r, 0)) : NULL;
    Expr *before = as_floats(r, &lab->weights->value.view), *own = t_noise(e, x);
    return own ? or_else(r, own, before) : before;
}

bool lab_confirms(Lab *lab, Experiment *experiment)
{
    Held *result = run_experiment(lab, experiment, true);
    if (!result)
        return false;
    Eval e = frame_eval(lab->frame);
    Record *r = &e.record;
    Tensor *x = held_tensor(&e, result);
    Score score;
    bool fits = record_score(r, x->value, budget_of(lab, &e, x),
                             expr_array(r, &(Array){.view = lab->evidence->captured}), &score) &&
                !score.failed && !score.undecided;
    record_free(r);
    held_assign(&result, NULL);
    return fits && !(score_typical(&score) > HEALTHY_SCORE) &&
           !(score.error_square_sum > 0 &&
             score.threshold * sqrt(score.variance_sum / score.square_sum) > LOOSEST_RESOLUTION);
}
