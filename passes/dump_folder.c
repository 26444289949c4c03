// Writing the dumps of a pipeline. The index is rewritten before and after each dump, and is marked
// unfinished until the folder is closed. So a run that is killed leaves an index that lists each of
// its files.
#include "passes/dump_folder.h"

#include "ir/text/ir_text.h"
#include "ir/walk.h"

// The index is a file that anyone may have edited, so only a name that we could have made counts.
static bool is_dump_name(const char *name)
{
    if (name && starts_with(name, "weights/"))
        return strspn(name + strlen("weights/"), "0123456789abcdef") ==
               strlen(name + strlen("weights/"));
    return name && strspn(name, DECIMAL_DIGITS) >= 3 && !strchr(name, '/') &&
           word_index("irl json onnx safetensors", after_last(name, '.')) >= 0;
}

// Without a ledger, the index says which files are ours.
static bool adopt_listed_files(DumpFolder *folder, Error *error)
{
    Bytes bytes;
    const char *path = path_join(&folder->arena, folder->output.path, DUMP_INDEX_NAME);
    if (folder->output.has_ledger || !path_exists(path) ||
        !file_map(&folder->arena, path, &bytes, error))
        return !error->failed;
    const cJSON *index = json_parse(&folder->arena, bytes, &(Error){0}), *entry = NULL;
    if (!same(json_string(index, "schema"), DUMP_INDEX_SCHEMA))
        return FAIL(error, "%s is not an index of irlens dumps, and is left alone", path);
    cJSON_ArrayForEach (entry, json_get(index, "files"))
        if (is_dump_name(cJSON_GetStringValue(entry)))
            output_folder_adopt(&folder->output, entry->valuestring);
    output_folder_adopt(&folder->output, DUMP_INDEX_NAME);
    return true;
}

static bool is_source(const void *model, const char *path)
{
    return model_reads(model, path);
}

static bool begin(DumpFolder *folder, const char *path, const Model *model, Error *error)
{
    if (!output_folder_open(&folder->output, path, DUMPS_KIND, error) ||
        !adopt_listed_files(folder, error))
        return false;
    const char *source = output_folder_find(&folder->output, is_source, model);
    if (source)
        return FAIL(error, "the new dumps would replace %s, which the model is read from", source);
    return output_folder_begin(&folder->output, FOLDER_GROWS, error) &&
           output_folder_place(&folder->output, DUMP_INDEX_NAME, error);
}

static bool write_index(DumpFolder *folder, Error *error)
{
    Text text = {0};
    json_print(&text, folder->index, true);
    text_add_char(&text, '\n');
    const char *path = path_join(&folder->arena, folder->output.room, DUMP_INDEX_NAME);
    Error own = {0};
    if (!file_write(path, text.chars, text.length, &own))
        error_set(error, "%s", own.text);
    folder->cannot_write |= own.failed;
    text_free(&text);
    return !own.failed;
}

// Lists the files before they are written, so that one is never there without being listed.
static bool save(DumpFolder *folder, Model *model, const char *name, Error *error)
{
    const char *path = output_folder_place(&folder->output, name, error);
    if (!path)
        return false;
    const char *sidecar =
        ir_needs_sidecar(model, path) ? ir_sidecar_path(&folder->arena, path) : NULL;
    if (sidecar && !output_folder_place(&folder->output, after_last(sidecar, '/'), error))
        return false;
    json_add_string(folder->files, NULL, name);
    if (sidecar) {
        json_add_string(folder->files, NULL, after_last(sidecar, '/'));
        map_put(&folder->arena, &folder->written, sidecar, sidecar);
    }
    bool saved = write_index(folder, error) && ir_save(model, path, error);
    folder->cannot_write |= !saved;
    return saved;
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
    Error error = {0};
    bool saved = save(folder, model, name, &error);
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
    *folder = (DumpFolder){.warnings = warnings};
    Error error = {0};
    if (!begin(folder, path, model, &error)) {
        warn(warnings, "no dumps are written: %s", error.text);
        return;
    }
    folder->index = json_new_document(&folder->arena);
    json_add_string(folder->index, "schema", DUMP_INDEX_SCHEMA);
    json_add_string(folder->index, "model", path_from(&folder->arena, path, model->path));
    json_add_bool(folder->index, DUMP_INDEX_UNFINISHED, true);
    folder->files = json_add_array(folder->index, "files");
    folder->dumps = json_add_array(folder->index, "dumps");
    dump_folder_add(folder, model, NULL);
}

static bool commit(DumpFolder *folder, Error *error)
{
    cJSON_DeleteItemFromObjectCaseSensitive(folder->index, DUMP_INDEX_UNFINISHED);
    write_index(folder, error);
    if (folder->cannot_write && folder->output.is_staging)
        return FAIL(error, "not all of the new ones could be written");
    return output_folder_commit(&folder->output, error);
}

void dump_folder_close(DumpFolder *folder, Model *model)
{
    Error error = {0};
    if (folder->index && !commit(folder, &error))
        warn(folder->warnings, "%s: %s: %s", folder->output.path,
             folder->output.is_staging ? "it keeps its earlier dumps" : "it was not finished",
             error.text);
    EACH_DATA (stored, model)
        if (stored->data->file && map_get(&folder->written, stored->data->file))
            stored->data->file = stored->data->key = NULL;
    dump_folder_free(folder);
}

void dump_folder_free(DumpFolder *folder)
{
    output_folder_close(&folder->output);
    arena_free(&folder->arena);
}
