#include "cli/progress.h"

#include "cli/process.h"
#include "ir/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define FIRST_LINE_AFTER 1.0 // seconds
#define BETWEEN_LINES 0.25
#define LEAST_SHARE_FOR_AN_ESTIMATE 0.002
#define ERASE_LINE "\r\033[K"

static bool is_on_screen;

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void show(const Progress *progress, double share_of_step)
{
    double share = ((double)progress->step + share_of_step) / (double)progress->steps;
    fprintf(stderr, ERASE_LINE "%s: %.0f%%", progress->title, floor(100 * share));
    if (share >= LEAST_SHARE_FOR_AN_ESTIMATE) {
        double left = (seconds() - progress->started) * (1 - share) / share;
        fprintf(stderr, ", about %.0f %s left", ceil(left < 90 ? left : left / 60),
                left < 90 ? "s" : "min");
    }
    if (progress->reports_when_interrupted)
        fputs(" (Ctrl-C gives the findings so far)", stderr);
    is_on_screen = true;
}

static bool may_go_on(void *context, double (*share_done)(void *), void *walk)
{
    Progress *progress = context;
    if (progress->reports_when_interrupted)
        process_defer_interrupt();
    if (progress->title && seconds() >= progress->next_line) {
        show(progress, share_done(walk));
        progress->next_line = seconds() + BETWEEN_LINES;
    }
    return !process_is_interrupted();
}

Watcher progress_start(Progress *progress, const char *title, bool quiet)
{
    bool is_seen = !quiet && isatty(STDERR_FILENO) && !same(getenv("TERM"), "dumb");
    progress->title = is_seen ? title : NULL;
    progress->started = seconds();
    progress->next_line = progress->started + FIRST_LINE_AFTER;
    progress_step(progress, 0, 1);
    return (Watcher){may_go_on, progress};
}

void progress_step(Progress *progress, size_t step, size_t steps)
{
    progress->step = step;
    progress->steps = steps;
}

void progress_erase(void)
{
    if (is_on_screen)
        fputs(ERASE_LINE, stderr);
    is_on_screen = false;
}
