#include "ir/outline/homes.h"

#include "ir/outline/part.h"

typedef struct Survey {
    Arena *arena;
    Homes *homes;
    size_t place, inner_count;
} Survey;

static void note_use(void *context, Value **use)
{
    Survey *s = context;
    Home *home = &s->homes->of[(*use)->id];
    if (!home->users.end) {
        home->users.start = s->place;
        if (home->is_weight)
            PUSH(s->arena, s->homes->weights[s->place], *use);
    }
    home->users.end = s->place + 1;
}

static void note_inner(void *context, Value *value)
{
    Survey *s = context;
    s->homes->of[value->id] = (Home){.maker = s->place, .inner = ++s->inner_count};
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
    Survey s = {arena, &homes};
    for (; s.place < graph->nodes.count; s.place++, s.inner_count = 0) {
        const Node *node = graph->nodes.items[s.place];
        node_each_inner_value(node, note_inner, &s);
        node_each_use(node, note_use, &s);
        EACH (output, node->outputs)
            if (*output)
                homes.of[(*output)->id].maker = s.place;
    }
    EACH (output, graph->outputs)
        note_use(&s, output);
    return homes;
}

bool is_used_only_in(const Home *home, Span span)
{
    return span_length(home->users) && home->users.start >= span.start &&
           home->users.end <= span.end;
}

bool home_is_in(const Home *home, Span span)
{
    return home->is_weight ? is_used_only_in(home, span) : span_has(span, home->maker);
}

Values weights_in(Arena *arena, const Homes *homes, Span span)
{
    Values weights = {0};
    for (size_t place = span.start; place < span.end; place++)
        EACH (weight, homes->weights[place])
            if (home_is_in(&homes->of[(*weight)->id], span))
                PUSH(arena, weights, *weight);
    return weights;
}
