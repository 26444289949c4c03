// Attention. Its scores may be far too many to hold, and the record then computes it in tiles.
#include "runtime/ops/math/math.h"
#include "runtime/tensor/noise.h"

#include <float.h>

typedef struct Attending {
    const Heads *heads;
    const Attention *spec;
} Attending;

static Tensor *may_store(Eval *e, const Attention *spec, Tensor *x)
{
    return spec->stored_as == DTYPE_UNKNOWN ? x : t_may_round(e, x);
}

static Tensor *products(Eval *e, Attending a)
{
    Tensor *product = t_matmul(e, a.heads->query, t_transpose(e, a.heads->key, -1, -2));
    return may_store(e, a.spec, t_mul(e, product, t_scalar(e, a.spec->scale)));
}

// The lowest f16 does not absorb a score that is added to it, so it carries a rounding.
static Tensor *only_where(Eval *e, Attending a, Tensor *seen, Tensor *scores)
{
    if (e->rules.spreads_non_finite)
        return t_where(e, seen, scores, t_add(e, scores, t_scalar(e, -INFINITY)));
    if (!a.spec->finite_mask)
        return t_where(e, seen, scores, t_scalar(e, -INFINITY));
    double lowest = -fmin(dtype_traits(scores->dtype).largest, FLT_MAX);
    return t_where(e, seen, scores, t_may_round(e, t_full(e, scores->dtype, &(Shape){0}, lowest)));
}

static Tensor *masked(Eval *e, Attending a, Tensor *scores)
{
    Tensor *key = t_iota(e, &(Shape){1, {t_dim(e, scores, -1)}});
    Tensor *mask = a.heads->mask;
    if (mask && mask->dtype == DTYPE_BOOL)
        scores = only_where(e, a, mask, scores);
    else if (mask)
        scores = may_store(e, a.spec, t_add(e, scores, t_treat_as(e, mask, scores->dtype)));
    if (a.heads->key_count)
        scores = only_where(e, a, t_less(e, key, a.heads->key_count), scores);
    if (!a.spec->causal)
        return scores;
    Tensor *query = t_iota(e, &(Shape){2, {t_dim(e, a.heads->query, -2), 1}});
    if (a.heads->first_query)
        query = t_add(e, query, a.heads->first_query);
    if (a.spec->window)
        scores =
            only_where(e, a, t_less(e, t_sub(e, query, t_int(e, a.spec->window)), key), scores);
    return only_where(e, a, t_less_equal(e, key, query), scores);
}

static Tensor *capped(Eval *e, const Attention *spec, Tensor *scores)
{
    if (!(spec->cap > 0))
        return scores;
    Tensor *cap = t_scalar(e, spec->cap);
    Tensor *squashed = t_apply(e, FN_TANH, may_store(e, spec, t_div(e, scores, cap)));
    return may_store(e, spec, t_mul(e, may_store(e, spec, squashed), cap));
}

static Axes last_axis(Eval *e, const Tensor *x)
{
    return 1U << eval_axis(e, -1, t_rank(x));
}

static Tensor *with_sink(Eval *e, Tensor *logits, Tensor *sink)
{
    Shape column = *t_shape(logits);
    column.dims[eval_axis(e, -1, column.rank)] = 1;
    sink = t_broadcast(e, t_treat_as(e, sink, logits->dtype), &column);
    return t_concat(e, (Tensor *[]){logits, sink}, 2, -1);
}

typedef struct Weights {
    Tensor *p;
    Expr *sway; // as math_softmax_sway gives it, for a thorough budget; or NULL
} Weights;

