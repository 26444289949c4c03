// The dumps that other ranks made after the same passes. Rank 0 writes the folder, and each other
// rank a folder of its own in it, which is named rank1 and so on.
#pragma once

#include "judge/history/history.h"

// Gives each step that is of several ranks the dumps of all, or says which one is missing. Returns
// why a rank may have done more than the steps show, or NULL.
const char *list_peers(History *history, const cJSON *index);
// For a folder that rank 0 has not written to. Lists rank 1's steps, if it has any.
bool list_without_rank_0(History *history);

// Loads the other ranks' graphs into `history->ranks`, and adds to the step what they did. What was
// there becomes `history->ranks_before`. `before` is NULL for the first step of a graph.
void peers_advance(History *history, Step *step, const Model *before, Model *model);
void peers_free(History *history);

// history.c. Both note the files that they read.
// Lists the steps of the history's own folder. Returns its index, or NULL.
const cJSON *history_list(History *history, const Warnings *warnings, Error *error);
// NULL, with `*problem` set, if it cannot be read.
Model *history_load(History *history, const char *file, const char **problem);
