// How a port lays out its tensors: as a few lines of the report, and in full as a map.
#include "report/layout.h"

#include "report/check_report.h"
#include "report/json.h"

enum { MOST_EXAMPLES = 3, MOST_OWN_KEYS = 4 };

static const struct {
    const char *name, *phrase;
} ARRANGEMENTS[ARRANGEMENT_COUNT] = {
    [ARRANGED_FUSED] = {"fused", "fused"},
    [ARRANGED_REORDERED] = {"reordered", "axes in another order"},
    [ARRANGED_INTERLEAVED] = {"interleaved", "rotary pairs interleaved"},
    [ARRANGED_UNBATCHED] = {"unbatched", "no batch axis"},
    [ARRANGED_PADDED] = {"padded", "padded"},
    [ARRANGED_PACKED] = {"packed", "among other requests"},
    [ARRANGED_SOME_TOKENS] = {"part", "only in part"},
    [ARRANGED_SHARDED] = {"sharded", "a share on each rank"},
    [ARRANGED_SUMMED] = {"summed", "an addend on each rank"},
    [ARRANGED_ADDENDS] = {"addends", "as two addends"},
    [ARRANGED_REPLICATED] = {"replicated", "whole on each rank"}};

// Keys whose names differ only in their numbers.
typedef struct Family {
    const char *name; // with a `*` for each number that is not the same in all
    const KeyTarget *first;
    size_t count;
} Family;

static const char *with_stars_where_other(Arena *arena, const char *name, const char *other)
{
    Text text = {0};
    text_add(&text, "");
    while (*name) {
        size_t own = MAX(1, strspn(name, DECIMAL_DIGITS)),
               its = MAX(1, strspn(other, DECIMAL_DIGITS));
        bool is_same = own == its && !strncmp(name, other, own);
        text_add_bytes(&text, is_same ? name : "*", is_same ? own : 1);
        name += own;
        other += its;
    }
    return text_finish(&text, arena);
}

static const char *without_numbers(Arena *arena, const char *name)
{
    Text text = {0};
    text_add(&text, "");
    for (const char *c = name; *c; c++)
        if (!is_digit(*c) || !is_digit(c[1]))
            text_add_char(&text, *(is_digit(*c) ? "0" : c));
    return text_finish(&text, arena);
}

static void join_family(Arena *arena, Map *families, const KeyTarget *laid, const char *kind)
{
    const char *name = ranked_key(key_first_read(laid->key)).name;
    Family *family = map_get_or_new(
        arena, families, arena_format(arena, "%s\n%s", without_numbers(arena, name), kind),
        sizeof *family);
    family->name = family->count++ ? with_stars_where_other(arena, family->name, name) : name;
    family->first = family->first ? family->first : laid;
}

// A part of a value is the only target with a subscript.
static bool is_arranged(const KeyTarget *laid, Arrangement arrangement)
{
    return arrangement == ARRANGED_SOME_TOKENS ? ends_with(laid->target, "]")
                                               : laid->key->arrangements >> arrangement & 1;
}

// Names such as node_17 say nothing of which keys are alike. In others a number is the layer, and
// so is in the value's label too.
static bool has_layer_in_name(const KeyTarget *laid)
{
    const char *layer = strpbrk(laid->target, DECIMAL_DIGITS);
    size_t length = layer ? strspn(layer, DECIMAL_DIGITS) : 0;
    for (const char *c = ranked_key(key_first_read(laid->key)).name;
         length && (c = strpbrk(c, DECIMAL_DIGITS)); c += strspn(c, DECIMAL_DIGITS))
        if (strspn(c, DECIMAL_DIGITS) == length && !strncmp(c, layer, length))
            return true;
    return false;
}

static Map families_arranged(Arena *arena, KeyTargets all, Arrangement arrangement)
{
    Map families = {0};
    EACH (laid, all)
        if (is_arranged(laid, arrangement))
            join_family(arena, &families, laid,
                        has_layer_in_name(laid) ? "" : ranked_key(key_first_read(laid->key)).name);
    return families;
}

