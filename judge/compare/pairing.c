// Pairs the tensors of two sets, step by step: by the map's bindings, then by their names, and then
// by their numbers. A tensor is unpaired unless the pairs have all of its elements.
#include "judge/compare/pairing.h"

#include "judge/bind/binding.h"
#include "judge/bind/matcher.h"
#include "judge/bind/origins.h"
#include "judge/bind/rules.h"

typedef struct Pairer {
    Comparison *comparison;
    const CompareOptions *options;
    Arena *arena;
    Map *paired; // the names of A, and the rules, that have found what the map makes of them
    Error *error;

    // Of one step.
    const TensorSet *a, *b;
    Arena scratch;
    Map references;
    TensorMatches matches;
    bool has_layouts;       // the map says that A is a port, whose batch axes may be otherwise
    Map shares_a, shares_b; // how much of each tensor is in pairs
    Map parts;              // the names of those of B that are in its shares
    int64_t most_elements;
} Pairer;

// A tensor that goes by its file's name may have another inside the file, to fall back on.
static bool has_spare_key(const NamedTensor *tensor, const TensorSet *set)
{
    return tensor->data->key && !tensor_set_find(set, tensor->data->key);
}

// ---- Matches

// A name may hold brackets, and is then no part. False with an error.
static bool find_target(Pairer *p, const char *text, TensorMatch *match)
{
    const char *bracket = strrchr(text, '[');
    match->b = map_get(&p->references, text);
    if (match->b || !bracket || match->basis != BASIS_MAP)
        return true;
    match->b =
        map_get(&p->references, arena_substring(&p->scratch, text, (size_t)(bracket - text)));
    Subscript *part = NEW(&p->scratch, Subscript);
    match->part = part;
    p->has_layouts |= match->b != NULL;
    return !match->b || subscript_parse(bracket, part, p->error);
}

// Where a capture has no undisturbed value, that run gave the same as the recorded one.
static bool match_name(Pairer *p, const char *name, TensorMatch *match)
{
    const NameMap *map = &p->options->names;
    const char *renamed = name_map_apply(&p->scratch, map, recorded_key(name));
    match->rule = name_map_rule_for(map, recorded_key(name));
    match->basis = match->rule ? BASIS_MAP : BASIS_NAME;
    if (!find_target(p, renamed, match))
        return fail_in_rule(map, match->rule, p->error);
    if (match->b || same(renamed, target_of_way(&p->scratch, WAY_OWN)))
        map_put(p->arena, p->paired, recorded_key(name), name);
    if (!match->b && match->rule && map_get(&p->references, name))
        map_put(p->arena, &p->comparison->namesakes, name, name);
    const NamedTensor *undisturbed =
        !is_undisturbed(name)
            ? NULL
            : map_get(&p->references,
                      arena_format(&p->scratch, "%.*s%s", (int)(recorded_key(name) - name), name,
                                   renamed));
    match->b = undisturbed ? undisturbed : match->b;
    return true;
}

static void note_keys(Arena *arena, const Binding *binding, Map *keys)
{
    if (binding->kind == BINDING_KEY)
        map_put(arena, keys, binding->key, binding);
    EACH (operand, binding->operands)
        note_keys(arena, *operand, keys);
}

// What the bindings read is paired with nothing else, unless it has a rule of its own.
static bool match_map_and_names(Pairer *p)
{
    const NameMap *map = &p->options->names;
    RuleInstances instances = {0};
    Map tensors = {0}, read = {0};
    if (!instances_of_rules(&p->scratch, map, p->a, &instances, p->error))
        return false;
    EACH (tensor, p->a->tensors)
        map_put(&p->scratch, &tensors, tensor->name, tensor);
    EACH (instance, instances) {
        const NamedTensor *first = map_get(&tensors, binding_first_key(instance->binding)->key);
        TensorMatch match = {first, NULL, BASIS_MAP, instance->binding, .rule = instance->rule};
        if (!find_target(p, instance->to, &match))
            return fail_in_rule(map, instance->rule, p->error);
        note_keys(&p->scratch, instance->binding, &read);
        p->has_layouts = true;
        if (match.b) {
            PUSH(&p->scratch, p->matches.all, match);
            map_put(p->arena, p->paired, instance->rule->from, instance->rule);
        }
    }
    bool are_single = p->a->tensors.count == 1 && p->b->tensors.count == 1 && !instances.count;
    EACH (tensor, p->a->tensors) {
        TensorMatch match = {tensor};
        if (map_get(&read, tensor->name) && !name_map_rule_for(map, tensor->name))
            continue;
        if (!match_name(p, tensor->name, &match) ||
            (!match.b && has_spare_key(tensor, p->a) && !match_name(p, tensor->data->key, &match)))
            return false;
        if (are_single && !match.b)
            match = (TensorMatch){tensor, p->b->tensors.items};
        if (match.b)
            PUSH(&p->scratch, p->matches.all, match);
    }
    bool follows_b = p->b->in_execution_order && (!p->a->in_execution_order || p->has_layouts);
    EACH (match, p->matches.all)
        match->turn = follows_b  ? (size_t)(match->b - p->b->tensors.items)
                      : match->a ? (size_t)(match->a - p->a->tensors.items)
                                 : 0;
    return true;
}

