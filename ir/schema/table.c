// Parses the operators' tables, on first use, and finds a row by an operator's name.
//
// The tables are part of the program, so one that does not parse or does not fit is a bug, and is
// asserted. They are parsed into fixed arrays, since nothing may fail inside pthread_once.
#include "ir/schema/table.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <xxhash.h>

// Each is at least twice what the tables need, which also keeps the hash table's runs short.
enum {
    MOST_ROWS = 1024,
    MOST_NAMES = 4096,
    MOST_PARAMETERS = 4096,
    MOST_ITEMS = 256,
    MOST_CHARACTERS = 1 << 17
};

typedef struct Listing {
    const char *op;
    const Schema *schema;
    uint64_t traits; // of a family, whose name has no dot
} Listing;

static struct {
    Listing by_name[MOST_NAMES];
    Schema rows[MOST_ROWS];
    Parameter parameters[MOST_PARAMETERS];
    Arg items[MOST_ITEMS];
    char characters[MOST_CHARACTERS];
    size_t row_count, parameter_count, item_count, character_count;
} table;

// Where the name is listed, or else where it would be.
static Listing *listing_of(const char *op)
{
    size_t slot = XXH3_64bits(op, strlen(op)) % MOST_NAMES;
    while (table.by_name[slot].op && strcmp(table.by_name[slot].op, op) != 0)
        slot = (slot + 1) % MOST_NAMES;
    return &table.by_name[slot];
}

static const char *keep(const char *chars, size_t length)
{
    assert(table.character_count + length < MOST_CHARACTERS);
    char *kept = memcpy(table.characters + table.character_count, chars, length);
    table.character_count += length + 1;
    return kept;
}

static bool take(const char **at, const char *text)
{
    bool found = starts_with(*at, text);
    *at += found ? strlen(text) : 0;
    return found;
}

// Up to any of the characters in `ends`.
static const char *take_word(const char **at, const char *ends)
{
    size_t length = strcspn(*at, ends);
    assert(length > 0);
    *at += length;
    return keep(*at - length, length);
}

static char next_visible(const char **at)
{
    *at += strspn(*at, " \n");
    return **at;
}

static Arg parse_scalar(const char **at)
{
    if (take(at, "none"))
        return (Arg){.kind = ARG_NONE};
    bool is_true = take(at, "true");
    if (is_true || take(at, "false"))
        return (Arg){.kind = ARG_BOOL, .integer = is_true};
    if (take(at, "\"")) {
        const char *chars = take_word(at, "\"");
        take(at, "\"");
        return arg_string(chars, strlen(chars));
    }
    char *end = NULL;
    Arg number = {.kind = ARG_INT, .integer = strtoll(*at, &end, 10)};
    if (*end == 'e' || (*end == '.' && is_digit(end[1])))
        number = (Arg){.kind = ARG_FLOAT, .real = strtod(*at, &end)};
    assert(end > *at);
    *at = end;
    return number;
}

static Default parse_default(const char **at, Dialect dialect)
{
    if (!take(at, "=") || strchr("@ \n)", **at))
        return (Default){0};
    if (!take(at, "[")) {
        Arg value = parse_scalar(at);
        if (value.kind == ARG_FLOAT && dialect == DIALECT_ONNX) // as its files hold them
            value.real = (float)value.real;
        return (Default){true, .value = value};
    }
    Default list = {true, .value = {.kind = ARG_LIST, .list = {table.items + table.item_count}}};
    for (; !take(at, "]"); take(at, ","), list.value.list.count++) {
        assert(table.item_count < MOST_ITEMS);
        table.items[table.item_count++] = parse_scalar(at);
        list.repeats = take(at, "...");
    }
    return list;
}

