// What speaks for and against two vertices being partners.
#include "ir/diff/match.h"

// Points for what a pair has in common. Each distance to which surroundings agree gives 2.
enum {
    FOR_LABEL = 12,
    FOR_CONTENT = 6, // twice if weights are part of it
    FOR_SAME_SOURCES = 12,
    FOR_EDGE = 8
};

static void count_edge(Agreement *agreement, const Vertex *far_a, const Vertex *far_b)
{
    if (far_b && far_a->partner == far_b)
        agreement->agreeing++;
    else if (far_b && far_a->partner && far_b->partner)
        agreement->conflicting++;
    else
        agreement->open++;
}

Agreement edge_agreement(const Vertex *a, const Vertex *b, Direction way)
{
    Agreement agreement = {0};
    for (size_t i = 0; way == UPSTREAM && i < MIN(a->operands.count, MOST_EDGES); i++) {
        const Edge *edge = &a->operands.items[i], *other = like_operand(b, edge);
        if (edge->source->kind != VERTEX_WEIGHT)
            count_edge(&agreement, edge->source, other ? other->source : NULL);
    }
    const Edge *use = way == DOWNSTREAM ? a->uses : NULL;
    for (int i = 0; use && i < MOST_EDGES; use = use->next_use, i++) {
        const Edge *other = facing_edge(use);
        if (other && other->source == b)
            agreement.agreeing++;
        else if (other && other->source->partner)
            agreement.conflicting++;
        else
            agreement.open++;
    }
    return agreement;
}

bool pair_is_plausible(const Vertex *a, const Vertex *b, Agreement up, Agreement down)
{
    if (up.agreeing + down.agreeing || (a->content == b->content && a->is_weighted))
        return true;
    return a->label == b->label && !up.conflicting && !down.conflicting;
}

static int score_surroundings(const Surroundings *a, const Surroundings *b)
{
    int score = 0;
    for (int level = 0; level <= WHOLE; level++)
        score +=
            2 * (a->loose[level] == b->loose[level]) + 2 * (a->exact[level] == b->exact[level]);
    return score;
}

static int score_edges(Agreement agreement)
{
    return FOR_EDGE * (MIN(agreement.agreeing, 2) - MIN(agreement.conflicting, 2));
}

int likeness_of(const Vertex *a, const Vertex *b)
{
    Agreement up = edge_agreement(a, b, UPSTREAM), down = edge_agreement(a, b, DOWNSTREAM);
    if (!pair_is_plausible(a, b, up, down))
        return -1;
    int score = score_edges(up) + score_edges(down) +
                score_surroundings(&a->around[UPSTREAM], &b->around[UPSTREAM]) +
                score_surroundings(&a->around[DOWNSTREAM], &b->around[DOWNSTREAM]);
    if (a->label == b->label)
        score += FOR_LABEL;
    if (a->content == b->content) {
        score += FOR_CONTENT * (1 + a->is_weighted);
        score += FOR_SAME_SOURCES * (up.agreeing && !up.conflicting && !up.open);
    }
    return MAX(score, 0);
}
