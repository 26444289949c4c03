// Weights that have changed, from the numbers alone. A small change looks like fewer bits. But its
// error is one linear function of the inputs in every row, and that of rounding is not.
//
// The span is computed with its weights moved a little at random. What that does to a channel of
// the value is a vector over the rows, and enough of those span all that other weights can do to
// it. So no operator need be known. The channels of a product share that space, and those of a norm
// each have their own. If the error lies in it, but for the budget, other weights give the capture.
//
// With fewer rows than a channel has weights, any error lies in it. A low rank can then still speak
// against fewer bits, but is only a pattern.
#include "ir/schema/schema.h"
#include "judge/check/run.h"
#include "judge/explain/patterns.h"
#include "judge/score/likeness.h"
#include "runtime/tensor/noise.h"

enum { MOST_NODES = 16, MOST_PROBES = 32, MOST_CHANNELS = 64 };
enum { SPARE_ROWS = 64, FEWEST_SPARE_ROWS = 4, FEWEST_FREEDOMS = 32 };
#define MOST_EFFORT 2e9      // in products, for all of a walk's findings: about two seconds
#define COST_OF_A_COPY 16.0  // of one element
#define NUDGE 1e-5           // of a weight's size: linear, and yet far above a double's rounding
#define NEW_DIRECTION 1e-7   // of a vector's length, that is left once the others are taken out
#define MOST_LEFT (1.0 / 16) // of the squared error. Of rounding's, half is left or more
#define MOST_CHANGE 0.3      // relative. Beyond it a kernel that misreads its weights is as likely

typedef struct Study {
    Arena arena;
    Inquiry *inquiry;
    Suspect *suspect;
    const View *captured;
    Held *exact;
    double replay_cost;
    // The value as a matrix.
    int64_t channels, inner, rows;
    int64_t depth; // how many weights a channel has
    uint64_t random;
    View probes[MOST_PROBES];
    int64_t probe_count;
    bool has_enough_rows; // for a fit of other weights to have failed
} Study;

// Sums of squares, over the rows and the channels of one or more fits.
typedef struct Fit {
    double error, variance, elements;
    double left, freedoms;
} Fit;

static bool can_afford(Study *st, double cost)
{
    if (st->inquiry->effort + cost > MOST_EFFORT)
        return false;
    st->inquiry->effort += cost;
    return true;
}

static double largest_in_sample(const View *view)
{
    double largest = 0;
    EACH_SPREAD (i, shape_count(&view->shape), 256)
        largest = fmax(largest, fabs(element_of(view, i)));
    return largest > 0 ? largest : 1;
}

static const View *nudged(Arena *arena, const View *view, uint64_t *state)
{
    double *elements = NULL, size = NUDGE * largest_in_sample(view);
    const Data *data = data_new(arena, DTYPE_F64, &view->shape, (void **)&elements);
    for (int64_t i = 0, count = shape_count(&view->shape); i < count; i++) {
        *state = *state * 6364136223846793005 + 1442695040888963407;
        elements[i] = element_of(view, i) + size * ((double)(*state >> 11) * 0x1p-52 - 1);
    }
    return &data->view;
}

// The value with its weights nudged. It has no base if it cannot be computed.
static View probe(Study *st)
{
    Span *span = &st->suspect->span;
    Arena scratch = {0};
    EACH (weight, st->suspect->weights) {
        const View *view = &(*weight)->data->view;
        frame_bind(&span->replayer->frame, *weight, nudged(&scratch, view, &st->random),
                   view->dtype);
    }
    Held *result = exact_value_of(span, false);
    View own = result ? data_copy(&st->arena, &result->value.view, DTYPE_F64)->view : (View){0};
    held_assign(&result, NULL);
    arena_free(&scratch);
    return own;
}

