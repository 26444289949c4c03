// Whether one fault, in a value that two failing spans share, accounts for both failures.
//
// The shared value is not captured, but each of its two readers says much of what it must have
// been. Nudging it shows which part of it reaches each of a reader's elements, and how strongly.
// Its parts are elements, rows or the whole: the finest that stay apart on the way. One fault in it
// then has three consequences, and a failure that lacks any of them is a fault of its own:
//
//   - A reader that spreads each element over a row is not wrong in just a few places of that row.
//   - Both readers are wrong in the same parts, and call for errors of about one size there.
//   - What a reader that keeps elements apart is solved for, predicts the errors of the other.
//
// This only ever chooses between two verdicts of a value that has failed.
#include "judge/blame/blame.h"
#include "runtime/ops/call.h"
#include "runtime/tensor/noise.h"

#include <assert.h>

#define NUDGE 0x1p-20  // far above a double's rounding, and far below any curvature
#define FEW_PARTS 0.25 // two faults in so few would seldom be in the same ones by chance
// Between the sizes that two readers call for. Each has its own strong directions, and may
// saturate.
#define MOST_RATIO 6.0
// Of the other's squared error, once a solution is applied. The true one leaves only rounding.
#define MOST_LEFT 0.2
// A solution may be another than the true one, as for a sine. It is not, if its slopes are this
// near those that it started from, and the budget leaves as little open; both as shares of its
// square.
#define MOST_DOUBT 0.01
// One that may be still gives this share of the other's errors their sign. By chance it is a half.
#define LEAST_SIGNS_PREDICTED 0.6

enum { SECANT_STEPS = 10 }; // each about doubles the digits, once it is near

// One of the two spans.
typedef struct Reader {
    Arena *arena;
    Span *span;
    const Value *shared;
    const double *shift; // of the shared value's elements, in the replay that is under way
    int64_t size, width; // of the shared value, and of its rows; 0 until it has been computed
    int64_t parts;       // of the shared value; 0 if it cannot be followed
    int64_t count;       // of its own elements, for each of which these have
    int64_t *source;     // the part that reaches it,
    double *exact, *error, *variance; // its value, the capture less that, its budget,
    double *slope;                    // and its answer to a nudge
} Reader;

static double *new_doubles(const Reader *reader, int64_t count)
{
    return NEW_ARRAY(reader->arena, double, (size_t)count);
}

static void apply_shift(void *context, Eval *e, LoweringCall *invoked)
{
    Reader *reader = context;
    if (invoked->lowering != LOWERING_NODE ||
        ((const Call *)invoked->parameters)->node->outputs.items[0] != reader->shared)
        return;
    Tensor **x = invoked->operands[0];
    const Shape *shape = t_shape(*x);
    if (eval_failed(e) || !t_is_float(*x) || shape_count(shape) > MOST_ELEMENTS_FOR_AN_ECHO)
        return;
    reader->size = shape_count(shape);
    reader->width = shape->rank ? shape->dims[shape->rank - 1] : 1;
    Array shift = {view_packed((void *)reader->shift, DTYPE_F64, shape)};
    if (reader->shift)
        *x = t_with(e, *x, MAP(&e->record, FN_ADD, (*x)->value, expr_array(&e->record, &shift)),
                    (*x)->noise);
}

static bool read_doubles(Record *r, Expr *x, double *elements)
{
    View view;
    if (!x->is_float || !record_fetch(r, x, &view))
        return false;
    view_pack(&view, DTYPE_F64, elements);
    return true;
}

