// Expressions that outlast their record without being computed. This is how a large value goes from
// one node to the next, which then computes it only a tile at a time.
#pragma once

#include "runtime/record/record.h"

// A value and its noise in a record of their own, which is never computed. Its users count it.
typedef struct Deferred {
    Record record;
    Expr *value, *noise; // the second may be NULL
    size_t users;
} Deferred;

// The result lasts as long as `r`, and then as long as it has users. It is NULL if the two are made
// of so much that they are better computed.
Deferred *deferred_of(Record *r, Expr *value, Expr *noise);
// These two take NULL as well.
Deferred *deferred_share(Deferred *deferred);
void deferred_release(void *shared);
// Copies both into `r`, where they share what they have in common with earlier copies.
void deferred_use(Record *r, const Deferred *deferred, Expr **value, Expr **noise);
