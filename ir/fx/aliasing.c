#include "ir/fx/aliasing.h"

#include "ir/schema/schema.h"

#include <ctype.h>

// Those whose schema says that they alias, and those that are made of such operators.
static const char ALWAYS_VIEWS[] =
    "view _unsafe_view view_as _reshape_alias transpose t permute swapaxes swapdims movedim "
    "moveaxis mT mH numpy_T matrix_H adjoint slice slice_inverse select narrow unsqueeze squeeze "
    "expand expand_as broadcast_to alias detach data lift_fresh split split_with_sizes chunk "
    "tensor_split hsplit vsplit dsplit unsafe_split unsafe_split_with_sizes unsafe_chunk unbind "
    "unflatten diagonal linalg_diagonal unfold as_strided atleast_1d atleast_2d atleast_3d real "
    "imag conj _conj _neg_view view_as_real view_as_complex rename refine_names align_to align_as "
    "values _values indices _indices crow_indices col_indices ccol_indices row_indices "
    "broadcast_tensors meshgrid align_tensors";
static const char VIEWS_IF_STRIDES_ALLOW[] = "reshape reshape_as flatten ravel";
static const char ITSELF_IF_UNCHANGED[] =
    "contiguous to type_as cpu cuda positive resolve_conj resolve_neg conj_physical sum_to_size "
    "dropout feature_dropout alpha_dropout feature_alpha_dropout";
// These change a tensor's shape or flags, and none of its elements.
static const char VIEWS_IN_PLACE[] = "transpose_ t_ swapaxes_ swapdims_ squeeze_ unsqueeze_ "
                                     "as_strided_ rename_ detach_ requires_grad_";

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

static const Arg *returned_argument(const Node *node, const cJSON *call, bool written)
{
    const Arg *arg = argument_at(node, json_get(call, "returns"));
    bool is_written = false;
    const cJSON *place = NULL;
    cJSON_ArrayForEach (place, json_get(call, "writes"))
        is_written |= argument_at(node, place) == arg;
    return arg && arg->kind == ARG_VALUE && node_result(node) && is_written == written ? arg : NULL;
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

Value *fx_first_operand(const Node *node)
{
    return node->args.count && node->args.items[0].kind == ARG_VALUE ? node->args.items[0].value
                                                                     : NULL;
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
    bool reshapes = fx_is_one_of(node->op, VIEWS_IF_STRIDES_ALLOW);
    if (!reshapes && !fx_is_one_of(node->op, ITSELF_IF_UNCHANGED))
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

static bool always_views(const Node *node)
{
    return fx_is_one_of(node->op, ALWAYS_VIEWS) || fx_is_one_of(node->op, VIEWS_IN_PLACE) ||
           is_rearranging_einsum(node);
}

bool fx_may_view(const Node *node)
{
    return always_views(node) || fx_is_one_of(node->op, VIEWS_IF_STRIDES_ALLOW);
}

bool fx_may_return_itself(const Node *node)
{
    return fx_is_one_of(node->op, ITSELF_IF_UNCHANGED);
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
                   (always_views(node) || avoided_copy(r, node, source->value, result) ||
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
    return op_writes_in_place(node->op) && !fx_is_one_of(node->op, VIEWS_IN_PLACE)
               ? fx_first_operand(node)
               : NULL;
}

typedef struct Operands {
    FxReader *r;
    Values tensors;
} Operands;

static void collect_tensor(void *context, Arg *arg)
{
    Operands *operands = context;
    if (arg->kind != ARG_VALUE || !operands->r->metas.items[arg->value->id])
        return;
    EACH (tensor, operands->tensors)
        if (*tensor == arg->value)
            return;
    PUSH(&operands->r->scratch, operands->tensors, arg->value);
}

static void collect_tensors(Operands *operands, Arg *arg)
{
    if (arg)
        node_each_arg(&(Node){.args = {arg, 1}}, collect_tensor, operands);
}

enum { RUNNING_MEAN = 3, RUNNING_VARIANCE = 4 }; // their places among a batch norm's arguments

static bool updates_statistics(const Node *node)
{
    static const char BATCH_NORMS[] =
        "batch_norm native_batch_norm _native_batch_norm_legit cudnn_batch_norm";
    return (fx_is_one_of(node->op, BATCH_NORMS) && is_flag_set(node, "training")) ||
           fx_is_one_of(node->op, "_batch_norm_with_update") ||
           (fx_is_one_of(node->op, "instance_norm") && is_flag_set(node, "use_input_stats"));
}

Values fx_side_effects(FxReader *r, const Node *node)
{
    Operands written = {r};
    const cJSON *call = custom_call(r, node), *place = NULL;
    if (fx_writes_are_in_doubt(r, node)) {
        node_each_arg(node, collect_tensor, &written);
    } else if (call) {
        cJSON_ArrayForEach (place, json_get(call, "writes"))
            if (argument_at(node, place) != returned_argument(node, call, true))
                collect_tensors(&written, argument_at(node, place));
    } else if (starts_with(node->op, "aten._foreach_") && !node_result(node)) {
        const Arg *out = node_arg(node, "out");
        collect_tensors(&written, out ? (Arg *)out : node->args.items);
    } else if (updates_statistics(node) && node->args.count > RUNNING_VARIANCE) {
        collect_tensor(&written, &node->args.items[RUNNING_MEAN]);
        collect_tensor(&written, &node->args.items[RUNNING_VARIANCE]);
    }
    return written.tensors;
}
