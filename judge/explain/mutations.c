// Mistakes in wiring, which any node may have: it is left out or done twice, or it reads its
// operands in another order, another tensor of their shape, or only some ranks' shares of them.
#include "ir/ancestry.h"
#include "ir/schema/schema.h"
#include "judge/explain/hypothesis.h"
#include "runtime/ops/call.h"
#include "runtime/tensor/noise.h"

#include <stdlib.h>

// Each costs a product. A weight is as a rule mistaken for one of its own layer, or of the next.
enum { MOST_OTHER_WEIGHTS = 14, MOST_OTHER_VALUES = 6 };

static const char *const ORDINALS[] = {"first", "second"};

// One of its first two, if that is a tensor of floats.
static Value *float_operand(const Node *node, int place)
{
    Value *operand = node_operand(node, place);
    return operand && dtype_is_float(operand->type.dtype) && !node_has_trait(node, TRAIT_MOVES)
               ? operand
               : NULL;
}

static const char *noun_of(Arena *arena, const Node *node)
{
    return arena_format(arena, "%.*s", (int)op_short_length(node->op), node->op);
}

static bool node_skipped(Eval *e, LoweringCall *invoked, Guess *guess)
{
    const Call *call = invoked->parameters;
    int place = guess_choice(guess, 2);
    const Value *operand = float_operand(call->node, place);
    Tensor *y = OPERAND(0), *x = operand ? frame_tensor(call->frame, e, operand) : NULL;
    bool adds = op_has_kind(call->node->op, "add");
    if (!x || !t_is_float(y) || (!adds && !shapes_equal(t_shape(x), t_shape(y))))
        return false;
    OPERAND(0) = t_add(e, t_broadcast(e, t_cast(e, x, y->dtype), t_shape(y)), t_int(e, 0));
    return adds ? guess_says(guess, "The %s operand of the sum is missing.", ORDINALS[1 - place])
                : guess_says(guess, "The %s is left out: its %s operand is passed on as it is.",
                             noun_of(&e->record.arena, call->node), ORDINALS[place]);
}

static bool node_repeated(NodeEdit *edit, Guess *guess)
{
    int place = guess_choice(guess, 2);
    const Node *node = &edit->node;
    Value *operand = float_operand(node, place), *result = node_result(node);
    if (!operand || !have_one_shape(edit, operand, result))
        return false;
    edit->node.args.items[place].value = result;
    edit->runs_after_original = true;
    return op_has_kind(node->op, "add")
               ? guess_says(guess, "The %s operand of the sum is added twice.", ORDINALS[1 - place])
               : guess_says(guess, "The %s is done twice.", noun_of(edit->arena, node));
}

static bool operands_swapped(NodeEdit *edit, Guess *guess)
{
    Node *node = &edit->node;
    if (node->args.count < 2 || node_commutes(node, model_opset(edit->frame->model, "onnx")))
        return false;
    int first = guess_choice(guess, node_has_trait(node, TRAIT_ATTENTION) ? 2 : 1);
    Value *a = float_operand(node, first), *b = float_operand(node, first + 1);
    if (!a || !b || a == b || (node_has_trait(node, TRAIT_PRODUCT) && !have_one_shape(edit, a, b)))
        return false;
    node->args.items[first].value = b;
    node->args.items[first + 1].value = a;
    return guess_says(guess, "The %s takes %s in each other's places.", noun_of(edit->arena, node),
                      first ? "its keys and its values" : "its first two operands");
}

// ---- Axes and strides

