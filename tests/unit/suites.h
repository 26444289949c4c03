// Each file of tests adds its own to the one suite.
#pragma once

#include <check.h>

void add_base_tests(TCase *tests);
void add_element_tests(TCase *tests);
void add_shape_tests(TCase *tests);
void add_graph_tests(TCase *tests);
void add_walk_tests(TCase *tests);
void add_onnx_tests(TCase *tests);
void add_kernel_tests(TCase *tests);
void add_noise_tests(TCase *tests);
void add_size_tests(TCase *tests);
void add_api_tests(TCase *tests);
