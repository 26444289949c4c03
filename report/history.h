// The reports on a folder of dumps: a line for each pass, or the events of one value.
#pragma once

#include "judge/history/trail.h"

typedef struct HistoryReport {
    const History *history;
    const Trail *trail; // NULL unless a value was followed
    bool color;
    bool summary_only;
    int64_t max_tokens;  // 0 for no limit
    const char *command; // shows what a limit leaves out
    size_t title_width;  // the text report sets it
} HistoryReport;

void report_history_text(Text *out, const HistoryReport *report);
void report_history_markdown(Text *out, const HistoryReport *report);
void report_history_json(Text *out, const HistoryReport *report);

// history_layout.c: what the formats share.

typedef struct HistoryFormat {
    void (*put_step)(Text *out, const HistoryReport *report, const Step *step);
    void (*put_event)(Text *out, const HistoryReport *report, const Event *event);
    void (*put_code)(Text *out, const char *string); // a name or a command
    const char *paragraph;                           // what goes before a sentence
} HistoryFormat;

typedef struct HistoryEntry {
    const Step *step;
    const Event *event; // NULL in the entry of the step itself
    size_t place;       // a limit keeps those with the lowest
} HistoryEntry;

typedef VEC(HistoryEntry) HistoryEntries;

// The steps; or with a trail, its events and the steps that could not be compared in full.
HistoryEntries history_entries(Arena *arena, const HistoryReport *report);
// As many entries as the tokens allow, and then the summary.
void history_lay_out(Text *out, const HistoryReport *report, const HistoryFormat *format);
// "no change; 2 weights could not be compared (since 001_cse.irl)". It may quote a model.
void put_step_outcome(Text *out, const Step *step);
// "replaced by %y: 7 nodes became 1 onnx.Gelu". Likewise.
void put_event_outcome(Text *out, const Event *event);
