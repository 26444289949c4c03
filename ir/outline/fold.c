// Each repeat is printed as its typical block. The other blocks are printed aside under the same
// names, and compared with that line by line. Those that differ in the same way share one `except`
// clause. So a block is said to be the same only if its text is.
#include "ir/outline/fold.h"

#include "ir/outline/block_names.h"
#include "ir/walk.h"

#include <inttypes.h>

static const char LETTERS[] = "ijk";
enum { MAX_LEVELS = sizeof LETTERS - 1 };

typedef struct Folder {
    Printer *p;
    Arena arena;
    Sequence sequence;
    Homes homes;
    const char **locals[MAX_LEVELS];
    int level;
    const BlockNames *names;        // of the innermost repeat that is being printed
    const char *prefix;             // the path of its typical block, if that is a module
    const Abridgement *abridgement; // may be NULL
    const Value **primed;           // by value id: the value whose name it goes by
    bool is_priming;                // which it is not while blocks are compared
} Folder;

// The blocks that differ from the typical one in the same way.
typedef struct Variant {
    const char *lines; // empty for those that do not differ
    VEC(size_t) blocks;
} Variant;

typedef VEC(Variant *) Variants;

static void put_label(void *context, Text *out, const Value *value)
{
    const Folder *f = context;
    const Value *source = f->is_priming ? f->primed[value->id] : NULL;
    block_names_put(out, f->names, source ? source : value);
    text_add(out, source ? "'" : "");
}

static const Node *node_at(const Folder *f, size_t place)
{
    return f->sequence.graph->nodes.items[place];
}

// The text of a node, or else of a weight, as it reads in `block`.
static const char *line_of(Folder *f, BlockNames *names, size_t block, const Node *node,
                           const Value *weight)
{
    Text text = {0};
    Printer p = {&text,
                 f->p->model,
                 .operand_types = f->p->operand_types,
                 .anonymous = true,
                 .put_label = put_label,
                 .context = f};
    names->block = block;
    if (node)
        printer_node(&p, node);
    else
        printer_declaration(&p, "weight", weight);
    return text_finish(&text, &f->arena);
}

// Either may be NULL.
static void add_difference(Text *out, const char *typical, const char *own)
{
    if (same(typical, own))
        return;
    const char *sides[] = {typical, own};
    for (int side = 0; side < 2; side++)
        for (const char *line = sides[side]; line && *line; line += strcspn(line, "\n") + 1) {
            text_add(out, side ? "+ " : "- ");
            text_add_bytes(out, line, strcspn(line, "\n") + 1);
        }
}

static void compare_weights(Folder *f, BlockNames *names, size_t block, const Values *typical,
                            Text *out)
{
    size_t model = names->repeat->typical;
    Values own = weights_in(&f->arena, &f->homes, repeat_block(names->repeat, block));
    Map by_name = {0};
    EACH (weight, own) {
        const char *name = names->local[(*weight)->id];
        if (name && map_get(&names->typical, name))
            map_put(&f->arena, &by_name, name, *weight);
        else
            add_difference(out, NULL, line_of(f, names, block, NULL, *weight));
    }
    EACH (weight, *typical) {
        const Value *twin = map_get(&by_name, names->local[(*weight)->id]);
        add_difference(out, line_of(f, names, model, NULL, *weight),
                       twin ? line_of(f, names, block, NULL, twin) : NULL);
    }
}

// `typical` has the typical block's lines.
static void compare_nodes(Folder *f, BlockNames *names, size_t block, const char **typical,
                          Text *out)
{
    Stretch own = repeat_block(names->repeat, block),
            model = repeat_block(names->repeat, names->repeat->typical);
    size_t next = 0;
    for (size_t i = 0; i < stretch_length(own); i++) {
        size_t partner = names->partners[block][i];
        while (partner != NO_PARTNER && model.start + next < partner)
            add_difference(out, typical[next++], NULL);
        add_difference(out, partner == NO_PARTNER ? NULL : typical[next++],
                       line_of(f, names, block, node_at(f, own.start + i), NULL));
    }
    while (next < stretch_length(model))
        add_difference(out, typical[next++], NULL);
}

