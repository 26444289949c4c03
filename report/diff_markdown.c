// A diff for a pull request. All that the models spell stays inside a code block.
#include "report/diff_report.h"

void report_diff_markdown(Text *out, const GraphDiff *diff, const DiffStyle *style)
{
    text_add(out, "**");
    put_diff_headline(out, diff);
    text_add(out, "**\n");
    if (style->summary_only || !(diff->changes.count || diff->uncompared.count))
        return;
    DiffStyle plain = *style;
    plain.color = false;
    text_add(out, "\n```diff\n");
    put_diff_body(out, diff, &plain);
    text_add(out, "```\n");
}
