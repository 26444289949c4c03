// Non-maximum suppression. Its ties are equal scores, and scores and overlaps that are within their
// noise of each other or of a threshold. Each decides which later boxes are kept, so the allowed
// answers are not listed. One that is offered is checked.
#include "runtime/ops/math/selection.h"
#include "runtime/tensor/noise.h"
#include "runtime/tensor/ties.h"

#include <stdlib.h>

// The roundings between the corners and their intersection over union, as its deviation in units.
enum { OVERLAP_DEVIATION = 2 };

typedef struct Box {
    double low[2], high[2];
    double blur; // how far noise may have moved an edge
} Box;

enum { ROW = 3 }; // image, class and box

// How a doubt is resolved: so that a box is least likely to be kept, as computed, or most likely.
typedef enum Lean { AGAINST = -1, EXACTLY, FOR } Lean;

typedef struct Scored {
    Dim box;
    double low; // the least that its score may be
} Scored;

typedef struct Suppressor {
    Eval *e;
    Suppression spec;
    Format working;
    Dim classes, count; // the second, of the boxes in an image
    View corners, blurs;
    View scores, reaches;
    double threshold, threshold_reach;

    Dim list;      // the image and class in hand
    VEC(Box) kept; // for those
    VEC(Dim) rows;
    bool has_tie;
} Suppressor;

static Tensor *as_corners(Eval *e, Tensor *boxes)
{
    Tensor *centre = t_slice(e, boxes, 2, 0, 2, 1),
           *half = t_mul(e, t_slice(e, boxes, 2, 2, 2, 1), t_scalar(e, 0.5));
    return t_finish(
        e, t_concat(e, (Tensor *[]){t_sub(e, centre, half), t_add(e, centre, half)}, 2, 2));
}

static Box box_at(const Suppressor *s, Dim place)
{
    Box box = {.blur = view_get(&s->blurs, place).f};
    for (int axis = 0; axis < 2; axis++) {
        double a = view_get(&s->corners, 4 * place + axis).f,
               b = view_get(&s->corners, 4 * place + 2 + axis).f;
        box.low[axis] = fmin(a, b);
        box.high[axis] = fmax(a, b);
        box.blur = isunordered(a, b) && eval_has_budget(s->e) ? NAN : box.blur;
    }
    return box;
}

// Intersection over union: the least that noise allows for a `side` of -1, and the most for 1.
static double overlap_of(const Suppressor *s, const Box *a, const Box *b, int side)
{
    double growth = side ? 2 * side * fmax(a->blur, b->blur) : 0, shared = 1, areas[] = {1, 1};
    for (int axis = 0; axis < 2; axis++) {
        shared *=
            fmax(fmin(a->high[axis], b->high[axis]) - fmax(a->low[axis], b->low[axis]) + growth, 0);
        areas[0] *= fmax(a->high[axis] - a->low[axis] - growth, 0);
        areas[1] *= fmax(b->high[axis] - b->low[axis] - growth, 0);
    }
    double ratio = shared > 0 ? shared / fmax(areas[0] + areas[1] - shared, shared) : 0;
    ratio *= 1 + side * SCORE_LIMIT * OVERLAP_DEVIATION * format_unit(s->working);
    return fmin(round_to_float(ratio, s->working.range), 1);
}

static Box box_in_list(const Suppressor *s, Dim box)
{
    return box_at(s, s->list / s->classes * s->count + box);
}

static double score_of(const Suppressor *s, Dim box, Lean lean)
{
    Dim place = s->list * s->count + box;
    return view_get(&s->scores, place).f + lean * view_get(&s->reaches, place).f;
}

// Whether it passes the threshold, and no box that has been kept suppresses it.
static bool survives(const Suppressor *s, Dim box, Lean lean)
{
    if (s->spec.threshold && !(score_of(s, box, lean) > s->threshold - lean * s->threshold_reach))
        return false;
    Box own = box_in_list(s, box);
    EACH (better, s->kept)
        if (overlap_of(s, better, &own, -lean) > s->spec.overlap)
            return false;
    return true;
}

static void keep(Suppressor *s, Dim box)
{
    Arena *arena = &s->e->record.arena;
    Box own = box_in_list(s, box);
    PUSH(arena, s->kept, own);
    PUSH(arena, s->rows, s->list / s->classes);
    PUSH(arena, s->rows, s->list % s->classes);
    PUSH(arena, s->rows, box);
}

