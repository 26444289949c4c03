// The reports of `lint`, as text and as JSON.
#include "report/lint.h"

#include "ir/base/json.h"
#include "report/phrases.h"

enum { LINE_WIDTH = 94 };

static const char *const LEVEL_NAMES[] = {[LEVEL_ERROR] = "error", [LEVEL_WARNING] = "warning"};

// The same problem in several places.
typedef VEC(const Problem *) Group;
typedef VEC(Group *) Groups;

static Groups group_problems(Arena *arena, const LintReport *report)
{
    Groups groups = {0};
    Map by_key = {0};
    EACH (problem, report->problems) {
        // What an error means depends on its operator.
        const char *op = problem->level == LEVEL_ERROR && problem->node ? problem->node->op : "";
        const char *key = arena_format(arena, "%d %s %s", problem->level, op, problem->text);
        Group *group = map_get(&by_key, key);
        if (!group) {
            group = NEW(arena, Group);
            map_put(arena, &by_key, key, group);
            PUSH(arena, groups, group);
        }
        PUSH(arena, *group, problem);
    }
    return groups;
}

static const char *place_of(const Problem *problem)
{
    return problem->value ? problem->value->label : problem->node->op;
}

static void put_place(Text *out, const Problem *problem)
{
    text_add(out, problem->value ? "%" : "");
    text_add_printable(out, place_of(problem));
}

static void put_heading(Text *out, Arena *arena, const Group *group, bool color)
{
    const Problem *first = group->items[0];
    put_colored(out, color, first->level == LEVEL_ERROR ? RED : YELLOW, LEVEL_NAMES[first->level]);
    text_add(out, "  ");
    put_place(out, first);
    if (first->value && first->node) {
        text_add(out, " = ");
        text_add_printable(
            out, arena_substring(arena, first->node->op, op_short_length(first->node->op)));
    }
    if (first->node && first->node->line) {
        text_add(out, "   ");
        text_add_printable(out, first->node->line);
    }
    if (group->count > 1) {
        text_add(out, "   ×");
        text_add_count(out, (int64_t)group->count);
    }
}

static void put_description(Text *out, const Problem *problem, void (*add)(Text *, const char *))
{
    add(out, problem->text);
    if (problem->detail) {
        text_add(out, "; ");
        add(out, problem->detail);
    }
}

// As many of the other places as fit on a line, and at least one.
static void put_others(Text *out, const Group *group)
{
    size_t start = out->length;
    text_add(out, "  likewise ");
    for (size_t i = 1; i < group->count; i++) {
        text_add(out, i > 1 ? ", " : "");
        if (i > 1 && out->length - start + strlen(place_of(group->items[i])) > LINE_WIDTH) {
            text_add(out, "...");
            break;
        }
        put_place(out, group->items[i]);
    }
    text_add_char(out, '\n');
}

static void put_group(Text *out, Arena *arena, const Group *group, bool color)
{
    put_heading(out, arena, group, color);
    text_add(out, "\n  ");
    put_description(out, group->items[0], text_add_printable);
    text_add_char(out, '\n');
    if (group->count > 1)
        put_others(out, group);
}

void report_lint_text(Text *out, const LintReport *report, LintStyle style)
{
    Arena arena = {0};
    Groups groups = style.summary_only ? (Groups){0} : group_problems(&arena, report);
    EACH (group, groups)
        put_group(out, &arena, *group, style.color);
    arena_free(&arena);

    put_count(out, (int64_t)report->counts[LEVEL_ERROR], "error");
    text_add(out, ", ");
    put_count(out, (int64_t)report->counts[LEVEL_WARNING], "warning");
    if (report->unchecked) {
        text_add(out, "; the shapes of ");
        put_count(out, (int64_t)report->unchecked, "node");
        text_add(out, " could not be checked");
    }
    text_add_char(out, '\n');
}

void report_lint_json(Text *out, const LintReport *report)
{
    Arena arena = {0};
    cJSON *root = json_new_document(&arena);
    json_add_string(root, "schema", "irlens.lint/1");
    cJSON *problems = json_add_array(root, "problems");
    EACH (problem, report->problems) {
        cJSON *entry = json_add_object(problems, NULL);
        Text text = {0};
        put_description(&text, problem, text_add);
        json_add_string(entry, "level", LEVEL_NAMES[problem->level]);
        json_add_string(entry, "name", problem->value ? problem->value->name : problem->node->op);
        json_add_string(entry, "text", text.chars);
        text_free(&text);
    }
    json_add_int(root, "unchecked", (int64_t)report->unchecked);
    json_print(out, root, true);
    text_add_char(out, '\n');
    arena_free(&arena);
}
