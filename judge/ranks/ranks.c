// Joining the ranks, and what the joined model takes and returns.
//
// Ranks that take an input in one type are given the same elements. If they take parts of the input
// that the graph before had, they are given those in the order of their ranks, and from then on
// each has its own. So has each of the caches that a pass adds. Every rank must return the whole of
// each output, unless what it was given, or what it writes to, is itself only a part.
#include "ir/snapshot.h"
#include "judge/equiv/pairing.h"
#include "judge/ranks/joining.h"

#include <assert.h>
#include <stdlib.h>

#define RANK_PREFIX "rank"

const char *name_on_rank(Arena *arena, size_t rank, const char *name)
{
    return arena_format(arena, RANK_PREFIX "%zu.%s", rank, name);
}

const char *name_without_rank(const char *name)
{
    if (!starts_with(name, RANK_PREFIX))
        return name;
    const char *number = name + strlen(RANK_PREFIX), *end = number + strspn(number, DECIMAL_DIGITS);
    return end > number && *end == '.' ? end + 1 : name;
}

int64_t value_rank(const Value *value)
{
    return name_without_rank(value->label) == value->label
               ? -1
               : strtoll(value->label + strlen(RANK_PREFIX), NULL, 10);
}

int64_t region_rank(const Region *region)
{
    int64_t only = -1;
    EACH (node, region->b_nodes) {
        int64_t rank = value_rank(node_result(*node));
        if (rank >= 0 && only >= 0 && rank != only)
            return -1;
        only = MAX(only, rank);
    }
    return region->b && value_rank(region->b) < 0 ? only : -1;
}

bool node_is_collective(const Node *node)
{
    return op_has_kind(node->op, "collective");
}

bool model_has_collectives(const Model *model)
{
    EACH_GRAPH (graph, model)
        EACH (node, graph->nodes)
            if (node_is_collective(*node))
                return true;
    return false;
}

int axis_of_parts(Values parts, const Value *whole)
{
    assert(parts.count);
    const Shape *shape = &whole->type.shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        Dim total = 0;
        EACH (part, parts) {
            Shape rest = (*part)->type.shape;
            Dim size = rest.rank == shape->rank ? rest.dims[axis] : DIM_UNKNOWN;
            rest.dims[axis] = shape->dims[axis];
            total = dim_is_known(total) && dim_is_known(size) && !shapes_conflict(&rest, shape)
                        ? total + size
                        : DIM_UNKNOWN;
        }
        if (dim_is_known(total) && total == shape->dims[axis] &&
            total != parts.items[0]->type.shape.dims[axis])
            return axis;
    }
    return -1;
}

static Value *input_named(const Graph *graph, const char *name)
{
    EACH (input, graph->inputs)
        if (same(name_without_rank((*input)->name), name))
            return *input;
    return NULL;
}

// Returns whether they are parts of `whole`, which may be NULL.
static bool join_input(Joiner *j, Values parts, const Value *whole, bool is_cache,
                       RankMemory *memory)
{
    Arena *arena = &j->model->arena;
    const Value *first = parts.items[0];
    const char *name = name_without_rank(first->name);
    bool is_own = is_cache || map_get(&memory->own_inputs, name);
    int axis = whole && !is_own && parts.count == j->ranks.count ? axis_of_parts(parts, whole) : -1;
    EACH (part, parts)
        is_own |= (*part)->data || types_conflict(&(*part)->type, &first->type);
    if (is_own || axis >= 0)
        map_intern(&memory->arena, &memory->own_inputs, name);
    if (is_own && axis < 0) {
        EACH (part, parts)
            PUSH(arena, j->model->graph->inputs, *part);
        return false;
    }
    Value *shared = joiner_new_value(j, name, name_without_rank(first->label));
    shared->type = first->type;
    PUSH(arena, j->model->graph->inputs, shared);
    Dim start = 0;
    EACH (part, parts)
        if (axis < 0) {
            joiner_replace(j, *part, shared);
        } else {
            Dim end = shared->type.shape.dims[axis] = start + (*part)->type.shape.dims[axis];
            joiner_slice(j, *part, shared, axis, start, end);
            start = end;
        }
    return axis >= 0;
}

// `before` may be NULL.
static void join_inputs(Joiner *j, const Model *before, RankMemory *memory)
{
    Arena *arena = &j->model->arena;
    Map by_name = {0};
    EACH (program, j->ranks)
        EACH (input, program->graph.inputs) {
            Values *parts =
                map_get_or_new(arena, &by_name, name_without_rank((*input)->name), sizeof *parts);
            PUSH(arena, *parts, *input);
        }

    EACH (entry, by_name) {
        Values parts = *(Values *)entry->value;
        const Value *whole = before ? input_named(before->graph, entry->key) : NULL;
        bool is_cache = before && !whole &&
                        j->model->signature.writes * j->ranks.count > before->signature.writes &&
                        dtype_is_float(parts.items[0]->type.dtype);
        j->takes_parts |= join_input(j, parts, whole, is_cache, memory);
    }
}

