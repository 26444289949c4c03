// Finding a layout that no shape suggests, such as q, k and v grouped by head, or a cache with room
// for more tokens.
//
// The wanted tensor's first element is sought along each stored axis. From a place where a few of
// its neighbours follow too, the layout grows by one digit at a time: of all strides that the
// stored shape allows, the one that stays right the longest. A wrong stride fails at its first
// element or two, so the work is small, and does not grow with the number of tokens.
#include "judge/layout/layout.h"

#include "ir/diff/digest.h"

// One element may be some way off, where a sample would be close. One in eight is so by chance.
#define ELEMENT_IS_NEAR 0.15
// A first digit is judged on a handful of elements, which chance can bring near but not so near.
#define DIGIT_IS_SURE 0.01

enum {
    FEWEST_GROWN = 16, // elements; fewer could match by chance
    NEIGHBOURS = 3,
    SAMPLES_OF_A_STEP = 8,
    MOST_ORIGINS = 6,
    MOST_STRIDES = 256,
    UNALIGNED_OFFSETS = 64, // further along a row, a part begins at a multiple of
    ALIGNMENT = 8
};

typedef struct Growth {
    const Wanted *wanted;
    const Stack *stack;
    View stored;   // packed, with the ranks as its first axis
    View in_value; // the digits so far, with their strides in the wanted view,
    View in_stack; // and in the stack
    int axis_of[MAX_RANK];
    int64_t reached[MAX_RANK]; // the last place that they read along each stored axis
    int origins;               // that have been tried
} Growth;

static double distance_at(const Growth *g, int64_t in_value, int64_t in_stack)
{
    const View *view = &g->wanted->view;
    return element_distance(g->wanted, view_at(view, in_value).f, stack_at(g->stack, in_stack));
}

// A digit that is being tried.
typedef struct Digit {
    int stored_axis;
    int64_t step; // along that
    int64_t value_stride, size;
    double distance; // the mean, of its last places
} Digit;

// The mean at its places from `from` on. It is infinite once that cannot be near.
static double distance_of_digit(const Growth *g, Digit digit, int64_t from)
{
    int rank = g->in_value.shape.rank, informative = 0;
    int64_t stride = digit.step * g->stored.strides[digit.stored_axis];
    double total = 0;
    for (uint64_t i = 0; i < SAMPLES_OF_A_STEP; i++) {
        uint64_t draw = digest_mix((uint64_t)digit.size, i);
        int64_t within = (int64_t)(draw % (uint64_t)shape_count(&g->in_value.shape)),
                place = i % 2 ? from + (int64_t)(draw / 2 % (uint64_t)(digit.size - from))
                              : digit.size - 1;
        double distance =
            distance_at(g, view_locate(&g->in_value, rank, within) + place * digit.value_stride,
                        view_locate(&g->in_stack, rank, within) + place * stride);
        if (!isnan(distance) && (total += distance) > ELEMENT_IS_NEAR * (++informative + 2))
            return INFINITY;
    }
    return informative ? total / informative : 0;
}

// Gives it the largest size that divides `rest`, and up to which it is right.
static Digit lengthened(const Growth *g, Digit digit, int64_t rest)
{
    int64_t room = g->stored.shape.dims[digit.stored_axis] - 1 - g->reached[digit.stored_axis];
    Digit longer = digit;
    for (longer.size = 2; longer.size <= MIN(rest, room / digit.step + 1); longer.size++) {
        if (rest % longer.size)
            continue;
        longer.distance = distance_of_digit(g, longer, digit.size);
        if (longer.distance > ELEMENT_IS_NEAR)
            break;
        digit = longer;
    }
    return digit;
}

static bool is_taken(const Growth *g, int64_t stride)
{
    for (int i = 0; i < g->in_stack.shape.rank; i++)
        if (stride >= g->in_stack.strides[i] &&
            stride < g->in_stack.strides[i] * g->in_stack.shape.dims[i])
            return true;
    return false;
}

static Digit longest_digit(const Growth *g, int64_t value_stride, int64_t rest)
{
    Digit best = {.size = 1};
    int tried = 0;
    for (int axis = g->stored.shape.rank; axis-- > 0;) {
        int64_t size = g->stored.shape.dims[axis];
        for (int64_t step = 1; 2 * step <= size && tried < MOST_STRIDES &&
                               (best.size < rest || best.distance > DIGIT_IS_SURE);
             step++) {
            if (size % step || is_taken(g, step * g->stored.strides[axis]))
                continue;
            Digit digit = lengthened(g, (Digit){axis, step, value_stride, 1}, rest);
            bool is_better =
                digit.size != best.size ? digit.size > best.size : digit.distance < best.distance;
            best = is_better ? digit : best;
            tried++;
        }
    }
    return best;
}

