// Values that are undefined or defined twice, cycles, repeated attributes and missing opsets.
#include "ir/onnx/onnx.h"
#include "ir/verify.h"
#include "ir/walk.h"
#include "passes/lint/linter.h"

static void add_flaw(void *context, const Flaw *flaw)
{
    // A use is the problem of the node that makes it.
    bool is_own = flaw->value && flaw->value->producer == flaw->node && !flaw->value->stand_in;
    lint_add(context, LEVEL_ERROR, flaw->node, is_own || !flaw->node ? flaw->value : NULL, "%s",
             flaw->text);
}

static void check_imports(Linter *l)
{
    Map seen = {0}; // the operators, and the domains that are missing
    EACH_GRAPH (graph, l->model)
        EACH (node, graph->nodes) {
            const char *op = (*node)->op;
            if (map_put(l->arena, &seen, op, op))
                continue;
            const char *domain = arena_substring(l->arena, op, onnx_domain_length(l->model, op));
            if (!model_opset(l->model, domain) && !map_put(l->arena, &seen, domain, op))
                lint_add(l, LEVEL_ERROR, *node, NULL,
                         "the model imports no opset for the domain '%s'", domain);
        }
}

void lint_structure(Linter *l)
{
    model_each_flaw(l->model, add_flaw, l);
    if (l->model->dialect == DIALECT_ONNX)
        check_imports(l);
}
