// Computing a part of one graph again, from the values that have partners or from a trial's.
//
// The span evaluator runs the nodes. This file says what they start from, and keeps a trial's cost
// in bounds: it runs them on shapes first, and meters them as they go. Between replays the side's
// replay frame holds nothing, so that no trial's elements can reach another.
#include "judge/equiv/pairing.h"
#include "judge/score/evaluator.h"
#include "runtime/tensor/noise.h"

#include <assert.h>

enum { MOST_ROUND_NUMBERS = 16 }; // a longer constant is a weight, and no list of parameters

// An integer or a size of a trial may ask for any amount of work. It may have so many times that
// of A's first run, and about a second's worth besides. Both count elements.
#define TRIAL_WORK_FACTOR 16
#define TRIAL_WORK_BESIDES 0x1p29
#define TRIAL_ELEMENTS_BESIDES 0x1p26 // in one tensor, which is half a gigabyte

typedef enum Forecast { FORECAST_AFFORDABLE, FORECAST_OPEN, FORECAST_TOO_COSTLY } Forecast;

typedef struct Allowance {
    Meter meter; // first, so that the meter leads back here
    Replay *replay;
    double most_work;
    Forecast foreseen;
} Allowance;

// Such as an exponent or a resize's scales, which noise would turn into ties.
static bool has_only_round_numbers(const View *view)
{
    int64_t count = shape_count(&view->shape);
    for (int64_t i = 0; i < count; i++)
        if (count > MOST_ROUND_NUMBERS || fmod(view_get(view, i).f, 0.25) != 0)
            return false;
    return true;
}

// To its dtype. An integer wraps around.
static void round_source(Frame *frame, const Value *value)
{
    Eval e = frame_eval(frame);
    Record *r = &e.record;
    Holding kind = frame->held[value->id]->kind;
    Tensor *x = held_tensor(&e, frame->held[value->id]);
    Function round = t_is_float(x) ? FN_ROUND_TO : FN_WRAP_TO;
    Held rounded =
        held_computed(&e, t_with(&e, x, MAP(r, round, x->value, expr_int(r, x->dtype)), NULL));
    rounded.kind = kind;
    if (!eval_failed(&e))
        frame_share(frame, value, &rounded);
    record_free(r);
}

const Override *override_for(const Side *side, const Overrides *overrides, const Value *value)
{
    if (state_of(side, value)->varies && value_in_a(side, value))
        EACH (override, *overrides)
            if (identity_in_a(side->reference, override->value) == identity_in_a(side, value))
                return override;
    return NULL;
}

// B's value may have the same elements in another shape.
static void bind_override(Side *side, const Value *value, const Held *was, const Override *override)
{
    const Shape *in_a = shape_of(held_by(side->reference, override->value));
    Held held = {.value.view = override->elements, .traits = was->traits, .kind = was->kind};
    if (shapes_equal(in_a, &override->elements.shape))
        view_reshape(&held.value.view, shape_of(was));
    frame_share(&side->replay, value, &held);
    if (dtype_is_integer(was->traits.dtype) && was->traits.dtype != override->elements.dtype)
        round_source(&side->replay, value);
}

static void bind_source(const Replay *replay, const Value *value)
{
    Side *side = replay->side;
    const ValueState *state = state_of(side, value);
    const Held *held = source_of(side, value);
    if (side->replay.held[value->id])
        return;
    const Override *override =
        replay->trial && held ? override_for(side, &replay->trial->overrides, value) : NULL;
    if (override)
        bind_override(side, value, held, override);
    else if (held && (state->partner || !value->producer || side == side->reference))
        frame_share(&side->replay, value, held);
    else
        side_hold_weight(&side->replay, value);
    Held *source = side->replay.held[value->id];
    if (!holds_tensor(source) || !dtype_is_float(source->value.view.dtype))
        return;
    if (replay->mode == REPLAY_ROUNDED && source->value.view.dtype != source->traits.dtype)
        round_source(&side->replay, value);
    // A constant that only one graph stores was rounded on the way from the other's.
    else if (!state->varies && (value->producer || !state->partner) &&
             !has_only_round_numbers(&source->value.view))
        source->traits.copy = format_of(source->traits.dtype);
}

void replay_bind_operands(void *replay, const Node *node)
{
    EACH_OPERAND (operand, node)
        bind_source(replay, operand);
}

static void set_rules(Side *side, ReplayMode how, const TrialSetup *trial)
{
    Rules *rules = &side->replay.rules;
    *rules = how == REPLAY_ROUNDED ? (Rules){.mode = MODE_VALUES} : side->exact.rules;
    rules->thorough = how == REPLAY_THOROUGH || how == REPLAY_OTHER_BRANCH;
    rules->takes_other_branch = how == REPLAY_OTHER_BRANCH;
    rules->limited_range &= !trial || trial->limits_range;
    side->replay.drops_noise = how == REPLAY_EXACT;
}

static bool may_go_on(Meter *meter)
{
    meter->work += WORK_OF_A_KERNEL;
    return meter->work <= ((Allowance *)meter)->most_work;
}

static void share_with_shapes(const Replay *replay, const Value *value)
{
    Side *side = replay->side;
    bool was_held = side->replay.held[value->id] != NULL;
    bind_source(replay, value);
    frame_share(&side->shapes, value, side->replay.held[value->id]);
    if (!was_held)
        frame_drop(&side->replay, value);
}

