// A model that the host keeps between calls.
#pragma once

#include "api/library/call.h"
#include "ir/base/readings.h"

struct irlens_model {
    Model *ir;
    Readings readings; // of its files
    bool is_rewritten; // so it is no longer what its file has
    bool is_broken;    // a pass stopped part of the way
};

// NULL, with an error, if the argument of that name cannot be used.
Model *call_model(Invocation *call, const irlens_model *model, const char *name);
