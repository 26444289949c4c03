// What a screen shows of a diff: a hunk for each change, which speaks for its repeats. The odd ones
// out come first, and then the rare before the common.
//
// Each hunk has two levels of its own. From the first it shows a few lines of each part, and from
// the second, which is above every hunk's first, it shows them all.
#include "report/diff_report.h"

enum { MOST_NAMES = 3, LINES_WHEN_LIMITED = 8 };

// A side of a hunk, or its notes.
typedef struct Passage {
    Lines lines;
    size_t start, end; // of those that a limit leaves
} Passage;

// Changes that are alike.
typedef struct Repeats {
    VEC(const Change *) all;
    const Change *example;
    Passage before, after, notes; // of the example
    size_t level;
} Repeats;

static const ChangeSide *main_side(const Change *change)
{
    return change->a.nodes.count || (change->a.values.count && !change->b.nodes.count) ? &change->a
                                                                                       : &change->b;
}

// The value that a change is known by, or NULL. Exporters number many weights, and then the reader
// says more.
static const Value *subject_of(const Change *change)
{
    const ChangeSide *side = main_side(change);
    const char *module = module_of_change(change);
    if (module && !side->nodes.count && side->values.count && change->kind == CHANGE_WEIGHT &&
        !strchr(side->values.items[0]->label, '.'))
        return value_that_names(change->site);
    return side->nodes.count    ? value_that_names(side->nodes.items[side->nodes.count - 1])
           : side->values.count ? side->values.items[0]
                                : NULL;
}

