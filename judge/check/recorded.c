// What a capture's metadata says of its run: a checksum of each weight, and where training mode
// made a difference. Neither makes a finding. Each explains one whose span it lies in.
// python/irlens/circumstances.py writes them.
#include "ir/base/json.h"
#include "judge/check/run.h"

enum { MOST_STRIPPED = 2 };      // the export may be of a wrapper or two, such as "model."
enum { MOST_ROUNDED = 1 << 27 }; // about a second, where all of a model has been cast

typedef enum Agreement { UNTESTED, UNKNOWN, AGREES, DIFFERS } Agreement;

// The keys at which something was done that only training does.
typedef struct Marks {
    size_t *count_by;  // by place: how many there are up to it
    bool *is_followed; // by value id: one comes next, and is no value of the graph
} Marks;

// The places of keys, in the order of execution, count from 1.
typedef struct Recorded {
    Map checksums;          // by the weight's path: [dtype, elements, checksum]
    bool has_folded_norm;   // the run had a batch norm that the graph has not
    Agreement *agreements;  // by value id
    size_t *places;         // likewise: of its first key
    const Key **keys_after; // likewise
    Marks draws, batch_norms;
    int64_t rounded; // elements of weights, so far
} Recorded;

static const char *without_wrapper(const char *path)
{
    return path && strchr(path, '.') ? strchr(path, '.') + 1 : NULL;
}

static void read_checksums(Inquiry *inquiry, Recorded *r)
{
    const cJSON *item = NULL,
                *all = json_parse_text(&inquiry->arena,
                                       map_get(&inquiry->check->capture->metadata, WEIGHTS_KEY));
    cJSON_ArrayForEach (item, all)
        if (item->string)
            map_put(&inquiry->arena, &r->checksums, item->string, item);
    Map in_graph = {0};
    EACH (weight, inquiry->check->model->graph->weights) {
        const char *path = (*weight)->label;
        for (int i = 0; path && i <= MOST_STRIPPED; i++, path = without_wrapper(path))
            map_put(&inquiry->arena, &in_graph, path, *weight);
    }
    EACH (entry, r->checksums)
        r->has_folded_norm |=
            ends_with(entry->key, "running_mean") && !map_get(&in_graph, entry->key);
}

static void read_order(Inquiry *inquiry, Recorded *r)
{
    const Value *latest = NULL;
    size_t place = 0;
    EACH (each, inquiry->report->matching.keys) {
        const Key *key = *each;
        place++;
        if (key->value && !r->places[key->value->id])
            r->places[key->value->id] = place;
        if (!key->value && key->way != WAY_PASS_THROUGH && latest && !r->keys_after[latest->id])
            r->keys_after[latest->id] = key;
        latest = key->value ? key->value : latest;
    }
}

static Marks marks_under(Inquiry *inquiry, const Recorded *r, const char *name)
{
    const Matching *matching = &inquiry->report->matching;
    Map listed = names_listed(&inquiry->arena, inquiry->check->capture, name);
    size_t values = inquiry->check->model->value_count;
    Marks marks = {NEW_ARRAY(&inquiry->arena, size_t, matching->keys.count + 1),
                   NEW_ARRAY(&inquiry->arena, bool, values)};
    for (size_t i = 0; i < matching->keys.count; i++)
        marks.count_by[i + 1] =
            marks.count_by[i] + (map_get(&listed, matching->keys.items[i]->name) != NULL);
    for (size_t id = 0; id < values; id++)
        marks.is_followed[id] = r->keys_after[id] && map_get(&listed, r->keys_after[id]->name);
    return marks;
}

static Recorded *recorded_of(Inquiry *inquiry)
{
    if (inquiry->recorded)
        return inquiry->recorded;
    Arena *arena = &inquiry->arena;
    size_t values = inquiry->check->model->value_count;
    Recorded *r = inquiry->recorded = NEW_ARRAY(arena, Recorded, 1);
    r->agreements = NEW_ARRAY(arena, Agreement, values);
    r->places = NEW_ARRAY(arena, size_t, values);
    r->keys_after = NEW_ARRAY(arena, const Key *, values);
    read_checksums(inquiry, r);
    read_order(inquiry, r);
    r->draws = marks_under(inquiry, r, DRAWS_KEY);
    r->batch_norms = marks_under(inquiry, r, BATCH_NORMS_KEY);
    return r;
}

const Key *key_after(Inquiry *inquiry, const Value *value)
{
    return recorded_of(inquiry)->keys_after[value->id];
}

static const cJSON *entry_at(const Recorded *r, const char *path)
{
    for (int i = 0; path && i <= MOST_STRIPPED; i++, path = without_wrapper(path))
        if (map_get(&r->checksums, path))
            return map_get(&r->checksums, path);
    return NULL;
}

