// A kernel may be a chain of plain operators, so each result on the way may be stored.
#include "runtime/ops/math/cells.h"

#include "runtime/ops/math/math.h"

static Tensor *plus(Eval *e, Tensor *a, Tensor *b)
{
    return t_may_round(e, t_add(e, a, b));
}

static Tensor *times(Eval *e, Tensor *a, Tensor *b)
{
    return t_may_round(e, t_mul(e, a, b));
}

static Tensor *linear(Eval *e, Tensor *x, Tensor *weight, Tensor *bias)
{
    return t_may_round(e, math_gemm(e, x, t_transpose(e, weight, 0, 1), bias, 1, 1));
}

// The part of `x` along `axis` that belongs to the gate `name`, when they lie in this order.
static Tensor *part(Eval *e, const Layer *l, Tensor *x, int axis, const char *order, char name)
{
    Dim start = dim_mul(e->record.symbols, l->size, strchr(order, name) - order);
    return x ? t_slice(e, x, axis, start, l->size, 1) : NULL;
}

static Tensor *from_hidden(Eval *e, const Layer *l, Tensor *hidden, char name)
{
    return linear(e, hidden, part(e, l, l->weights.hidden, 0, l->spec.gates, name),
                  part(e, l, l->weights.hidden_bias, 0, l->spec.gates, name));
}

static Tensor *activated(Eval *e, const Layer *l, Tensor *sum, char name)
{
    if (l->spec.clip > 0)
        sum = math_clip(e, sum, t_scalar(e, -l->spec.clip), t_scalar(e, l->spec.clip));
    return t_may_round(
        e, math_activate(e, sum, name == 'c' ? l->spec.of_candidate : l->spec.of_gates));
}

static Tensor *gate(Eval *e, const Layer *l, Tensor *inputs, CellState state, char name)
{
    Tensor *sum =
        plus(e, part(e, l, inputs, -1, l->spec.gates, name), from_hidden(e, l, state.hidden, name));
    if (l->weights.peepholes && name != 'c')
        sum =
            plus(e, sum, times(e, part(e, l, l->weights.peepholes, 0, "iof", name), state.memory));
    return activated(e, l, sum, name);
}

static Tensor *complement(Eval *e, Tensor *share)
{
    return t_may_round(e, t_sub(e, t_int(e, 1), share));
}

static CellState gru_step(Eval *e, const Layer *l, Tensor *inputs, CellState state)
{
    Tensor *update = gate(e, l, inputs, state, 'z'), *reset = gate(e, l, inputs, state, 'r');
    Tensor *recalled = l->spec.resets_product
                           ? times(e, reset, from_hidden(e, l, state.hidden, 'c'))
                           : from_hidden(e, l, times(e, reset, state.hidden), 'c');
    Tensor *candidate =
        activated(e, l, plus(e, part(e, l, inputs, -1, l->spec.gates, 'c'), recalled), 'c');
    return (CellState){
        plus(e, times(e, complement(e, update), candidate), times(e, update, state.hidden))};
}

static CellState lstm_step(Eval *e, const Layer *l, Tensor *inputs, CellState state)
{
    Tensor *taken = gate(e, l, inputs, state, 'i'), *candidate = gate(e, l, inputs, state, 'c');
    Tensor *kept = l->spec.couples_gates ? complement(e, taken) : gate(e, l, inputs, state, 'f');
    state.memory = plus(e, times(e, kept, state.memory), times(e, taken, candidate));
    Tensor *shown = t_may_round(e, math_activate(e, state.memory, l->spec.of_memory));
    state.hidden = times(e, gate(e, l, inputs, state, 'o'), shown);
    if (l->weights.projection)
        state.hidden = linear(e, state.hidden, l->weights.projection, NULL);
    return state;
}

CellState math_cell_step(Eval *e, const Layer *l, Tensor *inputs, CellState state)
{
    switch (l->spec.cell) {
    case CELL_GRU: return gru_step(e, l, inputs, state);
    case CELL_LSTM: return lstm_step(e, l, inputs, state);
    default: return (CellState){gate(e, l, inputs, state, 'c')};
    }
}

Tensor *math_cell_inputs(Eval *e, const Layer *l, Tensor *x)
{
    return linear(e, x, l->weights.input, l->weights.input_bias);
}
