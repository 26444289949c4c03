// The schema says which operators alias and write. This adds what only the file can say: the
// strides that decide whether a reshape copied, and what its custom operators do.
#include "ir/fx/aliasing.h"

#include "ir/schema/schema.h"
#include "ir/walk.h"

#include <ctype.h>

// The operators of these say in their names whether they write: by a last underscore, or by `out`.
static const char KNOWN_NAMESPACES[] =
    "aten prims higher_order profiler export onnx quantized "
    "quantized_decomposed mkl mkldnn onednn _c10d_functional transformers torch_attn";

static const char *address_of(FxReader *r, const Node *node)
{
    return arena_format(&r->scratch, "%p", (const void *)node);
}

// A Python function that returns nothing is there to write, as far as anyone can tell.
void fx_note_call(FxReader *r, const Node *node, const cJSON *json)
{
    char space[32] = "";
    if (starts_with(node->op, "aten.") ||
        (sscanf(node->op, "%31[^.]", space) == 1 && word_index(KNOWN_NAMESPACES, space) >= 0))
        return;
    if (starts_with(json_string(json, "target"), "torch.ops.") || !node_result(node))
        map_put(&r->scratch, &r->custom_calls, address_of(r, node), json);
}

static const cJSON *custom_call(FxReader *r, const Node *node)
{
    return r->custom_calls.count ? map_get(&r->custom_calls, address_of(r, node)) : NULL;
}

// Our own serialiser gives the places of arguments, from the operator's schema: under "writes"
// those that it writes, and under "returns" the one that its first result shares storage with.
static Arg *argument_at(const Node *node, const cJSON *place)
{
    int64_t index = 0;
    return json_int(place, &index) && (uint64_t)index < node->args.count ? &node->args.items[index]
                                                                         : NULL;
}

static bool is_listed_as_written(const Node *node, const cJSON *call, const Arg *arg)
{
    const cJSON *place = NULL;
    cJSON_ArrayForEach (place, json_get(call, "writes"))
        if (argument_at(node, place) == arg)
            return true;
    return false;
}

static const Arg *returned_argument(const Node *node, const cJSON *call, bool written)
{
    const Arg *arg = argument_at(node, json_get(call, "returns"));
    return arg && arg->kind == ARG_VALUE && node_result(node) &&
                   is_listed_as_written(node, call, arg) == written
               ? arg
               : NULL;
}

bool fx_writes_are_in_doubt(FxReader *r, const Node *node)
{
    const cJSON *call = custom_call(r, node);
    return call && !r->is_functional && !cJSON_IsArray(json_get(call, "writes"));
}

bool fx_is_one_of(const char *op, const char *names)
{
    char word[64];
    return sscanf(op, "aten.%63[^.]", word) == 1 && word_index(names, word) >= 0;
}

static bool has_row_major_strides(FxReader *r, const View *layout)
{
    Dim stride = 1;
    for (int axis = layout->shape.rank - 1; axis >= 0; axis--) {
        if (layout->shape.dims[axis] != 1 && layout->strides[axis] != stride)
            return false;
        stride = dim_mul(&r->model->symbols, stride, layout->shape.dims[axis]);
    }
    return true;
}

static bool is_flag_set(const Node *node, const char *name)
{
    const Arg *flag = node_arg(node, name);
    return flag && flag->kind == ARG_BOOL && flag->integer;
}

static bool drops_out(const Node *node)
{
    const Arg *share = node_arg(node, "p");
    return is_flag_set(node, "train") && !(share && share->kind == ARG_FLOAT && share->real == 0);
}

