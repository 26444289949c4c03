// Applying the rules of one node.
#include "runtime/interpreter/node_rules.h"

void eval_follow_node_rules(Eval *e, const Node *node)
{
    Rules *rules = &e->rules;
    const Value *result = rules->by_value ? node_result(node) : NULL;
    if (!result)
        return;
    const NodeRules *own = &rules->by_value[result->id];
    bool is_cast = !own->computes_in && own->may_compute_in && eval_has_term(e, TERM_UNSEEN_CASTS);
    rules->storage =
        format_coarser(rules->storage, format_of(is_cast ? own->may_compute_in : own->computes_in));
    rules->operands = format_coarser(rules->operands, own->operands);
    if (own->may_accumulate_in_f16 && eval_has_term(e, TERM_F16_ACCUMULATOR))
        rules->narrow_accumulator = TENSOR_CORE_STEP;
    if (own->sums_in_f16)
        rules->narrow_accumulator = 1;
    rules->stores_scores |= own->stores_scores;
    rules->terms &= ~own->lacks_terms;
}

Format rules_autocast_format(const Rules *rules, const Value *value)
{
    return rules->by_value ? format_of(rules->by_value[value->id].kept_in) : (Format){0};
}

Format rules_storage_of(const Rules *rules, const Value *value, DType dtype)
{
    Format stored = rules_storage(rules, dtype);
    return stored.bits ? format_coarser(stored, rules_autocast_format(rules, value)) : stored;
}
