// Non-maximum suppression.
#include "runtime/ops/math/ordering.h"
#include "runtime/ops/math/selection.h"
#include "runtime/tensor/noise.h"

// The roundings between the corners and their intersection over union, as its deviation in units.
enum { OVERLAP_DEVIATION = 2 };

typedef struct Box {
    double low[2], high[2];
    double blur; // how far noise may have moved an edge
} Box;

typedef struct Suppressor {
    Eval *e;
    Suppression spec;
    Format working;
    Dim count; // of the boxes in an image
    View corners, blurs;
    View order, passes, doubts; // by rank. A doubt is a tie in the order or with the threshold
    VEC(Box) kept;              // for the class in hand
    VEC(Dim) rows;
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

static bool is_suppressed(const Suppressor *s, const Box *box, int side)
{
    EACH (better, s->kept)
        if (overlap_of(s, better, box, side) > s->spec.overlap)
            return true;
    return false;
}

static void suppress_class(Suppressor *s, Dim image, Dim category, Dim first_rank)
{
    Eval *e = s->e;
    int side = eval_has_budget(e);
    s->kept.count = 0;
    for (Dim rank = first_rank; rank < first_rank + s->count && (Dim)s->kept.count < s->spec.limit;
         rank++) {
        Dim place = view_get(&s->order, rank).i;
        Box box = box_at(s, image * s->count + place);
        bool is_sure = view_get(&s->doubts, rank).f == 0 && isfinite(box.blur);
        if (!view_get(&s->passes, rank).i || (isfinite(box.blur) && is_suppressed(s, &box, -side)))
            continue;
        if (!is_sure || (side && is_suppressed(s, &box, side))) {
            eval_unsupported(e, "which boxes are kept depends on a tie");
            return;
        }
        PUSH(&e->record.arena, s->kept, box);
        PUSH(&e->record.arena, s->rows, image);
        PUSH(&e->record.arena, s->rows, category);
        PUSH(&e->record.arena, s->rows, place);
    }
}

static bool fetch_or_zeros(Eval *e, Expr *x, const Shape *shape, View *view)
{
    Record *r = &e->record;
    return t_fetch(e, t_exact(e, expr_broadcast(r, x ? x : expr_float(r, 0), shape), DTYPE_F64),
                   view);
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

// A score that ties with the threshold passes, with a doubt.
static bool fetch_ranks(Suppressor *s, Tensor *scores)
{
    Eval *e = s->e;
    Record *r = &e->record;
    Ranked best = math_rank(e, scores, (Ranking){2, s->count, .descending = true});
    Tensor *passes = s->spec.threshold ? t_less(e, s->spec.threshold, best.values)
                                       : t_full(e, DTYPE_BOOL, t_shape(scores), 1);
    if (passes->noise)
        passes->value = MAP(r, FN_SELECT, MAP(r, FN_EQUAL, passes->noise, expr_float(r, 0)),
                            passes->value, expr_int(r, 1));
    return t_fetch(e, best.places, &s->order) && t_fetch(e, passes, &s->passes) &&
           fetch_or_zeros(e, noise_add(e, best.places->noise, passes->noise), t_shape(scores),
                          &s->doubts);
}

Tensor *math_suppress_overlaps(Eval *e, Tensor *boxes, Tensor *scores, Suppression spec)
{
    if (t_rank(boxes) != 3 || t_rank(scores) != 3 || !t_is_float(boxes) || !t_is_float(scores) ||
        shapes_conflict(t_shape(boxes), &(Shape){3, {t_dim(e, scores, 0), t_dim(e, scores, 2), 4}}))
        return eval_fail(
            e, "it takes floats of the shapes [images,boxes,4] and [images,classes,boxes]");
    if (e->rules.mode == MODE_SHAPES)
        return t_unknown(e, DTYPE_I64, &(Shape){2, {DIM_UNKNOWN, 3}});

    Suppressor s = {e, spec, rules_working(&e->rules, boxes->dtype), t_dim(e, boxes, 1)};
    Dim classes = t_dim(e, scores, 1), lists = s.count ? t_count(e, scores, axes_from(0, 2)) : 0;
    if (fetch_boxes(&s, boxes) && fetch_ranks(&s, scores))
        for (Dim i = 0; i < lists && !eval_failed(e); i++)
            suppress_class(&s, i / classes, i % classes, i * s.count);
    return t_split_axis(e, t_ints(e, (Ints){(int)s.rows.count, s.rows.items}), 0,
                        (Dim)s.rows.count / 3, 3);
}
