// Another compiler's dumps have no index, so their order is read from the numbers in their names.
// One rule picks the number for the whole folder. No model in the folder is passed over in silence:
// one that is damaged, or has no place in the order, becomes a gap in the history.
#include "judge/history/numbered.h"

#include "ir/autodeploy/autodeploy.h"
#include "ir/base/entries.h"
#include "ir/base/extension.h"
#include "ir/load.h"

#include <ctype.h>

// Of two files with one stem, the earlier kind is taken.
static const char *const EXTENSIONS[] = {"onnx", "pt2", "json", "irl", "txt"};
static const char SEPARATORS[] = "_-. ";

enum { JSON_HEAD = 4096 }; // bytes; an exported program names its graph at the very start

typedef struct Candidate {
    const char *name, *stem;
    int kind;           // the place of its extension among EXTENSIONS
    const char *serial; // the 003 of 003_fuse, or NULL
    const char *number; // in `stem`, or NULL
} Candidate;

typedef VEC(Candidate) Candidates;

static const char *first_number(const char *stem)
{
    return strpbrk(stem, DECIMAL_DIGITS);
}

// Which of a name's numbers is the dump's. Of two rules that serve as many files, the earlier
// holds.
typedef enum Numbering { NUMBER_FIRST, NUMBER_LEADING, NUMBER_LONE, NUMBER_TRAILING } Numbering;

// A lone one touches no letter, as the 3 of fp16_3_conv2d.
static const char *number_in(const char *stem, Numbering rule)
{
    for (const char *at = stem; (at = first_number(at)); at += strspn(at, DECIMAL_DIGITS)) {
        uint8_t before = at == stem ? '\0' : (uint8_t)at[-1],
                after = (uint8_t)at[strspn(at, DECIMAL_DIGITS)];
        if (rule == NUMBER_FIRST || (rule == NUMBER_LEADING && !before) ||
            (rule == NUMBER_TRAILING && !after) ||
            (rule == NUMBER_LONE && !isalpha(before) && !isalpha(after)))
            return at;
    }
    return NULL;
}

// Other programs write .txt and .json files too, so for those the content decides.
static bool holds_a_graph(const History *history, const Candidate *file)
{
    if (!has_extension(file->name, "txt json"))
        return true;
    Arena scratch = {0};
    Bytes bytes;
    bool holds =
        file_map(&scratch, path_join(&scratch, history->folder, file->name), &bytes, &(Error){0}) &&
        (autodeploy_recognise(bytes) ||
         strstr(arena_substring(&scratch, (const char *)bytes.start, MIN(bytes.size, JSON_HEAD)),
                "\"graph_module\""));
    arena_free(&scratch);
    return holds;
}

// A file that holds no graph, yet fills a gap in a series of its kind, is a damaged dump. To pass
// over it in silence would lay its changes on the next pass.
static void add_damaged(Arena *arena, Candidates *dumps, const Candidates *others)
{
    Map serials = {0};
    bool has_series[COUNT_OF(EXTENSIONS)] = {0};
    EACH (file, *dumps)
        if (file->serial) {
            has_series[file->kind] = true;
            map_put(arena, &serials, file->serial, file);
        }
    EACH (file, *others)
        if (file->serial && has_series[file->kind] && !map_get(&serials, file->serial))
            PUSH(arena, *dumps, *file);
}

static Candidates find_candidates(History *history, EntryNames names)
{
    Arena *arena = &history->arena;
    Candidates dumps = {0}, others = {0};
    EACH (name, names)
        for (int kind = 0; kind < (int)COUNT_OF(EXTENSIONS); kind++) {
            if (**name == '.' || !has_extension(*name, EXTENSIONS[kind]))
                continue;
            size_t digits = strspn(*name, DECIMAL_DIGITS),
                   stem = (size_t)(strrchr(*name, '.') - *name);
            Candidate file = {*name, arena_substring(arena, *name, stem), kind};
            if (digits && file.stem[digits] == '_')
                file.serial = arena_substring(arena, *name, digits);
            Candidates *list = holds_a_graph(history, &file) ? &dumps : &others;
            PUSH(arena, *list, file);
        }
    add_damaged(arena, &dumps, &others);
    return dumps;
}

// What every numbered stem starts with, as resnet50_ in resnet50_7, says nothing of the order.
static size_t shared_prefix(const Candidates *files)
{
    const char *first = NULL;
    size_t length = 0;
    EACH (file, *files) {
        if (!first_number(file->stem))
            continue;
        if (!first) {
            first = file->stem;
            length = strlen(first);
        }
        while (strncmp(first, file->stem, length) != 0)
            length--;
    }
    while (length && is_digit(first[length - 1]))
        length--;
    return length;
}

