// An arena hands out the next bytes of its latest chunk. Chunks double in size up to a limit, and a
// large allocation gets a chunk of its own. Nothing is freed alone and nothing moves, so a pointer
// holds until arena_free. An array that grows leaves its old items behind.
#define _DEFAULT_SOURCE // NOLINT: for madvise

#include "ir/base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { FIRST_CHUNK = 32 << 10, HUGE_PAGE = 2 << 20, LARGEST_CHUNK = 2 * HUGE_PAGE };

#ifdef __SANITIZE_ADDRESS__
static const size_t LARGE = 0; // one block per allocation, so that the sanitizer sees each overrun
#else
static const size_t LARGE = FIRST_CHUNK / 4; // gets a chunk of its own
#endif

typedef struct ArenaChunk {
    struct ArenaChunk *previous;
    alignas(max_align_t) char bytes[];
} ArenaChunk;

typedef struct ArenaCleanup {
    struct ArenaCleanup *previous;
    void (*release)(void *);
    void *object;
} ArenaCleanup;

static void (*exhaustion_handler)(void);

void memory_on_exhaustion(void (*handler)(void))
{
    exhaustion_handler = handler;
}

_Noreturn void memory_exhausted(void)
{
    if (exhaustion_handler)
        exhaustion_handler();
    abort();
}

void *memory_resize(void *block, size_t size)
{
    void *resized = realloc(block, size ? size : 1);
    if (!resized)
        memory_exhausted();
    return resized;
}

void memory_prefer_huge_pages(void *block, size_t size)
{
    size_t skipped = -(uintptr_t)block % HUGE_PAGE;
    if (block && size >= skipped + HUGE_PAGE)
        madvise((char *)block + skipped, size - skipped, MADV_HUGEPAGE);
}

static char *add_chunk(Arena *arena, size_t size)
{
    size += sizeof(ArenaChunk);
    void *block = size < HUGE_PAGE ? memory_resize(NULL, size) : NULL;
    if (!block && posix_memalign(&block, HUGE_PAGE, size) != 0)
        memory_exhausted();
    memory_prefer_huge_pages(block, size);
    ArenaChunk *chunk = block;
    chunk->previous = arena->chunks;
    arena->chunks = chunk;
    return chunk->bytes;
}

void *arena_alloc(Arena *arena, size_t count, size_t size)
{
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        memory_exhausted();
    if (bytes >= LARGE)
        return memset(add_chunk(arena, bytes), 0, bytes);

    size_t padded = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!arena->next || padded > arena->room) {
        arena->chunk_size = arena->next ? MIN(2 * arena->chunk_size, LARGEST_CHUNK) : FIRST_CHUNK;
        arena->room = arena->chunk_size - sizeof(ArenaChunk);
        arena->next = add_chunk(arena, arena->room);
    }
    char *block = arena->next;
    arena->next += padded;
    arena->room -= padded;
    return memset(block, 0, bytes);
}

void *arena_copy(Arena *arena, const void *source, size_t size)
{
    void *copy = arena_alloc(arena, size, 1);
    return size ? memcpy(copy, source, size) : copy;
}

char *arena_substring(Arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1, 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_string(Arena *arena, const char *text)
{
    return arena_substring(arena, text, strlen(text));
}

char *arena_format(Arena *arena, const char *format, ...)
{
    char brief[256];
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(brief, sizeof brief, format, arguments) + 1;
    va_end(arguments);
    if (size <= sizeof brief)
        return arena_copy(arena, brief, size);

    char *text = arena_alloc(arena, size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_grow(Arena *arena, void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    *capacity = count ? 2 * count : 2;
    void *grown = arena_alloc(arena, *capacity, size);
    return count ? memcpy(grown, items, count * size) : grown;
}

void sort_items(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count)
        qsort(items, count, size, compare);
}

void arena_defer(Arena *arena, void (*release)(void *), void *object)
{
    ArenaCleanup *cleanup = NEW(arena, ArenaCleanup);
    *cleanup = (ArenaCleanup){arena->cleanups, release, object};
    arena->cleanups = cleanup;
}

static void free_other(void *arena)
{
    arena_free(arena);
}

void arena_own(Arena *arena, Arena *other)
{
    arena_defer(arena, free_other, other);
}

void arena_free(Arena *arena)
{
    for (ArenaCleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->previous)
        cleanup->release(cleanup->object);
    ArenaChunk *chunk = arena->chunks;
    *arena = (Arena){0};
    for (ArenaChunk *previous = NULL; chunk; chunk = previous) {
        previous = chunk->previous;
        free(chunk);
    }
}
