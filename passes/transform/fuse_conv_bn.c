// A batch normalisation with fixed statistics goes into the weight and the bias of the convolution
// before it. Both are made anew, since another convolution may share the old ones.
#include "passes/match.h"

#include <math.h>

// Which output channel each element of a convolution's weight feeds.
typedef struct Channels {
    int64_t count, groups;
    bool transposed; // the weight is [in, out / groups, ...], and not [out, in / groups, ...]
    const Shape *weight;
} Channels;

static int64_t channel_of(const Channels *channels, int64_t element)
{
    const Shape *weight = channels->weight;
    int64_t filter = element / shape_span(weight, 2, weight->rank), row = filter / weight->dims[1];
    if (!channels->transposed)
        return row;
    return row / (weight->dims[0] / channels->groups) * weight->dims[1] + filter % weight->dims[1];
}

static bool read_channels(const Rewriter *rw, const Node *conv, const View *weight, Channels *out)
{
    const Shape *shape = &weight->shape;
    double groups = operand_number(rw, conv, "group groups", 1);
    // Without a batch axis, the normalisation's channels are not the convolution's.
    if (shape->rank < 3 || rank_of(node_result(conv)) != shape->rank || !shape_count(shape) ||
        !(groups >= 1 && groups <= (double)shape->dims[0]) || shape->dims[0] % (int64_t)groups)
        return false;
    bool transposed = strstr(conv->op, "ranspose") || operand_number(rw, conv, "transposed", 0);
    *out = (Channels){transposed ? shape->dims[1] * (int64_t)groups : shape->dims[0],
                      (int64_t)groups, transposed, shape};
    return true;
}

// A number for each channel: `fallback` if the operand is left out. NULL if it is not constant.
static double *per_channel(Rewriter *rw, const Node *node, const char *names, int64_t count,
                           double fallback)
{
    const View *view = constant_of(rw, operand_value(node, names));
    if (view ? !shapes_equal(&view->shape, &(Shape){1, {count}}) : operand(node, names) != NULL)
        return NULL;
    double *numbers = NEW_ARRAY(&rw->run->scratch, double, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = view ? view_number(view, i) : fallback;
    return numbers;
}

static bool is_training(const Rewriter *rw, const Node *norm)
{
    bool gives_statistics = false; // which is how ONNX asked for training before opset 14
    for (size_t i = 1; rw->is_onnx && i < norm->outputs.count; i++)
        gives_statistics |= norm->outputs.items[i] != NULL;
    return gives_statistics || rewrite_has_side_results(rw, norm) ||
           operand_number(rw, norm, "training_mode training", 0) != 0;
}

// The convolution, less its bias, and the normalisation are together `conv * gain + shift`.
typedef struct Affine {
    double *gain, *shift;
} Affine;

static bool read_affine(Rewriter *rw, const Node *conv, int64_t count, Affine *out)
{
    const Node *norm = rw->node;
    double epsilon = operand_number(rw, norm, "epsilon eps", 1e-5F);
    const double *bias = per_channel(rw, conv, "B bias", count, 0),
                 *mean = per_channel(rw, norm, "input_mean running_mean", count, NAN),
                 *variance = per_channel(rw, norm, "input_var running_var", count, NAN);
    *out = (Affine){per_channel(rw, norm, "scale weight", count, 1),
                    per_channel(rw, norm, "B bias", count, 0)};
    if (!bias || !mean || !variance || !out->gain || !out->shift)
        return false;
    for (int64_t i = 0; i < count; i++) {
        out->gain[i] /= sqrt(variance[i] + epsilon);
        out->shift[i] += (bias[i] - mean[i]) * out->gain[i];
    }
    return true;
}

// Stores a number, and says whether its dtype holds it.
static bool store_finite(void *elements, int64_t index, DType dtype, double number)
{
    element_store(elements, index, dtype, float_cell(number));
    return isfinite(round_to_float(number, dtype));
}

static Value *emit_conv(Rewriter *rw, const Node *conv, Value *x, Data *weight, Data *bias)
{
    Arena *scratch = &rw->run->scratch;
    Args args = {0};
    PUSH(scratch, args, arg_value(x));
    PUSH(scratch, args, arg_value(rewrite_add_weight(rw, "weight", weight)));
    PUSH(scratch, args, arg_value(rewrite_add_weight(rw, "bias", bias)));
    EACH (arg, conv->args)
        if (arg->name ? word_index("input weight bias", arg->name) < 0 : arg - conv->args.items > 2)
            PUSH(scratch, args, *arg);
    return rewrite_add_node(rw, conv->op, args.items, args.count);
}

static bool fuse(Rewriter *rw, Match *m)
{
    const Node *conv = matched(m, "convolved")->producer;
    const View *weight = constant_of(rw, matched(m, "weight"));
    Channels channels;
    Affine affine;
    if (!weight || !dtype_is_float(weight->dtype) ||
        weight->dtype != rewrite_result(rw)->type.dtype || is_training(rw, rw->node) ||
        operand_number(rw, rw->node, "spatial", 1) != 1 ||
        !read_channels(rw, conv, weight, &channels) ||
        !read_affine(rw, conv, channels.count, &affine))
        return false;

    void *weights = NULL, *biases = NULL;
    Arena *arena = &rw->model->arena;
    Data *new_weight = data_new(arena, weight->dtype, &weight->shape, &weights);
    Data *new_bias = data_new(arena, weight->dtype, &(Shape){1, {channels.count}}, &biases);
    bool finite = true;
    for (int64_t i = 0, count = shape_count(&weight->shape); i < count; i++)
        finite &= store_finite(weights, i, weight->dtype,
                               view_number(weight, i) * affine.gain[channel_of(&channels, i)]);
    for (int64_t i = 0; i < channels.count; i++)
        finite &= store_finite(biases, i, weight->dtype, affine.shift[i]);
    return finite &&
           rewrite_replace(rw, emit_conv(rw, conv, matched(m, "x"), new_weight, new_bias));
}

static const Rule RULES[] = {{"batch_norm(convolved=conv(x, weight))", fuse}, {0}};

static void fuse_conv_bn(PassRun *run)
{
    apply_rules(run, RULES);
}

const Pass FUSE_CONV_BN_PASS = {"fuse-conv-bn",
                                "folds a batch normalisation into the convolution before it",
                                "fused", fuse_conv_bn};
