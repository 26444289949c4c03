// The shared library, through its header alone. tests/cli/test_library.py holds it against the
// program; these are for the sanitizers, and for what a host can do to a process.
#include "api/irlens.h"
#include "ir/base/file.h"
#include "tests/unit/suites.h"

#include <fenv.h>
#include <ftw.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 300, COUNT = SIDE * SIDE }; // enough for several threads

static const char MODEL[] = "irlens 1 onnx\nopset onnx 20\ngraph g {\n"
                            "  input %x: f32[300,300]\n"
                            "  %dead = onnx.Neg(%x)\n"
                            "  %y = onnx.MatMul(%x, %x)\n"
                            "  output %y\n}\n";

typedef struct Scene {
    Arena arena;
    const char *folder, *capture;
    irlens_context *context;
    irlens_model *model;
} Scene;

static const char *path_in(Scene *s, const char *name)
{
    return path_join(&s->arena, s->folder, name);
}

static irlens_model *load(Scene *s, const char *name)
{
    irlens_model *model = NULL;
    ck_assert_int_eq(irlens_model_load(s->context, path_in(s, name), &model), IRLENS_OK);
    return model;
}

static Scene scene_open(void)
{
    Scene s = {.context = irlens_context_new()};
    s.folder = mkdtemp(arena_string(&s.arena, "/tmp/irlens-test-XXXXXX"));
    ck_assert_ptr_nonnull(s.folder);
    s.capture = path_in(&s, "run");
    ck_assert(file_write(path_in(&s, "m.irl"), MODEL, strlen(MODEL), &(Error){0}));
    s.model = load(&s, "m.irl");
    return s;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void scene_close(Scene *s)
{
    irlens_context_free(s->context);
    irlens_model_free(s->model);
    ck_assert_int_eq(nftw(s->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    arena_free(&s->arena);
}

static void add_filled(Scene *s, irlens_capture *capture, const char *name, float element)
{
    float *elements = NEW_ARRAY(&s->arena, float, COUNT);
    for (int i = 0; i < COUNT; i++)
        elements[i] = element;
    ck_assert_int_eq(irlens_capture_add(s->context, capture, name, "f32", 2,
                                        (int64_t[]){SIDE, SIDE}, elements, COUNT * sizeof(float)),
                     IRLENS_OK);
}

// x is 2 everywhere, so a right y is 4 * SIDE.
static void record_steps(Scene *s, const float *ys, int count)
{
    irlens_capture *capture = NULL;
    ck_assert_int_eq(irlens_capture_open(s->context, s->capture, &capture), IRLENS_OK);
    ck_assert_int_eq(irlens_capture_describe(s->context, capture, "dialect", "onnx"), IRLENS_OK);
    for (int i = 0; i < count; i++) {
        add_filled(s, capture, "x", 2);
        add_filled(s, capture, "y", ys[i]);
        ck_assert_int_eq(irlens_capture_end_step(s->context, capture), IRLENS_OK);
    }
    ck_assert_int_eq(irlens_capture_close(s->context, capture), IRLENS_OK);
}

#define ASSERT_HAS(text, part) ck_assert_msg(strstr(text, part), "no '%s' in: %s", part, text)
#define ASSERT_REFUSED(s, call, cause)                \
    do {                                              \
        ck_assert_int_eq(call, IRLENS_ERROR);         \
        ASSERT_HAS(irlens_error((s).context), cause); \
    } while (0)

START_TEST(a_report_outlives_all_that_it_was_made_from)
{
    Scene s = scene_open();
    record_steps(&s, (float[]){4 * SIDE, 4 * SIDE + 1}, 2);
    irlens_report *report = NULL;
    ck_assert_int_eq(irlens_check(s.context, s.model, s.capture, &report), IRLENS_FINDINGS);
    record_steps(&s, (float[]){4 * SIDE}, 1);
    ck_assert_int_eq(irlens_check(s.context, s.model, s.capture, NULL), IRLENS_OK);
    scene_close(&s);
    ASSERT_HAS(irlens_report_text(report), "2 steps: 1 ok, 1 wrong");
    ASSERT_HAS(irlens_report_json(report), "irlens.check/1");
    irlens_report_free(report);
}
END_TEST

START_TEST(passes_change_the_structure_and_not_the_numbers)
{
    Scene s = scene_open();
    irlens_model *other = load(&s, "m.irl");
    ck_assert_int_eq(irlens_diff(s.context, other, other, NULL), IRLENS_OK);
    ck_assert_int_eq(irlens_set(s.context, "dump-dir", path_in(&s, "dumps")), IRLENS_OK);
    ck_assert_int_eq(irlens_model_run_passes(s.context, other, "dce"), IRLENS_OK);
    ck_assert(path_exists(path_in(&s, "dumps/001_dce.irl")));
    ck_assert_int_eq(irlens_model_save(s.context, other, path_in(&s, "o.onnx")), IRLENS_OK);
    irlens_model_free(other);

    other = load(&s, "o.onnx");
    char *text = NULL;
    ck_assert_int_eq(irlens_model_print(s.context, other, &text), IRLENS_OK);
    ASSERT_HAS(text, "%y: f32[300,300] = onnx.MatMul");
    ck_assert_ptr_null(strstr(text, "Neg"));
    irlens_text_free(text);

    irlens_report *report = NULL;
    ck_assert_int_eq(irlens_diff(s.context, s.model, other, NULL), IRLENS_FINDINGS);
    ck_assert_int_eq(irlens_set(s.context, "numeric", "true"), IRLENS_OK);
    ck_assert_int_eq(irlens_diff(s.context, s.model, other, &report), IRLENS_OK);
    ASSERT_HAS(irlens_report_text(report), "equivalent\n1 change: 1 removed");
    irlens_report_free(report);
    irlens_model_free(other);
    scene_close(&s);
}
END_TEST

START_TEST(a_failed_call_says_why_and_makes_nothing)
{
    Scene s = scene_open();
    irlens_model *model = s.model;
    irlens_report *report = (irlens_report *)&s;
    ASSERT_REFUSED(s, irlens_model_load(s.context, path_in(&s, "no\033\n"), &model),
                   "no\\x1b\\x0a: cannot open");
    ASSERT_REFUSED(s, irlens_check(s.context, s.model, s.capture, &report), "run: cannot open");
    ck_assert(!model && !report);
    ASSERT_REFUSED(s, irlens_model_save(s.context, s.model, path_in(&s, "m.irl")), "own files");
    ASSERT_REFUSED(s, irlens_set(s.context, "threads", "-1"), "threads: '-1'");
    ASSERT_REFUSED(s, irlens_set(s.context, "numeric", "1"), "true false");
    ASSERT_REFUSED(s, irlens_set(s.context, irlens_error(s.context), ""), "no such option");

    ASSERT_REFUSED(s, irlens_model_run_passes(s.context, s.model, "dec"), "dec");
    ck_assert_int_eq(irlens_model_run_passes(s.context, s.model, NULL), IRLENS_OK);
    ck_assert_str_eq(irlens_error(s.context), "");
    ASSERT_REFUSED(s, irlens_model_run_passes(s.context, s.model, "exec"), "needs a command");
    ASSERT_REFUSED(s, irlens_diff(s.context, s.model, s.model, NULL), "load it again");
    scene_close(&s);
}
END_TEST

START_TEST(null_is_refused_wherever_it_is_not_allowed)
{
    Scene s = scene_open();
    irlens_context *c = s.context;
    irlens_capture *capture = NULL;
    char *text = NULL;
    ck_assert_int_eq(irlens_capture_open(c, s.capture, &capture), IRLENS_OK);
    const irlens_status statuses[] = {
        irlens_set(NULL, "threads", "1"),
        irlens_set(c, NULL, "1"),
        irlens_model_load(c, NULL, &(irlens_model *){0}),
        irlens_model_load(c, path_in(&s, "m.irl"), NULL),
        irlens_model_print(c, NULL, &text),
        irlens_model_print(c, s.model, NULL),
        irlens_model_save(c, s.model, NULL),
        irlens_model_run_passes(c, NULL, NULL),
        irlens_diff(c, s.model, NULL, NULL),
        irlens_check(c, NULL, s.capture, NULL),
        irlens_check(c, s.model, NULL, NULL),
        irlens_capture_open(c, NULL, &(irlens_capture *){0}),
        irlens_capture_open(c, s.capture, NULL),
        irlens_capture_describe(c, capture, "key", NULL),
        irlens_capture_add(c, capture, NULL, "u8", 0, NULL, "a", 1),
        irlens_capture_add(c, capture, "x", NULL, 0, NULL, "a", 1),
        irlens_capture_add(c, capture, "x", "u8", 1, NULL, "a", 1),
        irlens_capture_add(c, capture, "x", "u8", 0, NULL, NULL, 1),
        irlens_capture_end_step(c, NULL),
        irlens_capture_close(c, NULL),
    };
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        ck_assert_msg(statuses[i] == IRLENS_ERROR, "call %zu", i);
    ASSERT_REFUSED(s, irlens_capture_close(c, capture), "is NULL");
    scene_close(&s);
}
END_TEST

START_TEST(a_bad_tensor_is_refused_and_closing_remembers)
{
    static const struct {
        const char *name, *dtype;
        size_t rank;
        int64_t shape[13];
        size_t size;
        const char *cause;
    } BAD[] = {
        {"a", "float", 0, {0}, 4, "'float' is not a dtype"},
        {"a", "string", 0, {0}, 0, "is not a dtype"},
        {"a", "c128", 0, {0}, 16, "cannot be stored"},
        {"a", "f32", 1, {3}, 16, "needs 12 bytes, and has 16"},
        {"a", "f32", 1, {-1}, 4, "negative"},
        {"a", "f32", 2, {INT64_MAX, INT64_MAX}, 4, "limit"},
        {"a", "f32", 13, {0}, 0, "limit"},
        {"\xff", "f32", 0, {0}, 4, "not UTF-8"},
        {"__metadata__", "f32", 0, {0}, 4, "cannot be stored"},
        {"x", "f32", 0, {0}, 4, "already"},
    };
    Scene s = scene_open();
    irlens_capture *capture = NULL;
    ck_assert_int_eq(irlens_capture_open(s.context, s.capture, &capture), IRLENS_OK);
    add_filled(&s, capture, "x", 2);
    for (size_t i = 0; i < COUNT_OF(BAD); i++)
        ASSERT_REFUSED(s,
                       irlens_capture_add(s.context, capture, BAD[i].name, BAD[i].dtype,
                                          BAD[i].rank, BAD[i].shape, (char[16]){0}, BAD[i].size),
                       BAD[i].cause);
    ASSERT_REFUSED(s, irlens_capture_describe(s.context, capture, "a", "b"), "after the first");
    add_filled(&s, capture, "y", 4 * SIDE);
    ASSERT_REFUSED(s, irlens_capture_close(s.context, capture), BAD[0].cause);
    ck_assert_int_eq(irlens_check(s.context, s.model, s.capture, NULL), IRLENS_INCOMPLETE);
    ck_assert_int_eq(irlens_set(s.context, "allow-partial", "true"), IRLENS_OK);
    ck_assert_int_eq(irlens_check(s.context, s.model, s.capture, NULL), IRLENS_OK);
    scene_close(&s);
}
END_TEST

START_TEST(the_callers_settings_neither_matter_nor_change)
{
    Scene s = scene_open();
    record_steps(&s, (float[]){4 * SIDE + 0.1F}, 1);
    irlens_report *usual = NULL, *odd = NULL;
    irlens_check(s.context, s.model, s.capture, &usual);

    fesetround(FE_UPWARD);
    irlens_status status = irlens_check(s.context, s.model, s.capture, &odd);
    int rounding = fegetround();
    fesetround(FE_TONEAREST);
    ck_assert_int_eq(status, IRLENS_FINDINGS);
    ck_assert_int_eq(rounding, FE_UPWARD);
    ck_assert_str_eq(irlens_report_json(odd), irlens_report_json(usual));
    irlens_report_free(usual);
    irlens_report_free(odd);
    scene_close(&s);
}
END_TEST

static void *check_scene(void *scene)
{
    Scene *s = scene;
    irlens_report *report = NULL;
    irlens_check(s->context, s->model, s->capture, &report);
    return report;
}

START_TEST(calls_that_share_no_handle_may_overlap)
{
    Scene scenes[4];
    pthread_t threads[COUNT_OF(scenes)];
    for (size_t i = 0; i < COUNT_OF(scenes); i++) {
        scenes[i] = scene_open();
        record_steps(&scenes[i], (float[]){(float)(4 * (size_t)SIDE + i % 2)}, 1);
    }
    for (size_t i = 0; i < COUNT_OF(scenes); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, check_scene, &scenes[i]), 0);
    for (size_t i = 0; i < COUNT_OF(scenes); i++) {
        void *report = NULL;
        pthread_join(threads[i], &report);
        ASSERT_HAS(irlens_report_text(report), i % 2 ? "1 wrong" : "1 ok");
        irlens_report_free(report);
        scene_close(&scenes[i]);
    }
}
END_TEST

void add_api_tests(TCase *tests)
{
    tcase_add_test(tests, a_report_outlives_all_that_it_was_made_from);
    tcase_add_test(tests, passes_change_the_structure_and_not_the_numbers);
    tcase_add_test(tests, a_failed_call_says_why_and_makes_nothing);
    tcase_add_test(tests, null_is_refused_wherever_it_is_not_allowed);
    tcase_add_test(tests, a_bad_tensor_is_refused_and_closing_remembers);
    tcase_add_test(tests, the_callers_settings_neither_matter_nor_change);
    tcase_add_test(tests, calls_that_share_no_handle_may_overlap);
}
