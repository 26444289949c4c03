// Everything that is wrong with a graph, found without running it.
//
// A LintReport owns its list and texts, and borrows the model.
#pragma once

#include "ir/graph.h"
#include "runtime/kernels/backend.h"

typedef enum Level { LEVEL_ERROR, LEVEL_WARNING, LEVEL_COUNT } Level;

typedef struct Problem {
    Level level;
    const Node *node;   // NULL for a problem of an input, a weight or an output
    const Value *value; // NULL for one of a node that has no result
    const char *text;   // equal for the same problem in other layers
    const char *detail; // what is particular to this one, or NULL
} Problem;

typedef struct LintReport {
    Arena arena;
    VEC(Problem) problems; // errors first
    size_t counts[LEVEL_COUNT];
    size_t unchecked; // the nodes whose operands could not be held against their operator
} LintReport;

// The model may be a lenient one. Its types become the inferred ones. Overwrites `report`.
void model_lint(Model *model, const Backend *backend, LintReport *report);
void lint_report_free(LintReport *report);
