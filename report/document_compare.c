// What a report of `compare` says: an entry for each pair, and for each tensor that has no partner.
// A screen has the answer, the foremost pair in full, and a row for each of the next.
//
// Putting a small pair into words takes longer than comparing it, so that is done only for the
// pairs that are shown.
#include "report/compare_report.h"
#include "report/omissions.h"

enum { MOST_ROWS = 8, MOST_NAMES = 5 };

// The entries, by kind. The source of a pair's is its TensorPair.
typedef struct Compared {
    Document *document;
    const Comparison *comparison;
    const TensorPair *foremost;
    Group pairs, unpaired[2][2]; // by whether they are in A, and then whether in part
    Groups omitted;
} Compared;

static bool is_worth_drawing(const Comparison *comparison, const TensorPair *pair)
{
    return pair->compared && pair->ruling->metrics.max_abs.value != 0 &&
           (pair->outcome == PAIR_FAILED || !comparison->counts[PAIR_FAILED]);
}

static const Tone TONES[PAIR_OUTCOME_COUNT] = {TONE_OK, TONE_FINDING, TONE_NEUTRAL, TONE_GAP,
                                               TONE_NEUTRAL};

static const Columns COLUMNS = {
    {{0, 9, true}, {1, 9}, {1, 9}, {1, 9}, {1, 10}, {1, 10}, {2, 0, true}}};

static Entry *add_pair(Document *document, const TensorPair *pair)
{
    Entry *entry =
        document_add(document, TONES[pair->outcome], pair_outcome_name(pair->outcome), pair->name);
    entry->step = pair->step;
    entry->source = pair;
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
        if (pair->compared && pair->basis != BASIS_NEAR &&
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
        const Ruling *found = pair->basis == BASIS_NEAR ? NULL : pair->ruling;
        if (!found && pair->outcome == PAIR_FAILED)
            return;
        if (found && (found->is_invalid || memchr(found->failed + 1, true, TEST_COUNT - 1)))
            return;
        atol = found ? fmax(atol, found->needed.atol) : atol;
    }
    if (isfinite(atol))
        text_format(out, "every pair passes with --atol %.15g\n", atol);
}

// On one line, after `start`. Nothing if there are none.
static void put_names(Text *out, const Document *document, const char *start, Group entries)
{
    size_t most = document->options.all ? SIZE_MAX : MOST_NAMES;
    for (size_t i = 0; list_goes_on(out, start, i, entries.count, most); i++)
        put_entry_name(out, document, entries.items[i]);
    text_add(out, entries.count ? "\n" : "");
}

static void put_in_full(Text *out, Document *document, const Entry *entry)
{
    text_add_char(out, '\n');
    put_marked(out, color_of_tone(entry->tone, PLAIN), "%s", entry->verdict);
    text_add(out, "  ");
    put_entry_name(out, document, entry);
    put_line(out, "   %s", entry->subject);
    put_lines_after(out, "  ", entry->details);
    put_entry_cause(out, entry);
    put_lines_after(out, "  ", entry->advice);
    put_pair_histogram(out, &document->arena, entry->source);
}

static void put_row(Text *out, const Document *document, const Entry *entry)
{
    const TensorPair *pair = entry->source;
    put_marked(out, color_of_tone(entry->tone, PLAIN), "%s", entry->verdict);
    if (pair->compared) {
        const Metrics *m = &pair->ruling->metrics;
        text_format(out, "\t%.3g\t%.3g\t%.3g\t%.7f\t%.3g%%\t", fabs(m->max_abs.value),
                    fabs(m->mean_abs), fabs(m->max_rel.value), m->cosine,
                    100.0 * (double)pair->ruling->mismatched / (double)MAX(1, m->count));
    } else {
        text_add_char(out, '\t');
        text_add_printable(out, pair->note);
        text_add(out, "\t\t\t\t\t");
    }
    put_entry_name(out, document, entry);
    if (pair->basis > BASIS_MAP || (pair->key && pair->key->binding))
        put(out, " %s %s%s", pair->basis == BASIS_NEAR ? "is only near" : "against",
            pair->reference_name, pair->part);
    text_add_char(out, '\n');
}

