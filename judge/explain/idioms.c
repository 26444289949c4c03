// Indexing a graph's idioms, and running one as a lowering. The lowering may round wherever a
// spelled-out form does, so its budget covers an engine of either kind.
#include "judge/explain/idioms.h"

#include "ir/ancestry.h"
#include "ir/schema/schema.h"
#include "ir/walk.h"
#include "runtime/ops/call.h"
#include "runtime/ops/math/heads.h"
#include "runtime/ops/math/math.h"

enum { INPUT, GAIN, BIAS, COSINES = 1, SINES, KEYS = 1, VALUES, FIRST_MASK, MOST_MASKS = 2 };

typedef struct Membership {
    const Idiom *idiom;
    const Idiom *ending;
    bool is_router;
} Membership;

struct IdiomIndex {
    Membership *of; // by value id
    size_t count;
};

static const Value *unmoved(const Value *value)
{
    while (value && value->producer && node_has_trait(value->producer, TRAIT_MOVES) &&
           node_operand(value->producer, 0))
        value = node_operand(value->producer, 0);
    return value;
}

static bool is_made_by(const Value *value, const char *kind)
{
    return value && value->producer && op_has_kind(value->producer->op, kind);
}

// The best few of some chances, and then whatever makes those add up to 1.
static void note_router(Membership *of, const Node *node)
{
    const Value *result = node_result(node), *first = unmoved(node_operand(node, 0));
    if (!result || !first)
        return;
    bool chooses = op_has_kind(node->op, "sort") &&
                   (is_made_by(first, "softmax") || is_made_by(first, "sigmoid"));
    bool follows = op_has_kind(node->op, "sum") || op_has_kind(node->op, "div");
    of[first->id].is_router |= chooses;
    EACH_RESULT (each, node)
        of[each->id].is_router = chooses || (follows && of[first->id].is_router);
}

// ONNX has no SiLU, and a gated MLP does not say where its own begins and ends.
static void note_silu(Arena *arena, Membership *of, Node *node)
{
    for (int gate = 0; gate < 2 && op_has_kind(node->op, "mul"); gate++) {
        Value *x = node_operand(node, 1 - gate), *squashed = node_operand(node, gate);
        if (!is_made_by(squashed, "sigmoid") || node_operand(squashed->producer, 0) != x)
            continue;
        Idiom silu = {IDIOM_ACTIVATION, .core = node, .operands = {x}, .result = node_result(node),
                      .mlp = {MLP_SILU}};
        PUSH(arena, silu.nodes, squashed->producer);
        PUSH(arena, silu.nodes, node);
        of[silu.result->id].ending = arena_copy(arena, &silu, sizeof silu);
    }
}

static bool can_be_run(const Idiom *idiom)
{
    switch (idiom->kind) {
    case IDIOM_GATED_MLP: return false;
    case IDIOM_ROTARY: return idiom->operands[SINES]; // and is not a complex product
    case IDIOM_ATTENTION: return isfinite(idiom->attention.scale);
    default: return true;
    }
}

const IdiomIndex *idiom_index(Arena *arena, const Model *model)
{
    IdiomIndex *index = NEW(arena, IdiomIndex);
    *index = (IdiomIndex){NEW_ARRAY(arena, Membership, model->value_count), model->value_count};
    EACH (node, model->graph->nodes) {
        note_router(index->of, *node);
        note_silu(arena, index->of, *node);
    }
    Idioms idioms = find_idioms(arena, model);
    EACH (idiom, idioms) {
        EACH (node, idiom->nodes)
            EACH_RESULT (result, *node)
                index->of[result->id].idiom = idiom;
        if (!idiom->is_fused && can_be_run(idiom))
            index->of[idiom->result->id].ending = idiom;
    }
    return index;
}

static Membership membership_of(const IdiomIndex *index, const Value *value)
{
    return index && value && value->id < index->count ? index->of[value->id] : (Membership){0};
}

const Idiom *idiom_with(const IdiomIndex *index, const Value *value)
{
    return membership_of(index, value).idiom;
}

bool idiom_is_one_node(const IdiomIndex *index, const Value *value)
{
    const Idiom *idiom = idiom_with(index, value);
    return idiom && idiom->is_fused && idiom->core == value->producer;
}

const Idiom *idiom_ending_at(const IdiomIndex *index, const Value *value)
{
    return membership_of(index, value).ending;
}

