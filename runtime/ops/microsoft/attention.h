// What the files of com.microsoft's attention share.
#pragma once

#include "runtime/ops/call.h"

// A `scale` of 0 stands for the usual one.
double microsoft_scale(Call *c, const Tensor *query);
Tensor *microsoft_group_query_attention(Eval *e, Call *c);
