// The report for a terminal: the answer first, and no more than fits a screen.
#include "ir/text/ir_text.h"
#include "report/carry.h"
#include "report/evidence.h"
#include "report/matching.h"
#include "report/omissions.h"
#include "report/phrases.h"
#include "report/report.h"
#include "report/tokens.h"

enum { MOST_FINDINGS = 4, MOST_REASONS = 4, MOST_NAMES = 3, FEWEST_FOR_A_PATTERN = 2 };

// How many of each a report shows.
typedef struct Room {
    size_t findings, reasons, names, span_nodes;
} Room;

typedef struct Writer {
    Text *out;
    const CheckReport *report;
    const ReportStyle *style;
    Room room;
    Room left_out;
    int64_t whole_tokens; // under a limit, those of the report with nothing left out
    bool suggested_extract;
    Map by_cause;
    Arena scratch;
} Writer;

static void put(Writer *w, const char *string)
{
    text_add(w->out, string);
}

static void put_verdict(Writer *w, Verdict verdict)
{
    Color color = verdict_is_finding(verdict) ? ALARM : verdict == VERDICT_OK ? GREEN : YELLOW;
    put_colored(w->out, w->style->color, color, verdict_name(verdict));
}

static void put_heading(Writer *w, const Judgement *j)
{
    const Node *node = j->value->producer;
    put_verdict(w, j->verdict);
    put(w, "  ");
    if (node)
        ir_print_node_brief(w->out, w->style->model, node);
    else
        text_format(w->out, "weight %%%s", j->value->label);
    put(w, "\n  '");
    text_add_printable(w->out, j->value->name);
    put(w, "'  ");
    type_print(w->out, NULL, &j->captured);
    if (node && node->scope && node->scope->class_name[0]) {
        put(w, "  in ");
        text_add_printable(w->out, node->scope->class_name);
    }
    if (node && node->line) {
        put(w, "  at ");
        text_add_printable(w->out, node->line);
    }
    put(w, "\n");
}

static void put_span(Writer *w, const Judgement *j)
{
    size_t others = j->span.count - 1;
    if (!others)
        return;
    if (j->cause.at == j->value) {
        put(w, "  the cause fits this node, and none of those before it that the capture lacks\n");
        return;
    }
    if (j->cause.at) {
        put(w, "  the cause fits one node before it, which the capture lacks:\n    ");
        ir_print_node_line(w->out, w->style->model, j->cause.at->producer);
        put(w, "\n");
        return;
    }
    put(w, "  the fault is here, or in one of ");
    put_count(w->out, (int64_t)others, "value");
    put(w, " before it that the capture lacks:");
    for (size_t i = others - MIN(others, MOST_NAMES); i < others; i++) {
        put(w, i + MOST_NAMES == others && i ? " ..., '" : " '");
        text_add_printable(w->out, j->span.items[i]->name);
        put(w, i + 1 < others ? "'," : "'\n");
    }
}

// The last of them, which are nearest to the finding.
static void put_span_nodes(Writer *w, const Judgement *j)
{
    size_t first = j->span.count - MIN(j->span.count, w->room.span_nodes);
    w->left_out.span_nodes += first;
    for (size_t i = first; i < j->span.count; i++) {
        const Node *node = j->span.items[i]->producer;
        if (!node || (i > first && node == j->span.items[i - 1]->producer))
            continue;
        put(w, "    ");
        ir_print_node_line(w->out, w->style->model, node);
        put(w, "\n");
    }
}

// Many values with one cause are one fact about the engine, and are said once.
static Precision common_precision(const CheckReport *report, size_t *count)
{
    size_t counts[PRECISION_COUNT] = {0};
    Precision commonest = PRECISION_DECLARED;
    EACH (j, report->values)
        if (j->cause.precision && ++counts[j->cause.precision] > counts[commonest])
            commonest = j->cause.precision;
    *count = counts[commonest];
    return *count >= FEWEST_FOR_A_PATTERN ? commonest : PRECISION_DECLARED;
}

// The earliest finding with the same cause, which speaks for the others.
static const Judgement *first_alike(Writer *w, const Judgement *j)
{
    if (!j->cause.kind || j->is_carried)
        return j;
    if (!map_get(&w->by_cause, j->cause.text))
        map_put(&w->scratch, &w->by_cause, j->cause.text, j);
    return map_get(&w->by_cause, j->cause.text);
}

