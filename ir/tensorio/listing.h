// Sorts what a folder holds into what is read, what is left out and must be named, and what holds
// no tensors and is passed over.
#pragma once

#include "ir/base/error.h"
#include "ir/base/omission.h"

// Zero-initialise one to make it. Files are in the order of their names, and steps of their
// numbers.
typedef struct FolderListing {
    VEC(const char *) files, steps; // paths
    VEC(const char *) ranks; // those named as one, which may be among `files` or `unread` too
    Omissions unread;
} FolderListing;

bool folder_list(Arena *arena, const char *folder, FolderListing *listing, Error *error);
// The number in the name of one of `steps`.
long long step_number_of(const char *path);

// The number in a name such as rank0/ or tp_1.safetensors, or NO_RANK.
int rank_number_of(const char *path);

// These say what an entry of a folder would be read as.
bool is_step_name(const char *name, bool is_folder);
bool is_tensor_file(const char *path);

// Why a file or a folder is among the `unread`, if all that it needs is to be named as an operand.
#define NOT_READ_WITH_FOLDER "its tensors were not read; give it by itself"
#define ORDER_FILE "tensor_names.txt"
