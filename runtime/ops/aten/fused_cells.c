// ATen: what a recurrent cell becomes on a GPU. Its two products are nodes of their own, and one
// kernel makes the new state of them, with no rounding to the dtype on the way.
#include "runtime/ops/aten/aten.h"

// What the input or the hidden state brings to each gate.
typedef struct Gates {
    Tensor *sums;
    Dim size;
} Gates;

static Gates read_gates(Eval *e, Call *c, const char *name, const char *bias, const Tensor *state,
                        int count)
{
    Gates gates = {call_tensor(c, name), t_dim(e, state, -1)};
    if (dims_conflict(t_dim(e, gates.sums, -1), dim_mul(e->record.symbols, gates.size, count)))
        eval_fail(e, "its %s are not %d times as wide as its state", name, count);
    if (call_arg(c, bias))
        gates.sums = t_add(e, gates.sums, math_bias(e, call_tensor(c, bias)));
    return gates;
}

static Tensor *share_of(Eval *e, Gates gates, int gate)
{
    return t_slice(e, gates.sums, -1, dim_mul(e->record.symbols, gates.size, gate), gates.size, 1);
}

static Tensor *opened(Eval *e, Function function, Gates input, Gates hidden, int gate)
{
    return t_apply(e, function, t_add(e, share_of(e, input, gate), share_of(e, hidden, gate)));
}

static Tensor *lstm_cell(Eval *e, Call *c)
{
    enum { INPUT, FORGET, CANDIDATE, OUTPUT, COUNT };
    Tensor *memory = call_tensor(c, "cx");
    Gates x = read_gates(e, c, "input_gates", "input_bias", memory, COUNT),
          h = read_gates(e, c, "hidden_gates", "hidden_bias", memory, COUNT);
    memory =
        t_add(e, t_mul(e, opened(e, FN_SIGMOID, x, h, FORGET), memory),
              t_mul(e, opened(e, FN_SIGMOID, x, h, INPUT), opened(e, FN_TANH, x, h, CANDIDATE)));
    call_set_result(c, 1, memory);
    return t_mul(e, opened(e, FN_SIGMOID, x, h, OUTPUT), t_apply(e, FN_TANH, memory));
}

static Tensor *gru_cell(Eval *e, Call *c)
{
    enum { RESET, UPDATE, CANDIDATE, COUNT };
    Tensor *state = call_tensor(c, "hx");
    Gates x = read_gates(e, c, "input_gates", "input_bias", state, COUNT),
          h = read_gates(e, c, "hidden_gates", "hidden_bias", state, COUNT);
    Tensor *recalled = t_mul(e, opened(e, FN_SIGMOID, x, h, RESET), share_of(e, h, CANDIDATE));
    Tensor *candidate = t_apply(e, FN_TANH, t_add(e, share_of(e, x, CANDIDATE), recalled));
    return t_add(e, candidate,
                 t_mul(e, opened(e, FN_SIGMOID, x, h, UPDATE), t_sub(e, state, candidate)));
}

// After the parts of the state comes a workspace for the backward pass.
const Operator ATEN_FUSED_CELLS[] = {
    {"_thnn_fused_lstm_cell", lstm_cell, .specified = 2},
    {"_thnn_fused_gru_cell", gru_cell, .specified = 1},
    {0},
};
