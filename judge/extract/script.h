// The Python script that runs a case in its own framework, and holds the result against the
// expected one.
#pragma once

#include "judge/extract/case.h"

// script_torch.c. Each stored tensor of the model must have its key in the folder's weights.
bool script_for_torch(Text *out, const Case *c, Error *error);
// Whether PyTorch gives the node's result as a plain number, and not as a tensor.
bool gives_python_number(const Node *node);

// script_onnx.c
void script_for_onnx_runtime(Text *out);