// Runs the nodes on shapes alone. It is open from a node whose shape follows from elements.
static Forecast forecast(const Allowance *allowance, const Nodes *nodes)
{
    Side *side = allowance->replay->side;
    Frame *shapes = &side->shapes;
    Meter meter = {0};
    shapes->meter = &meter;
    double most_elements = side->reference->meter.work + TRIAL_ELEMENTS_BESIDES;
    Forecast result = FORECAST_AFFORDABLE;
    for (size_t i = 0; i < nodes->count && result == FORECAST_AFFORDABLE; i++) {
        EACH_OPERAND (operand, nodes->items[i])
            if (!shapes->held[operand->id])
                share_with_shapes(allowance->replay, operand);
        bool is_done = frame_execute(shapes, nodes->items[i], &(Error){0}) == OUTCOME_DONE;
        EACH_RESULT (output, nodes->items[i]) {
            const Held *held = is_done ? shapes->held[output->id] : NULL;
            if (!held || !shape_is_static(shape_of(held)))
                result = MAX(result, FORECAST_OPEN);
            else if ((double)shape_count(shape_of(held)) > most_elements)
                result = FORECAST_TOO_COSTLY;
        }
        result = meter.work > allowance->most_work ? FORECAST_TOO_COSTLY : result;
    }
    frame_drop_nodes(shapes, nodes);
    shapes->meter = NULL;
    return result;
}

static Outcome execute_if_affordable(Allowance *allowance, Node *node, Error *error)
{
    const Replay *replay = allowance->replay;
    Side *side = replay->side;
    Forecast foreseen = allowance->foreseen;
    if (foreseen == FORECAST_OPEN)
        foreseen = forecast(allowance, &(Nodes){&node, 1, 1});
    if (foreseen == FORECAST_TOO_COSTLY) {
        error_set(error, "it would take too long");
        return OUTCOME_UNSUPPORTED;
    }
    Outcome outcome = frame_execute(&side->replay, node, error);
    if (outcome == OUTCOME_DONE && replay->trial && replay->trial->shapes &&
        side == side->reference)
        EACH_RESULT (result, node)
            replay->trial->shapes[result->id] = *shape_of(side->replay.held[result->id]);
    return may_go_on(&allowance->meter) ? outcome : OUTCOME_UNSUPPORTED;
}

static Outcome execute(void *allowance, size_t place, Error *error)
{
    Replay *replay = ((Allowance *)allowance)->replay;
    Node *node = replay->cone.nodes.items[place];
    replay_bind_operands(replay, node);
    if (place + replay->cone.exact_tail == replay->cone.nodes.count)
        set_rules(replay->side, REPLAY_EXACT, replay->trial);
    Outcome outcome = execute_if_affordable(allowance, node, error);
    Arena scratch = {0};
    if (outcome != OUTCOME_DONE)
        error_locate(error, "%s: %s", after_last(replay->side->model->path, '/'),
                     node_text(&scratch, node));
    arena_free(&scratch);
    return outcome;
}

static void empty_slot(void *slot)
{
    held_assign(slot, NULL);
}

static const Held *held_kept(Arena *arena, const Held *held)
{
    Held **slot = NEW(arena, Held *);
    held_assign(slot, held);
    arena_defer(arena, empty_slot, slot);
    return *slot;
}

Replay replay_run(Side *side, Arena *arena, Cone cone, ReplayMode mode, const TrialSetup *trial)
{
    assert(!cone.exact_tail || mode == REPLAY_ROUNDED);
    Frame *frame = &side->replay;
    Replay replay = {side, cone, mode, trial,
                     .ends = NEW_ARRAY(arena, const Held *, cone.ends.count)};
    Allowance allowance = {{.may_go_on = may_go_on},
                           &replay,
                           TRIAL_WORK_FACTOR * side->reference->meter.work + TRIAL_WORK_BESIDES};
    // What was affordable without a budget is so with one.
    bool is_metered = trial && (mode == REPLAY_EXACT || mode == REPLAY_ROUNDED);
    allowance.foreseen = is_metered ? forecast(&allowance, &cone.nodes) : FORECAST_AFFORDABLE;
    frame->meter = is_metered ? &allowance.meter : NULL;
    set_rules(side, mode, trial);
    replay.outcome = evaluator_run(
        &(Evaluator){frame, cone.nodes, cone.ends, &allowance, .execute = execute}, &replay.error);
    replay.has_order = frame->seen.lowerings & 1U << LOWERING_ORDER;
    frame->meter = NULL;
    for (size_t i = 0; i < cone.ends.count && replay.outcome == OUTCOME_DONE; i++) {
        bind_source(&replay, cone.ends.items[i]);
        replay.ends[i] = held_kept(arena, frame->held[cone.ends.items[i]->id]);
    }
    frame_drop_nodes(frame, &cone.nodes);
    EACH (end, cone.ends)
        frame_drop(frame, *end);
    return replay;
}

Replays replay_both(Pairing *p, Arena *arena, Cones cones, ReplayMode of_a, ReplayMode of_b,
                    const TrialSetup *trial)
{
    Replay a = replay_run(&p->a, arena, cones.a, of_a, trial);
    return (Replays){a, a.outcome == OUTCOME_DONE ? replay_run(&p->b, arena, cones.b, of_b, trial)
                                                  : a};
}