// ---- Pairs

static double *share_of(Pairer *p, Map *shares, const char *name)
{
    return map_get_or_new(&p->scratch, shares, name, sizeof(double));
}

typedef struct SideReader {
    Pairer *p;
    const TensorSet *set;
    Map *shares; // NULL if what is read is not to count
} SideReader;

static const Data *read_tensor(void *context, const char *name, Error *error)
{
    const SideReader *r = context;
    const Data *stored = tensor_set_find(r->set, name);
    if (!stored) {
        error_set(error, "%s has no tensor '%s'", r->set->path, name);
        return NULL;
    }
    Data *tensor = arena_copy(&r->p->scratch, stored, sizeof *tensor);
    tensor->key = name;
    return tensor;
}

static void note_share(void *context, const Data *tensor, double share)
{
    const SideReader *r = context;
    if (r->shares)
        *share_of(r->p, r->shares, tensor->key) += share;
}

// `binding` may be NULL, for the tensor as it stands. NULL with an error.
static const Data *data_of(SideReader r, const NamedTensor *tensor, const Binding *binding)
{
    BoundTensor bound = {0};
    if (!binding) {
        note_share(&r, &(Data){.key = tensor->name}, 1);
        return tensor->data;
    }
    binding_evaluate(r.p->arena, binding,
                     (KeyReader){read_tensor, note_share, &r, r.p->most_elements}, &bound,
                     r.p->error);
    return bound.data;
}

static bool add_pair(Pairer *p, const TensorMatch *match)
{
    Comparison *comparison = p->comparison;
    Text text = {0};
    text_add(&text, "");
    if (match->part)
        subscript_print(&text, match->part);
    TensorPair pair = {NULL,
                       match->b->name,
                       comparison->steps.count,
                       .outcome = PAIR_SKIPPED,
                       .basis = match->basis,
                       .part = text_finish(&text, p->arena)};
    Binding part = {.kind = BINDING_SLICE}, whole = {.key = match->b->name};
    PUSH(&p->scratch, part.operands, &whole);
    if (match->part)
        part.subscript = *match->part;
    bool is_new = !match->part ||
                  !map_put(&p->scratch, &p->parts,
                           arena_format(&p->scratch, "%s%s", match->b->name, pair.part), match);
    pair.a_data = data_of((SideReader){p, p->a, &p->shares_a}, match->a, match->binding);
    pair.b_data = data_of((SideReader){p, p->b, is_new ? &p->shares_b : NULL}, match->b,
                          match->part ? &part : NULL);
    if (p->error->failed)
        return match->rule && fail_in_rule(&p->options->names, match->rule, p->error);

    pair.name = match->a->name;
    pair.a_blocks = match->a->data->quantised;
    pair.b_blocks = match->b->data->quantised;
    const Shape *own = &pair.a_data->view.shape, *wanted = &pair.b_data->view.shape;
    if (match->basis > BASIS_MAP
            ? !match->keeps_shape && shape_count(own) == shape_count(wanted)
            : p->has_layouts && data_is_readable(pair.a_data) && fits_but_for_batch(own, wanted))
        pair.a_data = data_reshaped(p->arena, pair.a_data, wanted);
    if (match->basis != BASIS_NAME) {
        const Binding *binding =
            match->binding ? binding_with_tensors(p->arena, match->binding, p->a) : NULL;
        const Key key = {binding ? binding_text(p->arena, binding, false) : pair.name,
                         .binding = binding, .arrangements = match->arrangements};
        pair.key = arena_copy(p->arena, &key, sizeof key);
    }
    pair.rank = key_rank(pair.key ? pair.key : &(Key){pair.name});
    PUSH(p->arena, comparison->pairs, pair);
    map_put(p->arena, &comparison->names, pair.name, pair.name);
    return true;
}

