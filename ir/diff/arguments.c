// How two nodes' attributes and literal arguments differ. Operands are no concern of this file.
#include "ir/diff/differ.h"
#include "ir/schema/schema.h"

enum { MOST_ITEMS = 8, MOST_CHARACTERS = 60 };

static const Arg NO_ARG = {.kind = ARG_NONE};

static bool has_literal(const Arg *arg)
{
    if (arg->kind != ARG_LIST)
        return arg->kind != ARG_NONE && arg->kind != ARG_VALUE && arg->kind != ARG_REGION;
    EACH (item, arg->list)
        if (item->kind == ARG_NONE || has_literal(item))
            return true;
    return !arg->list.count;
}

static Sameness both(Sameness a, Sameness b)
{
    return a == DIFFERENT || b == DIFFERENT ? DIFFERENT : MAX(a, b);
}

static Sameness compare_arg(const Arg *a, const Arg *b)
{
    if (a->kind != b->kind || (a->kind == ARG_LIST && a->list.count != b->list.count))
        return DIFFERENT;
    Sameness sameness = SAME;
    switch (a->kind) {
    case ARG_NONE:
    case ARG_VALUE:
    case ARG_REGION: break;
    case ARG_BOOL:
    case ARG_INT:
    case ARG_FLOAT: return a->integer == b->integer ? SAME : DIFFERENT; // a float by its bits
    case ARG_DTYPE: return a->dtype == b->dtype ? SAME : DIFFERENT;
    case ARG_DATA: return compare_data(a->data, b->data);
    case ARG_STRING:
    case ARG_PARAMETER:
        return a->string.length == b->string.length &&
                       memcmp(a->string.chars, b->string.chars, a->string.length) == 0
                   ? SAME
                   : DIFFERENT;
    case ARG_LIST:
        for (size_t i = 0; i < a->list.count; i++)
            sameness = both(sameness, compare_arg(&a->list.items[i], &b->list.items[i]));
        break;
    }
    return sameness;
}

// Short, and without the names of values, so that like changes read alike.
static void add_arg(Text *out, Dialect dialect, const Arg *arg)
{
    switch (arg->kind) {
    case ARG_NONE: text_add(out, "none"); break;
    case ARG_VALUE: text_add(out, "a value"); break;
    case ARG_REGION: text_add(out, "a graph"); break;
    case ARG_DATA: text_add(out, "a tensor"); break;
    case ARG_BOOL: text_add(out, arg->integer ? "true" : "false"); break;
    case ARG_INT: text_add_int(out, arg->integer); break;
    case ARG_DTYPE: text_add(out, dtype_name(arg->dtype)); break;
    case ARG_FLOAT:
        element_print(out, float_cell(arg->real), dialect == DIALECT_ONNX ? DTYPE_F32 : DTYPE_F64);
        break;
    case ARG_STRING:
    case ARG_PARAMETER:
        text_add(out, arg->kind == ARG_PARAMETER ? "$" : "");
        text_add_quoted(out, arg->string.chars, MIN(arg->string.length, MOST_CHARACTERS));
        text_add(out, arg->string.length > MOST_CHARACTERS ? "..." : "");
        break;
    case ARG_LIST:
        text_add(out, "[");
        for (size_t i = 0; i < MIN(arg->list.count, MOST_ITEMS); i++) {
            text_add(out, i ? ", " : "");
            add_arg(out, dialect, &arg->list.items[i]);
        }
        text_add(out, arg->list.count > MOST_ITEMS ? ", ...]" : "]");
        break;
    }
}

// The argument of `other` that stands for `arg`, which is one of `node`'s.
static const Arg *counterpart(const Node *other, const Node *node, const Arg *arg)
{
    size_t place = (size_t)(arg - node->args.items);
    if (place < other->args.count && same(other->args.items[place].name, arg->name))
        return &other->args.items[place];
    const char *name = node_name_of(node, arg);
    if (name && node_names_are_places(node) && node_names_are_places(other))
        return node_given(other, name);
    return arg->name ? node_arg(other, arg->name) : NULL;
}

// Whether `arg`, which is one of `node`'s, says only what holds for `other` in `model` without it.
static bool is_default(const Model *model, const Node *other, const Node *node, const Arg *arg)
{
    return node_defaults_to(other, node_name_of(node, arg), arg, model_opset(model, "onnx"));
}

// One of the two may be NULL.
static Sameness note_difference(Text *out, Dialect dialect, const Arg *a, const Arg *b,
                                size_t place)
{
    const Arg *x = a ? a : &NO_ARG, *y = b ? b : &NO_ARG;
    const char *name = x->name ? x->name : y->name;
    // An operand that comes, goes or moves shows among the edges. A keyword that is set to none is
    // not one that is left at its default.
    Sameness sameness = has_literal(x) || has_literal(y) ? compare_arg(x, y) : SAME;
    if (name && !(a && b) && x->kind == y->kind)
        sameness = DIFFERENT;
    if (sameness != DIFFERENT)
        return sameness;
    text_add(out, out->length ? ", " : "");
    if (name)
        text_format(out, "%s: ", name);
    else
        text_format(out, "argument %zu: ", place);
    if (a)
        add_arg(out, dialect, a);
    text_add(out, a ? " → " : "unset → ");
    if (x->kind == ARG_DATA && y->kind == ARG_DATA)
        text_add(out, "another");
    else if (b)
        add_arg(out, dialect, b);
    else
        text_add(out, "unset");
    return DIFFERENT;
}

static bool have_same_results(const Node *a, const Node *b)
{
    for (size_t i = 0; i < MAX(a->outputs.count, b->outputs.count); i++)
        if ((i < a->outputs.count && a->outputs.items[i]) !=
            (i < b->outputs.count && b->outputs.items[i]))
            return false;
    return true;
}

Sameness compare_arguments(Text *out, const GraphDiff *diff, const Node *a, const Node *b)
{
    Dialect dialect = diff->a->dialect;
    Sameness sameness = SAME;
    for (size_t i = 0; i < a->args.count; i++) {
        const Arg *arg = &a->args.items[i], *other = counterpart(b, a, arg);
        // One default may be spelt in two ways, as 1 and 1.0 are.
        if (!is_default(diff->b, b, a, arg) || (other && !is_default(diff->b, b, b, other)))
            sameness = both(sameness, note_difference(out, dialect, arg, other, i));
    }
    for (size_t i = 0; i < b->args.count; i++) {
        const Arg *arg = &b->args.items[i];
        if (!counterpart(a, b, arg) && !is_default(diff->a, a, b, arg))
            sameness = both(sameness, note_difference(out, dialect, NULL, arg, i));
    }
    if (have_same_results(a, b))
        return sameness;
    text_add(out, out->length ? ", other results" : "other results");
    return DIFFERENT;
}
