// Recognises a rotary embedding. There are too many ways to cut a head in two and join it again for
// a pattern to list, so a pattern finds only the products, and a probe shows which elements they
// pair and with which signs.
#include "passes/idioms/recogniser.h"

#include "ir/schema/schema.h"

#include <math.h>

// The longest way seen from a head to its turned copy is 6: slice, neg, unsqueeze, concat and
// views.
enum { MOST_STEPS = 8, MOST_NODES = 8 * MOST_STEPS };

static bool only_moves(const Node *node)
{
    return node && (node_has_trait(node, TRAIT_MOVES) ||
                    word_index("aten.neg.default onnx.Neg", node->op) >= 0);
}

// The first float among the node's operands, or NULL.
static Value *first_float(const Node *node)
{
    EACH_OPERAND (operand, node)
        if (dtype_is_float(operand->type.dtype))
            return operand;
    return NULL;
}

static bool is_made_of(const Rewriter *rw, Value *value, Value *x)
{
    for (int step = 0; value && step <= MOST_STEPS; step++) {
        if (original_of(rw, value) == original_of(rw, x))
            return true;
        value = only_moves(value->producer) ? first_float(value->producer) : NULL;
    }
    return false;
}

// Adds the nodes from `value` back to the operands. False if it needs any other float.
static bool add_nodes(Recogniser *r, Idiom *idiom, Value *value)
{
    for (int i = 0; i < 3; i++)
        if (original_of(&r->rw, value) == original_of(&r->rw, idiom->operands[i]))
            return true;
    if (!value->producer || idiom->nodes.count > MOST_NODES)
        return false;
    PUSH(r->arena, idiom->nodes, value->producer);
    EACH_OPERAND (operand, value->producer)
        if (dtype_is_float(operand->type.dtype) && !add_nodes(r, idiom, operand))
            return false;
    return true;
}

// Any two numbers would do that cannot be mistaken for each other.
static const double COSINE = 1, SINE = 1.0 / 4096;

// Whether these are 1, 2, 3 and so on, turned.
static bool is_turned(const Probed *y, bool is_interleaved)
{
    int64_t pairs = y->columns / 2;
    for (int64_t j = 0; j < pairs; j++) {
        int64_t a = is_interleaved ? 2 * j : j, b = is_interleaved ? a + 1 : j + pairs;
        if (y->elements[a] != COSINE * (double)(a + 1) - SINE * (double)(b + 1) ||
            y->elements[b] != COSINE * (double)(b + 1) + SINE * (double)(a + 1))
            return false;
    }
    return true;
}

static bool read_spelled(Recogniser *r, Idiom *idiom, Value *x, Value *cos, Value *sin)
{
    Rewriter *rw = &r->rw;
    *idiom = (Idiom){IDIOM_ROTARY, .operands = {x, cos, sin}, .result = idiom->result};
    Dim size = last_dim(x, -1);
    if (!dim_is_known(size) || size % 2 || !add_nodes(r, idiom, idiom->result))
        return false;
    Probe probe = {USUAL_PROBE_SIZE, .planted = {{original_of(rw, x), 1, 1},
                                                 {original_of(rw, cos), COSINE},
                                                 {original_of(rw, sin), SINE}}};
    Probed y = probe_value(&r->prober, idiom->result, &probe);
    if (!y.elements || y.columns != size || (!is_turned(&y, false) && !is_turned(&y, true)))
        return false;
    idiom->rotary = (RotaryConstants){!is_turned(&y, false), size};
    return fit_frequencies(r, cos, sin, &idiom->rotary);
}

typedef struct RotarySearch {
    Recogniser *recogniser;
    Idiom *idiom;
} RotarySearch;

// x cos + turned(x) sin
static bool read_whole(Rewriter *rw, Match *m)
{
    const RotarySearch *s = m->context;
    Value *x = matched(m, "x"), *turned = matched(m, "turned");
    if (original_of(rw, turned) == original_of(rw, x) || !is_made_of(rw, turned, x) ||
        !read_spelled(s->recogniser, s->idiom, x, matched(m, "cos"), matched(m, "sin")))
        return false;
    s->idiom->core = original_of(rw, s->idiom->result)->producer;
    s->idiom->dtype = original_of(rw, matched(m, "product"))->type.dtype;
    return true;
}

