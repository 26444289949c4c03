// com.microsoft: GroupQueryAttention, whose cache holds sequences of different lengths.
#include "runtime/ops/math/heads.h"
#include "runtime/ops/math/math.h"
#include "runtime/ops/microsoft/attention.h"
#include "runtime/tensor/noise.h"

// The new tokens, from three operands or packed in one.
static Heads grouped_heads(Eval *e, Call *c)
{
    Dim queries = call_int(c, "num_heads"), keys = call_int(c, "kv_num_heads");
    Tensor *query = call_tensor(c, "query");
    if (call_arg(c, "key"))
        return (Heads){math_split_heads(e, query, queries),
                       math_split_heads(e, call_tensor(c, "key"), keys),
                       math_split_heads(e, call_tensor(c, "value"), keys)};
    Dim all = dim_add(e->record.symbols, queries, dim_mul(e->record.symbols, keys, 2));
    Tensor **parts =
        math_split(e, math_split_heads(e, query, all), 1, (Ints){3, (Dim[]){queries, keys, keys}});
    return (Heads){parts[0], parts[1], parts[2]};
}

// Where each sequence stands in a cache that the batch shares.
typedef struct Cache {
    Dim total;       // the longest sequence, with the new tokens
    Tensor *lengths; // each one's
    Tensor *starts;  // of the new tokens
    bool is_prompt;  // the first, which starts at 0. Its shorter sequences are padded at the end.
    bool has_padded_queries;
} Cache;

static Cache read_cache(Eval *e, Call *c, const Tensor *query)
{
    Tensor *last = math_per_sequence(e, call_tensor(c, "seqlens_k"), query);
    Cache cache = {call_int(c, "total_sequence_length"), t_add(e, last, t_int(e, 1))};
    Dim fresh = t_dim(e, query, 2);
    cache.is_prompt = fresh == cache.total;
    cache.starts = cache.is_prompt ? t_full(e, DTYPE_I64, t_shape(last), 0)
                                   : t_sub(e, cache.lengths, t_int(e, fresh));
    if (e->rules.mode == MODE_SHAPES)
        return cache;
    const Tensor *past = call_optional(c, "past_key");
    Dim longest = MIN(cache.total, fresh + (past ? t_dim(e, past, 2) : 0));
    Ints lengths = t_read_ints(e, cache.lengths);
    EACH (length, lengths) {
        if (*length < (cache.is_prompt ? 0 : fresh) || *length > longest)
            eval_fail(e, "a sequence of %lld tokens does not fit its cache", (long long)*length);
        cache.has_padded_queries |= *length < fresh;
    }
    return cache;
}

// Past the new tokens a kernel writes zeros. If it shares the past's memory, it leaves what was
// there. So that is a tie.
static Tensor *unused_slots(Eval *e, Tensor *past)
{
    Tensor *shares = t_full(e, DTYPE_BOOL, &(Shape){0}, false);
    if (eval_has_budget(e))
        shares = t_with(e, shares, shares->value, expr_float(&e->record, 1));
    return t_where(e, shares, past, t_int(e, 0));
}

static Dim larger(Dim a, Dim b)
{
    return dim_is_known(a) && dim_is_known(b) ? MAX(a, b) : DIM_UNKNOWN;
}

