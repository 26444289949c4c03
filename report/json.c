// The JSON report of `check`. It has every value of every step, and its keys are an interface.
#include "judge/score/tail.h"
#include "report/evidence.h"
#include "report/matching.h"
#include "report/omissions.h"
#include "report/report.h"

static void add_judgement(cJSON *entry, const CheckReport *report, const Judgement *j)
{
    json_add_string(entry, "name", j->value->name);
    json_add_string(entry, "label", j->value->label);
    json_add_string(entry, "op",
                    j->value->producer ? j->value->producer->op
                    : j->is_carried    ? "input"
                                       : "weight");
    json_add_string(entry, "verdict", verdict_name(j->verdict));
    json_add_measure(entry, "score", j->score);
    json_add_measure(entry, "threshold", isnan(j->score) ? NAN : j->tally.threshold);
    json_add_measure(entry, "resolution", j->resolution);
    if (j->terms.count && j->verdict == VERDICT_OK) {
        cJSON *terms = json_add_array(entry, "terms");
        EACH (name, j->terms)
            json_add_string(terms, NULL, *name);
    }
    add_key(entry, report, j);
    if (!isnan(j->drift)) {
        json_add_double(entry, "error", score_relative_error(&j->tally));
        json_add_double(entry, "drift", j->drift);
    }
    if (j->ruling) {
        cJSON *tolerance = json_add_object(entry, "tolerance");
        json_add_double(tolerance, "rtol", j->ruling->rule.bound.rtol);
        json_add_double(tolerance, "atol", j->ruling->rule.bound.atol);
    }
    if (j->due_dtype) {
        cJSON *dtype = json_add_object(entry, "dtype");
        json_add_string(dtype, "captured", dtype_name(j->captured.dtype));
        json_add_string(dtype, "expected", dtype_name(j->due_dtype));
    }
    if (j->reason)
        json_add_string(entry, "reason", j->reason);
    if (j->origin)
        json_add_string(entry, "inherited_from", j->origin->name);
    if (j->span.count) {
        cJSON *span = json_add_array(entry, "span");
        EACH (value, j->span)
            json_add_string(span, NULL, (*value)->name);
    }
    if (j->next.count) {
        cJSON *next = json_add_array(entry, "capture_next");
        EACH (value, j->next)
            json_add_string(next, NULL, (*value)->name);
    }
    add_cause(entry, &j->cause);
}

static void add_values(cJSON *values, const CheckReports *reports)
{
    EACH (report, *reports)
        EACH (judged, report->values) {
            cJSON *entry = json_add_object(values, NULL);
            if (reports->count > 1)
                json_add_int(entry, "step", report->step);
            add_judgement(entry, report, judged);
        }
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
    cJSON *counts = json_add_object(root, "tail");
    json_add_int(counts, "elements", tail.elements);
    cJSON *beyond = json_add_object(counts, "beyond");
    for (int mark = 0; mark < TAIL_MARKS; mark++)
        json_add_int(beyond, arena_format(arena, "%d", FIRST_TAIL_MARK + mark), tail.beyond[mark]);
}

void report_check_json(Text *out, const CheckReports *reports)
{
    Arena arena = {0};
    cJSON *root = json_new_document(&arena);
    json_add_string(root, "schema", "irlens.check/1");
    json_add_string(root, "device", reports->items[0].device);
    const char *settings = settings_text(&arena, &reports->items[0].settings);
    if (settings)
        json_add_string(root, "settings", settings);
    cJSON *summary = json_add_object(root, "summary");
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        json_add_int(summary, verdict_name(verdict),
                     (int64_t)verdict_count(reports->items, reports->count, verdict));
    size_t uncovered = 0;
    EACH (report, *reports)
        uncovered = MAX(uncovered, report->nodes_uncovered);
    json_add_int(root, "uncovered", (int64_t)uncovered);
    add_tail(&arena, root, reports);
    add_values(json_add_array(root, "values"), reports);
    add_unmatched(&arena, json_add_array(root, "unmatched"), reports);
    cJSON *omissions = json_add_array(root, "omissions");
    EACH (report, *reports)
        add_omissions(omissions, &report->omissions, reports->count > 1 ? &report->step : NULL);
    add_matching(root, &reports->items[0]);
    json_print(out, root, true);
    text_add_char(out, '\n');
    arena_free(&arena);
}
