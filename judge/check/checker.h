// The state of one walk, which its stages share. Each declares its functions in a header of its
// own: bind/capture.h, score/queue.h, blame/blame.h and explain/explain.h.
#pragma once

#include "ir/ancestry.h"
#include "judge/check/check.h"
#include "judge/ties/search.h"
#include "runtime/interpreter/frame.h"
#include "runtime/pace.h"

// How the walk takes a value. The bind and score stages write this, and no verdict changes it,
// except that a captured tensor may be set aside.
typedef struct Standing {
    const Data *captured; // NULL if it is not, or if what was captured cannot be gone on from
    const Key *key;       // the first that stands for it
    Tensor traits;        // those that the captured elements are to be given
    unsigned lowerings;   // a bit for each Lowering that its node used
    bool only_masks;      // it goes into softmax, and nowhere else
    bool has_fixed_dtype; // not even a wider or a narrower one will do
    bool has_fixed_rank;  // nor will a batch axis more or less
} Standing;

// What the verdicts so far say of a value. It is all zero until the value's node has been blamed,
// which is why scoring ahead takes the value as healthy. A finding is named by its value.
typedef struct Blame {
    const Value *in_span_of;      // the finding whose span it is in
    const Value *upstream;        // one that has reached its nearest captured sources
    const Value *non_finite_from; // one whose NaNs or infinities reach it
    const Judgement *excused;     // an overflow that reaches it, and has passed as only a mask
    bool has_wrong_dtype;
    bool is_vouched_for; // it is in the span of a value that has passed,
    double resolution;   // with this
} Blame;

typedef struct Checker {
    Model *model;
    const TensorSet *capture;
    CheckReport *report;
    CheckOptions options;
    Rules rules;
    Frame walk;             // goes through the graph once
    Frame replay;           // computes a span again under other rules, as a rule on the host
    Frame drift;            // with that option, goes through the graph from the inputs alone
    Standing *standings;    // by value id
    Blame *blames;          // likewise
    const bool *ties_shown; // likewise
    TieMemory tie_memory;
    Pace pace;
    Tracer tracer;
    const Node **last_uses; // as graph_last_uses gives them
    CauseMemory cause_memory;
    int times_narrower[PRECISION_COUNT]; // findings that each explains, and no hypothesis does
} Checker;

static inline Standing *standing_of(const Checker *c, const Value *value)
{
    return &c->standings[value->id];
}

static inline Blame *blame_of(const Checker *c, const Value *value)
{
    return &c->blames[value->id];
}
