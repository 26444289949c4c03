// The reports of `compare --logits`.
#pragma once

#include "judge/compare/logit_steps.h"
#include "report/document.h"

void json_of_logits(Document *document, const LogitsComparison *found);
void document_of_logits(Document *document, const LogitsComparison *found);
