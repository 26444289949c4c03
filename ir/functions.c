// A traced function's parameters are the arguments of the call that was traced, with a $name in
// place of each operand. So an edit of a call's literal leaves it without a body, and never with a
// stale one.
#include "ir/functions.h"

#include "ir/walk.h"

#include <string.h>

typedef VEC(const LocalFunction *) Overloads;

typedef enum Fit { FIT_NONE, FIT_GENERAL, FIT_EXACT } Fit;

void functions_index(Arena *arena, Map *index, const Model *model)
{
    EACH (function, model->functions) {
        Overloads *overloads = map_get(index, function->body->name);
        if (!overloads)
            map_put(arena, index, function->body->name, overloads = NEW(arena, Overloads));
        PUSH(arena, *overloads, function);
    }
}

static bool args_fit(const Arg *traced, const Arg *given, size_t count);

static bool arg_fits(const Arg *traced, const Arg *given)
{
    if (traced->kind == ARG_PARAMETER)
        return given->kind == ARG_VALUE || given->kind == ARG_PARAMETER;
    if (traced->kind != given->kind)
        return false;
    switch (traced->kind) {
    case ARG_NONE: return true;
    case ARG_BOOL:
    case ARG_INT:
    case ARG_FLOAT: return traced->integer == given->integer; // a float by its bits
    case ARG_DTYPE: return traced->dtype == given->dtype;
    case ARG_STRING:
        return traced->string.length == given->string.length &&
               memcmp(traced->string.chars, given->string.chars, given->string.length) == 0;
    case ARG_LIST:
        return traced->list.count == given->list.count &&
               args_fit(traced->list.items, given->list.items, given->list.count);
    default: return false;
    }
}

static bool args_fit(const Arg *traced, const Arg *given, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!same(traced[i].name, given[i].name) || !arg_fits(&traced[i], &given[i]))
            return false;
    return true;
}

static bool takes(const LocalFunction *function, const Args *args)
{
    return function->parameters.count == args->count &&
           args_fit(function->parameters.items, args->items, args->count);
}

// A body that was traced with a symbolic size serves where that has since been fixed.
static Fit type_fit(const Type *traced, const Type *given)
{
    if (traced->dtype != given->dtype || traced->shape.rank != given->shape.rank)
        return FIT_NONE;
    for (int axis = 0; axis < traced->shape.rank; axis++)
        if (dim_is_known(traced->shape.dims[axis]) &&
            traced->shape.dims[axis] != given->shape.dims[axis])
            return FIT_NONE;
    return types_equal(traced, given) ? FIT_EXACT : FIT_GENERAL;
}

static Fit call_fit(const LocalFunction *function, const Node *call)
{
    if (function->kind != FUNCTION_TRACED)
        return FIT_EXACT;
    const Values *inputs = &function->body->inputs;
    Fit fit = takes(function, &call->args) ? FIT_EXACT : FIT_NONE;
    size_t place = 0;
    EACH_OPERAND (operand, call) {
        if (fit == FIT_NONE || place == inputs->count)
            return FIT_NONE;
        Fit own = type_fit(&inputs->items[place++]->type, &operand->type);
        fit = MIN(fit, own);
    }
    return place == inputs->count ? fit : FIT_NONE;
}

const LocalFunction *function_called(const Map *index, const Node *call)
{
    const Overloads *overloads = map_get(index, call->op);
    const LocalFunction *best = NULL;
    Fit best_fit = FIT_GENERAL;
    for (size_t i = 0; overloads && i < overloads->count; i++) {
        Fit fit = call_fit(overloads->items[i], call);
        if (fit >= best_fit) {
            best = overloads->items[i];
            best_fit = fit;
        }
    }
    return best;
}

Args call_operands(Arena *arena, const LocalFunction *function, const Node *call)
{
    Args operands = {0};
    if (function->kind == FUNCTION_TRACED) {
        EACH_OPERAND (operand, call)
            PUSH(arena, operands, arg_value(operand));
        return operands;
    }
    for (size_t i = 0; i < call->args.count && !call->args.items[i].name; i++)
        PUSH(arena, operands, call->args.items[i]);
    return operands;
}

LocalFunctions functions_reached(Arena *arena, const Model *model, const Graph *graph)
{
    Map index = {0};
    functions_index(arena, &index, model);
    bool *is_reached = NEW_ARRAY(arena, bool, model->functions.count);
    VEC(const Graph *) callers = {0};
    PUSH(arena, callers, graph);
    for (size_t i = 0; i < callers.count; i++)
        EACH_GRAPH (each, &(Model){.graph = (Graph *)callers.items[i]})
            EACH (node, each->nodes) {
                const LocalFunction *function = function_called(&index, *node);
                if (function && !is_reached[function - model->functions.items]) {
                    is_reached[function - model->functions.items] = true;
                    PUSH(arena, callers, function->body);
                }
            }
    LocalFunctions reached = {0};
    for (size_t i = 0; i < model->functions.count; i++)
        if (is_reached[i])
            PUSH(arena, reached, model->functions.items[i]);
    return reached;
}

// Each model has symbols of its own, so one symbolic size is as good as another.
static bool inputs_are_alike(const Values *a, const Values *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (!type_fit(&a->items[i]->type, &b->items[i]->type) ||
            !type_fit(&b->items[i]->type, &a->items[i]->type))
            return false;
    return a->count == b->count;
}

bool model_has_function_like(const Model *model, const LocalFunction *function)
{
    EACH (own, model->functions)
        if (same(own->body->name, function->body->name) &&
            (function->kind != FUNCTION_TRACED ||
             (takes(own, &function->parameters) &&
              inputs_are_alike(&own->body->inputs, &function->body->inputs))))
            return true;
    return false;
}

Model model_without_references(Arena *arena, const Model *model)
{
    Model own = *model;
    own.functions = (LocalFunctions){0};
    EACH (function, model->functions)
        if (function->kind == FUNCTION_OWN)
            PUSH(arena, own.functions, *function);
    return own;
}
