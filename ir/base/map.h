// A hash map from strings to pointers, in an arena. It borrows its keys.
#pragma once

#include "ir/base/arena.h"

#include <stdint.h>

// Zero-initialise one to make it.
typedef struct Map {
    struct MapEntry *entries;
    size_t count;
    uint32_t *slots;
    size_t capacity; // in slots
} Map;

// Makes room for `count` keys in all, which spares a large map its growing.
void map_reserve(Arena *arena, Map *map, size_t count);
// NULL for a key that is absent.
void *map_get(const Map *map, const char *key);
// Returns what the key held before.
void *map_put(Arena *arena, Map *map, const char *key, const void *value);
// Goes through the keys in the order in which they came, from a `*cursor` of 0. NULL after the
// last.
const char *map_next_key(const Map *map, size_t *cursor);
// The one copy of `string` that `map` keeps in `arena`.
const char *map_intern(Arena *arena, Map *map, const char *string);
// Claims `wanted` in `taken`, or else the first free one of `wanted_1`, `wanted_2`, ...
const char *map_claim_name(Arena *arena, Map *taken, const char *wanted);
