// Whether one fault, in a value that two failing spans share, accounts for both failures.
//
// The shared value is not captured, but each of its readers says much of what it must have been.
// Nudging it shows which of a reader's elements each part of it reaches, and how strongly. Its
// parts are elements, rows or the whole: the finest that stay apart on the way. Then:
//
//   - where the reader is right, the shared value was right, to within the reader's budget;
//   - if only a few parts are wrong, they may have been anything;
//   - if each element reaches just one, it is solved for;
//   - and otherwise it may be off by as much as the reader's error calls for.
//
// That effect is worked out from the reader that keeps finer parts apart, and the other is computed
// with it. This only ever chooses between two verdicts of a value that has failed. Whatever cannot
// be worked out counts as accounted for.
#include "judge/blame/blame.h"
#include "runtime/ops/call.h"
#include "runtime/tensor/noise.h"

#include <assert.h>

#define NUDGE 0x1p-20  // far above a double's rounding, and far below any curvature
#define FEW_PARTS 0.25 // two faults in so few would seldom be in the same ones by chance
// Of the variance that the error calls for. At SCORE_LIMIT that allows twice the error.
#define SHARE_OF_VARIANCE (1.0 / 16)
// A solution need not be the true one, as for a sine, so it is enough to mend some of the failing
// elements or of their error. Between independent faults it mends next to none, and adds error.
#define MOST_FAILURES_LEFT 0.875
#define MOST_SQUARED_ERROR_LEFT 0.5

enum { SECANT_STEPS = 10 }; // each about doubles the digits, once it is near

// What the shared value is taken to have been. Either array may be NULL.
typedef struct Effect {
    const Value *shared;
    int64_t count, width; // of its elements, and of a row; 0 until it has been computed
    double *shift, *variance;
    bool is_only_a_size; // it does not say where in a part the error lies
} Effect;

// One of the two spans.
typedef struct Reader {
    Arena arena;
    Failure failure;
    Effect effect;
    int64_t parts;                    // of the shared value; 0 if it cannot be followed
    int64_t count;                    // of its own elements, for each of which these have
    double *error, *variance, *slope; // captured less exact; the budget; the answer to a nudge
} Reader;

static Expr *array_of(Eval *e, const double *elements, const Shape *shape)
{
    return expr_array(&e->record, &(Array){view_packed((void *)elements, DTYPE_F64, shape)});
}

static void apply_effect(void *context, Eval *e, LoweringCall *invoked)
{
    Effect *effect = context;
    if (invoked->lowering != LOWERING_NODE ||
        ((const Call *)invoked->parameters)->node->outputs.items[0] != effect->shared)
        return;
    Tensor **x = invoked->operands[0];
    const Shape *shape = t_shape(*x);
    if (eval_failed(e) || !t_is_float(*x) || shape_count(shape) > MOST_ELEMENTS_FOR_AN_ECHO)
        return;
    effect->count = shape_count(shape);
    effect->width = shape->rank ? shape->dims[shape->rank - 1] : 1;
    if (effect->shift)
        *x = t_with(e, *x, MAP(&e->record, FN_ADD, (*x)->value, array_of(e, effect->shift, shape)),
                    (*x)->noise);
    if (effect->variance)
        *x = t_with(e, *x, (*x)->value,
                    noise_add(e, (*x)->noise, array_of(e, effect->variance, shape)));
}

static double *new_doubles(Reader *reader, int64_t count)
{
    return NEW_ARRAY(&reader->arena, double, (size_t)count);
}

static bool read_doubles(Record *r, Expr *x, double *elements)
{
    if (!x->is_float || !record_compute(r, &x, 1))
        return false;
    for (int64_t i = 0; i < shape_count(&x->shape); i++)
        elements[i] = view_get(&x->array.view, i).f;
    return true;
}

