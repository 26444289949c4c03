// What a screen shows of a diff: a hunk for each change, which speaks for its repeats. The odd ones
// out come first, and then the rare before the common.
//
// Levels go in rounds, each with a level for every hunk. The first round shows a few lines of each.
// Later ones lengthen what is new, since a mistake can lie only there, and the last what is old.
#include "report/diff_report.h"

enum { MOST_NAMES = 3, LINES_WHEN_LIMITED = 8 };

enum { ROUNDS = 7 };

// How many lines each round shows.
static const size_t NEW_LINES[ROUNDS] = {LINES_WHEN_LIMITED, 12, 16, 24, 32, SIZE_MAX, SIZE_MAX};
static const size_t OLD_LINES[ROUNDS] = {LINES_WHEN_LIMITED, [ROUNDS - 1] = SIZE_MAX};

// A side of a hunk, or its notes.
typedef struct Passage {
    Lines lines;
    size_t start, end; // of those that the first round shows
} Passage;

// Changes that are alike.
typedef struct Repeats {
    VEC(const Change *) all;
    const Change *example;
    Passage before, after, notes; // of the example
    size_t level, whole;          // from which it shows, and from which all its lines do
} Repeats;

static const ChangeSide *main_side(const Change *change)
{
    return change->a.nodes.count || (change->a.values.count && !change->b.nodes.count) ? &change->a
                                                                                       : &change->b;
}

// Its result, or else what it is about, as with an assertion. It may be NULL.
static const Value *value_that_names(const Node *node)
{
    return node_result(node) ? node_result(node) : node_operand(node, 0);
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

// It grows towards its end, and then towards its start. A round whose count is 0 adds no line.
// Returns the level from which it is whole.
static size_t add_passage(Document *document, Passage passage, Mark color, size_t level,
                          size_t per_round)
{
    const char *sign = color == RED ? "- " : color == GREEN ? "+ " : "  ";
    const size_t *counts = color == RED ? OLD_LINES : NEW_LINES;
    Lines lines = passage.lines;
    for (size_t round = 0, next = 1; counts[round] < lines.count; round = next++) {
        while (!counts[next])
            next++;
        size_t until = level + (next - round) * per_round,
               end = MIN(lines.count, passage.start + counts[round]);
        Text *out = document_add_block(document, (Block){BLOCK_DIFF, level, until});
        put_line(out, "  (%zu of %zu lines left out)", lines.count - counts[round], lines.count);
        put_signed(out, color, sign, (Lines){lines.items, end}, end - counts[round]);
        level = until;
    }
    put_signed(document_add_block(document, (Block){BLOCK_DIFF, level}), color, sign, lines, 0);
    return level;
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

static void add_hunk(Document *document, const GraphDiff *diff, Repeats *repeats)
{
    const Change *change = repeats->example;
    size_t count = repeats->all.count, level = repeats->level, per_round = diff->changes.count;
    Text *out = document_add_block(document, (Block){BLOCK_DIFF, level, .count = count});
    put_marked(out, CYAN, "@@ %s%s%s @@", change_title(&document->arena, diff, change),
               count > 1 ? " ×" : "", count > 1 ? grouped(count) : "");
    put_place(out, change);
    text_add(out, "\n");
    size_t before = add_passage(document, repeats->before, RED, level, per_round);
    size_t after = add_passage(document, repeats->after, GREEN, level, per_round);
    size_t notes = add_passage(document, repeats->notes, PLAIN, level, per_round);
    repeats->whole = MAX(before, MAX(after, notes));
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

Map modules_around_changes(Arena *arena, const GraphDiff *diff)
{
    Map outer = {0};
    EACH (change, diff->changes) {
        const char *module = module_of_change(change);
        for (const char *dot = module; dot && (dot = strchr(dot + 1, '.'));)
            map_put(arena, &outer, arena_substring(arena, module, (size_t)(dot - module)), module);
    }
    return outer;
}

const char *command_for_change(Document *document, const GraphDiff *diff, const Map *outer,
                               const Change *change)
{
    const char *module = module_of_change(change);
    const Value *subject = subject_of(change);
    if (diff->is_narrowed || (!module && !subject)) // a second part would add to the first
        return NULL;
    if (module && subject && map_get(outer, module))
        module = NULL;
    Text command = {0};
    text_format(&command, "%s %s ", document->options.command, module ? "--scope" : "--around");
    text_add_shell_word(&command, module ? module : subject->label);
    return text_finish(&command, &document->arena);
}

static void add_offer(Document *document, const GraphDiff *diff, const Map *outer,
                      const Repeats *repeats, size_t from, size_t until)
{
    const char *command = command_for_change(document, diff, outer, repeats->example);
    if (command)
        put_line(document_add_block(document, (Block){BLOCK_DIFF, from, until}),
                 "to see the next: %s", command);
}

static int by_whole(const void *left, const void *right)
{
    return ORDER_OF(((const Repeats *)left)->whole, ((const Repeats *)right)->whole);
}

// At each level, offers the hunk that is the next to be added, or else to be completed.
// Returns the level at which nothing is left out.
static size_t add_offers(Document *document, const GraphDiff *diff, Repeats *hunks, size_t count)
{
    Map outer = modules_around_changes(&document->arena, diff);
    size_t from = 0;
    sort_items(hunks, count, sizeof *hunks, by_level);
    for (size_t i = 0; i < count; from = hunks[i++].level)
        add_offer(document, diff, &outer, &hunks[i], from, hunks[i].level);
    sort_items(hunks, count, sizeof *hunks, by_whole);
    for (size_t i = 0; i < count; i++)
        if (hunks[i].whole > from) {
            add_offer(document, diff, &outer, &hunks[i], from, hunks[i].whole);
            from = hunks[i].whole;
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
