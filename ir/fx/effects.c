// A functional program keeps its side effects, such as printing, in order by passing an empty
// token from one to the next. In the IR the order of the nodes does that.
#include "ir/fx/reader.h"
#include "ir/walk.h"

enum { TOKEN, OPERATOR, FIRST_OPERAND }; // the arguments of with_effects

// `with_effects(token, op, ...)` becomes `op(...)`. The new token stays, as captures have it.
static void unwrap(FxReader *r, Graph *graph, Node *node)
{
    Node *alias = fx_emit(r->model, graph, "aten.alias.default", node,
                          (Value *[]){node_operand(node, TOKEN), NULL});
    node_add_output(r->model, alias, node->outputs.items[0]);

    node->op = fx_operator_name(r, node->args.items[OPERATOR].string.chars);
    node->args.items += FIRST_OPERAND;
    node->args.capacity = node->args.count -= FIRST_OPERAND;
    node->outputs.items++;
    node->outputs.capacity = --node->outputs.count;
    if (!node_result(node))
        node->outputs.count = 0;
}

void fx_add_node(FxReader *r, Graph *graph, Node *node)
{
    if (same(node->op, "higher_order.with_effects") && node->args.count >= FIRST_OPERAND &&
        node_operand(node, TOKEN) && node->args.items[OPERATOR].kind == ARG_STRING &&
        starts_with(node->args.items[OPERATOR].string.chars, "torch.ops.") && node->outputs.count &&
        node->outputs.items[0])
        unwrap(r, graph, node);
    PUSH(&r->model->arena, graph->nodes, node);
}
