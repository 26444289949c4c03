// The graph's inputs for one prefill of a request: its token ids, and if the graph takes them,
// positions that count from 0, a mask of ones and empty caches.
//
// The positions are not the engine's, so that a wrong one shows in what was computed from it.
#include "ir/signature.h"
#include "judge/requests/unpacker.h"

#include <inttypes.h>

// The axis along which it grows, or -1 if it is no cache that can be empty.
static int cache_axis(const Value *input)
{
    const Shape *shape = &input->type.shape;
    int axis = -1;
    for (int i = 1; i < shape->rank; i++)
        if (!dim_is_known(shape->dims[i]) || !shape->dims[i]) {
            if (axis > 0)
                return -1;
            axis = i;
        }
    return shape->rank > 2 && dtype_is_float(input->type.dtype) ? axis : -1;
}

static bool take_role(const Value **role, const Value *input)
{
    int rank = input->type.shape.rank;
    bool fits = !*role && input->type.dtype && (rank == 1 || rank == 2);
    *role = fits ? input : *role;
    return fits;
}

static bool find_role(Arena *arena, Value *input, TokenInputs *inputs)
{
    if (mentions(input->name, "mask"))
        return take_role(&inputs->mask, input);
    if (mentions(input->name, "pos"))
        return take_role(&inputs->positions, input);
    if (cache_axis(input) < 0)
        return !dtype_is_float(input->type.dtype) && !mentions(input->name, "type") &&
               take_role(&inputs->ids, input);
    PUSH(arena, inputs->caches, input);
    return true;
}

bool find_token_inputs(Arena *arena, const Model *model, TokenInputs *inputs)
{
    EACH (input, model->graph->inputs)
        if (!(*input)->data && !find_role(arena, *input, inputs))
            inputs->other = *input;
    if (!inputs->ids)
        return false;
    const Shape *shape = &inputs->ids->type.shape;
    Dim length = shape->dims[shape->rank - 1];
    const SizeRange *range = dim_is_known(length) ? NULL : model_size_range(model, length);
    inputs->batch = shape->rank == 1 ? 0 : dim_is_known(shape->dims[0]) ? shape->dims[0] : 1;
    inputs->is_fixed = dim_is_known(length);
    inputs->longest = inputs->is_fixed ? length : range ? range->most : INT64_MAX;
    return inputs->longest > 0;
}

int64_t *ids_of_request(Arena *arena, const PackedRequest *request)
{
    int64_t *ids = NEW_ARRAY(arena, int64_t, (size_t)request->length);
    EACH (segment, request->segments)
        memcpy(ids + (*segment)->token, (*segment)->home->ids + (*segment)->row,
               (size_t)(*segment)->count * sizeof *ids);
    return ids;
}

// Padding that comes first leaves the last token last, but only a graph that is told of it can
// take that. Padding that comes after the tokens does not reach them.
static void fit_to_graph(const Unpacker *u, PackedRequest *request, TensorSet *set)
{
    const TokenInputs *inputs = &u->inputs;
    request->judged = MIN(request->length, inputs->longest);
    request->padded = inputs->is_fixed ? inputs->longest : request->judged;
    request->padding = inputs->mask && inputs->positions ? request->padded - request->judged : 0;
    if (request->judged < request->length || request->padding + request->judged < request->padded)
        omit(&set->arena, &set->omissions,
             arena_format(&set->arena, "request %" PRId64, request->number),
             arena_format(
                 &set->arena,
                 "it has %" PRId64 " tokens and the graph takes %" PRId64 ", so %s not "
                 "judged; export it with a dynamic length, as irlens capture --pipeline does",
                 request->length, inputs->longest,
                 request->judged < request->length ? "the rest were" : "its logits were"));
}

// Under the user's key, if the map has a rule for it.
static void add_list(const Unpacker *u, const Value *input, const KeySeries *key,
                     const PackedRequest *request, const int64_t *list, TensorSet *set)
{
    if (!input)
        return;
    View view = {list, DTYPE_I64, {1, {request->padded}}, .strides = {1}};
    if (input->type.shape.rank == 2)
        view = (View){
            list, DTYPE_I64, {2, {MAX(u->inputs.batch, 1), request->padded}}, .strides = {0, 1}};
    bool is_mapped =
        key && u->map && same(name_map_apply(u->arena, u->map, key->name), input->name);
    tensor_set_add(set, is_mapped ? key->name : input->name,
                   data_copy(&set->arena, &view, input->type.dtype));
}

void add_request_inputs(const Unpacker *u, PackedRequest *request, TensorSet *set)
{
    fit_to_graph(u, request, set);
    Arena scratch = {0};
    const int64_t *own = ids_of_request(&scratch, request);
    int64_t *ids = NEW_ARRAY(&scratch, int64_t, (size_t)request->padded),
            *positions = NEW_ARRAY(&scratch, int64_t, (size_t)request->padded),
            *mask = NEW_ARRAY(&scratch, int64_t, (size_t)request->padded);
    for (int64_t token = 0; token < request->judged; token++) {
        ids[request->padding + token] = own[token];
        positions[request->padding + token] = token;
        mask[request->padding + token] = 1;
    }
    add_list(u, u->inputs.ids, u->ids, request, ids, set);
    add_list(u, u->inputs.positions, u->positions, request, positions, set);
    add_list(u, u->inputs.mask, NULL, request, mask, set);
    EACH (cache, u->inputs.caches) {
        Shape shape = (*cache)->type.shape;
        shape.dims[0] = dim_is_known(shape.dims[0]) ? shape.dims[0] : MAX(u->inputs.batch, 1);
        shape.dims[cache_axis(*cache)] = 0;
        tensor_set_add(set, (*cache)->name,
                       data_new(&set->arena, (*cache)->type.dtype, &shape, &(void *){NULL}));
    }
    arena_free(&scratch);
}
