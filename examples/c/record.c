// A very small runtime, which computes model.irl and records its values for `irlens check`. Its
// tanh overflows. It is C++ as well as C.
#include <irlens.h>

#include <math.h>
#include <stdio.h>

enum { ROWS = 2, COLUMNS = 64, COUNT = ROWS * COLUMNS };

static float faulty_tanh(float x)
{
    return (expf(2 * x) - 1) / (expf(2 * x) + 1);
}

// A failure here is kept, and closing reports it.
static void record(irlens_context *context, irlens_capture *capture, const char *name,
                   const float *elements)
{
    const int64_t shape[] = {ROWS, COLUMNS};
    irlens_capture_add(context, capture, name, "f32", 2, shape, elements, COUNT * sizeof(float));
}

static void run(irlens_context *context, irlens_capture *capture)
{
    float values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = 1 + (float)i / 20;
    record(context, capture, "x", values);

    for (int i = 0; i < COUNT; i++)
        values[i] *= values[i];
    record(context, capture, "square", values);

    for (int i = 0; i < COUNT; i++)
        values[i] = faulty_tanh(values[i]);
    record(context, capture, "y", values);
}

int main(int count, char **arguments)
{
    if (count != 2) {
        fputs("usage: record FOLDER\n", stderr);
        return IRLENS_ERROR;
    }
    irlens_context *context = irlens_context_new();
    irlens_capture *capture = NULL;
    irlens_status status = irlens_capture_open(context, arguments[1], &capture);
    fputs(irlens_warnings(context), stderr);
    if (status == IRLENS_OK) {
        run(context, capture);
        status = irlens_capture_close(context, capture);
    }
    if (status != IRLENS_OK)
        fprintf(stderr, "%s\n", irlens_error(context));
    irlens_context_free(context);
    return (int)status;
}
