// Expressions that outlast their record without being computed. This is how a large value goes from
// one node to the next, which then computes it only a tile at a time.
#pragma once

#include "runtime/record/record.h"

typedef struct Recipe Recipe;

// `second` may be NULL. Gives NULL if the two are made of so much that they are better computed.
Recipe *recipe_of(const Record *r, Expr *first, Expr *second);
// These two take NULL as well.
Recipe *recipe_share(Recipe *recipe);
void recipe_release(Recipe *recipe);
bool recipe_has_second(const Recipe *recipe);
// Copies both into `r`, where they share what they have in common with earlier copies.
void recipe_use(Record *r, const Recipe *recipe, Expr **first, Expr **second);