// Makes `names` the folder's current ones.
static Variants compare_blocks(Folder *f, const Repeat *repeat, const BlockNames *outer,
                               BlockNames *names)
{
    *names =
        (BlockNames){&f->arena, &f->homes, repeat, outer, LETTERS[f->level], f->locals[f->level]};
    block_names_assign(names);
    f->names = names;
    Stretch model = repeat_block(repeat, repeat->typical);
    Values weights = weights_in(&f->arena, &f->homes, model);
    const char **lines = NEW_ARRAY(&f->arena, const char *, stretch_length(model));
    for (size_t i = 0; i < stretch_length(model); i++)
        lines[i] = line_of(f, names, repeat->typical, node_at(f, model.start + i), NULL);

    Variants variants = {0};
    Map by_lines = {0};
    for (size_t b = 0; b < repeat->count; b++) {
        Text text = {0};
        compare_weights(f, names, b, &weights, &text);
        compare_nodes(f, names, b, lines, &text);
        const char *difference = text_finish(&text, &f->arena);
        Variant *variant = map_get_or_new(&f->arena, &by_lines, difference, sizeof *variant);
        if (!variant->lines)
            PUSH(&f->arena, variants, variant);
        variant->lines = difference;
        PUSH(&f->arena, variant->blocks, b);
    }
    names->block = repeat->typical;
    return variants;
}

// Digests know nothing of wiring and constants, so their typical block may prove the odd one out.
static Variants find_variants(Folder *f, Repeat *repeat, BlockNames *names)
{
    const BlockNames *outer = f->names;
    Variants variants = compare_blocks(f, repeat, outer, names);
    const Variant *commonest = &(Variant){""};
    EACH (variant, variants)
        if ((*variant)->blocks.count + !(*variant)->lines[0] >
            commonest->blocks.count + !commonest->lines[0])
            commonest = *variant;
    if (!commonest->lines[0] || commonest->blocks.count < 2)
        return variants;
    repeat->typical = commonest->blocks.items[1];
    return compare_blocks(f, repeat, outer, names);
}

static void print_variant(Folder *f, const Repeat *repeat, const Variant *variant)
{
    Text *out = f->p->out;
    const size_t *blocks = variant->blocks.items;
    text_add(out, "\n");
    printer_indent(f->p);
    text_format(out, "except %c = ", f->names->letter);
    for (size_t i = 0, last = 0; i < variant->blocks.count; i = ++last) {
        while (last + 1 < variant->blocks.count && blocks[last + 1] == blocks[last] + 1)
            last++;
        text_format(out, "%s%" PRId64, i ? ", " : "", repeat->first + (int64_t)blocks[i]);
        if (last > i)
            text_format(out, "..%" PRId64, repeat->first + (int64_t)blocks[last]);
    }
    bool has_lines = !f->abridgement || f->abridgement->has_differences;
    size_t count = 0;
    text_add(out, has_lines ? ":\n" : ": ");
    for (const char *line = variant->lines; *line; line += strcspn(line, "\n") + 1, count++)
        if (has_lines) {
            printer_indent(f->p);
            text_add_bytes(out, line, strcspn(line, "\n") + 1);
        }
    if (!has_lines)
        text_format(out, "... %zu line%s\n", count, plural((int64_t)count));
}

// Says which value of a block goes by which name outside the repeat.
static void print_link(Folder *f, const char *keyword, int64_t number, const char *local,
                       const Value *value)
{
    printer_indent(f->p);
    text_format(f->p->out, "%s %%[%c=%" PRId64 "].%s is %%", keyword, f->names->letter, number,
                local);
    block_names_put(f->p->out, f->names->outer, value);
    text_add(f->p->out, "\n");
}

