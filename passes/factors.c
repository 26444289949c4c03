// A table says which operands of a product are its factors, and which axes it sums over. A factor
// is then followed back through casts and transposes, taking those axes along, to the weight that
// it is made of, if there is one.
#include "passes/factors.h"

#include "ir/schema/schema.h"

typedef enum Summed { LAST, BEFORE_LAST, FIRST, SECOND, ALL_BUT_FIRST } Summed;

static const struct {
    const char *ops;
    int position; // of the first factor in the signature
    Summed summed[2];
} PRODUCTS[] = {
    {"onnx.MatMul onnx.Gemm com.microsoft.FusedMatMul com.microsoft.FusedGemm aten.matmul.default "
     "aten.mm.default aten.bmm.default",
     0,
     {LAST, BEFORE_LAST}},
    {"aten.addmm.default aten.baddbmm.default", 1, {LAST, BEFORE_LAST}},
    {"aten.linear.default", 0, {LAST, LAST}},
};

// NULL for a node that is no product.
static const Summed *summed_by(const Rewriter *rw, int *position)
{
    static const Summed CONVOLUTION[] = {SECOND, ALL_BUT_FIRST}, TRANSPOSED[] = {SECOND, FIRST};
    const char *op = rw->node->op;
    for (size_t i = 0; i < COUNT_OF(PRODUCTS); i++)
        if (word_index(PRODUCTS[i].ops, op) >= 0) {
            *position = PRODUCTS[i].position;
            return PRODUCTS[i].summed;
        }
    if (!op_has_kind(op, "conv"))
        return NULL;
    return strstr(op, "ranspose") || operand_number(rw, rw->node, "transposed", 0) ? TRANSPOSED
                                                                                   : CONVOLUTION;
}

static BlockAxes axes_of(Summed summed, int rank)
{
    if (rank < 2)
        return last_block_axis(MAX(rank, 0));
    switch (summed) {
    case LAST: return block_axis(rank - 1);
    case BEFORE_LAST: return block_axis(rank - 2);
    case FIRST: return block_axis(0);
    case SECOND: return block_axis(1);
    default: return (BlockAxes){1, rank};
    }
}

// Whether the node only moves or casts its first operand, whose axes `axes` then become.
static bool step_back(const Rewriter *rw, const Node *node, BlockAxes *axes)
{
    Shape order;
    if (!node->args.count || node->args.items[0].kind != ARG_VALUE)
        return false;
    if (op_has_kind(node->op, "cast") || op_has_kind(node->op, "identity"))
        return true;
    if (axes->to != axes->from + 1 || !permutation_of(rw, node, &order) || axes->to > order.rank)
        return false;
    *axes = block_axis((int)order.dims[axes->from]);
    return true;
}

static void find_weight(const Rewriter *rw, Factor *factor)
{
    Value *value = *factor->use;
    factor->weight_axes = factor->axes;
    while (factor->step_count < MAX_FACTOR_STEPS && value->producer &&
           step_back(rw, value->producer, &factor->weight_axes)) {
        factor->steps[factor->step_count++] = value->producer;
        value = value->producer->args.items[0].value;
    }
    // Older exporters list every weight as an input with a default.
    const Data *data = stated_data(value, !value->producer);
    if (data && is_quantisable(data->view.dtype) &&
        data->view.shape.rank == rank_of(*factor->use)) {
        factor->weight = value;
        factor->data = data;
    }
}

bool factors_of(const Rewriter *rw, Factor factors[2])
{
    int position = 0;
    const Summed *summed = summed_by(rw, &position);
    for (int i = 0; summed && i < 2; i++) {
        const Arg *arg = operand_at(rw->node, position + i);
        if (!arg || arg->kind != ARG_VALUE)
            return false;
        bool is_transposed = operand_number(rw, rw->node, i ? "transB" : "transA", 0) != 0;
        factors[i] = (Factor){&rw->node->args.items[arg - rw->node->args.items].value,
                              axes_of(summed[is_transposed ? 1 - i : i], rank_of(arg->value))};
        find_weight(rw, &factors[i]);
    }
    return summed != NULL;
}
