// Digests that go into files, by which a weight is known again. They are XXH3's 64 bits, and must
// mean the same in every release. Reading for one leaves no pages resident.
#pragma once

#include "ir/data.h"

enum { DIGEST_DIGITS = 16 }; // in hexadecimal

uint64_t bytes_digest(Bytes bytes, uint64_t seed);
// Of the bytes that hold the elements, which are there. If they are not packed, the strides count
// too, so that no copy is needed.
uint64_t data_stored_digest(const Data *data);
const char *digest_spelt(Arena *arena, uint64_t digest);
// False unless all of `text` is one.
bool digest_parse(const char *text, uint64_t *digest);
