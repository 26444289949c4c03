// Holding each step's inputs against the step before it. A cache must be the tail of what that step
// gave, bit for bit, and positions must count on from its last. Neither involves rounding, so there
// is no budget. An input that fails is then compared with other steps and other caches, to say what
// went wrong. One that cannot be compared is unchecked.
#include "judge/check/walk.h"

#include "ir/base/json.h"

#include <inttypes.h>

enum { MOST_STEPS_BACK = 64 }; // in which a stale cache is looked for

typedef struct CachePair {
    const char *input, *output;
    int64_t axis; // of the tokens
    int64_t keep; // the entries that a sliding window needs, or INT64_MAX
} CachePair;

// What the metadata says of one step.
typedef struct Carry {
    int64_t step; // in the run; a capture may lack some
    VEC(CachePair) caches;
    const char *positions; // NULL if the graph takes none
} Carry;

// The last positions that were right, and how many tokens have come after them.
typedef struct Anchor {
    const View *positions;
    int64_t tokens_since;
} Anchor;

typedef struct Carrier {
    Arena scratch;
    const TensorSteps *steps;
    Map inputs; // the graph's, by name
    Anchor anchor;
    // Of the step in hand:
    size_t step;
    Carry carry;
    bool follows; // the step before it in the run is here too
    CheckReport *report;
} Carrier;

static bool read_pair(const cJSON *item, CachePair *pair)
{
    const cJSON *keep = json_get(item, "keep");
    *pair = (CachePair){json_string(item, "input"), json_string(item, "output"), 0, INT64_MAX};
    return pair->input && pair->output && json_int(json_get(item, "axis"), &pair->axis) &&
           pair->axis >= 0 &&
           (!keep || cJSON_IsNull(keep) || (json_int(keep, &pair->keep) && pair->keep >= 0));
}

static bool read_carry(Arena *arena, const char *text, Carry *carry, Error *error)
{
    const cJSON *root = json_parse(arena, (Bytes){(const uint8_t *)text, strlen(text)}, error);
    const cJSON *caches = json_get(root, "caches"), *positions = json_get(root, "positions");
    *carry = (Carry){.positions = json_string(root, "positions")};
    if (!json_int(json_get(root, "step"), &carry->step) || carry->step < 0 ||
        carry->step > INT32_MAX || !cJSON_IsArray(caches))
        return FAIL(error, "it needs a \"step\" and a list of \"caches\"");
    if (positions && !carry->positions && !cJSON_IsNull(positions))
        return FAIL(error, "its \"positions\" is not a name");
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, caches) {
        CachePair pair;
        if (!read_pair(item, &pair))
            return FAIL(error, "a cache needs an \"input\", an \"output\" and an \"axis\", and "
                               "its \"keep\" is a count");
        PUSH(arena, carry->caches, pair);
    }
    return true;
}

// What the user knows the step at that place by.
static size_t number_of(const Carrier *c, size_t step)
{
    return (size_t)c->steps->sets.items[step]->step;
}

// NULL if the step lacks it.
static const View *find(const Carrier *c, size_t step, const char *name)
{
    const Data *data = tensor_set_find(c->steps->sets.items[step], name);
    return data && data_is_readable(data) ? &data->view : NULL;
}

// Why the input cannot be held against what the last step has as `source`, or NULL.
static const char *obstacle(const Carrier *c, const char *input, const char *source)
{
    if (!c->follows)
        return "it comes from the step before, which is not among those being checked";
    if (!find(c, c->step, input))
        return "the capture lacks this input";
    if (!find(c, c->step - 1, source))
        return arena_format(&c->report->arena, "step %zu lacks '%s', which it comes from",
                            number_of(c, c->step - 1), source);
    return NULL;
}

static View entries_of(View cache, int64_t axis, int64_t first, int64_t count)
{
    cache.offset += first * cache.strides[axis];
    cache.shape.dims[axis] = count;
    return cache;
}

// Whether they differ at most in how many entries they have.
static bool are_alike(const View *a, const View *b, int64_t axis)
{
    if (!b || a->dtype != b->dtype || axis >= a->shape.rank)
        return false;
    Shape resized = a->shape;
    resized.dims[axis] = b->shape.dims[axis];
    return shapes_equal(&resized, &b->shape);
}

// Whether `cache` is the entries of `source` that come before its last `lag`.
static bool is_tail_of(const View *cache, const View *source, int64_t axis, int64_t lag)
{
    int64_t count = cache->shape.dims[axis], first = source->shape.dims[axis] - lag - count;
    return first >= 0 &&
           data_equal(&(Data){*cache}, &(Data){entries_of(*source, axis, first, count)});
}

