// One sweep that changes nothing notes how the first product to read each value sums over it. Those
// axes are the ones along which its blocks run. A tensor that no product reads is cut along its
// last.
#include "passes/subjects.h"

#include "ir/walk.h"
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

static Subject subject_of(const ModelSurvey *survey, const Value *value, const Data *data,
                          SubjectKind kind)
{
    const Reading *reading = &survey->readings[value->id];
    BlockAxes axes = reading->is_factor ? reading->axes : last_block_axis(data->view.shape.rank);
    return (Subject){value->name,        value->label, data,           kind,
                     reading->is_factor, axes,         reading->module};
}

void survey_add_weights(const ModelSurvey *survey, Subjects *subjects)
{
    EACH_GRAPH (graph, survey->model)
        EACH_VALUE (value, graph) {
            const Data *data = value->producer ? stated_data(value, false) : value->data;
            if (data && data->view.shape.rank > 0)
                PUSH(survey->arena, *subjects, subject_of(survey, value, data, SUBJECT_WEIGHT));
        }
}

void survey_add_activations(const ModelSurvey *survey, const TensorSet *capture, Subjects *subjects)
{
    EACH_VALUE (value, survey->model->graph) {
        const Data *data = tensor_set_find(capture, value->name);
        if (data && !value->data && !stated_data(value, false) &&
            !survey->readings[value->id].is_weight_moved &&
            !shapes_conflict(&data->view.shape, &value->type.shape))
            PUSH(survey->arena, *subjects, subject_of(survey, value, data, SUBJECT_ACTIVATION));
    }
}
