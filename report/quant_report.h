// The reports of `quant`.
#pragma once

#include "ir/base/omission.h"
#include "judge/compare/loss.h"
#include "passes/subjects.h"
#include "report/document.h"

typedef struct QuantReport {
    Arena *arena;
    QuantFormats formats;
    Subjects subjects;
    Loss *losses;        // for each subject, one for each format
    Subjects skipped;    // empty, absent, or of a dtype that cannot be quantised
    Omissions omissions; // of the tensors' folder
} QuantReport;

static inline Loss *loss_of(const QuantReport *report, const Subject *subject,
                            const QuantFormat *format)
{
    size_t row = (size_t)(subject - report->subjects.items);
    return &report->losses[row * report->formats.count + (size_t)(format - report->formats.items)];
}

// Of the subject's elements.
static inline double share_of(const Subject *subject, int64_t count)
{
    return (double)count / (double)shape_count(&subject->data->view.shape);
}

void document_of_quant(Document *document, const QuantReport *report);
void json_of_quant(Document *document, const QuantReport *report);
