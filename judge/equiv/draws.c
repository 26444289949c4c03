// The operands that break rewrites. Each strategy gives new elements to the members of one kind,
// and is drawn in as many rounds as it takes for small tensors to meet its cases.
//
// Floats get scales from 1e-6 to 1e6, each sign alone, zeros and rows of zeros, whole numbers and
// halves, and values on and beside the region's constants; and NaN and infinities if a node tests
// for them. Integers get both signs up to 2⁴⁰ or the dtype's ends, though an index stays inside its
// table. Flags get both values. A mask, which is an input of zeros and ones that leads to a softmax
// or has "mask" in its name, gets padding at the end, between tokens, nowhere and everywhere.
#include "ir/diff/digest.h"
#include "judge/equiv/trial.h"

// A small tensor is drawn again until so many elements have been tried. The limits on rounds bound
// a region's cost, and the last is enough to look up each token of a vocabulary, one at a time.
enum {
    ENOUGH_ELEMENTS = 64,
    MOST_ROUNDS = 16,
    MOST_ROUNDS_AT_NUMBERS = 256,
    MOST_SWEEPS = 1 << 17
};
// Each number stands for itself, a neighbour on either side, and a value well past it. Each of
// those is to be drawn so often that none is likely to be missed.
enum { VALUES_FOR_A_NUMBER = 4, DRAWS_FOR_A_VALUE = 12 };
enum { MOST_NAMED = 3 }; // so that a finding's text stays on one line
enum { A_FEW = 8 };      // more iterations for a loop, of which it may skip the first

// Scores are products of two operands, so beyond this they would outgrow a mask of -10,000, and
// one rounding would decide which of them wins.
#define LARGEST_SCALE_FOR_SOFTMAX 16
#define FAINTEST_MASK (-9e3) // just above BERT's -10,000, which bf16 rounds to -9,984

// One element's place.
typedef struct Spot {
    const Draws *draws;
    const Member *member;
    const View *was;
    uint64_t stream; // of the member in this round
    int64_t index, row, column, row_length;
} Spot;

typedef enum Use {
    USE_ALWAYS,        // even for a form that has had its trials, since its weights are new
    USE_ONCE,          // for each form
    USE_IF_CURVED,     // two polynomials that agree on ordinary operands agree on all
    USE_IF_SAME_RANGE, // B has no shorter range than A, which is for the first inputs to test
    USE_IF_GUARDED,    // something tests for NaN or infinity
    USE_IF_NUMBERED,   // there are numbers to be near
    USE_IF_REFUSED,    // likewise, and A refused others, as it does if one index is too large
    USE_IF_TABLES,
    USE_IF_LABELS,
    USE_IF_ONNX // where any index may count from the end
} Use;

struct Strategy {
    const char *text;
    MemberKind kind;
    Use use;
    double (*draw)(const Spot *spot, double parameter);
    double parameter;
    Demand demand;
};

static double uniform(const Spot *spot, int64_t index, uint64_t salt)
{
    return (double)(digest_mix(spot->stream + salt, (uint64_t)index) >> 11) * 0x1p-53;
}

// Nearly normal, from the four quarters of one hash.
static double bell(const Spot *spot, double scale)
{
    uint64_t bits = digest_mix(spot->stream, (uint64_t)spot->index);
    uint64_t sum = (bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48);
    return scale * ((double)sum * 0x1p-16 - 2) * 1.732;
}

// Enough for an exponential to overflow, and not for a product.
static double overflowing(const Spot *spot, double scale)
{
    return bell(spot, spot->draws->cut->features.has_half[1] ? LARGEST_SCALE_FOR_SOFTMAX : scale);
}

static double one_sign(const Spot *spot, double scale)
{
    return scale * fabs(bell(spot, 1));
}

static double constant(const Spot *spot, double value)
{
    (void)spot;
    return value;
}

static double rows_of_zeros(const Spot *spot, double share)
{
    return uniform(spot, spot->row, 1) < share ? 0 : bell(spot, 1);
}

// These tie with one another, and lie where roundings part.
static double multiples(const Spot *spot, double step)
{
    return step * rint(bell(spot, 3));
}

static double not_finite(const Spot *spot, double share)
{
    static const double KINDS[] = {NAN, INFINITY, -INFINITY};
    return uniform(spot, spot->index, 1) < share ? KINDS[spot->draws->round % 3] : bell(spot, 1);
}

