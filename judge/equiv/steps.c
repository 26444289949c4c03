// Whether B, once it has caches, gives token by token what A gives for all tokens at once. A write
// to the wrong place, or one that is lost, does no harm until a later step reads it.
//
// The first inputs are cut along one open axis into a prompt and two single tokens. B runs on each
// in turn, with its caches carried over. Where a value that is made from a cache has a partner, it
// is held against that part of A's, and B goes on from A's, so that no difference spreads.
//
// No graph says which axis has the tokens, or how a caller advances the integers that B takes, so
// each likely schedule is tried. A schedule is trusted only as far as B bears it out: a value is
// wrong only if a like one, as of another layer, agrees on every step. Otherwise it is unchecked.
#include "judge/equiv/trial.h"
#include "runtime/tensor/noise.h"

#include <inttypes.h>

enum { STEPS = 3 };         // the last reads what a single token wrote
enum { MOST_COUNTERS = 4 }; // of different names, as each doubles the schedules
#define GROWTH_OF_ERROR 8   // over the prompt's, which rounded constants may have

// The tokens of one step.
typedef struct TokenRange {
    Dim first, end;
} TokenRange;

// How a value of B has fared.
typedef struct StepRecord {
    double prompt_error, error;
    int failed_step; // from 1; or 0
    bool agrees;     // up to the last step
} StepRecord;

typedef struct Stepper {
    Pairing *p;
    const bool *reads_cache, *is_judged; // by value id
    const Value *tokens;                 // B's input that is cut
    int axis;
    Dim length;
    VEC(const char *) counters; // the new inputs that may count tokens, by name without the rank
    unsigned otherwise;         // a bit for each of those that counts in the less usual way
    bool forgets;               // the caches are not carried over
    Arena arena;                // of one run
    StepRecord *records;        // by value id
    size_t agreeing, failing;
} Stepper;

static TokenRange tokens_of_step(const Stepper *s, int step)
{
    Dim end = s->length - STEPS + step;
    return (TokenRange){step == 1 ? 0 : end - 1, end};
}

static void narrow(View *view, int axis, Dim first, Dim end)
{
    view->offset += first * view->strides[axis];
    view->shape.dims[axis] = end - first;
}

// Exporters often give two names to one size.
static bool has_tokens(const Stepper *s, const Value *input, const View *view, int axis)
{
    const Shape *declared = &input->type.shape;
    return axis < declared->rank && !dim_is_known(declared->dims[axis]) &&
           view->shape.dims[axis] == s->length &&
           (axis == s->axis || declared->dims[axis] == s->tokens->type.shape.dims[s->axis]);
}

static bool may_count(const Stepper *s, const NewInput *input)
{
    return !input->next && dtype_is_integer(input->first.dtype) &&
           (view_is_all(&input->first, 0) || view_is_all(&input->first, (double)s->length));
}

// Its place among the counters, to which it is added if it is new.
static size_t counter_place(Stepper *s, const NewInput *input)
{
    const char *name = after_last(input->value->name, '.');
    for (size_t i = 0; i < s->counters.count; i++)
        if (same(s->counters.items[i], name))
            return i;
    PUSH(&s->p->arena, s->counters, name);
    return s->counters.count - 1;
}

// A zero counts the tokens before the step, or else is constant. The length counts those of the
// step, or else all so far.
static View counter_at(Stepper *s, const NewInput *input, TokenRange range)
{
    size_t place = counter_place(s, input);
    bool otherwise = place < MOST_COUNTERS && s->otherwise >> place & 1;
    Dim count = view_is_all(&input->first, 0) ? (otherwise ? 0 : range.first)
                                              : range.end - (otherwise ? 0 : range.first);
    void *elements = NULL;
    const View *view =
        &data_new(&s->arena, input->first.dtype, &input->first.shape, &elements)->view;
    for (int64_t i = 0; i < shape_count(&view->shape); i++)
        element_store(elements, i, view->dtype, int_cell(count));
    return *view;
}

