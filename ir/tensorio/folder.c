// A folder is one step made of its files, a series of numbered steps, or a capture for each rank.
// Ranks may hold steps, and steps may hold ranks.
#include "ir/tensorio/dump_layout.h"
#include "ir/tensorio/test_data.h"

// MAX's hooks list the names there, one to a line.
static bool read_order(TensorReader *r, const char *folder)
{
    const char *path = path_join(r->arena, folder, ORDER_FILE);
    Bytes bytes;
    if (!path_exists(path) || !file_map(r->arena, path, &bytes, r->error))
        return !r->error->failed;
    PUSH(r->arena, r->steps->files, path);
    for (char *rest = bytes_as_string(r->arena, bytes_without_bom(bytes)); *rest;)
        PUSH(r->arena, r->order, cut_blanks(cut_line(&rest)));
    return true;
}

// As in 0012_Qcur-0.npy. The files are in the order of those numbers.
static bool is_sequence(const FolderListing *listing)
{
    EACH (file, listing->files) {
        const char *name = after_last(*file, '/'), *rest = name + strspn(name, DECIMAL_DIGITS);
        if (rest == name || (*rest != '_' && *rest != '-') ||
            (file > listing->files.items && step_number_of(*file) == step_number_of(file[-1])))
            return false;
    }
    return true;
}

static bool read_files(TensorReader *r, const char *folder, const FolderListing *listing)
{
    if (!listing->files.count && listing->unread.count)
        return FAIL(r->error, "%s: the folder has no file of tensors. %s: %s", folder,
                    listing->unread.items[0].name, listing->unread.items[0].reason);
    if (!listing->files.count)
        return FAIL(r->error, "%s: the folder has no file of tensors", folder);
    const DumpLayout *layout = dump_layout_of(listing);
    if (layout)
        return reader_read_dump(r, layout, folder, listing);
    r->is_alone = listing->files.count == 1;
    EACH (file, listing->files)
        if (!reader_read_file(r, *file))
            return false;
    TensorSet *set = reader_set(r);
    set->in_execution_order = set->tensors.count == listing->files.count && is_sequence(listing);
    return read_order(r, folder);
}

static bool is_empty_folder(const char *path)
{
    Arena scratch = {0};
    FolderListing listing = {0};
    bool is_empty = path_is_folder(path) && folder_list(&scratch, path, &listing, &(Error){0}) &&
                    !listing.files.count && !listing.steps.count && !listing.unread.count;
    arena_free(&scratch);
    return is_empty;
}

// Without a rank 0, other tensors beside the ranks are what the folder is about.
static bool is_of_ranks(const TensorReader *r, const FolderListing *listing)
{
    bool has_first = false, has_any = false, has_others = listing->steps.count;
    EACH (path, listing->ranks) {
        bool has_tensors = !is_empty_folder(*path);
        has_any |= has_tensors;
        has_first |= has_tensors && rank_number_of(*path) == 0;
    }
    EACH (file, listing->files)
        has_others |= rank_number_of(*file) == NO_RANK;
    return !r->is_of_one_rank && (has_first || (has_any && !has_others));
}

static bool read_ranks(TensorReader *r, const char *folder, const FolderListing *listing)
{
    Omissions *omissions = &r->steps->omissions;
    EACH (unread, listing->unread)
        if (rank_number_of(unread->name) == NO_RANK)
            omit(r->arena, omissions, unread->name, unread->reason);
    EACH (file, listing->files)
        if (rank_number_of(*file) == NO_RANK)
            omit(r->arena, omissions, *file, NOT_READ_WITH_FOLDER);
    EACH (step, listing->steps)
        omit(r->arena, omissions, *step, NOT_READ_WITH_FOLDER);
    RankCaptures ranks = {0};
    EACH (path, listing->ranks) {
        if (is_empty_folder(*path)) {
            omit(r->arena, omissions, *path, "this rank has no file of tensors");
            continue;
        }
        TensorReader inner = reader_of_rank(r, *path);
        if (!reader_read_all(&inner))
            return false;
        PUSH(r->arena, ranks, ((RankCapture){rank_number_of(*path), *path, inner.steps}));
    }
    return reader_join_ranks(r, folder, ranks);
}

