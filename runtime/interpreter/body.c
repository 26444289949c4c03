// Subgraphs and functions run in the frame of the node that owns them: its operands are bound to
// the body's inputs, the body's nodes are executed, and its outputs go to slots of the owner's
// evaluation.
//
// Where a condition or a count is not known, as in MODE_SHAPES, a result gets a shape that holds
// for every way that it could go. Limits on turns, nodes and depth make each run end.
#include "runtime/interpreter/body.h"

#include "ir/functions.h"

// So that an endless loop ends. The second also counts the loops and calls within.
enum { MOST_TURNS = 1000000, MOST_INNER_NODES = 10000000 };

Helds helds_new(Eval *e, size_t count)
{
    return (Helds){held_slots(e, count), count};
}

Helds helds_from(Helds all, size_t first)
{
    return first < all.count ? (Helds){all.items + first, all.count - first} : (Helds){0};
}

static void assign_all(Helds targets, Helds sources)
{
    for (size_t i = 0; i < MIN(targets.count, sources.count); i++)
        held_assign(&targets.items[i], sources.items[i]);
}

Helds helds_joined(Eval *e, Helds a, Helds b)
{
    Helds both = helds_new(e, a.count + b.count);
    assign_all(both, a);
    assign_all(helds_from(both, a.count), b);
    return both;
}

Helds call_helds(Call *c, const Arg *args, size_t count)
{
    Args flat = {0};
    for (const Arg *arg = args; arg < args + count; arg++)
        for (size_t i = 0; i < (arg->kind == ARG_LIST ? arg->list.count : 1); i++)
            PUSH(&c->e->record.arena, flat, arg->kind == ARG_LIST ? arg->list.items[i] : *arg);
    Helds helds = helds_new(c->e, flat.count);
    for (size_t i = 0; i < flat.count; i++) {
        Held held = call_held(c, &flat.items[i]);
        held_assign(&helds.items[i], &held);
    }
    return helds;
}

Helds call_positional_helds(Call *c)
{
    size_t count = 0;
    while (count < c->node->args.count && !c->node->args.items[count].name)
        count++;
    return count ? call_helds(c, c->node->args.items, count) : (Helds){0};
}

Tensor *call_set_helds(Call *c, Helds results)
{
    if (results.count < c->node->outputs.count)
        return eval_fail(c->e, "it gives %zu results, and the graph expects %zu", results.count,
                         c->node->outputs.count);
    for (size_t i = 0; i < results.count; i++)
        call_set_held(c, i, results.items[i]);
    return NULL;
}

const Graph *call_region(Call *c, const Arg *arg)
{
    if (arg && arg->kind == ARG_REGION)
        return arg->region;
    eval_fail(c->e, "it lacks a region");
    return NULL;
}

static bool may_run(Call *c, int64_t nodes)
{
    if (nodes > MOST_INNER_NODES)
        eval_unsupported(c->e, "it runs more than %d nodes, which is the limit", MOST_INNER_NODES);
    return !eval_failed(c->e);
}

static bool count_node(Call *c)
{
    return may_run(c, ++c->frame->inner_nodes);
}

bool body_may_repeat(Call *c, const Graph *body, Dim turns)
{
    if (turns > MOST_TURNS)
        eval_unsupported(c->e, "it takes more than %d turns, which is the limit", MOST_TURNS);
    return !eval_failed(c->e) && may_run(c, turns * (int64_t)body->nodes.count);
}

static void run_nodes(Call *c, const Graph *body)
{
    Frame *frame = c->frame;
    for (size_t i = 0; i < body->nodes.count && count_node(c); i++) {
        const Node *node = body->nodes.items[i];
        Error error = {0};
        if (node_result(node) && frame_execute(frame, node, &error) != OUTCOME_DONE)
            eval_stop(c->e, error.kind, "%s: %s", node_text(&c->e->record.arena, node), error.text);
        frame_leave_node(frame, node);
    }
}

bool body_run(Call *c, const Graph *body, Helds inputs, Helds results)
{
    Frame *frame = c->frame;
    if (!body || !count_node(c))
        return false;
    if (inputs.count != body->inputs.count || results.count != body->outputs.count)
        eval_fail(c->e, "its region has %zu inputs and %zu outputs, where %zu and %zu are needed",
                  body->inputs.count, body->outputs.count, inputs.count, results.count);
    if (frame->depth >= MAX_NESTING)
        eval_unsupported(c->e, "calls nest more than %d deep, which is the limit", MAX_NESTING);
    if (eval_failed(c->e))
        return false;

    for (size_t i = 0; i < inputs.count; i++)
        frame_share(frame, body->inputs.items[i], inputs.items[i]);
    frame->depth++;
    run_nodes(c, body);
    frame->depth--;
    for (size_t i = 0; i < results.count && !eval_failed(c->e); i++) {
        Held result = frame_held(frame, c->e, body->outputs.items[i]);
        held_assign(&results.items[i], &result);
    }
    EACH (input, body->inputs)
        frame_drop(frame, *input);
    EACH (node, body->nodes)
        EACH_RESULT (result, *node)
            frame_drop(frame, result);
    return !eval_failed(c->e);
}

