// A diff for a terminal: the answer, and then a hunk for each change and its repeats.
#include "ir/text/ir_text.h"
#include "report/diff_report.h"
#include "report/phrases.h"
#include "report/tokens.h"

enum { MOST_NAMES = 3, LINES_WHEN_LIMITED = 8 };

// Changes that are alike.
typedef VEC(const Change *) Repeats;

typedef struct Writer {
    Text *out;
    const GraphDiff *diff;
    bool color;
    size_t most_lines; // for one side of a change
} Writer;

void put_diff_headline(Text *out, const GraphDiff *diff)
{
    if (diff->a->dialect != diff->b->dialect) {
        text_add(out, "not comparable by structure");
        return;
    }
    if (diff->changes.count)
        put_count(out, (int64_t)diff->changes.count, "change");
    else
        text_add(out, diff->uncompared.count ? "no difference in structure" : "no difference");
    const size_t counts[] = {diff->added, diff->removed, diff->changed, diff->renamed};
    const char *const words[] = {" added", " removed", " changed", " renamed"};
    const char *separator = ": ";
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        if (counts[i]) {
            text_add(out, separator);
            text_add_count(out, (int64_t)counts[i]);
            text_add(out, words[i]);
            separator = ", ";
        }
    if (diff->uncompared.count) {
        text_add(out, "; ");
        put_count(out, (int64_t)diff->uncompared.count, "weight");
        text_add(out, " not compared");
    }
}

static void start_line(const Writer *w, Color color, const char *start)
{
    put_color_start(w->out, w->color, color);
    text_add(w->out, start);
}

static void end_line(const Writer *w, Color color)
{
    put_color_end(w->out, w->color, color);
    text_add(w->out, "\n");
}

static void put_line(const Writer *w, Color color, const char *start, const char *rest)
{
    start_line(w, color, start);
    text_add_printable(w->out, rest);
    end_line(w, color);
}

static void put_value(Text *out, const Model *model, ChangeKind kind, const Value *value)
{
    if (kind == CHANGE_OUTPUT) {
        text_format(out, "output %%%s: ", value->label);
        type_print(out, &model->symbols, &value->type);
    } else if (value->producer) {
        ir_print_node_line(out, model, value->producer);
    } else {
        ir_print_declaration_line(out, model, kind == CHANGE_INPUT ? "input" : "weight", value);
    }
}

void put_change_line(Text *out, const GraphDiff *diff, const Change *change, bool is_old, size_t i)
{
    const ChangeSide *side = is_old ? &change->a : &change->b;
    const Model *model = is_old ? diff->a : diff->b;
    if (i < side->values.count)
        put_value(out, model, change->kind, side->values.items[i]);
    else
        ir_print_node_line(out, model, side->nodes.items[i - side->values.count]);
}

static void put_side(const Writer *w, const Change *change, bool is_old)
{
    const ChangeSide *side = is_old ? &change->a : &change->b;
    Color color = is_old ? RED : GREEN;
    size_t count = side->values.count + side->nodes.count;
    size_t hidden = count > w->most_lines ? count - w->most_lines : 0;
    if (hidden)
        text_format(w->out, "  (%zu of %zu lines left out)\n", hidden, count);
    for (size_t i = hidden; i < count; i++) {
        start_line(w, color, is_old ? "- " : "+ ");
        put_change_line(w->out, w->diff, change, is_old, i);
        end_line(w, color);
    }
}

static const ChangeSide *main_side(const Change *change)
{
    return change->a.nodes.count || (change->a.values.count && !change->b.nodes.count) ? &change->a
                                                                                       : &change->b;
}

static const Node *main_node(const Change *change)
{
    const Nodes *nodes = &main_side(change)->nodes;
    return nodes->count ? nodes->items[nodes->count - 1] : NULL;
}

static void put_subject(const Writer *w, const Change *change)
{
    const Node *node = main_node(change);
    const Values *values = &main_side(change)->values;
    const Value *value = node ? node_result(node) : values->count ? values->items[0] : NULL;
    if (node && !value && node->args.count && node->args.items[0].kind == ARG_VALUE)
        value = node->args.items[0].value; // what an assertion is about
    text_format(w->out, "%s%s", value ? "%" : "", value ? value->label : "a node with no result");
}

static void put_heading(const Writer *w, const Change *change, size_t count)
{
    start_line(w, CYAN, "@@ ");
    Arena scratch = {0};
    text_add_printable(w->out, change_title(&scratch, w->diff, change));
    arena_free(&scratch);
    if (count > 1) {
        text_add(w->out, " ×");
        text_add_count(w->out, (int64_t)count);
    }
    text_add(w->out, " @@");
    put_color_end(w->out, w->color, CYAN);
    const Node *node = main_node(change);
    if (node && node->line) {
        text_add(w->out, " at ");
        text_add_printable(w->out, node->line);
    }
    text_add(w->out, "\n");
}

// Of weights that changed alike, the one that moved furthest stands for the rest.
static const Change *example_of(const Repeats *repeats)
{
    const Change *example = repeats->items[0];
    EACH (change, *repeats)
        if ((*change)->movement.relative_l2 > example->movement.relative_l2 ||
            isnan((*change)->movement.relative_l2))
            example = *change;
    return example;
}

