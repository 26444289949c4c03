// Reading and writing ONNX's test-data folders. A tensor whose own name is no input or output of
// the graph takes the name that its file's number stands for. Results are written through
// output_folder.h, so they replace only an earlier run's, and never an input that this run has
// read.
#include "ir/tensorio/test_data.h"

#include "ir/onnx/onnx.h"
#include "ir/tensorio/listing.h"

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

static bool is_input_that_was_read(const TensorSteps *read, const char *path)
{
    return read && starts_with(after_last(path, '/'), "input_") && tensor_steps_read(read, path);
}

bool test_data_write(const TensorSet *set, const Graph *graph, const TensorSteps *read,
                     OutputFolder *folder, const char *inner, Error *error)
{
    Arena scratch = {0};
    Places places = places_to_write(&scratch, set, graph);
    EACH (place, places) {
        const char *name = path_join(&scratch, inner, place->file);
        if (is_input_that_was_read(read, path_join(&scratch, folder->path, name)))
            continue;
        const char *path = output_folder_place(folder, name, error);
        const char *digests =
            same(place->file, "output_0.pb") ? map_get(&set->metadata, DIGESTS_KEY) : NULL;
        if (path && onnx_write_tensor_file(path, place->name, tensor_set_find(set, place->name),
                                           digests, error))
            output_folder_finish(folder, name);
    }
    arena_free(&scratch);
    return !error->failed;
}

// Whether all the tensors in the folder `inner` are of the earlier results, and so will go.
static bool find_earlier(OutputFolder *folder, const char *inner, const TensorSteps *read)
{
    Arena scratch = {0};
    FolderListing found = {0};
    bool all_go =
        folder_list(&scratch, path_join(&scratch, folder->path, inner), &found, &(Error){0});
    EACH (path, found.files) {
        const char *name = path_join(&scratch, inner, after_last(*path, '/'));
        if (!folder->has_ledger && is_ours(*path))
            output_folder_adopt(folder, name);
        if (is_input_that_was_read(read, *path))
            output_folder_keep(folder, name);
        all_go &= output_folder_replaces(folder, name);
    }
    all_go &= found.files.count && !found.unread.count;
    arena_free(&scratch);
    return all_go;
}

static const char *step_folder(Arena *arena, const TensorSteps *steps, const TensorSet *set)
{
    return steps->sets.count > 1 ? arena_format(arena, TEST_DATA_STEP "%lld", (long long)set->step)
                                 : ".";
}

static bool make_room(OutputFolder *folder, const TensorSteps *steps, const TensorSteps *read,
                      Error *error)
{
    Arena *arena = &folder->arena;
    Map written = {0};
    EACH (set, steps->sets)
        map_intern(arena, &written, step_folder(arena, steps, *set));
    FolderListing found = {0};
    folder_list(arena, folder->path, &found, error);
    find_earlier(folder, ".", read);
    EACH (step, found.steps) {
        const char *inner = after_last(*step, '/');
        if (!find_earlier(folder, inner, read) && !map_get(&written, inner))
            error_set(
                error,
                "%s: this would be read as a step of the results; choose another folder for -o",
                *step);
    }
    return !error->failed && output_folder_begin(folder, FOLDER_WHOLE, error);
}

bool test_data_save(const TensorSteps *steps, const Graph *graph, const TensorSteps *read,
                    const char *path, Error *error)
{
    OutputFolder folder = {0};
    if (output_folder_open(&folder, path, RESULTS_KIND, error) &&
        make_room(&folder, steps, read, error)) {
        EACH (set, steps->sets)
            test_data_write(*set, graph, read, &folder, step_folder(&folder.arena, steps, *set),
                            error);
        output_folder_commit(&folder, error);
    }
    output_folder_close(&folder);
    return !error->failed;
}
