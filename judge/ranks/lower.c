// What the collectives that meet compute, in ordinary nodes. A result that all of the group get is
// computed once. A reduction takes one rank after another, and so rounds as a ring does.
//
// The ranks must give tensors of one type and agree on the other arguments, as a library's
// behaviour is undefined otherwise.
#include "ir/ancestry.h"
#include "ir/diff/digest.h"
#include "judge/ranks/joining.h"

#include <assert.h>

typedef struct Lowering {
    Joiner *j;
    const Meeting *meeting;
    const Node *node; // the first of the meeting
    size_t place;     // of the operand and the result, since one operator has several
    Values operands;
} Lowering;

static Arg integer(int64_t number)
{
    return (Arg){.kind = ARG_INT, .integer = number};
}

static Value *value_like(Joiner *j, const Value *like, const char *suffix)
{
    Arena *arena = &j->model->arena;
    return joiner_new_value(j, arena_format(arena, "%s%s", name_without_rank(like->name), suffix),
                            arena_format(arena, "%s%s", name_without_rank(like->label), suffix));
}

static Node *add_node(Joiner *j, const Value *like, const char *op, Args args, size_t results)
{
    Model *model = j->model;
    Node *node = node_new(model, op);
    EACH (arg, args)
        PUSH(&model->arena, node->args, *arg);
    if (like->producer) {
        node->scope = like->producer->scope;
        node->line = like->producer->line;
    }
    while (node->outputs.count < results)
        node_add_output(model, node, value_like(j, like, ".part"));
    PUSH(&model->arena, model->graph->nodes, node);
    return node;
}

#define ARGS(...) ((Args){(Arg[]){__VA_ARGS__}, COUNT_OF(((Arg[]){__VA_ARGS__}))})

// A rank's own result keeps its name.
static Value *make_result(Value *result, Node *node, size_t place)
{
    if (result) {
        node->outputs.items[place] = result;
        result->producer = node;
    }
    return node->outputs.items[place];
}

Value *joiner_concatenate(Joiner *j, const Value *like, Values parts, int64_t axis)
{
    Arg list = arg_list(j->model, parts.count);
    for (size_t i = 0; i < parts.count; i++)
        list.list.items[i] = arg_value(parts.items[i]);
    return node_result(add_node(j, like, "aten.cat.default", ARGS(list, integer(axis)), 1));
}

Value *joiner_slice(Joiner *j, const Value *like, Value *whole, int64_t axis, Dim start, Dim end)
{
    return make_result((Value *)like,
                       add_node(j, like, "aten.slice.Tensor",
                                ARGS(arg_value(whole), integer(axis), integer(start), integer(end)),
                                1),
                       0);
}

static Value *result_of(const Lowering *l, size_t member)
{
    return l->meeting->nodes.items[member]->outputs.items[l->place];
}

static void give_to_all(const Lowering *l, Value *result)
{
    if (result && !values_include(&l->operands, result)) {
        result = make_result(value_like(l->j, result_of(l, 0), ""), result->producer, 0);
        result->type = result_of(l, 0)->type;
    }
    for (size_t member = 0; result && member < l->operands.count; member++)
        joiner_replace(l->j, result_of(l, member), result);
}

static void obstruct(const Lowering *l, size_t member, bool is_fault, const char *reason)
{
    if (!l->j->obstacle.reason)
        l->j->obstacle = (Obstacle){reason, is_fault, result_of(l, member)};
}

