// A line on the terminal that says how far long work has got, and stopping that work by Ctrl-C.
#include "cli/cli.h"
#include "cli/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define FIRST_LINE_AFTER 1.0 // seconds
#define BETWEEN_LINES 0.25
#define LEAST_SHARE_FOR_AN_ESTIMATE 0.002
#define ERASE_LINE "\r\033[K"

static bool is_wanted, is_on_screen;
static double started, next_line; // in seconds; 0 until the work first asks

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void show(const Invocation *call, double share_of_step)
{
    const Progress *progress = &call->progress;
    double share = ((double)progress->step + share_of_step) / (double)MAX(1, progress->steps);
    fprintf(stderr, ERASE_LINE "%s: %.0f%%", call->command->name, floor(100 * share));
    if (share >= LEAST_SHARE_FOR_AN_ESTIMATE) {
        double left = (seconds() - started) * (1 - share) / share;
        fprintf(stderr, ", about %.0f %s left", ceil(left < 90 ? left : left / 60),
                left < 90 ? "s" : "min");
    }
    if (progress->reports_when_interrupted)
        fputs(" (Ctrl-C gives the findings so far)", stderr);
    is_on_screen = true;
}

static bool may_go_on(void *context, double (*share_done)(void *), void *walk)
{
    const Invocation *call = context;
    if (call->progress.reports_when_interrupted)
        process_defer_interrupt();
    if (is_wanted && started == 0) {
        started = seconds();
        next_line = started + FIRST_LINE_AFTER;
    }
    if (is_wanted && seconds() >= next_line) {
        show(call, share_done(walk));
        next_line = seconds() + BETWEEN_LINES;
    }
    return !process_is_interrupted();
}

Watcher progress_watcher(Invocation *call)
{
    is_wanted = !call->quiet && isatty(STDERR_FILENO) && !same(getenv("TERM"), "dumb");
    return (Watcher){may_go_on, call};
}

void progress_erase(void)
{
    if (is_on_screen)
        fputs(ERASE_LINE, stderr);
    is_on_screen = false;
}
