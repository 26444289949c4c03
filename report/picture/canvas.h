// Pixels to draw on, and to save as a PNG. What falls outside the canvas is dropped.
#pragma once

#include "ir/base/error.h"

#include <stdint.h>

typedef struct Rgb {
    uint8_t red, green, blue;
} Rgb;

typedef struct Canvas {
    int width, height;
    Rgb *pixels;
} Canvas;

typedef struct Rectangle {
    int x, y, width, height;
} Rectangle;

typedef struct Pen {
    Rgb color;
    double dot, weight; // in pixels: from one dot of the font to the next, and across a stroke
    bool writes_upwards;
} Pen;

// The share of a text that lies before its anchor, in halves.
typedef enum Anchor { ALIGN_START, ALIGN_MIDDLE, ALIGN_END } Anchor;

Rgb rgb_mix(Rgb from, Rgb to, double share);

// White, and in `arena`.
Canvas canvas_new(Arena *arena, int width, int height);
void canvas_fill(Canvas *canvas, Rectangle box, Rgb color);
// A line one pixel wide, `gap` pixels outside the box.
void canvas_frame(Canvas *canvas, Rectangle box, int gap, Rgb color);
// The anchor is halfway up a capital.
void canvas_write(Canvas *canvas, int x, int y, Anchor alignment, Pen pen, const char *text);
int pen_width(Pen pen, const char *text);
bool canvas_save(const Canvas *canvas, const char *path, Error *error);
