// All that is known of one pair, as text.
#include "judge/bind/fold.h"
#include "report/compare_report.h"

enum { BAR_WIDTH = 30 };

const char *pair_outcome_name(PairOutcome outcome)
{
    static const char *const NAMES[] = {"passed", "failed", "measured", "unchecked", "skipped"};
    return NAMES[outcome];
}

static void put_types(Text *out, const TensorPair *pair)
{
    Type a = data_type(pair->a_data), b = data_type(pair->b_data);
    bool is_renamed = !same(pair->name, pair->reference_name) || *pair->part;
    type_print(out, NULL, &a);
    if (pair->a_blocks)
        put(out, " from %s", pair->a_blocks->type->name);
    if (is_renamed || !types_equal(&a, &b) || pair->b_blocks) {
        put(out, " against %s%s%s", is_renamed ? pair->reference_name : "", pair->part,
            is_renamed ? " " : "");
        type_print(out, NULL, &b);
    }
    if (pair->b_blocks)
        put(out, " from %s", pair->b_blocks->type->name);
    if (pair->note)
        put(out, "   %s", pair->note);
}

static void put_simple_test(Text *out, const Ruling *found)
{
    const Criteria *rule = &found->rule;
    text_add(out, "  ");
    if (rule->statistic == STAT_ELEMWISE) {
        put(out, "%s of %s (%.3g%%) outside", grouped(found->mismatched),
            counted(found->metrics.count, "element"),
            100.0 * (double)found->mismatched / (double)MAX(1, found->metrics.count));
    } else {
        if (rule->statistic == STAT_QUANTILE)
            text_format(out, "%g ", rule->quantile);
        put(out, "%s difference: relative %s, absolute %s, against",
            statistic_name(rule->statistic), told_from(found->reduced.rtol, rule->bound.rtol),
            told_from(found->reduced.atol, rule->bound.atol));
    }
    text_format(out, " rtol %g, atol %g\n", rule->bound.rtol, rule->bound.atol);
}

static void put_threshold_test(Text *out, const Ruling *found, Test test)
{
    double figure = found->figures[test], threshold = found->rule.thresholds[test];
    if (test == TEST_INDICES)
        put_line(out, "  %s: %s out of place by more than %.0f", test_name(test),
                 counted(figure, "element"), threshold);
    else
        put_line(out, "  %s: %s, %s at %s %.15g", test_name(test), told_from(figure, threshold),
                 found->failed[test] ? "but must be" : "which is",
                 test == TEST_L2 ? "most" : "least", threshold);
}

// The shortest spelling of a narrow float would not add up with the difference beside it.
static void put_element(Text *out, const View *view, int64_t at)
{
    bool is_narrow = dtype_is_float(view->dtype) && view->dtype != DTYPE_F64;
    element_print(out, view_get(view, at), is_narrow ? DTYPE_F32 : view->dtype);
}

static void put_extreme(Text *out, const TensorPair *pair, const char *title, Extreme extreme)
{
    text_format(out, "  %s %.4g at ", title, fabs(extreme.value));
    put_index(out, &pair->a.shape, extreme.at);
    text_add(out, ": ");
    put_element(out, &pair->a, extreme.at);
    text_add(out, " against ");
    put_element(out, &pair->b, extreme.at);
    text_add_char(out, '\n');
}

static void put_metrics(Text *out, const TensorPair *pair)
{
    const Metrics *metrics = &pair->ruling->metrics;
    if (holds_non_finite(metrics))
        put_line(out, "  A has %s NaN and %s infinite; B has %s NaN and %s infinite",
                 grouped(metrics->in_a.nans), grouped(metrics->in_a.infinities),
                 grouped(metrics->in_b.nans), grouped(metrics->in_b.infinities));
    if (metrics->max_abs.value == 0) {
        text_add(out, "  the elements are the same\n");
        return;
    }
    put_extreme(out, pair, "max abs", metrics->max_abs);
    if (metrics->non_finite)
        return;
    put_extreme(out, pair, "max rel", metrics->max_rel);
    text_format(out,
                "  mean abs %.4g, cosine %.9g, L2 %.4g, SNR %.1f dB, PSNR %.1f dB, max ULPs %.4g\n",
                metrics->mean_abs, metrics->cosine, metrics->l2, metrics->snr, metrics->psnr,
                metrics->max_ulps);
}

