// Each node has a *profile*: the narrowest dtype in which it does each kind of arithmetic. A node
// of B is demoted if its profile is narrower than its partner's, or than that of the nodes that it
// replaces. Idioms are looked for only then, so that a norm that is spelled out counts once.
#include "passes/demotions.h"

#include "ir/diff/digest.h"
#include "ir/functions.h"
#include "ir/schema/schema.h"
#include "ir/snapshot.h"
#include "ir/walk.h"
#include "passes/idioms/idioms.h"
#include "passes/operands.h"
#include "runtime/cpu/cpu.h"
#include "runtime/infer.h"

// A norm's statistic is a reduction here, so that a fused norm meets the mean that it replaces.
typedef struct Profile {
    DType of[ARITHMETIC_COUNT];
    const Node *nodes[ARITHMETIC_COUNT]; // in a profile of several, the one that has that dtype
} Profile;

// One of the two models.
typedef struct Profiled {
    Arena *arena;
    const Model *model;
    Model *typed;  // a snapshot with its types inferred, once one is needed
    DType *dtypes; // by value id
    Map functions, profiles;
    const Idiom **idioms; // by the id of a node's first result
} Profiled;

typedef struct DemotedNode {
    const Node *a, *b;
    Arithmetic kind;
    DType from, to;
} DemotedNode;

typedef struct DemotionSearch {
    Arena scratch;
    const GraphDiff *diff;
    Profiled a, b;
    const Change **change_of; // by the id of the first result of a node of B
    Map modules;              // that have changes
    Map removed;              // nodes of A, by their operator and an operand
    VEC(DemotedNode) found;
} DemotionSearch;

static bool is_narrower(DType dtype, DType than)
{
    DTypeTraits x = dtype_traits(dtype), y = dtype_traits(than);
    return x.kind == KIND_FLOAT && y.kind == KIND_FLOAT && x.bits <= y.bits &&
           (x.mantissa_bits < y.mantissa_bits || x.exponent_bias < y.exponent_bias);
}

// The dtype that an ONNX attribute of this name gives, or DTYPE_UNKNOWN.
static DType dtype_attribute(const Node *node, const char *name)
{
    const Arg *arg = node_arg(node, name);
    bool is_dtype = arg && arg->kind == ARG_INT && arg->integer > 0 && arg->integer < DTYPE_COUNT;
    return is_dtype ? (DType)arg->integer : DTYPE_UNKNOWN;
}

static bool is_other_float(DType dtype)
{
    return dtype != DTYPE_F32 && dtype_is_float(dtype);
}

// Most models have f32 alone, and cost no more than this.
static bool has_other_floats(const Model *model)
{
    EACH_GRAPH (graph, model) {
        EACH_VALUE (value, graph)
            if (is_other_float(value->type.dtype))
                return true;
        EACH (node, graph->nodes)
            EACH (arg, (*node)->args)
                if (arg->kind == ARG_DTYPE
                        ? is_other_float(arg->dtype)
                        : arg->name &&
                              word_index("to stash_type softmax_precision", arg->name) >= 0 &&
                              is_other_float(dtype_attribute(*node, arg->name)))
                    return true;
    }
    return false;
}

// Returns whether each value has one.
static bool note_dtypes(Profiled *p, const Model *model)
{
    bool are_known = true;
    EACH_GRAPH (graph, model)
        EACH_VALUE (value, graph) {
            p->dtypes[value->id] = value->type.dtype;
            are_known &= value->type.dtype || value->type.container || graph != model->graph;
        }
    return are_known;
}

static const Model *typed_model(Profiled *p)
{
    if (!p->typed) {
        Backend backend = cpu_backend(1);
        p->typed = model_snapshot(p->model);
        arena_own(p->arena, &p->typed->arena);
        model_infer_types(p->typed, &backend, (Inference){0});
    }
    return p->typed;
}

static void profiled_open(Profiled *p, Arena *arena, const Model *model)
{
    *p = (Profiled){arena, model, .dtypes = NEW_ARRAY(arena, DType, model->value_count)};
    functions_index(arena, &p->functions, model);
    if (!note_dtypes(p, model))
        note_dtypes(p, typed_model(p));
}

static bool has_one_of(const Node *node, const char *const *kinds)
{
    while (*kinds && !op_has_kind(node->op, *kinds))
        kinds++;
    return *kinds;
}

static bool is_fused_norm(const Node *node)
{
    return has_one_of(
               node, (const char *[]){"rms_norm", "layer_norm", "skip_norm", "batch_norm", NULL}) ||
           same(node->op, "onnx.GroupNormalization") || op_has_parameter(node->op, "eps");
}

// Whether it rounds what it computes from floats. Of an unknown operator nothing is assumed.
static bool is_arithmetic(const Profiled *p, const Node *node)
{
    bool reads_float = false;
    EACH_OPERAND (operand, node)
        reads_float |= dtype_is_float(p->dtypes[operand->id]);
    return reads_float && schema_of(node->op) && !node_has_trait(node, TRAIT_MOVES) &&
           !node_has_trait(node, TRAIT_VIEWS) && !node_has_trait(node, TRAIT_MAY_VIEW) &&
           !node_has_trait(node, TRAIT_MAY_RETURN_ITSELF) && !node_has_trait(node, TRAIT_LOOKUP) &&
           !node_has_trait(node, TRAIT_RANKS) && !node_type_operand(node) &&
           !has_one_of(
               node, (const char *[]){"where", "masked_fill", "dropout", "identity", "wait", NULL});
}

