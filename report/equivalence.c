// Whether two graphs compute the same, in words and in JSON, for `diff --numeric` and `opt
// --verify`.
#include "report/equivalence.h"

#include "judge/ranks/ranks.h"
#include "report/check_report.h"
#include "report/json.h"

enum { MOST_LINES = 8, MOST_NAMED = 3 };

// " over 3 steps from 60 empty caches, with 1 other new input as given"
static void put_caching(Text *out, const Caching *caching)
{
    if (caching->steps)
        put(out, " over %s", counted(caching->steps, "step"));
    if (caching->caches)
        put(out, " from %s", counted(caching->caches, "empty cache"));
    if (caching->held)
        put(out, ", with %s as given", counted(caching->held, "other new input"));
}

static const Value *subject_of(const Region *region)
{
    return region->b ? region->b : region->a;
}

static size_t finding_count(const Equivalence *found)
{
    return found->counts[VERDICT_WRONG] + found->counts[VERDICT_IMPRECISE] +
           found->counts[VERDICT_OVERFLOW];
}

static void put_counts(Text *out, const Equivalence *found)
{
    put(out, " (%s", counted(found->regions.count, "rewritten region"));
    if (equivalence_first_finding(found))
        text_format(out, ", %zu not equivalent", finding_count(found));
    if (found->counts[VERDICT_UNCHECKED])
        text_format(out, ", %zu unchecked", found->counts[VERDICT_UNCHECKED]);
    double coarsest = 0;
    EACH (region, found->regions)
        coarsest = fmax(coarsest, region->judgement.resolution);
    if (equivalence_holds(found) && coarsest > 0)
        text_format(out, ", coarsest resolution %.2g", coarsest);
    text_add(out, ")");
}

void equivalence_put_verdict(Text *out, const Equivalence *found)
{
    const Region *first = equivalence_first_finding(found);
    if (first) {
        put_marked(out, ALARM, "not equivalent");
        text_format(out, " at %%%s", subject_of(first)->label);
        if (region_rank(first) >= 0)
            text_format(out, " on rank %lld", (long long)region_rank(first));
    } else if (equivalence_holds(found)) {
        put_marked(out, GREEN, "equivalent");
        put_caching(out, &found->caching);
        if (equivalence_narrowed(found))
            text_format(out, ", to the precision of %s", dtype_name(equivalence_narrowed(found)));
    } else {
        put_marked(out, YELLOW, "incomplete");
    }
    if (found->regions.count)
        put_counts(out, found);
    if (found->setting)
        put(out, " %s", found->setting);
    const MadeUp *made_up = &found->made_up;
    if (made_up->counts.drawn)
        put(out, " on %s", counted(made_up->counts.drawn, "made-up weight"));
    if (made_up->assumed.count)
        put(out, ", with %s", counted(made_up->assumed.count, "assumed recipe"));
    if (made_up->counts.borrowed)
        put(out, ", with %s taken from the other graph by name",
            counted(made_up->counts.borrowed, "weight"));
}

const char *equivalence_verdict(Arena *arena, const Equivalence *found)
{
    Text text = {0};
    equivalence_put_verdict(&text, found);
    return finish_unmarked(&text, arena);
}

// Its `at` is a value of A.
static Cause region_cause(Arena *arena, const Region *region)
{
    const Judgement *j = &region->judgement;
    if (j->verdict != VERDICT_OVERFLOW)
        return j->cause;
    return (Cause){CAUSE_OVERFLOW,
                   arena_format(arena, "A value on the way is outside the range of %s.",
                                dtype_name(j->captured.dtype))};
}

// A weight or an input has no nodes, and is shown itself.
static Lines lines_of_side(Arena *arena, const Model *model, const Value *value, const Nodes *nodes)
{
    Lines lines = {0};
    EACH (node, *nodes)
        PUSH(arena, lines, node_line(arena, model, *node));
    if (value && !nodes->count)
        PUSH(arena, lines, value_line(arena, model, value->data ? "weight" : "input", value));
    return lines;
}

