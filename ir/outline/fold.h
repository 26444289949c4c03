// IR text in which a repeated block is printed once. docs/reference/ir-text.md says how to read it.
#pragma once

#include "ir/text/printer.h"

// Like printer_model. Set the printer's `view`, since the text does not parse.
void print_folded(Printer *printer);