static double near_a_number(const Spot *spot, double gap)
{
    const Features *features = &spot->draws->cut->features;
    // Half of the rows keep to one number, so that their sums and norms are near it too.
    double choice = uniform(spot, spot->row, 3) < 0.5 ? uniform(spot, spot->row, 4)
                                                      : uniform(spot, spot->index, 1);
    double number =
        features->numbers.items[(size_t)(choice * (double)features->numbers.count)].value;
    bool is_mask = features->has_softmax && number <= FAINTEST_MASK;
    bool is_no_bound = fabs(number) >= fmin(dtype_traits(spot->member->dtype).largest / 2, 1e30);
    if (is_mask || (is_no_bound && spot->member->kind == MEMBER_FLOAT))
        return bell(spot, 1);
    double step = spot->member->kind == MEMBER_FLOAT ? gap * fabs(number) : 1;
    double values[VALUES_FOR_A_NUMBER] = {number, number - step, number + step,
                                          number * bell(spot, 2)};
    return values[(int)(uniform(spot, spot->index, 2) * VALUES_FOR_A_NUMBER)];
}

static double beside_one_number(const Spot *spot, double gap)
{
    int64_t round = spot->draws->round;
    const Features *features = &spot->draws->cut->features;
    return features->numbers.items[(size_t)(round / 3) % features->numbers.count].value +
           gap * (double)(round % 3 - 1);
}

static double up_to(const Spot *spot, double end)
{
    double entries = (double)spot->member->entries;
    end = fmin(end, dtype_traits(spot->member->dtype).largest + 1);
    return floor(uniform(spot, spot->index, 1) * (entries > 0 ? fmin(entries, end) : end));
}

// Each number of digits is as likely as any other, and so is each sign.
static double any_length(const Spot *spot, double most_bits)
{
    if (spot->member->entries)
        return up_to(spot, INFINITY);
    double bits = fmin(most_bits, dtype_traits(spot->member->dtype).bits + 0.5);
    return copysign(floor(exp2(uniform(spot, spot->index, 1) * bits)), bell(spot, 1));
}

// Past either end, so that it comes to lie on it.
static double at_an_end(const Spot *spot, double far)
{
    return copysign(far, bell(spot, 1));
}

static double from_the_end(const Spot *spot, double end)
{
    return -1 - up_to(spot, end);
}

static double each_entry(const Spot *spot, double unused)
{
    (void)unused;
    int64_t place = spot->draws->round * elements_in(spot->member->held) + spot->index;
    return (double)(place % MAX(spot->member->entries, 1));
}

// Each number in its own round, as A refuses them all but one.
static double ignored_label(const Spot *spot, double by_default)
{
    const Features *features = &spot->draws->cut->features;
    size_t round = (size_t)spot->draws->round;
    if (spot->index)
        return (double)view_get(spot->was, spot->index).i;
    const Literal *number =
        round < features->numbers.count ? &features->numbers.items[round] : NULL;
    return number && (node_has_trait(number->node, TRAIT_LABELLED) ||
                      node_has_trait(number->node, TRAIT_EQUALITY))
               ? number->value
               : by_default;
}

static double coin(const Spot *spot, double share)
{
    return uniform(spot, spot->index, 1) < share;
}

// A row's first element is taken to be one that is attended to, whichever truth means that.
static double padded(const Spot *spot, double least_share_kept)
{
    bool kept = view_get(spot->was, spot->row * spot->row_length).i != 0;
    double share = fmax(uniform(spot, spot->row, 1), least_share_kept);
    return (double)spot->column <= share * (double)(spot->row_length - 1) ? kept : !kept;
}

static double with_gaps(const Spot *spot, double share)
{
    bool kept = view_get(spot->was, spot->row * spot->row_length).i != 0;
    return spot->column && uniform(spot, spot->index, 1) < share ? !kept : kept;
}

static double all_masked(const Spot *spot, double unused)
{
    (void)unused;
    return !view_get(spot->was, spot->row * spot->row_length).i;
}

#define LENIENT DEMAND_EQUAL_WHERE_FINITE

