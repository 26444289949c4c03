#include "report/document.h"
#include "report/omissions.h"

static bool is_worth_drawing(const Comparison *comparison, const TensorPair *pair)
{
    return pair->compared && pair->ruling->metrics.max_abs.value != 0 &&
           (pair->outcome == PAIR_FAILED || !comparison->counts[PAIR_FAILED]);
}

static Entry *add_pair(Document *document, const TensorPair *pair)
{
    static const Tone TONES[PAIR_OUTCOME_COUNT] = {TONE_OK, TONE_FINDING, TONE_NEUTRAL, TONE_GAP,
                                                   TONE_NEUTRAL};
    Entry *entry =
        document_add(document, TONES[pair->outcome], pair_outcome_name(pair->outcome), pair->name);
    entry->step = pair->step;
    Text text = {0};
    put_pair_types(&text, pair);
    entry->subject = printable_lines(&document->arena, &text);
    put_pair_figures(&text, pair);
    put_pair_tolerance(&text, pair);
    entry->details = printable_lines(&document->arena, &text);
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

void document_of_comparison(Document *document, const Comparison *comparison,
                            const CompareStyle *style)
{
    EACH (number, comparison->steps)
        PUSH(&document->arena, document->steps, *number);
    document->measures[0] = (Measure){"max abs", "the greatest absolute error"};
    document->measures[1] = (Measure){"relative L2", "the error's norm, over the reference's"};
    size_t drawn = 0;
    EACH (pair, comparison->pairs) {
        Entry *entry = add_pair(document, pair);
        if (style->draws && is_worth_drawing(comparison, pair) && drawn++ < MOST_PORTRAITS)
            entry->portrait =
                portrait_of(&document->arena, &pair->a, &pair->b, style->options->threads);
    }
    EACH (tensor, comparison->unpaired) {
        Entry *entry = document_add(document, TONE_GAP, "unpaired", tensor->name);
        entry->step = tensor->step;
        entry->group = entry->details = tensor->is_in_a ? "only in A" : "only in B";
    }
    document_add_omissions(document, &comparison->omissions, 0);
    Text headline = {0};
    report_compare_text(&headline, comparison, &(CompareStyle){.summary_only = true});
    document->headline = printable_lines(&document->arena, &headline);
}
