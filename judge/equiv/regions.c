// The regions of the result: listing them once B has been walked, and changing them afterwards.
// A pair has at most one region, and the counts of verdicts are always those of the regions.
#include "ir/diff/digest.h"
#include "judge/equiv/shards.h"
#include "judge/equiv/trial.h"
#include "runtime/tensor/noise.h"

static bool are_one(const Pairing *p, Pair pair)
{
    const Value *partner = state_of(&p->b, pair.b)->partner;
    return partner == pair.a ||
           (partner && state_of(&p->b, pair.b)->identity == state_of(&p->a, pair.a)->identity);
}

static DType coarser(DType a, DType b)
{
    return format_unit(format_of(b)) > format_unit(format_of(a)) ? b : a;
}

// Leaves out the nodes that only make constants, but not their dtypes from `*narrowest`.
static Nodes nodes_of(Pairing *p, Side *side, const Value *value, DType *narrowest)
{
    Nodes nodes = {0};
    Arena scratch = {0};
    Ancestry region = value ? side_trace(side, &scratch, value) : (Ancestry){0};
    EACH (node, region.nodes) {
        EACH_OPERAND (operand, *node)
            *narrowest = coarser(*narrowest, operand->type.dtype);
        if (state_of(side, node_result(*node))->varies || !state_of(side, value)->varies)
            PUSH(&p->result->arena, nodes, *node);
    }
    arena_free(&scratch);
    return nodes;
}

// NULL if nothing is to be said of it.
static const char *weight_note(Pairing *p, const Value *b)
{
    const Value *a = b->data ? namesake_in_a(p, b) : NULL;
    if (!a || !a->data || state_of(&p->a, a)->identity == state_of(&p->b, b)->identity ||
        !data_is_readable(a->data) || !data_is_readable(b->data))
        return NULL;
    Arena *arena = &p->result->arena;
    Type was = data_type(a->data), now = data_type(b->data);
    if (shapes_equal(&was.shape, &now.shape))
        return was.dtype != now.dtype && weights_agree(p, &a->data->view, &b->data->view, 0)
                   ? NULL
                   : arena_format(arena, "the weight %%%s has other elements than it had",
                                  b->label);
    return arena_format(arena, "the weight %%%s is %s, and was %s", b->label,
                        type_text(arena, NULL, &now), type_text(arena, NULL, &was));
}

static Region region_of(Pairing *p, Pair pair, Judgement j)
{
    const Held *a = pair.a ? held_by(&p->a, pair.a) : NULL;
    DType in_a = a ? a->traits.dtype : DTYPE_UNKNOWN, in_b = j.captured.dtype;
    bool ends_narrower = a && coarser(in_a, in_b) != in_a;
    Region region = {pair.a, pair.b, nodes_of(p, &p->a, pair.a, &in_a),
                     nodes_of(p, &p->b, pair.b, &in_b), j};
    if (ends_narrower)
        region.narrowed = j.captured.dtype;
    else if (dtype_is_float(in_a) && coarser(in_a, in_b) != in_a)
        region.narrowed = in_b;
    for (size_t i = 0; verdict_is_finding(j.verdict) && i < region.b_nodes.count; i++)
        EACH (arg, region.b_nodes.items[i]->args) {
            const char *note = arg->kind == ARG_VALUE ? weight_note(p, arg->value) : NULL;
            if (note)
                PUSH(&p->result->arena, region.notes, note);
        }
    return region;
}

static void add_region(Pairing *p, Pair pair, Judgement j)
{
    PUSH(&p->result->arena, p->result->regions, region_of(p, pair, j));
    p->result->counts[j.verdict]++;
}

Region *regions_find(const Pairing *p, Pair pair)
{
    EACH (region, p->result->regions)
        if (region->a == pair.a && region->b == pair.b)
            return region;
    return NULL;
}

void regions_set(Pairing *p, Pair pair, Judgement j, const char *trial)
{
    if (!regions_find(p, pair))
        add_region(p, pair, j);
    Region *region = regions_find(p, pair);
    p->result->counts[region->judgement.verdict]--;
    p->result->counts[j.verdict]++;
    *region = region_of(p, pair, j);
    region->trial = trial;
}

void regions_remove(Pairing *p, Pair pair)
{
    Equivalence *result = p->result;
    Region *region = regions_find(p, pair);
    if (!region)
        return;
    result->counts[region->judgement.verdict]--;
    size_t after = (size_t)(result->regions.items + --result->regions.count - region);
    memmove(region, region + 1, after * sizeof *region);
}

void findings_leave_unchecked(Equivalence *result, const char *reason)
{
    EACH (region, result->regions)
        if (verdict_is_finding(region->judgement.verdict) ||
            region->judgement.verdict == VERDICT_INHERITED) {
            result->counts[region->judgement.verdict]--;
            result->counts[VERDICT_UNCHECKED]++;
            region->judgement = left_unchecked(region->judgement, reason);
        }
}