const char *idiom_phrase(const IdiomIndex *index, const Value *value)
{
    static const char *const PHRASES[IDIOM_KIND_COUNT] = {
        [IDIOM_RMS_NORM] = "RMS norm",       [IDIOM_LAYER_NORM] = "layer norm",
        [IDIOM_ROTARY] = "rotary embedding", [IDIOM_ATTENTION] = "attention",
        [IDIOM_GATED_MLP] = "gated MLP",     [IDIOM_ACTIVATION] = "activation"};
    Membership in = membership_of(index, value);
    return in.idiom ? PHRASES[in.idiom->kind] : in.is_router ? "router" : NULL;
}

unsigned idiom_lowerings(const Idiom *idiom)
{
    switch (idiom->kind) {
    case IDIOM_ROTARY: return 1U << LOWERING_ROTATION;
    case IDIOM_ATTENTION: return 1U << LOWERING_ATTENTION;
    case IDIOM_ACTIVATION: return 1U << LOWERING_ACTIVATION;
    default: return 1U << LOWERING_NORM;
    }
}

// ---- As a lowering

// The table as the idiom multiplies by it, which has the axes to broadcast.
static Value *table_in_use(const Idiom *idiom, Value *table)
{
    EACH (node, idiom->nodes)
        EACH_OPERAND (operand, *node)
            for (const Value *from = operand; op_has_kind((*node)->op, "mul") && from;) {
                if (from == table)
                    return operand;
                from = from->producer && node_has_trait(from->producer, TRAIT_MOVES)
                           ? node_operand(from->producer, 0)
                           : NULL;
            }
    return table;
}

static Value *source_at(const Idiom *idiom, int place)
{
    Value *operand = idiom->operands[place];
    return operand && idiom->kind == IDIOM_ROTARY && place != INPUT ? table_in_use(idiom, operand)
                                                                    : operand;
}

Values idiom_sources(Arena *arena, const Idiom *idiom)
{
    Values sources = {0};
    for (int place = 0; place < MAX_IDIOM_OPERANDS; place++)
        if (idiom->operands[place])
            PUSH(arena, sources, source_at(idiom, place));
    return sources;
}

typedef struct Lowered {
    Eval *e;
    const Frame *frame;
    const Idiom *idiom;
} Lowered;

static Tensor *operand_of(Lowered l, int place)
{
    return frame_tensor(l.frame, l.e, source_at(l.idiom, place));
}

static Tensor *optional_operand(Lowered l, int place)
{
    return l.idiom->operands[place] ? operand_of(l, place) : NULL;
}

static Tensor *lower_norm(Lowered l)
{
    Eval *e = l.e;
    const NormConstants *norm = &l.idiom->norm;
    Tensor *x = operand_of(l, INPUT), *gain = optional_operand(l, GAIN);
    Axes axes = axes_from(t_rank(x) - norm->axes, t_rank(x));
    if (gain && norm->gain_offset != 0)
        gain = t_may_round(e, t_add(e, gain, t_scalar(e, norm->gain_offset)));
    Moments moments =
        (l.idiom->kind == IDIOM_LAYER_NORM ? math_moments : math_moments_about_zero)(e, x, axes);
    return math_normalise(e, x, moments, gain, optional_operand(l, BIAS),
                          (Norm){axes, norm->epsilon, .stores_normalised = true});
}

// As [batch, tokens, pairs], for rows of `x` that are as [batch, heads, tokens, features].
static Tensor *table_of_pairs(Lowered l, Tensor *table, const Tensor *x, bool keeps_heads)
{
    Eval *e = l.e;
    Dim pairs = l.idiom->rotary.size / 2;
    bool is_doubled = t_dim(e, table, -1) > pairs;
    table = t_slice(e, table, -1, 0, pairs, is_doubled && l.idiom->rotary.is_interleaved ? 2 : 1);
    Shape shape = *t_shape(x);
    shape.dims[shape.rank - 1] = pairs;
    if (keeps_heads)
        shape.dims[1] = 1;
    Dim batch = keeps_heads ? shape.dims[0] : 1;
    return t_reshape(e, t_broadcast(e, table, &shape),
                     &(Shape){3, {batch, shape_count(&shape) / batch / pairs, pairs}});
}