// The targets of the bindings that are listed with `first`, without what their names share.
static void put_fused_values(Text *out, KeyTargets all, const KeyTarget *first)
{
    const KeyTarget *end = first;
    const char *label = first->target;
    size_t shared = strlen(label);
    for (;
         end < all.items + all.count && same(key_first_read(end->key), key_first_read(first->key));
         end++)
        while (shared && (label[shared - 1] != '.' || strncmp(label, end->target, shared) != 0))
            shared--;
    for (const KeyTarget *laid = first; laid < end; laid++)
        put(out, "%s%s", laid == first ? " is " : " | ", laid->target + shared);
}

// Parts are listed from the last, which is the one that the model returns.
static void put_families(Text *out, KeyTargets all, const Map *families, Arrangement arrangement)
{
    bool is_part = arrangement == ARRANGED_SOME_TOKENS;
    size_t most = is_part ? 1 : arrangement == ARRANGED_FUSED ? 2 : MOST_EXAMPLES;
    for (size_t i = 0; list_goes_on(out, "", i, families->count, most); i++) {
        const Family *family = families->items[is_part ? families->count - 1 : i].value;
        put(out, "'%s'", family->name);
        if (arrangement == ARRANGED_FUSED)
            put_fused_values(out, all, family->first);
        if (is_part)
            put(out, " is %s", family->first->target);
    }
}

static const char *phrase_of(const KeyTarget *laid, Arrangement arrangement)
{
    bool is_last_token = (ends_with(laid->target, "-1]") || ends_with(laid->target, "-1:]")) &&
                         laid->key->arrangements;
    return arrangement == ARRANGED_SOME_TOKENS && is_last_token ? "last token only"
                                                                : ARRANGEMENTS[arrangement].phrase;
}

const char *put_arrangements(Text *out, const char *start, KeyTargets all)
{
    Arena scratch = {0};
    for (Arrangement each = 0; each < ARRANGEMENT_COUNT; each++) {
        Map families = families_arranged(&scratch, all, each);
        if (!families.count)
            continue;
        const Family *last = families.items[families.count - 1].value;
        put(out, "%s%s: ", start, phrase_of(last->first, each));
        put_families(out, all, &families, each);
        text_add(out, "\n");
        start = LAYOUT_INDENT;
    }
    arena_free(&scratch);
    return start;
}

static void add_families(cJSON *list, const Map *families)
{
    EACH (entry, *families)
        json_add_string(list, NULL, ((const Family *)entry->value)->name);
}

void add_arrangements(cJSON *parent, KeyTargets all)
{
    Arena scratch = {0};
    cJSON *layout = json_add_object(parent, "layout");
    for (Arrangement each = 0; each < ARRANGEMENT_COUNT; each++) {
        Map families = families_arranged(&scratch, all, each);
        if (families.count)
            add_families(json_add_array(layout, ARRANGEMENTS[each].name), &families);
    }
    arena_free(&scratch);
}

// ---- Of a check

static KeyTargets targets_of(Arena *arena, const Matching *matching)
{
    KeyTargets all = {0};
    EACH (key, matching->keys) {
        const Value *value = (*key)->value;
        if (value && way_finds_value((*key)->way))
            PUSH(arena, all,
                 ((KeyTarget){*key, whole_of_part(value) ? value->name : value->label}));
    }
    return all;
}

static Map own_families(Arena *arena, const Matching *matching)
{
    Map families = {0};
    EACH (key, matching->keys)
        if ((*key)->way == WAY_OWN && !(*key)->binding)
            join_family(arena, &families, arena_copy(arena, &(KeyTarget){*key}, sizeof(KeyTarget)),
                        "");
    return families;
}

static void put_found(Text *out, Arena *arena, const Matching *matching)
{
    Ranks ranks = {0};
    EACH (key, matching->keys)
        ranks_add(arena, &ranks, key_rank(*key));
    put(out, "a port%s%s, in which the numbers show where %s", ranks.count ? " on " : "",
        ranks.count ? counted(ranks.count, "rank") : "", "its tensors belong");
    text_add(out, "; --save-map FILE writes that down\n");
}

bool is_laid_out_otherwise(const Matching *matching)
{
    EACH (key, matching->keys)
        if ((*key)->arrangements)
            return true;
    return false;
}