void entry_add_region(Document *document, Entry *entry, const EquivalenceReport *report,
                      const Region *region)
{
    Arena *arena = &document->arena;
    const Judgement *j = &region->judgement;
    Hunk hunk = {verdict_is_finding(j->verdict) ? "These do not compute the same" : NULL, NULL,
                 lines_of_side(arena, report->a, region->a == region->b ? NULL : region->a,
                               &region->a_nodes),
                 lines_of_side(arena, report->b, region->b, &region->b_nodes)};
    PUSH(arena, entry->hunks, hunk);
    Text text = {0};
    if (region->trial)
        put_line(&text, "it shows where %s:", region->trial);
    if (j->reason)
        put_line(&text, "%s", entry->group = printable(arena, j->reason));
    else if (verdict_is_finding(j->verdict))
        put_evidence(&text, j);
    entry->details = printable_lines(arena, &text);
    EACH (note, region->notes)
        put_line(&text, "%s", *note);
    entry->advice = printable_lines(arena, &text);
    entry->portrait = portrait_copy(arena, j->portrait);
    Cause cause = region_cause(arena, region);
    entry_set_cause(document, entry, &cause);
    if (cause.at)
        entry->site = site_of(arena, report->a, cause.at);
}

// The last lines, which end with the value.
static void put_side(Text *out, Mark color, const char *sign, Lines lines, const Nodes *nodes)
{
    size_t skipped = lines.count > MOST_LINES ? lines.count - MOST_LINES + 1 : 0;
    if (skipped)
        put_line(out, "%s... %zu nodes, from %%%s on", sign, skipped,
                 node_result(nodes->items[0])->label);
    put_signed(out, color, sign, lines, skipped);
}

// The models may not outlast this call, so the entry is put into words at once.
static void put_finding(Text *out, const EquivalenceReport *report, const Region *region)
{
    Document scratch = {0};
    Entry entry = {0};
    entry_add_region(&scratch, &entry, report, region);
    put_side(out, RED, "  - ", entry.hunks.items->before, &region->a_nodes);
    put_side(out, GREEN, "  + ", entry.hunks.items->after, &region->b_nodes);
    if (region->a == region->b)
        put(out, "  '%s' cannot be run", region->b->name);
    else
        put(out, "  '%s' should equal '%s'", region->b->name, region->a->name);
    put_source(out, region->a->producer);
    text_add(out, "\n");
    put_lines_after(out, "  ", entry.details);
    put_entry_cause(out, &entry);
    if (entry.site)
        text_format(out, "  the cause fits only this node:\n    %s\n", entry.site->text);
    put_lines_after(out, "  ", entry.advice);
    if (report->found->caching.caches) {
        text_add(out, "  B ran");
        put_caching(out, &report->found->caching);
        text_add(out, "\n");
    }
    document_free(&scratch);
}

static void put_other_findings(Text *out, const Equivalence *found, const Region *first)
{
    size_t count = finding_count(found) - 1;
    const Region *other = found->regions.items;
    for (size_t i = 0; list_goes_on(out, "  also not equivalent: ", i, count, MOST_NAMED); i++) {
        while (other == first || !verdict_is_finding(other->judgement.verdict))
            other++;
        put(out, "%%%s", subject_of(other++)->label);
    }
    text_add(out, count ? "\n" : "");
}

static void put_unchecked(Text *out, const Equivalence *found)
{
    size_t shown = 0;
    const char *last_reason = NULL;
    EACH (region, found->regions) {
        const Judgement *j = &region->judgement;
        if (j->verdict != VERDICT_UNCHECKED || same(j->reason, last_reason) ||
            shown++ >= MOST_NAMED)
            continue;
        last_reason = j->reason;
        put_marked(out, YELLOW, "  unchecked");
        put_line(out, "  %%%s: %s", subject_of(region)->label, j->reason);
    }
}