void equivalence_add_gap(Equivalence *result, const Model *b, const char *reason)
{
    if (!b->graph->outputs.count)
        return;
    const Value *output = b->graph->outputs.items[0];
    result->counts[VERDICT_UNCHECKED]++;
    PUSH(&result->arena, result->regions,
         ((Region){.b = output,
                   .judgement = judgement_without_score(output, VERDICT_UNCHECKED, reason)}));
}

Judgement judgement_without_score(const Value *b, Verdict verdict, const char *reason)
{
    return (Judgement){b, verdict, NAN, NAN, b ? b->type : TYPE_UNKNOWN, .reason = reason};
}

// An agreement on what is NaN or infinite proves nothing. Minus infinity is a mask, though, and no
// sign of trouble unless it is all that an output has.
static Judgement unless_spoilt(const Pairing *p, Pair pair, Judgement j)
{
    const ValueState *a = state_of(&p->a, pair.a);
    bool all_masked =
        a->total == -INFINITY && a->sketch->distinct == 1 && a->sketch->samples[0] == -INFINITY;
    if (j.verdict != VERDICT_OK ||
        (a->total < INFINITY && !(all_masked && state_of(&p->b, pair.b)->designated)))
        return j;
    return judgement_without_score(
        pair.b, VERDICT_UNCHECKED,
        "these inputs make it NaN or infinite in both graphs; give others with --inputs");
}

static void list_pair(Pairing *p, const Value *b)
{
    const ValueState *state = state_of(&p->b, b);
    Pair pair = {state->partner, b};
    if (!pair.a || (state->designated && !are_one(p, (Pair){state->designated, b})))
        return;
    Judgement j = unless_spoilt(
        p, pair, state->judgement ? *state->judgement : (Judgement){.verdict = VERDICT_OK});
    if (state->judgement || (state->designated && j.verdict != VERDICT_OK))
        add_region(p, pair, j);
}

static void list_output(Pairing *p, Pair output)
{
    if (!output.a || !output.b) {
        add_region(p, output,
                   judgement_without_score(output.b, VERDICT_UNCHECKED,
                                           "only one of the graphs has this output"));
    } else if (!are_one(p, output)) {
        walk_forget(p);
        walk_compute(p, output.b);
        state_of(&p->b, output.b)->designated = output.a;
        Judgement j = pair_judge(p, output);
        pair_confirm(p, output, &j);
        add_region(p, output, unless_spoilt(p, output, j));
    }
}

// The operand of B's node that has its partner's elements in another shape, if the region is
// that node alone and A's is the same.
static const Value *reshaped_operand(const Pairing *p, Pair pair)
{
    const Node *a = pair.a->producer, *b = pair.b->producer;
    if (!a || !b || a->args.count != b->args.count || node_digest(a) != node_digest(b))
        return NULL;
    const Value *reshaped = NULL;
    for (size_t i = 0; i < b->args.count; i++) {
        const Value *x = operand_at(a, i), *y = operand_at(b, i);
        if (y &&
            (!x || state_of(&p->b, y)->partner != x || !holds_tensor(state_of(&p->b, y)->stand_in)))
            return NULL;
        if (y && !shapes_equal(shape_of(source_of(&p->b, y)), shape_of(held_by(&p->a, x))))
            reshaped = y;
    }
    return reshaped;
}

// Values pair by their elements alone, so one that has the wrong shape shows only at a node that
// was not touched. If so, this moves the finding back to it.
static bool blame_reshaped_operand(Pairing *p, const Region *region)
{
    Pair seen = {region->a, region->b}, origin = seen;
    if (region->judgement.verdict != VERDICT_WRONG)
        return false;
    for (const Value *b = NULL; (b = reshaped_operand(p, origin));)
        origin = (Pair){state_of(&p->b, b)->partner, b};
    if (origin.b == seen.b)
        return false;
    Arena *arena = &p->result->arena;
    Type now = held_type(state_of(&p->b, origin.b)->stand_in),
         was = held_type(held_by(&p->a, origin.a));
    const char *reason =
        arena_format(arena, "it is %s, and was %s, which changes %%%s",
                     type_text(arena, NULL, &now), type_text(arena, NULL, &was), seen.b->label);
    regions_remove(p, seen);
    regions_set(p, origin, judgement_without_score(origin.b, VERDICT_WRONG, reason), NULL);
    return true;
}

void regions_list(Pairing *p)
{
    EACH (weight, p->b.model->graph->weights)
        list_pair(p, *weight);
    EACH (node, p->b.model->graph->nodes)
        EACH_RESULT (result, *node)
            list_pair(p, result);
    EACH (output, p->outputs)
        list_output(p, *output);
    for (size_t i = 0; i < p->result->regions.count;)
        i += !blame_reshaped_operand(p, &p->result->regions.items[i]);
    regions_doubt_after_collective(p);
}