// A fused kernel keeps its statistic or its softmax in f32, unless its operator says otherwise.
static Profile profile_of_operator(const Profiled *p, const Node *node)
{
    Profile profile = {0};
    const Value *result = node_result(node);
    DType dtype = result ? p->dtypes[result->id] : DTYPE_UNKNOWN,
          inner = is_half(dtype) ? DTYPE_F32 : dtype;
    if (!dtype_is_float(dtype) || !is_arithmetic(p, node))
        return profile;
    if (is_fused_norm(node)) {
        DType stash = dtype_attribute(node, "stash_type");
        profile.of[ARITHMETIC_REDUCTION] = stash ? stash : inner;
    } else if (node_has_trait(node, TRAIT_ATTENTION) ||
               (node_has_trait(node, TRAIT_SOFTMAX) && !op_has_kind(node->op, "softmax"))) {
        DType stated = dtype_attribute(node, "softmax_precision");
        profile.of[ARITHMETIC_SOFTMAX] = stated                             ? stated
                                         : same(node->op, "onnx.Attention") ? dtype
                                                                            : inner;
        profile.of[ARITHMETIC_PRODUCT] = dtype;
    } else {
        bool reduces = has_one_of(node, (const char *[]){"mean", "sum", "var", NULL});
        profile.of[op_has_kind(node->op, "softmax")      ? ARITHMETIC_SOFTMAX
                   : reduces                             ? ARITHMETIC_REDUCTION
                   : node_has_trait(node, TRAIT_PRODUCT) ? ARITHMETIC_PRODUCT
                                                         : ARITHMETIC_OTHER] = dtype;
    }
    return profile;
}

static Profile profile_of(Profiled *p, const Node *node);

static Profile profile_of_all(Profiled *p, const Nodes *nodes)
{
    Profile all = {0};
    EACH (node, *nodes) {
        Profile one = profile_of(p, *node);
        for (int kind = 0; kind < ARITHMETIC_COUNT; kind++)
            if (!all.of[kind] || is_narrower(one.of[kind], all.of[kind])) {
                all.of[kind] = one.of[kind];
                all.nodes[kind] = *node;
            }
    }
    return all;
}

// A call has its body's, which is empty while it is being made, so that recursion ends.
static Profile profile_of(Profiled *p, const Node *node)
{
    const LocalFunction *function = function_called(&p->functions, node);
    if (!function)
        return profile_of_operator(p, node);
    size_t known = p->profiles.count;
    Profile *profile =
        map_get_or_new_at(p->arena, &p->profiles, (uintptr_t)function, sizeof *profile);
    if (p->profiles.count > known)
        *profile = profile_of_all(p, &function->body->nodes);
    return *profile;
}

static void compare_profile(DemotionSearch *s, const Profile *before, const Node *node)
{
    Profile after = profile_of(&s->b, node);
    for (Arithmetic kind = 0; kind < ARITHMETIC_COUNT; kind++) {
        if (!is_narrower(after.of[kind], before->of[kind]))
            continue;
        PUSH(&s->scratch, s->found,
             ((DemotedNode){before->nodes[kind], node, kind, before->of[kind], after.of[kind]}));
        return;
    }
}

static void compare_nodes(DemotionSearch *s, Node *old, const Node *node)
{
    Profile before = profile_of_all(&s->a, &(Nodes){&old, 1});
    compare_profile(s, &before, node);
}

static bool is_rewrite(const Change *change)
{
    return change && change->form == FORM_NODES;
}

static const Value *before_casts(const Value *value)
{
    while (value && value->producer && op_has_kind(value->producer->op, "cast") &&
           node_operand(value->producer, 0))
        value = node_operand(value->producer, 0);
    return value;
}

// `operand` is of A.
static Node **removed_node(DemotionSearch *s, const char *op, const Value *operand)
{
    return map_get_or_new_at(&s->scratch, &s->removed,
                             digest_mix(string_digest(op), before_casts(operand)->id),
                             sizeof(Node *));
}

// A node that has moved past a cast shows as one that was removed and one that was added.
static Node *moved_from(DemotionSearch *s, const Node *node)
{
    EACH_OPERAND (operand, node) {
        const Value *partner = s->diff->b_to_a[before_casts(operand)->id];
        Node *old = partner ? *removed_node(s, node->op, partner) : NULL;
        if (old)
            return old;
    }
    return NULL;
}

static void compare_with_partner(DemotionSearch *s, const Node *node, const Value *result)
{
    const Value *partner = s->diff->b_to_a[result->id];
    Node *old = partner ? partner->producer : NULL;
    bool may_differ = old && (s->change_of[result->id] || s->b.functions.count ||
                              s->a.dtypes[partner->id] != s->b.dtypes[result->id]);
    if (!may_differ ||
        (s->diff->is_narrowed && !(node->scope && map_get(&s->modules, node->scope->path))))
        return;
    compare_nodes(s, old, node);
}

