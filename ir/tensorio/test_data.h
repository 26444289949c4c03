// ONNX's test-data layout: a folder of input_0.pb, output_0.pb and so on, each one TensorProto.
#pragma once

#include "ir/base/output_folder.h"
#include "ir/tensorio/tensor_steps.h"

#define RESULTS_KIND "results"          // of OutputFolder
#define TEST_DATA_STEP "test_data_set_" // and a number: the folder of one step among several

// A tensor from such a file stands for the graph's input or output in that place, unless its own
// name is that of one. Inputs with a default have no place.
bool test_data_name_by_place(TensorSet *set, const Graph *graph, Error *error);
// Writes one step into the folder `inner` of one that has begun. What is neither an input nor an
// output goes to value_N.pb. The inputs that `read` came from, which may be NULL, stay as they are.
bool test_data_write(const TensorSet *set, const Graph *graph, const TensorSteps *read,
                     OutputFolder *folder, const char *inner, Error *error);
// Replaces the earlier results in the folder at `path`, but for the inputs that `read` came from.
bool test_data_save(const TensorSteps *steps, const Graph *graph, const TensorSteps *read,
                    const char *path, Error *error);
