// The layouts that engines usually have, from the shapes alone: any order of axes, with or without
// interleaved pairs; equal parts of a fused or padded row; a shard on each rank; and only the last
// or the first tokens.
//
// They need no numbers, so they also serve for a faulty tensor, which resembles nothing.
#include "judge/layout/layout.h"

#include <assert.h>

enum {
    MOST_PERMUTED_AXES = 4, // batch, heads, tokens and features
    MOST_FUSED_PARTS = 16,  // q|k|v, with up to 14 queries for each key
    FEWEST_REARRANGED = 8   // so few elements could match in some order by chance
};

typedef struct Proposal {
    Arena *arena;
    const Stack *stack;
    Shape wanted, stored; // the second without its axes of 1
    Rows rows;
    int axis, shards, rank_step;
    Layouts found;
} Proposal;

static Shape squeezed(const Shape *shape)
{
    Shape rest = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1)
            rest.dims[rest.rank++] = shape->dims[axis];
    return rest;
}

// How many leading axes have that many elements together, or -1.
static int axes_spanning(const Shape *shape, int64_t count)
{
    for (int axes = 0; axes <= shape->rank; axes++)
        if (shape_span(shape, 0, axes) == count)
            return axes;
    return -1;
}

// Whether merging neighbouring axes of `fine` can give `coarse`.
static bool merges_into(const Shape *fine, const Shape *coarse)
{
    for (int axes = 1; axes < coarse->rank; axes++)
        if (axes_spanning(fine, shape_span(coarse, 0, axes)) < 0)
            return false;
    return true;
}

static void insert_digit(View *digits, int place, int64_t size, int64_t stride)
{
    for (int i = digits->shape.rank++; i > place; i--) {
        digits->shape.dims[i] = digits->shape.dims[i - 1];
        digits->strides[i] = digits->strides[i - 1];
    }
    digits->shape.dims[place] = size;
    digits->strides[place] = stride;
}

// `digits` are of one shard.
static void add(Proposal *p, View digits)
{
    if (p->shards > 1)
        insert_digit(&digits, axes_spanning(&digits.shape, shape_span(&p->wanted, 0, p->axis)),
                     p->shards, p->rank_step * p->stack->size);
    PUSH(p->arena, p->found, ((Layout){digits, p->rows}));
}

static void add_with_pairs(Proposal *p, View digits)
{
    add(p, digits);
    int last = digits.shape.rank - 1;
    if (last < 1 || digits.shape.dims[last] % 2 || digits.shape.dims[last] < 4 ||
        (p->shards > 1 && last == 1 && p->axis == p->wanted.rank - 1))
        return;
    digits.shape.dims[last] /= 2;
    digits.strides[last] *= 2;
    insert_digit(&digits, last, 2, digits.strides[last] / 2);
    add(p, digits);
}

// Steps through all permutations in lexicographic order. False after the last.
static bool next_order(int *order, int count)
{
    int pivot = count - 2, larger = count - 1;
    while (pivot >= 0 && order[pivot] > order[pivot + 1])
        pivot--;
    if (pivot < 0)
        return false;
    while (order[larger] < order[pivot])
        larger--;
    int before[MAX_RANK];
    memcpy(before, order, sizeof before);
    order[pivot] = before[larger];
    before[larger] = before[pivot];
    for (int i = pivot + 1; i < count; i++)
        order[i] = before[count + pivot - i];
    return true;
}

