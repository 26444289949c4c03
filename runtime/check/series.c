// The end of a check, after each step has been judged by itself.
#include "runtime/check/series.h"
#include "runtime/check/carry.h"

bool check_series(const Model *model, const TensorSteps *steps, CheckOptions options,
                  CheckReport *reports, Error *error)
{
    CheckReport *first = &reports[0];
    omit_all(&first->arena, &first->omissions, &steps->omissions);
    (void)options;
    return check_carried_inputs(model, steps, reports, error);
}
