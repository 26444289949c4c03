// A few operators address their operand's storage, and the IR has no strides. So such a node is
// restated in terms of elements alone.
#include "ir/fx/reader.h"

#include "ir/schema/schema.h"

// The axes from the slowest in memory to the fastest. False if the elements overlap or have gaps.
static bool find_memory_order(FxReader *r, const View *layout, int order[MAX_RANK])
{
    const Shape *shape = &layout->shape;
    bool placed[MAX_RANK] = {false};
    Dim stride = 1;
    for (int place = shape->rank - 1; place >= 0; place--) {
        int axis = shape->rank - 1;
        while (axis >= 0 && (placed[axis] || (shape->dims[axis] != 1 && stride != 0 &&
                                              layout->strides[axis] != stride)))
            axis--;
        if (axis < 0)
            return false;
        placed[axis] = true;
        order[place] = axis;
        stride = dim_mul(&r->model->symbols, stride, shape->dims[axis]);
    }
    return true;
}

static void add_argument(FxReader *r, Node *node, const char *name, Arg arg)
{
    arg.name = name;
    PUSH(&r->model->arena, node->args, arg);
}

static bool add_memory_order(FxReader *r, Node *node, const View *layout)
{
    int order[MAX_RANK] = {0};
    if (!find_memory_order(r, layout, order))
        return false;
    Arg list = arg_list(r->model, (size_t)layout->shape.rank);
    bool is_row_major = true;
    for (int place = 0; place < layout->shape.rank; place++) {
        list.list.items[place] = (Arg){.kind = ARG_INT, .integer = order[place]};
        is_row_major &= order[place] == place;
    }
    if (!is_row_major)
        add_argument(r, node, "memory_order", list);
    return true;
}

// Makes the offset count from `origin`. One that is left out is that of the operand itself.
static bool rebase_offset(FxReader *r, Node *node, Dim own, Dim origin)
{
    Arg *given = (Arg *)node_given(node, "storage_offset");
    if (given && given->kind == ARG_VALUE)
        return origin == 0;
    Dim offset =
        dim_sub(&r->model->symbols, given && given->kind == ARG_INT ? given->integer : own, origin);
    if (!dim_is_known(offset))
        return false;
    if (given)
        *given = (Arg){.name = given->name, .kind = ARG_INT, .integer = offset};
    else if (offset != 0)
        add_argument(r, node, "storage_offset", (Arg){.kind = ARG_INT, .integer = offset});
    return true;
}

static bool restate(FxReader *r, Node *node, Value *root)
{
    Arg *operand = &node->args.items[0];
    const cJSON *own_meta = r->metas.items[operand->value->id],
                *root_meta = r->metas.items[root->id];
    if (!own_meta || !root_meta)
        return false;
    View own = fx_read_layout(r, own_meta), whole = fx_read_layout(r, root_meta);
    if (fx_is_one_of(node->op, "resize resize_"))
        return add_memory_order(r, node, &own);
    // A strided view may reach past the view that it is taken of, so it is taken of the root.
    if (!fx_is_one_of(node->op, "as_strided_scatter") && own.dtype == whole.dtype)
        operand->value = root;
    else
        whole = own;
    return rebase_offset(r, node, own.offset, whole.offset) && add_memory_order(r, node, &whole);
}

void fx_address_storage(FxReader *r, Node *node, Value *root)
{
    // No operator takes this argument, so the node is refused for it.
    if (!restate(r, node, root))
        add_argument(r, node, "irregular_storage", (Arg){.kind = ARG_BOOL, .integer = true});
}