// The shape with more axes is permuted, and must then merge into the other.
static void add_orders(Proposal *p, const Shape *shard)
{
    bool stored_is_finer = p->stored.rank > shard->rank;
    const Shape *fine = stored_is_finer ? &p->stored : shard;
    const View plain = view_packed(NULL, DTYPE_F32, fine);
    bool may_permute = fine->rank <= MOST_PERMUTED_AXES && p->stack->size >= FEWEST_REARRANGED;
    int order[MAX_RANK] = {0};
    for (int i = 0; i < fine->rank; i++)
        order[i] = i;
    do {
        View permuted = plain, digits = plain;
        for (int i = 0; i < fine->rank; i++) {
            permuted.shape.dims[i] = fine->dims[order[i]];
            permuted.strides[i] = plain.strides[order[i]];
        }
        for (int i = 0; i < fine->rank; i++)
            digits.strides[order[i]] = shape_span(&permuted.shape, i + 1, fine->rank);
        if (merges_into(&permuted.shape, stored_is_finer ? shard : &p->stored))
            (may_permute ? add_with_pairs : add)(p, stored_is_finer ? permuted : digits);
    } while (may_permute && next_order(order, fine->rank));
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

// Each stored row is longer than a wanted one.
static void add_parts_of_rows(Proposal *p, const Shape *shard)
{
    assert(shard->rank && shard->dims[shard->rank - 1] > 1);
    int64_t width = shard->dims[shard->rank - 1], rows = shape_count(shard) / width,
            stored_width = p->stack->size / rows, step = common_divisor(stored_width, width);
    int leading = axes_spanning(&p->stored, rows);
    if (leading < 0 || (rows == 1 && p->stored.rank > 1))
        return;
    View digits = view_packed(NULL, DTYPE_F32, shard);
    for (int axis = 0; axis < shard->rank - 1; axis++)
        digits.strides[axis] = digits.strides[axis] / width * stored_width;
    step = stored_width / step > MOST_FUSED_PARTS ? stored_width - width : step;
    for (; digits.offset + width <= stored_width; digits.offset += step)
        add(p, digits);
}

// Unless they are padded, those are shards, which the ranks' own stack has.
static bool has_equal_pieces(const Stack *stack)
{
    const View *pieces = stack->pieces.views;
    return pieces && shapes_equal(&pieces->shape, &pieces[stack->pieces.count - 1].shape);
}

static void add_for_shard(Proposal *p)
{
    Shape shard = p->wanted;
    if (p->shards > 1)
        shard.dims[p->axis] /= p->shards;
    shard = squeezed(&shard);
    if (shape_count(&shard) == p->stack->size && !has_equal_pieces(p->stack))
        add_orders(p, &shard);
    if (shape_count(&shard) >= p->stack->size || shape_count(&shard) < FEWEST_REARRANGED)
        return;
    if (!has_equal_pieces(p->stack))
        add_parts_of_rows(p, &shard);
    // Tokens that are both left out and padded would fit anywhere.
    if (p->rows.count > 1 || (p->rows.count && p->stored.rank > shard.rank))
        return;
    Layouts padded = layouts_padded(p->arena, &shard, &p->stored);
    EACH (layout, padded)
        add_with_pairs(p, layout->digits);
}

// Ranks that hold the same shard are neighbours, so the shards may be of every other rank.
static void add_for_rows(Proposal *p, const Shape *whole, Rows rows)
{
    int ranks = p->stack->is_sum ? 1 : p->stack->count;
    p->rows = rows;
    p->wanted = shape_of_rows(whole, rows);
    p->shards = 1;
    add_for_shard(p);
    for (p->shards = ranks; p->shards > 1; p->shards--)
        for (p->axis = whole->rank; p->axis-- > 0;)
            for (p->rank_step = 1;
                 p->wanted.dims[p->axis] % p->shards == 0 && (p->shards - 1) * p->rank_step < ranks;
                 p->rank_step++)
                add_for_shard(p);
}

Layouts layouts_proposed(Arena *arena, const Shape *wanted, const Stack *stack)
{
    Proposal p = {arena, stack, .stored = squeezed(&stack->views->shape)};
    // An interleaved shard takes two more digits, and its cut one more axis.
    if (MAX(wanted->rank, stack->views->shape.rank) + 3 > MAX_RANK || !shape_count(wanted))
        return p.found;
    add_for_rows(&p, wanted, (Rows){0});
    if (wanted->rank < 2 || !p.stored.rank)
        return p.found;
    int64_t tokens = wanted->dims[wanted->rank - 2], per_token = shape_count(wanted) / tokens,
            leading = shape_span(wanted, 0, wanted->rank - 2),
            stored_rows = shape_span(&p.stored, 0, p.stored.rank - 1);
    int64_t by_count = stack->size % per_token ? 0 : stack->size / per_token,
            by_rows = stored_rows % leading ? 0 : stored_rows / leading;
    const int64_t counts[] = {by_count, by_rows == by_count ? 0 : by_rows};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        if (counts[i] > 0 && counts[i] < tokens)
            add_for_rows(&p, wanted, (Rows){tokens - counts[i], counts[i]});
        // The first token alone, where the last is meant, is a fault that ports do have.
        if (counts[i] > 1 && counts[i] < tokens && stack->count == 1)
            add_for_rows(&p, wanted, (Rows){0, counts[i]});
    }
    return p.found;
}

Layout layout_as_it_is(const Shape *wanted)
{
    return (Layout){view_packed(NULL, DTYPE_F32, &(Shape){1, {shape_count(wanted)}})};
}
