// A comparison on one screen: the answer, the first failure in full, and a row for each of the
// next.
#include "report/compare_report.h"
#include "report/evidence.h"
#include "report/omissions.h"
#include "report/phrases.h"

enum { MOST_ROWS = 8, MOST_NAMES = 5 };

static void put_headline(Text *out, const Comparison *comparison, bool color)
{
    const char *separator = ": ";
    if (comparison->pairs.count)
        put_count(out, (int64_t)comparison->pairs.count, "pair");
    else
        text_add(out, "nothing paired");
    for (PairOutcome outcome = 0; outcome < PAIR_OUTCOME_COUNT; outcome++)
        if (comparison->counts[outcome]) {
            text_add(out, separator);
            text_add_count(out, (int64_t)comparison->counts[outcome]);
            text_add_char(out, ' ');
            put_outcome(out, outcome, color);
            text_add(out, outcome == PAIR_MEASURED ? " with no tolerance to meet" : "");
            separator = ", ";
        }
    if (comparison->unpaired.count) {
        text_add(out, "; ");
        put_count(out, (int64_t)comparison->unpaired.count, "tensor");
        put_colored(out, color, YELLOW, " unpaired");
    }
    put_omissions_briefly(out, &comparison->omissions);
}

static void put_row(Text *out, const Comparison *comparison, const TensorPair *pair, bool color)
{
    put_outcome(out, pair->outcome, color);
    text_format(out, "%*s", (int)(strlen("unchecked") - strlen(pair_outcome_name(pair->outcome))),
                "");
    if (pair->compared) {
        const Metrics *metrics = &pair->ruling->metrics;
        text_format(out, " %9.3g %9.3g %9.3g %10.7f %9.3g%%  ", fabs(metrics->max_abs.value),
                    fabs(metrics->mean_abs), fabs(metrics->max_rel.value), metrics->cosine,
                    100.0 * (double)pair->ruling->mismatched / (double)MAX(1, metrics->count));
    } else {
        text_format(out, " %-51s  ", pair->note);
    }
    put_step_name(out, comparison, pair->name, pair->step);
    text_add_char(out, '\n');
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

// Those that passed get rows only if all the pairs fit.
static void put_rows(Text *out, const Comparison *comparison, const TensorPair *shown, bool color)
{
    size_t rows = 0, left_out = 0;
    EACH (pair, comparison->pairs) {
        if (pair == shown || pair->outcome == PAIR_SKIPPED)
            continue;
        if (rows == MOST_ROWS ||
            (pair->outcome == PAIR_PASSED && comparison->pairs.count > MOST_ROWS + 1)) {
            left_out++;
            continue;
        }
        if (rows++ == 0)
            text_format(out, "\n%9s %9s %9s %9s %10s %10s\n", "", "max abs", "mean abs", "max rel",
                        "cosine", "mismatched");
        put_row(out, comparison, pair, color);
    }
    if (left_out) {
        text_add(out, rows ? "and " : "\nand ");
        text_add_count(out, (int64_t)left_out);
        text_add(out, " more, which --all shows\n");
    }
}

static void put_unpaired(Text *out, const Comparison *comparison, bool in_a, size_t most)
{
    size_t count = 0;
    EACH (tensor, comparison->unpaired)
        if (tensor->is_in_a == in_a && count++ < most) {
            text_add(out, count > 1 ? ", " : in_a ? "only in A: " : "only in B: ");
            put_step_name(out, comparison, tensor->name, tensor->step);
        }
    if (count > most) {
        text_add(out, " and ");
        text_add_count(out, (int64_t)(count - most));
        text_add(out, " more");
    }
    text_add(out, count ? "\n" : "");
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

// Those of the pairs that are not shown in full, each said once. A file's first failure is often
// only downstream of the fault.
static void put_other_causes(Text *out, const Comparison *comparison)
{
    Arena scratch = {0};
    Map said = {0};
    const TensorPair *shown = foremost_pair(comparison),
                     *end = comparison->pairs.items + comparison->pairs.count;
    EACH (first, comparison->pairs) {
        if (first == shown || !first->cause.kind || map_get(&said, first->cause.text))
            continue;
        map_put(&scratch, &said, first->cause.text, first);
        size_t count = 0;
        for (const TensorPair *pair = first; pair < end; pair++)
            if (same(pair->cause.text, first->cause.text) && count++ < MOST_NAMES) {
                text_add(out, count > 1 ? ", " : "\nfailed  ");
                put_step_name(out, comparison, pair->name, pair->step);
            }
        if (count > MOST_NAMES)
            text_format(out, " and %zu more", count - MOST_NAMES);
        text_add_char(out, '\n');
        put_cause(out, &first->cause);
    }
    arena_free(&scratch);
}

static void put_body(Text *out, const Comparison *comparison, const CompareStyle *style)
{
    const TensorPair *foremost = foremost_pair(comparison);
    bool is_worst =
        foremost && foremost->outcome != PAIR_FAILED && foremost->ruling->metrics.differing;
    if (is_worst && !style->every_pair && comparison->pairs.count > 1)
        text_add(out, "\nthe pair with the lowest SNR:");
    EACH (pair, comparison->pairs)
        if (style->every_pair ? pair->outcome != PAIR_SKIPPED : pair == foremost) {
            text_add_char(out, '\n');
            put_pair_in_full(out, comparison, pair, style->color);
        }
    if (!style->every_pair) {
        put_rows(out, comparison, foremost, style->color);
        put_other_causes(out, comparison);
    }
    put_common_tolerance(out, comparison, &style->options->tolerances);
    text_add(out, comparison->omissions.count ? "\n" : "");
    size_t unsaid = put_omissions(out, &comparison->omissions, style->color,
                                  style->every_pair ? SIZE_MAX : MOST_NAMES);
    if (unsaid)
        text_format(out, "and %zu more, which --all shows\n", unsaid);
    if (!comparison->unpaired.count)
        return;
    text_add_char(out, '\n');
    if (comparison->a->sets.count != comparison->b->sets.count)
        text_format(out, "A has %zu step%s, and B has %zu\n", comparison->a->sets.count,
                    plural((int64_t)comparison->a->sets.count), comparison->b->sets.count);
    put_unpaired(out, comparison, true, style->every_pair ? SIZE_MAX : MOST_NAMES);
    put_unpaired(out, comparison, false, style->every_pair ? SIZE_MAX : MOST_NAMES);
    if (!comparison->pairs.count)
        text_add(out, "--map FILE pairs tensors whose names differ\n");
}

void report_compare_text(Text *out, const Comparison *comparison, const CompareStyle *style)
{
    put_headline(out, comparison, style->color);
    text_add_char(out, '\n');
    if (!style->summary_only)
        put_body(out, comparison, style);
}

// All that the files spell stays inside a code block, and never starts a line of it.
void report_compare_markdown(Text *out, const Comparison *comparison, const CompareStyle *style)
{
    text_add(out, "**");
    put_headline(out, comparison, false);
    text_add(out, "**\n");
    if (style->summary_only)
        return;
    CompareStyle plain = *style;
    plain.color = false;
    text_add(out, "\n```text");
    put_body(out, comparison, &plain);
    text_add(out, "```\n");
}
