// The names in a capture that say something of the run, beyond those of its values. The Python
// package writes them, and docs/reference/captures.md lets any other tool.
#pragma once

#include "ir/base/text.h"

#include <stdlib.h>

// In its metadata.
#define FRAMEWORK_KEY "framework"
#define ORIGIN_KEY "origin"
#define OUR_ORIGIN "irlens-capture"
#define DEVICE_KEY "device"
#define GRAPH_KEY "graph"
#define RANK_KEY "rank"
#define WORLD_SIZE_KEY "world_size"
#define RUN_KEY "irlens.run"  // any text that the ranks of one run share
#define OUTPUTS_KEY "outputs" // the keys of what the engine returned, as a JSON list in their order
#define NUMBERS_KEY "numbers" // those of an eager model's outputs that were plain numbers, likewise
#define WEIGHTS_KEY "irlens.weights" // a checksum of each weight that an eager model had
// Of its training mode: the keys that came next after a random draw, and those of batch norms.
#define DRAWS_KEY "irlens.draws"
#define BATCH_NORMS_KEY "irlens.batch_norms"

// Of its settings. Those for the operands of products are in judge/score/settings.c.
#define AUTOCAST_KEY "autocast"
#define AUTOCAST_DTYPE_KEY "autocast_dtype"
#define F16_ACCUMULATION_KEY "f16_accumulation"
#define F16_REDUCTION_KEY "f16_reduction"
#define BF16_REDUCTION_KEY "bf16_reduction"
#define WITH_WEIGHTS_KEY "only_with_weights"
#define F16_CACHE_KEY "f16_cache"
#define ATTENTION_REDUCTION_KEY "attention_reduction"

// Recording a value can stop a fusion across it. So a capture also has, after this prefix, each
// output that came out otherwise in a run that recorded nothing else.
#define UNDISTURBED_PREFIX ":undisturbed."
// And after this one, a value that came out otherwise when just a few before it went unrecorded.
// The metadata has their keys under the same name, as a JSON list.
#define NARROWED_PREFIX ":narrowed."

static inline bool is_undisturbed(const char *key)
{
    return starts_with(key, UNDISTURBED_PREFIX) || starts_with(key, NARROWED_PREFIX);
}

// The key of the same value in the recorded run.
static inline const char *recorded_key(const char *key)
{
    return is_undisturbed(key) ? strchr(key, '.') + 1 : key;
}

// A capture of several ranks is one set of tensors, in which each key starts with "rankN/". Only
// the two prefixes above go before that, as in ":undisturbed.rank0/y" and "rank0/:state.count".
enum { NO_RANK = -1, MOST_RANK_DIGITS = 5 };

typedef struct RankedKey {
    int rank;
    const char *name; // the rest
} RankedKey;

static inline RankedKey ranked_key(const char *key)
{
    const char *digits = starts_with(key, "rank") ? key + strlen("rank") : "";
    size_t count = strspn(digits, DECIMAL_DIGITS);
    if (!count || count > MOST_RANK_DIGITS || digits[count] != '/')
        return (RankedKey){NO_RANK, key};
    return (RankedKey){(int)strtol(digits, NULL, 10), digits + count + 1};
}
