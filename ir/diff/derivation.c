// Covers the new weight from the start of an axis to its end, each time with the longest piece that
// any old weight gives there. A *slab* is what lies at one place along that axis.
#include "ir/diff/derivation.h"

enum {
    MOST_PIECES = 1024,     // more than a layer has experts
    MOST_NAMESAKES = 16,    // weights that start with one element, beyond which it tells nothing
    MOST_PERMUTED_RANK = 4, // a convolution's weight has 24 orders, and one more axis gives 120
    // Fewer elements than these agree by chance somewhere in a large weight.
    LEAST_PIECE = 4,
    LEAST_SCALED_PIECE = 8,
    STRIP = 64 // columns at a time, so that the rows of a transposed weight stay in the cache
};

// A search may compare so many elements for each of the new weight's, and a few more. An attempt
// that fails at once costs about as much as ATTEMPT of them.
enum { WORK_PER_ELEMENT = 8, LEAST_WORK = 1 << 14, ATTEMPT = 8 };

// The factors that would round the old elements to the new ones.
typedef struct Factors {
    double least, most;
} Factors;

typedef struct Piece {
    const OldWeight *source;
    Shape order;      // of the source's axes
    bool is_reshaped; // after that, to the shape of `view`
    View view;        // all of the source, with slabs like the new weight's
    int64_t start, length;
    bool is_near, is_scaled;
    Factors factors; // that fit this piece and those before it
} Piece;

typedef struct PieceSearch {
    View target;
    int axis;
    int64_t slab;    // its elements
    int64_t covered; // slabs
    Factors factors;
    int64_t work_left;
    Piece best;
} PieceSearch;

static double first_element(const View *view)
{
    return cell_as_double(view_at(view, view->offset), view->dtype);
}

typedef VEC(const OldWeight *) OldWeights;

static OldWeights *starting_with(WeightIndex *index, double element)
{
    return map_get_or_new_at(index->arena, &index->by_first_element, float_cell(element).u,
                             sizeof(OldWeights));
}

void weight_index_add(WeightIndex *index, const OldWeight *weight)
{
    static const DType CASTS[] = {DTYPE_F64, DTYPE_F16, DTYPE_BF16};
    double first = first_element(&weight->data->view);
    // Whole layers of norms and biases start with these, and equal each other by no pass's doing.
    if (first == 0 || first == 1)
        return;
    for (size_t i = 0; i < COUNT_OF(CASTS); i++) {
        OldWeights *list = starting_with(index, round_to_float(first, CASTS[i]));
        if (list->count < MOST_NAMESAKES &&
            !(list->count && list->items[list->count - 1] == weight))
            PUSH(index->arena, *list, weight);
    }
}

static const uint64_t EXPONENT = UINT64_C(0x7FF) << 52; // of a double

// Narrows `factors` to those that give `y` from `x`, to within `slack`.
static bool admits(Factors *factors, double x, double y, double slack)
{
    if (x == 0 || !isfinite(x) || !isfinite(y))
        return x == y;
    // They soon fit nearly every element, and then need no division.
    if (fabs(x * factors->least - y) < slack && fabs(x * factors->most - y) < slack)
        return true;
    double below = (y - slack) / x, above = (y + slack) / x;
    factors->least = MAX(factors->least, MIN(below, above));
    factors->most = MIN(factors->most, MAX(below, above));
    return factors->least <= factors->most;
}

