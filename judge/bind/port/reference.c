// Our own values for the search. Each is computed only when it is asked for, from the nearest keys
// that are placed, and is kept until one of those changes or the search has left it behind.
#include "judge/bind/binding.h"
#include "judge/bind/port/search.h"
#include "judge/score/settings.h"

#include <assert.h>

// The one tensor of floats that the node only rearranges or widens, or NULL.
static const Value *rearranged_by(const Matcher *m, const Node *node, const Value *result)
{
    const Value *only = NULL;
    if (!node_has_trait(node, TRAIT_MOVES) || !shape_is_static(&m->shapes[result->id]))
        return NULL;
    const Arg *typed = node_type_operand(node);
    EACH_OPERAND (operand, node) {
        const Shape *shape = operand->producer ? &m->shapes[operand->id] : &operand->type.shape;
        DType dtype = operand->type.dtype;
        if (dtype == DTYPE_BOOL && !operand->data)
            return NULL; // a mask
        if (!dtype_is_float(dtype) || !operand->producer || (typed && typed->value == operand) ||
            !shape_is_static(shape) || !shape_count(shape))
            continue;
        if (only || shape_count(shape) != shape_count(&m->shapes[result->id]) ||
            dtype_traits(result->type.dtype).bits < dtype_traits(dtype).bits)
            return NULL;
        only = operand;
    }
    return only;
}

static bool passes_activation(const PortSearch *s, const Node *node, const Value *operand)
{
    const Arg *typed = node_type_operand(node);
    if (!dtype_is_float(operand->type.dtype) || (typed && typed->value == operand))
        return false;
    return operand->producer ? site_of_value(s, operand)->is_activation
                             : !operand->data || node_has_trait(node, TRAIT_LOOKUP);
}

static void survey(PortSearch *s)
{
    const Matcher *m = s->m;
    const Nodes *nodes = &m->model->graph->nodes;
    bool *is_worked_on = NEW_ARRAY(s->arena, bool, m->model->value_count);
    for (size_t place = 0; place < nodes->count; place++) {
        const Node *node = nodes->items[place];
        EACH_RESULT (result, node) {
            const Value *moved = rearranged_by(m, node, result);
            PortSite *site = site_of_value(s, result);
            site->origin = moved ? site_of_value(s, moved)->origin : result;
            site->is_candidate =
                !moved && !whole_of_part(result) && !m->found.by_value[result->id] &&
                shape_is_static(&m->shapes[result->id]) && dtype_is_real(result->type.dtype);
            EACH_OPERAND (operand, node) {
                site_of_value(s, operand)->last_use = place;
                site->is_activation |= passes_activation(s, node, operand);
                if (site_of_value(s, operand)->origin && !moved && !whole_of_part(result))
                    is_worked_on[site_of_value(s, operand)->origin->id] = true;
            }
        }
    }
    Values returned = model_returned(m->model);
    EACH (output, returned) {
        const Value *origin = site_of_value(s, *output)->origin;
        if (!origin || is_worked_on[origin->id] || site_of_value(s, origin)->is_terminal)
            continue;
        site_of_value(s, origin)->is_terminal = true;
        PUSH(s->arena, s->terminals, (Value *)origin);
    }
}

void reference_open(PortSearch *s)
{
    Matcher *m = s->m;
    s->sites = NEW_ARRAY(s->arena, PortSite, m->model->value_count);
    s->tracer = tracer_for(s->arena, m->model);
    Settings settings = settings_of(m->capture, PRECISION_DECLARED);
    s->narrowest = narrowest_dtype(&settings);
    frame_open(&s->frame, m->model, m->backend, (Rules){.mode = MODE_VALUES});
    survey(s);
}

static void forget(PortSite *site)
{
    held_assign(&site->own, NULL);
    site->is_computed = false;
    site->wanted = NULL;
}

void release_before(PortSearch *s, size_t place)
{
    size_t kept = 0;
    EACH (value, s->computed) {
        PortSite *site = site_of_value(s, *value);
        if (site->last_use < place && place_of(s, *value) < place)
            forget(site);
        if (site->is_computed)
            s->computed.items[kept++] = *value;
    }
    s->computed.count = kept;
}

void reference_close(PortSearch *s)
{
    release_before(s, SIZE_MAX);
    frame_close(&s->frame);
}

static const Data *read_member(void *placement, const char *key, Error *error)
{
    (void)error;
    const Source *member = NULL;
    for (int i = 0; (member = member_of(placement, i)) && member->claim->key->name != key;)
        i++;
    assert(member);
    return member->claim->key->data;
}

