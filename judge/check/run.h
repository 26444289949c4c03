// Causes that lie in the run and not in a kernel: its weights were not the graph's, its dropout was
// active, or a tensor is left over from another step or another value. A span alone cannot show
// these, so they are sought once a finding has its verdict, with all of the capture at hand.
#pragma once

#include "judge/check/walk.h"
#include "judge/explain/explain.h"

#define EXPORT_AGAIN \
    "Check how they are loaded and sharded, or export the model again as it was when it ran."
#define CALL_EVAL "Call .eval() before you capture."
#define LOOK_FOR_A_BUFFER \
    "Look for a buffer that was not written again, or a tool that pairs it with other inputs."

// What lasts from one finding of a walk to the next. Set the first three, and zero the rest.
typedef struct Inquiry {
    Replayer *replayer;
    const Check *check;
    CheckReport *report;
    Arena arena;
    // Each of these is made when a finding first needs it.
    struct Recorded *recorded;
    struct Leftovers *leftovers;
    // Of other_weights.c.
    double effort;
    bool has_other_weights; // as the numbers of some finding have shown
    bool *is_in_doubt;      // by value id: other weights would pass for its lost bits
} Inquiry;

// A finding, with what its span starts from.
typedef struct Suspect {
    Span span;
    const Judgement *finding;
    Values sources; // those that are captured
    Values weights; // those that were learnt, and are not
} Suspect;

// run.c
// Gives a finding the run's cause, if it has one, and the verdict that goes with that.
void explain_by_run(Inquiry *inquiry, Judgement *j);
// After the last of them.
void inquiry_close(Inquiry *inquiry);
// Whether it is training mode or a stale tensor, which spoil all numbers as other weights do.
bool is_of_mode_or_step(const Cause *cause);
// The exact value, on the host, with its full budget or with none. The caller releases it.
Held *exact_value_of(Span *span, bool with_budget);

// recorded.c: by what the capture's metadata says of the run.
Cause cause_from_checksums(Inquiry *inquiry, const Suspect *s);
// After that: whether they show all of its weights to be the graph's.
bool checksums_agree(Inquiry *inquiry, const Suspect *s);
Cause cause_from_training_mode(Inquiry *inquiry, const Suspect *s);
// The key without a value that comes next after the value's own, or NULL.
const Key *key_after(Inquiry *inquiry, const Value *value);

// The rest go by the numbers alone.
// dropout.c
Cause cause_from_dropout(Inquiry *inquiry, Suspect *s);

// other_weights.c
Cause cause_from_other_weights(Inquiry *inquiry, Suspect *s);
// Once the weights are known to differ, lost bits that nothing has confirmed are not believed.
void withdraw_lost_bits(Inquiry *inquiry);

// stale.c
Cause cause_from_other_step(Inquiry *inquiry, Suspect *s);
Cause cause_from_other_value(Inquiry *inquiry, const Suspect *s);
