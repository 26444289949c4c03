// Each call runs on a new thread. So it has a stack of a known size, and a locale and a
// floating-point mode that are neither taken from the caller nor left behind for it. The threads of
// parallel loops inherit that mode.
#include "api/library/call.h"

#include "ir/base/readings.h"
#include "runtime/cpu/cpu.h"

#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>

enum { STACK_SIZE = 16 << 20 };

static const char NO_MEMORY[] = "there is not enough memory";

_Static_assert((int)IRLENS_OK == EXIT_CLEAN && (int)IRLENS_FINDINGS == EXIT_FINDINGS &&
                   (int)IRLENS_ERROR == EXIT_ERROR && (int)IRLENS_INCOMPLETE == EXIT_INCOMPLETE,
               "a status is an exit code");

typedef struct Worker {
    irlens_context *context;
    Work work;
    void *arguments;
    Invocation call;
    Readings readings;
    ExitCode code;
    jmp_buf way_out;
} Worker;

static _Thread_local Worker *own_worker;

static void abandon_work(void)
{
    if (own_worker)
        longjmp(own_worker->way_out, 1);
}

__attribute__((constructor)) static void survive_lack_of_memory(void)
{
    memory_on_exhaustion(abandon_work);
}

static void keep_warning(void *warnings, const char *text)
{
    text_add_printable(warnings, text);
    text_add_char(warnings, '\n');
}

static bool apply_options(Invocation *call, irlens_context *context)
{
    call->device.kind =
        DEVICE_KIND_CPU; // a GPU is the host's own, until it says that we may use it
    EACH (option, context->options.given) {
        const char *words[] = {option->flag->name, option->value};
        if (!call->command || !command_takes(call->command, words[0]))
            continue;
        if (!flag_set(call, option->flag, option->value))
            return FAIL_AT(&call->error, "%s", words[0] + strspn(words[0], "-"));
        note_question(call, words, words + (option->value ? 2 : 1));
    }
    call->cpu = cpu_backend((int)call->threads);
    call->warnings = (Warnings){call->quiet ? NULL : keep_warning, &context->warnings};
    return true;
}

static void do_work(Worker *w)
{
    if (setjmp(w->way_out)) {
        w->context->breakdown = NO_MEMORY;
        return;
    }
    own_worker = w;
    readings_note_in(&w->readings);
    w->code = apply_options(&w->call, w->context) ? w->work(&w->call, w->arguments) : EXIT_ERROR;
    Error change = {0};
    if (!readings_hold(&change)) {
        w->call.error = change;
        w->code = EXIT_ERROR;
    }
    const char *mismatch = w->call.error.failed ? NULL : w->call.mismatch;
    text_add_printable(&w->context->error, mismatch ? mismatch : w->call.error.text);
}

static void *work_apart(void *worker)
{
    Worker *w = worker;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) {
        w->context->breakdown = NO_MEMORY;
        return NULL;
    }
    uselocale(plain);
    fesetenv(FE_DFL_ENV); // runtimes often flush subnormals to zero
    do_work(w);
    readings_note_in(NULL);
    invocation_free(&w->call);
    arena_free(&w->readings.arena);
    freelocale(uselocale(LC_GLOBAL_LOCALE));
    return NULL;
}

static bool run_to_its_end(Worker *worker)
{
    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation); // `worker` is on our stack
    bool ran = pthread_attr_setstacksize(&attributes, STACK_SIZE) == 0 &&
               pthread_create(&thread, &attributes, work_apart, worker) == 0 &&
               pthread_join(thread, NULL) == 0;
    pthread_setcancelstate(cancellation, &cancellation);
    pthread_attr_destroy(&attributes);
    return ran;
}

irlens_status call_run(irlens_context *context, const Command *command, Work work, void *arguments)
{
    if (!context)
        return IRLENS_ERROR;
    // An argument may be one of the last call's messages.
    irlens_context last = *context;
    *context = (irlens_context){last.options};
    Worker worker = {context, work, arguments, .call = {.command = command}};
    if (!run_to_its_end(&worker))
        context->breakdown = "a thread cannot be started";
    text_free(&last.warnings);
    text_free(&last.error);
    return context->breakdown ? IRLENS_ERROR : (irlens_status)worker.code;
}

bool call_needs(Invocation *call, const void *argument, const char *name)
{
    return argument || FAIL(&call->error, "the argument '%s' is NULL", name);
}