static void add_if_unpaired(Pairer *p, const char *name, double share, bool is_in_a)
{
    const Key read = {.way = WAY_BOUND, .share_read = share};
    const Unpaired tensor = {name, p->comparison->steps.count, is_in_a, share > 0};
    if (is_read_in_part(&read))
        PUSH(p->arena, p->comparison->unpaired, tensor);
    if (is_in_a || is_read_in_part(&read))
        map_put(p->arena, &p->comparison->names, name, name);
}

static int by_turn(const void *left, const void *right)
{
    const TensorMatch *x = left, *y = right;
    return x->turn != y->turn ? ORDER_OF(x->turn, y->turn)
           : x->a != y->a     ? ORDER_OF(x->a, y->a)
           : x->b != y->b     ? ORDER_OF(x->b, y->b)
                              : ORDER_OF(x->basis, y->basis);
}

static bool pair_step(Pairer *p)
{
    const TensorSet *a = p->a, *b = p->b;
    EACH (tensor, a->tensors)
        if (data_is_readable(tensor->data))
            p->most_elements =
                MIN(p->most_elements + MOST_COPIES * shape_count(&tensor->data->view.shape),
                    MAX_ELEMENTS);
    EACH (tensor, b->tensors)
        map_put(&p->scratch, &p->references, tensor->name, tensor);
    EACH (tensor, b->tensors)
        if (has_spare_key(tensor, b) && !tensor_set_find(a, tensor->name))
            map_put(&p->scratch, &p->references, tensor->data->key, tensor);
    if (!match_map_and_names(p))
        return false;
    if (p->options->pairs_by_numbers)
        match_by_numbers(&p->scratch, a, b,
                         p->options->allow_reshape || p->options->allow_transpose, &p->matches);
    p->comparison->is_lost |= p->matches.is_lost;
    EACH (name, p->matches.doubted)
        map_put(p->arena, &p->comparison->namesakes, name->key, name->value);
    SORT(p->matches.all, by_turn);
    Map taken = {0};
    EACH (match, p->matches.all) {
        if (!add_pair(p, match))
            return false;
        map_put(&p->scratch, &taken, match->b->name, match);
    }
    EACH (tensor, a->tensors)
        add_if_unpaired(p, tensor->name, *share_of(p, &p->shares_a, tensor->name), true);
    EACH (tensor, b->tensors) {
        const TensorMatch *recorded =
            map_get(&taken, tensor->name) ? NULL : map_get(&taken, recorded_key(tensor->name));
        if (recorded && recorded->basis != BASIS_NEAR) {
            TensorMatch twin = *recorded;
            twin.b = tensor;
            if (!add_pair(p, &twin))
                return false;
        }
        const NamedTensor *original = map_get(&p->matches.originals, tensor->name);
        add_if_unpaired(p, tensor->name,
                        *share_of(p, &p->shares_b, (original ? original : tensor)->name), false);
    }
    return true;
}

// The number of the step at `place`. A lone step without one goes with the other side's first.
static int64_t number_at(const TensorSteps *steps, size_t place, const TensorSteps *other)
{
    if (place == steps->sets.count)
        return INT64_MAX;
    bool has_none = !steps->is_series && steps->sets.count == 1;
    return (has_none ? other : steps)->sets.items[place]->step;
}

bool comparison_pair(Comparison *comparison, const TensorSteps *a, const TensorSteps *b,
                     const CompareOptions *options, Error *error)
{
    static const TensorSet NONE = {0};
    Arena *arena = &comparison->arena;
    Map paired = {0};
    comparison->a = a;
    comparison->b = b;
    tensor_steps_list_omissions(a, arena, &comparison->omissions);
    if (!same(a->path, b->path))
        tensor_steps_list_omissions(b, arena, &comparison->omissions);
    for (size_t i = 0, j = 0; i < a->sets.count || j < b->sets.count;) {
        int64_t in_a = number_at(a, i, b), in_b = number_at(b, j, a), number = MIN(in_a, in_b);
        Pairer p = {comparison,
                    options,
                    arena,
                    &paired,
                    error,
                    in_a == number ? a->sets.items[i++] : &NONE,
                    in_b == number ? b->sets.items[j++] : &NONE};
        bool is_paired = pair_step(&p);
        arena_free(&p.scratch);
        if (!is_paired)
            return false;
        PUSH(arena, comparison->steps, number);
    }
    name_map_omit_unused(arena, &options->names, &paired, &comparison->omissions);
    return true;
}