// Each set of axes is tried. One that gives another shape fails where its result is read.
static bool reduced_along_others(NodeEdit *edit, Guess *guess)
{
    enum { HIGHEST_RANK = 5 };
    Node *node = &edit->node;
    const Value *operand = float_operand(node, 0);
    const Held *held = operand ? edit->frame->held[operand->id] : NULL;
    int rank = held ? held->value.view.shape.rank : 0;
    if (rank < 2 || rank > HIGHEST_RANK || node->args.count < 2 ||
        !(op_has_kind(node->op, "sum") || op_has_kind(node->op, "mean")))
        return false;
    Axes axes = axes_from(0, rank) - (Axes)guess_choice(guess, (int)axes_from(0, rank));
    Arg list = {node->args.items[1].name, ARG_LIST, .list = {NEW_ARRAY(edit->arena, Arg, rank)}};
    Text text = {0};
    for (int axis = 0; axis < rank; axis++)
        if (axes & 1U << axis) {
            text_format(&text, "%s%d", list.list.count ? ", " : "", axis);
            list.list.items[list.list.count++] = (Arg){.kind = ARG_INT, .integer = axis};
        }
    node->args.items[1] = list;
    return guess_says(guess, "The %s is taken over the axes [%s], which are not the graph's.",
                      noun_of(edit->arena, node), text_finish(&text, edit->arena));
}

// Where two axes have one size, no shape shows that they were mixed up.
static bool like_axes_exchanged(Eval *e, LoweringCall *invoked, Guess *guess)
{
    const Node *node = ((Call *)invoked->parameters)->node;
    Tensor *y = OPERAND(0);
    if (!op_has_kind(node->op, "transpose") || !t_is_float(y))
        return false;
    int pairs = 0;
    for (int second = 1; second < t_rank(y); second++)
        for (int first = 0; first < second; first++)
            if (t_dim(e, y, first) == t_dim(e, y, second) && t_dim(e, y, first) > 1 &&
                pairs++ == guess->choice) {
                OPERAND(0) = t_transpose(e, y, first, second);
                guess_says(guess, "After the %s, axes %d and %d are in each other's places.",
                           noun_of(&e->record.arena, node), first, second);
            }
    return guess_choice(guess, pairs) < pairs;
}

// The view is read from its first element on, as the storage has them.
static bool strides_ignored(Eval *e, LoweringCall *invoked, Guess *guess)
{
    const Call *call = invoked->parameters;
    const Value *source = node_operand(call->node, 0);
    Tensor *y = OPERAND(0);
    if (!source || !t_is_float(y) || !node_has_trait(call->node, TRAIT_MOVES) ||
        !(node_has_trait(call->node, TRAIT_LOOKUP) || op_has_kind(call->node->op, "transpose")))
        return false;
    Tensor *x = frame_tensor(call->frame, e, source);
    Dim count = shape_count(t_shape(y)), room = x ? shape_count(t_shape(x)) - count : -1;
    if (room < 0 || count < 2)
        return false;
    Tensor *stored = t_reshape(e, x, &(Shape){1, {room + count}});
    Tensor *first = t_slice(e, t_reshape(e, y, &(Shape){1, {count}}), 0, 0, 1, 1);
    Tensor *is_first = t_equal(e, t_without_noise(e, t_slice(e, stored, 0, 0, room + 1, 1)),
                               t_without_noise(e, first));
    Dim start = (Dim)t_read_double(e, t_arg_max(e, t_cast(e, is_first, DTYPE_I64), 1), 0);
    OPERAND(0) = t_reshape(e, t_slice(e, stored, 0, start, count, 1), t_shape(y));
    return guess_says(guess, "What the %s gives is read as if it were contiguous.",
                      noun_of(&e->record.arena, call->node));
}

// ---- Other tensors

// Without the parts that both labels begin with.
static const char *label_beside(const Value *value, const Value *other)
{
    const char *label = value->label;
    for (size_t i = 0; value->label[i] && value->label[i] == other->label[i]; i++)
        label = value->label[i] == '.' ? value->label + i + 1 : label;
    return label;
}

// Without the number of the layer that both are in, and what comes before that, so that all
// layers have one text.
static const char *label_in_layer(const Value *value, const Value *other)
{
    const char *label = value->label;
    for (const char *c = value->label; c < label_beside(value, other); c++)
        label = *c == '.' && c > value->label && is_digit(c[-1]) ? c + 1 : label;
    return label;
}

// By how many layers `other` comes after `weight`, if it is its like in another; or else 0.
static long layers_between(const Value *weight, const Value *other)
{
    const char *a = label_beside(weight, other), *b = label_beside(other, weight);
    char *rest_of_a, *rest_of_b;
    long difference = strtol(b, &rest_of_b, 10) - strtol(a, &rest_of_a, 10);
    return is_digit(*a) && is_digit(*b) && same(rest_of_a, rest_of_b) ? difference : 0;
}

