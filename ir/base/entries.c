// Listing a folder. The names come in natural order and without "." and "..", so nothing that
// follows depends on the order that the file system keeps.
#include "ir/base/entries.h"

#include "ir/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return compare_naturally((*a)->d_name, (*b)->d_name);
}

bool folder_entries(Arena *arena, const char *folder, EntryNames *names, Error *error)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, by_name);
    if (count < 0 && errno == ENOMEM)
        memory_exhausted();
    if (count < 0)
        return FAIL(error, "%s: cannot open: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        if (word_index(". ..", entries[i]->d_name) < 0)
            PUSH(arena, *names, arena_string(arena, entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return true;
}
