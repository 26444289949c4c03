// Drift: how far each captured value is from a run of the graph from its inputs alone.
#pragma once

#include "judge/check/checker.h"

// Each takes the nodes that the walk does, and in its order.
void drift_start(Checker *c);
void drift_follow(Checker *c, const Node *node);
double drift_of(Checker *c, const Value *value);
