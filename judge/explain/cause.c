// The order in which causes are tried: from those that say most to those that fit most.
//
// Layout and truncation come first, as they show in the two tensors alone. Then come hypotheses
// about what a kernel computes, then a constant scale or offset, moved slices and a region, and
// last an uncaptured result that is transposed, cut short or scaled. Where causes at two nodes fit
// equally, both are given.
//
// In a large value the hypotheses are tried on a sample around the worst element, which has failing
// elements by construction. The whole is then computed once, and with the tight budget: to verify
// the hypothesis that fits, or else to look for a pattern. So a cause costs about as much as the
// value's own score did.
#include "judge/explain/search.h"

const char *cause_kind_name(CauseKind kind)
{
    static const char *const NAMES[] = {
        [CAUSE_OVERFLOW] = "overflow",   [CAUSE_PRECISION] = "precision",
        [CAUSE_ROUNDING] = "rounding",   [CAUSE_APPROXIMATION] = "approximation",
        [CAUSE_ATTRIBUTE] = "attribute", [CAUSE_OPERAND] = "operand",
        [CAUSE_LAYOUT] = "layout",       [CAUSE_REGION] = "region",
        [CAUSE_CACHE] = "cache",         [CAUSE_POSITION] = "position",
        [CAUSE_SHARDING] = "sharding",   [CAUSE_RUN] = "run"};
    return NAMES[kind];
}

static Cause surest_pattern(Arena *arena, const PairScan *scan)
{
    Cause cause = pattern_of_layout(arena, scan);
    return cause.kind ? cause : pattern_of_truncation(arena, scan);
}

static Cause loosest_pattern(Arena *arena, const PairScan *scan)
{
    Cause cause = pattern_of_scale(arena, scan);
    cause = cause.kind ? cause : pattern_of_moves(arena, scan);
    cause = cause_reproduces(cause) ? cause : cause_or(cause, pattern_of_region(arena, scan));
    return cause.kind ? cause : pattern_of_columns(arena, scan);
}

// A part that was never written needs no other cause.
static Cause search(Arena *arena, Explainer *ex, CauseMemory *memory)
{
    return search_span(arena, ex, memory, !cause_reproduces(pattern_of_region(arena, &ex->scan)));
}

static void close_and_count(Explainer *ex, CauseMemory *memory)
{
    memory->effort += ex->effort;
    explainer_close(ex);
}

Cause cause_from_tensors(Arena *arena, const Evidence *evidence)
{
    PairScan scan = scan_of(evidence);
    Cause cause = surest_pattern(arena, &scan);
    cause = cause.kind ? cause : pattern_of_lost_bits(arena, &scan);
    return cause.kind ? cause : loosest_pattern(arena, &scan);
}

static double total_variance(View variance)
{
    double total = 0;
    for (int64_t i = 0; variance.base && i < shape_count(&variance.shape); i++)
        total += isfinite(view_get(&variance, i).f) ? view_get(&variance, i).f : 0;
    return total;
}

// The elements that a fault has spared may need more than the tight budget. A sample has shown how
// much wider the full one is.
static Cause pattern_within_full_budget(Arena *arena, const Explainer *ex, const Box *sample,
                                        double variance_of_sample)
{
    PairScan scan = ex->scan;
    double widening =
        sqrt(variance_of_sample / total_variance(view_of_box(ex->evidence.variance, sample)));
    if (!(widening > 1 && isfinite(widening)))
        return (Cause){0};
    scan.reach_in_sigmas *= widening;
    Cause cause = surest_pattern(arena, &scan);
    return cause.kind ? cause : loosest_pattern(arena, &scan);
}

Cause cause_from_nodes(Arena *arena, const Discrepancy *found, CauseMemory *memory)
{
    Cause cause = {0};
    Explainer ex;
    Box sample;
    bool is_screened = false;
    double variance_of_sample = 0;
    if (sample_around(&found->captured.shape, found->worst, &found->nodes, SAMPLE_TO_MEASURE,
                      &sample) &&
        explainer_open(&ex, found, COVERS_SAMPLE, &sample)) {
        cause = search(arena, &ex, memory);
        is_screened = ex.nodes.count && !ex.was_misled;
        variance_of_sample = total_variance(ex.evidence.variance);
        close_and_count(&ex, memory);
    }
    if (!cause.kind &&
        explainer_open(&ex, found, is_screened ? COVERS_SCREENED : COVERS_WHOLE, NULL)) {
        cause = surest_pattern(arena, &ex.scan);
        if (!cause.kind)
            cause = search(arena, &ex, memory);
        cause = cause.kind ? cause : loosest_pattern(arena, &ex.scan);
        if (!is_screened && !cause_reproduces(cause))
            cause = cause_or(cause, search_results(arena, &ex, memory));
        else if (!cause.kind)
            cause = pattern_within_full_budget(arena, &ex, &sample, variance_of_sample);
        close_and_count(&ex, memory);
    }
    if (!cause_reproduces(cause) && is_screened &&
        explainer_open(&ex, found, COVERS_SAMPLE, &sample)) {
        cause = cause_or(cause, search_results(arena, &ex, memory));
        close_and_count(&ex, memory);
    }
    return cause;
}

Cause cause_below_rounding(Arena *arena, const Discrepancy *found, bool allows_factor)
{
    Explainer ex;
    Box sample;
    bool has_sample =
        sample_around(&found->captured.shape, 0, &found->nodes, SAMPLE_OF_ROWS, &sample);
    if (!explainer_open(&ex, found, has_sample ? COVERS_SAMPLE : COVERS_PASSING,
                        has_sample ? &sample : NULL))
        return (Cause){0};
    Cause cause = search_leans(arena, &ex, allows_factor);
    explainer_close(&ex);
    return cause;
}

Cause cause_of_bias(Arena *arena, const Discrepancy *found)
{
    Explainer ex;
    if (!explainer_open(&ex, found, COVERS_PASSING, NULL))
        return (Cause){0};
    Cause cause = pattern_of_truncation(arena, &ex.scan);
    cause = cause.kind ? cause : search_biases(arena, &ex);
    explainer_close(&ex);
    return cause;
}
