// Executing one node. Its operands are taken from the frame as tensors, its adapter states a
// formula in a new evaluation, and the results are computed or deferred, and then held.
//
// Nothing of an evaluation outlasts its node but the shares that the frame holds. A walk drops
// those after their last use, so its memory follows the width of the graph and not its length.
#include "runtime/interpreter/frame.h"

#include "ir/functions.h"
#include "runtime/interpreter/node_rules.h"
#include "runtime/ops/call.h"
#include "runtime/tensor/ties.h"

#include <stdlib.h>

// In a lazy frame. So few are computed sooner than their expression is copied for each use.
enum { MOST_EAGER_ELEMENTS = 1 << 8 };

void frame_open(Frame *frame, Model *model, const Backend *backend, Rules rules)
{
    *frame = (Frame){.model = model,
                     .backend = rules.mode == MODE_SHAPES ? backend_host(backend) : backend,
                     .rules = rules};
    frame->held = NEW_ARRAY(&frame->arena, Held *, model->value_count);
    operators_index(&frame->arena, &frame->operators);
    functions_index(&frame->arena, &frame->functions, model);
}

void frame_close(Frame *frame)
{
    for (size_t id = 0; id < frame->model->value_count; id++)
        held_assign(&frame->held[id], NULL);
    mirrors_clear(&frame->mirrors);
    arena_free(&frame->arena);
}

Eval frame_eval(Frame *frame)
{
    return (Eval){.record = {.backend = frame->backend,
                             .symbols = &frame->model->symbols,
                             .mirrors = &frame->mirrors,
                             .meter = frame->meter,
                             .readback = frame->readback,
                             .shapes_only = frame->rules.mode == MODE_SHAPES},
                  .rules = frame->rules,
                  .is_lazy = frame->is_lazy};
}

void frame_drop(Frame *frame, const Value *value)
{
    held_assign(&frame->held[value->id], NULL);
}

void frame_share(Frame *frame, const Value *value, const Held *held)
{
    held_assign(&frame->held[value->id], held);
}

Held *frame_bind(Frame *frame, const Value *value, const View *view, DType dtype)
{
    Held held = held_viewing(view, dtype);
    frame_share(frame, value, &held);
    return frame->held[value->id];
}

Held frame_held(const Frame *frame, Eval *e, const Value *value)
{
    if (frame->held[value->id])
        return *frame->held[value->id];
    if (value->data && value->data->view.base) {
        Held weight = held_viewing(&value->data->view, value->data->view.dtype);
        weight.traits.constant = true;
        return weight;
    }
    if (frame->rules.mode == MODE_SHAPES && dtype_is_real(dtype_part(value->type.dtype)) &&
        value->type.shape.rank != RANK_UNKNOWN)
        return held_unknown(value->type.dtype, &value->type.shape);
    if (value->data)
        eval_undetermined(e, "the weight %%%s is absent: %s", value->label, value->data->absence);
    eval_undetermined(e, "%%%s is not available", value->label);
    return held_unknown(DTYPE_F32, &(Shape){0});
}

// The folded weight `x`, as an engine may have computed it. One with no noise of its own is most
// often exact, as a transposed weight or a literal is.
static Tensor *as_unfolded(Eval *e, Tensor *x, const Data *noise)
{
    if (!noise || !data_is_readable(noise))
        return eval_has_term(e, TERM_OWN_CONSTANTS) ? t_with(e, x, x->value, noise_of_folding(e, x))
                                                    : x;
    Expr *deviation = t_data(e, &noise->view)->value;
    return t_with(e, x, x->value, MAP(&e->record, FN_MUL, deviation, deviation));
}

// Any weight, if another tool may have folded it. A bias that has taken in a norm's mean can be
// small by cancellation, and then has the error of a typical one.
static Tensor *as_perhaps_unfolded(Eval *e, Tensor *x)
{
    if (t_rank(x) == 0 || !eval_has_term(e, TERM_OWN_WEIGHTS))
        return x;
    Record *r = &e->record;
    Expr *noise = noise_of_folding(e, x);
    if (t_rank(x) == 1) {
        Expr *total = expr_reduce(r, FN_ADD, noise, 1);
        noise = noise_add(e, noise, MAP(r, FN_DIV, total, expr_float(r, (double)t_dim(e, x, 0))));
    }
    return t_with(e, x, x->value, noise);
}

Tensor *frame_tensor(const Frame *frame, Eval *e, const Value *value)
{
    Held held = frame_held(frame, e, value);
    Tensor *x = held_tensor(e, &held);
    if (value->data && !frame->held[value->id] && t_is_float(x) && eval_has_budget(e))
        x = value->folded ? as_unfolded(e, x, value->data->noise) : as_perhaps_unfolded(e, x);
    // What was not computed here was stored as declared, and an engine may round it on loading.
    Format stored = rules_storage(&e->rules, x->dtype),
           given =
               held_has_noise(&held) ? rules_storage(&frame->rules, x->dtype) : format_of(x->dtype);
    if (!x->weak &&
        stored.bits < format_coarser(given, rules_autocast_format(&e->rules, value)).bits)
        x->copy = format_coarser(x->copy, stored);
    if (e->rules.limited_range && stored.bits && stored.range != x->dtype)
        x->value = value_within_range(e, x->value, stored);
    return x;
}

// One that is not scored is computed again for each use, and so must be larger still.
bool frame_defers(const Frame *frame, const Value *value, const Shape *shape)
{
    if (frame->is_lazy)
        return shape_count(shape) > MOST_EAGER_ELEMENTS;
    return frame->is_scored && shape_count(shape) > backend_large_elements(frame->backend) *
                                                        (frame->is_scored[value->id] ? 1 : 4);
}

