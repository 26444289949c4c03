// Takes a request's rows out of each key, and joins those of all its steps.
//
// A key's axis of rows is the one that is as long as its step has tokens, or requests, while the
// other axes stay as they are. Rows that all lie in one step are a view of the capture.
#include "judge/requests/unpacker.h"

#define DOUBT_OF_AXIS                                                                        \
    "a tensor has two axes as long as its step has tokens, so its rows may have been taken " \
    "along the wrong one; capture a step of another length too"

static bool has_rows_along(const Unpacker *u, const KeySeries *key, int axis, bool of_tokens)
{
    const View *first = NULL;
    EACH (step, u->steps) {
        const Data *data = key->by_step[(*step)->place];
        if (!data || !(*step)->used)
            continue;
        first = first ? first : &data->view;
        Shape shape = data->view.shape;
        if (!data->view.base || data->view.dtype != first->dtype || axis >= shape.rank)
            return false;
        int64_t rows = shape.dims[axis];
        shape.dims[axis] = first->shape.dims[axis];
        if (!shapes_equal(&shape, &first->shape) ||
            (of_tokens ? rows != (*step)->rows && rows != (*step)->used : rows != (*step)->samples))
            return false;
    }
    return first;
}

static const View *example_of(const Unpacker *u, const KeySeries *key)
{
    EACH (step, u->steps)
        if (key->by_step[(*step)->place] && (*step)->used)
            return &key->by_step[(*step)->place]->view;
    return NULL;
}

// The last axis has the features, so it is tried last. A batch axis of 1 comes before the rows.
static void find_row_axis(Unpacker *u, KeySeries *key)
{
    const View *view = example_of(u, key);
    if (!view || (!dtype_is_float(view->dtype) && is_integer_list(&(Data){*view}) &&
                  (view->shape.rank == 1 || has_rows_along(u, key, view->shape.rank - 1, true))))
        return;
    int last = view->shape.rank - 1;
    for (int of_tokens = 1; of_tokens >= 0 && !key->rows; of_tokens--)
        for (int axis = 0; axis < last; axis++) {
            if (!has_rows_along(u, key, axis, of_tokens))
                continue;
            if (!key->rows || view->shape.dims[key->axis] == 1)
                key->axis = axis;
            else if (u->requests.count > 1)
                EACH (request, u->requests)
                    doubt_from(*request, 0, DOUBT_OF_AXIS);
            key->rows = of_tokens ? ROWS_OF_TOKENS : ROWS_OF_REQUESTS;
        }
    if (!key->rows && last >= 0 && has_rows_along(u, key, last, true)) {
        key->rows = ROWS_OF_TOKENS;
        key->axis = last;
    }
}

void find_row_axes(Unpacker *u)
{
    EACH (key, u->keys)
        find_row_axis(u, *key);
}

// Some neighbouring tokens of a request, in one key.
typedef struct Piece {
    View view;
    int64_t token, count;
} Piece;

typedef VEC(Piece) Pieces;

static Pieces pieces_of(Arena *arena, const KeySeries *key, const PackedRequest *request)
{
    Pieces pieces = {0};
    EACH (each, request->segments) {
        const Segment *segment = *each;
        const Data *data = key->by_step[segment->home->place];
        int64_t row = segment->row, token = segment->token, end = token + segment->count;
        if (key->rows == ROWS_OF_REQUESTS) {
            row = segment->sample;
            token = end - 1;
        }
        if (!data || row < 0 || token >= request->judged)
            continue;
        Piece piece = {data->view, token, MIN(end, request->judged) - token};
        piece.view.offset += row * piece.view.strides[key->axis];
        piece.view.shape.dims[key->axis] = piece.count;
        PUSH(arena, pieces, piece);
    }
    return pieces;
}

// Only a request's last tokens, or its first, are a part that a binding can name.
static Pieces at_an_end(Pieces all, const PackedRequest *request, bool may_be_last)
{
    size_t from = all.count, to = 0;
    for (int64_t end = request->judged;
         may_be_last && from && all.items[from - 1].token + all.items[from - 1].count == end;)
        end = all.items[--from].token;
    if (from < all.count)
        return (Pieces){all.items + from, all.count - from};
    for (int64_t start = 0; to < all.count && all.items[to].token == start;)
        start += all.items[to++].count;
    return (Pieces){all.items, to};
}

static View joined(Arena *arena, Pieces pieces, int axis)
{
    View first = pieces.items[0].view;
    if (pieces.count == 1)
        return first;
    const Piece *last = &pieces.items[pieces.count - 1];
    Shape shape = first.shape;
    shape.dims[axis] = last->token + last->count - pieces.items[0].token;
    void *elements = NULL;
    View whole = data_new(arena, first.dtype, &shape, &elements)->view;
    int bits = dtype_traits(first.dtype).bits;
    int64_t done = 0;
    for (int64_t outer = 0; outer < shape_span(&shape, 0, axis); outer++)
        EACH (piece, pieces) {
            View block = piece->view;
            block.offset = view_locate(&block, axis, outer);
            for (int before = 0; before < axis; before++)
                block.shape.dims[before] = 1;
            int64_t count = shape_count(&block.shape);
            if (bits % 8 == 0)
                view_pack(&block, block.dtype, (char *)elements + done * (bits / 8));
            for (int64_t i = 0; bits % 8 && i < count; i++)
                store_code(elements, done + i, bits,
                           load_code(block.base, view_locate(&block, shape.rank, i), bits));
            done += count;
        }
    return whole;
}

// A graph for a fixed batch is given the request in each of its places.
static View repeated(View view, int64_t batch, int row_axis)
{
    if (batch <= 1 || view.shape.rank == MAX_RANK)
        return view;
    if (!row_axis || view.shape.dims[0] != 1) {
        size_t size = (size_t)view.shape.rank++ * sizeof(int64_t);
        memmove(view.shape.dims + 1, view.shape.dims, size);
        memmove(view.strides + 1, view.strides, size);
    }
    view.shape.dims[0] = batch;
    view.strides[0] = 0;
    return view;
}

void gather_rows(const Unpacker *u, PackedRequest *request, TensorSet *set)
{
    bool ends_with_graph = request->padding + request->judged == request->padded;
    EACH (each, u->keys) {
        const KeySeries *key = *each;
        if (!key->rows)
            continue;
        Arena scratch = {0};
        Pieces all = pieces_of(&scratch, key, request),
               kept = at_an_end(all, request, ends_with_graph);
        // The logits of an unfinished prefill are thrown away.
        if (key->rows == ROWS_OF_TOKENS && kept.count < all.count)
            omit(&set->arena, &set->omissions, key->name,
                 "some steps lack it, and only its rows before or after those were judged");
        if (kept.count) {
            Data data = {
                repeated(joined(&set->arena, kept, key->axis), u->inputs.batch, key->axis)};
            tensor_set_add(set, key->name, arena_copy(&set->arena, &data, sizeof data));
        }
        if (key->rows == ROWS_OF_REQUESTS)
            request->sampled = MAX(request->sampled, (int64_t)kept.count);
        arena_free(&scratch);
    }
}
