// What a report says, apart from its format. Each command fills one Document, and chooses there,
// once, what is worth saying. A writer for each format lays that out, and knows no command.
//
// A document has entries and blocks. An entry is a thing that passed, failed or was not checked: a
// page and a JUnit file have them all. Blocks are what is said of those in a screenful, in order:
// text and Markdown have the blocks that there is room for. It carries its JSON as a tree,
// whose keys are each command's own.
//
// Every string in it is printable, but for the marks in blocks, and lives as long as it does.
#pragma once

#include "judge/check/check.h"
#include "report/phrases.h"
#include "report/tokens.h"

enum { MOST_PORTRAITS = 100, MEASURES = 2, MOST_NOUNS = 4, MOST_COLUMNS = 9 };

typedef enum ReportFormat {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_MARKDOWN,
    FORMAT_DOT,
    FORMAT_HTML,
    FORMAT_JUNIT
} ReportFormat;

// What the reader has asked for.
typedef struct ReportOptions {
    ReportFormat format;
    bool color;
    bool quiet;          // only the summary
    bool all;            // everything in full, however long that is
    int64_t max_tokens;  // 0 for no limit
    const char *command; // gives the same report with no limit; printable
} ReportOptions;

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
    const char *extent;     // one line: where among the nodes before it the fault may lie
    const char *advice;     // what to capture next, or the tolerance that would pass
    const char *cause_noun; // "cause", or "pattern" if it only describes the error
    const char *cause_class, *cause;
    const char *cause_in_full; // with the flag that would accept it
    Precision precision;       // the one that would accept it, if one would
    const Site *site;
    const char *next;  // a command to run
    const char *group; // entries with the same one are shown together
    RowNumbers rows;   // those that it is about, ending with its own
    VEC(Hunk) hunks;
    const Portrait *portrait;
    const void *source; // what it was made from, for the command that made it
} Entry;

typedef struct Tally {
    const char *verdict;
    Tone tone;
    size_t count;
} Tally;

typedef VEC(Tally) Tallies;

// A terminal shows them all alike. The kind says what a block is in Markdown.
typedef enum BlockKind {
    BLOCK_PROSE,   // paragraphs and tables, in which names are marked as CODE
    BLOCK_TEXT,    // fenced, so no line may start with what a model spells
    BLOCK_DIFF,    // likewise, with lines that start with - or +
    BLOCK_INDENTED // code that nothing can close
} BlockKind;

// Marked text, as phrases.h describes it. The last block of a line ends with its newline.
typedef struct Block {
    BlockKind kind;
    size_t level;       // it shows from this level on
    size_t until;       // and, unless this is 0, only below this one
    size_t noun, count; // what it adds to the LEFT_OUT mark while it does not show
    Text text;          // with that mark, it shows only if something is left out
} Block;

typedef struct Column {
    int gap, width; // the spaces before it, and its least width
    bool is_left;   // or else its cells are to the right. Such a column grows to hold them.
} Column;

// Each line of a block that has a tab is a row in these. The first of a run has the headings.
typedef struct Columns {
    Column of[MOST_COLUMNS];
    bool are_a_list; // they have no headings, and so Markdown has an item for each row
} Columns;

typedef struct Measure {
    const char *name, *meaning; // NULL if there is no measure
    double limit;               // 0 if there is none
    double highest_limit;       // if some entries have a higher one
} Measure;

// Set its options to make one. It may borrow from what it reports on, so write it while that lasts.
typedef struct Document {
    ReportOptions options;
    Arena arena;
    const char *kind, *headline;
    const char *notes;
    const char *unmarked; // what to call a row that no entry is about, or NULL
    VEC(int64_t) steps;   // the number of each; it may be empty if there is one
    const char *series;   // what one of those is called
    Measure measures[MEASURES];
    VEC(Entry *) entries;
    Listing listing;
    bool lists_all;    // even the entries that passed are worth a look
    bool changes_pass; // the numbers decide
    bool gaps_pass;    // --allow-partial has excused them

    cJSON *json; // NULL unless that is asked for
    VEC(Block *) blocks;
    Columns columns;
    const char *nouns[MOST_NOUNS]; // for what is left out; NULL gives a bare count
    size_t screenful;              // the level that is shown without a limit; 0 for the highest
} Document;

typedef VEC(const Entry *) Group;
typedef VEC(Group *) Groups;

// document.c
// Whether its writer reads the entries, and not the blocks.
bool document_is_page(const Document *document);
Entry *document_add(Document *document, Tone tone, const char *verdict, const char *name);
// An entry for something that was not judged, in the group of those with that reason.
Entry *document_add_gap(Document *document, const char *verdict, const char *name,
                        const char *reason);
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
// How many entries have each verdict, gravest first.
Tallies document_tallies(Arena *arena, const Document *document);
// `neutral` is the colour of TONE_NEUTRAL.
Mark color_of_tone(Tone tone, Mark neutral);
// "2 wrong", after `start`.
void put_tally(Text *out, const char *start, Tally tally, Mark neutral);
// An indented line, if it has one.
void put_entry_cause(Text *out, const Entry *entry);
// With " (step 3)", if there are several.
void put_entry_name(Text *out, const Document *document, const Entry *entry);
// Lines of a hunk, from number `first` on, each after `sign`.
void put_signed(Text *out, Mark color, const char *sign, Lines lines, size_t first);
// Its details, extent and advice, as plain lines.
void put_entry_details(Text *out, const Entry *entry);
void put_entry_in_full(Text *out, const Document *document, const Entry *entry);
void document_free(Document *document);

// listing.c
// These two are lines of IR text. A value that no node makes is declared, after `keyword`.
const char *node_line(Arena *arena, const Model *model, const Node *node);
const char *value_line(Arena *arena, const Model *model, const char *keyword, const Value *value);
void listing_fill(Listing *listing, const Model *model);
// Nothing, if the value is NULL or not in the main graph.
void entry_add_row(Document *document, Entry *entry, const Value *value);
// With no row, as the listing may be of another model.
Site *site_of(Arena *arena, const Model *model, const Value *value);

// blocks.c
// Returns its text, which is empty, for the caller to fill.
Text *document_add_block(Document *document, Block block);
// Sets the headline to a marked line, adds that as a block, and leaves `line` empty.
void document_add_headline(Document *document, Text *line);
// Of all its blocks so far.
int64_t document_tokens(const Document *document);
bool block_shows(const Block *block, size_t level);
// Nothing, unless it shows.
void put_block(Text *out, const Document *document, const Block *block, size_t level);
// Gives the empty `out` the level that the options call for. The context is the document.
void put_what_fits(Text *out, Document *document, WriteLevel *write);

// review.c: adds blocks that give its entries in full.
void document_add_review(Document *document);

// The writers, each in a file of its own. `out` is empty.
void report_text(Text *out, Document *document);
void report_markdown(Text *out, Document *document);
void report_json(Text *out, Document *document);
void report_html(Text *out, Document *document);
void report_junit(Text *out, Document *document);

// Whole lines of marked text as a terminal shows them.
void put_aligned(Text *out, Columns columns, const char *lines, bool colored);
// `string` is printable.
void put_markdown_code(Text *out, const char *string, bool is_in_table);
