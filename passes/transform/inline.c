// A call of a local function, an FX region that only wraps its nodes, and a branch on a constant
// are replaced by the nodes that they run.
#include "ir/functions.h"
#include "ir/schema/schema.h"
#include "ir/walk.h"
#include "passes/operands.h"

enum { MOST_COPIED_NODES = 2000000 }; // calls within calls can multiply without end

typedef struct Inliner {
    PassRun *run;
    Model *model;
    Names names;
    Map functions;
    size_t copied;
    bool keeps_functions;
    // By the id of a value that the model had when the round began:
    bool *is_weight;
    bool *is_inner; // computed by a body that is inlined
    Arg *stand_ins; // what it is in the copy that is being made
    bool *has_stand_in;
    VEC(size_t) bound; // the ids that have one
    // The node that is being replaced, and the function that it calls, if any:
    const Node *call;
    const LocalFunction *function;
} Inliner;

static void bind(Inliner *in, const Value *inner, Arg outer)
{
    in->stand_ins[inner->id] = outer;
    in->has_stand_in[inner->id] = true;
    PUSH(&in->run->scratch, in->bound, inner->id);
}

static Arg stand_in(const Inliner *in, Value *value)
{
    return in->has_stand_in[value->id] ? in->stand_ins[value->id] : arg_value(value);
}

// A region runs in one place, so its values move and keep their names, unless another has them.
static Value *define(Inliner *in, Value *inner)
{
    if (!inner || in->has_stand_in[inner->id])
        return inner ? stand_in(in, inner).value : NULL;
    if (!in->function && names_is_unique(&in->names, inner))
        return inner;
    Value *copy = names_new_value(&in->names, node_result(in->call), inner->label);
    copy->data = inner->data;
    copy->folded = inner->folded;
    copy->type = inner->type;
    if (!in->function)
        copy->label = inner->label;
    bind(in, inner, arg_value(copy));
    return copy;
}

static void copy_body(Inliner *in, const Graph *body, Graph *target);

static Graph *copy_region(Inliner *in, const Graph *region)
{
    Arena *arena = &in->model->arena;
    Graph *copy = arena_copy(arena, region, sizeof *region);
    copy->inputs = copy->weights = copy->outputs = (Values){0};
    copy->nodes = (Nodes){0};
    EACH (input, region->inputs)
        PUSH(arena, copy->inputs, define(in, *input));
    copy_body(in, region, copy);
    EACH (output, region->outputs)
        PUSH(arena, copy->outputs, stand_in(in, *output).value);
    return copy;
}

// The call's attribute of that name, or else the function's default.
static Arg parameter(const Inliner *in, const char *name)
{
    const Arg *given = node_arg(in->call, name);
    if (given && given->kind != ARG_NONE)
        return *given;
    EACH (declared, in->function->parameters)
        if (same(declared->name, name))
            return *declared;
    return (Arg){0};
}

static Arg copy_arg(Inliner *in, const Arg *arg)
{
    Arg copy = *arg;
    if (arg->kind == ARG_PARAMETER && in->function)
        copy = parameter(in, arg->string.chars);
    if (arg->kind == ARG_VALUE)
        copy = stand_in(in, arg->value);
    else if (copy.kind == ARG_REGION)
        copy.region = copy_region(in, copy.region);
    else if (arg->kind == ARG_LIST) {
        copy = arg_list(in->model, arg->list.count);
        for (size_t i = 0; i < arg->list.count; i++)
            copy.list.items[i] = copy_arg(in, &arg->list.items[i]);
    }
    copy.name = arg->name;
    return copy;
}

static Node *copy_node(Inliner *in, const Node *node)
{
    Model *model = in->model;
    Node *copy = arena_copy(&model->arena, node, sizeof *node);
    copy->args = (Args){0};
    copy->outputs = (Values){0};
    copy->name = NULL; // a graph's nodes must not share one
    copy->scope =
        node->scope && (!in->function || !in->call->scope) ? node->scope : in->call->scope;
    copy->line = node->line ? node->line : in->call->line;
    EACH (arg, node->args) {
        Arg copied = copy_arg(in, arg);
        if (arg->kind != ARG_PARAMETER || copied.kind != ARG_NONE)
            PUSH(&model->arena, copy->args, copied);
    }
    EACH (output, node->outputs)
        node_add_output(model, copy, define(in, *output));
    in->copied++;
    return copy;
}

static void copy_body(Inliner *in, const Graph *body, Graph *target)
{
    EACH (weight, body->weights)
        PUSH(&in->model->arena, target->weights, define(in, *weight));
    EACH (node, body->nodes) {
        Node *copy = copy_node(in, *node);
        PUSH(&in->model->arena, target->nodes, copy);
    }
}

// What a node runs in its own place, and the operands that the body's inputs stand for.
typedef struct Expansion {
    const Graph *body;
    const Arg *operands;
    size_t count;
} Expansion;

