// ATen: attention, and the kernels that it becomes on each device.
//
// The kernels compute the same softmax. They differ in their layouts, in the corner at which they
// anchor a causal mask, and in what they save for the backward pass.
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/heads.h"
#include "runtime/tensor/noise.h"

#include <float.h>

// A row's variant.
typedef enum Layout { HEADS_FIRST, TOKENS_FIRST } Layout;

typedef struct Problem {
    Heads heads;
    Attention spec;
} Problem;

// Swaps the heads and the tokens of a kernel that has the tokens first, on the way in or out.
static Tensor *in_layout(Eval *e, Call *c, Tensor *x)
{
    return c->op->variant == TOKENS_FIRST ? t_transpose(e, x, 1, 2) : x;
}

// Its causal mask, if it has one, starts at the top left.
static Problem problem_of(Eval *e, Call *c, Heads heads, bool shares_heads)
{
    if (call_float_or(c, "dropout_p", 0) > 0)
        eval_undetermined(e, "attention with dropout is random");
    if (shares_heads) {
        heads.key = math_repeat_heads(e, heads.key, heads.query);
        heads.value = math_repeat_heads(e, heads.value, heads.query);
    }
    return (Problem){heads,
                     {call_float_or(c, "scale", math_usual_scale(e, heads.query)),
                      call_is_on(c, "is_causal"), .zero_masked_rows = true}};
}

static Problem read_problem(Eval *e, Call *c, bool shares_heads)
{
    if (call_arg(c, "cum_seq_q cu_seqlens_q"))
        eval_unsupported(e, "only flash attention is supported over packed sequences");
    Heads heads = {in_layout(e, c, call_tensor(c, "query")), in_layout(e, c, call_tensor(c, "key")),
                   in_layout(e, c, call_tensor(c, "value")),
                   call_optional(c, "attn_mask attn_bias bias")};
    return problem_of(e, c, heads, shares_heads);
}

// The efficient and cuDNN kernels take their exponentials in base 2, so they scale the mask in f32,
// and finfo.min overflows. PyTorch hands cuDNN a boolean mask as the lowest f16. Either matters
// only to a query that has every key masked, as padding has.
static Problem with_mask_as_on_cuda(Eval *e, Problem p)
{
    Tensor *mask = p.heads.mask;
    DType dtype = p.heads.query->dtype;
    double overflows = FLT_MAX * log(2);
    if (!mask || dtype == DTYPE_F64)
        return p;
    if (mask->dtype == DTYPE_BOOL) {
        Tensor *lowest = t_full(e, DTYPE_F32, &(Shape){0}, -dtype_traits(DTYPE_F16).largest);
        if (dtype != DTYPE_F32 && eval_has_term(e, TERM_FINITE_MASK))
            p.heads.mask = t_where(e, mask, t_full(e, DTYPE_F32, &(Shape){0}, 0), lowest);
    } else if (dtype_traits(mask->dtype).largest > overflows &&
               eval_has_term(e, TERM_OVERFLOWED_MASK)) {
        Tensor *limit = t_full(e, mask->dtype, &(Shape){0}, -overflows);
        p.heads.mask =
            t_where(e, t_less(e, t_without_noise(e, mask), limit), t_scalar(e, -INFINITY), mask);
    }
    return p;
}

// The efficient and cuDNN kernels read their bias from memory. To take it for a rounded copy would
// leave no budget to speak of in a row that is all masked by the lowest f16.
static Problem with_stored_bias(Eval *e, Problem p)
{
    if (p.heads.mask) {
        p.heads.mask = t_with(e, p.heads.mask, p.heads.mask->value, p.heads.mask->noise);
        p.heads.mask->copy = (Format){0};
    }
    return with_mask_as_on_cuda(e, p);
}

// The last query is level with the last key, and each sees `ahead` keys beyond its own.
static void anchor_at_bottom_right(Eval *e, Problem *p, Dim ahead)
{
    Symbols *symbols = e->record.symbols;
    Dim spare = dim_sub(symbols, t_dim(e, p->heads.key, -2), t_dim(e, p->heads.query, -2));
    p->spec.causal = true;
    p->heads.first_query = t_int(e, dim_add(symbols, spare, ahead));
}

static Tensor *output(Eval *e, Call *c, Problem p)
{
    return in_layout(e, c, math_attention(e, p.heads, p.spec, ATTENTION_OUTPUT));
}

// As [batch, heads, queries].
static Tensor *log_sum_exp(Eval *e, Problem p)
{
    Tensor *totals = math_attention(e, p.heads, p.spec, ATTENTION_LOG_TOTALS);
    return t_treat_as(e, t_squeeze(e, totals, 1U << 3),
                      totals->dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32);
}

// The numbers of queries and of keys are results `first` and the next.
static void set_lengths(Eval *e, Call *c, Problem p, size_t first)
{
    call_set_result(c, first, t_int(e, t_dim(e, p.heads.query, -2)));
    call_set_result(c, first + 1, t_int(e, t_dim(e, p.heads.key, -2)));
}

