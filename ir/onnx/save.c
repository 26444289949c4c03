// The files of an ONNX model: the message, and the external data of one that is too large for it.
#include "ir/base/readings.h"
#include "ir/onnx/onnx.h"
#include "ir/onnx/writer.h"
#include "ir/walk.h"

enum { MODEL_IR_VERSION = 1, IR_VERSION_BYTES = 11 };

// What our external data starts with.
static const char SIGNATURE[] = "ONNX external data, written by irlens\n";

// The IR version that came out with the model's opset, but none before defaults.
static int64_t version_for_opset(const Model *model)
{
    static const int64_t FIRST_OPSETS[] = {10, 11, 12, 15, 19, 21, 23, 24, 25, 28};
    int64_t version = IR_VERSION_WITH_DEFAULTS;
    for (size_t i = 0; i < COUNT_OF(FIRST_OPSETS); i++)
        version += model_opset(model, "onnx") >= FIRST_OPSETS[i];
    return version;
}

static void encode_from(OnnxWriter *w, int64_t ir_version, const char *location)
{
    encoder_free(&w->out);
    *w = (OnnxWriter){.model = w->model,
                      .external = {location},
                      .ir_version = ir_version,
                      .lists_weights = ir_version < IR_VERSION_WITH_DEFAULTS,
                      .error = w->error};
    onnx_put_model(w);
}

// Weights that are listed as inputs would turn into defaults if the version rose on the way.
static void encode(OnnxWriter *w, const char *location)
{
    const OnnxOrigin *origin = w->model->onnx;
    encode_from(w,
                origin && origin->ir_version > 0 ? origin->ir_version : version_for_opset(w->model),
                location);
    EACH_GRAPH (graph, w->model)
        if (graph != w->model->graph && graph->weights.count) // its inputs go by place
            need_ir_version(w, IR_VERSION_WITH_DEFAULTS);
    if (w->lists_weights && w->ir_version >= IR_VERSION_WITH_DEFAULTS && !w->error->failed)
        encode_from(w, w->ir_version, location);
}

static bool may_replace(const Model *model, const char *path, Error *error)
{
    Arena arena = {0};
    Bytes bytes;
    Readings *readings = readings_note_in(NULL); // no result rests on this one
    bool is_free = !path_exists(path) || (file_map(&arena, path, &bytes, &(Error){0}) &&
                                          bytes_start_with(bytes, SIGNATURE));
    readings_note_in(readings);
    arena_free(&arena);
    bool is_read = model_reads(model, path);
    return (is_free && !is_read) || FAIL(error,
                                         "%s: the weights would replace this file, which %s; "
                                         "choose another name for the model",
                                         path, is_read ? "is being read" : "irlens did not write");
}

static void write_external(const ExternalData *external, OutputFile *file)
{
    static const char PADDING[EXTERNAL_ALIGNMENT];
    size_t done = strlen(SIGNATURE);
    output_write(file, SIGNATURE, done);
    EACH (tensor, external->tensors) {
        output_write(file, PADDING, tensor->offset - done);
        elements_write(file, *tensor->elements, tensor->elements->dtype);
        done = tensor->offset + view_packed_size(tensor->elements);
    }
}

static bool save_files(OnnxWriter *w, const char *path, const char *data_path)
{
    OutputFile file, data;
    if (!output_open(&file, path, w->error))
        return false;
    Encoder head = {0};
    put_int(&head, MODEL_IR_VERSION, w->ir_version);
    encoder_write(&head, &file);
    encoder_free(&head);
    encoder_write(&w->out, &file);
    if (!data_path || !output_open(&data, data_path, w->error))
        return output_commit(&file, w->error);
    write_external(&w->external, &data);
    return output_commit_pair(&file, &data, w->error);
}

static bool fits(const OnnxWriter *w, size_t size_limit)
{
    return encoder_size(&w->out) + IR_VERSION_BYTES <= size_limit;
}

bool onnx_save(Model *model, const char *path, size_t size_limit, Error *error)
{
    if (model->dialect != DIALECT_ONNX)
        return FAIL(error,
                    "%s: %s is a PyTorch graph, and irlens does not convert one to ONNX; end the "
                    "name in .irl",
                    path, model->path);
    if (!model->opsets.count)
        return FAIL(error, "%s: cannot be written as ONNX: it has no 'opset' line", model->path);
    Arena arena = {0};
    OnnxWriter w = {.model = model, .error = error};
    const char *data_path = NULL;
    encode(&w, NULL);
    if (!error->failed && !fits(&w, size_limit)) {
        data_path = arena_format(&arena, "%s.data", path);
        encode(&w, after_last(data_path, '/'));
        if (!fits(&w, size_limit) || path_is_stream(path))
            error_set(error,
                      "it is over the 2 GB that protobuf allows, and external data cannot help");
    }
    error_locate(error, "%s: cannot be written as ONNX", model->path);
    if (!error->failed && (!data_path || may_replace(model, data_path, error)))
        save_files(&w, path, data_path);
    encoder_free(&w.out);
    arena_free(&arena);
    return !error->failed;
}