// False unless each weight has an axis of that size.
static bool take_as_channels(Study *st, int axis)
{
    const Shape *shape = &st->captured->shape;
    st->channels = shape->dims[axis];
    st->inner = shape_span(shape, axis + 1, shape->rank);
    st->rows = shape_count(shape) / st->channels;
    st->depth = 0;
    EACH (weight, st->suspect->weights) {
        const Shape *own = &(*weight)->data->view.shape;
        bool has_axis = false;
        for (int i = 0; i < own->rank; i++)
            has_axis |= own->dims[i] == st->channels;
        if (!has_axis)
            return false;
        st->depth += shape_count(own) / st->channels;
    }
    return true;
}

static int64_t index_of(const Study *st, int64_t row, int64_t channel)
{
    return (row / st->inner * st->channels + channel) * st->inner + row % st->inner;
}

static bool make_probes(Study *st, int64_t count)
{
    if (count > MOST_PROBES ||
        !can_afford(st, (double)MAX(0, count - st->probe_count) * st->replay_cost))
        return false;
    for (; st->probe_count < count; st->probe_count++) {
        st->probes[st->probe_count] = probe(st);
        if (!st->probes[st->probe_count].base)
            return false;
    }
    return true;
}

// Orthonormal vectors over some of the rows.
typedef struct Basis {
    VEC(int64_t) rows;
    VEC(double *) vectors;
} Basis;

// Equal inputs have equal errors under rounding too, so rows that repeat a value are left out.
static Basis basis_over_rows(Study *st, int64_t channel, int64_t most)
{
    Basis basis = {0};
    Map seen = {0};
    EACH_SPREAD (row, st->rows, 4 * most) {
        Cell cell = view_get(&st->exact->value.view, index_of(st, row, channel));
        bool *is_seen = map_get_or_new_at(&st->arena, &seen, cell.u, sizeof(bool));
        if (!*is_seen && (int64_t)basis.rows.count < most)
            PUSH(&st->arena, basis.rows, row);
        *is_seen = true;
    }
    return basis;
}

