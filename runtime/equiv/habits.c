#include "runtime/equiv/habits.h"

#include "runtime/ops/operators.h"

// By its name without the namespace, the overload, or the underscore of a write in place.
static bool is_among(const Node *node, const char *names)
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
    size_t place = is_among(node, "Shape Size EyeLike sym_size sym_numel zeros_like ones_like "
                                  "full_like new_zeros new_ones new_full")
                       ? 0
                   : is_among(node, "CastLike type_as expand_as view_as reshape_as") ? 1
                                                                                     : SIZE_MAX;
    return place < node->args.count ? &node->args.items[place] : NULL;
}

bool node_is_product(const Node *node)
{
    return is_among(node, "MatMul Gemm Conv ConvTranspose Einsum FusedMatMul FusedGemm FusedConv "
                          "linear matmul mm bmm addmm baddbmm einsum conv1d conv2d conv3d "
                          "convolution");
}

bool node_is_polynomial(const Frame *frame, const Node *node)
{
    Role role = role_of(frame, node);
    return (role == ROLE_MOVES && !is_among(node, "scatter_reduce index_reduce ScatterElements")) ||
           role == ROLE_ADDS || (node_is_product(node) && !node_arg(node, "activation")) ||
           is_among(node, "Sub Mul Neg sub mul neg");
}

bool node_is_lookup(const Node *node)
{
    return is_among(node, "Gather GatherElements GatherND GatherBlockQuantized Slice embedding "
                          "embedding_bag gather index index_select take slice select narrow");
}

bool node_has_softmax(const Frame *frame, const Node *node)
{
    return role_of(frame, node) == ROLE_SOFTMAX ||
           is_among(node, "Attention MultiHeadAttention GroupQueryAttention");
}

bool node_passes_on_mask(const Frame *frame, const Node *node)
{
    Role role = role_of(frame, node);
    return role == ROLE_MOVES || role == ROLE_ADDS ||
           is_among(node, "Sub Mul Not And Or Equal Greater sub rsub mul eq ne gt __and_ "
                          "logical_not logical_and logical_or bitwise_not bitwise_and bitwise_or");
}

bool node_tests_finiteness(const Node *node)
{
    const Arg *args = node->args.items;
    bool compares_with_itself = node->args.count > 1 && args[0].kind == ARG_VALUE &&
                                args[1].kind == ARG_VALUE && args[0].value == args[1].value;
    return is_among(node, "IsNaN IsInf isnan isinf isfinite isposinf isneginf nan_to_num") ||
           (compares_with_itself && is_among(node, "Equal eq ne"));
}

Interval value_interval(const Frame *frame, const Value *value)
{
    static const struct {
        const char *names;
        Interval interval;
    } BOUNDED[] = {
        {"Relu Abs Exp Sqrt Softplus ReduceL1 ReduceL2 ReduceSumSquare ArgMax ArgMin NonZero relu "
         "abs exp sqrt rsqrt softplus linalg_vector_norm argmax argmin nonzero",
         {0, INFINITY}},
        {"Sigmoid HardSigmoid Softmax sigmoid hardsigmoid softmax _softmax _safe_softmax", {0, 1}},
        {"Tanh Sin Cos Erf Softsign tanh sin cos erf", {-1, 1}}};
    const char *keeps_elements = "Identity Reshape Flatten Transpose Squeeze Unsqueeze MaxPool "
                                 "view reshape flatten permute transpose clone contiguous";
    const Node *node = value->producer;
    while (node && is_among(node, keeps_elements) && node->args.items[0].kind == ARG_VALUE)
        node = node->args.items[0].value->producer;
    for (size_t i = 0; node && i < COUNT_OF(BOUNDED); i++)
        if (operators_find(&frame->operators, node->op) && is_among(node, BOUNDED[i].names))
            return BOUNDED[i].interval;
    return (Interval){-INFINITY, INFINITY};
}
