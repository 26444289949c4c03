// Recognises softmax(mask(cap(q kᵀ scale))) v, with the repeating of grouped keys and values.
#include "passes/idioms/recogniser.h"

#include "ir/schema/schema.h"

#include <math.h>

enum { QUERIES, KEYS, VALUES }; // the operands
enum { HEADS = -3, TOKENS = -2, SIZE = -1 };

static Dim heads_of(const Value *x)
{
    return rank_of(x) == 4 ? dim_of(x, HEADS) : DIM_UNKNOWN;
}

// Each head is repeated where it stands. To repeat the list of them is a well-known fault.
static bool repeats_each_head(Rewriter *rw, Match *m)
{
    (void)rw;
    const Value *x = matched(m, "x"), *apart = matched(m, "apart"), *all = matched(m, "all");
    return rank_of(x) == 4 && rank_of(apart) == 5 && rank_of(all) == 5 &&
           same_dim(dim_of(apart, 1), dim_of(x, 1)) && dim_of(apart, 2) == 1 &&
           same_dim(dim_of(all, 1), dim_of(x, 1)) && same_dim(dim_of(all, SIZE), dim_of(x, SIZE));
}

// The heads before they were repeated, or else `x`.
static Value *ungrouped(Recogniser *r, Idiom *idiom, Value *x)
{
    Match m = {&r->rw};
    if (match_value(&m, "reshape?(reshape?(all=expand(apart=reshape(x))))", x, repeats_each_head)) {
        idiom_add_match(r, idiom, &m);
        return matched(&m, "x");
    }
    const Node *node = original_of(&r->rw, x)->producer;
    if (node && same(node->op, "aten.repeat_interleave.self_int") && rank_of(x) == 4 &&
        node_operand(node, 0) && fmod(operand_number(&r->rw, node, "dim", NAN) + 4, 4) == 1)
        return node_operand(idiom_add_producer(r, idiom, x), 0);
    return x;
}

// The keys and the values are taken as grouped only if both are, and alike.
static void read_heads(Recogniser *r, Idiom *idiom, Dim heads)
{
    Value **x = idiom->operands;
    size_t count = idiom->nodes.count;
    Value *k = ungrouped(r, idiom, x[KEYS]), *v = ungrouped(r, idiom, x[VALUES]);
    if (same_dim(heads_of(k), heads_of(v))) {
        x[KEYS] = k;
        x[VALUES] = v;
    } else {
        idiom->nodes.count = count;
    }
    idiom->attention.heads = heads;
    idiom->attention.kv_heads =
        same_dim(heads_of(x[KEYS]), heads_of(x[VALUES])) ? heads_of(x[KEYS]) : DIM_UNKNOWN;
    idiom->attention.head_size = last_dim(x[QUERIES], SIZE);
}

// Products of three axes have their batch and their heads joined, and the last two as they were.
static bool keeps_matrices(Rewriter *rw, Match *m)
{
    for (size_t i = 0; i < m->node_count; i++) {
        const Value *x = node_operand(m->nodes[i], 0), *y = node_result(m->nodes[i]);
        if (op_has_kind(m->nodes[i]->op, "transpose") && !untransposed(rw, y))
            return false;
        for (int axis = TOKENS; op_has_kind(m->nodes[i]->op, "reshape") && axis < 0; axis++)
            if (dims_conflict(last_dim(x, axis), last_dim(y, axis)) || rank_of(x) > 4)
                return false;
    }
    return true;
}

typedef struct AttentionSearch {
    Recogniser *recogniser;
    Idiom *idiom;
    Mask masks[MAX_MASKS];
    int mask_count;
} AttentionSearch;

// Takes off the views around an operand of a product, and a factor under them.
static Value *unviewed(AttentionSearch *s, Value *x, bool may_be_scaled)
{
    Match m = {&s->recogniser->rw};
    match_value(&m, may_be_scaled ? "reshape?(mul(x, #scale) | x)" : "reshape?(x)", x,
                keeps_matrices);
    if (rank_of(x) != 3 || rank_of(matched(&m, "x")) != 4)
        return x;
    idiom_add_match(s->recogniser, s->idiom, &m);
    s->idiom->attention.scale *= matched_number(&m, "scale", 1);
    return matched(&m, "x");
}

