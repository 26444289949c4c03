// Listing a folder of tensors. Each entry is sorted by its name, or failing that by its first
// bytes. Whatever may hold tensors and is not read becomes an omission, and so does a missing
// shard. So a folder that was read in part never passes for a whole one.
#include "ir/tensorio/listing.h"

#include "ir/base/entries.h"
#include "ir/base/extension.h"
#include "ir/tensorio/capture_keys.h"
#include "ir/tensorio/format.h"
#include "ir/tensorio/test_data.h"

#include <stdlib.h>
#include <strings.h>

enum {
    SNIFFED_BYTES = 4096, // enough to tell text from elements
    DEEPEST_SEARCH = 8,   // of folders within folders; it also ends a circle of links
};

// Binary files that often lie beside tensors, and hold none that a run produced.
static const char NO_TENSORS[] = "onnx ort pt2 png jpg jpeg gif pdf pyc so o a model";

bool is_step_name(const char *name, bool is_folder)
{
    name += starts_with(name, TEST_DATA_STEP) ? strlen(TEST_DATA_STEP) : 0;
    const char *rest = name + strspn(name, DECIMAL_DIGITS);
    return rest > name &&
           (is_folder ? !*rest : strrchr(name, '.') == rest && has_extension(rest, "json"));
}

long long step_number_of(const char *path)
{
    return strtoll(strpbrk(after_last(path, '/'), DECIMAL_DIGITS), NULL, 10);
}

// A file must be of a format that names its tensors. Otherwise its name is its tensor's.
int rank_number_of(const char *path)
{
    static const char *const WORDS[] = {"rank", "tp_rank", "pp_rank", "tp", "pp"};
    const char *name = after_last(path, '/');
    char sglangs[MOST_RANK_DIGITS + 1], end = 0;
    if (sscanf(name, "TP%*[0-9]_PP%*[0-9]_Rank%5[0-9]_pid%c", sglangs, &end) == 2 &&
        path_is_folder(path))
        return (int)strtol(sglangs, NULL, 10);
    for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
        if (strncasecmp(name, WORDS[i], strlen(WORDS[i])) != 0)
            continue;
        const char *digits = name + strlen(WORDS[i]);
        digits += *digits == '_' || *digits == '-';
        const char *rest = digits + strspn(digits, DECIMAL_DIGITS);
        if (rest > digits && rest - digits <= MOST_RANK_DIGITS &&
            (path_is_folder(path) ? !*rest : word_index(".safetensors .npz .pt .pth", rest) >= 0))
            return (int)strtol(digits, NULL, 10);
    }
    return NO_RANK;
}

// A pipe is not opened, as that might never return.
static bool sniff(Arena *scratch, const char *path, Bytes *bytes)
{
    return !path_is_stream(path) && file_map(scratch, path, bytes, &(Error){0});
}

// A name is believed, so that a damaged file is an error. But most JSON is a configuration or an
// index, and almost anything parses as a TensorProto.
bool is_tensor_file(const char *path)
{
    const TensorFormat *named = format_of_name(path);
    if (named && named != &POLYGRAPHY_FORMAT)
        return true;
    Arena scratch = {0};
    Bytes bytes;
    bool is_readable = sniff(&scratch, path, &bytes);
    const TensorFormat *found = is_readable ? format_of_content(bytes) : NULL;
    arena_free(&scratch);
    return is_readable ? found && found != &TENSOR_PROTO_FORMAT : named != NULL;
}

// Whether it is not text, or is text such as numpy.savetxt writes.
static bool looks_like_elements(Bytes bytes, bool is_named_as_text)
{
    bytes = bytes_without_bom(bytes);
    size_t numbers = 0;
    bool has_words = false;
    for (size_t i = 0, length = 0; i < MIN(bytes.size, SNIFFED_BYTES); i += length) {
        const char *at = (const char *)bytes.start + i;
        uint32_t code = 0;
        length = utf8_character(at, bytes.size - i, &code);
        if (!length || !*at)
            return !is_named_as_text;
        numbers += is_digit(*at) && (i == 0 || (!is_digit(at[-1]) && at[-1] != '.'));
        has_words |= !is_digit(*at) && !strchr("+-.eE,;[] \t\r\nnaNifI", *at);
    }
    return !has_words && numbers > 1;
}

