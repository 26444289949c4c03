// Opening a GPU, and running a job on it. A GPU is used only after it has passed its self-test. Its
// failure voids the whole job, which then either runs again on the host or is an error.
#include "runtime/device/device.h"

const Backend *device_open(int ordinal, const Backend *host, const Warnings *warnings, Error *error)
{
    const Backend *device = cuda_open(ordinal, host, warnings, error);
    if (!device || device_self_test(device, error))
        return device;
    cuda_close(device);
    return NULL;
}

// NULL with the reason why the first cannot be used.
static const Backend *first_working(int first, int end, const Backend *host,
                                    const Warnings *warnings, Error *error)
{
    Error reason = {0};
    const Backend *device = device_open(first, host, warnings, &reason);
    if (device)
        return device;
    if (first + 1 < end)
        device = first_working(first + 1, end, host, warnings, &(Error){0});
    if (device)
        warn(warnings, "cuda:%d cannot be used: %s", first, reason.text);
    else
        error_set(error, "cuda:%d cannot be used: %s", first, reason.text);
    return device;
}

// `*is_absent` says that the machine simply has no GPU, or this build no CUDA.
static const Backend *open_chosen(DeviceChoice choice, const Backend *host,
                                  const Warnings *warnings, bool *is_absent, Error *error)
{
    CudaCensus census = cuda_census();
    *is_absent = !census.devices && !census.broken;
    if (!census.devices)
        error_set(error, "CUDA cannot be used: %s", census.why_none.text);
    else if (choice.kind == DEVICE_KIND_AUTO || choice.ordinal == ANY_ORDINAL)
        return first_working(0, census.devices, host, warnings, error);
    else if (choice.ordinal < census.devices)
        return first_working((int)choice.ordinal, 0, host, warnings, error);
    else
        error_set(error, "there is no cuda:%lld, as the last GPU is cuda:%d",
                  (long long)choice.ordinal, census.devices - 1);
    return NULL;
}

bool device_compute(DeviceChoice choice, const Backend *host, Job job, void *context,
                    const Warnings *warnings, Error *error)
{
    if (choice.kind == DEVICE_KIND_CPU)
        return job(context, host, error);

    Error trouble = {0}, of_job = {0};
    bool is_absent = false;
    const Backend *device = open_chosen(choice, host, warnings, &is_absent, &trouble);
    if (device) {
        bool done = job(context, device, &of_job);
        if (backend_failed(device))
            error_set(&trouble, "%s: %s", device->name, device->status->failure.text);
        else if (device->status->crowded_out)
            warn(warnings, "some nodes did not fit in the free memory of %s, and ran on the CPU",
                 device->name);
        cuda_close(device);
        if (!trouble.failed)
            return done || FAIL(error, "%s", of_job.text);
    }
    if (choice.kind == DEVICE_KIND_CUDA)
        return FAIL(error, "%s. --device cpu needs no GPU", trouble.text);
    if (!is_absent)
        warn(warnings, "%s. Computing on the CPU instead", trouble.text);
    return job(context, host, error);
}
