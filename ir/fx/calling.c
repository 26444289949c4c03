// How a program is called, beyond its graph: the containers of its arguments and results with the
// constants in them, the guards on its sizes, and what it writes to. Each becomes a clause.
#include "ir/fx/reader.h"
#include "ir/signature.h"

// Spells one of PyTorch's tree specs much as Python would, with * for a tensor: {a: *, b: (*, 3)}.
typedef struct Speller {
    FxReader *r;
    const cJSON *field_names; // of named tuples, by class
    VEC(const char *) leaves;
    size_t next;
    Text text;
} Speller;

static const char *spelled(FxReader *r, const cJSON *item)
{
    if (cJSON_IsString(item))
        return item->valuestring;
    Text text = {0};
    json_print(&text, item, false);
    return text_finish(&text, &r->scratch);
}

static void find_leaves(Speller *s, const cJSON *specs)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, specs) {
        const cJSON *spec = fx_variant(item),
                    *leaf = fx_variant(json_get(spec, json_get(spec, "value") ? "value" : "arg"));
        if (!leaf || word_index("user_input constant_input user_output", spec->string) < 0)
            continue;
        PUSH(&s->r->scratch, s->leaves,
             fx_referenced_name(leaf)        ? "*"
             : same(leaf->string, "as_none") ? "None"
                                             : spelled(s->r, leaf));
    }
}

// A list with one for each child, or NULL if they go by place.
static const cJSON *keys_of(Speller *s, const cJSON *tree)
{
    const char *context = json_string(tree, "context");
    const cJSON *keys = context ? json_get(json_get(s->field_names, context), "field_names") : NULL;
    keys = keys ? keys : json_parse_text(&s->r->scratch, context);
    // A dataclass lists the fields that it has, and then those that are None.
    if (cJSON_IsArray(keys) && cJSON_IsArray(keys->child))
        keys = keys->child;
    int count = cJSON_GetArraySize(json_get(tree, "children_spec"));
    return cJSON_IsArray(keys) && cJSON_GetArraySize(keys) == count ? keys : NULL;
}

static void spell_tree(Speller *s, const cJSON *tree);

static void spell_children(Speller *s, const cJSON *tree, bool follows)
{
    const cJSON *keys = keys_of(s, tree), *key = keys ? keys->child : NULL, *child = NULL;
    cJSON_ArrayForEach (child, json_get(tree, "children_spec")) {
        text_add(&s->text, follows ? ", " : "");
        if (key)
            text_format(&s->text, "%s: ", spelled(s->r, key));
        spell_tree(s, child);
        key = key ? key->next : NULL;
        follows = true;
    }
}

static void spell_tree(Speller *s, const cJSON *tree)
{
    if (!json_string(tree, "type")) {
        text_add(&s->text, s->next < s->leaves.count ? s->leaves.items[s->next++] : "*");
        return;
    }
    bool has_keys = keys_of(s, tree);
    text_add(&s->text, has_keys ? "{" : "(");
    spell_children(s, tree, false);
    text_add(&s->text, has_keys ? "}" : ")");
}

static void add_clause(FxReader *r, const char *name, Text *text)
{
    PUSH(&r->model->arena, r->model->signature.clauses,
         ((Clause){name, text_finish(text, &r->model->arena)}));
}

static void read_containers(FxReader *r, const cJSON *module, const cJSON *call)
{
    const cJSON *signature = json_get(module, "signature"),
                *takes = cJSON_GetArrayItem(
                    json_parse_text(&r->scratch, json_string(call, "in_spec")), 1),
                *returns = cJSON_GetArrayItem(
                    json_parse_text(&r->scratch, json_string(call, "out_spec")), 1),
                *args = cJSON_GetArrayItem(json_get(takes, "children_spec"), 0);
    if (!args || !returns)
        return;
    Speller in = {r, json_get(module, "treespec_namedtuple_fields")}, out = in;
    find_leaves(&in, json_get(signature, "input_specs"));
    text_add(&in.text, "(");
    spell_children(&in, args, false);
    spell_children(&in, args->next, in.text.length > 1); // the keyword arguments
    text_add(&in.text, ")");
    add_clause(r, CLAUSE_TAKES, &in.text);
    find_leaves(&out, json_get(signature, "output_specs"));
    spell_tree(&out, returns);
    add_clause(r, CLAUSE_RETURNS, &out.text);
}

// An argument may be renamed, so L['x'].size()[0] becomes #0.size()[0].
static const char *by_place(FxReader *r, const char *guard, const cJSON *names)
{
    Text text = {0};
    while (*guard) {
        const cJSON *name = NULL;
        int place = 0;
        if (starts_with(guard, "L['"))
            cJSON_ArrayForEach (name, names) {
                if (starts_with(guard, arena_format(&r->scratch, "L['%s']", spelled(r, name))))
                    break;
                place++;
            }
        if (name)
            text_format(&text, "#%d", place);
        else
            text_add_char(&text, *guard);
        guard += name ? strlen("L['']") + strlen(spelled(r, name)) : 1;
    }
    return text_finish(&text, &r->scratch);
}

// Such as L['x'].size()[0] == 8, which the input's type says too.
static bool only_fixes_a_size(const char *guard)
{
    const char *size = strstr(guard, ".size()[");
    int length = 0;
    return size && strchr(guard, ' ') > size && starts_with(guard, "L[") &&
           sscanf(size, ".size()[%*[0-9]] == %*[0-9]%n", &length) == 0 && length && !size[length];
}

static void read_guards(FxReader *r, const cJSON *code, const cJSON *names)
{
    VEC(const char *) guards = {0};
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, code)
        if (!only_fixes_a_size(spelled(r, item)))
            PUSH(&r->scratch, guards, by_place(r, spelled(r, item), names));
    SORT(guards, compare_strings);
    Text text = {0};
    EACH (guard, guards) // a decomposition repeats some
        if (guard == guards.items || !same(*guard, guard[-1]))
            text_format(&text, "%s%s", text.length ? " and " : "", *guard);
    if (cJSON_IsArray(code))
        add_clause(r, CLAUSE_REQUIRES, &text);
}

// Only a functional program says. In any other, the node that writes reads its target.
static void read_targets(FxReader *r, const cJSON *specs)
{
    Text text = {0};
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, specs) {
        const cJSON *spec = fx_variant(item);
        if (!spec || !ends_with(spec->string, "_mutation"))
            continue;
        const char *path =
            json_string(spec, json_get(spec, "buffer_name") ? "buffer_name" : "parameter_name");
        const Values *inputs = &r->model->graph->inputs;
        for (size_t i = 0; i < inputs->count; i++)
            if (same(inputs->items[i]->name, json_string(spec, "user_input_name")))
                path = arena_format(&r->scratch, "input %zu", i);
        if (path)
            text_format(&text, "%s%s", text.length ? ", " : "", path);
    }
    if (text.length)
        add_clause(r, CLAUSE_WRITES, &text);
}

void fx_read_calling(FxReader *r, const cJSON *program)
{
    const cJSON *module = json_get(program, "graph_module"),
                *root = cJSON_GetArrayItem(json_get(module, "module_call_graph"), 0),
                *call = json_get(root, "signature");
    read_containers(r, module, call);
    read_guards(r, json_get(program, "guards_code"), json_get(call, "forward_arg_names"));
    read_targets(r, json_get(json_get(module, "signature"), "output_specs"));
}
