// JSON through cJSON, without its traps: 64-bit integers stay exact, and the bare NaN and Infinity
// that Python writes are read. What is written is strict JSON.
#pragma once

#include "ir/base/file.h"
#include "ir/base/text.h"

#include <cJSON.h>

// The tree lasts as long as `arena`.
const cJSON *json_parse(Arena *arena, Bytes bytes, Error *error);

// Likewise, for what a string of metadata holds. NULL if that is no JSON, or is NULL.
const cJSON *json_parse_text(Arena *arena, const char *text);

// Each takes NULL for `item`, so that lookups chain.
const cJSON *json_get(const cJSON *item, const char *key);
const char *json_string(const cJSON *item, const char *key);
bool json_int(const cJSON *item, int64_t *number);
bool json_double(const cJSON *item, double *number);

// An empty object that lasts as long as `arena`.
cJSON *json_new_document(Arena *arena);
// These add under `key` to an object, or to the end of an array when `key` is NULL.
cJSON *json_add_object(cJSON *parent, const char *key);
cJSON *json_add_array(cJSON *parent, const char *key);
// NULL is written as null, and bytes that are not UTF-8 as U+FFFD.
void json_add_string(cJSON *parent, const char *key, const char *string);
void json_add_bool(cJSON *parent, const char *key, bool truth);
void json_add_int(cJSON *parent, const char *key, int64_t number);
// A non-finite number is written as "nan", "inf" or "-inf".
void json_add_double(cJSON *parent, const char *key, double number);
// The same, but NaN means that nothing was measured, and is written as null.
void json_add_measure(cJSON *parent, const char *key, double measure);
// `literal` is JSON already.
void json_add_literal(cJSON *parent, const char *key, const char *literal);
void json_add_null(cJSON *parent, const char *key);
void json_print(Text *out, const cJSON *document, bool indented);