// How each of its elements moves with the shared value so shifted. With no shift, it reads the
// exact values and their budget.
static bool replay_with(Reader *reader, const double *shift, double *moves)
{
    Rules rules = reader->span->rules;
    rules.thorough = !shift;
    rules.hook = &(Hook){apply_shift, reader};
    reader->shift = shift;
    Trial trial;
    trial_replay(&trial, reader->span, rules);
    Record *r = &trial.eval.record;
    bool done =
        trial.done && trial.captured->is_float && read_doubles(r, trial.exact, moves) &&
        (shift || !trial.variance ||
         read_doubles(r, expr_broadcast(r, trial.variance, &trial.exact->shape), reader->variance));
    trial_end(&trial);
    for (int64_t i = 0; shift && i < reader->count; i++)
        moves[i] = isfinite(moves[i] - reader->exact[i]) ? moves[i] - reader->exact[i] : 0;
    return done && reader->size;
}

// A coin for each number, with no period that a layout could share. Those of 0 and 1 differ.
static bool toss(int64_t number)
{
    return (uint64_t)number * (uint64_t)number * 0x9E3779B97F4A7C15U >> 63;
}

// Nudges half of the parts, and then the others. False if an element answers to both. Where some do
// not answer in the order of the parts, as after a transposition, each bit of their sources is
// asked for.
static bool find_sources(Reader *reader, int64_t parts)
{
    int64_t own = reader->size / parts;
    double *shift = new_doubles(reader, reader->size), *moves = new_doubles(reader, reader->count);
    bool are_in_order = true;
    reader->slope = new_doubles(reader, reader->count);
    for (int half = 0; half < MIN(parts, 2); half++) {
        for (int64_t i = 0; i < reader->size; i++)
            shift[i] = toss(i / own) != half ? 0 : own > 1 && toss(i) ? -NUDGE : NUDGE;
        if (!replay_with(reader, shift, moves))
            return false;
        for (int64_t i = 0; i < reader->count; i++) {
            if (moves[i] != 0 && reader->slope[i] != 0)
                return false;
            reader->slope[i] += moves[i] / NUDGE;
            reader->source[i] = i * parts / reader->count;
            are_in_order &= moves[i] == 0 || toss(reader->source[i]) == half;
        }
    }
    for (int64_t bit = 1; !are_in_order && bit < parts; bit *= 2) {
        for (int64_t i = 0; i < reader->size; i++)
            shift[i] = !(i / own & bit) ? 0 : toss(i) ? -NUDGE : NUDGE;
        if (!replay_with(reader, shift, moves))
            return false;
        for (int64_t i = 0; i < reader->count; i++)
            reader->source[i] = (reader->source[i] & (bit - 1)) | (moves[i] != 0 ? bit : 0);
    }
    for (int64_t i = 0; i < reader->count; i++)
        if (reader->source[i] >= parts) // the bits of two parts that fell in one half
            return false;
    return true;
}

static Reader reader_of(Arena *arena, Span *span, const Value *shared)
{
    const View *captured = &span->standing->captured->view;
    Reader reader = {arena, span, shared, .count = shape_count(&captured->shape)};
    reader.source = NEW_ARRAY(arena, int64_t, (size_t)reader.count);
    reader.exact = new_doubles(&reader, reader.count);
    reader.error = new_doubles(&reader, reader.count);
    reader.variance = new_doubles(&reader, reader.count);
    if (!replay_with(&reader, NULL, reader.exact))
        return reader;
    for (int64_t i = 0; i < reader.count; i++) {
        double x = view_get(captured, i).f, error = x - reader.exact[i];
        reader.error[i] = x == reader.exact[i] || isnan(reader.exact[i]) ? 0
                          : isnan(error)                                 ? INFINITY
                                                                         : error;
    }
    const int64_t parts[] = {reader.size, reader.size / reader.width, 1};
    for (size_t i = 0; i < COUNT_OF(parts) && !reader.parts; i++)
        reader.parts = find_sources(&reader, parts[i]) ? parts[i] : 0;
    return reader;
}

static bool is_beyond_budget(const Reader *reader, int64_t i, double error)
{
    return error * error > SCORE_LIMIT * SCORE_LIMIT * reader->variance[i];
}

// Sums over the elements that one part reaches.
typedef struct Reach {
    double failed, error, variance, gain; // all but the first are of squares
} Reach;

