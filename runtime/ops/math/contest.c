// Each element lies somewhere in an interval, and must come before those whose intervals lie wholly
// above its own. Any order that keeps to this is allowed. This runs on the host, and only when a
// chooser asks.
#include "runtime/ops/math/contest.h"

#include "runtime/tensor/noise.h"
#include "runtime/tensor/ties.h"

#include <stdlib.h>

enum { ELEMENTS_AT_ONCE = 1 << 22 }; // so that a large tensor need never be whole

// A point on the scale of all dtypes, in either direction. `turn` orders equals that keep their
// order.
typedef struct Level {
    int64_t key, turn;
} Level;

typedef struct Entrant {
    Level low, exact, high;
    int64_t label;
    bool is_placed, is_wished;
} Entrant;

// A row that has a tie.
typedef struct Heat {
    int64_t row;
    size_t first,
        count; // of the entrants that may come within the leading ranks, in their own order
} Heat;

typedef struct Standings {
    Tie tie; // is first, so that `grant` can find the rest
    Arena *arena;
    Contest contest;
    int64_t width, ranks;
    bool keeps_equals;
    VEC(Entrant) entrants;
    VEC(int64_t) labels; // theirs
    VEC(Heat) heats;
} Standings;

static int compare_levels(Level a, Level b)
{
    return a.key != b.key ? (a.key > b.key) - (a.key < b.key)
                          : (a.turn > b.turn) - (a.turn < b.turn);
}

static int by_exact(const void *a, const void *b)
{
    return compare_levels((*(Entrant *const *)a)->exact, (*(Entrant *const *)b)->exact);
}

static int by_low(const void *a, const void *b)
{
    int order = compare_levels((*(Entrant *const *)a)->low, (*(Entrant *const *)b)->low);
    return order ? order : by_exact(a, b);
}

static int by_high(const void *a, const void *b)
{
    int order = compare_levels((*(Entrant *const *)a)->high, (*(Entrant *const *)b)->high);
    return order ? order : by_exact(a, b);
}

static int by_label(const void *a, const void *b)
{
    int64_t x = (*(Entrant *const *)a)->label, y = (*(Entrant *const *)b)->label;
    return (x > y) - (x < y);
}

static Entrant **sorted(Arena *arena, Entrant *entrants, size_t count,
                        int (*compare)(const void *, const void *))
{
    Entrant **order = NEW_ARRAY(arena, Entrant *, count);
    for (size_t i = 0; i < count; i++)
        order[i] = &entrants[i];
    qsort((void *)order, count, sizeof *order, compare);
    return order;
}

static bool may_precede(const Entrant *a, const Entrant *b)
{
    return compare_levels(a->low, b->high) <= 0;
}

// An integer that orders as the float does.
static int64_t key_of(double x)
{
    int64_t magnitude = isnan(x) ? INT64_MAX : float_cell(fabs(x)).i;
    return x < 0 ? -magnitude : magnitude;
}

// Finding the options.

typedef struct Block {
    View keys, noise, labels; // the last two may have no base
} Block;

static double noise_at(const Block *block, int64_t at)
{
    double noise = block->noise.base ? view_get(&block->noise, at).f : 0;
    return is_finite(noise) ? noise : 0; // such a row cannot be judged in any order
}

static Entrant entrant_at(const Standings *s, const Block *block, int64_t at, double noise)
{
    Cell key = view_get(&block->keys, at);
    int64_t turn = at % s->width, keys[] = {key.i, key.i, key.i};
    for (int i = 0; i < 3 && t_is_float(s->contest.keys); i++)
        keys[i] = key_of(key.f + (i - 1) * SCORE_LIMIT * sqrt(noise));
    bool falls = s->contest.descending, is_free = noise > 0 || s->contest.promise != PROMISE_STABLE;
    return (Entrant){{falls ? ~keys[2] : keys[0], is_free ? -1 : turn},
                     {falls ? ~keys[1] : keys[1], turn},
                     {falls ? ~keys[0] : keys[2], is_free ? s->width : turn},
                     block->labels.base ? view_get(&block->labels, at).i : turn};
}

// The keys that could win a row of floats lie in this range, which spares a long row most of the
// work.
typedef struct Window {
    double low, high;
} Window;

static Window window_of_winners(const Standings *s, const Block *block, int64_t start)
{
    double sign = s->contest.descending ? 1 : -1, best = -INFINITY, noise = 0;
    for (int64_t at = start; at < start + s->width; at++) {
        double key = sign * view_get(&block->keys, at).f;
        best = key > best ? key : best;
        noise = MAX(noise, noise_at(block, at));
    }
    double reach = SCORE_LIMIT * sqrt(2 * noise);
    return (Window){sign * best - reach, sign * best + reach};
}

