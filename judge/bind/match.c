// The order of the ways of matching, and placing a key at a value.
#include "judge/bind/matcher.h"
#include "judge/score/settings.h"
#include "runtime/ops/operators.h"

const char *way_name(Way way)
{
#define X(id, name) name,
    static const char *const NAMES[] = {WAYS(X)};
#undef X
    return NAMES[way];
}

const Value *moved_by(const Node *node)
{
    return node_has_trait(node, TRAIT_MOVES) ? node_operand(node, 0) : NULL;
}

bool fits_but_for_batch(const Shape *captured, const Shape *wanted)
{
    if (!shape_is_static(wanted) || shape_count(captured) != shape_count(wanted))
        return false;
    // The shorter one's first axis may be several of the other's, merged.
    int shared = MIN(captured->rank, wanted->rank) - (captured->rank != wanted->rank);
    for (int back = 1; back <= shared; back++)
        if (captured->dims[captured->rank - back] != wanted->dims[wanted->rank - back])
            return false;
    return shared > 0 || captured->rank + wanted->rank <= 1 ||
           captured->dims[captured->rank - 1] == wanted->dims[wanted->rank - 1];
}

const Data *with_batch_axis_as_in(Arena *arena, const Data *data, const Shape *wanted)
{
    Shape shape = data->view.shape;
    if (wanted->rank == shape.rank + 1) {
        memmove(shape.dims + 1, shape.dims, (size_t)shape.rank++ * sizeof(Dim));
        shape.dims[0] = 1;
    } else if (shape.rank > 0 && wanted->rank == shape.rank - 1 && shape.dims[0] == 1) {
        memmove(shape.dims, shape.dims + 1, (size_t)--shape.rank * sizeof(Dim));
    }
    return shapes_conflict(&shape, wanted) ? data : data_reshaped(arena, data, &shape);
}

// A result's declared shape may be wrong, so only a computed one counts.
static const Data *shaped_for(Matcher *m, const Data *data, const Value *value)
{
    if (!value->producer)
        return with_batch_axis_as_in(m->arena, data, &value->type.shape);
    return m->shapes && fits_but_for_batch(&data->view.shape, &m->shapes[value->id])
               ? data_reshaped(m->arena, data, &m->shapes[value->id])
               : data;
}

void matcher_place(Matcher *m, Key *key, const Value *value, Way way)
{
    key->data = shaped_for(m, key->data, value);
    matcher_place_as_it_is(m, key, value, way);
}

void matcher_place_as_it_is(Matcher *m, Key *key, const Value *value, Way way)
{
    key->way = way;
    key->value = value;
    const Key **slot = &m->found.by_value[value->id];
    for (; *slot; slot = &((Key *)*slot)->next)
        if (data_equal((*slot)->data, key->data)) {
            PUSH(m->arena, ((Key *)*slot)->copies, key);
            return;
        }
    *slot = key;
}

void matcher_make_room(Matcher *m, size_t count)
{
    size_t now = m->found.value_count = m->model->value_count;
    m->found.by_value = memcpy(NEW_ARRAY(m->arena, const Key *, now),
                               (const void *)m->found.by_value, count * sizeof(Key *));
    m->shapes = memcpy(NEW_ARRAY(&m->scratch, Shape, now), m->shapes, count * sizeof(Shape));
}

void matcher_bind(const Matcher *m, Frame *frame, const Value *value)
{
    const Key *key = m->found.by_value[value->id];
    while (key && key->next)
        key = key->next;
    matcher_bind_key(frame, value, key);
}

void matcher_bind_key(Frame *frame, const Value *value, const Key *key)
{
    if (!key || !data_is_readable(key->data))
        return;
    const Held *computed = frame->held[value->id];
    const View *view =
        &(computed ? with_batch_axis_as_in(&frame->arena, key->data, &computed->value.view.shape)
                   : key->data)
             ->view;
    frame_bind(frame, value, view,
               computed && computed->kind == HOLDS_TENSOR ? computed->traits.dtype
               : value->type.dtype                        ? value->type.dtype
                                                          : view->dtype);
}

double matcher_reach(const Matcher *m)
{
    return fmax(sketch_reach(m->model),
                sketch_reach_in(settings_of(m->capture, PRECISION_DECLARED).autocast));
}

void matcher_find_shapes(Matcher *m)
{
    const Graph *graph = m->model->graph;
    Frame frame;
    frame_open(&frame, m->model, m->backend, (Rules){.mode = MODE_SHAPES});
    m->shapes = NEW_ARRAY(&m->scratch, Shape, m->model->value_count);
    EACH (input, graph->inputs)
        matcher_bind(m, &frame, *input);
    EACH (node, graph->nodes) {
        frame_execute(&frame, *node, &(Error){0});
        EACH_RESULT (result, *node) {
            const Held *held = frame.held[result->id];
            m->shapes[result->id] =
                held && held->kind == HOLDS_TENSOR ? held->value.view.shape : result->type.shape;
        }
        frame_leave_node(&frame, *node);
    }
    frame_close(&frame);
}