static bool is_full(const Suppressor *s)
{
    return (Dim)s->kept.count >= s->spec.limit;
}

// `order` has the boxes of all lists, best first.
static void suppress_list(Suppressor *s, const View *order, double *best_after)
{
    Dim first = s->list * s->count;
    best_after[s->count - 1] = -INFINITY;
    for (Dim rank = s->count - 1; rank > 0; rank--)
        best_after[rank - 1] =
            fmax(best_after[rank], score_of(s, view_get(order, first + rank).i, FOR));
    s->kept.count = 0;
    for (Dim rank = 0; rank < s->count && !is_full(s); rank++) {
        Dim box = view_get(order, first + rank).i;
        if (!isfinite(box_in_list(s, box).blur) ||
            !isfinite(view_get(&s->reaches, first + box).f) ||
            (eval_has_budget(s->e) && isnan(score_of(s, box, EXACTLY))))
            eval_undetermined(s->e, "a box or its score cannot be judged");
        if (!survives(s, box, eval_has_budget(s->e) ? FOR : EXACTLY))
            continue;
        bool is_sure = !eval_has_budget(s->e) || survives(s, box, AGAINST);
        s->has_tie |= !is_sure || score_of(s, box, AGAINST) <= best_after[rank];
        if (is_sure || survives(s, box, EXACTLY))
            keep(s, box);
    }
}

static void suppress_all(Suppressor *s, Tensor *scores, Dim lists, bool prefers_last)
{
    Eval *e = s->e;
    Record *r = &e->record;
    Expr *keys =
        prefers_last ? scores->value : expr_slice(r, scores->value, 2, s->count - 1, s->count, -1);
    Expr *places = expr_slice(r, expr_sort_order(r, keys), 2, s->count - 1, s->count, -1);
    if (!prefers_last)
        places = MAP(r, FN_INT_SUB, expr_int(r, s->count - 1), places);
    View order;
    double *best_after = NEW_ARRAY(&r->arena, double, (size_t)s->count);
    s->rows.count = 0;
    if (record_fetch(r, places, &order))
        for (s->list = 0; s->list < lists && !eval_failed(e); s->list++)
            suppress_list(s, &order, best_after);
}

static int best_first(const void *first, const void *second)
{
    const Scored *a = first, *b = second;
    return cell_precedes(float_cell(a->low), float_cell(b->low), true) -
           cell_precedes(float_cell(b->low), float_cell(a->low), true);
}

// The rows that are offered as the answer, and how many of them have been accepted.
typedef struct Offer {
    const View *rows;
    Dim width, count, accepted;
} Offer;

// -1 if the next row is not of the list in hand.
static Dim next_offered(const Suppressor *s, const Offer *offer)
{
    Dim end = (offer->accepted + 1) * offer->width;
    if (offer->accepted == offer->count ||
        (offer->width == ROW && (tie_wish_at(offer->rows, end - ROW) != s->list / s->classes ||
                                 tie_wish_at(offer->rows, end - ROW + 1) != s->list % s->classes)))
        return -1;
    return tie_wish_at(offer->rows, end - 1);
}

// A box may come next if it may survive, and no box that must survive is surely better.
static bool accept_list(Suppressor *s, Offer *offer, Scored *ranked, bool *is_kept)
{
    for (Dim box = 0; box < s->count; box++) {
        ranked[box] = (Scored){box, score_of(s, box, AGAINST)};
        is_kept[box] = false;
    }
    qsort(ranked, (size_t)s->count, sizeof *ranked, best_first);
    s->kept.count = 0;
    for (const Scored *due = ranked, *end = ranked + s->count; !is_full(s); offer->accepted++) {
        while (due < end && (is_kept[due->box] || !survives(s, due->box, AGAINST)))
            due++;
        Dim box = next_offered(s, offer);
        if (box < 0)
            return due == end;
        if (box >= s->count || is_kept[box] || !survives(s, box, FOR) ||
            (due < end && score_of(s, box, FOR) < due->low))
            return false;
        is_kept[box] = true;
        keep(s, box);
    }
    return true;
}