// a cos - b sin, which is then joined to b cos + a sin. The head is what has both a and b.
static bool read_halves(Rewriter *rw, Match *m)
{
    const RotarySearch *s = m->context;
    Value *x = matched(m, "a");
    for (int step = 0; step < MOST_STEPS && x && only_moves(x->producer); step++) {
        x = first_float(x->producer);
        if (x && is_made_of(rw, matched(m, "b"), x) &&
            same_dim(last_dim(x, -1), last_dim(s->idiom->result, -1)) &&
            read_spelled(s->recogniser, s->idiom, x, matched(m, "cos"), matched(m, "sin"))) {
            s->idiom->core = m->nodes[0];
            s->idiom->dtype = original_of(rw, matched(m, "product"))->type.dtype;
            return true;
        }
    }
    return false;
}

// The first of the two that a concatenation or a stack joins, under its views. May be NULL.
static Value *first_half(Value *value)
{
    bool is_joined = false;
    for (int step = 0; step < MOST_STEPS && value && only_moves(value->producer); step++) {
        int floats = 0;
        EACH_OPERAND (operand, value->producer)
            floats += dtype_is_float(operand->type.dtype);
        if (floats == 1 && !op_has_kind(value->producer->op, "reshape") &&
            !op_has_kind(value->producer->op, "cast"))
            return NULL;
        is_joined |= floats == 2;
        value = first_float(value->producer);
    }
    return is_joined ? value : NULL;
}

static bool read_fused(Recogniser *r, Idiom *idiom, const Node *node)
{
    Value *cos = operand_value(node, "cos_cache"), *sin = operand_value(node, "sin_cache");
    if (!cos || !sin || !node_operand(node, 0) || !dim_is_known(last_dim(cos, -1)) ||
        operand_number(&r->rw, node, "scale", 1) != 1)
        return false;
    double size = operand_number(&r->rw, node, "rotary_embedding_dim", 0);
    *idiom = (Idiom){
        IDIOM_ROTARY,
        .core = node,
        .operands = {node_operand(node, 0), cos, sin, operand_value(node, "position_ids")},
        .result = idiom->result,
        .dtype = node_result(node)->type.dtype,
        .rotary = {operand_number(&r->rw, node, "interleaved", 0) != 0, 2 * last_dim(cos, -1)}};
    idiom->is_fused = true;
    idiom_add_producer(r, idiom, idiom->result);
    return (size == 0 || size == (double)idiom->rotary.size) &&
           fit_frequencies(r, cos, sin, &idiom->rotary);
}

// Neighbours are taken as complex numbers, and the one table has both the cosines and the sines.
static bool read_complex(Rewriter *rw, Match *m)
{
    const RotarySearch *s = m->context;
    Value *x = matched(m, "x"), *table = matched(m, "table"), *result = s->idiom->result;
    const Value *product = matched(m, "product");
    Dim size = last_dim(x, -1);
    if (!same_shape(&x->type.shape, &result->type.shape) || !dim_is_known(size) || size % 2 ||
        size / 2 != last_dim(product, -1) || !dtype_is_complex(table->type.dtype))
        return false;
    *s->idiom = (Idiom){IDIOM_ROTARY,
                        .core = original_of(rw, matched(m, "product"))->producer,
                        .operands = {x, table},
                        .result = result,
                        .dtype = dtype_part(product->type.dtype),
                        .rotary = {true, size}};
    idiom_add_match(s->recogniser, s->idiom, m);
    return fit_frequencies(s->recogniser, table, table, &s->idiom->rotary);
}

bool recognise_rotary(Recogniser *r, Idiom *idiom)
{
    const Node *node = original_of(&r->rw, idiom->result)->producer;
    if (node && word_index("onnx.RotaryEmbedding com.microsoft.RotaryEmbedding", node->op) >= 0)
        return read_fused(r, idiom, node);
    Match m = {&r->rw, &(RotarySearch){r, idiom}};
    if (!r->rw.is_onnx &&
        match_value(&m,
                    "reshape(as_real(product=mul(as_complex(reshape(cast?(x))), reshape?(table))))",
                    idiom->result, read_complex))
        return true;
    Value *half = first_half(idiom->result);
    return half ? match_value(&m, "sub(product=mul(a, cos), mul(b, sin))", half, read_halves)
                : match_value(&m, "add(product=mul(x, reshape?(cos)), mul(turned, reshape?(sin)))",
                              idiom->result, read_whole);
}