static Weights weights(Eval *e, Attending a, Tensor *logits)
{
    DType dtype = logits->dtype;
    Dim keys = t_dim(e, logits, -1);
    bool narrows = a.spec->stored_as != DTYPE_UNKNOWN && a.spec->stored_as != dtype;
    if (a.heads->sink)
        logits = with_sink(e, logits, a.heads->sink);
    if (narrows)
        logits = t_may_round(e, t_treat_as(e, logits, a.spec->stored_as));
    Tensor *p = math_softmax(e, logits, (Softmax){last_axis(e, logits), a.spec->zero_masked_rows});
    Expr *sway = e->rules.thorough ? math_softmax_sway(e, p, logits, last_axis(e, logits)) : NULL;
    return (Weights){t_slice(e, t_treat_as(e, may_store(e, a.spec, p), dtype), -1, 0, keys, 1),
                     expr_slice(&e->record, sway, t_rank(p) - 1, 0, keys, 1)};
}

static Tensor *weighted_values(Eval *e, Attending a, Weights w)
{
    Record *r = &e->record;
    // Kernels store the weights before they meet the values.
    Tensor *y = t_matmul(e, t_may_round(e, w.p), a.heads->value);
    if (!w.sway)
        return y;
    Expr *shared =
        MAP(r, FN_SCALE_NOISE, expr_matmul(r, w.sway, a.heads->value->value), expr_float(r, 1));
    return t_plus_noise(e, y, shared);
}

static Tensor *log_totals(Eval *e, const Attention *spec, Tensor *logits)
{
    Axes keys = last_axis(e, logits);
    Tensor *peak = t_max(e, t_without_noise(e, logits), keys);
    Tensor *is_empty = t_equal(e, peak, t_scalar(e, -INFINITY));
    peak = t_where(e, is_empty, t_int(e, 0), peak);
    Tensor *terms = t_may_round(e, t_apply(e, FN_EXP, t_sub(e, logits, peak)));
    Tensor *total = t_where(e, is_empty, t_int(e, 1), t_sum(e, terms, keys));
    Tensor *logarithm = t_add(e, peak, t_apply(e, FN_LOG, total));
    return t_where(e, is_empty, t_scalar(e, spec->empty_total), logarithm);
}

static Tensor *attend(Eval *e, Attending a, AttentionStage stage)
{
    Tensor *scores = products(e, a);
    if (stage == ATTENTION_PRODUCTS)
        return scores;
    if (a.spec->modify)
        scores = a.spec->modify(e, a.spec->modifier, scores);
    scores = masked(e, a, a.spec->caps_mask ? scores : capped(e, a.spec, scores));
    if (stage == ATTENTION_MASKED)
        return scores;
    scores = a.spec->caps_mask ? capped(e, a.spec, scores) : scores;
    switch (stage) {
    case ATTENTION_LOGITS: return scores;
    case ATTENTION_WEIGHTS: return weights(e, a, scores).p;
    case ATTENTION_LOG_TOTALS: return log_totals(e, a.spec, scores);
    default: return weighted_values(e, a, weights(e, a, scores));
    }
}

Tensor *math_attention(Eval *e, Heads heads, Attention spec, AttentionStage stage)
{
    eval_invoke(e, (LoweringCall){
                       LOWERING_ATTENTION,
                       &spec,
                       {&heads.query, &heads.key, &heads.value, &heads.mask, &heads.first_query}});
    Dim rows = t_dim(e, heads.query, -2);
    if (heads.mask && t_rank(heads.mask) >= 2 && t_dim(e, heads.mask, -2) != 1 &&
        dims_conflict(t_dim(e, heads.mask, -2), rows))
        return eval_fail(e, "its mask does not have a row for each query");
    if (e->rules.stores_scores && !spec.stored_as)
        spec.stored_as = heads.query->dtype;
    // A kernel that stores its scores may also store the factors, with the scale shared out.
    heads.query = may_store(e, &spec, heads.query);
    heads.key = may_store(e, &spec, heads.key);
    return attend(e, (Attending){&heads, &spec}, stage);
}

double math_usual_scale(Eval *e, const Tensor *query)
{
    return 1 / sqrt((double)t_dim(e, query, -1));
}
