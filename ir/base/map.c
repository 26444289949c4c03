#include "ir/base/map.h"

#include <stdint.h>
#include <string.h>
#include <xxhash.h>

typedef struct MapEntry {
    const char *key;
    void *value;
    uint64_t hash;
} MapEntry;

static uint64_t hash_of(const char *key)
{
    return XXH3_64bits(key, strlen(key));
}

// The entry that holds `key`, or the empty one where it belongs.
static MapEntry *probe(const Map *map, const char *key, uint64_t hash)
{
    for (size_t i = hash;; i++) {
        MapEntry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && strcmp(entry->key, key) == 0))
            return entry;
    }
}

static void grow(Arena *arena, Map *map)
{
    Map old = *map;
    map->capacity = old.capacity ? 4 * old.capacity : 16;
    map->entries = NEW_ARRAY(arena, MapEntry, map->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].key)
            *probe(map, old.entries[i].key, old.entries[i].hash) = old.entries[i];
}

void *map_get(const Map *map, const char *key)
{
    return map->count ? probe(map, key, hash_of(key))->value : NULL;
}

const char *map_next_key(const Map *map, size_t *cursor)
{
    const char *key = NULL;
    while (!key && *cursor < map->capacity)
        key = map->entries[(*cursor)++].key;
    return key;
}

void *map_put(Arena *arena, Map *map, const char *key, const void *value)
{
    if (3 * map->count >= 2 * map->capacity)
        grow(arena, map);
    uint64_t hash = hash_of(key);
    MapEntry *entry = probe(map, key, hash);
    void *previous = entry->value;
    map->count += !entry->key;
    *entry = (MapEntry){key, (void *)value, hash};
    return previous;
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
    size_t *last_suffix = map_get(taken, wanted);
    while (last_suffix && map_get(taken, name))
        name = arena_format(arena, "%s_%zu", wanted, ++*last_suffix);
    map_put(arena, taken, name, NEW(arena, size_t));
    return name;
}
