// Which nodes of an f32 graph ran in 16 bits, when autocast was on around the model.
//
// Autocast narrows products, and their dtype then spreads by PyTorch's rules of promotion. A
// captured value shows its dtype, which outranks what is inferred, so what ran in f32 keeps that
// budget.
//
// An f32 export cannot tell `x.float()` from `x.to(y.dtype)`, and may have dropped either as doing
// nothing. So dtypes are inferred twice: with each cast as the graph has it, and with each cast
// that the model may have made to 16 bits. The second is TERM_UNSEEN_CASTS.
#include "ir/fx/autocast.h"
#include "ir/fx/fx.h"
#include "ir/schema/schema.h"
#include "judge/score/budget.h"
#include "judge/score/likeness.h"
#include "runtime/interpreter/node_rules.h"

// The dtype of a value is f32, one of 16 bits, or this: that of whatever it meets. Integers have
// it, and so do weights, as a bias or a gain widens nothing in the one kernel that an export takes
// apart.
#define YIELDS DTYPE_UNKNOWN

typedef struct Inferred {
    DType likely, possible;
    const View *captured; // its own, or a later value's that shows it to be f32
    bool may_be_cast;     // the model may have cast it to the dtype of what it meets
    bool is_guessed;      // `possible` is narrow only by a cast of which the graph has no trace
} Inferred;

typedef struct Inferrer {
    Replayer *replayer;
    NodeRules *rules;   // by value id
    Inferred *inferred; // likewise
    DType dtype;        // autocast's
    bool is_on_gpu;
    // PyTorch's exporter to ONNX drops each cast that does nothing, and leaves no trace of it.
    bool hides_casts;
    bool is_off; // in this region
} Inferrer;

static bool is_narrow(DType dtype)
{
    return dtype == DTYPE_F16 || dtype == DTYPE_BF16;
}

static DType if_narrow(DType dtype)
{
    return is_narrow(dtype) ? dtype : DTYPE_UNKNOWN;
}

// Autocast takes any float but a double. It loses nothing where the graph has as few bits already.
static bool may_lose_bits(const Inferrer *in, const Value *value)
{
    DType declared = value->type.dtype;
    return !declared || declared == DTYPE_F32 || (declared == DTYPE_F16 && in->dtype == DTYPE_BF16);
}

static DType promoted(DType a, DType b)
{
    return a == YIELDS || a == b ? b : b == YIELDS ? a : DTYPE_F32;
}

static Inferred *inferred_of(const Inferrer *in, const Value *value)
{
    return &in->inferred[value->id];
}

// The 16-bit dtype that the capture has it in, unless that is coarser than autocast's. It may be
// finer: cuDNN's recurrent layers take f16, whichever dtype was asked for.
static DType narrow_as_captured(const Inferrer *in, const Value *value)
{
    const View *captured = inferred_of(in, value)->captured;
    return captured && may_lose_bits(in, value) &&
                   (captured->dtype == in->dtype || captured->dtype == DTYPE_F16)
               ? captured->dtype
               : DTYPE_UNKNOWN;
}

// Elements that all fit in 16 bits may have been widened by a cast that the graph lacks, or by the
// tool that saved them. Not so where autocast itself widens the operator.
static bool is_wide_as_captured(const Inferrer *in, const Value *value, DType likely)
{
    const View *captured = inferred_of(in, value)->captured;
    if (!captured || narrow_as_captured(in, value))
        return false;
    return !is_narrow(likely) || captured->dtype != DTYPE_F32 ||
           (in->is_on_gpu && node_has_trait(value->producer, TRAIT_WIDENED)) ||
           !all_representable(captured, likely);
}

