// A layout as a reshape, a slice and a permutation of each rank's tensor.
//
// The digits' strides and the stored axes' together give the shape to slice, so a binding keeps the
// axes that the engine's author knows, and splits one only where a digit needs that.
#include "judge/layout/layout.h"

Shape shape_of_rows(const Shape *whole, Rows rows)
{
    Shape shape = *whole;
    if (rows.count)
        shape.dims[shape.rank - 2] = rows.count;
    return shape;
}

View view_of_rows(View whole, Rows rows)
{
    if (rows.count) {
        whole.offset += rows.start * whole.strides[whole.shape.rank - 2];
        whole.shape.dims[whole.shape.rank - 2] = rows.count;
    }
    return whole;
}

Subscript subscript_of_rows(const Shape *whole, Rows rows)
{
    Subscript subscript = {.count = whole->rank - 1, .before_ellipsis = whole->rank - 1};
    for (int axis = 0; axis < subscript.count; axis++)
        subscript.ranges[axis] = (AxisRange){0, INT64_MAX, 1};
    AxisRange *tokens = &subscript.ranges[subscript.count - 1];
    if (rows.start)
        tokens->start = -rows.count;
    else
        tokens->end = rows.count;
    return subscript;
}

static bool has_stride(const View *view, int64_t stride)
{
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->strides[axis] == stride)
            return true;
    return false;
}

// A rank's digit must be the first of some wanted axis, for the shards to be joined along that.
static bool find_shards(const View *digits, int digit, const Stack *stack, Cut *cut)
{
    int64_t before = shape_span(&digits->shape, 0, digit), shards = digits->shape.dims[digit];
    for (cut->axis = 0; cut->shards == 1 && cut->axis < cut->shard.rank; cut->axis++)
        if (shape_span(&cut->shard, 0, cut->axis) == before &&
            cut->shard.dims[cut->axis] % shards == 0) {
            cut->shard.dims[cut->axis] /= shards;
            cut->shards = (int)shards;
            cut->rank_step = (int)(digits->strides[digit] / stack->size);
            return true;
        }
    return false;
}

// The digits within one tensor. Neighbours become one, unless a stored axis parts them.
static bool find_inner_digits(const View *digits, const Stack *stack, View *inner, Cut *cut)
{
    *inner = (View){.offset = digits->offset};
    for (int i = 0; i < digits->shape.rank; i++) {
        int64_t size = digits->shape.dims[i], stride = digits->strides[i];
        int last = inner->shape.rank - 1;
        if (size == 1)
            continue;
        if (stride >= stack->size) {
            if (!find_shards(digits, i, stack, cut))
                return false;
            continue;
        }
        if (last >= 0 && inner->strides[last] == size * stride &&
            !has_stride(stack->views, inner->strides[last]))
            inner->shape.dims[last] *= size;
        else
            inner->shape.dims[last = inner->shape.rank++] = size;
        inner->strides[last] = stride;
    }
    int last = inner->shape.rank - 1;
    cut->is_interleaved = last > 0 && inner->shape.dims[last - 1] == 2 &&
                          inner->strides[last] == 2 * inner->strides[last - 1] &&
                          cut->shard.dims[cut->shard.rank - 1] % (2 * inner->shape.dims[last]) == 0;
    return true;
}

// The largest stride below `above` at which an axis must begin, or 0.
static int64_t next_stride(const View *inner, const View *stored, int64_t above)
{
    int64_t next = above > 1;
    for (int i = 0; i < inner->shape.rank; i++)
        next = inner->strides[i] < above ? MAX(next, inner->strides[i]) : next;
    for (int axis = 0; axis < stored->shape.rank; axis++) {
        int64_t stride = stored->strides[axis];
        bool is_spanned = false;
        for (int i = 0; i < inner->shape.rank; i++)
            is_spanned |=
                stride > inner->strides[i] && stride < inner->strides[i] * inner->shape.dims[i];
        next = stride < above && !is_spanned ? MAX(next, stride) : next;
    }
    return next;
}

