// The dumps in a folder that has no index, told and ordered by their names.
#pragma once

#include "judge/history/history.h"

// Adds a step for each, with its file and pass. Warns of a model that has no place in the order.
bool list_numbered_dumps(History *history, const Warnings *warnings, Error *error);
