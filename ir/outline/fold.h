// IR text in which a repeated block is printed once. docs/reference/ir-text.md says how to read it.
#pragma once

#include "ir/text/printer.h"

// Like printer_model. Set the printer's `view`, since the text does not parse.
void print_folded(Printer *printer);

typedef enum NodeShowing {
    SHOWN,
    BARE,    // with only the arguments that have names
    COUNTED, // in a line that says how many are left out there
    PRIMED   // its result goes by the name of its first operand, with a prime
} NodeShowing;

// It changes only what is printed, and not which blocks are found to differ.
typedef struct Abridgement {
    NodeShowing (*showing_of)(void *context, const Node *node, bool is_repeated);
    void *context;
    bool has_ends;        // the inputs and the outputs
    bool has_differences; // the lines of an `except`, which are otherwise counted
} Abridgement;

// The main graph alone, with no lines for weights or modules, whose names the labels have.
void print_abridged(Printer *printer, const Abridgement *abridgement);