// NULL after an obstacle.
static Value *reduce(const Lowering *l)
{
    static const char NAMES[] = "sum avg product min max band bor bxor";
    static const char *const OPS[] = {"aten.add.Tensor",        "aten.add.Tensor",
                                      "aten.mul.Tensor",        "aten.minimum.default",
                                      "aten.maximum.default",   "aten.bitwise_and.Tensor",
                                      "aten.bitwise_or.Tensor", "aten.bitwise_xor.Tensor"};
    const Arg *given = node_given(l->node, "reduce_op");
    const char *name = !given ? "sum" : given->kind == ARG_STRING ? given->string.chars : "";
    int index = word_index(NAMES, name);
    if (index < 0) {
        obstruct(l, 0, false,
                 arena_format(&l->j->model->arena, "the reduction '%s' is not supported", name));
        return NULL;
    }
    assert(l->operands.count);
    Value *total = l->operands.items[0];
    for (size_t i = 1; i < l->operands.count; i++)
        total = node_result(add_node(l->j, result_of(l, 0), OPS[index],
                                     ARGS(arg_value(total), arg_value(l->operands.items[i])), 1));
    if (same(name, "avg"))
        total =
            node_result(add_node(l->j, result_of(l, 0), "aten.div.Tensor",
                                 ARGS(arg_value(total), integer((int64_t)l->operands.count)), 1));
    return total;
}

static void all_reduce(const Lowering *l)
{
    give_to_all(l, reduce(l));
}

static void all_gather(const Lowering *l)
{
    const Arg *axis = node_given(l->node, "axis");
    int64_t otherwise = op_has_parameter(l->node->op, "axis"); // ONNX Runtime's default is 1
    give_to_all(l, joiner_concatenate(l->j, result_of(l, 0), l->operands,
                                      axis && axis->kind == ARG_INT ? axis->integer : otherwise));
}

static Node *cut_evenly(const Lowering *l, Value *whole)
{
    size_t count = l->operands.count;
    Dim size = whole->type.shape.rank > 0 ? whole->type.shape.dims[0] : DIM_UNKNOWN;
    if (dim_is_known(size) && size % (Dim)count)
        obstruct(l, 0, true,
                 arena_format(&l->j->model->arena, "its %lld rows do not divide among %zu ranks",
                              (long long)size, count));
    return l->j->obstacle.reason
               ? NULL
               : add_node(l->j, result_of(l, 0), "aten.chunk.default",
                          ARGS(arg_value(whole), integer((int64_t)count), integer(0)), count);
}

static void reduce_scatter(const Lowering *l)
{
    Value *total = reduce(l);
    if (total)
        total->type = l->operands.items[0]->type;
    Node *cut = total ? cut_evenly(l, total) : NULL;
    for (size_t member = 0; cut && member < l->operands.count; member++)
        make_result(result_of(l, member), cut, member);
}

// How many rows a member sends to another, or takes from it. It may be unknown.
static Dim rows_between(const Lowering *l, size_t member, const char *list, size_t other)
{
    const Arg *sizes = node_given(l->meeting->nodes.items[member], list);
    return sizes && sizes->kind == ARG_LIST && other < sizes->list.count &&
                   sizes->list.items[other].kind == ARG_INT
               ? sizes->list.items[other].integer
               : DIM_UNKNOWN;
}

static void all_to_all(const Lowering *l)
{
    Arena *arena = &l->j->model->arena;
    size_t count = l->operands.count;
    Values *received = NEW_ARRAY(arena, Values, count);
    for (size_t from = 0; from < count; from++) {
        const Arg *given = node_given(l->meeting->nodes.items[from], "input_split_sizes");
        Arg sizes = given && given->kind == ARG_LIST ? *given : (Arg){0};
        sizes.name = NULL;
        Value *whole = l->operands.items[from];
        Node *cut = sizes.list.count
                        ? add_node(l->j, result_of(l, from), "aten.split_with_sizes.default",
                                   ARGS(arg_value(whole), sizes, integer(0)), count)
                        : cut_evenly(l, whole);
        for (size_t to = 0; cut && to < count; to++) {
            Dim sent = rows_between(l, from, "input_split_sizes", to),
                taken = rows_between(l, to, "output_split_sizes", from);
            if (dims_conflict(sent, taken))
                obstruct(l, to, true,
                         arena_format(arena,
                                      "rank %zu sends %lld rows to rank %zu, which expects %lld",
                                      l->meeting->ranks.items[from], (long long)sent,
                                      l->meeting->ranks.items[to], (long long)taken));
            PUSH(arena, received[to], cut->outputs.items[to]);
        }
    }
    for (size_t to = 0; to < count && !l->j->obstacle.reason; to++)
        make_result(result_of(l, to),
                    joiner_concatenate(l->j, result_of(l, to), received[to], 0)->producer, 0);
}

