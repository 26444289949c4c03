// Recognises a layer or RMS normalisation over the last axes, with its gain and bias.
#include "passes/idioms/recogniser.h"

#include "ir/schema/schema.h"

#include <math.h>

static int fused_axes(const Rewriter *rw, const Node *node, const Value *x)
{
    Shape shape;
    if (!rw->is_onnx)
        return operand_integers(rw, node, "normalized_shape", &shape) ? shape.rank : 0;
    double axis = operand_number(rw, node, "axis", -1);
    return fabs(axis) > MAX_RANK ? 0 : axis < 0 ? (int)-axis : rank_of(x) - (int)axis;
}

static bool read_fused(Recogniser *r, Idiom *idiom)
{
    const Rewriter *rw = &r->rw;
    const Node *node = original_of(rw, idiom->result)->producer;
    Value *x = node ? node_operand(node, 0) : NULL;
    if (!x || node->outputs.items[0] != original_of(rw, idiom->result))
        return false;
    bool has_skip = op_has_kind(node->op, "skip_norm");
    bool centres =
        op_has_kind(node->op, "layer_norm") || (has_skip && op_has_parameter(node->op, "beta"));
    if (!centres && !has_skip && !op_has_kind(node->op, "rms_norm") &&
        !same(node->op, "aten._fused_rms_norm.default"))
        return false;
    idiom->kind = centres ? IDIOM_LAYER_NORM : IDIOM_RMS_NORM;
    idiom->core = idiom_add_producer(r, idiom, idiom->result);
    idiom->is_fused = true;
    idiom->operands[0] = x;
    idiom->operands[1] = operand_value(node, "weight Scale scale gamma");
    idiom->operands[2] = operand_value(node, has_skip ? "beta" : "bias B");
    double stash = operand_number(rw, node, "stash_type", DTYPE_F32);
    idiom->dtype =
        stash > DTYPE_F32 && stash < DTYPE_COUNT ? (DType)stash : at_least_f32(x->type.dtype);
    idiom->norm =
        (NormConstants){operand_number(rw, node, "eps epsilon", NAN), fused_axes(rw, node, x)};
    return idiom->norm.axes > 0;
}

static bool is_usual(Rewriter *rw, Match *m)
{
    (void)rw;
    return matched_norm_axes(m) && matched_number(m, "epsilon", NAN) >= 0;
}

// Whether it has an element for each that is normalised, and no more.
static bool is_parameter(const Value *value, const Idiom *norm)
{
    bool fits = rank_of(value) >= norm->norm.axes && rank_of(value) <= rank_of(norm->operands[0]);
    for (int back = 1; fits && back <= rank_of(value); back++)
        fits = same_dim(dim_of(value, -back),
                        back <= norm->norm.axes ? dim_of(norm->operands[0], -back) : 1);
    return fits;
}

// Squares that are taken in f16 overflow there, whatever they are then summed in.
static DType statistic_dtype(const Rewriter *rw, const Value *spread)
{
    Value *squares = original_of(rw, node_operand(spread->producer, 0));
    return !op_has_kind(spread->producer->op, "var") && is_half(squares->type.dtype)
               ? squares->type.dtype
               : spread->type.dtype;
}

static bool read_normalised(Recogniser *r, Idiom *idiom, Value *value)
{
    Match m = {&r->rw};
    if (!match_value(&m, LAYER_NORM " | " RMS_NORM, value, is_usual))
        return false;
    const Value *spread = original_of(&r->rw, matched(&m, "spread"));
    *idiom = (Idiom){matched(&m, "centre") ? IDIOM_LAYER_NORM : IDIOM_RMS_NORM,
                     .core = spread->producer,
                     .operands = {matched(&m, "source")},
                     .result = idiom->result,
                     .dtype = statistic_dtype(&r->rw, spread),
                     .norm = {matched_number(&m, "epsilon", NAN), matched_norm_axes(&m)}};
    idiom_add_match(r, idiom, &m);
    return true;
}

typedef struct NormSearch {
    Recogniser *recogniser;
    Idiom *idiom;
} NormSearch;

static bool read_affine(Rewriter *rw, Match *m)
{
    (void)rw;
    const NormSearch *s = m->context;
    Value *gain = matched(m, "gain"), *bias = matched(m, "bias");
    if (!read_normalised(s->recogniser, s->idiom, matched(m, "normalised")) ||
        !is_parameter(gain, s->idiom) ||
        (bias && (s->idiom->kind != IDIOM_LAYER_NORM || !is_parameter(bias, s->idiom))))
        return false;
    s->idiom->operands[1] = gain;
    s->idiom->operands[2] = bias;
    s->idiom->norm.gain_offset = matched_number(m, "offset", 0);
    idiom_add_match(s->recogniser, s->idiom, m);
    return true;
}

#define GAINED "mul(normalised, add(cast?(gain), #offset) | cast?(gain))"

bool recognise_norm(Recogniser *r, Idiom *idiom)
{
    Match m = {&r->rw, &(NormSearch){r, idiom}};
    return read_fused(r, idiom) ||
           match_value(&m, "add(" GAINED ", cast?(bias)) | " GAINED, idiom->result, read_affine) ||
           read_normalised(r, idiom, idiom->result);
}