// The weights of its type, from the nearest on. NULL after the last.
static Value *weight_like(const Model *model, const Value *weight, int choice)
{
    const Values *all = &model->graph->weights;
    int64_t own = 0, count = (int64_t)all->count;
    while (own < count && all->items[own] != weight)
        own++;
    for (int64_t step = 2; step < 2 * count + 2; step++) {
        int64_t at = own + (step % 2 ? step / 2 : -step / 2);
        Value *other = at >= 0 && at < count ? all->items[at] : NULL;
        if (other && data_is_readable(other->data) &&
            other->data->view.dtype == weight->data->view.dtype &&
            shapes_equal(&other->data->view.shape, &weight->data->view.shape) && choice-- == 0)
            return other;
    }
    return NULL;
}

// Or else the weight itself.
static Value *weight_in_layer(const Model *model, Value *weight, long layers)
{
    EACH (other, model->graph->weights)
        if (layers_between(weight, *other) == layers)
            return *other;
    return weight;
}

// Each is tried alone, and with its own layer's bias.
static bool another_weight(NodeEdit *edit, Guess *guess)
{
    Args *args = &edit->node.args;
    int choice = guess_choice(guess, 2 * MOST_OTHER_WEIGHTS * (int)args->count);
    Arg *arg = choice < guess->choices ? &args->items[choice / 2 / MOST_OTHER_WEIGHTS] : NULL;
    const Value *own = arg && arg->kind == ARG_VALUE ? arg->value : NULL;
    if (!own || !own->data || !dtype_is_float(own->data->view.dtype) ||
        shape_count(&own->data->view.shape) < 2 ||
        !(arg->value = weight_like(edit->frame->model, own, choice / 2 % MOST_OTHER_WEIGHTS)))
        return false;
    long layers = layers_between(own, arg->value);
    bool has_bias = false;
    EACH (other, *args)
        if (layers && choice % 2 && other != arg && other->kind == ARG_VALUE &&
            other->value->data) {
            other->value = weight_in_layer(edit->frame->model, other->value, layers);
            has_bias = true;
        }
    if (choice % 2 && !has_bias)
        return false;
    if (layers)
        return guess_says(guess, "It has the weight%s of the layer %ld %s its own.",
                          has_bias ? "s" : "", labs(layers), layers < 0 ? "before" : "after");
    return guess_says(guess, "It has the weight '%s' in place of '%s'.",
                      label_in_layer(arg->value, own), label_in_layer(own, arg->value));
}

static bool another_value(NodeEdit *edit, Guess *guess)
{
    int choice = guess_choice(guess, 2 * MOST_OTHER_VALUES), place = choice / MOST_OTHER_VALUES;
    Node *node = &edit->node;
    const Value *own = node_operand(node, place);
    // What is read in the span is mistaken where the node is, and not where it is moved.
    if (!own || own->data || !float_operand(node, place))
        return false;
    choice %= MOST_OTHER_VALUES;
    for (size_t i = edit->others->count; i-- > 0;) {
        Value *other = edit->others->items[i];
        if (other == own || other->id >= node_result(node)->id ||
            !have_one_shape(edit, own, other) || choice--)
            continue;
        node->args.items[place].value = other;
        return guess_says(guess, "The %s reads '%s' in place of '%s'.", noun_of(edit->arena, node),
                          label_in_layer(other, own), label_in_layer(own, other));
    }
    return false;
}

// Both are made alike from one tensor, as a gate and what it multiplies are.
static bool are_twins(const NodeEdit *edit, const Value *a, const Value *b)
{
    if (!a->producer || !b->producer || !same(a->producer->op, b->producer->op))
        return false;
    const Value *source = node_operand(a->producer, 0);
    return source && source == node_operand(b->producer, 0) && have_one_shape(edit, a, b);
}

static bool exchange(NodeEdit *edit, Guess *guess, Value *a, Value *b)
{
    bool has_changed = false;
    EACH (arg, edit->node.args)
        if (arg->kind == ARG_VALUE && (arg->value == a || arg->value == b)) {
            arg->value = arg->value == a ? b : a;
            has_changed = true;
        }
    return has_changed && guess_says(guess, "'%s' and '%s' are used in each other's places.",
                                     label_in_layer(a, b), label_in_layer(b, a));
}

