// Computing a part of one graph again, from the values that have partners or from a trial's.
#include "judge/equiv/pairer.h"
#include "judge/score/evaluator.h"
#include "runtime/tensor/noise.h"

enum { MOST_ROUND_NUMBERS = 16 };

// An integer or a size of a trial may ask for any amount of work. It may have so many times that
// of A's first run, and about a second's worth besides. Both count elements.
#define TRIAL_WORK_FACTOR 16
#define TRIAL_WORK_BESIDES 0x1p29
#define TRIAL_ELEMENTS_BESIDES 0x1p26 // in one tensor, which is half a gigabyte

typedef enum Forecast { FORECAST_AFFORDABLE, FORECAST_OPEN, FORECAST_TOO_COSTLY } Forecast;

typedef struct Replayer {
    Meter meter; // first, so that the meter leads back here
    Side *side;
    Replay how;
    const TrialSetup *trial;
    double most_work;
    const Course *course;
    Forecast foreseen;
} Replayer;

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
    const Value *a = entry_of(side, value)->varies ? value_in_a(side, value) : NULL;
    if (a)
        EACH (override, *overrides)
            if (entry_of(side->reference, override->value)->identity ==
                entry_of(side->reference, a)->identity)
                return override;
    return NULL;
}

// B's value may have the same elements in another shape.
static void bind_override(Side *side, const Value *value, const Held *was, const Override *override)
{
    const Shape *in_a = &held_by(side->reference, override->value)->value.view.shape;
    Held held = {.value.view = override->elements, .traits = was->traits, .kind = was->kind};
    if (shapes_equal(in_a, &override->elements.shape))
        view_reshape(&held.value.view, &was->value.view.shape);
    frame_share(&side->replay, value, &held);
    if (dtype_is_integer(was->traits.dtype) && was->traits.dtype != override->elements.dtype)
        round_source(&side->replay, value);
}

static void bind_source(void *context, Value **use)
{
    Replayer *replayer = context;
    Side *side = replayer->side;
    const Value *value = *use;
    const Entry *entry = entry_of(side, value);
    const Held *held = entry->stand_in ? entry->stand_in : held_by(side, value);
    if (side->replay.held[value->id])
        return;
    const Override *override =
        replayer->trial && held ? override_for(side, &replayer->trial->overrides, value) : NULL;
    if (override)
        bind_override(side, value, held, override);
    else if (held && (entry->partner || !value->producer || side == side->reference))
        frame_share(&side->replay, value, held);
    else
        side_hold_weight(&side->replay, value);
    Held *source = side->replay.held[value->id];
    if (!holds_tensor(source) || !dtype_is_float(source->value.view.dtype))
        return;
    if (replayer->how == REPLAY_ROUNDED && source->value.view.dtype != source->traits.dtype)
        round_source(&side->replay, value);
    // A constant that only one graph stores was rounded on the way from the other's.
    else if (!entry->varies && (value->producer || !entry->partner) &&
             !has_only_round_numbers(&source->value.view))
        source->traits.copy = format_of(source->traits.dtype);
}

void replay_bind_operands(Side *side, const Node *node, const TrialSetup *trial)
{
    node_each_use(node, bind_source, &(Replayer){.side = side, .trial = trial});
}

static void set_rules(Side *side, Replay how, const TrialSetup *trial)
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
    return meter->work <= ((Replayer *)meter)->most_work;
}

static void share_with_shapes(void *context, Value **use)
{
    Replayer *replayer = context;
    Side *side = replayer->side;
    if (side->shapes.held[(*use)->id])
        return;
    bool was_held = side->replay.held[(*use)->id] != NULL;
    bind_source(replayer, use);
    frame_share(&side->shapes, *use, side->replay.held[(*use)->id]);
    if (!was_held)
        frame_drop(&side->replay, *use);
}

// Runs the nodes on shapes alone. It is open from a node whose shape follows from elements.
static Forecast forecast(Replayer *replayer, const Nodes *nodes)
{
    Frame *shapes = &replayer->side->shapes;
    Meter meter = {0};
    shapes->meter = &meter;
    double most_elements = replayer->side->reference->meter.work + TRIAL_ELEMENTS_BESIDES;
    Forecast result = FORECAST_AFFORDABLE;
    for (size_t i = 0; i < nodes->count && result == FORECAST_AFFORDABLE; i++) {
        const Node *node = nodes->items[i];
        node_each_use(node, share_with_shapes, replayer);
        bool is_done = frame_execute(shapes, node, &(Error){0}) == OUTCOME_DONE;
        EACH (output, node->outputs) {
            const Held *held = *output && is_done ? shapes->held[(*output)->id] : NULL;
            if (*output && !(held && shape_is_static(&held->value.view.shape)))
                result = MAX(result, FORECAST_OPEN);
            else if (held && (double)shape_count(&held->value.view.shape) > most_elements)
                result = FORECAST_TOO_COSTLY;
        }
        result = meter.work > replayer->most_work ? FORECAST_TOO_COSTLY : result;
    }
    frame_drop_nodes(shapes, nodes);
    shapes->meter = NULL;
    return result;
}