Helds body_results(Call *c, const Graph *body, Helds inputs)
{
    Helds results = helds_new(c->e, body ? body->outputs.count : 0);
    return body_run(c, body, inputs, results) ? results : (Helds){0};
}

Dim body_condition(Call *c, const Held *condition)
{
    Eval e = frame_eval(c->frame); // of its own, as a loop asks many times
    Tensor *x = held_tensor(&e, condition);
    Dim truth = DIM_UNKNOWN;
    View elements;
    t_require_certain(&e, x, "its condition");
    if (dims_conflict(t_count(&e, x, ~0U), 1))
        eval_fail(&e, "its condition must have one element");
    else if (!x->value->array.symbolic && t_fetch(&e, x, &elements))
        truth = cell_as_double(view_get(&elements, 0), elements.dtype) != 0;
    if (eval_failed(&e))
        eval_stop(c->e, e.record.error.kind, "%s", e.record.error.text);
    record_free(&e.record);
    return truth;
}

// Makes `*slot` stand for either of the two. Returns whether its shape changed.
static bool generalise(Eval *e, Held **slot, const Held *other)
{
    Type type = held_type(*slot), other_type = held_type(other), before = type;
    if ((*slot)->kind > HOLDS_COMPLEX || other->kind > HOLDS_COMPLEX ||
        type.dtype != other_type.dtype || type.shape.rank != other_type.shape.rank)
        eval_undetermined(e, "the type of a result depends on the data");
    if (eval_failed(e))
        return false;
    for (int axis = 0; axis < type.shape.rank; axis++)
        if (type.shape.dims[axis] != other_type.shape.dims[axis])
            type.shape.dims[axis] = DIM_UNKNOWN;
    Held either = held_unknown(type.dtype, &type.shape);
    held_assign(slot, &either);
    return !types_equal(&type, &before);
}

Helds body_choose(Call *c, const Held *condition, const Graph *if_true, const Graph *if_false,
                  Helds inputs)
{
    Dim truth = body_condition(c, condition);
    bool takes_first = (truth != 0) != c->e->rules.takes_other_branch;
    Helds results = body_results(c, takes_first ? if_true : if_false, inputs);
    if (dim_is_known(truth))
        return results;
    Helds others = helds_new(c->e, results.count);
    if (body_run(c, if_false, inputs, others))
        for (size_t i = 0; i < results.count; i++)
            generalise(c->e, &results.items[i], others.items[i]);
    return results;
}

bool body_settle_shapes(Call *c, const Graph *body, Helds inputs, Helds results, Helds state,
                        Helds next_state)
{
    for (size_t i = 0; i < state.count; i++)
        generalise(c->e, &state.items[i], state.items[i]);
    for (bool changed = true; changed && body_run(c, body, inputs, results);) {
        changed = false;
        for (size_t i = 0; i < state.count; i++)
            changed |= generalise(c->e, &state.items[i], next_state.items[i]);
    }
    return !eval_failed(c->e);
}

Tensor *body_stack(Eval *e, const Held *sequence, const Type *declared)
{
    if (sequence->count == 0) {
        if (!dtype_is_real(declared->dtype) || !shape_is_static(&declared->shape))
            return eval_undetermined(e, "it makes no turn, and its body does not declare a type");
        Shape none = {1, {0}};
        for (int axis = 0; axis < declared->shape.rank; axis++)
            shape_append(&none, declared->shape.dims[axis], &e->record.error);
        return t_full(e, declared->dtype, &none, 0);
    }
    Tensor **slices = NEW_ARRAY(&e->record.arena, Tensor *, sequence->count);
    for (size_t i = 0; i < sequence->count; i++)
        slices[i] = sequence->items[i]->kind == HOLDS_COMPLEX
                        ? eval_unsupported(e, "stacking complex results is not supported")
                        : t_unsqueeze(e, held_tensor(e, sequence->items[i]), 1U << 0);
    return t_concat(e, slices, (int)sequence->count, 0);
}

// What stacking `count` like `item` would give.
static Tensor *stack_unknown(Eval *e, const Held *item, Dim count)
{
    Tensor *slice = t_unsqueeze(e, held_tensor(e, item), 1U << 0);
    Shape shape = *t_shape(slice);
    shape.dims[0] = count;
    return t_unknown(e, slice->dtype, &shape);
}

