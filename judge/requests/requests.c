// Decides whether a capture is to be unpacked, and which of its requests are judged.
//
// A capture whose steps are runs of the graph itself is left as it is. Each such step can be held
// against the inputs that it really had, its caches included.
#include "ir/walk.h"
#include "judge/requests/unpacker.h"

#include <inttypes.h>

static bool describes_its_steps(const TensorSteps *capture)
{
    const Map *metadata = &capture->sets.items[0]->metadata;
    return map_get(metadata, "dialect") || map_get(metadata, "carry");
}

// Its ids, if the step has every input of the graph.
static const Data *ids_if_all_inputs(const Unpacker *u, const TensorSet *step)
{
    TensorSet *all = NEW(u->arena, TensorSet);
    arena_own(u->arena, &all->arena);
    EACH (tensor, step->tensors)
        tensor_set_add(all, u->map ? name_map_apply(u->arena, u->map, tensor->name) : tensor->name,
                       tensor->data);
    const Data *as_stored = tensor_set_find(all, u->inputs.ids->name);
    match_given_inputs(u->model, all);
    EACH (input, u->model->graph->inputs)
        if (!(*input)->data && !tensor_set_find(all, (*input)->name))
            return NULL;
    return as_stored ? as_stored : u->ids->by_step[u->steps.items[0]->place];
}

static bool has_same_ids(const Unpacker *u, const TensorSteps *given)
{
    if (given->sets.count != u->capture->sets.count)
        return false;
    EACH (step, u->steps) {
        const Data *ids = tensor_set_find(given->sets.items[(*step)->place], u->inputs.ids->name);
        if (!ids || !data_is_readable(ids) || shape_count(&ids->view.shape) != (*step)->rows)
            return false;
        for (int64_t row = 0; row < (*step)->rows; row++)
            if (view_get(&ids->view, row).i != (*step)->ids[row])
                return false;
    }
    return true;
}

// The graph computes such a list too, so it is no engine's account of its rows.
static bool names_a_result(const Model *model, const KeySeries *key)
{
    EACH_VALUE (value, model->graph)
        if (value->producer && (same(value->name, key->name) || same(value->label, key->name)))
            return true;
    return false;
}

static bool are_runs_of_graph(const Unpacker *u, const TensorSteps *given)
{
    const TokenInputs *inputs = &u->inputs;
    bool shares = false, goes_on = false;
    EACH (step, u->steps) {
        shares |= (*step)->segments.count != 1 || (*step)->used < (*step)->rows;
        EACH (segment, (*step)->segments)
            goes_on |= (*segment)->token > 0;
    }
    if (given)
        return inputs->other || (!shares && !goes_on) ||
               (has_same_ids(u, given) && (inputs->caches.count || !goes_on));
    const Data *ids = ids_if_all_inputs(u, u->steps.items[0]->set);
    if (!ids)
        return inputs->other && !shares && !goes_on;
    // Positions that start again may be the graph's own business: it takes them, or a mask, or
    // nothing but their numbers says that they are positions.
    bool is_told = ids->view.shape.rank == inputs->ids->type.shape.rank &&
                   (inputs->positions || inputs->mask || !mentions(u->positions->name, "pos"));
    return inputs->other || inputs->caches.count || (!goes_on && (!shares || is_told));
}

static bool require_one_reading(const Unpacker *u, Error *error)
{
    const char *path = u->capture->path, *input = u->inputs.ids->name;
    if (u->inputs.other)
        return FAIL(error,
                    "%s: it holds packed requests, which cannot give the input '%s' of %s; export "
                    "the model with token ids as its only input",
                    path, u->inputs.other->name, u->model->path);
    const KeySeries *rival = u->rival_ids;
    if (rival && same(ranked_key(rival->name).name, ranked_key(u->ids->name).name))
        return FAIL(error,
                    "%s: '%s' and '%s' differ, so its ranks serve different requests; check each "
                    "rank's folder by itself",
                    path, u->ids->name, rival->name);
    return !rival || FAIL(error,
                          "%s: either '%s' or '%s' could be the token ids of its requests; say "
                          "which with --map, in a line such as: %s -> %s",
                          path, u->ids->name, rival->name, u->ids->name, input);
}

// Whether the request starts with the tokens that a row of the user's ids has under its mask.
static bool starts_with_row(const int64_t *own, int64_t length, const View *ids, const View *mask,
                            int64_t start, int64_t width)
{
    int64_t token = 0;
    for (int64_t i = start; i < start + width; i++)
        if ((!mask || cell_as_double(view_get(mask, i), mask->dtype) != 0) &&
            (token == length || own[token++] != view_get(ids, i).i))
            return false;
    return true;
}

