// What a report of `quant` says: a table for each class of tensor, with the worst in each format
// first.
#include "report/omissions.h"
#include "report/quant_report.h"

enum { ROWS_ON_A_SCREEN = 28, ROWS_OF_AN_ASIDE = 3 };

static const Columns COLUMNS = {
    {{2, 0, true}, {1, 9}, {1, 9}, {1, 9}, {1, 9}, {1, 9}, {1, 9}, {2, 0, true}}};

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

static int worst_first(const void *left, const void *right)
{
    const SubjectLoss *a = left, *b = right;
    int order = ORDER_OF(a->loss->snr, b->loss->snr);
    return order ? order : ORDER_OF(a->subject, b->subject);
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

static void put_subject(Text *out, const Subject *subject, const QuantFormat *format)
{
    Type type = data_type(subject->data);
    BlockAxes axes = subject->axes;
    put_marked(out, CODE, "%s", subject->label);
    text_add_char(out, ' ');
    type_print(out, NULL, &type);
    if (format->block != BLOCK_IS_TENSOR && axes.from < type.shape.rank - 1)
        put(out, " along %d%s", axes.from, axes.to > axes.from + 1 ? ":" : "");
    // An exporter may call a weight onnx::MatMul_799.
    if (subject->kind == SUBJECT_WEIGHT && subject->module &&
        !strstr(subject->label, subject->module)) {
        text_add(out, " in ");
        put_marked(out, CODE, "%s", subject->module);
    }
    text_add_char(out, '\n');
}

// All of a row but its name.
static void put_figures(Text *out, Arena *arena, const char *format, SubjectLoss entry)
{
    const Loss *loss = entry.loss;
    text_format(out, "%s\t%s\t%.6f\t%.3g\t%.3g\t%s\t%s\t", format,
                loss->max_abs == 0 ? "exact" : arena_format(arena, "%.1f", loss->snr), loss->cosine,
                loss->max_abs, loss->mean_abs,
                percentage(arena, share_of(entry.subject, loss->tally.clipped)),
                percentage(arena, share_of(entry.subject, loss->tally.flushed)));
}

// If they need more than `rows`, the last of those is the median's.
static void put_ranking(Text *out, const QuantReport *report, Ranking entries,
                        const QuantFormat *format, size_t rows)
{
    EACH (entry, entries)
        entry->loss = loss_of(report, entry->subject, format);
    SORT(entries, worst_first);
    size_t shown = entries.count <= rows ? entries.count : MAX(rows, 2) - 1;
    for (size_t i = 0; i < shown; i++) {
        put_figures(out, report->arena, i ? "" : format->name, entries.items[i]);
        put_subject(out, entries.items[i].subject, format);
    }
    if (shown < entries.count && rows > 1) {
        put_figures(out, report->arena, "", entries.items[(entries.count - 1) / 2]);
        text_add(out, "(the median)\n");
    }
}

static void put_table(Text *out, const QuantReport *report, const Class *class, Ranking entries,
                      size_t rows)
{
    text_add(out, out->length ? "\n" : "");
    put_marked(out, BOLD, "%s%s%s", counted(entries.count, class->noun), class->clause,
               entries.count > 1 ? ", worst first" : "");
    text_add(out, "\nformat\tSNR dB\tcosine\tmax diff\tmean diff\tclipped\tflushed\tname\n");
    EACH (format, report->formats)
        put_ranking(out, report, entries, format, MAX(rows / report->formats.count, 1));
}

static void put_notes(Text *out, const QuantReport *report)
{
    int64_t non_finite = 0;
    EACH (subject, report->subjects)
        non_finite += loss_of(report, subject, report->formats.items)->tally.non_finite;
    text_add(out, out->length && (non_finite || report->skipped.count) ? "\n" : "");
    if (non_finite)
        put_line(out, "Left as they are: %s.", counted(non_finite, "NaN or infinite element"));
    if (report->skipped.count)
        put_line(out, "Skipped: %s with no f16, bf16, f32 or f64 elements.",
                 counted(report->skipped.count, "tensor"));
}

// Where products read some of the tensors, those get most of the rows.
void document_of_quant(Document *document, const QuantReport *report)
{
    Ranking members[COUNT_OF(CLASSES)];
    size_t tables = 0, factor_tables = 0;
    for (size_t i = 0; i < COUNT_OF(CLASSES); i++) {
        members[i] = members_of(report, &CLASSES[i]);
        tables += members[i].count > 0;
        factor_tables += members[i].count && CLASSES[i].is_factor;
    }
    size_t asides = factor_tables ? tables - factor_tables : 0,
           share = (ROWS_ON_A_SCREEN - asides * ROWS_OF_AN_ASIDE) / MAX(tables - asides, 1);
    document->columns = COLUMNS;
    Text *out = document_add_block(document, (Block){BLOCK_PROSE});
    for (size_t i = 0; i < COUNT_OF(CLASSES); i++) {
        size_t rows = asides && !CLASSES[i].is_factor ? ROWS_OF_AN_ASIDE : share;
        if (members[i].count)
            put_table(out, report, &CLASSES[i], members[i], document->options.quiet ? 1 : rows);
    }
    put_notes(out, report);
    document_list_omissions(document, &report->omissions);
}
