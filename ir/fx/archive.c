// Where a .pt2 keeps its graph and its weights, whether it is still a zip or has been unpacked.
#include "ir/fx/fx.h"
#include "ir/fx/reader.h"
#include "ir/labels.h"
#include "ir/recipe.h"

typedef struct Payload {
    const char *folder;
    const cJSON *description;
} Payload;

// False with no error if the archive has no such member.
static bool read_member(FxReader *r, const char *name, Bytes *bytes)
{
    const char *path = arena_format(&r->scratch, "%s%s", r->root, name);
    if (!r->zip)
        return path_exists(path) && model_map_file(r->model, path, bytes, r->error);
    const ZipEntry *entry = map_get(&r->zip->by_name, path);
    return entry && zip_read(&r->model->arena, entry, bytes, r->error);
}

static void add_payloads(FxReader *r, const char *folder, const cJSON *config)
{
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, config) {
        Payload payload = {folder, entry};
        map_put(&r->scratch, &r->payloads, entry->string,
                arena_copy(&r->scratch, &payload, sizeof payload));
    }
}

static void index_payloads(FxReader *r, const char *program, const char *kind)
{
    const char *folder = arena_format(&r->scratch, "data/%s/", kind);
    const char *name = arena_format(&r->scratch, "%s%s_%s_config.json", folder, program, kind);
    Bytes bytes;
    if (r->error->failed || !read_member(r, name, &bytes))
        return;
    const cJSON *config = json_get(json_parse(&r->scratch, bytes, r->error), "config");
    if (cJSON_IsObject(config))
        add_payloads(r, folder, config);
    else
        error_set(r->error, "it has no \"config\" object");
    error_locate(r->error, "%s", name);
}

// NULL where the weight's label will say as much.
static const char *read_recipe(FxReader *r, const Payload *payload, const char *path,
                               const Shape *shape)
{
    const char *stated = json_string(payload->description, "recipe");
    if (stated)
        return arena_string(&r->model->arena, stated);
    for (const char *c = path; *c; c++)
        if (!is_label_char(*c))
            return recipe_of_original(&r->model->arena, path, shape);
    return NULL;
}

Data *fx_read_weight(FxReader *r, const char *path, const Type *type)
{
    const Payload *payload = map_get(&r->payloads, path);
    Data *data = data_absent(&r->model->arena, type->dtype, &type->shape,
                             r->zip ? "the archive does not store it as a plain tensor; save it "
                                      "again with PyTorch 2.9 or later"
                                    : "the JSON alone has no weights; use the .pt2");
    if (!payload)
        return data;
    bool is_pickled = cJSON_IsTrue(json_get(payload->description, "use_pickle"));
    if (is_pickled || !type->dtype) {
        data->absence = is_pickled
                            ? "it is a subclass of Tensor, which only Python can unpickle; export "
                              "after torchao.utils.unwrap_tensor_subclass, or with plain tensors"
                            : "its dtype is not one that this release knows";
        return data;
    }

    const char *file = json_string(payload->description, "path_name");
    View view = fx_read_layout(r, json_get(payload->description, "tensor_meta"));
    Bytes bytes = {0};
    if (!file || strchr(file, '/') ||
        !read_member(r, arena_format(&r->scratch, "%s%s", payload->folder, file), &bytes))
        error_set(r->error, "its data (%s%s) is not in the archive", payload->folder,
                  file ? file : "?");
    if (r->error->failed)
        return data;
    if (bytes.size == 0 && !view_fits_in(&view, 0)) {
        data = data_meta(&r->model->arena, type->dtype, &type->shape,
                         read_recipe(r, payload, path, &type->shape));
        data->is_buffer = cJSON_IsFalse(json_get(payload->description, "is_param"));
    } else if (view_fits_in(&view, bytes.size)) {
        view.base = bytes.start;
        *data = (Data){.view = view};
    } else {
        error_set(
            r->error, "its size disagrees with its shape: %s does not fit in the %zu bytes of %s%s",
            type_text(&r->scratch, &r->model->symbols, type), bytes.size, payload->folder, file);
    }
    return data;
}

// What comes before "models/" in the path of a program; NULL if that is not its folder.
static const char *archive_root(FxReader *r, const char *path)
{
    const char *folder = arena_substring(&r->scratch, path, (size_t)(after_last(path, '/') - path));
    if (!same(folder, "models/") && !ends_with(folder, "/models/"))
        return NULL;
    return arena_substring(&r->scratch, folder, strlen(folder) - strlen("models/"));
}

static bool read_program_file(FxReader *r, Bytes json, const char *path)
{
    r->model->dialect = DIALECT_FX;
    r->root = archive_root(r, path);
    const char *name = after_last(path, '/'),
               *stem = arena_substring(&r->scratch, name, strcspn(name, "."));
    if (r->root) {
        Bytes order;
        if (read_member(r, "byteorder", &order) && bytes_start_with(order, "big"))
            error_set(r->error, "its weights are big-endian, which is not supported");
        index_payloads(r, stem, "weights");
        index_payloads(r, stem, "constants");
    }
    const cJSON *program = r->error->failed ? NULL : json_parse(&r->scratch, json, r->error);
    if (r->root)
        fx_note_samples(
            r, arena_format(&r->scratch, "data/sample_inputs/%s.pt", stem),
            json_get(json_get(json_get(program, "graph_module"), "signature"), "input_specs"));
    // A dump describes its own weights, which lie in a folder that it shares with the others.
    if (!r->zip && cJSON_IsObject(json_get(program, "weights"))) {
        r->root = arena_substring(&r->scratch, path, (size_t)(name - path));
        add_payloads(r, "weights/", json_get(program, "weights"));
    }
    return program && fx_read_program(r, program);
}

bool fx_read_json(Model *model, Bytes file, Error *error)
{
    FxReader r = {.model = model, .error = error};
    read_program_file(&r, file, path_absolute(&r.scratch, model->path));
    arena_free(&r.scratch);
    return !error->failed;
}

static const ZipEntry *find_program(FxReader *r)
{
    const ZipEntry *found = NULL;
    size_t count = 0;
    EACH (entry, r->zip->entries) {
        const char *name = (*entry)->name, *file = after_last(name, '/');
        bool in_models = archive_root(r, name) && ends_with(file, ".json") && file[0] != '.';
        if (in_models || same(file, "serialized_exported_program.json")) {
            found = *entry;
            count++;
        }
    }
    if (count == 0)
        error_set(r->error, "this zip archive holds no exported program. One from torch.save or "
                            "torch.jit.save has no FX graph; write it with torch.export.save");
    if (count > 1)
        error_set(r->error,
                  "the archive holds %zu programs. Unpack it, and name one file of models/", count);
    return count == 1 ? found : NULL;
}

bool fx_read_archive(Model *model, Bytes file, Error *error)
{
    Zip zip;
    FxReader r = {.model = model, .zip = &zip, .error = error};
    const ZipEntry *program = zip_open(&r.scratch, file, &zip, error) ? find_program(&r) : NULL;
    Bytes json;
    if (program && zip_read(&r.scratch, program, &json, error) && zip_verify(program, json, error))
        read_program_file(&r, json, program->name);
    arena_free(&r.scratch);
    return !error->failed;
}
