// An engine's own account of its steps: the token id and the position of each row, where each
// request's rows start, and which token each request goes on with.
//
// Ids and positions are lists of integers with an entry for each row. A name that says what a list
// is counts first. Without one, positions are known by counting up from 0, and ids by not counting.
#include "judge/requests/unpacker.h"

#include <strings.h>

#define POSITION_WORDS "pos"
#define ID_WORDS "token ids embed"
#define NOT_ID_WORDS "pos type slot mask req seq sampl next loc"
#define BOUNDARY_WORDS "start_loc cu_seq indptr seq_lens seqlens query_lens"
#define CHOICE_WORDS "sampled next_token"

enum { FEWEST_COUNTED = 3 }; // a mask or a list of types also has 0 and then 1

bool mentions(const char *name, const char *words)
{
    for (size_t length; (length = strcspn(words, " ")); words += length + (words[length] == ' '))
        for (const char *at = name; *at; at++)
            if (!strncasecmp(at, words, length))
                return true;
    return false;
}

bool is_integer_list(const Data *data)
{
    const View *view = &data->view;
    int64_t longest = 0;
    for (int axis = 0; axis < view->shape.rank; axis++)
        longest = MAX(longest, view->shape.dims[axis]);
    return data_is_readable(data) && !dtype_is_float(view->dtype) && view->dtype != DTYPE_BOOL &&
           longest && shape_count(&view->shape) == longest;
}

static int64_t count_of(const Data *data)
{
    return data ? shape_count(&data->view.shape) : 0;
}

static int64_t entry(const Data *list, int64_t i)
{
    return view_get(&list->view, i).i;
}

static int64_t *entries(Arena *arena, const Data *list)
{
    int64_t *all = NEW_ARRAY(arena, int64_t, (size_t)count_of(list));
    view_pack(&list->view, DTYPE_I64, all);
    return all;
}

static int by_rank_and_place(const void *a, const void *b)
{
    const KeySeries *x = *(KeySeries *const *)a, *y = *(KeySeries *const *)b;
    int by_rank = ORDER_OF(ranked_key(x->name).rank, ranked_key(y->name).rank);
    return by_rank ? by_rank : ORDER_OF(x->place, y->place);
}

static void list_keys(Unpacker *u)
{
    Map by_name = {0};
    size_t steps = u->capture->sets.count;
    for (size_t step = 0; step < steps; step++)
        EACH (tensor, u->capture->sets.items[step]->tensors) {
            KeySeries *key = map_get_or_new(u->arena, &by_name, tensor->name, sizeof *key);
            if (!key->name) {
                *key = (KeySeries){tensor->name, NEW_ARRAY(u->arena, const Data *, steps),
                                   u->keys.count};
                PUSH(u->arena, u->keys, key);
            }
            key->by_step[step] = tensor->data;
        }
    SORT(u->keys, by_rank_and_place);
}

// What the entries of a key look like, over all steps.
typedef struct Counting {
    int64_t entries;
    int64_t reach;             // it has counted from 0 up to here
    int64_t within;            // the entries that were not beyond the reach when they came
    int64_t pairs, near_pairs; // of neighbours, and of those that differ by 0 or 1
} Counting;

// It has no entries unless the key is a list of integers wherever it is.
static Counting counting_of(const Unpacker *u, const KeySeries *key)
{
    Counting c = {0};
    for (size_t step = 0; step < u->capture->sets.count; step++) {
        const Data *list = key->by_step[step];
        if (list && !is_integer_list(list))
            return (Counting){0};
        for (int64_t i = 0; i < count_of(list); i++, c.entries++) {
            int64_t number = entry(list, i);
            c.within += number >= 0 && number <= c.reach;
            c.reach += number == c.reach;
            c.pairs += i > 0;
            c.near_pairs += i > 0 && (uint64_t)number - (uint64_t)entry(list, i - 1) <= 1;
        }
    }
    return c;
}

