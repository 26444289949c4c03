// About how many tokens a language model would make of a text, for --max-tokens.
#pragma once

#include <stddef.h>
#include <stdint.h>

// The estimates of whole lines add up to that of their text. docs/views.md says how near it comes.
int64_t estimate_tokens(const char *chars, size_t length);
