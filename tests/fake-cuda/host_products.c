// host_products MODEL CAPTURE checks on the first GPU, and prints how many values passed and how
// many matrix products the CPU computed meanwhile, which a driver cannot see.
#include "ir/load.h"
#include "judge/check/check.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cuda/cuda_backend.h"

#include <stdio.h>

static Backend cpu;
static size_t products;

static bool count_and_launch(const Backend *host, Kernel kernel, const void *args, int64_t items)
{
    products += kernel == KERNEL_MATMUL;
    return cpu.launch(host, kernel, args, items);
}

int main(int argc, char **argv)
{
    Backend host = cpu = cpu_backend(1);
    host.launch = count_and_launch;
    Error error = {0};
    TensorSet capture = {0};
    Model *model = argc == 3 ? model_load(argv[1], &error) : NULL;
    const Backend *device = model && tensor_set_load(&capture, argv[2], &error)
                                ? cuda_open(0, &host, &(Warnings){0}, &error)
                                : NULL;
    if (device) {
        CheckReport report = {0};
        model_check(model, &capture, device, (CheckOptions){0}, &report);
        printf("%zu %zu\n", report.counts[VERDICT_OK], products);
        check_report_free(&report);
        cuda_close(device);
    } else {
        fprintf(stderr, "host_products MODEL CAPTURE: %s\n", error.text);
    }
    tensor_set_free(&capture);
    if (model)
        model_free(model);
    return !device;
}
