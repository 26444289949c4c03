// Lint: everything that is wrong with a graph, found without running it.
//
// A wrong type is reported only where it starts, and operand shapes are not checked in a branch
// that is never taken. A bias, gain or statistic of the wrong shape is an error even where it would
// broadcast, except that one element is a warning where the operator allows it. A lone infinity is
// no problem, and nor is −∞ in a mask: a tensor whose finite elements are all equal, or that is
// only added or moved. A constant is reported as beyond f16 if an element is 65,520 or more, or if
// all would be zero, but not for a few tiny elements, which any trained weight has. ONNX's required
// attributes are checked only as far as computing the node needs them.
#include "ir/schema/schema.h"
#include "passes/lint/linter.h"

#include <stdarg.h>

Problem *lint_add(Linter *l, Level level, const Node *node, const Value *value, const char *format,
                  ...)
{
    char text[sizeof(Error){0}.text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    LintReport *report = l->report;
    Problem problem = {level, node, value || !node ? value : node_result(node),
                       arena_string(l->arena, text)};
    PUSH(l->arena, report->problems, problem);
    report->counts[level]++;
    return &report->problems.items[report->problems.count - 1];
}

const Value *lint_operand(const Node *node, size_t place)
{
    const Arg *arg = place < node->args.count ? &node->args.items[place] : NULL;
    return arg && !arg->name && arg->kind == ARG_VALUE ? arg->value : NULL;
}

bool lint_is_among(const Node *node, const char *space, const char *names)
{
    size_t length = strlen(space);
    if (!starts_with(node->op, space) || node->op[length] != '.')
        return false;
    const char *name = node->op + length + 1;
    char word[64] = "";
    memcpy(word, name, MIN(strcspn(name, "."), sizeof word - 1));
    return word_index(names, word) >= 0;
}

static void put_errors_first(LintReport *report)
{
    Problem *sorted = NEW_ARRAY(&report->arena, Problem, report->problems.count);
    size_t next[LEVEL_COUNT] = {[LEVEL_WARNING] = report->counts[LEVEL_ERROR]};
    EACH (problem, report->problems)
        sorted[next[problem->level]++] = *problem;
    report->problems.items = sorted;
    report->problems.capacity = report->problems.count;
}

void model_lint(Model *model, const Backend *backend, LintReport *report)
{
    *report = (LintReport){0};
    Linter l = {model, report, &report->arena};
    lint_structure(&l);
    lint_nodes(&l, backend);
    lint_numbers(&l);
    lint_unused(&l);
    put_errors_first(report);
}

void lint_report_free(LintReport *report)
{
    arena_free(&report->arena);
}
