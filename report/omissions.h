// Omissions in each format, alike for every command.
#pragma once

#include "ir/base/json.h"
#include "ir/base/omission.h"

struct Document;

// A line for each of the first `most` reasons. Returns how many reasons that leaves unsaid.
size_t put_omissions(Text *out, const Omissions *omissions, bool color, size_t most);
// "; incomplete: 'y' and 2 more", to end a summary that stands alone. Nothing if there are none.
void put_omissions_briefly(Text *out, const Omissions *omissions);
// An object for each, at the end of the array `list`. `step` is NULL if there is only one.
void add_omissions(cJSON *list, const Omissions *omissions, const int64_t *step);
void document_add_omissions(struct Document *document, const Omissions *omissions, size_t step);
