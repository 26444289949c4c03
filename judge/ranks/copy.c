// Copying one rank's graph into the joined model, with its values named for the rank and its sizes
// in that model's symbols.
//
// Ranks meet at their collectives, so a call of a function that holds one is replaced by the
// function's nodes. Other functions stay, and ranks share those that are alike.
#include "ir/diff/digest.h"
#include "ir/functions.h"
#include "ir/recipe.h"
#include "judge/ranks/joining.h"

enum { MOST_VALUES = 1 << 22 }; // past so many no call is expanded, as calls in calls can multiply

typedef struct FunctionFacts {
    const LocalFunction *function; // NULL until the rest is being found
    bool holds_collective;
    uint64_t digest;
} FunctionFacts;

typedef struct Copier {
    Joiner *j;
    Arena scratch;
    const Model *from;
    Map functions;
    FunctionFacts *facts; // of each of its functions
    Arg *stand_ins;       // for each of its values, by id
    // The copy of the call that is being expanded, and its function; or NULL.
    const Node *call;
    const LocalFunction *function;
    int depth; // of such calls
} Copier;

Value *joiner_new_value(Joiner *j, const char *name, const char *label)
{
    Arena *arena = &j->model->arena;
    Value *value = value_new(j->model, map_claim_name(arena, &j->names, name));
    value->label = map_claim_name(arena, &j->labels, label);
    return value;
}

static Value **replacement_of(Joiner *j, const Value *value)
{
    return map_get_or_new_at(&j->model->arena, &j->replacements, value->id, sizeof(Value *));
}

void joiner_replace(Joiner *j, const Value *value, Value *replacement)
{
    if (value)
        *replacement_of(j, value) = replacement;
}

Value *joiner_current(Joiner *j, Value *value)
{
    while (*replacement_of(j, value))
        value = *replacement_of(j, value);
    return value;
}

static FunctionFacts *facts_of(Copier *c, const Node *call);

// Ids are counted from `first`, so that the same nodes have one digest in any model.
static void study_graph(Copier *c, const Graph *graph, size_t *first, FunctionFacts *facts)
{
    uint64_t *digest = &facts->digest;
    EACH_VALUE (value, graph) {
        *first = MIN(*first, value->id);
        *digest = digest_mix(*digest, value->id - *first);
        *digest =
            digest_mix(*digest ^ (value->data ? data_digest(value->data) : 0),
                       string_digest(type_text(&c->scratch, &c->from->symbols, &value->type)));
    }
    EACH (node, graph->nodes) {
        const FunctionFacts *callee = facts_of(c, *node);
        facts->holds_collective |=
            node_is_collective(*node) || (callee && callee->holds_collective);
        *digest = digest_mix(*digest ^ (callee ? callee->digest : 0), node_digest(*node));
        EACH_ARG (arg, *node)
            if (arg->kind == ARG_VALUE)
                *digest = digest_mix(*digest, arg->value->id - *first);
            else if (arg->kind == ARG_REGION)
                study_graph(c, arg->region, first, facts);
    }
    EACH (output, graph->outputs)
        *digest = digest_mix(*digest, (*output)->id - *first);
}

// NULL if the node calls no function.
static FunctionFacts *facts_of(Copier *c, const Node *call)
{
    const LocalFunction *function =
        schema_of(call->op) ? NULL : function_called(&c->functions, call);
    FunctionFacts *facts = function ? &c->facts[function - c->from->functions.items] : NULL;
    if (facts && !facts->function) {
        facts->function = function;
        facts->digest = node_digest(&(Node){.op = call->op, .args = facts->function->parameters});
        study_graph(c, facts->function->body, &(size_t){SIZE_MAX}, facts);
    }
    return facts;
}

static Type copy_type(const Copier *c, Type type)
{
    for (int axis = 0; axis < type.shape.rank; axis++) {
        Dim *size = &type.shape.dims[axis];
        if (!dim_is_known(*size) && *size != DIM_UNKNOWN &&
            !dim_parse(&c->j->model->symbols, dim_formula(&c->from->symbols, *size), size))
            *size = DIM_UNKNOWN;
    }
    return type;
}

// ONNX may call a function with several types, so within such a call they are left to be inferred.
static Value *define(Copier *c, const Value *value)
{
    if (!value)
        return NULL;
    Arena *arena = &c->j->model->arena;
    size_t rank = c->j->ranks.count;
    const Value *outer = c->function ? node_result(c->call) : NULL;
    Value *copy =
        outer ? joiner_new_value(c->j, arena_format(arena, "%s.%s", outer->name, value->name),
                                 arena_format(arena, "%s.%s", outer->label, value->label))
              : joiner_new_value(c->j, name_on_rank(arena, rank, value->name),
                                 name_on_rank(arena, rank, value->label));
    if (!outer || value->data || c->function->kind == FUNCTION_TRACED)
        copy->type = copy_type(c, value->type);
    copy->folded = value->folded;
    copy->data = value->data;
    if (value->data && value->data->is_meta) { // or its new label would make it another weight
        copy->data = arena_copy(arena, value->data, sizeof *value->data);
        copy->data->recipe = weight_recipe(arena, value);
    }
    c->stand_ins[value->id] = arg_value(copy);
    return copy;
}

static void copy_graph(Copier *c, const Graph *graph, Graph *copy, bool expands);

