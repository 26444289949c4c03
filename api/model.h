#pragma once

#include "api/call.h"

struct irlens_model {
    Model *ir;
    bool is_rewritten; // so it is no longer what its file has
    bool is_spoilt;    // a pass stopped part of the way
};

// NULL, with an error, if the argument of that name cannot be used.
Model *call_model(Call *call, const irlens_model *model, const char *name);
// A copy to fill in types on, which lasts as long as the call.
Model *call_snapshot(Call *call, const Model *model);