// The call's results stay as they are, and the copied nodes compute them.
static void expand(Inliner *in, Expansion e, Graph *target)
{
    const Values *results = &in->call->outputs;
    EACH (node, e.body->nodes)
        values_mark(&(*node)->outputs, in->is_inner);
    for (size_t i = 0; i < e.body->inputs.count; i++)
        bind(in, e.body->inputs.items[i], i < e.count ? e.operands[i] : (Arg){0});
    for (size_t i = 0; i < results->count; i++) {
        const Value *inner = e.body->outputs.items[i];
        if (results->items[i] && !in->has_stand_in[inner->id] && in->is_inner[inner->id])
            bind(in, inner, arg_value(results->items[i]));
    }
    copy_body(in, e.body, target);
    for (size_t i = 0; i < results->count; i++) {
        if (!results->items[i] || results->items[i]->producer != in->call)
            continue;
        Arg source = stand_in(in, e.body->outputs.items[i]);
        source.name = NULL;
        const char *op = op_of_kind("identity", in->model->dialect);
        Node *identity = node_derived(in->model, in->call, op, &source, 1);
        node_add_output(in->model, identity, results->items[i]);
        PUSH(&in->model->arena, target->nodes, identity);
    }
    EACH (id, in->bound)
        in->has_stand_in[*id] = false;
    in->bound.count = 0;
}

static Expansion taken_branch(const Inliner *in, const Node *node)
{
    const Value *condition = node->args.count && node->args.items[0].kind == ARG_VALUE
                                 ? node->args.items[0].value
                                 : NULL;
    const Data *data = condition ? stated_data(condition, in->is_weight[condition->id]) : NULL;
    if (!data || shape_count(&data->view.shape) != 1)
        return (Expansion){0};
    const Arg *branch = node_arg(node, view_get(&data->view, 0).i ? "then_branch" : "else_branch");
    return (Expansion){branch && branch->kind == ARG_REGION ? branch->region : NULL};
}

static Expansion expansion_of(Inliner *in, const Node *node)
{
    if (in->function) {
        Args operands = call_operands(&in->run->scratch, in->function, node);
        return (Expansion){in->function->body, operands.items, operands.count};
    }
    size_t positional = 0;
    while (positional < node->args.count && !node->args.items[positional].name)
        positional++;
    if (same(node->op, "onnx.If"))
        return taken_branch(in, node);
    for (size_t i = 0; starts_with(node->op, "higher_order.wrap_with_") && i < positional; i++)
        if (node->args.items[i].kind == ARG_REGION && schema_of(node->op))
            return (Expansion){node->args.items[i].region, &node->args.items[i + 1],
                               positional - i - 1};
    return (Expansion){0};
}

static bool inline_node(Inliner *in, const Node *node, Graph *target)
{
    in->call = node;
    in->function = function_called(&in->functions, node);
    Expansion e = expansion_of(in, node);
    // An operator that irlens knows means what irlens takes it to, whatever function has its name.
    if (!e.body || !node_result(node) || e.count > e.body->inputs.count ||
        node->outputs.count > e.body->outputs.count || in->copied > MOST_COPIED_NODES ||
        (in->function && schema_of(node->op))) {
        in->keeps_functions |= in->function != NULL;
        return false;
    }
    pass_changed_node(in->run, node);
    expand(in, e, target);
    return true;
}

static void inline_graph(Inliner *in, Graph *graph)
{
    values_mark(&graph->weights, in->is_weight);
    Graph rebuilt = {.weights = graph->weights};
    EACH (node, graph->nodes)
        if (!inline_node(in, *node, &rebuilt)) {
            EACH_ARG (arg, *node)
                if (arg->kind == ARG_REGION)
                    inline_graph(in, arg->region);
            PUSH(&in->model->arena, rebuilt.nodes, *node);
        }
    graph->nodes = rebuilt.nodes;
    graph->weights = rebuilt.weights;
}

// Inlines one level of calls, and returns whether there was any.
static bool inline_round(Inliner *in)
{
    Arena *scratch = &in->run->scratch;
    size_t count = in->model->value_count, changed = in->run->changed.count;
    in->is_weight = NEW_ARRAY(scratch, bool, count);
    in->is_inner = NEW_ARRAY(scratch, bool, count);
    in->has_stand_in = NEW_ARRAY(scratch, bool, count);
    in->stand_ins = NEW_ARRAY(scratch, Arg, count);
    in->keeps_functions = false;
    inline_graph(in, in->model->graph);
    return in->run->changed.count > changed;
}

static void inline_calls(PassRun *run)
{
    Inliner in = {run, run->model, {run}};
    functions_index(&run->scratch, &in.functions, run->model);
    for (int depth = 0; inline_round(&in); depth++)
        if (depth == MAX_NESTING || in.copied > MOST_COPIED_NODES) {
            error_set(run->error,
                      "a function calls itself, or calls nest more than %d deep or come to more "
                      "than %d nodes, which are the limits",
                      MAX_NESTING, MOST_COPIED_NODES);
            return;
        }
    if (!run->changed.count)
        return;
    if (!in.keeps_functions)
        run->model->functions.count = 0;
    pass_ensure_types(run);
}

const Pass INLINE_PASS = {
    "inline", "puts the nodes of functions, wrapped regions and constant branches in their place",
    "inlined", inline_calls};
