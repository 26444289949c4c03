// One pass over the nodes notes which of them makes each value, and its first and last user. A
// result is at home in any stretch that has its maker, and a weight in any that has all of its
// users.
#include "ir/outline/homes.h"

#include "ir/walk.h"

static void note_use(Arena *arena, Homes *homes, Value *value, size_t place)
{
    Home *home = &homes->of[value->id];
    if (!home->users.end) {
        home->users.start = place;
        if (home->is_weight)
            PUSH(arena, homes->weights[place], value);
    }
    home->users.end = place + 1;
}

Homes homes_of(Arena *arena, const Model *model, const Sequence *sequence)
{
    const Graph *graph = sequence->graph;
    Homes homes = {sequence, NEW_ARRAY(arena, Home, model->value_count),
                   NEW_ARRAY(arena, Values, graph->nodes.count + 1)};
    for (size_t id = 0; id < model->value_count; id++)
        homes.of[id].maker = NO_PARTNER;
    EACH (weight, graph->weights)
        homes.of[(*weight)->id].is_weight = true;
    for (size_t place = 0; place < graph->nodes.count; place++) {
        const Node *node = graph->nodes.items[place];
        size_t inner = 0;
        EACH_INNER_VALUE (value, node)
            homes.of[value->id] = (Home){.maker = place, .inner = ++inner};
        EACH_OPERAND (operand, node)
            note_use(arena, &homes, operand, place);
        EACH_RESULT (result, node)
            homes.of[result->id].maker = place;
    }
    EACH (output, graph->outputs)
        note_use(arena, &homes, *output, graph->nodes.count);
    return homes;
}

bool is_used_only_in(const Home *home, Stretch stretch)
{
    return stretch_length(home->users) && home->users.start >= stretch.start &&
           home->users.end <= stretch.end;
}

bool home_is_in(const Home *home, Stretch stretch)
{
    return home->is_weight ? is_used_only_in(home, stretch) : stretch_has(stretch, home->maker);
}

Values weights_in(Arena *arena, const Homes *homes, Stretch stretch)
{
    Values weights = {0};
    for (size_t place = stretch.start; place < stretch.end; place++)
        EACH (weight, homes->weights[place])
            if (home_is_in(&homes->of[(*weight)->id], stretch))
                PUSH(arena, weights, *weight);
    return weights;
}
