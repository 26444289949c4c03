// The JSON report of `check`. It has every value of every step, and its keys are an interface.
#include "judge/check/tail.h"
#include "report/check_report.h"
#include "report/json.h"
#include "report/omissions.h"

static void add_names_if_any(cJSON *entry, const char *key, const Values *values)
{
    cJSON *list = values->count ? json_add_array(entry, key) : NULL;
    EACH (value, *values)
        json_add_string(list, NULL, (*value)->name);
}

static void add_judgement(cJSON *entry, const CheckReport *report, const Judgement *j,
                          bool is_series)
{
    if (is_series || report->request)
        json_add_int(entry, series_noun(report), report->step);
    json_add_string(entry, "name", j->value->name);
    json_add_string(entry, "label", j->value->label);
    json_add_string(entry, "op",
                    j->value->producer ? j->value->producer->op
                    : j->is_carried    ? "input"
                                       : "weight");
    add_verdict(entry, j);
    if (j->terms.count && j->verdict == VERDICT_OK)
        add_strings(entry, "terms", j->terms.items, j->terms.count);
    add_key(entry, report, j);
    add_wrong_tokens(entry, report, j);
    if (!isnan(j->drift)) {
        json_add_double(entry, "error", score_relative_error(&j->tally));
        json_add_double(entry, "drift", j->drift);
    }
    if (j->ruling)
        add_bound(entry, "tolerance", j->ruling->rule.bound);
    if (j->due_dtype) {
        cJSON *dtype = json_add_object(entry, "dtype");
        json_add_string(dtype, "captured", dtype_name(j->captured.dtype));
        json_add_string(dtype, "expected", dtype_name(j->due_dtype));
    }
    add_if_set(entry, "reason", j->reason);
    add_if_set(entry, "inherited_from", j->origin ? j->origin->name : NULL);
    add_names_if_any(entry, "span", &j->span);
    add_names_if_any(entry, "capture_next", &j->next);
    cJSON *idioms = j->idioms.count ? json_add_array(entry, "idioms") : NULL;
    EACH (idiom, j->idioms)
        json_add_string(idioms, NULL, *idiom);
    add_cause(entry, &j->cause);
}

static void add_unmatched(Arena *arena, cJSON *unmatched, const CheckReports *reports)
{
    Map listed = {0};
    EACH (report, *reports)
        EACH (key, report->unmatched)
            if (!map_put(arena, &listed, *key, *key))
                json_add_string(unmatched, NULL, *key);
}

static void add_tail(Arena *arena, cJSON *root, const CheckReports *reports)
{
    Tail tail = {0};
    EACH (report, *reports)
        tail_add(&tail, report);
    json_add_measure(root, "false_alarm_chance", tail.false_alarm_chance);
    double of_check = 0, of_search = 0;
    EACH (report, *reports) {
        of_check += report->effort_of_check;
        of_search += report->effort_of_search;
    }
    cJSON *work = of_search > 0 ? json_add_object(root, "work") : NULL;
    if (work) {
        json_add_int(work, "check", (int64_t)of_check);
        json_add_int(work, "search", (int64_t)of_search);
    }
    cJSON *counts = json_add_object(root, "tail");
    json_add_int(counts, "elements", tail.elements);
    cJSON *beyond = json_add_object(counts, "beyond");
    for (int mark = 0; mark < TAIL_MARKS; mark++)
        json_add_int(beyond, arena_format(arena, "%d", FIRST_TAIL_MARK + mark), tail.beyond[mark]);
}

void json_of_check(Document *document, const CheckReports *reports)
{
    cJSON *root = document_json(document, "irlens.check/1");
    json_add_string(root, "device", reports->items[0].device);
    add_if_set(root, "settings", settings_text(&document->arena, &reports->items[0].settings));
    cJSON *summary = json_add_object(root, "summary");
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        json_add_int(summary, verdict_name(verdict),
                     (int64_t)verdict_count(reports->items, reports->count, verdict));
    size_t uncovered = 0;
    EACH (report, *reports)
        uncovered = MAX(uncovered, report->nodes_uncovered);
    json_add_int(root, "uncovered", (int64_t)uncovered);
    add_tail(&document->arena, root, reports);
    cJSON *values = json_add_array(root, "values");
    EACH (report, *reports)
        EACH (j, report->values)
            add_judgement(json_add_object(values, NULL), report, j, reports->count > 1);
    add_unmatched(&document->arena, json_add_array(root, "unmatched"), reports);
    cJSON *omissions = json_add_array(root, "omissions");
    EACH (report, *reports)
        add_omissions(omissions, &report->omissions,
                      reports->count > 1 ? series_noun(report) : NULL, report->step);
    add_packing(root, reports->items);
    add_layout(root, &reports->items[0]);
    add_matching(root, &reports->items[0]);
}