// The milder come first, as their findings are the easier to believe.
static const Strategy STRATEGIES[] = {
    {"other elements", MEMBER_FLOAT, USE_ALWAYS, bell, 1, LENIENT},
    {"padding", MEMBER_MASK, USE_ONCE, padded, 0, LENIENT},
    {"no padding", MEMBER_MASK, USE_ONCE, padded, 1, LENIENT},
    {"padding between its tokens", MEMBER_MASK, USE_ONCE, with_gaps, 0.5, LENIENT},
    {"only true", MEMBER_TRUTH, USE_ONCE, constant, 1, LENIENT},
    {"only false", MEMBER_TRUTH, USE_ONCE, constant, 0, LENIENT},
    {"other truths", MEMBER_TRUTH, USE_ONCE, coin, 0.5, LENIENT},
    {"integers below 16", MEMBER_INTEGER, USE_ONCE, up_to, 16, LENIENT},
    {"integers below 1,000", MEMBER_INTEGER, USE_ONCE, up_to, 1000, LENIENT},
    {"small integers of either sign", MEMBER_INTEGER, USE_ONCE, any_length, 6, LENIENT},
    {"integers near the region's constants", MEMBER_INTEGER, USE_IF_NUMBERED, near_a_number, 0,
     LENIENT},
    {"integers from all over its range", MEMBER_INTEGER, USE_ONCE, any_length, 40, LENIENT},
    {"integers at the ends of its range", MEMBER_INTEGER, USE_ONCE, at_an_end, 0x1p40, LENIENT},
    {"one integer throughout", MEMBER_INTEGER, USE_IF_REFUSED, beside_one_number, 1, LENIENT},
    {"indices of other entries", MEMBER_INTEGER, USE_IF_TABLES, each_entry, 0, LENIENT},
    {"indices from the end", MEMBER_INTEGER, USE_IF_ONNX, from_the_end, INFINITY, LENIENT},
    {"a label that is ignored", MEMBER_INTEGER, USE_IF_LABELS, ignored_label, -100, LENIENT},
    {"elements of about 16", MEMBER_FLOAT, USE_IF_CURVED, bell, 16, LENIENT},
    {"rows of zeros", MEMBER_FLOAT, USE_IF_CURVED, rows_of_zeros, 0.5, DEMAND_EQUAL},
    {"only zeros", MEMBER_FLOAT, USE_IF_CURVED, constant, 0, DEMAND_EQUAL},
    {"only negative elements", MEMBER_FLOAT, USE_IF_CURVED, one_sign, -4, LENIENT},
    {"only positive elements", MEMBER_FLOAT, USE_IF_CURVED, one_sign, 4, LENIENT},
    {"whole numbers and halves", MEMBER_FLOAT, USE_IF_CURVED, multiples, 0.5, LENIENT},
    {"elements near the region's constants", MEMBER_FLOAT, USE_IF_NUMBERED, near_a_number, 0x1p-7,
     LENIENT},
    {"large elements", MEMBER_FLOAT, USE_IF_SAME_RANGE, overflowing, 100, DEMAND_FINITE},
    {"elements of about 0.001", MEMBER_FLOAT, USE_IF_CURVED, bell, 1e-3, LENIENT},
    {"elements of about 1,000", MEMBER_FLOAT, USE_IF_CURVED, bell, 1e3, LENIENT},
    {"elements of about 1e-6", MEMBER_FLOAT, USE_IF_CURVED, bell, 1e-6, LENIENT},
    {"elements of about 1e6", MEMBER_FLOAT, USE_IF_CURVED, bell, 1e6, LENIENT},
    {"NaN or infinities", MEMBER_FLOAT, USE_IF_GUARDED, not_finite, 0.25, DEMAND_EQUAL},
    {"rows that are all padding", MEMBER_MASK, USE_ONCE, all_masked, 0, DEMAND_FINITE},
};

static bool applies(const Draws *draws, const Member *member)
{
    bool is_out_of_range = draws->strategy->draw == bell &&
                           draws->strategy->parameter > dtype_traits(member->dtype).largest;
    return member->kind == draws->strategy->kind && !is_out_of_range &&
           elements_in(member->held) > 0 &&
           (member->entries ||
            (draws->strategy->use != USE_IF_TABLES && draws->strategy->use != USE_IF_ONNX));
}

static bool is_of_use(const Draws *draws)
{
    const Features *features = &draws->cut->features;
    bool is_curved = !features->is_polynomial && !draws->is_repeat;
    switch (draws->strategy->use) {
    case USE_ALWAYS: return true;
    case USE_ONCE: return !draws->is_repeat;
    case USE_IF_CURVED: return is_curved;
    case USE_IF_SAME_RANGE: return is_curved && features->has_half[0] >= features->has_half[1];
    case USE_IF_GUARDED: return is_curved && features->tests_finiteness;
    case USE_IF_NUMBERED: return is_curved && features->numbers.count;
    case USE_IF_REFUSED: return is_curved && features->numbers.count && draws->was_refused;
    case USE_IF_LABELS: return features->ignores_a_label && !draws->is_repeat;
    case USE_IF_ONNX: return draws->p->a.model->dialect == DIALECT_ONNX && !draws->is_repeat;
    case USE_IF_TABLES: return features->tables.count;
    }
    return false;
}