static void put_alike(Writer *w, const Judgement *first)
{
    size_t count = 0;
    const CheckReport *report = w->report;
    for (const Judgement *j = first + 1; j < report->values.items + report->values.count; j++)
        if (verdict_is_finding(j->verdict) && first_alike(w, j) == first && count++ < MOST_NAMES)
            text_format(w->out, "%s%%%s", count > 1 ? ", " : "  the same cause: ", j->value->label);
    if (count > MOST_NAMES)
        text_format(w->out, " and %zu more", count - MOST_NAMES);
    put(w, count ? "\n" : "");
}

static void put_finding(Writer *w, const Judgement *j, bool suggests_flag)
{
    if (j->is_carried) {
        put_carried_finding(w->out, j, w->style->color);
        return;
    }
    put_heading(w, j);
    put_evidence(w->out, j);
    put_key(w->out, w->report, j);
    put_span(w, j);
    put_next(w->out, j);
    if (w->style->max_tokens && j->span.count > 1)
        put_span_nodes(w, j);
    put_cause(w->out, &j->cause);
    put_alike(w, j);
    if (j->cause.precision && suggests_flag)
        text_format(w->out, "  If that is meant, pass --precision %s.\n",
                    precision_name(j->cause.precision));
    w->suggested_extract = w->suggested_extract || put_extract_command(w->out, j, w->style);
}

// A screenful is in execution order. Under a limit, what is wrong goes before what is imprecise.
static int urgency(const Writer *w, const Judgement *j)
{
    return !w->style->max_tokens || j->verdict == VERDICT_WRONG ? 2
                                                                : j->verdict == VERDICT_OVERFLOW;
}

static void put_findings(Writer *w)
{
    size_t sharing = 0, seen = 0;
    Precision common = common_precision(w->report, &sharing);
    const Judgement *first_sharing = NULL;
    for (int wanted = 2; wanted >= 0; wanted--)
        EACH (j, w->report->values) {
            if (common && j->cause.precision == common)
                first_sharing = first_sharing ? first_sharing : j;
            else if (verdict_is_finding(j->verdict) && first_alike(w, j) == j &&
                     urgency(w, j) == wanted && seen++ < w->room.findings)
                put_finding(w, j, !common);
        }
    w->left_out.findings = seen - MIN(seen, w->room.findings);
    if (w->left_out.findings && !w->style->max_tokens)
        text_format(w->out, "and %zu more finding%s, which --format json lists\n",
                    w->left_out.findings, plural((int64_t)w->left_out.findings));
    if (first_sharing) {
        put_verdict(w, VERDICT_IMPRECISE);
        text_format(
            w->out,
            "  %zu values behave like %s, from %%%s on. If that is meant, pass --precision %s.\n",
            sharing, precision_name(common), first_sharing->value->label, precision_name(common));
        if (!w->suggested_extract)
            put_extract_command(w->out, first_sharing, w->style);
    }
}

typedef struct Reason {
    const Judgement *first;
    size_t count;
} Reason;

static void put_unchecked(Writer *w)
{
    Map by_text = {0};
    VEC(Reason *) reasons = {0};
    EACH (j, w->report->values) {
        if (!j->reason)
            continue;
        Reason *reason = map_get(&by_text, j->reason);
        if (!reason) {
            reason = arena_copy(&w->scratch, &(Reason){j, 0}, sizeof *reason);
            map_put(&w->scratch, &by_text, j->reason, reason);
            PUSH(&w->scratch, reasons, reason);
        }
        reason->count++;
    }
    for (size_t i = 0; i < MIN(reasons.count, w->room.reasons); i++) {
        const Reason *reason = reasons.items[i];
        put_verdict(w, VERDICT_UNCHECKED);
        text_format(w->out, "  %%%s", reason->first->value->label);
        if (reason->count > 1)
            text_format(w->out, " and %zu more", reason->count - 1);
        put(w, ": ");
        text_add_printable(w->out, reason->first->reason);
        put(w, "\n");
    }
    w->left_out.reasons =
        reasons.count - MIN(reasons.count, w->room.reasons) +
        put_omissions(w->out, &w->report->omissions, w->style->color, w->room.reasons);
    if (w->left_out.reasons && !w->style->max_tokens)
        put(w, "and more for other reasons, which --format json lists\n");
}

