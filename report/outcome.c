// The exit code that each kind of result earns. A finding outranks a gap, which only the user
// excuses.
#include "report/outcome.h"

ExitCode worse_exit_code(ExitCode a, ExitCode b)
{
    static const int GRAVITY[] = {[EXIT_INCOMPLETE] = 1, [EXIT_FINDINGS] = 2, [EXIT_ERROR] = 3};
    return GRAVITY[a] > GRAVITY[b] ? a : b;
}

ExitCode exit_code_of_check(const CheckReport *report, bool allow_partial)
{
    if (report_has_findings(report))
        return EXIT_FINDINGS;
    return report->mismatch || (report_has_gaps(report) && !allow_partial) ? EXIT_INCOMPLETE
                                                                           : EXIT_CLEAN;
}

ExitCode exit_code_of_diff(const GraphDiff *diff, bool allow_partial)
{
    return diff->changes.count                        ? EXIT_FINDINGS
           : diff->uncompared.count && !allow_partial ? EXIT_INCOMPLETE
                                                      : EXIT_CLEAN;
}

ExitCode exit_code_of_equivalence(const Equivalence *found, bool allow_partial)
{
    return equivalence_first_finding(found)            ? EXIT_FINDINGS
           : equivalence_holds(found) || allow_partial ? EXIT_CLEAN
                                                       : EXIT_INCOMPLETE;
}

size_t worst_step(const CheckReports *reports, bool allow_partial)
{
    size_t worst = 0;
    for (size_t i = 1; i < reports->count; i++) {
        ExitCode so_far = exit_code_of_check(&reports->items[worst], allow_partial),
                 own = exit_code_of_check(&reports->items[i], allow_partial);
        if (worse_exit_code(so_far, own) != so_far)
            worst = i;
    }
    return worst;
}

const char *first_mismatch(Arena *arena, const CheckReports *reports)
{
    EACH (report, *reports)
        if (report->mismatch)
            return reports->count == 1 ? report->mismatch
                                       : arena_format(arena, "%s %lld of %s", series_noun(report),
                                                      (long long)report->step, report->mismatch);
    return NULL;
}
