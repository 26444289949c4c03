#include "ir/tensorio/name_map.h"

#include "ir/base/json.h"

#define BLANKS " \t\r"

static size_t count_stars(const char *pattern)
{
    size_t count = 0;
    for (; *pattern; pattern++)
        count += *pattern == '*';
    return count;
}

static bool add_rule(Arena *arena, NameMap *map, NameRule rule, Error *error)
{
    if (!*rule.from || !*rule.to)
        return FAIL(error, "a name is missing; write FROM -> TO");
    if (count_stars(rule.to) > count_stars(rule.from))
        return FAIL(error, "'%s' has more * than '%s' can fill", rule.to, rule.from);
    const char *earlier = map_put(arena, &map->by_source, rule.from, rule.to);
    if (earlier && !same(earlier, rule.to))
        return FAIL(error, "'%s' is already renamed to '%s'", rule.from, earlier);
    if (count_stars(rule.from))
        PUSH(arena, map->patterns, rule);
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

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t end = strlen(text); end && strchr(BLANKS, text[end - 1]); end--)
        text[end - 1] = '\0';
    return text;
}

// A name may hold any separator that comes later in this list than the one that its line uses.
static bool read_line(Arena *arena, char *line, NameMap *map, Error *error)
{
    static const char *const SEPARATORS[] = {"->", "\t", "=", ",", " "};
    if (!*line || *line == '#')
        return true;
    for (size_t i = 0; i < COUNT_OF(SEPARATORS); i++) {
        char *gap = strstr(line, SEPARATORS[i]);
        if (!gap)
            continue;
        const char *to = trim(gap + strlen(SEPARATORS[i]));
        if (strstr(to, SEPARATORS[i]))
            break;
        *gap = '\0';
        return add_rule(arena, map, (NameRule){trim(line), to}, error);
    }
    return FAIL(error, "'%s' is not two names; write FROM -> TO", line);
}

static bool read_lines(Arena *arena, Bytes bytes, NameMap *map, Error *error)
{
    if (memchr(bytes.start, 0, bytes.size))
        return FAIL(error, "is not UTF-8 text");
    char *next = arena_substring(arena, (const char *)bytes.start, bytes.size);
    for (size_t number = 1; *next; number++) {
        char *line = next, *end = line + strcspn(line, "\r\n");
        next = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        if (!read_line(arena, trim(line), map, error))
            return FAIL_AT(error, "line %zu", number);
    }
    return true;
}

bool name_map_load(Arena *arena, const char *path, NameMap *map, Error *error)
{
    Bytes bytes;
    if (!file_map(arena, path, &bytes, error))
        return false;
    bool is_json = bytes_start_with(bytes_trimmed(bytes), "{");
    if (!(is_json ? read_object : read_lines)(arena, bytes_without_bom(bytes), map, error))
        return FAIL_AT(error, "%s", path);
    return map->by_source.count || FAIL(error, "%s: has no rule; write FROM -> TO", path);
}

// Where the text that a `*` takes ends in `name`: as early as lets the `length` characters of
// `literal` follow, and the end of the name too if they end the pattern. NULL if nowhere.
static const char *end_of_star(const char *name, const char *literal, size_t length)
{
    if (!literal[length])
        return ends_with(name, literal) ? name + strlen(name) - length : NULL;
    while (strncmp(name, literal, length) != 0)
        if (!*name++)
            return NULL;
    return name;
}

static bool rewrite(Text *out, NameRule rule, const char *name)
{
    size_t length = strcspn(rule.from, "*");
    if (strncmp(name, rule.from, length) != 0)
        return false;
    for (name += length, rule.from += length; *rule.from; rule.from += length) {
        length = strcspn(++rule.from, "*");
        const char *end = end_of_star(name, rule.from, length), *star = strchr(rule.to, '*');
        if (!end)
            return false;
        if (star) {
            text_add_bytes(out, rule.to, (size_t)(star - rule.to));
            text_add_bytes(out, name, (size_t)(end - name));
            rule.to = star + 1;
        }
        name = end + length;
    }
    text_add(out, rule.to);
    return true;
}

const char *name_map_apply(Arena *arena, const NameMap *map, const char *name)
{
    const char *listed = map_get(&map->by_source, name);
    if (listed)
        return listed;
    EACH (rule, map->patterns) {
        Text renamed = {0};
        if (rewrite(&renamed, *rule, name))
            return text_finish(&renamed, arena);
        text_free(&renamed);
    }
    return name;
}
