// Computing a span again under a hypothesis, and measuring that against the capture.
#pragma once

#include "judge/explain/cause.h"
#include "judge/explain/hypothesis.h"
#include "runtime/interpreter/frame.h"

#define EVERY_NODE SIZE_MAX

// A node of the span, as the graph has it.
typedef struct KeptNode {
    const Node *node;
    Held **results;
    unsigned lowerings;
    double cost; // in elements computed
} KeptNode;

typedef struct Explainer {
    Arena arena;
    Frame *frame;
    const Evidence *evidence;
    const Value *value;
    VEC(KeptNode) nodes;    // empty if the span is too large to keep
    const bool *was_scored; // the frame's own, as here only what is too large to keep is deferred
    bool *changed;          // by value id
    Held *weights;          // of each element's squared error
    double distance;        // of the span as it is
    double effort;
} Explainer;

typedef struct Experiment {
    const Hypothesis *hypothesis;
    size_t site; // among the nodes, or EVERY_NODE
    Guess guess;
    bool relu_drops_nan; // which hides an overflow before it
} Experiment;

void explainer_open(Explainer *ex, Subgraph subgraph, const Evidence *evidence);
void explainer_close(Explainer *ex);
// The span's value under the experiment, for the caller to release. NULL if that does not apply.
Held *explainer_run(Explainer *ex, Experiment *experiment);
// The weighted sum of squared errors: about the number of elements, for a correct kernel. Infinite
// for NULL, or if a NaN or an infinity is on one side alone.
double explainer_distance(Explainer *ex, const Held *result);
// The multiple of (`further` - `result`) that takes `result` nearest to the capture.
double explainer_best_step(Explainer *ex, const Held *result, const Held *further);
// Whether a correct kernel for the mutated span could have given the capture.
bool explainer_confirms(Explainer *ex, Experiment *experiment);
