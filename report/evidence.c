// What shows that a value is wrong, in words. The sentence follows the test that the value failed.
#include "report/check_report.h"

static void put_witness(Text *out, const Judgement *j)
{
    const Witness *witness = &j->witness;
    text_format(out, "; the %s is ", isfinite(j->score) ? "worst" : "first");
    put_index(out, &j->expected, witness->position);
    text_add(out, ": ");
    if (witness->has_input)
        put(out, "input %s, ", told_from(witness->input, 0));
    put(out, "got %s, expected %s", told_from(witness->captured, witness->exact),
        told_from(witness->exact, witness->captured));
    if (isfinite(j->score))
        text_format(out, " +/- %.2g", j->tally.threshold * witness->sigma);
}

static void put_ruling(Text *out, const Judgement *j)
{
    const Ruling *ruling = j->ruling;
    const Criteria *rule = &ruling->rule;
    if (rule->statistic == STAT_ELEMWISE)
        put(out, "%s of %s %s", grouped(ruling->mismatched),
            counted(ruling->metrics.count, "element"), ruling->mismatched == 1 ? "is" : "are");
    else
        put(out, "the %s error is", statistic_name(rule->statistic));
    text_format(out, " beyond your rtol %g and atol %g; the greatest difference is %.3g, at ",
                rule->bound.rtol, rule->bound.atol, ruling->metrics.max_abs.value);
    put_index(out, &j->expected, ruling->metrics.max_abs.at);
    if (!j->tally.failed)
        text_add(out,
                 "\n  rounding explains that, so a correct kernel may not meet this tolerance");
}

static void put_elements(Text *out, const Judgement *j)
{
    const Score *tally = &j->tally;
    int64_t count = tally->failed ? tally->failed : tally->vanished;
    int64_t infinite = tally->failed_plus_infinity + tally->failed_minus_infinity;
    put(out, "%s of %s %s %s", grouped(count), counted(shape_count(&j->expected), "element"),
        count == 1 ? "is" : "are",
        !tally->failed               ? "zero, and should not be"
        : tally->failed_nan == count ? "NaN"
        : infinite == count          ? "infinite"
                                     : "off");
    if (isfinite(j->score) && tally->failed && tally->square_sum > 0)
        put(out, " (relative L2 error %.2g)", sqrt(tally->error_square_sum / tally->square_sum));
    if (tally->failed)
        put_witness(out, j);
}

void put_evidence(Text *out, const Judgement *j)
{
    const Score *tally = &j->tally;
    text_add(out, "  ");
    if (!shapes_equal(&j->expected, &j->captured.shape)) {
        text_add(out, "it has the wrong shape: the graph gives ");
        shape_print(out, NULL, &j->expected);
    } else if (j->due_dtype) {
        put(out, "it has the wrong dtype: the graph gives %s", dtype_name(j->due_dtype));
    } else if (j->ruling) {
        put_ruling(out, j);
    } else if (tally->failed || j->verdict == VERDICT_OVERFLOW) {
        put_elements(out, j);
    } else if (score_typical(tally) < 2) { // below twice rounding, their size is not the news
        put(out, "no one element is beyond rounding, but they err one way, by %+.2g%% on average",
            100 * tally->error_value_sum / tally->square_sum);
    } else {
        put(out,
            "no one element is far off, but together they are off by %.1f times what rounding "
            "explains (relative L2 error %.2g)",
            score_typical(tally), sqrt(tally->error_square_sum / tally->square_sum));
    }
    text_add(out, "\n");
}

bool put_asked_for_nan(Text *out, const CheckReport *report)
{
    EACH (j, report->values)
        if (j->tally.captured_nan) {
            if (j->verdict == VERDICT_OK)
                text_format(out,
                            "note  the first NaN is in %%%s, and the graph asks for it, given that "
                            "node's inputs\n",
                            j->value->label);
            return true;
        }
    return false;
}

void put_device(Text *out, const CheckReport *report)
{
    text_format(out, "computed on %s", report->device);
    if (report->product)
        put(out, " (%s); a finding is always confirmed on the CPU", report->product);
    Arena scratch = {0};
    const char *settings = settings_text(&scratch, &report->settings);
    if (settings)
        put(out, "; as the capture says, %s", settings);
    arena_free(&scratch);
    if (report->stated)
        text_format(out, "; with --precision %s, as the capture says",
                    precision_name(report->stated));
    text_add(out, "\n");
}
