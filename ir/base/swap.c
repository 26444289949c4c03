// A lock is flock on a file that exists only while it is held, so the system releases it if the
// holder dies. A series of renames runs with signals blocked, and is undone from the end if one
// fails.
#define _DEFAULT_SOURCE // NOLINT: for flock

#include "ir/base/swap.h"

#include "ir/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// Two seconds in all: enough for a writer that is only putting its files in place.
enum { LOCK_ATTEMPTS = 200, LOCK_PAUSE_NANOSECONDS = 10 * 1000 * 1000 };

// The last holder removes the file, so the one that we opened may no longer be the lock. A file
// system that has no locks is written without them.
static bool try_lock(int descriptor, const char *path)
{
    struct stat opened, named;
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0)
        return errno != EWOULDBLOCK;
    return fstat(descriptor, &opened) == 0 && stat(path, &named) == 0 &&
           opened.st_ino == named.st_ino;
}

bool lock_take(Lock *lock, const char *path, const char *guarded, Error *error)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        bool is_new = !path_exists(path);
        if (is_new)
            file_announce(path, CREATION_TEMPORARY);
        int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
        if (descriptor < 0)
            return FAIL(error, "%s: cannot write: %s", guarded, strerror(errno));
        if (try_lock(descriptor, path)) {
            *lock = (Lock){path, descriptor};
            return true;
        }
        close(descriptor);
        file_announce(path, CREATION_WITHDRAWN);
        nanosleep(&(struct timespec){.tv_nsec = LOCK_PAUSE_NANOSECONDS}, NULL);
    }
    return FAIL(error, "%s: another run is writing to it", guarded);
}

void lock_release(Lock *lock)
{
    if (!lock->path)
        return;
    unlink(lock->path);
    file_announce(lock->path, CREATION_WITHDRAWN);
    close(lock->descriptor);
    *lock = (Lock){0};
}

bool is_held_by_its_writer(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    bool is_held = flock(descriptor, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(descriptor);
    return is_held;
}

const Move *move_all(const Moves *moves)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    size_t done = 0;
    while (done < moves->count && rename(moves->items[done].from, moves->items[done].to) == 0)
        done++;
    int cause = errno;
    const Move *failed = done < moves->count ? &moves->items[done] : NULL;
    while (failed && done-- > 0)
        rename(moves->items[done].to, moves->items[done].from);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return failed;
}
