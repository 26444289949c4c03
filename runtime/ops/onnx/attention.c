// ONNX: attention and rotary embeddings.
#include "runtime/ops/call.h"
#include "runtime/ops/math/heads.h"
#include "runtime/ops/math/math.h"
#include "runtime/tensor/noise.h"

// The keys or the values of all tokens so far, which are also result `index`.
static Tensor *present(Eval *e, Call *c, const char *name, const char *past, size_t index,
                       const Tensor *query)
{
    Tensor *fresh = math_split_heads(e, call_tensor(c, name), call_int_or(c, "kv_num_heads", 0));
    Tensor *all = math_append_tokens(e, call_optional(c, past), fresh);
    call_set_result(c, index, all);
    return math_repeat_heads(e, t_treat_as(e, all, query->dtype), query);
}

// A mask may stop short of the last keys, and then hides them. One of a single column broadcasts.
static Tensor *full_mask(Eval *e, Tensor *mask, Dim keys)
{
    Dim given = t_rank(mask) ? t_dim(e, mask, -1) : 1;
    if (given == 1 || !dims_conflict(given, keys) || given > keys)
        return mask;
    if (mask->dtype == DTYPE_BOOL)
        return math_pad(e, mask, -1, 0, keys - given, false);
    return math_pad(e, t_treat_as(e, mask, DTYPE_F64), -1, 0, keys - given, -INFINITY);
}

static Heads read_heads(Eval *e, Call *c)
{
    Heads heads = {math_split_heads(e, call_tensor(c, "Q"), call_int_or(c, "q_num_heads", 0))};
    heads.key = present(e, c, "K", "past_key", 1, heads.query);
    heads.value = present(e, c, "V", "past_value", 2, heads.query);
    if (call_arg(c, "attn_mask"))
        heads.mask = full_mask(e, call_tensor(c, "attn_mask"), t_dim(e, heads.key, 2));
    if (call_arg(c, "past_key"))
        heads.first_query = t_int(e, t_dim(e, call_tensor(c, "past_key"), 2));
    if (call_arg(c, "nonpad_kv_seqlen"))
        heads.key_count = math_per_sequence(e, call_tensor(c, "nonpad_kv_seqlen"), heads.query);
    return heads;
}

static Tensor *scores(Eval *e, Call *c, Heads heads, Attention spec)
{
    static const AttentionStage MODES[] = {ATTENTION_PRODUCTS, ATTENTION_MASKED, ATTENTION_LOGITS,
                                           ATTENTION_WEIGHTS};
    AttentionStage stage = MODES[call_code(c, "qk_matmul_output_mode", COUNT_OF(MODES))];
    spec.finite_mask = stage == ATTENTION_WEIGHTS;
    return math_attention(e, heads, spec, stage);
}

// A query that sees no key has no answer in the specification. Here it takes all keys evenly, as it
// does in ONNX Runtime.
static Tensor *attention(Eval *e, Call *c)
{
    Heads heads = read_heads(e, c);
    DType dtype = heads.query->dtype, of_softmax = call_dtype_or(c, "softmax_precision", dtype);
    Attention spec = {.scale = call_float_or(c, "scale", math_usual_scale(e, heads.query)),
                      .causal = call_int(c, "is_causal"),
                      .cap = call_float(c, "softcap"),
                      .caps_mask = true,
                      .finite_mask = true,
                      .stored_as =
                          format_of(of_softmax).bits < format_of(dtype).bits ? of_softmax : dtype};
    if (call_wants(c, 3))
        call_set_result(c, 3, scores(e, c, heads, spec));
    Tensor *y = math_attention(e, heads, spec, ATTENTION_OUTPUT);
    return t_rank(call_tensor(c, "Q")) == 3 ? math_join_heads(e, y) : y;
}

static Tensor *rotary_embedding(Eval *e, Call *c)
{
    Tensor *input = call_tensor(c, "X"),
           *x = math_split_heads(e, input, call_int_or(c, "num_heads", 0));
    Rotation rotation = {call_tensor(c, "cos_cache"), call_tensor(c, "sin_cache"),
                         call_optional(c, "position_ids"), call_int(c, "interleaved")};
    Dim turned = call_int(c, "rotary_embedding_dim");
    if (dims_conflict(dim_mul(e->record.symbols, t_dim(e, rotation.cos, -1), 2),
                      turned ? turned : t_dim(e, x, -1)))
        return eval_fail(e, "its caches do not have an entry for each pair that it turns");
    Tensor *y = math_rotate(e, x, rotation);
    return t_rank(input) == 3 ? math_join_heads(e, y) : y;
}

const Operator ONNX_ATTENTION[] = {
    {"Attention", attention},
    {"RotaryEmbedding", rotary_embedding},
    {0},
};
