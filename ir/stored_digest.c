#include "ir/stored_digest.h"

#include "ir/base/mapping.h"
#include "ir/base/parallel.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <xxhash.h>

enum { PIECE_BYTES = 8 << 20 }; // large enough that releasing each costs nothing

// False for lack of memory, which the task of a parallel loop may not act on.
static bool digest_bytes(Bytes bytes, uint64_t seed, uint64_t *digest)
{
    XXH3_state_t *state = XXH3_createState();
    if (!state)
        return false;
    XXH3_64bits_reset_withSeed(state, seed);
    while (bytes.size) {
        Bytes piece = {bytes.start, MIN(bytes.size, PIECE_BYTES)};
        XXH3_64bits_update(state, piece.start, piece.size);
        mapping_release(piece);
        bytes = bytes_after(bytes, piece.size);
    }
    *digest = XXH3_64bits_digest(state);
    XXH3_freeState(state);
    return true;
}

uint64_t bytes_digest(Bytes bytes, uint64_t seed)
{
    uint64_t digest = 0;
    if (!digest_bytes(bytes, seed, &digest))
        memory_exhausted();
    return digest;
}

typedef struct Digesting {
    const Data *const *tensors;
    uint64_t *digests;
    atomic_bool lacks_memory;
} Digesting;

static void digest_tensors(void *context, int64_t begin, int64_t end)
{
    Digesting *job = context;
    for (int64_t i = begin; i < end; i++) {
        const View *view = &job->tensors[i]->view;
        ByteRange range = shape_count(&view->shape) ? view_byte_range(view) : (ByteRange){0};
        Bytes bytes = {(const uint8_t *)view->base + range.first,
                       (size_t)(range.end - range.first)};
        size_t stride_bytes = (size_t)view->shape.rank * sizeof *view->strides;
        uint64_t seed = view_is_packed(view) ? 0 : XXH3_64bits(view->strides, stride_bytes);
        if (!digest_bytes(bytes, seed, &job->digests[i]))
            job->lacks_memory = true;
    }
}

void data_stored_digests(const Data *const *tensors, size_t count, int threads, uint64_t *digests)
{
    Digesting job = {tensors};
    job.digests = digests;
    parallel_for(threads, (int64_t)count, 1, digest_tensors, &job);
    if (job.lacks_memory)
        memory_exhausted();
}

uint64_t data_stored_digest(const Data *data)
{
    uint64_t digest = 0;
    data_stored_digests(&data, 1, 1, &digest);
    return digest;
}

const char *digest_spelt(Arena *arena, uint64_t digest)
{
    return arena_format(arena, "%0*" PRIx64, DIGEST_DIGITS, digest);
}

bool digest_parse(const char *text, uint64_t *digest)
{
    if (strlen(text) != DIGEST_DIGITS || strspn(text, "0123456789abcdef") != DIGEST_DIGITS)
        return false;
    *digest = strtoull(text, NULL, 16);
    return true;
}
