// A capture of several ranks. Each rank is read as a capture by itself, and the ranks are then
// joined step by step, with the keys that capture_keys.h describes. A rank that is missing, from
// the whole or from one step, is an omission, and ranks that cannot be of one run are an error.
#include "ir/base/json.h"
#include "ir/tensorio/capture_keys.h"
#include "ir/tensorio/format.h"

#include <inttypes.h>

typedef struct Joining {
    TensorReader *r;
    const char *folder;
    RankCaptures ranks;
    bool has_prefixes; // false if rank 0 is all that there is
} Joining;

// That of the rank's first step which has not been joined yet, or NULL.
static const TensorSet *next_set(const RankCapture *rank)
{
    return rank->joined < rank->steps->sets.count ? rank->steps->sets.items[rank->joined] : NULL;
}

static const char *key_in(const Joining *j, const RankCapture *rank, const char *key)
{
    const char *recorded = recorded_key(key);
    return j->has_prefixes ? arena_format(j->r->arena, "%.*srank%d/%s", (int)(recorded - key), key,
                                          rank->number, recorded)
                           : key;
}

static void add_tensors(const Joining *j, const RankCapture *rank, const TensorSet *part)
{
    EACH (tensor, part->tensors) {
        if (tensor->data->key)
            tensor->data->key = key_in(j, rank, tensor->data->key);
        tensor_set_add(reader_set(j->r), key_in(j, rank, tensor->name), tensor->data);
    }
}

// Adds the rank's keys to those of the ranks before it.
static void extend_list(const Joining *j, const RankCapture *rank, const MapEntry *entry)
{
    Arena scratch = {0};
    const char *key = is_undisturbed(entry->key) ? key_in(j, rank, entry->key) : entry->key;
    const cJSON *earlier = json_parse_text(&scratch, map_get(&reader_set(j->r)->metadata, key)),
                *own = json_parse_text(&scratch, entry->value), *name = NULL;
    cJSON *list = json_add_array(json_new_document(&scratch), key);
    cJSON_ArrayForEach (name, earlier)
        json_add_string(list, NULL, name->valuestring);
    cJSON_ArrayForEach (name, own)
        if (cJSON_IsString(name))
            json_add_string(list, NULL, key_in(j, rank, name->valuestring));
    Text text = {0};
    json_print(&text, list, false);
    reader_add_metadata(j->r, key, text_finish(&text, &scratch));
    arena_free(&scratch);
}

// A rank names its model from its own folder.
static const char *graph_from_whole(const Joining *j, const RankCapture *rank, const char *name)
{
    Arena *arena = j->r->arena;
    const char *path = rank->steps->path,
               *folder = path_is_folder(path) ? path : path_folder(arena, path);
    return path_from(arena, j->r->steps->path,
                     path_absolute(arena, path_join(arena, folder, name)));
}

// One verdict is reached under one model and one choice of settings. Other things, such as the
// device, may well be each rank's own.
static bool must_agree(const char *key, const char *value)
{
    return word_index("true false", value) >= 0 ||
           word_index(AUTOCAST_DTYPE_KEY " " GRAPH_KEY " " DIGESTS_KEY, key) >= 0;
}

// The first rank to say a thing speaks for all. What another says otherwise goes under its prefix.
static void add_metadata(const Joining *j, const RankCapture *rank, const TensorSet *part)
{
    TensorSet *set = reader_set(j->r);
    EACH (entry, part->metadata) {
        const char *key = entry->key, *said = map_get(&set->metadata, key),
                   *value = same(key, GRAPH_KEY) ? graph_from_whole(j, rank, entry->value)
                                                 : entry->value;
        if (word_index("order " RANK_KEY " " SHARD_MARK_KEY, key) >= 0)
            continue;
        if (word_index(OUTPUTS_KEY " " NUMBERS_KEY, key) >= 0 || is_undisturbed(key)) {
            extend_list(j, rank, entry);
        } else if (!same(said, value)) {
            reader_add_metadata(j->r, said ? key_in(j, rank, key) : key, value);
            if (said && must_agree(key, value))
                omit(&set->arena, &set->omissions, rank->name,
                     arena_format(j->r->arena,
                                  "its metadata's \"%s\" is not that of the ranks before it, and "
                                  "was not applied",
                                  key));
        }
    }
}

