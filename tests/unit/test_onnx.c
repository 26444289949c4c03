// External data, with a limit far below protobuf's.
#include "ir/load.h"
#include "ir/onnx/onnx.h"
#include "tests/unit/suites.h"

#include <stdlib.h>
#include <unistd.h>

enum { LIMIT = 2000, WEIGHTS = 3 };
static const int64_t SIZES[WEIGHTS] = {1024, 3, 777};

typedef struct Scene {
    Model *model; // its arena holds the paths
    char *folder;
    const char *path, *data_path;
    Error error;
} Scene;

static Scene scene_open(void)
{
    Model *model = model_new("test", DIALECT_ONNX);
    Arena *arena = &model->arena;
    model->graph = graph_new(model, "g");
    PUSH(arena, model->opsets, ((Opset){"onnx", 20}));
    for (int i = 0; i < WEIGHTS; i++) {
        Value *weight = value_new(model, arena_format(arena, "w%d", i));
        void *elements = NULL;
        weight->data = data_new(arena, DTYPE_I32, &(Shape){1, {SIZES[i]}}, &elements);
        weight->type = data_type(weight->data);
        for (int k = 0; k < SIZES[i]; k++)
            ((int32_t *)elements)[k] = 10000 * i + k;
        PUSH(arena, model->graph->weights, weight);
    }
    char *folder = mkdtemp(arena_string(arena, "/tmp/irlens-test-XXXXXX"));
    ck_assert_ptr_nonnull(folder);
    return (Scene){model, folder, path_join(arena, folder, "m.onnx"),
                   path_join(arena, folder, "m.onnx.data")};
}

static void scene_close(Scene *s)
{
    unlink(s->path);
    unlink(s->data_path);
    ck_assert_msg(rmdir(s->folder) == 0, "a temporary file was left");
    model_free(s->model);
}

static Bytes content(Scene *s, const char *path)
{
    Bytes bytes;
    ck_assert(file_map(&s->model->arena, path, &bytes, &(Error){0}));
    return bytes;
}

START_TEST(large_weights_go_beside_a_model_that_is_over_the_limit)
{
    Scene s = scene_open();
    ck_assert(onnx_save(s.model, s.path, ONNX_SIZE_LIMIT, &s.error) && !path_exists(s.data_path));
    for (int turn = 0; turn < 2; turn++) // the second replaces our own file
        ck_assert(onnx_save(s.model, s.path, LIMIT, &s.error));
    ck_assert_uint_le(content(&s, s.path).size, LIMIT);
    Model *read = model_load(s.path, &s.error);
    ck_assert_ptr_nonnull(read);
    for (int i = 0; i < WEIGHTS; i++)
        ck_assert(data_equal(read->graph->weights.items[i]->data,
                             s.model->graph->weights.items[i]->data));

    ck_assert(!onnx_save(read, s.path, LIMIT, &s.error) && strstr(s.error.text, "is being read"));
    model_free(read);
    scene_close(&s);
}
END_TEST

START_TEST(the_external_data_of_others_is_not_replaced)
{
    Scene s = scene_open();
    ck_assert(file_write(s.data_path, "theirs", 6, &s.error));
    ck_assert(!onnx_save(s.model, s.path, LIMIT, &s.error) &&
              strstr(s.error.text, "did not write"));
    ck_assert(bytes_start_with(content(&s, s.data_path), "theirs") && !path_exists(s.path));
    scene_close(&s);
}
END_TEST

START_TEST(a_model_that_is_too_large_without_its_weights_is_refused)
{
    Scene s = scene_open();
    ck_assert(!onnx_save(s.model, s.path, 100, &s.error) && strstr(s.error.text, "protobuf"));
    ck_assert(!path_exists(s.path) && !path_exists(s.data_path));
    scene_close(&s);
}
END_TEST

void add_onnx_tests(TCase *tests)
{
    tcase_add_test(tests, large_weights_go_beside_a_model_that_is_over_the_limit);
    tcase_add_test(tests, the_external_data_of_others_is_not_replaced);
    tcase_add_test(tests, a_model_that_is_too_large_without_its_weights_is_refused);
}
