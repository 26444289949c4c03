// Computes a small part of a graph with no inputs given, to learn what its structure alone does not
// say: which elements a rotary embedding pairs, what its tables hold, and what a mask hides.
//
// An integer input counts up along each axis, as positions do, unless its name says that it is a
// mask, which is then all ones. A symbolic batch is 1, and other symbolic sizes are `size`. What
// needs a float input, an absent weight or a layer's product is not computed. Nothing is rounded.
#pragma once

#include "ir/ancestry.h"
#include "runtime/interpreter/frame.h"

typedef struct Prober {
    Arena arena;
    Backend backend;
    Frame frame;
} Prober;

void prober_open(Prober *prober, Model *model);
void prober_close(Prober *prober);

// A value that is not computed: each element is `first`, plus `step` times the sum of its indices.
typedef struct Planted {
    const Value *value;
    double first, step;
} Planted;

enum { MAX_PLANTED = 3, USUAL_PROBE_SIZE = 32 }; // more than any axis or dtype's number

typedef struct Probe {
    int64_t size;
    bool has_cache; // of `size` tokens, so a length that only masks have is twice that
    int64_t first_position;
    int64_t most_elements; // to read, though never less than one row
    bool reads_last_rows;  // and not the first
    bool makes_up_vectors; // that are absent, with numbers near 1 that all differ
    bool reads_imaginary;  // of a complex value, and not its real part
    Planted planted[MAX_PLANTED];
} Probe;

// Rows along the last axis. They follow the innermost other axis that has more than one.
typedef struct Probed {
    const double *elements; // NULL if it cannot be computed. They last as long as the prober.
    int64_t rows, columns;
    int64_t first_row, all_rows;
    bool reads_input, is_dynamic, is_made_up;
    DType coarsest;       // of the stored tensors that it was made from, and at best f32
    int64_t telling_size; // symbolic sizes this large reach every number that it was made from
} Probed;

Probed probe_value(Prober *prober, const Value *value, const Probe *probe);
