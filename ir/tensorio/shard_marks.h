// How a capture says that it is whole. The first key of each shard's metadata is a mark:
//
//     "irlens.shard": "ENDING IDENTITY STEP NUMBER"
//
// IDENTITY is drawn at random for each capture. ENDING says what comes after the shard. A shard is
// written as "open", and the writer overwrites those four letters once it knows:
//
//     more   another shard of the step        step   the next step
//     done   nothing: the capture ended well  fail   the step raised, or could not be recorded
//
// So the shards form a chain, in which a reader finds any link that is missing, and a capture that
// was killed ends in "open". `irlens.save` has no end while its process lives, and holds a lock on
// its last shard to say so. Files without a mark are taken as they are.
#pragma once

#include "ir/tensorio/tensor_steps.h"

#define SHARD_MARK_KEY "irlens.shard"
#define CAPTURE_KIND "capture" // of OutputFolder

enum { IDENTITY_DIGITS = 16 };

typedef enum Ending { ENDING_OPEN, ENDING_MORE, ENDING_STEP, ENDING_DONE, ENDING_FAIL } Ending;

typedef struct ShardMark {
    Ending ending;
    char identity[IDENTITY_DIGITS + 1];
    size_t step, number;
    // Of one that was read:
    const char *file;
    TensorSet *set;
} ShardMark;

typedef VEC(ShardMark) ShardMarks;

const char *shard_name(Arena *arena, size_t number);
const char *shard_mark_text(Arena *arena, const ShardMark *mark);
bool shard_mark_parse(const char *text, ShardMark *mark);
// Overwrites the ending in a shard that we wrote.
bool shard_set_ending(const char *path, Ending ending, Error *error);

// Notes what is missing as omissions. Fails if the shards are of different captures.
bool shard_marks_follow(const ShardMarks *marks, TensorSteps *steps, bool wants_every_step,
                        Error *error);
