// Pairs from what a pass or a framework says of where each node came from.
//
// A node of B is one of A's if it names that as its source, or if both name the same source, as
// they do when a pass works in place. Names are used again from graph to graph, so the sources' own
// sources must agree too, as must the modules and the operators, and no other node may fit as well.
#include "ir/diff/match.h"

typedef struct Claim {
    Vertex *vertices[2]; // of A and of B
    size_t counts[2];
} Claim;

static void claim(Arena *arena, Map *claims, Vertex *vertex, int side, const char *source,
                  const char *earlier)
{
    const Scope *scope = vertex->node->scope;
    uint64_t key = digest_mix(vertex->op, string_digest(scope ? scope->path : NULL));
    key = digest_mix(digest_mix(key, string_digest(source)), string_digest(earlier));
    Claim *found = map_get_or_new_at(arena, claims, key, sizeof *found);
    found->counts[side] += found->vertices[side] != vertex;
    found->vertices[side] = vertex;
}

bool pair_by_provenance(const Outline *a, const Outline *b,
                        void (*pair)(void *context, Vertex *, Vertex *), void *context)
{
    Arena scratch = {0};
    Map claims = {0};
    EACH (vertex, b->vertices) {
        const Node *node = (*vertex)->kind == VERTEX_NODE ? (*vertex)->node : NULL;
        if (node && node->sources[0])
            claim(&scratch, &claims, *vertex, 1, node->sources[0], node->sources[1]);
    }
    EACH (vertex, a->vertices) {
        const Node *node = claims.count && (*vertex)->kind == VERTEX_NODE ? (*vertex)->node : NULL;
        if (node && node->sources[0])
            claim(&scratch, &claims, *vertex, 0, node->sources[0], node->sources[1]);
        if (node && (*vertex)->value)
            claim(&scratch, &claims, *vertex, 0, vertex_name(*vertex), node->sources[0]);
    }
    bool has_pairs = false;
    EACH (entry, claims) {
        const Claim *found = entry->value;
        if (found->counts[0] == 1 && found->counts[1] == 1) {
            pair(context, found->vertices[0], found->vertices[1]);
            has_pairs = true;
        }
    }
    arena_free(&scratch);
    return has_pairs;
}
