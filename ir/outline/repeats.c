// Numbered modules are tried first. A family of them is a repeat if most of its blocks are like the
// commonest, and otherwise each block is searched within. What lies between those repeats is left
// to periods.c. The repeats come in the graph's order, and do not overlap.
#include "ir/outline/repeats.h"

#include <inttypes.h>
#include <stdlib.h>

// Folding fewer nodes than FEWEST_SAVED away would not pay for its own lines.
enum { FEWEST_SAVED = 4, MAX_DEPTH = 16, MAX_NUMBER_DIGITS = 9 };

typedef struct Finder {
    Arena *arena;
    const Sequence *sequence;
    Repeats found;
} Finder;

Numbered path_numbered(const char *path, size_t from)
{
    for (const char *part = path + from; *part;) {
        size_t length = strcspn(part, ".");
        const char *next = part + length + (part[length] == '.');
        bool is_plain = length == 1 || (length && length <= MAX_NUMBER_DIGITS && part[0] != '0');
        if (is_plain && strspn(part, DECIMAL_DIGITS) == length)
            return (Numbered){(size_t)(part - path), strtoll(part, NULL, 10), next};
        part = next;
    }
    return (Numbered){0};
}

size_t repeat_block_at(const Repeat *repeat, size_t place)
{
    size_t low = 0, high = repeat->count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(repeat->cuts[middle] <= place ? &low : &high) = middle;
    }
    return low;
}

const char *repeat_prefix(Arena *arena, const Repeat *repeat, size_t block)
{
    return repeat->stem
               ? arena_format(arena, "%s%" PRId64 ".", repeat->stem, repeat->first + (int64_t)block)
               : NULL;
}

static const char *path_at(const Finder *f, size_t place)
{
    const Scope *scope = f->sequence->graph->nodes.items[place]->scope;
    return scope ? scope->path : "";
}

static Numbered module_at(const Finder *f, size_t place, const char *prefix)
{
    const char *path = path_at(f, place);
    return starts_with(path, prefix) ? path_numbered(path, strlen(prefix)) : (Numbered){0};
}

// The modules numbered one after another from the start of `stretch`. The nodes between two of them
// go with the earlier, so the last takes those that follow it in the same way.
static Repeat family_at(Finder *f, Stretch stretch, const char *prefix)
{
    Numbered first = module_at(f, stretch.start, prefix);
    const char *stem = arena_substring(f->arena, path_at(f, stretch.start), first.stem_length);
    VEC(size_t) cuts = {0};
    Stretch between = {0};
    size_t end = stretch.start, place = stretch.start;
    for (; place < stretch.end; place++) {
        Numbered module = module_at(f, place, prefix);
        if (!module.rest)
            continue;
        int64_t next = first.number + (int64_t)cuts.count;
        if (module.stem_length != first.stem_length || !starts_with(path_at(f, place), stem) ||
            (module.number != next && module.number != next - 1))
            break;
        if (module.number == next) {
            PUSH(f->arena, cuts, place);
            between = (Stretch){end, place};
        }
        end = place + 1;
    }
    const Likeness *nodes = f->sequence->nodes;
    while (end < place && stretch_length(between) && nodes[end].op == nodes[between.start++].op)
        end++;
    PUSH(f->arena, cuts, end);
    return (Repeat){cuts.items, cuts.count - 1, 0, stem, first.number};
}

static Repeat blocks_of(const Repeat *family, size_t low, size_t high)
{
    return (Repeat){family->cuts + low, high - low, 0, family->stem, family->first + (int64_t)low};
}

// Never the first of its sort, which alone has no block before it to draw on.
static size_t commonest_block(const Finder *f, const Repeat *family)
{
    Arena scratch = {0};
    Map by_digest = {0};
    size_t best = 1, most = 1;
    for (size_t b = 0; b < family->count; b++) {
        uint64_t digest = 0;
        for (size_t place = family->cuts[b]; place < family->cuts[b + 1]; place++)
            digest = digest_add(digest, f->sequence->nodes[place].detail);
        size_t *seen = map_get_or_new_at(&scratch, &by_digest, digest, 2 * sizeof *seen),
               *second = seen + 1;
        *second = ++*seen == 2 ? b : *second;
        best = *seen > most ? *second : best;
        most = MAX(most, *seen);
    }
    arena_free(&scratch);
    return best;
}

static void find_modules(Finder *f, Stretch stretch, const char *prefix, int depth);

// Keeps the blocks from the first to the last that is like the commonest, if most of them are.
static void take_family(Finder *f, Repeat family, int depth)
{
    size_t typical = family.count > 1 ? commonest_block(f, &family) : 0;
    size_t low = typical, high = typical + 1, alike = 0;
    for (size_t b = 0; b < family.count; b++)
        if (sequence_alike(f->sequence, repeat_block(&family, b), repeat_block(&family, typical))) {
            low = MIN(low, b);
            high = MAX(high, b + 1);
            alike++;
        }
    if (depth < MAX_DEPTH && 2 * alike > high - low &&
        (alike - 1) * stretch_length(repeat_block(&family, typical)) >= FEWEST_SAVED) {
        Repeat kept = blocks_of(&family, low, high);
        kept.typical = typical - low;
        if (low)
            take_family(f, blocks_of(&family, 0, low), depth + 1);
        PUSH(f->arena, f->found, kept);
        if (high < family.count)
            take_family(f, blocks_of(&family, high, family.count), depth + 1);
        return;
    }
    for (size_t b = 0; b < family.count && depth < MAX_DEPTH; b++)
        find_modules(f, repeat_block(&family, b), repeat_prefix(f->arena, &family, b), depth + 1);
}

static void find_modules(Finder *f, Stretch stretch, const char *prefix, int depth)
{
    while (stretch.start < stretch.end) {
        if (!module_at(f, stretch.start, prefix).rest) {
            stretch.start++;
            continue;
        }
        Repeat family = family_at(f, stretch, prefix);
        take_family(f, family, depth);
        stretch.start = repeat_stretch(&family).end;
    }
}

Repeats find_repeats(Arena *arena, const Sequence *sequence, Stretch stretch, const char *prefix)
{
    Finder f = {arena, sequence};
    find_modules(&f, stretch, prefix, 0);
    Repeats all = {0};
    EACH (modules, f.found) {
        find_periods(arena, sequence, (Stretch){stretch.start, repeat_stretch(modules).start},
                     &all);
        PUSH(arena, all, *modules);
        stretch.start = repeat_stretch(modules).end;
    }
    find_periods(arena, sequence, stretch, &all);
    return all;
}