static Tensor *lower_rotary(Lowered l)
{
    Eval *e = l.e;
    Tensor *x = operand_of(l, INPUT), *cos = operand_of(l, COSINES), *sin = operand_of(l, SINES);
    const Shape shape = *t_shape(x);
    if (!shape_count(&shape) || !t_rank(cos) || !t_rank(sin))
        return eval_fail(e, "it turns nothing");
    bool keeps_heads = shape.rank == 4 && (t_rank(cos) < 3 || t_dim(e, cos, -3) == 1);
    const Shape rows = {4, {1, 1, shape_span(&shape, 0, shape.rank - 1), t_dim(e, x, -1)}};
    Rotation rotation = {table_of_pairs(l, cos, x, keeps_heads),
                         table_of_pairs(l, sin, x, keeps_heads),
                         .interleaved = l.idiom->rotary.is_interleaved};
    return math_rotate(e, keeps_heads ? x : t_reshape(e, x, &rows), rotation);
}

// As one that is added. A boolean one that masked_fill takes, or where with a number, hides.
static Tensor *added_mask(Lowered l, int place)
{
    Eval *e = l.e;
    Tensor *mask = optional_operand(l, place);
    if (!mask || mask->dtype != DTYPE_BOOL)
        return mask;
    bool hides = false;
    EACH (node, l.idiom->nodes) {
        const Value *chosen = node_operand(*node, 1);
        hides |= op_has_kind((*node)->op, "masked_fill") && chosen == l.idiom->operands[place];
        hides |= op_has_kind((*node)->op, "where") &&
                 node_operand(*node, 0) == l.idiom->operands[place] &&
                 (!chosen || chosen->type.shape.rank < 2);
    }
    Tensor *hidden = t_full(e, DTYPE_F32, &(Shape){0}, -INFINITY), *seen = t_scalar(e, 0);
    return t_where(e, mask, hides ? hidden : seen, hides ? seen : hidden);
}

static Tensor *lower_attention(Lowered l)
{
    Eval *e = l.e;
    const AttentionConstants *a = &l.idiom->attention;
    Heads heads = {operand_of(l, INPUT), operand_of(l, KEYS), operand_of(l, VALUES)};
    if (a->has_transposed_keys)
        heads.key = t_transpose(e, heads.key, -1, -2);
    if (t_rank(heads.query) == 4 && t_rank(heads.key) == 4 && t_rank(heads.value) == 4) {
        heads.key = math_repeat_heads(e, heads.key, heads.query);
        heads.value = math_repeat_heads(e, heads.value, heads.query);
    }
    for (int place = FIRST_MASK; place < FIRST_MASK + MOST_MASKS; place++) {
        Tensor *mask = added_mask(l, place);
        heads.mask = !mask ? heads.mask : heads.mask ? t_add(e, heads.mask, mask) : mask;
    }
    return math_attention(
        e, heads, (Attention){a->scale, .cap = a->soft_cap, .stored_as = heads.query->dtype},
        ATTENTION_OUTPUT);
}

static Tensor *lower_activation(Lowered l)
{
    static const Gate GATES[] = {[MLP_RELU] = GATE_RELU,
                                 [MLP_SILU] = GATE_SILU,
                                 [MLP_GELU] = GATE_GELU,
                                 [MLP_GELU_TANH] = GATE_GELU_BY_TANH};
    return math_gate(l.e, GATES[l.idiom->mlp.activation], operand_of(l, INPUT));
}

static Tensor *lower_idiom(Eval *e, Call *call, const void *idiom)
{
    const Lowered l = {e, call->frame, idiom};
    const Held *own = call->frame->held[l.idiom->result->id];
    if (!own)
        return eval_fail(e, "its result's type is not known");
    Tensor *y = l.idiom->kind == IDIOM_ROTARY       ? lower_rotary(l)
                : l.idiom->kind == IDIOM_ATTENTION  ? lower_attention(l)
                : l.idiom->kind == IDIOM_ACTIVATION ? lower_activation(l)
                                                    : lower_norm(l);
    y = t_cast(e, t_finish(e, t_reshape(e, y, &own->value.view.shape)), own->traits.dtype);
    eval_invoke(e, (LoweringCall){LOWERING_NODE, call, {&y}});
    return y;
}

Outcome idiom_execute(Frame *frame, const Idiom *idiom, Error *error)
{
    return frame_execute_as(frame, idiom->result->producer, lower_idiom, idiom, error);
}
