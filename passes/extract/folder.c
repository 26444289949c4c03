#include "passes/extract/folder.h"

#include "ir/onnx/onnx.h"
#include "ir/tensorio/test_data.h"
#include "ir/text/ir_text.h"
#include "passes/extract/script.h"

#include <dirent.h>
#include <errno.h>
#include <unistd.h>

#define MODEL_KEY "irlens.case" // in the capture's metadata: the name of the model's file

static const char *const ONNX_FILES[] = {CASE_ONNX, CASE_ONNX ".data", CASE_ACTUAL,
                                         CASE_TEST_DATA "/output_0.pb", NULL};
static const char *const FX_FILES[] = {CASE_TEXT, CASE_WEIGHTS, CASE_EXPECTED, NULL};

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
static bool has_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing && errno == ENOMEM)
        memory_exhausted();
    bool found = !listing && path_is_folder(folder);
    for (const struct dirent *entry; listing && !found && (entry = readdir(listing));)
        found = word_index(". ..", entry->d_name) < 0;
    if (listing)
        closedir(listing);
    return found;
}

static void remove_case(Arena *arena, const char *folder, const char *const *files)
{
    for (const char *const *file = files; *file; file++)
        unlink(path_join(arena, folder, *file));
    unlink(path_join(arena, folder, CASE_README));
    if (files != ONNX_FILES)
        return;
    const char *data = path_join(arena, folder, CASE_TEST_DATA);
    for (size_t i = 0; unlink(arena_format(arena, "%s/input_%zu.pb", data, i)) == 0;)
        i++;
    rmdir(data);
}

static bool make_room(Arena *arena, const char *folder, const char *const *files, Error *error)
{
    const char *earlier = case_folder_model(arena, folder);
    if (!earlier)
        return has_entries(folder)
                   ? FAIL(error, "%s: this folder holds something else; choose another for -o",
                          folder)
                   : folder_create(folder, error);
    const char *const *earlier_files = ends_with(earlier, CASE_ONNX) ? ONNX_FILES : FX_FILES;
    for (const char *const *file = files; files != earlier_files && *file; file++)
        if (path_exists(path_join(arena, folder, *file)))
            return FAIL(error, "%s: irlens did not write its %s; choose another folder for -o",
                        folder, *file);
    remove_case(arena, folder, earlier_files);
    return true;
}

typedef struct Weights {
    TensorSet set;
    Map keys;
    Model *model;
} Weights;

static void move_to_folder(void *context, Data *data, const char *owner)
{
    Weights *weights = context;
    if (!data->view.base)
        return;
    data->file = CASE_WEIGHTS;
    data->key = map_claim_name(&weights->model->arena, &weights->keys, owner);
    tensor_set_add(&weights->set, data->key, data);
}

static bool save_onnx(Case *c, const char *folder, Error *error)
{
    Arena *arena = &c->model->arena;
    TensorSteps steps = {.sets = {&(TensorSet *){&c->results}, 1}};
    return onnx_save(c->model, path_join(arena, folder, CASE_ONNX), ONNX_SIZE_LIMIT, error) &&
           test_data_save(&steps, c->model->graph, &(TensorSteps){0},
                          path_join(arena, folder, CASE_TEST_DATA), error) &&
           onnx_write_tensor_file(path_join(arena, folder, CASE_ACTUAL), case_value(c)->name,
                                  case_actual(c), error);
}

static bool save_fx(Case *c, const TensorSet *weights, const char *folder, Error *error)
{
    Arena *arena = &c->model->arena;
    TensorSet expected = {0};
    tensor_set_add(&expected, case_value(c)->name, case_expected(c));
    bool saved = (!weights->tensors.count ||
                  tensor_set_save(weights, path_join(arena, folder, CASE_WEIGHTS), error)) &&
                 tensor_set_save(&expected, path_join(arena, folder, CASE_EXPECTED), error) &&
                 ir_save(c->model, path_join(arena, folder, CASE_TEXT), error);
    tensor_set_free(&expected);
    return saved;
}

bool case_save(Case *c, const char *folder, Error *error)
{
    Arena *arena = &c->model->arena;
    bool is_onnx = c->model->dialect == DIALECT_ONNX;
    Weights weights = {.model = c->model};
    Text script = {0};
    if (is_onnx) {
        script_for_onnx_runtime(&script);
    } else {
        model_each_data(c->model, move_to_folder, &weights);
        script_for_torch(&script, c, error);
    }
    // The capture goes first. It marks the folder as ours, so a failed attempt can be replaced.
    map_put(&c->capture.arena, &c->capture.metadata, MODEL_KEY, is_onnx ? CASE_ONNX : CASE_TEXT);
    bool saved =
        !error->failed && make_room(arena, folder, is_onnx ? ONNX_FILES : FX_FILES, error) &&
        tensor_set_save(&c->capture, path_join(arena, folder, CASE_CAPTURE), error) &&
        file_write(path_join(arena, folder, CASE_SCRIPT), script.chars, script.length, error) &&
        (is_onnx ? save_onnx(c, folder, error) : save_fx(c, &weights.set, folder, error));
    text_free(&script);
    tensor_set_free(&weights.set);
    return saved;
}