static bool read_step_folder(TensorReader *r, const char *series, const char *path)
{
    FolderListing listing = {0};
    if (!folder_list(r->arena, path, &listing, r->error))
        return false;
    if (is_of_ranks(r, &listing))
        return read_ranks(r, path, &listing);
    omit_all(r->arena, &r->steps->omissions, &listing.unread);
    EACH (inner, listing.steps)
        omit(r->arena, &r->steps->omissions, *inner, NOT_READ_WITH_FOLDER);
    return read_files(r, path, &listing) && read_order(r, series);
}

static bool read_step(TensorReader *r, const char *series, const char *path)
{
    if (!path_is_folder(path))
        return reader_read_file(r, path);
    if (!reader_wants_step(r))
        return true;
    // Whatever numbers its ranks or files may give the step, it is the one that is wanted.
    const TensorHints *hints = r->hints;
    TensorHints within = *hints;
    within.has_step = false;
    r->hints = &within;
    bool read = read_step_folder(r, series, path);
    r->hints = hints;
    return read;
}

static bool share_a_key(const char *first, const char *second)
{
    TensorSet a = {0}, b = {0};
    bool share = false;
    if (tensor_set_load(&a, first, &(Error){0}) && tensor_set_load(&b, second, &(Error){0}))
        EACH (tensor, a.tensors)
            share |= tensor_set_find(&b, tensor->name) != NULL;
    tensor_set_free(&a);
    tensor_set_free(&b);
    return share;
}

// 0.safetensors, 1.safetensors and so on are steps, unless their keys differ as those of shards do.
// Our own shards have leading zeros.
static bool has_file_for_each_step(Arena *arena, const FolderListing *listing)
{
    EACH (file, listing->files) {
        const char *name = after_last(*file, '/');
        if (!is_digit(*name) ||
            !same(name, arena_format(arena, "%lld.safetensors", step_number_of(name))))
            return false;
    }
    return listing->files.count < 2 ||
           share_a_key(listing->files.items[0], listing->files.items[1]);
}

// A run that is stopped as it begins a step leaves one. If all are empty, reading one says so.
static void omit_empty_steps(TensorReader *r, FolderListing *listing)
{
    size_t kept = 0, count = listing->steps.count;
    EACH (step, listing->steps)
        if (!is_empty_folder(*step) || (!kept && step == &listing->steps.items[count - 1]))
            listing->steps.items[kept++] = *step;
        else if (!r->hints->has_step)
            omit(r->arena, &r->steps->omissions, *step, "this step has no file of tensors");
    listing->steps.count = kept;
}

// What is in the folder is then the run before, which must not pass in its place, or only a part.
static void omit_unfinished_runs(TensorReader *r, const char *folder)
{
    const char *const kinds[] = {CAPTURE_KIND, RESULTS_KIND};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const char *later = output_folder_unfinished(r->arena, folder, kinds[i]);
        if (later)
            omit(r->arena, &r->steps->omissions, later,
                 "it is a later run that did not end well, and was not read; run that again, or "
                 "remove this folder to go back to the one before");
    }
}

bool reader_read_folder(TensorReader *r, const char *path)
{
    FolderListing listing = {0};
    if (!folder_list(r->arena, path, &listing, r->error))
        return false;
    omit_unfinished_runs(r, path);
    if (is_of_ranks(r, &listing))
        return read_ranks(r, path, &listing);
    omit_all(r->arena, &r->steps->omissions, &listing.unread);
    if (!listing.steps.count && has_file_for_each_step(r->arena, &listing)) {
        EACH (file, listing.files)
            PUSH(r->arena, listing.steps, *file);
        listing.files.count = 0;
    }
    if (!listing.steps.count)
        return read_files(r, path, &listing);
    r->steps->is_series = true;
    omit_empty_steps(r, &listing);
    EACH (file, listing.files)
        omit(r->arena, &r->steps->omissions, *file, NOT_READ_WITH_FOLDER);
    EACH (step, listing.steps) {
        long long number = step_number_of(*step);
        if (number > INT64_MAX / 2)
            return FAIL(r->error, "%s: this number is too large for a step", *step);
        if (step > listing.steps.items && number == step_number_of(step[-1]))
            return FAIL(r->error, "%s and %s are both step %lld; move one away", step[-1], *step,
                        number);
        r->step = r->steps->sets.count;
        // A file of Polygraphy's may have held several steps, and so have used this number up.
        TensorSet *set = reader_set(r);
        set->step = MAX(set->step, number);
        if (!read_step(r, path, *step))
            return false;
        reader_finish_step(r);
    }
    return true;
}