static void parse_parameters(const char **at, Schema *schema)
{
    schema->parameters.items = table.parameters + table.parameter_count;
    schema->is_variadic = take(at, "*");
    for (bool has_places = true; next_visible(at) && !take(at, ")");) {
        if (take(at, "|")) {
            has_places = false;
            continue;
        }
        assert(table.parameter_count < MOST_PARAMETERS && !(has_places && schema->is_variadic));
        Parameter *parameter = &table.parameters[table.parameter_count++];
        parameter->alters_kind = take(at, "!");
        parameter->gives_only_type = take(at, "~");
        parameter->is_updated = take(at, "&");
        parameter->enables_updates = take(at, "?");
        parameter->name = take_word(at, "= \n)");
        parameter->initial = parse_default(at, schema->dialect);
        parameter->since = take(at, "@") ? parse_scalar(at).integer : 0;
        parameter->later = parse_default(at, schema->dialect);
        schema->parameters.count++;
        schema->places += has_places;
    }
}

// Its bit.
static uint64_t take_trait(const char **at)
{
#define X(id, word) word " "
    int trait = word_index(TRAITS(X), take_word(at, " \n]"));
#undef X
    assert(trait >= 0 && trait < 64);
    return UINT64_C(1) << trait;
}

static void parse_row(const char **at, const char *space, Dialect dialect)
{
    assert(table.row_count < MOST_ROWS);
    Schema *schema = &table.rows[table.row_count++];
    schema->dialect = dialect;
    while (next_visible(at) && !take(at, "(")) {
        char op[OP_CAPACITY];
        size_t length = strcspn(*at, " \n");
        bool lacks_overload = same(space, "aten") && !memchr(*at, '.', length);
        snprintf(op, sizeof op, "%s.%.*s%s", space, (int)length, *at,
                 lacks_overload ? ".default" : "");
        *at += length;
        Listing *listing = listing_of(op);
        assert(!listing->op);
        *listing = (Listing){keep(op, strlen(op)), schema};
        schema->op = schema->op ? schema->op : listing->op;
    }
    parse_parameters(at, schema);
    if (take(at, " kind="))
        schema->kind = take_word(at, " \n");
    while (take(at, " "))
        schema->traits |= take_trait(at);
}

static void parse_table(const char *at, Dialect dialect)
{
    for (const char *space = ""; next_visible(&at);) {
        if (take(&at, "["))
            space = take_word(&at, "]");
        else if (*at != '#')
            parse_row(&at, space, dialect);
        at += strcspn(at, "\n");
    }
}

static void parse_families(const char *at)
{
    for (uint64_t trait = 0; next_visible(&at);) {
        if (take(&at, "["))
            trait = take_trait(&at);
        if (strchr("#]", *at)) {
            at += strcspn(at, "\n");
            continue;
        }
        const char *family = take_word(&at, " \n");
        Listing *listing = listing_of(family);
        *listing = (Listing){family, .traits = listing->traits | trait};
    }
}

static void parse_tables(void)
{
    parse_table(ONNX_SCHEMAS, DIALECT_ONNX);
    parse_table(ATEN_SCHEMAS, DIALECT_FX);
    parse_families(FAMILIES_SCHEMAS);
}

static pthread_once_t parsed = PTHREAD_ONCE_INIT;

const Schema *schema_listed(const char *op)
{
    pthread_once(&parsed, parse_tables);
    return listing_of(op)->schema;
}

uint64_t family_traits(const char *op)
{
    if (!starts_with(op, "aten."))
        return 0;
    char family[OP_CAPACITY] = "";
    op += strlen("aten.");
    memcpy(family, op, MIN(strcspn(op, "."), sizeof family - 1));
    pthread_once(&parsed, parse_tables);
    return listing_of(family)->traits;
}

const char *op_of_kind(const char *kind, Dialect dialect)
{
    pthread_once(&parsed, parse_tables);
    for (const Schema *row = table.rows; row < table.rows + table.row_count; row++)
        if (row->dialect == dialect && same(row->kind, kind))
            return row->op;
    return NULL;
}
