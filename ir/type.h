// What is known of a value before it is computed.
#pragma once

#include "ir/base/error.h"
#include "ir/dim.h"
#include "ir/view.h"

#define MAX_ELEMENTS (INT64_C(1) << 40)

typedef struct Type {
    DType dtype;
    Shape shape;
    const char *container; // the spelling of a type that is no tensor, such as seq(f32[3])
} Type;

#define TYPE_UNKNOWN ((Type){.shape = {.rank = RANK_UNKNOWN}})

// Whether the rank and every size are known.
bool shape_is_static(const Shape *shape);
bool shapes_equal(const Shape *a, const Shape *b);
// Whether no tensor can have both.
bool shapes_conflict(const Shape *a, const Shape *b);
bool shape_append(Shape *shape, Dim dim, Error *error);
// Refuses a negative size, and more than MAX_ELEMENTS. After it, shape_count cannot overflow.
bool shape_validate(const Shape *shape, Error *error);

// Reads 1x3x224x224. An empty text is a scalar's shape.
bool shape_parse(const char *text, Shape *shape, Error *error);

bool types_equal(const Type *a, const Type *b);
bool types_conflict(const Type *a, const Type *b);
// Fills what `type` leaves open from `other`, which does not conflict with it.
void type_refine(Type *type, const Type *other);

// `symbols` may be NULL for a static shape.
void shape_print(Text *out, const Symbols *symbols, const Shape *shape);
void type_print(Text *out, const Symbols *symbols, const Type *type);
const char *shape_text(Arena *arena, const Symbols *symbols, const Shape *shape);
const char *type_text(Arena *arena, const Symbols *symbols, const Type *type);
