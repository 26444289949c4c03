// Bounding how much of the mapped files stays resident. A search tree says whether an address is in
// a mapping of ours, and a short list holds the granules that were read last. One that drops off
// its end is given back to the system, which reads it again if it is needed. One mutex guards both.
#define _DEFAULT_SOURCE // NOLINT: for madvise, as posix_madvise releases nothing

#include "ir/base/mapping.h"

#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// The kernel maps the neighbours of a page with it, up to a huge page's worth.
enum { GRANULE = 2 << 20, RESIDENT_GRANULES = 64, WORTH_RELEASING = 64 << 10 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *mappings;                    // a search tree of Bytes
static Bytes resident[RESIDENT_GRANULES]; // the latest first
static atomic_long mapping_count;

static uintptr_t begin_of(Bytes bytes)
{
    return (uintptr_t)bytes.start;
}

static uintptr_t end_of(Bytes bytes)
{
    return begin_of(bytes) + bytes.size;
}

// Those that overlap are equal.
static int compare_places(const void *first, const void *second)
{
    const Bytes *a = first, *b = second;
    return (begin_of(*a) >= end_of(*b)) - (end_of(*a) <= begin_of(*b));
}

static const Bytes *mapping_around(Bytes part)
{
    const Bytes *const *found = part.size ? tfind(&part, &mappings, compare_places) : NULL;
    return found ? *found : NULL;
}

static Bytes part_of(const Bytes *mapping, uintptr_t begin, uintptr_t end)
{
    begin = MAX(begin, begin_of(*mapping));
    return (Bytes){mapping->start + (begin - begin_of(*mapping)),
                   MIN(end, end_of(*mapping)) - begin};
}

static void release(Bytes pages)
{
    if (pages.size)
        madvise((void *)pages.start, pages.size, MADV_DONTNEED);
}

static void unmap(void *context)
{
    const Bytes *mapping = context;
    pthread_mutex_lock(&lock);
    tdelete(mapping, &mappings, compare_places);
    for (int i = 0; i < RESIDENT_GRANULES; i++)
        if (compare_places(&resident[i], mapping) == 0)
            resident[i] = (Bytes){0};
    pthread_mutex_unlock(&lock);
    munmap((void *)mapping->start, mapping->size);
    mapping_count--;
}

static long allowed_mappings = 65530; // Linux's default

static void read_allowed_mappings(void)
{
    char text[32] = "";
    int descriptor = open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    if (read(descriptor, text, sizeof text - 1) > 0)
        allowed_mappings = strtol(text, NULL, 10);
    close(descriptor);
}

// An eighth is left for memory, threads and libraries, which are mappings too.
bool mappings_are_spent(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_allowed_mappings);
    return mapping_count >= allowed_mappings - allowed_mappings / 8;
}

bool mapping_open(Arena *arena, int descriptor, size_t size, Bytes *bytes)
{
    Bytes *mapping = NEW(arena, Bytes);
    void *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (start == MAP_FAILED)
        return false;
    *bytes = *mapping = (Bytes){start, size};
    mapping_count++;
    arena_defer(arena, unmap, mapping);
    pthread_mutex_lock(&lock);
    bool is_listed = tsearch(mapping, &mappings, compare_places);
    pthread_mutex_unlock(&lock);
    if (!is_listed)
        memory_exhausted();
    return true;
}

static void move_to_front(Bytes granule)
{
    size_t place = 0;
    while (place + 1 < RESIDENT_GRANULES && resident[place].start != granule.start)
        place++;
    if (resident[place].start != granule.start)
        release(resident[place]);
    memmove(resident + 1, resident, place * sizeof *resident);
    resident[0] = granule;
}

void mapping_note_read(Bytes part)
{
    pthread_mutex_lock(&lock);
    const Bytes *mapping = mapping_around(part);
    if (mapping) {
        part = part_of(mapping, begin_of(part), end_of(part));
        for (uintptr_t at = begin_of(part) / GRANULE * GRANULE; at < end_of(part); at += GRANULE)
            move_to_front(part_of(mapping, at, at + GRANULE));
    }
    pthread_mutex_unlock(&lock);
}

void mapping_release(Bytes part)
{
    if (part.size < WORTH_RELEASING) {
        mapping_note_read(part);
        return;
    }
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    pthread_mutex_lock(&lock);
    const Bytes *mapping = mapping_around(part);
    part = mapping ? part_of(mapping, begin_of(part) / page * page, end_of(part)) : (Bytes){0};
    pthread_mutex_unlock(&lock);
    release(part);
}
