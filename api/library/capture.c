// Writing a capture from the host's own runtime. The first failure is kept for the closing call.
#include "api/library/call.h"
#include "api/library/model.h"
#include "ir/diff/identity.h"
#include "ir/load.h"
#include "ir/tensorio/capture_writer.h"

#include <stdlib.h>

struct irlens_capture {
    CaptureWriter writer;
    Error first_failure;
    bool is_broken; // a call was abandoned, so the writer can only be freed
};

typedef struct Opening {
    const char *folder;
    irlens_capture **result;
} Opening;

// The arguments of any call on an open capture.
typedef struct Recording {
    bool (*record)(Invocation *call, CaptureWriter *writer, const struct Recording *given);
    irlens_capture *capture;
    const char *name, *text; // a key and its value, or a tensor's name and dtype
    size_t rank;
    const int64_t *shape;
    Bytes elements;
} Recording;

static void free_capture(irlens_capture *capture)
{
    if (capture)
        capture_writer_free(&capture->writer);
    free(capture);
}

static ExitCode open_folder(Invocation *call, void *arguments)
{
    const Opening *job = arguments;
    if (!call_needs(call, job->folder, "folder") || !call_needs(call, job->result, "capture"))
        return EXIT_ERROR;
    irlens_capture *capture = *job->result = memory_resize(NULL, sizeof *capture);
    *capture = (irlens_capture){0};
    return clean_if(
        capture_writer_open(&capture->writer, job->folder, &call->warnings, &call->error));
}

irlens_status irlens_capture_open(irlens_context *context, const char *folder,
                                  irlens_capture **capture)
{
    if (capture)
        *capture = NULL;
    irlens_status status = call_run(context, NULL, open_folder, &(Opening){folder, capture});
    if (capture && status == IRLENS_ERROR) {
        free_capture(*capture);
        *capture = NULL;
    }
    return status;
}

static ExitCode record(Invocation *call, void *arguments)
{
    const Recording *given = arguments;
    if (!call_needs(call, given->capture, "capture"))
        return EXIT_ERROR;
    if (given->capture->is_broken)
        call->error = given->capture->first_failure;
    return clean_if(!call->error.failed && given->record(call, &given->capture->writer, given));
}

static irlens_status enter(irlens_context *context, Recording given)
{
    irlens_status status = call_run(context, NULL, record, &given);
    if (status == IRLENS_ERROR && given.capture) {
        error_set(&given.capture->first_failure, "%s", irlens_error(context));
        given.capture->is_broken |= context && context->breakdown;
    }
    return status;
}

// A model that is not there yet, or that irlens cannot read, is named without digests.
static bool describe_graph(Invocation *call, CaptureWriter *writer, const char *given)
{
    const char *path = path_join(&call->arena, writer->folder, given),
               *name = path_from(&call->arena, writer->folder, path);
    if (!capture_writer_describe(writer, GRAPH_KEY, name, &call->error))
        return false;
    output_folder_keep(&writer->output, name);
    const Model *model = own_model(call, model_load(path, &(Error){0}));
    return !model ||
           capture_writer_describe(writer, DIGESTS_KEY,
                                   model_digests(&call->arena, model, model->path), &call->error);
}

static bool describe(Invocation *call, CaptureWriter *writer, const Recording *given)
{
    if (!call_needs(call, given->name, "key") || !call_needs(call, given->text, "value"))
        return false;
    return same(given->name, GRAPH_KEY)
               ? describe_graph(call, writer, given->text)
               : capture_writer_describe(writer, given->name, given->text, &call->error);
}

irlens_status irlens_capture_describe(irlens_context *context, irlens_capture *capture,
                                      const char *key, const char *value)
{
    return enter(context, (Recording){describe, capture, key, value});
}

static Data *view_tensor(Invocation *call, const Recording *given)
{
    if (!call_needs(call, given->text, "dtype") ||
        (given->rank && !call_needs(call, given->shape, "shape")) ||
        (given->elements.size && !call_needs(call, given->elements.start, "elements")))
        return NULL;
    DType dtype = dtype_named(given->text);
    if (!dtype_traits(dtype).bits)
        error_set(&call->error, "'%s' is not a dtype, such as f32, bf16, f8e4m3fn, i64, u8 or bool",
                  given->text);
    Shape shape = {0};
    for (size_t axis = 0; axis < given->rank && !call->error.failed; axis++)
        shape_append(&shape, given->shape[axis], &call->error);
    return data_from_bytes(&call->arena, dtype, &shape, given->elements, &call->error);
}

static bool add(Invocation *call, CaptureWriter *writer, const Recording *given)
{
    if (!call_needs(call, given->name, "name"))
        return false;
    const Data *data = view_tensor(call, given);
    return data ? capture_writer_add(writer, given->name, data, &call->error)
                : FAIL_AT(&call->error, "%s: tensor '%s'", writer->folder, given->name);
}

irlens_status irlens_capture_add(irlens_context *context, irlens_capture *capture, const char *name,
                                 const char *dtype, size_t rank, const int64_t *shape,
                                 const void *elements, size_t size)
{
    return enter(context, (Recording){add, capture, name, dtype, rank, shape, {elements, size}});
}

static bool end_step(Invocation *call, CaptureWriter *writer, const Recording *given)
{
    (void)given;
    return capture_writer_end_step(writer, &call->error);
}

irlens_status irlens_capture_end_step(irlens_context *context, irlens_capture *capture)
{
    return enter(context, (Recording){end_step, capture});
}

static bool finish(Invocation *call, CaptureWriter *writer, const Recording *given)
{
    Error *first_failure = &given->capture->first_failure, last = {0};
    if (!capture_writer_close(writer, first_failure->failed, &last))
        error_set(first_failure, "%s", last.text);
    call->error = *first_failure;
    return !call->error.failed;
}

irlens_status irlens_capture_close(irlens_context *context, irlens_capture *capture)
{
    irlens_status status = enter(context, (Recording){finish, capture});
    free_capture(capture);
    return status;
}