static void put_needed(Text *out, Bound needed)
{
    bool has_atol = isfinite(needed.atol), has_rtol = isfinite(needed.rtol);
    text_add(out, has_atol || has_rtol ? "  passes with" : "  no tolerance would pass");
    if (has_atol)
        text_format(out, " --atol %.15g%s", needed.atol, has_rtol ? ", or with" : "");
    if (has_rtol)
        text_format(out, " --rtol %.15g", needed.rtol);
    text_add_char(out, '\n');
}

const char *bin_range(Arena *arena, const Bin *bin)
{
    if (bin->to == 0 || isinf(bin->from))
        return bin->to == 0 ? "0" : "not finite";
    return bin->from == 0 ? arena_format(arena, "below %g", bin->to)
                          : arena_format(arena, "%g to %g", bin->from, bin->to);
}

void put_pair_histogram(Text *out, Arena *arena, const TensorPair *pair)
{
    if (!pair->compared || pair->outcome != PAIR_FAILED || pair->ruling->metrics.max_abs.value == 0)
        return;
    Bin bins[MAX_BINS];
    int count = metrics_bins(&pair->ruling->metrics, bins);
    int64_t fullest = 1;
    for (int i = 0; i < count; i++)
        fullest = MAX(fullest, bins[i].count);
    for (int i = 0; i < count; i++) {
        put(out, "  %-5s %17s %11s", i ? "" : "|a-b|", bin_range(arena, &bins[i]),
            grouped(bins[i].count));
        put_bar(out, bins[i].count, fullest, BAR_WIDTH);
    }
}

static void put_figures(Text *out, const TensorPair *pair)
{
    if (!pair->compared) {
        if (pair->outcome == PAIR_FAILED &&
            shape_count(&pair->a.shape) == shape_count(&pair->b.shape))
            text_add(out, "  the sizes agree: --allow-reshape reshapes B, and --no-shape-check "
                          "transposes it\n");
        return;
    }
    const Ruling *found = pair->ruling;
    if (found->is_invalid)
        text_add(out, "  --validate allows no NaN and no infinity\n");
    if (found->rule.tests[TEST_SIMPLE])
        put_simple_test(out, found);
    for (Test test = TEST_SIMPLE + 1; test < TEST_COUNT; test++)
        if (found->rule.tests[test])
            put_threshold_test(out, found, test);
    put_metrics(out, pair);
}

// The least that would pass, if that is worth saying.
static void put_tolerance(Text *out, const TensorPair *pair)
{
    if (!pair->compared || pair->basis == BASIS_NEAR)
        return;
    const Ruling *found = pair->ruling;
    bool differs = found->metrics.max_abs.value != 0;
    if (found->failed[TEST_SIMPLE] ||
        (differs && (found->rule.tests[TEST_SIMPLE] || pair->outcome == PAIR_MEASURED)))
        put_needed(out, found->needed);
}

static void put_origin(Text *out, Arena *arena, const TensorPair *pair)
{
    if (pair->key && pair->key->binding)
        put_line(out, "  read as %s",
                 binding_text(
                     arena, binding_folded_over_ranks(arena, pair->key->binding, &(Map){0}), true));
    if (pair->key && pair->outcome == PAIR_FAILED && pair->rank != NO_RANK)
        put_line(out, "  the worst element is on rank %d", pair->rank);
    if (pair->basis == BASIS_RULE)
        put_line(out, "  paired as their like are in another layer, or on another rank");
    if (pair->basis == BASIS_RESULT)
        put_line(out, "  paired as what each side returned");
}

void describe_pair(Document *document, Entry *entry, const TensorPair *pair)
{
    Text text = {0};
    put_types(&text, pair);
    entry->subject = printable_lines(&document->arena, &text);
    put_origin(&text, &document->arena, pair);
    put_figures(&text, pair);
    entry->details = printable_lines(&document->arena, &text);
    put_tolerance(&text, pair);
    entry->advice = printable_lines(&document->arena, &text);
}
