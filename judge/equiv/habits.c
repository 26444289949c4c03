#include "judge/equiv/habits.h"

#include "runtime/ops/operators.h"

bool node_is_among(const Node *node, const char *names)
{
    char name[64];
    const char *dot = strchr(node->op, '.');
    const char *start = starts_with(node->op, "aten.") ? dot + 1 : after_last(node->op, '.');
    size_t length = MIN(strcspn(start, "."), sizeof name - 1);
    length -= length && start[length - 1] == '_';
    memcpy(name, start, length);
    name[length] = '\0';
    return word_index(names, name) >= 0;
}

static Role role_of(const Frame *frame, const Node *node)
{
    const Operator *op = operators_find(&frame->operators, node->op);
    return op ? op->role : ROLE_OTHER;
}

const Arg *node_type_operand(const Node *node)
{
    size_t place = node_is_among(node, "Shape Size EyeLike sym_size sym_numel zeros_like ones_like "
                                       "full_like new_zeros new_ones new_full")
                       ? 0
                   : node_is_among(node, "CastLike type_as expand_as view_as reshape_as")
                       ? 1
                       : SIZE_MAX;
    return place < node->args.count ? &node->args.items[place] : NULL;
}

bool node_is_product(const Node *node)
{
    return node_is_among(node,
                         "MatMul Gemm Conv ConvTranspose Einsum FusedMatMul FusedGemm FusedConv "
                         "linear matmul mm bmm addmm baddbmm einsum conv1d conv2d conv3d "
                         "convolution");
}

bool node_is_polynomial(const Frame *frame, const Node *node)
{
    Role role = role_of(frame, node);
    return (role == ROLE_MOVES &&
            !node_is_among(node, "scatter_reduce index_reduce ScatterElements")) ||
           role == ROLE_ADDS || (node_is_product(node) && !node_arg(node, "activation")) ||
           node_is_among(node, "Sub Mul Neg sub mul neg");
}

bool node_is_lookup(const Node *node)
{
    return node_is_among(node,
                         "Gather GatherElements GatherND GatherBlockQuantized Slice embedding "
                         "embedding_bag gather index index_select take slice select narrow");
}

bool node_has_softmax(const Frame *frame, const Node *node)
{
    return role_of(frame, node) == ROLE_SOFTMAX ||
           node_is_among(node, "Attention MultiHeadAttention GroupQueryAttention");
}

bool node_has_strides(const Node *node)
{
    return node_arg(node, "strides") || node_arg(node, "stride") || strstr(node->op, "pool") ||
           strstr(node->op, "upsample") || node_is_among(node, "Resize unfold");
}

bool node_passes_on_mask(const Frame *frame, const Node *node)
{
    Role role = role_of(frame, node);
    return role == ROLE_MOVES || role == ROLE_ADDS ||
           node_is_among(node,
                         "Sub Mul Not And Or Equal Greater sub rsub mul eq ne gt __and_ "
                         "logical_not logical_and logical_or bitwise_not bitwise_and bitwise_or");
}

bool node_tests_finiteness(const Node *node)
{
    const Arg *args = node->args.items;
    bool compares_with_itself = node->args.count > 1 && args[0].kind == ARG_VALUE &&
                                args[1].kind == ARG_VALUE && args[0].value == args[1].value;
    return node_is_among(node, "IsNaN IsInf isnan isinf isfinite isposinf isneginf nan_to_num") ||
           (compares_with_itself && node_is_among(node, "Equal eq ne"));
}

bool node_ignores_a_label(const Node *node)
{
    return node_is_among(node,
                         "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss cross_entropy_loss "
                         "nll_loss nll_loss_nd nll_loss_forward nll_loss2d_forward");
}
