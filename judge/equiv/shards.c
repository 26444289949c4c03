// The usual faults of a sharding pass. Each is put right in an experiment, and is the cause only if
// B then agrees with the whole graph: the ranks' values are added up or joined, a weight is dealt
// out again in the order of the ranks, or all ranks but the first leave it out.
#include "judge/equiv/shards.h"

#include "judge/ranks/ranks.h"
#include "runtime/tensor/noise.h"

// In L2. Neither side rounds, so this is far above a sound sharding's error and below a fault's.
#define AGREEMENT 1e-6

static bool is_of_a_rank(const Value *value)
{
    return value_rank(value) >= 0;
}

static int compare_ranks(const void *a, const void *b)
{
    return ORDER_OF(value_rank(*(const Value *const *)a), value_rank(*(const Value *const *)b));
}

Values value_on_each_rank(const Side *side, Arena *arena, const Value *value)
{
    Values found = {0};
    if (is_of_a_rank(value))
        EACH_VALUE (other, side->model->graph)
            if (is_of_a_rank(other) &&
                same(name_without_rank(other->label), name_without_rank(value->label)))
                PUSH(arena, found, other);
    SORT(found, compare_ranks);
    return found;
}

// NULL unless B's value is a rank's, and A is whole.
static const Value *whole_of(const Pairing *p, const Value *b)
{
    return is_of_a_rank(b) ? map_get(&p->a.by_label, name_without_rank(b->label)) : NULL;
}

static bool is_part_of_whole(Pairing *p, const Value *b)
{
    const Value *whole = whole_of(p, b);
    if (whole)
        walk_compute(p, b);
    const Held *own = held_by(&p->b, b), *its = whole ? held_by(&p->a, whole) : NULL;
    return holds_tensor(own) && holds_tensor(its) && shape_of(own)->rank == shape_of(its)->rank &&
           elements_in(own) < elements_in(its);
}

// Whether it is one of the additions that an all-reduce has become.
static bool sums_ranks(const Node *node)
{
    return node && node_has_trait(node, TRAIT_ADDS) && !is_of_a_rank(node_result(node)) &&
           operand_at(node, 1) && is_of_a_rank(operand_at(node, 1));
}

Values without_partial_values(Pairing *p, Arena *arena, const Ancestry *region, size_t most)
{
    bool *is_partial_sum = NEW_ARRAY(arena, bool, p->b.model->value_count);
    for (size_t i = region->nodes.count; i-- > 0;) {
        const Node *node = region->nodes.items[i];
        if (sums_ranks(node) ||
            (node_has_marked_result(node, is_partial_sum) &&
             (node_has_trait(node, TRAIT_MOVES) || node_has_trait(node, TRAIT_ADDS))))
            node_mark_uses(node, is_partial_sum);
    }
    Values rest = {0};
    EACH (value, region->values)
        if (rest.count < most && (map_get(&p->a.by_label, (*value)->label) ||
                                  !(is_partial_sum[(*value)->id] || is_part_of_whole(p, *value))))
            PUSH(arena, rest, *value);
    return rest;
}

const Value *likely_whole(const Pairing *p, const Value *b)
{
    const Value *source = b;
    if (sums_ranks(b->producer))
        source = operand_at(b->producer, 1);
    const Value *whole = whole_of(p, source);
    int64_t count = elements_in(held_by(&p->b, b));
    return whole && ((source != b && state_of(&p->b, b)->invalid) ||
                     (count >= 0 && count == elements_in(held_by(&p->a, whole))))
               ? whole
               : NULL;
}

static bool agrees(Pairing *p, const Held *got, const Value *a)
{
    return got && held_error(&p->b, got, held_by(&p->a, a)) <= AGREEMENT;
}

