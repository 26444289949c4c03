// A depth-first sort with its own stack, since a chain can be a million nodes long.
#include "ir/onnx/reader.h"
#include "ir/walk.h"

typedef enum Progress { WAITING, OPEN, PLACED } Progress;

typedef struct Sorter {
    Arena arena;
    Model *model;
    size_t first_id;
    size_t id_count;
    uint8_t *progress; // of each node, by the id of its first result
    Nodes stack;
    const Value *cycle;
} Sorter;

static uint8_t *progress_of(Sorter *s, const Node *node)
{
    const Value *result = node ? node_result(node) : NULL;
    return result && result->id - s->first_id < s->id_count ? &s->progress[result->id - s->first_id]
                                                            : NULL;
}

static void push_producer(Sorter *s, Value **use)
{
    const uint8_t *progress = progress_of(s, (*use)->producer);
    if (progress && *progress == WAITING)
        PUSH(&s->arena, s->stack, (*use)->producer);
    else if (progress && *progress == OPEN && s->model->is_lenient)
        *use = stand_in_new(s->model, (*use)->name, STAND_IN_CYCLIC);
    else if (progress && *progress == OPEN)
        s->cycle = *use;
}

static void place(Sorter *s, Node *root, Nodes *sorted)
{
    PUSH(&s->arena, s->stack, root);
    uint8_t resultless = WAITING; // only the root can be such a node, as nothing uses one
    while (s->stack.count && !s->cycle) {
        Node *node = s->stack.items[s->stack.count - 1];
        uint8_t *progress = progress_of(s, node) ? progress_of(s, node) : &resultless;
        if (*progress == WAITING) {
            *progress = OPEN;
            EACH_USE (use, node)
                push_producer(s, use);
            continue;
        }
        if (*progress == OPEN)
            sorted->items[sorted->count++] = node;
        *progress = PLACED;
        s->stack.count--;
    }
}

bool onnx_sort_nodes(OnnxReader *r, Graph *graph)
{
    // The reader numbers a graph's results in one run, in the order of its nodes.
    Sorter s = {.model = r->model, .first_id = SIZE_MAX};
    EACH (node, graph->nodes)
        if (node_result(*node)) {
            s.first_id = MIN(s.first_id, node_result(*node)->id);
            s.id_count = node_result(*node)->id - s.first_id + 1;
        }
    s.progress = NEW_ARRAY(&s.arena, uint8_t, s.id_count);

    size_t count = graph->nodes.count;
    Nodes sorted = {NEW_ARRAY(&r->model->arena, Node *, count), 0, count};
    EACH (node, graph->nodes)
        place(&s, *node, &sorted);
    graph->nodes = sorted;
    arena_free(&s.arena);
    return !s.cycle || FAIL(r->error, "the graph has a cycle: '%s' (%s) is computed from itself",
                            s.cycle->name, s.cycle->producer->op);
}