// Its errors with the shared value so shifted. `variance` may be NULL.
static bool errors_with(Reader *reader, double *shift, double *errors, double *variance)
{
    Rules rules = reader->failure.span->rules;
    reader->effect.shift = shift;
    rules.hook = &(Hook){apply_effect, &reader->effect};
    Trial trial;
    trial_replay(&trial, reader->failure.span, rules);
    Record *r = &trial.eval.record;
    bool done = trial.done && trial.exact->is_float && trial.captured->is_float &&
                read_doubles(r, MAP(r, FN_SUB, trial.captured, trial.exact), errors) &&
                (!variance || !trial.variance ||
                 read_doubles(r, expr_broadcast(r, trial.variance, &trial.exact->shape), variance));
    trial_end(&trial);
    return done && reader->effect.count;
}

// A coin for each number, with no period that a layout could share. Those of 0 and 1 differ.
static bool toss(int64_t number)
{
    return (uint64_t)number * (uint64_t)number * 0x9E3779B97F4A7C15U >> 63;
}

// Nudges half of the parts, and then the others. False if one reaches beyond its own place.
static bool find_slopes(Reader *reader, int64_t parts)
{
    if (reader->count % parts)
        return false;
    int64_t own = reader->effect.count / parts, reached = reader->count / parts;
    double *shift = new_doubles(reader, reader->effect.count),
           *errors = new_doubles(reader, reader->count);
    for (int half = 0; half < MIN(parts, 2); half++) {
        for (int64_t i = 0; i < reader->effect.count; i++)
            shift[i] = toss(i / own) != half ? 0 : own > 1 && toss(i) ? -NUDGE : NUDGE;
        if (!errors_with(reader, shift, errors, NULL))
            return false;
        for (int64_t i = 0; i < reader->count; i++)
            if (toss(i / reached) == half)
                reader->slope[i] = (reader->error[i] - errors[i]) / NUDGE;
            else if (fabs(reader->error[i] - errors[i]) > 0)
                return false;
    }
    return true;
}

static bool is_beyond_budget(const Reader *reader, int64_t i)
{
    return !(reader->error[i] * reader->error[i] <=
             SCORE_LIMIT * SCORE_LIMIT * reader->variance[i]);
}

// By the secant method, for all elements at once. It leaves the errors and the slopes there. The
// more the slope has changed on the way, the likelier another solution is, which `doubt` measures.
static double *solve(Reader *reader, double *doubt)
{
    assert(reader->count == reader->effect.count);
    double *best = new_doubles(reader, reader->count), *tried = new_doubles(reader, reader->count),
           *errors = new_doubles(reader, reader->count),
           *slope =
               arena_copy(&reader->arena, reader->slope, (size_t)reader->count * sizeof *slope);
    for (int step = 0; step <= SECANT_STEPS; step++) {
        if (step && !errors_with(reader, tried, errors, NULL))
            break;
        for (int64_t i = 0; i < reader->count; i++) {
            if (step && !(fabs(errors[i]) < fabs(reader->error[i]))) {
                tried[i] = (tried[i] + best[i]) / 2;
                continue;
            }
            if (step) {
                slope[i] = (reader->error[i] - errors[i]) / (tried[i] - best[i]);
                reader->error[i] = errors[i];
                best[i] = tried[i];
            }
            double next = best[i] + reader->error[i] / slope[i];
            tried[i] = isfinite(next) ? next : best[i];
        }
    }
    for (int64_t i = 0; i < reader->count; i++) {
        doubt[i] = best[i] * fmin(fabs(reader->slope[i] / slope[i] - 1), SCORE_LIMIT);
        if (!is_beyond_budget(reader, i)) // or else it has stalled, where the slope is next to zero
            reader->slope[i] = slope[i];
    }
    return best;
}

static bool is_elementwise(const Reader *reader)
{
    return reader->parts == reader->effect.count && reader->parts == reader->count;
}

static bool is_wrong(const Reader *reader, int64_t part)
{
    int64_t reached = reader->count / reader->parts;
    for (int64_t i = reached * part; i < reached * (part + 1); i++)
        if (is_beyond_budget(reader, i))
            return true;
    return false;
}

