// One step of a recurrent layer.
#pragma once

#include "runtime/ops/math/named_activations.h"

typedef enum CellKind { CELL_PLAIN, CELL_GRU, CELL_LSTM } CellKind;

typedef struct Recurrence {
    // The order of the gates in the weights, a letter for each: c is the candidate; z and r are a
    // GRU's update and reset; i, f and o are an LSTM's input, forget and output.
    const char *gates;
    Activation of_gates, of_candidate, of_memory;
    double clip; // bounds what goes into each gate, if it is above 0
    CellKind cell;
    bool resets_product; // a GRU resets the state after the weights, and not before
    bool couples_gates;  // an LSTM forgets as much as it takes in
    bool reverse;
} Recurrence;

// All but the first two may be NULL.
typedef struct CellWeights {
    Tensor *input, *hidden;           // [gates·size, features]
    Tensor *input_bias, *hidden_bias; // [gates·size]
    Tensor *peepholes;                // [3·size], for the gates i, o and f
    Tensor *projection;               // [features, size]
} CellWeights;

// Each is [batch, features].
typedef struct CellState {
    Tensor *hidden;
    Tensor *memory; // an LSTM's
} CellState;

typedef struct Layer {
    Recurrence spec;
    CellWeights weights;
    Dim size; // of a gate
} Layer;

// What `x` brings to the gates. It needs no state, so it can be had for all steps at once.
Tensor *math_cell_inputs(Eval *e, const Layer *l, Tensor *x);
CellState math_cell_step(Eval *e, const Layer *l, Tensor *inputs, CellState state);