static bool agree(const Unpacker *u, const KeySeries *a, const KeySeries *b, bool in_numbers)
{
    for (size_t step = 0; step < u->capture->sets.count; step++) {
        const Data *x = a->by_step[step], *y = b->by_step[step];
        if (count_of(x) != count_of(y))
            return false;
        for (int64_t i = 0; in_numbers && i < count_of(x); i++)
            if (entry(x, i) != entry(y, i))
                return false;
    }
    return true;
}

typedef enum Grounds { NO_GROUNDS, BY_ITS_NUMBERS, BY_ITS_WORD, BY_ITS_NAME } Grounds;

static Grounds grounds_for_ids(const Unpacker *u, const KeySeries *key, const KeySeries *positions)
{
    Counting c =
        key != positions && agree(u, key, positions, false) ? counting_of(u, key) : (Counting){0};
    if (!c.entries)
        return NO_GROUNDS;
    const char *name = u->map ? name_map_apply(u->arena, u->map, key->name) : key->name;
    if (same(after_last(ranked_key(name).name, '.'), u->inputs.ids->name))
        return BY_ITS_NAME;
    if (mentions(name, NOT_ID_WORDS))
        return NO_GROUNDS;
    // Slots in a cache count up, and the numbers of requests repeat.
    return mentions(name, ID_WORDS)     ? BY_ITS_WORD
           : 2 * c.near_pairs < c.pairs ? BY_ITS_NUMBERS
                                        : NO_GROUNDS;
}

static bool find_ids(Unpacker *u, const KeySeries *positions)
{
    Grounds best = NO_GROUNDS;
    EACH (key, u->keys) {
        Grounds grounds = grounds_for_ids(u, *key, positions);
        if (grounds > best) {
            best = grounds;
            u->ids = *key;
            u->rival_ids = NULL;
        } else if (grounds && grounds == best && !agree(u, *key, u->ids, true)) {
            u->rival_ids = *key;
        }
    }
    return best;
}

// Slots in a cache may count from 0 too, but do not start again, and so reach further.
static void find_ids_and_positions(Unpacker *u)
{
    Counting best = {0};
    bool best_is_named = false;
    EACH (key, u->keys) {
        Counting c = counting_of(u, *key);
        bool is_named = mentions((*key)->name, POSITION_WORDS),
             counts = c.reach >= FEWEST_COUNTED && 2 * c.within > c.entries,
             is_better = is_named != best_is_named ? is_named
                         : c.within != best.within ? c.within > best.within
                                                   : !u->positions || c.reach < best.reach;
        if (c.entries && (is_named || counts) && is_better && find_ids(u, *key)) {
            u->positions = *key;
            best = c;
            best_is_named = is_named;
        }
    }
    EACH (key, u->keys)
        if (u->ids && same(ranked_key((*key)->name).name, ranked_key(u->ids->name).name) &&
            !agree(u, *key, u->ids, true))
            u->rival_ids = *key;
}

typedef enum ListMeaning { AS_OFFSETS, AS_ROW_COUNTS, AS_LENGTHS, MEANING_COUNT } ListMeaning;

// Marks where each request starts if the list is read so. Returns the rows that they have, or 0 if
// the positions do not bear it out.
static int64_t read_boundaries(const PackedStep *step, const Data *list, ListMeaning meaning,
                               bool *starts)
{
    int64_t row = 0;
    if (meaning == AS_OFFSETS && entry(list, 0))
        return 0;
    for (int64_t i = meaning == AS_OFFSETS; i < count_of(list) && row < step->rows; i++) {
        int64_t number = entry(list, i), before = meaning == AS_OFFSETS   ? row
                                                  : meaning == AS_LENGTHS ? step->positions[row]
                                                                          : 0;
        if (number <= 0 || number == before) // the list is padded too
            break;
        if (before < 0 || number < before || number - before > step->rows - row)
            return 0;
        starts[row] = true;
        for (int64_t end = row + number - before; ++row < end;)
            if (step->positions[row] - 1 != step->positions[row - 1])
                return 0;
    }
    return row;
}

