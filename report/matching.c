// How a capture's keys met the graph's values, in words and in JSON.
#include "report/check_report.h"

#include "judge/bind/fold.h"
#include "report/json.h"

enum { MOST_MODULES = 3, MOST_RANKS = 8 };

void put_matching(Text *out, const CheckReport *report)
{
    const size_t *counts = report->matching.counts;
    if (is_laid_out_otherwise(&report->matching) ||
        counts[WAY_NAME] + counts[WAY_NONE] == report->matching.keys.count)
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

// The modules before a finding that have no value of their own, latest first: those just before
// it, or all if there are few. Returns how many.
static size_t fused_before(const CheckReport *report, const Judgement *j,
                           const Key *fused[MOST_MODULES])
{
    Key *const *first = report->matching.keys.items, *const *key = first;
    while (*key != j->key)
        key++;
    bool are_few = report->matching.counts[WAY_FUSED] <= MOST_MODULES;
    size_t count = 0;
    for (; key > first && count < MOST_MODULES && (are_few || key[-1]->way == WAY_FUSED); key--)
        if (key[-1]->way == WAY_FUSED)
            fused[count++] = key[-1];
    return count;
}

static const char *own_key_of(const Judgement *j)
{
    return j->worst_key ? j->worst_key : key_first_read(j->key);
}

static void put_ranks(Text *out, const char *start, Ranks ranks)
{
    if (ranks.count)
        put(out, "%s rank%s ", start, plural((int64_t)ranks.count));
    for (size_t i = 0; list_goes_on(out, "", i, ranks.count, MOST_RANKS); i++)
        text_add_int(out, ranks.items[i]);
}

static void put_whereabouts(Text *out, const Judgement *j)
{
    put(out, "  the capture has it %s '%s'", j->key->binding ? "in" : "as", own_key_of(j));
    put_ranks(out, key_rank(j->key) == NO_RANK ? "; the share is wrong on" : "; it is wrong on",
              j->wrong_ranks);
    put_ranks(out, ", and right on", j->right_ranks);
    if (!j->key->binding)
        return;
    Arena scratch = {0};
    text_add(out, "\n");
    put(out, "  read as %s",
        binding_text(&scratch, binding_folded_over_ranks(&scratch, j->key->binding, &(Map){0}),
                     true));
    arena_free(&scratch);
}

void put_key(Text *out, const CheckReport *report, const Judgement *j)
{
    if (j->key->way == WAY_NAME)
        return;
    if (j->key->way == WAY_UNDISTURBED) {
        put(out, "only an undisturbed run gives this, so suspect a fusion that capturing stops");
        return;
    }
    put_whereabouts(out, j);
    const Key *fused[MOST_MODULES];
    const char *start = "\n  the fault may also be in what has no value of its own in this graph: ";
    size_t count = fused_before(report, j, fused);
    for (size_t i = 0; list_goes_on(out, start, i, count, count); i++)
        put(out, "'%s'", fused[i]->name);
}

static void add_ranks(cJSON *entry, const char *key, Ranks ranks)
{
    cJSON *list = ranks.count ? json_add_array(entry, key) : NULL;
    EACH (rank, ranks)
        json_add_int(list, NULL, *rank);
}

static void add_whereabouts(cJSON *entry, const Judgement *j)
{
    const Key *key = j->key;
    Arena scratch = {0};
    bool is_second_run = key->binding && key->way == WAY_UNDISTURBED;
    json_add_string(
        entry, "key",
        arena_format(&scratch, "%s%s", is_second_run ? UNDISTURBED_PREFIX : "", own_key_of(j)));
    arena_free(&scratch);
    add_if_set(entry, "binding", key->binding ? recorded_key(key->name) : NULL);
    int rank = j->is_in_share ? ranked_key(j->worst_key).rank : key_rank(key);
    if (rank != NO_RANK)
        json_add_int(entry, "rank", rank);
    add_ranks(entry, "wrong_ranks", j->wrong_ranks);
    add_ranks(entry, "right_ranks", j->right_ranks);
}

void add_key(cJSON *entry, const CheckReport *report, const Judgement *j)
{
    if (j->key->way == WAY_NAME)
        return;
    add_whereabouts(entry, j);
    const Key *fused[MOST_MODULES];
    size_t count = verdict_is_finding(j->verdict) && j->key->way != WAY_UNDISTURBED
                       ? fused_before(report, j, fused)
                       : 0;
    cJSON *list = count ? json_add_array(entry, "fused") : NULL;
    for (size_t i = 0; i < count; i++)
        json_add_string(list, NULL, fused[i]->name);
}

void put_uncovered(Text *out, const char *start, const CheckReport *report)
{
    if (!report->nodes_uncovered)
        return;
    put(out, "%sthe capture says nothing of %s on the way to the outputs", start,
        counted(report->nodes_uncovered, "node"));
    size_t count = report->uncovered_modules.count;
    for (size_t i = 0; list_goes_on(out, ", in ", i, count, MOST_MODULES); i++)
        text_add_printable(out, report->uncovered_modules.items[i]);
    text_add(out, "\n");
}

void add_matching(cJSON *parent, const CheckReport *report)
{
    add_strings(parent, "uncovered_modules", report->uncovered_modules.items,
                report->uncovered_modules.count);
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
