// A kernel may be a chain of plain operators, so each step of a cell may be stored.
#include "runtime/ops/math/recurrent.h"

#include "runtime/ops/math/math.h"

enum { MAX_STEPS = 1 << 20 };

typedef struct Layer {
    Recurrence spec;
    CellWeights weights;
    Dim size; // of a gate
} Layer;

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

static Tensor *from_input(Eval *e, const Layer *l, Tensor *inputs, char name)
{
    return part(e, l, inputs, -1, l->spec.gates, name);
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
    Tensor *sum = plus(e, from_input(e, l, inputs, name), from_hidden(e, l, state.hidden, name));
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
    Tensor *candidate = activated(e, l, plus(e, from_input(e, l, inputs, 'c'), recalled), 'c');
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

static CellState step(Eval *e, const Layer *l, Tensor *inputs, CellState state)
{
    switch (l->spec.cell) {
    case CELL_GRU: return gru_step(e, l, inputs, state);
    case CELL_LSTM: return lstm_step(e, l, inputs, state);
    default: return (CellState){gate(e, l, inputs, state, 'c')};
    }
}

static void require_shape(Eval *e, const Tensor *x, const char *what, Shape shape)
{
    if (x && shapes_conflict(t_shape(x), &shape))
        eval_fail(e, "its %s is %s, and must be %s", what,
                  shape_text(&e->record.arena, e->record.symbols, t_shape(x)),
                  shape_text(&e->record.arena, e->record.symbols, &shape));
}

static Layer checked_layer(Eval *e, const Tensor *x, CellWeights w, CellState state,
                           Recurrence spec)
{
    Symbols *symbols = e->record.symbols;
    Dim gates = (Dim)strlen(spec.gates), size = dim_div(symbols, t_dim(e, w.hidden, 0), gates);
    Dim rows = dim_mul(symbols, size, gates), batch = t_dim(e, x, 1);
    Dim features = w.projection ? t_dim(e, w.projection, 0) : size;
    require_shape(e, x, "input", (Shape){3, {t_dim(e, x, 0), batch, t_dim(e, w.input, 1)}});
    require_shape(e, w.input, "input weight", (Shape){2, {rows, t_dim(e, x, 2)}});
    require_shape(e, w.hidden, "hidden weight", (Shape){2, {rows, features}});
    require_shape(e, w.hidden_bias, "hidden bias", (Shape){1, {rows}});
    require_shape(e, state.hidden, "hidden state", (Shape){2, {batch, features}});
    require_shape(e, state.memory, "cell state", (Shape){2, {batch, size}});
    return (Layer){spec, w, size};
}

// Takes step `index`, and computes it at once, so that no expression is deeper than one step.
static Tensor *advance(Eval *e, const Layer *l, Tensor *inputs, Tensor *lengths, Dim index,
                       CellState *state)
{
    CellState next = step(e, l, t_squeeze(e, t_slice(e, inputs, 0, index, 1, 1), 1U << 0), *state);
    Tensor *output = next.hidden;
    if (lengths) {
        Tensor *running = t_less(e, t_int(e, index), lengths);
        output = t_where(e, running, output, t_int(e, 0));
        next.hidden = t_where(e, running, next.hidden, state->hidden);
        next.memory = next.memory ? t_where(e, running, next.memory, state->memory) : NULL;
    }
    *state = next;
    math_keep(e, (Tensor *[]){output, next.hidden, next.memory}, 3);
    return output;
}

Tensor *math_recur(Eval *e, Tensor *x, Tensor *lengths, CellWeights weights, CellState *state,
                   Recurrence spec)
{
    Layer layer = checked_layer(e, x, weights, *state, spec);
    Dim steps = t_dim(e, x, 0);
    Shape shape = {3, {steps, t_dim(e, x, 1), t_dim(e, state->hidden, 1)}};
    if (e->rules.mode == MODE_SHAPES || eval_failed(e)) {
        state->hidden = t_unknown(e, x->dtype, t_shape(state->hidden));
        state->memory = state->memory ? t_unknown(e, x->dtype, t_shape(state->memory)) : NULL;
        return t_unknown(e, x->dtype, &shape);
    }
    if (shape_count(&shape) == 0)
        return t_full(e, x->dtype, &shape, 0);
    if (steps > MAX_STEPS)
        return eval_unsupported(e, "a sequence of over %d steps is not supported", MAX_STEPS);

    Tensor *inputs = linear(e, x, weights.input, weights.input_bias);
    lengths = lengths ? t_reshape(e, lengths, &(Shape){2, {shape.dims[1], 1}}) : NULL;
    math_keep(e, &inputs, 1);
    Tensor **outputs = NEW_ARRAY(&e->record.arena, Tensor *, (size_t)steps);
    for (Dim i = 0; i < steps; i++) {
        Dim index = spec.reverse ? steps - 1 - i : i;
        outputs[index] = eval_failed(e) ? x : advance(e, &layer, inputs, lengths, index, state);
    }
    return math_stack_states(e, outputs, (int)steps, 0);
}

Tensor *math_stack_states(Eval *e, Tensor *const *states, int count, int axis)
{
    Tensor **parts = NEW_ARRAY(&e->record.arena, Tensor *, (size_t)count);
    for (int i = 0; i < count; i++)
        parts[i] = t_unsqueeze(e, states[i], 1U << axis);
    return t_concat(e, parts, count, axis);
}
