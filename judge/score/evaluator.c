// Replaying a span, and choosing the box of a sample. A rerun goes through the nodes from the one
// that is changed, and marks each result that differs, so that its caller can skip those that
// nothing has reached. It then puts the kept results back. A long span drops each value after its
// last use.
#include "judge/score/evaluator.h"

#include "ir/walk.h"
#include "runtime/tensor/noise.h"

#include <assert.h>

enum { SHORT_SPAN = 16 }; // finding last uses takes a table of all values, which costs it more
// What passes on a sample is computed again whole, so a sample must be a small share of that. Below
// these sizes, of any tensor in the span and of its value, the whole takes only milliseconds.
enum { FEWEST_SAMPLES_IN_A_WHOLE = 16, LEAST_LARGEST = 1 << 18, LEAST_WHOLE = 1 << 13 };

// Each column of a product costs a part of its weight, and each row costs all that comes before it.
static const struct {
    int64_t rows, columns;
} SAMPLES[] = {
    [SAMPLE_TO_REFUTE] = {4, 32},
    // So many squared errors add up to within 2%, and hypotheses are ranked by gaps of 10%.
    [SAMPLE_TO_MEASURE] = {16, 512},
    [SAMPLE_OF_ROWS] = {128, 256}};

static const Node **last_uses_of(const Evaluator *ev, Arena *arena)
{
    Graph graph = {.nodes = ev->nodes, .outputs = ev->ends};
    return ev->nodes.count > SHORT_SPAN ? graph_last_uses(arena, ev->frame->model, &graph) : NULL;
}

Outcome evaluator_run(Evaluator *ev, Error *error)
{
    Arena scratch = {0};
    ev->last_uses = ev->kept ? NULL : last_uses_of(ev, &scratch);
    if (!ev->adds_observations)
        ev->frame->seen = (Observations){0};
    Outcome outcome = OUTCOME_DONE;
    for (size_t place = 0; place < ev->nodes.count && outcome == OUTCOME_DONE; place++) {
        outcome = ev->execute(ev->context, place, error);
        if (ev->last_uses && outcome == OUTCOME_DONE)
            frame_drop_finished(ev->frame, ev->nodes.items[place], ev->last_uses);
    }
    ev->last_uses = NULL;
    arena_free(&scratch);
    return outcome;
}

void evaluator_pin(Evaluator *ev, const Value *value)
{
    if (ev->last_uses)
        ev->last_uses[value->id] = NULL;
}

// Gives each result of `node` in `to` a share of what it has in `from`, or nothing for NULL.
static void share_results(const Node *node, Held **to, Held *const *from)
{
    EACH_RESULT (result, node)
        held_assign(&to[result->id], from ? from[result->id] : NULL);
}

Outcome evaluator_keep(Evaluator *ev, Error *error)
{
    assert(!ev->kept);
    ev->kept = NEW_ARRAY(&ev->arena, Held *, ev->frame->model->value_count);
    ev->changed = NEW_ARRAY(&ev->arena, bool, ev->frame->model->value_count);
    Outcome outcome = evaluator_run(ev, error);
    ev->last_uses = last_uses_of(ev, &ev->arena);
    if (outcome == OUTCOME_DONE)
        EACH (node, ev->nodes)
            share_results(*node, ev->kept, ev->frame->held);
    return outcome;
}

void evaluator_free(Evaluator *ev)
{
    if (ev->kept)
        EACH (node, ev->nodes)
            share_results(*node, ev->kept, NULL);
    arena_free(&ev->arena);
}

Held *evaluator_rerun(Evaluator *ev, size_t site, Change *change, void *context)
{
    assert(ev->kept && (site == EVERY_NODE || site < ev->nodes.count));
    size_t first = site == EVERY_NODE ? 0 : site, end = first;
    bool goes_on = true;
    for (; goes_on && end < ev->nodes.count; end++) {
        const Node *node = ev->nodes.items[end];
        Impact impact = change(context, end, node_has_marked_use(node, ev->changed));
        if (impact == IMPACT_CHANGED)
            values_mark(&node->outputs, ev->changed);
        goes_on = end == site ? impact == IMPACT_CHANGED : impact != IMPACT_FAILED;
        if (ev->last_uses && first == 0) // otherwise it could drop what is not restored
            frame_drop_finished(ev->frame, node, ev->last_uses);
    }
    Held *result = NULL;
    size_t id = ev->ends.items[0]->id;
    if (goes_on && ev->changed[id])
        held_assign(&result, ev->frame->held[id]);
    for (size_t place = first; place < end; place++) {
        share_results(ev->nodes.items[place], ev->frame->held, ev->kept);
        EACH_RESULT (restored, ev->nodes.items[place])
            ev->changed[restored->id] = false;
    }
    return result;
}

Held *evaluator_part(Frame *frame, const Held *held, const Box *box)
{
    Eval e = frame_eval(frame);
    Tensor *x = held_tensor(&e, held);
    Expr *parts[] = {x->value, x->noise};
    expr_narrow(&e.record, parts, COUNT_OF(parts), box);
    Held computed = held_computed(&e, t_with(&e, x, parts[0], parts[1])), *part = NULL;
    held_assign(&part, eval_failed(&e) ? NULL : &computed);
    record_free(&e.record);
    return part;
}

// The longest of the other axes is halved each time, so that a sample has several heads or channels
// as well as several tokens.
bool sample_around(const Shape *shape, int64_t position, const Nodes *nodes, SampleSize size,
                   Box *sample)
{
    int64_t largest = shape_count(shape);
    EACH (node, *nodes)
        EACH_RESULT (result, *node)
            if (shape_is_static(&result->type.shape))
                largest = MAX(largest, shape_count(&result->type.shape));
    if (!nodes->count || largest < LEAST_LARGEST || shape_count(shape) < LEAST_WHOLE)
        return false;
    int64_t columns = SAMPLES[size].columns,
            most =
                MIN(SAMPLES[size].rows * columns, shape_count(shape) / FEWEST_SAMPLES_IN_A_WHOLE);
    assert(position >= 0 && position < shape_count(shape));
    Box box = {*shape};
    Dim *sizes = box.size.dims;
    int last = shape->rank - 1;
    sizes[last] = MIN(sizes[last], MAX(MIN(columns, most), most / shape_span(shape, 0, last)));
    while (shape_count(&box.size) > most) {
        int longest = 0;
        for (int axis = 1; axis < last; axis++)
            longest = sizes[axis] > sizes[longest] ? axis : longest;
        sizes[longest] = (sizes[longest] + 1) / 2;
    }
    for (int axis = last; axis >= 0; position /= shape->dims[axis--]) {
        int64_t centred = position % shape->dims[axis] - sizes[axis] / 2;
        box.start[axis] = MIN(MAX(centred, 0), shape->dims[axis] - sizes[axis]);
    }
    *sample = box;
    return true;
}
