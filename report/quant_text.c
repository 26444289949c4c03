// As text and as Markdown: a table for each class of tensor, with the worst in each format first.
#include "report/omissions.h"
#include "report/phrases.h"
#include "report/quant_report.h"

#include <stdlib.h>

enum { FIGURES = 6, FIGURE_WIDTH = 9, ROWS_ON_A_SCREEN = 28, ROWS_OF_AN_ASIDE = 3 };

static const char *const HEADINGS[FIGURES] = {"SNR dB",    "cosine",  "max diff",
                                              "mean diff", "clipped", "flushed"};

typedef struct Class {
    const char *noun, *clause;
    SubjectKind kind;
    bool is_factor;
} Class;

static const Class CLASSES[] = {
    {"tensor", "", SUBJECT_TENSOR},
    {"weight", " of matmuls and convolutions", SUBJECT_WEIGHT, true},
    {"activation", " that matmuls and convolutions read", SUBJECT_ACTIVATION, true},
    {"other weight", "", SUBJECT_WEIGHT},
    {"other activation", "", SUBJECT_ACTIVATION},
};

typedef struct SubjectLoss {
    const Subject *subject;
    const Loss *loss;
} SubjectLoss;

typedef VEC(SubjectLoss) Ranking;

typedef struct Printer {
    Text *out;
    const QuantReport *report;
    bool is_markdown;
    int format_width;
} Printer;

static int worst_first(const void *left, const void *right)
{
    const SubjectLoss *a = left, *b = right;
    int order = (a->loss->snr > b->loss->snr) - (a->loss->snr < b->loss->snr);
    return order ? order : (a->subject > b->subject) - (a->subject < b->subject);
}

static Ranking members_of(const QuantReport *report, const Class *class)
{
    Ranking entries = {0};
    EACH (subject, report->subjects)
        if (subject->kind == class->kind && subject->is_factor == class->is_factor)
            PUSH(report->arena, entries, ((SubjectLoss){subject}));
    return entries;
}

// Only a share that is exactly none or all reads so.
static const char *percentage(Arena *arena, double share)
{
    if (share == 0 || share == 1)
        return share ? "100%" : "0";
    return share < 1e-4     ? "<0.01%"
           : share > 0.9999 ? ">99.99%"
                            : arena_format(arena, "%.2f%%", 100 * share);
}

static void start_row(const Printer *p, const char *format, const char *const figures[FIGURES])
{
    text_format(p->out, "%s %-*s", p->is_markdown ? "|" : " ", p->format_width, format);
    for (int i = 0; i < FIGURES; i++)
        text_format(p->out, "%s %*s", p->is_markdown ? " |" : "", FIGURE_WIDTH, figures[i]);
    text_add(p->out, p->is_markdown ? " | " : "  ");
}

static void end_row(const Printer *p)
{
    text_add(p->out, p->is_markdown ? " |\n" : "\n");
}

static void put_subject(const Printer *p, const Subject *subject, const QuantFormat *format)
{
    Type type = data_type(subject->data);
    BlockAxes axes = subject->axes;
    void (*put_name)(Text *, const char *) =
        p->is_markdown ? put_markdown_cell : text_add_printable;
    put_name(p->out, subject->label);
    text_add_char(p->out, ' ');
    type_print(p->out, NULL, &type);
    if (format->block != BLOCK_IS_TENSOR && axes.from < type.shape.rank - 1)
        text_format(p->out, " along %d%s", axes.from, axes.to > axes.from + 1 ? ":" : "");
    // An exporter may call a weight onnx::MatMul_799.
    if (subject->kind == SUBJECT_WEIGHT && subject->module &&
        !strstr(subject->label, subject->module)) {
        text_add(p->out, " in ");
        put_name(p->out, subject->module);
    }
}

static void start_entry(const Printer *p, const char *format, SubjectLoss entry)
{
    Arena *arena = p->report->arena;
    const Loss *loss = entry.loss;
    start_row(
        p, format,
        (const char *[]){loss->max_abs == 0 ? "exact" : arena_format(arena, "%.1f", loss->snr),
                         arena_format(arena, "%.6f", loss->cosine),
                         arena_format(arena, "%.3g", loss->max_abs),
                         arena_format(arena, "%.3g", loss->mean_abs),
                         percentage(arena, share_of(entry.subject, loss->tally.clipped)),
                         percentage(arena, share_of(entry.subject, loss->tally.flushed))});
}

