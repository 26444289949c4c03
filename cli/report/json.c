#include "ir/base/json.h"
#include "cli/report/report.h"

static void add_judgement(cJSON *entry, const Judgement *j)
{
    json_add_string(entry, "name", j->value->name);
    json_add_string(entry, "label", j->value->label);
    json_add_string(entry, "op", j->value->producer ? j->value->producer->op : "weight");
    json_add_string(entry, "verdict", verdict_name(j->verdict));
    json_add_measure(entry, "score", j->score);
    json_add_measure(entry, "resolution", j->resolution);
    if (j->reason)
        json_add_string(entry, "reason", j->reason);
    if (j->origin)
        json_add_string(entry, "inherited_from", j->origin->name);
    if (j->span.count) {
        cJSON *span = json_add_array(entry, "span");
        EACH (value, j->span)
            json_add_string(span, NULL, (*value)->name);
    }
    if (j->cause.class_name) {
        cJSON *cause = json_add_object(entry, "cause");
        json_add_string(cause, "class", j->cause.class_name);
        json_add_string(cause, "text", j->cause.text);
    } else {
        json_add_null(entry, "cause");
    }
}

void report_check_json(Text *out, const CheckReport *report, const ReportStyle *style)
{
    (void)style;
    Arena arena = {0};
    cJSON *root = json_new_document(&arena);
    json_add_string(root, "schema", "irlens.check/1");
    json_add_string(root, "device", report->device);
    cJSON *summary = json_add_object(root, "summary");
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        json_add_int(summary, verdict_name(verdict), (int64_t)report->counts[verdict]);
    json_add_int(root, "uncovered", (int64_t)report->nodes_uncovered);
    cJSON *values = json_add_array(root, "values"), *unmatched = json_add_array(root, "unmatched");
    EACH (judged, report->values)
        add_judgement(json_add_object(values, NULL), judged);
    EACH (key, report->unmatched)
        json_add_string(unmatched, NULL, *key);
    json_print(out, root, true);
    text_add_char(out, '\n');
    arena_free(&arena);
}
