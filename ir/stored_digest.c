// The digest of a tensor is that of the bytes in which it lies, seeded by its strides if it is not
// packed. So it needs no copy, and says whether a file still holds what it held, and not whether
// two tensors are equal.
#include "ir/stored_digest.h"

#include "ir/base/mapping.h"

#include <inttypes.h>
#include <stdlib.h>

#define XXH_INLINE_ALL // so that its state can lie on the stack: a parallel task may not allocate
#include <xxhash.h>

enum { PIECE_BYTES = 8 << 20 }; // large enough that releasing each costs nothing

uint64_t bytes_digest(Bytes bytes, uint64_t seed)
{
    XXH3_state_t state = {0};
    XXH3_64bits_reset_withSeed(&state, seed);
    while (bytes.size) {
        Bytes piece = {bytes.start, MIN(bytes.size, PIECE_BYTES)};
        XXH3_64bits_update(&state, piece.start, piece.size);
        mapping_release(piece);
        bytes = bytes_after(bytes, piece.size);
    }
    return XXH3_64bits_digest(&state);
}

uint64_t data_stored_digest(const Data *data)
{
    const View *view = &data->view;
    ByteRange range = shape_count(&view->shape) ? view_byte_range(view) : (ByteRange){0};
    Bytes bytes = {(const uint8_t *)view->base + range.first, (size_t)(range.end - range.first)};
    size_t stride_bytes = (size_t)view->shape.rank * sizeof *view->strides;
    return bytes_digest(bytes, view_is_packed(view) ? 0 : XXH3_64bits(view->strides, stride_bytes));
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
