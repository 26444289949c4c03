// Computes a span again under a hypothesis, and measures that against the capture.
//
// The span is computed once and kept, so that an experiment costs only the nodes that it reaches.
// Where the evidence is of a sample, the kept results are expressions, and an experiment computes
// no more of them than the sample needs. Every result here has the shape of the evidence.
#pragma once

#include "judge/explain/hypothesis.h"
#include "judge/explain/patterns.h"
#include "judge/score/evaluator.h"

// Effort is counted in elements computed, of which a core does about a billion in a second.
#define COST_OF_A_NODE 2000.0
#define COST_OF_A_TERM (1.0 / 32) // in a matrix product
#define COST_OF_A_BUDGET 8.0      // times that of the values

// What a node of the span does, as the graph has it.
typedef struct NodeProfile {
    unsigned lowerings;
    double cost;        // in elements computed
    const Idiom *idiom; // that ends at it and lies in the span, or NULL
    double idiom_cost;
    bool is_in_idiom; // that can be run so
} NodeProfile;

// What the evidence is of.
typedef enum Coverage {
    COVERS_WHOLE,    // all of the value, with the full budget
    COVERS_SAMPLE,   // some rows, likewise
    COVERS_SCREENED, // all, with the tight budget, once a sample has refuted all that it can try
    COVERS_PASSING   // all of a value that is within that budget
} Coverage;

typedef struct Explainer {
    Arena arena;
    const Discrepancy *found;
    Coverage coverage;
    Box box;     // the part of the value that the evidence is of
    Held *exact; // which owns the evidence
    Evidence evidence;
    PairScan scan;

    // These are set by explainer_keep.
    Evaluator evaluator;
    VEC(NodeProfile) nodes; // empty if the span is too large to keep
    const bool *was_scored; // the frame's own, as here only what is too large to keep is deferred
    bool *is_activation;    // by value id: it is no mask, table or weight
    Values others;          // the activations that a node could read by mistake
    double elements;        // that are kept
    Held *weights;          // of each element's squared error
    Held *failing;          // whether each row has an element that fails; NULL if nearly all do
    int64_t failing_rows, rows;
    double distance; // of the span as it is
    double effort;
    bool was_misled; // a hypothesis has fitted the sample, and not the whole
} Explainer;

typedef struct Experiment {
    const Hypothesis *hypothesis;
    size_t site; // among the nodes, or EVERY_NODE
    Guess guess;
    bool relu_drops_nan;    // which hides an overflow before it
    const Node *like;       // if set, EVERY_NODE means each with its operator and its literals
    bool spares_right_rows; // it holds only in the rows that fail, as a fault of decoding does
    const struct Experiment
        *with; // of the same hypothesis at another node, which holds too; or NULL
} Experiment;

// Computes the evidence. If it cannot, there is nothing to close.
bool explainer_open(Explainer *ex, const Discrepancy *found, Coverage coverage, const Box *sample);
// Computes the span and keeps it, unless that has been done. All that follows needs it.
void explainer_keep(Explainer *ex);
void explainer_close(Explainer *ex);
// Whether the hypothesis can be tried at that node.
bool explainer_has_site(const Explainer *ex, const Hypothesis *hypothesis, size_t site,
                        const Node *like);
// The span's value under the experiment, for the caller to release. NULL if that does not apply.
Held *explainer_run(Explainer *ex, Experiment *experiment);
// The weighted sum of squared errors: about the number of elements, for a correct kernel. Infinite
// for NULL, or if a NaN or an infinity is on one side alone.
double explainer_distance(Explainer *ex, const Held *result);
// The multiple of (`further` - `result`) that takes `result` nearest to the capture.
double explainer_best_step(Explainer *ex, const Held *result, const Held *further);
// Whether a correct kernel for the mutated span could have given the capture.
bool explainer_confirms(Explainer *ex, Experiment *experiment);
// The same for all of the value, whatever the evidence is of.
bool explainer_confirms_whole(Explainer *ex, Experiment *experiment);
