// Comparing, refining and printing shapes and types. Any part of a type may be unknown, and what is
// unknown conflicts with nothing. So two types that are not equal need not conflict.
#include "ir/type.h"

#include <inttypes.h>

bool shape_is_static(const Shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (!dim_is_known(shape->dims[axis]))
            return false;
    return shape->rank != RANK_UNKNOWN;
}

bool shapes_equal(const Shape *a, const Shape *b)
{
    return a->rank == b->rank &&
           memcmp(a->dims, b->dims, (size_t)MAX(a->rank, 0) * sizeof(Dim)) == 0;
}

bool shapes_conflict(const Shape *a, const Shape *b)
{
    if (a->rank != b->rank)
        return a->rank != RANK_UNKNOWN && b->rank != RANK_UNKNOWN;
    for (int axis = 0; axis < a->rank; axis++)
        if (dims_conflict(a->dims[axis], b->dims[axis]))
            return true;
    return false;
}

bool shape_append(Shape *shape, Dim dim, Error *error)
{
    if (shape->rank == MAX_RANK)
        return FAIL_AS(error, ERROR_UNSUPPORTED,
                       "a tensor has more than %d dimensions, which is the limit", MAX_RANK);
    shape->dims[shape->rank++] = dim;
    return true;
}

bool shape_validate(const Shape *shape, Error *error)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        Dim dim = shape->dims[axis];
        if (!dim_is_known(dim) || dim == 0)
            continue;
        if (dim < 0)
            return FAIL(error, "a tensor has the negative size %" PRId64, dim);
        if (__builtin_mul_overflow(count, dim, &count) || count > MAX_ELEMENTS)
            return FAIL_AS(error, ERROR_UNSUPPORTED,
                           "a tensor has more than 2^40 elements, which is the limit");
    }
    return true;
}

bool shape_parse(const char *text, Shape *shape, Error *error)
{
    Arena scratch = {0};
    *shape = (Shape){0};
    while (*text && !error->failed) {
        size_t length = strcspn(text, "x");
        const char *word = arena_substring(&scratch, text, length);
        Dim size = 0;
        if (parse_int(word, &size) && size >= 0)
            shape_append(shape, size, error);
        else
            error_set(error, "'%s' is not a whole number of 0 or more", word);
        text += length + (text[length] && text[length + 1]);
    }
    arena_free(&scratch);
    return !error->failed && shape_validate(shape, error);
}

bool types_equal(const Type *a, const Type *b)
{
    return a->dtype == b->dtype && shapes_equal(&a->shape, &b->shape) &&
           same(a->container, b->container);
}

bool types_conflict(const Type *a, const Type *b)
{
    return (a->dtype && b->dtype && a->dtype != b->dtype) || shapes_conflict(&a->shape, &b->shape);
}

void type_refine(Type *type, const Type *other)
{
    if (type->container)
        return;
    if (!type->dtype)
        type->dtype = other->dtype;
    if (type->shape.rank == RANK_UNKNOWN)
        type->shape = other->shape;
    for (int axis = 0; axis < other->shape.rank; axis++)
        if (type->shape.dims[axis] == DIM_UNKNOWN || dim_is_known(other->shape.dims[axis]))
            type->shape.dims[axis] = other->shape.dims[axis];
}

void shape_print(Text *out, const Symbols *symbols, const Shape *shape)
{
    text_add(out, shape->rank == RANK_UNKNOWN ? "[*" : "[");
    for (int axis = 0; axis < shape->rank; axis++) {
        if (axis)
            text_add_char(out, ',');
        dim_print(out, symbols, shape->dims[axis]);
    }
    text_add_char(out, ']');
}

void type_print(Text *out, const Symbols *symbols, const Type *type)
{
    if (type->container) {
        text_add_quoted(out, type->container, strlen(type->container));
        return;
    }
    text_add(out, dtype_name(type->dtype));
    if (type->dtype || type->shape.rank != RANK_UNKNOWN)
        shape_print(out, symbols, &type->shape);
}

const char *shape_text(Arena *arena, const Symbols *symbols, const Shape *shape)
{
    Text text = {0};
    shape_print(&text, symbols, shape);
    return text_finish(&text, arena);
}

const char *type_text(Arena *arena, const Symbols *symbols, const Type *type)
{
    Text text = {0};
    type_print(&text, symbols, type);
    return text_finish(&text, arena);
}
