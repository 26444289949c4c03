// What each pass did, worked out from a folder of dumps: ours, or the numbered files of any
// compiler.
//
// A History owns its lists and texts, and refers to no model.
#pragma once

#include "ir/outline/diff_part.h"
#include "judge/equiv/equiv.h"
#include "judge/ranks/ranks.h"
#include "judge/weights/made_up.h"

typedef enum StepState {
    STEP_FIRST, // the first that could be read
    STEP_CHANGED,
    STEP_UNCHANGED,
    STEP_UNREADABLE // or never written; the walk goes past it
} StepState;

typedef struct StepChange {
    ChangeKind kind;
    const char *a, *b;         // as a ChangeSide's name
    const char *module, *line; // of its site
} StepChange;

// Whether a pass kept the numbers. It is left to an observer to fill in.
typedef struct StepNumbers {
    const char *text; // NULL if they were not compared
    bool equivalent;
    const char *a, *b; // the first values that differ, or NULL
    MadeUpCounts weights;
    Caching caching;
    const char *why; // the first finding's cause or reason, or NULL
} StepNumbers;

// One rank's dump after a pass. Its files are named from the history's folder.
typedef struct RankDump {
    const char *file, *inputs;
    const cJSON *groups;
} RankDump;

// One pass, and the dump after it. It is named for the `steps` of the JSON report, and has nothing
// to do with a step of a capture.
typedef struct Step {
    const char *file;                   // its name in the folder, or NULL if it has no dump
    const char *pass;                   // NULL if nothing names it
    const char *stage, *graph, *inputs; // as an index names them, or NULL; `inputs` is a file
    bool has_no_place;                  // its name has no number, so it is not read
    bool opens_graph;                   // it is the first step of its graph
    size_t rank, world_size;            // as an index states them, or 0
    const cJSON *groups;                // likewise, or NULL
    VEC(RankDump) ranks;                // by rank, if it is of several and none is missing
    const char *missing_rank;           // why one's dump is not there, or NULL
    StepState state;
    const char *text;  // what it changed, or why it cannot be read
    const char *since; // the file that it is compared with, if an unreadable one lies between
    size_t nodes;
    size_t added, removed, changed, renamed;
    size_t uncompared; // weights whose elements could not be read
    VEC(StepChange) changes;
    StepNumbers numbers;
} Step;

// A history outlasts its models, so each diff is put into words as it is made, by the caller's.
typedef struct Wording {
    const char *(*of_diff)(Arena *arena, const GraphDiff *diff);
    const char *(*of_change)(Arena *arena, const GraphDiff *diff, const Change *change);
} Wording;

// The graphs after one pass, of which a whole graph is the only one.
typedef struct StepRanks {
    RankGraphs graphs;
    bool is_partial;    // a rank is missing
    bool differ;        // from each other
    size_t differences; // the changes from rank 0's graph to the others', but for those of weights
} StepRanks;

typedef struct History {
    Arena arena;
    Wording wording;
    const char *folder;
    VEC(Step) steps; // those of one graph lie together
    size_t graph_count;
    VEC(const char *) files; // all that have been read
    const char *absence;     // why the first weight whose file is missing or changed cannot be read
    bool is_autodeploy;      // so a change to a keyword argument or a weight's value does not show
    StepRanks ranks_before, ranks; // during a walk
    DiffPart part; // to which each pass's changes are narrowed; a caller may set it before a walk
    bool has_part; // some dump does
    Error absent_part; // why one does not
} History;

typedef struct StepObserver {
    // Called, if it is set, for each dump that can be read. `diff` leads from the last such one to
    // `model`, and is NULL for the first of each graph. The model lasts until the next call has
    // returned. Returns whether to go on.
    bool (*visit)(void *context, Step *step, const Model *model, const GraphDiff *diff);
    void *context;
} StepObserver;

// Lists the steps. The caller calls history_free either way.
bool history_open(History *history, const char *folder, Wording wording, const Warnings *warnings,
                  Error *error);
// Fills in the steps, with two models of each rank in memory at most. Fails if no dump can be read.
bool history_walk(History *history, StepObserver observer, Error *error);
// For an observer that was given a diff: the graphs whose numbers stand for all the ranks', before
// the pass and after it. False if a rank is missing.
bool history_rank_graphs(const History *history, RankGraphs *before, RankGraphs *after);
// What a pass changed in the history's part.
void history_diff(History *history, const Model *before, const Model *after, GraphDiff *diff);
void history_free(History *history);

const char *step_state_name(StepState state);
// Its file, or else its pass.
const char *step_title(const Step *step);
// Whether its dump, a rank's, or a weight in one could not be read.
bool step_has_gap(const Step *step);
size_t history_count(const History *history, StepState state);
// The first step of a graph that has no other, or NULL.
const Step *history_lone_step(const History *history);
// Why the first step that lacks a rank does, or NULL.
const char *history_missing_rank(const History *history);
// Whether each graph had a pass, and all of every dump could be compared.
bool history_is_complete(const History *history);
