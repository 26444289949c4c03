// IR text: the printed form of a model, which parses back. See docs/reference/ir-text.md.
#pragma once

#include "ir/graph.h"

enum { IR_TEXT_VERSION = 1, MAX_INLINE_ELEMENTS = 16 };

// Whether its elements are there, and few enough that every view shows them.
bool ir_data_is_small(const Data *data);
// Whether a whole text has its elements.
bool ir_prints_in_place(const Data *data);
// Whether a whole text has the digest of its elements instead, after its file and key.
bool ir_prints_digest(const Data *data);
// A key of a sidecar ends in a digest. False for any other.
bool ir_key_digest(const char *key, uint64_t *digest);

// A tensor is printed in place if it is small or no file has it.
void ir_print(Text *out, const Model *model);
// One node without its result types or regions: `%y = aten.tanh(%x)`.
void ir_print_node_brief(Text *out, const Model *model, const Node *node);
// The same with its result types: `%y: f32[2] = aten.tanh(%x)`. No newline follows.
void ir_print_node_line(Text *out, const Model *model, const Node *node);
// `weight %w: f32[2] = [1.0, 2.0]`, where `keyword` is "input" or "weight". Only a small tensor's
// content is shown, and no newline follows.
void ir_print_declaration_line(Text *out, const Model *model, const char *keyword,
                               const Value *value);

// Writes the text, which names files from its own folder. The large tensors that no file has go
// beside it, in ir_sidecar_path(path), and are from then on known to be there. That file may
// replace only an earlier one of its kind.
bool ir_save(Model *model, const char *path, Error *error);
// Takes the tensors that are in other texts' sidecars as having no file, since those get replaced.
void ir_forget_sidecars(Model *model);
const char *ir_sidecar_path(Arena *arena, const char *path);
// Whether ir_save would write the second file.
bool ir_needs_sidecar(const Model *model, const char *path);

// Finds the tensors that a text says are in other files.
typedef struct WeightFiles {
    // Gives the tensor `key` of the file at `path`, with the declared type, or NULL and an error.
    // `digest` is the one that the text has of it, or 0.
    Data *(*find)(void *context, const char *path, const char *key, const Type *type,
                  uint64_t digest, Error *error);
    void *context;
} WeightFiles;

bool ir_recognise(Bytes bytes);
// Fills an empty model.
bool ir_parse(Model *model, Bytes text, WeightFiles files, Error *error);