// Compares `count` elements along the last axis. `factors` is NULL if there is to be none.
static bool rows_agree(const View *from, int64_t at, const View *to, int64_t to_at, int64_t count,
                       Factors *factors)
{
    int last = to->shape.rank - 1;
    int64_t step = from->strides[last], to_step = to->strides[last];
    DTypeTraits traits = dtype_traits(to->dtype);
    if (!factors && from->dtype == to->dtype) {
        size_t size = (size_t)traits.bits / 8;
        if (step == 1 && to_step == 1 && size)
            return memcmp((const char *)from->base + at * size,
                          (const char *)to->base + to_at * size, count * size) == 0;
        for (int64_t i = 0; i < count; i++)
            if (load_code(from->base, at + i * step, traits.bits) !=
                load_code(to->base, to_at + i * to_step, traits.bits))
                return false;
        return true;
    }
    double through_f32 = traits.bits < 32 ? 0x1p-23 : 0; // where a product is rounded first
    double least_normal = ldexp(1, 1 - traits.exponent_bias);
    double half_step = ldexp(1, -1 - traits.mantissa_bits);
    for (int64_t i = 0; i < count; i++) {
        double x = view_at(from, at + i * step).f, y = view_at(to, to_at + i * to_step).f;
        double power = int_cell((int64_t)(float_cell(y).u & EXPONENT)).f;
        double slack = MAX(power, least_normal) * half_step; // how far what rounds to y can lie
        // Half a step is too much for a tie, or just below a power of 2, so those are rounded.
        if (factors
                ? !admits(factors, x, y, slack + fabs(y) * through_f32)
                : !(fabs(x - y) < slack && fabs(y) != power) && round_to_float(x, to->dtype) != y)
            return false;
    }
    return true;
}

static View slabs_of(View view, int axis, int64_t start, int64_t length)
{
    view.offset += start * view.strides[axis];
    view.shape.dims[axis] = length;
    return view;
}

static bool views_agree(PieceSearch *s, View from, View to, Factors *factors)
{
    views_coalesce((View *[]){&from, &to}, 2);
    int last = to.shape.rank - 1;
    int64_t width = to.shape.dims[last], rows = shape_span(&to.shape, 0, last);
    int64_t strip = from.strides[last] == 1 ? STRIP * STRIP : STRIP;
    s->work_left -= ATTEMPT;
    for (int64_t column = 0; column < width; column += strip)
        for (int64_t row = 0; row < rows; row++) {
            int64_t count = MIN(strip, width - column);
            if (!rows_agree(&from, view_locate(&from, last, row) + column * from.strides[last], &to,
                            view_locate(&to, last, row) + column * to.strides[last], count,
                            factors))
                return false;
            s->work_left -= count;
        }
    return true;
}

// Lengthens the piece as far as it agrees, by steps that double and then halve.
static void try_piece(PieceSearch *s, Piece piece)
{
    int64_t room = MIN(piece.view.shape.dims[s->axis] - piece.start,
                       s->target.shape.dims[s->axis] - s->covered);
    piece.factors = s->factors;
    bool has_failed = false;
    for (int64_t step = 1;
         room > s->best.length && step && piece.length < room && s->work_left > 0;) {
        step = MIN(step, room - piece.length);
        Factors factors = piece.factors;
        if (views_agree(s, slabs_of(piece.view, s->axis, piece.start + piece.length, step),
                        slabs_of(s->target, s->axis, s->covered + piece.length, step),
                        piece.is_scaled ? &factors : NULL)) {
            piece.length += step;
            piece.factors = factors;
            step *= has_failed ? 1 : 2;
        } else {
            has_failed = true;
            step /= 2;
        }
    }
    // Zeros are any weight times 0, and a piece that is only nearly the same is not a scaled one.
    double least = piece.factors.least, most = piece.factors.most;
    bool has_factor = least * most > 0 && (least > 1 || most < 1);
    if (piece.length > s->best.length &&
        (piece.is_scaled ? has_factor && piece.length * s->slab >= LEAST_SCALED_PIECE
                         : piece.length * s->slab >= LEAST_PIECE))
        s->best = piece;
}

