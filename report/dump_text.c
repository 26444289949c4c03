// Under a limit a dump steps down: whole, folded, by its idioms, then a summary and the nodes that
// fit.
#include "report/dump_text.h"

#include "ir/outline/fold.h"
#include "ir/outline/modules.h"
#include "ir/outline/part.h"
#include "report/graph_views.h"
#include "report/idiom_text.h"
#include "report/phrases.h"
#include "report/tokens.h"

#include <stdlib.h>

typedef struct Ranked {
    size_t steps, place;
} Ranked;

typedef struct Dump {
    const Model *model;
    const DumpStyle *style;
    Ranked *order;       // of the nodes, the most relevant first
    const char *summary; // as comments
} Dump;

static void put_ir(Text *out, const Model *model, const DumpStyle *style, const char *view)
{
    Printer p = {out, model, .view = view, .operand_types = style->operand_types};
    if (view)
        print_folded(&p);
    else
        printer_model(&p, NULL);
    arena_free(&p.arena);
}

static void put_command(Text *out, const char *purpose, const DumpStyle *style, const char *flags)
{
    text_format(out, "// %s: %s%s%s\n", purpose, style->command, style->cuts, flags);
}

static void put_summary(void *context, Text *out, size_t depth)
{
    const Dump *d = context;
    printer_version(&(Printer){out, d->model, .view = "summary"});
    report_graph_summary(out, d->model, (int)depth);
    Text whole = {0};
    if (depth < MAX_MODULE_DEPTH)
        report_graph_summary(&whole, d->model, MAX_MODULE_DEPTH);
    if (whole.chars && !ends_with(out->chars, whole.chars))
        put_command(out,
                    depth ? "The deeper modules are left out. All"
                          : "All but the totals is left out. All",
                    d->style, " --summary");
    text_free(&whole);
}

static void put_summary_as_comments(void *context, Text *out, size_t depth)
{
    Text summary = {0};
    report_graph_summary(&summary, ((const Dump *)context)->model, (int)depth);
    for (const char *line = summary.chars; *line; line += strcspn(line, "\n") + 1)
        if (*line != '\n')
            put_line(out, "// %.*s", (int)strcspn(line, "\n"), line);
    text_free(&summary);
}

static void put_what_is_left(Text *out, const Dump *d, size_t shown)
{
    const Nodes *nodes = &d->model->graph->nodes;
    put_line(out, "// Left out: %s of %s, and what those shown do not use.",
             grouped(nodes->count - shown), counted(nodes->count, "node"));
    const Value *next = NULL;
    for (size_t i = shown; shown && !next && i < nodes->count; i++)
        next = node_result(nodes->items[d->order[i].place]);
    if (next)
        text_format(out, "// The next: %s --around %%%s\n", d->style->command, next->label);
    put_command(out, "All", d->style, " --fold");
}

static void put_most_relevant(void *context, Text *out, size_t count)
{
    const Dump *d = context;
    Arena scratch = {0};
    bool *keep = NEW_ARRAY(&scratch, bool, d->model->graph->nodes.count);
    for (size_t i = 0; i < count; i++)
        keep[d->order[i].place] = true;
    Model part = model_part(&scratch, d->model, keep);
    if (count)
        put_ir(out, &part, d->style, "truncated");
    else
        printer_version(&(Printer){out, d->model, .view = "truncated"});
    text_add(out, d->summary);
    put_what_is_left(out, d, count);
    arena_free(&scratch);
}

static int nearest_first(const void *left, const void *right)
{
    const Ranked *a = left, *b = right;
    return a->steps != b->steps ? ORDER_OF(a->steps, b->steps) : ORDER_OF(a->place, b->place);
}

static void put_truncated(Text *out, Dump *d)
{
    Arena arena = {0};
    size_t count = d->model->graph->nodes.count;
    d->order = NEW_ARRAY(&arena, Ranked, count + 1);
    for (size_t i = 0; i < count; i++)
        d->order[i] = (Ranked){d->style->steps ? d->style->steps[i] : 0, i};
    qsort(d->order, count, sizeof *d->order, nearest_first);
    // Someone who named a value wants its nodes more than an overview.
    int64_t share = MAX(1, d->style->max_tokens / (d->style->steps ? 8 : 2));
    Text summary = {0};
    fit_to_tokens(&summary, share, MAX_MODULE_DEPTH, put_summary_as_comments, d);
    d->summary = text_finish(&summary, &arena);
    fit_to_tokens(out, d->style->max_tokens, count, put_most_relevant, d);
    arena_free(&arena);
}

// Empties `out` if it is too long.
static bool fits(Text *out, const DumpStyle *style)
{
    if (style->max_tokens && out->length &&
        estimate_tokens(out->chars, out->length) > style->max_tokens)
        text_free(out);
    return out->length;
}

// The digests take a reading of every weight, which is wasted on a text that is too long anyway.
static bool may_fit_whole(const Model *model, const DumpStyle *style)
{
    if (!style->max_tokens)
        return true;
    Text text = {0};
    Printer p = {&text, model, .omits_digests = true, .operand_types = style->operand_types};
    printer_model(&p, NULL);
    bool may = fits(&text, style);
    text_free(&text);
    arena_free(&p.arena);
    return may;
}

static void put_nodes(Text *out, const Model *model, const DumpStyle *style)
{
    if (style->fold || may_fit_whole(model, style))
        put_ir(out, model, style, style->fold ? "folded" : NULL);
    if (!fits(out, style) && !style->fold) {
        put_ir(out, model, style, "folded");
        put_command(out, "Repeated blocks are folded, to fit. All", style, "");
    }
}

void report_dump_text(Text *out, const Model *model, const DumpStyle *style)
{
    Dump d = {model, style};
    if (style->summary) {
        fit_to_tokens(out, style->max_tokens, MAX_MODULE_DEPTH, put_summary, &d);
        return;
    }
    bool has_landmarks = style->idioms.count || (model->functions.count && !style->steps);
    if (!style->by_idioms)
        put_nodes(out, model, style);
    if (!fits(out, style) && (style->by_idioms || has_landmarks))
        report_idiom_text(out, model, style);
    if (!fits(out, style))
        put_truncated(out, &d);
}
