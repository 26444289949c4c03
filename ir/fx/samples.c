// The archive keeps (args, kwargs) as torch.save writes them. Their leaves, in order, are the
// user's inputs of the signature.
#include "ir/fx/samples.h"

#include "ir/fx/reader.h"
#include "ir/tensorio/format.h"

typedef struct SampleInputs {
    const char *path; // in an unpacked archive; otherwise NULL
    ZipEntry entry;
    // For each tensor or number among the leaves, its input; NULL for a number that is a constant.
    VEC(const char *) inputs;
} SampleInputs;

void fx_note_samples(FxReader *r, const char *member, const cJSON *specs)
{
    Arena *arena = &r->model->arena;
    const char *path = arena_format(arena, "%s%s", r->root, member);
    const ZipEntry *entry = r->zip ? map_get(&r->zip->by_name, path) : NULL;
    if (r->zip && !entry)
        return;
    SampleInputs *samples = NEW(arena, SampleInputs);
    if (entry) {
        samples->entry = *entry;
        samples->entry.name = path;
    } else {
        samples->path = path;
    }
    const cJSON *spec = NULL;
    cJSON_ArrayForEach (spec, specs) {
        const cJSON *given = fx_variant(json_get(json_get(spec, "user_input"), "arg")),
                    *fixed = fx_variant(json_get(json_get(spec, "constant_input"), "value")),
                    *leaf = given ? given : fixed;
        const char *name = fx_referenced_name(leaf);
        if (leaf && word_index("as_none as_string", leaf->string) < 0)
            PUSH(arena, samples->inputs, name ? arena_string(arena, name) : NULL);
    }
    r->model->signature.samples = samples;
}

// They last as long as `arena`. NULL if they cannot be read.
static const NamedTensors *read_leaves(Arena *arena, const SampleInputs *samples, const char *file)
{
    Error error = {0};
    TensorSteps *steps = NEW(arena, TensorSteps);
    arena_own(arena, &steps->arena);
    const TensorHints hints = {0};
    TensorReader r = {steps, arena, &hints, &error, .file = file};
    Bytes bytes;
    bool is_there = samples->path ? file_map(arena, samples->path, &bytes, &error)
                                  : zip_read(arena, &samples->entry, &bytes, &error);
    return is_there && torch_read(&r, "leaf", bytes, true) ? &reader_set(&r)->tensors : NULL;
}

bool model_sample_inputs(const Model *model, TensorSet *set)
{
    const SampleInputs *samples = model->signature.samples;
    const NamedTensors *leaves = samples ? read_leaves(&set->arena, samples, model->path) : NULL;
    bool fit = leaves && leaves->count == samples->inputs.count;
    for (size_t i = 0; fit && i < leaves->count; i++) {
        Data *data = leaves->items[i].data;
        data->file = data->key = NULL; // nothing can ask the archive for them by name
        fit = data->view.base != NULL;
        if (samples->inputs.items[i])
            tensor_set_add(set, samples->inputs.items[i], data);
    }
    EACH (input, model->graph->inputs)
        fit = fit && ((*input)->data || tensor_set_find(set, (*input)->name));
    if (fit)
        set->path = model->path;
    else
        tensor_set_free(set);
    return fit;
}
