// The names that a folder holds.
#pragma once

#include "ir/base/error.h"

typedef VEC(const char *) EntryNames;

// Adds all but . and .., with numbers in their natural order. An error names the folder.
bool folder_entries(Arena *arena, const char *folder, EntryNames *names, Error *error);