// Padding has a negative slot or position, or else is token 0 at position 0.
static void find_used_rows(Unpacker *u, PackedStep *step)
{
    int64_t bounded = 0;
    step->used = step->rows;
    EACH (tensor, step->set->tensors) {
        const Data *list = tensor->data;
        if (!is_integer_list(list))
            continue;
        if (count_of(list) == step->rows && mentions(tensor->name, "slot " POSITION_WORDS))
            while (step->used && entry(list, step->used - 1) < 0)
                step->used--;
        for (ListMeaning r = 0; r < MEANING_COUNT && mentions(tensor->name, BOUNDARY_WORDS); r++) {
            bool *starts = NEW_ARRAY(u->arena, bool, (size_t)step->rows);
            int64_t rows = read_boundaries(step, list, r, starts);
            step->starts = rows > bounded ? starts : step->starts;
            bounded = MAX(bounded, rows);
        }
    }
    step->used = bounded ? MIN(step->used, bounded) : step->used;
    while (!bounded && step->used && !step->ids[step->used - 1] && !step->positions[step->used - 1])
        step->used--;
}

static int64_t greatest_in_row(const View *logits, int64_t row, int64_t width)
{
    int64_t start = view_locate(logits, logits->shape.rank - 1, row), greatest = 0;
    double most = -INFINITY;
    for (int64_t i = 0; i < width; i++) {
        double logit = view_at(logits, start + i * logits->strides[logits->shape.rank - 1]).f;
        greatest = logit > most ? i : greatest;
        most = fmax(most, logit);
    }
    return greatest;
}

// The logits are as wide as the graph's first output. Of several, a name decides, or else the last.
static void find_choices(Unpacker *u, PackedStep *step)
{
    const Values *outputs = &u->model->graph->outputs;
    const Shape *output = outputs->count ? &outputs->items[0]->type.shape : &(Shape){0};
    Dim width = output->rank > 0 ? output->dims[output->rank - 1] : 0;
    const NamedTensor *logits = NULL, *sampled = NULL;
    EACH (tensor, step->set->tensors) {
        const View *view = &tensor->data->view;
        if (is_integer_list(tensor->data) && mentions(tensor->name, CHOICE_WORDS))
            sampled = tensor;
        if (data_is_readable(tensor->data) && dtype_is_float(view->dtype) && view->shape.rank > 1 &&
            width > 0 && view->shape.dims[view->shape.rank - 1] == width &&
            count_of(tensor->data) / width <= step->rows &&
            (!logits || mentions(tensor->name, "logit") || !mentions(logits->name, "logit")))
            logits = tensor;
    }
    if (sampled) {
        step->choice_count = count_of(sampled->data);
        step->choices = entries(u->arena, sampled->data);
    } else if (logits) {
        step->choice_count = count_of(logits->data) / width;
        step->choices = NEW_ARRAY(u->arena, int64_t, (size_t)step->choice_count);
        for (int64_t row = 0; row < step->choice_count; row++)
            step->choices[row] = greatest_in_row(&logits->data->view, row, width);
    }
    u->has_last_logits |= step->choice_count && step->choice_count < step->used;
}

bool read_bookkeeping(Unpacker *u)
{
    list_keys(u);
    find_ids_and_positions(u);
    for (size_t place = 0; u->positions && place < u->capture->sets.count; place++) {
        const Data *positions = u->positions->by_step[place];
        if (!positions)
            continue;
        PackedStep *step = NEW(u->arena, PackedStep);
        *step = (PackedStep){u->capture->sets.items[place], place,
                             entries(u->arena, u->ids->by_step[place]),
                             entries(u->arena, positions), count_of(positions)};
        for (int64_t row = 0; row < step->rows; row++) // so that no sum of them overflows
            step->positions[row] = MAX(-1, MIN(step->positions[row], MAX_ELEMENTS));
        find_used_rows(u, step);
        find_choices(u, step);
        PUSH(u->arena, u->steps, step);
    }
    return u->positions;
}
