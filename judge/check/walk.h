// What the files of a check share.
#pragma once

#include "judge/check/series.h"

// What is to be checked.
typedef struct Check {
    Model *model;
    const TensorSet *capture;
    const Backend *backend;
    CheckOptions options; // with the precision that the capture states, if the user gave none
} Check;

// walk.c: judges the keys that the report's matching has by value, under the report's settings.
// False if it was interrupted.
bool walk_graph(const Check *check, CheckReport *report);

// mismatch.c
// Empties a report whose matching or verdicts show the capture to be of another model.
void reject_if_mismatched(const Check *check, CheckReport *report);
// Notes the outputs and the nodes of the graph that the capture leaves out.
void note_what_is_lacking(const Model *model, CheckReport *report);

// carry.c. `reports` has one for each step. Each gets a judgement of every input that is carried
// over, before its others. False if the metadata is malformed.
bool check_carried_inputs(const Model *model, const TensorSteps *steps, CheckReport *reports,
                          Error *error);

// undisturbed.c: adds to the report of the recorded run.
void judge_undisturbed(const Check *check, CheckReport *report);
