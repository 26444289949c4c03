// ONNX's test-data layout: a folder of input_0.pb, output_0.pb and so on, each one TensorProto.
#pragma once

#include "ir/graph.h"
#include "ir/tensorio/tensor_set.h"

// A tensor from such a file stands for the graph's input or output in that place, unless its own
// name is that of one. Inputs with a default have no place.
bool test_data_name_by_place(TensorSet *set, const Graph *graph, Error *error);
// What is neither an input nor an output goes to value_N.pb. Of the files that are there already,
// it replaces or removes those that it wrote itself, but none that `read` came from.
bool test_data_save(const TensorSet *set, const Graph *graph, const TensorSet *read,
                    const char *folder, Error *error);
