// Drawing on pixels, and saving them through libpng.
#include "report/picture/canvas.h"

#include "ir/base/file.h"
#include "report/picture/font.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

typedef struct Point {
    double x, y;
} Point;

Rgb rgb_mix(Rgb from, Rgb to, double share)
{
    return (Rgb){(uint8_t)lround(from.red + (to.red - from.red) * share),
                 (uint8_t)lround(from.green + (to.green - from.green) * share),
                 (uint8_t)lround(from.blue + (to.blue - from.blue) * share)};
}

Canvas canvas_new(Arena *arena, int width, int height)
{
    size_t count = (size_t)width * (size_t)height;
    Canvas canvas = {width, height, NEW_ARRAY(arena, Rgb, count)};
    memset(canvas.pixels, UINT8_MAX, count * sizeof(Rgb));
    return canvas;
}

void canvas_fill(Canvas *canvas, Rectangle box, Rgb color)
{
    for (int y = MAX(box.y, 0); y < MIN(box.y + box.height, canvas->height); y++)
        for (int x = MAX(box.x, 0); x < MIN(box.x + box.width, canvas->width); x++)
            canvas->pixels[y * canvas->width + x] = color;
}

void canvas_frame(Canvas *canvas, Rectangle box, int gap, Rgb color)
{
    int x = box.x - gap - 1, width = box.width + 2 * gap + 2;
    int y = box.y - gap - 1, height = box.height + 2 * gap + 2;
    canvas_fill(canvas, (Rectangle){x, y, width, 1}, color);
    canvas_fill(canvas, (Rectangle){x, y + height - 1, width, 1}, color);
    canvas_fill(canvas, (Rectangle){x, y, 1, height}, color);
    canvas_fill(canvas, (Rectangle){x + width - 1, y, 1, height}, color);
}

// The square of the distance from `p` to the stroke from the origin to (dx, dy).
static double stroke_distance(Point p, int dx, int dy)
{
    double along = fmin(1, fmax(0, (p.x * dx + p.y * dy) / (dx * dx + dy * dy)));
    return (p.x - along * dx) * (p.x - along * dx) + (p.y - along * dy) * (p.y - along * dy);
}

// Neighbouring dots are joined by strokes, so that a glyph is smooth at any size.
static double glyph_distance(char c, Point p)
{
    double least = INFINITY;
    int left = (int)floor(p.x), top = (int)floor(p.y);
    for (int corner = 0; corner < 4; corner++) {
        int x = left + corner % 2, dx = corner % 2 ? -1 : 1;
        int y = top + corner / 2, dy = corner / 2 ? -1 : 1;
        if (!glyph_has_dot(c, x, y))
            continue;
        Point from = {p.x - x, p.y - y};
        bool across = glyph_has_dot(c, x + dx, y), down = glyph_has_dot(c, x, y + dy);
        least = fmin(least, from.x * from.x + from.y * from.y);
        if (across)
            least = fmin(least, stroke_distance(from, dx, 0));
        if (down)
            least = fmin(least, stroke_distance(from, 0, dy));
        if (!across && !down && glyph_has_dot(c, x + dx, y + dy))
            least = fmin(least, stroke_distance(from, dx, dy));
    }
    return sqrt(least);
}

// (x, y) is the glyph's first dot.
static void draw_glyph(Canvas *canvas, int x, int y, Pen pen, char c)
{
    int reach = (int)ceil(pen.weight);
    for (int down = -reach; down < GLYPH_HEIGHT * pen.dot + reach; down++)
        for (int along = -reach; along < GLYPH_WIDTH * pen.dot + reach; along++) {
            double distance = pen.dot * glyph_distance(c, (Point){along / pen.dot, down / pen.dot});
            double ink = fmin(1, (pen.weight + 1) / 2 - distance);
            int column = x + (pen.writes_upwards ? down : along);
            int row = y + (pen.writes_upwards ? -along : down);
            if (ink > 0 && column >= 0 && column < canvas->width && row >= 0 &&
                row < canvas->height) {
                Rgb *pixel = &canvas->pixels[row * canvas->width + column];
                *pixel = rgb_mix(*pixel, pen.color, ink);
            }
        }
}

int pen_width(Pen pen, const char *text)
{
    return (int)strlen(text) * (int)(GLYPH_ADVANCE * pen.dot);
}

void canvas_write(Canvas *canvas, int x, int y, Anchor alignment, Pen pen, const char *text)
{
    int along = -pen_width(pen, text) * (int)alignment / 2 + (int)pen.dot;
    int rise = (int)((CAPITAL_HEIGHT - 1) * pen.dot / 2);
    for (; *text; text++, along += pen_width(pen, " "))
        if (pen.writes_upwards)
            draw_glyph(canvas, x - rise, y - along, pen, *text);
        else
            draw_glyph(canvas, x + along, y - rise, pen, *text);
}

bool canvas_save(const Canvas *canvas, const char *path, Error *error)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)canvas->width,
                       .height = (png_uint_32)canvas->height,
                       .format = PNG_FORMAT_RGB,
                       .flags = PNG_IMAGE_FLAG_FAST};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    void *bytes = memory_resize(NULL, size);
    bool saved = png_image_write_to_memory(&image, bytes, &size, 0, canvas->pixels, 0, NULL)
                     ? file_write(path, bytes, size, error)
                     : FAIL(error, "%s: cannot encode the picture: %s", path, image.message);
    free(bytes);
    return saved;
}
