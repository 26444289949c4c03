// JSON that is nearly all tensors in base64. Those strings, its payloads, are left where they lie.
// Only the rest, its outline, is copied and parsed.
#pragma once

#include "ir/base/json.h"

typedef struct JsonOutline {
    const cJSON *root;   // NULL after an error
    VEC(Bytes) payloads; // the tree has a place among these for each
} JsonOutline;

// A payload is a string under one of `keys`, which have spaces between. It borrows `bytes`.
JsonOutline json_outline_parse(Arena *arena, Bytes bytes, const char *keys, Error *error);
// False if `item` stands for none.
bool json_outline_payload(const JsonOutline *outline, const cJSON *item, Bytes *payload);
