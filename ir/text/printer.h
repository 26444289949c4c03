// The pieces of IR text, for the views that arrange them otherwise than ir_print does.
#pragma once

#include "ir/graph.h"

// Give it `out`, `model` and any options. The owner frees `arena`.
typedef struct Printer {
    Text *out;
    const Model *model;
    Arena arena;
    Map file_numbers; // "@1" and so on, by path
    int depth;

    // What the text is, if it is no model: "folded". Its first line says so, and it does not parse.
    const char *view;
    const char *folder; // that the text will lie in, if that is known
    bool omits_digests; // as a view does, so that no weight need be read
    bool operand_types;
    bool untyped;    // no result types
    bool unlabelled; // nothing after a value's %
    bool brief;      // no regions, and no tensor that is not small
    bool anonymous;  // no source names, modules or lines, and no tensor that is not small
    // If set, writes each label, without its %.
    void (*put_label)(void *context, Text *out, const Value *value);
    void *context;
} Printer;

// A whole text. `print_body` writes what is between the main graph's inputs and its outputs, or is
// NULL for its weights and nodes as they are.
void printer_model(Printer *p, void (*print_body)(void *context));
// The first line of a text.
void printer_version(Printer *p);

// These write whole lines, at the printer's depth.
void printer_declaration(Printer *p, const char *keyword, const Value *value);
void printer_node(Printer *p, const Node *node);
void printer_scope(Printer *p, const Scope *scope);

// These write parts of a line.
void printer_indent(Printer *p);
void printer_call(Printer *p, const Node *node);
void printer_source_line(Printer *p, const Node *node);
// The module's class, if it is known, and the newline.
void printer_end_scope(Printer *p, const Scope *scope);