static void put_others(const Writer *w, const Repeats *repeats, const Change *example)
{
    size_t named = 0;
    EACH (change, *repeats)
        if (*change != example && named < MOST_NAMES) {
            text_add(w->out, named++                     ? ", "
                             : example->movement.changed ? "  the others moved no further: "
                                                         : "  also at ");
            put_subject(w, *change);
        }
    put_unnamed(w->out, repeats->count, named + 1);
    text_add(w->out, named ? "\n" : "");
}

static void put_hunk(const Writer *w, const Repeats *repeats)
{
    const Change *change = example_of(repeats);
    put_heading(w, change, repeats->count);
    put_side(w, change, true);
    put_side(w, change, false);
    Arena scratch = {0};
    const char *detail = change_detail(&scratch, change);
    if (detail)
        put_line(w, PLAIN, "  ", detail);
    arena_free(&scratch);
    if (change->retyped) {
        text_add(w->out, "  with it, the type of ");
        put_count(w->out, (int64_t)change->retyped, "later value");
        text_add(w->out, " changed\n");
    }
    put_others(w, repeats, change);
}

static void put_uncompared(const Writer *w)
{
    const Values *values = &w->diff->uncompared;
    if (!values->count)
        return;
    start_line(w, YELLOW, "not compared: ");
    for (size_t i = 0; i < MIN(values->count, MOST_NAMES); i++)
        text_format(w->out, "%s%%%s", i ? ", " : "", values->items[i]->label);
    put_unnamed(w->out, values->count, MOST_NAMES);
    const Value *first = values->items[0], *partner = w->diff->a_to_b[first->id];
    const Data *data = first->data && first->data->absence ? first->data
                       : partner                           ? partner->data
                                                           : NULL;
    text_add(w->out, ": ");
    text_add_printable(w->out, data && data->absence ? data->absence : "the elements are absent");
    end_line(w, YELLOW);
}

static void put_left_out(const Writer *w, size_t count, const char *command)
{
    text_add(w->out, "left out: ");
    if (count)
        put_count(w->out, (int64_t)count, "change");
    else
        text_add(w->out, "the lines marked");
    text_format(w->out, "\nto see all: %s\n", command);
}

// Takes back what `out` has gained since it had `length`, and says how many tokens that was.
static int64_t take_back(Text *out, size_t length)
{
    int64_t tokens = estimate_tokens(out->chars + length, out->length - length);
    out->chars[out->length = length] = '\0';
    return tokens;
}

static void put_within_limit(Arena *arena, Writer w, const Repeats *repeats, const DiffStyle *style)
{
    size_t count = w.diff->changes.count, start = w.out->length, left_out = 0;
    Writer plain = {w.out, w.diff, false, w.most_lines = LINES_WHEN_LIMITED};
    int64_t *costs = NEW_ARRAY(arena, int64_t, count);
    for (size_t i = 0; i < count; i++)
        if (repeats[i].count) {
            put_hunk(&plain, &repeats[i]);
            costs[i] = take_back(w.out, start);
        }
    put_left_out(&plain, count, style->command);
    int64_t budget = style->max_tokens - estimate_tokens(w.out->chars, w.out->length);
    take_back(w.out, start);
    const bool *chosen = choose_changes(arena, w.diff, costs, budget);
    for (size_t i = 0; i < count; i++)
        if (chosen[i])
            put_hunk(&w, &repeats[i]);
        else
            left_out += repeats[i].count;
    put_left_out(&w, left_out, style->command);
}

void put_diff_body(Text *out, const GraphDiff *diff, const DiffStyle *style)
{
    Writer w = {out, diff, style->color, SIZE_MAX};
    if (diff->a->dialect != diff->b->dialect) {
        text_add(out,
                 "one is an FX graph and the other ONNX; --numeric compares what they compute\n");
        return;
    }
    put_uncompared(&w);
    if (!diff->changes.count)
        return;
    put_line(&w, BOLD, "--- ", diff->a->path);
    put_line(&w, BOLD, "+++ ", diff->b->path);
    Arena arena = {0};
    Repeats *repeats = NEW_ARRAY(&arena, Repeats, diff->changes.count);
    EACH (change, diff->changes)
        PUSH(&arena, repeats[change->first], change);
    size_t start = out->length;
    for (size_t i = 0; i < diff->changes.count; i++)
        if (repeats[i].count)
            put_hunk(&w, &repeats[i]);
    if (style->max_tokens && estimate_tokens(out->chars, out->length) > style->max_tokens) {
        take_back(out, start);
        put_within_limit(&arena, w, repeats, style);
    }
    arena_free(&arena);
}

void report_diff_text(Text *out, const GraphDiff *diff, const DiffStyle *style)
{
    put_color_start(out, style->color, BOLD);
    put_diff_headline(out, diff);
    put_color_end(out, style->color, BOLD);
    text_add(out, "\n");
    if (!style->summary_only)
        put_diff_body(out, diff, style);
}
