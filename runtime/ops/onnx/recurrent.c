// ONNX: recurrent layers.
#include "runtime/ops/math/recurrent.h"
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

typedef enum Direction { FORWARD, REVERSE, BIDIRECTIONAL } Direction;

// The activations of all directions are one list. Each that has parameters takes the next ones.
typedef struct ActivationList {
    size_t next;
    int next_parameters[2];
} ActivationList;

static Activation next_activation(Eval *e, Call *c, ActivationList *list, ActivationKind otherwise)
{
    static const char *const PARAMETERS[] = {"activation_alpha", "activation_beta"};
    const Arg *names = call_arg(c, "activations");
    if (!names)
        return (Activation){otherwise};
    if (names->kind != ARG_LIST || list->next >= names->list.count ||
        names->list.items[list->next].kind != ARG_STRING) {
        eval_fail(e, "it names too few activations");
        return (Activation){otherwise};
    }
    Activation activation = math_activation_named(e, names->list.items[list->next++].string.chars);
    for (int i = 0; i < MIN(activation.parameter_count, (int)COUNT_OF(PARAMETERS)); i++)
        if (list->next_parameters[i] < call_length(c, PARAMETERS[i]))
            activation.parameters[i] = call_float_at(c, PARAMETERS[i], list->next_parameters[i]++);
    return activation;
}

static Recurrence next_recurrence(Eval *e, Call *c, ActivationList *list, bool reverse)
{
    static const char *const GATES[] = {
        [CELL_PLAIN] = "c", [CELL_GRU] = "zrc", [CELL_LSTM] = "iofc"};
    Recurrence spec = {.cell = (CellKind)c->op->variant,
                       .gates = GATES[c->op->variant],
                       .clip = call_float_or(c, "clip", 0),
                       .resets_product = call_is_on(c, "linear_before_reset"),
                       .couples_gates = call_is_on(c, "input_forget"),
                       .reverse = reverse};
    if (spec.cell != CELL_PLAIN)
        spec.of_gates = next_activation(e, c, list, ACTIVATION_SIGMOID);
    spec.of_candidate = next_activation(e, c, list, ACTIVATION_TANH);
    if (spec.cell == CELL_LSTM)
        spec.of_memory = next_activation(e, c, list, ACTIVATION_TANH);
    return spec;
}

static CellWeights read_weights(Eval *e, Call *c, int index)
{
    CellWeights weights = {math_select(e, call_tensor(c, "W"), 0, index),
                           math_select(e, call_tensor(c, "R"), 0, index),
                           .peepholes = math_select(e, call_optional(c, "P"), 0, index)};
    Tensor *biases = math_select(e, call_optional(c, "B"), 0, index);
    if (biases) {
        Dim rows = t_dim(e, weights.hidden, 0);
        Tensor **halves = math_split(e, biases, 0, (Ints){2, (Dim[]){rows, rows}});
        weights.input_bias = halves[0];
        weights.hidden_bias = halves[1];
    }
    return weights;
}

// To or from the layout that has the batch first.
static Tensor *in_layout(Eval *e, Call *c, Tensor *x)
{
    return call_int(c, "layout") ? t_transpose(e, x, 0, 1) : x;
}

static Tensor *initial(Eval *e, Call *c, const char *name, const Tensor *x, int index)
{
    if (call_arg(c, name))
        return math_select(e, in_layout(e, c, call_tensor(c, name)), 0, index);
    return t_full(e, x->dtype, &(Shape){2, {t_dim(e, x, 1), t_dim(e, call_tensor(c, "R"), 2)}}, 0);
}

static Tensor *read_lengths(Eval *e, Call *c, const Tensor *x)
{
    Tensor *lengths = call_optional(c, "sequence_lens");
    if (!lengths || e->rules.mode == MODE_SHAPES)
        return lengths;
    Ints values = t_read_ints(e, lengths);
    EACH (length, values)
        if (*length < 0 || *length > t_dim(e, x, 0))
            return eval_fail(e, "a sequence's length of %lld is outside its input",
                             (long long)*length);
    return lengths;
}

// ONNX Runtime ends an empty sequence with zeros, and not with the state that it began with.
static Tensor *final_state(Eval *e, Call *c, Tensor *const *states, int count, Tensor *lengths)
{
    Tensor *all = math_stack(e, states, count, 0);
    if (lengths)
        all =
            t_where(e, t_less(e, t_int(e, 0), t_unsqueeze(e, lengths, 1U << 1)), all, t_int(e, 0));
    return in_layout(e, c, all);
}

static Tensor *recurrent(Eval *e, Call *c)
{
    Tensor *x = in_layout(e, c, call_tensor(c, "X")), *lengths = read_lengths(e, c, x);
    Direction direction = (Direction)call_choice(c, "direction", "forward reverse bidirectional");
    int count = direction == BIDIRECTIONAL ? 2 : 1;
    const Tensor *weight = call_tensor(c, "R");
    if (dims_conflict(t_dim(e, weight, 0), count) ||
        dims_conflict(t_dim(e, weight, 2), call_int_or(c, "hidden_size", DIM_UNKNOWN)))
        return eval_fail(e, "its weights do not fit its direction and its hidden_size");

    bool has_memory = c->op->variant == CELL_LSTM;
    ActivationList activations = {0};
    Tensor *outputs[2], *hidden[2], *memory[2];
    for (int i = 0; i < count; i++) {
        CellState state = {initial(e, c, "initial_h", x, i),
                           has_memory ? initial(e, c, "initial_c", x, i) : NULL};
        Recurrence spec = next_recurrence(e, c, &activations, direction == REVERSE || i == 1);
        outputs[i] = math_recur(e, x, lengths, read_weights(e, c, i), &state, spec);
        hidden[i] = state.hidden;
        memory[i] = state.memory;
    }
    call_set_result(c, 1, final_state(e, c, hidden, count, lengths));
    if (has_memory)
        call_set_result(c, 2, final_state(e, c, memory, count, lengths));
    return in_layout(e, c, math_stack(e, outputs, count, call_int(c, "layout") ? 2 : 1));
}

const Operator ONNX_RECURRENT[] = {
    {"RNN", recurrent, CELL_PLAIN},
    {"GRU", recurrent, CELL_GRU},
    {"LSTM", recurrent, CELL_LSTM},
    {0},
};
