// The order in which causes are tried: from those that say most to those that fit most.
#include "judge/explain/patterns.h"
#include "judge/explain/search.h"

static Cause surest_pattern(Arena *arena, const Evidence *evidence)
{
    Evidence flat = evidence_coalesced(evidence);
    Cause cause = pattern_of_layout(arena, evidence);
    return cause.class_name ? cause : pattern_of_truncation(arena, &flat);
}

static Cause loosest_pattern(Arena *arena, const Evidence *evidence)
{
    Evidence flat = evidence_coalesced(evidence);
    Cause cause = pattern_of_scale(arena, &flat);
    return cause.class_name ? cause : pattern_of_region(arena, evidence);
}

// A sum that drops its last terms looks just like a node before it that did not write them.
static Cause with_alternative(Arena *arena, Cause cause, Cause other)
{
    if (!other.class_name || other.at == cause.at)
        return cause;
    return (Cause){
        cause.class_name,
        arena_format(arena, "%s This fits as well, at another node: %s", cause.text, other.text)};
}

Cause cause_from_tensors(Arena *arena, const Evidence *evidence)
{
    Evidence flat = evidence_coalesced(evidence);
    Cause cause = surest_pattern(arena, evidence);
    cause = cause.class_name ? cause : pattern_of_lost_bits(arena, &flat);
    return cause.class_name ? cause : loosest_pattern(arena, evidence);
}

Cause cause_from_nodes(Arena *arena, const Evidence *evidence, Suspects suspects,
                       Detective *detective)
{
    Cause cause = surest_pattern(arena, evidence);
    if (cause.class_name)
        return cause;
    Lab lab;
    lab_open(&lab, suspects, evidence);
    cause = search_lowerings(arena, &lab, detective);
    cause = cause.class_name ? cause : loosest_pattern(arena, evidence);
    if (!cause.class_name)
        cause = search_results(arena, &lab, detective, false);
    else if (cause.at)
        cause = with_alternative(arena, cause, search_results(arena, &lab, detective, true));
    lab_close(&lab);
    return cause;
}

Cause cause_of_bias(Arena *arena, const Evidence *evidence, Suspects suspects)
{
    Cause cause = pattern_of_truncation(arena, evidence);
    if (cause.class_name || !suspects.nodes.count)
        return cause;
    Lab lab;
    lab_open(&lab, suspects, evidence);
    cause = search_biases(arena, &lab);
    lab_close(&lab);
    return cause;
}
