#include "passes/lint/linter.h"
#include "runtime/ops/operators.h"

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
    operators_index(l.arena, &l.operators);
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
