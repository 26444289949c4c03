// The keys that nothing follows, so that nothing can agree with them: the engine's outputs, the
// last keys of a capture that stops early, and the first that is all NaN.
#include "judge/bind/port/search.h"

// Of a sample of a few hundred elements.
#define CORRELATION_BY_CHANCE 0.2
#define CORRELATION_OF_A_LIKE_OUTPUT 0.7

// With its axes in their order, and all of its rows or the last. It may be padded.
static bool is_in_order(const PortSearch *s, const Placement *p)
{
    const Shape *shape = &s->m->shapes[p->value->id], *stored = &stack_of(p)->views->shape;
    const Rows rows = p->layout.rows;
    const Cut *cut = &p->cut;
    int last = cut->whole.rank - 1;
    return !cut->is_permuted && !p->layout.digits.offset && !stack_of(p)->is_sum &&
           (!rows.count || rows.start + rows.count == shape->dims[shape->rank - 2]) &&
           (fits_but_for_batch(stored, &cut->shard) ||
            (last >= 0 && shape->rank && stored->rank &&
             cut->whole.dims[last] == stored->dims[stored->rank - 1] &&
             cut->size.dims[last] == cut->shard.dims[shape->rank - 1]));
}

// Of those, the one that is most like `own`, or without that the first.
static bool find_layout_in_order(PortSearch *s, Placement *p, const Wanted *own, bool spares_copies)
{
    Placement trial = {p->value, p->source};
    double best = -INFINITY;
    for (; trial.join < p->source->joins.count; trial.join++)
        EACH (layout, *proposals_for(s, p->value, stack_of(&trial))) {
            trial.layout = *layout;
            if (!placement_complete(s, &trial) || !is_in_order(s, &trial) ||
                (!spares_copies && rival_of(s, &trial, false)))
                continue;
            double likeness = own ? fmax(0, layout_correlation(own, stack_of(&trial), layout)) : 0;
            if (likeness > best + CORRELATION_BY_CHANCE) {
                best = likeness;
                *p = trial;
            }
        }
    return best >= 0;
}

static Placement *settled(PortSearch *s, Placement p)
{
    p.certainty = CERTAINTY_FIRM;
    p.is_measured = false;
    p.distance = INFINITY;
    return arena_copy(s->arena, &p, sizeof p);
}

static bool is_last(const PortSearch *s, const Source *source)
{
    const Sources *lane = &source->lane->sources;
    for (size_t i = source->position + 1; s->is_ordered && i < lane->count; i++)
        if (lane->items[i]->claim->sketch.is_float &&
            (lane->items[i]->uses.count || lane->items[i]->is_named_output))
            return false;
    return true;
}

// Probabilities have the shape of logits, and come after them.
static bool has_other_signs(const Source *source, const Wanted *own)
{
    const Sketch ours = sketch_of(&own->view), *theirs = &source->claim->sketch;
    bool is_negative[2] = {false, false};
    for (int i = 0; i < SKETCH_SIZE; i++) {
        is_negative[0] |= ours.samples[i] < 0;
        is_negative[1] |= !(theirs->samples[i] >= 0);
    }
    return is_negative[0] && !is_negative[1];
}

static bool has_found_any(const PortSearch *s)
{
    EACH (lane, s->lanes)
        EACH (source, (*lane)->sources)
            if ((*source)->uses.count)
                return true;
    return false;
}

// The engine's result is held against the graph's, even if it is just what an earlier value is: the
// engine has then skipped the rest. The lower the number, the surer; infinite if it cannot be.
static double doubt_as_output(PortSearch *s, Placement *p, bool has_support)
{
    const Source *source = p->source;
    const Wanted *own = own_value(s, p->value);
    bool is_named = source->is_named_output || is_as_hinted(s, p);
    if (!is_last(s, source) && !(is_named && !source->uses.count))
        return INFINITY;
    if (own && nearest_layout(s, own, p, DISTANCE_ALIKE) && (is_named || !source->uses.count))
        return p->distance + !is_named;
    *p = (Placement){p->value, p->source};
    if (!find_layout_in_order(s, p, own, is_named) ||
        (source->uses.count && site_of_value(s, source->uses.items[0]->value)->is_terminal))
        return INFINITY;
    if (is_named)
        return has_support || source->claim->is_result ? 1 : INFINITY;
    if (own && layout_correlation(own, stack_of(p), &p->layout) >= CORRELATION_OF_A_LIKE_OUTPUT)
        return 2;
    return has_support && (s->is_ordered || source->turn == NO_TURN) && own && !p->cut.is_sliced &&
                   !has_other_signs(source, own)
               ? 3
               : INFINITY;
}

void place_outputs(PortSearch *s)
{
    Arena scratch = {0};
    Sources near = sources_near(s, &scratch);
    bool has_support = has_found_any(s);
    EACH (value, s->values) {
        if (!site_of_value(s, *value)->is_terminal || site_of_value(s, *value)->placed)
            continue;
        Placement best = {.priority = INFINITY};
        EACH (source, near) {
            Placement p = {*value, *source};
            double doubt = doubt_as_output(s, &p, has_support);
            p.priority = doubt;
            best = doubt < best.priority ? p : best;
        }
        if (best.value)
            place_instead(s, (Placements){(Placement *[]){settled(s, best)}, 1});
    }
    arena_free(&scratch);
}

