// What PyTorch's autocast does to each operator, and where a graph turns it on and off.
#pragma once

#include "ir/graph.h"

// It casts their operands down to its dtype: products, and what is made of them.
bool autocast_narrows(const char *op);
// It casts their operands up to f32, on a GPU or on the CPU.
bool autocast_widens(const char *op);
// Of those that it narrows, the layers that walk along a sequence; and those and their cells.
bool fx_is_recurrent_layer(const char *op);
bool fx_is_recurrent(const char *op);

// A `with torch.autocast(...)` in the model's code.
typedef struct AutocastSwitch {
    const char *device; // its kind. NULL if the node is no such block.
    DType dtype;        // DTYPE_UNKNOWN if it turns autocast off
} AutocastSwitch;

AutocastSwitch autocast_switch_of(const Node *node);
// NULL unless the node is a wrapper, whose last arguments are its region and that one's operands.
const Arg *fx_wrapped_region(const Node *node);
