// What the checks of lint share. Each is a file, and adds its problems to the report.
#pragma once

#include "passes/lint/lint.h"

typedef struct Linter {
    Model *model;
    LintReport *report;
    Arena *arena; // the report's
} Linter;

// `value` may be NULL for the node's first result. The problem may be changed until the next call.
PRINTF_LIKE(5, 6)
Problem *lint_add(Linter *l, Level level, const Node *node, const Value *value, const char *format,
                  ...);

// The operand at that place, or NULL if it is left out or is no value.
const Value *lint_operand(const Node *node, size_t place);
// Whether the node's operator, less any ATen overload, is among `names` in the namespace `space`.
bool lint_is_among(const Node *node, const char *space, const char *names);

void lint_structure(Linter *l);
// Infers the types, and then calls the next two on each node.
void lint_nodes(Linter *l, const Backend *backend);
void lint_dtypes(Linter *l, const Node *node);
void lint_parameters(Linter *l, const Node *node);
void lint_numbers(Linter *l);
void lint_unused(Linter *l);
