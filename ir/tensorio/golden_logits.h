// MAX's golden logits: for each prompt, the logits of each step and the token that was chosen.
//
// The goldens of an embedding model have one array for each prompt instead. Those are read as any
// file of tensors is, each under its prompt.
#pragma once

#include "ir/data.h"

typedef struct GoldenStep {
    View logits;
    bool is_normalised; // they are log-probabilities, which are all that vLLM gives
    int64_t token;      // -1 if the file does not say
} GoldenStep;

typedef struct GoldenPrompt {
    const char *name; // the prompt, with _1, _2 and so on after it when it is repeated
    VEC(GoldenStep) steps;
} GoldenPrompt;

// Zero-initialise one to make it.
typedef struct GoldenLogits {
    VEC(GoldenPrompt *) prompts;
    Map by_name;
} GoldenLogits;

bool golden_logits_recognise(Bytes bytes);
// What is read lives in `arena`.
bool golden_logits_read(Arena *arena, Bytes bytes, GoldenLogits *golden, Error *error);
