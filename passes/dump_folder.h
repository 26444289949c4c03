// A folder with the IR after every pass, and an index of what each changed.
//
// Nothing here fails: what cannot be written is a warning, and the pipeline goes on. A run takes
// the place of an earlier one when it is closed, and only if all of it could be written.
#pragma once

#include "ir/base/json.h"
#include "ir/base/output_folder.h"
#include "passes/pipeline.h"

#define DUMPS_KIND "dumps" // of OutputFolder
#define DUMP_INDEX_NAME "index.json"
#define DUMP_INDEX_SCHEMA "irlens.dumps/1"
#define DUMP_INDEX_UNFINISHED "unfinished" // a key that is there until the run has ended

typedef struct DumpFolder {
    Arena arena;
    OutputFolder output;
    bool cannot_write;
    const Warnings *warnings;
    cJSON *index; // NULL if the folder cannot be used
    cJSON *files;
    cJSON *dumps;
    Map written; // by absolute path
} DumpFolder;

// Dumps the model as it is.
void dump_folder_open(DumpFolder *folder, const char *path, Model *model, const Warnings *warnings);
// Returns the dump's file name, or NULL if it was not written.
const char *dump_folder_add(DumpFolder *folder, Model *model, const PassReport *report);
// Lists a pass that changed nothing, without a dump. Its entry says "unchanged", which tells it
// from one whose dump could not be written.
void dump_folder_skip(DumpFolder *folder, const Model *model, const PassReport *report);
// Afterwards the model refers to no file in the folder, since the next run will remove those.
void dump_folder_close(DumpFolder *folder, Model *model);
// For one that may not have been closed.
void dump_folder_free(DumpFolder *folder);