// ONNX's exporters transpose a linear layer's matrix, and it then loses its name.
static const cJSON *entry_of(Inquiry *inquiry, const Recorded *r, const Value *weight,
                             const Node *reader)
{
    const cJSON *named = entry_at(r, weight->label);
    if (named || weight->data->view.shape.rank != 2 || !reader->scope ||
        !same(reader->scope->class_name, "Linear"))
        return named;
    return entry_at(r, arena_format(&inquiry->arena, "%s.weight", reader->scope->path));
}

// The sum of its elements' bits, which wraps at their width. No other layout changes it.
static int64_t checksum_of(const View *view, DType dtype)
{
    Arena scratch = {0};
    const void *codes = packed_elements(&scratch, *view, dtype).start;
    bool is_wide = dtype == DTYPE_F32;
    uint64_t sum = 0;
    for (int64_t i = 0, count = shape_count(&view->shape); i < count; i++)
        sum += is_wide ? load_code(codes, i, 32) : load_code(codes, i, 16);
    arena_free(&scratch);
    view_note_read(view);
    return (int64_t)(sum & (is_wide ? UINT32_MAX : UINT16_MAX));
}

// A model that was cast to fewer bits is rounded likewise. Of one that had more bits than the
// graph, nothing can be said.
static Agreement agreement_with(Recorded *r, const cJSON *entry, const View *view)
{
    const char *name = cJSON_GetStringValue(cJSON_GetArrayItem(entry, 0));
    DType dtype = name ? dtype_named(name) : 0;
    int64_t count = 0, checksum = 0;
    if ((dtype != DTYPE_F32 && dtype != DTYPE_F16 && dtype != DTYPE_BF16) ||
        (view->dtype != dtype && view->dtype != DTYPE_F32) ||
        !json_int(cJSON_GetArrayItem(entry, 1), &count) || count != shape_count(&view->shape) ||
        !json_int(cJSON_GetArrayItem(entry, 2), &checksum))
        return UNKNOWN;
    if (view->dtype != dtype && (r->rounded += count) > MOST_ROUNDED)
        return UNKNOWN;
    return checksum == checksum_of(view, dtype) ? AGREES : DIFFERS;
}

// An exporter folds a batch norm into the product before it, whose weights keep their names. A
// linear layer that is a span by itself, and whose own output was captured, has had none.
static bool may_hold_a_norm(const Recorded *r, const Suspect *s, const Node *reader)
{
    bool is_plain = s->span.nodes.count == 1 && !s->finding->key->follows_folded_work &&
                    reader->scope && same(reader->scope->class_name, "Linear") &&
                    same(s->finding->key->module, reader->scope->path);
    return r->has_folded_norm && !is_plain &&
           !(standing_of(s->span.replayer, node_result(reader))->lowerings & 1U << LOWERING_NORM);
}

// A port may keep a weight's name, and yet fold a gain into it.
Cause cause_from_checksums(Inquiry *inquiry, const Suspect *s)
{
    Recorded *r = recorded_of(inquiry);
    if (!r->checksums.count || s->finding->key->is_of_port)
        return (Cause){0};
    bool differs = false;
    EACH (node, s->span.nodes)
        EACH_OPERAND (weight, *node) {
            if (!weight->data || !data_is_readable(weight->data) || weight->folded ||
                standing_of(inquiry->replayer, weight)->captured)
                continue;
            Agreement *agreement = &r->agreements[weight->id];
            const cJSON *entry = entry_of(inquiry, r, weight, *node);
            if (*agreement == UNTESTED && entry)
                *agreement = agreement_with(r, entry, &weight->data->view);
            differs |= *agreement == DIFFERS && !may_hold_a_norm(r, s, *node);
        }
    if (!differs)
        return (Cause){0};
    return (Cause){CAUSE_RUN,
                   "The weights that it reads have changed: the capture's checksums of them are "
                   "not the graph's. " EXPORT_AGAIN};
}

bool checksums_agree(Inquiry *inquiry, const Suspect *s)
{
    EACH (weight, s->weights)
        if (recorded_of(inquiry)->agreements[(*weight)->id] != AGREES)
            return false;
    return true;
}

// It comes after the last of the span's sources, or else it has changed one of them.
static bool has_mark(const Recorded *r, const Marks *marks, const Suspect *s)
{
    size_t start = 0;
    EACH (source, s->sources) {
        if (marks->is_followed[(*source)->id])
            return true;
        start = MAX(start, r->places[(*source)->id]);
    }
    return marks->count_by[r->places[s->span.value->id]] > marks->count_by[start];
}

// Where the graph has the batch norm, a hypothesis can try the batch's statistics.
Cause cause_from_training_mode(Inquiry *inquiry, const Suspect *s)
{
    const Recorded *r = recorded_of(inquiry);
    if (has_mark(r, &r->draws, s))
        return (Cause){CAUSE_RUN, "The model was in training mode, and drew random numbers on the "
                                  "way to this value, as dropout does. " CALL_EVAL};
    if (r->has_folded_norm && has_mark(r, &r->batch_norms, s))
        return (Cause){CAUSE_RUN, "The model was in training mode, so a batch norm on the way to "
                                  "this value took the statistics of the batch. " CALL_EVAL};
    return (Cause){0};
}