static int64_t ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static int64_t rounds_for(const Draws *draws, const Member *member)
{
    const Strategy *strategy = draws->strategy;
    int64_t count = elements_in(member->held);
    if (strategy->use == USE_IF_TABLES)
        return MIN(ceil_div(member->entries, count), MOST_SWEEPS);
    if (strategy->use == USE_IF_LABELS)
        return (int64_t)draws->cut->features.numbers.count + 1;
    if (strategy->use == USE_IF_REFUSED)
        return MIN(3 * (int64_t)draws->cut->features.numbers.count, MOST_ROUNDS_AT_NUMBERS);
    if (strategy->use == USE_IF_NUMBERED)
        return MIN(ceil_div((int64_t)draws->cut->features.numbers.count * VALUES_FOR_A_NUMBER *
                                DRAWS_FOR_A_VALUE,
                            count),
                   MOST_ROUNDS_AT_NUMBERS);
    if (strategy->draw == constant || strategy->kind == MEMBER_MASK)
        return 1;
    int64_t rounds = MIN(ceil_div(ENOUGH_ELEMENTS, count), MOST_ROUNDS);
    if (strategy->draw == rows_of_zeros) {
        const Shape *shape = shape_of(member->held);
        rounds = ceil_div(MOST_ROUNDS, shape_span(shape, 0, MAX(shape->rank - 1, 0)));
    }
    return strategy->use == USE_IF_GUARDED ? 3 * rounds : rounds;
}

// A flag, or a count of 0, may switch off the very node that another strategy is meant for.
static bool is_switch(const Draws *draws, const Member *member)
{
    bool is_count = member->kind == MEMBER_INTEGER && !member->entries;
    return (member->kind == MEMBER_TRUTH || is_count) && draws->strategy->kind != member->kind &&
           draws->strategy->use != USE_IF_TABLES && elements_in(member->held) == 1;
}

static int64_t count_rounds(const Draws *draws)
{
    int64_t rounds = 0;
    int switches = 0;
    EACH (member, draws->cut->members) {
        rounds = applies(draws, member) ? MAX(rounds, rounds_for(draws, member)) : rounds;
        switches += is_switch(draws, member);
    }
    return is_of_use(draws) ? rounds << MIN(switches, 3) : 0;
}

static Interval interval_of(const Member *member, const Strategy *strategy)
{
    DTypeTraits traits = dtype_traits(member->dtype);
    double lowest = traits.kind == KIND_FLOAT    ? -traits.largest
                    : traits.kind == KIND_SIGNED ? -traits.largest - 1
                                                 : 0;
    if (member->entries && strategy->use != USE_IF_LABELS && strategy->use != USE_IF_ONNX)
        return (Interval){
            fmax(0, member->interval.lowest),
            fmin(fmin((double)member->entries - 1, traits.largest), member->interval.highest)};
    return (Interval){fmax(lowest, member->interval.lowest),
                      fmin(traits.largest, member->interval.highest)};
}

static Override draw(Draws *draws, const Member *member, const Strategy *strategy)
{
    const Held *held = member->held;
    const Shape *shape = shape_of(held);
    DType dtype = held->traits.dtype;
    uint64_t stream =
        digest_mix(draws->p->task->stimulus.seed, (uint64_t)(member - draws->cut->members.items));
    stream = digest_mix(digest_mix(stream, (uint64_t)draws->round), string_digest(strategy->text));
    Spot spot = {draws, member, &held->value.view, stream,
                 .row_length = shape->rank ? shape->dims[shape->rank - 1] : 1};
    Interval interval = interval_of(member, strategy);
    bool is_float = dtype_is_float(dtype);
    void *elements = NULL;
    const Data *data = data_new(&draws->arena, dtype, shape, &elements);
    for (int64_t count = shape_count(shape); spot.index < count; spot.index++) {
        double x = strategy->draw(&spot, strategy->parameter);
        if (isfinite(x))
            x = x < interval.lowest ? interval.lowest : x > interval.highest ? interval.highest : x;
        if (is_float && member->dtype != dtype)
            x = round_to_float(x, member->dtype);
        element_store(elements, spot.index, dtype,
                      is_float ? float_cell(x) : int_cell(truncate_to_int(x, dtype)));
        spot.column = spot.column + 1 < spot.row_length ? spot.column + 1 : 0;
        spot.row += spot.column == 0;
    }
    return (Override){member->value, data->view};
}

