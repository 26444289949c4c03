// What every call goes through: failures on request, the log, and the count of what is alive.
#include "ir/base/text.h"
#include "tests/fake-cuda/fake.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { EXIT_MISUSE = 70 };

static int64_t alive[RESOURCE_COUNT];
static FILE *log_file;

void fake_misuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("fake-cuda: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    _exit(EXIT_MISUSE);
}

int64_t fake_setting(const char *name, int64_t otherwise)
{
    const char *value = getenv(name);
    return value ? strtoll(value, NULL, 10) : otherwise;
}

void fake_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (log_file)
        vfprintf(log_file, format, arguments);
    va_end(arguments);
}

bool fake_call_fails(const char *name)
{
    static int64_t calls;
    const char *path = getenv("FAKE_CUDA_LOG"), *wanted = getenv("FAKE_CUDA_FAIL");
    if (calls++ == 0 && path)
        log_file = fopen(path, "w");
    fake_note("%s%s", calls > 1 ? "\n" : "", name);
    int64_t first = fake_setting("FAKE_CUDA_FAIL", 0);
    return same(wanted, name) || calls == first ||
           (wanted && first && calls > first && ends_with(wanted, "+"));
}

bool fake_spoils(const char *name)
{
    static int64_t calls;
    const char *wanted = getenv("FAKE_CUDA_SPOIL");
    return wanted && starts_with(wanted, name) && wanted[strlen(name)] == ':' &&
           ++calls >= strtoll(after_last(wanted, ':'), NULL, 10);
}

void *fake_create(Resource resource, size_t size)
{
    void *object = calloc(1, size);
    REQUIRE(object);
    alive[resource]++;
    return object;
}

CUresult fake_destroy(Resource resource, void *object, const char *call)
{
    REQUIRE(object && alive[resource] > 0);
    alive[resource]--;
    free(object);
    return fake_call_fails(call) ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

__attribute__((destructor)) static void report_leaks(void)
{
    static const char *const NAMES[] = {"contexts", "modules", "device blocks", "pinned blocks",
                                        "streams",  "events",  "cuBLAS handles"};
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++)
        if (alive[resource])
            fake_misuse("%lld %s leaked", (long long)alive[resource], NAMES[resource]);
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
    *pStr = error == CUDA_ERROR_NO_DEVICE       ? "CUDA_ERROR_NO_DEVICE"
            : error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
                                                : "CUDA_ERROR_UNKNOWN";
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    *pStr = error == CUDA_ERROR_NO_DEVICE ? "there is no device" : "the stand-in says so";
    return CUDA_SUCCESS;
}
