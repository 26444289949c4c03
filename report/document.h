// What a report says, apart from its format: a list of entries, each of which passed, failed or was
// not checked. `check`, `diff` and `compare` each fill one. What is worth saying is chosen there,
// once, and a writer for each format only lays it out: no writer looks at a Judgement or a pair.
//
// Every string in it is printable, and lives in its arena.
#pragma once

#include "report/compare_report.h"
#include "report/equivalence.h"
#include "report/history.h"
#include "report/phrases.h"
#include "report/report.h"

enum {
    MOST_PORTRAITS = 100,
    MEASURES = 2,
    MOST_URGENT = 2,
    VERDICT_WIDTH = sizeof "unchecked" - 1
};

// Gravest first.
typedef enum Tone {
    TONE_FINDING,
    TONE_CHANGE,
    TONE_GAP,     // it should have been judged, and was not
    TONE_NEUTRAL, // there was nothing to judge
    TONE_OK,
    TONE_COUNT
} Tone;

// What an entry is about. A terminal has a form for each.
typedef enum Topic {
    TOPIC_RESULT,
    TOPIC_OMISSION, // something that an input lacks
    TOPIC_STRAY,    // a tensor that the reference lacks
    TOPIC_MISSING   // one that only the reference has
} Topic;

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
    Topic topic;
    const char *details;
    const char *extent; // one line: where among the nodes before it the fault may lie
    const char *advice; // what to capture next, or the tolerance that would pass
    const char *cause_class, *cause;
    Precision precision; // the one that would accept it, if one would
    const Site *site;
    const char *next;  // a command to run
    const char *group; // entries with the same one are shown together
    RowNumbers rows;   // those that it is about, ending with its own
    VEC(Hunk) hunks;
    const Portrait *portrait;
    // In place of the listing, the heatmap and the charts, which a terminal has no room for.
    const char *heading;   // its node, and on a second line its type and place
    Lines suspects;        // the names of the values that `extent` counts
    Lines span;            // the node of each value in its span, or NULL for a weight
    const char *figures;   // its row in a table, or NULL if it should have none
    const char *histogram; // drawn in lines
    bool is_carried;       // it is an input held against the step before, and its heading says all
    int urgency;           // where not all findings fit, those with the most go first
} Entry;

typedef struct Tally {
    const char *verdict;
    Tone tone;
    size_t count;
} Tally;

typedef VEC(Tally) Tallies;

// What a terminal shows around the entries. Its notes are whole lines, with their indents.
typedef struct Overview {
    size_t step;           // of a check, the one whose entries are shown
    const Entry *foremost; // of a comparison, the pair that is shown in full
    size_t size;           // no list of the report is longer
    // The summary line. There is none if `total` is NULL, as the step could not be judged.
    const char *total; // "12 values"
    Tallies tallies;   // in the order of their verdicts
    const char *remarks;
    const char *gaps; // they end it, if nothing else tells of them
    const char *notes, *closing;
    const char *lead, *columns, *stray_notes; // what goes before the foremost, the rows, the strays
    const char *series_notes, *series_summary; // NULL unless a check has several steps
} Overview;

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
    Overview overview;
    Listing listing;
    bool lists_all;    // even the entries that passed are worth a look
    bool changes_pass; // the numbers decide
    bool gaps_pass;    // --allow-partial has excused them
} Document;

typedef VEC(const Entry *) Group;
typedef VEC(Group *) Groups;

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
// Those of `entries` that share a `group` together, in the order of each group's first.
void group_entries(Arena *arena, Group entries, Groups *groups);
// Those of one topic, in one step or, for SIZE_MAX, in all.
Group document_entries(Arena *arena, const Document *document, Topic topic, size_t step);
// The entries that call for a look, gravest first.
Groups document_groups(Arena *arena, const Document *document);
// How many entries have each verdict, gravest first.
Tallies document_tallies(Arena *arena, const Document *document);
// Adds to the overview's, unless `count` is 0.
void document_add_tally(Document *document, const char *verdict, Tone tone, size_t count);
// Its cause with the flag that would accept it, or NULL.
const char *entry_cause_in_full(Arena *arena, const Entry *entry);
// " (step 3)", if there are several.
void put_step_of(Text *out, const Document *document, const Entry *entry);
// Its details, extent and advice, as plain lines, each after `indent`.
void put_entry_details(Text *out, const Entry *entry, const char *indent);
// As plain lines, each after `indent`.
void put_entry_in_full(Text *out, const Document *document, const Entry *entry, const char *indent);
void document_free(Document *document);

// listing.c
void listing_fill(Listing *listing, const Model *model);
// Nothing, if the value is NULL or not in the main graph.
void entry_add_row(Document *document, Entry *entry, const Value *value);
// With no row, as the listing may be of another model.
Site *site_of(Arena *arena, const Model *model, const Value *value);

// How much of a comparison is put into words. For a small tensor that takes longer than comparing.
typedef enum Depth { DEPTH_FOREMOST, DEPTH_EVERY_PAIR, DEPTH_PICTURES } Depth;

// Each of these has a file of its own.
void document_of_check(Document *document, const CheckReports *reports, const ReportStyle *style);
void document_of_comparison(Document *document, const Comparison *comparison,
                            const CompareOptions *options, Depth depth);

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

typedef struct TextStyle {
    bool color;
    bool summary_only;
    bool every_entry;   // of a table: each in full, however long that is
    int64_t max_tokens; // 0 for a screenful
} TextStyle;

void report_html(Text *out, const Document *document);
void report_junit(Text *out, const Document *document);
void report_markdown(Text *out, const Document *document, TextStyle style);
// Text has two layouts: a check's findings with the summary last, and a comparison's table.
void report_findings_text(Text *out, const Document *document, TextStyle style);
void report_table_text(Text *out, const Document *document, TextStyle style);
void report_table_markdown(Text *out, const Document *document, TextStyle style);

// Without a newline.
void put_table_summary(Text *out, const Document *document, bool color);

// text.c, for both layouts. `neutral` is the colour of TONE_NEUTRAL.
void put_toned(Text *out, bool colored, Color neutral, Tone tone, const char *verdict);
// ": 10 ok, 2 wrong".
void put_tallies(Text *out, bool colored, Color neutral, Tallies tallies);
void put_entry_cause(Text *out, const Entry *entry);
// As put_omissions does.
size_t put_omitted(Text *out, Group entries, bool colored, size_t most);
