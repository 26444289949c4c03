// The elements of an original weight.
//
// Weights of one scale and about one size are windows on one pool of random numbers, each at the
// offset that its name gives. No two have one offset, so they differ in every place as if they had
// been drawn apart. A model of any depth then costs about as much as one of its layers.
#include "judge/weights/originals.h"

#include "ir/diff/digest.h"
#include "runtime/inputs.h"

// The offsets in a pool. A part of one weight is that of another only if their offsets differ by
// just the distance between the parts, which for two parts is one chance in so many.
enum { OFFSETS = 1 << 20 };
enum { LEVELS = 1 << 16 };      // that a float may take, so that one hash gives four elements
enum { QUANTISED_LEVELS = 16 }; // of a byte that indexes nothing; more would soon overflow f16

static void fill(char *pool, int64_t count, DType dtype, WeightScale scale, uint64_t stream)
{
    Arena scratch = {0};
    size_t size = (size_t)dtype_size(dtype, 1);
    char *levels = arena_alloc(&scratch, LEVELS, size);
    for (int level = 0; level < LEVELS; level++)
        element_store(levels, level, dtype,
                      float_cell(scale.centre + scale.reach * ((2.0 * level + 1) / LEVELS - 1)));
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; i++, bits /= LEVELS) {
        bits = i % 4 ? bits : digest_mix(digest_mix(stream, (uint64_t)i), 0);
        switch (size) { // so that each copy is one move
        case 2: memcpy(pool + 2 * i, levels + 2 * (bits % LEVELS), 2); break;
        case 4: memcpy(pool + 4 * i, levels + 4 * (bits % LEVELS), 4); break;
        default: memcpy(pool + size * (size_t)i, levels + size * (bits % LEVELS), size);
        }
    }
    arena_free(&scratch);
}

static int64_t window_of(WeightStore *store, uint64_t identity)
{
    for (uint64_t offset = identity % OFFSETS, tries = 0;; offset = (offset + 1) % OFFSETS) {
        uint64_t *owner = map_get_or_new_at(&store->arena, &store->windows, offset, sizeof *owner);
        *owner = *owner ? *owner : identity;
        if (*owner == identity || ++tries == OFFSETS)
            return (int64_t)offset;
    }
}

static const Data *draw_floats(const WeightLoan *loan, const Original *original, DType dtype,
                               uint64_t identity)
{
    WeightStore *store = loan->store;
    DType part = dtype_part(dtype);
    WeightScale scale = weight_scale(original->use, &original->shape);
    int64_t count =
        (shape_count(&original->shape) / OFFSETS + 2) * OFFSETS * (part == dtype ? 1 : 2);
    uint64_t stream =
        digest_mix(digest_mix(digest_mix(loan->seed, (uint64_t)count), float_cell(scale.centre).u),
                   float_cell(scale.reach).u);
    char **pool =
        map_get_or_new_at(&store->arena, &store->pools, digest_mix(stream, part), sizeof *pool);
    if (!*pool) {
        *pool = arena_alloc(&store->arena, (size_t)dtype_size(part, count), 1);
        fill(*pool, count, part, scale, stream);
    }
    Data *data = NEW(&store->arena, Data);
    data->view =
        view_packed(*pool + dtype_size(dtype, window_of(store, identity)), dtype, &original->shape);
    return data;
}

const Data *original_draw(const WeightLoan *loan, const Original *original)
{
    DType dtype = original->weight->data->view.dtype;
    if (!dtype_is_real(dtype_part(dtype)) || dtype_traits(dtype).bits < 8 ||
        !shape_is_static(&original->shape) || !shape_validate(&original->shape, &(Error){0}) ||
        shape_count(&original->shape) > MAX_GENERATED_ELEMENTS)
        return NULL;
    uint64_t identity = digest_mix(loan->seed, string_digest(original->recipe));
    if (dtype_is_float(dtype_part(dtype)))
        return draw_floats(loan, original, dtype, identity);
    Dim bound = index_bound(original->model, loan->backend, original->weight);
    if (!dim_is_known(bound) || !bound)
        bound = dtype_is_integer(dtype) && dtype_traits(dtype).bits == 8 ? QUANTISED_LEVELS : 0;
    WeightStore *store = loan->store;
    const Data **data =
        map_get_or_new_at(&store->arena, &store->made,
                          digest_mix(digest_mix(identity, dtype), (uint64_t)bound), sizeof *data);
    if (!*data)
        *data = data_random(&store->arena, dtype, &original->shape, identity, bound);
    return *data;
}
