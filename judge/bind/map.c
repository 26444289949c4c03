// What the user's map says beyond new names: bindings on the left of a rule, and parts on its
// right.
//
// A binding becomes a key of its own, named by its text with the wildcards filled in, and is then
// matched as any renamed key is. The keys that it reads are matched with nothing else. One that the
// bindings do not read in full stays unmatched, as some of it was not judged.
//
// A part of a value, such as `logits[:, -1]`, becomes a value of its own: slices are added to the
// graph, and nothing there reads them. So the part is scored, explained and extracted as any value
// is, and the whole stays uncaptured.
//
// A name may hold brackets. So a side is read as an expression only if no tensor has that name.
#include "judge/bind/binding.h"
#include "judge/bind/matcher.h"
#include "runtime/infer.h"

#include <inttypes.h>

// Attention repeats a head for each of its group, and no layout needs more copies than that.
enum { MOST_COPIES = 64 };
enum { OPSET_OF_NEGATIVE_INDICES = 11 };
// Shares are quotients, so those of a whole tensor may add up to a little under 1.
#define WHOLE_SHARE (1 - 1e-13)

static const char PART_NODE[] = "part"; // their nodes are known by this very pointer

// A rule with a binding, for one filling of its wildcards.
typedef struct Instance {
    const NameRule *rule;
    ParsedBinding binding;
    const char *pattern, *example; // one of its keys, and the tensor whose name fills its wildcards
} Instance;

typedef VEC(Instance) Instances;

