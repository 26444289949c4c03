// What two graphs' numbers cannot settle, because it hangs on something that is not in them.
#pragma once

#include "judge/equiv/equiv.h"

// As models_compare, but a verdict stands only if it holds whichever operands a custom operator
// writes, and only if callers would find the same values in the same places.
bool models_compare_for_callers(Model *a, Model *b, Stimulus stimulus, const Backend *backend,
                                const Warnings *warnings, Equivalence *result, Error *error);
