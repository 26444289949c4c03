// Applies the user's map: new names, bindings on the left of a rule, and parts on its right.
//
// The keys that bindings read are matched with nothing else, unless a rule of their own gives them
// a value. One that is not read in full stays unmatched, as some of it was not judged, unless a
// rule says that the rest is the engine's own.
#include "judge/bind/matcher.h"
#include "judge/bind/rules.h"

#include <inttypes.h>

typedef struct Mapper {
    Matcher *m;
    const NameMap *map;
    NameIndex values;
} Mapper;

static bool add_instance(Matcher *m, const RuleInstance *instance)
{
    const Binding *binding = instance->binding;
    Key *key = binding->kind == BINDING_KEY ? matcher_key_called(m, binding->key)
                                            : matcher_add_bound(m, binding);
    if (!key)
        return false;
    key->rule = instance->rule;
    key->renamed = arena_string(m->arena, instance->to);
    return true;
}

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
        return fail_in_rule(mapper->map, rule, m->error);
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
    RuleInstances instances = {0};
    if (!instances_of_rules(&m->scratch, map, m->capture, &instances, m->error))
        return false;
    EACH (instance, instances)
        if (!add_instance(m, instance))
            return fail_in_rule(map, instance->rule, m->error);
    names_index(&mapper.values, m->model->graph);
    matcher_list_bound(m);
    EACH (key, m->found.keys)
        if ((*key)->way != WAY_UNDISTURBED && !follow_rule(&mapper, *key))
            return false;
    place_keys(m);
    return true;
}
