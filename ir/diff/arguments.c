// How two nodes' attributes and literal arguments differ. Operands are no concern of this file.
#include "ir/diff/differ.h"
#include "ir/schema/schema.h"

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
static Sameness note_difference(Differ *d, Change *change, const Arg *a, const Arg *b, size_t place)
{
    const Arg *x = a ? a : &NO_ARG, *y = b ? b : &NO_ARG;
    const char *name = x->name ? x->name : y->name;
    // An operand that comes, goes or moves shows among the edges. A keyword that is set to none is
    // not one that is left at its default.
    Sameness sameness = has_literal(x) || has_literal(y) ? compare_arg(x, y) : SAME;
    if (name && !(a && b) && x->kind == y->kind)
        sameness = DIFFERENT;
    if (sameness == DIFFERENT)
        PUSH(d->arena, change->arguments, ((ArgumentChange){name, place, a, b}));
    return sameness;
}

static bool have_same_results(const Node *a, const Node *b)
{
    for (size_t i = 0; i < MAX(a->outputs.count, b->outputs.count); i++)
        if ((i < a->outputs.count && a->outputs.items[i]) !=
            (i < b->outputs.count && b->outputs.items[i]))
            return false;
    return true;
}

// Whether the two say the same of `arg`, one of A's, by its default. That may be spelt in two ways,
// as 1 and 1.0 are.
static bool both_default(const GraphDiff *diff, const Node *a, const Node *b, const Arg *arg)
{
    const Arg *other = counterpart(b, a, arg);
    return is_default(diff->b, b, a, arg) && (!other || is_default(diff->b, b, b, other));
}

// Whether `arg`, one of B's, says something where A has nothing.
static bool is_new(const GraphDiff *diff, const Node *a, const Node *b, const Arg *arg)
{
    return !counterpart(a, b, arg) && !is_default(diff->a, a, b, arg);
}

const Node *spelt_like(Differ *d, const Node *b, const Node *a)
{
    Node *shown = arena_copy(d->arena, b, sizeof *b);
    shown->args = (Args){0};
    bool keeps_places = true; // no argument without a name comes or goes, which would move the rest
    EACH (arg, a->args) {
        const Arg *own = both_default(d->diff, a, b, arg) ? arg : counterpart(b, a, arg);
        keeps_places &= own || arg->name;
        if (own) {
            PUSH(d->arena, shown->args, *own);
            shown->args.items[shown->args.count - 1].name = arg->name;
        }
    }
    EACH (arg, b->args)
        if (is_new(d->diff, a, b, arg)) {
            keeps_places &= arg->name != NULL;
            PUSH(d->arena, shown->args, *arg);
        }
    return keeps_places ? shown : b;
}

Sameness compare_arguments(Differ *d, const Node *a, const Node *b, Change *change)
{
    Sameness sameness = SAME;
    EACH (arg, a->args)
        if (!both_default(d->diff, a, b, arg))
            sameness = both(sameness, note_difference(d, change, arg, counterpart(b, a, arg),
                                                      arg - a->args.items));
    EACH (arg, b->args)
        if (is_new(d->diff, a, b, arg))
            sameness = both(sameness, note_difference(d, change, NULL, arg, arg - b->args.items));
    change->has_other_results = !have_same_results(a, b);
    return change->has_other_results ? DIFFERENT : sameness;
}
