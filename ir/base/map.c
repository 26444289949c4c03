// The entries lie in the order in which they came. Only the slots are reached at random, and they
// are small enough for those of 100,000 keys to stay in cache.
#include "ir/base/map.h"

#include <string.h>
#include <xxhash.h>

// A slot is 0 if it is empty. Otherwise the bits under this mask number an entry from 1, and the
// others are those of its key's hash, which spare most collisions a look at the key.
static uint32_t number_mask(const Map *map)
{
    return (uint32_t)(map->capacity - 1);
}

static MapEntry *entry_in(const Map *map, uint32_t slot)
{
    return &map->items[(slot & number_mask(map)) - 1];
}

static uint32_t hash_of(const char *key)
{
    return (uint32_t)XXH3_64bits(key, strlen(key));
}

// The slot that holds `key`, or the empty one where it belongs.
static uint32_t *probe(const Map *map, const char *key, uint32_t hash)
{
    uint32_t mask = number_mask(map);
    for (uint32_t i = hash;; i++) {
        uint32_t *slot = &map->slots[i & mask];
        if (!*slot || ((*slot ^ hash) <= mask && strcmp(entry_in(map, *slot)->key, key) == 0))
            return slot;
    }
}

// It holds NULL if it is new. The map has room for it.
static MapEntry *enter(Map *map, const char *key)
{
    uint32_t hash = hash_of(key), *slot = probe(map, key, hash);
    if (!*slot)
        *slot = (hash & ~number_mask(map)) | (uint32_t)++map->count;
    MapEntry *entry = entry_in(map, *slot);
    entry->key = key;
    return entry;
}

void map_reserve(Arena *arena, Map *map, size_t count)
{
    if (count <= map->capacity / 2)
        return;
    if (count > UINT32_MAX / 4)
        memory_exhausted();
    Map grown = {.capacity = MAX(16, 4 * map->capacity)};
    while (count > grown.capacity / 2)
        grown.capacity *= 2;
    grown.slots = NEW_ARRAY(arena, uint32_t, grown.capacity);
    grown.items = NEW_ARRAY(arena, MapEntry, grown.capacity / 2);
    for (size_t i = 0; i < map->count; i++)
        enter(&grown, map->items[i].key)->value = map->items[i].value;
    *map = grown;
}

static MapEntry *entry_for(Arena *arena, Map *map, const char *key)
{
    map_reserve(arena, map, map->count + 1);
    return enter(map, key);
}

void *map_get(const Map *map, const char *key)
{
    uint32_t slot = map->count ? *probe(map, key, hash_of(key)) : 0;
    return slot ? entry_in(map, slot)->value : NULL;
}

void *map_put(Arena *arena, Map *map, const char *key, const void *value)
{
    MapEntry *entry = entry_for(arena, map, key);
    void *previous = entry->value;
    entry->value = (void *)value;
    return previous;
}

void *map_get_or_new(Arena *arena, Map *map, const char *key, size_t size)
{
    MapEntry *entry = entry_for(arena, map, key);
    return entry->value ? entry->value : (entry->value = arena_alloc(arena, size, 1));
}

void *map_get_or_new_at(Arena *arena, Map *map, uint64_t key, size_t size)
{
    return map_get_or_new(arena, map, arena_format(arena, "%llx", (unsigned long long)key), size);
}

const char *map_intern(Arena *arena, Map *map, const char *string)
{
    const char *kept = map_get(map, string);
    if (!kept) {
        kept = arena_string(arena, string);
        map_put(arena, map, kept, kept);
    }
    return kept;
}

const char *map_claim_name(Arena *arena, Map *taken, const char *wanted)
{
    const char *name = wanted;
    MapEntry *entry = entry_for(arena, taken, wanted);
    for (size_t *last_suffix = entry->value; entry->value; entry = entry_for(arena, taken, name))
        name = arena_format(arena, "%s_%zu", wanted, ++*last_suffix);
    entry->value = NEW(arena, size_t);
    return name;
}