// For one rank only the distance from the winner counts, and two errors add as their variances do.
static size_t read_row(const Standings *s, const Block *block, int64_t start, Entrant *row)
{
    size_t count = 0, best = 0;
    bool has_window = s->ranks == 1 && t_is_float(s->contest.keys);
    Window window = has_window ? window_of_winners(s, block, start) : (Window){0};
    for (int64_t at = start; at < start + s->width; at++) {
        double key = has_window ? view_get(&block->keys, at).f : 0;
        if (key < window.low || key > window.high) // so a NaN stays in
            continue;
        row[count] = entrant_at(s, block, at, s->ranks == 1 ? 0 : noise_at(block, at));
        if (row[count].label < 0)
            continue;
        best = compare_levels(row[count].exact, row[best].exact) < 0 ? count : best;
        count++;
    }
    for (size_t i = 0; i < count && s->ranks == 1 && block->noise.base; i++) {
        int64_t at = start + row[i].exact.turn;
        if (i != best)
            row[i] = entrant_at(
                s, block, at, noise_at(block, at) + noise_at(block, start + row[best].exact.turn));
    }
    return count;
}

// Moves to the front those that may come within the leading ranks, and counts them.
static size_t keep_contenders(const Standings *s, Arena *scratch, Entrant *row, size_t count)
{
    Entrant last = s->ranks > 1 ? *sorted(scratch, row, count, by_high)[s->ranks - 1] : row[0];
    for (size_t i = 0; i < count && s->ranks == 1; i++)
        last = compare_levels(row[i].high, last.high) < 0 ? row[i] : last;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (may_precede(&row[i], &last))
            row[kept++] = row[i];
    return kept;
}

static void make_equals_exact(Entrant **own, size_t count)
{
    for (size_t i = 1; i < count; i++)
        for (size_t j = i - 1; j <= i && own[i - 1]->exact.key == own[i]->exact.key; j++)
            own[j]->low = own[j]->high = own[j]->exact;
}

// A rank's options run from the first entrant that may stand there to the last. So they hold all
// that are allowed, and `grant` refuses the rest.
static void list_options(Standings *s, Arena *scratch, int64_t row, Entrant *entrants, size_t count)
{
    Entrant **own = sorted(scratch, entrants, count, by_exact);
    if (s->keeps_equals)
        make_equals_exact(own, count);
    Entrant **lows = sorted(scratch, entrants, count, by_low),
            **highs = sorted(scratch, entrants, count, by_high);
    size_t *ends = NEW_ARRAY(scratch, size_t, (size_t)s->ranks), before = s->tie.choices.count;
    bool is_sorted = s->contest.promise != PROMISE_NONE;
    for (size_t rank = (size_t)s->ranks, end = count; rank-- > 0; ends[rank] = end)
        while (is_sorted && !may_precede(own[end - 1], highs[rank]))
            end--;
    for (size_t rank = 0, first = 0; rank < (size_t)s->ranks; rank++) {
        while (is_sorted && !may_precede(lows[rank], own[first]))
            first++;
        int64_t options = (int64_t)(ends[rank] - first);
        if (options < 2)
            continue;
        PUSH(s->arena, s->tie.choices,
             ((Choice){row * s->ranks + (int64_t)rank, (int64_t)(s->entrants.count + first),
                       options, (int64_t)(rank - first), own[rank]->label}));
        s->tie.vague += (is_sorted || options > s->ranks) && options > MAX(2, s->width / 2) &&
                        own[first]->exact.key != own[ends[rank] - 1]->exact.key;
    }
    if (s->tie.choices.count == before)
        return;
    PUSH(s->arena, s->heats, ((Heat){row, s->entrants.count, count}));
    for (size_t i = 0; i < count; i++) {
        PUSH(s->arena, s->entrants, *own[i]);
        PUSH(s->arena, s->labels, own[i]->label);
    }
}

static bool fetch_rows(Eval *e, Expr *x, Dim rows, Dim width, Dim first, Dim count, View *view)
{
    Record *r = &e->record;
    x = expr_slice(r, expr_reshape(r, x, &(Shape){2, {rows, width}}), 0, first, count, 1);
    if (x && record_fetch(r, x, view))
        *view = view_coalesced(*view);
    return !eval_failed(e);
}

static void list_rows(Eval *e, Standings *s)
{
    const Tensor *keys = s->contest.keys;
    Expr *ordered = order_key(e, keys->dtype, keys->value),
         *noise = t_is_float(keys) ? t_noise(e, keys) : NULL;
    Dim rows = shape_count(t_shape(keys)) / s->width, step = MAX(ELEMENTS_AT_ONCE / s->width, 1);
    Entrant *entrants = NEW_ARRAY(s->arena, Entrant, (size_t)s->width);
    for (Dim first = 0; first < rows; first += step) {
        Block block = {0};
        Dim count = MIN(step, rows - first);
        if (!fetch_rows(e, ordered, rows, s->width, first, count, &block.keys) ||
            !fetch_rows(e, noise, rows, s->width, first, count, &block.noise) ||
            !fetch_rows(e, s->contest.labels, rows, s->width, first, count, &block.labels))
            return;
        for (Dim row = 0; row < count; row++) {
            Arena scratch = {0};
            size_t entered = read_row(s, &block, row * s->width, entrants);
            size_t contenders = entered ? keep_contenders(s, &scratch, entrants, entered) : 0;
            if (contenders > 1)
                list_options(s, &scratch, first + row, entrants, contenders);
            arena_free(&scratch);
        }
    }
}

