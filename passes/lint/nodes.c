// What shape inference shows: operands that an operator forbids, declared types that are wrong,
// and nodes that irlens cannot compute.
#include "ir/schema/schema.h"
#include "passes/lint/linter.h"
#include "runtime/infer.h"

typedef struct Failure {
    bool is_invalid;
    const char *cause;
} Failure;

typedef struct Checker {
    Linter *l;
    Map failures;          // by node_key
    Map functions;         // by name
    const Type **declared; // by value id; NULL unless it conflicts with the inferred type
    bool in_idle_branch;
} Checker;

typedef struct NodeKey {
    char text[24];
} NodeKey;

static NodeKey node_key(const Node *node)
{
    NodeKey key;
    snprintf(key.text, sizeof key.text, "%p", (const void *)node);
    return key;
}

static void note_failure(void *context, const Node *node, bool is_invalid, const char *cause)
{
    Checker *c = context;
    Arena *arena = c->l->arena;
    Failure failure = {is_invalid, arena_string(arena, cause)};
    NodeKey key = node_key(node);
    map_put(arena, &c->failures, arena_string(arena, key.text),
            arena_copy(arena, &failure, sizeof failure));
}

static void note_change(void *context, const Value *value, const Type *before)
{
    Checker *c = context;
    if (types_conflict(before, &value->type))
        c->declared[value->id] = arena_copy(c->l->arena, before, sizeof *before);
}

typedef struct Operands {
    const Checker *checker;
    Text types;
    bool has_misdeclared;
} Operands;

static void look_at_operand(void *context, Arg *arg)
{
    Operands *operands = context;
    if (arg->kind != ARG_VALUE)
        return;
    operands->has_misdeclared |= operands->checker->declared[arg->value->id] != NULL;
    text_add(&operands->types, operands->types.length ? ", " : "its operands are ");
    type_print(&operands->types, &operands->checker->l->model->symbols, &arg->value->type);
}

// Returns "its operands are ...", or NULL if it has none.
static const char *look_at_operands(Checker *c, const Node *node, bool *has_misdeclared)
{
    Operands operands = {c};
    node_each_arg(node, look_at_operand, &operands);
    *has_misdeclared = operands.has_misdeclared;
    return operands.types.length ? text_finish(&operands.types, c->l->arena) : NULL;
}

// The types that follow from a wrong one are wrong too, and are no problems of their own.
static void check_declared_types(Checker *c, const Node *node)
{
    Linter *l = c->l;
    EACH (output, node->outputs) {
        const Type *declared = *output ? c->declared[(*output)->id] : NULL;
        bool follows = false;
        const char *operands = declared ? look_at_operands(c, node, &follows) : NULL;
        if (declared && !follows)
            lint_add(l, LEVEL_ERROR, node, *output, "it is declared %s, but its node gives %s",
                     type_text(l->arena, &l->model->symbols, declared),
                     type_text(l->arena, &l->model->symbols, &(*output)->type))
                ->detail = operands;
    }
}

static void report_failure(Checker *c, const Node *node, const Failure *failure)
{
    Linter *l = c->l;
    // Older operators broadcast by other rules, and our limits are not theirs.
    bool is_too_old =
        starts_with(node->op, "onnx.") && model_opset(l->model, "onnx") < OLDEST_ONNX_OPSET;
    if (failure->is_invalid && !is_too_old && !strstr(failure->cause, "the limit")) {
        const char *operands = look_at_operands(c, node, &(bool){false});
        lint_add(l, LEVEL_ERROR, node, NULL, "%s%s%s", failure->cause, operands ? "; " : "",
                 operands ? operands : "");
        return;
    }
    l->report->unchecked++;
    if (!schema_of(node->op) && !map_get(&c->functions, node->op))
        lint_add(l, LEVEL_WARNING, node, NULL,
                 "irlens does not know the operator %s, and cannot check or run it", node->op);
    else if (strstr(failure->cause, "not supported")) // and not merely unknown before it is run
        lint_add(l, LEVEL_WARNING, node, NULL, "irlens cannot check or run it: %s", failure->cause);
}

static void check_graph(Checker *c, const Graph *graph);

static void check_region(void *context, Arg *arg)
{
    if (arg->kind == ARG_REGION)
        check_graph(context, arg->region);
}

static void check_node(Checker *c, const Node *node)
{
    NodeKey key = node_key(node);
    const Failure *failure = map_get(&c->failures, key.text);
    const size_t *counts = c->l->report->counts;
    size_t errors = counts[LEVEL_ERROR];

    // A choice that went well did not take a branch that fails, as when it tests for a rank.
    bool was_idle = c->in_idle_branch;
    c->in_idle_branch |= !failure && (lint_is_among(node, "onnx", "If") ||
                                      lint_is_among(node, "higher_order", "cond"));
    node_each_arg(node, check_region, c);
    c->in_idle_branch = was_idle;

    lint_dtypes(c->l, node);
    lint_parameters(c->l, node);
    if (counts[LEVEL_ERROR] > errors) // that says it better than the lowering
        return;
    if (failure && !c->in_idle_branch)
        report_failure(c, node, failure);
    check_declared_types(c, node);
}

static void check_graph(Checker *c, const Graph *graph)
{
    EACH (node, graph->nodes)
        check_node(c, *node);
}

void lint_nodes(Linter *l, const Backend *backend)
{
    Model *model = l->model;
    Checker c = {l, .declared = NEW_ARRAY(l->arena, const Type *, model->value_count)};
    EACH (function, model->functions)
        map_put(l->arena, &c.functions, function->body->name, function);
    model_infer_types(model, backend, (Inference){true, note_change, &c, note_failure});
    check_graph(&c, model->graph);
    EACH (function, model->functions)
        check_graph(&c, function->body);
}
