// Changing several files as if at once: a lock that keeps other writers out, and renames of which
// all happen or none.
#pragma once

#include "ir/base/error.h"

// Zero-initialise one to make it.
typedef struct Lock {
    const char *path; // of a file that is there only while the lock is held; NULL if it is not
    int descriptor;
} Lock;

// Waits a little for another holder. `guarded` is what an error names. `path` must outlast the
// lock, which ends with the process, however that ends.
bool lock_take(Lock *lock, const char *path, const char *guarded, Error *error);
void lock_release(Lock *lock);
// A run that has no end but its process's locks a file of its output, to say that it lives.
bool is_held_by_its_writer(const char *path);

typedef struct Move {
    const char *from, *to;
} Move;

typedef VEC(Move) Moves;

// In order, with signals put off. If one fails, those before it are undone, and this returns it
// with errno set. Otherwise it returns NULL.
const Move *move_all(const Moves *moves);