// Our own value, with those rows replaced.
static const Data *with_rows(PortSearch *s, const Placement *p, const View *rows)
{
    const Wanted *own = own_value(s, p->value);
    if (!own || !dtype_is_float(rows->dtype))
        return NULL;
    const Data *whole = data_copy(s->arena, &own->view, DTYPE_F64);
    const View part = view_of_rows(whole->view, p->layout.rows);
    for (int64_t i = 0, count = shape_count(&part.shape); i < count; i++)
        ((double *)part.base)[view_locate(&part, part.shape.rank, i)] = view_get(rows, i).f;
    return whole;
}

static const Data *data_of(PortSearch *s, Placement *p)
{
    if (p->data)
        return p->data;
    BoundTensor bound;
    if (!binding_evaluate(s->arena, binding_of(s, s->arena, p),
                          (KeyReader){read_member, NULL, p, MAX_ELEMENTS}, &bound, &(Error){0}))
        return NULL;
    return p->data = p->layout.rows.count
                         ? with_rows(s, p, &bound.data->view)
                         : data_reshaped(s->arena, bound.data, &s->m->shapes[p->value->id]);
}

static bool is_given(const PortSearch *s, const Value *value)
{
    const Placement *placed = site_of_value(s, value)->placed;
    return s->m->found.by_value[value->id] || (placed && !placed->layout.rows.count);
}

static bool is_at_hand(void *search, const Value *value)
{
    return is_given(search, value) || site_of_value(search, value)->is_computed;
}

static void hold(PortSearch *s, const Value *value)
{
    const PortSite *site = site_of_value(s, value);
    const Data *data = site->placed ? data_of(s, site->placed) : NULL;
    if (data)
        frame_bind(&s->frame, value, &data->view, value->type.dtype);
    else if (s->m->found.by_value[value->id])
        matcher_bind(s->m, &s->frame, value);
    else
        frame_share(&s->frame, value, site->own);
}

static void compute(PortSearch *s, const Node *node)
{
    EACH_OPERAND (operand, node)
        hold(s, operand);
    frame_execute(&s->frame, node, &(Error){0});
    EACH_RESULT (result, node) {
        PortSite *site = site_of_value(s, result);
        forget(site);
        held_assign(&site->own, s->frame.held[result->id]);
        site->is_computed = true;
        PUSH(s->arena, s->computed, result);
    }
    frame_drop_finished(&s->frame, node, NULL);
}

static Wanted *new_wanted(PortSearch *s, const View *view)
{
    Wanted wanted = wanted_of(view);
    return arena_copy(s->arena, &wanted, sizeof wanted);
}

const Wanted *own_value(PortSearch *s, const Value *value)
{
    PortSite *site = site_of_value(s, value);
    if (!site->is_computed) {
        Arena scratch = {0};
        Ancestry needed = tracer_find(&s->tracer, &scratch, value, is_at_hand, s);
        EACH (node, needed.nodes)
            compute(s, *node);
        arena_free(&scratch);
    }
    View view;
    if (!site->wanted && site->own && site->own->kind == HOLDS_TENSOR &&
        shapes_equal(&site->own->value.view.shape, &s->m->shapes[value->id]) &&
        array_fetch(&site->own->value, &view, &(Error){0}))
        site->wanted = new_wanted(s, &view);
    return site->wanted;
}

const Wanted *taken_value(PortSearch *s, const Value *value)
{
    PortSite *site = site_of_value(s, value);
    const Data *data = site->taken ? NULL : data_of(s, site->placed);
    if (data)
        site->taken = new_wanted(s, &data->view);
    return site->taken;
}

void forget_after(PortSearch *s, const Value *value, bool has_changed_much)
{
    const Nodes *nodes = &s->m->model->graph->nodes;
    unsigned now = ++s->clock;
    site_of_value(s, value)->taken = NULL;
    site_of_value(s, value)->changed_at = site_of_value(s, value)->reached_at = now;
    for (size_t place = place_of(s, value) + 1; place < s->window.end; place++) {
        bool is_reached = false;
        EACH_OPERAND (operand, nodes->items[place])
            is_reached |= site_of_value(s, operand)->reached_at == now &&
                          (operand == value || !is_given(s, operand));
        if (!is_reached)
            continue;
        EACH_RESULT (result, nodes->items[place]) {
            PortSite *site = site_of_value(s, result);
            forget(site);
            site->reached_at = now;
            if (has_changed_much && !site->placed)
                site->changed_at = now;
            if (site->placed)
                site->placed->is_measured = false;
            if (site->placed && site->placed->layout.rows.count)
                site->placed->data = NULL;
        }
    }
}
