// One run of the graph, in which each value is held against the claims of its size. It goes on from
// what has been placed, so a fault spoils no later match.
#include "judge/bind/matcher.h"

#define CLEARLY 4.0         // times as near
#define MOST_PAIRS 50000000 // of a value and a claim without a home

typedef struct Scout {
    Matcher *m;
    Frame frame;
    Claim **at_home;      // by value id: the first of the rivals
    const Value **origin; // likewise: the value that it only moves, or itself
    bool *is_returned;    // likewise
    VEC(Claim *) homeless;
    double reach;
} Scout;

typedef struct Fit {
    Claim *claim;
    double distance;
} Fit;

static bool is_open(const Claim *claim)
{
    return !claim->key->way && !claim->leader && !claim->result;
}

static void consider(const Scout *s, Claim *claim, const Sketch *sketch, Fit *best)
{
    double distance = sketch ? sketch_distance(&claim->sketch, sketch) : INFINITY;
    if (distance < best->distance &&
        distance <= fmax(s->reach, sketch_reach_in(claim->key->data->view.dtype)))
        *best = (Fit){claim, distance};
}

static Fit best_homeless(const Scout *s, const Value *value, const Sketch *sketch)
{
    Fit best = {NULL, INFINITY};
    EACH (claim, s->homeless)
        if ((*claim)->sketch.count == sketch->count && !(*claim)->key->way &&
            fits_but_for_batch(&(*claim)->key->data->view.shape, &s->m->shapes[value->id]))
            consider(s, *claim, sketch, &best);
    return best;
}

static void note_fit(Scout *s, Fit fit, const Value *value)
{
    Claim *claim = fit.claim;
    if (claim->fit && s->origin[claim->fit->id] == s->origin[value->id] &&
        fit.distance == claim->distance) {
        // The same elements again: an output is meant, or else the one of the captured shape.
        const Shape *shape = &claim->key->data->view.shape;
        if (!s->is_returned[claim->fit->id] &&
            (s->is_returned[value->id] || !shapes_equal(shape, &s->m->shapes[claim->fit->id])))
            claim->fit = value;
    } else if (!claim->fit || CLEARLY * fit.distance < claim->distance) {
        claim->fit = value;
        claim->distance = fit.distance;
        claim->is_ambiguous = false;
    } else if (fit.distance <= CLEARLY * claim->distance) {
        claim->is_ambiguous = true;
    }
}

// A batch norm scales and shifts each channel, so its first one is correlated with its input's.
static bool may_be_normalised(const View *x, const View *y)
{
    int64_t count = shape_count(&x->shape);
    if (x->shape.rank < 2 || !count)
        return true;
    int64_t row = count / x->shape.dims[0], inner = row / x->shape.dims[1];
    int64_t samples = MIN(x->shape.dims[0] * inner, SKETCH_SIZE);
    double n = (double)samples, sx = 0, sy = 0, sxx = 0, syy = 0, sxy = 0;
    for (int64_t i = 0; i < samples; i++) {
        int64_t at = i / inner * row + i % inner;
        double a = cell_as_double(view_get(x, at), x->dtype),
               b = cell_as_double(view_get(y, at), y->dtype);
        sx += a, sy += b, sxx += a * a, syy += b * b, sxy += a * b;
    }
    return !(2 * pow(n * sxy - sx * sy, 2) < (n * sxx - sx * sx) * (n * syy - sy * sy));
}

// An exporter that folds a batch norm into the layer before it may leave that one's name on the
// result.
static Claim *fused_successor(const Scout *s, Claim *claim)
{
    if (word_index("onnx.Conv onnx.ConvTranspose onnx.Gemm", claim->home->producer->op) < 0)
        return NULL;
    Claim *next = claim + 1;
    const Claim *end = s->m->claims.items + s->m->claims.count;
    while (next < end && next->is_input)
        next++;
    return next < end && next->key->module && !next->has_nodes && is_open(next) &&
                   next->sketch.count == claim->sketch.count &&
                   may_be_normalised(&claim->key->data->view, &next->key->data->view)
               ? next
               : NULL;
}

// A module may return its outputs in another order than it makes them.
static void consider_siblings(const Scout *s, const Claim *own, const Sketch *sketch, Fit *best)
{
    EACH (claim, s->m->claims)
        if (claim->home && claim->home != own->home && is_open(claim) &&
            same(claim->key->module, own->key->module))
            consider(s, claim, sketch, best);
}

