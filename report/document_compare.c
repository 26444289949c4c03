// What a report of `compare` says: an entry for each pair, and for each tensor that has no partner.
#include "report/document.h"
#include "report/omissions.h"

static bool is_worth_drawing(const Comparison *comparison, const TensorPair *pair)
{
    return pair->compared && pair->ruling->metrics.max_abs.value != 0 &&
           (pair->outcome == PAIR_FAILED || !comparison->counts[PAIR_FAILED]);
}

static const Tone TONES[PAIR_OUTCOME_COUNT] = {TONE_OK, TONE_FINDING, TONE_NEUTRAL, TONE_GAP,
                                               TONE_NEUTRAL};

static const char COLUMNS[] = "\n            max abs  mean abs   max rel     cosine mismatched\n";

static const char *figures_of(Arena *arena, const TensorPair *pair)
{
    if (!pair->compared)
        return pair->outcome == PAIR_SKIPPED ? NULL : arena_format(arena, "%-51s", pair->note);
    const Metrics *metrics = &pair->ruling->metrics;
    return arena_format(arena, "%9.3g %9.3g %9.3g %10.7f %9.3g%%", fabs(metrics->max_abs.value),
                        fabs(metrics->mean_abs), fabs(metrics->max_rel.value), metrics->cosine,
                        100.0 * (double)pair->ruling->mismatched / (double)MAX(1, metrics->count));
}

static void describe_pair(Document *document, Entry *entry, const TensorPair *pair)
{
    Text text = {0};
    put_pair_types(&text, pair);
    entry->subject = printable_lines(&document->arena, &text);
    put_pair_figures(&text, pair);
    entry->details = printable_lines(&document->arena, &text);
    put_pair_tolerance(&text, pair);
    entry->advice = printable_lines(&document->arena, &text);
    put_pair_histogram(&text, pair);
    entry->histogram = text_finish(&text, &document->arena);
}

static Entry *add_pair(Document *document, const TensorPair *pair)
{
    Entry *entry =
        document_add(document, TONES[pair->outcome], pair_outcome_name(pair->outcome), pair->name);
    entry->step = pair->step;
    entry->figures = figures_of(&document->arena, pair);
    entry_set_cause(document, entry, &pair->cause);
    if (pair->compared) {
        const Metrics *metrics = &pair->ruling->metrics;
        entry->measures[0] = metrics->non_finite ? INFINITY : fabs(metrics->max_abs.value);
        entry->measures[1] = metrics->non_finite  ? INFINITY
                             : metrics->differing ? pow(10, -metrics->snr / 20)
                                                  : 0;
    }
    return entry;
}

// The first failure, or else the pair that differs most.
static const TensorPair *foremost_pair(const Comparison *comparison)
{
    const TensorPair *foremost = NULL;
    EACH (pair, comparison->pairs) {
        if (pair->outcome == PAIR_FAILED)
            return pair;
        if (pair->compared &&
            (!foremost || pair->ruling->metrics.snr < foremost->ruling->metrics.snr))
            foremost = pair;
    }
    return foremost;
}

// One --atol for all, if that is all that the failures need.
static void put_common_tolerance(Text *out, const Comparison *comparison, const Tolerances *asked)
{
    double atol = 0;
    if (comparison->counts[PAIR_FAILED] < 2 ||
        asked->atol.names.count > (size_t) !!map_get(&asked->atol.values, ""))
        return;
    EACH (pair, comparison->pairs) {
        const Ruling *found = pair->ruling;
        if (!found && pair->outcome == PAIR_FAILED)
            return;
        if (found && (found->is_invalid || memchr(found->failed + 1, true, TEST_COUNT - 1)))
            return;
        atol = found ? fmax(atol, found->needed.atol) : atol;
    }
    if (isfinite(atol))
        text_format(out, "every pair passes with --atol %.15g\n", atol);
}

static void add_overview(Document *document, const Comparison *comparison, const Tolerances *asked)
{
    Arena *arena = &document->arena;
    Overview *overview = &document->overview;
    const TensorPair *foremost = foremost_pair(comparison);
    size_t pairs = overview->size = comparison->pairs.count;
    size_t in_a = comparison->a->sets.count, in_b = comparison->b->sets.count;
    bool is_worst =
        foremost && foremost->outcome != PAIR_FAILED && foremost->ruling->metrics.differing;
    overview->lead = is_worst && pairs > 1 ? "\nthe pair with the lowest SNR:" : "";
    overview->columns = COLUMNS;
    overview->stray_notes = in_a == in_b ? ""
                                         : arena_format(arena, "A has %zu step%s, and B has %zu\n",
                                                        in_a, plural((int64_t)in_a), in_b);
    overview->closing = pairs ? "" : "--map FILE pairs tensors whose names differ\n";
    for (PairOutcome outcome = 0; outcome < PAIR_OUTCOME_COUNT; outcome++)
        document_add_tally(document,
                           outcome == PAIR_MEASURED ? "measured with no tolerance to meet"
                                                    : pair_outcome_name(outcome),
                           TONES[outcome], comparison->counts[outcome]);
    Text text = {0};
    put_count(&text, (int64_t)pairs, "pair");
    const char *total = text_finish(&text, arena);
    overview->total = pairs ? total : "nothing paired";
    put_omissions_briefly(&text, &comparison->omissions);
    overview->gaps = text_finish(&text, arena);
    put_common_tolerance(&text, comparison, asked);
    overview->notes = text_finish(&text, arena);
    put_table_summary(&text, document, false);
    document->headline = text_finish(&text, arena);
}

void document_of_comparison(Document *document, const Comparison *comparison,
                            const CompareOptions *options, Depth depth)
{
    EACH (number, comparison->steps)
        PUSH(&document->arena, document->steps, *number);
    document->measures[0] = (Measure){"max abs", "the greatest absolute error"};
    document->measures[1] = (Measure){"relative L2", "the error's norm, over the reference's"};
    size_t drawn = 0;
    const TensorPair *foremost = foremost_pair(comparison);
    EACH (pair, comparison->pairs) {
        Entry *entry = add_pair(document, pair);
        if (pair == foremost)
            document->overview.foremost = entry;
        if (pair == foremost || depth != DEPTH_FOREMOST)
            describe_pair(document, entry, pair);
        if (depth == DEPTH_PICTURES && is_worth_drawing(comparison, pair) &&
            drawn++ < MOST_PORTRAITS)
            entry->portrait = portrait_of(&document->arena, &pair->a, &pair->b, options->threads);
    }
    EACH (tensor, comparison->unpaired) {
        Entry *entry = document_add(document, TONE_GAP, "unpaired", tensor->name);
        entry->step = tensor->step;
        entry->topic = tensor->is_in_a ? TOPIC_STRAY : TOPIC_MISSING;
        entry->group = entry->details = tensor->is_in_a ? "only in A" : "only in B";
    }
    document_add_omissions(document, &comparison->omissions, 0);
    add_overview(document, comparison, &options->tolerances);
}
