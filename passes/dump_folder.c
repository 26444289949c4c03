#include "passes/dump_folder.h"

#include "ir/text/ir_text.h"

#include <unistd.h>

// The index is a file that anyone may have edited, so only a name that we could have made counts.
static bool is_dump_name(const char *name)
{
    if (name && starts_with(name, "weights/"))
        return strspn(name + strlen("weights/"), "0123456789abcdef") ==
               strlen(name + strlen("weights/"));
    return name && strspn(name, "0123456789") >= 3 && !strchr(name, '/') &&
           word_index("irl json onnx safetensors", after_last(name, '.')) >= 0;
}

static const cJSON *read_listed_files(DumpFolder *folder, const char *index_path, Error *error)
{
    Bytes bytes;
    if (!path_exists(index_path) || !file_map(&folder->arena, index_path, &bytes, error))
        return NULL;
    const cJSON *index = json_parse(&folder->arena, bytes, &(Error){0});
    if (!same(json_string(index, "schema"), DUMP_INDEX_SCHEMA))
        error_set(error, "%s is not an index of irlens dumps, and is left alone", index_path);
    return error->failed ? NULL : json_get(index, "files");
}

static bool clear_last_run(DumpFolder *folder, const Model *model, Error *error)
{
    const cJSON *listed = read_listed_files(
                    folder, path_join(&folder->arena, folder->path, DUMP_INDEX_NAME), error),
                *entry = NULL;
    VEC(const char *) paths = {0};
    cJSON_ArrayForEach (entry, listed)
        if (is_dump_name(cJSON_GetStringValue(entry)))
            PUSH(&folder->arena, paths,
                 path_join(&folder->arena, folder->path, entry->valuestring));
    EACH (path, paths)
        EACH (source, model->files)
            if (paths_are_one_file(*path, *source))
                return FAIL(error, "the new dumps would replace %s, which the model is read from",
                            *path);
    EACH (path, paths)
        unlink(*path);
    return !error->failed;
}

static bool write_index(DumpFolder *folder, Error *error)
{
    Text text = {0};
    json_print(&text, folder->index, true);
    text_add_char(&text, '\n');
    bool written = file_write(path_join(&folder->arena, folder->path, DUMP_INDEX_NAME), text.chars,
                              text.length, error);
    text_free(&text);
    return written;
}

// Lists the files before they are written, so that one is never there without being listed.
static bool claim_files(DumpFolder *folder, const Model *model, const char *path, Error *error)
{
    const char *paths[] = {path, ir_sidecar_path(&folder->arena, path)};
    size_t count = ir_needs_sidecar(model, path) ? 2 : 1;
    for (size_t i = 0; i < count; i++)
        if (path_exists(paths[i]))
            return FAIL(error, "%s is not listed in the folder's index, and is left alone",
                        paths[i]);
    for (size_t i = 0; i < count; i++) {
        json_add_string(folder->files, NULL, after_last(paths[i], '/'));
        map_put(&folder->arena, &folder->written, paths[i], paths[i]);
    }
    return write_index(folder, error);
}

static void describe(cJSON *entry, const Model *model, const PassReport *report)
{
    json_add_string(entry, "pass", report ? report->pass->name : NULL);
    json_add_int(entry, "nodes", (int64_t)model_node_count(model));
    if (!report)
        return;
    Text summary = {0};
    pass_report_describe(&summary, report, 0);
    json_add_string(entry, "summary", summary.chars);
    text_free(&summary);
    cJSON *changed = json_add_array(entry, "changed");
    for (size_t i = 0; i < report->changed_count; i++)
        json_add_string(changed, NULL, report->changed[i]);
}

const char *dump_folder_add(DumpFolder *folder, Model *model, const PassReport *report)
{
    if (!folder->index)
        return NULL;
    const char *name = arena_format(&folder->arena, "%03zu_%s.irl", report ? report->number : 0,
                                    report ? report->pass->name : "input");
    const char *path = path_join(&folder->arena, folder->path, name);
    Error error = {0};
    bool saved = claim_files(folder, model, path, &error) && ir_save(model, path, &error);
    cJSON *entry = json_add_object(folder->dumps, NULL);
    json_add_string(entry, "file", saved ? name : NULL);
    describe(entry, model, report);
    if (!write_index(folder, &error) || !saved)
        warn(folder->warnings, "a dump was not written: %s", error.text);
    return saved ? name : NULL;
}

void dump_folder_skip(DumpFolder *folder, const Model *model, const PassReport *report)
{
    if (!folder->index)
        return;
    cJSON *entry = json_add_object(folder->dumps, NULL);
    json_add_null(entry, "file");
    json_add_bool(entry, "unchanged", true);
    describe(entry, model, report);
    Error error = {0};
    if (!write_index(folder, &error))
        warn(folder->warnings, "the index was not written: %s", error.text);
}

void dump_folder_open(DumpFolder *folder, const char *path, Model *model, const Warnings *warnings)
{
    *folder = (DumpFolder){.path = path, .warnings = warnings};
    Error error = {0};
    if (!folder_create(path, &error) || !clear_last_run(folder, model, &error)) {
        warn(warnings, "no dumps are written: %s", error.text);
        return;
    }
    folder->index = json_new_document(&folder->arena);
    json_add_string(folder->index, "schema", DUMP_INDEX_SCHEMA);
    json_add_string(folder->index, "model", model->path);
    folder->files = json_add_array(folder->index, "files");
    folder->dumps = json_add_array(folder->index, "dumps");
    dump_folder_add(folder, model, NULL);
}

static void forget_dumped_file(void *context, Data *data, const char *owner)
{
    (void)owner;
    const DumpFolder *folder = context;
    if (data->file && map_get(&folder->written, data->file))
        data->file = data->key = NULL;
}

void dump_folder_close(DumpFolder *folder, Model *model)
{
    model_each_data(model, forget_dumped_file, folder);
    arena_free(&folder->arena);
}