// The source is counted within the group.
static void broadcast(const Lowering *l)
{
    const Arg *source = node_given(l->node, "src");
    if (!source || source->kind != ARG_INT)
        obstruct(l, 0, false, "its source is not a literal");
    else if (source->integer < 0 || (size_t)source->integer >= l->operands.count)
        obstruct(l, 0, true, "its source is not in its group");
    else
        give_to_all(l, l->operands.items[source->integer]);
}

typedef struct CollectiveForm {
    const char *name, *prefix; // of the operators
    void (*lower)(const Lowering *l);
} CollectiveForm;

static const CollectiveForm *form_of(const Node *node)
{
    static const CollectiveForm FORMS[] = {
        {"all_reduce", "_c10d_functional.all_reduce", all_reduce},
        {"all_gather", "_c10d_functional.all_gather", all_gather},
        {"reduce_scatter", "_c10d_functional.reduce_scatter", reduce_scatter},
        {"all_to_all", "_c10d_functional.all_to_all", all_to_all},
        {"broadcast", "_c10d_functional.broadcast", broadcast},
        {"all_reduce", "com.microsoft.AllReduce", all_reduce},
        {"all_gather", "com.microsoft.AllGather", all_gather},
    };
    const CollectiveForm *form = FORMS;
    while (!starts_with(node->op, form->prefix)) {
        form++;
        assert(form < FORMS + COUNT_OF(FORMS)); // the schema has no other of this kind
    }
    return form;
}

const char *collective_name(const Node *node)
{
    return form_of(node)->name;
}

static void check_member(const Lowering *l, size_t member)
{
    static const char *const SHARED[] = {"reduce_op", "src", "axis"};
    Model *model = l->j->model;
    Arena *arena = &model->arena;
    const Node *node = l->meeting->nodes.items[member];
    size_t rank = l->meeting->ranks.items[member], first = l->meeting->ranks.items[0];
    const Type *own = &l->operands.items[member]->type, *its = &l->operands.items[0]->type;
    if (form_of(node)->lower != all_to_all && types_conflict(own, its))
        obstruct(l, member, true,
                 arena_format(arena, "rank %zu gives this %s %s, and rank %zu gives it %s", rank,
                              collective_name(node), type_text(arena, &model->symbols, own), first,
                              type_text(arena, &model->symbols, its)));
    for (size_t i = 0; i < COUNT_OF(SHARED); i++) {
        const Arg *a = node_given(l->node, SHARED[i]), *b = node_given(node, SHARED[i]);
        if (a && b && arg_digest(a) != arg_digest(b))
            obstruct(l, member, true,
                     arena_format(arena, "rank %zu gives this %s another %s than rank %zu does",
                                  rank, collective_name(node), SHARED[i], first));
    }
    const Arg *size = node_given(node, "group_size");
    if (size && size->kind == ARG_INT && (size_t)size->integer != l->meeting->ranks.count)
        obstruct(l, member, true,
                 arena_format(arena, "its group_size is %lld, and its group has %zu ranks",
                              (long long)size->integer, l->meeting->ranks.count));
}

void meeting_lower(Joiner *j, const Meeting *meeting)
{
    const Node *first = meeting->nodes.items[0];
    EACH (node, meeting->nodes)
        for (size_t place = 0; place < MAX(first->outputs.count, 1); place++)
            if ((*node)->outputs.count != first->outputs.count || !first->outputs.count ||
                !(*node)->outputs.items[place] || !node_operand(*node, place)) {
                j->obstacle = (Obstacle){"it has no operand for each result, or no result", false,
                                         node_result(*node)};
                return;
            }
    for (size_t place = 0; place < first->outputs.count && !j->obstacle.reason; place++) {
        Lowering l = {j, meeting, first, place};
        EACH (node, meeting->nodes) {
            PUSH(&j->model->arena, l.operands, node_operand(*node, place));
            check_member(&l, l.operands.count - 1);
        }
        if (!j->obstacle.reason)
            form_of(first)->lower(&l);
    }
}