// `parts` are no finer than its own.
static Reach *reaches_of(const Reader *reader, int64_t parts, const double *slope)
{
    Reach *reaches = NEW_ARRAY(reader->arena, Reach, (size_t)parts);
    for (int64_t i = 0; i < reader->count; i++) {
        Reach *reach = &reaches[reader->source[i] / (reader->parts / parts)];
        reach->failed += is_beyond_budget(reader, i, reader->error[i]);
        reach->error += reader->error[i] * reader->error[i];
        reach->variance += isfinite(reader->variance[i]) ? reader->variance[i] : 0;
        reach->gain += slope[i] * slope[i];
    }
    return reaches;
}

// Whether it fails in far fewer places than even one wrong element of each of those rows would make
// it.
static bool is_too_confined(Reader *reader)
{
    if (reader->parts != reader->size / reader->width)
        return false;
    double *shift = new_doubles(reader, reader->size), *moves = new_doubles(reader, reader->count);
    for (int64_t row = 0; row < reader->parts; row++)
        shift[row * reader->width + row % reader->width] = NUDGE;
    if (!replay_with(reader, shift, moves))
        return false;
    const Reach *rows = reaches_of(reader, reader->parts, moves);
    double failed = 0, due = 0;
    for (int64_t i = 0; i < reader->count; i++) {
        const Reach *row = &rows[reader->source[i]];
        failed += is_beyond_budget(reader, i, reader->error[i]);
        due += row->failed > 0 && isfinite(row->error) &&
               is_beyond_budget(reader, i, moves[i] * sqrt(row->error / row->gain) / MOST_RATIO);
    }
    return failed < FEW_PARTS * due;
}

// Whether most of the failures of each are in parts where the other bears them out. A few wrong
// parts may have been anything.
static bool sizes_agree(const Reader readers[static 2], bool *are_few)
{
    int64_t parts = MIN(readers[0].parts, readers[1].parts), wrong = 0;
    const Reach *reaches[] = {reaches_of(&readers[0], parts, readers[0].slope),
                              reaches_of(&readers[1], parts, readers[1].slope)};
    for (int64_t part = 0; part < parts; part++)
        wrong += reaches[0][part].failed + reaches[1][part].failed > 0;
    *are_few = (double)wrong <= FEW_PARTS * (double)parts;
    for (int side = 0; side < 2; side++) {
        double balance = 0;
        for (int64_t part = 0; part < parts; part++) {
            Reach own = reaches[side][part], other = reaches[!side][part];
            double most = (other.error + SCORE_LIMIT * SCORE_LIMIT * other.variance) / other.gain;
            bool may_be_anything = *are_few || isinf(own.error) || own.gain == 0;
            bool is_borne_out = (may_be_anything && other.failed > 0) ||
                                !(own.error / own.gain > MOST_RATIO * MOST_RATIO * most);
            balance += is_borne_out ? own.failed : -own.failed;
        }
        if (balance < 0)
            return false;
    }
    return true;
}

// The shift that gives the capture, by the secant method, for all elements at once. The more a
// slope has changed on the way, the likelier another solution is.
static double *solve(Reader *reader, bool *is_sure)
{
    assert(reader->parts == reader->size);
    size_t bytes = (size_t)reader->count * sizeof(double);
    double *best = new_doubles(reader, reader->size), *tried = new_doubles(reader, reader->size),
           *moves = new_doubles(reader, reader->count),
           *left = arena_copy(reader->arena, reader->error, bytes),
           *slope = arena_copy(reader->arena, reader->slope, bytes);
    for (int step = 0; step <= SECANT_STEPS && (!step || replay_with(reader, tried, moves)); step++)
        for (int64_t i = 0; i < reader->count; i++) {
            int64_t at = reader->source[i];
            double error = reader->error[i] - moves[i];
            if (step && !(fabs(error) < fabs(left[i]))) {
                tried[at] = (tried[at] + best[at]) / 2;
                continue;
            }
            slope[i] = step ? (left[i] - error) / (tried[at] - best[at]) : slope[i];
            left[i] = error;
            best[at] = tried[at];
            // To solve for an error that may be only rounding would blow that up where the curve is
            // flat.
            if (isfinite(error / slope[i]) && is_beyond_budget(reader, i, 2 * reader->error[i]))
                tried[at] += error / slope[i];
        }
    double size = 0, doubt = 0;
    for (int64_t i = 0; i < reader->count; i++) {
        double shift = best[reader->source[i]];
        size += shift * shift;
        doubt += pow(shift * (reader->slope[i] / slope[i] - 1), 2) +
                 (reader->variance[i] + left[i] * left[i]) / pow(reader->slope[i], 2);
    }
    *is_sure = reader->count == reader->size && doubt < MOST_DOUBT * size;
    return best;
}