static void hold_results(Frame *frame, Call *call)
{
    Eval *e = call->e;
    size_t count = call->node->outputs.count;
    Expr **roots = NEW_ARRAY(&e->record.arena, Expr *, 2 * count);
    for (size_t i = 0; i < count; i++) {
        if (!call->node->outputs.items[i] || call->helds[i])
            continue;
        Tensor *result = call->results[i]
                             ? t_finish(e, call->results[i])
                             : eval_unsupported(e, "its output %zu is not supported", i + 1);
        if (frame->drops_noise && result->noise)
            result = t_with(e, result, result->value, NULL);
        call->results[i] = result;
        if (!eval_failed(e) && frame_defers(frame, call->node->outputs.items[i], t_shape(result))) {
            Held held = held_deferred(e, result);
            held_assign(&call->helds[i], &held);
            continue;
        }
        roots[2 * i] = result->value->kind == EXPR_UNKNOWN ? NULL : result->value;
        roots[2 * i + 1] = result->noise;
    }
    record_compute(&e->record, roots, (int)(2 * count));

    for (size_t i = 0; i < count && !eval_failed(e); i++)
        if (call->node->outputs.items[i]) {
            Held held = call->helds[i] ? *call->helds[i] : held_computed(e, call->results[i]);
            frame_share(frame, call->node->outputs.items[i], &held);
        }
}

static void observe(Observations *seen, const Observations *more)
{
    seen->lost_constant |= more->lost_constant;
    seen->empty_rows += more->empty_rows;
    seen->narrow.terms += more->narrow.terms;
    seen->narrow.products += more->narrow.products;
    seen->lowerings |= more->lowerings;
    seen->terms |= more->terms;
    if (more->smallest_lookup &&
        (!seen->smallest_lookup || more->smallest_lookup < seen->smallest_lookup))
        seen->smallest_lookup = more->smallest_lookup;
}

Outcome frame_execute(Frame *frame, const Node *node, Error *error)
{
    return frame_execute_as(frame, node, NULL, NULL, error);
}

Outcome frame_execute_as(Frame *frame, const Node *node, StandInLowering *lower,
                         const void *context, Error *error)
{
    Eval e = frame_eval(frame);
    Call call = {.e = &e, .frame = frame, .node = node};
    if (frame->depth == 0)
        frame->inner_nodes = 0;
    const View *known = frame->known_results.of
                            ? frame->known_results.of(frame->known_results.context, node)
                            : NULL;
    if (node->outputs.count == 1)
        e.engines_result = known;
    else if (node->outputs.count == 2) // the values and the indices of a top-k, a sort or a pool
        eval_follow_indices(&e, known);
    eval_follow_node_rules(&e, node);
    call.results = NEW_ARRAY(&e.record.arena, Tensor *, node->outputs.count);
    call.helds = held_slots(&e, node->outputs.count);
    if (lower)
        call.results[0] = lower(&e, &call, context);
    else
        call_lower(&call);
    if (!eval_failed(&e))
        hold_results(frame, &call);
    observe(&frame->seen, &e.seen);
    ErrorKind kind = e.record.error.kind;
    kind = kind == ERROR_INVALID && e.lacks_parameter ? ERROR_UNDETERMINED : kind;
    Outcome outcome = !eval_failed(&e)        ? OUTCOME_DONE
                      : kind == ERROR_INVALID ? OUTCOME_INVALID
                                              : OUTCOME_UNSUPPORTED;
    if (outcome != OUTCOME_DONE)
        error_set_as(error, kind, "%s", e.record.error.text);
    record_free(&e.record);
    return outcome;
}

// `last_uses` starts empty.
static void find_last_uses(const Graph *graph, const Node **last_uses)
{
    EACH (node, graph->nodes) {
        EACH_OPERAND (operand, *node)
            if (last_uses[operand->id])
                last_uses[operand->id] = *node;
        EACH_RESULT (result, *node)
            last_uses[result->id] = *node;
    }
    EACH (output, graph->outputs)
        last_uses[(*output)->id] = NULL;
}

const Node **graph_last_uses(Arena *arena, const Model *model, const Graph *graph)
{
    const Node **last_uses = NEW_ARRAY(arena, const Node *, model->value_count);
    find_last_uses(graph, last_uses);
    return last_uses;
}

// Without `last_uses`, it drops every operand and result.
void frame_drop_finished(Frame *frame, const Node *node, const Node *const *last_uses)
{
    EACH_OPERAND (operand, node)
        if (!last_uses || last_uses[operand->id] == node)
            frame_drop(frame, operand);
    EACH_RESULT (result, node)
        if (!last_uses || last_uses[result->id] == node)
            frame_drop(frame, result);
}

void frame_drop_nodes(Frame *frame, const Nodes *nodes)
{
    EACH (node, *nodes)
        frame_drop_finished(frame, *node, NULL);
}

// A graph sees the values of those around it, so each is taken alone and then copied to the rest.
static const Node **last_uses_in_each_graph(Arena *arena, const Model *model)
{
    const Node **all = NEW_ARRAY(arena, const Node *, 2 * model->value_count),
               **own = all + model->value_count;
    EACH_GRAPH (graph, model) {
        find_last_uses(graph, own);
        EACH_VALUE (value, graph) {
            all[value->id] = own[value->id];
            own[value->id] = NULL;
        }
    }
    return all;
}

void frame_leave_node(Frame *frame, const Node *node)
{
    if (!frame->last_uses)
        frame->last_uses = last_uses_in_each_graph(&frame->arena, frame->model);
    frame_drop_finished(frame, node, frame->last_uses);
}