static void join_step(const Joining *j, int64_t step)
{
    TensorSet *set = reader_set(j->r);
    set->step = MAX(set->step, step);
    set->in_execution_order = true;
    EACH (rank, j->ranks) {
        const TensorSet *part = next_set(rank);
        if (!part || part->step != step) {
            omit(&set->arena, &set->omissions, rank->name,
                 "this rank lacks a step that another has");
            continue;
        }
        rank->joined++;
        add_tensors(j, rank, part);
        add_metadata(j, rank, part);
        omit_all(&set->arena, &set->omissions, &part->omissions);
        set->in_execution_order &= part->in_execution_order;
    }
}

// Negative once all are joined.
static int64_t next_step(const Joining *j)
{
    int64_t step = -1;
    EACH (rank, j->ranks)
        if (next_set(rank) && (step < 0 || next_set(rank)->step < step))
            step = next_set(rank)->step;
    return step;
}

// Negative if it states none. Steps that were not asked for have no metadata.
static int64_t stated_by(const RankCapture *rank, const char *key)
{
    int64_t number = 0;
    EACH (set, rank->steps->sets) {
        const char *text = map_get(&(*set)->metadata, key);
        if (text && parse_int(text, &number))
            return number;
    }
    return -1;
}

// How many ranks the run had, as far as they tell.
static int64_t count_ranks(const Joining *j)
{
    int64_t count = 0;
    const RankCapture *witness = NULL;
    EACH (rank, j->ranks) {
        int64_t own = stated_by(rank, RANK_KEY), size = stated_by(rank, WORLD_SIZE_KEY);
        if (rank > j->ranks.items && rank->number == rank[-1].number)
            error_set(j->r->error, "%s and %s are both rank %d; move one away", rank[-1].name,
                      rank->name, rank->number);
        if (own >= 0 && own != rank->number)
            error_set(j->r->error, "%s: its metadata says that it is rank %" PRId64, rank->name,
                      own);
        if (size > 0 && witness && size != count)
            error_set(j->r->error,
                      "%s: it is of a run on %" PRId64 " rank%s, and %s of one on %" PRId64
                      "; remove the ranks of the earlier run",
                      rank->name, size, plural(size), witness->name, count);
        if (size > 0) {
            witness = rank;
            count = size;
        }
    }
    const RankCapture *last = &j->ranks.items[j->ranks.count - 1];
    if (witness && last->number >= count)
        error_set(j->r->error, "%s: it is not of the same run as %s, which had %" PRId64 " rank%s",
                  last->name, witness->name, count, plural(count));
    return MAX(count, last->number + 1);
}

// A rank that never began to capture has left what it had from the run before.
static void require_one_run(const Joining *j)
{
    const char *run = NULL, *witness = NULL;
    EACH (rank, j->ranks) {
        EACH (set, rank->steps->sets) {
            const char *own = map_get(&(*set)->metadata, RUN_KEY);
            if (own && run && !same(own, run))
                error_set(j->r->error,
                          "%s: it is of another run than %s; capture on every rank, equally often",
                          rank->name, witness);
            if (own) {
                run = own;
                witness = rank->name;
            }
        }
    }
}

// Those from `first` up to `end`.
static void omit_ranks(const Joining *j, int64_t first, int64_t end)
{
    Arena *arena = j->r->arena;
    if (first < end)
        omit(arena, &j->r->steps->omissions, j->folder,
             first + 1 == end
                 ? arena_format(arena, "its rank %" PRId64 " is missing", first)
                 : arena_format(arena, "its ranks %" PRId64 " to %" PRId64 " are missing", first,
                                end - 1));
}

static int by_number(const void *left, const void *right)
{
    const RankCapture *a = left, *b = right;
    return a->number != b->number ? ORDER_OF(a->number, b->number) : strcmp(a->name, b->name);
}

bool reader_join_ranks(TensorReader *r, const char *folder, RankCaptures ranks)
{
    SORT(ranks, by_number);
    Joining j = {r, folder, ranks};
    int64_t count = count_ranks(&j), expected = 0;
    require_one_run(&j);
    if (r->error->failed)
        return false;
    j.has_prefixes = count > 1;
    EACH (rank, ranks) {
        omit_ranks(&j, expected, rank->number);
        expected = rank->number + 1;
        omit_all(r->arena, &r->steps->omissions, &rank->steps->omissions);
        EACH (file, rank->steps->files)
            PUSH(r->arena, r->steps->files, *file);
        r->steps->is_series |= rank->steps->is_series;
    }
    omit_ranks(&j, expected, count);
    for (int64_t step = next_step(&j); step >= 0;) {
        join_step(&j, step);
        step = next_step(&j);
        r->step += step >= 0;
    }
    return true;
}
