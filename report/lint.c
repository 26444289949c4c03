// The reports of `lint`. The first place that has a problem speaks for the others that have it.
#include "report/lint.h"
#include "report/json.h"

enum { LINE_WIDTH = 94 };

static const char *const LEVEL_NAMES[] = {[LEVEL_ERROR] = "error", [LEVEL_WARNING] = "warning"};

static const char *description_of(Arena *arena, const Problem *problem)
{
    return problem->detail ? arena_format(arena, "%s; %s", problem->text, problem->detail)
                           : problem->text;
}

static Entry *add_problem(Document *document, const Problem *problem)
{
    Arena *arena = &document->arena;
    bool is_error = problem->level == LEVEL_ERROR;
    Entry *entry = document_add(
        document, is_error ? TONE_FINDING : TONE_NEUTRAL, LEVEL_NAMES[problem->level],
        problem->value ? arena_format(arena, "%%%s", problem->value->label) : problem->node->op);
    entry->source = problem;
    // What an error means depends on its operator.
    entry->group = arena_format(arena, "%d %s %s", problem->level,
                                is_error && problem->node ? problem->node->op : "", problem->text);
    return entry;
}

// As many of the other places as fit on a line, and at least one.
static void put_others(Text *out, const Group *group)
{
    size_t start = out->length;
    for (size_t i = 1; i < group->count; i++) {
        const char *name = group->items[i]->name;
        bool fits = i == 1 || out->length - start + strlen(name) < LINE_WIDTH;
        put(out, "%s%s", i > 1 ? ", " : "  likewise ", fits ? name : "...");
        if (!fits)
            break;
    }
    text_add(out, group->count > 1 ? "\n" : "");
}

static void put_group(Text *out, Arena *arena, const Group *group)
{
    const Entry *first = group->items[0];
    const Problem *problem = first->source;
    const Node *node = problem->node;
    put_marked(out, first->tone == TONE_FINDING ? RED : YELLOW, "%s", first->verdict);
    put(out, "  %s", first->name);
    if (problem->value && node)
        put(out, " = %.*s", (int)op_short_length(node->op), node->op);
    if (node && node->line)
        put(out, "   %s", node->line);
    if (group->count > 1)
        put(out, "   ×%s", grouped(group->count));
    text_add_char(out, '\n');
    put_line(out, "  %s", description_of(arena, problem));
    put_others(out, group);
}

void document_of_lint(Document *document, const LintReport *report)
{
    Group entries = {0};
    Groups groups = {0};
    EACH (problem, report->problems)
        PUSH(&document->arena, entries, add_problem(document, problem));
    if (!document->options.quiet)
        group_entries(&document->arena, entries, &groups);
    Text *out = document_add_block(document, (Block){BLOCK_TEXT});
    EACH (group, groups)
        put_group(out, &document->arena, *group);
    put(out, "%s, %s", counted(report->counts[LEVEL_ERROR], "error"),
        counted(report->counts[LEVEL_WARNING], "warning"));
    if (report->unchecked)
        put(out, "; the shapes of %s could not be checked", counted(report->unchecked, "node"));
    text_add_char(out, '\n');
}

void json_of_lint(Document *document, const LintReport *report)
{
    cJSON *root = document_json(document, "irlens.lint/1");
    cJSON *problems = json_add_array(root, "problems");
    EACH (problem, report->problems) {
        cJSON *entry = json_add_object(problems, NULL);
        json_add_string(entry, "level", LEVEL_NAMES[problem->level]);
        json_add_string(entry, "name", problem->value ? problem->value->name : problem->node->op);
        json_add_string(entry, "text", description_of(&document->arena, problem));
    }
    json_add_int(root, "unchecked", (int64_t)report->unchecked);
}
