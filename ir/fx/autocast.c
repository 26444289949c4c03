// Reading the nodes that wrap a subgraph, such as wrap_with_autocast. One whose arguments are not
// as PyTorch writes them is not taken for a wrapper, and is no error here.
#include "ir/fx/autocast.h"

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
