// The order in which causes are tried: from those that say most to those that fit most.
//
// Layout and truncation come first, as they show in the two tensors alone. Then come hypotheses
// about what a kernel computes, then a constant scale or offset and a region, and last an
// uncaptured result that is transposed, cut short or scaled. Where causes at two nodes fit equally,
// both are given.
#include "judge/explain/patterns.h"
#include "judge/explain/search.h"

const char *cause_kind_name(CauseKind kind)
{
    static const char *const NAMES[] = {
        [CAUSE_OVERFLOW] = "overflow",   [CAUSE_PRECISION] = "precision",
        [CAUSE_ROUNDING] = "rounding",   [CAUSE_APPROXIMATION] = "approximation",
        [CAUSE_ATTRIBUTE] = "attribute", [CAUSE_OPERAND] = "operand",
        [CAUSE_LAYOUT] = "layout",       [CAUSE_REGION] = "region",
        [CAUSE_CACHE] = "cache",         [CAUSE_POSITION] = "position"};
    return NAMES[kind];
}

static Cause surest_pattern(Arena *arena, const Scan *scan)
{
    Cause cause = pattern_of_layout(arena, scan);
    return cause.kind ? cause : pattern_of_truncation(arena, scan);
}

static Cause loosest_pattern(Arena *arena, const Scan *scan)
{
    Cause cause = pattern_of_scale(arena, scan);
    return cause.kind ? cause : pattern_of_region(arena, scan);
}

// A sum that drops its last terms looks just like a node before it that did not write them.
static Cause with_alternative(Arena *arena, Cause cause, Cause other)
{
    if (!other.kind || other.at == cause.at)
        return cause;
    return (Cause){cause.kind, arena_format(arena, "%s This fits as well, at another node: %s",
                                            cause.text, other.text)};
}

Cause cause_from_tensors(Arena *arena, const Evidence *evidence)
{
    Scan scan = scan_of(evidence);
    Cause cause = surest_pattern(arena, &scan);
    cause = cause.kind ? cause : pattern_of_lost_bits(arena, &scan);
    return cause.kind ? cause : loosest_pattern(arena, &scan);
}

Cause cause_from_nodes(Arena *arena, const Evidence *evidence, Subgraph subgraph,
                       CauseMemory *memory)
{
    Scan scan = scan_of(evidence);
    Cause cause = surest_pattern(arena, &scan);
    if (cause.kind)
        return cause;
    Explainer ex;
    explainer_open(&ex, subgraph, evidence);
    cause = search_lowerings(arena, &ex, memory);
    cause = cause.kind ? cause : loosest_pattern(arena, &scan);
    if (!cause.kind && !subgraph.is_screened)
        cause = search_results(arena, &ex, memory, false);
    else if (cause.at)
        cause = with_alternative(arena, cause, search_results(arena, &ex, memory, true));
    explainer_close(&ex);
    return cause;
}

Cause cause_from_sample(Arena *arena, const Evidence *evidence, Subgraph *subgraph,
                        CauseMemory *memory, bool of_results)
{
    Explainer ex;
    explainer_open(&ex, *subgraph, evidence);
    Cause cause = of_results ? search_results(arena, &ex, memory, false)
                             : search_lowerings(arena, &ex, memory);
    if (cause.at && !of_results)
        cause = with_alternative(arena, cause, search_results(arena, &ex, memory, true));
    subgraph->is_screened = ex.nodes.count && !ex.was_misled;
    explainer_close(&ex);
    return cause;
}

Cause cause_of_bias(Arena *arena, const Evidence *evidence, Subgraph subgraph)
{
    Scan scan = scan_of(evidence);
    Cause cause = pattern_of_truncation(arena, &scan);
    if (cause.kind || !subgraph.nodes.count)
        return cause;
    Explainer ex;
    explainer_open(&ex, subgraph, evidence);
    cause = search_biases(arena, &ex);
    explainer_close(&ex);
    return cause;
}