static void draw_all(Draws *draws)
{
    const Strategy *strategy = draws->strategy;
    arena_free(&draws->arena);
    draws->kind = strategy->kind;
    draws->are_ordinary = strategy->use == USE_ALWAYS || strategy->kind >= MEMBER_TRUTH ||
                          (strategy->draw == up_to && !draws->round);
    const bool *has_floats = draws->cut->features.has_floats;
    bool is_too_steep = draws->cut->features.has_softmax && strategy->draw == bell &&
                        strategy->parameter > LARGEST_SCALE_FOR_SOFTMAX;
    draws->trial = (TrialSetup){
        .demand = is_too_steep ? DEMAND_FINITE : strategy->demand,
        .limits_range = strategy->kind >= MEMBER_TRUTH || strategy->use == USE_IF_SAME_RANGE,
        .rounds_b = strategy->kind == MEMBER_INTEGER && has_floats[1] && !has_floats[0]};
    int switches = 0;
    EACH (member, draws->cut->members) {
        Strategy flipped = {"", .draw = constant};
        if (applies(draws, member)) {
            PUSH(&draws->arena, draws->trial.overrides, draw(draws, member, strategy));
        } else if (draws->kept && override_for(&draws->p->a, draws->kept, member->value)) {
            PUSH(&draws->arena, draws->trial.overrides,
                 *override_for(&draws->p->a, draws->kept, member->value));
        } else if (is_switch(draws, member) && draws->round >> switches++ % 3 & 1) {
            double was = (double)view_get(&member->held->value.view, 0).i;
            flipped.parameter = member->kind == MEMBER_TRUTH ? was == 0 : was + A_FEW;
            PUSH(&draws->arena, draws->trial.overrides, draw(draws, member, &flipped));
        }
    }
}

bool draws_next(Draws *draws)
{
    for (draws->round++; !draws->strategy || draws->round >= draws->rounds; draws->round = 0) {
        draws->strategy = draws->strategy ? draws->strategy + 1 : STRATEGIES;
        if (draws->strategy == STRATEGIES + COUNT_OF(STRATEGIES))
            return false;
        draws->rounds = count_rounds(draws);
    }
    draw_all(draws);
    return true;
}

void draws_skip_strategy(Draws *draws)
{
    draws->round = draws->rounds;
}

bool draws_of_counts(Draws *draws)
{
    static const Strategy COUNTS = {"integers below 1,000", MEMBER_INTEGER, USE_ONCE, up_to, 1000};
    draws->strategy = &COUNTS;
    draw_all(draws);
    bool has_count = false;
    EACH (member, draws->cut->members)
        has_count |= applies(draws, member) && !member->entries;
    return has_count;
}

bool draws_without_padding(Draws *draws)
{
    static const Strategy UNPADDED = {"padding", MEMBER_MASK, USE_ONCE, padded, 1, LENIENT};
    draws->strategy = &UNPADDED;
    draw_all(draws);
    bool had_padding = false;
    EACH (member, draws->cut->members) {
        Interval was =
            applies(draws, member) ? view_interval(&member->held->value.view) : (Interval){0};
        had_padding |= was.lowest < was.highest;
    }
    return had_padding;
}

bool draws_of_large_halves(Draws *draws)
{
    static const Strategy LARGE = {"elements of about 300", MEMBER_FLOAT, USE_ONCE, bell, 300};
    draws->strategy = &LARGE;
    bool has_half = false;
    EACH (member, draws->cut->members) {
        bool is_half = member->held->traits.dtype == DTYPE_F16;
        if (applies(draws, member) && !is_half)
            return false;
        has_half |= is_half;
    }
    draw_all(draws);
    return has_half;
}

bool draws_sweep_tables(const GraphCut *cut)
{
    bool has_index = false;
    EACH (member, cut->members) {
        has_index |= member->entries > 0;
        if (member->entries > MOST_SWEEPS * elements_in(member->held))
            return false;
    }
    return has_index;
}

const char *draws_text(const Draws *draws, Arena *arena)
{
    Text text = {0};
    size_t count = 0, named = 0;
    EACH (member, draws->cut->members)
        count += applies(draws, member);
    EACH (member, draws->cut->members)
        if (applies(draws, member) && named++ < MOST_NAMED)
            text_format(&text, "%s%%%s",
                        named == 1       ? ""
                        : named == count ? " and "
                                         : ", ",
                        member->value->label);
    if (count > MOST_NAMED)
        text_format(&text, " and %zu more", count - MOST_NAMED);
    text_format(&text, " %s %s", count == 1 ? "has" : "have", draws->strategy->text);
    EACH (member, draws->cut->members) {
        const Override *flipped =
            override_for(&draws->p->a, &draws->trial.overrides, member->value);
        if (flipped && is_switch(draws, member)) {
            text_format(&text, ", and %%%s is ", member->value->label);
            element_print(&text, view_get(&flipped->elements, 0), flipped->elements.dtype);
        }
    }
    return text_finish(&text, arena);
}