void put_layout(Text *out, const CheckReport *report)
{
    const Matching *matching = &report->matching;
    Arena scratch = {0};
    const char *start = LAYOUT_START;
    if (is_laid_out_otherwise(matching)) {
        text_add(out, start);
        put_found(out, &scratch, matching);
        start = LAYOUT_INDENT;
    }
    start = put_arrangements(out, start, targets_of(&scratch, matching));
    Map own = own_families(&scratch, matching);
    if (own.count) {
        put(out, "%sthe engine's own, and not judged, %s: ", start,
            counted(matching->counts[WAY_OWN], "key"));
        for (size_t i = 0; list_goes_on(out, "", i, own.count, MOST_OWN_KEYS); i++)
            put(out, "'%s'", ((const Family *)own.items[i].value)->name);
        text_add(out, "\n");
    }
    arena_free(&scratch);
}

void add_layout(cJSON *parent, const CheckReport *report)
{
    Arena scratch = {0};
    add_arrangements(parent, targets_of(&scratch, &report->matching));
    Map own = own_families(&scratch, &report->matching);
    add_families(json_add_array(parent, "own"), &own);
    arena_free(&scratch);
}

// ---- As a map

// Nearly every key of a port lacks its batch axis, and a map need not say so.
static const char *comment_on(Arena *arena, const KeyTarget *laid)
{
    Text text = {0};
    text_add(&text,
             laid->key->way == WAY_BOUND ? "# what the bindings leave of it, such as padding" : "");
    for (Arrangement each = 0; each < ARRANGEMENT_COUNT; each++)
        if (each != ARRANGED_UNBATCHED && is_arranged(laid, each))
            put(&text, "%s%s", text.length ? ", " : "# ", phrase_of(laid, each));
    return text_finish(&text, arena);
}

// A comment holds up to the next blank line.
static void put_rules(Text *out, Arena *arena, FoldedRules rules, bool of_values)
{
    const char *before = of_values ? NULL : "";
    EACH (rule, rules) {
        if ((*rule->to != '(' || rule->first->way == WAY_BOUND) != of_values)
            continue;
        const char *comment = comment_on(arena, &(KeyTarget){rule->first, rule->to});
        if (!same(comment, before))
            text_format(out, *comment ? "\n%s\n" : "\n%s", comment);
        before = comment;
        text_format(out, "%s -> %s\n", rule->from, rule->to);
    }
}

void put_folded_map(Text *out, FoldedRules rules, const char *heading, Text *open)
{
    Arena scratch = {0};
    put_line(out, "# A * is the same number on both sides, and a # is any, such as each rank's.");
    put_line(out, "# {5+20*<30} is 5, 25, 45 and so on, as * goes from 0 to 29.");
    put_rules(out, &scratch, rules, true);
    Text rest = {0};
    put_rules(&rest, &scratch, rules, false);
    if (rest.length)
        text_format(out, "\n# These need no value, and are not judged.\n%s", rest.chars);
    if (open->length)
        text_format(out, "\n# %s\n%s", heading, open->chars);
    text_free(&rest);
    text_free(open);
    arena_free(&scratch);
}

static void leave_out(Text *lines, Arena *arena, Map *left_out, const Key *key)
{
    if (map_put(arena, left_out, key->name, key))
        return;
    const Binding *binding = key->binding ? key->binding : &(Binding){.key = key->name};
    put_line(lines, "# %s -> %s", binding_text(arena, binding, false),
             !key->value                 ? "?"
             : whole_of_part(key->value) ? key->value->name
                                         : key->value->label);
}

// A rule is taken at its word. So a key that is only near a value, and did not pass, gets none.
void put_map(Text *out, const Model *model, const CheckReports *reports)
{
    Arena scratch = {0};
    Matchings steps = {0};
    Map left_out = {0};
    Text open = {0};
    EACH (report, *reports) {
        PUSH(&scratch, steps, &report->matching);
        EACH (j, report->values)
            if (is_only_near(j->key) && j->verdict != VERDICT_OK)
                leave_out(&open, &scratch, &left_out, j->key);
        EACH (key, report->matching.keys)
            if (!(*key)->way)
                leave_out(&open, &scratch, &left_out, *key);
    }
    put_line(out, "# Which tensors are which values of %s, for `irlens check --map`.", model->path);
    put_folded_map(out, fold_matchings(&scratch, model, steps, &left_out),
                   "These are unmatched, or only near a value.", &open);
    arena_free(&scratch);
}
