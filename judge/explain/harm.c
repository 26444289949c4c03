// Whether an overflow does harm. Many sound formulas overflow on purpose, in a branch that is then
// discarded or in a divisor that then gives 0.
//
// The true values, with no limit to their range, are followed forward from the overflow. A path
// ends at a captured value that is within the budget of its true one. The overflow is harmless if
// every path ends so before it has passed an output.
#include "judge/explain/explain.h"
#include "runtime/interpreter/node_rules.h"

// x/(1 + exp(-x)) is 0 at -89, and not -2e-37. In an output, what is this small counts as 0.
#define NEGLIGIBLE_OUTPUT 0x1p-100

typedef struct Pursuit {
    Replayer *replayer;
    Frame truth;
    bool *differs;   // by value id: the capture may be off there, by the overflow's doing
    bool *is_output; // likewise
    bool *is_live;   // likewise: an output is computed from it
} Pursuit;

// In f16 the range is so short that a slightly different input does harm, so it is always told of.
static bool has_range_of_f32(const Span *span)
{
    EACH (value, span->values) {
        DType dtype = *value == span->value ? standing_of(span->replayer, *value)->traits.dtype
                                            : (*value)->type.dtype;
        if (dtype_is_float(dtype) &&
            dtype_traits(rules_storage_of(&span->rules, *value, dtype).range).exponent_bias <
                dtype_traits(DTYPE_F32).exponent_bias)
            return false;
    }
    return true;
}

static bool is_at_hand(void *context, const Value *value)
{
    const Pursuit *p = context;
    return p->truth.held[value->id] || captured_view(standing_of(p->replayer, value));
}

static void bind_if_captured(Pursuit *p, const Value *value)
{
    const View *captured = captured_view(standing_of(p->replayer, value));
    if (!captured || p->truth.held[value->id])
        return;
    if (standing_of(p->replayer, value)->traits.dtype)
        bind_captured(p->replayer->standings, &p->truth, value);
    else
        frame_bind(&p->truth, value, captured,
                   value->type.dtype ? value->type.dtype : captured->dtype);
}

// Computes `value` from what is at hand. If that fails, the frame does not hold it.
static void compute_truth(Pursuit *p, const Value *value)
{
    Arena scratch = {0};
    Ancestry ancestry = tracer_find(&p->replayer->tracer, &scratch, value, is_at_hand, p);
    EACH (node, ancestry.nodes) {
        EACH_OPERAND (operand, *node)
            bind_if_captured(p, operand);
        frame_execute(&p->truth, *node, &(Error){0});
    }
    arena_free(&scratch);
}

static bool is_captured_as_true(Pursuit *p, const Value *value)
{
    if (!captured_view(standing_of(p->replayer, value)) || !p->truth.held[value->id])
        return false;
    Trial trial;
    trial_begin(&trial, p->replayer->standings, &p->truth, value);
    if (p->is_output[value->id] && trial.variance && trial.exact->is_float)
        trial.variance =
            noise_add(&trial.eval, trial.variance,
                      expr_float(&trial.eval.record, NEGLIGIBLE_OUTPUT * NEGLIGIBLE_OUTPUT));
    TrialResult tried = trial_finish(&trial);
    return tried.clears && !tried.score.undecided &&
           (tried.resolution <= RESOLUTION_LIMIT || p->is_output[value->id]);
}

// False if the value is an output, and not shown to be right.
static bool follow_to(Pursuit *p, const Value *value)
{
    p->differs[value->id] = !is_captured_as_true(p, value);
    if (!p->differs[value->id])
        frame_drop(&p->truth, value);
    return !p->differs[value->id] || !p->is_output[value->id];
}

static bool follow_through(Pursuit *p, const Node *node)
{
    if (!node_has_marked_use(node, p->differs) || !node_has_marked_result(node, p->is_live))
        return true;
    compute_truth(p, node_result(node));
    EACH_RESULT (result, node)
        if (!p->truth.held[result->id] || !follow_to(p, result))
            return false;
    return true;
}

bool overflow_is_harmless(const Span *span)
{
    if (!has_range_of_f32(span))
        return false;
    Model *model = span->replayer->frame.model;
    const Graph *graph = model->graph;
    Pursuit p = {span->replayer};
    Rules rules = span->rules;
    rules.thorough = true;
    frame_open(&p.truth, model, span->replayer->frame.backend, rules);
    p.truth.meter = span->replayer->frame.meter;
    p.truth.is_scored = span->replayer->frame.is_scored;
    p.differs = NEW_ARRAY(&p.truth.arena, bool, model->value_count);
    p.is_output = NEW_ARRAY(&p.truth.arena, bool, model->value_count);
    p.is_live = NEW_ARRAY(&p.truth.arena, bool, model->value_count);
    values_mark(&graph->outputs, p.is_output);
    values_mark(&graph->outputs, p.is_live);
    graph_mark_sources(graph, p.is_live);

    compute_truth(&p, span->value);
    bool is_harmless = p.truth.held[span->value->id] && follow_to(&p, span->value);
    for (size_t i = span->replayer->tracer.places[span->value->id];
         is_harmless && i < graph->nodes.count; i++) {
        is_harmless = follow_through(&p, graph->nodes.items[i]);
        frame_leave_node(&p.truth, graph->nodes.items[i]);
    }
    frame_close(&p.truth);
    return is_harmless;
}
