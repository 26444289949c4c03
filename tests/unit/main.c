#include "tests/unit/suites.h"

#include <stdlib.h>

int main(void)
{
    TCase *tests = tcase_create("all");
    add_base_tests(tests);
    add_element_tests(tests);
    add_shape_tests(tests);
    add_graph_tests(tests);
    add_walk_tests(tests);
    add_onnx_tests(tests);
    add_kernel_tests(tests);
    add_noise_tests(tests);
    add_size_tests(tests);
    add_api_tests(tests);
    Suite *suite = suite_create("irlens");
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_NOFORK); // CUDA does not survive a fork
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
