// Active dropout, from the numbers alone: each element is dropped, or is 1/(1-p) times what it
// should be, for one round p.
//
// What is dropped is the value, or the branch that is added to a residual. An export in evaluation
// mode may have no node for the dropout, whose result is then a key without a value. So the keys
// that are left unmatched are held against the sources of the span too.
#include "ir/schema/schema.h"
#include "judge/check/run.h"
#include "judge/explain/patterns.h"
#include "runtime/tensor/noise.h"

enum { FEWEST_KEPT = 8, MOST_SOURCES = 4, MOST_SAMPLED = 1024 };
#define LEAST_RATE 0.005
#define MOST_RATE 0.95
// The factor, the product and a residual's sum are each rounded.
#define ROUNDINGS 4.0

// `captured` is `rest` plus what dropout makes of `exact` less `rest`.
typedef struct Dropped {
    View exact, variance, captured; // the second may have no base
    const View *residual;           // which is the rest; or NULL for none
    bool is_branch;                 // it is not the rest, but what dropout was given
} Dropped;

typedef struct Element {
    double given, made, reach;
} Element;

static Element element_at(const Dropped *d, int64_t index)
{
    double exact = element_of(&d->exact, index), captured = element_of(&d->captured, index),
           other = d->residual ? element_of(d->residual, index) : 0,
           rest = d->is_branch ? exact - other : other;
    double sigma = d->variance.base ? sqrt(element_of(&d->variance, index)) : 0,
           rounding = ldexp(fabs(captured) + fabs(rest), -format_of(d->captured.dtype).bits);
    return (Element){exact - rest, captured - rest, SCORE_LIMIT * sigma + ROUNDINGS * rounding};
}

static bool stands_out(Element e)
{
    return fabs(e.given) > 4 * e.reach;
}

// By least squares, over the elements that were kept.
static double rate_in_sample(const Dropped *d, int64_t count)
{
    double products = 0, squares = 0;
    EACH_SPREAD (i, count, MOST_SAMPLED) {
        Element e = element_at(d, i);
        if (stands_out(e) && fabs(e.made) > e.reach) {
            products += e.given * e.made;
            squares += e.given * e.given;
        }
    }
    return 1 - squares / products;
}

static bool has_rate(const Dropped *d, int64_t count, double rate)
{
    int64_t kept = 0, dropped = 0;
    double factor = 1 / (1 - rate);
    for (int64_t i = 0; i < count; i++) {
        Element e = element_at(d, i);
        bool is_kept = fabs(e.made - factor * e.given) <= factor * e.reach;
        if (!is_kept && !(fabs(e.made) <= e.reach))
            return false;
        // Only where the factor shows can it be told from zeros alone, which are another fault.
        kept += is_kept && stands_out(e) && fabs(e.made - e.given) > e.reach;
        dropped += !is_kept && stands_out(e);
    }
    return kept >= FEWEST_KEPT && dropped;
}

// 0 if it is no dropout. Zeros and a factor that is not round are what a top-k gives.
static double rate_of(Dropped d)
{
    int64_t count = shape_count(&d.captured.shape);
    double measured = rate_in_sample(&d, count);
    for (int digits = 1; digits <= 3 && measured > LEAST_RATE && measured < MOST_RATE; digits++)
        if (has_rate(&d, count, round_to_digits(measured, digits)))
            return round_to_digits(measured, digits);
    return 0;
}

static bool is_like(const View *a, const View *b)
{
    return dtype_is_float(a->dtype) && shape_count(&a->shape) == shape_count(&b->shape);
}

static bool ends_in_a_sum(const Value *value)
{
    while (value->producer && moved_by(value->producer))
        value = moved_by(value->producer);
    return value->producer && node_has_trait(value->producer, TRAIT_ADDS);
}

// A finding that has neither zeros nor a residual is spared the replay.
static double rate_in_value(Suspect *s)
{
    const View *captured = captured_view(s->span.standing), *residuals[MOST_SOURCES];
    size_t count = 0;
    bool has_residual = ends_in_a_sum(s->span.value);
    EACH (source, s->sources) {
        const View *view = captured_view(standing_of(s->span.replayer, *source));
        if (has_residual && count < MOST_SOURCES && is_like(view, captured))
            residuals[count++] = view;
    }
    Held *exact = count || s->finding->tally.vanished ? exact_value_of(&s->span, true) : NULL;
    if (!exact)
        return 0;
    Dropped d = {exact->value.view, exact->noise.view, *captured};
    double rate = rate_of(d);
    for (size_t way = 0; way < 2 * count && rate == 0; way++) {
        d.residual = residuals[way / 2];
        d.is_branch = way % 2;
        rate = rate_of(d);
    }
    held_assign(&exact, NULL);
    return rate;
}

// Only the key after a source's own is tried, which keeps this linear.
static double rate_in_source(Inquiry *inquiry, const Suspect *s)
{
    EACH (source, s->sources) {
        const Key *after = key_after(inquiry, *source);
        const View *view = captured_view(standing_of(inquiry->replayer, *source));
        double rate = after && data_is_readable(after->data) && dtype_is_float(view->dtype) &&
                              is_like(&after->data->view, view)
                          ? rate_of((Dropped){*view, .captured = after->data->view})
                          : 0;
        if (rate > 0)
            return rate;
    }
    return 0;
}

Cause cause_from_dropout(Inquiry *inquiry, Suspect *s)
{
    if (!dtype_is_float(s->finding->captured.dtype))
        return (Cause){0};
    double own = rate_in_value(s), rate = own > 0 ? own : rate_in_source(inquiry, s);
    if (rate == 0)
        return (Cause){0};
    return (Cause){CAUSE_RUN,
                   arena_format(inquiry->replayer->arena,
                                "Dropout of p = %g was active%s: some elements are dropped, and "
                                "the rest are 1/(1-p) times as large. The model ran in training "
                                "mode. " CALL_EVAL,
                                rate, own > 0 ? "" : " on its input")};
}