static Inferred promote_operands(const Inferrer *in, const Node *node)
{
    Inferred all = {YIELDS, YIELDS};
    bool has_cast_operand = false; // a wide one, which `possible` leaves out
    EACH_ARG (arg, node) {
        if (arg->kind != ARG_VALUE)
            continue;
        const Inferred *operand = inferred_of(in, arg->value);
        bool is_scalar = arg->value->type.shape.rank == 0; // which promotes no tensor
        if (!is_scalar || is_narrow(operand->likely))
            all.likely = promoted(all.likely, operand->likely);
        all.is_guessed |= operand->is_guessed;
        if (operand->possible == DTYPE_F32 && operand->may_be_cast)
            has_cast_operand |= !is_scalar;
        else if (!is_scalar || is_narrow(operand->possible))
            all.possible = promoted(all.possible, operand->possible);
    }
    all.may_be_cast = all.possible == YIELDS && has_cast_operand;
    all.possible = all.may_be_cast ? DTYPE_F32 : all.possible;
    all.is_guessed |= has_cast_operand && in->hides_casts;
    return all;
}

static bool is_cast(const Node *node)
{
    EACH (arg, node->args)
        if (arg->kind == ARG_DTYPE)
            return true;
    return same(node->op, "onnx.Cast") || fx_is_one_of(node->op, "copy copy_");
}

// The operand whose dtype the result takes, whatever the others have; or NULL.
static const Value *leading_operand(const Node *node)
{
    bool is_like = fx_is_one_of(node->op, "type_as") || same(node->op, "aten.to.other") ||
                   same(node->op, "onnx.CastLike");
    bool is_own = op_writes_in_place(node->op) || fx_is_one_of(node->op, "copy view_as expand_as");
    return is_like || is_own ? node_operand(node, is_like ? 1 : 0) : NULL;
}

// What the node computes in, from its operands alone.
static Inferred infer_from_operands(const Inferrer *in, const Node *node)
{
    if (node_has_trait(node, TRAIT_NARROWED) || map_get(&in->replayer->frame.functions, node->op)) {
        DType dtype = in->is_off ? DTYPE_F32 : in->dtype;
        return (Inferred){dtype, dtype};
    }
    const Value *leader = leading_operand(node);
    if (leader && inferred_of(in, leader)->likely != YIELDS)
        return (Inferred){inferred_of(in, leader)->likely, inferred_of(in, leader)->possible};
    Inferred all = promote_operands(in, node);
    all.likely = is_cast(node) && is_narrow(all.likely) ? DTYPE_F32 : all.likely;
    return all;
}

static void infer_graph(Inferrer *in, const Graph *graph);

// Exported on the CPU, a block that names its input's device names the CPU, wherever it then runs.
static bool turns_off(const Inferrer *in, AutocastSwitch block)
{
    return !block.dtype && (same(block.device, "cpu") || in->is_on_gpu);
}

static void infer_wrapper(const Inferrer *outer, const Node *node, const Arg *region)
{
    const Graph *body = region->region;
    Inferrer in = *outer;
    AutocastSwitch block = autocast_switch_of(node);
    in.is_off = block.device ? turns_off(outer, block) : outer->is_off;
    for (size_t i = 0; i < body->inputs.count; i++) {
        size_t inner = body->inputs.items[i]->id, given = region[1 + i].value->id;
        in.inferred[inner] = in.inferred[given];
        in.rules[inner].kept_in = in.rules[given].kept_in;
    }
    for (size_t i = 0; i < node->outputs.count; i++)
        if (node->outputs.items[i] && body->outputs.items[i]->producer)
            inferred_of(&in, body->outputs.items[i])->captured =
                inferred_of(&in, node->outputs.items[i])->captured;
    infer_graph(&in, body);
    for (size_t i = 0; i < node->outputs.count; i++)
        if (node->outputs.items[i]) {
            size_t inner = body->outputs.items[i]->id, result = node->outputs.items[i]->id;
            in.inferred[result] = in.inferred[inner];
            in.rules[result].kept_in = in.rules[inner].kept_in;
        }
}

