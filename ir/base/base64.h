// Base64, as it lies inside a JSON string.
#pragma once

#include "ir/base/file.h"
#include "ir/base/text.h"

// False if `text` is not base64. A slash may be escaped, as JSON allows.
bool base64_decode(Arena *arena, Bytes text, Bytes *decoded);
void base64_encode(Text *out, Bytes bytes);
