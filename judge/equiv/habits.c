#include "judge/equiv/habits.h"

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

bool node_is_polynomial(const Node *node)
{
    return node_has_trait(node, TRAIT_MOVES) || node_has_trait(node, TRAIT_ADDS) ||
           node_has_trait(node, TRAIT_POLYNOMIAL) ||
           (node_has_trait(node, TRAIT_PRODUCT) && !node_arg(node, "activation"));
}

bool node_has_softmax(const Node *node)
{
    return node_has_trait(node, TRAIT_SOFTMAX) || node_has_trait(node, TRAIT_ATTENTION);
}

bool node_has_strides(const Node *node)
{
    return node_given(node, "strides") || node_given(node, "stride") ||
           node_has_trait(node, TRAIT_STRIDED);
}

bool node_passes_on_mask(const Node *node)
{
    return node_has_trait(node, TRAIT_MOVES) || node_has_trait(node, TRAIT_ADDS) ||
           node_has_trait(node, TRAIT_MASKING);
}

bool node_tests_finiteness(const Node *node)
{
    const Arg *args = node->args.items;
    bool compares_with_itself = node->args.count > 1 && args[0].kind == ARG_VALUE &&
                                args[1].kind == ARG_VALUE && args[0].value == args[1].value;
    return node_has_trait(node, TRAIT_FINITENESS) ||
           (compares_with_itself && node_has_trait(node, TRAIT_EQUALITY));
}
