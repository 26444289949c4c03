// Each node has three digests: of its operator, of that with its types, and of its whole call. Two
// stretches are lined up by dropping their common start and end, and pairing the rest by dynamic
// programming. Where that table would be too large, they are paired place by place.
#include "ir/outline/sequence.h"

#include "ir/text/printer.h"
#include "ir/walk.h"

#include <xxhash.h>

enum { MAX_TABLE_CELLS = 1 << 20 }; // 4 MB; longer stretches are paired place by place

static Likeness likeness_of(Printer *p, const Node *node)
{
    Text *text = p->out;
    Likeness likeness = {0};
    text->length = 0;
    text_add(text, node->op);
    likeness.op = XXH3_64bits(text->chars, text->length);
    EACH_RESULT (result, node)
        type_print(text, &p->model->symbols, &result->type);
    likeness.kind = XXH3_64bits(text->chars, text->length);
    printer_call(p, node);
    for (const char *c = node->scope ? node->scope->path : ""; *c; c++)
        text_add_bytes(text, c, !is_digit(*c));
    likeness.detail = XXH3_64bits(text->chars, text->length);
    return likeness;
}

Sequence sequence_of(Arena *arena, const Model *model)
{
    const Nodes *nodes = &model->graph->nodes;
    Sequence sequence = {model->graph, NEW_ARRAY(arena, Likeness, nodes->count)};
    Text text = {0};
    Printer p = {&text, model, .untyped = true, .anonymous = true, .unlabelled = true};
    for (size_t i = 0; i < nodes->count; i++)
        sequence.nodes[i] = likeness_of(&p, nodes->items[i]);
    text_free(&text);
    return sequence;
}

static int closeness(const Likeness *a, const Likeness *b)
{
    return (a->op == b->op) + (a->kind == b->kind) + (a->detail == b->detail);
}

// The pairing with the greatest total closeness. `partners` starts at `a`.
static void align_by_table(const Likeness *nodes, Stretch a, Stretch b, size_t *partners)
{
    Arena scratch = {0};
    size_t rows = stretch_length(a), columns = stretch_length(b), width = columns + 1;
    int *best = NEW_ARRAY(&scratch, int, (rows + 1) * width);
    for (size_t i = rows; i-- > 0;)
        for (size_t j = columns; j-- > 0;) {
            int *cell = &best[i * width + j];
            int paired = cell[width + 1] + closeness(&nodes[a.start + i], &nodes[b.start + j]);
            *cell = MAX(paired, MAX(cell[1], cell[width]));
        }
    for (size_t i = 0, j = 0; i < rows && j < columns;) {
        const int *cell = &best[i * width + j];
        if (*cell == cell[width])
            i++;
        else if (*cell == cell[1])
            j++;
        else
            partners[i++] = b.start + j++;
    }
    arena_free(&scratch);
}

static void align_in_step(const Likeness *nodes, Stretch a, Stretch b, size_t *partners)
{
    for (size_t i = 0; i < MIN(stretch_length(a), stretch_length(b)); i++)
        if (closeness(&nodes[a.start + i], &nodes[b.start + i]))
            partners[i] = b.start + i;
}

size_t *sequence_align(Arena *arena, const Sequence *sequence, Stretch stretch, Stretch other)
{
    const Likeness *nodes = sequence->nodes;
    size_t *partners = NEW_ARRAY(arena, size_t, stretch_length(stretch));
    for (size_t i = 0; i < stretch_length(stretch); i++)
        partners[i] = NO_PARTNER;
    Stretch a = stretch, b = other;
    while (stretch_length(a) && stretch_length(b) && nodes[a.start].detail == nodes[b.start].detail)
        partners[a.start++ - stretch.start] = b.start++;
    while (stretch_length(a) && stretch_length(b) &&
           nodes[a.end - 1].detail == nodes[b.end - 1].detail)
        partners[--a.end - stretch.start] = --b.end;
    size_t *middle = partners + (a.start - stretch.start);
    if (stretch_length(a) * stretch_length(b) > MAX_TABLE_CELLS)
        align_in_step(nodes, a, b, middle);
    else if (stretch_length(a) && stretch_length(b))
        align_by_table(nodes, a, b, middle);
    return partners;
}

bool sequence_alike(const Sequence *sequence, Stretch a, Stretch b)
{
    Arena scratch = {0};
    const size_t *partners = sequence_align(&scratch, sequence, a, b);
    size_t shared = 0;
    for (size_t i = 0; i < stretch_length(a); i++)
        shared += partners[i] != NO_PARTNER &&
                  sequence->nodes[a.start + i].kind == sequence->nodes[partners[i]].kind;
    arena_free(&scratch);
    return 4 * shared >= 3 * MAX(stretch_length(a), stretch_length(b));
}
