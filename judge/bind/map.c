// Applies the user's map: new names, bindings on the left of a rule, and parts on its right.
//
// A rule has an instance for each tensor that its leading key matches, which fills its stars. A `#`
// inside a concat or a sum stands for the operands of ranks 0, 1, 2 and so on. Anywhere else it
// matches any number, so that each rank's tensor is an instance, and a replica of the same value.
//
// The keys that bindings read are matched with nothing else, unless a rule of their own gives them
// a value. One that is not read in full stays unmatched, as some of it was not judged, unless a
// rule says that the rest is the engine's own.
//
// A name may hold brackets. So a side is read as an expression only if no tensor has that name.
#include "judge/bind/matcher.h"

#include <inttypes.h>

typedef VEC(const char *) Names;

typedef struct Mapper {
    Matcher *m;
    const NameMap *map;
    NameIndex values;
    Map tensors; // the Names that have each spelling, so that few rules need try them all
} Mapper;

// One filling of a rule's wildcards.
typedef struct Instance {
    Matcher *m;
    const char *pattern, *example; // its leading key, and the tensor that this matches
} Instance;

static bool fail_in_rule(const Mapper *mapper, const NameRule *rule)
{
    const char *path = mapper->map->path;
    return rule->line ? FAIL_AT(mapper->m->error, "%s: line %zu", path, rule->line)
                      : FAIL_AT(mapper->m->error, "%s: '%.100s'", path, rule->from);
}

// ---- The left of a rule

static void index_tensors(Mapper *mapper)
{
    Arena *scratch = &mapper->m->scratch;
    Text spelling = {0};
    EACH (tensor, mapper->m->capture->tensors)
        for (size_t i = 0; spell_name(&spelling, tensor->name, i); i++) {
            Names *names = map_get_or_new(scratch, &mapper->tensors,
                                          arena_string(scratch, spelling.chars), sizeof *names);
            PUSH(scratch, *names, tensor->name);
        }
    text_free(&spelling);
}

static Names tensors_matching(const Mapper *mapper, const char *pattern)
{
    const Names *listed = map_get(&mapper->tensors, pattern);
    if (!needs_trying(pattern))
        return listed ? *listed : (Names){0};
    Names names = {0};
    EACH (tensor, mapper->m->capture->tensors)
        if (name_rewrite(&mapper->m->scratch, pattern, "", tensor->name))
            PUSH(&mapper->m->scratch, names, tensor->name);
    return names;
}

// It starts with a call, a quote, or a subscript of one of the tensors. "fc(2)" is a module's
// second call.
static bool is_binding(const Mapper *mapper, const char *text)
{
    size_t letters = strspn(text, "abcdefghijklmnopqrstuvwxyz"), length = strcspn(text, "[");
    bool is_call = letters && text[letters] == '(' &&
                   text[letters + 1 + strspn(text + letters + 1, DECIMAL_DIGITS)] != ')';
    if ((!is_call && !text[length] && *text != '`') || tensors_matching(mapper, text).count)
        return false;
    while (length && text[length - 1] == ' ')
        length--;
    return is_call || strchr("\"'`", *text) ||
           tensors_matching(mapper, arena_substring(&mapper->m->scratch, text, length)).count;
}

static const char *at_rank(Arena *arena, const char *key, int64_t rank)
{
    Text text = {0};
    for (; *key; key++)
        if (*key == '#')
            text_add_int(&text, rank);
        else
            text_add_char(&text, *key);
    return text_finish(&text, arena);
}

static const char *filled(const Instance *instance, Arena *arena, const char *name)
{
    return instance->pattern ? name_rewrite(arena, instance->pattern, name, instance->example)
                             : name;
}

static const char *key_of_instance(const Instance *instance, const Binding *key, int64_t rank)
{
    Arena *scratch = &instance->m->scratch;
    return key->is_literal   ? key->key
           : rank == NO_RANK ? instance->example
                             : filled(instance, scratch, at_rank(scratch, key->key, rank));
}

