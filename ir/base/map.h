// A hash map from strings to pointers, in an arena. It borrows its keys.
#pragma once

#include "ir/base/arena.h"

#include <stdint.h>

typedef struct MapEntry {
    const char *key;
    void *value;
} MapEntry;

// Zero-initialise one to make it. EACH goes through the entries in the order in which they came, as
// long as no key is added meanwhile.
typedef struct Map {
    MapEntry *items;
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
// What the key holds, or else `size` new bytes of zeroes, which it holds from now on.
void *map_get_or_new(Arena *arena, Map *map, const char *key, size_t size);
// The same with a number for the key.
void *map_get_or_new_at(Arena *arena, Map *map, uint64_t key, size_t size);
// The one copy of `string` that `map` keeps in `arena`.
const char *map_intern(Arena *arena, Map *map, const char *string);
// Claims `wanted` in `taken`, or else the first free one of `wanted_1`, `wanted_2`, ...
const char *map_claim_name(Arena *arena, Map *taken, const char *wanted);