// A scaled piece cannot be told by its first element, so its starts cost more to try. Those of a
// weight that kept its size are not tried, as every weight of a model that was trained on is such.
static void try_starts(PieceSearch *s, Piece piece)
{
    const View *view = &piece.view;
    int64_t size = s->target.shape.dims[s->axis];
    int64_t end = view->shape.dims[s->axis];
    end = piece.is_near && !(piece.is_scaled && end == size) ? end : 1;
    View rest = slabs_of(s->target, s->axis, s->covered, 1);
    double wanted = first_element(&rest);
    for (; piece.start < end && s->work_left > 0 && s->best.length < size - s->covered;
         piece.start++, s->work_left--) {
        double x = cell_as_double(
            view_at(view, view->offset + piece.start * view->strides[s->axis]), view->dtype);
        if (piece.is_scaled ||
            (view->dtype == rest.dtype ? x : round_to_float(x, rest.dtype)) == wanted)
            try_piece(s, piece);
    }
}

// Gives the view slabs like the target's. Only one of another rank is reshaped for that, as a
// matrix is in a stack.
static bool fit_slabs(const PieceSearch *s, Piece *piece)
{
    Shape shape = s->target.shape;
    piece->is_reshaped = piece->view.shape.rank != shape.rank;
    shape.dims[s->axis] = shape_count(&piece->view.shape) / s->slab;
    return piece->is_reshaped ? shape_count(&shape) == shape_count(&piece->view.shape) &&
                                    view_reshape(&piece->view, &shape)
                              : shapes_equal(&shape, &piece->view.shape);
}

// Tries each order of the source's axes that starts with `piece.order`.
static void try_orders(PieceSearch *s, Piece piece, unsigned taken)
{
    const View *source = &piece.source->data->view;
    int place = piece.order.rank++;
    s->work_left -= ATTEMPT;
    for (int axis = 0; axis < source->shape.rank; axis++) {
        if ((taken >> axis & 1) || (source->shape.rank > MOST_PERMUTED_RANK && axis != place))
            continue;
        piece.order.dims[place] = axis;
        piece.view.shape.dims[place] = source->shape.dims[axis];
        piece.view.strides[place] = source->strides[axis];
        if (piece.order.rank < source->shape.rank)
            try_orders(s, piece, taken | 1U << axis);
        else if (fit_slabs(s, &piece))
            try_starts(s, piece);
    }
}

static void try_source(PieceSearch *s, const OldWeight *source, bool is_near, bool is_scaled)
{
    const View *view = &source->data->view;
    bool are_floats = dtype_is_float(view->dtype) && dtype_is_float(s->target.dtype);
    if (s->work_left > 0 && (are_floats || (!is_scaled && view->dtype == s->target.dtype)))
        try_orders(s, (Piece){source, .view = *view, .is_near = is_near, .is_scaled = is_scaled},
                   0);
}

// The piece is `s->best`.
static bool find_piece(PieceSearch *s, NearWeights near, WeightIndex *index)
{
    s->best = (Piece){0};
    for (size_t i = 0; i < near.count; i++)
        try_source(s, &near.items[i], true, false);
    View rest = slabs_of(s->target, s->axis, s->covered, 1);
    const OldWeights *namesakes = starting_with(index, first_element(&rest));
    EACH (source, *namesakes)
        try_source(s, *source, false, false);
    bool is_found = s->best.length > 0;
    for (size_t i = 0; !is_found && i < near.may_be_scaled; i++)
        try_source(s, &near.items[i], true, true);
    return s->best.length > 0;
}

static Binding *binding_of(Arena *arena, BindingKind kind, const Binding *operand, Shape numbers)
{
    Binding *binding = NEW(arena, Binding);
    *binding = (Binding){kind, .numbers = numbers};
    if (operand)
        PUSH(arena, binding->operands, operand);
    return binding;
}

