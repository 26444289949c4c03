// The orders that values have been found to fit. What is computed later starts from those.
#pragma once

#include "runtime/tensor/ties.h"

// Set the arena, and zero the rest, to make one.
typedef struct TieMemory {
    Chooser chooser; // is first, so that it can find the rest
    Arena *arena;
    VEC(struct FoundOrder) orders;
} TieMemory;

// Equal for ties that have the same choices.
uint64_t tie_digest(const Tie *tie);
// `taken` has an answer for each of `count` choices.
void ties_remember(TieMemory *memory, uint64_t digest, const int64_t *taken, size_t count);
// A chooser that takes what is remembered. NULL if nothing is, or there is no memory.
Chooser *ties_recall(TieMemory *memory);
