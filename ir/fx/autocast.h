// Where a graph turns PyTorch's autocast on and off. The schema says what it does to each operator.
#pragma once

#include "ir/graph.h"

// A `with torch.autocast(...)` in the model's code.
typedef struct AutocastSwitch {
    const char *device; // its kind. NULL if the node is no such block.
    DType dtype;        // DTYPE_UNKNOWN if it turns autocast off
} AutocastSwitch;

AutocastSwitch autocast_switch_of(const Node *node);
// NULL unless the node is a wrapper, whose last arguments are its region and that one's operands.
const Arg *fx_wrapped_region(const Node *node);
