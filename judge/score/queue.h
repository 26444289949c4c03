// The score stage. It walks the graph ahead of the verdicts, and holds each captured value against
// what its node gives from the nearest captured values.
//
// It takes every captured value to be healthy, and goes on from it. So no score waits for a
// verdict, and a device is sent a batch of nodes whose scores come back in one copy. On the host a
// batch is one node, as nothing would be gained by more.
//
// The walk's frame keeps all values of a batch until they have been taken, in order. Where a
// verdict changes what the walk goes on from, that value is stale, and so is all that the batch
// computed from it. Only those are computed and scored again, as they are taken. Hence the
// measurements are the same whatever the size of a batch. Scoring ahead leaves the standings as it
// found them.
#pragma once

#include "judge/score/span.h"
#include "runtime/pace.h"

// What scoring found of one key, before any verdict.
typedef struct Measurement {
    Judgement judgement; // its statistics, or why there are none. The verdict is `unchecked`.
    bool was_computed;   // there is an exact value to hold it against,
    bool was_scored;     // of its shape, with a budget,
    bool passes;         // which it is within
} Measurement;

typedef struct Batch {
    size_t number; // counts from 1
    Arena arena;
    Readback readback;
    VEC(struct QueuedNode *) nodes;
    size_t taken;
    double bytes; // that its values hold on the device
    bool is_void; // its scores could not be read
} Batch;

// Set the fields before the gap, and zero the rest, to make one.
typedef struct ScoreQueue {
    Replayer *replayer;
    const Map *metadata; // the capture's
    bool has_unmatched_keys;
    const Tolerances *tolerances; // may be NULL
    const Pace *pace;
    // The next stage. It is given each measurement in execution order, while the frame holds the
    // exact value.
    // What it finds goes into the value's standing, which then says what the walk goes on from.
    void (*take)(void *context, const Measurement *measurement);
    void *context;

    Frame frame;          // goes through the graph once
    const char **blocked; // by value id: why it cannot be computed
    size_t *stale_in;     // likewise: the last batch in which it was stale
    // What the walk computed of the last value that had replicas, or why it could not. Each of them
    // is held against that, and not against another rank's.
    Held *own;
    const char *own_blocked;
    Batch batch;
} ScoreQueue;

// Binds the graph's inputs and state, and has the other captured weights taken. Close its frame to
// end it.
void queue_open(ScoreQueue *q);
// Computes and scores `node`. `next` is the one that will follow, or NULL.
void queue_add(ScoreQueue *q, const Node *node, const Node *next);
bool queue_is_full(const ScoreQueue *q);
// Waits for the scores. Then each node must be taken in turn, unless the device fails.
void queue_read(ScoreQueue *q);
void queue_take(ScoreQueue *q, const Node *node);
// Has the node that was taken last taken again, after an interruption.
void queue_take_again(ScoreQueue *q);
void queue_end_batch(ScoreQueue *q);
