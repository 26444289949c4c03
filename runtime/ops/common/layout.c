// ONNX and ATen alike: moving elements about, and looking them up.
#include "runtime/ops/call.h"
#include "runtime/ops/math/indexing.h"
#include "runtime/ops/math/rearranging.h"

static Tensor *operand(Call *c)
{
    return call_tensor(c, "data input self weight written");
}

static Tensor *identity(Eval *e, Call *c)
{
    (void)e;
    return operand(c);
}

static Tensor *permute(Eval *e, Call *c)
{
    return call_arg(c, "perm dims") ? t_permute(e, operand(c), call_ints(c, "perm dims"))
                                    : math_reverse_axes(e, operand(c));
}

// In ATen the variant says whether it keeps the upper one.
static Tensor *triangle(Eval *e, Call *c)
{
    return math_triangle(e, operand(c), call_int_or(c, "k diagonal", 0),
                         call_int_or(c, "upper", c->op->variant));
}

// The variant says whether it trades channels for pixels, and not the other way.
static Tensor *shuffle_blocks(Eval *e, Call *c)
{
    BlockOrder order =
        call_is_aten(c) ? BLOCK_INNERMOST : (BlockOrder)call_choice(c, "mode", "DCR CRD");
    Dim block = call_int(c, "blocksize upscale_factor downscale_factor");
    return math_shuffle_blocks(e, operand(c), block, order, c->op->variant);
}

static Tensor *take(Eval *e, Call *c)
{
    return math_take(e, operand(c), call_tensor(c, "indices"), call_int_or(c, "axis", 0));
}

const Operator COMMON_LAYOUT[] = {
    {"aten.alias aten.alias_copy aten.clone aten.contiguous aten.detach aten.detach_copy "
     "aten.lift_fresh_copy irlens.either",
     identity},
    {"onnx.Transpose aten.permute aten.permute_copy aten.numpy_T", permute},
    {"onnx.Trilu aten.tril", triangle},
    {"aten.triu", triangle, true},
    {"onnx.DepthToSpace aten.pixel_shuffle", shuffle_blocks, true},
    {"onnx.SpaceToDepth aten.pixel_unshuffle", shuffle_blocks},
    {"onnx.Gather aten.embedding", take},
    {0},
};
