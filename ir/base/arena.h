// Arenas: memory that is freed all at once, and the growable arrays that live in it.
//
// These allocations hold bookkeeping, never computed tensors, and do not return NULL: when memory
// runs out they call the handler that the program installed.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
// -1, 0 or 1, as a sort wants to know of two numbers.
#define ORDER_OF(a, b) (((a) > (b)) - ((a) < (b)))

// Zero-initialise one to make it.
typedef struct Arena {
    struct ArenaChunk *chunks;
    struct ArenaCleanup *cleanups;
    char *next;
    size_t room, chunk_size;
} Arena;

// `handler` must not return. Without one, running out of memory aborts. It may jump away, so
// the task of a parallel loop must not come here.
void memory_on_exhaustion(void (*handler)(void));
__attribute__((noreturn)) void memory_exhausted(void);
// realloc that does not return NULL.
void *memory_resize(void *block, size_t size);
// On small pages, a large graph or tensor spends much of its time on page faults and TLB misses.
void memory_prefer_huge_pages(void *block, size_t size);

// Zeroed, and aligned for any type.
void *arena_alloc(Arena *arena, size_t count, size_t size);
void *arena_copy(Arena *arena, const void *source, size_t size);
char *arena_string(Arena *arena, const char *text);
char *arena_substring(Arena *arena, const char *text, size_t length);
PRINTF_LIKE(2, 3) char *arena_format(Arena *arena, const char *format, ...);
// Calls `release(object)` when the arena is freed, latest first.
void arena_defer(Arena *arena, void (*release)(void *), void *object);
// Frees `other` along with the arena. Whatever holds `other` must last until then.
void arena_own(Arena *arena, Arena *other);
// Leaves the arena empty and ready for more, unless it lay in its own memory.
void arena_free(Arena *arena);

#define NEW_ARRAY(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))
#define NEW(arena, type) NEW_ARRAY(arena, type, 1)

#define VEC(type)        \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

void *arena_grow(Arena *arena, void *items, size_t count, size_t *capacity, size_t size);

// `item` must not itself push to `vec`.
#define PUSH(arena, vec, item)                                                              \
    ((vec).items =                                                                          \
         arena_grow(arena, (vec).items, (vec).count, &(vec).capacity, sizeof *(vec).items), \
     (vec).items[(vec).count] = (item), (void)(vec).count++)

// qsort, for which an empty array may be NULL.
void sort_items(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
#define SORT(vec, compare) \
    sort_items((void *)(vec).items, (vec).count, sizeof *(vec).items, compare)

// Runs with `it` pointing at each item in turn.
#define EACH(it, vec) \
    for (__typeof__(*(vec).items) *it = (vec).items; it && it < (vec).items + (vec).count; it++)