static void make_claims(Matcher *m)
{
    EACH (key, m->found.keys) {
        const Data *data = (*key)->data;
        bool is_complex = dtype_is_complex(data->view.dtype) && data->view.base;
        if ((*key)->way || !(is_complex || data_is_readable(data)))
            continue;
        View elements = is_complex ? view_as_pairs(data->view) : data->view;
        Claim claim = {*key, .sketch = sketch_of(&elements)};
        claim_parse(m, &claim);
        PUSH(&m->scratch, m->claims, claim);
    }
}

static void match_the_rest(Matcher *m, MatchOptions options)
{
    make_claims(m);
    if (!m->claims.count)
        return;
    match_inputs(m);
    matcher_find_shapes(m);
    find_homes(m);
    mark_results(m);
    if (options.port ? options.port == PORT_YES : is_port(m)) {
        m->found.is_port = true;
        m->found.mismatch = match_port(m) ? NULL : "no key is any value";
        return;
    }
    pair_results(m);
    find_leaders(m);
    match_by_content(m);
    place_results(m);
    explain_the_rest(m);
}

static void list_keys(Matcher *m)
{
    m->found.by_value = NEW_ARRAY(m->arena, const Key *, m->model->value_count);
    m->found.value_count = m->model->value_count;
    EACH (tensor, m->capture->tensors) {
        Key key = {tensor->name, tensor->data, tensor->data};
        if (is_undisturbed(key.name) && tensor_set_find(m->capture, recorded_key(key.name)))
            key.way = WAY_UNDISTURBED;
        PUSH(m->arena, m->found.keys, arena_copy(m->arena, &key, sizeof key));
    }
}

// No content is wrong for such a result, and none is right. If nothing reads it, it is of no
// account.
static void set_aside_unspecified(Matcher *m)
{
    bool *is_read = NEW_ARRAY(&m->scratch, bool, m->model->value_count);
    EACH_GRAPH_USE (use, m->model->graph)
        is_read[(*use)->id] = true;
    EACH (key, m->found.keys) {
        const Value *value = (*key)->value;
        if (!value || is_read[value->id] || !operators_is_unspecified(&m->operators, value))
            continue;
        m->found.by_value[value->id] = NULL;
        (*key)->value = NULL;
        (*key)->way = WAY_UNSPECIFIED;
    }
}

// Each stands for what the recorded run's key does, and has the same allowance for batch axes.
static void follow_recorded_keys(Matcher *m)
{
    Map by_name = {0};
    EACH (key, m->found.keys) {
        if ((*key)->way != WAY_UNDISTURBED)
            continue;
        if (!by_name.count)
            EACH (each, m->found.keys)
                map_put(&m->scratch, &by_name, (*each)->name, *each);
        const Key *twin = (*key)->twin = map_get(&by_name, recorded_key((*key)->name));
        (*key)->value = twin->value;
        if (shapes_equal(&(*key)->data->view.shape, &twin->stored->view.shape))
            (*key)->data = data_reshaped(m->arena, (*key)->data, &twin->data->view.shape);
    }
}

// The work that was folded into a weight may have been anywhere.
static void note_folded_work(Matching *found)
{
    bool has_any = found->counts[WAY_NONE] || found->counts[WAY_FUSED] || found->counts[WAY_FOLDED],
         follows = false;
    EACH (each, found->keys) {
        Key *key = *each;
        bool is_result = key->value && key->value->producer;
        key->is_of_port = found->is_port || found->counts[WAY_BOUND] || found->counts[WAY_MAP];
        key->follows_folded_work = is_result ? follows : has_any;
        follows = key->way == WAY_NONE || key->way == WAY_FUSED || key->way == WAY_FOLDED ||
                  (follows && !is_result);
    }
}

void match_given_inputs(const Model *model, TensorSet *inputs)
{
    bool lacks_one = false;
    EACH (input, model->graph->inputs)
        lacks_one |= !(*input)->data && !tensor_set_find(inputs, (*input)->name);
    if (!lacks_one)
        return;
    // Names alone are matched, which leaves the model as it is.
    Matcher m = {.arena = &inputs->arena, .model = (Model *)model, .capture = inputs};
    list_keys(&m);
    match_by_names(&m, (MatchOptions){0});
    make_claims(&m);
    match_inputs(&m);
    EACH (input, model->graph->inputs) {
        const Key *key = m.found.by_value[(*input)->id];
        if (key)
            tensor_set_add(inputs, (*input)->name, (Data *)key->data);
    }
    arena_free(&m.scratch);
}

Matching match_capture(Arena *arena, Model *model, const TensorSet *capture, MatchOptions options,
                       const Backend *backend)
{
    Matcher m = {.arena = arena, .model = model, .capture = capture, .backend = backend};
    m.error = &(Error){0};
    list_keys(&m);
    operators_index(&m.scratch, &m.operators);
    if (options.map && !match_by_map(&m, options.map)) {
        m.found.map_error = arena_string(arena, m.error->text);
    } else {
        match_by_names(&m, options);
        set_aside_unspecified(&m);
        match_the_rest(&m, options);
        matcher_list_bound(&m);
        follow_recorded_keys(&m);
    }
    EACH (key, m.partly_read)
        (*key)->way = WAY_NONE;
    EACH (key, m.found.keys)
        m.found.counts[(*key)->way]++;
    note_folded_work(&m.found);
    arena_free(&m.scratch);
    return m.found;
}
