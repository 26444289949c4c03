// The command that a shortened report suggests, to show what it left out.
#pragma once

#include "api/invocation.h"

// "irlens dump model.onnx --dim seq=8", quoted for a shell: the command, its operands, and the
// flags that change its answer. Those that only choose what is shown are left for the caller.
const char *command_again(Invocation *call);
// The same with --format json, if that was given.
const char *command_unlimited(Invocation *call);
// Each --scope and --around, after a space.
void add_part_flags(Text *out, const Invocation *call);
// " --capture run --precision f16 -o repro": has `extract` judge `capture` as this call does.
const char *extract_flags(Invocation *call, const char *capture);
// Those that give a tolerance, with their values, each after a space.
const char *tolerance_flags(Invocation *call);