// With an axis of -1 they are added, and otherwise joined.
static bool combine_to(Pairing *p, Values parts, int axis, const Value *a)
{
    Eval e = frame_eval(&p->b.exact);
    Tensor **tensors = NEW_ARRAY(&e.record.arena, Tensor *, parts.count);
    for (size_t i = 0; i < parts.count; i++)
        tensors[i] = t_without_noise(&e, frame_tensor(&p->b.exact, &e, parts.items[i]));
    Tensor *all = axis < 0 ? tensors[0] : t_concat(&e, tensors, (int)parts.count, axis);
    for (size_t i = 1; axis < 0 && i < parts.count; i++)
        all = t_add(&e, all, tensors[i]);
    Held held = held_computed(&e, t_without_noise(&e, all));
    bool does = !eval_failed(&e) &&
                (axis < 0 || shapes_equal(t_shape(all), shape_of(held_by(&p->a, a)))) &&
                agrees(p, &held, a);
    record_free(&e.record);
    return does;
}

static const char *missing_collective(Pairing *p, Arena *arena, Pair pair)
{
    Values parts = value_on_each_rank(&p->b, arena, pair.b);
    EACH (part, parts) {
        walk_compute(p, *part);
        if (!holds_tensor(held_by(&p->b, *part)))
            return NULL;
    }
    if (parts.count > 1 && combine_to(p, parts, -1, pair.a))
        return "The ranks' values add up to it, so an all-reduce is missing.";
    for (int axis = 0; parts.count > 1 && axis < shape_of(held_by(&p->a, pair.a))->rank; axis++)
        if (combine_to(p, parts, axis, pair.a))
            return arena_format(&p->result->arena,
                                "The ranks' values are its parts along axis %d, so an all-gather "
                                "is missing.",
                                axis);
    return NULL;
}

// One of A's weights as the ranks have it, and what each would have if all were well.
typedef struct SpreadWeight {
    const Value *whole;
    Values parts;
    int axis;     // -1 if each rank has all of it
    View *mended; // for each part
    size_t first; // the first part that this changes
    Dim start;    // of that part in the whole
} SpreadWeight;

typedef VEC(SpreadWeight) SpreadWeights;

static View part_of(View whole, int axis, Dim start, Dim size)
{
    whole.offset += start * whole.strides[axis];
    whole.shape.dims[axis] = size;
    return whole;
}

static bool views_equal(const View *a, const View *b)
{
    return shapes_equal(&a->shape, &b->shape) && data_equal(&(Data){*a}, &(Data){*b});
}

// False if nothing would change.
static bool mend(Arena *arena, SpreadWeight *weight)
{
    static const double ZERO = 0;
    const View *whole = &weight->whole->data->view;
    weight->mended = NEW_ARRAY(arena, View, weight->parts.count);
    weight->axis = axis_of_parts(weight->parts, weight->whole);
    weight->first = SIZE_MAX;
    Dim start = 0;
    for (size_t i = 0; i < weight->parts.count; i++) {
        const Data *part = weight->parts.items[i]->data;
        if (!part || !data_is_readable(part) ||
            (weight->axis < 0 && !views_equal(&part->view, whole)))
            return false;
        Dim size = weight->axis < 0 ? 0 : part->view.shape.dims[weight->axis];
        weight->mended[i] = weight->axis >= 0 ? part_of(*whole, weight->axis, start, size)
                            : i == 0          ? *whole
                                              : (View){&ZERO, DTYPE_F64, whole->shape};
        if (weight->first == SIZE_MAX && !views_equal(&part->view, &weight->mended[i])) {
            weight->first = i;
            weight->start = start;
        }
        start += size;
    }
    return weight->first != SIZE_MAX;
}

// Those that the cone reads, and that mending would change.
static SpreadWeights suspect_weights(Pairing *p, Arena *arena, const Cone *cone)
{
    SpreadWeights found = {0};
    Map seen = {0};
    EACH (node, cone->nodes)
        EACH_OPERAND (operand, *node) {
            const char *label = name_without_rank(operand->label);
            if (!operand->data || !is_of_a_rank(operand) || map_put(arena, &seen, label, operand))
                continue;
            SpreadWeight weight = {whole_of(p, operand), value_on_each_rank(&p->b, arena, operand)};
            const Data *whole = weight.whole ? weight.whole->data : NULL;
            if (whole && data_is_readable(whole) && dtype_is_float(whole->view.dtype) &&
                mend(arena, &weight))
                PUSH(arena, found, weight);
        }
    return found;
}

