// The words of a pattern. Each stands for the operators that do one thing, in ONNX and in ATen.
#pragma once

#include "ir/graph.h"

typedef struct Kind {
    const char *word;
    const char *onnx, *aten; // with spaces between. A new node takes the first.
    // The arguments that a node may have after the pattern's operands, or `*` for any. A rule must
    // read those that matter to it. With any other, such as add's alpha, the node does not match.
    const char *extras;
    bool commutes;
} Kind;

// NULL if there is none.
const Kind *kind_named(const char *word);
bool kind_has(const Kind *kind, const char *op);