static Outcome execute_if_affordable(Replayer *replayer, Node *node, Error *error)
{
    Side *side = replayer->side;
    Forecast foreseen = replayer->foreseen;
    if (foreseen == FORECAST_OPEN)
        foreseen = forecast(replayer, &(Nodes){&node, 1, 1});
    if (foreseen == FORECAST_TOO_COSTLY) {
        error_set(error, "it would take too long");
        return OUTCOME_UNSUPPORTED;
    }
    Outcome outcome = frame_execute(&side->replay, node, error);
    Shape *shapes = replayer->trial && side == side->reference ? replayer->trial->shapes : NULL;
    EACH (output, node->outputs)
        if (shapes && outcome == OUTCOME_DONE && *output)
            shapes[(*output)->id] = side->replay.held[(*output)->id]->value.view.shape;
    return may_go_on(&replayer->meter) ? outcome : OUTCOME_UNSUPPORTED;
}

static Outcome execute(void *context, size_t place, Error *error)
{
    Replayer *replayer = context;
    const Course *course = replayer->course;
    if (place + course->exact_tail == course->nodes.count)
        set_rules(replayer->side, REPLAY_EXACT, replayer->trial);
    Outcome outcome = execute_if_affordable(replayer, course->nodes.items[place], error);
    Arena scratch = {0};
    if (outcome != OUTCOME_DONE)
        error_locate(error, "%s: %s", after_last(replayer->side->model->path, '/'),
                     node_text(&scratch, course->nodes.items[place]));
    arena_free(&scratch);
    return outcome;
}

Outcome replay_begin(Side *side, const Course *course, Replay how, const TrialSetup *trial,
                     Error *error)
{
    double most_work = TRIAL_WORK_FACTOR * side->reference->meter.work + TRIAL_WORK_BESIDES;
    Replayer replayer = {{.may_go_on = may_go_on}, side, how, trial, most_work, course};
    // What was affordable without a budget is so with one.
    bool is_metered = trial && (how == REPLAY_EXACT || how == REPLAY_ROUNDED);
    replayer.foreseen = is_metered ? forecast(&replayer, &course->nodes) : FORECAST_AFFORDABLE;
    side->replay.meter = is_metered ? &replayer.meter : NULL;
    set_rules(side, how, trial);
    Outcome outcome = evaluator_run(
        &(Evaluator){&side->replay, course->nodes, course->ends, &replayer, bind_source, execute},
        error);
    EACH (end, course->ends)
        bind_source(&replayer, end);
    side->replay.meter = NULL;
    return outcome;
}

void replay_end(Side *side, const Course *course)
{
    frame_drop_nodes(&side->replay, &course->nodes);
    EACH (end, course->ends)
        frame_drop(&side->replay, *end);
}

Held *replay_result(Side *side, const Course *course, Replay how, const TrialSetup *trial)
{
    Held *result = NULL;
    if (replay_begin(side, course, how, trial, &(Error){0}) == OUTCOME_DONE)
        held_assign(&result, side->replay.held[course->ends.items[0]->id]);
    replay_end(side, course);
    return result;
}

double held_error(Side *side, const Held *got, const Held *wanted)
{
    if (!holds_tensor(got) || !holds_tensor(wanted))
        return NAN;
    Eval e = frame_eval(&side->exact);
    Expr *x = held_tensor(&e, got)->value,
         *exact = expr_reshape(&e.record, held_tensor(&e, wanted)->value, &x->shape);
    Score score;
    double error = NAN;
    if (record_score(&e.record, exact, NULL, x, &score))
        error = !score.failed          ? 0
                : !exact->is_float     ? (double)score.failed / (double)shape_count(&x->shape)
                : score.failed_nan     ? INFINITY
                : score.square_sum > 0 ? score_relative_error(&score)
                                       : INFINITY;
    record_free(&e.record);
    return error;
}
