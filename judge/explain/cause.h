// Why a value is wrong. A cause is named only if the capture fits it: a wrong explanation costs the
// user more than none. What only describes the error is a pattern, and reports keep the two apart.
// docs/concepts.md has the method.
#pragma once

#include "ir/graph.h"

struct Box;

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
    CAUSE_RUN,      // no kernel is at fault: it had other weights, or was in training mode
    CAUSE_SHARDING, // of ranks' graphs against the whole one
    CAUSE_CACHE,    // these two are of what one step hands to the next
    CAUSE_POSITION
} CauseKind;

typedef struct Cause {
    CauseKind kind;
    const char *text;    // the evidence and the usual remedy; equal for findings with one cause
    Precision precision; // the flag that would accept it, if one would
    const Value *at;     // in a span of several nodes, the only one where it fits; or NULL
    bool is_pattern;     // it only describes the error, and does not reproduce the capture
    const char *idiom;   // that it fits in, as "rotary embedding"; or NULL
    // If it fits at two nodes, or two causes do: capturing this would tell them apart.
    const Value *telling;
} Cause;

static inline bool cause_reproduces(Cause cause)
{
    return cause.kind && !cause.is_pattern;
}

// A pattern gives way to a cause. Otherwise the earlier stands.
static inline Cause cause_or(Cause earlier, Cause later)
{
    return !earlier.kind || (earlier.is_pattern && cause_reproduces(later)) ? later : earlier;
}

// Two tensors of one shape, on the host, and how far apart their elements may be.
typedef struct Evidence {
    View exact, captured;
    View variance; // if it has no base, the tolerance holds
    double rtol, atol;
    const View *input; // of that shape too, or NULL
} Evidence;

// A value that differs from its capture, and the nodes that compute it.
typedef struct Discrepancy {
    struct Frame *frame; // in MODE_BUDGET. The caller drops the nodes from it afterwards
    Nodes nodes;         // if there are none, only patterns are sought
    const Value *value;
    View captured;
    const View *input; // as evidence has it
    int64_t worst;     // the position of an element that fails
    void *context;
    // The exact value with its budget, for the caller to release; or its part within `sample`.
    // Afterwards the frame is on the host, has those rules, and holds the sources of the nodes.
    struct Held *(*compute)(void *context, const struct Box *sample, bool is_thorough);
    const struct IdiomIndex *idioms; // may be NULL
    Values neighbours;               // captured values before the span, which the frame holds too
} Discrepancy;

// A faulty kernel may split its sums as well, so the search has these in its budget.
#define TERMS_OF_A_FAULTY_KERNEL (1U << TERM_SPLIT_SUM | 1U << TERM_FP8_SUM)

// What lasts from one finding to the next. Zero-initialise one to make it.
typedef struct CauseMemory {
    // In elements computed: so far, and what the check itself is reckoned to take. The second may
    // be 0.
    double effort, effort_of_check;
    const struct IdiomIndex *idioms; // once they have been asked for
    const struct Hypothesis *last;
    const char *last_op, *last_text; // of the node that it edited, and of its guess
    Cause last_cause;
} CauseMemory;

// NULL for CAUSE_NONE.
const char *cause_kind_name(CauseKind kind);
// What reports call it.
static inline const char *cause_noun(const Cause *cause)
{
    return cause->is_pattern ? "pattern" : "cause";
}

// Each of these puts its text in `arena`.
// From the two tensors alone.
Cause cause_from_tensors(Arena *arena, const Evidence *evidence);
// Also by computing the nodes again, each time with one thing changed.
Cause cause_from_nodes(Arena *arena, const Discrepancy *found, CauseMemory *memory);
// Of a value that is within its budget: whether its errors lean as a wrong constant makes them.
// With `allows_factor`, a correct kernel may have one small factor on all its results.
Cause cause_below_rounding(Arena *arena, const Discrepancy *found, bool allows_factor);
// Of a value that is within its budget: whether it is, bit for bit, what a faulty kernel gives.
Cause cause_of_bias(Arena *arena, const Discrepancy *found);