// A curve that rises and falls may have turned on the way to an error as large as its values, and
// the nearest solution is then nothing to go by.
static bool may_have_turned(const Reader *reader)
{
    double errors = 0, values = 0, least = 0, most = 0;
    for (int64_t i = 0; i < reader->count; i++) {
        errors += reader->error[i] * reader->error[i];
        values += reader->exact[i] * reader->exact[i];
        least = fmin(least, reader->slope[i]);
        most = fmax(most, reader->slope[i]);
    }
    return least < 0 && most > 0 && 2 * errors > values;
}

// How far the solution for one reader, if it has one, predicts the errors of the other.
static Kinship predicts(Reader *reader, Reader *other)
{
    double *moves = new_doubles(other, other->count), before = 0, after = 0, moved = 0, along = 0;
    bool is_sure = false;
    if (reader->parts != reader->size || reader->count > reader->size ||
        !replay_with(other, solve(reader, &is_sure), moves))
        return KINSHIP_UNKNOWN;
    for (int64_t i = 0; i < other->count; i++) {
        before += pow(other->error[i], 2);
        after += pow(other->error[i] - moves[i], 2);
        moved += moves[i] != 0;
        along += other->error[i] * moves[i] > 0;
    }
    if (after < MOST_LEFT * before)
        return KINSHIP_SHOWN;
    if (!is_sure && along > LEAST_SIGNS_PREDICTED * moved)
        return KINSHIP_LIKELY;
    return isinf(before) || (!is_sure && (!moved || may_have_turned(reader))) ? KINSHIP_UNKNOWN
                                                                              : KINSHIP_NONE;
}

static Kinship kinship_of_readers(Reader readers[static 2], Sharing sharing)
{
    if (is_too_confined(&readers[0]) || is_too_confined(&readers[1]))
        return KINSHIP_NONE;
    Kinship solved = KINSHIP_UNKNOWN;
    for (int side = 0; side < 2 && sharing != SHARES_SEVERAL && solved != KINSHIP_SHOWN; side++) {
        Kinship own = predicts(&readers[side], &readers[!side]);
        solved = MAX(solved, own);
    }
    bool are_few, agree = sizes_agree(readers, &are_few);
    bool is_likely = are_few || solved == KINSHIP_LIKELY ||
                     (solved == KINSHIP_UNKNOWN && sharing != SHARES_A_CAST);
    return solved == KINSHIP_SHOWN ? solved : agree && is_likely ? KINSHIP_LIKELY : KINSHIP_NONE;
}

Kinship kinship_of(Span *earlier, Span *later, const Value *shared, Sharing sharing)
{
    Frame *frame = &later->replayer->frame;
    assert(!standing_of(later->replayer, shared)->captured);
    const Backend *backend = frame->backend;
    frame->backend = backend_host(backend);
    Arena arena = {0};
    Reader readers[] = {reader_of(&arena, earlier, shared), reader_of(&arena, later, shared)};
    Kinship kinship = readers[0].parts && readers[1].parts ? kinship_of_readers(readers, sharing)
                                                           : KINSHIP_UNKNOWN;
    arena_free(&arena);
    frame->backend = backend;
    return kinship;
}