// One wrong solution spoils a whole row of an `other` reader that mixes elements.
static void estimate_effect(Reader *reader, const Reader *other, Sharing sharing)
{
    Effect *effect = &reader->effect;
    int64_t parts = reader->parts, own = effect->count / parts, reached = reader->count / parts;
    int64_t wrong = 0;
    for (int64_t part = 0; part < parts; part++)
        wrong += is_wrong(reader, part);
    bool are_few = (double)wrong <= FEW_PARTS * (double)parts;
    bool is_solved = !are_few && is_elementwise(reader) && sharing != SHARES_SEVERAL;
    double *doubt = new_doubles(reader, parts), *variance = new_doubles(reader, effect->count);
    effect->shift = is_solved ? solve(reader, doubt) : NULL;
    effect->variance = variance;
    effect->is_only_a_size = !are_few && !is_solved && sharing != SHARES_A_CAST;
    for (int64_t part = 0; part < parts; part++) {
        double allowed = 0, gain = 0;
        for (int64_t i = reached * part; i < reached * (part + 1); i++) {
            allowed += reader->variance[i];
            if (effect->is_only_a_size)
                allowed += SHARE_OF_VARIANCE * reader->error[i] * reader->error[i];
            gain += reader->slope[i] * reader->slope[i];
        }
        allowed /= gain;
        if (!is_elementwise(other))
            allowed += SHARE_OF_VARIANCE * doubt[part] * doubt[part];
        if (isnan(allowed) || (are_few && is_wrong(reader, part)))
            allowed = INFINITY;
        for (int64_t i = own * part; i < own * (part + 1); i++)
            variance[i] = allowed;
    }
}

static bool is_mended_by(Effect *effect, const Reader *reader)
{
    Rules rules = reader->failure.span->rules;
    rules.thorough = true;
    rules.hook = &(Hook){apply_effect, effect};
    TrialResult tried = span_try(reader->failure.span, rules);
    const Score *before = reader->failure.score, *after = &tried.score;
    double decided =
        (double)(reader->count - after->undecided) / (double)(reader->count - before->undecided);
    return !tried.is_scored ||
           (double)after->failed <= MOST_FAILURES_LEFT * decided * (double)before->failed ||
           after->error_square_sum < MOST_SQUARED_ERROR_LEFT * decided * before->error_square_sum ||
           (effect->is_only_a_size &&
            after->error_square_sum <= SCORE_LIMIT * SCORE_LIMIT * after->variance_sum);
}

static void reader_open(Reader *reader, Failure failure, const Value *shared)
{
    assert(failure.score->failed);
    int64_t count = shape_count(&failure.span->standing->captured->view.shape);
    *reader = (Reader){.failure = failure, .effect = {shared}, .count = count};
    reader->error = new_doubles(reader, count);
    reader->variance = new_doubles(reader, count);
    reader->slope = new_doubles(reader, count);
    if (!errors_with(reader, NULL, reader->error, reader->variance))
        return;
    const int64_t parts[] = {reader->effect.count, reader->effect.count / reader->effect.width, 1};
    for (size_t i = 0; i < COUNT_OF(parts) && !reader->parts; i++)
        reader->parts = find_slopes(reader, parts[i]) ? parts[i] : 0;
}

bool is_echo(Failure earlier, Failure later, const Value *shared, Sharing sharing)
{
    Replayer *replayer = later.span->replayer;
    assert(!standing_of(replayer, shared)->captured);
    const Backend *backend = replayer->frame.backend;
    replayer->frame.backend = backend_host(backend);
    Reader first, second;
    reader_open(&first, earlier, shared);
    reader_open(&second, later, shared);
    Reader *finer = second.parts > first.parts ? &second : &first,
           *other = finer == &first ? &second : &first;
    if (other->parts)
        estimate_effect(finer, other, sharing);
    bool is_accounted_for = !other->parts || is_mended_by(&finer->effect, other);
    arena_free(&first.arena);
    arena_free(&second.arena);
    replayer->frame.backend = backend;
    return is_accounted_for;
}
