// What shape inference shows: operands that an operator forbids, declared types that are wrong,
// and nodes that irlens cannot compute.
#include "ir/functions.h"
#include "ir/schema/schema.h"
#include "ir/walk.h"
#include "passes/lint/linter.h"
#include "runtime/infer.h"

typedef struct Failure {
    ErrorKind kind;
    const char *cause; // NULL if the node did not fail
} Failure;

typedef struct Typing {
    Linter *l;
    Map failures;          // by node
    Map functions;         // by name
    const Type **declared; // by value id; NULL unless it conflicts with the inferred type
    bool in_idle_branch;
} Typing;

static Failure *failure_of(Typing *t, const Node *node)
{
    return map_get_or_new_at(t->l->arena, &t->failures, (uintptr_t)node, sizeof(Failure));
}

static void note_failure(void *context, const Node *node, const Error *error)
{
    Typing *t = context;
    *failure_of(t, node) = (Failure){error->kind, arena_string(t->l->arena, error->text)};
}

static void note_change(void *context, const Value *value, const Type *before)
{
    Typing *t = context;
    if (types_conflict(before, &value->type))
        t->declared[value->id] = arena_copy(t->l->arena, before, sizeof *before);
}

// "its operands are ...", or NULL if it has none.
static const char *operand_types(const Linter *l, const Node *node)
{
    Text types = {0};
    EACH_ARG (arg, node)
        if (arg->kind == ARG_VALUE) {
            text_add(&types, types.length ? ", " : "its operands are ");
            type_print(&types, &l->model->symbols, &arg->value->type);
        }
    return types.length ? text_finish(&types, l->arena) : NULL;
}

// The types that follow from a wrong one are wrong too, and are no problems of their own.
static void check_declared_types(Typing *t, const Node *node)
{
    Linter *l = t->l;
    EACH_ARG (arg, node)
        if (arg->kind == ARG_VALUE && t->declared[arg->value->id])
            return;
    EACH_RESULT (result, node)
        if (t->declared[result->id])
            lint_add(l, LEVEL_ERROR, node, result, "it is declared %s, but its node gives %s",
                     type_text(l->arena, &l->model->symbols, t->declared[result->id]),
                     type_text(l->arena, &l->model->symbols, &result->type))
                ->detail = operand_types(l, node);
}

static void report_failure(Typing *t, const Node *node, const Failure *failure)
{
    Linter *l = t->l;
    // Older operators broadcast by other rules.
    bool is_too_old =
        starts_with(node->op, "onnx.") && model_opset(l->model, "onnx") < OLDEST_ONNX_OPSET;
    if (failure->kind == ERROR_INVALID && !is_too_old) {
        const char *operands = operand_types(l, node);
        lint_add(l, LEVEL_ERROR, node, NULL, "%s%s%s", failure->cause, operands ? "; " : "",
                 operands ? operands : "");
        return;
    }
    l->report->unchecked++;
    if (!schema_of(node->op) && !map_get(&t->functions, node->op))
        lint_add(l, LEVEL_WARNING, node, NULL,
                 "irlens does not know the operator %s, and cannot check or run it", node->op);
    else if (failure->kind == ERROR_UNSUPPORTED)
        lint_add(l, LEVEL_WARNING, node, NULL, "irlens cannot check or run it: %s", failure->cause);
}

static void check_graph(Typing *t, const Graph *graph);

static void check_node(Typing *t, const Node *node)
{
    const Failure *failure = failure_of(t, node);
    const size_t *counts = t->l->report->counts;
    size_t errors = counts[LEVEL_ERROR];

    // A choice that went well did not take a branch that fails, as when it tests for a rank.
    bool was_idle = t->in_idle_branch;
    t->in_idle_branch |= !failure->cause && (lint_is_among(node, "onnx", "If") ||
                                             lint_is_among(node, "higher_order", "cond"));
    EACH_ARG (arg, node)
        if (arg->kind == ARG_REGION)
            check_graph(t, arg->region);
    t->in_idle_branch = was_idle;

    lint_dtypes(t->l, node);
    lint_parameters(t->l, node);
    if (counts[LEVEL_ERROR] > errors) // that says it better than the lowering
        return;
    if (failure->cause && !t->in_idle_branch)
        report_failure(t, node, failure);
    check_declared_types(t, node);
}

static void check_graph(Typing *t, const Graph *graph)
{
    EACH (node, graph->nodes)
        check_node(t, *node);
}

void lint_nodes(Linter *l, const Backend *backend)
{
    Model *model = l->model;
    Typing t = {l, .declared = NEW_ARRAY(l->arena, const Type *, model->value_count)};
    functions_index(l->arena, &t.functions, model);
    model_infer_types(model, backend, (Inference){true, note_change, &t, note_failure});
    check_graph(&t, model->graph);
    EACH (function, model->functions)
        check_graph(&t, function->body);
}