static void put_assumed(Text *out, const MadeUp *made_up)
{
    size_t count = made_up->assumed.count, shown = MIN(count, MOST_NAMED);
    for (size_t i = 0; i < shown; i++)
        put_line(out, "  assumed  %%%s = %s", made_up->assumed.items[i].weight->label,
                 made_up->assumed.items[i].recipe);
    if (count > shown)
        put_line(out, "  and %zu more, which --format json lists", count - shown);
}

void put_equivalence(Text *out, const char *title, const EquivalenceReport *report, bool quiet)
{
    if (title)
        put(out, "%s: ", title);
    equivalence_put_verdict(out, report->found);
    text_add_char(out, '\n');
    if (quiet)
        return;
    const Region *first = equivalence_first_finding(report->found);
    if (first) {
        put_finding(out, report, first);
        put_other_findings(out, report->found, first);
    }
    put_unchecked(out, report->found);
    put_assumed(out, &report->found->made_up);
}

static void add_ends(cJSON *entry, const char *a, const char *b)
{
    json_add_string(entry, "a", a);
    json_add_string(entry, "b", b);
}

static void add_nodes(cJSON *list, const Nodes *nodes)
{
    EACH (node, *nodes)
        json_add_string(list, NULL, node_result(*node)->name);
}

static void add_region(cJSON *entry, const Region *region)
{
    const Judgement *j = &region->judgement;
    add_ends(entry, region->a ? region->a->name : NULL, region->b ? region->b->name : NULL);
    add_verdict(entry, j);
    add_if_set(entry, "reason", j->reason);
    add_if_set(entry, "trial", region->trial);
    Arena scratch = {0};
    Cause cause = region_cause(&scratch, region);
    add_cause(entry, &cause);
    arena_free(&scratch);
    add_nodes(json_add_array(entry, "a_nodes"), &region->a_nodes);
    add_nodes(json_add_array(entry, "b_nodes"), &region->b_nodes);
}

void add_caching(cJSON *numeric, Caching caching)
{
    if (!caching.caches)
        return;
    cJSON *object = json_add_object(numeric, "caching");
    json_add_int(object, "caches", (int64_t)caching.caches);
    json_add_int(object, "held", (int64_t)caching.held);
    json_add_int(object, "steps", (int64_t)caching.steps);
}

cJSON *equivalence_add_outcome(cJSON *parent, bool equivalent, const char *a, const char *b)
{
    cJSON *numeric = json_add_object(parent, "numeric");
    json_add_bool(numeric, "equivalent", equivalent);
    if (a)
        add_ends(json_add_object(numeric, "first"), a, b);
    else
        json_add_null(numeric, "first");
    return numeric;
}

void add_made_up(cJSON *numeric, MadeUpCounts counts)
{
    if (!counts.drawn && !counts.borrowed)
        return;
    cJSON *weights = json_add_object(numeric, "weights");
    json_add_int(weights, "made_up", (int64_t)counts.drawn);
    json_add_int(weights, "borrowed", (int64_t)counts.borrowed);
    json_add_int(weights, "assumed", (int64_t)counts.assumed);
}

void equivalence_add_json(cJSON *parent, const Equivalence *found, bool with_regions)
{
    const Region *first = equivalence_first_finding(found);
    cJSON *numeric =
        equivalence_add_outcome(parent, equivalence_holds(found), first ? first->a->name : NULL,
                                first ? first->b->name : NULL);
    add_made_up(numeric, found->made_up.counts);
    if (!with_regions)
        return;
    cJSON *assumed = found->made_up.assumed.count ? json_add_array(numeric, "assumed") : NULL;
    EACH (each, found->made_up.assumed) {
        cJSON *entry = json_add_object(assumed, NULL);
        json_add_string(entry, "weight", each->weight->name);
        json_add_string(entry, "recipe", each->recipe);
    }
    cJSON *regions = json_add_array(numeric, "regions");
    EACH (region, found->regions)
        add_region(json_add_object(regions, NULL), region);
    add_caching(numeric, found->caching);
}