static void put_subject(Text *out, const Change *change)
{
    const Value *value = subject_of(change);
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

// A limit leaves the last lines of a side, unless the change departs from the usual one earlier.
static Passage passage_of_side(Arena *arena, const Model *model, const Change *change,
                               const ChangeSide *side)
{
    Lines lines = lines_of_side(arena, model, change, side);
    size_t start = lines.count - MIN(lines.count, LINES_WHEN_LIMITED);
    for (size_t i = 0; change->usual && i < side->nodes.count; i++)
        if (side->nodes.items[i] == change->departure)
            start = MIN(start, lines.count - side->nodes.count + i);
    return (Passage){lines, start, MIN(lines.count, start + LINES_WHEN_LIMITED)};
}

static int64_t tokens_when_limited(const Passage *passage)
{
    int64_t tokens = 0;
    for (size_t i = passage->start; i < passage->end; i++)
        tokens += estimate_tokens(passage->lines.items[i], strlen(passage->lines.items[i]));
    return tokens;
}

// Returns its tokens under a limit.
static int64_t choose_lines(Arena *arena, const GraphDiff *diff, Repeats *repeats)
{
    const Change *change = repeats->example = example_of(repeats);
    Lines notes = notes_of_change(arena, diff, change);
    repeats->before = passage_of_side(arena, diff->a, change, &change->a);
    repeats->after = passage_of_side(arena, diff->b, change, &change->b);
    repeats->notes = (Passage){notes, 0, MIN(notes.count, LINES_WHEN_LIMITED)};
    return tokens_when_limited(&repeats->before) + tokens_when_limited(&repeats->after) +
           tokens_when_limited(&repeats->notes);
}

static void add_passage(Document *document, const Passage *passage, Mark color, size_t level,
                        size_t whole)
{
    const char *sign = color == RED ? "- " : color == GREEN ? "+ " : "  ";
    Lines lines = passage->lines;
    size_t cut = lines.count - (passage->end - passage->start);
    Text *out = document_add_block(document, (Block){BLOCK_DIFF, level, cut ? whole : 0});
    if (cut)
        put_line(out, "  (%zu of %zu lines left out)", cut, lines.count);
    put_signed(out, color, sign, (Lines){lines.items, passage->end}, passage->start);
    if (cut)
        put_signed(document_add_block(document, (Block){BLOCK_DIFF, whole}), color, sign, lines, 0);
}

static void put_oddity(Text *out, const Change *odd)
{
    put(out, "  the odd one out: %s others are as at ", grouped(odd->usual->repeats));
    put_subject(out, odd->usual);
    if (odd->departure) {
        text_add(out, ", and this first differs at ");
        put_name_of_node(out, odd->departure);
    }
    text_add(out, "\n");
}

static void add_hunk(Document *document, const GraphDiff *diff, const Repeats *repeats)
{
    const Change *change = repeats->example;
    size_t count = repeats->all.count, level = repeats->level, whole = diff->changes.count + level;
    Text *out = document_add_block(document, (Block){BLOCK_DIFF, level, .count = count});
    put_marked(out, CYAN, "@@ %s%s%s @@", change_title(&document->arena, diff, change),
               count > 1 ? " ×" : "", count > 1 ? grouped(count) : "");
    put_place(out, change);
    text_add(out, "\n");
    add_passage(document, &repeats->before, RED, level, whole);
    add_passage(document, &repeats->after, GREEN, level, whole);
    add_passage(document, &repeats->notes, PLAIN, level, whole);
    out = document_add_block(document, (Block){BLOCK_DIFF, level});
    if (change->retyped)
        put_line(out, "  with it, the type of %s changed", counted(change->retyped, "later value"));
    put_others(out, repeats);
    if (repeats->all.items[0]->usual)
        put_oddity(out, repeats->all.items[0]);
}

static int by_rarity(const void *left, const void *right)
{
    const Repeats *a = left, *b = right;
    const Change *x = a->all.items[0], *y = b->all.items[0];
    if (!x->usual != !y->usual)
        return x->usual ? -1 : 1;
    return a->all.count != b->all.count ? ORDER_OF(a->all.count, b->all.count) : ORDER_OF(x, y);
}

static int by_level(const void *left, const void *right)
{
    return ORDER_OF(((const Repeats *)left)->level, ((const Repeats *)right)->level);
}

const char *command_for_change(Document *document, const GraphDiff *diff, const Change *change)
{
    const char *module = module_of_change(change);
    const Value *subject = subject_of(change);
    if (diff->is_narrowed || (!module && !subject)) // a second part would add to the first
        return NULL;
    Text command = {0};
    text_format(&command, "%s %s ", document->options.command, module ? "--scope" : "--around");
    text_add_shell_word(&command, module ? module : subject->label);
    return text_finish(&command, &document->arena);
}

static void add_offer(Document *document, const GraphDiff *diff, const Repeats *repeats,
                      size_t from, size_t until)
{
    const char *command = command_for_change(document, diff, repeats->example);
    if (command)
        put_line(document_add_block(document, (Block){BLOCK_DIFF, from, until}),
                 "to see the next: %s", command);
}

static bool is_cut(const Repeats *repeats)
{
    return MAX(MAX(repeats->before.lines.count, repeats->after.lines.count),
               repeats->notes.lines.count) > LINES_WHEN_LIMITED;
}

// At each level, offers the hunk that the next would add or complete. They are in order of level.
// Returns the level at which nothing is left out.
static size_t add_offers(Document *document, const GraphDiff *diff, const Repeats *hunks,
                         size_t count)
{
    size_t from = 0, changes = diff->changes.count;
    for (size_t i = 0; i < count; from = hunks[i++].level)
        add_offer(document, diff, &hunks[i], from, hunks[i].level);
    for (size_t i = 0; i < count; i++)
        if (is_cut(&hunks[i])) {
            add_offer(document, diff, &hunks[i], from, changes + hunks[i].level);
            from = changes + hunks[i].level;
        }
    return from;
}

static void add_changes(Document *document, const GraphDiff *diff)
{
    Arena *arena = &document->arena;
    size_t count = diff->changes.count, kinds = 0;
    Repeats *hunks = NEW_ARRAY(arena, Repeats, count);
    int64_t *costs = NEW_ARRAY(arena, int64_t, count);
    EACH (change, diff->changes)
        PUSH(arena, hunks[change->first].all, change);
    for (size_t i = 0; i < count; i++)
        costs[i] = hunks[i].all.count ? choose_lines(arena, diff, &hunks[i]) : 0;
    const size_t *levels = levels_of_changes(
        arena, diff, costs, document->options.max_tokens - document_tokens(document));
    for (size_t i = 0; i < count; i++) {
        hunks[i].level = levels[i];
        if (hunks[i].all.count)
            hunks[kinds++] = hunks[i];
    }
    sort_items(hunks, kinds, sizeof *hunks, by_rarity);
    for (size_t i = 0; i < kinds; i++)
        add_hunk(document, diff, &hunks[i]);
    if (!document->options.max_tokens)
        return;
    document->nouns[0] = "change";
    text_format(document_add_block(document, (Block){BLOCK_DIFF}), "left out: %c\n", LEFT_OUT);
    sort_items(hunks, kinds, sizeof *hunks, by_level);
    size_t highest = add_offers(document, diff, hunks, kinds);
    text_format(document_add_block(document, (Block){BLOCK_DIFF, .until = highest}),
                "to see all: %s\n", document->options.command);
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
    put_demotions(out, &document->arena, diff);
    if (diff->uncompared.count)
        put_uncompared(out, diff);
    if (!diff->changes.count)
        return;
    put_signed(out, BOLD, "--- ", (Lines){(const char *[]){diff->a->path}, 1}, 0);
    put_signed(out, BOLD, "+++ ", (Lines){(const char *[]){diff->b->path}, 1}, 0);
    add_changes(document, diff);
}
