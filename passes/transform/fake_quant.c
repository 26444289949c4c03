// Rounds the operands of each product with a weight as a quantised kernel would, and leaves their
// dtypes alone. A first sweep finds the weights that only those products read.
#include "ir/load.h"
#include "passes/emit_quantised.h"
#include "passes/factors.h"
#include "passes/globs.h"

enum { FORMAT, ONLY, ACTIVATIONS }; // the options

// What is known of an operand.
typedef struct Rounding {
    int64_t claims; // its uses by chosen products that sum over `axes`
    BlockAxes axes;
    Value *result;      // for those uses, once it has been made
    const Graph *graph; // that has the result
} Rounding;

typedef struct Quantiser {
    QuantFormat weights, activations; // each has no name if it is none
    Globs only;
    Rounding *roundings; // by the id of a value that the model had before
    bool chose_any;
    int64_t left_alone; // activations
    const char *first_obstacle;
} Quantiser;

static bool is_chosen(const Quantiser *q, const Rewriter *rw, Factor factors[2])
{
    if (!factors_of(rw, factors))
        return false;
    for (int i = 0; i < 2; i++)
        if (factors[i].weight && (!q->only.count || globs_match_node(&q->only, rw->node) ||
                                  globs_match(&q->only, factors[i].weight->label)))
            return true;
    return false;
}

static bool has_axes(const Rounding *rounding, BlockAxes axes)
{
    return rounding->axes.from == axes.from && rounding->axes.to == axes.to;
}

static void claim_factors(void *context, Rewriter *rw)
{
    Quantiser *q = context;
    Factor factors[2];
    if (!is_chosen(q, rw, factors))
        return;
    q->chose_any = true;
    for (int i = 0; i < 2; i++) {
        Rounding *rounding = &q->roundings[(*factors[i].use)->id];
        rounding->axes = rounding->claims ? rounding->axes : factors[i].axes;
        rounding->claims += has_axes(rounding, factors[i].axes);
    }
}

static bool can_round_in_place(const Quantiser *q, const Rewriter *rw, const Factor *factor)
{
    for (int i = 0; i < factor->step_count; i++)
        if (usage_of(rw, factor->steps[i]->args.items[0].value)->uses > 1)
            return false;
    return !factor->weight->producer &&
           q->roundings[(*factor->use)->id].claims == usage_of(rw, *factor->use)->uses;
}

// Takes a new weight through the transposes and casts that the factor's own goes through.
static Value *repeat_steps(Rewriter *rw, const Factor *factor, Value *value)
{
    for (int i = factor->step_count - 1; i >= 0; i--) {
        const Node *step = factor->steps[i];
        Arg *args =
            arena_copy(&rw->run->scratch, step->args.items, step->args.count * sizeof *args);
        args[0].value = value;
        value = rewrite_add_node(rw, step->op, args, step->args.count);
    }
    return value;
}

static Value *round_weight(const Quantiser *q, Rewriter *rw, const Factor *factor)
{
    const View *view = &factor->data->view;
    void *elements = NULL;
    Data *data = data_new(&rw->model->arena, view->dtype, &view->shape, &elements);
    quantise(view, &q->weights, factor->weight_axes, rw->run->backend->threads, elements);
    pass_changed(rw->run, factor->weight->label);
    if (!can_round_in_place(q, rw, factor))
        return repeat_steps(rw, factor, rewrite_add_weight(rw, "quantised", data));
    factor->weight->data = data;
    factor->weight->folded = usage_of(rw, factor->weight)->is_weight;
    return *factor->use;
}

static Value *round_activation(Quantiser *q, Rewriter *rw, const Factor *factor)
{
    Value *x = *factor->use;
    const char *obstacle = quantised_obstacle(rw, x, &q->activations, factor->axes.from);
    if (!obstacle && factor->axes.to > factor->axes.from + 1)
        obstacle = "it is a convolution's kernel";
    if (obstacle && !q->left_alone++)
        q->first_obstacle = arena_format(&rw->run->scratch, "%%%s: %s", x->label, obstacle);
    if (obstacle)
        return x;
    pass_changed(rw->run, x->label);
    return emit_quantised(rw, x, &q->activations, factor->axes.from);
}

static void round_factor(Quantiser *q, Rewriter *rw, const Factor *factor)
{
    Rounding *rounding = &q->roundings[(*factor->use)->id], unshared = {0};
    rounding = has_axes(rounding, factor->axes) ? rounding : &unshared;
    if (rounding->result != *factor->use && rounding->graph != rw->graph) {
        rounding->result =
            factor->weight ? round_weight(q, rw, factor) : round_activation(q, rw, factor);
        rounding->graph = rw->graph;
    }
    rounding->claims -= rounding->result != *factor->use;
    rewrite_change_use(rw, factor->use, rounding->result);
}

static void round_factors(void *context, Rewriter *rw)
{
    Quantiser *q = context;
    Factor factors[2];
    if (!is_chosen(q, rw, factors))
        return;
    for (int i = 0; i < 2; i++)
        if (factors[i].weight ? q->weights.name : q->activations.name)
            round_factor(q, rw, &factors[i]);
}

static bool parse_format(PassRun *run, const PassOption *option, QuantFormat *format)
{
    return same(option->text, "none") || quant_format_parse(option->text, format, run->error) ||
           FAIL_AT(run->error, "its option %s", option->key);
}

static void fake_quant(PassRun *run)
{
    const PassOption *options = run->options;
    Quantiser q = {.roundings = NEW_ARRAY(&run->scratch, Rounding, run->model->value_count)};
    if (!parse_format(run, &options[FORMAT], &q.weights) ||
        !parse_format(run, &options[ACTIVATIONS], &q.activations) ||
        !globs_parse(run, &options[ONLY], &q.only) ||
        !model_require_weight_files(run->model, run->error))
        return;
    rewrite_each_node(run, claim_factors, &q);
    rewrite_each_node(run, round_factors, &q);
    if (!q.chose_any && q.only.count)
        warn(run->warnings, "only=%s names no matmul or convolution with a weight",
             options[ONLY].text);
    else if (!q.chose_any)
        warn(run->warnings,
             "no matmul or convolution reads a weight; try inline,fold-constants first");
    if (q.left_alone)
        warn(run->warnings, "fake-quant left %lld activation%s unrounded, such as %s",
             (long long)q.left_alone, plural(q.left_alone), q.first_obstacle);
}

const Pass FAKE_QUANT_PASS = {
    "fake-quant",
    "rounds the weights of matmuls and convolutions to a number format, and their inputs if asked",
    "rounded",
    fake_quant,
    {[FORMAT] = {"format", .text = "int8:channel"},
     [ONLY] = {"only", .text = ""},
     [ACTIVATIONS] = {"activations", .text = "none"}},
};