static void bind_input(Stepper *s, const Value *b, TokenRange range)
{
    const NewInput *input = new_input_for(s->p, b);
    const Held *whole = state_of(&s->p->b, b)->stand_in;
    Frame *frame = &s->p->b.replay;
    if (!holds_tensor(whole) || (input && input->next && range.first > 0 && !s->forgets))
        return;
    View view = input && may_count(s, input) ? counter_at(s, input, range) : whole->value.view;
    for (int axis = 0; axis < view.shape.rank && !(input && input->next); axis++)
        if (has_tokens(s, b, &view, axis))
            narrow(&view, axis, range.first, range.end);
    frame_bind(frame, b, &view, whole->traits.dtype);
}

// Cuts A's elements down to `shape`: on each axis to the step's tokens, or to all so far.
static bool cut_to_step(const Stepper *s, View *whole, const Shape *shape, TokenRange range)
{
    if (whole->shape.rank != shape->rank)
        return false;
    bool is_cut = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        Dim size = shape->dims[axis];
        if (size == whole->shape.dims[axis])
            continue;
        // The tokens may be one axis with the batch, which a view cannot cut.
        if (whole->shape.dims[axis] != s->length ||
            (size != range.end && size != range.end - range.first))
            return false;
        narrow(whole, axis, range.end - size, range.end);
        is_cut = true;
    }
    return is_cut || range.end == s->length;
}

// False if it is no part of A's.
static bool judge_value(Stepper *s, const Value *b, int step)
{
    Side *side = &s->p->b;
    const Held *got = side->replay.held[b->id], *whole = state_of(side, b)->stand_in;
    StepRecord *record = &s->records[b->id];
    View part = whole->value.view;
    if (!holds_tensor(got) || !cut_to_step(s, &part, shape_of(got), tokens_of_step(s, step)))
        return false;
    Held wanted = held_viewing(&part, whole->traits.dtype);
    double error = held_error(side, got, &wanted),
           allowed = step == 1 ? s->p->near
                               : fmax(GROWTH_OF_ERROR * record->prompt_error,
                                      format_unit(format_of(whole->traits.dtype)));
    record->prompt_error = step == 1 ? error : record->prompt_error;
    if (!(error <= allowed) && !record->failed_step) {
        *record = (StepRecord){record->prompt_error, error, step};
        s->failing++;
    }
    record->agrees = step == STEPS && !record->failed_step;
    s->agreeing += record->agrees && s->reads_cache[b->id];
    frame_share(&side->replay, b, &wanted);
    return true;
}

static bool is_output(const Pairing *p, const Value *b)
{
    const ValueState *state = state_of(&p->b, b);
    return state->designated && state->partner && holds_tensor(state->stand_in);
}

// False if a node refuses its operands, or an output cannot be judged.
static bool run_step(Stepper *s, int step)
{
    Side *side = &s->p->b;
    Frame *frame = &side->replay;
    EACH (input, side->model->graph->inputs)
        bind_input(s, *input, tokens_of_step(s, step));
    EACH (node, side->model->graph->nodes) {
        if (!side_needs(side, *node))
            continue;
        EACH_OPERAND (operand, *node)
            if (!frame->held[operand->id])
                side_hold_weight(frame, operand);
        if (frame_execute(frame, *node, &(Error){0}) != OUTCOME_DONE)
            return false;
        EACH_RESULT (result, *node) {
            bool is_due = step == STEPS && is_output(s->p, result);
            if ((is_due || s->is_judged[result->id]) && !judge_value(s, result, step) && is_due)
                return false;
        }
        frame_leave_node(frame, *node);
    }
    EACH (input, s->p->new_inputs)
        if (input->next)
            frame_share(frame, input->value, frame->held[input->next->id]);
    return true;
}

// False if B cannot take the schedule, or nothing agrees under it.
static bool run_steps(Stepper *s)
{
    Side *side = &s->p->b;
    s->records = NEW_ARRAY(&s->p->arena, StepRecord, side->model->value_count);
    s->agreeing = s->failing = 0;
    side->replay.rules = side->exact.rules;
    side->replay.drops_noise = true;
    bool ran = true;
    for (int step = 1; step <= STEPS && ran && !(s->forgets && s->failing); step++)
        ran = run_step(s, step);
    EACH_VALUE (value, side->model->graph)
        frame_drop(&side->replay, value);
    arena_free(&s->arena);
    s->arena = (Arena){0};
    return ran && s->agreeing;
}

// Steps along the batch agree too, and say nothing about the caches.
static bool needs_its_caches(Stepper s)
{
    s.forgets = true;
    return !run_steps(&s) || s.failing;
}

