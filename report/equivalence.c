// Whether two graphs compute the same, in words and in JSON, for `diff --numeric` and `opt
// --verify`.
#include "report/equivalence.h"

#include "ir/text/ir_text.h"
#include "report/evidence.h"
#include "report/phrases.h"

enum { MOST_LINES = 8, MOST_NAMED = 3 };

static const Value *subject_of(const Region *region)
{
    return region->b ? region->b : region->a;
}

static size_t finding_count(const Equivalence *found)
{
    return found->counts[VERDICT_WRONG] + found->counts[VERDICT_IMPRECISE] +
           found->counts[VERDICT_OVERFLOW];
}

void equivalence_put_verdict(Text *out, const Equivalence *found, bool colored)
{
    const Region *first = equivalence_first_finding(found);
    if (first) {
        put_colored(out, colored, ALARM, "not equivalent");
        text_format(out, " at %%%s", subject_of(first)->label);
    } else if (equivalence_holds(found)) {
        put_colored(out, colored, GREEN, "equivalent");
        if (equivalence_narrowed(found))
            text_format(out, ", to the precision of %s", dtype_name(equivalence_narrowed(found)));
    } else {
        put_colored(out, colored, YELLOW, "incomplete");
    }
    if (!found->regions.count)
        return;
    text_add(out, " (");
    put_count(out, (int64_t)found->regions.count, "rewritten region");
    if (first)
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

// The last nodes, which end with the value. A weight or an input has none.
static void put_side(Text *out, const EquivalenceReport *report, bool colored, bool is_b,
                     const Value *value, const Nodes *nodes)
{
    const Model *model = is_b ? report->b : report->a;
    Color color = is_b ? GREEN : RED;
    size_t skipped = nodes->count > MOST_LINES ? nodes->count - MOST_LINES + 1 : 0;
    if (skipped)
        text_format(out, "  %c ... %zu nodes, from %%%s on\n", "-+"[is_b], skipped,
                    node_result(nodes->items[0]) -> label);
    for (size_t i = skipped; i < MAX(nodes->count, 1); i++) {
        put_color_start(out, colored, color);
        text_format(out, "  %c ", "-+"[is_b]);
        if (nodes->count)
            ir_print_node_line(out, model, nodes->items[i]);
        else
            ir_print_declaration_line(out, model, value->data ? "weight" : "input", value);
        put_color_end(out, colored, color);
        text_add(out, "\n");
    }
}

Cause region_cause(Arena *arena, const Region *region)
{
    const Judgement *j = &region->judgement;
    if (j->verdict != VERDICT_OVERFLOW)
        return j->cause;
    return (Cause){CAUSE_OVERFLOW,
                   arena_format(arena, "A value on the way is outside the range of %s.",
                                dtype_name(j->captured.dtype))};
}

static void put_region_cause(Text *out, const EquivalenceReport *report, const Region *region)
{
    Arena scratch = {0};
    Cause cause = region_cause(&scratch, region);
    if (cause.kind)
        text_format(out, "  cause: %s. %s\n", cause_kind_name(cause.kind), cause.text);
    if (cause.at) {
        text_add(out, "  the cause fits only this node:\n    ");
        ir_print_node_line(out, report->a, cause.at->producer);
        text_add(out, "\n");
    }
    arena_free(&scratch);
}

static void put_finding(Text *out, const EquivalenceReport *report, bool colored,
                        const Region *region)
{
    const Judgement *j = &region->judgement;
    put_side(out, report, colored, false, region->a, &region->a_nodes);
    put_side(out, report, colored, true, region->b, &region->b_nodes);
    put_quoted(out, "  ", region->b->name);
    put_quoted(out, " should equal ", region->a->name);
    put_source(out, region->a->producer);
    text_add(out, "\n");
    if (region->trial)
        text_format(out, "  it shows where %s:\n", region->trial);
    if (j->reason) {
        text_add(out, "  ");
        text_add_printable(out, j->reason);
        text_add(out, "\n");
    } else {
        put_evidence(out, j);
    }
    put_region_cause(out, report, region);
    EACH (note, region->notes)
        text_format(out, "  %s\n", *note);
}

static void put_other_findings(Text *out, const Equivalence *found, const Region *first)
{
    size_t named = 0;
    EACH (region, found->regions)
        if (region != first && verdict_is_finding(region->judgement.verdict) && named < MOST_NAMED)
            text_format(out, "%s%%%s",
                        named++ ? ", " : "  also not equivalent: ", subject_of(region)->label);
    put_unnamed(out, finding_count(found), named + 1);
    text_add(out, named ? "\n" : "");
}

static void put_unchecked(Text *out, const EquivalenceReport *report, bool colored)
{
    size_t shown = 0;
    const char *last_reason = NULL;
    EACH (region, report->found->regions) {
        const Judgement *j = &region->judgement;
        if (j->verdict != VERDICT_UNCHECKED || same(j->reason, last_reason) ||
            shown++ >= MOST_NAMED)
            continue;
        last_reason = j->reason;
        text_add(out, "  ");
        put_colored(out, colored, YELLOW, "unchecked");
        text_format(out, "  %%%s: ", subject_of(region)->label);
        text_add_printable(out, j->reason);
        text_add(out, "\n");
    }
}

void equivalence_put_details(Text *out, const EquivalenceReport *report, bool colored)
{
    const Region *first = equivalence_first_finding(report->found);
    if (first) {
        put_finding(out, report, colored, first);
        put_other_findings(out, report->found, first);
    }
    put_unchecked(out, report, colored);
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
    json_add_string(entry, "verdict", verdict_name(j->verdict));
    json_add_measure(entry, "score", j->score);
    json_add_measure(entry, "threshold", isnan(j->score) ? NAN : j->tally.threshold);
    json_add_measure(entry, "resolution", j->resolution);
    if (j->reason)
        json_add_string(entry, "reason", j->reason);
    if (region->trial)
        json_add_string(entry, "trial", region->trial);
    Arena scratch = {0};
    Cause cause = region_cause(&scratch, region);
    add_cause(entry, &cause);
    arena_free(&scratch);
    add_nodes(json_add_array(entry, "a_nodes"), &region->a_nodes);
    add_nodes(json_add_array(entry, "b_nodes"), &region->b_nodes);
}

void equivalence_put(Text *out, const char *title, const EquivalenceReport *report,
                     EquivalenceStyle style)
{
    bool colored = style.color && !style.is_markdown;
    // What a model spells stays inside the block: no line of it starts with a backtick.
    text_add(out, style.is_markdown ? "```text\n" : "");
    if (title) {
        text_add(out, style.is_markdown ? "after " : "");
        text_add_printable(out, title);
        text_add(out, ": ");
    }
    equivalence_put_verdict(out, report->found, colored);
    text_add_char(out, '\n');
    if (!style.summary_only)
        equivalence_put_details(out, report, colored);
    text_add(out, style.is_markdown ? "```\n\n" : "");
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

void equivalence_add_json(cJSON *parent, const Equivalence *found, bool with_regions)
{
    const Region *first = equivalence_first_finding(found);
    cJSON *numeric =
        equivalence_add_outcome(parent, equivalence_holds(found), first ? first->a->name : NULL,
                                first ? first->b->name : NULL);
    if (!with_regions)
        return;
    cJSON *regions = json_add_array(numeric, "regions");
    EACH (region, found->regions)
        add_region(json_add_object(regions, NULL), region);
}
