// The lists have those operators of PyTorch's own that irlens can compute, and the composites that
// call them.
#include "ir/fx/autocast.h"

#include "ir/fx/fx.h"

static const char PRODUCTS[] =
    "linear matmul mm mv bmm addmm addmv addbmm baddbmm einsum prelu conv1d conv2d conv3d "
    "convolution conv_transpose1d conv_transpose2d conv_transpose3d scaled_dot_product_attention "
    "_scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_for_cpu "
    "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention "
    "affine_grid_generator";
static const char LAYERS[] = "lstm gru rnn_tanh rnn_relu";
static const char CELLS[] = "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell";
static const char WIDENED[] =
    "acos asin cosh sinh tan exp expm1 log log1p log2 log10 pow square reciprocal rsqrt softplus "
    "softmax log_softmax logsumexp sum cumsum prod cumprod norm linalg_vector_norm layer_norm "
    "native_layer_norm group_norm rms_norm cosine_similarity cdist pdist l1_loss mse_loss nll_loss "
    "nll_loss_nd cross_entropy_loss upsample_nearest1d upsample_nearest2d upsample_nearest3d "
    "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d "
    "upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d "
    "_upsample_bilinear2d_aa _upsample_bicubic2d_aa avg_pool3d adaptive_avg_pool3d max_pool3d "
    "adaptive_max_pool3d max_unpool2d max_unpool3d pad reflection_pad1d reflection_pad2d "
    "replication_pad1d replication_pad2d replication_pad3d grid_sampler grid_sampler_2d "
    "grid_sampler_3d addcmul addcdiv dot fft_irfft";

bool fx_is_recurrent_layer(const char *op)
{
    return fx_is_one_of(op, LAYERS);
}

bool fx_is_recurrent(const char *op)
{
    return fx_is_recurrent_layer(op) || fx_is_one_of(op, CELLS);
}

bool autocast_narrows(const char *op)
{
    return fx_is_one_of(op, PRODUCTS) || fx_is_recurrent(op);
}

bool autocast_widens(const char *op)
{
    return fx_is_one_of(op, WIDENED);
}

AutocastSwitch autocast_switch_of(const Node *node)
{
    enum { DEVICE, DTYPE, IS_ON };
    const Arg *args = node->args.items;
    if (!same(node->op, "higher_order.wrap_with_autocast") || node->args.count <= IS_ON ||
        args[DEVICE].kind != ARG_STRING || args[IS_ON].kind != ARG_BOOL)
        return (AutocastSwitch){0};
    const char *device = args[DEVICE].string.chars;
    DType usual = same(device, "cpu") ? DTYPE_BF16 : DTYPE_F16;
    return (AutocastSwitch){device, !args[IS_ON].integer            ? DTYPE_UNKNOWN
                                    : args[DTYPE].kind == ARG_DTYPE ? args[DTYPE].dtype
                                                                    : usual};
}

const Arg *fx_wrapped_region(const Node *node)
{
    const Arg *region = node->args.items, *end = region + node->args.count;
    if (!starts_with(node->op, "higher_order.wrap") || !region)
        return NULL;
    while (region < end && region->kind != ARG_REGION)
        region++;
    if (region == end || region->region->inputs.count != (size_t)(end - region - 1) ||
        region->region->outputs.count < node->outputs.count)
        return NULL;
    for (const Arg *operand = region + 1; operand < end; operand++)
        if (operand->kind != ARG_VALUE)
            return NULL;
    return region;
}