// Whether the partners of two of B's values are made alike, as in two layers.
static bool are_alike(const Pairing *p, const Value *x, const Value *y)
{
    const Value *a = state_of(&p->b, x)->partner, *other = state_of(&p->b, y)->partner;
    return a && other && a->producer && other->producer &&
           same(a->producer->op, other->producer->op) && holds_tensor(source_of(&p->b, x)) &&
           shapes_equal(shape_of(source_of(&p->b, x)), shape_of(source_of(&p->b, y)));
}

// The readers of caches, and their likes, as a layer may have been left without its cache.
static const bool *values_to_judge(Pairing *p, const bool *reads_cache)
{
    bool *is_judged = NEW_ARRAY(&p->arena, bool, p->b.model->value_count);
    EACH_VALUE (reader, p->b.model->graph) {
        if (is_judged[reader->id] || !is_judged_in_steps(p, reads_cache, reader))
            continue;
        EACH_VALUE (value, p->b.model->graph)
            is_judged[value->id] |= value == reader || are_alike(p, value, reader);
    }
    return is_judged;
}

// The schedule under which the fewest values fail. It has no records if there is none.
static Stepper best_schedule(Pairing *p)
{
    const bool *reads_cache = readers_of_caches(p);
    Stepper s = {p, reads_cache, values_to_judge(p, reads_cache)}, best = s;
    EACH (pair, p->inputs)
        if (!s.tokens && pair->a && pair->b && holds_tensor(source_of(&p->b, pair->b)) &&
            !shape_is_static(&pair->b->type.shape))
            s.tokens = pair->b;
    int rank = s.tokens ? s.tokens->type.shape.rank : 0;
    for (int turn = 1; turn <= rank && !best.records; turn++) {
        s.axis = turn % rank; // the batch usually comes first
        s.length = shape_of(source_of(&p->b, s.tokens))->dims[s.axis];
        if (s.length < STEPS || dim_is_known(s.tokens->type.shape.dims[s.axis]))
            continue;
        for (s.otherwise = 0; s.otherwise < 1U << MIN(s.counters.count, MOST_COUNTERS);
             s.otherwise++)
            if ((!best.records || best.failing) && run_steps(&s) &&
                (!best.records || s.failing < best.failing) && (s.failing || needs_its_caches(s)))
                best = s;
    }
    return best;
}

static size_t count_like_agreeing(const Stepper *s, const Value *b)
{
    size_t count = 0;
    EACH_VALUE (other, s->p->b.model->graph)
        count +=
            s->records[other->id].agrees && s->reads_cache[other->id] && are_alike(s->p, b, other);
    return count;
}

static void report_failure(const Stepper *s, const Value *b)
{
    Pairing *p = s->p;
    const StepRecord *record = &s->records[b->id];
    size_t like = record->failed_step > 1 ? count_like_agreeing(s, b) : 0;
    TokenRange range = tokens_of_step(s, record->failed_step);
    Arena *arena = &p->result->arena;
    const char *reason = arena_format(
        arena, "it agrees on %" PRId64 " tokens at once, but is off by %.2g%% %s; %s", s->length,
        100 * record->error,
        range.first ? arena_format(arena, "on the step after %" PRId64 " were cached", range.first)
                    : arena_format(arena, "on the first %" PRId64 " alone", range.end),
        like ? arena_format(arena, "like values agree there (%zu)", like)
             : "no like value agrees there, so either all are wrong or a caller steps otherwise");
    regions_set(p, (Pair){state_of(&p->b, b)->partner, b},
                judgement_without_score(b, like ? VERDICT_WRONG : VERDICT_UNCHECKED, reason), NULL);
}

void steps_try(Pairing *p)
{
    Stepper best = best_schedule(p);
    if (!best.records) {
        equivalence_add_gap(
            p->result, p->b.model,
            "only the first step was checked. Later ones agree nowhere, so the caches are "
            "wrong throughout, or a caller steps in a way that was not tried, or the "
            "inputs have no open axis of 3 tokens or more");
        return;
    }
    p->result->caching.steps = STEPS;
    EACH_VALUE (value, p->b.model->graph)
        if (best.records[value->id].failed_step)
            report_failure(&best, value);
}