static const Binding *sliced(Arena *arena, const Binding *whole, int axis, const Piece *piece)
{
    Binding *slice = binding_of(arena, BINDING_SLICE, whole, (Shape){0});
    Subscript *subscript = &slice->subscript;
    for (int i = 0; i < axis; i++)
        subscript->ranges[i] = (AxisRange){0, INT64_MAX, 1};
    subscript->ranges[axis] = (AxisRange){piece->start, piece->start + piece->length, 1};
    subscript->count = subscript->before_ellipsis = axis + 1;
    return slice;
}

// It is cut first where it can be, so that the rows are those that the old weight calls so.
static const Binding *binding_of_piece(Arena *arena, const Piece *piece, int axis)
{
    Binding *key = binding_of(arena, BINDING_KEY, NULL, piece->source->data->view.shape);
    key->key = piece->source->label;
    const Binding *binding = key;
    bool is_cut = piece->length < piece->view.shape.dims[axis], is_permuted = false;
    for (int i = 0; i < piece->order.rank; i++)
        is_permuted |= piece->order.dims[i] != i;
    if (is_cut && !piece->is_reshaped)
        binding = sliced(arena, binding, (int)piece->order.dims[axis], piece);
    if (is_permuted)
        binding = binding_of(arena, BINDING_PERMUTE, binding, piece->order);
    if (piece->is_reshaped)
        binding = binding_of(arena, BINDING_RESHAPE, binding, piece->view.shape);
    return is_cut && piece->is_reshaped ? sliced(arena, binding, axis, piece) : binding;
}

// The one with the fewest digits, which a pass may have rounded to f32 before it multiplied.
static double plainest_factor(Factors factors)
{
    double middle = (factors.least + factors.most) / 2;
    for (double unit = pow(10, -floor(log10(fabs(middle)))); fabs(middle) * unit < 1e15;
         unit *= 10) {
        double factor = round(middle * unit) / unit;
        double narrow = round_to_float(factor, DTYPE_F32);
        if ((factor >= factors.least && factor <= factors.most) ||
            (narrow >= factors.least && narrow <= factors.most))
            return factor;
    }
    return middle;
}

typedef VEC(Piece) Pieces;

static Derivation derivation_of(Arena *arena, const PieceSearch *s, const Pieces *pieces)
{
    Binding *joined = binding_of(arena, BINDING_CONCAT, NULL, (Shape){1, {s->axis}});
    double *scales = NEW_ARRAY(arena, double, pieces->count);
    Derivation derivation = {0};
    EACH (piece, *pieces) {
        const View *source = &piece->source->data->view;
        scales[joined->operands.count] = piece->is_scaled ? plainest_factor(s->factors) : 1;
        const Binding *operand = binding_of_piece(arena, piece, s->axis);
        PUSH(arena, joined->operands, operand);
        derivation.binding = pieces->count > 1 ? joined : operand;
        derivation.scales = piece->is_scaled ? scales : derivation.scales;
        derivation.cast_from =
            source->dtype != s->target.dtype ? source->dtype : derivation.cast_from;
        view_note_read(source);
    }
    return derivation;
}

Derivation find_derivation(Arena *arena, const Data *data, NearWeights near, WeightIndex *index)
{
    Arena scratch = {0};
    Derivation derivation = {0};
    const Shape *shape = &data->view.shape;
    int64_t count = shape_count(shape), work = WORK_PER_ELEMENT * count + LEAST_WORK;
    for (int axis = 0; count && !derivation.binding && axis < shape->rank; axis++) {
        PieceSearch s = {data->view, axis, count / shape->dims[axis], 0, {-INFINITY, INFINITY},
                         work};
        Pieces pieces = {0};
        while (s.covered < shape->dims[axis] && pieces.count < MOST_PIECES &&
               find_piece(&s, near, index)) {
            PUSH(&scratch, pieces, s.best);
            s.covered += s.best.length;
            s.factors = s.best.factors;
        }
        if (s.covered == shape->dims[axis])
            derivation = derivation_of(arena, &s, &pieces);
    }
    view_note_read(&data->view);
    arena_free(&scratch);
    return derivation;
}
