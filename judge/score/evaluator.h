// Computes some nodes of a graph again, from sources that the caller binds. A check, a numeric diff
// and the searches for a cause and among ties all replay their spans with it.
//
// There are three ways to run. evaluator_run computes each node once. evaluator_keep does likewise
// and keeps every result, after which evaluator_rerun computes only what one change reaches. And in
// a frame that `is_lazy`, either of those only records expressions, so that evaluator_part computes
// no more than the chosen rows need.
//
// The nodes are in execution order. Between reruns the frame holds exactly the kept results. A part
// has the values and the budget that those elements have in the whole, so an element that fails in
// a sample fails in the whole. The converse does not hold: a sample never makes a value pass.
#pragma once

#include "runtime/interpreter/frame.h"
#include "runtime/record/boxes.h"

#define EVERY_NODE SIZE_MAX

// Set what the caller needs of the first six, and zero the rest, to make one.
typedef struct Evaluator {
    Frame *frame;
    Nodes nodes;
    Values ends; // the frame holds these after a run; the other results may be gone
    void *context;
    // Binds the sources that the node needs, and calls frame_execute, with any limit or hook.
    Outcome (*execute)(void *context, size_t place, Error *error);
    bool adds_observations; // to those that the frame has; otherwise a run starts them afresh

    const Node **last_uses; // by which a long run drops results as it goes
    Arena arena;
    Held **kept;   // by value id
    bool *changed; // likewise, during a rerun
} Evaluator;

// Each stops at the first node that fails. The caller drops what the frame then holds.
Outcome evaluator_run(Evaluator *ev, Error *error);
Outcome evaluator_keep(Evaluator *ev, Error *error);
// During a run: has the frame hold `value` afterwards, as it does the ends.
void evaluator_pin(Evaluator *ev, const Value *value);
// Gives up what was kept.
void evaluator_free(Evaluator *ev);

typedef enum Impact { IMPACT_NONE, IMPACT_CHANGED, IMPACT_FAILED } Impact;

// Executes the node at `place` if the change is there, or if one of its operands `is_affected`.
typedef Impact Change(void *context, size_t place, bool is_affected);

// The first end, after a change at the node `site` or at EVERY_NODE, for the caller to release.
// NULL if the change does not reach it.
Held *evaluator_rerun(Evaluator *ev, size_t site, Change *change, void *context);
// Computes the elements of `held` within `box`, for the caller to release. NULL if it cannot.
Held *evaluator_part(Frame *frame, const Held *held, const Box *box);

typedef enum SampleSize {
    SAMPLE_TO_REFUTE,  // a few elements, as one that fails is enough
    SAMPLE_TO_MEASURE, // enough for statistics, and to fit a number
    SAMPLE_OF_ROWS     // likewise, where each row counts as one
} SampleSize;

// Chooses some rows of the tensor that `nodes` compute, which hold the element at this row-major
// position. False if a sample would save too little.
bool sample_around(const Shape *shape, int64_t position, const Nodes *nodes, SampleSize size,
                   Box *sample);