static bool fail_in_rule(const NameMap *map, const NameRule *rule, Error *error)
{
    return rule->line ? FAIL_AT(error, "%s: line %zu", map->path, rule->line)
                      : FAIL_AT(error, "%s: '%.100s'", map->path, rule->from);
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

static const char *filled(Arena *arena, const Instance *instance, const char *name)
{
    return name_rewrite(arena, instance->pattern, name, instance->example);
}

static bool names_a_tensor(Arena *arena, const TensorSet *capture, const char *pattern)
{
    EACH (tensor, capture->tensors)
        if (name_rewrite(arena, pattern, "", tensor->name))
            return true;
    return false;
}

// It starts with a call, or with a subscript of one of the tensors. "fc(2)" is a module's second
// call.
static bool is_binding(Arena *arena, const TensorSet *capture, const char *text)
{
    size_t letters = strspn(text, "abcdefghijklmnopqrstuvwxyz"), length = strcspn(text, "[");
    bool is_call = letters && text[letters] == '(' &&
                   text[letters + 1 + strspn(text + letters + 1, "0123456789")] != ')';
    if ((!is_call && !text[length]) || names_a_tensor(arena, capture, text))
        return false;
    while (length && text[length - 1] == ' ')
        length--;
    return is_call || *text == '"' || *text == '\'' ||
           names_a_tensor(arena, capture, arena_substring(arena, text, length));
}

// The first key with the most wildcards decides how they are filled.
static bool add_instances(Arena *arena, const TensorSet *capture, const NameRule *rule,
                          Instances *instances, Error *error)
{
    enum { LONGEST_RULE = 4096 }; // it is evaluated for each key that it matches
    if (strlen(rule->from) > LONGEST_RULE)
        return FAIL(error, "it is longer than %d characters", LONGEST_RULE);
    Instance instance = {rule};
    if (!binding_parse(arena, rule->from, &instance.binding, error))
        return false;
    EACH (key, instance.binding.keys)
        if (!instance.pattern || count_stars((*key)->key) > count_stars(instance.pattern))
            instance.pattern = at_rank(arena, (*key)->key, 0);
    if (count_stars(rule->to) > count_stars(instance.pattern))
        return FAIL(error, "'%s' has more * than any one key can fill", rule->to);
    EACH (tensor, capture->tensors) {
        instance.example = tensor->name;
        if (!is_undisturbed(tensor->name) && filled(arena, &instance, ""))
            PUSH(arena, *instances, instance);
    }
    return true;
}

static bool find_instances(Arena *arena, const NameMap *map, const TensorSet *capture,
                           Instances *instances, Error *error)
{
    EACH (rule, map->rules)
        if (is_binding(arena, capture, (*rule)->from) &&
            !add_instances(arena, capture, *rule, instances, error))
            return fail_in_rule(map, *rule, error);
    return true;
}

// ---- Bindings

// What the bindings make of one tensor of the capture.
typedef struct TensorUse {
    double share;
    VEC(Key *) bound; // the keys that go after it, as it fills their wildcards
} TensorUse;

typedef struct InstanceReader {
    Matcher *m;
    Map *uses; // by name
    const Instance *instance;
    bool prefers_undisturbed, has_undisturbed;
} InstanceReader;

static TensorUse *use_of(const InstanceReader *r, const char *name)
{
    return map_get_or_new(&r->m->scratch, r->uses, name, sizeof(TensorUse));
}

static const Data *read_key(void *context, const char *key, int64_t rank, Error *error)
{
    InstanceReader *r = context;
    Arena *scratch = &r->m->scratch;
    const char *name = filled(scratch, r->instance, at_rank(scratch, key, rank));
    const Data *recorded = tensor_set_find(r->m->capture, name),
               *undisturbed = tensor_set_find(r->m->capture,
                                              arena_format(scratch, UNDISTURBED_PREFIX "%s", name));
    if (!recorded && rank == 0)
        error_set(error, "%s has no tensor '%s'", r->m->capture->path, name);
    if (!recorded)
        return NULL;
    r->has_undisturbed |= undisturbed != NULL;
    Data *tensor = arena_copy(
        scratch, undisturbed && r->prefers_undisturbed ? undisturbed : recorded, sizeof *tensor);
    tensor->key = name;
    return tensor;
}

static void note_share(void *context, const Data *tensor, double share)
{
    const InstanceReader *r = context;
    use_of(r, tensor->key)->share += r->prefers_undisturbed ? 0 : share;
}

static const char *text_of_instance(Matcher *m, const Instance *instance)
{
    Text text = {0};
    const char *source = instance->rule->from;
    size_t done = 0;
    EACH (key, instance->binding.keys) {
        text_add_bytes(&text, source + done, (*key)->at - done);
        text_add(&text, filled(&m->scratch, instance, (*key)->key));
        done = (*key)->at + strlen((*key)->key);
    }
    text_add(&text, source + done);
    return text_finish(&text, m->arena);
}

static bool add_bound_key(InstanceReader *r, int64_t most_elements)
{
    Matcher *m = r->m;
    const Instance *instance = r->instance;
    const char *text = text_of_instance(m, instance);
    BoundTensor tensor;
    if (!binding_evaluate(m->arena, instance->binding.root,
                          (KeyReader){read_key, note_share, r, most_elements}, &tensor, m->error))
        return FAIL_AT(m->error, "%.200s", text);
    Key key = {text,
               tensor.data,
               tensor.data,
               .variance = tensor.variance,
               .rule = instance->rule,
               .renamed = filled(m->arena, instance, instance->rule->to)};
    if (r->prefers_undisturbed) {
        key.name = arena_format(m->arena, UNDISTURBED_PREFIX "%s", text);
        key.way = WAY_UNDISTURBED;
    }
    TensorUse *use = use_of(r, instance->example);
    PUSH(&m->scratch, use->bound, arena_copy(m->arena, &key, sizeof key));
    return true;
}

bool add_bound_keys(Matcher *m, const NameMap *map)
{
    Instances instances = {0};
    if (!find_instances(&m->scratch, map, m->capture, &instances, m->error))
        return false;
    int64_t most_elements = 0;
    EACH (tensor, m->capture->tensors)
        most_elements =
            MIN(most_elements + MOST_COPIES * shape_count(&tensor->data->view.shape), MAX_ELEMENTS);
    Map uses = {0};
    EACH (instance, instances) {
        InstanceReader reader = {m, &uses, instance};
        bool is_added = add_bound_key(&reader, most_elements);
        reader.prefers_undisturbed = true;
        if (!is_added || (reader.has_undisturbed && !add_bound_key(&reader, most_elements)))
            return fail_in_rule(map, instance->rule, m->error);
    }
    Matching before = m->found;
    m->found.keys = (Matching){0}.keys;
    EACH (key, before.keys) {
        PUSH(m->arena, m->found.keys, *key);
        const TensorUse *use = map_get(&uses, (*key)->name);
        if (!use)
            continue;
        (*key)->way = WAY_BOUND;
        if (use->share < WHOLE_SHARE)
            PUSH(&m->scratch, m->partly_read, *key);
        EACH (bound, use->bound)
            PUSH(m->arena, m->found.keys, *bound);
    }
    return true;
}

// ---- Parts

const Value *whole_of_part(const Value *value)
{
    const Value *whole = NULL;
    while (value->producer && value->producer->name == PART_NODE)
        value = whole = value->producer->args.items[0].value;
    return whole;
}

static bool takes_all(AxisRange range)
{
    return !range.is_index && range.start == 0 && range.end == INT64_MAX && range.stride == 1;
}

// ONNX takes as a tensor what PyTorch takes as a number.
static void add_number(Model *model, Node *node, int64_t number, const Shape *shape)
{
    Arg arg = {.kind = ARG_INT, .integer = number};
    if (starts_with(node->op, "onnx.")) {
        arg = arg_value(
            value_new(model, arena_format(&model->arena, "part_bound_%zu", model->value_count)));
        arg.value->label = arg.value->name;
        arg.value->data = data_copy(&model->arena, &(View){&number, DTYPE_I64, *shape}, DTYPE_I64);
        arg.value->type = data_type(arg.value->data);
        PUSH(&model->arena, model->graph->weights, arg.value);
    }
    PUSH(&model->arena, node->args, arg);
}

// In the graph's own dialect if it can be, so that an extracted case is a valid model.
static Node *range_node(Model *model, Value *x, int axis, AxisRange range)
{
    bool is_onnx = model_opset(model, "onnx") >= OPSET_OF_NEGATIVE_INDICES;
    Node *node = node_new(model, range.is_index ? (is_onnx ? "onnx.Gather" : "aten.select.int")
                                                : (is_onnx ? "onnx.Slice" : "aten.slice.Tensor"));
    PUSH(&model->arena, node->args, arg_value(x));
    Shape shape = {!range.is_index, {1}};
    if (!is_onnx)
        add_number(model, node, axis, &shape);
    add_number(model, node, range.start, &shape);
    if (range.is_index && is_onnx)
        PUSH(&model->arena, node->args, ((Arg){"axis", ARG_INT, .integer = axis}));
    if (range.is_index)
        return node;
    add_number(model, node, range.end, &shape);
    if (is_onnx)
        add_number(model, node, axis, &shape);
    add_number(model, node, range.stride, &shape);
    return node;
}

// The node goes right after the one that computes `x`.
static Value *add_range(Model *model, Value *x, int axis, AxisRange range, const char *name)
{
    Node *node = range_node(model, x, axis, range);
    node->name = PART_NODE;
    node->scope = x->producer ? x->producer->scope : NULL;
    Value *part = value_new(model, name);
    part->label = arena_format(&model->arena, "%s.part_%zu", x->label, part->id);
    node_add_output(model, node, part);
    Nodes *nodes = &model->graph->nodes;
    PUSH(&model->arena, *nodes, node);
    for (size_t i = nodes->count - 1; i > 0 && nodes->items[i - 1] != x->producer; i--) {
        nodes->items[i] = nodes->items[i - 1];
        nodes->items[i - 1] = node;
    }
    return part;
}

// Does nothing unless `target` is a subscript of a value, and is not itself a value's name.
static bool add_part(Model *model, NameIndex *names, const char *target, Error *error)
{
    const char *bracket = strrchr(target, '[');
    Value *x =
        bracket && !value_called(names, target)
            ? value_called(names, arena_substring(names->arena, target, (size_t)(bracket - target)))
            : NULL;
    Subscript subscript;
    if (!x || !subscript_parse(bracket, &subscript, error))
        return !x;
    const Type whole = x->type;
    int narrowed = 0;
    for (int place = 0; place < subscript.count; place++)
        narrowed += !takes_all(subscript.ranges[place]);
    if (!narrowed || subscript.count > whole.shape.rank)
        return FAIL(error, "'%s' is no part of %s", target,
                    type_text(names->arena, &model->symbols, &whole));
    for (int place = subscript.count; place-- > 0;) {
        AxisRange range = subscript.ranges[place];
        int axis = subscript_axis(&subscript, place, whole.shape.rank);
        int64_t size = whole.shape.dims[axis];
        if (takes_all(range))
            continue;
        if (dim_is_known(size) && (range.start >= size || range.start < -size ||
                                   (range.end != INT64_MAX && range.end > size)))
            return FAIL(error, "'%s' goes past the end of axis %d, of size %" PRId64, target, axis,
                        size);
        x = add_range(model, x, axis, range,
                      --narrowed ? arena_format(&model->arena, "%s.%d", target, place)
                                 : arena_string(&model->arena, target));
    }
    map_put(names->arena, &names->by_name, x->name, x);
    return true;
}

bool model_add_parts(Model *model, const NameMap *map, const TensorSet *capture,
                     const Backend *backend, Error *error)
{
    bool may_have_part = false;
    EACH (rule, map->rules)
        may_have_part |= strchr((*rule)->to, '[') != NULL;
    if (!may_have_part)
        return true;
    model_infer_types(model, backend, (Inference){0});
    Arena scratch = {0};
    NameIndex names = {&scratch};
    names_index(&names, model->graph);
    Instances instances = {0};
    find_instances(&scratch, map, capture, &instances, error);
    EACH (tensor, capture->tensors) {
        const NameRule *rule = name_map_rule_for(map, tensor->name);
        if (rule)
            PUSH(&scratch, instances,
                 ((Instance){rule, .pattern = rule->from, .example = tensor->name}));
    }
    EACH (each, instances)
        if (!error->failed &&
            !add_part(model, &names, filled(&scratch, each, each->rule->to), error))
            fail_in_rule(map, each->rule, error);
    arena_free(&scratch);
    return !error->failed;
}