static void put_gaps(Writer *w)
{
    const CheckReport *report = w->report;
    size_t names = MIN(report->unmatched.count, w->room.names);
    w->left_out.names = report->unmatched.count - names;
    for (size_t i = 0; i < names; i++) {
        if (i == 0) {
            put(w, "unmatched  the model has no value for ");
            put_count(w->out, (int64_t)report->unmatched.count, "key");
        }
        put(w, i ? ", '" : ": '");
        text_add_printable(w->out, report->unmatched.items[i]);
        put(w, i + 1 == report->unmatched.count ? "'\n" : i + 1 == names ? "', ...\n" : "'");
    }
    if (report->nodes_uncovered) {
        put(w, "note  the capture says nothing of ");
        put_count(w->out, (int64_t)report->nodes_uncovered, "node");
        put(w, " on the way to the outputs");
        put_uncovered_modules(w->out, report);
        put(w, "\n");
    }
    put_asked_for_nan(w->out, report);
}

static void put_summary(Writer *w)
{
    const char *separator = ": ";
    put_count(w->out, (int64_t)w->report->values.count, "value");
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        if (w->report->counts[verdict]) {
            put(w, separator);
            text_add_count(w->out, (int64_t)w->report->counts[verdict]);
            put(w, " ");
            put_verdict(w, verdict);
            separator = ", ";
        }
    double coarsest = 0;
    size_t ruled = 0;
    EACH (j, w->report->values) {
        coarsest =
            j->verdict == VERDICT_OK && !j->ruling ? fmax(coarsest, j->resolution) : coarsest;
        ruled += j->ruling != NULL;
    }
    if (w->report->counts[VERDICT_OK] == w->report->values.count && coarsest > 0)
        text_format(w->out, " (coarsest resolution %.2g)", coarsest);
    if (ruled)
        text_format(w->out, "; %zu judged by your tolerance", ruled);
    if (w->style->summary_only && w->report->nodes_uncovered) {
        put(w, "; ");
        put_count(w->out, (int64_t)w->report->nodes_uncovered, "node");
        put(w, " uncovered");
    }
    if (w->style->summary_only)
        put_omissions_briefly(w->out, &w->report->omissions);
    put(w, "\n");
}

static void put_left_out(Writer *w)
{
    const Room *left = &w->left_out;
    const size_t counts[] = {left->findings, left->reasons, left->names, left->span_nodes};
    static const char *const NOUNS[] = {"finding", "unchecked group", "unmatched key", "span line"};
    bool any = false;
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        if (counts[i]) {
            put(w, any ? ", " : "left out: ");
            put_count(w->out, (int64_t)counts[i], NOUNS[i]);
            any = true;
        }
    if (any)
        text_format(w->out, ". All: %s --max-tokens %lld\n", w->style->command,
                    (long long)w->whole_tokens);
}

static void put_report(Writer *w)
{
    if (!w->style->summary_only) {
        put_findings(w);
        put_unchecked(w);
        put_gaps(w);
        put_matching(w->out, w->report);
        put_drift(w->out, w->report);
        if (w->style->max_tokens)
            put_left_out(w);
        put_device(w->out, w->report);
    }
    put_summary(w);
    arena_free(&w->scratch);
}

// A span's lines come only once a screenful of findings has room.
static void put_report_at_level(void *context, Text *out, size_t level)
{
    Writer w = *(const Writer *)context;
    w.out = out;
    w.room = (Room){level, level, level, 2 * (level - MIN(level, MOST_FINDINGS))};
    put_report(&w);
}

void report_check_text(Text *out, const CheckReport *report, const ReportStyle *style)
{
    if (report->mismatch)
        return;
    Writer w = {out, report, style, {MOST_FINDINGS, MOST_REASONS, MOST_NAMES}};
    if (!style->max_tokens) {
        put_report(&w);
        return;
    }
    size_t most = MOST_FINDINGS + style->model->value_count + report->unmatched.count +
                  report->omissions.count;
    Text whole = {0};
    put_report_at_level(&w, &whole, most);
    // With some to spare, since colour and the device's name count too.
    w.whole_tokens = 2 * estimate_tokens(whole.chars, whole.length);
    text_free(&whole);
    fit_to_tokens(out, style->max_tokens, most, put_report_at_level, &w);
}
