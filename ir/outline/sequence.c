#include "ir/outline/sequence.h"

#include "ir/text/printer.h"

#include <xxhash.h>

enum { MAX_TABLE_CELLS = 1 << 20 };

static void put_no_label(void *context, Text *out, const Value *value)
{
    (void)context;
    (void)out;
    (void)value;
}

static Likeness likeness_of(Printer *p, const Node *node)
{
    Text *text = p->out;
    Likeness likeness = {0};
    text->length = 0;
    text_add(text, node->op);
    likeness.op = XXH3_64bits(text->chars, text->length);
    EACH (output, node->outputs)
        if (*output)
            type_print(text, &p->model->symbols, &(*output)->type);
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
    Printer p = {&text, model, .untyped = true, .anonymous = true, .put_label = put_no_label};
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
static void align_by_table(const Likeness *nodes, Span a, Span b, size_t *partners)
{
    Arena scratch = {0};
    size_t rows = span_length(a), columns = span_length(b), width = columns + 1;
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

static void align_in_step(const Likeness *nodes, Span a, Span b, size_t *partners)
{
    for (size_t i = 0; i < MIN(span_length(a), span_length(b)); i++)
        if (closeness(&nodes[a.start + i], &nodes[b.start + i]))
            partners[i] = b.start + i;
}

size_t *sequence_align(Arena *arena, const Sequence *sequence, Span span, Span other)
{
    const Likeness *nodes = sequence->nodes;
    size_t *partners = NEW_ARRAY(arena, size_t, span_length(span));
    for (size_t i = 0; i < span_length(span); i++)
        partners[i] = NO_PARTNER;
    Span a = span, b = other;
    while (span_length(a) && span_length(b) && nodes[a.start].detail == nodes[b.start].detail)
        partners[a.start++ - span.start] = b.start++;
    while (span_length(a) && span_length(b) && nodes[a.end - 1].detail == nodes[b.end - 1].detail)
        partners[--a.end - span.start] = --b.end;
    size_t *middle = partners + (a.start - span.start);
    if (span_length(a) * span_length(b) > MAX_TABLE_CELLS)
        align_in_step(nodes, a, b, middle);
    else if (span_length(a) && span_length(b))
        align_by_table(nodes, a, b, middle);
    return partners;
}

bool sequence_alike(const Sequence *sequence, Span a, Span b)
{
    Arena scratch = {0};
    const size_t *partners = sequence_align(&scratch, sequence, a, b);
    size_t shared = 0;
    for (size_t i = 0; i < span_length(a); i++)
        shared += partners[i] != NO_PARTNER &&
                  sequence->nodes[a.start + i].kind == sequence->nodes[partners[i]].kind;
    arena_free(&scratch);
    return 4 * shared >= 3 * MAX(span_length(a), span_length(b));
}