// A value whose label is its block's path and its local name needs no line.
static void print_exits(Folder *f, const Repeat *repeat)
{
    for (size_t b = 0; b < repeat->count; b++) {
        const char *prefix = repeat_prefix(&f->arena, repeat, b);
        for (size_t place = repeat->cuts[b]; place < repeat->cuts[b + 1]; place++)
            EACH_RESULT (result, node_at(f, place)) {
                const char *local = f->names->local[result->id];
                if (local && f->homes.of[result->id].users.end > repeat_stretch(repeat).end &&
                    !same(label_below(result, prefix), local))
                    print_link(f, "exit", repeat->first + (int64_t)b, local, result);
            }
    }
}

static void print_opening(Folder *f, const Repeat *repeat)
{
    Text *out = f->p->out;
    char letter = f->names->letter;
    text_add(out, "\n");
    printer_indent(f->p);
    text_format(out, "repeat %zu times, %c = %" PRId64 "..%" PRId64, repeat->count, letter,
                repeat->first, repeat->first + (int64_t)repeat->count - 1);
    if (repeat->stem) {
        text_format(out, ", where [%c] is ", letter);
        if (f->prefix)
            text_format(out, "[%c].", f->names->outer->letter);
        text_add_printable(out, repeat->stem + (f->prefix ? strlen(f->prefix) : 0));
        text_format(out, "{%c}", letter);
    }
    text_add(out, " {\n");
}

static void print_stretch(Folder *f, Stretch stretch, const Values *weights);

static void print_repeat(Folder *f, Repeat *repeat)
{
    const char *outer_prefix = f->prefix;
    if (!f->locals[f->level])
        f->locals[f->level] = NEW_ARRAY(&f->arena, const char *, f->p->model->value_count);
    BlockNames names;
    Variants variants = find_variants(f, repeat, &names);
    print_opening(f, repeat);
    f->p->depth++;
    EACH (entry, names.entries)
        print_link(f, "entry", repeat->first - 1, map_get(&names.entry_names, (*entry)->label),
                   *entry);

    Stretch typical = repeat_block(repeat, repeat->typical);
    Values weights = weights_in(&f->arena, &f->homes, typical);
    f->prefix = repeat_prefix(&f->arena, repeat, repeat->typical);
    f->level++;
    print_stretch(f, typical, &weights);
    f->level--;

    EACH (variant, variants)
        if ((*variant)->lines[0])
            print_variant(f, repeat, *variant);
    print_exits(f, repeat);
    f->p->depth--;
    printer_indent(f->p);
    text_add(f->p->out, "}\n");
    f->names = names.outer;
    f->prefix = outer_prefix;
}

// In a module's block, by the path below it. The blocks of other repeats share no path.
static void print_block_scope(Folder *f, const Scope *scope)
{
    const char *path = arena_format(&f->arena, "%s.", scope ? scope->path : "?");
    Text *out = f->p->out;
    bool below = starts_with(path, f->prefix);
    printer_indent(f->p);
    text_add(out, "in ");
    if (below)
        text_format(out, "[%c]", f->names->letter);
    text_add_printable(out, !scope ? "?" : scope->path + (below ? strlen(f->prefix) - 1 : 0));
    printer_end_scope(f->p, scope);
}

static void print_brief_node(Folder *f, const Node *node)
{
    printer_indent(f->p);
    printer_call(f->p, node);
    printer_source_line(f->p, node);
    text_add(f->p->out, "\n");
}

static void print_left_out(Folder *f, size_t *count)
{
    if (!*count)
        return;
    printer_indent(f->p);
    text_format(f->p->out, "... %zu node%s\n", *count, plural((int64_t)*count));
    *count = 0;
}

