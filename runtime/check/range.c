// The verdict `overflow`: the kernel is right, and the dtype cannot hold the true value.
#include "runtime/check/checker.h"
#include "runtime/ops/call.h"

typedef struct Flow {
    bool *masks;   // by value id: it reaches a softmax
    bool *escapes; // it reaches anything else
    const Value *masking;
} Flow;

static void note_use(void *context, Value **use)
{
    Flow *flow = context;
    (*use == flow->masking ? flow->masks : flow->escapes)[(*use)->id] = true;
}

static const Value *masking_operand(const Node *node, const Operator *op)
{
    const Call call = {.node = node, .op = op};
    const Arg *arg = word_index(op->signature, "attn_mask") >= 0 ? call_arg(&call, "attn_mask")
                     : node->args.count                          ? node->args.items
                                                                 : NULL;
    return arg && arg->kind == ARG_VALUE ? arg->value : NULL;
}

void find_masks(Checker *c)
{
    const Graph *graph = c->model->graph;
    size_t count = c->model->value_count;
    Flow flow = {NEW_ARRAY(&c->walk.arena, bool, count), NEW_ARRAY(&c->walk.arena, bool, count)};
    values_mark(&graph->outputs, flow.escapes);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const Node *node = graph->nodes.items[i];
        const Operator *op = operators_find(&c->walk.operators, node->op);
        Role role = op ? op->role : ROLE_OTHER;
        if (!node_result(node))
            continue;
        if (role == ROLE_MOVES || role == ROLE_ADDS) {
            if (node_has_marked_result(node, flow.escapes))
                node_mark_uses(node, flow.escapes);
            else if (node_has_marked_result(node, flow.masks))
                node_mark_uses(node, flow.masks);
        } else {
            flow.masking = role == ROLE_SOFTMAX ? masking_operand(node, op) : NULL;
            node_each_use(node, note_use, &flow);
        }
    }
    for (size_t id = 0; id < count; id++)
        c->standings[id].only_masks = flow.masks[id] && !flow.escapes[id];
}

// Masking every element of a row is not harmless: softmax makes NaN of it.
static bool loses_whole_row(Trial *trial)
{
    Record *r = &trial->eval.record;
    Expr *peaks =
        expr_reduce(r, FN_MAX, trial->captured, 1U << MAX(trial->captured->shape.rank - 1, 0));
    return trial_total(trial, MAP(r, FN_EQUAL, peaks, expr_float(r, -INFINITY))) != 0;
}

static Expr *saturated(Record *r, Expr *x, double largest)
{
    return MAP(r, FN_MAX, MAP(r, FN_MIN, x, expr_float(r, largest)), expr_float(r, -largest));
}

// Within its noise of the largest value, an element may or may not have overflowed. Taking an
// infinity as that value, on both sides, allows either.
static void score_saturated(Trial *trial)
{
    Record *r = &trial->eval.record;
    if (!trial->done || !trial->exact->is_float || !trial->captured->is_float)
        return;
    double largest = dtype_traits(trial->stored.range).largest;
    trial->done = record_score(r, saturated(r, trial->exact, largest), trial->variance,
                               saturated(r, trial->captured, largest), &trial->score);
}

bool explain_by_range(Checker *c, Span *span, Judgement *j)
{
    Rules limited = c->rules;
    limited.thorough = limited.limited_range = true;
    Trial trial;
    trial_replay(&trial, c, span, limited);
    score_saturated(&trial);
    // An element that can no longer be judged has not been explained.
    bool explained =
        trial.done && !trial_fails(&trial) && trial.score.undecided <= j->tally.undecided;
    bool harmless = explained && standing_of(c, j->value)->only_masks &&
                    j->tally.failed == j->tally.failed_minus_infinity && !j->tally.undecided &&
                    !loses_whole_row(&trial);
    if (harmless) {
        j->verdict = VERDICT_OK;
        j->tally = trial.score;
        j->score = sqrt(trial.score.worst_squared);
    } else if (explained) {
        j->verdict = VERDICT_OVERFLOW;
        j->cause = (Cause){
            "overflow",
            "The kernel did as the graph declares, but a true value on the way is outside the "
            "range of its dtype. Compute this step in a wider dtype, or scale its input."};
    }
    trial_end(&trial, c, span);
    return explained;
}