// Granting wishes.

typedef struct Field {
    Entrant **lows, **highs;
    size_t count;
    size_t waiting, spare, wished; // before these, no entrant is of that kind and unplaced
} Field;

static bool may_come_next(Field *f, const Entrant *entrant)
{
    while (f->highs[f->waiting]->is_placed)
        f->waiting++;
    return entrant && !entrant->is_placed && may_precede(entrant, f->highs[f->waiting]);
}

// For a rank that has no wish. The one with the lowest upper end keeps the most others waiting.
static Entrant *most_urgent(Field *f)
{
    while (f->spare < f->count && (f->highs[f->spare]->is_placed || f->highs[f->spare]->is_wished))
        f->spare++;
    for (size_t i = f->spare; i < f->count; i++)
        if (!f->highs[i]->is_wished && may_come_next(f, f->highs[i]))
            return f->highs[i];
    return f->highs[f->waiting];
}

static Entrant *earliest_wished(Field *f)
{
    while (f->wished < f->count &&
           (f->lows[f->wished]->is_placed || !f->lows[f->wished]->is_wished))
        f->wished++;
    return f->wished < f->count ? f->lows[f->wished] : NULL;
}

// Those that were wished for go where they were, and the others fill the gaps.
static void rearrange(Entrant **ranked, Entrant **wishes, int64_t ranks)
{
    for (int64_t rank = 0, next = 0; rank < ranks; rank++) {
        if (wishes[rank] && wishes[rank]->is_placed)
            continue;
        while (ranked[next]->is_wished)
            next++;
        wishes[rank] = ranked[next++];
    }
}

// Replaces each wish, which may be NULL, by the entrant that gets the rank.
static void run_heat(const Standings *s, Arena *scratch, Entrant *entrants, size_t count,
                     Entrant **wishes)
{
    Field f = {sorted(scratch, entrants, count, by_low), sorted(scratch, entrants, count, by_high),
               count};
    bool is_sorted = s->contest.promise != PROMISE_NONE;
    Entrant **ranked = is_sorted ? wishes : NEW_ARRAY(scratch, Entrant *, (size_t)s->ranks);
    for (int64_t rank = 0; rank < s->ranks; rank++) {
        Entrant *wish = is_sorted ? wishes[rank] : earliest_wished(&f);
        ranked[rank] = may_come_next(&f, wish) ? wish : most_urgent(&f);
        ranked[rank]->is_placed = true;
        if (is_sorted && wish && wish != ranked[rank]) { // it is free for a later rank
            wish->is_wished = false;
            f.spare = f.waiting;
        }
    }
    if (!is_sorted)
        rearrange(ranked, wishes, s->ranks);
}

static void grant(Tie *tie)
{
    Standings *s = (Standings *)tie;
    Choice *choice = tie->choices.items;
    EACH (heat, s->heats) {
        const Choice *end = tie->choices.items + tie->choices.count;
        Arena scratch = {0};
        Entrant *entrants =
            arena_copy(&scratch, s->entrants.items + heat->first, heat->count * sizeof *entrants);
        Entrant **labelled = sorted(&scratch, entrants, heat->count, by_label),
                **wishes = NEW_ARRAY(&scratch, Entrant *, (size_t)s->ranks);
        Choice *first = choice;
        for (; choice < end && choice->place / s->ranks == heat->row; choice++) {
            const Entrant *sought = &(Entrant){.label = choice->taken};
            Entrant **found = (Entrant **)bsearch((const void *)&sought, (void *)labelled,
                                                  heat->count, sizeof *labelled, by_label);
            if (found && !(*found)->is_wished) {
                wishes[choice->place % s->ranks] = *found;
                (*found)->is_wished = true;
            }
        }
        run_heat(s, &scratch, entrants, heat->count, wishes);
        for (; first < choice; first++)
            first->taken = wishes[first->place % s->ranks]->label;
        arena_free(&scratch);
    }
}

Tensor *math_contest(Eval *e, Tensor *own, Contest contest)
{
    Chooser *chooser = e->rules.chooser;
    eval_invoke(e, (LoweringCall){LOWERING_ORDER});
    if (!chooser || (chooser->only_unsorted && contest.promise != PROMISE_NONE) || eval_failed(e) ||
        shape_count(t_shape(own)) == 0)
        return own;
    Standings s = {{TIE_ORDER, *t_shape(own), contest.axis, .grant = grant},
                   &e->record.arena,
                   contest,
                   t_dim(e, contest.keys, -1),
                   t_dim(e, own, -1),
                   chooser->keeps_equals && contest.promise == PROMISE_STABLE};
    list_rows(e, &s);
    s.tie.labels = s.labels.items;
    chooser->choose(chooser, &s.tie);
    return tie_answer(e, &s.tie, own);
}