static void print_abridged_nodes(Folder *f, Stretch stretch)
{
    size_t left_out = 0;
    f->is_priming = true;
    for (size_t place = stretch.start; place < stretch.end; place++) {
        const Node *node = node_at(f, place);
        NodeShowing showing =
            f->abridgement->showing_of(f->abridgement->context, node, f->level > 0);
        left_out += showing == COUNTED;
        if (showing == PRIMED) {
            const Value *x = node_operand(node, 0);
            f->primed[node_result(node)->id] = f->primed[x->id] ? f->primed[x->id] : x;
        } else if (showing != COUNTED) {
            Node shown = *node;
            while (showing == BARE && shown.args.count && !shown.args.items->name)
                shown.args = (Args){shown.args.items + 1, shown.args.count - 1};
            print_left_out(f, &left_out);
            print_brief_node(f, &shown);
        }
    }
    print_left_out(f, &left_out);
    f->is_priming = false;
}

static void print_nodes(Folder *f, Stretch stretch)
{
    if (f->abridgement) {
        print_abridged_nodes(f, stretch);
        return;
    }
    const Scope *scope = NULL;
    f->p->anonymous = f->level > 0;
    for (size_t place = stretch.start; place < stretch.end; place++) {
        const Node *node = node_at(f, place);
        if (node->scope != scope && f->prefix)
            print_block_scope(f, node->scope);
        else if (node->scope != scope && !f->level)
            printer_scope(f->p, node->scope);
        scope = node->scope;
        if (f->level)
            print_brief_node(f, node);
        else
            printer_node(f->p, node);
    }
}

// `weights` are those of the stretch. Each is declared in the innermost block that has all its
// uses.
static void print_stretch(Folder *f, Stretch stretch, const Values *weights)
{
    Repeats repeats = {0};
    if (f->level < MAX_LEVELS)
        repeats = find_repeats(&f->arena, &f->sequence, stretch, f->prefix ? f->prefix : "");
    Map inner = {0};
    EACH (repeat, repeats)
        for (size_t b = 0; b < repeat->count; b++) {
            Values own = weights_in(&f->arena, &f->homes, repeat_block(repeat, b));
            EACH (weight, own)
                map_put(&f->arena, &inner, (*weight)->label, *weight);
        }
    f->p->anonymous = f->level > 0 || f->abridgement;
    EACH (weight, *weights)
        if (!f->abridgement && !map_get(&inner, (*weight)->label))
            printer_declaration(f->p, "weight", *weight);
    EACH (repeat, repeats) {
        print_nodes(f, (Stretch){stretch.start, repeat_stretch(repeat).start});
        print_repeat(f, repeat);
        stretch.start = repeat_stretch(repeat).end;
    }
    print_nodes(f, stretch);
}

static void print_body(void *context)
{
    Folder *f = context;
    const Graph *graph = f->sequence.graph;
    print_stretch(f, (Stretch){0, graph->nodes.count}, &graph->weights);
    text_add(f->p->out, "\n");
}

static void open_folder(Folder *f, Printer *printer)
{
    f->p = printer;
    f->sequence = sequence_of(&f->arena, printer->model);
    f->homes = homes_of(&f->arena, printer->model, &f->sequence);
    printer->put_label = put_label;
    printer->context = f;
}

static void close_folder(Folder *f)
{
    f->p->put_label = NULL;
    f->p->context = NULL;
    arena_free(&f->arena);
}

void print_folded(Printer *printer)
{
    Folder f = {0};
    open_folder(&f, printer);
    printer_model(printer, print_body);
    close_folder(&f);
}

void print_abridged(Printer *printer, const Abridgement *abridgement)
{
    const Graph *graph = printer->model->graph;
    Folder f = {.abridgement = abridgement};
    open_folder(&f, printer);
    f.primed = NEW_ARRAY(&f.arena, const Value *, printer->model->value_count);
    printer->anonymous = printer->brief = true;
    printer_version(printer);
    if (abridgement->has_ends)
        EACH (input, graph->inputs)
            printer_declaration(printer, "input", *input);
    print_stretch(&f, (Stretch){0, graph->nodes.count}, &graph->weights);
    f.is_priming = true;
    for (size_t i = 0; abridgement->has_ends && i < graph->outputs.count; i++) {
        text_add(printer->out, "output %");
        put_label(&f, printer->out, graph->outputs.items[i]);
        text_add(printer->out, "\n");
    }
    close_folder(&f);
}
