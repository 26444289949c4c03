// Rules that differ from one node to the next, as a capture's settings make them: TF32 may be on in
// convolutions alone, and autocast narrows some nodes of an f32 graph and not others.
#pragma once

#include "ir/graph.h"
#include "runtime/tensor/noise.h"

// `Rules.by_value` has one for each value, which speaks of the node that gives it.
struct NodeRules {
    Format operands;            // adds to that of the same name in Rules
    bool stores_scores;         // likewise
    bool may_accumulate_in_f16; // with TERM_F16_ACCUMULATOR
    bool sums_in_f16;           // term by term, and with no need of that
    unsigned lacks_terms;       // a bit for each BudgetTerm that the settings rule out
    // Each is DTYPE_UNKNOWN where the graph's own dtype holds.
    DType computes_in;
    DType may_compute_in; // with TERM_UNSEEN_CASTS
    DType kept_in;        // of the value itself, which is then not rounded to that again
};

// Makes the evaluation's rules those of the node.
void eval_follow_node_rules(Eval *e, const Node *node);
// What autocast keeps the value in. It has no bits if that is as the graph declares.
Format rules_autocast_format(const Rules *rules, const Value *value);
// What the value, which is of `dtype`, is really stored as.
Format rules_storage_of(const Rules *rules, const Value *value, DType dtype);
