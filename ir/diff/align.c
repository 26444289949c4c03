// A second opinion for graphs that repeat themselves, where what is near a vertex does not say
// which repeat it is: lay each graph out in a line, and align the two by edit distance (Ukkonen).
#include "ir/diff/match.h"

enum {
    MOST_EDITS = 256, // the table grows with their square
    SHORTEST_RUN = 3, // one or two like vertices in a row are often chance
};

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

static bool are_alike(const Vertex *a, const Vertex *b, Alignment by)
{
    return by == BY_CONTENT ? a->content == b->content : a->op == b->op;
}

static Run run_from(const Vertices *a, const Vertices *b, Alignment by, Run run)
{
    while (run.a < a->count && run.b < b->count &&
           are_alike(a->items[run.a], b->items[run.b], by)) {
        run.a++;
        run.b++;
        run.length++;
    }
    return run;
}

// Where one more edit gets furthest on a diagonal, from the `count` runs that have one edit fewer:
// by skipping a vertex of B, one of each, or one of A.
static Run step_onto(size_t diagonal, const Run *previous, size_t count)
{
    Run best = {0};
    for (size_t back = 0; back <= MIN(diagonal, 2); back++) {
        const Run *from = diagonal - back < count ? &previous[diagonal - back] : NULL;
        if (from && (!best.before || from->a + (back > 0) > best.a))
            best = (Run){from->a + (back > 0), from->b + (back < 2), 0, from};
    }
    return best;
}

// The last run, or NULL if the lines differ too much.
static const Run *align(Arena *arena, const Vertices *a, const Vertices *b, Alignment by)
{
    const Run *previous = NULL;
    for (size_t edits = 0; edits <= MOST_EDITS; edits++) {
        size_t count = 2 * edits + 1;
        Run *row = NEW_ARRAY(arena, Run, count);
        for (size_t diagonal = 0; diagonal < count; diagonal++) {
            row[diagonal] =
                run_from(a, b, by, step_onto(diagonal, previous, edits ? count - 2 : 0));
            if (row[diagonal].a >= a->count && row[diagonal].b >= b->count)
                return &row[diagonal];
        }
        previous = row;
    }
    return NULL;
}

void pair_by_alignment(const Outline *a, const Outline *b, Alignment by,
                       void (*pair)(void *, Vertex *, Vertex *), void *context)
{
    Arena scratch = {0};
    Vertices x = line_of(&scratch, a), y = line_of(&scratch, b);
    for (const Run *run = x.count && y.count ? align(&scratch, &x, &y, by) : NULL; run;
         run = run->before)
        for (size_t back = 1; run->length >= SHORTEST_RUN && back <= run->length; back++)
            pair(context, x.items[run->a - back], y.items[run->b - back]);
    arena_free(&scratch);
}