static bool twins_exchanged(NodeEdit *edit, Guess *guess)
{
    const Values *all = edit->others;
    Value *chosen[2] = {0};
    int pairs = 0;
    for (size_t j = 1; j < all->count; j++)
        for (size_t i = 0; i < j; i++)
            if (are_twins(edit, all->items[i], all->items[j]) && pairs++ == guess->choice) {
                chosen[0] = all->items[i];
                chosen[1] = all->items[j];
            }
    guess_choice(guess, pairs);
    return chosen[0] && exchange(edit, guess, chosen[0], chosen[1]);
}

// ---- Sums

static bool share_of_a_sum(Eval *e, LoweringCall *invoked, Guess *guess)
{
    static const int RANKS[] = {2, 3, 4, 8};
    int choice = guess_choice(guess, 2 * (2 + 3 + 4 + 8)), rank = choice / 2, ranks = 0;
    for (size_t i = 0; rank >= (ranks = RANKS[i]); i++)
        rank -= ranks;
    bool is_alone = choice % 2;
    Dim depth = t_dim(e, OPERAND(0), -1), size = depth / ranks;
    if (!invoked->operands[1] || !OPERAND(1)->constant || depth % ranks ||
        (ranks == 2 && !is_alone))
        return false;
    Tensor *place = t_iota(e, &(Shape){1, {depth}});
    Tensor *is_its = t_equal(e, t_div(e, place, t_int(e, size)), t_int(e, rank));
    OPERAND(0) = t_where(e, is_alone ? is_its : t_not(e, is_its), OPERAND(0), t_int(e, 0));
    return guess_says(
        guess,
        "Each sum %s the terms [%lld:%lld] of its %lld, which are the share of rank %d of %d.",
        is_alone ? "has only" : "lacks", (long long)rank * size, (long long)(rank + 1) * size,
        (long long)depth, rank, ranks);
}

static bool chosen_renormalised(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Tensor *y = OPERAND(0);
    if (!op_has_kind(((Call *)invoked->parameters)->node->op, "sort") || !t_is_float(y) ||
        !t_rank(y))
        return false;
    OPERAND(0) = t_div(e, y, t_sum(e, y, 1U << (t_rank(y) - 1)));
    return guess_says(guess,
                      "The chosen values are divided by their sum, which the graph does not do.");
}

#define CHECK_THE_WIRING "Check what the kernel is given, and any buffer that is used again."

const Hypothesis MUTATIONS[] = {
    {CAUSE_OPERAND, LOWERING_NODE, node_skipped, "Check the fusion that should do it."},
    {CAUSE_OPERAND, LOWERING_NODE, NULL, "Look for a step that is both fused and still there.",
     .edit = node_repeated},
    {CAUSE_OPERAND, LOWERING_NODE, NULL, CHECK_THE_WIRING, .edit = operands_swapped},
    {CAUSE_OPERAND, LOWERING_NODE, NULL,
     "Check the order of the parts of a fused weight or tensor.", .is_shared = true,
     .edit = twins_exchanged},
    {CAUSE_OPERAND, LOWERING_NODE, NULL, CHECK_THE_WIRING, .edit = another_value},
    {CAUSE_ATTRIBUTE, LOWERING_NODE, NULL, CHECK_THE_SETTING, .edit = reduced_along_others},
    {CAUSE_LAYOUT, LOWERING_NODE, like_axes_exchanged,
     "Check the layout that the kernel is given."},
    {CAUSE_LAYOUT, LOWERING_NODE, strides_ignored, "Give the kernel its strides, or a copy."},
    {CAUSE_ATTRIBUTE, LOWERING_NODE, chosen_renormalised, "Check norm_topk_prob."},
    {CAUSE_OPERAND, LOWERING_NODE, NULL, "Check how the checkpoint's names are mapped on loading.",
     .edit = another_weight},
    {CAUSE_OPERAND, LOWERING_SUM, share_of_a_sum, "Check the all-reduce after this product."},
    {0},
};
