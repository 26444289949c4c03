// Reading a map as people and spreadsheets write it, and applying its rules.
#include "ir/tensorio/name_map.h"

#include "ir/base/json.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#define BLANKS " \t\r"
#define QUOTES "\"'"

size_t count_stars(const char *pattern)
{
    size_t count = 0;
    for (; *pattern; pattern++)
        count += *pattern == '*';
    return count;
}

bool needs_trying(const char *pattern)
{
    return strchr(pattern, '*') || strchr(pattern, '#') != strrchr(pattern, '#');
}

bool spell_name(Text *spelling, const char *name, size_t place)
{
    enum { MOST_NUMBERS = 16 }; // in a name, so that its spellings take time linear in its length
    const char *start = name, *end = name;
    for (size_t i = 0; i < place; i++) {
        start = end + strcspn(end, DECIMAL_DIGITS);
        end = start + strspn(start, DECIMAL_DIGITS);
    }
    spelling->length = 0;
    text_add_bytes(spelling, name, (size_t)(start - name));
    text_add(spelling, place ? "#" : "");
    text_add(spelling, end);
    return !place || (*start && place <= MOST_NUMBERS);
}

static bool add_rule(Arena *arena, NameMap *map, NameRule rule, Error *error)
{
    if (!*rule.from || !*rule.to)
        return FAIL(error, "a name is missing; write FROM -> TO");
    if (count_stars(rule.to) > count_stars(rule.from))
        return FAIL(error, "'%s' has more * than '%s' can fill", rule.to, rule.from);
    const NameRule *earlier = map_get(&map->by_source, rule.from);
    if (earlier)
        return same(earlier->to, rule.to) ||
               FAIL(error, "'%s' is already renamed to '%s'", rule.from, earlier->to);
    rule.place = map->rules.count;
    const NameRule *kept = arena_copy(arena, &rule, sizeof rule);
    map_put(arena, &map->by_source, kept->from, kept);
    PUSH(arena, map->rules, kept);
    if (needs_trying(rule.from))
        PUSH(arena, map->patterns, kept);
    return true;
}

static bool read_object(Arena *arena, Bytes bytes, NameMap *map, Error *error)
{
    const cJSON *object = json_parse(arena, bytes, error);
    for (const cJSON *item = object ? object->child : NULL; item; item = item->next) {
        if (!cJSON_IsString(item))
            return FAIL(error, "the new name of '%s' is not a string", item->string);
        if (!add_rule(arena, map, (NameRule){item->string, item->valuestring}, error))
            return false;
    }
    return object != NULL;
}

// The quote that closes the one at `open`, or NULL. As in CSV, two in a row stand for one.
static const char *closing_quote(const char *open)
{
    for (const char *c = open + 1; *c; c++)
        if (*c == *open && *++c != *open)
            return c - 1;
    return NULL;
}

// The line with nothing between its quotes that could be taken for a separator.
static char *with_quotes_blanked(Arena *arena, const char *line)
{
    char *blanked = arena_string(arena, line);
    for (char *c = blanked; *c; c++) {
        bool may_open = strchr(QUOTES "`", *c) && (c == blanked || strchr(BLANKS ">=,;(", c[-1]));
        const char *close = may_open ? closing_quote(c) : NULL;
        if (close)
            c = (char *)memset(c, '_', (size_t)(close - c) + 1) + (close - c);
    }
    return blanked;
}

static char *unquoted(char *name)
{
    const char *close = *name && strchr(QUOTES, *name) ? closing_quote(name) : NULL;
    if (!close || close[1])
        return name;
    char *end = name + 1;
    for (const char *c = end; c < close; c += 1 + (*c == *name))
        *end++ = *c;
    *end = '\0';
    return name + 1;
}

// A name may hold any separator that comes later in this list than the one that its line uses, and
// in quotes it may hold any.
static bool read_line(Arena *arena, char *line, size_t number, NameMap *map, Error *error)
{
    static const char *const SEPARATORS[] = {"->", "\t", "=", ",", ";", " "};
    // A spreadsheet writes its empty cells too.
    if (!line[strspn(line, ",;")] || *line == '#')
        return true;
    const char *blanked = with_quotes_blanked(arena, line);
    for (size_t i = 0; i < COUNT_OF(SEPARATORS); i++) {
        const char *separator = SEPARATORS[i], *gap = strstr(blanked, separator);
        if (!gap)
            continue;
        const char *to = gap + strlen(separator);
        to += strspn(to, BLANKS);
        const char *end = strstr(to, separator);
        if (end && end[strspn(end, ",;")])
            break;
        line[gap - blanked] = line[end ? (size_t)(end - blanked) : strlen(blanked)] = '\0';
        return add_rule(arena, map,
                        (NameRule){unquoted(cut_blanks(line)),
                                   unquoted(cut_blanks(line + (to - blanked))), .line = number},
                        error);
    }
    return FAIL(error, "'%s' is not two names; write FROM -> TO", line);
}

static bool read_lines(Arena *arena, Bytes bytes, NameMap *map, Error *error)
{
    if (memchr(bytes.start, 0, bytes.size))
        return FAIL(error, "is not UTF-8 text");
    char *rest = bytes_as_string(arena, bytes);
    for (size_t number = 1; *rest; number++)
        if (!read_line(arena, cut_blanks(cut_line(&rest)), number, map, error))
            return FAIL_AT(error, "line %zu", number);
    return true;
}

