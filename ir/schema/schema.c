// Answers questions about a node from its operator's row. Each errs towards "no": a default that is
// not recognised only shows as a change, or keeps a pattern from matching.
#include "ir/schema/table.h"

bool op_writes_in_place(const char *op)
{
    const char *name = strchr(op, '.');
    size_t length = name ? strcspn(++name, ".") : 0;
    if (length > 2 && starts_with(name, "__")) {
        char word[OP_CAPACITY];
        return sscanf(op, "aten.%127[^.]", word) == 1 &&
               word_index("__iand__ __ior__ __ixor__ __ilshift__ __irshift__", word) >= 0;
    }
    return length && name[length - 1] == '_' && !starts_with(op, "operator.");
}

bool op_functional_form(const char *op, char functional[static OP_CAPACITY])
{
    const char *underscore = strstr(op, "_.");
    return underscore && starts_with(op, "aten.") && op_writes_in_place(op) &&
           snprintf(functional, OP_CAPACITY, "%.*s%s", (int)(underscore - op), op, underscore + 1) <
               OP_CAPACITY;
}

const Schema *schema_of(const char *op)
{
    char functional[OP_CAPACITY];
    const Schema *schema = schema_listed(op);
    return schema || !op_functional_form(op, functional) ? schema : schema_listed(functional);
}

int schema_places(const Schema *schema)
{
    return schema->is_variadic ? INT32_MAX : schema->places;
}

static const Parameter *parameter_named(const Schema *schema, const char *name)
{
    if (schema && name)
        EACH (parameter, schema->parameters)
            if (strcmp(parameter->name, name) == 0)
                return parameter;
    return NULL;
}

static const Parameter *parameter_for(const Schema *schema, const Node *node, const Arg *arg)
{
    if (arg->name || !schema)
        return parameter_named(schema, arg->name);
    ptrdiff_t place = arg - node->args.items;
    return place < schema->places ? &schema->parameters.items[place] : NULL;
}

static const Default *default_of(const Parameter *parameter, int64_t opset)
{
    return parameter->since && opset >= parameter->since ? &parameter->later : &parameter->initial;
}

bool op_has_parameter(const char *op, const char *name)
{
    return parameter_named(schema_of(op), name) != NULL;
}

const char *op_spelling(const char *op, const char *names)
{
    const Schema *schema = strchr(names, ' ') ? schema_of(op) : NULL;
    for (size_t i = 0; schema && i < schema->parameters.count; i++)
        if (word_index(names, schema->parameters.items[i].name) >= 0)
            return schema->parameters.items[i].name;
    return names;
}

const Arg *op_default(const char *op, const char *names, int64_t opset)
{
    const Schema *schema = schema_of(op);
    for (size_t i = 0; schema && i < schema->parameters.count; i++) {
        const Default *found = default_of(&schema->parameters.items[i], opset);
        if (found->value.kind != ARG_NONE && !found->repeats &&
            word_index(names, schema->parameters.items[i].name) >= 0)
            return &found->value;
    }
    return NULL;
}

bool op_has_kind(const char *op, const char *kind)
{
    const Schema *schema = schema_listed(op); // to write in place is to do another thing
    return schema && same(schema->kind, kind);
}

int node_place_of(const Node *node, const Arg *arg)
{
    if (!arg->name)
        return (int)(arg - node->args.items);
    const Schema *schema = schema_of(node->op);
    const Parameter *parameter = parameter_named(schema, arg->name);
    return parameter ? (int)(parameter - schema->parameters.items) : -1;
}

const char *node_name_of(const Node *node, const Arg *arg)
{
    const Parameter *parameter = arg->name ? NULL : parameter_for(schema_of(node->op), node, arg);
    return parameter ? parameter->name : arg->name;
}

const Arg *node_given(const Node *node, const char *name)
{
    const Arg *named = node_arg(node, name);
    const Schema *schema = named ? NULL : schema_of(node->op);
    for (size_t i = 0; schema && i < MIN((size_t)schema->places, node->args.count); i++)
        if (!node->args.items[i].name && same(schema->parameters.items[i].name, name))
            return &node->args.items[i];
    return named;
}

bool node_names_are_places(const Node *node)
{
    const Schema *schema = schema_of(node->op);
    if (!schema || schema->dialect != DIALECT_FX || schema->is_variadic)
        return false;
    EACH (arg, node->args) // one that is given both ways is two arguments
        if (!arg->name && node_name_of(node, arg) && node_arg(node, node_name_of(node, arg)))
            return false;
    return true;
}