// For a file in none of our formats. What is beside an ONNX model may be its external data, under
// any name.
static bool may_hold_tensors(const char *path, bool is_beside_onnx)
{
    if (has_extension(path, NO_TENSORS) || same(after_last(path, '/'), ORDER_FILE) ||
        path_is_stream(path))
        return false;
    Arena scratch = {0};
    Bytes bytes;
    bool may = has_extension(path, "csv tsv") || names_a_binary_format(path) ||
               !sniff(&scratch, path, &bytes) ||
               (!is_beside_onnx && looks_like_elements(bytes, names_a_text_format(path)));
    arena_free(&scratch);
    return may;
}

static int by_number(const void *left, const void *right)
{
    long long a = step_number_of(*(const char *const *)left),
              b = step_number_of(*(const char *const *)right);
    return ORDER_OF(a, b);
}

// Hugging Face names its shards model-00002-of-00004.safetensors.
static void note_missing_shards(Arena *arena, FolderListing *listing)
{
    static const char OF[] = "-of-";
    enum { WIDTH = 5 };
    Map seen = {0};
    EACH (file, listing->files) {
        const char *name = after_last(*file, '/'), *of = strstr(name, OF);
        if (!of || of - name < WIDTH || strspn(of - WIDTH, DECIMAL_DIGITS) != WIDTH ||
            strspn(of + strlen(OF), DECIMAL_DIGITS) != WIDTH)
            continue;
        int before = (int)(of - WIDTH - *file);
        if (map_put(arena, &seen, arena_format(arena, "%.*s%s", before, *file, of), name))
            continue;
        // The names are in order, so this is the first. Some writers count from 0.
        long first = MIN(strtol(of - WIDTH, NULL, 10), 1),
             count = strtol(of + strlen(OF), NULL, 10);
        for (long shard = first; shard < first + count; shard++) {
            const char *path = arena_format(arena, "%.*s%0*ld%s", before, *file, WIDTH, shard, of);
            if (!path_exists(path))
                omit(arena, &listing->unread, path, "this shard is missing");
        }
    }
}

static bool list_at_depth(Arena *arena, const char *folder, int depth, FolderListing *listing,
                          Error *error);

static bool holds_tensors(const char *folder, int depth)
{
    Arena scratch = {0};
    FolderListing inner = {0};
    bool holds = depth > DEEPEST_SEARCH ||
                 !list_at_depth(&scratch, folder, depth, &inner, &(Error){0}) ||
                 inner.files.count || inner.unread.count;
    arena_free(&scratch);
    return holds;
}

static bool list_at_depth(Arena *arena, const char *folder, int depth, FolderListing *listing,
                          Error *error)
{
    EntryNames paths = {0};
    if (!folder_entries(arena, folder, &paths, error))
        return false;
    bool has_onnx = false;
    EACH (path, paths) {
        *path = path_join(arena, folder, *path);
        has_onnx |= has_extension(*path, "onnx");
    }
    EACH (path, paths) {
        const char *name = after_last(*path, '/');
        bool is_folder = path_is_folder(*path);
        if (rank_number_of(*path) != NO_RANK)
            PUSH(arena, listing->ranks, *path);
        if (name[0] == '.') { // macOS keeps a file's attributes under its name after "._"
            if (!is_folder && !starts_with(name, "._") && format_of_name(name) &&
                is_tensor_file(*path))
                omit(arena, &listing->unread, *path, NOT_READ_WITH_FOLDER);
        } else if (!depth && is_step_name(name, is_folder)) {
            PUSH(arena, listing->steps, *path);
        } else if (is_folder) {
            if (holds_tensors(*path, depth + 1))
                omit(arena, &listing->unread, *path, NOT_READ_WITH_FOLDER);
        } else if (is_tensor_file(*path)) {
            PUSH(arena, listing->files, *path);
        } else if (may_hold_tensors(*path, has_onnx)) {
            omit(arena, &listing->unread, *path,
                 "it may hold tensors, but is in no format that irlens reads; raw elements need a "
                 "name that ends in .bin");
        }
        // Of a folder within the one that is read, one find is all that is asked.
        if (depth && (listing->files.count || listing->unread.count))
            return true;
    }
    note_missing_shards(arena, listing);
    SORT(listing->steps, by_number);
    return true;
}

bool folder_list(Arena *arena, const char *folder, FolderListing *listing, Error *error)
{
    return list_at_depth(arena, folder, 0, listing, error);
}
