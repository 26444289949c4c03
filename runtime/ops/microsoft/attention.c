// com.microsoft: attention and rotary embeddings, as ONNX Runtime's CPU kernels take them.
#include "runtime/ops/microsoft/attention.h"

#include "runtime/ops/math/heads.h"
#include "runtime/ops/math/math.h"

double microsoft_scale(Call *c, const Tensor *query)
{
    double scale = call_float_or(c, "scale", 0);
    return scale != 0 ? scale : math_usual_scale(c->e, query);
}

// A vector has the end of each sequence, and then perhaps the start of each.
static Tensor *within_bounds(Eval *e, Tensor *bounds, const Tensor *key)
{
    Dim batch = t_dim(e, key, 0), count = t_dim(e, bounds, 0);
    bool has_starts = count != batch && count == dim_mul(e->record.symbols, batch, 2);
    if (!has_starts && dims_conflict(count, batch))
        return eval_unsupported(e, "a mask of %lld bounds is not supported", (long long)count);
    Tensor *place = t_iota(e, &(Shape){1, {t_dim(e, key, 2)}});
    Tensor *seen = t_less(e, place, math_per_sequence(e, t_slice(e, bounds, 0, 0, batch, 1), key));
    if (!has_starts)
        return seen;
    Tensor *starts = math_per_sequence(e, t_slice(e, bounds, 0, batch, batch, 1), key);
    return t_bitwise(e, FN_AND, seen, t_less_equal(e, starts, place));
}

static Tensor *unpadded(Eval *e, Tensor *mask, const Tensor *key)
{
    switch (t_rank(mask)) {
    case 1: return within_bounds(e, mask, key);
    case 2: return t_less(e, t_int(e, 0), t_unsqueeze(e, mask, axes_from(1, 3)));
    case 3: return t_less(e, t_int(e, 0), t_unsqueeze(e, mask, 1U << 1));
    default: return eval_unsupported(e, "a mask of rank %d is not supported", t_rank(mask));
    }
}

// Padding is not hidden, but scored down by a finite amount.
static Tensor *read_mask(Eval *e, Call *c, const Tensor *key)
{
    Tensor *mask = call_optional(c, "mask"), *bias = call_optional(c, "attention_bias");
    if (!mask)
        return bias;
    Tensor *filter =
        t_full(e, key->dtype, &(Shape){0}, call_float_or(c, "mask_filter_value", -1e4));
    Tensor *penalty = t_where(e, unpadded(e, mask, key), t_int(e, 0), filter);
    return bias ? t_add(e, penalty, bias) : penalty;
}

// The keys and the values of `heads` include the past, which may be NULL.
static Tensor *attend(Eval *e, Call *c, Heads heads, const Tensor *past)
{
    heads.mask = read_mask(e, c, heads.key);
    heads.first_query = past ? t_int(e, t_dim(e, past, -2)) : NULL;
    Attention spec = {.scale = microsoft_scale(c, heads.query),
                      .causal = call_int(c, "unidirectional") && t_dim(e, heads.query, 2) != 1,
                      .stored_as = heads.query->dtype};
    return math_join_heads(e, math_attention(e, heads, spec, ATTENTION_OUTPUT));
}

static Tensor *attention(Eval *e, Call *c)
{
    call_refuse(c, "do_rotary");
    call_refuse(c, "past_present_share_buffer");
    Tensor *past = call_optional(c, "past");
    Tensor *packed = t_may_round(e, math_gemm(e, call_tensor(c, "input"), call_tensor(c, "weights"),
                                              call_optional(c, "bias"), 1, 1));
    Dim count = call_int(c, "num_heads"), width = t_dim(e, packed, -1);
    Ints sizes = call_ints(c, "qkv_hidden_sizes");
    if (sizes.count == 0)
        sizes = math_equal_pieces(e, width, dim_div(e->record.symbols, width, 3), 3);
    if (sizes.count != 3)
        return eval_fail(e, "its qkv_hidden_sizes must be three");
    Tensor **parts = math_split(e, packed, -1, sizes);
    Heads heads = {
        math_split_heads(e, parts[0], count),
        math_append_tokens(e, math_select(e, past, 0, 0), math_split_heads(e, parts[1], count)),
        math_append_tokens(e, math_select(e, past, 0, 1), math_split_heads(e, parts[2], count))};
    if (call_wants(c, 1))
        call_set_result(c, 1, math_stack(e, (Tensor *[]){heads.key, heads.value}, 2, 0));
    return attend(e, c, heads, past);
}

