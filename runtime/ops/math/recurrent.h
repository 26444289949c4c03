// Recurrent layers.
#pragma once

#include "runtime/ops/math/named_activations.h"

typedef enum CellKind { CELL_PLAIN, CELL_GRU, CELL_LSTM } CellKind;

typedef struct Recurrence {
    CellKind cell;
    // The order of the gates in the weights, a letter for each: c is the candidate; z and r are a
    // GRU's update and reset; i, f and o are an LSTM's input, forget and output.
    const char *gates;
    Activation of_gates, of_candidate, of_memory;
    double clip;         // bounds what goes into each gate, if it is above 0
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

// Runs over `x`, which is [steps, batch, features], and moves `state` to the end. Gives each step's
// hidden state. `lengths` may be NULL; past its length, a sequence stands still and gives zeros.
Tensor *math_recur(Eval *e, Tensor *x, Tensor *lengths, CellWeights weights, CellState *state,
                   Recurrence spec);
// Along a new axis.
Tensor *math_stack_states(Eval *e, Tensor *const *states, int count, int axis);
