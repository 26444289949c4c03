// How far two rows of logits are apart, as distributions over tokens. `b` is the reference.
#pragma once

#include "ir/type.h"

// MAX's, for the KL divergence and for 1 - cosine alike.
#define LOGITS_THRESHOLD 1e-3
enum { LOGITS_TOP_K = 10 };

typedef struct LogitsRule {
    double kl, cosine_distance; // the most that passes
    int64_t top_k;
} LogitsRule;

// Each of these fails a row whatever its measures are. After the first two there are none.
typedef enum LogitsFlaw {
    LOGITS_SOUND,
    LOGITS_NOT_FINITE, // a NaN or +inf
    LOGITS_NO_TOKEN,   // every logit of a side is masked
    LOGITS_VOCABULARY, // one side has more tokens, and does not mask them
    LOGITS_MASKS,      // a logit is -inf on one side only
} LogitsFlaw;

typedef struct LogitsScore {
    LogitsFlaw flaw;
    bool passed;
    double kl, cosine, overlap; // over the tokens that both have; NaN if not measured
    int64_t tokens[2];          // the likeliest in a and in b, or -1
} LogitsScore;

// Scores a row along the last axis of each. Their elements are floats.
LogitsScore logits_score(const View *a, int64_t a_row, const View *b, int64_t b_row,
                         LogitsRule rule);
// The log-softmax of each row, in `arena`. A row that has a flaw is left with it.
View logits_normalised(Arena *arena, const View *logits);