Args node_args_in_full(Arena *arena, const Node *node, int64_t opset)
{
    Args all = {0};
    EACH (arg, node->args)
        PUSH(arena, all, *arg);
    const Schema *schema = schema_of(node->op);
    for (size_t i = 0; schema && i < schema->parameters.count; i++) {
        const char *name = schema->parameters.items[i].name;
        const Arg *usual = node_given(node, name) ? NULL : op_default(node->op, name, opset);
        if (!usual || usual->kind == ARG_LIST)
            continue;
        PUSH(arena, all, *usual);
        all.items[all.count - 1].name = name;
    }
    return all;
}

static bool is_literal(const Arg *arg, const Arg *literal, bool repeats)
{
    switch (literal->kind) {
    case ARG_BOOL:
    case ARG_INT:
        return (arg->kind == ARG_BOOL || arg->kind == ARG_INT) && arg->integer == literal->integer;
    case ARG_FLOAT: // by its bits, so that -0 is not 0
        return arg->kind == ARG_INT ? (double)arg->integer == literal->real
                                    : arg->kind == ARG_FLOAT && arg->integer == literal->integer;
    case ARG_STRING:
        return arg->kind == ARG_STRING && arg->string.length == literal->string.length &&
               same(arg->string.chars, literal->string.chars);
    case ARG_LIST:
        if (arg->kind != ARG_LIST ||
            (repeats ? !arg->list.count : arg->list.count != literal->list.count))
            return false;
        for (size_t i = 0; i < arg->list.count; i++)
            if (!is_literal(&arg->list.items[i], &literal->list.items[repeats ? 0 : i], false))
                return false;
        return true;
    default: return arg->kind == ARG_NONE;
    }
}

bool node_defaults_to(const Node *node, const char *name, const Arg *arg, int64_t opset)
{
    const Schema *schema = schema_of(node->op);
    const Parameter *parameter = parameter_named(schema, name);
    bool is_listed_opset = opset >= OLDEST_ONNX_OPSET && opset <= NEWEST_ONNX_OPSET;
    if (!parameter || (starts_with(node->op, "onnx.") && !is_listed_opset))
        return false;
    const Default *found = default_of(parameter, opset);
    return found->exists && is_literal(arg, &found->value, found->repeats);
}

bool node_is_plain(const Node *node, int64_t opset)
{
    const Schema *schema = schema_of(node->op);
    EACH (arg, node->args) {
        const Parameter *parameter = parameter_for(schema, node, arg);
        if (arg->kind != ARG_NONE &&
            (!parameter ||
             (parameter->alters_kind && !node_defaults_to(node, parameter->name, arg, opset))))
            return false;
    }
    return true;
}

bool node_has_trait(const Node *node, Trait trait)
{
    const Schema *schema = schema_of(node->op);
    return ((schema ? schema->traits : 0) | family_traits(node->op)) >> trait & 1;
}

bool node_updates(const Node *node, const Arg *arg)
{
    const Schema *schema = schema_of(node->op);
    const Parameter *parameter = parameter_for(schema, node, arg);
    if (!parameter || !parameter->is_updated)
        return false;
    EACH (flag, schema->parameters) {
        const Arg *given = flag->enables_updates ? node_given(node, flag->name) : NULL;
        if (given && given->kind == ARG_BOOL && !given->integer)
            return false;
    }
    return true;
}

bool node_commutes(const Node *node, int64_t opset)
{
    return node_has_trait(node, TRAIT_COMMUTES) && !op_writes_in_place(node->op) &&
           node_is_plain(node, opset);
}

const Arg *node_type_operand(const Node *node)
{
    const Schema *schema = schema_of(node->op);
    EACH (arg, node->args) {
        const Parameter *parameter = parameter_for(schema, node, arg);
        if (parameter && parameter->gives_only_type)
            return arg;
    }
    return NULL;
}

static bool may_drop_out(const Node *node)
{
    const Arg *training = node_given(node, "train"), *share = node_given(node, "dropout_p");
    bool has_onnx_mode =
        same(node->op, "onnx.Dropout") && node->args.count > 2 && !node->args.items[2].name;
    return has_onnx_mode || (training && (training->kind == ARG_NONE || training->integer)) ||
           (share && share->real != 0);
}

bool node_is_repeatable(const Node *node)
{
    EACH (arg, node->args)
        if (arg->kind == ARG_REGION || arg->kind == ARG_PARAMETER)
            return false;
    return schema_of(node->op) && !node_has_trait(node, TRAIT_RANDOM) && !may_drop_out(node) &&
           !op_has_kind(node->op, "collective");
}
