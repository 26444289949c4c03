// What a region has in it that bears on its trials: the numbers that may be thresholds, the tables
// that only one graph has, and what kinds of operator there are. One pass over both cones finds it,
// and goes into subgraphs and functions. The same pass digests the region's form, so that a model's
// layers need not each have every trial.
#include "ir/diff/digest.h"
#include "ir/functions.h"
#include "judge/equiv/trial.h"
#include "runtime/tensor/noise.h"

enum { MOST_NUMBERS_IN_A_CONSTANT = 16 }; // a larger one is a weight, and no list of parameters

typedef struct Scan {
    Pairing *p;
    GraphCut *cut;
    Side *side;
    const Node *node; // of the main graph, that holds what is looked at
    int depth;
    Map functions; // those that have been looked into
    Features features;
} Scan;

const View *constant_view(const Side *side, const Value *value)
{
    const ValueState *state = state_of(side, value);
    const Held *held = source_of(side, value);
    if (state->varies)
        return NULL;
    if (value->data)
        return data_is_readable(value->data) ? &value->data->view : NULL;
    return state->partner && holds_tensor(held) ? &held->value.view : NULL;
}

// On floats, its result is a polynomial in its operands' elements.
static bool node_is_polynomial(const Node *node)
{
    return node_has_trait(node, TRAIT_MOVES) || node_has_trait(node, TRAIT_ADDS) ||
           node_has_trait(node, TRAIT_POLYNOMIAL) ||
           (node_has_trait(node, TRAIT_PRODUCT) && !node_arg(node, "activation"));
}

// It steps over an axis, so that what it does at the end depends on the remainder of a size.
static bool node_has_strides(const Node *node)
{
    return node_given(node, "strides") || node_given(node, "stride") ||
           node_has_trait(node, TRAIT_STRIDED);
}

// It tells NaN or an infinity from a number.
static bool node_tests_finiteness(const Node *node)
{
    return node_has_trait(node, TRAIT_FINITENESS) ||
           (node_has_trait(node, TRAIT_EQUALITY) && reads_one_value_twice(node));
}

static void add_number(Scan *s, Arg *arg, int64_t position, double value, bool is_integer)
{
    if (isfinite(value))
        PUSH(&s->cut->arena, s->features.numbers,
             ((Literal){s->side, s->node, arg, position, value, is_integer}));
}

static void add_elements(Scan *s, Arg *arg, const View *view)
{
    int64_t count = view ? shape_count(&view->shape) : 0;
    for (int64_t i = 0; i < count && count <= MOST_NUMBERS_IN_A_CONSTANT; i++)
        add_number(s, arg, i, cell_as_double(view_get(view, i), view->dtype),
                   !dtype_is_float(view->dtype));
}

static void look_at_node(Scan *s, const Node *node);

static void look_at_body(Scan *s, const Graph *body)
{
    s->features.form = digest_mix(s->features.form, (uintptr_t)body);
    if (s->depth >= MAX_NESTING)
        return;
    s->depth++;
    EACH (node, body->nodes)
        look_at_node(s, *node);
    s->depth--;
}

static void look_at_arg(Scan *s, Arg *arg)
{
    if (same(arg->name, "to")) // a dtype's code
        return;
    if (arg->kind == ARG_INT || arg->kind == ARG_FLOAT)
        add_number(s, arg, 0, arg->kind == ARG_INT ? (double)arg->integer : arg->real,
                   arg->kind == ARG_INT);
    else if (arg->kind == ARG_DATA && data_is_readable(arg->data))
        add_elements(s, arg, &arg->data->view);
    else if (arg->kind == ARG_VALUE)
        add_elements(s, arg, constant_view(s->side, arg->value));
    else if (arg->kind == ARG_REGION)
        look_at_body(s, arg->region);
}

// Exporters zero the NaN that a softmax makes of a row that is all padding. The trials of masks
// cover that, and it is no promise about operands that are NaN themselves.
static bool guards_empty_rows(const Scan *s, const Node *test)
{
    const Value *tested = operand_at(test, 0);
    return s->features.has_softmax && tested && tested->producer &&
           node_has_softmax(tested->producer);
}

// A call may have attributes that are only notes for a later pass, as onnxscript's have.
static bool is_ignored_by(const LocalFunction *function, const Arg *attribute)
{
    if (!attribute->name || (attribute->kind != ARG_INT && attribute->kind != ARG_FLOAT))
        return false;
    EACH (parameter, function->parameters)
        if (same(parameter->name, attribute->name))
            return false;
    return true;
}

static void look_at_node(Scan *s, const Node *node)
{
    const LocalFunction *function = function_called(&s->side->exact.functions, node);
    s->features.has_softmax |= node_has_softmax(node);
    s->features.has_strides |= node_has_strides(node);
    s->features.tests_finiteness |= node_tests_finiteness(node) && !guards_empty_rows(s, node);
    s->features.ignores_a_label |= node_has_trait(node, TRAIT_LABELLED);
    if (s->p->task->has_open_sizes && same(node->op, ONLY_IF_OP))
        s->features.unknown_where = arena_format(
            &s->p->result->arena, "a size takes the body of %s down a branch that was not traced",
            s->node->op);
    EACH_ARG (arg, node)
        if (!function || s->side->model->dialect != DIALECT_ONNX || !is_ignored_by(function, arg))
            look_at_arg(s, arg);
    // Each call would otherwise be looked into again, which nested calls make exponential.
    if (function && !map_put(&s->cut->arena, &s->functions,
                             arena_format(&s->cut->arena, "%p", (const void *)function), function))
        look_at_body(s, function->body);
}