static void compare_graph(DemotionSearch *s, const Graph *graph)
{
    EACH (node, graph->nodes) {
        const Value *result = node_result(*node);
        const Change *change = result ? s->change_of[result->id] : NULL;
        Node *moved = change && change->kind == CHANGE_ADDED ? moved_from(s, *node) : NULL;
        if (moved)
            compare_nodes(s, moved, *node);
        else if (result && !is_rewrite(change))
            compare_with_partner(s, *node, result);
        EACH_ARG (arg, *node)
            if (arg->kind == ARG_REGION)
                compare_graph(s, arg->region);
    }
}

static void compare_changes(DemotionSearch *s)
{
    EACH (change, s->diff->changes) {
        if (change->site && change->site->scope)
            map_put(&s->scratch, &s->modules, change->site->scope->path, change);
        for (size_t i = 0; !change->b.nodes.count && i < change->a.nodes.count; i++)
            EACH_OPERAND (operand, change->a.nodes.items[i])
                *removed_node(s, change->a.nodes.items[i]->op, operand) = change->a.nodes.items[i];
        bool replaces = is_rewrite(change) && change->a.nodes.count;
        Profile before = replaces ? profile_of_all(&s->a, &change->a.nodes) : (Profile){0};
        EACH (node, change->b.nodes) {
            if (!node_result(*node))
                continue;
            s->change_of[node_result(*node)->id] = change;
            if (replaces)
                compare_profile(s, &before, *node);
        }
    }
}

static const Idiom *idiom_of(Profiled *p, const Node *node)
{
    if (!p->idioms) {
        const Model *typed = typed_model(p);
        Idioms idioms = find_idioms(p->arena, typed);
        p->idioms = NEW_ARRAY(p->arena, const Idiom *, typed->value_count);
        EACH (idiom, idioms)
            EACH (member, idiom->nodes)
                if (node_result(*member))
                    p->idioms[node_result(*member)->id] = idiom;
    }
    return node_result(node) ? p->idioms[node_result(node)->id] : NULL;
}

// What the node counts as, and the `whole` that counts once for all of its nodes.
static Arithmetic arithmetic_of(DemotionSearch *s, const DemotedNode *node, const void **whole)
{
    const Idiom *idiom = idiom_of(&s->b, node->b);
    idiom = idiom ? idiom : idiom_of(&s->a, node->a);
    *whole = idiom;
    bool is_elementwise = node->kind == ARITHMETIC_OTHER;
    if (idiom && (idiom->kind == IDIOM_RMS_NORM || idiom->kind == IDIOM_LAYER_NORM))
        return is_elementwise ? ARITHMETIC_NORM_PART : ARITHMETIC_NORM;
    if (idiom && idiom->kind == IDIOM_ROTARY)
        return ARITHMETIC_ROTARY;
    if (idiom && is_elementwise && idiom->kind != IDIOM_ATTENTION)
        return ARITHMETIC_ACTIVATION;
    *whole = node->b;
    return is_fused_norm(node->b) && node->kind == ARITHMETIC_REDUCTION ? ARITHMETIC_NORM
                                                                        : node->kind;
}

static void count_demotion(Arena *arena, Demotions *demotions, const DemotedNode *node,
                           Arithmetic kind)
{
    size_t place = 0;
    while (place < demotions->count &&
           (demotions->items[place].from != node->from || demotions->items[place].to != node->to))
        place++;
    if (place == demotions->count)
        PUSH(arena, *demotions, ((Demotion){node->from, node->to, .first = node->b}));
    demotions->items[place].counts[kind]++;
}

// Kind by kind, so that a whole norm is not also counted as a part of one.
static Demotions count_demotions(Arena *arena, DemotionSearch *s)
{
    Demotions demotions = {0};
    Map counted = {0};
    for (Arithmetic kind = 0; kind < ARITHMETIC_COUNT; kind++)
        EACH (node, s->found) {
            const void *whole = NULL;
            if (arithmetic_of(s, node, &whole) != kind)
                continue;
            bool *is_counted =
                map_get_or_new_at(&s->scratch, &counted, (uintptr_t)whole, sizeof *is_counted);
            if (!*is_counted)
                count_demotion(arena, &demotions, node, kind);
            *is_counted = true;
        }
    return demotions;
}

Demotions find_demotions(Arena *arena, const GraphDiff *diff)
{
    if (!diff->changes.count || diff->a->dialect != diff->b->dialect ||
        !(has_other_floats(diff->a) || has_other_floats(diff->b)))
        return (Demotions){0};
    DemotionSearch s = {.diff = diff};
    profiled_open(&s.a, &s.scratch, diff->a);
    profiled_open(&s.b, &s.scratch, diff->b);
    s.change_of = NEW_ARRAY(&s.scratch, const Change *, diff->b->value_count);
    compare_changes(&s);
    compare_graph(&s, diff->b->graph);
    Demotions demotions = count_demotions(arena, &s);
    arena_free(&s.scratch);
    return demotions;
}
