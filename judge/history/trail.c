// The history is walked twice, since only two models are in memory at a time. The first walk finds
// the dump that has the name, and where that value was made. The second follows it from there.
#include "judge/history/trail.h"

#include "ir/ancestry.h"
#include "ir/text/ir_text.h"
#include "ir/walk.h"

#include <stdlib.h>

// Of one side of a change. Past it, only the value's own line is shown.
enum { MAX_LINES = 12 };

// Where a value first is. Ids are the same each time that a dump is loaded.
typedef struct Origin {
    const Step *step;
    size_t id;
} Origin;

typedef struct Follower {
    Arena *arena;
    Trail *trail;
    Wording wording;
    Origin *origins; // by id in the latest model, until the value is found
    Origin start;
    const Value *value; // in the latest model, or NULL
} Follower;

// A name goes before a label, unless it is written as labels are, with a %.
static const Value *find_named(const Model *model, const char *wanted)
{
    const Value *second_best = NULL;
    bool is_label = wanted[0] == '%';
    EACH_GRAPH (graph, model)
        EACH_VALUE (value, graph) {
            if (same(is_label ? value->label : value->name, wanted + is_label))
                return value;
            if (!second_best && (same(is_label ? value->name : value->label, wanted + is_label) ||
                                 same(value->name, wanted)))
                second_best = value;
        }
    return second_best;
}

static bool locate(void *context, Step *step, const Model *model, const GraphDiff *diff)
{
    Follower *f = context;
    Origin *origins = memory_resize(NULL, (model->value_count + 1) * sizeof *origins);
    for (size_t id = 0; id < model->value_count; id++)
        origins[id] =
            diff && diff->b_to_a[id] ? f->origins[diff->b_to_a[id]->id] : (Origin){step, id};
    free(f->origins);
    f->origins = origins;

    const Value *value = find_named(model, f->trail->name);
    if (value)
        f->start = origins[value->id];
    return !value;
}

static bool side_holds(const ChangeSide *side, const Value *value)
{
    EACH (node, side->nodes)
        if (*node == value->producer)
            return true;
    return values_include(&side->values, value);
}

static const Change *change_of(const GraphDiff *diff, const Value *value, bool in_b)
{
    EACH (change, diff->changes)
        // A change to the list of outputs does nothing to the values in it.
        if (change->kind != CHANGE_OUTPUT && side_holds(in_b ? &change->b : &change->a, value))
            return change;
    return NULL;
}

static const Change *change_of_weight_read_by(const GraphDiff *diff, const Node *node)
{
    EACH_OPERAND (operand, node) {
        const Change *change = operand->data ? change_of(diff, operand, false) : NULL;
        if (change && (change->kind == CHANGE_WEIGHT || change->kind == CHANGE_SWAPPED))
            return change;
    }
    return NULL;
}

static const Value *in_place_of(const Value *value, Values before, Values after)
{
    for (size_t i = 0; before.count == after.count && i < before.count; i++)
        if (before.items[i] == value)
            return after.items[i];
    return NULL;
}

// For a weight, a new one of its shape, if the change has one. Otherwise the change's last result.
static const Value *outcome_of(const ChangeSide *side, const Value *value)
{
    EACH (weight, side->values)
        if (!side->nodes.count ||
            (value->data && shapes_equal(&value->type.shape, &(*weight)->type.shape)))
            return *weight;
    return side->nodes.count ? node_result(side->nodes.items[side->nodes.count - 1]) : NULL;
}

// What its readers read now, or else what came of the change that it was part of.
static const Value *find_successor(const GraphDiff *diff, const Value *value, const Change *change)
{
    Arena scratch = {0};
    const Value *found = in_place_of(value, diff->a->graph->outputs, diff->b->graph->outputs);
    EACH_GRAPH (graph, diff->a)
        EACH (node, graph->nodes) {
            const Value *result = node_result(*node),
                        *partner = result ? diff->a_to_b[result->id] : NULL;
            if (!found && partner && partner->producer && same(partner->producer->op, (*node)->op))
                found = in_place_of(value, node_operands(&scratch, *node),
                                    node_operands(&scratch, partner->producer));
        }
    arena_free(&scratch);
    return found || !change ? found : outcome_of(&change->b, value);
}

static const char *node_line(Arena *arena, const Model *model, const Node *node)
{
    Text line = {0};
    ir_print_node_line(&line, model, node);
    return text_finish(&line, arena);
}