static Tensor *attention(Eval *e, Call *c)
{
    return output(e, c, with_mask_as_on_cuda(e, read_problem(e, c, call_int(c, "enable_gqa"))));
}

static Tensor *cpu_attention(Eval *e, Call *c)
{
    Problem p = read_problem(e, c, true);
    if (call_wants(c, 1))
        call_set_result(c, 1, log_sum_exp(e, p));
    return output(e, c, p);
}

// How far a query of flash attention sees. A side that is negative has no limit.
typedef struct Window {
    Dim behind, ahead;
} Window;

// The kernel drops a limit that is as large as `keys`, the most that a sequence has. If a limit is
// left behind and none ahead, it takes `keys` for that.
static Problem in_window(Eval *e, Problem p, Window window, Dim keys)
{
    Symbols *symbols = e->record.symbols;
    Dim behind = window.behind, ahead = p.spec.causal ? 0 : window.ahead;
    if (dim_is_known(keys)) {
        behind = behind < keys ? behind : -1;
        ahead = ahead < keys ? ahead : -1;
    }
    if (behind >= 0 || ahead >= 0) {
        ahead = ahead < 0 ? keys : dim_min(symbols, ahead, keys);
        anchor_at_bottom_right(e, &p, ahead);
    }
    if (behind >= 0)
        p.spec.window =
            dim_add(symbols, dim_min(symbols, behind, keys), dim_add(symbols, ahead, 1));
    p.spec.empty_total = INFINITY;
    return p;
}

// Whether `starts` cut all of `tokens` into sequences, none of which is longer than `longest`.
static bool cuts_whole(Ints starts, Dim tokens, Dim longest)
{
    bool does = starts.count > 1 && !starts.items[0] && starts.items[starts.count - 1] == tokens;
    for (int i = 1; does && i < starts.count; i++)
        does = starts.items[i] >= starts.items[i - 1] &&
               starts.items[i] - starts.items[i - 1] <= longest;
    return does;
}

// As [1, heads, tokens, features].
static Tensor *sequence_of(Eval *e, Tensor *packed, Ints starts, int i)
{
    Tensor *x = t_slice(e, packed, 0, starts.items[i], starts.items[i + 1] - starts.items[i], 1);
    return t_unsqueeze(e, t_transpose(e, x, 0, 1), 1U << 0);
}

// Sequences lie end to end, as [tokens, heads, features], and each attends to itself alone.
static Tensor *packed_attention(Eval *e, Call *c, Ints queries, Ints keys, Window window)
{
    Tensor *q = call_tensor(c, "query"), *k = call_tensor(c, "key"), *v = call_tensor(c, "value");
    Dim most_keys = call_int(c, "max_k");
    if (e->record.shapes_only) {
        call_set_result(c, 1,
                        t_unknown(e, DTYPE_F32, &(Shape){2, {t_dim(e, q, 1), t_dim(e, q, 0)}}));
        return t_unknown(e, q->dtype, t_shape(q));
    }
    if (t_rank(q) != 3 || t_rank(k) != 3 || t_rank(v) != 3 || queries.count != keys.count ||
        !cuts_whole(queries, t_dim(e, q, 0), call_int(c, "max_q")) ||
        !cuts_whole(keys, t_dim(e, k, 0), most_keys))
        return eval_undetermined(e, "its offsets do not cut its tokens into packed sequences");
    int count = queries.count - 1;
    Tensor **outputs = NEW_ARRAY(&e->record.arena, Tensor *, (size_t)count),
           **totals = NEW_ARRAY(&e->record.arena, Tensor *, (size_t)count);
    for (int i = 0; i < count; i++) {
        Heads heads = {sequence_of(e, q, queries, i), sequence_of(e, k, keys, i),
                       sequence_of(e, v, keys, i)};
        Problem p = in_window(e, problem_of(e, c, heads, true), window, most_keys);
        outputs[i] = math_attention(e, p.heads, p.spec, ATTENTION_OUTPUT);
        totals[i] = log_sum_exp(e, p);
    }
    call_set_result(c, 1, t_squeeze(e, t_concat(e, totals, count, 2), 1U << 0));
    return t_transpose(e, t_squeeze(e, t_concat(e, outputs, count, 2), 1U << 0), 0, 1);
}

// A graph may not know the dtype of the generator's state, which PyTorch cannot always save.
static void set_generator(Eval *e, Call *c, size_t index)
{
    call_set_result(c, index, t_full(e, DTYPE_U64, &(Shape){1, {2}}, 0));
    call_set_result(c, index + 1, t_full(e, DTYPE_U64, &(Shape){0}, 0));
}

