// What `diff --numeric` and `opt --verify` share.
#include "api/commands/document.h"
#include "ir/load.h"
#include "judge/equiv/equiv.h"
#include "passes/pass.h"

bool compare_numbers(Invocation *call, const TensorSet *examples, const char *pass, Model *a,
                     Model *b, Equivalence *found)
{
    Stimulus stimulus = {call->inputs ? &call->tensors : examples, (uint64_t)call->seed,
                         same(pass, SET_SHAPES_PASS.name),
                         call->format == FORMAT_HTML ? MOST_PORTRAITS : 0, &call->weight_store};
    if (!call->comparisons)
        arena_own(&call->arena, &call->weight_store.arena);
    // Each later comparison of a series would only repeat the first one's warnings.
    const Warnings *warnings = call->comparisons++ ? &(Warnings){0} : &call->warnings;
    return model_require_weight_files(a, &call->error) &&
           model_require_weight_files(b, &call->error) &&
           (!call->inputs || call->tensors.path || load_one_input_set(call, a)) &&
           protect_inputs(call) &&
           models_compare(a, b, stimulus, &call->cpu, warnings, found, &call->error);
}