static int64_t entries_needed(const CachePair *pair, const View *source)
{
    return MIN(pair->keep, source->shape.dims[pair->axis]);
}

// To keep more than a window needs does no harm, since the graph masks the rest.
static bool is_carried_from(const CachePair *pair, const View *cache, const View *source)
{
    return are_alike(cache, source, pair->axis) &&
           cache->shape.dims[pair->axis] >= entries_needed(pair, source) &&
           is_tail_of(cache, source, pair->axis, 0);
}

// NULL if it is no other output.
static const char *name_true_source(const Carrier *c, const CachePair *pair, const View *cache)
{
    Arena *arena = &c->report->arena;
    size_t last = c->step - 1;
    for (size_t back = 1; back <= MIN(last, MOST_STEPS_BACK); back++)
        if (is_carried_from(pair, cache, find(c, last - back, pair->output)))
            return arena_format(arena, "stale: it is what step %zu gave, and not step %zu",
                                number_of(c, last - back), number_of(c, last));
    EACH (other, c->carry.caches)
        if (is_carried_from(pair, cache, find(c, last, other->output)))
            return arena_format(arena, "swapped: it is what step %zu gave for '%s'",
                                number_of(c, last), other->input);
    return NULL;
}

static const char *describe_difference(const Carrier *c, int64_t axis, const View *cache,
                                       const View *source)
{
    int64_t count = cache->shape.dims[axis], skipped = source->shape.dims[axis] - count;
    int64_t differing = 0, first = 0;
    for (int64_t entry = count - 1; entry >= 0; entry--)
        if (!data_equal(&(Data){entries_of(*cache, axis, entry, 1)},
                        &(Data){entries_of(*source, axis, skipped + entry, 1)})) {
            differing++;
            first = entry;
        }
    return arena_format(&c->report->arena,
                        "changed: it differs from what step %zu gave in %" PRId64 " of its %" PRId64
                        " entries, first in entry %" PRId64,
                        number_of(c, c->step - 1), differing, count, first);
}

static const char *describe_cache(const Carrier *c, const CachePair *pair, const View *cache,
                                  const View *source)
{
    Arena *arena = &c->report->arena;
    size_t last = number_of(c, c->step - 1);
    if (!are_alike(cache, source, pair->axis))
        return arena_format(arena, "reshaped: step %zu gave %s", last,
                            shape_text(arena, NULL, &source->shape));
    const char *mistaken = name_true_source(c, pair, cache);
    if (mistaken)
        return mistaken;
    int64_t count = cache->shape.dims[pair->axis], given = source->shape.dims[pair->axis];
    int64_t needed = entries_needed(pair, source);
    if (count && is_tail_of(cache, source, pair->axis, 1))
        return arena_format(arena, "off by one: it lacks the newest entry that step %zu gave",
                            last);
    if (count < needed || count > given)
        return arena_format(arena,
                            "too %s: its length is %" PRId64 ", where step %zu gave %" PRId64
                            " entries and %" PRId64 " are needed",
                            count < needed ? "short" : "long", count, last, given, needed);
    return describe_difference(c, pair->axis, cache, source);
}

static void judge_cache(const Carrier *c, const CachePair *pair, Judgement *j)
{
    j->reason = obstacle(c, pair->input, pair->output);
    if (j->reason)
        return;
    const View *cache = find(c, c->step, pair->input), *source = find(c, c->step - 1, pair->output);
    if (cache->dtype != source->dtype)
        j->reason = "the step before has it in another dtype";
    else if (pair->axis >= cache->shape.rank)
        j->reason = "it lacks the axis that the metadata names";
    else if (!is_carried_from(pair, cache, source))
        j->cause = (Cause){CAUSE_CACHE, describe_cache(c, pair, cache, source)};
}

static int64_t row_length(const View *positions)
{
    return positions->shape.rank ? positions->shape.dims[positions->shape.rank - 1] : 1;
}

static bool can_follow(const View *positions, const View *last)
{
    int64_t count = shape_count(&positions->shape), last_count = shape_count(&last->shape);
    return !dtype_is_float(positions->dtype) && !dtype_is_float(last->dtype) && count &&
           last_count && count / row_length(positions) == last_count / row_length(last);
}