// Rank 0 is always taken, so that its lack is an error.
static bool has_rank(const Instance *instance, const Binding *operand, int64_t rank)
{
    const Binding *key = binding_sole_key(operand);
    return !rank || (key && !key->is_literal && strchr(key->key, '#') &&
                     tensor_set_find(instance->m->capture, key_of_instance(instance, key, rank)));
}

// `rank` is NO_RANK outside any concat or sum.
static const Binding *instantiate(const Instance *instance, const Binding *binding, int64_t rank)
{
    Arena *scratch = &instance->m->scratch;
    Binding *own = arena_copy(scratch, binding, sizeof *own);
    own->operands = (Binding){0}.operands;
    if (binding->kind == BINDING_KEY)
        own->key = key_of_instance(instance, binding, rank);
    bool gathers = binding->kind >= BINDING_CONCAT;
    EACH (operand, binding->operands)
        for (int64_t each = 0; gathers ? has_rank(instance, *operand, each) : !each; each++) {
            const Binding *part = instantiate(instance, *operand, gathers ? each : rank);
            PUSH(scratch, own->operands, part);
        }
    return own;
}

static bool add_instance(const Instance *instance, const NameRule *rule, const Binding *root)
{
    Matcher *m = instance->m;
    const Binding *binding = instantiate(instance, root, NO_RANK);
    Key *key = root->kind == BINDING_KEY ? matcher_key_called(m, binding->key)
                                         : matcher_add_bound(m, binding);
    if (!key)
        return false;
    key->rule = rule;
    key->renamed = filled(instance, m->arena, rule->to);
    return true;
}

static size_t stars_of(const Binding *key)
{
    return key->is_literal ? 0 : count_stars(key->key);
}

// The first key with the most stars leads.
static bool add_instances(const Mapper *mapper, const NameRule *rule)
{
    enum { LONGEST_RULE = 4096 }; // one with wildcards is evaluated for each key that it matches
    Matcher *m = mapper->m;
    if (strlen(rule->from) > LONGEST_RULE)
        return FAIL(m->error, "it is longer than %d characters", LONGEST_RULE);
    ParsedBinding parsed;
    if (!binding_parse(&m->scratch, rule->from, &parsed, m->error))
        return false;
    const Binding *lead = parsed.keys.items[0];
    EACH (key, parsed.keys)
        lead = stars_of(*key) > stars_of(lead) ? *key : lead;
    if (count_stars(rule->to) > stars_of(lead))
        return FAIL(m->error, "'%s' has more * than any one key can fill", rule->to);
    if (lead->is_literal)
        return !tensor_set_find(m->capture, lead->key) ||
               add_instance(&(Instance){m}, rule, parsed.root);
    const char *pattern =
        binding_sole_key(parsed.root) ? lead->key : at_rank(&m->scratch, lead->key, 0);
    Names examples = tensors_matching(mapper, pattern);
    EACH (example, examples)
        if (!is_undisturbed(*example) &&
            !add_instance(&(Instance){m, pattern, *example}, rule, parsed.root))
            return false;
    return true;
}

// ---- The right of a rule

static bool check_part(Matcher *m, const Type *whole, const Subscript *subscript, const char *text)
{
    int narrowed = 0;
    for (int place = 0; place < subscript->count; place++)
        narrowed += !range_takes_all(subscript->ranges[place]);
    if (!narrowed || subscript->count > whole->shape.rank)
        return FAIL(m->error, "'%s' is no part of %s", text,
                    type_text(&m->scratch, &m->model->symbols, whole));
    for (int place = 0; place < subscript->count; place++) {
        AxisRange range = subscript->ranges[place];
        int axis = subscript_axis(subscript, place, whole->shape.rank);
        int64_t size = whole->shape.dims[axis];
        if (dim_is_known(size) && !range_takes_all(range) &&
            (range.start >= size || range.start < -size ||
             (range.end != INT64_MAX && range.end > size)))
            return FAIL(m->error, "'%s' goes past the end of axis %d, of size %" PRId64, text, axis,
                        size);
    }
    return true;
}

