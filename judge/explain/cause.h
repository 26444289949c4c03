// Why a value is wrong. A cause is named only if the capture fits it: a wrong explanation costs the
// user more than none. docs/concepts.md has the method.
#pragma once

#include "ir/graph.h"

// What the engine really computes in, where that is less than the graph declares.
typedef enum Precision {
    PRECISION_DECLARED,
    PRECISION_F32,
    PRECISION_TF32,
    PRECISION_F16,
    PRECISION_BF16,
    PRECISION_COUNT
} Precision;

// The classes that reports name. docs/concepts.md lists what is tried for each.
typedef enum CauseKind {
    CAUSE_NONE,
    CAUSE_OVERFLOW,
    CAUSE_PRECISION,
    CAUSE_ROUNDING,
    CAUSE_APPROXIMATION,
    CAUSE_ATTRIBUTE,
    CAUSE_OPERAND,
    CAUSE_LAYOUT,
    CAUSE_REGION,
    CAUSE_CACHE, // these two are of what one step hands to the next
    CAUSE_POSITION
} CauseKind;

typedef struct Cause {
    CauseKind kind;
    const char *text;    // the evidence and the usual remedy; equal for findings with one cause
    Precision precision; // the flag that would accept it, if one would
    const Value *at;     // in a span of several nodes, the only one where it fits; or NULL
} Cause;

// Two tensors of one shape, on the host, and how far apart their elements may be.
typedef struct Evidence {
    View exact, captured;
    View variance; // if it has no base, the tolerance holds
    double rtol, atol;
    const View *input; // of that shape too, or NULL
} Evidence;

// The nodes that computed the exact tensor.
typedef struct Subgraph {
    struct Frame *frame; // on the host, in MODE_BUDGET. It holds their sources, and keeps them.
    Nodes nodes;
    const Value *value;
    const struct Box *sample; // the part of the value that the evidence is of; NULL for all of it
    const View *captured;     // all of the capture, if there is a sample
    bool is_screened;         // a sample has refuted each hypothesis that it can try
} Subgraph;

// A faulty kernel may split its sums as well, so the search has these in its budget.
#define TERMS_OF_A_FAULTY_KERNEL (1U << TERM_SPLIT_SUM | 1U << TERM_FP8_SUM)

// What lasts from one finding to the next. Zero-initialise one to make it.
typedef struct CauseMemory {
    double effort; // so far, in elements computed
    const struct Hypothesis *last;
    const char *last_text;
} CauseMemory;

// NULL for CAUSE_NONE.
const char *cause_kind_name(CauseKind kind);

// Each of these puts its text in `arena`.
// From the two tensors alone.
Cause cause_from_tensors(Arena *arena, const Evidence *evidence);
// Also by computing the nodes again, each time with one thing changed.
Cause cause_from_nodes(Arena *arena, const Evidence *evidence, Subgraph subgraph,
                       CauseMemory *memory);
// Hypotheses alone, on evidence of the subgraph's sample: those about kernels, or those about the
// results inside it. A new cause is named only if all of the value then fits. Sets `is_screened` if
// none fits even the sample.
Cause cause_from_sample(Arena *arena, const Evidence *evidence, Subgraph *subgraph,
                        CauseMemory *memory, bool of_results);
// Of a value that is within its budget: whether it is, bit for bit, what a faulty kernel gives.
Cause cause_of_bias(Arena *arena, const Evidence *evidence, Subgraph subgraph);
