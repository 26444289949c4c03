#include "ir/tensorio/test_data.h"

#include "ir/onnx/onnx.h"
#include "ir/tensorio/listing.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

static const char EXTENSION[] = ".pb";

typedef struct Place {
    const char *file;
    const char *name; // of the value
} Place;

typedef VEC(Place) Places;

static void add_place(Arena *arena, Places *places, const char *kind, size_t number,
                      const char *name)
{
    PUSH(arena, *places, ((Place){arena_format(arena, "%s_%zu%s", kind, number, EXTENSION), name}));
}

static Places places_of(Arena *arena, const Graph *graph)
{
    Places places = {0};
    EACH (input, graph->inputs)
        if (!(*input)->data)
            add_place(arena, &places, "input", places.count, (*input)->name);
    for (size_t i = 0; i < graph->outputs.count; i++)
        add_place(arena, &places, "output", i, graph->outputs.items[i]->name);
    return places;
}

bool test_data_name_by_place(TensorSet *set, const Graph *graph, Error *error)
{
    Places places = places_of(&set->arena, graph);
    Map by_file = {0}, known = {0};
    EACH (place, places) {
        map_put(&set->arena, &by_file, place->file, place->name);
        map_put(&set->arena, &known, place->name, place);
    }
    EACH (input, graph->inputs)
        map_put(&set->arena, &known, (*input)->name, *input);

    NamedTensors given = set->tensors;
    set->tensors = (NamedTensors){0};
    set->by_name = (Map){0};
    EACH (tensor, given) {
        const char *file = tensor->data->file;
        const char *name = file && !map_get(&known, tensor->name)
                               ? map_get(&by_file, after_last(file, '/'))
                               : NULL;
        name = name ? name : tensor->name;
        if (!tensor_set_add(set, name, tensor->data) &&
            !data_equal(tensor_set_find(set, name), tensor->data))
            return FAIL(error, "%s: two of its tensors stand for '%s'", set->path, name);
    }
    return true;
}

static bool is_ours(const char *path)
{
    Arena scratch = {0};
    Error error = {0};
    Bytes bytes;
    TensorFile file = {0};
    bool ours = file_map(&scratch, path, &bytes, &error) &&
                onnx_read_tensor_file(&scratch, path, bytes, &file, &error) && file.is_ours;
    arena_free(&scratch);
    return ours;
}

static int is_result_file(const struct dirent *entry)
{
    return (starts_with(entry->d_name, "output_") || starts_with(entry->d_name, "value_")) &&
           ends_with(entry->d_name, EXTENSION);
}

// Left there, an earlier run's results would be read as part of this one's, were it to fail midway
// or to have fewer.
static void remove_stale(Arena *arena, const char *folder, Error *error)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_result_file, NULL);
    if (count < 0)
        error_set(error, "%s: cannot open: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        const char *path = path_join(arena, folder, entries[i]->d_name);
        if (is_ours(path))
            remove(path);
        free(entries[i]);
    }
    free(entries);
}

static Places places_to_write(Arena *arena, const TensorSet *set, const Graph *graph)
{
    Places all = places_of(arena, graph), places = {0};
    Map placed = {0};
    EACH (place, all)
        if (tensor_set_find(set, place->name)) {
            PUSH(arena, places, *place);
            map_put(arena, &placed, place->name, place);
        }
    size_t others = 0;
    EACH (tensor, set->tensors)
        if (!map_get(&placed, tensor->name))
            add_place(arena, &places, "value", others++, tensor->name);
    return places;
}

static bool save_step(const TensorSet *set, const Graph *graph, const TensorSteps *read,
                      const char *folder, Error *error)
{
    Arena scratch = {0};
    Places wanted = places_to_write(&scratch, set, graph), places = {0};
    EACH (place, wanted) {
        const char *path = path_join(&scratch, folder, place->file);
        if (starts_with(place->file, "input_") && tensor_steps_read(read, path))
            continue;
        if (path_exists(path) && !is_ours(path))
            error_set(error,
                      "%s: irlens did not write this file, and will not replace it; choose another "
                      "folder for -o",
                      path);
        PUSH(&scratch, places, *place);
    }
    if (!error->failed && folder_create(folder, error))
        remove_stale(&scratch, folder, error);
    EACH (place, places)
        if (!error->failed)
            onnx_write_tensor_file(path_join(&scratch, folder, place->file), place->name,
                                   tensor_set_find(set, place->name), error);
    arena_free(&scratch);
    return !error->failed;
}

static const char *step_folder(Arena *arena, const char *folder, int64_t step)
{
    return path_join(arena, folder, arena_format(arena, TEST_DATA_STEP "%lld", (long long)step));
}

bool test_data_save(const TensorSteps *steps, const Graph *graph, const TensorSteps *read,
                    const char *folder, Error *error)
{
    Arena scratch = {0};
    size_t count = steps->sets.count;
    FolderListing found = {0};
    folder_list(&scratch, folder, &found, &(Error){0});
    EACH (step, found.steps) {
        bool is_replaced = false;
        EACH (set, steps->sets)
            is_replaced |= count > 1 && same(*step, step_folder(&scratch, folder, (*set)->step));
        if (!is_replaced)
            error_set(
                error,
                "%s: this would be read as a step of the results; choose another folder for -o",
                *step);
    }
    for (size_t i = 0; i < count && !error->failed; i++)
        save_step(steps->sets.items[i], graph, read,
                  count > 1 ? step_folder(&scratch, folder, steps->sets.items[i]->step) : folder,
                  error);
    arena_free(&scratch);
    return !error->failed;
}
