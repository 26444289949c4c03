// What a report says, apart from its format: a list of entries, each of which passed, failed or was
// not checked. `check`, `diff` and `compare` each fill one, and HTML and JUnit are written from it.
//
// Every string in it is printable, and lives in its arena.
#pragma once

#include "report/compare_report.h"
#include "report/equivalence.h"
#include "report/history.h"
#include "report/report.h"

enum { MOST_PORTRAITS = 100, MEASURES = 2 };

// Gravest first.
typedef enum Tone {
    TONE_FINDING,
    TONE_CHANGE,
    TONE_GAP,     // it should have been judged, and was not
    TONE_NEUTRAL, // there was nothing to judge
    TONE_OK,
    TONE_COUNT
} Tone;

typedef VEC(const char *) Lines;
typedef VEC(size_t) RowNumbers;

// A line of the listing.
typedef struct Row {
    const char *text;
    const char *label, *op, *name, *place; // any may be NULL
    RowNumbers operands;
} Row;

typedef struct Listing {
    Arena arena;
    const char *title;
    VEC(Row) rows;
    size_t *row_of; // by value id, and counted from 1, so that 0 is none
} Listing;

// The same place in two graphs.
typedef struct Hunk {
    const char *title, *note; // either may be NULL
    Lines before, after;
} Hunk;

// The one node, of several, that a cause fits.
typedef struct Site {
    const char *label, *text, *place; // `place` may be NULL
    size_t row;                       // counted from 1; 0 if it is not in the listing
} Site;

// A value, a pair, a region, a change or a pass.
typedef struct Entry {
    Tone tone;
    const char *verdict, *name;
    size_t step;               // a place among the document's
    double measures[MEASURES]; // NaN if not measured
    // The rest is there where it applies.
    const char *label;   // what to call it, if not by its name
    const char *subject; // one line: its node, or its type
    const char *details;
    const char *cause_class, *cause;
    const Site *site;
    const char *next;  // a command to run
    const char *group; // entries with the same one are shown together
    RowNumbers rows;   // those that it is about, ending with its own
    VEC(Hunk) hunks;
    const Portrait *portrait;
} Entry;

typedef struct Measure {
    const char *name, *meaning; // NULL if there is no measure
    double limit;               // 0 if there is none
    double highest_limit;       // if some entries have a higher one
} Measure;

// Zero-initialise one to make it. It borrows a check's portraits.
typedef struct Document {
    Arena arena;
    const char *kind, *command, *headline;
    const char *notes;
    const char *unmarked; // what to call a row that no entry is about, or NULL
    VEC(int64_t) steps;   // the number of each; it may be empty if there is one
    Measure measures[MEASURES];
    VEC(Entry *) entries;
    Listing listing;
    bool lists_all;    // even the entries that passed are worth a look
    bool changes_pass; // the numbers decide
    bool gaps_pass;    // --allow-partial has excused them
} Document;

typedef VEC(const Entry *) Group;
typedef VEC(Group *) Groups;

typedef struct Tally {
    const char *verdict;
    Tone tone;
    size_t count;
} Tally;

typedef VEC(Tally) Tallies;

// document.c
Entry *document_add(Document *document, Tone tone, const char *verdict, const char *name);
// NULL stays NULL.
const char *printable(Arena *arena, const char *string);
// Takes whole lines from `text`, without their indent, and leaves it empty. NULL if it has none.
const char *printable_lines(Arena *arena, Text *text);
void entry_set_cause(Document *document, Entry *entry, const Cause *cause);
Tone tone_of_verdict(Verdict verdict);
// The gravest that counts, or TONE_NEUTRAL if nothing was judged.
Tone document_tone(const Document *document);
// "Failed", "Incomplete", ...
const char *document_status(const Document *document);
// The entries that call for a look, gravest first.
Groups document_groups(Arena *arena, const Document *document);
// How many entries have each verdict, gravest first.
Tallies document_tallies(Arena *arena, const Document *document);
// As plain lines, each after `indent`.
void put_entry_in_full(Text *out, const Document *document, const Entry *entry, const char *indent);
void document_free(Document *document);

// listing.c
void listing_fill(Listing *listing, const Model *model);
// Nothing, if the value is NULL or not in the main graph.
void entry_add_row(Document *document, Entry *entry, const Value *value);
// With no row, as the listing may be of another model.
Site *site_of(Arena *arena, const Model *model, const Value *value);

// Each of these has a file of its own.
void document_of_check(Document *document, const CheckReports *reports, const ReportStyle *style);
void document_of_comparison(Document *document, const Comparison *comparison,
                            const CompareStyle *style);

// document_diff.c. `numeric` may be NULL.
void document_of_diff(Document *document, const GraphDiff *diff, const EquivalenceReport *numeric);
void entry_add_change(Document *document, Entry *entry, const GraphDiff *diff,
                      const Change *change);
void entry_add_region(Document *document, Entry *entry, const EquivalenceReport *report,
                      const Region *region);

// document_history.c. The first two take each step while its models are in memory.
void document_note_numbers(Document *document, const History *history, const Step *step,
                           const EquivalenceReport *report);
void document_note_step(Document *document, const History *history, const Step *step,
                        const Model *model, const GraphDiff *diff);
void document_of_history(Document *document, const HistoryReport *report);

void report_html(Text *out, const Document *document);
void report_junit(Text *out, const Document *document);
void report_markdown(Text *out, const Document *document, bool summary_only, int64_t max_tokens);