// Writes the new tokens into the cache, which is result `index`. Gives its part that is in use.
static Tensor *cached(Eval *e, Call *c, const Cache *cache, Tensor *fresh, const char *name,
                      size_t index)
{
    Tensor *past = call_optional(c, name);
    Dim count = t_dim(e, fresh, 2), room = past ? t_dim(e, past, 2) : 0;
    Shape shape = *t_shape(fresh);
    shape.dims[2] = past ? larger(cache->total, room) : cache->total;
    if (e->rules.mode == MODE_SHAPES || eval_failed(e)) {
        call_set_result(c, index, t_unknown(e, fresh->dtype, &shape));
        return fresh;
    }
    Tensor *old = past ? math_pad(e, past, 2, 0, shape.dims[2] - room, 0)
                       : t_full(e, fresh->dtype, &shape, 0);
    Tensor *places = t_add(e, cache->starts, t_iota(e, &(Shape){2, {count, 1}}));
    Tensor *written = t_scatter(e, old, t_broadcast(e, places, t_shape(fresh)), fresh, 2, FN_COPY);
    Tensor *in_use = t_less(e, t_iota(e, &(Shape){2, {shape.dims[2], 1}}),
                            t_add(e, cache->starts, t_int(e, count)));
    Tensor *zero = t_int(e, 0);
    call_set_result(
        c, index, t_where(e, in_use, written, room == shape.dims[2] ? unused_slots(e, old) : zero));
    return t_slice(e, t_where(e, in_use, written, zero), 2, 0, cache->total, 1);
}

// For a prompt, only the first of the given positions counts.
static Tensor *positions(Eval *e, Call *c, const Cache *cache, const Tensor *query)
{
    Tensor *given = call_optional(c, "position_ids");
    if (given && !cache->is_prompt)
        return given;
    Tensor *starts =
        given ? t_slice(e, t_merge_axes(e, given, 0, t_rank(given)), 0, 0, 1, 1) : cache->starts;
    return math_consecutive_positions(e, starts, query);
}

static void rotate_heads(Eval *e, Call *c, const Cache *cache, Heads *heads)
{
    Rotation rotation = {call_tensor(c, "cos_cache"), call_tensor(c, "sin_cache"),
                         positions(e, c, cache, heads->query), call_is_on(c, "rotary_interleaved")};
    heads->query = t_may_round(e, math_rotate(e, heads->query, rotation));
    heads->key = t_may_round(e, math_rotate(e, heads->key, rotation));
}

static Tensor *read_sink(Eval *e, Call *c)
{
    Tensor *sink = call_optional(c, "head_sink");
    if (sink)
        return t_unsqueeze(e, sink, axes_from(1, 3));
    return call_int_or(c, "smooth_softmax", 0) == 1 ? t_scalar(e, 0) : NULL;
}

// What a kernel gives for a query that is padding is not defined.
static Tensor *undefined_if_padding(Eval *e, Tensor *y, const Cache *cache)
{
    if (!cache->has_padded_queries || !eval_has_budget(e))
        return y;
    Tensor *is_token = t_less(e, t_iota(e, &(Shape){2, {t_dim(e, y, 2), 1}}), cache->lengths);
    return t_where(e, is_token, y, t_with(e, y, y->value, expr_float(&e->record, INFINITY)));
}

Tensor *microsoft_group_query_attention(Eval *e, Call *c)
{
    Heads heads = grouped_heads(e, c);
    Cache cache = read_cache(e, c, heads.query);
    if (call_is_on(c, "do_rotary"))
        rotate_heads(e, c, &cache, &heads);
    heads.key = math_repeat_heads(e, cached(e, c, &cache, heads.key, "past_key", 1), heads.query);
    heads.value =
        math_repeat_heads(e, cached(e, c, &cache, heads.value, "past_value", 2), heads.query);
    if (call_arg(c, "attention_bias"))
        heads.mask = t_slice(e, call_tensor(c, "attention_bias"), -1, 0, t_dim(e, heads.key, 2), 1);
    heads.key_count = cache.lengths;
    heads.first_query = cache.starts;
    heads.sink = read_sink(e, c);
    Attention spec = {.scale = microsoft_scale(c, heads.query),
                      .causal = true,
                      .window = MAX(call_int(c, "local_window_size"), 0),
                      .cap = call_float_or(c, "softcap", 0),
                      .zero_masked_rows = true,
                      .stored_as = heads.query->dtype};
    Tensor *y = math_attention(e, heads, spec, ATTENTION_OUTPUT);
    return math_join_heads(e, undefined_if_padding(e, y, &cache));
}
