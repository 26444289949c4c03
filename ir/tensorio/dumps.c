// Reads a folder in one of the layouts of dump_layout.h. Its files are sorted by rank, step and
// order, each rank's are read into steps, and the ranks are joined.
#include "ir/tensorio/dump_layout.h"

static const DumpLayout *const LAYOUTS[] = {&SGLANG_DUMPER_LAYOUT, &SGLANG_HOOK_LAYOUT,
                                            &TENSORRT_LLM_LAYOUT, &TRANSFORMERS_LAYOUT};

static bool place(Arena *arena, const DumpLayout *layout, const char *path, DumpFile *file)
{
    const char *name = after_last(path, '/');
    *file = (DumpFile){path, NO_RANK, .order = ""};
    return ends_with(name, layout->extension) &&
           layout->place(
               arena, arena_substring(arena, name, strlen(name) - strlen(layout->extension)), file);
}

const DumpLayout *dump_layout_of(const FolderListing *listing)
{
    Arena scratch = {0};
    const DumpLayout *found = NULL;
    EACH (path, listing->files)
        for (size_t i = 0; i < COUNT_OF(LAYOUTS) && !found; i++)
            found = place(&scratch, LAYOUTS[i], *path, &(DumpFile){0}) ? LAYOUTS[i] : NULL;
    arena_free(&scratch);
    return found;
}

static int by_place(const void *left, const void *right)
{
    const DumpFile *a = left, *b = right;
    return a->rank != b->rank   ? ORDER_OF(a->rank, b->rank)
           : a->step != b->step ? ORDER_OF(a->step, b->step)
                                : compare_naturally(a->order, b->order);
}

// A key that a step has already is of a later call, which is marked as in our own captures.
static const char *key_of_call(Arena *arena, Map *calls, const char *key)
{
    size_t *count = map_get_or_new(arena, calls, key, sizeof *count), call = (*count)++;
    int path = (int)strcspn(key, ":");
    return call ? arena_format(arena, "%.*s@%zu%s", path, key, call, key + path) : key;
}

static bool read_file(TensorReader *r, const DumpLayout *layout, const char *path, const char *key)
{
    r->entries = &(EntryKeys){key, layout->key_of_entry};
    bool read = reader_read_file(r, path);
    r->entries = NULL;
    return read;
}

// Only the files of SGLang's dumper hold more than their tensors.
bool reader_read_lone_file(TensorReader *r, const char *path)
{
    DumpFile file;
    return place(r->arena, &SGLANG_DUMPER_LAYOUT, path, &file)
               ? read_file(r, &SGLANG_DUMPER_LAYOUT, path, file.key)
               : reader_read_file(r, path);
}

static bool read_steps(TensorReader *r, const Dump *dump, const DumpLayout *layout,
                       const DumpFile *first, const DumpFile *end)
{
    Map calls = {0};
    r->steps->is_series |= dump->is_series;
    for (const DumpFile *file = first; file < end && !r->error->failed; file++) {
        if (file > first && file->step != file[-1].step) {
            r->step++;
            calls = (Map){0};
        }
        TensorSet *set = reader_set(r);
        set->step = MAX(set->step, file->step);
        set->in_execution_order = !dump->lacks_order;
        if (!file->key || (dump->is_series && !layout->mend && !reader_wants_step(r)))
            continue;
        read_file(r, layout, file->path, key_of_call(r->arena, &calls, file->key));
    }
    if (layout->mend)
        layout->mend(r->steps);
    return !r->error->failed;
}

static bool read_ranks(TensorReader *r, const Dump *dump, const DumpLayout *layout,
                       const char *folder)
{
    const DumpFile *first = dump->files.items, *end = first + dump->files.count;
    if (first->rank == NO_RANK || (r->is_of_one_rank && first->rank == end[-1].rank))
        return read_steps(r, dump, layout, first, end);
    RankCaptures ranks = {0};
    for (const DumpFile *next = first; first < end; first = next) {
        while (next < end && next->rank == first->rank)
            next++;
        TensorReader inner = reader_of_rank(r, folder);
        if (!read_steps(&inner, dump, layout, first, next))
            return false;
        PUSH(
            r->arena, ranks,
            ((RankCapture){first->rank, arena_format(r->arena, "%s (rank %d)", folder, first->rank),
                           inner.steps}));
    }
    return reader_join_ranks(r, folder, ranks);
}

bool reader_read_dump(TensorReader *r, const DumpLayout *layout, const char *folder,
                      const FolderListing *listing)
{
    Dump dump = {r->arena};
    EACH (path, listing->files) {
        DumpFile file;
        if (place(r->arena, layout, *path, &file))
            PUSH(r->arena, dump.files, file);
        else
            omit(r->arena, &r->steps->omissions, *path, NOT_READ_WITH_FOLDER);
    }
    if (!dump.files.count)
        return FAIL(r->error, "%s: it changed while it was being read", folder);
    SORT(dump.files, by_place);
    if (layout->arrange && !layout->arrange(&dump, r->error))
        return false;
    SORT(dump.files, by_place);
    EACH (file, dump.files) {
        if (file > dump.files.items && !by_place(file - 1, file))
            return FAIL(r->error,
                        "%s and %s have the same place in the run, so they are of two runs; dump "
                        "into an empty folder",
                        file[-1].path, file->path);
        dump.is_series |= file->step > 0;
    }
    return read_ranks(r, &dump, layout, folder);
}