// What the engine returned is held against an output even if an earlier key is that output, since
// something may have changed it on the way out. The key that first had those elements is to blame.
static void place_changed_result(PortSearch *s, Source *source)
{
    EACH (output, s->terminals) {
        const Placement *first = site_of_value(s, *output)->placed;
        Placement p = {*output, source};
        if (!first || first->source->lane != source->lane ||
            !find_layout_in_order(s, &p, NULL, false))
            continue;
        for (size_t i = first->source->position + 1; s->is_ordered && i < source->position; i++) {
            Placement earlier = {*output, source->lane->sources.items[i]};
            if (data_equal(earlier.source->claim->key->data, source->claim->key->data) &&
                find_layout_in_order(s, &earlier, NULL, false))
                add_placement(s, settled(s, earlier));
        }
        add_placement(s, settled(s, p));
        return;
    }
}

static bool is_all_non_finite(const Source *source)
{
    const Sketch *sketch = &source->claim->sketch;
    for (int i = 0; i < MIN(sketch->count, SKETCH_SIZE); i++)
        if (isfinite(sketch->samples[i]))
            return false;
    return true;
}

// By value id: some key is computed from it, or else no output is.
static bool *values_accounted_for(PortSearch *s)
{
    const Model *model = s->m->model;
    bool *is_accounted_for = NEW_ARRAY(s->arena, bool, model->value_count);
    for (size_t id = 0; id < model->value_count; id++) {
        const Placement *p = s->sites[id].placed;
        is_accounted_for[id] = s->m->found.by_value[id] || (p && !is_all_non_finite(p->source));
    }
    graph_mark_sources(model->graph, is_accounted_for);
    bool *is_live = NEW_ARRAY(s->arena, bool, model->value_count);
    values_mark(&model->graph->outputs, is_live);
    graph_mark_sources(model->graph, is_live);
    for (size_t id = 0; id < model->value_count; id++)
        is_accounted_for[id] |= !is_live[id];
    return is_accounted_for;
}

// The first value of its shape that a product gives or takes.
static void place_after(PortSearch *s, Source *source, size_t first, const bool *is_accounted_for)
{
    const Nodes *nodes = &s->m->model->graph->nodes;
    for (size_t at = first; at < nodes->count; at++) {
        const Node *node = nodes->items[at];
        if (!node_has_trait(node, TRAIT_PRODUCT) && !node_has_trait(node, TRAIT_SOFTMAX))
            continue;
        const Value *ends[] = {node_operand(node, 0), node_result(node)};
        for (size_t i = 0; i < COUNT_OF(ends); i++) {
            const Value *value = ends[i] ? site_of_value(s, ends[i])->origin : NULL;
            Placement p = {value, source};
            if (!value || is_accounted_for[value->id] || site_of_value(s, value)->placed ||
                !site_of_value(s, value)->is_candidate)
                continue;
            EACH (layout, *proposals_for(s, value, stack_of(&p))) {
                p.layout = *layout;
                if (!layout->rows.count && placement_complete(s, &p) && !rival_of(s, &p, false)) {
                    add_placement(s, settled(s, p));
                    return;
                }
            }
        }
    }
}

// All that is computed from it is NaN as well, so only its turn can say where it belongs.
static void place_first_non_finite(PortSearch *s, const Lane *lane, const bool *is_accounted_for)
{
    size_t first = 0;
    EACH (each, lane->sources) {
        Source *source = *each;
        bool is_blank = is_all_non_finite(source);
        if (source->uses.count && is_blank)
            return;
        if (source->uses.count)
            first = place_of(s, source->uses.items[0]->value) + 1;
        if (first && is_blank && is_all_non_finite(lane->sources.items[lane->sources.count - 1]) &&
            !source->uses.count) {
            place_after(s, source, first - MIN(first, s->nodes_ahead), is_accounted_for);
            if (source->uses.count)
                return;
        }
    }
}

void place_unfollowed_keys(PortSearch *s)
{
    const bool *is_accounted_for = values_accounted_for(s);
    EACH (lane, s->lanes) {
        EACH (source, (*lane)->sources) {
            const Value *value = (*source)->hint ? site_of_value(s, (*source)->hint)->origin : NULL;
            Placement p = {value, *source};
            if (value && !is_accounted_for[value->id] && !site_of_value(s, value)->placed &&
                site_of_value(s, value)->is_candidate && find_layout_in_order(s, &p, NULL, false))
                add_placement(s, settled(s, p));
            if ((*source)->claim->is_result && !(*source)->uses.count)
                place_changed_result(s, *source);
        }
        if (s->is_ordered && (*lane)->stage == *lane)
            place_first_non_finite(s, *lane, is_accounted_for);
    }
}
