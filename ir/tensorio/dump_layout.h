// The folders that other tools' debuggers write. In each, a file's name tells where its tensors
// belong: their rank, their step, their place in the order of execution, and their key. A layout
// reads the names, and dumps.c does the rest.
#pragma once

#include "ir/tensorio/capture_keys.h"
#include "ir/tensorio/format.h"
#include "ir/tensorio/listing.h"

typedef struct DumpFile {
    const char *path;
    int rank; // or NO_RANK
    int64_t step;
    const char *order; // within its step, by compare_naturally. No other file there has the same.
    const char *key;   // "PATH:output" and the like. NULL for a file that only repeats another.
} DumpFile;

typedef struct Dump {
    Arena *arena;
    VEC(DumpFile) files;
    bool is_series, lacks_order;
} Dump;

// One row of the table of layouts. The last three may be NULL.
typedef struct DumpLayout {
    // Fills in `file` from its name without the extension. False if that is not of this layout.
    bool (*place)(Arena *arena, char *stem, DumpFile *file);
    const char *extension;
    // For what no one name tells. The files are in order, and are sorted again afterwards.
    bool (*arrange)(Dump *dump, Error *error);
    // As EntryKeys has it. Without this, a file has one tensor.
    const char *(*key_of_entry)(TensorReader *r, const char *key, const char *entry,
                                const Pickled *value);
    // Puts right what the tool gets wrong, once every step is read.
    void (*mend)(TensorSteps *steps);
} DumpLayout;

extern const DumpLayout SGLANG_DUMPER_LAYOUT, SGLANG_HOOK_LAYOUT, TENSORRT_LLM_LAYOUT,
    TRANSFORMERS_LAYOUT;

// That of the first file which has one, or NULL.
const DumpLayout *dump_layout_of(const FolderListing *listing);
// Makes the current step, and those after it, from the files of `folder`. Any that are not in the
// layout are omissions.
bool reader_read_dump(TensorReader *r, const DumpLayout *layout, const char *folder,
                      const FolderListing *listing);
// For a file that was given by itself, and so has no rank or step.
bool reader_read_lone_file(TensorReader *r, const char *path);