static double dot(const double *a, const double *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

// How a channel of `view` differs from the exact value, less what the basis has of that. `*whole`
// gets its squared length from before.
static double *remainder_of(Study *st, const Basis *basis, const View *view, int64_t channel,
                            double *whole)
{
    size_t count = basis->rows.count;
    double *x = NEW_ARRAY(&st->arena, double, count);
    for (size_t i = 0; i < count; i++) {
        int64_t index = index_of(st, basis->rows.items[i], channel);
        x[i] = element_of(view, index) - element_of(&st->exact->value.view, index);
    }
    *whole = dot(x, x, count);
    EACH (vector, basis->vectors) {
        double share = dot(x, *vector, count);
        for (size_t i = 0; i < count; i++)
            x[i] -= share * (*vector)[i];
    }
    return x;
}

static void extend_basis(Study *st, Basis *basis, const View *view, int64_t channel)
{
    double whole = 0, *x = remainder_of(st, basis, view, channel, &whole),
           length = sqrt(dot(x, x, basis->rows.count));
    if (!(length > NEW_DIRECTION * sqrt(whole)))
        return;
    for (size_t i = 0; i < basis->rows.count; i++)
        x[i] /= length;
    PUSH(&st->arena, basis->vectors, x);
}

static void fit_channel(Study *st, const Basis *basis, int64_t channel, Fit *fit)
{
    if (basis->rows.count < basis->vectors.count + FEWEST_SPARE_ROWS)
        return;
    double whole = 0, *x = remainder_of(st, basis, st->captured, channel, &whole);
    fit->error += whole;
    fit->left += dot(x, x, basis->rows.count);
    fit->elements += (double)basis->rows.count;
    fit->freedoms += (double)(basis->rows.count - basis->vectors.count);
    EACH (row, basis->rows)
        fit->variance += element_of(&st->exact->noise.view, index_of(st, *row, channel));
}

// The sample must have had the error, and have kept no more of it than `score` times the budget.
static bool leaves_only_noise(const Fit *fit, double score)
{
    double left = fit->left / fit->freedoms * fit->elements;
    return fit->freedoms >= FEWEST_FREEDOMS && fit->error > fit->variance &&
           left <= score * score * fit->variance && left <= MOST_LEFT * fit->error;
}

static int64_t worst_channel(const Study *st)
{
    return st->suspect->finding->tally.worst_failure / st->inner % st->channels;
}

static bool fits_in_shared_space(Study *st)
{
    int64_t rows = MIN(st->rows, st->depth + SPARE_ROWS);
    if (!can_afford(st, (double)rows * (double)st->depth * (double)(st->depth + MOST_CHANNELS)) ||
        !make_probes(st, (st->depth + st->channels - 1) / st->channels))
        return false;
    Basis basis = basis_over_rows(st, worst_channel(st), rows);
    for (int64_t i = 0; i < st->depth; i++)
        extend_basis(st, &basis, &st->probes[i / st->channels], i % st->channels);
    Fit fit = {0};
    EACH_SPREAD (channel, st->channels, MOST_CHANNELS)
        fit_channel(st, &basis, channel, &fit);
    st->has_enough_rows |= fit.freedoms >= FEWEST_FREEDOMS;
    return leaves_only_noise(&fit, HEALTHY_SCORE);
}

static bool fits_in_own_spaces(Study *st)
{
    if (!make_probes(st, st->depth))
        return false;
    Fit fit = {0};
    EACH_SPREAD (channel, st->channels, MOST_CHANNELS) {
        Basis basis = basis_over_rows(st, channel, st->depth + SPARE_ROWS);
        for (int64_t i = 0; i < st->depth; i++)
            extend_basis(st, &basis, &st->probes[i], channel);
        fit_channel(st, &basis, channel, &fit);
    }
    return leaves_only_noise(&fit, HEALTHY_SCORE);
}

// The channels are last, or else second, as a convolution's are.
static bool other_weights_fit(Study *st)
{
    int rank = st->captured->shape.rank;
    for (int axis = rank - 1; axis >= 1; axis = axis > 1 ? 1 : 0)
        if (take_as_channels(st, axis) && st->rows >= st->depth + FEWEST_SPARE_ROWS &&
            ((span_has_product(&st->suspect->span) && fits_in_shared_space(st)) ||
             fits_in_own_spaces(st)))
            return true;
    return false;
}

// The errors of some channels then give those of the others, with the noise of several. A fault in
// a few rows or channels has a low rank too, and so has rounding in a short sum.
static bool has_low_rank(Study *st)
{
    const Score *tally = &st->suspect->finding->tally;
    if (2 * tally->failed < tally->summed || st->captured->shape.rank < 2 ||
        !take_as_channels(st, st->captured->shape.rank - 1))
        return false;
    Basis basis = basis_over_rows(st, worst_channel(st), 2 * (int64_t)MOST_CHANNELS);
    int64_t rank = MIN(MIN((int64_t)basis.rows.count, st->channels), st->depth) / 2;
    for (int64_t channel = 0; channel < rank; channel++)
        extend_basis(st, &basis, st->captured, channel);
    Fit fit = {0};
    EACH_SPREAD (channel, st->channels - rank, MOST_CHANNELS)
        fit_channel(st, &basis, rank + channel, &fit);
    return leaves_only_noise(&fit, 2 * HEALTHY_SCORE);
}

// In a longer span, a fault in a few features before the product has a low rank too.
static bool is_one_matrix_product(const Span *span)
{
    const unsigned of_product =
        1U << LOWERING_MATMUL | 1U << LOWERING_SUM | 1U << LOWERING_BIAS | 1U << LOWERING_NODE;
    size_t computing = 0;
    EACH (node, span->nodes)
        computing += !node_has_trait(*node, TRAIT_MOVES) && !node_has_trait(*node, TRAIT_ADDS);
    return computing == 1 && span_has_product(span) && !(span->seen.lowerings & ~of_product);
}

// A factor or an offset on a product's input is the same as other weights in it.
static bool computes_before_a_product(const Span *span)
{
    bool has_computed = false;
    EACH (node, span->nodes) {
        if (has_computed && node_has_trait(*node, TRAIT_PRODUCT))
            return true;
        has_computed |= !node_has_trait(*node, TRAIT_MOVES) && node_operand(*node, 0);
    }
    return false;
}

static Cause study(Study *st)
{
    bool is_one_product = is_one_matrix_product(&st->suspect->span);
    if (other_weights_fit(st)) {
        if (computes_before_a_product(&st->suspect->span))
            return (Cause){CAUSE_RUN,
                           "Other weights would give the capture. So would a factor or an offset "
                           "on what the product reads, which the capture lacks.",
                           .is_pattern = true};
        st->inquiry->has_other_weights = true;
        return (Cause){CAUSE_RUN, "The weights that it reads have changed, or the kernel misreads "
                                  "them: other weights give the capture, which no rounding of its "
                                  "arithmetic would. " EXPORT_AGAIN};
    }
    if (!is_one_product || st->has_enough_rows || !has_low_rank(st))
        return (Cause){0};
    return (Cause){CAUSE_RUN,
                   "The error has a low rank, which rounding has not. Weights give that if they "
                   "have changed, as by merging an adapter.",
                   .is_pattern = true};
}

// Elements that have fewer bits than their dtype have surely been rounded. And a wide product's
// precision is a cause only if its factors have shown it.
static bool shows_its_rounding(const Suspect *s, const View *captured)
{
    unsigned lowerings = 0;
    EACH (value, s->span.values)
        lowerings |= standing_of(s->span.replayer, *value)->lowerings;
    bool has_product = lowerings & (1U << LOWERING_MATMUL | 1U << LOWERING_CONVOLUTION);
    return format_of(captured->dtype).bits > format_of(DTYPE_F16).bits &&
           ((has_product && cause_reproduces(s->finding->cause)) ||
            all_representable(captured, DTYPE_F16) || all_representable(captured, DTYPE_BF16));
}

static double cost_of_replay(const Suspect *s)
{
    const Shape *shape = &s->finding->expected;
    double elements = (double)shape_count(shape), weights = 0,
           copied = elements * (double)s->span.nodes.count, widest = 1;
    EACH (weight, s->weights)
        weights += (double)shape_count(&(*weight)->data->view.shape);
    EACH (source, s->sources)
        copied +=
            (double)shape_count(&standing_of(s->span.replayer, *source)->captured->view.shape);
    for (int axis = 1; axis < shape->rank; axis++)
        widest = fmax(widest, (double)shape->dims[axis]);
    return COST_OF_A_COPY * (copied + weights) + elements * weights / widest / COST_OF_A_COPY;
}

Cause cause_from_other_weights(Inquiry *inquiry, Suspect *s)
{
    const Judgement *j = s->finding;
    const View *captured = captured_view(s->span.standing);
    if (!s->weights.count || !dtype_is_float(captured->dtype) || failed_non_finite(&j->tally) ||
        shows_its_rounding(s, captured))
        return (Cause){0};
    if (!inquiry->is_in_doubt)
        inquiry->is_in_doubt = NEW_ARRAY(&inquiry->arena, bool, inquiry->check->model->value_count);
    inquiry->is_in_doubt[j->value->id] = true;
    Study st = {.inquiry = inquiry, s, captured, .replay_cost = cost_of_replay(s)};
    if (s->span.nodes.count > MOST_NODES || !(score_relative_error(&j->tally) <= MOST_CHANGE) ||
        !can_afford(&st, 2 * st.replay_cost))
        return (Cause){0};
    st.exact = exact_value_of(&s->span, true);
    Cause cause = st.exact && st.exact->noise.view.base ? study(&st) : (Cause){0};
    held_assign(&st.exact, NULL);
    arena_free(&st.arena);
    return cause;
}

void withdraw_lost_bits(Inquiry *inquiry)
{
    EACH (j, inquiry->report->values) {
        if (!inquiry->has_other_weights || !inquiry->is_in_doubt[j->value->id] ||
            !verdict_is_finding(j->verdict) || (j->cause.kind && j->cause.kind != CAUSE_PRECISION))
            continue;
        j->verdict = VERDICT_WRONG;
        j->cause = (Cause){CAUSE_RUN,
                           "It reads weights, and others of this run are not the graph's. These "
                           "may have changed too, though its own numbers cannot show that.",
                           .is_pattern = true};
    }
}