// The call's attribute of that name, or else the function's default.
static Arg parameter(const Copier *c, const char *name)
{
    const Arg *given = node_arg(c->call, name),
              *declared = node_arg(&(Node){.args = c->function->parameters}, name);
    return given && given->kind != ARG_NONE ? *given : declared ? *declared : (Arg){0};
}

static Arg copy_arg(Copier *c, const Arg *arg)
{
    Arg copy = *arg;
    if (arg->kind == ARG_VALUE) {
        copy = c->stand_ins[arg->value->id];
    } else if (arg->kind == ARG_PARAMETER && c->function) {
        copy = parameter(c, arg->string.chars);
    } else if (arg->kind == ARG_REGION) {
        copy.region = graph_new(c->j->model, arg->region->name);
        copy_graph(c, arg->region, copy.region, false);
    } else if (arg->kind == ARG_LIST) {
        copy = arg_list(c->j->model, arg->list.count);
        for (size_t i = 0; i < arg->list.count; i++)
            copy.list.items[i] = copy_arg(c, &arg->list.items[i]);
    }
    copy.name = arg->name;
    return copy;
}

// Returns the name of the copy, which is a new one if an earlier rank has another for the same
// calls.
static const char *copy_function(Copier *c, FunctionFacts *facts)
{
    Joiner *j = c->j;
    Arena *arena = &j->model->arena;
    const char **name = map_get_or_new_at(arena, &j->functions, facts->digest, sizeof *name);
    if (*name)
        return *name;
    const Graph *body = facts->function->body;
    *name = model_has_function_like(j->model, facts->function)
                ? map_claim_name(arena, &j->names,
                                 arena_format(arena, "%s.rank%zu", body->name, j->ranks.count))
                : body->name;
    LocalFunction copy = *facts->function;
    copy.body = graph_new(j->model, *name);
    const LocalFunction *expanded = c->function;
    c->function = NULL;
    copy_graph(c, body, copy.body, false);
    c->function = expanded;
    PUSH(arena, j->model->functions, copy);
    return copy.body->name;
}

static Node *copy_node(Copier *c, const Node *node)
{
    Model *model = c->j->model;
    Node *copy = node_new(model, node->op);
    const Node *place = c->function ? c->call : node;
    copy->scope = place->scope;
    copy->line = place->line;
    EACH (arg, node->args) {
        Arg copied = copy_arg(c, arg);
        if (arg->kind != ARG_PARAMETER || copied.kind != ARG_NONE)
            PUSH(&model->arena, copy->args, copied);
    }
    EACH (output, node->outputs)
        node_add_output(model, copy, define(c, *output));
    return copy;
}

static void copy_nodes(Copier *c, const Graph *graph, Graph *copy, bool expands);

// False, with nothing done, if the call does not fit its function.
static bool expand(Copier *c, const Node *call, const LocalFunction *function, Graph *target)
{
    const Graph *body = function->body;
    Args operands = call_operands(&c->scratch, function, call);
    if (!node_result(call) || operands.count > body->inputs.count ||
        call->outputs.count > body->outputs.count || c->depth >= MAX_NESTING ||
        c->j->model->value_count > MOST_VALUES)
        return false;
    for (size_t i = 0; i < body->inputs.count; i++)
        c->stand_ins[body->inputs.items[i]->id] = i < operands.count ? operands.items[i] : (Arg){0};
    const Node *outer_call = c->call;
    const LocalFunction *outer = c->function;
    c->call = call;
    c->function = function;
    c->depth++;
    copy_nodes(c, body, target, true);
    c->depth--;
    c->call = outer_call;
    c->function = outer;
    for (size_t i = 0; i < call->outputs.count; i++) {
        Arg result = c->stand_ins[body->outputs.items[i]->id];
        if (result.kind == ARG_VALUE)
            joiner_replace(c->j, call->outputs.items[i], result.value);
    }
    return true;
}

static void copy_nodes(Copier *c, const Graph *graph, Graph *copy, bool expands)
{
    Arena *arena = &c->j->model->arena;
    EACH (weight, graph->weights)
        PUSH(arena, copy->weights, define(c, *weight));
    EACH (each, graph->nodes) {
        Node *node = copy_node(c, *each);
        FunctionFacts *callee = facts_of(c, *each);
        if (callee && callee->holds_collective && expands &&
            expand(c, node, callee->function, copy))
            continue;
        if (callee)
            node->op = copy_function(c, callee);
        PUSH(arena, copy->nodes, node);
    }
}

static void copy_graph(Copier *c, const Graph *graph, Graph *copy, bool expands)
{
    Arena *arena = &c->j->model->arena;
    EACH (input, graph->inputs)
        PUSH(arena, copy->inputs, define(c, *input));
    copy_nodes(c, graph, copy, expands);
    EACH (output, graph->outputs) {
        Arg result = c->stand_ins[(*output)->id];
        PUSH(arena, copy->outputs, result.kind == ARG_VALUE ? result.value : define(c, *output));
    }
}

void joiner_add_rank(Joiner *j, RankGraph rank)
{
    Copier c = {.j = j, .from = rank.model};
    c.stand_ins = NEW_ARRAY(&c.scratch, Arg, rank.model->value_count);
    c.facts = NEW_ARRAY(&c.scratch, FunctionFacts, rank.model->functions.count);
    functions_index(&c.scratch, &c.functions, rank.model);
    RankProgram program = {rank.groups};
    copy_graph(&c, rank.model->graph, &program.graph, true);
    PUSH(&j->model->arena, j->ranks, program);
    arena_free(&c.scratch);
}
