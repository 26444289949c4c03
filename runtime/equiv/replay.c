// Computing a region again, from the values that have partners.
#include "runtime/equiv/pairer.h"
#include "runtime/tensor/noise.h"

enum { MOST_ROUND_NUMBERS = 16 };

typedef struct Replayer {
    Side *side;
    Replay how;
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

static void change_source(Replayer *replayer, const Value *value)
{
    Frame *frame = &replayer->side->replay;
    Eval e = frame_eval(frame);
    Record *r = &e.record;
    Holding kind = frame->held[value->id]->kind;
    Tensor *x = held_tensor(&e, frame->held[value->id]);
    Expr *elements = replayer->how == REPLAY_ROUNDED
                         ? MAP(r, FN_ROUND_TO, x->value, expr_int(r, x->dtype))
                         : MAP(r, FN_MUL, x->value, expr_float(r, LARGER_BY));
    Held changed = held_computed(&e, t_with(&e, x, elements, NULL));
    changed.kind = kind;
    if (!eval_failed(&e))
        frame_share(frame, value, &changed);
    record_free(r);
}

bool is_activation(const Side *side, const Value *value)
{
    const Entry *entry = entry_of(side, value);
    const Held *held = entry->stand_in ? entry->stand_in : held_by(side, value);
    if (!entry->partner || !entry->varies || !holds_tensor(held))
        return false;
    Sketch sketch = sketch_of_held(held);
    return sketch.is_float && !sketch_says_little(&sketch);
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
    if (held && (entry->partner || !value->producer))
        frame_share(&side->replay, value, held);
    else
        side_hold_weight(&side->replay, value);
    Held *source = side->replay.held[value->id];
    if (!holds_tensor(source) || !dtype_is_float(source->value.view.dtype))
        return;
    bool is_rounded = source->value.view.dtype == source->traits.dtype;
    if (replayer->how == REPLAY_ROUNDED
            ? !is_rounded
            : replayer->how == REPLAY_LARGER && is_activation(side, value))
        change_source(replayer, value);
    // A constant that only one graph stores was rounded on the way from the other's.
    else if (!entry->varies && (value->producer || !entry->partner) &&
             !has_only_round_numbers(&source->value.view))
        source->traits.copy = format_of(source->traits.dtype);
}

static void set_rules(Side *side, Replay how)
{
    Rules *rules = &side->replay.rules;
    *rules = how == REPLAY_ROUNDED ? (Rules){.mode = MODE_VALUES} : side->exact.rules;
    rules->thorough = how == REPLAY_THOROUGH || how == REPLAY_OTHER_BRANCH;
    rules->takes_other_branch = how == REPLAY_OTHER_BRANCH;
    rules->limited_range &= how != REPLAY_LARGER;
    side->replay.drops_noise = how == REPLAY_EXACT || how == REPLAY_LARGER;
}

bool replay_begin(Side *side, const Ancestry *region, Replay how, Error *error)
{
    Arena scratch = {0};
    Replayer replayer = {side, how};
    Value **result = &region->values.items[region->values.count - 1];
    const Node **last_uses =
        region->nodes.count > LONG_REGION
            ? graph_last_uses(&scratch, side->model,
                              &(Graph){.nodes = region->nodes, .outputs = {result, 1, 1}})
            : NULL;
    set_rules(side, how);
    if (!(*result)->producer)
        bind_source(&replayer, result);
    EACH (node, region->nodes) {
        node_each_use(*node, bind_source, &replayer);
        if (frame_execute(&side->replay, *node, error) != OUTCOME_DONE) {
            error_locate(error, "%s: %s", after_last(side->model->path, '/'),
                         node_text(&scratch, *node));
            break;
        }
        if (last_uses)
            frame_drop_finished(&side->replay, *node, last_uses);
    }
    arena_free(&scratch);
    return !error->failed;
}

void replay_end(Side *side, const Ancestry *region)
{
    frame_drop_nodes(&side->replay, &region->nodes);
    frame_drop(&side->replay, region->values.items[region->values.count - 1]);
}