// A fault that every layer has leaves no rule for its own tensor, which is then only near. So the
// two sides part at the first of the near pairs before the first failure, or before a lost end.
static void put_parting(Text *out, const Compared *c)
{
    const Comparison *comparison = c->comparison;
    bool has_failure = c->foremost && c->foremost->outcome == PAIR_FAILED;
    if (!comparison->pairs.count || (!has_failure && !comparison->is_lost))
        return;
    const TensorPair *pairs = comparison->pairs.items,
                     *end = has_failure ? c->foremost : pairs + comparison->pairs.count,
                     *first = end;
    while (first > pairs && first[-1].basis == BASIS_NEAR)
        first--;
    if (has_failure && first == end && end->basis <= BASIS_NUMBERS)
        return;
    text_add(out, first > pairs || first < end ? "\n" : "");
    if (first > pairs)
        put_line(out, "the last pair that agrees%s is %s against %s",
                 has_failure ? " before it" : "", first[-1].name, first[-1].reference_name);
    if (first < end)
        put_line(out, "%s is only near %s, so it is either faulty or another value", first->name,
                 first->reference_name);
}

// Those that passed get rows only if all the pairs fit.
static void put_rows(Text *out, const Compared *c)
{
    size_t rows = 0, left_out = 0;
    EACH (entry, c->pairs) {
        const TensorPair *pair = (*entry)->source;
        if (pair == c->foremost || pair->outcome == PAIR_SKIPPED)
            continue;
        if (rows == MOST_ROWS || (pair->outcome == PAIR_PASSED && c->pairs.count > MOST_ROWS + 1)) {
            left_out++;
            continue;
        }
        text_add(out, rows++ ? "" : "\n\tmax abs\tmean abs\tmax rel\tcosine\tmismatched\n");
        put_row(out, c->document, *entry);
    }
    if (left_out)
        text_format(out, "%sand %s more, which --all shows\n", rows ? "" : "\n", grouped(left_out));
}

// Those of the pairs that are not shown in full, each said once. A file's first failure is often
// only downstream of the fault.
static void put_other_causes(Text *out, const Compared *c)
{
    Group explained = {0};
    Groups groups = {0};
    EACH (entry, c->pairs)
        if ((*entry)->source != c->foremost && (*entry)->cause)
            PUSH(&c->document->arena, explained, *entry);
    group_entries(&c->document->arena, explained, &groups);
    EACH (alike, groups) {
        put_names(out, c->document, "\nfailed  ", **alike);
        put_entry_cause(out, (*alike)->items[0]);
    }
}

static void put_pairs(Text *out, const Compared *c)
{
    const TensorPair *foremost = c->foremost;
    if (c->document->options.all) {
        EACH (entry, c->pairs)
            if (((const TensorPair *)(*entry)->source)->outcome != PAIR_SKIPPED)
                put_in_full(out, c->document, *entry);
        return;
    }
    if (foremost && foremost->outcome != PAIR_FAILED && foremost->ruling->metrics.differing &&
        c->pairs.count > 1)
        text_add(out, "\nthe pair with the lowest SNR:");
    if (foremost)
        put_in_full(out, c->document, c->pairs.items[foremost - c->comparison->pairs.items]);
    put_parting(out, c);
    put_rows(out, c);
    put_other_causes(out, c);
}