// Whether an operator that copies only when it must did not have to.
static bool avoided_copy(FxReader *r, const Node *node, const Value *source, const Value *result)
{
    bool reshapes = node_has_trait(node, TRAIT_MAY_VIEW);
    if (!reshapes && !node_has_trait(node, TRAIT_MAY_RETURN_ITSELF))
        return false;
    const cJSON *before = r->metas.items[source->id], *after = r->metas.items[result->id];
    if (!before || !after)
        return false;
    View from = fx_read_layout(r, before), to = fx_read_layout(r, after);
    // A copy is always row-major, and a view is only if its source is.
    if (reshapes)
        return has_row_major_strides(r, &from) || !has_row_major_strides(r, &to);
    return from.dtype == to.dtype && !shapes_conflict(&from.shape, &to.shape) &&
           memcmp(from.strides, to.strides, sizeof to.strides) == 0 &&
           cJSON_Compare(json_get(before, "device"), json_get(after, "device"), true) &&
           !is_flag_set(node, "copy") && !drops_out(node);
}

// Whether an einsum of one operand sums over no axis.
static bool only_rearranges(const char *equation)
{
    const char *arrow = strstr(equation, "->");
    for (const char *at = equation; *at && at != arrow; at++)
        if (*at == ',' || (*at == '.' && arrow && !strchr(arrow, '.')) ||
            (isalpha((unsigned char)*at) && (arrow ? !strchr(arrow, *at) : !!strchr(at + 1, *at))))
            return false;
    return true;
}

static bool is_rearranging_einsum(const Node *node)
{
    return fx_is_one_of(node->op, "einsum") && node->args.count > 1 &&
           node->args.items[0].kind == ARG_STRING &&
           only_rearranges(node->args.items[0].string.chars);
}

bool fx_always_views(const Node *node)
{
    return node_has_trait(node, TRAIT_VIEWS) || is_rearranging_einsum(node);
}

Arg *fx_tensor_argument(const Node *node)
{
    return node->args.count ? &node->args.items[is_rearranging_einsum(node)] : NULL;
}

Arg *fx_source_of(const Node *node, const Value *result)
{
    Arg *arg = fx_tensor_argument(node);
    if (arg && arg->kind == ARG_LIST)
        for (size_t i = 0; i < MIN(arg->list.count, node->outputs.count); i++)
            if (node->outputs.items[i] == result)
                return &arg->list.items[i];
    return arg;
}

Value *fx_viewed_operand(FxReader *r, const Value *result)
{
    const Node *node = result->producer;
    const Arg *source = fx_source_of(node, result);
    bool is_view = source && source->kind == ARG_VALUE &&
                   (fx_always_views(node) || avoided_copy(r, node, source->value, result) ||
                    (result == node_result(node) &&
                     source == returned_argument(node, custom_call(r, node), false)));
    return is_view ? source->value : NULL;
}

Value *fx_written_operand(FxReader *r, const Node *node)
{
    const cJSON *call = custom_call(r, node);
    if (call)
        return returned_argument(node, call, true) ? returned_argument(node, call, true)->value
                                                   : NULL;
    const Arg *out = node_arg(node, "out");
    if (out && out->kind == ARG_VALUE)
        return out->value;
    return op_writes_in_place(node->op) && !node_has_trait(node, TRAIT_VIEWS)
               ? node_operand(node, 0)
               : NULL;
}

// Whether the node writes to this argument, or may, without returning it.
static bool is_side_effect(FxReader *r, const Node *node, const Arg *arg)
{
    const cJSON *call = custom_call(r, node);
    if (call)
        return fx_writes_are_in_doubt(r, node) || (is_listed_as_written(node, call, arg) &&
                                                   arg != returned_argument(node, call, true));
    if (starts_with(node->op, "aten._foreach_") && !node_result(node))
        return arg == (node_arg(node, "out") ? node_arg(node, "out") : node->args.items);
    return node_updates(node, arg);
}

Values fx_side_effects(FxReader *r, const Node *node)
{
    Values written = {0};
    Map seen = {0};
    EACH (arg, node->args)
        if (is_side_effect(r, node, arg))
            EACH_ARG (part, (&(Node){.args = {arg, 1}}))
                if (part->kind == ARG_VALUE && r->metas.items[part->value->id] &&
                    !map_put(&r->scratch, &seen, part->value->name, part))
                    PUSH(&r->scratch, written, part->value);
    return written;
}
