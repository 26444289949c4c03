// The JSON report of `compare`: every pair, with all its metrics and the rule that it was held to.
#include "report/compare_report.h"
#include "report/json.h"
#include "report/omissions.h"

static void add_side(cJSON *entry, const char *key, const View *view, const NonFinite *counts)
{
    cJSON *side = json_add_object(entry, key);
    add_view_type(side, view);
    if (counts) {
        json_add_int(side, "nan", counts->nans);
        json_add_int(side, "inf", counts->infinities);
    }
}

static void add_element_at(cJSON *place, const char *key, const View *view, int64_t at)
{
    DType widest = dtype_is_float(view->dtype) ? DTYPE_F64 : DTYPE_I64;
    add_element(place, key, view_get(view, at), view->dtype == DTYPE_U64 ? DTYPE_U64 : widest);
}

static void add_place(cJSON *entry, const char *key, const TensorPair *pair, Extreme extreme)
{
    if (extreme.value == 0) {
        json_add_null(entry, key);
        return;
    }
    const Shape *shape = &pair->a.shape;
    cJSON *place = json_add_object(entry, key), *index = json_add_array(place, "index");
    for (int axis = 0; axis < shape->rank; axis++)
        json_add_int(index, NULL,
                     extreme.at / shape_span(shape, axis + 1, shape->rank) % shape->dims[axis]);
    add_element_at(place, "a", &pair->a, extreme.at);
    add_element_at(place, "b", &pair->b, extreme.at);
}

static void add_histogram(cJSON *entry, const Metrics *metrics)
{
    cJSON *list = json_add_array(entry, "histogram");
    Bin bins[MAX_BINS];
    for (int i = 0, count = metrics_bins(metrics, bins); i < count; i++)
        add_bin(list, bins[i].from, bins[i].to, bins[i].count);
}

static void add_measures(cJSON *entry, const TensorPair *pair)
{
    const Ruling *found = pair->ruling;
    const Metrics *metrics = &found->metrics;
    json_add_double(entry, "max_abs", metrics->max_abs.value);
    json_add_double(entry, "mean_abs", metrics->mean_abs);
    json_add_double(entry, "max_rel", metrics->max_rel.value);
    json_add_double(entry, "cosine", metrics->cosine);
    json_add_int(entry, "mismatched", found->mismatched);
    json_add_int(entry, "elements", metrics->count);
    json_add_double(entry, "l2", metrics->l2);
    json_add_double(entry, "snr", metrics->snr);
    json_add_double(entry, "psnr", metrics->psnr);
    json_add_double(entry, "max_ulps", metrics->max_ulps);
    add_place(entry, "max_abs_at", pair, metrics->max_abs);
    add_place(entry, "max_rel_at", pair, metrics->max_rel);
    add_bound(entry, "tolerance", found->rule.bound);
    add_bound(entry, "needed", found->needed);
    cJSON *failed = json_add_array(entry, "failed");
    for (Test test = 0; test < TEST_COUNT; test++)
        if (found->failed[test] && pair->basis != BASIS_NEAR)
            json_add_string(failed, NULL, test_name(test));
    if (found->is_invalid && pair->basis != BASIS_NEAR)
        json_add_string(failed, NULL, "validate");
    if (pair->outcome == PAIR_FAILED)
        add_histogram(entry, metrics);
    add_cause(entry, &pair->cause);
}

static void add_pair(cJSON *list, const TensorPair *pair, int64_t step)
{
    static const char *const ALWAYS[] = {"max_abs", "mean_abs", "max_rel", "cosine", "mismatched"};
    static const char *const BASES[] = {"name", "map", "numbers", "rule", "result", "near"};
    const Metrics *metrics = pair->compared ? &pair->ruling->metrics : NULL;
    cJSON *entry = json_add_object(list, NULL);
    json_add_string(entry, "name", pair->name);
    json_add_string(entry, "reference", pair->reference_name);
    json_add_int(entry, "step", step);
    json_add_string(entry, "paired_by", BASES[pair->basis]);
    if (pair->key && pair->key->binding)
        json_add_string(entry, "binding", pair->key->name);
    if (*pair->part)
        json_add_string(entry, "part", pair->part);
    if (pair->rank != NO_RANK)
        json_add_int(entry, "rank", pair->rank);
    json_add_literal(entry, "passed",
                     pair->outcome == PAIR_PASSED   ? "true"
                     : pair->outcome == PAIR_FAILED ? "false"
                                                    : "null");
    json_add_string(entry, "note", pair->note);
    add_side(entry, "a", &pair->a_data->view, metrics ? &metrics->in_a : NULL);
    add_side(entry, "b", &pair->b_data->view, metrics ? &metrics->in_b : NULL);
    if (metrics)
        add_measures(entry, pair);
    for (size_t i = 0; !metrics && i < COUNT_OF(ALWAYS); i++)
        json_add_null(entry, ALWAYS[i]);
}

void json_of_compare(Document *document, const Comparison *comparison)
{
    Map listed = {0};
    cJSON *root = document_json(document, "irlens.compare/1");
    cJSON *summary = json_add_object(root, "summary");
    for (PairOutcome outcome = 0; outcome < PAIR_OUTCOME_COUNT; outcome++)
        json_add_int(summary, pair_outcome_name(outcome), (int64_t)comparison->counts[outcome]);
    cJSON *unpaired = json_add_array(root, "unpaired");
    EACH (tensor, comparison->unpaired)
        if (!map_put(&document->arena, &listed, tensor->name, tensor))
            json_add_string(unpaired, NULL, tensor->name);
    add_omissions(json_add_array(root, "omissions"), &comparison->omissions, NULL, 0);
    add_layout_of_comparison(root, comparison);
    json_add_literal(root, "lost", comparison->is_lost ? "true" : "false");
    cJSON *pairs = json_add_array(root, "pairs");
    EACH (pair, comparison->pairs)
        if (pair->outcome != PAIR_SKIPPED)
            add_pair(pairs, pair, comparison->steps.items[pair->step]);
}