static bool read_products(AttentionSearch *s, Value *scores)
{
    Idiom *idiom = s->idiom;
    Match m = {&s->recogniser->rw};
    if (!match_value(&m, SCALED("reshape?(" PRODUCTS ")"), scores, keeps_matrices))
        return false;
    idiom_add_match(s->recogniser, idiom, &m);
    idiom->attention.scale = matched_attention_scale(&m);
    idiom->operands[QUERIES] = unviewed(s, matched(&m, "q"), true);
    Value *kt = unviewed(s, matched(&m, "kt"), true);
    bool has_keys = match_value(&m, "reshape?(transpose(reshape?(k)))", kt, keeps_matrices);
    if (has_keys)
        idiom_add_match(s->recogniser, idiom, &m);
    idiom->operands[KEYS] = has_keys ? matched(&m, "k") : kt;
    idiom->attention.has_transposed_keys = !has_keys;
    return true;
}

// The two numbers may each have been rounded to f32.
static bool is_soft_cap(Rewriter *rw, Match *m)
{
    (void)rw;
    double ratio = matched_number(m, "cap", NAN) * matched_number(m, "inverse", 1) /
                   matched_number(m, "divisor", 1);
    return fabs(ratio - 1) < 1e-6;
}

static bool read_scores(AttentionSearch *s, Value *scores)
{
    Match m = {&s->recogniser->rw};
    if (!match_value(&m, "mul(tanh(div(scores, #divisor) | mul(scores, #inverse)), #cap)", scores,
                     is_soft_cap))
        return read_products(s, scores);
    if (!read_products(s, matched(&m, "scores")))
        return false;
    idiom_add_match(s->recogniser, s->idiom, &m);
    s->idiom->attention.soft_cap = matched_number(&m, "cap", NAN);
    return true;
}

static bool read_logits(AttentionSearch *s, Value *logits);

static bool read_masked(Rewriter *rw, Match *m)
{
    (void)rw;
    AttentionSearch *s = m->context;
    if (matched_number(m, "lowest", -INFINITY) > HIDDEN_SCORE)
        return false;
    s->masks[s->mask_count++] = matched(m, "mask")   ? (Mask){matched(m, "mask"), MASK_ADDS}
                                : matched(m, "seen") ? (Mask){matched(m, "seen"), MASK_SHOWS}
                                                     : (Mask){matched(m, "hidden"), MASK_HIDES};
    if (!read_logits(s, matched(m, "scores"))) {
        s->mask_count--;
        return false;
    }
    idiom_add_match(s->recogniser, s->idiom, m);
    return true;
}

static bool read_logits(AttentionSearch *s, Value *logits)
{
    Match m = {&s->recogniser->rw, s};
    return read_scores(s, logits) ||
           (s->mask_count < MAX_MASKS &&
            match_value(&m, MASKED("scores", "#lowest") " | where(seen, scores, #lowest)", logits,
                        read_masked));
}

#define WEIGHTS "cast?(weights=softmax(logits))"
// As core ATen gives zeros to a query that sees no key.
#define SAFE(weights) \
    "where(not(any(not(equal(logits, -inf)), -1)), full_like(p, 0), p=" weights ")"
#define ANY_WEIGHTS GUARDED(WEIGHTS) " | " SAFE(WEIGHTS) " | " WEIGHTS

static bool read_spelled(AttentionSearch *s)
{
    Recogniser *r = s->recogniser;
    Idiom *idiom = s->idiom;
    Match m = {&r->rw};
    if (!match_value(&m, "reshape?(matmul(reshape?(" ANY_WEIGHTS "), v))", idiom->result,
                     keeps_matrices))
        return false;
    const Value *weights = original_of(&r->rw, matched(&m, "weights"));
    if (!is_over_last_axis(&r->rw, weights) || !read_logits(s, matched(&m, "logits")))
        return false;
    idiom_add_match(r, idiom, &m);
    idiom->core = weights->producer;
    idiom->dtype = weights->type.dtype;
    idiom->operands[VALUES] = unviewed(s, matched(&m, "v"), false);
    read_heads(r, idiom, heads_of(weights));
    read_masks(r, idiom, s->masks, s->mask_count, false);
    return true;
}

