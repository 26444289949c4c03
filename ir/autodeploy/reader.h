// What the reader of lines and the reader of arguments share.
#pragma once

#include "ir/autodeploy/spelling.h"

typedef struct DumpReader {
    Model *model;
    Error *error;
    Arena scratch;
    Graph *graph; // the GraphModule that awaits its output line, or NULL
    Map values;   // of that one, by name
} DumpReader;

// The length of the value's name at `text`.
size_t dump_name_length(const char *text);
// What stands between a call's parentheses, or after "output".
Args dump_read_arguments(DumpReader *r, const char *text);
