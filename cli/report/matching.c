#include "cli/report/matching.h"

#include "cli/report/phrases.h"

enum { MOST_MODULES = 3 };

void put_matching(Text *out, const CheckReport *report)
{
    const size_t *counts = report->matching.counts;
    if (counts[WAY_NAME] + counts[WAY_NONE] == report->matching.keys.count)
        return;
    const char *separator = "matched  ";
    for (Way way = WAY_NAME; way < WAY_COUNT; way++)
        if (counts[way]) {
            text_format(out, "%s%zu %s%s", separator, counts[way],
                        way_finds_value(way) ? "by " : "", way_name(way));
            separator = ", ";
        }
    text_add(out, "\n");
}

static void put_quoted(Text *out, const char *name)
{
    text_add(out, "'");
    text_add_printable(out, name);
    text_add(out, "'");
}

void put_key(Text *out, const CheckReport *report, const Judgement *j)
{
    if (j->key->way == WAY_NAME)
        return;
    text_add(out, "  the capture has it as ");
    put_quoted(out, j->key->name);
    Key *const *first = report->matching.keys.items, *const *own = first;
    while (*own != j->key)
        own++;
    size_t fused = 0;
    // Where few modules have no value of their own, each may be what went wrong.
    bool are_few = report->matching.counts[WAY_FUSED] <= MOST_MODULES;
    for (Key *const *key = own; key > first && fused < MOST_MODULES; key--) {
        if (key[-1]->way != WAY_FUSED && !are_few)
            break;
        if (key[-1]->way != WAY_FUSED)
            continue;
        text_add(out,
                 fused++
                     ? ", "
                     : "\n  the fault may also be in what has no value of its own in this graph: ");
        put_quoted(out, key[-1]->name);
    }
    text_add(out, "\n");
}

void put_next(Text *out, const Judgement *j)
{
    EACH (value, j->next) {
        text_add(out, value == j->next.items ? "  to narrow it down, capture next: " : ", ");
        put_quoted(out, (*value)->name);
    }
    text_add(out, j->next.count ? "\n" : "");
}

void put_uncovered_modules(Text *out, const CheckReport *report)
{
    size_t count = report->uncovered_modules.count;
    for (size_t i = 0; i < MIN(count, MOST_MODULES); i++) {
        text_add(out, i ? ", " : ", in ");
        text_add_printable(out, report->uncovered_modules.items[i]);
    }
    if (count > MOST_MODULES)
        text_format(out, " and %zu more", count - MOST_MODULES);
}

void add_matching(cJSON *parent, const CheckReport *report)
{
    cJSON *modules = json_add_array(parent, "uncovered_modules");
    EACH (path, report->uncovered_modules)
        json_add_string(modules, NULL, *path);
    cJSON *counts = json_add_object(parent, "matched"), *keys = json_add_array(parent, "keys");
    for (Way way = WAY_NAME; way < WAY_COUNT; way++)
        json_add_int(counts, way_name(way), (int64_t)report->matching.counts[way]);
    EACH (key, report->matching.keys) {
        if ((*key)->way <= WAY_NAME)
            continue;
        cJSON *entry = json_add_object(keys, NULL);
        json_add_string(entry, "key", (*key)->name);
        json_add_string(entry, "way", way_name((*key)->way));
        json_add_string(entry, "name", (*key)->value ? (*key)->value->name : NULL);
    }
}
