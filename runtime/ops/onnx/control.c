// ONNX: If, Loop and Scan.
#include "runtime/interpreter/body.h"
#include "runtime/ops/math/rearranging.h"

static Tensor *branch(Eval *e, Call *c)
{
    (void)e;
    Held condition = call_held(c, call_arg(c, "cond"));
    return call_set_helds(c, body_choose(c, &condition, call_region(c, call_arg(c, "then_branch")),
                                         call_region(c, call_arg(c, "else_branch")), (Helds){0}));
}

// A loop's body takes the turn, the condition and the state. It gives the condition, the next
// state, and slices to stack.
enum { TURN, CONDITION, STATE };

static void set_scalar(Eval *e, Held **slot, DType dtype, Dim value)
{
    Shape shape = {0};
    Held scalar = held_computed(e, dim_is_known(value) ? t_full(e, dtype, &shape, (double)value)
                                                       : t_unknown(e, dtype, &shape));
    held_assign(slot, &scalar);
}

static bool begin_turn(Call *c, const Loop *loop, Dim turn)
{
    Held **condition = &loop->inputs.items[CONDITION];
    set_scalar(c->e, &loop->inputs.items[TURN], DTYPE_I64, turn);
    if (!dim_is_known(turn))
        set_scalar(c->e, condition, DTYPE_BOOL, DIM_UNKNOWN);
    else if (turn > 0)
        held_assign(condition, loop->outputs.items[0]);
    return !loop->may_end_early || body_condition(c, *condition) == 1;
}

static Tensor *loop(Eval *e, Call *c)
{
    Loop loop = {call_region(c, call_arg(c, "body")), call_positional_helds(c), .turns = INT64_MAX,
                 begin_turn, .skipped = 1};
    if (!loop.body || loop.inputs.count < STATE || loop.body->outputs.count + 1 < loop.inputs.count)
        return eval_fail(e, "its operands and its body's outputs do not make a loop");
    if (loop.inputs.items[TURN]->kind != HOLDS_NOTHING) {
        Ints most = t_read_ints(e, held_tensor(e, loop.inputs.items[TURN]));
        if (most.count != 1)
            return eval_fail(e, "its trip count must be one integer");
        loop.turns = dim_is_known(most.items[0]) ? MAX(most.items[0], 0) : most.items[0];
    }
    // Without the operand the text says to ignore the body's condition, but runtimes heed it.
    const Value *going_on = loop.body->outputs.items[0];
    bool starts_true = loop.inputs.items[CONDITION]->kind == HOLDS_NOTHING;
    if (starts_true)
        set_scalar(e, &loop.inputs.items[CONDITION], DTYPE_BOOL, 1);
    loop.may_end_early = !starts_true || loop.body->inputs.count <= CONDITION ||
                         going_on != loop.body->inputs.items[CONDITION] || loop.turns == INT64_MAX;
    loop.state = helds_from(loop.inputs, STATE);
    loop.outputs = helds_new(e, loop.body->outputs.count);
    return call_set_helds(c, body_loop(c, &loop));
}

static Dim entry_or_zero(Call *c, const char *name, size_t index)
{
    Ints list = call_ints(c, name);
    if (list.count && index >= (size_t)list.count)
        eval_fail(c->e, "its %s is too short", name);
    return index < (size_t)list.count ? list.items[index] : 0;
}

static Tensor *reversed_if(Eval *e, Tensor *x, bool reverses)
{
    return reverses ? math_flip(e, x, 1U << eval_axis(e, 0, t_rank(x))) : x;
}

// Before opset 9 each operand has a batch axis first, and each entry of that is scanned alone.
static Helds scan_batch(Eval *e, Call *c, Scan whole)
{
    Tensors operands = {(int)whole.state.count + whole.scanned.count};
    operands.items = NEW_ARRAY(&e->record.arena, Tensor *, (size_t)operands.count);
    for (int i = 0, carried = (int)whole.state.count; i < operands.count; i++)
        operands.items[i] =
            i < carried ? held_tensor(e, whole.state.items[i]) : whole.scanned.items[i - carried];
    Dim batch = t_dim(e, operands.items[0], 0);
    if (!dim_is_known(batch) || batch < 1)
        eval_undetermined(e, "its batch is empty or not known");
    Helds collected = helds_new(e, c->node->outputs.count);
    EACH (sequence, collected)
        held_assign(sequence, &(Held){.kind = HOLDS_SEQUENCE});
    for (Dim entry = 0; entry < batch && !eval_failed(e); entry++) {
        Scan one = {whole.body, helds_new(e, whole.state.count), .scanned = whole.scanned};
        for (size_t i = 0; i < (size_t)operands.count; i++) {
            Tensor *x = t_squeeze(e, t_slice(e, operands.items[i], 0, entry, 1, 1), 1U << 0);
            Held state = held_computed(e, x);
            if (i < one.state.count)
                held_assign(&one.state.items[i], &state);
            else
                one.scanned.items[i - one.state.count] =
                    reversed_if(e, x, entry_or_zero(c, "directions", i - one.state.count));
        }
        Helds results = body_scan(c, one);
        for (size_t i = 0; i < MIN(results.count, collected.count); i++)
            held_insert(collected.items[i], (size_t)entry, results.items[i]);
    }
    return collected;
}

static Tensor *scan(Eval *e, Call *c)
{
    bool is_batched = c->opset < 9;
    Helds given = call_positional_helds(c), operands = helds_from(given, is_batched);
    Dim count = call_int(c, "num_scan_inputs");
    if (count < 1 || (size_t)count > operands.count)
        return eval_fail(e, "its num_scan_inputs does not fit its operands");
    if (is_batched && given.items[0]->kind != HOLDS_NOTHING)
        return eval_unsupported(e, "sequence_lens is not supported");
    size_t carried = operands.count - (size_t)count;
    Scan spec = {call_region(c, call_arg(c, "body")),
                 {operands.items, carried},
                 .scanned = {(int)count, NEW_ARRAY(&e->record.arena, Tensor *, (size_t)count)}};
    for (size_t i = 0; i < (size_t)count; i++) {
        Tensor *x = math_move_axis(e, held_tensor(e, operands.items[carried + i]),
                                   entry_or_zero(c, "scan_input_axes", i), 0);
        spec.scanned.items[i] = reversed_if(e, x, entry_or_zero(c, "scan_input_directions", i));
    }

    Helds results = is_batched ? scan_batch(e, c, spec) : body_scan(c, spec);
    for (size_t i = 0; i < results.count && !eval_failed(e); i++) {
        if (!call_wants(c, i))
            continue;
        Tensor *y = is_batched ? body_stack(e, results.items[i], &TYPE_UNKNOWN)
                               : held_tensor(e, results.items[i]);
        if (i >= carried)
            y = math_move_axis(
                e, reversed_if(e, y, entry_or_zero(c, "scan_output_directions", i - carried)), 0,
                entry_or_zero(c, "scan_output_axes", i - carried));
        call_set_result(c, i, y);
    }
    return NULL;
}

const Operator ONNX_CONTROL[] = {
    {"If", branch},
    {"Loop", loop},
    {"Scan", scan},
    {0},
};
