// The errors of a pair of tensors, reduced to grids that are small enough to draw. Nothing here
// knows of colours or files. The grids live in the arena that is given.
//
// Elements that are equal have no error, and nor have two NaNs. Otherwise a NaN makes the error
// NaN. An infinity makes it infinite, and so does a reference of 0 for the relative error.
#pragma once

#include "ir/type.h"

typedef enum ErrorMeasure { ABSOLUTE_ERROR, RELATIVE_ERROR, ERROR_MEASURES } ErrorMeasure;

// Row-major, with the top row first.
typedef struct CellGrid {
    int rows, columns;
    double *cells;
} CellGrid;

// The least and greatest of the numbers that are positive and finite. Both are 0 if none is.
typedef struct Extent {
    double least, greatest;
} Extent;

// From 10^low to 10^high, with low < high.
typedef struct Decades {
    int low, high;
} Decades;

typedef struct ErrorSummary {
    Extent finite;
    int64_t worst_at; // the row-major position of finite.greatest
    int64_t nans, infinities;
} ErrorSummary;

// The tensor laid out as a matrix, and shrunk. A cell holds the worst error of its elements, where
// NaN is worse than infinity.
typedef struct Heatmaps {
    int column_axis;       // the earlier axes make the rows; -1 if a vector was wrapped into rows
    int64_t rows, columns; // of the matrix
    int64_t rows_per_cell, columns_per_cell;
    CellGrid grids[ERROR_MEASURES];
    ErrorSummary errors[ERROR_MEASURES];
    Extent reference; // of its magnitudes
} Heatmaps;

// How many elements have each error (upwards) at each magnitude of the reference (rightwards).
// Both axes are logarithmic, between two margins. The outermost cell of the first margin is for 0,
// and that of the second for what is not finite. The top row holds that error, and not a count.
typedef struct Scatter {
    Decades magnitudes, errors[ERROR_MEASURES];
    CellGrid grids[ERROR_MEASURES];
} Scatter;

// `a` and the reference `b` have one shape and real elements. The grids are at most as large as
// asked.
Heatmaps heatmaps_of(Arena *arena, const View *a, const View *b, int rows, int columns);
// `heatmaps` are those of the same pair, at any size.
Scatter scatter_of(Arena *arena, const View *a, const View *b, const Heatmaps *heatmaps, int rows,
                   int columns);
// Which of a scatter's `cells` holds 10^exponent, counted from the one for 0.
int scatter_place(Decades decades, int cells, double exponent);

Extent grid_extent(const CellGrid *grid);
Decades decades_around(Extent extent);
bool error_is_worse(double error, double other);
