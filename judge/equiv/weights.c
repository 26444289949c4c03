// Weights that the two graphs have nearly alike. A region may agree although B's weight is A's with
// a few elements changed, if the inputs never reach those. It is then unchecked, and not ok.
#include "judge/equiv/trial.h"
#include "runtime/tensor/noise.h"

static Format coarser_of(const View *a, const View *b)
{
    return format_coarser(format_of(a->dtype), format_of(b->dtype));
}

bool weights_agree(Pairing *p, const View *a, const View *b, double tolerance)
{
    if (!shapes_equal(&a->shape, &b->shape) || dtype_is_float(a->dtype) != dtype_is_float(b->dtype))
        return false;
    Eval e = frame_eval(&p->a.exact);
    Record *r = &e.record;
    Expr *x = t_data(&e, a)->value, *variance = NULL;
    if (x->is_float)
        variance = noise_rounded(
            &e, x, MAP(r, FN_SCALE_NOISE, x, expr_float(r, pow(tolerance / SCORE_LIMIT, 2))),
            coarser_of(a, b), 1);
    Score score;
    bool agree = record_score_within(r, x, variance, t_data(&e, b)->value, SCORE_LIMIT, &score) &&
                 !score.failed;
    record_free(r);
    return agree;
}

// Zeros say nothing, as a scale leaves them so.
static bool are_mostly_one(const View *a, const View *b)
{
    Sketch x = sketch_of(a), y = sketch_of(b);
    double unit = format_unit(coarser_of(a, b));
    int equal = 0;
    for (int i = 0; i < SKETCH_SIZE; i++)
        equal +=
            x.samples[i] != 0 && fabs(x.samples[i] - y.samples[i]) <= unit * fabs(x.samples[i]);
    return x.count > SKETCH_SIZE && !sketch_says_little(&x) && 2 * equal >= SKETCH_SIZE;
}

static Values unshared_weights(const Side *side, const Cone *cone, Arena *arena)
{
    Values weights = {0};
    EACH (node, cone->nodes)
        EACH_OPERAND (operand, *node)
            if (operand->data && data_is_readable(operand->data) &&
                !state_of(side, operand)->partner)
                PUSH(arena, weights, operand);
    return weights;
}

// A region that is not exact may owe that to the very elements that differ, if they differ little.
const Value *weight_unreached(Pairing *p, const GraphCut *cut, bool is_exact)
{
    Arena scratch = {0};
    Values in_a = unshared_weights(&p->a, &cut->cones.a, &scratch),
           in_b = unshared_weights(&p->b, &cut->cones.b, &scratch);
    const Value *found = NULL;
    EACH (b, in_b)
        EACH (a, in_a) {
            const View *x = &(*a)->data->view, *y = &(*b)->data->view;
            if (!found && shapes_equal(&x->shape, &y->shape) && are_mostly_one(x, y) &&
                !weights_agree(p, x, y, is_exact ? 0 : p->near))
                found = *b;
        }
    arena_free(&scratch);
    return found;
}