static void put_gaps(Text *out, const Compared *c)
{
    size_t said = MIN(c->omitted.count, c->document->options.all ? SIZE_MAX : MOST_NAMES);
    text_add(out, said ? "\n" : "");
    for (size_t i = 0; i < said; i++)
        put_omission(out, c->omitted.items[i]);
    if (said < c->omitted.count)
        put_line(out, "and %zu more, which --all shows", c->omitted.count - said);
    if (!c->comparison->unpaired.count)
        return;
    size_t in_a = c->comparison->a->sets.count, in_b = c->comparison->b->sets.count;
    text_add(out, "\n");
    if (in_a != in_b)
        put_line(out, "A has %s, and B has %zu", counted(in_a, "step"), in_b);
    put_names(out, c->document, "only in A: ", c->unpaired[true][false]);
    put_names(out, c->document, "only in B: ", c->unpaired[false][false]);
    put_names(out, c->document, "paired only in part, in A: ", c->unpaired[true][true]);
    put_names(out, c->document, "paired only in part, in B: ", c->unpaired[false][true]);
    text_add(out, c->pairs.count ? "" : "--map FILE pairs tensors whose names differ\n");
}

static void put_summary(Text *out, const Comparison *comparison)
{
    size_t pairs = comparison->pairs.count, listed = 0;
    text_add(out, pairs ? counted(pairs, "pair") : "nothing paired");
    for (PairOutcome outcome = 0; outcome < PAIR_OUTCOME_COUNT; outcome++) {
        Tally tally = {outcome == PAIR_MEASURED ? "measured with no tolerance to meet"
                                                : pair_outcome_name(outcome),
                       TONES[outcome], comparison->counts[outcome]};
        if (tally.count)
            put_tally(out, listed++ ? ", " : ": ", tally, PLAIN);
    }
    if (comparison->unpaired.count) {
        put(out, "; %s", counted(comparison->unpaired.count, "tensor"));
        put_marked(out, YELLOW, " unpaired");
    }
    if (comparison->is_lost && !comparison->counts[PAIR_FAILED])
        put_marked(out, YELLOW, "; nothing agrees at the end");
    put_omissions_briefly(out, &comparison->omissions);
}

static void add_entries(Compared *c, int threads)
{
    Document *document = c->document;
    size_t drawn = 0;
    EACH (pair, c->comparison->pairs) {
        Entry *entry = add_pair(document, pair);
        PUSH(&document->arena, c->pairs, entry);
        if (pair == c->foremost || document->options.all || document_is_page(document))
            describe_pair(document, entry, pair);
        if (document->options.format == FORMAT_HTML && is_worth_drawing(c->comparison, pair) &&
            drawn++ < MOST_PORTRAITS)
            entry->portrait = portrait_of(&document->arena, &pair->a, &pair->b, threads);
    }
    EACH (tensor, c->comparison->unpaired) {
        Group *side = &c->unpaired[tensor->is_in_a][tensor->is_in_part];
        Entry *entry = document_add_gap(document, "unpaired", tensor->name,
                                        tensor->is_in_part ? "paired only in part"
                                        : tensor->is_in_a  ? "only in A"
                                                           : "only in B");
        entry->step = tensor->step;
        PUSH(&document->arena, *side, entry);
    }
    c->omitted = document_add_omissions(document, &c->comparison->omissions, 0);
}

void document_of_comparison(Document *document, const Comparison *comparison,
                            const CompareOptions *options)
{
    EACH (number, comparison->steps)
        PUSH(&document->arena, document->steps, *number);
    document->series = "step";
    document->measures[0] = (Measure){"max abs", "the greatest absolute error"};
    document->measures[1] = (Measure){"relative L2", "the error's norm, over the reference's"};
    document->columns = COLUMNS;
    Compared c = {document, comparison, foremost_pair(comparison)};
    add_entries(&c, options->threads);
    Text summary = {0};
    put_summary(&summary, comparison);
    document_add_headline(document, &summary);
    if (document->options.quiet || document_is_page(document))
        return;
    Text *out = document_add_block(document, (Block){BLOCK_TEXT});
    put_layout_of_comparison(out, comparison);
    put_pairs(out, &c);
    put_common_tolerance(out, comparison, &options->tolerances);
    put_gaps(out, &c);
}
