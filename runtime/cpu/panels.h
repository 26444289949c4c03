// The inner loops of a matrix product, for each width of vector.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// A product is computed in patches that fit the registers. A panel is a whole number of them.
enum { PATCH_ROWS = 6, PATCH_COLUMNS = 64 };
// All three panels fit the second cache together. A row of one is a cache line longer than it needs
// to be, as a power of two would put each of its columns in one set of that cache.
enum { PANEL_ROWS = 43 * PATCH_ROWS, PANEL_DEPTH = 128, PANEL_COLUMNS = 4 * PATCH_COLUMNS };
enum { LEFT_STRIDE = PANEL_DEPTH + 16, RIGHT_STRIDE = PANEL_COLUMNS + 16 };

typedef struct PanelSize {
    int rows, depth, columns;
} PanelSize;

// Each function adds left × right to `sums`, whose stride is that of `right`. It works on whole
// patches, and so may read and write past the size. All are aligned to a cache line.
typedef struct PanelLoops {
    bool (*is_supported)(void);
    void (*of_doubles)(const double *left, const double *right, double *sums, PanelSize size);
    void (*of_floats)(const float *left, const float *right, double *sums, PanelSize size);
} PanelLoops;

// The fastest is first, and the last runs anywhere.
extern const PanelLoops PANEL_LOOPS[];
extern const size_t PANEL_LOOP_COUNT;
