// Loads tensors in any format, reads their elements, and holds the writers to them.
#include "ir/base/zip.h"
#include "ir/tensorio/golden_logits.h"
#include "ir/tensorio/tensor_steps.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_TENSORS = 64, STORAGE_BYTES = 96, MOST_FILES = 8, LONGEST_NAME = 200 };

static bool is_small(const View *view)
{
    return shape_count(&view->shape) <= MOST_ELEMENTS;
}

static void read_elements(View view)
{
    view = view_as_pairs(view);
    if (!view.base || !dtype_is_real(view.dtype) || !is_small(&view))
        return;
    Arena arena = {0};
    data_copy(&arena, &view, view.dtype);
    arena_free(&arena);
}

// A format that lacks a dtype widens it.
static bool is_kept(const Data *data, const Data *written)
{
    return shapes_equal(&data->view.shape, &written->view.shape) &&
           (data->view.dtype != written->view.dtype || !data_is_readable(data) ||
            data_equal(data, written));
}

static void expect_reads_back(const TensorSet *set, const char *name)
{
    Error error = {0};
    TensorSet written = {0};
    if (!tensor_set_save(set, scratch_path(name), &error))
        return;
    expect(tensor_set_load(&written, scratch_path(name), &error), "written tensors load",
           error.text);
    expect(written.tensors.count == set->tensors.count, "every tensor is written", name);
    EACH (tensor, set->tensors) {
        const Data *data = tensor_set_find(&written, tensor->name);
        expect(data && is_kept(tensor->data, data), "a written tensor is the same", name);
    }
    tensor_set_free(&written);
}

static void use_set(const TensorSet *set)
{
    static const char *const FILES[] = {"written.safetensors", "written.npz", "written.json"};
    bool is_worth_writing = set->tensors.count && set->tensors.count <= MOST_TENSORS;
    EACH (tensor, set->tensors) {
        read_elements(tensor->data->view);
        is_worth_writing &= is_small(&tensor->data->view);
    }
    for (size_t i = 0; is_worth_writing && i < COUNT_OF(FILES); i++)
        expect_reads_back(set, FILES[i]);
}

static void load(const char *path)
{
    Error error = {0};
    TensorSteps steps = {0};
    if (tensor_steps_load(&steps, path, &(TensorHints){.runner = "0"}, &error))
        use_set(steps.sets.items[steps.sets.count - 1]);
    else
        expect(starts_with(error.text, path), "a refusal names the file", error.text);
    tensor_steps_free(&steps);
}

void fuzz_tensors(Bytes input)
{
    load(scratch_write("input", input));
}

// As torch.save writes one.
static void write_archive(const char *path, Bytes pickle)
{
    static const uint8_t STORAGE[STORAGE_BYTES] = {1, 2, 3};
    const Bytes nothing = {STORAGE, 0};
    Error error = {0};
    OutputFile file;
    expect(output_open(&file, path, &error), "a file opens", error.text);
    ZipWriter zip = {&file};
    zip_write(&zip, "a/data.pkl", nothing, pickle);
    zip_write(&zip, "a/data/0", nothing, (Bytes){STORAGE, sizeof STORAGE});
    zip_write(&zip, "a/data/1", nothing, (Bytes){STORAGE, 8});
    zip_write(&zip, "a/data/2", nothing, nothing);
    zip_finish(&zip, NULL);
    expect(output_commit(&file, &error), "a file is written", error.text);
}

// The pickle is put in its archive here, since a mutated archive would fail its checksum. Under the
// second name it may hold objects of any class.
void fuzz_pickle(Bytes input)
{
    static const char *const NAMES[] = {"input", "step=0___rank=0___dump_index=1___name=x.pt"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        write_archive(scratch_path(NAMES[i]), input);
        load(scratch_path(NAMES[i]));
    }
}

static void write_named(const char *path)
{
    static const char PICKLE[] =
        "\x80\x02}(\x8C\x05valueK\x01\x8C\x05h.0.aK\x02\x8C\x05h.1.aK\x02u.",
                      SAFETENSORS[] =
                          "\x37\0\0\0\0\0\0\0"
                          "{\"data\":{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[0,1]}}1",
                      TREE[] = "{\"children\":[{\"module_path\":\"M.h.0\",\"children\":[{"
                               "\"module_path\":\"M.h.0.a\"}]}]}";
    if (ends_with(path, ".pt"))
        write_archive(path, bytes_of_string(PICKLE));
    else if (ends_with(path, ".json"))
        file_write(path, TREE, strlen(TREE), &(Error){0});
    else
        file_write(path, SAFETENSORS, sizeof SAFETENSORS - 1, &(Error){0});
}

void fuzz_folder(Bytes input)
{
    Arena arena = {0};
    const char *folder = scratch_path("folder");
    char *rest = bytes_as_string(&arena, input);
    for (int i = 0; i < MOST_FILES && *rest; i++) {
        const char *name = cut_line(&rest), *path = arena_format(&arena, "%s/%s", folder, name);
        if (!strstr(name, "..") && strlen(name) <= LONGEST_NAME &&
            folder_create(path_folder(&arena, path), &(Error){0}) && !path_exists(path))
            write_named(path);
    }
    load(folder);
    folder_remove(folder);
    arena_free(&arena);
}

void fuzz_golden_logits(Bytes input)
{
    Arena arena = {0};
    GoldenLogits golden = {0};
    if (golden_logits_read(&arena, input, &golden, &(Error){0}))
        EACH (prompt, golden.prompts)
            EACH (step, (*prompt)->steps)
                read_elements(step->logits);
    arena_free(&arena);
}