// Whether the other graph has the same table, but for its rounding.
static bool has_twin(Scan *s, const View *table)
{
    bool is_a = s->side == &s->p->a;
    const Side *other = is_a ? &s->p->b : &s->p->a;
    const Cone *cone = is_a ? &s->cut->cones.b : &s->cut->cones.a;
    EACH (node, cone->nodes)
        EACH (arg, (*node)->args) {
            const View *view = arg->kind == ARG_VALUE ? constant_view(other, arg->value) : NULL;
            if (view && weights_agree(s->p, table, view, 0))
                return true;
        }
    return false;
}

static void note_table(Scan *s, const Node *node)
{
    const Value *table = operand_at(node, 0);
    Dependence depends = state_of(s->side, node_result(node))->depends;
    if (!table || !node_has_trait(node, TRAIT_LOOKUP) || !depends)
        return;
    const ValueState *state = state_of(s->side, table);
    const View *view = constant_view(s->side, table);
    if (!state->varies && !state->partner && shape_is_static(&table->type.shape) &&
        !(view && has_twin(s, view)))
        PUSH(&s->cut->arena, s->features.tables,
             ((Table){table, table->type.shape, depends == DEPENDS_ON_SIZES}));
}

static uint64_t form_of_source(const Scan *s, const Value *value, bool is_in_product)
{
    const ValueState *state = state_of(s->side, value);
    const Held *held = source_of(s->side, value);
    const View *view = holds_tensor(held) ? &held->value.view : constant_view(s->side, value);
    if (!view)
        return digest_mix(value->id, 0);
    uint64_t form = data_digest(&(Data){.view = {.dtype = view->dtype, .shape = view->shape}});
    const Member *member =
        value_in_a(s->side, value) ? cut_member(s->p, s->cut, identity_in_a(s->side, value)) : NULL;
    if (member)
        return digest_mix(form, (uint64_t)(member - s->cut->members.items));
    if (shape_count(&view->shape) <= SKETCH_SIZE)
        return data_digest(&(Data){.view = *view});
    return state->partner || is_in_product ? form : digest_mix(form, state->identity);
}

// What the node at `index` reads: an earlier one's result, by how far back that is, or else a
// source.
static uint64_t form_of_operand(const Scan *s, Node *const *nodes, size_t index,
                                const Value *operand)
{
    for (size_t back = 1; back <= MIN(index, LONG_REGION); back++)
        if (nodes[index - back] == operand->producer)
            return digest_mix(back, operand->id - node_result(operand->producer)->id);
    return form_of_source(s, operand, node_has_trait(nodes[index], TRAIT_PRODUCT));
}

static bool has_short_range(DType dtype)
{
    return dtype_is_float(dtype) && dtype_traits(dtype).largest <= dtype_traits(DTYPE_F16).largest;
}

static void look_at_result(Scan *s, const Node *node, const Value *result)
{
    const Held *held = held_by(s->side, result);
    Dependence depends = state_of(s->side, result)->depends;
    s->features.has_strides |= depends == DEPENDS_ON_SIZES && node_has_trait(node, TRAIT_DIVIDES);
    if (depends <= DEPENDS_ON_SIZES)
        return;
    s->features.has_floats[s->side == &s->p->b] |= dtype_is_float(result->type.dtype);
    s->features.has_half[s->side == &s->p->b] |= has_short_range(result->type.dtype);
    s->features.is_polynomial &= node_is_polynomial(node) && dtype_is_float(result->type.dtype) &&
                                 dtype_traits(result->type.dtype).bits >= 16;
    // An empty cache, or an empty slice of one, is meant to be so.
    if (s->side == &s->p->a && elements_in(held) == 0 &&
        (!node_passes_on_mask(node) || !shape_is_static(&result->type.shape) ||
         state_of(&s->p->b, s->cut->pair.b)->designated == result))
        PUSH(&s->cut->arena, s->features.empty, (Value *)result);
}

static void look_at_cone(Scan *s, Side *side, const Cone *cone)
{
    s->side = side;
    s->features.form = digest_mix(s->features.form, cone->nodes.count);
    for (size_t i = 0; i < cone->nodes.count; i++) {
        const Node *node = s->node = cone->nodes.items[i];
        s->features.form = digest_mix(s->features.form, node_digest(node));
        EACH_OPERAND (operand, node)
            s->features.form =
                digest_mix(s->features.form, form_of_operand(s, cone->nodes.items, i, operand));
        look_at_node(s, node);
        note_table(s, node);
        EACH_RESULT (result, node)
            if (state_of(side, result)->live)
                look_at_result(s, node, result);
    }
}

void features_find(Pairing *p, GraphCut *cut)
{
    Scan s = {p, cut, .features.is_polynomial = true};
    EACH (member, cut->members) {
        s.features.has_floats[0] |= member->kind == MEMBER_FLOAT;
        s.features.form = digest_mix(s.features.form, member->kind + (uint64_t)member->entries);
        s.features.form =
            digest_mix(s.features.form, (uint64_t)float_cell(member->interval.lowest).i ^
                                            float_cell(member->interval.highest).u >> 1);
    }
    look_at_cone(&s, &p->a, &cut->cones.a);
    look_at_cone(&s, &p->b, &cut->cones.b);
    cut->features = s.features;
}
