// The page in page/, filled with a document as JSON. Its script draws all but the verdict.
#include "ir/base/base64.h"
#include "report/compare_report.h"
#include "report/json.h"
#include "report/page/assets.h"
#include "report/picture/chart.h"

enum { LEVELS = 26 };

static const char *const TONE_NAMES[] = {"finding", "change", "gap", "neutral", "ok"};

static void add_numbers(cJSON *parent, const char *key, const RowNumbers *numbers)
{
    cJSON *list = numbers->count ? json_add_array(parent, key) : NULL;
    EACH (number, *numbers)
        json_add_int(list, NULL, (int64_t)*number);
}

static void add_axis(cJSON *object, const Axis *axis)
{
    json_add_string(object, "label", axis->label);
    cJSON *ticks = json_add_array(object, "ticks");
    EACH (tick, axis->ticks) {
        cJSON *pair = json_add_array(ticks, NULL);
        json_add_double(pair, NULL, tick->at);
        json_add_string(pair, NULL, tick->label);
    }
}

// A cell is a letter from A to Z for its level, or 0 if equal, n for NaN and i for infinity.
static void add_heatmap(Arena *arena, cJSON *object, const Portrait *portrait)
{
    Chart chart = heatmap_chart(arena, &(ChartSubject){"", .b = {.shape = portrait->shape}},
                                &portrait->heatmaps, ABSOLUTE_ERROR, (ChartSize){0, 0, 6, 8});
    Text cells = {0};
    for (int i = 0; i < chart.grid.rows * chart.grid.columns; i++) {
        double cell = chart.grid.cells[i];
        if (cell > 0 && isfinite(cell))
            text_add_char(&cells, (char)('A' + lround(chart_level(&chart, cell) * (LEVELS - 1))));
        else
            text_add(&cells, cell == 0 ? "0" : isnan(cell) ? "n" : "i");
    }
    json_add_string(object, "cells", text_finish(&cells, arena));
    json_add_int(object, "columns", chart.grid.columns);
    json_add_string(object, "note", chart.note);
    json_add_string(object, "low", chart_scale_label(arena, &chart, chart.scale.low));
    json_add_string(object, "high", chart_scale_label(arena, &chart, chart.scale.high));
    add_axis(json_add_object(object, "x"), &chart.x);
    add_axis(json_add_object(object, "y"), &chart.y);
}

static void add_histogram(Arena *arena, cJSON *list, const Portrait *portrait)
{
    for (int i = 0; i < portrait->bin_count; i++) {
        cJSON *pair = json_add_array(list, NULL);
        json_add_string(pair, NULL, bin_range(arena, &portrait->bins[i]));
        json_add_int(pair, NULL, portrait->bins[i].count);
    }
}

static void add_hunk(cJSON *object, const Hunk *hunk)
{
    add_if_set(object, "title", hunk->title);
    add_if_set(object, "note", hunk->note);
    add_strings(object, "before", hunk->before.items, hunk->before.count);
    add_strings(object, "after", hunk->after.items, hunk->after.count);
}

static void add_site(cJSON *object, const Site *site)
{
    json_add_string(object, "text", site->text);
    add_if_set(object, "place", site->place);
    if (site->row)
        json_add_int(object, "row", (int64_t)site->row - 1);
}

static void add_entry(Arena *arena, cJSON *object, const Entry *entry)
{
    json_add_string(object, "tone", TONE_NAMES[entry->tone]);
    json_add_string(object, "verdict", entry->verdict);
    json_add_string(object, "name", entry->name);
    json_add_int(object, "step", (int64_t)entry->step);
    cJSON *measures = json_add_array(object, "measures");
    for (int i = 0; i < MEASURES; i++)
        json_add_measure(measures, NULL, entry->measures[i]);
    add_if_set(object, "label", entry->label);
    add_if_set(object, "subject", entry->subject);
    Text details = {0};
    put_entry_details(&details, entry);
    add_if_set(object, "details", printable_lines(arena, &details));
    add_if_set(object, "causeNoun", entry->cause_noun);
    add_if_set(object, "causeClass", entry->cause_class);
    add_if_set(object, "cause", entry->cause_in_full);
    if (entry->site)
        add_site(json_add_object(object, "site"), entry->site);
    add_if_set(object, "next", entry->next);
    add_if_set(object, "group", entry->group);
    add_numbers(object, "rows", &entry->rows);
    cJSON *hunks = entry->hunks.count ? json_add_array(object, "hunks") : NULL;
    EACH (hunk, entry->hunks)
        add_hunk(json_add_object(hunks, NULL), hunk);
    if (entry->portrait) {
        add_heatmap(arena, json_add_object(object, "heatmap"), entry->portrait);
        add_histogram(arena, json_add_array(object, "histogram"), entry->portrait);
    }
}

