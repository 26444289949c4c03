// All that `diff` says of two graphs: their numbers, if those were compared, and their structure.
#include "report/diff_report.h"

void report_whole_diff_json(Text *out, const GraphDiff *diff, const EquivalenceReport *numeric,
                            const DiffStyle *style)
{
    Arena scratch = {0};
    cJSON *document = report_diff_json(&scratch, diff, style);
    if (numeric)
        equivalence_add_json(document, numeric->found, !style->max_tokens);
    json_print(out, document, true);
    text_add_char(out, '\n');
    arena_free(&scratch);
}

void report_whole_diff(Text *out, const GraphDiff *diff, const EquivalenceReport *numeric,
                       const DiffStyle *style, bool is_markdown)
{
    if (numeric)
        equivalence_put(out, NULL, numeric,
                        (EquivalenceStyle){is_markdown, style->color, style->summary_only});
    // Across dialects every node differs, which says nothing.
    if (!numeric || diff->a->dialect == diff->b->dialect)
        (is_markdown ? report_diff_markdown : report_diff_text)(out, diff, style);
}
