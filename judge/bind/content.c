// Placing the claims that no name has placed: at their homes, unless their elements say otherwise.
//
// Numbers are computed only where structure and shapes leave a doubt. A value is in doubt if two
// claims could be it, or if a claim without a home has its shape. One pass over the graph, on the
// check's own device, computes just those values, each from the nearest keys, and compares a sketch
// of each with the claims'. As it goes on from the keys, a fault spoils no later match. A capture
// whose modules all have homes computes nothing here.
//
// A claim without a home that recurs in each layer is first sought in one layer, inside its own
// module. If it is plainly there, the other layers' claims take the same place in their modules.
//
// If many claims have no home, the names may be another export's, so some of those are tested too.
#include "judge/bind/matcher.h"

// Two healthy computations of one value differ by less than this factor in their distance from it.
#define CLEARLY 4.0
// Of the reach. A fit that stands for all layers may be a few roundings off, and no more.
#define SHARE_OF_REACH_TO_LEARN (1.0 / 16)
// Of a value and a claim without a home. Comparing so many sketches takes seconds.
#define MOST_PAIRS 50000000
// Of each operator's values: the products of about one layer, and the head.
enum { MOST_NAMES_TESTED = 8 };

typedef struct ContentSearch {
    Matcher *m;
    Frame frame;
    Claim **at_home;      // by value id: the first of the rivals
    const Value **origin; // likewise: the value that it only moves, or itself
    bool *is_returned;    // likewise
    bool *is_in_doubt;    // likewise
    VEC(Claim *) homeless;
    double reach;
    bool is_learning; // so homes are assumed, and not settled
} ContentSearch;

typedef struct Fit {
    Claim *claim;
    double distance;
} Fit;

static bool is_open(const Claim *claim)
{
    return !claim->key->way && !claim->leader && !claim->result;
}

static bool is_within_reach(const ContentSearch *s, const Key *key, double distance)
{
    return distance <= fmax(s->reach, sketch_reach_in(key->data->view.dtype));
}

static void consider(const ContentSearch *s, Claim *claim, const Sketch *sketch, Fit *best)
{
    double distance = sketch ? sketch_distance(&claim->sketch, sketch) : INFINITY;
    if (distance < best->distance && is_within_reach(s, claim->key, distance))
        *best = (Fit){claim, distance};
}

static Fit best_homeless(const ContentSearch *s, const Value *value, const Sketch *sketch)
{
    Fit best = {NULL, INFINITY};
    EACH (claim, s->homeless)
        if ((*claim)->sketch.count == sketch->count && !(*claim)->key->way &&
            fits_but_for_batch(&(*claim)->key->data->view.shape, &s->m->shapes[value->id]))
            consider(s, *claim, sketch, &best);
    return best;
}

static void note_fit(ContentSearch *s, Fit fit, const Value *value)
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
// Noise aside the square of that correlation is 1, and for an unrelated tensor it is near 0.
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
static Claim *fused_successor(const ContentSearch *s, Claim *claim)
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
static bool is_sibling(const Claim *claim, const Claim *own)
{
    return claim->home && claim->home != own->home && is_open(claim) &&
           same(claim->key->module, own->key->module);
}

