// Preloaded into irlens, makes one thing go wrong at a chosen moment. MISHAP is "KIND N", where N
// counts from 1 the calls that are made once irlens has started:
//
//   memory    that allocation fails
//   thread    that thread cannot be started
//   disk      that file cannot be finished, nor any after it
//   cut       that file is emptied as soon as it is mapped
//   rewritten that file has its first byte written again as soon as it is mapped
//   replaced  another file takes the name of that one as soon as it is mapped
//   rename    that renaming fails
//   a number  that signal comes as that file is being finished
//
// If the moment never comes, the program ends with status 99.
#define _GNU_SOURCE // NOLINT: for RTLD_NEXT

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// NOLINTBEGIN: these are glibc's own names
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
// NOLINTEND

#define NEXT(function) (__extension__(__typeof__(&(function))) dlsym(RTLD_NEXT, #function))

enum { NEVER_CAME = 99 };

static char kind[16];
static atomic_long calls_left;

// Of all the libraries, a preloaded one starts last.
__attribute__((constructor)) static void start(void)
{
    const char *mishap = getenv("MISHAP"), *count = mishap ? strchr(mishap, ' ') : NULL;
    if (!count)
        abort();
    calls_left = strtol(count, NULL, 10);
    snprintf(kind, sizeof kind, "%.*s", (int)(count - mishap), mishap);
    unsetenv("LD_PRELOAD");
}

__attribute__((destructor)) static void finish(void)
{
    if (calls_left > 0)
        _exit(NEVER_CAME);
}

static bool strikes(const char *wanted)
{
    return strcmp(kind, wanted) == 0 && --calls_left == 0;
}

static bool lacks_memory(void)
{
    return strikes("memory") && (errno = ENOMEM);
}

void *malloc(size_t size)
{
    return lacks_memory() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return lacks_memory() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
    return lacks_memory() ? NULL : __libc_realloc(block, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return lacks_memory() ? NULL : __libc_memalign(alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    return (*block = aligned_alloc(alignment, size)) ? 0 : ENOMEM;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *settings, void *(*run)(void *),
                   void *argument)
{
    return strikes("thread") ? EAGAIN : NEXT(pthread_create)(thread, settings, run, argument);
}

// The name is followed, so that it can be another file's afterwards.
static void write_again(const char *link, const void *mapped, bool replaces)
{
    char path[PATH_MAX] = "";
    if (readlink(link, path, sizeof path - 1) < 0 || (replaces && unlink(path) != 0))
        abort();
    int descriptor = open(path, O_WRONLY | O_CREAT, 0666);
    if (write(descriptor, mapped, 1) != 1)
        abort();
    close(descriptor);
}

int rename(const char *from, const char *to)
{
    return strikes("rename") && (errno = EIO) ? -1 : NEXT(rename)(from, to);
}

void *mmap(void *start, size_t size, int access, int flags, int descriptor, off_t offset)
{
    void *mapped = NEXT(mmap)(start, size, access, flags, descriptor, offset);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    if (descriptor >= 0 && strikes("cut") && truncate(path, 0) != 0)
        abort();
    if (descriptor >= 0 && (strikes("rewritten") || strikes("replaced")))
        write_again(path, mapped, strcmp(kind, "replaced") == 0);
    return mapped;
}

int fclose(FILE *stream)
{
    int number = (int)strtol(kind, NULL, 10);
    if (number && strikes(kind))
        kill(getpid(), number);
    int status = NEXT(fclose)(stream);
    if (strcmp(kind, "disk") != 0 || --calls_left > 0)
        return status;
    errno = ENOSPC;
    return EOF;
}