// NULL if each row counts on from the end of the anchor's.
static const char *describe_positions(Arena *arena, const View *positions, Anchor anchor)
{
    int64_t length = row_length(positions), last_length = row_length(anchor.positions);
    for (int64_t i = 0; i < shape_count(&positions->shape); i++) {
        int64_t row = i / length;
        // Unsigned, since a capture may hold any number.
        uint64_t end = view_get(anchor.positions, (row + 1) * last_length - 1).u;
        uint64_t due = end + (uint64_t)(anchor.tokens_since + i % length + 1);
        Cell found = view_get(positions, i);
        uint64_t distance = MIN(found.u - due, due - found.u);
        if (distance)
            return arena_format(
                arena, "off by %s: row %" PRId64 " has %" PRId64 " where %" PRId64 " comes next",
                distance == 1 ? "one" : arena_format(arena, "%" PRIu64, distance), row, found.i,
                (int64_t)due);
    }
    return NULL;
}

static void judge_positions(Carrier *c, const char *name, Judgement *j)
{
    Anchor anchor = c->anchor;
    c->anchor = (Anchor){0};
    j->reason = obstacle(c, name, name);
    if (j->reason)
        return;
    const View *positions = find(c, c->step, name), *last = find(c, c->step - 1, name);
    if (!can_follow(positions, last)) {
        j->reason = "it is not whole numbers in as many rows as the step before has";
        return;
    }
    anchor = anchor.positions ? anchor : (Anchor){last};
    const char *fault = describe_positions(&c->report->arena, positions, anchor);
    if (!fault)
        return;
    if (describe_positions(&c->scratch, positions, (Anchor){last}))
        j->cause = (Cause){CAUSE_POSITION, fault};
    else
        j->origin = j->value;
    c->anchor = (Anchor){anchor.positions, anchor.tokens_since + row_length(positions)};
}

// `pair` is NULL for the positions.
static bool judge_input(Carrier *c, const CachePair *pair, Error *error)
{
    const char *name = pair ? pair->input : c->carry.positions;
    const Value *input = map_get(&c->inputs, name);
    if (!input)
        return FAIL(error, "it names '%s', which is no input of the graph", name);
    const Data *data = tensor_set_find(c->steps->sets.items[c->step], name);
    Key key = {input->name, data, data, .way = WAY_NAME, .value = input};
    Judgement j = judgement_new(arena_copy(&c->report->arena, &key, sizeof key),
                                data ? data_type(data) : input->type);
    j.is_carried = true;
    if (pair)
        judge_cache(c, pair, &j);
    else
        judge_positions(c, name, &j);
    j.verdict = j.reason       ? VERDICT_UNCHECKED
                : j.cause.text ? VERDICT_WRONG
                : j.origin     ? VERDICT_INHERITED
                               : VERDICT_OK;
    if (j.verdict == VERDICT_WRONG)
        PUSH(&c->report->arena, j.span, (Value *)input);
    PUSH(&c->report->arena, c->report->values, j);
    c->report->counts[j.verdict]++;
    return true;
}

static bool judge_inputs(Carrier *c, Error *error)
{
    CheckReport *report = c->report, before = *report;
    report->values = (Judgements){0};
    if (c->carry.positions)
        judge_input(c, NULL, error);
    EACH (pair, c->carry.caches)
        judge_input(c, pair, error);
    EACH (j, before.values)
        PUSH(&report->arena, report->values, *j);
    return !error->failed;
}

// A step that says nothing of itself is taken to be like the one before, and to follow it as its
// number does.
static bool check_step(Carrier *c, Error *error)
{
    const char *text = map_get(&c->steps->sets.items[c->step]->metadata, "carry");
    int64_t next = c->carry.step + 1;
    c->carry.step += c->step ? (int64_t)(number_of(c, c->step) - number_of(c, c->step - 1)) : 1;
    if (text && !read_carry(&c->scratch, text, &c->carry, error))
        return false;
    c->follows = c->step > 0 && c->carry.step == next;
    if (c->carry.step > 0 && !c->report->mismatch)
        return judge_inputs(c, error);
    c->anchor = (Anchor){0};
    return true;
}

bool check_carried_inputs(const Model *model, const TensorSteps *steps, CheckReport *reports,
                          Error *error)
{
    Carrier c = {.steps = steps, .carry.step = -1};
    EACH (input, model->graph->inputs)
        map_put(&c.scratch, &c.inputs, (*input)->name, *input);
    for (; c.step < steps->sets.count && !error->failed; c.step++) {
        c.report = &reports[c.step];
        if (!check_step(&c, error))
            error_locate(error, "%s: step %zu: the metadata's \"carry\"", steps->path,
                         number_of(&c, c.step));
    }
    arena_free(&c.scratch);
    return !error->failed;
}
