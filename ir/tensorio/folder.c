// A folder is either one step, made of its files, or a series of numbered steps.
#include "ir/tensorio/format.h"
#include "ir/tensorio/test_data.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

static const char DIGITS[] = "0123456789";

typedef VEC(const char *) Paths;

typedef struct Listing {
    Paths files, steps, folders;
} Listing;

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return compare_naturally((*a)->d_name, (*b)->d_name);
}

bool is_step_name(const char *name, bool is_folder)
{
    name += starts_with(name, TEST_DATA_STEP) ? strlen(TEST_DATA_STEP) : 0;
    return is_digit(name[0]) && same(name + strspn(name, DIGITS), is_folder ? "" : ".json");
}

// Most JSON that lies beside tensors is a configuration or an index.
bool is_tensor_file(const char *path)
{
    const TensorFormat *format = format_of_name(path);
    if (format != &POLYGRAPHY_FORMAT)
        return format != NULL;
    Arena scratch = {0};
    Bytes bytes;
    bool is_other = file_map(&scratch, path, &bytes, &(Error){0}) && !format->recognise(bytes);
    arena_free(&scratch);
    return !is_other;
}

static bool list_entries(TensorReader *r, const char *folder, Listing *listing, Error *error)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, by_name);
    if (count < 0)
        return FAIL(error, "%s: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name,
                   *path = path_join(r->arena, folder, arena_string(r->arena, name));
        if (is_step_name(name, path_is_folder(path)))
            PUSH(r->arena, listing->steps, path);
        else if (name[0] != '.' && is_tensor_file(path))
            PUSH(r->arena, listing->files, path);
        else if (name[0] != '.' && path_is_folder(path))
            PUSH(r->arena, listing->folders, path);
        free(entries[i]);
    }
    free(entries);
    return true;
}

static bool list_folder(TensorReader *r, const char *folder, Listing *listing)
{
    if (!list_entries(r, folder, listing, r->error))
        return false;
    EACH (path, listing->folders) {
        Listing inner = {0};
        if (list_entries(r, *path, &inner, &(Error){0}) && (inner.files.count || inner.steps.count))
            PUSH(r->arena, r->steps->unread, *path);
    }
    return true;
}

// MAX's hooks list the names there, one to a line.
static bool read_order(TensorReader *r, const char *folder)
{
    const char *path = path_join(r->arena, folder, "tensor_names.txt");
    Bytes bytes;
    if (!path_exists(path) || !file_map(r->arena, path, &bytes, r->error))
        return !r->error->failed;
    PUSH(r->arena, r->steps->files, path);
    bytes = bytes_without_bom(bytes);
    for (const char *line = arena_substring(r->arena, (const char *)bytes.start, bytes.size);
         *line;) {
        size_t length = strcspn(line, "\r\n"), kept = length;
        while (kept && strchr(" \t", line[kept - 1]))
            kept--;
        PUSH(r->arena, r->order, arena_substring(r->arena, line, kept));
        line += length + strspn(line + length, "\r\n \t");
    }
    return true;
}

static bool read_files(TensorReader *r, const char *folder, Paths files)
{
    if (!files.count)
        return FAIL(r->error, "%s: the folder has no file of tensors", folder);
    r->is_alone = files.count == 1;
    EACH (file, files)
        if (!reader_read_file(r, *file))
            return false;
    return read_order(r, folder);
}

static bool read_step(TensorReader *r, const char *series, const char *path)
{
    Listing listing = {0};
    if (!path_is_folder(path))
        return reader_read_file(r, path);
    return !reader_wants_step(r) || (list_folder(r, path, &listing) &&
                                     read_files(r, path, listing.files) && read_order(r, series));
}

bool reader_read_folder(TensorReader *r, const char *path)
{
    Listing listing = {0};
    if (!list_folder(r, path, &listing))
        return false;
    if (!listing.steps.count)
        return read_files(r, path, listing.files);
    r->is_series = true;
    EACH (file, listing.files)
        PUSH(r->arena, r->steps->unread, *file);
    EACH (step, listing.steps) {
        const char *number = strpbrk(after_last(*step, '/'), DIGITS);
        PUSH(r->arena, r->steps->numbers, strtoll(number, NULL, 10));
        r->step = r->steps->sets.count;
        if (!read_step(r, path, *step))
            return false;
        reader_finish_step(r);
    }
    return true;
}
