// What a screen shows of a diff: a hunk for each change, which speaks for its repeats.
//
// Each hunk has a level of its own. Only the highest, at which nothing is left out, has more than
// the last few lines of a side.
#include "report/diff_report.h"

enum { MOST_NAMES = 3, LINES_WHEN_LIMITED = 8 };

// Changes that are alike.
typedef struct Repeats {
    VEC(const Change *) all;
    const Change *example;
    Hunk hunk; // of the example
} Repeats;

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

static void put_subject(Text *out, const Change *change)
{
    const Node *node = main_node(change);
    const Values *values = &main_side(change)->values;
    const Value *value = node ? node_result(node) : values->count ? values->items[0] : NULL;
    if (node && !value && node->args.count && node->args.items[0].kind == ARG_VALUE)
        value = node->args.items[0].value; // what an assertion is about
    put(out, "%s%s", value ? "%" : "", value ? value->label : "a node with no result");
}

// Of weights that changed alike, the one that moved furthest stands for the rest.
static const Change *example_of(const Repeats *repeats)
{
    const Change *example = repeats->all.items[0];
    EACH (change, repeats->all)
        if ((*change)->movement.relative_l2 > example->movement.relative_l2 ||
            isnan((*change)->movement.relative_l2))
            example = *change;
    return example;
}

static void put_others(Text *out, const Repeats *repeats)
{
    const Change **other = repeats->all.items;
    const char *start =
        repeats->example->movement.changed ? "  the others moved no further: " : "  also at ";
    for (size_t i = 0; list_goes_on(out, start, i, repeats->all.count - 1, MOST_NAMES); i++) {
        other += *other == repeats->example;
        put_subject(out, *other++);
    }
    text_add(out, repeats->all.count > 1 ? "\n" : "");
}

static size_t early_lines(Lines side)
{
    return side.count - MIN(side.count, LINES_WHEN_LIMITED);
}

static int64_t tokens_when_limited(Lines side)
{
    int64_t tokens = 0;
    for (size_t i = early_lines(side); i < side.count; i++)
        tokens += estimate_tokens(side.items[i], strlen(side.items[i]));
    return tokens;
}

static void add_side(Document *document, Lines side, Mark color, size_t level, size_t highest)
{
    const char *sign = color == RED ? "- " : "+ ";
    size_t early = early_lines(side);
    if (early) {
        put_line(document_add_block(document, (Block){BLOCK_DIFF, level, highest}),
                 "  (%zu of %zu lines left out)", early, side.count);
        put_signed(document_add_block(document, (Block){BLOCK_DIFF, highest}), color, sign,
                   (Lines){side.items, early}, 0);
    }
    put_signed(document_add_block(document, (Block){BLOCK_DIFF, level}), color, sign, side, early);
}

static void add_hunk(Document *document, const Repeats *repeats, size_t level, size_t highest)
{
    const Change *change = repeats->example;
    size_t count = repeats->all.count;
    Text *out = document_add_block(document, (Block){BLOCK_DIFF, level, .count = count});
    put_marked(out, CYAN, "@@ %s%s%s @@", repeats->hunk.title, count > 1 ? " ×" : "",
               count > 1 ? grouped(count) : "");
    const Node *node = main_node(change);
    if (node && node->line)
        put(out, " at %s", node->line);
    text_add(out, "\n");
    add_side(document, repeats->hunk.before, RED, level, highest);
    add_side(document, repeats->hunk.after, GREEN, level, highest);
    out = document_add_block(document, (Block){BLOCK_DIFF, level});
    put_lines_after(out, "  ", repeats->hunk.note);
    if (change->retyped)
        put_line(out, "  with it, the type of %s changed", counted(change->retyped, "later value"));
    put_others(out, repeats);
}

static void add_changes(Document *document, const GraphDiff *diff)
{
    Arena *arena = &document->arena;
    size_t count = diff->changes.count;
    Repeats *repeats = NEW_ARRAY(arena, Repeats, count);
    int64_t *costs = NEW_ARRAY(arena, int64_t, count);
    EACH (change, diff->changes)
        PUSH(arena, repeats[change->first].all, change);
    for (size_t i = 0; i < count; i++)
        if (repeats[i].all.count) {
            repeats[i].example = example_of(&repeats[i]);
            Hunk hunk = repeats[i].hunk = hunk_of_change(arena, diff, repeats[i].example);
            costs[i] = tokens_when_limited(hunk.before) + tokens_when_limited(hunk.after);
        }
    const size_t *levels = levels_of_changes(
        arena, diff, costs, document->options.max_tokens - document_tokens(document));
    for (size_t i = 0; i < count; i++)
        if (repeats[i].all.count)
            add_hunk(document, &repeats[i], levels[i], count + 1);
    document->nouns[0] = "change";
    text_format(document_add_block(document, (Block){BLOCK_DIFF}), "left out: %c\nto see all: %s\n",
                LEFT_OUT, document->options.command);
}

static void put_uncompared(Text *out, const GraphDiff *diff)
{
    const Values *values = &diff->uncompared;
    const Value *first = values->items[0], *partner = diff->a_to_b[first->id];
    const Data *data = first->data && first->data->absence ? first->data
                       : partner                           ? partner->data
                                                           : NULL;
    put_marked(out, YELLOW, "not compared");
    for (size_t i = 0; list_goes_on(out, ": ", i, values->count, MOST_NAMES); i++)
        put(out, "%%%s", values->items[i]->label);
    put_line(out, ": %s", data && data->absence ? data->absence : "the elements are absent");
}

void diff_add_hunks(Document *document, const GraphDiff *diff)
{
    Text *out = document_add_block(document, (Block){BLOCK_DIFF});
    if (diff->a->dialect != diff->b->dialect) {
        put_line(out,
                 "one is an FX graph and the other ONNX; --numeric compares what they compute");
        return;
    }
    if (diff->uncompared.count)
        put_uncompared(out, diff);
    if (!diff->changes.count)
        return;
    put_signed(out, BOLD, "--- ", (Lines){(const char *[]){diff->a->path}, 1}, 0);
    put_signed(out, BOLD, "+++ ", (Lines){(const char *[]){diff->b->path}, 1}, 0);
    add_changes(document, diff);
}