static const char *value_line(Arena *arena, const Model *model, const Value *value)
{
    if (value->producer)
        return node_line(arena, model, value->producer);
    Text line = {0};
    ir_print_declaration_line(&line, model, value->data ? "weight" : "input", value);
    return text_finish(&line, arena);
}

// Either of the last two may be NULL.
static EventSide describe_side(Arena *arena, const Model *model, const Value *value,
                               const ChangeSide *around)
{
    EventSide side = {0};
    bool shows_all = around && around->values.count + around->nodes.count <= MAX_LINES;
    if (shows_all) {
        EACH (held, around->values)
            PUSH(arena, side.lines, value_line(arena, model, *held));
        EACH (node, around->nodes)
            PUSH(arena, side.lines, node_line(arena, model, *node));
    }
    if (!value)
        return side;
    if (!shows_all || !side_holds(around, value))
        PUSH(arena, side.lines, value_line(arena, model, value));
    side.name = arena_string(arena, value->name);
    side.label = arena_string(arena, value->label);
    return side;
}

// The value followed so far becomes `next`.
static void add_event(Follower *f, Event event, const Model *model, const GraphDiff *diff,
                      const Change *change, const Value *next)
{
    if (change)
        event.text = f->wording.of_change(f->arena, diff, change);
    if (diff)
        event.a = describe_side(f->arena, diff->a, f->value, change ? &change->a : NULL);
    event.b = describe_side(f->arena, model, next, change ? &change->b : NULL);
    PUSH(f->arena, f->trail->events, event);
    f->value = next;
}

static void follow_on(Follower *f, const Step *step, const GraphDiff *diff)
{
    const Value *value = f->value, *next = diff->a_to_b[value->id];
    const Change *change = change_of(diff, value, false);
    EventKind kind = EVENT_CHANGED;
    if (!next) {
        next = find_successor(diff, value, change);
        kind = next ? EVENT_REPLACED : EVENT_REMOVED;
    } else if (!change && value->producer) {
        change = change_of_weight_read_by(diff, value->producer);
    }
    if (kind == EVENT_CHANGED && !change && !types_conflict(&value->type, &next->type))
        kind = EVENT_RENAMED;
    if (kind == EVENT_RENAMED && same(value->name, next->name))
        f->value = next;
    else
        add_event(f, (Event){kind, step}, diff->b, diff, change, next);
}

// The value that the trail starts with, or after its removal, a new one that takes its name.
static const Value *find_newcomer(Follower *f, const Step *step, const Model *model,
                                  const GraphDiff *diff)
{
    EACH_GRAPH (graph, model)
        EACH_VALUE (value, graph)
            if (step == f->start.step && value->id == f->start.id)
                return value;
    const Value *named = step > f->start.step ? find_named(model, f->trail->name) : NULL;
    return named && diff && !diff->b_to_a[named->id] ? named : NULL;
}

static bool follow(void *context, Step *step, const Model *model, const GraphDiff *diff)
{
    Follower *f = context;
    f->value = diff ? f->value : NULL; // no value leads from one graph into another
    const Value *newcomer = f->value ? NULL : find_newcomer(f, step, model, diff);
    if (newcomer)
        add_event(f, (Event){diff ? EVENT_MADE : EVENT_PRESENT, step}, model, diff,
                  diff ? change_of(diff, newcomer, true) : NULL, newcomer);
    else if (f->value)
        follow_on(f, step, diff);
    return true;
}

bool history_follow(History *history, const char *name, Trail *trail, Error *error)
{
    *trail = (Trail){.name = name};
    Follower f = {.arena = &history->arena, .trail = trail, .wording = history->wording};
    history_walk(history, (StepObserver){locate, &f}, error);
    free(f.origins);
    if (!f.start.step)
        return FAIL(error, "%s: no dump%s has a value with the name or label '%s'", history->folder,
                    history_count(history, STEP_UNREADABLE) ? " that can be read" : "", name);
    return history_walk(history, (StepObserver){follow, &f}, error);
}

const char *event_kind_name(EventKind kind)
{
    static const char *const NAMES[] = {"present", "made",     "renamed",
                                        "changed", "replaced", "removed"};
    _Static_assert(COUNT_OF(NAMES) == EVENT_REMOVED + 1, "a name for each, in their order");
    return NAMES[kind];
}

bool event_is_change(const Event *event)
{
    return event->kind != EVENT_PRESENT && event->kind != EVENT_RENAMED;
}

size_t trail_change_count(const Trail *trail)
{
    size_t count = 0;
    EACH (event, trail->events)
        count += event_is_change(event);
    return count;
}
