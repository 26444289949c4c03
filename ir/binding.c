// Reading a binding's text, by recursive descent:
//
//     binding   = (key [shape] | function "(" binding {"," binding} {"," integer} ")") {subscript}
//     shape     = "<" [integer {"," integer}] ">"
//     subscript = "[" item {"," item} "]"
//     item      = "..." | integer | [integer] ":" [integer] [":" [integer]]
//
// A key runs up to a blank, a comma or a bracket, unless it is in quotes. Only a key in quotes can
// have a shape. All that can be checked without the tensors is checked here.
#include "ir/binding.h"

#include <stdlib.h>

enum { DEEPEST_BINDING = 16 }; // a real layout takes a few functions, and the parser recurses

typedef struct BindingParser {
    Arena *arena;
    const char *text, *next;
    ParsedBinding *parsed;
    Error *error;
} BindingParser;

static bool accept(BindingParser *p, const char *token)
{
    p->next += strspn(p->next, " \t");
    bool is_there = starts_with(p->next, token);
    p->next += is_there ? strlen(token) : 0;
    return is_there;
}

static bool expected(BindingParser *p, const char *what)
{
    return *p->next ? FAIL(p->error, "%s is expected at '%.24s'", what, p->next)
                    : FAIL(p->error, "%s is expected at the end", what);
}

// Digits that go on as a name, as in "0.attn", are a key.
static bool accept_integer(BindingParser *p, int64_t *number)
{
    accept(p, "");
    char *end;
    long long read = strtoll(p->next, &end, 10);
    if (end == p->next || !strchr(" \t,:])>", *end))
        return false;
    if (read > MAX_ELEMENTS || read < -MAX_ELEMENTS)
        return FAIL(p->error, "%.*s is too large for any tensor", (int)(end - p->next), p->next);
    *number = read;
    p->next = end;
    return true;
}

static bool parse_range(BindingParser *p, AxisRange *range)
{
    *range = (AxisRange){0, INT64_MAX, 1};
    bool has_start = accept_integer(p, &range->start);
    range->is_index = !accept(p, ":");
    if (range->is_index)
        return has_start || expected(p, "an index, or a range such as 0:64,");
    accept_integer(p, &range->end);
    if (accept(p, ":"))
        accept_integer(p, &range->stride);
    return range->stride > 0 || FAIL(p->error, "a range's step must be 1 or more");
}

// After its "[".
static bool parse_subscript(BindingParser *p, Subscript *subscript)
{
    *subscript = (Subscript){.before_ellipsis = MAX_RANK};
    do {
        if (subscript->count == MAX_RANK)
            return FAIL(p->error, "no tensor has more than %d axes", MAX_RANK);
        if (subscript->before_ellipsis == MAX_RANK && accept(p, "..."))
            subscript->before_ellipsis = subscript->count;
        else if (!parse_range(p, &subscript->ranges[subscript->count++]))
            return false;
    } while (accept(p, ","));
    return (accept(p, "]") || expected(p, "',' or ']'")) && !p->error->failed;
}

// After its "<".
static bool parse_shape(BindingParser *p, Shape *shape)
{
    for (int64_t size; accept_integer(p, &size) && shape_append(shape, size, p->error);)
        accept(p, ",");
    return !p->error->failed && (accept(p, ">") || expected(p, "a size or '>'"));
}

static void replace_escapes(char *key)
{
    for (const char *from = key; (*key = *from++); key++)
        if (*key == '\\' && *from == 'x' && hex_byte(from + 1) > 0) {
            *key = (char)hex_byte(from + 1);
            from += strlen("xNN");
        }
}

static bool parse_key(BindingParser *p, Binding *key)
{
    bool is_quoted = *p->next && strchr("\"'`", *p->next);
    const char *start = p->next + is_quoted,
               *end = is_quoted ? strchr(start, *p->next) : start + strcspn(start, " \t,[]()");
    key->is_literal = *p->next == '`';
    if (!end || (end == start && !key->is_literal))
        return expected(p, end ? "a key" : "a key with both its quotes");
    char *name = arena_substring(p->arena, start, (size_t)(end - start));
    if (key->is_literal)
        replace_escapes(name);
    key->key = name;
    p->next = end + is_quoted;
    PUSH(p->arena, p->parsed->keys, key);
    return !is_quoted || !accept(p, "<") || parse_shape(p, &key->numbers);
}

static bool check_numbers(const Binding *call, const char *name, Error *error)
{
    const Shape *numbers = &call->numbers;
    if (call->kind == BINDING_SUM)
        return !numbers->rank || FAIL(error, "sum takes only tensors");
    if (call->kind == BINDING_CONCAT)
        return numbers->rank == 1 || FAIL(error, "concat takes its tensors, and then one axis");
    return (call->operands.count == 1 && numbers->rank) ||
           FAIL(error, "%s takes one tensor, and then its %s", name,
                call->kind == BINDING_RESHAPE ? "sizes" : "axes");
}

static const Binding *parse_binding(BindingParser *p, int depth);

static bool parse_call(BindingParser *p, Binding *call, size_t length, int depth)
{
    const char *name = arena_substring(p->arena, p->next, length);
    int place = word_index("reshape permute concat sum", name);
    if (place < 0)
        return FAIL(p->error, "'%s' is not one of: reshape permute concat sum", name);
    call->kind = (BindingKind)(BINDING_RESHAPE + place);
    p->next += length + 1;
    do {
        int64_t number;
        if (call->operands.count && accept_integer(p, &number)) {
            shape_append(&call->numbers, number, p->error);
        } else if (call->numbers.rank) {
            expected(p, "a whole number");
        } else {
            const Binding *operand = parse_binding(p, depth + 1);
            PUSH(p->arena, call->operands, operand);
        }
    } while (!p->error->failed && accept(p, ","));
    return !p->error->failed && (accept(p, ")") || expected(p, "',' or ')'")) &&
           check_numbers(call, name, p->error);
}

static bool is_shallow(BindingParser *p, int depth)
{
    return depth < DEEPEST_BINDING || FAIL(p->error, "it nests more than %d deep", DEEPEST_BINDING);
}

static const Binding *parse_binding(BindingParser *p, int depth)
{
    accept(p, "");
    Binding *binding = NEW(p->arena, Binding);
    size_t length = strcspn(p->next, " \t,[]()'\"`");
    bool is_read =
        is_shallow(p, depth) &&
        (p->next[length] == '(' ? parse_call(p, binding, length, depth) : parse_key(p, binding));
    while (is_read && accept(p, "[")) {
        Binding *slice = NEW(p->arena, Binding);
        slice->kind = BINDING_SLICE;
        PUSH(p->arena, slice->operands, binding);
        is_read = is_shallow(p, ++depth) && parse_subscript(p, &slice->subscript);
        binding = slice;
    }
    return is_read ? binding : NULL;
}

bool binding_parse(Arena *arena, const char *text, ParsedBinding *parsed, Error *error)
{
    BindingParser p = {arena, text, text, parsed, error};
    *parsed = (ParsedBinding){0};
    parsed->root = parse_binding(&p, 0);
    return parsed->root && (!*p.next || expected(&p, "'->'"));
}

bool subscript_parse(const char *text, Subscript *subscript, Error *error)
{
    BindingParser p = {.text = text, .next = text + 1, .error = error};
    return parse_subscript(&p, subscript) && (!*p.next || expected(&p, "the end of the line"));
}
