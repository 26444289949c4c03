// The JSON report of `diff`, which a limit of tokens may shorten.
#include "report/diff_report.h"
#include "report/tokens.h"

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

static int64_t tokens_in(const cJSON *document)
{
    Text text = {0};
    json_print(&text, document, true);
    int64_t tokens = estimate_tokens(text.chars, text.length);
    text_free(&text);
    return tokens;
}

// Lists the `chosen` changes, or all without it.
static cJSON *document_of(Arena *arena, const GraphDiff *diff, const bool *chosen,
                          const char *command)
{
    cJSON *root = json_new_document(arena);
    json_add_string(root, "schema", "irlens.diff/1");
    cJSON *summary = json_add_object(root, "summary"), *changes = json_add_array(root, "changes");
    json_add_int(summary, "added", (int64_t)diff->added);
    json_add_int(summary, "removed", (int64_t)diff->removed);
    json_add_int(summary, "changed", (int64_t)diff->changed);
    json_add_int(summary, "renamed", (int64_t)diff->renamed);
    json_add_int(root, "uncompared", (int64_t)diff->uncompared.count);
    int64_t hidden = 0;
    for (size_t i = 0; i < diff->changes.count; i++)
        if (!chosen || chosen[i])
            add_change(arena, changes, diff, &diff->changes.items[i]);
        else
            hidden++;
    if (hidden) {
        cJSON *left_out = json_add_object(root, "left_out");
        json_add_int(left_out, "changes", hidden);
        json_add_string(left_out, "command", command);
    }
    return root;
}

cJSON *report_diff_json(Arena *arena, const GraphDiff *diff, const DiffStyle *style)
{
    cJSON *whole = document_of(arena, diff, NULL, NULL);
    if (!style->max_tokens || tokens_in(whole) <= style->max_tokens)
        return whole;
    size_t count = diff->changes.count;
    int64_t *costs = NEW_ARRAY(arena, int64_t, count), *cost = costs;
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, json_get(whole, "changes"))
        *cost++ = tokens_in(entry);
    const cJSON *empty = document_of(arena, diff, NEW_ARRAY(arena, bool, count), style->command);
    const bool *chosen = choose_changes(arena, diff, costs, style->max_tokens - tokens_in(empty));
    return document_of(arena, diff, chosen, style->command);
}
