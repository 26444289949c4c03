// ONNX: sequences and optionals.
#include "runtime/interpreter/body.h"
#include "runtime/ops/math/math.h"

enum { MOST_PIECES = 1 << 16 };

// The node's result, to be filled in.
static Held *new_sequence(Call *c, size_t index, const Held *start)
{
    Held **slot = call_wants(c, index) ? &c->helds[index] : held_slots(c->e, 1);
    held_assign(slot, start ? start : &(Held){.kind = HOLDS_SEQUENCE});
    return *slot;
}

static Held sequence_operand(Eval *e, Call *c)
{
    Held operand = call_held(c, call_arg(c, "input_sequence"));
    if (operand.kind == HOLDS_SEQUENCE)
        return operand;
    eval_fail(e, "its operand is not a sequence");
    return (Held){.kind = HOLDS_SEQUENCE};
}

// One of `places`, counting a negative position from the end of `sequence`. False after an error.
static bool read_position(Call *c, const Held *sequence, size_t places, size_t *place)
{
    Dim position = call_int_or(c, "position", (Dim)places - 1);
    position += position < 0 ? (Dim)sequence->count : 0;
    if (position < 0 || (size_t)position >= places)
        eval_fail(c->e, "its position is outside a sequence of %zu, or not known", sequence->count);
    *place = (size_t)position;
    return !eval_failed(c->e);
}

static Tensor *construct(Eval *e, Call *c)
{
    (void)e;
    Held *sequence = new_sequence(c, 0, NULL);
    Helds items = call_positional_helds(c);
    EACH (item, items)
        held_insert(sequence, sequence->count, *item);
    return NULL;
}

static Tensor *insert(Eval *e, Call *c)
{
    Held sequence = sequence_operand(e, c), item = held_computed(e, call_tensor(c, "tensor"));
    size_t place = 0;
    if (read_position(c, &sequence, sequence.count + 1, &place))
        held_insert(new_sequence(c, 0, &sequence), place, &item);
    return NULL;
}

static Tensor *erase(Eval *e, Call *c)
{
    Held sequence = sequence_operand(e, c);
    size_t place = 0;
    if (read_position(c, &sequence, sequence.count, &place))
        held_erase(new_sequence(c, 0, &sequence), place);
    return NULL;
}

static Tensor *at(Eval *e, Call *c)
{
    Held sequence = sequence_operand(e, c);
    size_t place = 0;
    if (read_position(c, &sequence, sequence.count, &place) && sequence.items)
        call_set_held(c, 0, sequence.items[place]);
    return NULL;
}

static Tensor *length(Eval *e, Call *c)
{
    return t_full(e, DTYPE_I64, &(Shape){0}, (double)sequence_operand(e, c).count);
}

static Tensor *concat(Eval *e, Call *c)
{
    Held sequence = sequence_operand(e, c);
    Dim axis = call_int(c, "axis");
    Tensor **parts = NEW_ARRAY(&e->record.arena, Tensor *, sequence.count);
    for (size_t i = 0; i < sequence.count; i++)
        parts[i] = held_tensor(e, sequence.items[i]);
    return (call_int(c, "new_axis") ? math_stack : t_concat)(e, parts, (int)sequence.count, axis);
}

static Tensor *split(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input"), *given = call_optional(c, "split");
    int axis = eval_axis(e, call_int(c, "axis"), t_rank(x));
    Ints sizes = call_ints(c, "split");
    if (!given || t_rank(given) == 0) {
        Dim size = call_int_or(c, "split", 1), extent = t_dim(e, x, axis);
        Dim count = size > 0 ? dim_ceil_div(e->record.symbols, extent, size) : DIM_UNKNOWN;
        if (count < 0 || count > MOST_PIECES)
            return eval_undetermined(e, "the number of its pieces is not known, or over %d",
                                     MOST_PIECES);
        sizes = math_equal_pieces(e, extent, size, (int)count);
    }
    Tensor **pieces = math_split(e, x, axis, sizes);
    bool drops_axis = !given && !call_int(c, "keepdims");
    Held *sequence = new_sequence(c, 0, NULL);
    for (int i = 0; i < sizes.count && !eval_failed(e); i++) {
        Held piece = held_computed(e, drops_axis ? t_squeeze(e, pieces[i], 1U << axis) : pieces[i]);
        held_insert(sequence, sequence->count, &piece);
    }
    return NULL;
}

static Tensor *map(Eval *e, Call *c)
{
    Helds operands = call_positional_helds(c), inputs = helds_joined(e, operands, (Helds){0});
    const Graph *body = call_region(c, call_arg(c, "body"));
    if (!body || !operands.count || operands.items[0]->kind != HOLDS_SEQUENCE)
        return eval_fail(e, "its first operand is not a sequence");
    size_t count = operands.items[0]->count;
    EACH (operand, operands)
        if ((*operand)->kind == HOLDS_SEQUENCE && (*operand)->count != count)
            return eval_fail(e, "its sequences differ in length");
    Helds outputs = helds_new(e, body->outputs.count), results = helds_new(e, outputs.count);
    EACH (sequence, results)
        held_assign(sequence, &(Held){.kind = HOLDS_SEQUENCE});
    for (size_t turn = 0; turn < count; turn++) {
        for (size_t i = 0; i < operands.count; i++)
            if (operands.items[i]->kind == HOLDS_SEQUENCE)
                held_assign(&inputs.items[i], operands.items[i]->items[turn]);
        if (!body_run(c, body, inputs, outputs))
            break;
        for (size_t i = 0; i < outputs.count; i++)
            held_insert(results.items[i], turn, outputs.items[i]);
    }
    return call_set_helds(c, results);
}

static Tensor *pass_on(Eval *e, Call *c)
{
    Held input = call_held(c, call_arg(c, "input"));
    if (c->op->variant && input.kind == HOLDS_NOTHING)
        return eval_fail(e, "its optional is empty");
    call_set_held(c, 0, &input);
    return NULL;
}

static Tensor *has_element(Eval *e, Call *c)
{
    return t_full(e, DTYPE_BOOL, &(Shape){0},
                  call_held(c, call_arg(c, "input")).kind != HOLDS_NOTHING);
}

const Operator ONNX_SEQUENCES[] = {
    {"SequenceConstruct", construct},
    {"SequenceEmpty", construct},
    {"SequenceInsert", insert},
    {"SequenceErase", erase},
    {"SequenceAt", at},
    {"SequenceLength", length},
    {"ConcatFromSequence", concat},
    {"SplitToSequence", split},
    {"SequenceMap", map},
    {"Identity", pass_on},
    {"Optional", pass_on},
    {"OptionalGetElement", pass_on, true},
    {"OptionalHasElement", has_element},
    {0},
};
