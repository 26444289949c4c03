// The tokens of IR text. White space and // comments between tokens mean nothing.
//
// After an error nothing is accepted and every read gives an empty result, so a parser need not
// check each step.
#pragma once

#include "ir/graph.h"

typedef struct Scanner {
    Model *model;
    const char *start; // NUL-terminated
    const char *at;
    Error *error;
} Scanner;

// The first character of the next token; NUL at the end and after an error.
char scan_peek(Scanner *s);
bool scan_accept(Scanner *s, char punctuation);
void scan_expect(Scanner *s, char punctuation);
bool scan_keyword(Scanner *s, const char *word);
// Whether the next token is a name, and `punctuation` follows it.
bool scan_name_precedes(Scanner *s, char punctuation);
// Fails with "expected WHAT" and what was found.
void scan_expected(Scanner *s, const char *what);

// These live in the model's arena. A name is a bare word or a string.
const char *scan_name(Scanner *s);
Arg scan_string(Scanner *s);
Type scan_type(Scanner *s);
int64_t scan_int(Scanner *s);
// An integer or a float, told apart by how it is written.
Arg scan_number(Scanner *s);
Cell scan_element(Scanner *s, DType dtype);

size_t scan_line_number(const Scanner *s);
