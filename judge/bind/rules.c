// The bindings on the left of a map's rules, as one capture fills their wildcards.
//
// A rule has an instance for each tensor that its leading key matches, which fills its stars. A `#`
// inside a concat or a sum stands for the operands of ranks 0, 1, 2 and so on. Anywhere else it
// matches any number, so that each rank's tensor is an instance, and a replica of the same value.
//
// A name may hold brackets. So a side is read as an expression only if no tensor has that name.
#include "judge/bind/rules.h"

#include "ir/tensorio/capture_keys.h"

typedef VEC(const char *) Names;

typedef struct RuleReader {
    Arena *arena;
    const TensorSet *capture;
    RuleInstances *found;
    Error *error;
    Map tensors; // the Names that have each spelling, so that few rules need try them all
} RuleReader;

// One filling of a rule's wildcards.
typedef struct Instance {
    const RuleReader *r;
    const char *pattern, *example; // its leading key, and the tensor that this matches
} Instance;

bool fail_in_rule(const NameMap *map, const NameRule *rule, Error *error)
{
    return rule->line ? FAIL_AT(error, "%s: line %zu", map->path, rule->line)
                      : FAIL_AT(error, "%s: '%.100s'", map->path, rule->from);
}

static void index_tensors(RuleReader *r)
{
    Text spelling = {0};
    EACH (tensor, r->capture->tensors)
        for (size_t i = 0; spell_name(&spelling, tensor->name, i); i++) {
            Names *names = map_get_or_new(r->arena, &r->tensors,
                                          arena_string(r->arena, spelling.chars), sizeof *names);
            PUSH(r->arena, *names, tensor->name);
        }
    text_free(&spelling);
}

static Names tensors_matching(const RuleReader *r, const char *pattern)
{
    const Names *listed = map_get(&r->tensors, pattern);
    if (!needs_trying(pattern))
        return listed ? *listed : (Names){0};
    Names names = {0};
    EACH (tensor, r->capture->tensors)
        if (name_rewrite(r->arena, pattern, "", tensor->name))
            PUSH(r->arena, names, tensor->name);
    return names;
}

// It starts with a call, a quote, or a subscript of one of the tensors. "fc(2)" is a module's
// second call.
static bool is_binding(const RuleReader *r, const char *text)
{
    size_t letters = strspn(text, "abcdefghijklmnopqrstuvwxyz"), length = strcspn(text, "[");
    bool is_call = letters && text[letters] == '(' &&
                   text[letters + 1 + strspn(text + letters + 1, DECIMAL_DIGITS)] != ')';
    if ((!is_call && !text[length] && *text != '`') || tensors_matching(r, text).count)
        return false;
    while (length && text[length - 1] == ' ')
        length--;
    return is_call || strchr("\"'`", *text) ||
           tensors_matching(r, arena_substring(r->arena, text, length)).count;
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
    Arena *arena = instance->r->arena;
    return key->is_literal   ? key->key
           : rank == NO_RANK ? instance->example
                             : filled(instance, arena, at_rank(arena, key->key, rank));
}

// Rank 0 is always taken, so that its lack is an error.
static bool has_rank(const Instance *instance, const Binding *operand, int64_t rank)
{
    const Binding *key = binding_sole_key(operand);
    return !rank || (key && !key->is_literal && strchr(key->key, '#') &&
                     tensor_set_find(instance->r->capture, key_of_instance(instance, key, rank)));
}

// `rank` is NO_RANK outside any concat or sum.
static const Binding *instantiate(const Instance *instance, const Binding *binding, int64_t rank)
{
    Arena *arena = instance->r->arena;
    Binding *own = arena_copy(arena, binding, sizeof *own);
    own->operands = (Binding){0}.operands;
    if (binding->kind == BINDING_KEY)
        own->key = key_of_instance(instance, binding, rank);
    bool gathers = binding->kind >= BINDING_CONCAT;
    EACH (operand, binding->operands)
        for (int64_t each = 0; gathers ? has_rank(instance, *operand, each) : !each; each++) {
            const Binding *part = instantiate(instance, *operand, gathers ? each : rank);
            PUSH(arena, own->operands, part);
        }
    return own;
}

static void add_instance(const Instance *instance, const NameRule *rule, const Binding *root)
{
    Arena *arena = instance->r->arena;
    RuleInstance made = {rule, instantiate(instance, root, NO_RANK),
                         filled(instance, arena, rule->to)};
    PUSH(arena, *instance->r->found, made);
}

static size_t stars_of(const Binding *key)
{
    return key->is_literal ? 0 : count_stars(key->key);
}

// The first key with the most stars leads.
static bool add_instances(const RuleReader *r, const NameRule *rule)
{
    enum { LONGEST_RULE = 4096 }; // one with wildcards is evaluated for each key that it matches
    if (strlen(rule->from) > LONGEST_RULE)
        return FAIL(r->error, "it is longer than %d characters", LONGEST_RULE);
    ParsedBinding parsed;
    if (!binding_parse(r->arena, rule->from, &parsed, r->error))
        return false;
    const Binding *lead = parsed.keys.items[0];
    EACH (key, parsed.keys)
        lead = stars_of(*key) > stars_of(lead) ? *key : lead;
    if (count_stars(rule->to) > stars_of(lead))
        return FAIL(r->error, "'%s' has more * than any one key can fill", rule->to);
    if (lead->is_literal) {
        if (tensor_set_find(r->capture, lead->key))
            add_instance(&(Instance){r}, rule, parsed.root);
        return true;
    }
    const char *pattern =
        binding_sole_key(parsed.root) ? lead->key : at_rank(r->arena, lead->key, 0);
    Names examples = tensors_matching(r, pattern);
    EACH (example, examples)
        if (!is_undisturbed(*example))
            add_instance(&(Instance){r, pattern, *example}, rule, parsed.root);
    return true;
}

bool instances_of_rules(Arena *arena, const NameMap *map, const TensorSet *capture,
                        RuleInstances *instances, Error *error)
{
    RuleReader r = {arena, capture, instances, error};
    if (map->rules.count)
        index_tensors(&r);
    EACH (rule, map->rules)
        if (is_binding(&r, (*rule)->from) && !add_instances(&r, *rule))
            return fail_in_rule(map, *rule, error);
    return true;
}
