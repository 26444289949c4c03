// Computing a span again under a hypothesis, and measuring that against the capture.
#pragma once

#include "judge/explain/cause.h"
#include "judge/explain/hypothesis.h"
#include "runtime/interpreter/frame.h"

#define EVERY_NODE SIZE_MAX

// A node of the span, as the graph has it.
typedef struct Specimen {
    const Node *node;
    Held **results;
    unsigned lowerings;
    double cost; // in elements computed
} Specimen;

typedef struct Lab {
    Arena arena;
    Frame *frame;
    const Evidence *evidence;
    const Value *value;
    VEC(Specimen) specimens; // empty if the span is too large to keep
    const bool *was_scored;  // the frame's own, as here only what is too large to keep is deferred
    bool *changed;           // by value id
    Held *weights;           // of each element's squared error
    double distance;         // of the span as it is
    double effort;
} Lab;

typedef struct Experiment {
    const Hypothesis *hypothesis;
    size_t site; // among the specimens, or EVERY_NODE
    Guess guess;
    bool relu_drops_nan; // which hides an overflow before it
} Experiment;

void lab_open(Lab *lab, Suspects suspects, const Evidence *evidence);
void lab_close(Lab *lab);
// The span's value under the experiment, for the caller to release. NULL if that does not apply.
Held *lab_run(Lab *lab, Experiment *experiment);
// The weighted sum of squared errors: about the number of elements, for a correct kernel. Infinite
// for NULL, or if a NaN or an infinity is on one side alone.
double lab_distance(Lab *lab, const Held *result);
// The multiple of (`further` - `result`) that takes `result` nearest to the capture.
double lab_best_step(Lab *lab, const Held *result, const Held *further);
// Whether a correct kernel for the twisted span could have given the capture.
bool lab_confirms(Lab *lab, Experiment *experiment);
