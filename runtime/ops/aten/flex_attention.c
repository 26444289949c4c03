// FlexAttention: attention whose scores pass through one region, and whose mask comes from another.
//
// Each region is written for one score, at scalar indices. It runs once for all of them, on indices
// that broadcast, which is the same so long as whatever depends on them is a scalar.
//
// The block mask is read as the compiled kernel reads it: a full block is seen whole, a partial one
// where mask_mod says, and any other not at all. PyTorch's eager form reads only mask_mod, and
// agrees whenever the blocks were made from that.
#include "runtime/ops/aten/flex_attention.h"

#include "runtime/interpreter/body.h"
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/elementwise.h"
#include "runtime/ops/math/heads.h"

// The places of the arguments, and of the items of the block mask. Those that are not named here
// serve the backward pass.
enum {
    QUERY,
    KEY,
    VALUE,
    SCORE_MOD,
    BLOCK_MASK,
    SCALE,
    OPTIONS,
    SCORE_BUFFERS,
    MASK_BUFFERS,
    ARGS
};
enum { PARTIAL_BLOCKS = 2, FULL_BLOCKS = 4, QUERY_BLOCK = 10, KEY_BLOCK, MASK_MOD, MASK_ITEMS };
enum { LOG_TOTALS = 1, PEAKS }; // of the results
enum { SCORE_RANK = 4 };        // [batch, heads, queries, keys]

static Tensor *tensor_of(Call *c, const Arg *arg)
{
    Held *held = NEW(&c->e->record.arena, Held);
    *held = call_held(c, arg);
    return held_tensor(c->e, held);
}

static bool is_written_for_scalars(Call *c, const Graph *mod, size_t scalars)
{
    Arena scratch = {0};
    bool *varies = NEW_ARRAY(&scratch, bool, c->frame->model->value_count), holds = true;
    values_mark(&(Values){mod->inputs.items, MIN(scalars, mod->inputs.count)}, varies);
    EACH (node, mod->nodes)
        if (node_has_marked_use(*node, varies))
            EACH_RESULT (result, *node) {
                varies[result->id] = true;
                holds &= result->type.shape.rank == 0;
            }
    arena_free(&scratch);
    return holds;
}

// `scores` is NULL for a mask_mod, which takes only the indices.
static Tensor *run_mod(Call *c, const Arg *region, Tensor *scores, const Shape *shape,
                       const Arg *buffers)
{
    Eval *e = c->e;
    const Graph *mod = call_region(c, region);
    Helds scalars = helds_new(e, SCORE_RANK + (scores != NULL));
    if (mod && (mod->outputs.count != 1 || !is_written_for_scalars(c, mod, scalars.count)))
        eval_unsupported(e, "its %s computes more than scalars from a score's indices", mod->name);
    if (eval_failed(e))
        return eval_fail(e, "it lacks a region");
    Held **slot = scalars.items;
    if (scores) {
        Held held = held_computed(e, scores);
        held_assign(slot++, &held);
    }
    for (int axis = 0; axis < SCORE_RANK; axis++) {
        Shape along = {SCORE_RANK, {1, 1, 1, 1}};
        along.dims[axis] = shape->dims[axis];
        Held held = held_computed(e, t_cast(e, t_iota(e, &along), DTYPE_I32));
        held_assign(slot++, &held);
    }
    Helds results = body_results(c, mod, helds_joined(e, scalars, call_helds(c, buffers, 1)));
    return results.count ? held_tensor(e, results.items[0]) : eval_fail(e, "its region failed");
}

// A kernel holds the scores in f32 at least, whatever the region declares.
static Tensor *modify_scores(Eval *e, void *call, Tensor *scores)
{
    Call *c = call;
    const Arg *args = c->node->args.items;
    Tensor *wide = t_treat_as(e, scores, scores->dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32);
    Tensor *changed = run_mod(c, &args[SCORE_MOD], wide, t_shape(scores), &args[SCORE_BUFFERS]);
    changed = t_broadcast(e, t_cast(e, changed, wide->dtype), t_shape(scores));
    return t_treat_as(e, changed, scores->dtype);
}

static bool changes_scores(const Arg *score_mod)
{
    const Graph *mod = score_mod->kind == ARG_REGION ? score_mod->region : NULL;
    return !mod || !mod->inputs.count || mod->outputs.count != 1 ||
           mod->outputs.items[0] != mod->inputs.items[0];
}

static Tensor *block_of_each(Call *c, Dim tokens, const Arg *block_size)
{
    Tensor *places = t_iota(c->e, &(Shape){1, {tokens}});
    return math_floor_div(c->e, places, t_cast(c->e, tensor_of(c, block_size), DTYPE_I64));
}