// A branch, a loop's body or a function may be given anything.
static void infer_body(Inferrer *in, const Graph *body)
{
    EACH (input, body->inputs)
        if (may_lose_bits(in, *input))
            *inferred_of(in, *input) = (Inferred){in->dtype, in->dtype};
    infer_graph(in, body);
}

// The casts on the way to a value that is f32 were made for that, and not to match a later operand.
static void rule_out_casts(Inferrer *in, const Value *wide)
{
    if (in->hides_casts || !standing_of(in->replayer, wide)->captured)
        return;
    Span span = span_find(in->replayer, wide, NULL);
    EACH (value, span.values)
        inferred_of(in, *value)->may_be_cast &= *value == wide;
    span_free(&span);
}

static void infer_result(Inferrer *in, const Node *node, const Value *result, Inferred given)
{
    NodeRules *rules = &in->rules[result->id];
    Inferred *own = inferred_of(in, result);
    own->may_be_cast |= is_cast(node) || (given.may_be_cast && !own->captured);
    if (dtype_is_float(result->type.dtype) && !may_lose_bits(in, result)) {
        own->likely = own->possible = DTYPE_F32; // the graph has its dtype, so it narrows nothing
        return;
    }
    DType shown = narrow_as_captured(in, result);
    if (shown && (!in->is_off || is_narrow(given.possible)))
        given.likely = given.possible = shown;
    if (own->captured && may_lose_bits(in, result) && !given.is_guessed &&
        !is_wide_as_captured(in, result, given.possible))
        given.likely = given.possible;
    bool is_wide = may_lose_bits(in, result) && is_wide_as_captured(in, result, given.likely);
    own->is_guessed = given.is_guessed && !own->captured;
    // On the CPU, a recurrent layer adds its narrow products to a state of f32.
    if (!is_wide || node_has_trait(node, TRAIT_RECURRENT) ||
        word_index("onnx.GRU onnx.LSTM", node->op) >= 0) {
        rules->computes_in = if_narrow(given.likely);
        rules->may_compute_in = if_narrow(given.possible);
    } else if (in->hides_casts && node_has_trait(node, TRAIT_NARROWED)) {
        rules->may_compute_in = in->dtype; // the exporter may have fused an f32 step into it
    }
    if (is_wide)
        rule_out_casts(in, result);
    if (may_lose_bits(in, result)) {
        own->likely = is_wide ? DTYPE_F32 : given.likely;
        own->possible = is_wide ? DTYPE_F32 : given.possible;
        rules->kept_in = if_narrow(own->likely);
    }
}

// Each result of broadcast_tensors keeps the dtype of its own operand. NULL for any other node.
static const Value *broadcast_operand(const Node *node, size_t place)
{
    const Arg *list = node->args.items;
    bool has_own = fx_is_one_of(node->op, "broadcast_tensors") && node->args.count &&
                   list->kind == ARG_LIST && place < list->list.count;
    return has_own && list->list.items[place].kind == ARG_VALUE ? list->list.items[place].value
                                                                : NULL;
}

static void infer_node(Inferrer *in, const Node *node)
{
    const Arg *region = fx_wrapped_region(node);
    if (region) {
        infer_wrapper(in, node, region);
        return;
    }
    Inferred given = infer_from_operands(in, node);
    EACH (arg, node->args)
        if (arg->kind == ARG_REGION && !in->is_off) {
            infer_body(in, arg->region);
            given = (Inferred){in->dtype, in->dtype};
        }
    for (size_t i = 0; i < node->outputs.count; i++) {
        const Value *own = broadcast_operand(node, i);
        if (node->outputs.items[i])
            infer_result(in, node, node->outputs.items[i], own ? *inferred_of(in, own) : given);
    }
}

