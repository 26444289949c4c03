// A report as JSON, and the fields that several reports have. Its keys are an interface: each
// command chooses its own, which docs/reference/json.md lists.
#pragma once

#include "judge/compare/tolerance.h"
#include "report/document.h"

// Starts the document's JSON with the name of its schema, and returns that object.
cJSON *document_json(Document *document, const char *schema);
// Gives a document the JSON of one level. A higher level says more.
typedef void FillJson(Document *document, const void *context, size_t level);
// Fills it at the highest level, up to `highest`, that fits its limit of tokens.
void document_fit_json(Document *document, size_t highest, FillJson *fill, const void *context);
// Says how many `things` a limit has left out, and the command that gives them all.
void add_left_out(Document *document, const char *things, size_t count);

// Nothing for NULL.
void add_if_set(cJSON *parent, const char *key, const char *string);
// null, unless `is_known`.
void add_int_if(cJSON *parent, const char *key, int64_t number, bool is_known);
void add_strings(cJSON *parent, const char *key, const char *const *strings, size_t count);
// "dtype" and "shape".
void add_view_type(cJSON *parent, const View *view);
// As IR text has it, which is exact where cJSON's own numbers are not.
void add_element(cJSON *parent, const char *key, Cell cell, DType dtype);
void add_bound(cJSON *parent, const char *key, Bound bound);
// At the end of a histogram.
void add_bin(cJSON *list, double from, double to, int64_t count);
// "verdict", "score", "threshold" and "resolution".
void add_verdict(cJSON *parent, const Judgement *j);
void add_cause(cJSON *parent, const Cause *cause);