// If they need more than `rows`, the last of those is the median's.
static void put_ranking(const Printer *p, Ranking entries, const QuantFormat *format, size_t rows)
{
    EACH (entry, entries)
        entry->loss = loss_of(p->report, entry->subject, format);
    qsort(entries.items, entries.count, sizeof *entries.items, worst_first);
    size_t shown = entries.count <= rows ? entries.count : MAX(rows, 2) - 1;
    for (size_t i = 0; i < shown; i++) {
        start_entry(p, i ? "" : format->name, entries.items[i]);
        put_subject(p, entries.items[i].subject, format);
        end_row(p);
    }
    if (shown < entries.count && rows > 1) {
        start_entry(p, "", entries.items[(entries.count - 1) / 2]);
        text_add(p->out, "(the median)");
        end_row(p);
    }
}

static void put_table(const Printer *p, const Class *class, Ranking entries, size_t rows)
{
    bool colored = p->report->colored && !p->is_markdown;
    text_add(p->out, p->out->length ? "\n" : "");
    put_color_start(p->out, colored, BOLD);
    put_count(p->out, (int64_t)entries.count, class->noun);
    text_format(p->out, "%s%s", class->clause, entries.count > 1 ? ", worst first" : "");
    put_color_end(p->out, colored, BOLD);
    text_add(p->out, p->is_markdown ? "\n\n" : "\n");
    start_row(p, "format", HEADINGS);
    text_add(p->out, "name");
    end_row(p);
    text_add(p->out, p->is_markdown ? "|---|--:|--:|--:|--:|--:|--:|---|\n" : "");
    EACH (format, p->report->formats)
        put_ranking(p, entries, format,
                    p->report->quiet ? 1 : MAX(rows / p->report->formats.count, 1));
}

static void put_notes(const Printer *p)
{
    const QuantReport *report = p->report;
    int64_t non_finite = 0;
    EACH (subject, report->subjects)
        non_finite += loss_of(report, subject, report->formats.items)->tally.non_finite;
    text_add(p->out, p->out->length && (non_finite || report->skipped.count) ? "\n" : "");
    if (non_finite) {
        text_add(p->out, "Left as they are: ");
        put_count(p->out, non_finite, "NaN or infinite element");
        text_add(p->out, ".\n");
    }
    if (report->skipped.count) {
        text_add(p->out, "Skipped: ");
        put_count(p->out, (int64_t)report->skipped.count, "tensor");
        text_add(p->out, " with no f16, bf16, f32 or f64 elements.\n");
    }
}

// Where products read some of the tensors, those get most of the rows.
static void put_report(Printer p)
{
    Ranking members[COUNT_OF(CLASSES)];
    size_t tables = 0, factor_tables = 0;
    for (size_t i = 0; i < COUNT_OF(CLASSES); i++) {
        members[i] = members_of(p.report, &CLASSES[i]);
        tables += members[i].count > 0;
        factor_tables += members[i].count && CLASSES[i].is_factor;
    }
    p.format_width = (int)strlen("format");
    EACH (format, p.report->formats)
        p.format_width = MAX(p.format_width, (int)strlen(format->name));
    size_t asides = factor_tables ? tables - factor_tables : 0;
    for (size_t i = 0; i < COUNT_OF(CLASSES); i++)
        if (members[i].count)
            put_table(&p, &CLASSES[i], members[i],
                      asides && !CLASSES[i].is_factor
                          ? ROWS_OF_AN_ASIDE
                          : (ROWS_ON_A_SCREEN - asides * ROWS_OF_AN_ASIDE) /
                                MAX(tables - asides, 1));
    put_notes(&p);
}

void report_quant_text(Text *out, const QuantReport *report)
{
    put_report((Printer){out, report, false});
    put_omissions(out, &report->omissions, report->colored, SIZE_MAX);
}

void report_quant_markdown(Text *out, const QuantReport *report)
{
    put_report((Printer){out, report, true});
    if (!report->omissions.count)
        return;
    text_add(out, "\n```text\n");
    put_omissions(out, &report->omissions, false, SIZE_MAX);
    text_add(out, "```\n");
}
