// What shows that a value is wrong, in words.
#pragma once

#include "runtime/check/check.h"

// One indented line.
void put_evidence(Text *out, const Judgement *j);