static bool find_slice(const View *inner, const Stack *stack, int *axis_of, Cut *cut)
{
    const View *stored = stack->views;
    int rank = 0, found = 0;
    for (; rank < stored->shape.rank - 1 && stored->shape.dims[rank] == 1; rank++)
        cut->whole.dims[rank] = cut->size.dims[rank] = 1;
    for (int64_t above = stack->size, stride; (stride = next_stride(inner, stored, above));
         above = stride, rank++) {
        if (rank == MAX_RANK || above % stride)
            return false;
        cut->whole.dims[rank] = above / stride;
        cut->start[rank] = inner->offset % above / stride;
        cut->size.dims[rank] = 1;
        for (int i = 0; i < inner->shape.rank; i++)
            if (inner->strides[i] == stride && cut->size.dims[rank] == 1) {
                cut->size.dims[rank] = inner->shape.dims[i];
                axis_of[i] = rank;
                found++;
            }
        if (cut->start[rank] + cut->size.dims[rank] > cut->whole.dims[rank])
            return false;
    }
    cut->whole.rank = cut->size.rank = rank;
    cut->is_sliced = shape_count(&cut->size) < stack->size;
    return found == inner->shape.rank;
}

bool layout_cut(const Layout *layout, const Shape *wanted, const Stack *stack, Cut *cut)
{
    *cut = (Cut){.shard = shape_of_rows(wanted, layout->rows), .shards = 1};
    View inner;
    int axis_of[MAX_RANK];
    if (!find_inner_digits(&layout->digits, stack, &inner, cut) ||
        !find_slice(&inner, stack, axis_of, cut))
        return false;
    for (int axis = 0; axis < cut->size.rank; axis++)
        if (cut->size.dims[axis] == 1)
            cut->order.dims[cut->order.rank++] = axis;
    for (int i = 0; i < inner.shape.rank; i++) {
        cut->order.dims[cut->order.rank++] = axis_of[i];
        cut->is_permuted |= i > 0 && axis_of[i] < axis_of[i - 1];
    }
    return true;
}

unsigned cut_arrangements(const Cut *cut, const Stack *stack)
{
    // Interleaving alone exchanges just the last two axes of the cut.
    bool is_reordered = false;
    for (int i = 1; i < cut->order.rank - cut->is_interleaved; i++)
        is_reordered |= cut->size.dims[cut->order.dims[i - 1]] > 1 &&
                        cut->order.dims[i] < cut->order.dims[i - 1];
    bool is_unbatched = cut->shard.rank > 1 && cut->shard.dims[0] == 1 &&
                        stack->views->shape.rank < cut->shard.rank;
    return (unsigned)is_reordered << ARRANGED_REORDERED |
           (unsigned)cut->is_interleaved << ARRANGED_INTERLEAVED |
           (unsigned)is_unbatched << ARRANGED_UNBATCHED |
           (unsigned)(cut->shards > 1 || stack->pieces.count) << ARRANGED_SHARDED;
}

static bool cut_has(const Cut *cut, int64_t position)
{
    for (int axis = cut->whole.rank; axis-- > 0;) {
        int64_t place = position % cut->whole.dims[axis] - cut->start[axis];
        if (place < 0 || place >= cut->size.dims[axis])
            return false;
        position /= cut->whole.dims[axis];
    }
    return true;
}

// Of two regular parts that overlap, one has the other's first or last element.
static bool has_corner_of(const Cut *cut, const Cut *other)
{
    int64_t first = 0, last = 0;
    for (int axis = 0; axis < other->whole.rank; axis++) {
        first = first * other->whole.dims[axis] + other->start[axis];
        last = last * other->whole.dims[axis] + other->start[axis] + other->size.dims[axis] - 1;
    }
    return cut_has(cut, first) || cut_has(cut, last);
}

bool cuts_overlap(const Cut *a, const Cut *b)
{
    return has_corner_of(a, b) || has_corner_of(b, a);
}

bool layouts_equal(const Layout *a, const Layout *b)
{
    const View x = view_coalesced(a->digits), y = view_coalesced(b->digits);
    return a->rows.start == b->rows.start && a->rows.count == b->rows.count &&
           x.offset == y.offset && shapes_equal(&x.shape, &y.shape) &&
           !memcmp(x.strides, y.strides, (size_t)x.shape.rank * sizeof *x.strides);
}