Helds body_loop(Call *c, const Loop *loop)
{
    Eval *e = c->e;
    bool infers = e->rules.mode == MODE_SHAPES;
    Helds given = helds_from(loop->outputs, loop->skipped), results = helds_new(e, given.count);
    size_t carried = loop->state.count;
    for (size_t i = carried; i < results.count; i++)
        held_assign(&results.items[i], &(Held){.kind = HOLDS_SEQUENCE});
    if (infers) {
        loop->begin_turn(c, loop, DIM_UNKNOWN);
        body_settle_shapes(c, loop->body, loop->inputs, loop->outputs, loop->state, given);
    }
    for (Dim turn = 0; !infers && turn < loop->turns && loop->begin_turn(c, loop, turn); turn++) {
        if (!body_may_repeat(c, loop->body, loop->may_end_early ? turn + 1 : loop->turns) ||
            !body_run(c, loop->body, loop->inputs, loop->outputs))
            break;
        assign_all(loop->state, given);
        for (size_t i = carried; i < results.count; i++)
            held_insert(results.items[i], (size_t)turn, given.items[i]);
    }
    assign_all(results, loop->state);
    for (size_t i = carried; i < results.count && !eval_failed(e); i++) {
        if (!call_wants(c, i))
            continue;
        const Type *declared = &loop->body->outputs.items[loop->skipped + i]->type;
        Dim turns = loop->may_end_early ? DIM_UNKNOWN : loop->turns;
        Held stacked = held_computed(e, infers ? stack_unknown(e, given.items[i], turns)
                                               : body_stack(e, results.items[i], declared));
        held_assign(&results.items[i], &stacked);
    }
    return eval_failed(e) ? (Helds){0} : results;
}

static bool take_slices(Call *c, const Loop *loop, Dim turn)
{
    Eval *e = c->e;
    for (int i = 0; i < loop->scanned.count; i++) {
        Tensor *x = loop->scanned.items[i];
        Shape shape = *t_shape(x);
        shape.dims[0] = 1;
        x = dim_is_known(turn) ? t_slice(e, x, 0, turn, 1, 1) : t_unknown(e, x->dtype, &shape);
        Held slice = held_computed(e, t_squeeze(e, x, 1U << 0));
        held_assign(&loop->inputs.items[loop->state.count + (size_t)i], &slice);
    }
    return true;
}

Helds body_scan(Call *c, Scan scan)
{
    Eval *e = c->e;
    size_t carried = scan.state.count;
    if (!scan.body || scan.scanned.count < 1 || scan.body->outputs.count < carried)
        eval_fail(e, "it has nothing to scan, or its body does not give its state");
    Dim turns = eval_failed(e) ? 0 : t_dim(e, scan.scanned.items[0], 0);
    for (int i = 0; i < scan.scanned.count; i++)
        if (dims_conflict(t_dim(e, t_settle(e, scan.scanned.items[i]), 0), turns))
            eval_fail(e, "the tensors that it scans differ in length");
    if (!scan.body || eval_failed(e))
        return (Helds){0};

    Helds slices = helds_new(e, (size_t)scan.scanned.count);
    Helds inputs = helds_joined(e, helds_joined(e, scan.state, slices), scan.fixed);
    return body_loop(c, &(Loop){scan.body,
                                inputs,
                                {inputs.items, carried},
                                helds_new(e, scan.body->outputs.count),
                                turns,
                                take_slices,
                                .scanned = scan.scanned});
}

static Tensor *call_function(Eval *e, Call *c)
{
    Frame *frame = c->frame;
    Caller caller = {c->node, function_called(&frame->functions, c->node), frame->caller};
    if (!caller.function)
        return eval_unsupported(e, "%s has no reference for these arguments and types",
                                c->node->op);
    for (const Caller *outer = caller.outer; outer; outer = outer->outer)
        if (outer->function == caller.function)
            return eval_fail(e, "the function calls itself");
    const Graph *body = caller.function->body;
    Args operands = call_operands(&e->record.arena, caller.function, c->node);
    Helds inputs = operands.count ? call_helds(c, operands.items, operands.count) : (Helds){0};
    Helds left_out = helds_new(e, body->inputs.count - MIN(inputs.count, body->inputs.count));
    EACH (slot, left_out)
        held_assign(slot, &(Held){.kind = HOLDS_NOTHING});
    frame->caller = &caller;
    Helds results = body_results(c, body, helds_joined(e, inputs, left_out));
    frame->caller = caller.outer;
    return call_set_helds(c, results);
}

const Operator FUNCTION_CALL = {"", call_function};
