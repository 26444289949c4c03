// Replaces what an earlier run wrote into a folder, whole or not at all.
//
// The folder itself stays, since it may hold the user's files too, or be where a shell stands. Each
// KIND of output has these in it, as it does in python/irlens/output_folder.py:
//
//   .irlens-KIND        The ledger: a line "CRC SIZE TIME NAME" for each file that we wrote. No
//                       other file is ever replaced or removed, nor one that no longer fits its
//                       line.
//   .irlens-KIND.lock   Held from opening to closing, so that two writers never mix.
//   .irlens-KIND.new/   Where new files wait until all are there. A killed run leaves it behind.
//   .irlens-KIND.old/   Where the earlier ones go while the two change places. `irlens.save`
//                       and `irlens.dump_graph` leave them there until their process ends well.
//   .irlens-KIND.open   Held by `irlens.dump_graph`'s process, which removes it if it ends well.
//
// Call open, begin, place for each file, commit, and whatever happens, close.
#pragma once

#include "ir/base/file.h"
#include "ir/base/map.h"
#include "ir/base/swap.h"

// Zero-initialise one to make it.
typedef struct OutputFolder {
    Arena arena;
    const char *path, *kind;
    const char *room; // where new files go; NULL before it has begun
    Lock lock;
    bool has_ledger;
    bool is_staging;
    Map earlier, written; // a Fingerprint by each file's name, which may lie one folder down
} OutputFolder;

// Makes the folder if need be, locks it, and reads its ledger.
bool output_folder_open(OutputFolder *folder, const char *path, const char *kind, Error *error);
// Takes a file as the earlier run's, unless there is a ledger to say. A run that was killed left
// none, and nor did the first release.
void output_folder_adopt(OutputFolder *folder, const char *name);
// Whether the file is the earlier run's, and so is to go.
bool output_folder_replaces(const OutputFolder *folder, const char *name);
// The path of such a file for which `is_read` is true, or NULL.
const char *output_folder_find(OutputFolder *folder,
                               bool (*is_read)(const void *, const char *path),
                               const void *context);
// The new run needs this file, so it stays.
void output_folder_keep(OutputFolder *folder, const char *name);

// With FOLDER_GROWS and no earlier run to protect, files go straight to their places, so that they
// can be read before the end, or if there is none.
typedef enum FolderShows { FOLDER_WHOLE, FOLDER_GROWS } FolderShows;

// Fails if a file of the earlier run has been edited.
bool output_folder_begin(OutputFolder *folder, FolderShows shows, Error *error);
// Where to write a file. NULL if another's file has that name. It need not be written after all.
const char *output_folder_place(OutputFolder *folder, const char *name, Error *error);
bool output_folder_move(OutputFolder *folder, const char *name, const char *new_name, Error *error);
// Optional. Reads a file that will not change again while the system still caches it.
void output_folder_finish(OutputFolder *folder, const char *name);
// Does nothing if `error` has failed.
bool output_folder_commit(OutputFolder *folder, Error *error);
// Has the files that wait outlast closing, as if the run had been killed.
void output_folder_abandon(OutputFolder *folder);
void output_folder_close(OutputFolder *folder);

// Where a run that has not ended keeps its files, or NULL if there is none.
const char *output_folder_unfinished(Arena *arena, const char *path, const char *kind);
// Whether the run in the folder was left open by a process that is gone.
bool output_folder_was_left_open(Arena *arena, const char *path, const char *kind);
// Why a run is not whole, and after that where the one before it is, if that was kept.
const char *output_folder_with_earlier(Arena *arena, const char *path, const char *kind,
                                       const char *reason);
// Where a file that waits in such a place will be in the end. For any other, `path` itself.
const char *path_unstaged(Arena *arena, const char *path);

// Fails, saying that a file keeps the folder from being written.
bool refuse_file_in_the_way(const char *path, Error *error);
