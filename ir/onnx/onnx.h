// The ONNX reader.
#pragma once

#include "ir/graph.h"

// Whether `bytes` starts as a ModelProto does. Protobuf has no signature, so ask this last.
bool onnx_recognise(Bytes bytes);
// Fills an empty model from `file`, which is mapped for as long as the model lasts.
bool onnx_read(Model *model, Bytes file, Error *error);