static bool choose_requests(Unpacker *u, const TensorSteps *given, Error *error)
{
    const TensorSet *first = given->sets.items[0];
    const Data *ids = tensor_set_find(first, u->inputs.ids->name),
               *mask = u->inputs.mask ? tensor_set_find(first, u->inputs.mask->name) : NULL;
    int64_t count = ids && data_is_readable(ids) ? shape_count(&ids->view.shape) : 0;
    if (!count || !ids->view.shape.rank)
        return FAIL(error,
                    "%s: it has no '%s' to choose among the requests of %s; leave --inputs out",
                    given->path, u->inputs.ids->name, u->capture->path);
    bool has_mask = mask && data_is_readable(mask) && shape_count(&mask->view.shape) == count;
    int64_t width = ids->view.shape.dims[ids->view.shape.rank - 1];
    bool *is_met = NEW_ARRAY(u->arena, bool, (size_t)(count / width));
    PackedRequests chosen = {0};
    EACH (request, u->requests) {
        const int64_t *own = ids_of_request(u->arena, *request);
        bool is_chosen = false;
        for (int64_t row = 0; row < count / width; row++)
            if (starts_with_row(own, (*request)->length, &ids->view, has_mask ? &mask->view : NULL,
                                row * width, width))
                is_chosen = is_met[row] = true;
        if (is_chosen)
            PUSH(u->arena, chosen, *request);
    }
    for (int64_t row = 0; row < count / width; row++)
        if (!is_met[row])
            return FAIL(error,
                        "%s: no request in %s starts with the tokens of row %" PRId64
                        " of its '%s'; leave --inputs out, as the capture has its own",
                        given->path, u->capture->path, row, u->inputs.ids->name);
    u->requests = chosen;
    return true;
}

static PackedCapture *describe(const Unpacker *u)
{
    PackedCapture *packing = NEW(u->arena, PackedCapture);
    *packing = (PackedCapture){.ids_key = u->ids->name,
                               .positions_key = u->positions->name,
                               .steps = u->steps.count,
                               .request_count = u->requests.count};
    EACH (step, u->steps) {
        packing->padding_rows += (*step)->rows - (*step)->used;
        EACH (segment, (*step)->segments)
            *((*segment)->count == 1 && (*segment)->position ? &packing->decoding_rows
                                                             : &packing->prefill_rows) +=
                (*segment)->count;
    }
    EACH (key, u->keys)
        if (!(*key)->rows && *key != u->ids && *key != u->positions)
            PUSH(u->arena, packing->own_keys, (*key)->name);
    return packing;
}

static void omit_steps(const Unpacker *u, TensorSteps *capture)
{
    Omissions all = {0};
    tensor_steps_list_omissions(capture, u->arena, &all);
    for (size_t place = 0; place < capture->sets.count; place++)
        if (!u->positions->by_step[place])
            omit(u->arena, &all,
                 arena_format(u->arena, "step %" PRId64, capture->sets.items[place]->step),
                 "it has no token ids and positions, so its rows were not judged");
    capture->omissions = all;
}

static void add_request(const Unpacker *u, PackedRequest *request, TensorSteps *capture,
                        PackedCapture *packing)
{
    const Segment *first = request->segments.items[0];
    if (first->position) {
        omit(u->arena, &capture->omissions,
             arena_format(u->arena, "request %" PRId64, request->number),
             arena_format(u->arena,
                          "it starts at position %" PRId64 ", in row %" PRId64 " of step %" PRId64
                          ", and the capture lacks its tokens before that; capture from its first "
                          "step on, with prefix caching off",
                          first->position, first->row, first->step));
        return;
    }
    TensorSet *set = tensor_steps_add(capture);
    set->step = request->number;
    set->metadata = first->home->set->metadata;
    set->in_execution_order = first->home->set->in_execution_order;
    add_request_inputs(u, request, set);
    gather_rows(u, request, set);
    request->packing = packing;
    PUSH(u->arena, packing->requests, request);
}

bool unpack_requests(const Model *model, TensorSteps *capture, const TensorSteps *given,
                     const NameMap *map, const PackedCapture **packing, Error *error)
{
    Unpacker u = {&capture->arena, model, capture, map};
    if (describes_its_steps(capture) || !find_token_inputs(u.arena, model, &u.inputs) ||
        !read_bookkeeping(&u) || names_a_result(model, u.positions))
        return true;
    follow_requests(&u);
    if (!u.requests.count || are_runs_of_graph(&u, given))
        return true;
    find_row_axes(&u);
    PackedCapture *found = describe(&u);
    if (!require_one_reading(&u, error) || (given && !choose_requests(&u, given, error)))
        return false;
    omit_steps(&u, capture);
    capture->sets.count = 0;
    EACH (request, u.requests)
        add_request(&u, *request, capture, found);
    *packing = found;
    return found->requests.count ||
           FAIL(error,
                "%s: none of its requests starts in the steps that were read, and a token cannot "
                "be judged without those before it; check all steps from the prefill on",
                capture->path);
}
