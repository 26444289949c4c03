// Each row is sorted with its greatest first, NaNs last and equal elements in their own order.
// Values are compared as long doubles, which hold every dtype exactly.
#include "judge/compare/ranks.h"

#include "judge/compare/strip.h"

#include <stdlib.h>

typedef struct Entry {
    long double value;
    int64_t place;
} Entry;

static int greatest_first(const void *left, const void *right)
{
    const Entry *a = left, *b = right;
    if (!isnan(a->value) != !isnan(b->value))
        return isnan(a->value) ? 1 : -1;
    int order = ORDER_OF(b->value, a->value);
    return order ? order : ORDER_OF(a->place, b->place);
}

static long double value_at(const View *view, int64_t index)
{
    return cell_exact(view_get(view, index), view->dtype);
}

static void sort_row(const View *view, int64_t first, int64_t width, Entry *row)
{
    for (int64_t i = 0; i < width; i++)
        row[i] = (Entry){value_at(view, first + i), i};
    qsort(row, (size_t)width, sizeof *row, greatest_first);
}

View top_indices(Arena *arena, const View *view, int axis, int64_t k)
{
    int last = view->shape.rank - 1;
    View rows = view_with_axes_swapped(*view, axis, last);
    Shape shape = rows.shape;
    int64_t width = shape.dims[last], kept = shape.dims[last] = MIN(k, width);
    int64_t count = shape_count(&shape), *indices = NEW_ARRAY(arena, int64_t, (size_t)count);
    Entry *row = count ? memory_resize(NULL, (size_t)width * sizeof *row) : NULL;
    for (int64_t done = 0; done < count; done += kept) {
        sort_row(&rows, done / kept * width, width, row);
        for (int64_t i = 0; i < kept; i++)
            indices[done + i] = row[i].place;
    }
    free(row);
    return view_with_axes_swapped(view_packed(indices, DTYPE_I64, &shape), axis, last);
}

static bool first_occurs_near(const Entry *row, int64_t width, Entry wanted, int64_t tolerance)
{
    int64_t low = 0, high = width;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (row[middle].value > wanted.value)
            low = middle + 1;
        else
            high = middle;
    }
    return low < width && row[low].value == wanted.value &&
           llabs(row[low].place - wanted.place) <= tolerance;
}

int64_t count_misplaced(const View *a, const View *b, int64_t tolerance)
{
    int64_t count = shape_count(&a->shape), misplaced = 0;
    int64_t width = a->shape.rank ? a->shape.dims[a->shape.rank - 1] : 1;
    Entry *row = count ? memory_resize(NULL, (size_t)width * sizeof *row) : NULL;
    for (int64_t first = 0; first < count; first += width) {
        sort_row(b, first, width, row);
        for (int64_t i = 0; i < width - tolerance; i++) {
            Entry entry = {value_at(a, first + i), i};
            misplaced += entry.value != value_at(b, first + i) &&
                         !first_occurs_near(row, width, entry, tolerance);
        }
    }
    free(row);
    return misplaced;
}
