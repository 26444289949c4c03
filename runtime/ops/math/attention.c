// Attention, a block of queries at a time.
#include "runtime/ops/math/math.h"
#include "runtime/tensor/noise.h"

#include <float.h>

typedef struct Block {
    const Heads *heads;
    const Attention *spec;
    Dim first, count; // of the queries
} Block;

static Tensor *may_store(Eval *e, const Attention *spec, Tensor *x)
{
    return spec->stored_as == DTYPE_UNKNOWN ? x : t_may_round(e, x);
}

static Tensor *products(Eval *e, Block b)
{
    Tensor *query = t_slice(e, b.heads->query, -2, b.first, b.count, 1);
    Tensor *product = t_matmul(e, query, t_transpose(e, b.heads->key, -1, -2));
    return may_store(e, b.spec, t_mul(e, product, t_scalar(e, b.spec->scale)));
}

// The lowest f16 does not absorb a score that is added to it, so it carries a rounding.
static Tensor *only_where(Eval *e, Block b, Tensor *seen, Tensor *scores)
{
    if (!b.spec->finite_mask)
        return t_where(e, seen, scores, t_scalar(e, -INFINITY));
    double lowest = -fmin(dtype_traits(scores->dtype).largest, FLT_MAX);
    return t_where(e, seen, scores, t_may_round(e, t_full(e, scores->dtype, &(Shape){0}, lowest)));
}

static Tensor *under_mask(Eval *e, Block b, Tensor *scores)
{
    Tensor *mask = b.heads->mask;
    if (t_rank(mask) >= 2 && t_dim(e, mask, -2) != 1)
        mask = t_slice(e, mask, -2, b.first, b.count, 1);
    if (mask->dtype == DTYPE_BOOL)
        return only_where(e, b, mask, scores);
    return may_store(e, b.spec, t_add(e, scores, t_treat_as(e, mask, scores->dtype)));
}

static Tensor *masked(Eval *e, Block b, Tensor *scores)
{
    Tensor *key = t_iota(e, &(Shape){1, {t_dim(e, scores, -1)}});
    if (b.heads->mask)
        scores = under_mask(e, b, scores);
    if (b.heads->key_count)
        scores = only_where(e, b, t_less(e, key, b.heads->key_count), scores);
    if (!b.spec->causal)
        return scores;
    Tensor *query = t_add(e, t_iota(e, &(Shape){2, {b.count, 1}}), t_int(e, b.first));
    if (b.heads->first_query)
        query = t_add(e, query, b.heads->first_query);
    if (b.spec->window)
        scores =
            only_where(e, b, t_less(e, t_sub(e, query, t_int(e, b.spec->window)), key), scores);
    return only_where(e, b, t_less_equal(e, key, query), scores);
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

static Tensor *weights(Eval *e, Block b, Tensor *logits)
{
    DType dtype = logits->dtype;
    Dim keys = t_dim(e, logits, -1);
    bool narrows = b.spec->stored_as != DTYPE_UNKNOWN && b.spec->stored_as != dtype;
    if (b.heads->sink)
        logits = with_sink(e, logits, b.heads->sink);
    if (narrows)
        logits = t_may_round(e, t_treat_as(e, logits, b.spec->stored_as));
    Tensor *p = math_softmax(e, logits, (Softmax){last_axis(e, logits), b.spec->zero_masked_rows});
    return t_slice(e, t_treat_as(e, may_store(e, b.spec, p), dtype), -1, 0, keys, 1);
}

// A query that sees no key gets 0.
static Tensor *log_totals(Eval *e, Tensor *logits)
{
    Axes keys = last_axis(e, logits);
    Tensor *peak = t_max(e, t_without_noise(e, logits), keys);
    Tensor *is_empty = t_equal(e, peak, t_scalar(e, -INFINITY));
    peak = t_where(e, is_empty, t_int(e, 0), peak);
    Tensor *terms = t_may_round(e, t_apply(e, FN_EXP, t_sub(e, logits, peak)));
    Tensor *total = t_where(e, is_empty, t_int(e, 1), t_sum(e, terms, keys));
    return t_add(e, peak, t_apply(e, FN_LOG, total));
}

static Tensor *attend(Eval *e, Block b, AttentionStage stage)
{
    Tensor *scores = products(e, b);
    if (stage == ATTENTION_PRODUCTS)
        return scores;
    scores = masked(e, b, b.spec->caps_mask ? scores : capped(e, b.spec, scores));
    if (stage == ATTENTION_MASKED)
        return scores;
    scores = b.spec->caps_mask ? capped(e, b.spec, scores) : scores;
    switch (stage) {
    case ATTENTION_LOGITS: return scores;
    case ATTENTION_WEIGHTS: return weights(e, b, scores);
    case ATTENTION_LOG_TOTALS: return log_totals(e, scores);
    // Kernels store the weights before they meet the values.
    default: return t_matmul(e, t_may_round(e, weights(e, b, scores)), b.heads->value);
    }
}

Tensor *math_attention(Eval *e, Heads heads, Attention spec, AttentionStage stage)
{
    eval_step(e, (Step){LOWERING_ATTENTION,
                        &spec,
                        {&heads.query, &heads.key, &heads.value, &heads.mask, &heads.first_query}});
    Dim rows = t_dim(e, heads.query, -2),
        batch = record_span(&e->record, t_shape(heads.query), 0, t_rank(heads.query) - 2);
    if (heads.mask && t_rank(heads.mask) >= 2 && t_dim(e, heads.mask, -2) != 1 &&
        dims_conflict(t_dim(e, heads.mask, -2), rows))
        return eval_fail(e, "its mask does not have a row for each query");
    // A kernel that stores its scores may also store the factors, with the scale shared out.
    heads.query = may_store(e, &spec, heads.query);
    heads.key = may_store(e, &spec, heads.key);
    Dim block =
        math_block_rows(e, rows, dim_mul(e->record.symbols, batch, t_dim(e, heads.key, -2)));
    if (block == rows)
        return attend(e, (Block){&heads, &spec, 0, rows}, stage);

    Tensor *shared[] = {heads.query, heads.key, heads.value, heads.mask};
    math_keep(e, shared, COUNT_OF(shared));
    VEC(Tensor *) blocks = {0};
    for (Dim first = 0; first < rows && !eval_failed(e); first += block) {
        Block next = {&heads, &spec, first, MIN(block, rows - first)};
        PUSH(&e->record.arena, blocks, t_settle(e, attend(e, next, stage)));
    }
    return t_concat(e, blocks.items, (int)blocks.count, -2);
}

double math_usual_scale(Eval *e, const Tensor *query)
{
    return 1 / sqrt((double)t_dim(e, query, -1));
}