static void add_row(cJSON *object, const Row *row)
{
    json_add_string(object, "text", row->text);
    add_if_set(object, "label", row->label);
    add_if_set(object, "op", row->op);
    add_if_set(object, "name", same(row->name, row->label) ? NULL : row->name);
    add_if_set(object, "place", row->place);
    add_numbers(object, "operands", &row->operands);
}

static cJSON *json_of(Arena *arena, const Document *document)
{
    cJSON *root = json_new_document(arena);
    add_if_set(root, "notes", document->notes);
    add_if_set(root, "unmarked", document->unmarked);
    add_if_set(root, "listing", document->listing.title);
    json_add_int(root, "steps", (int64_t)MAX(document->steps.count, 1));
    add_if_set(root, "series", document->series);
    cJSON *numbers = json_add_array(root, "stepNumbers");
    EACH (number, document->steps)
        json_add_int(numbers, NULL, *number);
    json_add_bool(root, "changesPass", document->changes_pass);
    json_add_bool(root, "listsAll", document->lists_all);
    cJSON *tallies = json_add_array(root, "tallies"), *measures = json_add_array(root, "measures"),
          *entries = json_add_array(root, "entries"), *rows = json_add_array(root, "rows");
    Tallies counts = document_tallies(arena, document);
    EACH (tally, counts) {
        cJSON *object = json_add_object(tallies, NULL);
        json_add_string(object, "tone", TONE_NAMES[tally->tone]);
        json_add_string(object, "verdict", tally->verdict);
        json_add_int(object, "count", (int64_t)tally->count);
    }
    for (int i = 0; i < MEASURES && document->measures[i].name; i++) {
        cJSON *object = json_add_object(measures, NULL);
        json_add_string(object, "name", document->measures[i].name);
        json_add_string(object, "meaning", document->measures[i].meaning);
        json_add_double(object, "limit", document->measures[i].limit);
        json_add_double(object, "highest_limit",
                        fmax(document->measures[i].limit, document->measures[i].highest_limit));
    }
    EACH (entry, document->entries)
        add_entry(arena, json_add_object(entries, NULL), *entry);
    EACH (row, document->listing.rows)
        add_row(json_add_object(rows, NULL), row);
    return root;
}

// With no "<" in it, nothing can end its element or start a comment.
static void put_data(Text *out, Document *document)
{
    Text json = {0};
    json_print(&json, json_of(&document->arena, document), false);
    for (const char *c = json.chars; *c; c++)
        if (*c == '<')
            text_add(out, "\\u003c");
        else
            text_add_char(out, *c);
    text_free(&json);
}

static void put_field(Text *out, const char *field, Document *document)
{
    const Asset *asset = starts_with(field, "style") ? &PAGE_STYLE : &PAGE_SCRIPT;
    if (starts_with(field, "style}") || starts_with(field, "script}"))
        text_add(out, (const char *)asset->text);
    else if (starts_with(field, "style-digest}") || starts_with(field, "script-digest}"))
        base64_encode(out, (Bytes){asset->sha256, SHA256_SIZE});
    else if (starts_with(field, "data}"))
        put_data(out, document);
    else
        put_markup_text(out, starts_with(field, "status}")     ? document_status(document)
                             : starts_with(field, "headline}") ? document->headline
                             : starts_with(field, "command}")
                                 ? document->options.command
                                 : TONE_NAMES[document_tone(document)]);
}

void report_html(Text *out, Document *document)
{
    const char *rest = (const char *)PAGE_TEMPLATE.text;
    for (const char *field; (field = strstr(rest, "{{")); rest = strstr(field, "}}") + 2) {
        text_add_bytes(out, rest, (size_t)(field - rest));
        put_field(out, field + 2, document);
    }
    text_add(out, rest);
}