// An operand that is in heads already has had its share of the bias.
static Tensor *biased_heads(Eval *e, Call *c, const char *name, Dim bias_start)
{
    Tensor *x = call_optional(c, name), *bias = call_optional(c, "bias");
    if (!x || t_rank(x) == 5)
        return eval_unsupported(e, "packed queries, keys or values are not supported");
    if (bias && t_rank(x) == 3)
        x = t_may_round(e, t_add(e, x, t_slice(e, bias, 0, bias_start, t_dim(e, x, 2), 1)));
    return math_split_heads(e, x, call_int(c, "num_heads"));
}

static Tensor *multi_head_attention(Eval *e, Call *c)
{
    call_refuse(c, "past_sequence_length");
    call_refuse(c, "cache_indirection");
    Tensor *past = call_optional(c, "past_key");
    Dim width = t_dim(e, call_tensor(c, "query"), -1);
    Heads heads = {
        biased_heads(e, c, "query", 0),
        math_append_tokens(e, past, biased_heads(e, c, "key", width)),
        math_append_tokens(e, call_optional(c, "past_value"),
                           biased_heads(e, c, "value", dim_mul(e->record.symbols, width, 2)))};
    call_set_result(c, 1, heads.key);
    call_set_result(c, 2, heads.value);
    return attend(e, c, heads, past);
}

static Tensor *rotary_embedding(Eval *e, Call *c)
{
    call_refuse(c, "is_packed_batching");
    if (call_float_or(c, "scale", 1) != 1)
        eval_unsupported(e, "its scale is not supported");
    Tensor *input = call_tensor(c, "input"), *positions = call_tensor(c, "position_ids");
    Rotation rotation = {call_tensor(c, "cos_cache"), call_tensor(c, "sin_cache"), positions,
                         call_is_on(c, "interleaved")};
    Dim turned = dim_mul(e->record.symbols, t_dim(e, rotation.cos, -1), 2),
        stated = call_int_or(c, "rotary_embedding_dim", 0);
    if (stated && dims_conflict(stated, turned))
        return eval_fail(e, "its caches do not have an entry for each pair that it turns");
    Dim heads = call_int_or(c, "num_heads", 0);
    Tensor *x = math_split_heads(
        e, input, heads ? heads : dim_div(e->record.symbols, t_dim(e, input, -1), turned));
    if (t_rank(positions) < 2) // it is the first token's
        rotation.positions = math_consecutive_positions(e, positions, x);
    Tensor *y = math_rotate(e, x, rotation);
    return t_rank(input) == 3 ? math_join_heads(e, y) : y;
}

// onnxscript's attention, which exists only between its fusions. It stands for a softmax with or
// without a guard against rows that are all masked, so it has one.
static Tensor *scaled_dot_product(Eval *e, Call *c)
{
    const Arg *format = call_arg(c, "key_format");
    const char *axes = format && format->kind == ARG_STRING ? format->string.chars : "";
    if (!same(axes, "BHSd") && !same(axes, "BSHd"))
        return eval_unsupported(e, "its key_format must be BHSd or BSHd");
    Tensor *key = call_tensor(c, "key");
    Heads heads = {call_tensor(c, "query"), same(axes, "BSHd") ? t_transpose(e, key, 1, 2) : key,
                   call_tensor(c, "value"), call_optional(c, "mask")};
    Attention spec = {.scale = call_float_or(c, "scale", math_usual_scale(e, heads.query)),
                      .zero_masked_rows = true,
                      .stored_as = heads.query->dtype};
    return math_attention(e, heads, spec, ATTENTION_OUTPUT);
}

const Operator ONNXSCRIPT_FUSIONS[] = {{"SDPA", scaled_dot_product}, {0}};

const Operator MICROSOFT_ATTENTION[] = {
    {"Attention", attention},
    {"MultiHeadAttention", multi_head_attention},
    {"GroupQueryAttention", microsoft_group_query_attention},
    {"RotaryEmbedding", rotary_embedding},
    {0},
};
