// The reports of `diff` of two graphs. `numeric` is NULL if only the structure was compared.
#pragma once

#include "report/diff_words.h"
#include "report/equivalence.h"

// document_diff.c
void document_of_diff(Document *document, const GraphDiff *diff, const EquivalenceReport *numeric);

// diff_lines.c
// All of it, with its place as the first line of the note.
Hunk hunk_of_change(Arena *arena, const GraphDiff *diff, const Change *change);
// Its weights, and then a line for each node.
Lines lines_of_side(Arena *arena, const Model *model, const Change *change, const ChangeSide *side);
Lines notes_of_change(Arena *arena, const GraphDiff *diff, const Change *change);
// " at model.py:12 in layers.0.mlp", as far as that is known.
void put_place(Text *out, const Change *change);
// Its result, or else its operator.
void put_name_of_node(Text *out, const Node *node);

// diff_json.c
void json_of_diff(Document *document, const GraphDiff *diff, const EquivalenceReport *numeric);

// diff_demotions.c
// A line for each pair of dtypes.
void put_demotions(Text *out, Arena *arena, const GraphDiff *diff);
// The key `narrower`, if there are any.
void add_demotions(Arena *arena, cJSON *root, const Demotions *demotions);

// diff_weights.c: the keys `readers` and `weights` of a change, where it has any.
void add_weight_facts(Arena *arena, cJSON *entry, const Change *change);

// diff_hunks.c: the blocks that follow the headline.
void diff_add_hunks(Document *document, const GraphDiff *diff);
// Those that have changes in modules below them, and so are too wide to offer.
Map modules_around_changes(Arena *arena, const GraphDiff *diff);
// The command that shows the change alone, or with what else changed in its module. May be NULL.
const char *command_for_change(Document *document, const GraphDiff *diff, const Map *outer,
                               const Change *change);

// diff_levels.c
// For each change, the level from which a report shows it: 1 for the one that matters most, and so
// on. `costs` are the tokens that each takes, and `room` those that all may take together.
size_t *levels_of_changes(Arena *arena, const GraphDiff *diff, const int64_t *costs, int64_t room);