// Those that came after the one that fits have changed the value, and are judged too. The others
// lose their home, and may yet fit another value.
static void settle_home(ContentSearch *s, Claim *first, const Sketch *sketch, Fit stranger)
{
    const Value *home = first->home;
    Fit own = {first, INFINITY};
    for (Claim *claim = first; claim; claim = claim->rival)
        if (!claim->key->way)
            consider(s, claim, sketch, &own);
    EACH (claim, s->m->claims)
        if (is_sibling(claim, first))
            consider(s, claim, sketch, &stranger);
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

// False if the value could not be computed.
static bool sketch_computed(ContentSearch *s, const Value *value, Sketch *sketch)
{
    const Held *held = s->frame.held[value->id];
    if (!held || held->kind != HOLDS_TENSOR || !dtype_is_real(held->value.view.dtype))
        return false;
    s->m->shapes[value->id] = held->value.view.shape;
    Array array = array_share(&held->value);
    View elements;
    bool is_fetched = array_fetch(&array, &elements, &(Error){0});
    if (is_fetched)
        *sketch = sketch_of(&elements);
    array_release(&array);
    return is_fetched;
}

static void test_name(ContentSearch *s, Key *key, const Sketch *sketch)
{
    Sketch captured = sketch_of(&key->data->view);
    bool is_near = is_within_reach(s, key, sketch_distance(&captured, sketch));
    key->name_test = is_near ? NAME_BORNE_OUT : NAME_BELIED;
    s->m->found.has_belied_name |= !is_near;
}

static void visit(ContentSearch *s, const Value *value)
{
    const Value *moved = moved_by(value->producer);
    s->origin[value->id] = moved && s->origin[moved->id] ? s->origin[moved->id] : value;
    Claim *resident = s->at_home[value->id];
    if (resident && s->is_learning) {
        matcher_bind_key(&s->frame, value, resident->key);
        return;
    }
    Sketch sketch;
    bool is_known = s->is_in_doubt[value->id] && sketch_computed(s, value, &sketch);
    Key *key = (Key *)s->m->found.by_value[value->id];
    if (key && key->way == WAY_NAME && is_known && data_is_readable(key->data)) {
        test_name(s, key, &sketch);
    } else if (!key) {
        if (is_known && s->is_returned[value->id])
            s->m->output_sketches[value->id] = arena_copy(&s->m->scratch, &sketch, sizeof sketch);
        Fit stranger = is_known ? best_homeless(s, value, &sketch) : (Fit){NULL, INFINITY};
        if (resident)
            settle_home(s, resident, is_known ? &sketch : NULL, stranger);
        else if (stranger.claim)
            note_fit(s, stranger, value);
    }
    matcher_bind(s->m, &s->frame, value);
}

// By value id: it is in doubt, or lies between one that is and the nearest keys.
static const bool *values_to_compute(ContentSearch *s)
{
    const Matcher *m = s->m;
    const Nodes *nodes = &m->model->graph->nodes;
    bool *is_read = NEW_ARRAY(&s->frame.arena, bool, m->model->value_count),
         *is_needed = NEW_ARRAY(&s->frame.arena, bool, m->model->value_count);
    for (size_t i = nodes->count; i-- > 0;) {
        EACH_RESULT (result, nodes->items[i]) {
            size_t id = result->id;
            const Key *key = s->at_home[id] ? s->at_home[id]->key : m->found.by_value[id];
            is_needed[id] =
                s->is_in_doubt[id] || (is_read[id] && !(key && data_is_readable(key->data)));
        }
        if (node_has_marked_result(nodes->items[i], is_needed))
            node_mark_uses(nodes->items[i], is_read);
    }
    return is_needed;
}

static void visit_graph(ContentSearch *s)
{
    Matcher *m = s->m;
    const Graph *graph = m->model->graph;
    frame_open(&s->frame, m->model, m->backend, (Rules){.mode = MODE_VALUES});
    EACH (input, graph->inputs)
        matcher_bind(m, &s->frame, *input);
    EACH (weight, graph->weights)
        matcher_bind(m, &s->frame, *weight);
    const bool *is_needed = values_to_compute(s);
    EACH (node, graph->nodes) {
        if (node_has_marked_result(*node, is_needed))
            frame_execute(&s->frame, *node, &(Error){0});
        EACH_RESULT (result, *node)
            visit(s, result);
        frame_leave_node(&s->frame, *node);
    }
    frame_close(&s->frame);
}

static bool has_room_in(const Matcher *m, const Value *value, const Claim *claim)
{
    return !whole_of_part(value) && !m->found.by_value[value->id] &&
           (!shape_is_static(&m->shapes[value->id]) ||
            fits_but_for_batch(&claim->key->data->view.shape, &m->shapes[value->id]));
}

// Puts in doubt each value that the claim could be. False if there is none.
static bool doubt_all_that_fit(ContentSearch *s, const Claim *claim)
{
    bool any = false;
    EACH (node, s->m->model->graph->nodes)
        EACH_RESULT (result, *node)
            if (has_room_in(s->m, result, claim))
                any = s->is_in_doubt[result->id] = true;
    return any;
}

static bool has_like_sibling(const Matcher *m, const Claim *own)
{
    EACH (claim, m->claims)
        if (is_sibling(claim, own) && claim->sketch.count == own->sketch.count)
            return true;
    return false;
}

static void find_doubts(ContentSearch *s, bool may_search)
{
    Matcher *m = s->m;
    EACH (claim, m->claims) {
        if (!is_open(claim))
            continue;
        const Claim *first = claim->home ? s->at_home[claim->home->id] : NULL;
        if (first && (first->rival || fused_successor(s, claim)))
            doubt_all_that_fit(s, claim); // it may lose its home
        else if (first)
            s->is_in_doubt[claim->home->id] |=
                !shape_is_static(&m->shapes[claim->home->id]) || has_like_sibling(m, claim);
        else if (!claim->home && may_search && doubt_all_that_fit(s, claim))
            PUSH(&m->scratch, s->homeless, claim);
    }
    Values open = outputs_without_key(&m->scratch, m->model, &m->found);
    bool are_contested = results_need_numbers(m);
    EACH (output, open)
        s->is_in_doubt[(*output)->id] |= are_contested;
}

// An exporter numbers each operator's values in order. So where two exports part, the names stay
// shifted to the end, and the last few are enough to test, whatever the model's depth.
static void doubt_last_names(ContentSearch *s)
{
    Matcher *m = s->m;
    size_t strays = 0;
    EACH (claim, m->claims)
        strays += !claim->home && !claim->result && !claim->is_input;
    Map tested = {0}; // by operator: how many
    for (size_t i = are_many_strays(m->capture, strays) ? m->model->graph->nodes.count : 0;
         i-- > 0;) {
        const Node *node = m->model->graph->nodes.items[i];
        const Key *key = node_result(node) ? m->found.by_value[node_result(node)->id] : NULL;
        if (!key || key->way != WAY_NAME)
            continue;
        size_t *count = map_get_or_new(&m->scratch, &tested, node->op, sizeof *count);
        s->is_in_doubt[key->value->id] |= ++*count <= MOST_NAMES_TESTED;
    }
}

// ---- Learning on one layer

// Its key without the numbers of its layers.
static const char *name_in_any_layer(Arena *arena, const Claim *claim)
{
    char *name = arena_string(arena, key_meant(claim->key)), *end = name;
    for (const char *c = name; *c;) {
        size_t digits = *c == '.' ? strspn(c + 1, DECIMAL_DIGITS) : 0;
        bool is_layer = digits && c[1 + digits] && strchr(".:@-(", c[1 + digits]);
        *end++ = *c;
        c += 1 + (is_layer ? digits : 0);
    }
    *end = '\0';
    return name;
}

// The value that is to the claim's module what the example's fit is to its own, or NULL.
static const Value *counterpart(const ContentSearch *s, const Claim *example, const Claim *claim)
{
    if (!example->fit || example->is_ambiguous || example->inside.count != claim->inside.count ||
        example->distance > SHARE_OF_REACH_TO_LEARN * s->reach)
        return NULL;
    for (size_t i = 0; i < claim->inside.count; i++) {
        const Value *value = claim->inside.items[i];
        if (example->inside.items[i] == example->fit && !s->at_home[value->id] &&
            same(value->producer->op, example->fit->producer->op) &&
            has_room_in(s->m, value, claim))
            return value;
    }
    return NULL;
}

static void learn_from_one_layer(ContentSearch s)
{
    Matcher *m = s.m;
    s.is_learning = true;
    s.is_in_doubt = NEW_ARRAY(&m->scratch, bool, m->model->value_count);
    Map first_by_name = {0};
    EACH (claim, m->claims) {
        if (!is_open(claim) || claim->home || claim->is_input || !claim->inside.count)
            continue;
        const char *name = name_in_any_layer(&m->scratch, claim);
        Claim *first = claim->example = map_get(&first_by_name, name);
        if (!first) {
            map_put(&m->scratch, &first_by_name, name, claim);
        } else if (!first->example) {
            first->example = first;
            PUSH(&m->scratch, s.homeless, first);
            EACH (value, first->inside)
                s.is_in_doubt[(*value)->id] |=
                    !s.at_home[(*value)->id] && has_room_in(m, *value, first);
        }
    }
    if (s.homeless.count)
        visit_graph(&s);
    EACH (claim, m->claims) {
        const Value *value = claim->example ? counterpart(&s, claim->example, claim) : NULL;
        if (value)
            matcher_place(m, claim->key, value, WAY_CONTENT);
    }
    EACH (example, s.homeless)
        (*example)->fit = NULL;
}

static void line_up_rivals(ContentSearch *s)
{
    Matcher *m = s->m;
    for (size_t i = m->claims.count; i-- > 0;) {
        Claim *claim = &m->claims.items[i];
        if (!is_open(claim) || !claim->home || m->found.by_value[claim->home->id])
            continue;
        claim->rival = s->at_home[claim->home->id];
        s->at_home[claim->home->id] = claim;
    }
}

void match_by_content(Matcher *m)
{
    size_t count = m->model->value_count;
    ContentSearch s = {m,
                       .at_home = NEW_ARRAY(&m->scratch, Claim *, count),
                       .origin = NEW_ARRAY(&m->scratch, const Value *, count),
                       .is_returned = NEW_ARRAY(&m->scratch, bool, count),
                       .is_in_doubt = NEW_ARRAY(&m->scratch, bool, count),
                       .reach = matcher_reach(m)};
    Values returned = model_returned(m->model);
    values_mark(&returned, s.is_returned);
    m->output_sketches = NEW_ARRAY(&m->scratch, const Sketch *, count);
    line_up_rivals(&s);
    learn_from_one_layer(s);
    find_doubts(&s, m->claims.count * m->model->graph->nodes.count <= MOST_PAIRS);
    doubt_last_names(&s);
    visit_graph(&s);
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