bool name_map_load(Arena *arena, const char *path, NameMap *map, Error *error)
{
    Bytes bytes;
    if (!file_map(arena, path, &bytes, error))
        return false;
    map->path = arena_string(arena, path);
    const Bytes text = bytes_trimmed(bytes);
    bool is_json = bytes_start_with(text, "{") && !(text.size > 1 && is_digit((char)text.start[1]));
    if (!(is_json ? read_object : read_lines)(arena, bytes_without_bom(bytes), map, error))
        return FAIL_AT(error, "%s", path);
    return map->by_source.count || FAIL(error, "%s: has no rule; write FROM -> TO", path);
}

// Where `name` goes on after the `length` characters of `literal`, or NULL if it starts otherwise.
static const char *after_literal(const char *name, const char *literal, size_t length)
{
    for (const char *end = literal + length; literal < end; literal++)
        if (*literal == '#' && is_digit(*name))
            name += strspn(name, DECIMAL_DIGITS);
        else if (*literal != *name++)
            return NULL;
    return name;
}

// The next `*` of a pattern. In `{first+step*<count}` it counts the steps from the first number.
typedef struct Star {
    size_t before;     // the length of the text up to it
    const char *after; // NULL if there is none
    int64_t first, step, count;
    int width; // of the first number as it is written
} Star;

// The number that the text is, or -1.
static int64_t number_in(const char *text, size_t length)
{
    return length && length <= MOST_COUNTED_DIGITS && strspn(text, DECIMAL_DIGITS) == length
               ? strtoll(text, NULL, 10)
               : -1;
}

// Passes a number and the `mark` after it. -1 if they are not there.
static int64_t take_number(const char **text, const char *mark)
{
    size_t digits = strspn(*text, DECIMAL_DIGITS);
    int64_t number = number_in(*text, digits);
    if (number < 0 || !starts_with(*text + digits, mark))
        return -1;
    *text += digits + strlen(mark);
    return number;
}

static Star next_star(const char *pattern)
{
    size_t at = strcspn(pattern, "*"), brace = at;
    const Star plain = {at, pattern[at] ? pattern + at + 1 : NULL};
    while (brace && pattern[brace] != '{')
        brace--;
    if (pattern[brace] != '{')
        return plain;
    Star star = {brace, pattern + brace + 1,
                 .width = (int)strspn(pattern + brace + 1, DECIMAL_DIGITS)};
    star.first = take_number(&star.after, "+");
    star.step = take_number(&star.after, "*<");
    star.count = take_number(&star.after, "}");
    return star.first >= 0 && star.step > 0 && star.count > 0 ? star : plain;
}

// Adds what `from` has matched in the place of `to`. False if it is none of the numbers they count.
static bool fill_star(Text *out, Star from, Star to, const char *matched, size_t length)
{
    int64_t number = number_in(matched, length);
    if ((from.step || to.step) &&
        (number < from.first || (from.step && (number - from.first) % from.step)))
        return false;
    number = from.step ? (number - from.first) / from.step : number;
    if (from.step && number >= from.count)
        return false;
    if (to.step)
        text_format(out, "%0*" PRId64, to.width, to.first + to.step * number);
    else if (to.after && from.step)
        text_add_int(out, number);
    else if (to.after)
        text_add_bytes(out, matched, length);
    return true;
}

// A `*` takes as little as lets the text after it follow, and end the name if it ends the pattern.
// One that counts takes a whole number.
static bool rewrite(Text *out, NameRule rule, const char *name)
{
    assert(rule.from && rule.to);
    Star star = next_star(rule.from);
    name = after_literal(name, rule.from, star.before);
    while (name && star.after) {
        const Star next = next_star(star.after), to = next_star(rule.to);
        const char *end = name + (star.step ? strspn(name, DECIMAL_DIGITS) : 0), *rest;
        while (!(rest = after_literal(end, star.after, next.before)) || (*rest && !next.after))
            if (star.step || !*end++)
                return false;
        if (to.after)
            text_add_bytes(out, rule.to, to.before);
        if (!fill_star(out, star, to, name, (size_t)(end - name)))
            return false;
        rule.to = to.after ? to.after : rule.to;
        name = rest;
        star = next;
    }
    text_add(out, rule.to);
    return name && !*name;
}

const char *name_rewrite(Arena *arena, const char *from, const char *to, const char *name)
{
    Text renamed = {0};
    if (rewrite(&renamed, (NameRule){from, to}, name))
        return text_finish(&renamed, arena);
    text_free(&renamed);
    return NULL;
}

const NameRule *name_map_rule_for(const NameMap *map, const char *name)
{
    const NameRule *found = NULL;
    Text renamed = {0};
    for (size_t place = 0; !found && spell_name(&renamed, name, place); place++)
        found = map_get(&map->by_source, renamed.chars);
    for (size_t i = 0; !found && i < map->patterns.count; i++)
        found = rewrite(&renamed, *map->patterns.items[i], name) ? map->patterns.items[i] : NULL;
    text_free(&renamed);
    return found;
}

const char *name_map_apply(Arena *arena, const NameMap *map, const char *name)
{
    const NameRule *rule = name_map_rule_for(map, name);
    if (!rule)
        return name;
    return same(rule->from, name) || !count_stars(rule->to)
               ? rule->to
               : name_rewrite(arena, rule->from, rule->to, name);
}

void name_map_omit_unused(Arena *arena, const NameMap *map, const Map *paired, Omissions *omissions)
{
    Arena scratch = {0};
    bool *used = NEW_ARRAY(&scratch, bool, map->rules.count);
    EACH (name, *paired) {
        const NameRule *rule = name_map_rule_for(map, name->key);
        if (rule)
            used[rule->place] = true;
    }
    EACH (rule, map->rules)
        if (!used[(*rule)->place])
            omit(arena, omissions, arena_format(&scratch, "%s -> %s", (*rule)->from, (*rule)->to),
                 arena_format(&scratch, "it is a rule of %s that paired nothing", map->path));
    arena_free(&scratch);
}
