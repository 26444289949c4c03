// One walk in execution order notes which values are in sight. Each must be defined once, before it
// is used, and those of a subgraph go out of sight at its end. The same walk either stops at the
// first flaw, or reports each and goes on.
#include "ir/verify.h"

#include "ir/walk.h"

#include <stdarg.h>

typedef enum Sight { UNDEFINED, VISIBLE, OUT_OF_SIGHT } Sight;

typedef struct Verifier {
    Arena arena;
    const Model *model;
    uint8_t *sight; // by value id
    Map labels;
    Error *error;
    void (*report)(void *, const Flaw *); // if it is set, it gets the flaws and the walk goes on
    void *context;
    const Node *node;
} Verifier;

PRINTF_LIKE(3, 4) static void flaw(Verifier *v, const Value *value, const char *format, ...)
{
    char text[sizeof v->error->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (v->report)
        v->report(v->context, &(Flaw){v->node, value, text});
    else
        error_set(v->error, "%s", text);
}

static void define(Verifier *v, Map *names, const Value *value, const Node *producer)
{
    if (!value->name || !value->label || value->id >= v->model->value_count) {
        error_set(v->error, "a value has no name, label or id");
        return;
    }
    Type stored = value->data ? data_type(value->data) : value->type;
    if (v->sight[value->id] != UNDEFINED || map_put(&v->arena, &v->labels, value->label, value))
        flaw(v, value, "%%%s is defined twice", value->label);
    else if (map_put(&v->arena, names, value->name, value))
        flaw(v, value, "two values are named '%s'", value->name);
    else if (value->producer != producer || (producer && value->data))
        flaw(v, value, "%%%s does not point at what defines it", value->label);
    else if (types_conflict(&value->type, &stored))
        flaw(v, value, "%%%s is declared %s, but holds %s", value->label,
             type_text(&v->arena, &v->model->symbols, &value->type),
             type_text(&v->arena, &v->model->symbols, &stored));
    v->sight[value->id] = VISIBLE;
}

static void verify_use(Verifier *v, const Value *value)
{
    StandIn why = value ? value->stand_in : STAND_IN_NONE;
    if (why == STAND_IN_CYCLIC)
        flaw(v, value, "the graph has a cycle: '%s' is computed from itself", value->name);
    else if (why == STAND_IN_UNDEFINED)
        flaw(v, value,
             v->node ? "it uses '%s', which nothing before it defines"
                     : "nothing defines the output '%s'",
             value->name);
    else if (!why &&
             (!value || value->id >= v->model->value_count || v->sight[value->id] != VISIBLE))
        flaw(v, value, "%%%s is used where it is not defined", value ? value->label : "?");
}

static void verify_argument_names(Verifier *v, const Node *node)
{
    Map seen = {0};
    bool named = false;
    EACH (arg, node->args) {
        if (named && !arg->name)
            flaw(v, NULL, "a positional argument follows a named one");
        named = arg->name != NULL;
        // Nearly every node has so few that a map for each would be most of the verifier's time.
        if (named && (node->args.count > 16 ? map_put(&v->arena, &seen, arg->name, arg) != NULL
                                            : node_arg(node, arg->name) != arg))
            flaw(v, NULL, "'%s' is given twice", arg->name);
    }
}

static void verify_graph(Verifier *v, const Graph *graph)
{
    Map names = {0};
    map_reserve(&v->arena, &names, graph->inputs.count + graph->weights.count + graph->nodes.count);
    const Node *owner = v->node;
    v->node = NULL;
    EACH (input, graph->inputs)
        define(v, &names, *input, NULL);
    EACH (weight, graph->weights) {
        define(v, &names, *weight, NULL);
        if (!(*weight)->data)
            flaw(v, *weight, "the weight %%%s has no content", (*weight)->label);
    }
    EACH (node, graph->nodes) {
        if (v->error->failed)
            return;
        v->node = *node;
        verify_argument_names(v, *node);
        EACH_ARG (arg, *node)
            if (arg->kind == ARG_VALUE)
                verify_use(v, arg->value);
            else if (arg->kind == ARG_REGION)
                verify_graph(v, arg->region);
        if (v->error->failed)
            error_locate(v->error, "%s", node_text(&v->arena, *node));
        EACH_RESULT (result, *node)
            define(v, &names, result, *node);
    }
    v->node = NULL;
    EACH (output, graph->outputs)
        verify_use(v, *output);
    v->node = owner;
    if (!v->error->failed && (owner || v->model->functions.count)) // or else nothing comes after it
        EACH_VALUE (value, graph)
            v->sight[value->id] = OUT_OF_SIGHT;
}

static void verify_model(Verifier *v)
{
    v->sight = NEW_ARRAY(&v->arena, uint8_t, v->model->value_count);
    map_reserve(&v->arena, &v->labels, v->model->value_count);
    verify_graph(v, v->model->graph);
    EACH (function, v->model->functions)
        verify_graph(v, function->body);
    arena_free(&v->arena);
}

bool model_verify(const Model *model, Error *error)
{
    verify_model(&(Verifier){.model = model, .error = error});
    return !error->failed;
}

void model_each_flaw(const Model *model, void (*report)(void *, const Flaw *), void *context)
{
    verify_model(
        &(Verifier){.model = model, .error = &(Error){0}, .report = report, .context = context});
}
