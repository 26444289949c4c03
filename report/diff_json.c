// The JSON report of `diff`, which a limit of tokens may shorten.
#include "report/diff_report.h"

typedef struct Contents {
    const GraphDiff *diff;
    const EquivalenceReport *numeric;
    const ReportOptions *options;
    const size_t *levels; // of the changes; NULL without a limit
} Contents;

static void add_names(cJSON *entry, const char *key, const ChangeSide *side)
{
    cJSON *names = json_add_array(entry, key);
    EACH (value, side->values)
        json_add_string(names, NULL, (*value)->name);
    EACH (node, side->nodes)
        json_add_string(names, NULL, node_result(*node) ? node_result(*node)->name : NULL);
}

static void add_change(Arena *arena, cJSON *list, const GraphDiff *diff, const Change *change)
{
    cJSON *entry = json_add_object(list, NULL);
    json_add_string(entry, "kind", change_kind_name(change->kind));
    json_add_string(entry, "a", change->a.name);
    json_add_string(entry, "b", change->b.name);
    json_add_string(entry, "text", change_title(arena, diff, change));
    const char *detail = change_detail(arena, change);
    if (detail)
        json_add_string(entry, "detail", detail);
    add_names(entry, "a_all", &change->a);
    add_names(entry, "b_all", &change->b);
    if (change->movement.count) {
        cJSON *moved = json_add_object(entry, "moved");
        json_add_int(moved, "elements", change->movement.changed);
        json_add_double(moved, "max_abs", change->movement.max_abs);
        json_add_double(moved, "relative_l2", change->movement.relative_l2);
    }
}

static int64_t cost_of(const GraphDiff *diff, const Change *change)
{
    Arena arena = {0};
    Text text = {0};
    cJSON *list = json_add_array(json_new_document(&arena), "changes");
    add_change(&arena, list, diff, change);
    json_print(&text, list, true);
    int64_t tokens = estimate_tokens(text.chars, text.length);
    text_free(&text);
    arena_free(&arena);
    return tokens;
}

static void put_level(void *context, Text *out, size_t level)
{
    const Contents *c = context;
    const GraphDiff *diff = c->diff;
    Arena arena = {0};
    cJSON *root = json_new_document(&arena);
    json_add_string(root, "schema", "irlens.diff/1");
    cJSON *summary = json_add_object(root, "summary"), *changes = json_add_array(root, "changes");
    json_add_int(summary, "added", (int64_t)diff->added);
    json_add_int(summary, "removed", (int64_t)diff->removed);
    json_add_int(summary, "changed", (int64_t)diff->changed);
    json_add_int(summary, "renamed", (int64_t)diff->renamed);
    json_add_int(root, "uncompared", (int64_t)diff->uncompared.count);
    for (size_t i = 0; i < diff->changes.count; i++)
        if (!c->levels || c->levels[i] <= level)
            add_change(&arena, changes, diff, &diff->changes.items[i]);
    if (level < diff->changes.count) {
        cJSON *left_out = json_add_object(root, "left_out");
        json_add_int(left_out, "changes", (int64_t)(diff->changes.count - level));
        json_add_string(left_out, "command", c->options->command);
    }
    if (c->numeric)
        equivalence_add_json(root, c->numeric->found, !c->options->max_tokens);
    json_print(out, root, true);
    text_add_char(out, '\n');
    arena_free(&arena);
}

void report_diff_json(Text *out, const GraphDiff *diff, const EquivalenceReport *numeric,
                      const ReportOptions *options)
{
    Arena arena = {0};
    Contents contents = {diff, numeric, options};
    size_t count = diff->changes.count;
    if (options->max_tokens) {
        int64_t *costs = NEW_ARRAY(&arena, int64_t, count);
        for (size_t i = 0; i < count; i++)
            costs[i] = cost_of(diff, &diff->changes.items[i]);
        contents.levels = levels_of_changes(&arena, diff, costs, options->max_tokens);
    }
    fit_to_tokens(out, options->max_tokens, count, put_level, &contents);
    arena_free(&arena);
}