static bool accept(Suppressor *s, const View *rows, Dim lists)
{
    Arena *arena = &s->e->record.arena;
    Dim width = rows->shape.rank == 2 && rows->shape.dims[1] == ROW ? ROW : 1;
    Offer offer = {rows, width, shape_count(&rows->shape) / width};
    Scored *ranked = NEW_ARRAY(arena, Scored, (size_t)s->count);
    bool *is_kept = NEW_ARRAY(arena, bool, (size_t)s->count), is_allowed = true;
    s->rows.count = 0;
    for (s->list = 0; s->list < lists && is_allowed; s->list++)
        is_allowed = accept_list(s, &offer, ranked, is_kept);
    return is_allowed && offer.accepted == offer.count;
}

static void settle_ties(Suppressor *s, Tensor *scores, Dim lists)
{
    Chooser *chooser = s->e->rules.chooser;
    eval_invoke(s->e, (LoweringCall){LOWERING_ORDER});
    if (!chooser || eval_failed(s->e))
        return;
    Choice choice = {.count = 2};
    Tie tie = {TIE_SELECTION,
               {2, {(Dim)s->rows.count / ROW, ROW}},
               .choices = {&choice, s->has_tie},
               .labels = s->rows.items,
               .is_one_list = lists == 1};
    chooser->choose(chooser, &tie);
    if (choice.is_unknown)
        eval_undetermined(s->e, "which boxes are kept depends on a tie");
    else if (tie.wanted ? !accept(s, tie.wanted, lists) : choice.taken)
        suppress_all(s, scores, lists, choice.taken);
}

static bool fetch_or_zeros(Eval *e, Expr *x, const Shape *shape, View *view)
{
    Record *r = &e->record;
    return record_fetch(r, expr_broadcast(r, x ? x : expr_float(r, 0), shape), view);
}

static bool fetch_boxes(Suppressor *s, Tensor *boxes)
{
    Eval *e = s->e;
    Tensor *corners = s->spec.centred ? as_corners(e, boxes) : boxes;
    Expr *noise = expr_reduce(&e->record, FN_MAX, t_noise(e, corners), 1U << 2);
    return t_fetch(e, corners, &s->corners) &&
           fetch_or_zeros(e, noise_reach(e, noise), &(Shape){3, {t_dim(e, boxes, 0), s->count, 1}},
                          &s->blurs);
}

static bool fetch_scores(Suppressor *s, Tensor *scores)
{
    Eval *e = s->e;
    Tensor *threshold = s->spec.threshold;
    if (threshold) {
        Expr *reach = noise_reach(e, t_noise(e, threshold));
        s->threshold = t_read_double(e, threshold, 0);
        s->threshold_reach = record_element(&e->record, reach, 0);
    }
    return t_fetch(e, scores, &s->scores) &&
           fetch_or_zeros(e, noise_reach(e, t_noise(e, scores)), t_shape(scores), &s->reaches);
}

Tensor *math_suppress_overlaps(Eval *e, Tensor *boxes, Tensor *scores, Suppression spec)
{
    if (t_rank(boxes) != 3 || t_rank(scores) != 3 || !t_is_float(boxes) || !t_is_float(scores) ||
        shapes_conflict(t_shape(boxes), &(Shape){3, {t_dim(e, scores, 0), t_dim(e, scores, 2), 4}}))
        return eval_fail(
            e, "it takes floats of the shapes [images,boxes,4] and [images,classes,boxes]");
    if (e->rules.mode == MODE_SHAPES)
        return t_unknown(e, DTYPE_I64, &(Shape){2, {DIM_UNKNOWN, 3}});

    Suppressor s = {e, spec, rules_working(&e->rules, boxes->dtype), t_dim(e, scores, 1),
                    t_dim(e, boxes, 1)};
    Dim lists = s.count ? t_count(e, scores, axes_from(0, 2)) : 0;
    if (lists && fetch_boxes(&s, boxes) && fetch_scores(&s, scores)) {
        suppress_all(&s, scores, lists, false);
        settle_ties(&s, scores, lists);
    }
    return t_split_axis(e, t_ints(e, (Ints){(int)s.rows.count, s.rows.items}), 0,
                        (Dim)s.rows.count / ROW, ROW);
}
