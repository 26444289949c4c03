// A second opinion for graphs that repeat themselves, where what is near a vertex does not say
// which repeat it is: lay each graph out in a line, and align the lines as a text diff would
// (Myers).
#include "ir/diff/match.h"

enum { MOST_EDITS = 512, SHORTEST_RUN = 3 };

typedef struct Visit {
    Vertex *vertex;
    size_t next_operand;
} Visit;

// Depth first from the outputs, operands in order, so that neither names nor the file's order
// count.
static Vertices line_of(Arena *arena, const Outline *outline)
{
    size_t first = outline->vertices.items[0]->index;
    bool *seen = NEW_ARRAY(arena, bool, outline->vertices.count);
    VEC(Visit) stack = {0};
    Vertices line = {0};
    EACH (output, outline->outputs) {
        PUSH(arena, stack, (Visit){*output});
        while (stack.count) {
            Visit *top = &stack.items[stack.count - 1];
            if (top->next_operand == top->vertex->operands.count) {
                PUSH(arena, line, top->vertex);
                stack.count--;
                continue;
            }
            Vertex *source = top->vertex->operands.items[top->next_operand++].source;
            if (source->kind != VERTEX_WEIGHT && !seen[source->index - first])
                PUSH(arena, stack, (Visit){source});
            seen[source->index - first] = true;
        }
    }
    return line;
}

// A stretch where the lines agree, at the end of a shortest way there.
typedef struct Run {
    size_t a, b, length; // it ends before `a` and `b`
    const struct Run *before;
} Run;

static Run run_from(const Vertices *a, const Vertices *b, Run run)
{
    while (run.a < a->count && run.b < b->count &&
           a->items[run.a]->content == b->items[run.b]->content) {
        run.a++;
        run.b++;
        run.length++;
    }
    return run;
}

// The last run, or NULL if the lines differ too much. Row `edits` holds the furthest run for each
// way to share that many between the two lines.
static const Run *align(Arena *arena, const Vertices *a, const Vertices *b)
{
    const Run *previous = NULL;
    for (size_t edits = 0; edits <= MOST_EDITS; edits++) {
        Run *row = NEW_ARRAY(arena, Run, edits + 1);
        for (size_t removed = 0; removed <= edits; removed++) {
            bool adds =
                removed < edits && (!removed || previous[removed].a > previous[removed - 1].a);
            const Run *before = edits ? &previous[removed - !adds] : NULL;
            Run start = before ? (Run){before->a + !adds, before->b + adds, 0, before} : (Run){0};
            row[removed] = run_from(a, b, start);
            if (row[removed].a >= a->count && row[removed].b >= b->count)
                return &row[removed];
        }
        previous = row;
    }
    return NULL;
}

void pair_by_alignment(const Outline *a, const Outline *b, void (*pair)(void *, Vertex *, Vertex *),
                       void *context)
{
    Arena scratch = {0};
    Vertices x = line_of(&scratch, a), y = line_of(&scratch, b);
    for (const Run *run = align(&scratch, &x, &y); run; run = run->before)
        for (size_t back = 1; run->length >= SHORTEST_RUN && back <= run->length; back++)
            pair(context, x.items[run->a - back], y.items[run->b - back]);
    arena_free(&scratch);
}
