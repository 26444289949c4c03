#pragma once

#include "api/call.h"
#include "ir/base/readings.h"

struct irlens_model {
    Model *ir;
    Readings readings; // of its files
    bool is_rewritten; // so it is no longer what its file has
    bool is_spoilt;    // a pass stopped part of the way
};

// NULL, with an error, if the argument of that name cannot be used.
Model *call_model(Call *call, const irlens_model *model, const char *name);
// A place for a model, which is freed when the call ends.
Model **call_own_model(Call *call);
// A copy to fill in types on, which lasts as long as the call.
Model *call_snapshot(Call *call, const Model *model);
