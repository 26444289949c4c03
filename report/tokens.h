// About how many tokens a language model would make of a text, for --max-tokens.
#pragma once

#include "ir/base/text.h"

// The estimates of whole lines add up to that of their text. See docs/reference/ir-text.md.
int64_t estimate_tokens(const char *chars, size_t length);

// A higher level says more.
typedef void WriteLevel(void *context, Text *out, size_t level);

// Gives the empty `out` what `write` adds at the highest level, up to `most`, that is found to stay
// within `max_tokens`, which is 0 for no limit. Level 0 is taken even if it does not fit.
// Returns the level.
size_t fit_to_tokens(Text *out, int64_t max_tokens, size_t most, WriteLevel *write, void *context);
