// Writing a case, and telling one from any other folder. The capture is written last, since its
// metadata is what makes the folder a case, and holds the digests of the model as that reads back.
#include "judge/extract/folder.h"

#include "ir/base/entries.h"
#include "ir/diff/identity.h"
#include "ir/load.h"
#include "ir/onnx/onnx.h"
#include "ir/tensorio/test_data.h"
#include "ir/text/ir_text.h"
#include "ir/walk.h"
#include "judge/extract/script.h"

#define MODEL_KEY "irlens.case" // in the capture's metadata: the name of the model's file

const char *case_folder_model(Arena *arena, const char *folder)
{
    const char *path = path_join(arena, folder, CASE_CAPTURE);
    TensorSet capture = {0};
    const char *name = !path_is_stream(path) && tensor_set_load(&capture, path, &(Error){0})
                           ? map_get(&capture.metadata, MODEL_KEY)
                           : NULL;
    name = same(name, CASE_ONNX) ? CASE_ONNX : same(name, CASE_TEXT) ? CASE_TEXT : NULL;
    tensor_set_free(&capture);
    return name ? path_join(arena, folder, name) : NULL;
}

const char *capture_to_judge(Arena *arena, const char *path)
{
    return case_folder_model(arena, path) ? path_join(arena, path, CASE_CAPTURE) : path;
}

// One that cannot be listed may have.
static bool has_entries(Arena *arena, const char *folder)
{
    EntryNames names = {0};
    bool found = !folder_entries(arena, folder, &names, &(Error){0}) && path_is_folder(folder);
    EACH (name, names)
        found |= !starts_with(*name, ".irlens-");
    return found;
}

// Without a ledger, nothing tells whether an earlier case has been edited.
bool case_folder_open(OutputFolder *folder, const char *path, Error *error)
{
    if (!output_folder_open(folder, path, "case", error))
        return false;
    return folder->has_ledger || !has_entries(&folder->arena, path) ||
           FAIL(error, "%s: this folder holds %s; choose another for -o", path,
                case_folder_model(&folder->arena, path) ? "a case that may have been edited"
                                                        : "something else");
}

// Has each of the model's stored tensors name its key in the folder's weights, which gain it.
static void move_to_folder(Model *model, TensorSet *weights)
{
    Map keys = {0};
    EACH_DATA (stored, model) {
        Data *data = stored->data;
        if (!data->view.base)
            continue;
        if (!view_is_packed(&data->view)) // as it will be stored, so that its digest is of that
            data->view = data_copy(&model->arena, &data->view, data->view.dtype)->view;
        data->digest = 0;
        data->file = CASE_WEIGHTS;
        data->key = map_claim_name(&model->arena, &keys, stored->owner);
        tensor_set_add(weights, data->key, data);
    }
}

static bool save_tensors(const TensorSet *set, OutputFolder *folder, const char *name, Error *error)
{
    const char *path = output_folder_place(folder, name, error);
    return path && tensor_set_save(set, path, error);
}

static bool save_onnx(Case *c, OutputFolder *folder, const char *path, Error *error)
{
    const char *actual = output_folder_place(folder, CASE_ACTUAL, error);
    return output_folder_place(folder, CASE_ONNX ".data", error) &&
           onnx_save(c->model, path, ONNX_SIZE_LIMIT, error) &&
           test_data_write(&c->results, c->model->graph, NULL, folder, CASE_TEST_DATA, error) &&
           onnx_write_tensor_file(actual, case_value(c)->name, case_actual(c), NULL, error);
}

static bool save_fx(Case *c, const TensorSet *weights, OutputFolder *folder, const char *path,
                    Error *error)
{
    TensorSet expected = {0};
    tensor_set_add(&expected, case_value(c)->name, case_expected(c));
    bool saved = (!weights->tensors.count || save_tensors(weights, folder, CASE_WEIGHTS, error)) &&
                 save_tensors(&expected, folder, CASE_EXPECTED, error) &&
                 ir_save(c->model, path, error);
    tensor_set_free(&expected);
    return saved;
}

// The digests are of the model as it reads back.
static bool save_capture(TensorSet *capture, OutputFolder *folder, const char *model_path,
                         Error *error)
{
    Model *model = model_load(model_path, error);
    if (!model)
        return false;
    const char *name = arena_string(&capture->arena, after_last(model_path, '/'));
    map_put(&capture->arena, &capture->metadata, MODEL_KEY, name);
    map_put(&capture->arena, &capture->metadata, GRAPH_KEY, name);
    map_put(&capture->arena, &capture->metadata, DIGESTS_KEY,
            model_digests(&capture->arena, model, model->path));
    model_free(model);
    return save_tensors(capture, folder, CASE_CAPTURE, error);
}

bool case_save(Case *c, OutputFolder *folder, Error *error)
{
    bool is_onnx = c->model->dialect == DIALECT_ONNX;
    TensorSet weights = {0};
    Text script = {0};
    if (is_onnx) {
        script_for_onnx_runtime(&script);
    } else {
        move_to_folder(c->model, &weights);
        script_for_torch(&script, c, error);
    }
    const char *model = output_folder_place(folder, is_onnx ? CASE_ONNX : CASE_TEXT, error),
               *script_path = output_folder_place(folder, CASE_SCRIPT, error);
    bool saved = !error->failed && file_write(script_path, script.chars, script.length, error) &&
                 (is_onnx ? save_onnx(c, folder, model, error)
                          : save_fx(c, &weights, folder, model, error)) &&
                 save_capture(&c->capture, folder, model, error);
    text_free(&script);
    tensor_set_free(&weights);
    return saved;
}
