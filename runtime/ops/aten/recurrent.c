// ATen: recurrent layers, and their single steps.
#include "runtime/ops/math/recurrent.h"
#include "runtime/ops/aten/aten.h"

typedef enum Variant { RNN_TANH, RNN_RELU, GRU, LSTM } Variant;

static const Recurrence RECURRENCES[] = {
    [RNN_TANH] = {"c", .of_candidate = {ACTIVATION_TANH}, .cell = CELL_PLAIN},
    [RNN_RELU] = {"c", .of_candidate = {ACTIVATION_RELU}, .cell = CELL_PLAIN},
    [GRU] =
        {"rzc", {ACTIVATION_SIGMOID}, {ACTIVATION_TANH}, .resets_product = true, .cell = CELL_GRU},
    [LSTM] =
        {"ifco", {ACTIVATION_SIGMOID}, {ACTIVATION_TANH}, {ACTIVATION_TANH}, .cell = CELL_LSTM},
};

static CellState read_state(Eval *e, Call *c)
{
    Tensors parts = call_tensors(c, "hx");
    bool has_memory = c->op->variant == LSTM;
    if (parts.count != 1 + has_memory)
        return (CellState){eval_fail(e, "its state has %d parts", parts.count)};
    return (CellState){parts.items[0], has_memory ? parts.items[1] : NULL};
}

// One run for each layer and direction.
typedef struct Stack {
    int runs, directions;
    Tensors parameters;
    bool has_biases, projects;
    CellState initial;
    Tensor **hidden, **memory; // at the end of each run
} Stack;

static Stack read_stack(Eval *e, Call *c)
{
    Stack s = {.directions = call_is_on(c, "bidirectional") ? 2 : 1,
               .parameters = call_tensors(c, "params"),
               .has_biases = call_int_or(c, "has_biases", 1),
               .initial = read_state(e, c)};
    Dim layers = call_int_or(c, "num_layers", 1);
    int each = s.has_biases ? 4 : 2;
    s.runs = layers > 0 && layers <= s.parameters.count ? (int)layers * s.directions : 0;
    s.projects = c->op->variant == LSTM && s.parameters.count == s.runs * (each + 1);
    if (s.runs == 0 || s.parameters.count != s.runs * (each + s.projects) ||
        dims_conflict(t_dim(e, s.initial.hidden, 0), s.runs))
        eval_fail(e, "its parameters or its state do not fit its layers");
    if (layers > 1 && call_is_on(c, "train") && call_float_or(c, "dropout", 0) > 0)
        eval_undetermined(e, "dropout between its layers is random");
    s.hidden = NEW_ARRAY(&e->record.arena, Tensor *, (size_t)s.runs);
    s.memory = NEW_ARRAY(&e->record.arena, Tensor *, (size_t)s.runs);
    return s;
}

static Tensor *take_run(Eval *e, Stack *s, int run, Tensor *x, Recurrence spec)
{
    ptrdiff_t each = s->parameters.count / s->runs;
    Tensor **own = s->parameters.items + run * each;
    CellWeights weights = {own[0], own[1], s->has_biases ? own[2] : NULL,
                           s->has_biases ? own[3] : NULL,
                           .projection = s->projects ? own[each - 1] : NULL};
    CellState state = {math_select(e, s->initial.hidden, 0, run),
                       math_select(e, s->initial.memory, 0, run)};
    spec.reverse = run % s->directions;
    Tensor *output = math_recur(e, x, NULL, weights, &state, spec);
    s->hidden[run] = state.hidden;
    s->memory[run] = state.memory;
    return output;
}

static Tensor *in_layout(Eval *e, Call *c, Tensor *x)
{
    return call_is_on(c, "batch_first") ? t_transpose(e, x, 0, 1) : x;
}

static Tensor *layers(Eval *e, Call *c)
{
    Tensor *x = in_layout(e, c, call_tensor(c, "input"));
    Stack s = read_stack(e, c);
    if (eval_failed(e))
        return x;
    for (int first = 0; first < s.runs; first += s.directions) {
        Tensor *sides[2];
        for (int side = 0; side < s.directions; side++)
            sides[side] = take_run(e, &s, first + side, x, RECURRENCES[c->op->variant]);
        x = t_concat(e, sides, s.directions, -1);
    }
    call_set_result(c, 1, math_stack(e, s.hidden, s.runs, 0));
    if (s.initial.memory)
        call_set_result(c, 2, math_stack(e, s.memory, s.runs, 0));
    return in_layout(e, c, x);
}

static Tensor *cell(Eval *e, Call *c)
{
    CellWeights weights = {call_tensor(c, "w_ih"), call_tensor(c, "w_hh"), call_optional(c, "b_ih"),
                           call_optional(c, "b_hh")};
    CellState state = read_state(e, c);
    Tensor *x = t_unsqueeze(e, call_tensor(c, "input"), 1U << 0);
    if (!eval_failed(e))
        math_recur(e, x, NULL, weights, &state, RECURRENCES[c->op->variant]);
    call_set_result(c, 1, state.memory);
    return state.hidden;
}

const Operator ATEN_RECURRENT[] = {
    {"rnn_tanh.input", layers, RNN_TANH},
    {"rnn_relu.input", layers, RNN_RELU},
    {"gru.input", layers, GRU},
    {"lstm.input", layers, LSTM},
    {"rnn_tanh_cell", cell, RNN_TANH},
    {"rnn_relu_cell", cell, RNN_RELU},
    {"gru_cell", cell, GRU},
    {"lstm_cell", cell, LSTM},
    {0},
};