// Those that came after the one that fits have changed the value, and are judged too. The others
// lose their home, and may yet fit another value.
static void settle_home(Scout *s, Claim *first, const Sketch *sketch, Fit stranger)
{
    const Value *home = first->home;
    Fit own = {first, INFINITY};
    for (Claim *claim = first; claim; claim = claim->rival)
        if (!claim->key->way)
            consider(s, claim, sketch, &own);
    consider_siblings(s, first, sketch, &stranger);
    Claim *successor = sketch && isinf(own.distance) ? fused_successor(s, first) : NULL;
    Claim *chosen = stranger.claim && CLEARLY * stranger.distance < own.distance ? stranger.claim
                    : successor                                                  ? successor
                                                                                 : own.claim;
    if (!chosen->key->way)
        matcher_place(s->m, chosen->key, home, WAY_MODULE);
    for (Claim *claim = first; claim; claim = claim->rival)
        if (!claim->key->way && claim > chosen && !same(claim->key->module, chosen->key->module))
            matcher_place(s->m, claim->key, home, WAY_MODULE);
        else if (!claim->key->way)
            PUSH(&s->m->scratch, s->homeless, claim);
}

static void visit(Scout *s, const Value *value)
{
    const Held *held = s->frame.held[value->id];
    const Value *moved = moved_by(s->m, value->producer);
    s->origin[value->id] = moved && s->origin[moved->id] ? s->origin[moved->id] : value;
    if (!s->m->found.by_value[value->id]) {
        bool is_tensor =
            held && held->kind == HOLDS_TENSOR && dtype_is_real(held->value.view.dtype);
        Sketch sketch = is_tensor ? sketch_of(&held->value.view) : (Sketch){0};
        if (is_tensor)
            s->m->shapes[value->id] = held->value.view.shape;
        if (is_tensor && s->is_returned[value->id])
            s->m->output_sketches[value->id] = arena_copy(&s->m->scratch, &sketch, sizeof sketch);
        Fit stranger = is_tensor ? best_homeless(s, value, &sketch) : (Fit){NULL, INFINITY};
        if (s->at_home[value->id])
            settle_home(s, s->at_home[value->id], is_tensor ? &sketch : NULL, stranger);
        else if (stranger.claim)
            note_fit(s, stranger, value);
    }
    matcher_bind(s->m, &s->frame, value);
}

static bool has_room_for(const Matcher *m, const Claim *claim)
{
    EACH (node, m->model->graph->nodes)
        EACH (output, (*node)->outputs)
            if (*output && !m->found.by_value[(*output)->id] &&
                (!shape_is_static(&m->shapes[(*output)->id]) ||
                 fits_but_for_batch(&claim->key->data->view.shape, &m->shapes[(*output)->id])))
                return true;
    return false;
}

// Returns whether a run could place any.
static bool line_up(Scout *s)
{
    Matcher *m = s->m;
    bool is_affordable = m->claims.count * m->model->graph->nodes.count <= MOST_PAIRS, any = false;
    for (size_t i = m->claims.count; i-- > 0;) {
        Claim *claim = &m->claims.items[i];
        if (!is_open(claim) || !claim->home || m->found.by_value[claim->home->id])
            continue;
        claim->rival = s->at_home[claim->home->id];
        s->at_home[claim->home->id] = claim;
        any = true;
    }
    EACH (claim, m->claims)
        if (is_open(claim) && !claim->home && is_affordable && has_room_for(m, claim))
            PUSH(&m->scratch, s->homeless, claim);
    return any || s->homeless.count || results_need_a_run(m);
}

static void scout(Scout *s)
{
    Matcher *m = s->m;
    const Graph *graph = m->model->graph;
    frame_open(&s->frame, m->model, m->backend, (Rules){.mode = MODE_VALUES});
    EACH (input, graph->inputs)
        matcher_bind(m, &s->frame, *input);
    EACH (weight, graph->weights)
        matcher_bind(m, &s->frame, *weight);
    const Node **last_uses = graph_last_uses(&s->frame.arena, m->model, graph);
    EACH (node, graph->nodes) {
        frame_execute(&s->frame, *node, &(Error){0});
        EACH (output, (*node)->outputs)
            if (*output)
                visit(s, *output);
        frame_drop_finished(&s->frame, *node, last_uses);
    }
    frame_close(&s->frame);
}

void match_by_content(Matcher *m)
{
    size_t count = m->model->value_count;
    Scout s = {m, .at_home = NEW_ARRAY(&m->scratch, Claim *, count),
               .origin = NEW_ARRAY(&m->scratch, const Value *, count),
               .is_returned = NEW_ARRAY(&m->scratch, bool, count), .reach = matcher_reach(m)};
    Values returned = model_returned(m->model);
    values_mark(&returned, s.is_returned);
    m->output_sketches = NEW_ARRAY(&m->scratch, const Sketch *, count);
    if (line_up(&s))
        scout(&s);
    EACH (each, s.homeless) {
        const Claim *claim = *each;
        if (!claim->key->way && claim->fit && !claim->is_ambiguous &&
            (!claim->is_result || s.is_returned[claim->fit->id]))
            matcher_place(m, claim->key, claim->fit, WAY_CONTENT);
    }
    // One whose home a name has taken stands for that value too.
    EACH (claim, m->claims)
        if (is_open(claim) && claim->home && !s.at_home[claim->home->id])
            matcher_place(m, claim->key, claim->home, WAY_MODULE);
}
