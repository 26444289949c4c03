// The reports on a folder of dumps: a line for each pass, or the events of one value.
#pragma once

#include "judge/history/trail.h"
#include "report/equivalence.h"

typedef struct HistoryReport {
    const History *history;
    const Trail *trail; // NULL unless a value was followed
} HistoryReport;

// The first two give a page each step while its models are in memory.
void document_note_numbers(Document *document, const History *history, const Step *step,
                           const EquivalenceReport *report);
void document_note_step(Document *document, const History *history, const Step *step,
                        const Model *model, const GraphDiff *diff);
// `verdict` is what put_equivalence said of the gravest step, or NULL.
void document_of_history(Document *document, const HistoryReport *report, const char *verdict);
void json_of_history(Document *document, const HistoryReport *report);

// What is kept first, when not all fits.
typedef enum Rank { RANK_GAP, RANK_CHANGE, RANK_CONTEXT, RANK_COUNT } Rank;

typedef struct HistoryLine {
    const Step *step;
    const Event *event; // NULL in the line of the step itself
    Rank rank;
    size_t level; // from which it shows, counted from 1
} HistoryLine;

typedef VEC(HistoryLine) HistoryLines;

// The steps; or with a trail, its events and the steps that could not be compared in full.
HistoryLines history_lines(Arena *arena, const HistoryReport *report);
