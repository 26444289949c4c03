#include "passes/subjects.h"

#include "passes/factors.h"

// How the first product that reads a value does so.
typedef struct Reading {
    bool is_factor;
    bool is_weight_moved; // it is only a weight, transposed or cast
    BlockAxes axes;
    const char *module;
} Reading;

static void note_factors(void *context, Rewriter *rw)
{
    Reading *readings = context;
    const Scope *scope = rw->node->scope;
    Factor factors[2];
    if (!factors_of(rw, factors))
        return;
    for (const Factor *factor = factors; factor < factors + 2; factor++) {
        Reading *reading = &readings[(factor->weight ? factor->weight : *factor->use)->id];
        if (!reading->is_factor && rank_of(*factor->use) > 0)
            *reading = (Reading){true, .axes = factor->weight ? factor->weight_axes : factor->axes,
                                 .module = scope && scope->path[0] ? scope->path : NULL};
        for (int i = 0; factor->weight && i < factor->step_count; i++)
            readings[node_result(factor->steps[i])->id].is_weight_moved = true;
    }
}

ModelSurvey survey_model(Arena *arena, Model *model, const Backend *backend)
{
    ModelSurvey survey = {arena, model, NEW_ARRAY(arena, Reading, model->value_count)};
    PassRun run = {model, backend, &(Warnings){0}, .error = &(Error){0}};
    rewrite_each_node(&run, note_factors, survey.readings);
    arena_free(&run.scratch);
    return survey;
}

typedef struct Listing {
    const ModelSurvey *survey;
    Subjects *subjects;
    const TensorSet *capture;
} Listing;

static void add(const Listing *listing, const Value *value, const Data *data, SubjectKind kind)
{
    const Reading *reading = &listing->survey->readings[value->id];
    BlockAxes axes = reading->is_factor ? reading->axes : last_block_axis(data->view.shape.rank);
    PUSH(listing->survey->arena, *listing->subjects,
         ((Subject){value->name, value->label, data, kind, reading->is_factor, axes,
                    reading->module}));
}

static void add_weights(const Listing *listing, const Values *values)
{
    EACH (value, *values) {
        const Data *data = !*value              ? NULL
                           : (*value)->producer ? stated_data(*value, false)
                                                : (*value)->data;
        if (data && data->view.shape.rank > 0)
            add(listing, *value, data, SUBJECT_WEIGHT);
    }
}

static void add_graph_weights(void *listing, Graph *graph)
{
    add_weights(listing, &graph->inputs);
    add_weights(listing, &graph->weights);
    EACH (node, graph->nodes)
        add_weights(listing, &(*node)->outputs);
}

void survey_add_weights(const ModelSurvey *survey, Subjects *subjects)
{
    model_each_graph(survey->model, add_graph_weights, &(Listing){survey, subjects});
}

static void add_captured(const Listing *listing, const Values *values)
{
    EACH (value, *values) {
        const Data *data = *value ? tensor_set_find(listing->capture, (*value)->name) : NULL;
        if (data && !(*value)->data && !stated_data(*value, false) &&
            !listing->survey->readings[(*value)->id].is_weight_moved &&
            !shapes_conflict(&data->view.shape, &(*value)->type.shape))
            add(listing, *value, data, SUBJECT_ACTIVATION);
    }
}

void survey_add_activations(const ModelSurvey *survey, const TensorSet *capture, Subjects *subjects)
{
    Listing listing = {survey, subjects, capture};
    add_captured(&listing, &survey->model->graph->inputs);
    EACH (node, survey->model->graph->nodes)
        add_captured(&listing, &(*node)->outputs);
}
