// Any constant or attribute of any node, set free. Nothing here knows what an operator means: a
// number is fitted, a whole one is stepped, and a flag or an option is put back to its default.
#include "ir/schema/schema.h"
#include "judge/explain/hypothesis.h"

// A larger one stands for an infinity, as in a mask.
#define LARGEST_CONSTANT 1e9

// A literal, or a stored tensor of one element. NaN for anything else, and for a size or an axis of
// a node that only moves elements, since another would give another shape.
static double constant_in(const Node *node, const Arg *arg, bool is_whole)
{
    const Data *data = arg->kind == ARG_VALUE ? arg->value->data : NULL;
    bool moves = node_has_trait(node, TRAIT_MOVES);
    if (data)
        return data_is_readable(data) && shape_count(&data->view.shape) == 1 &&
                       dtype_is_float(data->view.dtype) != is_whole && !(moves && is_whole)
                   ? cell_as_double(view_get(&data->view, 0), data->view.dtype)
                   : NAN;
    if (moves || (arg->kind != ARG_FLOAT && arg->kind != ARG_INT))
        return NAN;
    // A factor of 2 is a real number that happens to be whole, unless the tensor's are whole too.
    const char *name = node_name_of(node, arg);
    bool is_real =
        arg->kind == ARG_FLOAT || (dtype_is_float(node_result(node)->type.dtype) && name &&
                                   word_index("other alpha beta exponent", name) >= 0);
    return is_real == is_whole ? NAN : arg->kind == ARG_FLOAT ? arg->real : (double)arg->integer;
}

// What the constant is to its node. It is the same in every layer, so that their findings have one
// text.
static const char *role_of(NodeEdit *edit, const Arg *arg)
{
    static const char *const ROLES[][2] = {{"mul", "factor"},     {"div", "divisor"},
                                           {"pow", "exponent"},   {"add", "addend"},
                                           {"sub", "subtrahend"}, {"cast", "constant"}};
    const Node *node = &edit->node;
    if (op_has_kind(node->op, "add") && edit->idiom && edit->idiom->kind <= IDIOM_LAYER_NORM &&
        constant_in(node, arg, false) == edit->idiom->norm.epsilon)
        return "epsilon";
    const char *name = node_name_of(node, arg);
    for (size_t i = 0; arg - node->args.items < 2 && i < COUNT_OF(ROLES); i++)
        name = op_has_kind(node->op, ROLES[i][0]) ? ROLES[i][1] : name;
    return arena_format(edit->arena, "%s in %.*s", name ? name : "constant",
                        (int)op_short_length(node->op), node->op);
}

static Arg *chosen_arg(NodeEdit *edit, Guess *guess)
{
    Args *args = &edit->node.args;
    size_t choice = (size_t)guess_choice(guess, (int)args->count);
    return choice < args->count ? &args->items[choice] : NULL;
}

static bool another_number(NodeEdit *edit, Guess *guess)
{
    Arg *arg = chosen_arg(edit, guess);
    double declared = arg ? constant_in(&edit->node, arg, false) : NAN;
    if (!(fabs(declared) < LARGEST_CONSTANT))
        return false;
    double number = copysign(guess_number(guess, fabs(declared)), declared);
    guess_says(guess, "The %s is %.*g, where the graph has %.6g.", role_of(edit, arg),
               digits_to_tell(number, declared), number, declared);
    *arg = (Arg){arg->name, ARG_FLOAT, .real = number};
    return true;
}

static bool another_whole_number(NodeEdit *edit, Guess *guess)
{
    enum { FURTHEST = 1 << 16 };
    Arg *arg = chosen_arg(edit, guess);
    double declared = arg ? constant_in(&edit->node, arg, true) : NAN;
    if (!(fabs(declared) < LARGEST_CONSTANT))
        return false;
    Dim own = (Dim)declared, number = guess_whole(guess, own, own - FURTHEST, own + FURTHEST);
    guess_says(guess, "The %s is %lld, where the graph has %lld.", role_of(edit, arg),
               (long long)number, (long long)own);
    *arg = (Arg){arg->name, ARG_INT, .integer = number};
    return true;
}

static bool left_at_default(NodeEdit *edit, Guess *guess)
{
    const Node *node = &edit->node;
    Arg *arg = chosen_arg(edit, guess);
    const char *name = arg ? node_name_of(node, arg) : NULL;
    int64_t opset = model_opset(edit->frame->model, "onnx");
    const Arg *usual = name ? op_default(node->op, name, opset) : NULL;
    if (!usual || arg->kind == ARG_VALUE || node_has_trait(node, TRAIT_MOVES) ||
        node_defaults_to(node, name, arg, opset))
        return false;
    const char *own_name = arg->name;
    *arg = *usual;
    arg->name = own_name;
    return guess_says(guess,
                      "The %s of %.*s is ignored: it is as if that were left at its default.", name,
                      (int)op_short_length(node->op), node->op);
}

static bool flag_inverted(NodeEdit *edit, Guess *guess)
{
    Arg *arg = chosen_arg(edit, guess);
    if (!arg || arg->kind != ARG_BOOL || node_has_trait(&edit->node, TRAIT_MOVES) ||
        !dtype_is_float(node_result(&edit->node)->type.dtype))
        return false;
    arg->integer = !arg->integer;
    return guess_says(guess, "The %s is %s, where the graph has %s.", role_of(edit, arg),
                      arg->integer ? "true" : "false", arg->integer ? "false" : "true");
}

const Hypothesis CONSTANTS[] = {
    {CAUSE_ATTRIBUTE, LOWERING_NODE, NULL, CHECK_THE_SETTING, FITTED, .is_subtle = true,
     .edit = another_number},
    {CAUSE_ATTRIBUTE, LOWERING_NODE, NULL, CHECK_THE_SETTING, .edit = left_at_default},
    {CAUSE_ATTRIBUTE, LOWERING_NODE, NULL, CHECK_THE_SETTING, .edit = flag_inverted},
    {CAUSE_ATTRIBUTE, LOWERING_NODE, NULL, CHECK_THE_SETTING, STEPPED,
     .edit = another_whole_number},
    {0},
};