// The first output of each of `count` ranks, then the second, and so on. The last rank stands in
// for those that there are not.
static void join_outputs(Joiner *j, size_t count, const Model *before)
{
    Model *model = j->model;
    size_t outputs = j->ranks.items[0].graph.outputs.count;
    EACH (program, j->ranks) {
        if (program->graph.outputs.count != outputs && !j->obstacle.reason)
            j->obstacle = (Obstacle){"the ranks do not all have as many outputs"};
        outputs = MIN(outputs, program->graph.outputs.count);
    }
    for (size_t i = 0; i < outputs; i++) {
        Values parts = {0};
        EACH (program, j->ranks)
            PUSH(&model->arena, parts, joiner_current(j, program->graph.outputs.items[i]));
        assert(parts.count);
        bool may_be_parts = j->takes_parts || i + model->signature.writes >= outputs;
        int axis = may_be_parts && before && i * count < before->graph->outputs.count
                       ? axis_of_parts(parts, before->graph->outputs.items[i * count])
                       : -1;
        Value *whole = axis < 0 ? NULL : joiner_concatenate(j, parts.items[0], parts, axis);
        for (size_t rank = 0; rank < count; rank++)
            PUSH(&model->arena, model->graph->outputs,
                 whole ? whole : parts.items[MIN(rank, parts.count - 1)]);
    }
}

static Model *copy_whole(const Model *whole, size_t count)
{
    Model *model = model_snapshot(whole);
    Values outputs = model->graph->outputs;
    model->graph->outputs = (Values){0};
    EACH (output, outputs)
        for (size_t rank = 0; rank < count; rank++)
            PUSH(&model->arena, model->graph->outputs, *output);
    model->signature.writes *= count;
    return model;
}

static Joiner join(RankGraphs ranks, size_t count, const Model *before, RankMemory *memory)
{
    const Model *first = ranks.items[0].model;
    if (ranks.count == 1)
        return (Joiner){copy_whole(first, count)};
    Model *model = model_new(first->path, first->dialect);
    model->graph = graph_new(model, first->graph->name);
    model->signature = first->signature;
    model->signature.samples = NULL;
    Joiner j = {model};
    EACH (rank, ranks) {
        joiner_add_rank(&j, *rank);
        EACH (opset, rank->model->opsets)
            if (!model_opset(model, opset->domain))
                PUSH(&model->arena, model->opsets, *opset);
    }
    EACH (program, j.ranks)
        EACH (weight, program->graph.weights)
            PUSH(&model->arena, model->graph->weights, *weight);
    if (before)
        joiner_assume_parts(&j, before);
    join_inputs(&j, before, memory);
    joiner_interleave(&j);
    join_outputs(&j, count, before);
    model->signature.writes *= count;
    return j;
}

JoinedPair ranks_join(RankGraphs before, RankGraphs after, RankMemory *memory)
{
    size_t count = MAX(before.count, after.count);
    if (before.count == 1)
        memory->own_inputs = (Map){0};
    Joiner a = join(before, count, NULL, memory), b = join(after, count, a.model, memory);
    JoinedPair pair = {a.model, b.model, a.obstacle, b.obstacle,
                       .assumes_parts = b.assumed_weights};
    if (count > 1)
        pair.setting = arena_format(
            &b.model->arena, "across %zu ranks%s%s%s", count,
            pair.assumes_parts ? " (assumed to have parts of the weights in their order)" : "",
            b.takes_parts ? " (given parts of the inputs in their order)" : "",
            a.infers_groups || b.infers_groups ? " (taking a group to be the ranks that name it)"
                                               : "");
    return pair;
}

// A fault that the graphs had before is not this pass's.
bool ranks_report_obstacle(const JoinedPair *pair, Equivalence *result)
{
    if (!pair->in_a.reason && !pair->in_b.reason)
        return false;
    Arena *arena = &result->arena;
    const Obstacle *obstacle = pair->in_b.reason ? &pair->in_b : &pair->in_a;
    Verdict verdict =
        pair->in_b.is_fault && !pair->in_a.is_fault ? VERDICT_WRONG : VERDICT_UNCHECKED;
    const Values *outputs = &pair->b->graph->outputs;
    static const Value NO_OUTPUT = {.name = "outputs", .label = "outputs"};
    Region region = {.b = pair->in_b.at    ? pair->in_b.at
                          : outputs->count ? outputs->items[0]
                                           : &NO_OUTPUT};
    if (verdict == VERDICT_WRONG) {
        region.a = region.b;
        PUSH(arena, region.b_nodes, region.b->producer);
    }
    region.judgement = judgement_without_score(
        region.b, verdict,
        pair->in_a.is_fault
            ? arena_format(arena, "the ranks could not run before this pass: %s", pair->in_a.reason)
            : obstacle->reason);
    PUSH(arena, result->regions, region);
    result->counts[verdict]++;
    return true;
}