// Returns how many files `rule` gives a number.
static size_t apply_rule(Candidates *files, size_t prefix, Numbering rule)
{
    size_t count = 0;
    EACH (file, *files) {
        file->number = first_number(file->stem) ? number_in(file->stem + prefix, rule) : NULL;
        count += file->number != NULL;
    }
    return count;
}

// A name may hold several numbers. One rule picks among them for the whole folder: the one that
// serves the most files, if that is over half.
static void choose_numbers(Candidates *files)
{
    Numbering best = NUMBER_FIRST;
    size_t prefix = shared_prefix(files), most = apply_rule(files, prefix, best) / 2;
    for (Numbering rule = NUMBER_LEADING; rule <= NUMBER_TRAILING; rule++) {
        size_t count = apply_rule(files, prefix, rule);
        best = count > most ? rule : best;
        most = MAX(most, count);
    }
    if (!apply_rule(files, prefix, best))
        apply_rule(files, 0, NUMBER_FIRST);
}

// By the value of each number in turn, however long it is.
static int compare_numbers(const char *a, const char *b)
{
    while (a && b) {
        a += strspn(a, "0");
        b += strspn(b, "0");
        size_t length = strspn(a, DECIMAL_DIGITS), other = strspn(b, DECIMAL_DIGITS);
        int order = length == other ? strncmp(a, b, length) : ORDER_OF(length, other);
        if (order)
            return order;
        a = first_number(a + length);
        b = first_number(b + length);
    }
    return (a != NULL) - (b != NULL);
}

static int compare_candidates(const void *first, const void *second)
{
    const Candidate *a = first, *b = second;
    int order = compare_numbers(a->number, b->number);
    order = order ? order : strcmp(a->stem, b->stem);
    return order ? order : a->kind - b->kind;
}

// What follows the number, or else what is before it.
static const char *pass_of(Arena *arena, const Candidate *file)
{
    const char *after = file->number + strspn(file->number, DECIMAL_DIGITS);
    after += strspn(after, SEPARATORS);
    size_t before = (size_t)(file->number - file->stem);
    while (before && strchr(SEPARATORS, file->stem[before - 1]))
        before--;
    return *after ? after : before ? arena_substring(arena, file->stem, before) : NULL;
}

static Model *load_named(History *history, const char *name)
{
    return model_load(path_join(&history->arena, history->folder, name), &(Error){0});
}

// A compiler's input or result often lies beside its dumps, and then adds nothing to them.
static bool repeats_an_end(History *history, size_t dump_count, const char *name)
{
    Model *model = load_named(history, name);
    const size_t ends[] = {dump_count - 1, 0};
    bool repeats = false;
    for (size_t i = 0; model && !repeats && i < COUNT_OF(ends); i++) {
        Model *end = load_named(history, history->steps.items[ends[i]].file);
        GraphDiff diff = {0};
        if (end)
            model_diff(end, model, &diff);
        repeats = end && !diff.changes.count && !diff.uncompared.count;
        diff_free(&diff);
        model_free(end);
    }
    model_free(model);
    return repeats;
}

bool list_numbered_dumps(History *history, const Warnings *warnings, Error *error)
{
    EntryNames names = {0};
    if (!folder_entries(&history->arena, history->folder, &names, error))
        return false;
    Candidates files = find_candidates(history, names);
    choose_numbers(&files);
    SORT(files, compare_candidates);
    VEC(const char *) left_out = {0};
    EACH (file, files) {
        if (file > files.items && same(file->stem, file[-1].stem))
            continue;
        if (file->number)
            PUSH(&history->arena, history->steps,
                 ((Step){.file = file->name, .pass = pass_of(&history->arena, file)}));
        else if (files.items[files.count - 1].number)
            PUSH(&history->arena, left_out, file->name);
    }
    size_t dump_count = history->steps.count;
    EACH (name, left_out) {
        warn(warnings, "%s is not numbered as the other dumps are, and is left out", *name);
        if (!repeats_an_end(history, dump_count, *name))
            PUSH(&history->arena, history->steps,
                 ((Step){.file = *name,
                         .has_no_place = true,
                         .state = STEP_UNREADABLE,
                         .text = "it is not numbered as the other dumps are"}));
    }
    return true;
}