// Whether each score lies in a block of the list at `list`. For each row of blocks, that has a
// count and then the columns, of which only so many are meant.
static Tensor *in_blocks(Call *c, const Arg *mask, size_t list, const Shape *shape)
{
    Eval *e = c->e;
    Tensor *counts = t_cast(e, tensor_of(c, &mask[list]), DTYPE_I64),
           *columns = t_cast(e, tensor_of(c, &mask[list + 1]), DTYPE_I64);
    Tensor *is_meant =
        t_less(e, t_iota(e, &(Shape){1, {t_dim(e, columns, 3)}}), t_unsqueeze(e, counts, 1U << 3));
    Tensor *listed = t_unsqueeze(e, t_where(e, is_meant, columns, t_int(e, -1)), 1U << 4);
    Tensor *holds_key = t_equal(e, listed, block_of_each(c, shape->dims[3], &mask[KEY_BLOCK]));
    Tensor *by_row = t_squeeze(e, t_max(e, t_cast(e, holds_key, DTYPE_I64), 1U << 3), 1U << 3);
    Shape spread = *t_shape(by_row);
    spread.dims[2] = shape->dims[2];
    Tensor *rows = t_unsqueeze(e, block_of_each(c, shape->dims[2], &mask[QUERY_BLOCK]), 1U << 1);
    return t_cast(e, t_gather(e, by_row, t_broadcast(e, rows, &spread), 2), DTYPE_BOOL);
}

static Tensor *seen_keys(Call *c, const Shape *shape)
{
    Eval *e = c->e;
    const Arg *args = c->node->args.items, *mask = args[BLOCK_MASK].list.items;
    Tensor *seen = run_mod(c, &mask[MASK_MOD], NULL, shape, &args[MASK_BUFFERS]);
    seen = t_bitwise(e, FN_AND, t_cast(e, seen, DTYPE_BOOL),
                     in_blocks(c, mask, PARTIAL_BLOCKS, shape));
    return mask[FULL_BLOCKS].kind == ARG_NONE
               ? seen
               : t_bitwise(e, FN_OR, seen, in_blocks(c, mask, FULL_BLOCKS, shape));
}

// Keys and values may be shared by a group of heads, and by the whole batch.
static Tensor *for_each_query_head(Eval *e, Tensor *x, const Tensor *query)
{
    x = math_repeat_heads(e, x, query);
    Shape shape = *t_shape(x);
    shape.dims[0] = t_dim(e, query, 0);
    return t_broadcast(e, x, &shape);
}

// The kernel takes its exponentials in base 2, and gives its statistics so.
static Tensor *in_base_two(Eval *e, Tensor *column)
{
    Tensor *x = t_treat_as(e, t_squeeze(e, column, 1U << 3),
                           column->dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32);
    return t_div(e, x, t_scalar(e, log(2)));
}

// The options are a list of pairs of a name and a value.
static bool is_turned_off(const Call *c, const char *option)
{
    const Args *args = &c->node->args;
    if (args->count > OPTIONS && args->items[OPTIONS].kind == ARG_LIST)
        EACH (pair, args->items[OPTIONS].list) {
            const Arg *name =
                pair->kind == ARG_LIST && pair->list.count == 2 ? pair->list.items : NULL;
            if (name && name->kind == ARG_STRING && same(name->string.chars, option))
                return name[1].kind == ARG_BOOL && !name[1].integer;
        }
    return false;
}

unsigned aten_flex_attention_unspecified(const Call *c)
{
    return (is_turned_off(c, "OUTPUT_LOGSUMEXP") ? RESULT_AT(LOG_TOTALS) : 0) |
           (is_turned_off(c, "OUTPUT_MAX") ? RESULT_AT(PEAKS) : 0);
}

Tensor *aten_flex_attention(Eval *e, Call *c)
{
    const Arg *args = c->node->args.items;
    if (c->node->args.count != ARGS || args[BLOCK_MASK].kind != ARG_LIST ||
        args[BLOCK_MASK].list.count != MASK_ITEMS)
        return eval_unsupported(e, "this form of its arguments is not supported");
    Tensor *query = tensor_of(c, &args[QUERY]);
    if (t_rank(query) != SCORE_RANK)
        return eval_fail(e, "its query must have %d axes", SCORE_RANK);
    Heads heads = {query, for_each_query_head(e, tensor_of(c, &args[KEY]), query),
                   for_each_query_head(e, tensor_of(c, &args[VALUE]), query)};
    Shape scores = *t_shape(query);
    scores.dims[3] = t_dim(e, heads.key, 2);
    heads.mask = seen_keys(c, &scores);
    Attention spec = {
        args[SCALE].kind == ARG_FLOAT ? args[SCALE].real
                                      : t_read_double(e, tensor_of(c, &args[SCALE]), 0),
        .zero_masked_rows = true, .empty_total = -INFINITY,
        .modify = changes_scores(&args[SCORE_MOD]) ? modify_scores : NULL, .modifier = c};
    if (call_wants(c, LOG_TOTALS) && !call_leaves_unspecified(c, LOG_TOTALS))
        c->results[LOG_TOTALS] =
            in_base_two(e, math_attention(e, heads, spec, ATTENTION_LOG_TOTALS));
    if (call_wants(c, PEAKS) && !call_leaves_unspecified(c, PEAKS))
        c->results[PEAKS] =
            in_base_two(e, t_max(e, math_attention(e, heads, spec, ATTENTION_LOGITS), 1U << 3));
    return math_attention(e, heads, spec, ATTENTION_OUTPUT);
}