static bool agrees_with_mended(Pairing *p, Pair pair, Cone cone, SpreadWeights weights)
{
    Arena scratch = {0};
    EACH (weight, weights)
        for (size_t i = 0; i < weight->parts.count; i++) {
            const Value *part = weight->parts.items[i];
            frame_bind(&p->b.replay, part, &weight->mended[i], part->data->view.dtype);
        }
    bool does = agrees(p, replay_run(&p->b, &scratch, cone, REPLAY_EXACT, NULL).ends[0], pair.a);
    EACH (weight, weights)
        EACH (part, weight->parts)
            frame_drop(&p->b.replay, *part);
    arena_free(&scratch);
    return does;
}

static const char *describe(Arena *arena, const SpreadWeight *weight)
{
    const char *label = weight->whole->label;
    if (weight->axis < 0)
        return arena_format(arena,
                            "Each of %zu ranks adds %%%s to its part of a sum. Add it on one rank, "
                            "or after the all-reduce.",
                            weight->parts.count, label);
    const Value *part = weight->parts.items[weight->first];
    const View *whole = &weight->whole->data->view, *own = &part->data->view;
    Dim size = own->shape.dims[weight->axis];
    const char *has = "other elements. Check along which axis it is cut";
    for (Dim start = 0; start + size <= whole->shape.dims[weight->axis]; start += MAX(size, 1))
        if (views_equal(own, (View[]){part_of(*whole, weight->axis, start, size)}))
            has = arena_format(arena, "%lld:%lld", (long long)start, (long long)start + size);
    return arena_format(arena,
                        "Of %%%s, rank %lld should have %lld:%lld along axis %d, and has %s.",
                        label, (long long)value_rank(part), (long long)weight->start,
                        (long long)weight->start + size, weight->axis, has);
}

// Each weight alone, and then all that are cut, as a product's weight and its bias go together.
static const char *misdealt_weight(Pairing *p, Arena *arena, Pair pair)
{
    Cone cone = cone_to(&p->b, arena, pair.b);
    SpreadWeights suspects = suspect_weights(p, arena, &cone), cut = {0};
    EACH (weight, suspects) {
        if (agrees_with_mended(p, pair, cone, (SpreadWeights){weight, 1}))
            return describe(&p->result->arena, weight);
        if (weight->axis >= 0)
            PUSH(arena, cut, *weight);
    }
    return cut.count > 1 && agrees_with_mended(p, pair, cone, cut)
               ? arena_format(&p->result->arena, "%s So it is with %zu more.",
                              describe(arena, cut.items), cut.count - 1)
               : NULL;
}

Cause sharding_cause(Pairing *p, Pair pair)
{
    if (is_of_a_rank(pair.a) || !holds_tensor(held_by(&p->a, pair.a)))
        return (Cause){0};
    Arena scratch = {0};
    const char *text = missing_collective(p, &scratch, pair);
    text = text ? text : misdealt_weight(p, &scratch, pair);
    arena_free(&scratch);
    return (Cause){text ? CAUSE_SHARDING : CAUSE_NONE, text};
}

static bool may_hold_collective(const Side *side, const Nodes *nodes)
{
    EACH (node, *nodes)
        if (node_is_collective(*node) ||
            (map_get(&side->exact.functions, (*node)->op) && model_has_collectives(side->model)))
            return true;
    return false;
}

// A's value was invented there, and B's was only guessed to stand for it.
void regions_doubt_after_collective(Pairing *p)
{
    bool is_in_doubt = false;
    EACH (region, p->result->regions) {
        Judgement *j = &region->judgement;
        if (is_in_doubt && verdict_is_finding(j->verdict))
            regions_set(p, (Pair){region->a, region->b},
                        left_unchecked(*j, "it follows a collective that was rewritten, which "
                                           "needs the other ranks' graphs too"),
                        NULL);
        is_in_doubt |=
            j->verdict == VERDICT_UNCHECKED && (may_hold_collective(&p->a, &region->a_nodes) ||
                                                may_hold_collective(&p->b, &region->b_nodes));
    }
}