// A value or a part of one. NULL if it is neither, as a module's key is not, or with an error.
static const Value *value_meant(Mapper *mapper, const char *text)
{
    Matcher *m = mapper->m;
    const Value *value = value_called(&mapper->values, text);
    const char *bracket = strrchr(text, '[');
    if (value || !bracket)
        return value;
    value =
        value_called(&mapper->values, arena_substring(&m->scratch, text, (size_t)(bracket - text)));
    Subscript subscript;
    return value && subscript_parse(bracket, &subscript, m->error) &&
                   check_part(m, &value->type, &subscript, text)
               ? model_add_part(m->model, value, &subscript)
               : NULL;
}

const char *target_of_way(Arena *arena, Way way)
{
    bool can_be_said = way >= WAY_PASS_THROUGH && way != WAY_UNDISTURBED && way != WAY_BOUND;
    return can_be_said ? arena_format(arena, "(%s)", way_name(way)) : NULL;
}

static Way way_meant(Arena *arena, const char *text)
{
    for (Way way = 0; *text == '(' && way < WAY_COUNT; way++)
        if (same(text, target_of_way(arena, way)))
            return way;
    return WAY_NONE;
}

// Leaves the key's value in it, to be placed.
static bool follow_rule(Mapper *mapper, Key *key)
{
    Matcher *m = mapper->m;
    const NameRule *rule = key->rule ? key->rule : name_map_rule_for(mapper->map, key->name);
    const char *given = key->rule ? key->renamed : name_map_apply(m->arena, mapper->map, key->name);
    const Value *value = rule ? value_meant(mapper, given) : NULL;
    if (rule && m->error->failed)
        return fail_in_rule(mapper, rule);
    Way way = rule && !value ? way_meant(&m->scratch, given) : WAY_NONE;
    // A pattern that happens to leave a name as it is does not vouch for it.
    bool is_meant = key->way == WAY_BOUND ? value || way
                                          : key->rule || !same(given, key->name) ||
                                                (rule && value && same(rule->from, given));
    if (is_meant) {
        key->rule = rule;
        key->renamed = given;
        key->value = value;
        key->way = key->way ? key->way : way;
    } else if (is_read_in_part(key)) {
        PUSH(&m->scratch, m->partly_read, key);
    }
    return true;
}

// An input is taken as given, so nothing would judge a second key for it that differs.
static void place_source(Matcher *m, Key *key)
{
    const Value *value = key->value;
    const Key *first = m->found.by_value[value->id];
    key->value = NULL;
    if (!first || value->data || data_equal(first->stored, key->stored))
        matcher_place(m, key, value, WAY_MAP);
}

// The inputs go first, as they decide the results' shapes.
static void place_keys(Matcher *m)
{
    m->found.value_count = m->model->value_count; // with the parts
    m->found.by_value = NEW_ARRAY(m->arena, const Key *, m->found.value_count);
    EACH (key, m->found.keys)
        if ((*key)->value && !(*key)->value->producer)
            place_source(m, *key);
    matcher_find_shapes(m);
    EACH (key, m->found.keys)
        if ((*key)->value && (*key)->value->producer)
            matcher_place(m, *key, (*key)->value, WAY_MAP);
    m->shapes = NULL; // names may find more inputs
}

bool match_by_map(Matcher *m, const NameMap *map)
{
    Mapper mapper = {m, map, {&m->scratch}};
    index_tensors(&mapper);
    names_index(&mapper.values, m->model->graph);
    EACH (rule, map->rules)
        if (is_binding(&mapper, (*rule)->from) && !add_instances(&mapper, *rule))
            return fail_in_rule(&mapper, *rule);
    matcher_list_bound(m);
    EACH (key, m->found.keys)
        if ((*key)->way != WAY_UNDISTURBED && !follow_rule(&mapper, *key))
            return false;
    place_keys(m);
    return true;
}
