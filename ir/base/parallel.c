// The caller works too, and waits only for a worker that has really begun a run. OpenMP waits for
// its whole team after each loop, which on a busy machine made a check many times slower than one
// thread is.
#define _GNU_SOURCE // NOLINT: for sched_getaffinity

#include "ir/base/parallel.h"

#include "ir/base/arena.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum { WORKER_STACK = 2 << 20 };
enum { SPIN_NANOSECONDS = 100000 }; // about the time between loops, and several times a wake-up's

typedef struct Loop {
    RangeTask task;
    void *context;
    int64_t count, grain;
    int seats; // that are left for workers
    _Atomic int64_t next;
    atomic_uint working;
} Loop;

typedef struct Pool {
    pthread_mutex_t lock;
    pthread_cond_t opened, finished;
    Loop *open; // the one that workers may join
    atomic_uint openings;
    int workers;
} Pool;

#define EMPTY_POOL                                                                    \
    {                                                                                 \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER \
    }

static Pool pool = EMPTY_POOL;

static void take_runs(Loop *loop)
{
    for (int64_t begin; (begin = atomic_fetch_add(&loop->next, loop->grain)) < loop->count;)
        loop->task(loop->context, begin, MIN(loop->count, begin + loop->grain));
}

static int64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void spin_briefly_while(const atomic_uint *counter, unsigned value)
{
    for (int64_t end = nanoseconds() + SPIN_NANOSECONDS; *counter == value;)
        if (nanoseconds() > end)
            return;
}

static void *work(void *unused)
{
    for (unsigned seen = 0;;) {
        spin_briefly_while(&pool.openings, seen);
        pthread_mutex_lock(&pool.lock);
        while (pool.openings == seen)
            pthread_cond_wait(&pool.opened, &pool.lock);
        seen = pool.openings;
        Loop *loop = pool.open && pool.open->seats-- > 0 ? pool.open : NULL;
        if (loop) {
            loop->working++;
            pthread_mutex_unlock(&pool.lock);
            take_runs(loop);
            pthread_mutex_lock(&pool.lock);
            if (--loop->working == 0)
                pthread_cond_broadcast(&pool.finished);
        }
        pthread_mutex_unlock(&pool.lock);
    }
    return unused;
}

static void forget_workers(void)
{
    pool = (Pool)EMPTY_POOL;
}

static void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_workers);
}

// A worker that cannot be had is done without. None takes a signal that is meant for the process.
static void hire(int wanted)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_for_forks);
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    for (pthread_t worker; pool.workers < wanted; pool.workers++)
        if (pthread_create(&worker, &attributes, work, NULL) != 0)
            break;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void open_loop(Loop *loop)
{
    pthread_mutex_lock(&pool.lock);
    if (pool.workers < loop->seats)
        hire(loop->seats);
    pool.open = loop;
    pool.openings++;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(&pool.opened);
}

static void close_loop(Loop *loop)
{
    unsigned working = loop->working;
    if (working)
        spin_briefly_while(&loop->working, working);
    pthread_mutex_lock(&pool.lock);
    if (pool.open == loop)
        pool.open = NULL;
    while (loop->working)
        pthread_cond_wait(&pool.finished, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
}

void parallel_for(int threads, int64_t count, int64_t grain, RangeTask task, void *context)
{
    Loop loop = {task, context, count, grain, (int)MIN(threads - 1, (count - 1) / grain)};
    bool is_shared = loop.seats > 0;
    if (is_shared)
        open_loop(&loop);
    take_runs(&loop);
    if (is_shared)
        close_loop(&loop);
}

int parallel_core_count(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return CPU_COUNT(&allowed);
    return (int)MAX(1, sysconf(_SC_NPROCESSORS_ONLN));
}
