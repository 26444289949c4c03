// Where in the capture a key's elements lie: under which of its own keys, and on which rank.
#pragma once

#include "judge/bind/match.h"

typedef VEC(int) Ranks;

// Of a sum, only the first term counts.
typedef struct Origins {
    VEC(const char *) keys;  // the capture's own
    const int32_t *places;   // among those, of each element in row-major order; NULL for one key
    bool are_shares;         // they are on several ranks, and no element is a sum over ranks
    VEC(const char *) terms; // the first key of each term of a sum over ranks
} Origins;

Origins origins_of(Arena *arena, const Key *key);
// What its binding gives if the other ranks' tensors are zero; or NULL.
const Data *term_of_rank(Arena *arena, const Key *key, int rank);
// The capture's own key that its binding reads first, or else its name.
const char *key_first_read(const Key *key);
// NO_RANK unless all of it is on one.
int key_rank(const Key *key);
// Whether the rank holds the key, or another with the same elements.
bool key_is_on_rank(const Key *key, int rank);
// Keeps them in order, each once, and leaves out NO_RANK.
void ranks_add(Arena *arena, Ranks *ranks, int rank);
// Those for which key_is_on_rank holds.
void ranks_add_of_key(Arena *arena, Ranks *ranks, const Key *key);

static inline const char *origin_at(const Origins *origins, int64_t position)
{
    return origins->keys.items[origins->places ? origins->places[position] : 0];
}

// Whether the next key of its value is a replica that another rank made for itself, and not
// something that was made of this one.
static inline bool is_followed_by_replica(const Key *key)
{
    return key->next && key_rank(key->next) != key_rank(key);
}