static Dim count_given(const Rewriter *rw, const Node *node, const char *names, Dim otherwise)
{
    double count = operand_number(rw, node, names, NAN);
    return count >= 1 && count <= INT32_MAX ? (Dim)count : otherwise;
}

// ONNX's operators may take their heads joined, and then say how many there are.
static void read_joined_heads(const Rewriter *rw, const Node *node, Idiom *idiom)
{
    AttentionConstants *a = &idiom->attention;
    a->heads = count_given(rw, node, "q_num_heads num_heads", DIM_UNKNOWN);
    a->kv_heads = count_given(rw, node, "kv_num_heads", a->heads);
    Dim width = last_dim(idiom->operands[QUERIES], SIZE);
    a->head_size = dim_is_known(width) && dim_is_known(a->heads) ? width / a->heads : DIM_UNKNOWN;
}

static const char FUSED[] =
    "aten.scaled_dot_product_attention.default aten._scaled_dot_product_flash_attention.default "
    "aten._scaled_dot_product_flash_attention_for_cpu.default "
    "aten._scaled_dot_product_efficient_attention.default "
    "aten._scaled_dot_product_cudnn_attention.default onnx.Attention "
    "com.microsoft.MultiHeadAttention com.microsoft.GroupQueryAttention";

static bool read_fused(Recogniser *r, Idiom *idiom, const Node *node)
{
    const Rewriter *rw = &r->rw;
    AttentionConstants *a = &idiom->attention;
    for (int i = QUERIES; i <= VALUES; i++) {
        const Arg *arg = operand_at(node, i);
        if (!arg || arg->kind != ARG_VALUE)
            return false;
        idiom->operands[i] = arg->value;
    }
    const Value *q = idiom->operands[QUERIES];
    if (operand_number(rw, node, "dropout_p", 0) != 0 ||
        operand_number(rw, node, "smooth_softmax", 0) > 0 || operand(node, "head_sink"))
        return false;
    idiom->core = idiom_add_producer(r, idiom, idiom->result);
    idiom->is_fused = true;
    double precision = operand_number(rw, node, "softmax_precision", 0);
    idiom->dtype = precision > 0 && precision < DTYPE_COUNT ? (DType)precision
                   : same(node->op, "onnx.Attention")       ? q->type.dtype
                                                            : at_least_f32(q->type.dtype);
    if (rw->is_onnx && rank_of(q) == 3)
        read_joined_heads(rw, node, idiom);
    else
        read_heads(r, idiom, heads_of(q));
    double usual = dim_is_known(a->head_size) ? 1 / sqrt((double)a->head_size) : NAN;
    a->scale = operand_number(rw, node, "scale", usual);
    a->scale = a->scale == 0 && starts_with(node->op, "com.microsoft.") ? usual : a->scale;
    a->soft_cap = operand_number(rw, node, "softcap", 0);

    Value *mask = operand_value(node, "attn_mask attn_bias attention_bias");
    bool is_grouped = same(node->op, "com.microsoft.GroupQueryAttention");
    bool is_causal = is_grouped || operand_number(rw, node, "is_causal unidirectional", 0) != 0;
    read_masks(r, idiom,
               &(Mask){mask, mask && mask->type.dtype == DTYPE_BOOL ? MASK_SHOWS : MASK_ADDS},
               mask != NULL, is_causal);
    // Where the diagonal lies among more keys than queries differs from one operator to the next.
    if (operand(node, "mask nonpad_kv_seqlen") ||
        operand_number(rw, node, "local_window_size", -1) >= 0 ||
        (is_causal && !is_grouped &&
         last_dim(q, TOKENS) != last_dim(idiom->operands[KEYS], TOKENS)))
        a->visibility = SEES_UNKNOWN;
    return true;
}

bool recognise_attention(Recogniser *r, Idiom *idiom)
{
    const Value *result = original_of(&r->rw, idiom->result);
    const Node *node = result->producer;
    idiom->kind = IDIOM_ATTENTION;
    if (node && node->outputs.items[0] == result && word_index(FUSED, node->op) >= 0)
        return read_fused(r, idiom, node);
    return read_spelled(&(AttentionSearch){r, idiom});
}
