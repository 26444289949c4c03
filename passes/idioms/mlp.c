// Recognises an activation, and down(activation(gate(x)) * up(x)) of three projections.
#include "passes/idioms/recogniser.h"

#include "ir/schema/schema.h"

#include <math.h>

static bool read_fused_activation(const Rewriter *rw, const Node *node, MlpActivation *activation)
{
    const Arg *form = operand(node, "approximate");
    if (op_has_kind(node->op, "gelu") && node_is_plain(node, rw->opset))
        *activation = same(node->op, "com.microsoft.FastGelu") ||
                              (form && form->kind == ARG_STRING && same(form->string.chars, "tanh"))
                          ? MLP_GELU_TANH
                          : MLP_GELU;
    else if (word_index("aten.relu.default onnx.Relu", node->op) >= 0)
        *activation = MLP_RELU;
    else if (word_index("aten.silu.default onnx.Swish com.microsoft.QuickGelu", node->op) >= 0 &&
             operand_number(rw, node, "alpha", 1) == 1)
        *activation = MLP_SILU;
    else
        return false;
    return true;
}

// Returns its input, or NULL.
static Value *read_spelled_activation(Recogniser *r, Idiom *idiom, Value *value)
{
    Match m = {&r->rw};
    if (match_value(&m, "mul(x, sigmoid(x))", value, NULL))
        idiom->mlp.activation = MLP_SILU;
    else if (match_value(&m, GELU, value, NULL))
        idiom->mlp.activation = matched(&m, "by_tanh") ? MLP_GELU_TANH : MLP_GELU;
    else
        return NULL;
    idiom_add_match(r, idiom, &m);
    return matched(&m, "x");
}

bool recognise_activation(Recogniser *r, Idiom *idiom)
{
    idiom->kind = IDIOM_ACTIVATION;
    idiom->core = original_of(&r->rw, idiom->result)->producer;
    idiom->dtype = original_of(&r->rw, idiom->result)->type.dtype;
    idiom->mlp.width = DIM_UNKNOWN;
    idiom->operands[0] = read_spelled_activation(r, idiom, idiom->result);
    return idiom->operands[0];
}

static Value *read_activation(Recogniser *r, Idiom *idiom, Value *value)
{
    const Node *node = original_of(&r->rw, value)->producer;
    if (!node || !read_fused_activation(&r->rw, node, &idiom->mlp.activation))
        return read_spelled_activation(r, idiom, value);
    return node_operand(idiom_add_producer(r, idiom, value), 0);
}

// A reshape around a product only joins or parts the axes before the last.
static bool is_projection(Rewriter *rw, Match *m)
{
    const Node *product = original_of(rw, matched(m, "product"))->producer;
    const Value *bias = matched(m, "bias");
    bool is_plain = rank_of(matched(m, "weight")) == 2 && (!bias || rank_of(bias) == 1) &&
                    operand_number(rw, product, "alpha", 1) == 1 &&
                    operand_number(rw, product, "beta", 1) == 1 &&
                    operand_number(rw, product, "transA", 0) == 0;
    for (size_t i = 0; i < m->node_count; i++)
        if (op_has_kind(m->nodes[i]->op, "reshape"))
            is_plain &= same_dim(last_dim(node_result(m->nodes[i]), -1),
                                 last_dim(node_operand(m->nodes[i], 0), -1));
    return is_plain;
}

#define FACTORS "reshape?(x), transpose?(cast?(weight))"
#define PROJECTION                                                                            \
    "reshape?(product=(linear(" FACTORS ", bias) | linear(" FACTORS ") | matmul(" FACTORS ")" \
    "   | gemm(" FACTORS ", bias) | gemm(" FACTORS ") | addmm(bias, " FACTORS ")))"           \
    " | add(product=matmul(" FACTORS "), bias)"

enum { GATE = 1, UP, DOWN, TO_BIAS = 3 }; // among the operands

// Returns its input, or NULL.
static Value *read_projection(Recogniser *r, Idiom *idiom, Value *value, int role)
{
    Match m = {&r->rw};
    if (!match_value(&m, PROJECTION, value, is_projection))
        return NULL;
    idiom_add_match(r, idiom, &m);
    idiom->operands[role] = matched(&m, "weight");
    idiom->operands[role + TO_BIAS] = matched(&m, "bias");
    idiom->dtype = original_of(&r->rw, matched(&m, "product"))->type.dtype;
    return matched(&m, "x");
}

// What `half` is cut from, or NULL.
static Value *whole_of(Recogniser *r, Value *half)
{
    const Node *cut = original_of(&r->rw, half)->producer;
    Value *whole = node_operand(cut, 0);
    Dim width = whole ? last_dim(whole, -1) : DIM_UNKNOWN;
    return dim_is_known(width) && node_has_trait(cut, TRAIT_MOVES) &&
                   width / 2 == last_dim(half, -1)
               ? original_of(&r->rw, whole)
               : NULL;
}

// Where `half` starts in the last axis of `whole`, or -1 if it is no run of that.
static int64_t start_in(Recogniser *r, const Value *half, const Value *whole)
{
    Probed y =
        probe_value(&r->prober, half, &(Probe){USUAL_PROBE_SIZE, .planted = {{whole, 0, 1}}});
    for (int64_t i = 0; y.elements && i < y.columns; i++)
        if (y.elements[i] != y.elements[0] + (double)i)
            return -1;
    return y.elements ? (int64_t)y.elements[0] : -1;
}

// These two return the input, or NULL.
static Value *read_packed(Recogniser *r, Idiom *idiom, Value *gate, Value *up)
{
    Value *whole = whole_of(r, gate);
    if (whole != whole_of(r, up))
        return NULL;
    int64_t gate_start = start_in(r, gate, whole), up_start = start_in(r, up, whole);
    if (MIN(gate_start, up_start) != 0 || MAX(gate_start, up_start) != last_dim(up, -1))
        return NULL;
    idiom->mlp.packing = gate_start ? PACKED_UP_FIRST : PACKED_GATE_FIRST;
    idiom_add_producer(r, idiom, gate);
    idiom_add_producer(r, idiom, up);
    return read_projection(r, idiom, whole, GATE) ? read_projection(r, idiom, whole, UP) : NULL;
}

static Value *read_apart(Recogniser *r, Idiom *idiom, Value *gate, Value *up)
{
    Value *x = read_projection(r, idiom, gate, GATE), *other = read_projection(r, idiom, up, UP);
    return x && other && original_of(&r->rw, x) == original_of(&r->rw, other) ? x : NULL;
}

static bool read_gate(Recogniser *r, Idiom *idiom, Value *activated, Value *up)
{
    Idiom tried = *idiom;
    Value *gate = read_activation(r, &tried, activated);
    if (!gate)
        return false;
    tried.operands[0] = (whole_of(r, gate) ? read_packed : read_apart)(r, &tried, gate, up);
    tried.mlp.width = last_dim(up, -1);
    if (tried.operands[0])
        *idiom = tried;
    return tried.operands[0];
}

bool recognise_gated_mlp(Recogniser *r, Idiom *idiom)
{
    Match m = {&r->rw};
    Value *hidden = read_projection(r, idiom, idiom->result, DOWN);
    if (!hidden || !match_value(&m, "mul(a, b)", hidden, NULL))
        return false;
    idiom->kind = IDIOM_GATED_MLP;
    idiom->core = original_of(&r->rw, hidden)->producer;
    idiom_add_match(r, idiom, &m);
    Value *a = matched(&m, "a"), *b = matched(&m, "b");
    return read_gate(r, idiom, a, b) || read_gate(r, idiom, b, a);
}
