// Omissions in each format, alike for every command.
#pragma once

#include "ir/base/omission.h"
#include "report/document.h"

// An entry for each. Returns those, grouped by their reason.
Groups document_add_omissions(Document *document, const Omissions *omissions, size_t step);
// The line for one of those groups.
void put_omission(Text *out, const Group *alike);
// The entries, and a block with every line.
void document_list_omissions(Document *document, const Omissions *omissions);
// "; incomplete: 'y' and 2 more", to end a summary that stands alone. Nothing if there are none.
void put_omissions_briefly(Text *out, const Omissions *omissions);
// An object for each, at the end of the array `list`. Each has `number` under the key `series`,
// unless that is NULL.
void add_omissions(cJSON *list, const Omissions *omissions, const char *series, int64_t number);
