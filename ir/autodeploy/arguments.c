// Arguments are as Python's str() gives them. So a string has no quotes and a value has its % and
// type, except inside a list, where a string is quoted and a value is a bare name.
#include "ir/autodeploy/reader.h"
#include "ir/labels.h"

#include <stdlib.h>

typedef struct Cursor {
    DumpReader *r;
    const char *at;
    int depth; // of lists
} Cursor;

size_t dump_name_length(const char *text)
{
    size_t length = 0;
    while (is_label_char(text[length]))
        length++;
    return length;
}

static void skip_spaces(Cursor *c)
{
    c->at += strspn(c->at, " ");
}

static char *take(Cursor *c, size_t length)
{
    c->at += length;
    return cut_blanks(arena_substring(&c->r->scratch, c->at - length, length));
}

// A dump has no line for a weight, so a name that nothing defines is one.
static Arg use_value(DumpReader *r, const char *name, Type type)
{
    Arena *arena = &r->model->arena;
    Value *value = map_get(&r->values, name);
    if (!value) {
        value = value_new(r->model, arena_string(arena, name));
        map_put(&r->scratch, &r->values, value->name, value);
        PUSH(arena, r->graph->weights, value);
    } else if (!value->data || !types_equal(&value->type, &TYPE_UNKNOWN)) {
        return arg_value(value);
    }
    value->type = type;
    value->data = data_absent(arena, type.dtype, &type.shape, "an AutoDeploy dump has no weights");
    return arg_value(value);
}

static Arg keep_text(DumpReader *r, const char *text)
{
    text = without_addresses(r->model, text, strlen(text));
    return arg_string(text, strlen(text));
}

// "%name : SHAPE : DTYPE". Any object with a `name` is written so, an operator too.
static Arg read_operand(Cursor *c)
{
    char *name = take(c, length_outside_brackets(c->at, ",")) + 1;
    const char *dtype = cut_at_last_colon(name), *shape = cut_at_last_colon(name);
    name = cut_blanks(name);
    if (!name[0] || (dtype && !(shape && shape[0] && dtype[0])))
        error_set(c->r->error, "expected an operand such as %%x : 2x4 : torch.float32");
    if (c->r->error->failed || name[dump_name_length(name)])
        return keep_text(c->r, name);
    return use_value(c->r, name, dtype ? autodeploy_type(c->r->model, shape, dtype) : TYPE_UNKNOWN);
}

static bool parse_literal(const char *word, Arg *arg)
{
    if (same(word, "None")) {
        *arg = (Arg){0};
    } else if (same(word, "True") || same(word, "False")) {
        *arg = (Arg){.kind = ARG_BOOL, .integer = word[0] == 'T'};
    } else if (dtype_spelt_as(word, SPELLING_TORCH)) {
        *arg = (Arg){.kind = ARG_DTYPE, .dtype = dtype_spelt_as(word, SPELLING_TORCH)};
    } else if (!word[strspn(word, "-0123456789")]) {
        *arg = (Arg){.kind = ARG_INT};
        return parse_int(word, &arg->integer);
    } else {
        char *end = NULL;
        *arg = (Arg){.kind = ARG_FLOAT, .real = strtod(word, &end)};
        return !*end &&
               (!word[strspn(word, "+-.e0123456789")] || word_index("inf -inf nan", word) >= 0);
    }
    return true;
}

static Arg read_quoted(Cursor *c)
{
    char quote = *c->at++;
    Text text = {0};
    text_add(&text, "");
    for (; *c->at && *c->at != quote; c->at++) {
        c->at += c->at[0] == '\\' && (c->at[1] == quote || c->at[1] == '\\');
        text_add_char(&text, *c->at);
    }
    c->at += *c->at != '\0';
    size_t length = text.length;
    return arg_string(text_finish(&text, &c->r->model->arena), length);
}

static Arg read_item(Cursor *c)
{
    if (*c->at == '\'' || *c->at == '"')
        return read_quoted(c);
    const char *word = take(c, length_outside_brackets(c->at, ",:)]}"));
    Arg arg;
    if (parse_literal(word, &arg))
        return arg;
    bool is_name = word[0] && !is_digit(word[0]) && !word[dump_name_length(word)] &&
                   !starts_with(word, "torch.") && !same(word, "Ellipsis");
    return is_name ? use_value(c->r, word, TYPE_UNKNOWN) : keep_text(c->r, word);
}

// A literal, or else a string, which may hold a comma as an einsum's "ij,jk->ik" does.
static Arg read_bare(Cursor *c)
{
    const char *start = c->at;
    Arg arg;
    if (parse_literal(take(c, length_outside_brackets(c->at, ",")), &arg))
        return arg;
    while (c->at[0] && c->at[1] && !strchr(" %", c->at[1]))
        c->at += 1 + length_outside_brackets(c->at + 1, ",");
    return keep_text(c->r, arena_substring(&c->r->scratch, start, (size_t)(c->at - start)));
}

static Arg read_argument(Cursor *c);

// A list, a tuple, or a dict as its keys and values in turn.
static Arg read_list(Cursor *c)
{
    char closing = (char)(*c->at == '(' ? ')' : *c->at == '[' ? ']' : '}');
    Args items = {0};
    if (++c->depth > MAX_NESTING)
        error_set(c->r->error, "lists nest more than %d deep, which is the limit", MAX_NESTING);
    do {
        c->at++;
        skip_spaces(c);
        if (*c->at != closing && !c->r->error->failed) {
            Arg item = read_argument(c);
            PUSH(&c->r->model->arena, items, item);
        }
    } while (!c->r->error->failed && (*c->at == ',' || *c->at == ':'));
    if (*c->at == closing)
        c->at++;
    else
        error_set(c->r->error, "a list has no closing '%c'", closing);
    c->depth--;
    return (Arg){.kind = ARG_LIST, .list = {items.items, items.count}};
}

// A string such as "(b h) d -> b h d" only starts as a list does.
static bool is_at_list(const Cursor *c)
{
    if (!*c->at || !strchr("([{", *c->at))
        return false;
    if (c->depth)
        return true;
    const char *after = c->at + 1 + length_outside_brackets(c->at + 1, ")]}");
    after += *after ? 1 + strspn(after + 1, " ") : 0;
    return !*after || *after == ',';
}

static Arg read_argument(Cursor *c)
{
    skip_spaces(c);
    Arg arg = is_at_list(c)   ? read_list(c)
              : c->depth      ? read_item(c)
              : *c->at == '%' ? read_operand(c)
                              : read_bare(c);
    skip_spaces(c);
    return arg;
}

Args dump_read_arguments(DumpReader *r, const char *text)
{
    Args args = {0};
    Cursor c = {r, text, 0};
    skip_spaces(&c);
    for (bool more = *c.at != '\0'; more && !r->error->failed; c.at += more) {
        Arg arg = read_argument(&c);
        PUSH(&r->model->arena, args, arg);
        more = *c.at == ',';
        if (*c.at && !more)
            error_set(r->error, "expected a comma after argument %zu", args.count);
    }
    return args;
}