static void infer_graph(Inferrer *in, const Graph *graph)
{
    // All that is left of a cast that did nothing is the assertion which came before it.
    EACH (node, graph->nodes)
        if (fx_is_one_of((*node)->op, "_assert_tensor_metadata") && node_operand(*node, 0))
            inferred_of(in, node_operand(*node, 0))->may_be_cast = true;
    EACH (node, graph->nodes)
        infer_node(in, *node);
}

// A value that is captured in 16 bits, though nothing before it is narrow, was cast down somewhere
// since the last captured ones.
static void allow_unexplained_casts(Inferrer *in, const Graph *graph)
{
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const Node *node = graph->nodes.items[i];
        const Value *result = node_result(node);
        if (result && may_lose_bits(in, result) && in->rules[result->id].may_compute_in &&
            !is_narrow(infer_from_operands(in, node).possible))
            EACH_OPERAND (operand, node)
                if (!inferred_of(in, operand)->captured && may_lose_bits(in, operand))
                    in->rules[operand->id].may_compute_in = in->dtype;
    }
}

// A module may cast what the one inside it returns, and the graph then has one value for both.
static const View *narrowest_capture(const Standing *standing)
{
    const View *narrowest = NULL;
    for (const Key *key = standing->key; key; key = key->next)
        if (data_is_readable(key->data) && (!narrowest || is_narrow(key->data->view.dtype)))
            narrowest = &key->data->view;
    return narrowest;
}

// The one computed operand that had the result's dtype, as the node only moves it, or adds the bias
// of a linear layer that the export has taken apart; or NULL.
static const Value *operand_of_like_dtype(const Inferrer *in, const Node *node)
{
    bool is_bias =
        node_has_trait(node, TRAIT_ADDS) && node->scope && same(node->scope->class_name, "Linear");
    if (!is_bias && !node_has_trait(node, TRAIT_MOVES))
        return NULL;
    const Value *found = NULL;
    EACH (arg, node->args) {
        if (arg->kind != ARG_VALUE || !may_lose_bits(in, arg->value) ||
            (is_bias && arg->value->data))
            continue;
        if (found)
            return NULL;
        found = arg->value;
    }
    return found;
}

// So a product is known to have run in f32, though the graph has lost the block that said so.
static void pass_back_wide_captures(Inferrer *in, const Graph *graph)
{
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const Node *node = graph->nodes.items[i];
        const View *captured =
            node_result(node) ? inferred_of(in, node_result(node))->captured : NULL;
        const Value *operand =
            captured && captured->dtype == DTYPE_F32 ? operand_of_like_dtype(in, node) : NULL;
        if (operand && operand->producer && !inferred_of(in, operand)->captured &&
            !all_representable(captured, in->dtype) && !all_representable(captured, DTYPE_F16))
            inferred_of(in, operand)->captured = captured;
    }
}

void follow_autocast(Replayer *replayer, const Settings *settings, NodeRules *by_value)
{
    const Model *model = replayer->frame.model;
    Arena scratch = {0};
    Inferrer in = {replayer,
                   by_value,
                   NEW_ARRAY(&scratch, Inferred, model->value_count),
                   settings->autocast,
                   settings->is_on_gpu,
                   model->dialect == DIALECT_ONNX};
    for (size_t id = 0; id < model->value_count; id++) {
        in.inferred[id].captured = narrowest_capture(&replayer->standings[id]);
        in.inferred[id].may_be_cast = in.hides_casts;
    }
    EACH (input, model->graph->inputs) {
        Inferred *own = inferred_of(&in, *input);
        DType shown = narrow_as_captured(&in, *input);
        by_value[(*input)->id].kept_in = shown;
        if (own->captured && dtype_is_float(own->captured->dtype))
            own->likely = own->possible = shown ? shown : DTYPE_F32;
    }
    pass_back_wide_captures(&in, model->graph);
    EACH (function, model->functions)
        infer_body(&in, function->body);
    infer_graph(&in, model->graph);
    allow_unexplained_casts(&in, model->graph);
    arena_free(&scratch);
}