static Tensor *flash_attention(Eval *e, Call *c)
{
    Window window = {call_int_or(c, "window_size_left", -1),
                     call_int_or(c, "window_size_right", -1)};
    call_refuse(c, "seqused_k");
    call_refuse(c, "alibi_slopes");
    set_generator(e, c, c->op->variant == HEADS_FIRST ? 6 : 2);
    if (call_arg(c, "cum_seq_q"))
        return packed_attention(e, c, call_ints(c, "cum_seq_q"), call_ints(c, "cum_seq_k"), window);
    Problem p = read_problem(e, c, true);
    p = in_window(e, p, window, t_dim(e, p.heads.key, -2));
    if (call_wants(c, 1))
        call_set_result(c, 1, log_sum_exp(e, p));
    if (c->op->variant == HEADS_FIRST)
        set_lengths(e, c, p, 4);
    return output(e, c, p);
}

static Tensor *varlen_attention(Eval *e, Call *c)
{
    Ints sides = call_ints(c, "window_size");
    if (sides.count && sides.count != 2)
        return eval_fail(e, "its window_size must have two sides");
    set_generator(e, c, 2);
    return packed_attention(e, c, call_ints(c, "cu_seq_q"), call_ints(c, "cu_seq_k"),
                            sides.count ? (Window){sides.items[0], sides.items[1]}
                                        : (Window){-1, -1});
}

enum { MASK_NONE, MASK_FROM_TOP_LEFT, MASK_FROM_BOTTOM_RIGHT, MASK_COUNT }; // `custom_mask_type`
enum { TOTALS_ALIGNMENT = 32 }; // the kernel pads its log totals to this, with infinities

static Tensor *efficient_attention(Eval *e, Call *c)
{
    Problem p = with_stored_bias(e, read_problem(e, c, false));
    int mask = call_arg(c, "custom_mask_type") ? call_code(c, "custom_mask_type", MASK_COUNT)
                                               : p.spec.causal;
    p.spec.causal = mask != MASK_NONE;
    p.spec.window = MAX(call_int_or(c, "window_size", 0), 0);
    if (mask == MASK_FROM_BOTTOM_RIGHT)
        anchor_at_bottom_right(e, &p, 0);
    // The kernel takes no account of a diagonal that starts below zero, and so hides no later key.
    if (mask == MASK_FROM_BOTTOM_RIGHT && t_dim(e, p.heads.query, -2) > t_dim(e, p.heads.key, -2))
        eval_disputed(e, "a mask from the bottom right, with more queries than keys,");
    call_refuse(c, "seqlen_k");
    if (p.spec.window && !p.spec.causal)
        return eval_unsupported(e, "a window that is not causal is not supported");
    if (call_wants(c, 1) && !call_leaves_unspecified(c, 1)) {
        Symbols *symbols = e->record.symbols;
        Dim queries = t_dim(e, p.heads.query, -2),
            padded = dim_mul(symbols, dim_ceil_div(symbols, queries, TOTALS_ALIGNMENT),
                             TOTALS_ALIGNMENT);
        call_set_result(
            c, 1,
            math_pad(e, log_sum_exp(e, p), 2, 0, dim_sub(symbols, padded, queries), INFINITY));
    }
    set_lengths(e, c, p, 4);
    return output(e, c, p);
}

static Tensor *cudnn_attention(Eval *e, Call *c)
{
    Problem p = with_stored_bias(e, read_problem(e, c, true));
    p.spec.empty_total = -INFINITY;
    if (call_wants(c, 1) && !call_leaves_unspecified(c, 1)) {
        // Older versions of PyTorch give it no last axis of one.
        bool is_column = c->node->outputs.items[1]->type.shape.rank != 3;
        call_set_result(c, 1, t_unsqueeze(e, log_sum_exp(e, p), is_column ? 1U << 3 : 0));
    }
    set_lengths(e, c, p, 4);
    return output(e, c, p);
}

// After the log totals come the state of dropout's generator, the offsets of packed sequences and a
// mask for debugging. Only results 4 and 5 have a meaning, where they are the lengths.
static unsigned bookkeeping(const Call *c)
{
    bool has_lengths = c->op->lower != flash_attention || c->op->variant == HEADS_FIRST;
    bool has_totals = c->op->lower == flash_attention || call_flag(c, "compute_log_sumexp");
    return RESULTS_FROM(has_totals ? 2 : 1) & ~(has_lengths ? RESULT_AT(4) | RESULT_AT(5) : 0);
}

const Operator ATEN_ATTENTION[] = {
    {"scaled_dot_product_attention", attention},
    {"_scaled_dot_product_flash_attention_for_cpu", cpu_attention},
    {"_scaled_dot_product_flash_attention", flash_attention, HEADS_FIRST, bookkeeping},
    {"_flash_attention_forward", flash_attention, TOKENS_FIRST, bookkeeping},
    {"_scaled_dot_product_efficient_attention", efficient_attention, HEADS_FIRST, bookkeeping},
    {"_efficient_attention_forward", efficient_attention, TOKENS_FIRST, bookkeeping},
    {"_scaled_dot_product_cudnn_attention _cudnn_attention_forward", cudnn_attention, HEADS_FIRST,
     bookkeeping},
    {0},
};

// What torch.nn.attention.varlen exports. Its last result is the generator's state.
const Operator TORCH_ATTENTION[] = {
    {"_varlen_attn.default", varlen_attention, TOKENS_FIRST, .specified = 2},
    {0},
};
