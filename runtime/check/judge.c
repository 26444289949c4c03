// From a value's score to its verdict.
#include "runtime/check/checker.h"

static double element_of(const View *view, int64_t position)
{
    return cell_as_double(view_get(view, position), view->dtype);
}

// The node's one operand that is not a constant, if it is captured and has the result's shape.
static const View *sole_input(const Checker *c, const Value *value, const Shape *shape)
{
    const Value *input = NULL;
    if (value->producer)
        EACH (arg, value->producer->args) {
            if (arg->kind != ARG_VALUE || arg->value->data)
                continue;
            if (input)
                return NULL;
            input = arg->value;
        }
    const Data *captured = input ? standing_of(c, input)->captured : NULL;
    return captured && shapes_equal(&captured->view.shape, shape) ? &captured->view : NULL;
}

static void record_trial(const Checker *c, Judgement *j, const Trial *trial)
{
    j->tally = trial->score;
    j->score = sqrt(trial->score.worst_squared);
    j->resolution = trial_resolution(trial);
    if (!trial->score.failed)
        return;
    int64_t at = trial->score.worst_failure;
    const View *input = sole_input(c, j->value, &j->expected);
    bool has_sigma = trial->variance && trial->exact->is_float;
    j->witness = (Witness){at,
                           element_of(&trial->exact->array.view, at),
                           element_of(trial->captured, at),
                           has_sigma ? sqrt(element_of(&trial->variance->array.view, at)) : 0,
                           input != NULL,
                           input ? element_of(input, at) : 0};
}

static void set_unchecked(Judgement *j, const char *reason)
{
    j->verdict = VERDICT_UNCHECKED;
    j->reason = reason;
}

static void set_inherited(Judgement *j, const Value *origin)
{
    j->verdict = VERDICT_INHERITED;
    j->origin = origin;
    j->cause = (Cause){0};
}

// No element is beyond its budget, which is not yet to say that the value is right.
static void judge_passing(const Checker *c, Judgement *j, bool lost_constant)
{
    const Value *spoiler = standing_of(c, j->value)->spoiler;
    j->verdict = VERDICT_OK;
    if (spoiler && (j->tally.undecided || j->tally.undecided_agreeing)) {
        set_inherited(j, spoiler);
    } else if (lost_constant && j->tally.vanished) {
        j->verdict = VERDICT_OVERFLOW;
        j->cause = (Cause){
            "overflow",
            "A constant that is not zero rounds to zero in this dtype, and so has no effect. "
            "Compute this step in f32, or use a constant that the dtype can hold."};
    } else if (j->tally.undecided) {
        set_unchecked(j,
                      "some elements hang on a tie, or on a point where the budget has no bound");
    } else if (j->resolution > RESOLUTION_LIMIT) {
        set_unchecked(j, "the budget is too loose to show an error; capture values nearer to it, "
                         "or in a wider dtype");
    }
}

static const Value *earlier_finding(const Checker *c, const Span *span)
{
    EACH (value, span->values)
        if (standing_of(c, *value)->blamed)
            return standing_of(c, *value)->blamed;
    return NULL;
}

static void judge_failing(Checker *c, Span *span, Judgement *j, bool lost_constant)
{
    // Only now are the costly terms of the budget worth working out.
    Rules thorough = c->rules;
    thorough.thorough = true;
    Trial trial;
    trial_replay(&trial, c, span, thorough);
    if (trial.done)
        record_trial(c, j, &trial);
    bool fails = trial.done && trial_fails(&trial);
    Error problem = trial.eval.record.error;
    trial_end(&trial, c, span);

    if (!trial.done)
        set_unchecked(j, arena_format(&c->report->arena,
                                      "its full budget could not be worked out: %s", problem.text));
    else if (!fails)
        judge_passing(c, j, lost_constant);
    else if (earlier_finding(c, span))
        set_inherited(j, earlier_finding(c, span));
    else if (!explain_by_range(c, span, j) && !explain_by_precision(c, span, j))
        j->verdict = VERDICT_WRONG;

    // Wrong numbers upstream may be what does not fit.
    if (j->verdict == VERDICT_OVERFLOW && standing_of(c, j->value)->suspect)
        set_inherited(j, standing_of(c, j->value)->suspect);
}

static void judge_misshapen(const Checker *c, const Span *span, Judgement *j)
{
    j->verdict = VERDICT_WRONG;
    if (earlier_finding(c, span))
        set_inherited(j, earlier_finding(c, span));
}

static void blame(Checker *c, const Span *span, Judgement *j)
{
    EACH (value, span->values) {
        PUSH(&c->report->arena, j->span, *value);
        standing_of(c, *value)->blamed = j->value;
    }
}

Judgement judge_value(Checker *c, const Value *value, Observations seen)
{
    Judgement j = {.value = value,
                   .score = NAN,
                   .resolution = NAN,
                   .captured = data_type(standing_of(c, value)->captured)};
    Trial trial;
    trial_begin(&trial, c, &c->walk, value);
    j.expected = trial.exact->shape;
    if (trial.done)
        record_trial(c, &j, &trial);
    else if (eval_failed(&trial.eval))
        set_unchecked(&j, arena_string(&c->report->arena, trial.eval.record.error.text));
    bool passes = trial.done && !trial_fails(&trial);
    trial_end(&trial, c, NULL);
    if (passes)
        judge_passing(c, &j, seen.lost_constant);
    if (j.reason || (passes && !verdict_is_finding(j.verdict)))
        return j;

    Span span = span_find(c, value);
    if (!trial.done)
        judge_misshapen(c, &span, &j);
    else if (!passes)
        judge_failing(c, &span, &j, seen.lost_constant);
    if (verdict_is_finding(j.verdict))
        blame(c, &span, &j);
    arena_free(&span.arena);
    return j;
}