static bool grow_axis(Growth *g, int axis)
{
    const View *view = &g->wanted->view;
    for (int64_t done = 1; done < view->shape.dims[axis];) {
        Digit digit = longest_digit(g, done * view->strides[axis], view->shape.dims[axis] / done);
        int at = g->in_value.shape.rank;
        if (digit.size == 1 || at == MAX_RANK)
            return false;
        g->in_value.shape.dims[at] = g->in_stack.shape.dims[at] = digit.size;
        g->in_value.shape.rank = g->in_stack.shape.rank = at + 1;
        g->in_value.strides[at] = digit.value_stride;
        g->in_stack.strides[at] = digit.step * g->stored.strides[digit.stored_axis];
        g->axis_of[at] = axis;
        g->reached[digit.stored_axis] += (digit.size - 1) * digit.step;
        done *= digit.size;
    }
    return true;
}

// By the wanted axes, and in each the digit that was found last goes first.
static Layout layout_of(const Growth *g)
{
    View digits = {.offset = g->in_stack.offset};
    for (int axis = 0; axis < g->wanted->view.shape.rank; axis++)
        for (int i = g->in_stack.shape.rank; i-- > 0;)
            if (g->axis_of[i] == axis) {
                digits.strides[digits.shape.rank] = g->in_stack.strides[i];
                digits.shape.dims[digits.shape.rank++] = g->in_stack.shape.dims[i];
            }
    return (Layout){digits};
}

// A wanted axis whose first elements follow the origin along some stored axis, or -1.
static int axis_that_follows(const Growth *g)
{
    const View *view = &g->wanted->view;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int64_t count = MIN(view->shape.dims[axis] - 1, NEIGHBOURS);
        // The first axis is the ranks', and stands here for every other element of the last.
        for (int stored = 0; count > 1 && stored < g->stored.shape.rank; stored++) {
            int along = stored ? stored : g->stored.shape.rank - 1;
            int64_t step = stored ? 1 : 2, i = 1;
            while (i <= count && g->reached[along] + i * step < g->stored.shape.dims[along] &&
                   !(distance_at(g, view->offset + i * view->strides[axis],
                                 g->in_stack.offset + i * step * g->stored.strides[along]) >
                     ELEMENT_IS_NEAR))
                i++;
            if (i > count)
                return axis;
        }
    }
    return -1;
}

static bool grow_from(Growth *g, int64_t origin, Layout *layout)
{
    const View *view = &g->wanted->view;
    double stored = stack_at(g->stack, origin);
    // Padding is full of zeros, which match those of a mask or a ReLU anywhere.
    if ((origin && stored == 0) ||
        element_distance(g->wanted, view_at(view, view->offset).f, stored) > ELEMENT_IS_NEAR)
        return false;
    g->in_value.offset = view->offset;
    g->in_stack.offset = origin;
    g->in_value.shape.rank = g->in_stack.shape.rank = 0;
    for (int axis = 0; axis < g->stored.shape.rank; axis++)
        g->reached[axis] = origin / g->stored.strides[axis] % g->stored.shape.dims[axis];
    int first = axis_that_follows(g);
    if (first < 0 || ++g->origins > MOST_ORIGINS || !grow_axis(g, first))
        return false;
    for (int axis = view->shape.rank; axis-- > 0;)
        if (axis != first && !grow_axis(g, axis))
            return false;
    *layout = layout_of(g);
    return layout_cut(layout, &view->shape, g->stack, &(Cut){0}) &&
           layout_distance(g->wanted, g->stack, layout, FEW_SAMPLES, DISTANCE_CLOSE) <=
               DISTANCE_CLOSE;
}

static bool grow_near(Growth *g, int64_t base, Layout *layout)
{
    if (grow_from(g, base, layout))
        return true;
    int last = g->stored.shape.rank - 1;
    for (int axis = last; axis > 0; axis--) {
        int64_t size = g->stored.shape.dims[axis], stride = g->stored.strides[axis];
        // A flat buffer is as a rule a whole cache, with nothing before the first token.
        if (base / stride % size || (last == 1 && size > 4 * shape_count(&g->wanted->view.shape)))
            continue;
        for (int64_t i = 1; i < size && g->origins < MOST_ORIGINS;
             i += axis == last && i >= UNALIGNED_OFFSETS ? ALIGNMENT : 1)
            if (grow_from(g, base + i * stride, layout))
                return true;
    }
    return false;
}

bool layout_grow(const Wanted *wanted, const Stack *stack, Packing packing, Layout *layout)
{
    const Shape *shape = &stack->views->shape;
    Shape stored = {1, {stack->is_sum ? 1 : stack->count}};
    for (int axis = 0; axis < shape->rank && stored.rank < MAX_RANK; axis++)
        if (shape->dims[axis] > 1)
            stored.dims[stored.rank++] = shape->dims[axis];
    int64_t count = shape_count(&wanted->view.shape);
    if (count < FEWEST_GROWN || count > shape_count(&stored) || stored.rank == MAX_RANK ||
        !dtype_is_float(wanted->view.dtype))
        return false;
    Growth g = {wanted, stack, view_packed(NULL, DTYPE_F32, &stored)};
    for (int axis = 1; packing.start && axis < stored.rank; axis++)
        if (stored.dims[axis] == packing.size &&
            grow_near(&g, packing.start * g.stored.strides[axis], layout))
            return true;
    return grow_near(&g, 0, layout);
}
