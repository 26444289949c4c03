// The JSON report of `diff`, which a limit of tokens may shorten.
#include "report/diff_report.h"
#include "report/json.h"

typedef struct Contents {
    const GraphDiff *diff;
    const EquivalenceReport *numeric;
    Demotions demotions;
    const size_t *levels; // of the changes; NULL without a limit
    Map outer;            // as modules_around_changes gives them
} Contents;

static void add_names(cJSON *entry, const char *key, const ChangeSide *side)
{
    cJSON *names = json_add_array(entry, key);
    EACH (value, side->values)
        json_add_string(names, NULL, (*value)->name);
    EACH (node, side->nodes)
        json_add_string(names, NULL, node_result(*node) ? node_result(*node)->name : NULL);
}

static void add_boundary(cJSON *entry, const Change *change)
{
    cJSON *list = json_add_array(entry, "boundary");
    EACH (replacement, change->boundary) {
        cJSON *item = json_add_object(list, NULL);
        json_add_string(item, "a", replacement->a->name);
        json_add_string(item, "b", replacement->b->name);
        add_names(item, "readers", &(ChangeSide){.nodes = replacement->readers});
    }
}

static void add_change(Arena *arena, cJSON *list, const GraphDiff *diff, const Change *change)
{
    cJSON *entry = json_add_object(list, NULL);
    json_add_string(entry, "kind", change_kind_name(change->kind));
    json_add_string(entry, "a", change->a.name);
    json_add_string(entry, "b", change->b.name);
    json_add_string(entry, "text", change_title(arena, diff, change));
    add_if_set(entry, "detail", change_detail(arena, change));
    json_add_string(entry, "module", module_of_change(change));
    json_add_string(entry, "line", change->site ? change->site->line : NULL);
    if (diff->changes.items[change->first].usual)
        json_add_bool(entry, "odd", true);
    if (change->boundary.count)
        add_boundary(entry, change);
    add_names(entry, "a_all", &change->a);
    add_names(entry, "b_all", &change->b);
    add_weight_facts(arena, entry, change);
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

static void fill(Document *document, const void *context, size_t level)
{
    const Contents *c = context;
    const GraphDiff *diff = c->diff;
    cJSON *root = document_json(document, "irlens.diff/1");
    cJSON *summary = json_add_object(root, "summary"), *changes = json_add_array(root, "changes");
    json_add_int(summary, "added", (int64_t)diff->added);
    json_add_int(summary, "removed", (int64_t)diff->removed);
    json_add_int(summary, "changed", (int64_t)diff->changed);
    json_add_int(summary, "renamed", (int64_t)diff->renamed);
    if (diff->elsewhere)
        json_add_int(summary, "elsewhere", (int64_t)diff->elsewhere);
    add_demotions(&document->arena, root, &c->demotions);
    json_add_int(root, "uncompared", (int64_t)diff->uncompared.count);
    if (diff->ignored)
        json_add_int(root, "ignored_weights", (int64_t)diff->ignored);
    for (size_t i = 0; i < diff->changes.count; i++)
        if (!c->levels || c->levels[i] <= level)
            add_change(&document->arena, changes, diff, &diff->changes.items[i]);
    if (level < diff->changes.count)
        add_left_out(document, "changes", diff->changes.count - level);
    for (size_t i = 0; c->levels && i < diff->changes.count; i++)
        if (c->levels[i] == level + 1)
            add_if_set(cJSON_GetObjectItem(root, "left_out"), "next",
                       command_for_change(document, diff, &c->outer, &diff->changes.items[i]));
    if (c->numeric)
        equivalence_add_json(root, c->numeric->found, !document->options.max_tokens);
}

void json_of_diff(Document *document, const GraphDiff *diff, const EquivalenceReport *numeric)
{
    Contents contents = {diff, numeric, find_demotions(&document->arena, diff)};
    size_t count = diff->changes.count;
    int64_t limit = document->options.max_tokens;
    if (limit) {
        int64_t *costs = NEW_ARRAY(&document->arena, int64_t, count);
        for (size_t i = 0; i < count; i++)
            costs[i] = cost_of(diff, &diff->changes.items[i]);
        contents.outer = modules_around_changes(&document->arena, diff);
        contents.levels = levels_of_changes(&document->arena, diff, costs, limit);
    }
    document_fit_json(document, count, fill, &contents);
}
