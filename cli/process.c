// Keeps a journal of the files that the run has made, which a signal handler can read to remove
// them.
#define _DEFAULT_SOURCE // NOLINT: for MAP_ANONYMOUS

#include "cli/process.h"

#include "cli/cli.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { RESERVED_STACK = 512 << 10 };

typedef struct Created {
    struct Created *earlier;
    char path[];
} Created;

static Arena journal;
static Created *_Atomic latest;
static bool keeps_results;
static Backend unwatched;
static pthread_t main_thread;
static atomic_bool defers_interrupt, is_interrupted;

static void withdraw(const char *path)
{
    size_t length = strlen(path);
    for (Created *created = latest; created; created = created->earlier)
        if (starts_with(created->path, path) && strchr("/", created->path[length]))
            created->path[0] = '\0';
}

static void note_creation(const char *path, Creation kind)
{
    if (kind == CREATION_WITHDRAWN)
        withdraw(path);
    if (kind == CREATION_WITHDRAWN || (kind == CREATION_RESULT && keeps_results))
        return;
    size_t size = strlen(path) + 1;
    Created *created = arena_alloc(&journal, 1, sizeof *created + size);
    memcpy(created->path, path, size);
    created->earlier = latest;
    latest = created;
}

// From here down to `handle`, all may run in a signal handler: no allocation, and no stdio.

static void remove_created(void)
{
    for (const Created *created = latest; created; created = created->earlier)
        if (unlink(created->path) != 0)
            rmdir(created->path);
}

static void say(const char *text)
{
    ssize_t written = write(STDERR_FILENO, text, strlen(text));
    (void)written;
}

static _Noreturn void fail(const char *place, const char *cause)
{
    static atomic_flag is_failing = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&is_failing)) // threads fail together, and one speaks
        pause();
    remove_created();
    say("irlens: error: ");
    say(place);
    say(place[0] ? ": " : "");
    say(cause);
    say("\n");
    _exit(EXIT_ERROR);
}

static _Noreturn void end_by(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    _exit(128 + number); // a container's first process is immune
}

static void on_stop(int number)
{
    if (!pthread_equal(pthread_self(), main_thread)) {
        pthread_kill(main_thread, number); // else it could make a file while we remove them
    } else if (number != SIGINT || !defers_interrupt || atomic_exchange(&is_interrupted, true)) {
        remove_created();
        end_by(number);
    }
}

static bool read_line(int descriptor, char *line, size_t size)
{
    size_t length = 0;
    for (char c = 0; read(descriptor, &c, 1) == 1 && c != '\n';)
        if (length + 1 < size)
            line[length++] = (char)((unsigned char)c < ' ' ? '?' : c);
    line[length] = '\0';
    return length > 0;
}

static uintptr_t take_hex(const char **text)
{
    uintptr_t value = 0;
    for (char c; (c = *(*text)++) && strchr("0123456789abcdef", c);)
        value = value * 16 + (uintptr_t)(c <= '9' ? c - '0' : c - 'a' + 10);
    return value;
}

static const char *file_mapped_at(uintptr_t address, char *line, size_t size)
{
    int maps = open("/proc/self/maps", O_RDONLY); // "start-end ... /path"; closed by our end
    while (read_line(maps, line, size)) {
        const char *rest = line;
        uintptr_t start = take_hex(&rest), end = take_hex(&rest);
        if (start <= address && address < end && strchr(rest, '/'))
            return strchr(rest, '/');
    }
    return "an input";
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (info->si_code != BUS_ADRERR) {
        remove_created();
        end_by(number);
    }
    char line[PATH_MAX] = "";
    fail(file_mapped_at((uintptr_t)info->si_addr, line, sizeof line),
         "it was cut short, or its disk failed, while it was being read");
}

// The write then fails, and is reported. Unlike SIG_IGN, this is not handed down to a child.
static void on_failed_write(int number)
{
    (void)number;
}

static void handle(int number, void (*handler)(int))
{
    struct sigaction before, action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    if (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN) // as by nohup
        sigaction(number, &action, NULL);
}

static void on_lack_of_memory(void)
{
    fail("", "there is not enough memory");
}

static void *allocate_tensor(const Backend *backend, size_t size)
{
    void *memory = unwatched.allocate(backend, size);
    if (!memory && size / (size_t)sysconf(_SC_PAGESIZE) < (size_t)sysconf(_SC_PHYS_PAGES))
        on_lack_of_memory();
    return memory;
}

// The host's kernels fail only for lack of room to work in.
static bool launch(const Backend *backend, Kernel kernel, const void *args, int64_t items)
{
    if (!unwatched.launch(backend, kernel, args, items))
        on_lack_of_memory();
    return true;
}

static __attribute__((noinline)) char grow_stack(void)
{
    volatile char room[RESERVED_STACK];
    room[0] = 0;
    return room[0];
}

// A stack that must grow once the address space is spent is a crash, with no error to report.
static void reserve_stack(void)
{
    struct rlimit stack;
    if (getrlimit(RLIMIT_STACK, &stack) != 0 || stack.rlim_cur / 2 < RESERVED_STACK)
        return;
    void *trial = mmap(NULL, RESERVED_STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (trial == MAP_FAILED)
        on_lack_of_memory();
    munmap(trial, RESERVED_STACK);
    grow_stack();
}

void process_start(void)
{
    reserve_stack();
    main_thread = pthread_self();
    memory_on_exhaustion(on_lack_of_memory);
    file_on_creation(note_creation);
    handle(SIGINT, on_stop);
    handle(SIGTERM, on_stop);
    handle(SIGHUP, on_stop);
    handle(SIGPIPE, on_failed_write);
    handle(SIGXFSZ, on_failed_write);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              NULL);
}

int process_finish(int code)
{
    if (code == EXIT_ERROR)
        remove_created();
    latest = NULL;
    arena_free(&journal);
    if (is_interrupted)
        end_by(SIGINT);
    return code;
}

void process_watch_memory(Backend *host)
{
    unwatched = *host;
    host->launch = launch;
    host->allocate = allocate_tensor;
}

void process_keep_results(bool keep)
{
    keeps_results = keep;
}

void process_defer_interrupt(void)
{
    defers_interrupt = true;
}

bool process_is_interrupted(void)
{
    return is_interrupted;
}
